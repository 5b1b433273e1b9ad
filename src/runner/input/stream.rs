//! A text file as a stream of UTF-8, whatever its compression and encoding.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Buf, Bytes};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::BATCH_BYTES;
use crate::error::{Error, Result};
use crate::storage::reader::RangeReader;
use crate::storage::{Location, Stat};
use crate::tokenizer::encoder::{MAX_ROW_BYTES, row_too_long};

type Source = Box<dyn Read + Send>;

/// The file as stored. What follows its head is fetched only if it is needed.
struct Stored {
    file: Location,
    stat: Stat,
    head: Bytes,
    rest: Option<RangeReader>,
    position: Arc<AtomicU64>,
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = match &mut self.rest {
            Some(rest) => rest.read(buffer)?,
            None if self.head.has_remaining() => (&mut self.head).reader().read(buffer)?,
            None => {
                let rest = RangeReader::new(
                    &self.file,
                    &self.stat,
                    self.position.load(Ordering::Relaxed)..self.stat.size,
                );
                self.rest
                    .insert(rest.map_err(io::Error::other)?)
                    .read(buffer)?
            }
        };
        self.position.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}

/// Converts to UTF-8. A malformed sequence becomes the byte 0xFF, so that its row is named later:
/// U+FFFD, the usual stand-in, would be deleted by BERT without a word.
struct Transcoder {
    source: Source,
    decoder: Decoder,
    decoded: io::Cursor<Vec<u8>>,
    ended: bool,
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.ended && self.decoded.position() as usize == self.decoded.get_ref().len() {
            let mut raw = [0; 1 << 14];
            let length = self.source.read(&mut raw)?;
            self.ended = length == 0;
            let (mut raw, mut decoded, mut room) = (&raw[..length], Vec::new(), [0; 1 << 14]);
            loop {
                let (outcome, read, written) = self
                    .decoder
                    .decode_to_utf8_without_replacement(raw, &mut room, self.ended);
                decoded.extend_from_slice(&room[..written]);
                raw = &raw[read..];
                match outcome {
                    DecoderResult::InputEmpty => break,
                    DecoderResult::Malformed(..) => decoded.push(0xFF),
                    DecoderResult::OutputFull => {}
                }
            }
            self.decoded = io::Cursor::new(decoded);
        }
        self.decoded.read(buffer)
    }
}

fn read_error(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| {
        Error::data(format!(
            "the compressed data is damaged or cut short here: {error}"
        ))
    })
}

fn decompress(stored: Stored) -> Result<(Source, bool)> {
    let unsupported = |kind: &str| {
        Err(Error::data(format!(
            "this is a {kind} file; unpack it, or compress it with gzip or zstd"
        )))
    };
    match &stored.head[..] {
        [0x1F, 0x8B, ..] => Ok((Box::new(flate2::read::MultiGzDecoder::new(stored)), true)),
        [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => {
            Ok((Box::new(zstd::Decoder::new(stored)?), true))
        }
        [b'P', b'K', 3, 4, ..] => unsupported("ZIP or Excel"),
        [0xFD, b'7', b'z', b'X', b'Z', ..] => unsupported("xz"),
        [b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, ..] => unsupported("bzip2"),
        _ => Ok((Box::new(stored), false)),
    }
}

pub(super) struct TextStream {
    source: Source,
    buffer: Vec<u8>,
    start: usize,
    /// The rows before a fault are still read, so that the fault's own row is the one named.
    failure: Option<Error>,
    pub ended: bool,
    /// LF, or CR in a file whose lines end in that alone.
    pub newline: u8,
    pub is_compressed: bool,
    position: Arc<AtomicU64>,
    size: u64,
}

impl TextStream {
    /// Opens the stream with its first block, and at least one whole line, in the buffer.
    pub fn open(
        file: &Location,
        stat: &Stat,
        head: Bytes,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self> {
        let position = Arc::new(AtomicU64::new(0));
        let (mut source, is_compressed) = decompress(Stored {
            file: file.clone(),
            stat: stat.clone(),
            head,
            rest: None,
            position: Arc::clone(&position),
        })?;
        let mut start = Vec::new();
        source
            .by_ref()
            .take(64)
            .read_to_end(&mut start)
            .map_err(|error| read_error(error).at_row(0))?;
        if start.starts_with(&[0xFF, 0xFE, 0, 0]) || start.starts_with(&[0, 0, 0xFE, 0xFF]) {
            return Err(Error::data(
                "UTF-32 is not supported; save the file as UTF-8",
            ));
        }
        let (marked, mark_length) = Encoding::for_bom(&start).unzip();
        let encoding = marked.or(encoding);
        if encoding.is_none() && start.iter().filter(|&&byte| byte == 0).count() > 1 {
            return Err(Error::data(
                "the file starts with zero bytes; if it is UTF-16 text, pass --encoding utf-16le or utf-16be",
            ));
        }
        source = Box::new(Read::chain(
            io::Cursor::new(start.split_off(mark_length.unwrap_or(0))),
            source,
        ));
        if let Some(encoding) = encoding.filter(|&encoding| encoding != UTF_8) {
            source = Box::new(Transcoder {
                source,
                decoder: encoding.new_decoder_without_bom_handling(),
                decoded: io::Cursor::default(),
                ended: false,
            });
        }
        let mut stream = Self {
            source,
            buffer: Vec::new(),
            start: 0,
            failure: None,
            ended: false,
            newline: b'\n',
            is_compressed,
            position,
            size: stat.size,
        };
        loop {
            stream.fill().map_err(|error| error.at_row(0))?;
            if stream.ended || memchr::memchr2(b'\n', b'\r', stream.buffer.trim_ascii()).is_some() {
                break;
            }
        }
        let count = |byte| memchr::memchr_iter(byte, &stream.buffer).count();
        let from_first_end =
            &stream.buffer[memchr::memchr2(b'\n', b'\r', &stream.buffer).unwrap_or(0)..];
        if from_first_end.iter().find(|&&byte| byte != b'\r') != Some(&b'\n')
            && count(b'\r') > count(b'\n')
        {
            stream.newline = b'\r';
        }
        Ok(stream)
    }

    pub fn buffered(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Hands over the first `bytes` buffered bytes without copying them.
    pub fn take(&mut self, bytes: usize) -> Bytes {
        let rest = self.buffer[self.start + bytes..].to_vec();
        let start = std::mem::take(&mut self.start);
        Bytes::from(std::mem::replace(&mut self.buffer, rest)).slice(start..start + bytes)
    }

    /// Reads on. The buffer doubles, so that scanning a long row again and again stays linear.
    pub fn fill(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.buffer.drain(..std::mem::take(&mut self.start));
        let room = (MAX_ROW_BYTES + BATCH_BYTES).saturating_sub(self.buffer.len());
        if room == 0 {
            return Err(row_too_long());
        }
        let wanted = self.buffer.len().max(BATCH_BYTES).min(room);
        self.buffer.reserve_exact(wanted);
        match self
            .source
            .by_ref()
            .take(wanted as u64)
            .read_to_end(&mut self.buffer)
        {
            Ok(read) => self.ended = read < wanted,
            Err(error) => self.failure = Some(read_error(error)),
        }
        Ok(())
    }

    pub fn fraction(&self) -> f64 {
        self.position.load(Ordering::Relaxed) as f64 / self.size.max(1) as f64
    }
}
