//! Finds the sentences of a CoNLL file.

use super::lines::{WordLine, fields, is_treebank_extra, parts_sentences, trimmed};
use crate::error::Result;
use crate::source::bytes::BlockCutter;
use crate::source::options::LineEnds;
use crate::source::raw_rows::RawRow;
use crate::source::text::decode::BYTE_ORDER_MARK;
use crate::source::text::lines::MOST_LINE_BYTES;
use crate::tokenizer::text::row_too_long;

/// The lines between two blank ones, each with an LF. They may be comments alone.
pub(super) struct Sentence {
    text: Vec<u8>,
    /// The number of its first line, from 1.
    first_line: u64,
}

impl RawRow for Sentence {
    fn bytes(&self) -> usize {
        self.text.len()
    }
}

impl Sentence {
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        LineEnds::Lf.lines(&self.text).map(trimmed)
    }

    /// The number and the fields of each line that is no comment.
    pub fn words(&self, word_line: WordLine) -> impl Iterator<Item = (u64, Vec<&[u8]>)> {
        let comments = word_line.comments_in(self.lines());
        let numbered = (self.first_line..).zip(self.lines().map(fields));
        numbered
            .skip(comments)
            .filter(|(_, fields)| !is_treebank_extra(fields))
    }
}

/// Takes blocks of which no two share a line end.
pub(super) struct SentenceCutter {
    line_ends: LineEnds,
    /// The lines of the sentence so far, and then the start of a line.
    open: Sentence,
    /// Where that start of a line lies in the sentence, and its number.
    line_start: usize,
    line: u64,
}

impl SentenceCutter {
    pub fn new(line_ends: LineEnds) -> Self {
        Self {
            line_ends,
            open: Sentence {
                text: Vec::new(),
                first_line: 1,
            },
            line_start: 0,
            line: 1,
        }
    }

    fn end_line(&mut self, sentences: &mut Vec<Sentence>) {
        let text = &mut self.open.text;
        // Joining files can leave a byte-order mark on any line.
        if text[self.line_start..].starts_with(BYTE_ORDER_MARK) {
            text.drain(self.line_start..self.line_start + BYTE_ORDER_MARK.len());
        }
        self.line += 1;
        if parts_sentences(&text[self.line_start..]) {
            text.truncate(self.line_start);
            self.end_sentence(sentences);
        } else {
            text.push(b'\n');
        }
        self.line_start = self.open.text.len();
    }

    fn end_sentence(&mut self, sentences: &mut Vec<Sentence>) {
        let next = Sentence {
            text: Vec::new(),
            first_line: self.line,
        };
        let ended = std::mem::replace(&mut self.open, next);
        if !ended.text.is_empty() {
            sentences.push(ended);
        }
    }
}

impl BlockCutter for SentenceCutter {
    type Item = Sentence;

    fn cut(&mut self, mut text: &[u8], sentences: &mut Vec<Sentence>) -> Result<()> {
        while let Some(stop) = self.line_ends.find(text) {
            let (line, rest) = text.split_at(stop);
            self.open.text.extend_from_slice(line);
            self.end_line(sentences);
            text = &rest[self.line_ends.length_at(rest)..];
        }
        self.open.text.extend_from_slice(text);
        if self.open.text.len() > MOST_LINE_BYTES {
            return Err(row_too_long());
        }
        Ok(())
    }

    fn finish(&mut self, sentences: &mut Vec<Sentence>) -> Result<()> {
        self.end_line(sentences);
        self.end_sentence(sentences);
        Ok(())
    }
}
