//! What zipped files and workbooks, which are ZIP archives too, have in common.

use std::io::{self, Read, Seek};

use bytesize::ByteSize;
use zip::ZipArchive;
use zip::result::ZipError;

use crate::error::{Error, Result};

pub(super) const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// An archive ends with these bytes, 18 more, and a comment of up to 64 KiB.
const END_MAGIC: &[u8] = b"PK\x05\x06";
pub(super) const TAIL_BYTES: usize = 22 + u16::MAX as usize;

/// Text packs to between a third and a twentieth. A bomb packs to a thousandth.
const MOST_EXPANSION: u64 = 200;
/// A file of up to this size is harmless, however well it packs.
const HARMLESS_BYTES: u64 = 100 << 20;

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("the archive is damaged: {cause}"))
}

/// A failure of the disk or the store stays what it is.
pub(super) fn read_failure(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(damaged)
}

pub(super) fn zip_failure(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => read_failure(error),
        other => damaged(other),
    }
}

/// `tail` is the last [`TAIL_BYTES`]. Without a look at them, the `zip` crate would search all of a file that is
/// cut short.
pub(super) fn open_archive<R: Read + Seek>(reader: R, tail: &[u8]) -> Result<ZipArchive<R>> {
    if memchr::memmem::rfind(tail, END_MAGIC).is_none() {
        return Err(damaged(
            "it has no list of its files, so it is cut short or still being written",
        ));
    }
    let archive = ZipArchive::new(reader).map_err(zip_failure)?;
    if archive.has_duplicate_names() {
        return Err(damaged("two of its files have the same name"));
    }
    Ok(archive)
}

pub(super) fn check_is_no_bomb(name: &str, packed: u64, unpacked: u64) -> Result<()> {
    if unpacked <= HARMLESS_BYTES.max(packed.saturating_mul(MOST_EXPANSION)) {
        return Ok(());
    }
    Err(Error::data(format!(
        "{name:?} would unpack from {} to {}, as a ZIP bomb does, and the limit is {MOST_EXPANSION} times; if you \
         trust the file, unpack it or save it as CSV",
        ByteSize(packed),
        ByteSize(unpacked)
    )))
}
