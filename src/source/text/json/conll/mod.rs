//! From CoNLL, which has a word a line and a blank line after each sentence, to a row for each sentence.

mod layout;
pub(in crate::source::text) mod lines;

use serde::Serialize;

use self::layout::{Choice, Layout};
use self::lines::{Columns, fields, is_treebank_extra, parts_sentences, trimmed};
use super::converter::{Converter, write_row};
use crate::error::{Error, Result};
use crate::source::batch::BATCH_BYTES;
use crate::source::columns::same_name;
use crate::source::options::LineEnds;
use crate::source::reading::Reading;
use crate::source::text::cells::as_text;
use crate::source::text::decode::BYTE_ORDER_MARK;
use crate::source::text::lines::MOST_LINE_BYTES;
use crate::tokenizer::encoder::row_too_long;

/// The columns.
pub(super) const WORDS: &str = "tokens";
const TAGS: &str = "tags";

#[derive(Default, Serialize)]
struct Row<'a> {
    tokens: Vec<&'a str>,
    /// A file of bare words has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<&'a str>,
}

/// How the caller wants a file read.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::source::text) struct ConllOptions {
    line_ends: LineEnds,
    choice: Choice,
}

impl ConllOptions {
    pub fn of(reading: &Reading) -> Self {
        let options = &reading.options;
        let mut wanted = reading.wanted.iter();
        Self {
            line_ends: options.line_ends.unwrap_or_default(),
            choice: Choice {
                word_field: options.word_field,
                tag_field: options.tag_field,
                may_have_header: options.header,
                reads_tags: reading.is_table || wanted.any(|wanted| same_name(&wanted.name, TAGS)),
            },
        }
    }
}

/// The lines between two blank ones.
struct Block {
    text: Vec<u8>,
    first_number: u64,
}

impl Block {
    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        LineEnds::Lf.lines(&self.text).map(trimmed)
    }

    /// The number and the fields of each line that is no comment.
    fn words(&self, columns: Columns) -> impl Iterator<Item = (u64, Vec<&[u8]>)> {
        let lines = Vec::from_iter(self.lines());
        let comments = columns.comments_in(&lines);
        let numbered = (self.first_number..).zip(lines.into_iter().map(fields));
        numbered
            .skip(comments)
            .filter(|(_, fields)| !is_treebank_extra(fields))
    }

    fn row(&self, columns: Columns, layout: &Layout) -> Result<Row<'_>> {
        let mut row = Row::default();
        for (number, fields) in self.words(columns) {
            if fields.len() != columns.count {
                return Err(Error::data(format!(
                    "line {number} has {} field(s), and the file's first word has {}",
                    fields.len(),
                    columns.count
                )));
            }
            if layout.is_header(&fields) {
                continue;
            }
            let text_at = |at: usize| {
                as_text(fields[at]).map_err(|error| error.prefixed(&format!("line {number}")))
            };
            row.tokens.push(text_at(layout.word)?);
            row.tags.extend(layout.tag.map(text_at).transpose()?);
        }
        Ok(row)
    }
}

pub(in crate::source::text) struct Conll {
    options: ConllOptions,
    /// What the first sentences have shown.
    shape: Option<(Columns, Layout)>,
    /// The sentences that are not written yet. The first megabyte waits here, to show the shape.
    waiting: Vec<Block>,
    waiting_bytes: usize,
    /// How many bytes must wait before the shape is looked for.
    sample_bytes: usize,
    /// The lines of the sentence so far, each with an LF, and then the start of a line.
    sentence: Vec<u8>,
    line_start: usize,
    /// The numbers of the sentence's first line and of the line in hand, from 1.
    first_number: u64,
    number: u64,
}

impl Conll {
    /// No line end may lie in two blocks.
    pub fn new(options: ConllOptions) -> Self {
        Self {
            options,
            shape: None,
            sample_bytes: BATCH_BYTES,
            waiting: Vec::new(),
            waiting_bytes: 0,
            sentence: Vec::new(),
            line_start: 0,
            first_number: 1,
            number: 1,
        }
    }

    fn end_line(&mut self, out: &mut Vec<u8>) -> Result<()> {
        // Joining files can leave a byte-order mark on any line.
        if self.sentence[self.line_start..].starts_with(BYTE_ORDER_MARK) {
            self.sentence
                .drain(self.line_start..self.line_start + BYTE_ORDER_MARK.len());
        }
        self.number += 1;
        if parts_sentences(&self.sentence[self.line_start..]) {
            self.sentence.truncate(self.line_start);
            self.end_sentence(out)?;
        } else {
            self.sentence.push(b'\n');
        }
        self.line_start = self.sentence.len();
        Ok(())
    }

    fn end_sentence(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let block = Block {
            text: std::mem::take(&mut self.sentence),
            first_number: std::mem::replace(&mut self.first_number, self.number),
        };
        if block.text.is_empty() {
            return Ok(());
        }
        self.waiting_bytes += block.text.len();
        self.waiting.push(block);
        if self.shape.is_none() && self.waiting_bytes < self.sample_bytes {
            return Ok(());
        }
        self.write_waiting(out)
    }

    /// `None` if only comments wait.
    fn shape_of_waiting(&self) -> Result<Option<(Columns, Layout)>> {
        let lines = Vec::from_iter(self.waiting.iter().flat_map(Block::lines));
        let Some(columns) = Columns::of(lines.into_iter()) else {
            return Ok(None);
        };
        let words = self.waiting.iter().flat_map(|block| block.words(columns));
        let sound = words
            .map(|(_, fields)| fields)
            .filter(|fields| fields.len() == columns.count);
        let sample = Vec::from_iter(sound);
        if sample.is_empty() {
            return Ok(None);
        }
        Ok(Some((
            columns,
            Layout::decide(&sample, self.options.choice)?,
        )))
    }

    fn write_waiting(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.shape.is_none() {
            self.shape = self.shape_of_waiting()?;
        }
        let Some((columns, layout)) = &self.shape else {
            self.sample_bytes *= 2;
            return Ok(());
        };
        self.waiting_bytes = 0;
        for block in self.waiting.drain(..) {
            match block.row(*columns, layout) {
                Ok(row) if row.tokens.is_empty() => {}
                row => write_row(row, out)?,
            }
        }
        Ok(())
    }
}

impl Converter for Conll {
    fn convert(&mut self, mut text: &[u8], lines: &mut Vec<u8>) -> Result<()> {
        while let Some(stop) = self.options.line_ends.find(text) {
            let (line, rest) = text.split_at(stop);
            self.sentence.extend_from_slice(line);
            self.end_line(lines)?;
            text = &rest[self.options.line_ends.length_at(rest)..];
        }
        self.sentence.extend_from_slice(text);
        if self.sentence.len() + self.waiting_bytes > MOST_LINE_BYTES {
            return Err(row_too_long());
        }
        Ok(())
    }

    fn finish(&mut self, lines: &mut Vec<u8>) -> Result<()> {
        self.end_line(lines)?;
        self.end_sentence(lines)?;
        self.write_waiting(lines)
    }
}
