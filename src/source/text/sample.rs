//! The first rows of a text file, which decide how it is read.

use bytes::Bytes;

use super::decode::{ByteStream, Form};
use super::lines::MOST_LINE_BYTES;
use crate::error::Result;
use crate::source::batch::BATCH_BYTES;
use crate::source::options::{InputOptions, OnBadRow};
use crate::storage::PinnedFile;
use crate::storage::blocks::Blocks;
use crate::tokenizer::encoder::row_too_long;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Sample {
    pub form: Form,
    /// Whole lines of UTF-8: about a megabyte, and at least one line that is not blank.
    pub text: Bytes,
    /// The file ends with the sample.
    pub is_whole_file: bool,
    /// LF, or CR in a file whose lines end in that alone.
    pub newline: u8,
    /// The length of the byte-order mark before the text.
    pub mark_bytes: usize,
}

fn newline_of(text: &[u8]) -> u8 {
    let count = |byte| memchr::memchr_iter(byte, text).count();
    let from_first_end = &text[memchr::memchr2(b'\n', b'\r', text).unwrap_or(0)..];
    let first_ends_in_lf = from_first_end.iter().find(|&&byte| byte != b'\r') == Some(&b'\n');
    if !first_ends_in_lf && count(b'\r') > count(b'\n') {
        b'\r'
    } else {
        b'\n'
    }
}

/// The start of a stream.
struct Gathered {
    text: Vec<u8>,
    has_ended: bool,
}

fn gather(mut stream: ByteStream, skips_long_lines: bool) -> Result<Gathered> {
    let mut text = Vec::new();
    let mut has_content = false;
    let mut has_line = false;
    while !has_line || text.len() < BATCH_BYTES {
        let block = match stream.next() {
            Some(Ok(block)) => block,
            // The job meets this fault again, and can then name its row.
            Some(Err(_)) if has_line => break,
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
        has_line |= memchr::memchr2(b'\n', b'\r', content.trim_ascii_end()).is_some();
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
    pub fn read(
        file: &PinnedFile,
        head: Bytes,
        options: &InputOptions,
        has_header: bool,
    ) -> Result<Self> {
        let form = Form::of_head(&head)?;
        let has_one_block = head.len() as u64 == file.size();
        let rest = Blocks::on_demand(file, head.len() as u64..file.size(), BATCH_BYTES as u64);
        let mut bytes = form.decompress(Box::new([Ok(head)].into_iter().chain(rest)))?;
        let start = bytes.next().transpose()?.unwrap_or_default();
        let form = form.with_encoding_of(&start, options.text_encoding()?)?;
        let stream = form.transcode(Box::new([Ok(start)].into_iter().chain(bytes)));

        let skips_long_lines = options.on_bad_row == OnBadRow::Skip && !has_header;
        let gathered = gather(stream, skips_long_lines).map_err(|error| error.at_row(0))?;
        let is_whole_file = gathered.has_ended || (has_one_block && form.is_plain());
        let mut text = Bytes::from(gathered.text);
        let mark_bytes = if text.starts_with(BYTE_ORDER_MARK) {
            BYTE_ORDER_MARK.len()
        } else {
            0
        };
        text = text.slice(mark_bytes..);
        let newline = newline_of(&text);
        if !is_whole_file {
            text.truncate(memchr::memrchr(newline, &text).map_or(0, |last| last + 1));
        }
        Ok(Self {
            form,
            text,
            is_whole_file,
            newline,
            mark_bytes,
        })
    }
}
