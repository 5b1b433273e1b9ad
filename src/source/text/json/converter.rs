//! Layouts that become JSON Lines, which any thread can then parse.

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::source::bytes::ByteStream;

/// In place of a row that a converter cannot read, it writes this and the cause.
pub(super) const BAD_ROW: char = '!';

/// Takes a file's text block by block, and appends a line for each row.
pub(in crate::source::text) trait Converter: Send + 'static {
    fn convert(&mut self, text: &[u8], lines: &mut Vec<u8>) -> Result<()>;

    /// The text has ended.
    fn finish(&mut self, lines: &mut Vec<u8>) -> Result<()>;
}

pub(super) fn write_row(row: Result<impl serde::Serialize>, lines: &mut Vec<u8>) -> Result<()> {
    match row {
        Ok(row) => serde_json::to_writer(&mut *lines, &row).map_err(Error::data)?,
        Err(error) => {
            let cause = error.marked_cause().replace('\n', " ");
            lines.extend_from_slice(format!("{BAD_ROW}{cause}").as_bytes());
        }
    }
    lines.push(b'\n');
    Ok(())
}

/// The rows before a fault are still given, so that the fault's own row is the one named.
pub(in crate::source::text) fn as_lines(
    mut converter: impl Converter,
    blocks: ByteStream,
) -> ByteStream {
    let then_the_end = blocks.map(Some).chain([None]);
    Box::new(then_the_end.flat_map(move |block| {
        let mut lines = Vec::new();
        let outcome = match block {
            Some(block) => block.and_then(|block| {
                lines.reserve(block.len());
                converter.convert(&block, &mut lines)
            }),
            None => converter.finish(&mut lines),
        };
        std::iter::once(Ok(Bytes::from(lines))).chain(outcome.err().map(Err))
    }))
}
