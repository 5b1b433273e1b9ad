//! The digest of each column chunk, which a shard's footer holds so that readers can check what they read.

use std::collections::BTreeMap;

use bytes::Bytes;
use parquet::column::page::PageReader;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, InFile, Result};
use crate::parquet_io::{ParquetFile, page_reader};
use crate::storage::{REQUESTS, try_map};

/// It has no version, since a job that a later release finishes must give the same bytes.
pub(super) const CREATED_BY: &str = "wordpiece-arrow";
pub(super) const CHECKS_KEY: &str = "wordpiece_arrow.checks";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Checks {
    /// The fingerprint of the tokenizer, for a shard that has left its run's folder.
    pub tokenizer: String,
    /// By row group, and then by leaf.
    pub columns: Vec<Vec<String>>,
}

pub(crate) fn column_digest(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

impl Checks {
    /// `None` for a shard without checksums, and for a file that another tool wrote.
    pub fn of(file: &ParquetFile) -> Result<Option<Self>> {
        let Some(text) = file.key_value(CHECKS_KEY) else {
            return Ok(None);
        };
        let checks: Self = serde_json::from_str(text)
            .map_err(|error| Error::data(format!("the shard's footer is damaged: {error}")))
            .in_file(file.location())?;
        // A tool that rewrites a shard may carry its keys along.
        let is_ours = file.metadata.file_metadata().created_by() == Some(CREATED_BY);
        Ok(is_ours.then_some(checks))
    }
}

/// Fetches whole leaves of a row group, and checks them if the file has digests.
pub(crate) async fn fetch_columns(
    file: &ParquetFile,
    group: usize,
    leaves: Vec<usize>,
) -> Result<BTreeMap<usize, Box<dyn PageReader>>> {
    let fetched: Vec<(usize, Bytes)> = try_map(leaves, REQUESTS, |leaf| async move {
        Ok((
            leaf,
            file.pinned.read(file.column_range(group, leaf)?).await?,
        ))
    })
    .await?;
    let checks = Checks::of(file)?;
    let mut readers = BTreeMap::new();
    for (leaf, bytes) in fetched {
        if let Some(checks) = &checks {
            let expected = checks
                .columns
                .get(group)
                .and_then(|digests| digests.get(leaf));
            if expected != Some(&column_digest(&bytes)) {
                return Err(Error::data(format!(
                    "the shard is damaged: the checksum of row group {group} is wrong; \
                     delete it and run the job again"
                )));
            }
        }
        readers.insert(leaf, page_reader(file.column(group, leaf), bytes)?);
    }
    Ok(readers)
}
