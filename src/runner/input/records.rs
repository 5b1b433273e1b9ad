//! Splits CSV and TSV into records. The `csv` crate is not used because it reads malformed quotes
//! without complaint, and one stray quote can then swallow the rest of a file.

use std::borrow::Cow;

use super::cells::decode;
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub newline: u8,
    pub quoting: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Field<'a> {
    /// Without the quotes around it.
    pub bytes: &'a [u8],
    pub is_quoted: bool,
}

impl<'a> Field<'a> {
    pub fn is_blank(&self) -> bool {
        self.bytes.trim_ascii().is_empty()
    }

    pub fn text(&self) -> Result<Cow<'a, str>> {
        let text = decode(self.bytes)?;
        Ok(if self.is_quoted && text.contains('"') {
            text.replace("\"\"", "\"").into()
        } else {
            text.into()
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    /// A record of this many bytes, with its line end.
    Record(usize),
    /// The record goes on past the bytes at hand, or there are none.
    Incomplete,
    TextAfterQuote,
    UnclosedQuote,
}

impl Dialect {
    /// Reads the record that `bytes` start with. `ended` says that no more bytes follow.
    pub fn split<'a>(self, bytes: &'a [u8], ended: bool, fields: &mut Vec<Field<'a>>) -> Outcome {
        fields.clear();
        if bytes.is_empty() {
            return Outcome::Incomplete;
        }
        let mut at = 0;
        loop {
            if self.quoting && bytes.get(at) == Some(&b'"') {
                let Some(length) = quoted_length(&bytes[at + 1..]) else {
                    return if ended {
                        Outcome::UnclosedQuote
                    } else {
                        Outcome::Incomplete
                    };
                };
                fields.push(Field {
                    bytes: &bytes[at + 1..][..length],
                    is_quoted: true,
                });
                at += length + 2;
                while self.newline != b'\r' && bytes.get(at) == Some(&b'\r') {
                    at += 1;
                }
            } else {
                let end = memchr::memchr2(self.delimiter, self.newline, &bytes[at..])
                    .map_or(bytes.len(), |length| at + length);
                let mut field = &bytes[at..end];
                while let Some(shorter) = field
                    .strip_suffix(b"\r")
                    .filter(|_| bytes.get(end) != Some(&self.delimiter))
                {
                    field = shorter;
                }
                fields.push(Field {
                    bytes: field,
                    is_quoted: false,
                });
                at = end;
            }
            match bytes.get(at) {
                None if ended => return Outcome::Record(at),
                None => return Outcome::Incomplete,
                Some(&byte) if byte == self.newline => return Outcome::Record(at + 1),
                Some(&byte) if byte == self.delimiter => at += 1,
                Some(_) => return Outcome::TextAfterQuote,
            }
        }
    }

    /// Whether the fields of `sample` that open with a quote look like quoted fields.
    pub fn looks_quoted(self, mut sample: &[u8], ended: bool) -> bool {
        let (dialect, mut fields, mut is_proven) = (
            Self {
                quoting: true,
                ..self
            },
            Vec::new(),
            false,
        );
        loop {
            match dialect.split(sample, ended, &mut fields) {
                Outcome::Record(length) => sample = &sample[length..],
                Outcome::Incomplete => return true,
                Outcome::TextAfterQuote => return false,
                // After doubled quotes, which only a quoting writer makes, this is a file cut short.
                Outcome::UnclosedQuote => return is_proven,
            }
            is_proven |= fields
                .iter()
                .any(|field| field.is_quoted && field.bytes.contains(&b'"'));
        }
    }
}

/// The distance to the first quote that is not doubled.
fn quoted_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}
