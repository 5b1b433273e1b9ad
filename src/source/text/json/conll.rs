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
/// These lines also part sentences, though they have as many fields as a word and its tag.
const MARKERS: [&[u8]; 4] = [
    b"# newdoc",
    b"# newpar",
    b"#begin document",
    b"#end document",
];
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

#[derive(Clone, Copy, PartialEq)]
enum FirstField {
    /// So far each sentence has been `1` alone.
    Unknown,
    Word,
    /// It counts the words of a sentence.
    Number,
}

/// The lines between two blank ones.
struct Block {
    text: Vec<u8>,
    first_number: u64,
}

impl Block {
    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        LineEnds::Lf.lines(&self.text).map(<[u8]>::trim_ascii)
    }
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

    /// For a line that starts with `#`, as a word may too.
    fn is_surely_comment(self, line: &[u8]) -> bool {
        let reads_as_remark = line.starts_with(b"# ") && (self.has_tabs || line.contains(&b'='));
        reads_as_remark || fields(line).count() != self.count
    }

    /// The number of comments before a sentence's first word.
    fn comments_in(self, lines: &[&[u8]]) -> usize {
        // A doubtful line is a comment if a sure one follows it, but a hashtag never is.
        let may_be_comment = |line: &&&[u8]| {
            line.starts_with(b"# ") || (line.starts_with(b"#") && self.is_surely_comment(line))
        };
        let marked = lines.iter().take_while(may_be_comment).count();
        lines[..marked]
            .iter()
            .rposition(|line| self.is_surely_comment(line))
            .map_or(0, |last| last + 1)
    }

    /// What a sentence shows of the first field.
    fn first_field(self, lines: &[&[u8]]) -> FirstField {
        let holds = |(line, number): (&&[u8], usize)| {
            fields(line).next() == Some(number.to_string().as_bytes())
        };
        let counts_up = self.count > 2 && lines.iter().zip(1..).all(holds);
        let is_treebank =
            self.count == TREEBANK_FIELDS && self.has_tabs && lines[0][0].is_ascii_digit();
        if is_treebank || (counts_up && lines.len() > 1) {
            FirstField::Number
        } else if counts_up {
            FirstField::Unknown
        } else {
            FirstField::Word
        }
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
    first_field: FirstField,
    /// Until the columns are known, these may be comments or hashtags.
    waiting: Vec<Block>,
    waiting_bytes: usize,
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
            first_field: FirstField::Unknown,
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
        let line = self.sentence[self.line_start..].trim_ascii();
        if line.is_empty() || line.starts_with(DOCUMENT_START) || MARKERS.contains(&line) {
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
        if self.columns.is_none() {
            let first_word = block.lines().find(|line| !line.starts_with(b"#"));
            self.columns = first_word.map(Columns::of);
        }
        self.waiting_bytes += block.text.len();
        self.waiting.push(block);
        self.write_waiting(out)
    }

    fn write_waiting(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let Some(columns) = self.columns else {
            return Ok(());
        };
        self.waiting_bytes = 0;
        std::mem::take(&mut self.waiting)
            .iter()
            .try_for_each(|block| self.write(block, columns, out))
    }

    fn write(&mut self, block: &Block, columns: Columns, out: &mut Vec<u8>) -> Result<()> {
        let lines = Vec::from_iter(block.lines());
        let comments = columns.comments_in(&lines);
        let words = &lines[comments..];
        if words.is_empty() {
            return Ok(());
        }
        if self.first_field == FirstField::Unknown {
            self.first_field = columns.first_field(words);
        }
        if self.first_field == FirstField::Number {
            return Err(Error::data(
                "the first field of each line is a number, as in CoNLL-U, and must be the word; \
                 keep only the word and its tag, as cut -f2,4 does",
            ));
        }
        write_row(
            columns.row_of(words, block.first_number + comments as u64),
            out,
        )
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
        if self.sentence.len() + self.waiting_bytes > MOST_LINE_BYTES {
            return Err(row_too_long());
        }
        Ok(())
    }

    fn finish(&mut self, lines: &mut Vec<u8>) -> Result<()> {
        self.end_line(lines)?;
        self.end_sentence(lines)?;
        // Blocks that still wait are all that the file has.
        let first_hashtag = self
            .waiting
            .iter()
            .flat_map(Block::lines)
            .find(|line| !line.starts_with(b"# "));
        self.columns = first_hashtag.map(Columns::of);
        self.write_waiting(lines)
    }
}
