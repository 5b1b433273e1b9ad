//! From stored bytes to UTF-8, whatever their compression and encoding.

use bytes::Bytes;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::ends::with_whole_line_ends;
use crate::error::{Error, Result};
use crate::source::bytes::{ByteStream, Codec, decompress, first_block};
use crate::source::options::InputOptions;
use crate::source::reader::PartEstimate;

pub(in crate::source) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Compressed text is about this many times smaller.
const COMPRESSION_GUESS: u64 = 4;

/// How a file's text is stored.
#[derive(Clone, Copy)]
pub(in crate::source) struct TextCoding {
    codec: Option<Codec>,
    encoding: &'static Encoding,
    /// Puts each row on a line of its own, if the file does not.
    pub converter: Option<fn(ByteStream) -> ByteStream>,
}

impl TextCoding {
    /// Tells it by the first bytes, and gives the text. A byte-order mark wins over a stated encoding.
    pub fn detect(mut stored: ByteStream, options: &InputOptions) -> Result<(Self, ByteStream)> {
        let codec = Codec::of_head(&first_block(&mut stored)?)?;
        let mut bytes = decompress(codec, stored)?;
        let encoding = encoding_of(&first_block(&mut bytes)?, options.text_encoding()?)?;
        let coding = Self {
            codec,
            encoding,
            converter: None,
        };
        Ok((coding, transcode(encoding, bytes)))
    }

    /// A whole file as one part.
    pub fn estimate(self, stored_bytes: u64) -> PartEstimate {
        let expansion = self.codec.map_or(1, |_| COMPRESSION_GUESS);
        PartEstimate {
            bytes: stored_bytes * expansion,
            rows: 0,
        }
    }

    /// Whether the lines are not the file's own.
    pub fn is_converted(self) -> bool {
        self.converter.is_some()
    }

    /// Whether the stored bytes are the lines.
    pub fn is_plain(self) -> bool {
        self.codec.is_none() && self.encoding == UTF_8 && !self.is_converted()
    }

    pub fn decode(self, stored: ByteStream) -> Result<ByteStream> {
        Ok(transcode(self.encoding, decompress(self.codec, stored)?))
    }

    /// Decoded text in blocks, of which no two share a line end.
    pub fn lines_of(self, text: ByteStream) -> ByteStream {
        self.converter.unwrap_or(with_whole_line_ends)(text)
    }
}

fn encoding_of(start: &[u8], stated: Option<&'static Encoding>) -> Result<&'static Encoding> {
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
    Ok(encoding.unwrap_or(UTF_8))
}

/// UTF-8 passes through, and is checked row by row.
fn transcode(encoding: &'static Encoding, bytes: ByteStream) -> ByteStream {
    if encoding == UTF_8 {
        return bytes;
    }
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let then_the_end = bytes.map(Some).chain([None]);
    Box::new(then_the_end.map(move |block| Ok(to_utf8(&mut decoder, block.transpose()?))))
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
