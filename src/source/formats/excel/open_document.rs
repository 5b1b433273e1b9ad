//! The XML of an OpenDocument workbook, for what `calamine` does not tell of it.

use std::io::{BufReader, Read, Seek};

use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use crate::error::Result;
use crate::source::archive::zip_failure;

pub(super) const SHEET: &[u8] = b"table:table";
pub(super) const ROW: &[u8] = b"table:table-row";
pub(super) const CELL: &[u8] = b"table:table-cell";
pub(super) const COVERED_CELL: &[u8] = b"table:covered-table-cell";
pub(super) const ROWS_REPEATED: &str = "table:number-rows-repeated";
pub(super) const COLUMNS_REPEATED: &str = "table:number-columns-repeated";

/// The value of an attribute that is 1 by default.
pub(super) fn count(element: &BytesStart, attribute: &str) -> u64 {
    let value = element.try_get_attribute(attribute).ok().flatten();
    let count = value.and_then(|value| str::from_utf8(&value.value).ok()?.parse::<u32>().ok());
    count.map_or(1, u64::from)
}

pub(super) fn visit_content(
    archive: &mut ZipArchive<impl Read + Seek>,
    mut visit: impl FnMut(&Event) -> Result<()>,
) -> Result<()> {
    let content = archive.by_name("content.xml").map_err(zip_failure)?;
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(content));
    let config = reader.config_mut();
    config.check_end_names = false;
    config.allow_unmatched_ends = true;
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            // `calamine` stops at the same fault, and can tell whether the cause is a password.
            Ok(Event::Eof) | Err(_) => return Ok(()),
            Ok(event) => visit(&event)?,
        }
    }
}
