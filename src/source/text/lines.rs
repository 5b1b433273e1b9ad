//! From blocks of text to whole lines.

use std::io::{Read, Seek, Write};

use bytes::Bytes;
use tempfile::SpooledTempFile;

use crate::error::{Error, Result};
use crate::source::batch::BATCH_BYTES;
use crate::source::bytes::ByteStream;
use crate::source::options::LineEnds;
use crate::tokenizer::text::MAX_ROW_BYTES;

/// A line holds a row's text and its other columns.
pub(in crate::source) const MOST_LINE_BYTES: usize = MAX_ROW_BYTES + BATCH_BYTES;
/// More lines than this that are set aside go to a temporary file.
const SPOOLED_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) enum Lines {
    /// Lines with their ends. Only the last line of a file may lack one.
    Whole(Bytes),
    /// One line that is past the limit, and was dropped.
    TooLong,
    /// Nothing could be read from here on.
    Fault(Error),
}

impl Lines {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Whole(text) => text.len(),
            Self::TooLong | Self::Fault(_) => 0,
        }
    }
}

pub(super) struct LineStream {
    blocks: ByteStream,
    line_ends: LineEnds,
    /// The start of a line whose end has not been read.
    partial: Vec<u8>,
    /// The rest of a line that is too long is being passed over.
    is_dropping: bool,
    /// What has been put back. The last comes first.
    unread: Vec<Box<dyn Iterator<Item = Lines> + Send>>,
}

impl LineStream {
    pub fn new(blocks: ByteStream, line_ends: LineEnds) -> Self {
        Self {
            blocks,
            line_ends,
            partial: Vec::new(),
            is_dropping: false,
            unread: Vec::new(),
        }
    }

    /// Where the line that holds the byte `at` ends.
    pub fn end_of_line(&self, text: &[u8], at: usize) -> usize {
        self.line_ends
            .after_first(&text[at..])
            .map_or(text.len(), |length| at + length)
    }

    /// Makes `lines` the next to come.
    pub fn unread(&mut self, lines: impl IntoIterator<Item = Lines, IntoIter: Send + 'static>) {
        self.unread.push(Box::new(lines.into_iter()));
    }

    pub fn next(&mut self) -> Option<Lines> {
        loop {
            if let Some(unread) = self.unread.last_mut() {
                match unread.next() {
                    Some(Lines::Whole(text)) if text.is_empty() => {}
                    Some(lines) => return Some(lines),
                    None => drop(self.unread.pop()),
                }
                continue;
            }
            match self.blocks.next() {
                Some(Ok(block)) => {
                    if let Some(lines) = self.take_in(block) {
                        return Some(lines);
                    }
                }
                Some(Err(fault)) => return Some(self.end_with(Lines::Fault(fault))),
                None if self.partial.is_empty() => return None,
                None => {
                    let last_line = std::mem::take(&mut self.partial);
                    return Some(self.end_with(Lines::Whole(last_line.into())));
                }
            }
        }
    }

    fn end_with(&mut self, last: Lines) -> Lines {
        self.blocks = Box::new(std::iter::empty());
        self.partial = Vec::new();
        last
    }

    /// Only the line that spans blocks is copied.
    fn take_in(&mut self, mut block: Bytes) -> Option<Lines> {
        let Some(first_end) = self.line_ends.after_first(&block) else {
            if self.is_dropping {
                // An empty result hands control back, so that a job can be cancelled within a vast line.
                return Some(Lines::Whole(Bytes::new()));
            }
            self.partial.extend_from_slice(&block);
            if self.partial.len() <= MOST_LINE_BYTES {
                return None;
            }
            self.partial = Vec::new();
            self.is_dropping = true;
            return Some(Lines::TooLong);
        };
        let last_end = self.line_ends.after_last(&block).unwrap_or(first_end);
        let next_partial = block.split_off(last_end).to_vec();
        let mut first_line = std::mem::replace(&mut self.partial, next_partial);
        let rest = block.split_off(first_end);
        if std::mem::take(&mut self.is_dropping) {
            return Some(Lines::Whole(rest));
        }
        first_line.extend_from_slice(&block);
        self.unread([Lines::Whole(rest)]);
        Some(Lines::Whole(first_line.into()))
    }
}

/// Lines that are set aside, of which there may be more than memory should hold.
pub(super) struct Spool {
    file: SpooledTempFile,
    lengths: Vec<usize>,
}

impl Spool {
    pub fn new() -> Self {
        Self {
            file: SpooledTempFile::new(SPOOLED_BYTES),
            lengths: Vec::new(),
        }
    }

    pub fn push(&mut self, lines: &[u8]) -> Result<()> {
        self.lengths.push(lines.len());
        Ok(self.file.write_all(lines)?)
    }

    pub fn into_text(mut self) -> Result<Bytes> {
        let mut text = Vec::with_capacity(self.lengths.iter().sum());
        self.file.rewind()?;
        self.file.read_to_end(&mut text)?;
        Ok(text.into())
    }

    pub fn into_lines(mut self) -> Result<impl Iterator<Item = Lines> + Send> {
        self.file.rewind()?;
        Ok(self.lengths.into_iter().map(move |length| {
            let mut text = vec![0; length];
            match self.file.read_exact(&mut text) {
                Ok(()) => Lines::Whole(text.into()),
                Err(fault) => Lines::Fault(fault.into()),
            }
        }))
    }
}
