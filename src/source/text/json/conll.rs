//! From CoNLL, which has a word a line and a blank line after each sentence, to a row for each sentence.

use serde::Serialize;

use super::converter::{Converter, write_row};
use crate::error::{Error, Result};
use crate::source::options::LineEnds;
use crate::source::text::cells::as_text;
use crate::source::text::decode::BYTE_ORDER_MARK;
use crate::source::text::lines::MOST_LINE_BYTES;
use crate::tokenizer::encoder::row_too_long;

/// The column of the words.
pub(super) const WORDS: &str = "tokens";
const DOCUMENT_START: &[u8] = b"-DOCSTART-";
/// The fields of a line in CoNLL-U and CoNLL-X.
const TREEBANK_FIELDS: usize = 10;

#[derive(Default, Serialize)]
struct Row<'a> {
    tokens: Vec<&'a str>,
    /// A file of bare words has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<&'a str>,
}

/// Between tabs, a word may hold a space.
fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let separator = if line.contains(&b'\t') { b'\t' } else { b' ' };
    let between = line.split(move |&byte| byte == separator);
    between
        .map(<[u8]>::trim_ascii)
        .filter(|field| !field.is_empty())
}

/// What the file's first line of a word shows.
#[derive(Clone, Copy)]
struct Columns {
    count: usize,
    has_tabs: bool,
}

impl Columns {
    fn of(line: &[u8]) -> Self {
        Self {
            count: fields(line).count(),
            has_tabs: line.contains(&b'\t'),
        }
    }

    /// For a line before a sentence's first word. That word may be `#` itself.
    fn is_comment(self, line: &[u8]) -> bool {
        let reads_as_remark = line.starts_with(b"# ") && (self.has_tabs || line.contains(&b'='));
        reads_as_remark || (line.starts_with(b"#") && fields(line).count() != self.count)
    }

    /// Whether the first field counts the words, and so is not one.
    fn are_numbered(self, lines: &[&[u8]]) -> bool {
        let holds = |(line, number): (&&[u8], usize)| {
            fields(line).next() == Some(number.to_string().as_bytes())
        };
        let numbered = lines
            .iter()
            .zip(1..)
            .take_while(|&pair| holds(pair))
            .count();
        let all_count_up = self.count > 2 && numbered > 1 && numbered == lines.len();
        let is_treebank =
            self.count == TREEBANK_FIELDS && self.has_tabs && lines[0][0].is_ascii_digit();
        all_count_up || is_treebank
    }

    fn row_of<'a>(self, lines: &[&'a [u8]], first_number: u64) -> Result<Row<'a>> {
        let mut row = Row::default();
        for (&line, number) in lines.iter().zip(first_number..) {
            let text_of =
                |field| as_text(field).map_err(|error| error.prefixed(&format!("line {number}")));
            let fields = Vec::from_iter(fields(line));
            if fields.len() != self.count {
                return Err(Error::data(format!(
                    "line {number} has {} field(s), and the file's first word has {}",
                    fields.len(),
                    self.count
                )));
            }
            row.tokens.push(text_of(fields[0])?);
            if let [_, .., tag] = fields[..] {
                row.tags.push(text_of(tag)?);
            }
        }
        Ok(row)
    }
}

pub(in crate::source::text) struct Conll {
    line_ends: LineEnds,
    columns: Option<Columns>,
    /// The lines of the sentence so far, each with an LF, and then the start of a line.
    sentence: Vec<u8>,
    line_start: usize,
    /// The numbers of the sentence's first line and of the line in hand, from 1.
    first_number: u64,
    number: u64,
}

impl Conll {
    /// No line end may lie in two blocks.
    pub fn new(line_ends: LineEnds) -> Self {
        Self {
            line_ends,
            columns: None,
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
        let line = self.sentence[self.line_start..].trim_ascii();
        if line.is_empty() || line.starts_with(DOCUMENT_START) {
            self.sentence.truncate(self.line_start);
            self.end_sentence(out)?;
        } else {
            self.sentence.push(b'\n');
        }
        self.line_start = self.sentence.len();
        Ok(())
    }

    fn end_sentence(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let sentence = std::mem::take(&mut self.sentence);
        let first_number = std::mem::replace(&mut self.first_number, self.number);
        let lines = Vec::from_iter(LineEnds::Lf.lines(&sentence).map(<[u8]>::trim_ascii));
        let first_word = lines.iter().find(|line| !line.starts_with(b"#"));
        let Some(columns) = self.columns.or(first_word.map(|line| Columns::of(line))) else {
            return Ok(());
        };
        let comments = lines
            .iter()
            .take_while(|line| columns.is_comment(line))
            .count();
        let words = &lines[comments..];
        if words.is_empty() {
            return Ok(());
        }
        let is_first_sentence = self.columns.replace(columns).is_none();
        if is_first_sentence && columns.are_numbered(words) {
            return Err(Error::data(
                "the first field of each line is a number, as in CoNLL-U, and must be the word; \
                 keep only the word and its tag, as cut -f2,4 does",
            ));
        }
        write_row(columns.row_of(words, first_number + comments as u64), out)
    }
}

impl Converter for Conll {
    fn convert(&mut self, mut text: &[u8], lines: &mut Vec<u8>) -> Result<()> {
        while let Some(stop) = self.line_ends.find(text) {
            let (line, rest) = text.split_at(stop);
            self.sentence.extend_from_slice(line);
            self.end_line(lines)?;
            text = &rest[self.line_ends.length_at(rest)..];
        }
        self.sentence.extend_from_slice(text);
        if self.sentence.len() > MOST_LINE_BYTES {
            return Err(row_too_long());
        }
        Ok(())
    }

    fn finish(&mut self, lines: &mut Vec<u8>) -> Result<()> {
        self.end_line(lines)?;
        self.end_sentence(lines)
    }
}
