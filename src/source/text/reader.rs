//! Cuts lines into portions, has the pool parse them, and numbers the rows in order.
//!
//! A quoted field may hold line ends, and only a parser knows for sure whether a quote opens one. So
//! a portion ends where the number of quotes is even, which is right unless there are stray quotes. When
//! a parser finds that its portion ended inside a field, the later portions are put back and cut again.

use std::sync::Arc;

use bytes::Bytes;

use super::lines::{LineStream, Lines, MOST_LINE_BYTES, Spool};
use super::parser::{Parsed, Parser, Portion, Quoting};
use super::records::{Dialect, QuoteFault};
use crate::error::{Error, Result};
use crate::source::ahead::DecodeAhead;
use crate::source::batch::{BATCH_BYTES, BATCH_ROWS, InputBatch, Place, UnreadableRow};
use crate::source::reader::{Decoders, PartReader, ReadCount};
use crate::tokenizer::text::row_too_long;

/// A portion stops waiting for an even number of quotes at this size.
const MOST_PORTION_BYTES: usize = 8 * BATCH_BYTES;

/// What the rows so far have shown.
pub(super) struct ReadSoFar {
    pub row: u64,
    /// `None` where the lines are not the file's own.
    pub line: Option<u64>,
    pub quoting: Quoting,
    /// The recent average, which sizes the next portions.
    pub bytes_a_row: usize,
}

pub(super) struct TextReader {
    lines: LineStream,
    parser: Arc<dyn Parser>,
    /// Each job's lines are kept, in case they must be put back.
    ahead: DecodeAhead<Parsed, Vec<Lines>>,
    so_far: ReadSoFar,
    read_count: ReadCount,
}

impl TextReader {
    pub(super) fn new(
        lines: LineStream,
        parser: Arc<dyn Parser>,
        decoders: Decoders,
        so_far: ReadSoFar,
        read_count: ReadCount,
    ) -> Self {
        Self {
            lines,
            parser,
            ahead: DecodeAhead::new(decoders),
            so_far,
            read_count,
        }
    }

    fn parse_ahead(&mut self) {
        while self.ahead.has_room()
            && let Some(lines) = self.lines.next()
        {
            match lines {
                Lines::Whole(first) => {
                    let portion = self.cut_portion(first);
                    self.start_parsing(portion, None);
                }
                Lines::TooLong => self.start_too_long(),
                Lines::Fault(fault) => self.fail(fault),
            }
        }
    }

    fn start_parsing(&mut self, lines: Vec<Bytes>, open_quote: Option<QuoteFault>) {
        let portion = Portion {
            lines,
            quoting: self.so_far.quoting,
            open_quote,
        };
        let parser = Arc::clone(&self.parser);
        let memo = Vec::from_iter(portion.lines.iter().cloned().map(Lines::Whole));
        self.ahead
            .start(portion.bytes(), memo, move || parser.parse(&portion));
    }

    /// A line that was dropped for its length is a batch of one bad row.
    fn start_too_long(&mut self) {
        let parser = Arc::clone(&self.parser);
        let quoting = self.so_far.quoting;
        self.ahead
            .start(MOST_LINE_BYTES, vec![Lines::TooLong], move || {
                let mut batch = parser.empty_batch()?;
                batch.unreadable.push(UnreadableRow {
                    place: Place::default(),
                    error: row_too_long(),
                });
                Ok(Parsed {
                    quoting,
                    ..Parsed::of_lines(batch, 1)
                })
            });
    }

    fn fail(&mut self, fault: Error) {
        self.ahead.fail(vec![Lines::Fault(fault.clone())], fault);
    }

