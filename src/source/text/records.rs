//! CSV and TSV records. This parser is our own, since the `csv` crate reads a malformed quote without
//! complaint, and one stray quote can then swallow many rows. Tests hold it to that crate on sound files.

use std::borrow::Cow;

use crate::source::options::LineEnds;

/// The fields of a record past this many are counted. Of those, only the first that is not blank is kept.
const MOST_FIELDS: usize = 1 << 20;
pub(in crate::source) const QUOTE: u8 = b'"';

#[derive(Clone, Copy, Debug)]
pub(in crate::source) struct Dialect {
    pub delimiter: u8,
    pub line_ends: LineEnds,
    /// Within quotes, this makes a quote or another of itself plain text. A quote may always be doubled.
    pub escape: u8,
    /// A space after a delimiter belongs to no value.
    pub is_spaced: bool,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::source) struct CsvField<'a> {
    /// Without the quotes around it. Those inside it are still escaped.
    pub bytes: &'a [u8],
    pub is_quoted: bool,
    /// If true, `bytes` is the value as it stands, on one line. If false, it may have escapes or line ends.
    pub is_simple: bool,
}

impl CsvField<'_> {
    pub fn is_blank(&self) -> bool {
        self.bytes.trim_ascii().is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::source) enum QuoteFault {
    TextAfterQuote,
    /// The quote is still open at the end of the text.
    Unclosed,
}

pub(in crate::source) struct CsvRecord<'a> {
    /// As the file has it, with its line end.
    pub raw: &'a [u8],
    pub field_count: usize,
    /// How many of its delimiters had a space after them that was passed over.
    pub spaces: usize,
}

impl Dialect {
    pub fn new(delimiter: u8, line_ends: LineEnds) -> Self {
        Self {
            delimiter,
            line_ends,
            escape: QUOTE,
            is_spaced: false,
        }
    }

    pub fn with_backslashes(self) -> Self {
        Self {
            escape: b'\\',
            ..self
        }
    }

    /// Whether `text` starts with a pair of bytes that stands for the second.
    fn starts_with_escape(self, text: &[u8]) -> bool {
        match *text {
            [QUOTE, second, ..] => second == QUOTE,
            [first, second, ..] => first == self.escape && (second == QUOTE || second == first),
            _ => false,
        }
    }

    /// A field's value, from its bytes as text.
    pub fn unescape<'t>(self, field: &CsvField, text: &'t str) -> Cow<'t, str> {
        if field.is_simple {
            return text.into();
        }
        let mut value = String::new();
        let mut copied = 0;
        let mut checked = 0;
        for at in memchr::memchr2_iter(QUOTE, self.escape, text.as_bytes()) {
            if at >= checked && self.starts_with_escape(&text.as_bytes()[at..]) {
                value.reserve(text.len() - copied);
                value.push_str(&text[copied..at]);
                copied = at + 1;
                checked = at + 2;
            }
        }
        if copied == 0 {
            return text.into();
        }
        value.push_str(&text[copied..]);
        value.into()
    }

    /// Whether `text` seems to open or close a quoted field once more than it does the other.
    pub fn has_odd_quotes(self, text: &[u8]) -> bool {
        let quotes = memchr::memchr_iter(QUOTE, text);
        let count = match self.escape {
            QUOTE => quotes.count(),
            escape => quotes
                .filter(|&at| !text[..at].ends_with(&[escape]))
                .count(),
        };
        count % 2 == 1
    }

    /// The field at the start of `text`, and what follows from its delimiter or line end on.
    fn plain_field(self, text: &[u8]) -> (CsvField<'_>, &[u8]) {
        let [one, other] = self.line_ends.stops();
        let length = memchr::memchr3(self.delimiter, one, other, text);
        let (mut bytes, after) = text.split_at(length.unwrap_or(text.len()));
        if after.first() != Some(&self.delimiter) {
            while let [before @ .., b'\r'] = bytes {
                bytes = before;
            }
        }
        let field = CsvField {
            bytes,
            is_quoted: false,
            is_simple: true,
        };
        (field, after)
    }

    /// Where a quoted field closes, if one search shows that it holds no escape and no line end.
    fn simple_end(self, text: &[u8]) -> Option<usize> {
        if self.escape != QUOTE {
            return None;
        }
        let at = memchr::memchr3(QUOTE, b'\n', b'\r', text)?;
        let closes = text[at] == QUOTE && text.get(at + 1) != Some(&QUOTE);
        closes.then_some(at)
    }

    fn closing_quote(self, text: &[u8]) -> Option<usize> {
        let mut marks = memchr::memchr2_iter(QUOTE, self.escape, text);
        loop {
            let at = marks.next()?;
            if self.starts_with_escape(&text[at..]) {
                marks.next();
            } else if text[at] == QUOTE {
                return Some(at);
            }
        }
    }

    /// As [`plain_field`](Self::plain_field), for a quoted field, where `text` starts after the quote that opens it.
    pub fn quoted_field(self, text: &[u8]) -> Result<(CsvField<'_>, &[u8]), QuoteFault> {
        let simple_end = self.simple_end(text);
        let closing = simple_end
            .or_else(|| self.closing_quote(text))
            .ok_or(QuoteFault::Unclosed)?;
        let mut after = &text[closing + 1..];
        while self.line_ends == LineEnds::Lf && after.first() == Some(&b'\r') {
            after = &after[1..];
        }
        let may_follow =
            |next: &u8| *next == self.delimiter || self.line_ends.stops().contains(next);
        if !after.first().is_none_or(may_follow) {
            return Err(QuoteFault::TextAfterQuote);
        }
        let field = CsvField {
            bytes: &text[..closing],
            is_quoted: true,
            is_simple: simple_end.is_some(),
        };
        Ok((field, after))
    }
}

/// Reads the records of whole lines.
pub(in crate::source) struct Records<'a> {
    dialect: Dialect,
    is_quoting: bool,
    rest: &'a [u8],
    /// The fields of the record that was read last.
    pub fields: Vec<CsvField<'a>>,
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
        let next_line = self.dialect.line_ends.after_first(self.rest);
        self.rest = next_line.map_or(&[], |start| &self.rest[start..]);
    }

    /// Reads the next record into `fields`. After a fault, nothing has been read.
    pub fn next(&mut self) -> Option<Result<CsvRecord<'a>, QuoteFault>> {
        (!self.rest.is_empty()).then(|| self.parse())
    }

    fn parse(&mut self) -> Result<CsvRecord<'a>, QuoteFault> {
        let dialect = self.dialect;
        self.fields.clear();
        let mut text = self.rest;
        let mut field_count = 0;
        let mut spaces = 0;
        loop {
            let (field, after) = match text {
                [QUOTE, inside @ ..] if self.is_quoting => dialect.quoted_field(inside)?,
                _ => dialect.plain_field(text),
            };
            if field_count < MOST_FIELDS || (self.fields.len() == MOST_FIELDS && !field.is_blank())
            {
                self.fields.push(field);
            }
            field_count += 1;
            if after.first() != Some(&dialect.delimiter) {
                let rest = &after[dialect.line_ends.length_at(after)..];
                let raw = &self.rest[..self.rest.len() - rest.len()];
                self.rest = rest;
                return Ok(CsvRecord {
                    raw,
                    field_count,
                    spaces,
                });
            }
            let has_space = dialect.is_spaced && after.get(1) == Some(&b' ');
            spaces += usize::from(has_space);
            text = &after[1 + usize::from(has_space)..];
        }
    }
}
