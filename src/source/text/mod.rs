//! Text files: JSON Lines, CSV, TSV, and a text a line.
//!
//! Stored bytes become UTF-8 (`decode`), then whole lines (`lines`), then pieces that the pool parses
//! (`reader`). A file's first megabyte, its sample, decides how it is parsed.

mod cells;
mod decode;
mod delimited;
mod header;
mod json;
mod lines;
mod parser;
mod plain;
mod reader;
mod records;
mod sample;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;

pub(crate) use self::cells::settle_type;
use self::decode::{ByteStream, Form, skip_bytes};
use self::lines::{LineStream, stretch_of};
use self::parser::{Parser, Quoting, Sampled};
use self::reader::{Position, TextReader};
use self::sample::Sample;
use super::columns::Wanted;
use super::options::{InputFormat, InputOptions};
use super::reader::{Decoders, Description, PartEstimate};
use crate::digest::digest;
use crate::error::Result;
use crate::storage::PinnedFile;
use crate::storage::blocks::Blocks;

/// Compressed text is about this many times smaller.
const COMPRESSION_GUESS: u64 = 4;

/// How one text file is read.
pub(super) struct TextFile {
    form: Form,
    newline: u8,
    parser: Arc<dyn Parser>,
    quoting: Quoting,
    /// The decoded bytes before the first row: a byte-order mark, titles and a header.
    preamble_bytes: usize,
    preamble_lines: u64,
    bytes_a_row: usize,
}

impl TextFile {
    /// `head` is the file's first block.
    pub fn open(
        file: &PinnedFile,
        head: Bytes,
        format: InputFormat,
        options: &InputOptions,
        wanted: &[Wanted],
    ) -> Result<(Self, Description)> {
        let identity = digest(&head);
        let is_delimited = matches!(format, InputFormat::Csv | InputFormat::Tsv);
        let sample = Sample::read(file, head, options, is_delimited)?;
        let location = &file.location;
        let Sampled {
            parser,
            quoting,
            header_bytes,
            description,
        } = match format {
            InputFormat::Jsonl => json::sample(location, &sample, options, wanted)?,
            InputFormat::Csv | InputFormat::Tsv => {
                delimited::sample(location, &sample, format, options, wanted)?
            }
            InputFormat::Text | InputFormat::Parquet => plain::sample(location, &sample, wanted)?,
        };

        let expansion = if sample.form.is_compressed() {
            COMPRESSION_GUESS
        } else {
            1
        };
        let description = Description {
            identity,
            parts: vec![PartEstimate {
                bytes: file.size() * expansion,
                rows: 0,
            }],
            is_divisible: !is_delimited && sample.form.is_plain(),
            ..description
        };
        let count_lines = |text| memchr::memchr_iter(sample.newline, text).count();
        let input = Self {
            form: sample.form,
            newline: sample.newline,
            parser,
            quoting,
            preamble_bytes: sample.mark_bytes + header_bytes,
            preamble_lines: count_lines(&sample.text[..header_bytes]) as u64,
            bytes_a_row: sample.text.len() / count_lines(&sample.text).max(1),
        };
        Ok((input, description))
    }

    pub fn newline(&self) -> u8 {
        self.newline
    }

    /// Reads the whole file, or the lines that start in `stretch`. Fetching starts at once.
    pub fn read(
        &self,
        file: &PinnedFile,
        stretch: Option<Range<u64>>,
        decoders: Decoders,
    ) -> Result<TextReader> {
        let range = stretch.clone().unwrap_or(0..file.size());
        let stored: ByteStream = match stretch {
            Some(stretch) => stretch_of(file, stretch, self.newline),
            None => Box::new(Blocks::ahead(file, range.clone())),
        };
        let stored_bytes = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&stored_bytes);
        let counted = stored.inspect(move |block| {
            counter.fetch_add(block.as_ref().map_or(0, Bytes::len) as u64, Relaxed);
        });
        let preamble_bytes = if range.start == 0 {
            self.preamble_bytes
        } else {
            0
        };
        let text = skip_bytes(self.form.decode(Box::new(counted))?, preamble_bytes);

        let position = Position {
            row: 0,
            line: self.preamble_lines + 1,
            quoting: self.quoting,
            bytes_a_row: self.bytes_a_row,
        };
        let size = (range.end - range.start).max(1) as f64;
        Ok(TextReader::new(
            LineStream::new(text, self.newline),
            Arc::clone(&self.parser),
            decoders,
            position,
            Box::new(move || (stored_bytes.load(Relaxed) as f64 / size).min(1.0)),
        ))
    }
}
