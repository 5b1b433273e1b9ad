//! The envelope of a run's JSON files: their format version, and a checksum of their text.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{Error, ErrorKind, InFile, Result};
use crate::storage::Location;
use crate::storage::digest::digest;

/// The content of one kind of file.
pub(super) trait Record: DeserializeOwned {
    /// The version that is written. A later one is refused.
    const VERSION: u32;
}

#[derive(Deserialize)]
struct Envelope<'a> {
    format_version: u32,
    checksum: Option<String>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

pub(super) struct Unsealed<T> {
    pub version: u32,
    pub content: T,
}

pub(super) fn seal<T: Record + Serialize>(record: &T) -> Result<Bytes> {
    let content = serde_json::to_string(record).map_err(Error::data)?;
    let checksum = digest(content.as_bytes());
    let version = T::VERSION;
    let sealed = format!(
        "{{\"format_version\":{version},\"checksum\":\"{checksum}\",\"content\":{content}}}\n"
    );
    Ok(sealed.into())
}

pub(super) fn unseal<T: Record>(bytes: &[u8]) -> Result<Unsealed<T>> {
    let damaged =
        |error| Error::from_source(ErrorKind::Data, error).prefixed("the file is damaged");
    let envelope: Envelope = serde_json::from_slice(bytes).map_err(damaged)?;
    let version = envelope.format_version;
    if !(1..=T::VERSION).contains(&version) {
        let cause = format!(
            "the file has format version {version}, and this release reads up to {}; upgrade",
            T::VERSION
        );
        return Err(Error::new(ErrorKind::Conflict, cause));
    }
    let content = envelope.content.map_or("", RawValue::get);
    if envelope.checksum != Some(digest(content.as_bytes())) {
        return Err(Error::data("the file is damaged: its checksum is wrong"));
    }
    let content = serde_json::from_str(content).map_err(damaged)?;
    Ok(Unsealed { version, content })
}

/// The bytes of a file that should be there.
pub(super) async fn read_bytes(file: &Location) -> Result<Bytes> {
    let bytes = file.read_if_present(None).await?;
    bytes.ok_or_else(|| Error::new(ErrorKind::NotFound, "the file is missing").in_file(file))
}

pub(super) async fn read<T: Record>(file: &Location) -> Result<Unsealed<T>> {
    unseal(&read_bytes(file).await?).in_file(file)
}

/// Takes a file that is missing or damaged for none, and passes on a fault that trying again may mend.
pub(super) fn if_readable<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind() != ErrorKind::Io => Ok(None),
        read => read.map(Some),
    }
}
