//! From stored bytes to UTF-8, whatever their compression and encoding.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::error::{Error, Result};
use crate::source::batch::BATCH_BYTES;

/// Blocks of bytes. Taking one may block the thread.
pub(super) type ByteStream = Box<dyn Iterator<Item = Result<Bytes>> + Send>;

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Zstd,
}

/// How a file's text is stored.
#[derive(Clone, Copy)]
pub(super) struct Form {
    codec: Option<Codec>,
    encoding: &'static Encoding,
}

impl Form {
    /// Tells the compression by a file's first bytes.
    pub fn of_head(head: &[u8]) -> Result<Self> {
        let unsupported = |kind: &str| {
            Error::data(format!(
                "this is a {kind} file; unpack it, or compress it with gzip or zstd"
            ))
        };
        let codec = match head {
            [0x1F, 0x8B, ..] => Some(Codec::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Codec::Zstd),
            [b'P', b'K', 3, 4, ..] => return Err(unsupported("ZIP or Excel")),
            [0xFD, b'7', b'z', b'X', b'Z', ..] => return Err(unsupported("xz")),
            [b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, ..] => return Err(unsupported("bzip2")),
            _ => None,
        };
        Ok(Self {
            codec,
            encoding: UTF_8,
        })
    }

    /// Tells the encoding by the first decompressed bytes. A byte-order mark wins over `stated`.
    pub fn with_encoding_of(self, start: &[u8], stated: Option<&'static Encoding>) -> Result<Self> {
        if start.starts_with(&[0xFF, 0xFE, 0, 0]) || start.starts_with(&[0, 0, 0xFE, 0xFF]) {
            return Err(Error::data(
                "UTF-32 is not supported; save the file as UTF-8",
            ));
        }
        let encoding = Encoding::for_bom(start)
            .map(|(marked, _)| marked)
            .or(stated);
        let zeros = start.iter().take(64).filter(|&&byte| byte == 0).count();
        if encoding.is_none() && zeros > 1 {
            return Err(Error::data(
                "the file starts with zero bytes; if it is UTF-16 text, pass ⟦encoding=utf-16le⟧ or utf-16be",
            ));
        }
        Ok(Self {
            encoding: encoding.unwrap_or(UTF_8),
            ..self
        })
    }

    pub fn is_compressed(self) -> bool {
        self.codec.is_some()
    }

    /// Whether the stored bytes are the text.
    pub fn is_plain(self) -> bool {
        self.codec.is_none() && self.encoding == UTF_8
    }

    pub fn decode(self, stored: ByteStream) -> Result<ByteStream> {
        Ok(self.transcode(self.decompress(stored)?))
    }

    pub fn decompress(self, stored: ByteStream) -> Result<ByteStream> {
        Ok(match self.codec {
            None => stored,
            Some(Codec::Gzip) => {
                blocks_of(flate2::read::MultiGzDecoder::new(StreamReader::new(stored)))
            }
            Some(Codec::Zstd) => blocks_of(zstd::Decoder::new(StreamReader::new(stored))?),
        })
    }

    /// UTF-8 passes through, and is checked row by row.
    pub fn transcode(self, bytes: ByteStream) -> ByteStream {
        if self.encoding == UTF_8 {
            return bytes;
        }
        let mut decoder = self.encoding.new_decoder_without_bom_handling();
        let then_the_end = bytes.map(Some).chain([None]);
        Box::new(then_the_end.map(move |block| Ok(to_utf8(&mut decoder, block.transpose()?))))
    }
}

/// Converts the next block, or with `None` ends the text. A malformed sequence becomes the byte 0xFF,
/// so that its row is named later. `encoding_rs_io` would give U+FFFD, which BERT deletes without a word.
fn to_utf8(decoder: &mut Decoder, block: Option<Bytes>) -> Bytes {
    let mut rest = block.as_deref().unwrap_or_default();
    let mut text = Vec::with_capacity(rest.len());
    let mut room = [0; 1 << 14];
    loop {
        let (outcome, read, written) =
            decoder.decode_to_utf8_without_replacement(rest, &mut room, block.is_none());
        text.extend_from_slice(&room[..written]);
        rest = &rest[read..];
        match outcome {
            DecoderResult::InputEmpty => return text.into(),
            DecoderResult::Malformed(..) => text.push(0xFF),
            DecoderResult::OutputFull => {}
        }
    }
}

pub(super) fn skip_bytes(stream: ByteStream, mut bytes: usize) -> ByteStream {
    Box::new(stream.map(move |block| {
        let mut block = block?;
        let skipped = bytes.min(block.len());
        bytes -= skipped;
        Ok(block.split_off(skipped))
    }))
}

/// A stream, for the decompressors.
struct StreamReader {
    stream: ByteStream,
    block: Bytes,
}

impl StreamReader {
    fn new(stream: ByteStream) -> Self {
        Self {
            stream,
            block: Bytes::new(),
        }
    }
}

impl Read for StreamReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.is_empty()
            && let Some(block) = self.stream.next()
        {
            self.block = block.map_err(io::Error::other)?;
        }
        (&mut self.block).reader().read(buffer)
    }
}

/// The text before a fault is still given, so that the fault's own row is the one named.
fn blocks_of(decompressor: impl Read + Send + 'static) -> ByteStream {
    let mut decompressor = Some(decompressor);
    let mut fault = None;
    Box::new(std::iter::from_fn(move || {
        let Some(reader) = &mut decompressor else {
            return fault.take().map(Err);
        };
        let mut block = Vec::with_capacity(BATCH_BYTES);
        fault = reader
            .take(BATCH_BYTES as u64)
            .read_to_end(&mut block)
            .err()
            .map(explain);
        if fault.is_some() || block.len() < BATCH_BYTES {
            decompressor = None;
        }
        Some(Ok(block.into()))
    }))
}

fn explain(fault: io::Error) -> Error {
    fault.downcast().unwrap_or_else(|fault| {
        Error::data(format!(
            "the compressed data is damaged or cut short here: {fault}"
        ))
        .caused_by(fault)
    })
}
