//! What the parser of each text format does: whole lines in, rows out, on any thread.

use std::sync::Arc;

use bytes::Bytes;

use super::records::{Dialect, QuoteFault};
use crate::error::Result;
use crate::source::batch::InputBatch;
use crate::source::reader::Description;

/// Whether a field that opens with a quote is quoted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    Off,
    On,
    /// It is on if the first field that opens with a quote turns out well formed.
    Undecided,
    /// It was undecided, and such a field has been seen.
    Guessed,
}

/// Whole lines that start with the start of a row.
#[derive(Clone)]
pub(super) struct Piece {
    pub lines: Vec<Bytes>,
    pub quoting: Quoting,
    /// What is wrong with a quote that is open at the end. `None` if it may close in the next piece.
    pub open_quote: Option<QuoteFault>,
}

impl Piece {
    pub fn bytes(&self) -> usize {
        self.lines.iter().map(Bytes::len).sum()
    }
}

pub(super) struct Parsed {
    pub batch: InputBatch,
    /// How far the numbers of rows and of lines advance.
    pub rows: u32,
    pub lines: u32,
    /// The start of a row that goes on in the next piece.
    pub unfinished: Bytes,
    /// As it stands after the piece.
    pub quoting: Quoting,
}

pub(super) trait Parser: Send + Sync {
    fn parse(&self, piece: &Piece) -> Result<Parsed>;

    /// A batch of the right columns, without rows.
    fn empty_batch(&self) -> Result<InputBatch> {
        let nothing = Piece {
            lines: Vec::new(),
            quoting: Quoting::Off,
            open_quote: None,
        };
        Ok(self.parse(&nothing)?.batch)
    }

    /// In a format that has quotes.
    fn dialect(&self) -> Option<Dialect> {
        None
    }
}

/// What a format makes of a file's sample.
pub(super) struct Sampled {
    pub parser: Arc<dyn Parser>,
    pub quoting: Quoting,
    /// The bytes of the sample before its first row.
    pub header_bytes: usize,
    pub description: Description,
}

/// Calls `visit` with each line that is not blank, without its end, and its index. Gives the number of lines.
pub(super) fn for_each_line<'a>(
    texts: &'a [Bytes],
    newline: u8,
    mut visit: impl FnMut(u32, &'a [u8]),
) -> u32 {
    let mut index = 0;
    for text in texts {
        let unended = text.last().is_some_and(|&last| last != newline);
        let mut start = 0;
        for end in memchr::memchr_iter(newline, text).chain(unended.then_some(text.len())) {
            let line = &text[start..end];
            if !line.trim_ascii().is_empty() {
                visit(index, line.strip_suffix(b"\r").unwrap_or(line));
            }
            index += 1;
            start = end + 1;
        }
    }
    index
}

impl Parsed {
    /// In a format where each line, blank or not, has a row's number.
    pub fn of_lines(batch: InputBatch, lines: u32) -> Self {
        Self {
            batch,
            rows: lines,
            lines,
            unfinished: Bytes::new(),
            quoting: Quoting::Off,
        }
    }
}
