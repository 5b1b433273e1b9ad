//! Footers with more row groups than the `parquet` crate takes at once, which is 32,768.
//!
//! The footer is in Thrift's compact protocol. We only find where each row group's entry lies, and
//! have the crate decode them one at a time.

use std::ops::Range;

use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};

const ROW_GROUPS_FIELD: u64 = 4;
const MOST_NESTING: usize = 32;
const STRUCT: u8 = 12;
/// A footer up to its first row group: version 1, no rows, and a list of one struct.
const BEFORE_ONE_GROUP: [u8; 6] = [0x15, 2, 0x26, 0, 0x19, 0x10 | STRUCT];
const END_OF_STRUCT: u8 = 0;

/// Where a footer has its row groups.
pub(super) struct GroupEntries {
    list: Range<usize>,
    entries: Vec<Range<usize>>,
}

struct FooterWalker<'a> {
    footer: &'a [u8],
    at: usize,
}

struct FieldHeader {
    id: u64,
    kind: u8,
}

struct ListHeader {
    length: u64,
    kind: u8,
}

impl FooterWalker<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.at += 1;
        self.footer.get(self.at - 1).copied()
    }

    fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn advance(&mut self, bytes: u64) -> Option<()> {
        self.at = self.at.checked_add(bytes.try_into().ok()?)?;
        (self.at <= self.footer.len()).then_some(())
    }

    fn field(&mut self, last_id: u64) -> Option<FieldHeader> {
        let byte = self.byte()?;
        let id = match byte >> 4 {
            0 if byte != END_OF_STRUCT => self.varint()? >> 1,
            step => last_id.wrapping_add(step.into()),
        };
        Some(FieldHeader {
            id,
            kind: byte & 15,
        })
    }

    fn list(&mut self) -> Option<ListHeader> {
        let byte = self.byte()?;
        let length = if byte >> 4 == 15 {
            self.varint()?
        } else {
            (byte >> 4).into()
        };
        Some(ListHeader {
            length,
            kind: byte & 15,
        })
    }

    fn skip_field(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            // A boolean field has its value in its header.
            1 | 2 => Some(()),
            _ => self.skip(kind, depth),
        }
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            _ if depth > MOST_NESTING => None,
            1..=3 => self.advance(1),
            4..=6 => self.varint().map(drop),
            7 => self.advance(8),
            8 => self.varint().and_then(|length| self.advance(length)),
            9 | 10 => {
                let list = self.list()?;
                (0..list.length).try_for_each(|_| self.skip(list.kind, depth + 1))
            }
            STRUCT => loop {
                match self.field(0)?.kind {
                    END_OF_STRUCT => return Some(()),
                    kind => self.skip_field(kind, depth + 1)?,
                }
            },
            _ => None,
        }
    }
}

impl GroupEntries {
    /// `None` unless the footer has too many for the crate.
    pub fn find(footer: &[u8]) -> Option<Self> {
        let mut walker = FooterWalker { footer, at: 0 };
        let mut field = walker.field(0)?;
        while field.id != ROW_GROUPS_FIELD {
            walker.skip_field(field.kind, 0)?;
            field = walker.field(field.id)?;
        }
        let list_start = walker.at;
        let length = walker.list()?.length;
        if length <= i16::MAX as u64 {
            return None;
        }
        let mut entries = Vec::new();
        for _ in 0..length {
            let start = walker.at;
            walker.skip(STRUCT, 0)?;
            entries.push(start..walker.at);
        }
        Some(Self {
            list: list_start..walker.at,
            entries,
        })
    }

    pub fn decode(self, footer: &[u8]) -> ParquetResult<ParquetMetaData> {
        let empty_list = [STRUCT];
        let without_groups = [
            &footer[..self.list.start],
            &empty_list,
            &footer[self.list.end..],
        ];
        let metadata = ParquetMetaDataReader::decode_metadata(&without_groups.concat())?;
        let schema = metadata.file_metadata().schema_descr_ptr();
        let options = ParquetMetaDataOptions::new().with_schema(schema);
        let mut groups = Vec::new();
        for entry in self.entries {
            let one = [&BEFORE_ONE_GROUP, &footer[entry], &[END_OF_STRUCT]].concat();
            let one = ParquetMetaDataReader::decode_metadata_with_options(&one, Some(&options))?;
            groups.extend(one.into_builder().take_row_groups());
        }
        Ok(metadata.into_builder().set_row_groups(groups).build())
    }
}
