//! From a JSON array to JSON Lines.
//!
//! This only finds where the elements end. Whether they are valid is for the parser to say.

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::source::bytes::{BlockCutter, ByteStream};
use crate::source::text::decode::BYTE_ORDER_MARK;

pub(super) fn opens_array(text: &[u8]) -> bool {
    let unmarked = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    unmarked.trim_ascii_start().starts_with(b"[")
}

pub(super) fn elements_as_lines(text: ByteStream) -> ByteStream {
    Box::new(ArraySplitter::default().cut_all(text))
}

#[derive(Clone, Copy, Default, PartialEq)]
enum ArrayState {
    #[default]
    BeforeArray,
    BeforeElement,
    InElement,
    InString,
    AfterBackslash,
    AfterArray,
}

#[derive(Default)]
pub(in crate::source::formats) struct ArraySplitter {
    state: ArrayState,
    /// The brackets that are open within the element.
    depth: usize,
}

fn malformed(what: &str) -> Error {
    Error::data(format!("the JSON array {what}"))
}

impl ArraySplitter {
    /// Takes bytes off `text` until it, or an array, ends.
    pub fn split(&mut self, text: &mut &[u8], lines: &mut Vec<u8>) -> Result<()> {
        loop {
            if self.state == ArrayState::InString {
                let plain = memchr::memchr3(b'"', b'\\', b'\n', text).unwrap_or(text.len());
                lines.extend_from_slice(&text[..plain]);
                *text = &text[plain..];
            }
            let Some(&byte) = text.split_off_first() else {
                return Ok(());
            };
            lines.extend(self.step(byte)?);
            if self.has_ended() {
                return Ok(());
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        self.state == ArrayState::AfterArray
    }

    /// For the end of the text.
    pub fn check_has_ended(&self) -> Result<()> {
        if self.has_ended() {
            return Ok(());
        }
        Err(malformed(
            "is cut short here, or a bracket or a quote is missing",
        ))
    }

    /// Gives the byte to write, if any.
    fn step(&mut self, byte: u8) -> Result<Option<u8>> {
        use ArrayState::{
            AfterArray, AfterBackslash, BeforeArray, BeforeElement, InElement, InString,
        };
        match (self.state, byte) {
            (InString | AfterBackslash, b'\n') => {
                return Err(malformed("has a string that is never closed"));
            }
            (InString, b'\\') => self.state = AfterBackslash,
            (InString, _) => self.state = InElement,
            (AfterBackslash, _) => self.state = InString,
            (BeforeArray | AfterArray, b'[') => return Ok(self.pass_to(BeforeElement)),
            (BeforeArray, _) => return Ok(None),
            (AfterArray | BeforeElement, b' ' | b'\t' | b'\r' | b'\n') => return Ok(None),
            (AfterArray, _) => return Err(malformed("is followed by other text")),
            (BeforeElement, b',') => return Err(malformed("has a comma too many")),
            (BeforeElement, b']') => return Ok(self.pass_to(AfterArray)),
            (InElement, b',' | b']') if self.depth == 0 => {
                self.state = if byte == b',' {
                    BeforeElement
                } else {
                    AfterArray
                };
                return Ok(Some(b'\n'));
            }
            (_, b'\n' | b'\r') => return Ok(Some(b' ')),
            (_, b'"') => self.state = InString,
            (_, b'{' | b'[') => {
                self.depth += 1;
                self.state = InElement;
            }
            (_, b'}' | b']') if self.depth > 0 => self.depth -= 1,
            _ => self.state = InElement,
        }
        Ok(Some(byte))
    }

    fn pass_to(&mut self, state: ArrayState) -> Option<u8> {
        self.state = state;
        None
    }
}

impl BlockCutter for ArraySplitter {
    type Item = Bytes;

    fn cut(&mut self, mut text: &[u8], blocks: &mut Vec<Bytes>) -> Result<()> {
        let mut lines = Vec::with_capacity(text.len());
        let mut outcome = Ok(());
        while !text.is_empty() && outcome.is_ok() {
            outcome = self.split(&mut text, &mut lines);
        }
        blocks.push(lines.into());
        outcome
    }

    fn finish(&mut self, _: &mut Vec<Bytes>) -> Result<()> {
        self.check_has_ended()
    }
}
