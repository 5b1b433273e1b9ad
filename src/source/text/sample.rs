//! The first rows of a text file, which decide how it is read.

use bytes::Bytes;

use super::decode::{BYTE_ORDER_MARK, TextCoding};
use super::ends::UsualEnd;
use super::lines::MOST_LINE_BYTES;
use crate::error::Result;
use crate::source::batch::BATCH_BYTES;
use crate::source::bytes::ByteStream;
use crate::source::format::NewFile;
use crate::source::options::{LineEnds, OnBadRow};
use crate::source::reading::Reading;
use crate::tokenizer::text::row_too_long;

/// A quote in the first row is followed this far, when only that row can tell the number of columns.
const MOST_FIRST_ROW_BYTES: usize = 16 << 20;

/// DataFusion infers a table's types from this many rows.
const TABLE_SAMPLE_LINES: usize = 1000;
const MOST_TABLE_SAMPLE_BYTES: usize = 32 << 20;

pub(in crate::source) struct Sample {
    /// The file's path or URL.
    pub file: String,
    pub stored_bytes: u64,
    pub coding: TextCoding,
    /// Whole lines of UTF-8: about a megabyte, and at least one line that is not blank.
    pub text: Bytes,
    /// The file ends with the sample.
    pub is_whole_file: bool,
    pub line_ends: LineEnds,
    /// What ends the first line, unless the caller has said what ends a line.
    pub usual_end: Option<UsualEnd>,
    /// The length of the byte-order mark before the text.
    pub mark_bytes: usize,
}

/// What a format needs of a file's first lines.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::source) enum FirstLines {
    /// Each is a row like any other, and may be skipped if it is too long.
    Rows,
    /// They name the columns of a table, or else count them.
    Table,
}

/// A text file whose coding is known.
pub(in crate::source) struct DecodedFile {
    name: String,
    stored_bytes: u64,
    pub coding: TextCoding,
    pub text: ByteStream,
}

impl DecodedFile {
    pub fn new(file: NewFile, reading: &Reading) -> Result<Self> {
        let (coding, text) = TextCoding::detect(file.bytes, &reading.options)?;
        Ok(Self {
            name: file.name,
            stored_bytes: file.size,
            coding,
            text,
        })
    }
}

/// The start of a stream.
struct Gathered {
    text: Vec<u8>,
    has_ended: bool,
}

/// Whether every line end so far lies between quotes.
fn is_in_first_row(text: &[u8]) -> bool {
    let mut outside_quotes = text.split(|&byte| byte == b'"').step_by(2);
    text.len() < MOST_FIRST_ROW_BYTES
        && outside_quotes.all(|text| LineEnds::Any.find(text).is_none())
}

fn has_few_lines(text: &[u8]) -> bool {
    text.len() < MOST_TABLE_SAMPLE_BYTES && LineEnds::Any.count(text) <= TABLE_SAMPLE_LINES
}

fn gather(
    mut stream: ByteStream,
    skips_long_lines: bool,
    needs_more: impl Fn(&[u8]) -> bool,
) -> Result<Gathered> {
    let mut text = Vec::new();
    let mut has_content = false;
    let mut has_line = false;
    while !has_line || text.len() < BATCH_BYTES || needs_more(&text) {
        let block = match stream.next() {
            Some(Ok(block)) => block,
            // The job meets this fault again, and can then name its row.
            Some(Err(_)) if LineEnds::Any.find(text.trim_ascii_start()).is_some() => break,
            Some(Err(fault)) => return Err(fault),
            None => {
                return Ok(Gathered {
                    text,
                    has_ended: true,
                });
            }
        };
        let content = if has_content {
            &block[..]
        } else {
            block.trim_ascii_start()
        };
        has_content |= !content.is_empty();
        has_line |= LineEnds::Any.find(content.trim_ascii_end()).is_some();
        text.extend_from_slice(&block);
        if text.len() > MOST_LINE_BYTES && !has_line {
            if !skips_long_lines {
                return Err(row_too_long());
            }
            text.clear();
        }
    }
    Ok(Gathered {
        text,
        has_ended: false,
    })
}

impl Sample {
    pub fn read(file: DecodedFile, first_lines: FirstLines, reading: &Reading) -> Result<Self> {
        let options = &reading.options;
        let coding = file.coding;
        let stream = coding.lines_of(file.text);
        let skips_long_lines =
            options.on_bad_row == OnBadRow::Skip && first_lines == FirstLines::Rows;
        let needs_first_row = first_lines == FirstLines::Table && !options.header;
        let needs_more = |text: &[u8]| {
            (needs_first_row && is_in_first_row(text)) || (reading.is_table && has_few_lines(text))
        };
        let gathered =
            gather(stream, skips_long_lines, needs_more).map_err(|error| error.at_row(0))?;

        let mark_bytes = if gathered.text.starts_with(BYTE_ORDER_MARK) {
            BYTE_ORDER_MARK.len()
        } else {
            0
        };
        let mut text = Bytes::from(gathered.text).slice(mark_bytes..);
        let line_ends = if coding.is_converted() {
            LineEnds::Lf
        } else {
            options.line_ends.unwrap_or_default()
        };
        if !gathered.has_ended {
            text.truncate(line_ends.after_last(&text).unwrap_or(0));
        }
        Ok(Self {
            file: file.name,
            stored_bytes: file.stored_bytes,
            coding,
            usual_end: UsualEnd::of(&text).filter(|_| options.line_ends.is_none()),
            text,
            is_whole_file: gathered.has_ended,
            line_ends,
            mark_bytes,
        })
    }
}
