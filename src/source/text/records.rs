//! CSV and TSV records, by `csv-core`.
//!
//! That parser reads a malformed quote without complaint, and one stray quote can then swallow many
//! rows. So each record that had quotes is checked: quoting its fields again must give its length.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};

/// The fields of a record past this many are counted, and not kept.
const MOST_FIELDS: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub newline: u8,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Field<'a> {
    /// Without its quoting.
    pub bytes: &'a [u8],
    pub is_quoted: bool,
}

impl Field<'_> {
    pub fn is_blank(&self) -> bool {
        self.bytes.trim_ascii().is_empty()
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

/// Reads the records of whole lines.
pub(super) struct Records<'a> {
    dialect: Dialect,
    is_quoting: bool,
    parser: Reader,
    rest: &'a [u8],
    /// The room for the fields that are still to come.
    room: &'a mut [u8],
    /// Where each field of the record in hand ends in the room, and whether it was quoted.
    ends: Vec<usize>,
    quoted: Vec<bool>,
    /// Those of the last record.
    pub fields: Vec<Field<'a>>,
}

/// The memory that holds the fields of `text`.
pub(super) fn room_for(text: &[u8]) -> Vec<u8> {
    vec![0; text.len() + 2]
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], room: &'a mut [u8], dialect: Dialect, is_quoting: bool) -> Self {
        let mut records = Self {
            dialect,
            is_quoting,
            parser: Reader::default(),
            rest: text,
            room,
            ends: vec![0; 16],
            quoted: Vec::new(),
            fields: Vec::new(),
        };
        records.set_quoting(is_quoting);
        records
    }

    pub fn set_quoting(&mut self, is_quoting: bool) {
        self.is_quoting = is_quoting;
        self.parser = ReaderBuilder::new()
            .delimiter(self.dialect.delimiter)
            .terminator(Terminator::Any(self.dialect.newline))
            .quoting(is_quoting)
            .build();
        self.restart();
    }

    /// The parser drops a byte-order mark from its first input, so that is an empty line.
    fn restart(&mut self) {
        self.parser.reset();
        self.parser
            .read_record(&[self.dialect.newline], &mut [0], &mut [0]);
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
        self.fields.clear();
        // The parser would pass over an empty line in silence.
        if *self.rest.first()? == self.dialect.newline {
            let raw = self.rest.split_off(..1)?;
            return Some(Ok(Record {
                raw,
                field_count: 0,
            }));
        }
        let record = self.parse().and_then(|record| self.take_fields(record));
        match &record {
            Ok(record) => self.rest = &self.rest[record.raw.len()..],
            Err(_) => self.restart(),
        }
        Some(record)
    }

    fn parse(&mut self) -> Result<Record<'a>, QuoteFault> {
        let missing_end = [self.dialect.newline];
        let mut input = self.rest;
        let mut lacks_end = self.rest.last() != Some(&self.dialect.newline);
        let mut read = 0;
        let mut written = 0;
        let mut field_count = 0;
        loop {
            let ends = &mut self.ends[field_count % MOST_FIELDS..];
            let (outcome, input_bytes, output_bytes, fields) =
                self.parser
                    .read_record(input, &mut self.room[written..], ends);
            input = &input[input_bytes..];
            read += input_bytes;
            written += output_bytes;
            field_count += fields;
            match outcome {
                ReadRecordResult::Record => {
                    let raw = &self.rest[..read.min(self.rest.len())];
                    return Ok(Record { raw, field_count });
                }
                _ if input.is_empty() && std::mem::take(&mut lacks_end) => input = &missing_end,
                _ if input.is_empty() => return Err(QuoteFault::Unclosed),
                _ => {}
            }
            if field_count == self.ends.len() && field_count < MOST_FIELDS {
                self.ends.resize(2 * field_count, 0);
            }
        }
    }

    fn take_fields(&mut self, record: Record<'a>) -> Result<Record<'a>, QuoteFault> {
        if record.field_count > MOST_FIELDS {
            return Ok(record);
        }
        // The parser takes the CR of a CRLF for a part of the last field.
        let line = record
            .raw
            .strip_suffix(&[self.dialect.newline])
            .unwrap_or(record.raw);
        let returns = line.iter().rev().take_while(|&&byte| byte == b'\r').count();
        let line = &line[..line.len() - returns];
        let ends = &mut self.ends[..record.field_count];
        ends[record.field_count - 1] -= returns;

        let mut start = 0;
        let mut raw_start = 0;
        self.quoted.clear();
        for &end in ends.iter() {
            let is_quoted = self.is_quoting && line.get(raw_start) == Some(&b'"');
            raw_start += end - start + 1;
            if is_quoted {
                raw_start += 2 + memchr::memchr_iter(b'"', &self.room[start..end]).count();
                if line.get(raw_start - 2) != Some(&b'"') {
                    return Err(QuoteFault::TextAfterQuote);
                }
            }
            self.quoted.push(is_quoted);
            start = end;
        }
        if raw_start != line.len() + 1 {
            return Err(QuoteFault::TextAfterQuote);
        }

        let mut start = 0;
        for (&end, &is_quoted) in ends.iter().zip(&self.quoted) {
            let (bytes, room) = std::mem::take(&mut self.room).split_at_mut(end - start);
            self.fields.push(Field { bytes, is_quoted });
            self.room = room;
            start = end;
        }
        Ok(record)
    }
}

/// How a quoted field that is open at the start of `lines` ends. `None` if it goes on past them.
pub(super) fn close_of_quote(lines: &[u8], delimiter: u8) -> Option<Result<(), QuoteFault>> {
    let mut rest = lines;
    loop {
        rest = &rest[memchr::memchr(b'"', rest)? + 1..];
        match rest.first() {
            Some(b'"') => rest = &rest[1..],
            None | Some(b'\r' | b'\n') => return Some(Ok(())),
            Some(&next) if next == delimiter => return Some(Ok(())),
            Some(_) => return Some(Err(QuoteFault::TextAfterQuote)),
        }
    }
}
