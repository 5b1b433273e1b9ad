//! From a JSON array to JSON Lines.
//!
//! This only finds where the elements end. Whether they are valid is for the parser to say.

use super::converter::Converter;

use crate::error::{Error, Result};
use crate::source::text::decode::BYTE_ORDER_MARK;

pub(in crate::source::text) fn opens_array(text: &[u8]) -> bool {
    let unmarked = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    unmarked.trim_ascii_start().starts_with(b"[")
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    BeforeArray,
    BeforeElement,
    InElement,
    InString,
    AfterBackslash,
    AfterArray,
}

#[derive(Default)]
pub(in crate::source::text) struct Splitter {
    state: State,
    /// The brackets that are open within the element.
    depth: usize,
}

fn malformed(what: &str) -> Error {
    Error::data(format!("the JSON array {what}"))
}

impl Splitter {
    /// Takes bytes off `text` until it, or an array, ends.
    pub(super) fn split(&mut self, text: &mut &[u8], lines: &mut Vec<u8>) -> Result<()> {
        loop {
            if self.state == State::InString {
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

    pub(super) fn has_ended(&self) -> bool {
        self.state == State::AfterArray
    }

    /// Gives the byte to write, if any.
    fn step(&mut self, byte: u8) -> Result<Option<u8>> {
        use State::{AfterArray, AfterBackslash, BeforeArray, BeforeElement, InElement, InString};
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

    fn pass_to(&mut self, state: State) -> Option<u8> {
        self.state = state;
        None
    }
}

impl Converter for Splitter {
    fn convert(&mut self, mut text: &[u8], lines: &mut Vec<u8>) -> Result<()> {
        while !text.is_empty() {
            self.split(&mut text, lines)?;
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut Vec<u8>) -> Result<()> {
        if self.has_ended() {
            return Ok(());
        }
        Err(malformed(
            "is cut short here, or a bracket or a quote is missing",
        ))
    }
}
