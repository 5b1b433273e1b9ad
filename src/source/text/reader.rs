//! Cuts lines into pieces, has the pool parse them, and numbers the rows in order.
//!
//! A quoted field may hold line ends, and only a parser knows for sure whether a quote opens one. So
//! a piece ends where the number of quotes is even, which is right unless there are stray quotes. When
//! a parser finds that its piece ended inside a field, the later pieces are put back and cut again.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::lines::{LineStream, Lines, MOST_LINE_BYTES, Spool};
use super::parser::{Parsed, Parser, Piece, Quoting};
use super::records::{Dialect, QuoteFault};
use crate::error::{Error, Result};
use crate::pipeline::Job;
use crate::source::batch::{BATCH_BYTES, BATCH_ROWS, InputBatch, Place, UnreadableRow};
use crate::source::reader::{Decoders, PartReader, Share};
use crate::storage::runtime::wait;
use crate::tokenizer::encoder::row_too_long;

/// A piece stops waiting for an even number of quotes at this size.
const MOST_PIECE_BYTES: usize = 8 * BATCH_BYTES;

/// What the rows so far have shown.
pub(super) struct Position {
    pub row: u64,
    /// `None` where the lines are not the file's own.
    pub line: Option<u64>,
    pub quoting: Quoting,
    /// The recent average, which sizes the next pieces.
    pub bytes_a_row: usize,
}

enum Ahead {
    Parsing {
        piece: Piece,
        job: Job<Result<Parsed>>,
    },
    TooLong,
    Fault(Error),
}

pub(in crate::source) struct TextReader {
    lines: LineStream,
    parser: Arc<dyn Parser>,
    decoders: Decoders,
    ahead: VecDeque<Ahead>,
    position: Position,
    share: Share,
}

impl TextReader {
    pub(super) fn new(
        lines: LineStream,
        parser: Arc<dyn Parser>,
        decoders: Decoders,
        position: Position,
        share: Share,
    ) -> Self {
        Self {
            lines,
            parser,
            decoders,
            ahead: VecDeque::new(),
            position,
            share,
        }
    }

    fn has_room_ahead(&self) -> bool {
        let mut bytes = 0;
        for ahead in &self.ahead {
            match ahead {
                Ahead::Parsing { piece, .. } => bytes += piece.bytes(),
                Ahead::TooLong | Ahead::Fault(_) => return false,
            }
        }
        let jobs = self.decoders.jobs_ahead();
        self.ahead.len() < jobs && bytes < 2 * jobs * BATCH_BYTES
    }

    fn parse_ahead(&mut self) {
        while self.has_room_ahead()
            && let Some(lines) = self.lines.next()
        {
            match lines {
                Lines::Whole(first) => {
                    let piece = self.cut_piece(first);
                    self.start_parsing(piece, None);
                }
                Lines::TooLong => self.ahead.push_back(Ahead::TooLong),
                Lines::Fault(fault) => self.ahead.push_back(Ahead::Fault(fault)),
            }
        }
    }

    fn start_parsing(&mut self, lines: Vec<Bytes>, open_quote: Option<QuoteFault>) {
        let piece = Piece {
            lines,
            quoting: self.position.quoting,
            open_quote,
        };
        let parser = Arc::clone(&self.parser);
        let parsed_piece = piece.clone();
        let job = self.decoders.spawn(move || parser.parse(&parsed_piece));
        self.ahead.push_back(Ahead::Parsing { piece, job });
    }

    /// Takes a batch's worth of lines, and more while a quote seems to be open.
    fn cut_piece(&mut self, mut text: Bytes) -> Vec<Bytes> {
        let target = self
            .position
            .bytes_a_row
            .max(1)
            .saturating_mul(BATCH_ROWS)
            .min(BATCH_BYTES);
        let wants_more =
            |bytes, in_quotes| bytes < target || (in_quotes && bytes < MOST_PIECE_BYTES);
        let quoted_dialect = self
            .parser
            .dialect()
            .filter(|_| self.position.quoting != Quoting::Off);
        let mut piece = Vec::new();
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
            piece.push(text.split_to(end));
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
        piece
    }

    /// Puts back the pieces that were cut, or parsed, on an assumption that has proved wrong.
    fn put_back(&mut self) {
        while let Some(ahead) = self.ahead.pop_back() {
            match ahead {
                Ahead::Parsing { piece, .. } => {
                    self.lines.unread(piece.lines.into_iter().map(Lines::Whole))
                }
                Ahead::TooLong => self.lines.unread([Lines::TooLong]),
                Ahead::Fault(fault) => self.lines.unread([Lines::Fault(fault)]),
            }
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

    fn too_long(&self) -> Result<Parsed> {
        let mut batch = self.parser.empty_batch()?;
        batch.unreadable.push(UnreadableRow {
            place: Place::default(),
            error: row_too_long(),
        });
        Ok(Parsed {
            quoting: self.position.quoting,
            ..Parsed::of_lines(batch, 1)
        })
    }

    fn next_parsed(&mut self) -> Result<Option<InputBatch>> {
        self.parse_ahead();
        let parsed = match self.ahead.pop_front() {
            None => return Ok(None),
            Some(Ahead::Fault(fault)) => return Err(fault),
            Some(Ahead::TooLong) => self.too_long()?,
            Some(Ahead::Parsing { piece, job }) => {
                let parsed = wait(job)?;
                if let Some(bytes) = piece.bytes().checked_div(parsed.rows as usize) {
                    self.position.bytes_a_row = bytes;
                }
                parsed
            }
        };
        let batch = InputBatch {
            first_row: self.position.row,
            first_line: self.position.line,
            fraction: self.share.fraction(),
            ..parsed.batch
        };
        self.position.row += u64::from(parsed.rows);
        self.position.line = self
            .position
            .line
            .map(|line| line + u64::from(parsed.lines));

        if parsed.quoting != self.position.quoting || !parsed.unfinished.is_empty() {
            self.position.quoting = parsed.quoting;
            self.put_back();
        }
        if let Some(dialect) = self.parser.dialect()
            && !parsed.unfinished.is_empty()
            && let Err(fault) = self.follow_open_quote(parsed.unfinished, dialect)
        {
            self.ahead.push_back(Ahead::Fault(fault));
        }
        Ok(Some(batch))
    }
}

impl PartReader for TextReader {
    fn next_batch(&mut self) -> Result<Option<InputBatch>> {
        let batch = self.next_parsed();
        batch.map_err(|fault| {
            let fault = fault.at_row(self.position.row);
            match self.position.line {
                Some(line) => fault.at_line(line),
                None => fault,
            }
        })
    }
}
