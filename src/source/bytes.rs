//! Streams of bytes, and decompressing them.

use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};
use flate2::bufread::{DeflateDecoder, GzDecoder};

use super::batch::BATCH_BYTES;
use crate::error::{Error, Result};

/// What `zstd --long=31` needs. The decoder takes only as much memory as a file asks for.
const ZSTD_WINDOW_BITS: u32 = 31;
const XZ_MEMORY_BYTES: u64 = 2 << 30;

/// Blocks of bytes. Taking one may block the thread.
pub(super) type ByteStream = Box<dyn Iterator<Item = Result<Bytes>> + Send>;

#[derive(Clone, Copy)]
pub(super) enum Codec {
    Bzip2,
    /// Without a header, as in a ZIP file.
    Deflate,
    Gzip,
    Xz,
    Zstd,
}

impl Codec {
    pub const EXTENSIONS: [&str; 7] = ["bz2", "bzip2", "gz", "gzip", "xz", "zst", "zstd"];

    /// Tells the compression by a file's first bytes.
    pub fn of_head(head: &[u8]) -> Result<Option<Self>> {
        Ok(match head {
            [b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, ..]
            | [b'B', b'Z', b'h', _, 0x17, 0x72, 0x45, ..] => Some(Self::Bzip2),
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            [0xFD, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            [b'P', b'K', 3, 4, ..] => {
                return Err(Error::data(
                    "this is a workbook or a ZIP file, and no text; leave out ⟦input_format⟧",
                ));
            }
            _ => None,
        })
    }
}

pub(super) fn decompress(codec: Option<Codec>, stored: ByteStream) -> Result<ByteStream> {
    let Some(codec) = codec else {
        return Ok(stored);
    };
    let stored = ByteReader::new(stored);
    Ok(match codec {
        Codec::Bzip2 => blocks_of(bzip2::bufread::MultiBzDecoder::new(stored), damaged),
        Codec::Deflate => blocks_of(DeflateDecoder::new(stored), damaged),
        Codec::Gzip => blocks_of(GzipMembers(Some(GzDecoder::new(stored))), damaged),
        Codec::Xz => {
            use liblzma::stream::{CONCATENATED, Stream};
            let state = Stream::new_stream_decoder(XZ_MEMORY_BYTES, CONCATENATED)
                .map_err(io::Error::from)?;
            blocks_of(
                liblzma::bufread::XzDecoder::new_stream(stored, state),
                damaged,
            )
        }
        Codec::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(stored)?;
            decoder.window_log_max(ZSTD_WINDOW_BITS)?;
            blocks_of(decoder, damaged)
        }
    })
}

fn damaged(fault: io::Error) -> Error {
    fault.downcast().unwrap_or_else(|fault| {
        Error::data(format!(
            "the compressed data is damaged or cut short here: {fault}"
        ))
        .caused_by(fault)
    })
}

/// Like `MultiGzDecoder`, which fails at the zeros that tape archives and block devices pad a file with.
struct GzipMembers(Option<GzDecoder<ByteReader>>);

impl Read for GzipMembers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let read = member.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            let has_more = member.get_mut().skip_zeros()?;
            let ended = self.0.take().filter(|_| has_more);
            self.0 = ended.map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// A stream as a reader. Its errors travel inside `io::Error`.
pub(super) struct ByteReader {
    stream: ByteStream,
    block: Bytes,
}

impl ByteReader {
    pub fn new(stream: ByteStream) -> Self {
        Self {
            stream,
            block: Bytes::new(),
        }
    }

    /// Says whether any other byte follows.
    pub fn skip_zeros(&mut self) -> io::Result<bool> {
        loop {
            let block = self.fill_buf()?;
            let zeros = block.iter().take_while(|&&byte| byte == 0).count();
            if zeros == 0 {
                return Ok(!block.is_empty());
            }
            self.consume(zeros);
        }
    }
}

impl BufRead for ByteReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.block.is_empty()
            && let Some(block) = self.stream.next()
        {
            self.block = block.map_err(io::Error::other)?;
        }
        Ok(&self.block)
    }

    fn consume(&mut self, bytes: usize) {
        self.block.advance(bytes);
    }
}

impl Read for ByteReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}

/// The bytes before a fault are still given, so that the fault's own row is the one named.
pub(super) fn blocks_of(
    reader: impl Read + Send + 'static,
    explain: fn(io::Error) -> Error,
) -> ByteStream {
    let mut unfinished = Some(reader);
    let mut fault = None;
    Box::new(std::iter::from_fn(move || {
        let Some(reader) = &mut unfinished else {
            return fault.take().map(Err);
        };
        let mut block = Vec::with_capacity(BATCH_BYTES);
        let outcome = reader.take(BATCH_BYTES as u64).read_to_end(&mut block);
        fault = outcome.err().map(explain);
        if fault.is_some() || block.len() < BATCH_BYTES {
            unfinished = None;
        }
        Some(Ok(block.into()))
    }))
}

/// Gives a stream's first block, and leaves the stream as it was.
pub(super) fn first_block(stream: &mut ByteStream) -> Result<Bytes> {
    let first = stream.next().transpose()?.unwrap_or_default();
    let rest = std::mem::replace(stream, Box::new(std::iter::empty()));
    *stream = Box::new(std::iter::once(Ok(first.clone())).chain(rest));
    Ok(first)
}

pub(super) fn skip_bytes(stream: ByteStream, mut bytes: usize) -> ByteStream {
    Box::new(stream.map(move |block| {
        let mut block = block?;
        let skipped = bytes.min(block.len());
        bytes -= skipped;
        Ok(block.split_off(skipped))
    }))
}

/// Cuts a stream into items, such as sentences, that may span its blocks.
pub(super) trait BlockCutter: Send + 'static {
    type Item: Send;

    /// Appends the items that end in this block.
    fn cut(&mut self, block: &[u8], items: &mut Vec<Self::Item>) -> Result<()>;

    /// The stream has ended.
    fn finish(&mut self, items: &mut Vec<Self::Item>) -> Result<()>;

    /// The items before a fault are still given, so that the fault's own row is the one named.
    fn cut_all(
        mut self,
        blocks: ByteStream,
    ) -> impl Iterator<Item = Result<Self::Item>> + Send + 'static
    where
        Self: Sized,
    {
        let mut unfinished = Some(blocks);
        let by_block = std::iter::from_fn(move || {
            let block = unfinished.as_mut()?.next();
            let is_last = block.is_none();
            let mut items = Vec::new();
            let outcome = match block {
                Some(block) => block.and_then(|block| self.cut(&block, &mut items)),
                None => self.finish(&mut items),
            };
            unfinished.take_if(|_| is_last || outcome.is_err());
            Some(items.into_iter().map(Ok).chain(outcome.err().map(Err)))
        });
        by_block.flatten()
    }
}
