//! The envelope of a run's JSON files: their format version, and a checksum of their text.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::manifest::FormatVersion;
use crate::digest::digest;
use crate::error::{Error, ErrorKind, Result};

/// The length of the start of a sealed file that holds its checksum, and so identifies it.
pub(crate) const SEAL_BYTES: usize = 66;

#[derive(Deserialize)]
struct Envelope<'a> {
    format_version: u32,
    checksum: Option<String>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

pub(crate) struct Unsealed<T> {
    pub version: FormatVersion,
    pub content: T,
}

pub(crate) fn seal(version: FormatVersion, record: &impl Serialize) -> Result<Bytes> {
    let content = serde_json::to_string(record).map_err(Error::data)?;
    let checksum = digest(content.as_bytes());
    let version = u32::from(version);
    let sealed = format!(
        "{{\"format_version\":{version},\"checksum\":\"{checksum}\",\"content\":{content}}}\n"
    );
    Ok(sealed.into())
}

pub(crate) fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Result<Unsealed<T>> {
    let damaged =
        |error| Error::from_source(ErrorKind::Data, error).prefixed("the file is damaged");
    let envelope: Envelope = serde_json::from_slice(bytes).map_err(damaged)?;
    let version = envelope.format_version.try_into()?;
    let content = envelope.content.map_or("", RawValue::get);
    if envelope.checksum != Some(digest(content.as_bytes())) {
        return Err(Error::data("the file is damaged: its checksum is wrong"));
    }
    let content = serde_json::from_str(content).map_err(damaged)?;
    Ok(Unsealed { version, content })
}