    /// Takes a batch's worth of lines, and more while a quote seems to be open.
    fn cut_portion(&mut self, mut text: Bytes) -> Vec<Bytes> {
        let target = self
            .so_far
            .bytes_a_row
            .max(1)
            .saturating_mul(BATCH_ROWS)
            .min(BATCH_BYTES);
        let wants_more =
            |bytes, in_quotes| bytes < target || (in_quotes && bytes < MOST_PORTION_BYTES);
        let quoted_dialect = self
            .parser
            .dialect()
            .filter(|_| self.so_far.quoting != Quoting::Off);
        let mut portion = Vec::new();
        let mut bytes = 0;
        let mut in_quotes = false;
        while !text.is_empty() {
            let mut end = 0;
            while end < text.len() && wants_more(bytes + end, in_quotes) {
                let at_least = target.saturating_sub(bytes).clamp(end + 1, text.len());
                let next_end = self.lines.end_of_line(&text, at_least - 1);
                if let Some(dialect) = quoted_dialect {
                    in_quotes ^= dialect.has_odd_quotes(&text[end..next_end]);
                }
                end = next_end;
            }
            portion.push(text.split_to(end));
            bytes += end;
            if !wants_more(bytes, in_quotes) {
                self.lines.unread([Lines::Whole(text)]);
                break;
            }
            match self.lines.next() {
                Some(Lines::Whole(next)) => text = next,
                other => self.lines.unread(other),
            }
        }
        portion
    }

    /// Puts back the portions that were cut, or parsed, on an assumption that has proved wrong.
    fn put_back(&mut self) {
        for lines in self.ahead.abandon() {
            self.lines.unread(lines);
        }
    }

    /// Reads on to where the quote that is open at the end of `row` closes, and has the row parsed again.
    /// If it does not close as it should, the row is its first line alone, and that is a bad row.
    fn follow_open_quote(&mut self, mut row: Bytes, dialect: Dialect) -> Result<()> {
        let mut spool = Spool::new();
        let mut bytes = row.len();
        let fault = loop {
            let text = match self.lines.next() {
                Some(Lines::Whole(text)) if bytes <= MOST_LINE_BYTES => text,
                Some(Lines::Fault(fault)) => return Err(fault),
                other => {
                    self.lines.unread(other);
                    break QuoteFault::Unclosed;
                }
            };
            bytes += text.len();
            match dialect.quoted_field(&text) {
                Err(QuoteFault::Unclosed) => spool.push(&text)?,
                Err(fault) => {
                    self.lines.unread([Lines::Whole(text)]);
                    break fault;
                }
                Ok(_) => {
                    self.start_parsing(vec![row, spool.into_text()?, text], None);
                    return Ok(());
                }
            }
        };
        let first_line = row.split_to(self.lines.end_of_line(&row, 0));
        self.lines.unread(spool.into_lines()?);
        self.lines.unread([Lines::Whole(row)]);
        self.start_parsing(vec![first_line], Some(fault));
        Ok(())
    }

    fn next_parsed(&mut self) -> Result<Option<InputBatch>> {
        self.parse_ahead();
        let Some((parsed, lines)) = self.ahead.take()? else {
            return Ok(None);
        };
        let bytes: usize = lines.iter().map(Lines::bytes).sum();
        if bytes > 0 && parsed.rows > 0 {
            self.so_far.bytes_a_row = bytes / parsed.rows as usize;
        }
        let batch = InputBatch {
            first_row: self.so_far.row,
            first_line: self.so_far.line,
            fraction: self.read_count.fraction(),
            ..parsed.batch
        };
        self.so_far.row += u64::from(parsed.rows);
        self.so_far.line = self.so_far.line.map(|line| line + u64::from(parsed.lines));

        if parsed.quoting != self.so_far.quoting || !parsed.unfinished.is_empty() {
            self.so_far.quoting = parsed.quoting;
            self.put_back();
        }
        if let Some(dialect) = self.parser.dialect()
            && !parsed.unfinished.is_empty()
            && let Err(fault) = self.follow_open_quote(parsed.unfinished, dialect)
        {
            self.fail(fault);
        }
        Ok(Some(batch))
    }
}

impl PartReader for TextReader {
    fn next_batch(&mut self) -> Result<Option<InputBatch>> {
        let batch = self.next_parsed();
        batch.map_err(|fault| {
            let fault = fault.at_row(self.so_far.row);
            match self.so_far.line {
                Some(line) => fault.at_line(line),
                None => fault,
            }
        })
    }
}
