//! Text files: JSON, CSV, TSV, CoNLL, SQuAD, and a text a line.
//!
//! Stored bytes become UTF-8 (`decode`), then whole lines (`lines`), then pieces that the pool parses
//! (`reader`). A file's first megabyte, its sample, decides how it is parsed.

mod cells;
mod decode;
mod delimited;
mod disguise;
mod ends;
mod escape;
mod header;
mod json;
mod lines;
mod parser;
mod plain;
mod reader;
mod records;
mod sample;
mod stretch;
mod values;

use std::ops::Range;
use std::sync::Arc;

use self::decode::Form;
use self::lines::LineStream;
use self::parser::{Parser, Quoting, Sampled};
use self::reader::{Position, TextReader};
use self::sample::Sample;
pub(crate) use self::stretch::count_lines;
use self::stretch::stretch_of;
pub(crate) use self::values::quoted;
use super::bytes::{ByteStream, skip_bytes};
use super::input::Stored;
use super::options::{InputFormat, LineEnds};
use super::reader::{Decoders, Description, PartEstimate, Share};
use super::reading::Reading;
use crate::error::Result;

/// Compressed text is about this many times smaller.
const COMPRESSION_GUESS: u64 = 4;

/// How one text file is read.
pub(super) struct TextFile {
    form: Form,
    line_ends: LineEnds,
    parser: Arc<dyn Parser>,
    quoting: Quoting,
    /// The decoded bytes before the first row: a byte-order mark, titles and a header.
    preamble_bytes: usize,
    preamble_lines: u64,
    bytes_a_row: usize,
}

impl TextFile {
    /// `start` is the stored bytes from their start, of which there are `stored_bytes`.
    pub fn open(
        name: &str,
        start: ByteStream,
        stored_bytes: u64,
        format: InputFormat,
        reading: &Reading,
    ) -> Result<(Self, Description)> {
        let sample = Sample::read(name, start, format, reading)?;
        let Sampled {
            parser,
            quoting,
            header_bytes,
            mut description,
        } = if format.is_json() {
            json::sample(name, &sample, reading)?
        } else if format.is_delimited() {
            delimited::sample(name, &sample, format, reading)?
        } else {
            plain::sample(name, &sample, reading)?
        };
        // Between quotes a CR is text.
        if format.is_delimited() && !sample.text.contains(&b'"') {
            description.warnings.extend(sample.lone_cr_warning());
        }
        let line_ends = sample.line_ends;
        let expansion = if sample.form.is_compressed() {
            COMPRESSION_GUESS
        } else {
            1
        };
        let has_line_feeds = line_ends != LineEnds::Cr && sample.text.contains(&b'\n');
        let description = Description {
            parts: vec![PartEstimate {
                bytes: stored_bytes * expansion,
                rows: 0,
            }],
            is_divisible: !format.is_delimited() && sample.form.is_plain() && has_line_feeds,
            lacks_types: !format.is_json() || format == InputFormat::Conll,
            ..description
        };
        let input = Self {
            form: sample.form,
            line_ends,
            parser,
            quoting,
            preamble_bytes: sample.mark_bytes + header_bytes,
            preamble_lines: line_ends.count(&sample.text[..header_bytes]) as u64,
            bytes_a_row: sample.text.len() / line_ends.count(&sample.text).max(1),
        };
        Ok((input, description))
    }

    /// Reads everything, or the lines of one stretch of a file. Fetching starts at once.
    pub fn read(
        &self,
        stored: &Stored,
        stretch: Option<Range<u64>>,
        decoders: Decoders,
    ) -> Result<TextReader> {
        let range = stretch
            .clone()
            .unwrap_or(0..stored.file().map_or(0, |file| file.size()));
        let bytes = match stored.file().zip(stretch) {
            Some((file, stretch)) => stretch_of(file, stretch),
            None => stored.read(),
        };
        let share = Share::of(range.end - range.start);
        let preamble_bytes = if range.start == 0 {
            self.preamble_bytes
        } else {
            0
        };
        let text = skip_bytes(self.form.decode(share.counting(bytes))?, preamble_bytes);
        let position = Position {
            row: 0,
            line: (!self.form.is_converted()).then_some(self.preamble_lines + 1),
            quoting: self.quoting,
            bytes_a_row: self.bytes_a_row,
        };
        let lines = LineStream::new(text, self.line_ends);
        Ok(TextReader::new(
            lines,
            Arc::clone(&self.parser),
            decoders,
            position,
            share,
        ))
    }
}
