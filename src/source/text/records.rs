//! CSV and TSV records. This parser is our own, since the `csv` crate reads a malformed quote without
//! complaint, and one stray quote can then swallow many rows. Tests hold it to that crate on sound files.

use std::borrow::Cow;

/// The fields of a record past this many are counted. Of those, only the first that is not blank is kept.
const MOST_FIELDS: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub newline: u8,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Field<'a> {
    /// Without the quotes around it. Those inside it are still doubled.
    pub bytes: &'a [u8],
    pub is_quoted: bool,
}

impl Field<'_> {
    pub fn is_blank(&self) -> bool {
        self.bytes.trim_ascii().is_empty()
    }

    /// The field's value, from its bytes as text.
    pub fn unescape<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut quotes = memchr::memchr_iter(b'"', text.as_bytes()).peekable();
        if !self.is_quoted || quotes.peek().is_none() {
            return text.into();
        }
        let mut value = String::with_capacity(text.len());
        let mut start = 0;
        for first_of_pair in quotes.step_by(2) {
            value.push_str(&text[start..first_of_pair]);
            start = first_of_pair + 1;
        }
        value.push_str(&text[start..]);
        value.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum QuoteFault {
    TextAfterQuote,
    /// The quote is still open at the end of the text.
    Unclosed,
}

pub(super) struct Record<'a> {
    /// As the file has it, with its line end.
    pub raw: &'a [u8],
    pub field_count: usize,
}

impl Dialect {
    /// The field at the start of `text`, and what follows from its delimiter or line end on.
    fn plain_field(self, text: &[u8]) -> (Field<'_>, &[u8]) {
        let length = memchr::memchr2(self.delimiter, self.newline, text);
        let (mut bytes, after) = text.split_at(length.unwrap_or(text.len()));
        if after.first() != Some(&self.delimiter) {
            while let [before @ .., b'\r'] = bytes {
                bytes = before;
            }
        }
        (
            Field {
                bytes,
                is_quoted: false,
            },
            after,
        )
    }

    /// The same for a quoted field, where `text` starts after the quote that opens it.
    pub fn quoted_field(self, text: &[u8]) -> Result<(Field<'_>, &[u8]), QuoteFault> {
        let mut quotes = memchr::memchr_iter(b'"', text);
        let closing = loop {
            let quote = quotes.next().ok_or(QuoteFault::Unclosed)?;
            if text.get(quote + 1) != Some(&b'"') {
                break quote;
            }
            quotes.next();
        };
        let mut after = &text[closing + 1..];
        while self.newline != b'\r' && after.first() == Some(&b'\r') {
            after = &after[1..];
        }
        if after
            .first()
            .is_some_and(|&next| next != self.delimiter && next != self.newline)
        {
            return Err(QuoteFault::TextAfterQuote);
        }
        Ok((
            Field {
                bytes: &text[..closing],
                is_quoted: true,
            },
            after,
        ))
    }
}

/// Reads the records of whole lines.
pub(super) struct Records<'a> {
    dialect: Dialect,
    is_quoting: bool,
    rest: &'a [u8],
    /// Those of the last record.
    pub fields: Vec<Field<'a>>,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], dialect: Dialect, is_quoting: bool) -> Self {
        Self {
            dialect,
            is_quoting,
            rest: text,
            fields: Vec::new(),
        }
    }

    pub fn set_quoting(&mut self, is_quoting: bool) {
        self.is_quoting = is_quoting;
    }

    /// What has not been read.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn skip_line(&mut self) {
        let end = memchr::memchr(self.dialect.newline, self.rest);
        self.rest = end.map_or(&[], |end| &self.rest[end + 1..]);
    }

    /// Reads the next record into `fields`. After a fault, nothing has been read.
    pub fn next(&mut self) -> Option<Result<Record<'a>, QuoteFault>> {
        (!self.rest.is_empty()).then(|| self.parse())
    }

    fn parse(&mut self) -> Result<Record<'a>, QuoteFault> {
        self.fields.clear();
        let mut text = self.rest;
        let mut field_count = 0;
        loop {
            let (field, after) = match text {
                [b'"', inside @ ..] if self.is_quoting => self.dialect.quoted_field(inside)?,
                _ => self.dialect.plain_field(text),
            };
            if field_count < MOST_FIELDS || (self.fields.len() == MOST_FIELDS && !field.is_blank())
            {
                self.fields.push(field);
            }
            field_count += 1;
            text = after.get(1..).unwrap_or_default();
            if after.first() != Some(&self.dialect.delimiter) {
                let raw = &self.rest[..self.rest.len() - text.len()];
                self.rest = text;
                return Ok(Record { raw, field_count });
            }
        }
    }
}
