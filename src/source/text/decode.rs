//! From stored bytes to lines of UTF-8, whatever their compression, encoding and layout.

use bytes::Bytes;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::ends::with_whole_line_ends;
use super::json::array::{Splitter, opens_array};
use super::json::conll::{Conll, ConllOptions};
use super::json::converter::as_lines;
use super::json::squad::Squad;
use crate::error::{Error, Result};
use crate::source::bytes::{ByteStream, Codec, decompress, first_block};
use crate::source::options::InputFormat;
use crate::source::reading::Reading;

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How a file's rows lie in its text. All but the first are converted to JSON Lines.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrangement {
    Lines,
    JsonArray,
    Conll(ConllOptions),
    Squad,
}

/// How a file's text is stored.
#[derive(Clone, Copy)]
pub(super) struct Form {
    codec: Option<Codec>,
    encoding: &'static Encoding,
    pub arrangement: Arrangement,
}

impl Form {
    /// Tells the form by the first bytes, and gives the text. A byte-order mark wins over a stated encoding.
    pub fn detect(
        mut stored: ByteStream,
        format: InputFormat,
        reading: &Reading,
    ) -> Result<(Self, ByteStream)> {
        let codec = Codec::of_head(&first_block(&mut stored)?)?;
        let mut bytes = decompress(codec, stored)?;
        let encoding = encoding_of(&first_block(&mut bytes)?, reading.options.text_encoding()?)?;
        let mut text = transcode(encoding, bytes);
        let arrangement = match format {
            InputFormat::Conll => Arrangement::Conll(ConllOptions::of(reading)),
            InputFormat::Squad => Arrangement::Squad,
            _ if format.is_json() && opens_array(&first_block(&mut text)?) => {
                Arrangement::JsonArray
            }
            _ => Arrangement::Lines,
        };
        let form = Self {
            codec,
            encoding,
            arrangement,
        };
        Ok((form, form.lay_out(text)))
    }

    pub fn is_compressed(self) -> bool {
        self.codec.is_some()
    }

    /// Whether the lines are not the file's own.
    pub fn is_converted(self) -> bool {
        self.arrangement != Arrangement::Lines
    }

    /// Whether the stored bytes are the lines.
    pub fn is_plain(self) -> bool {
        self.codec.is_none() && self.encoding == UTF_8 && !self.is_converted()
    }

    pub fn decode(self, stored: ByteStream) -> Result<ByteStream> {
        Ok(self.lay_out(transcode(self.encoding, decompress(self.codec, stored)?)))
    }

    fn lay_out(self, text: ByteStream) -> ByteStream {
        match self.arrangement {
            Arrangement::Lines => with_whole_line_ends(text),
            Arrangement::JsonArray => as_lines(Splitter::default(), text),
            Arrangement::Conll(options) => {
                as_lines(Conll::new(options), with_whole_line_ends(text))
            }
            Arrangement::Squad => as_lines(Squad::default(), text),
        }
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
