//! What a run records about its shards. `schemas/manifest.schema.json` describes the JSON.

use std::ops::AddAssign;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::{Error, ErrorKind, Result};

/// The version of the manifest, the plan, receipts and shard footers.
pub(crate) const FORMAT_VERSION: u32 = 1;
pub(crate) const FOOTER_KEY: &str = "wordpiece_arrow";

pub(crate) fn checksum_text(checksum: u128) -> String {
    format!("{checksum:032x}")
}

/// Counts over a shard or a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Totals {
    /// Rows read, null and bad ones included.
    pub input_rows: u64,
    /// Bytes of text read, as UTF-8.
    pub text_bytes: u64,
    /// Rows written.
    pub rows: u64,
    /// Tokens written, special ones included and padding not.
    pub tokens: u64,
    /// Padding tokens written.
    pub padding_tokens: u64,
    /// Tokens that are the unknown token.
    pub unknown_tokens: u64,
    /// Rows that lost tokens to truncation.
    pub truncated_rows: u64,
    /// Input rows whose text was null, whether they were written or skipped.
    pub null_rows: u64,
    /// Input rows skipped as bad.
    pub bad_rows: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.input_rows += other.input_rows;
        self.text_bytes += other.text_bytes;
        self.rows += other.rows;
        self.tokens += other.tokens;
        self.padding_tokens += other.padding_tokens;
        self.unknown_tokens += other.unknown_tokens;
        self.truncated_rows += other.truncated_rows;
        self.null_rows += other.null_rows;
        self.bad_rows += other.bad_rows;
    }
}

/// Entry 0 counts empty rows, entry 1 rows of one token, and entry `n` rows of `2^(n-2) + 1` to `2^(n-1)`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Histogram(pub Vec<u64>);

impl Histogram {
    fn add(&mut self, bucket: usize, rows: u64) {
        if self.0.len() <= bucket {
            self.0.resize(bucket + 1, 0);
        }
        self.0[bucket] += rows;
    }

    pub fn count(&mut self, length: usize) {
        self.add(
            if length == 0 {
                0
            } else {
                length.next_power_of_two().ilog2() as usize + 1
            },
            1,
        );
    }

    pub fn merge(&mut self, other: &Self) {
        other
            .0
            .iter()
            .enumerate()
            .for_each(|(bucket, &rows)| self.add(bucket, rows));
    }

    /// Each entry's shortest and longest length, and its rows.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        let longest = |bucket: usize| (1u64 << bucket.min(63)) / 2;
        self.0.iter().enumerate().map(move |(bucket, &rows)| {
            (
                bucket.checked_sub(1).map_or(0, |below| longest(below) + 1),
                longest(bucket),
                rows,
            )
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SkippedRow {
    /// An index into the manifest's inputs.
    pub input: usize,
    /// From 0.
    pub row: u64,
    pub cause: String,
}

/// A place in a unit of work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// Which of the unit's row groups or text files.
    pub part: usize,
    /// The row's index in its file.
    pub row: u64,
}

/// What a shard says about itself, in its footer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShardNote {
    pub format_version: u32,
    pub plan_id: String,
    pub totals: Totals,
    pub length_histogram: Histogram,
    pub skipped_rows: Vec<SkippedRow>,
    /// Where the unit's next shard starts, if there is one.
    pub next: Option<Cursor>,
}

/// A shard's entry in the manifest, and its receipt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub name: String,
    pub bytes: u64,
    pub checksum: String,
    /// The rows of each row group.
    pub row_groups: Vec<u64>,
    #[serde(flatten)]
    pub note: ShardNote,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TokenizerEntry {
    pub name: String,
    pub fingerprint: String,
    pub vocab_size: usize,
    pub pad_id: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct InputEntry {
    pub url: String,
    pub bytes: u64,
    /// A Parquet footer's checksum, or a text file's ETag or modification time.
    pub identity: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ColumnEntry {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub plan_id: String,
    pub created_by: String,
    pub tokenizer: TokenizerEntry,
    pub settings: serde_json::Map<String, serde_json::Value>,
    pub columns: Vec<ColumnEntry>,
    pub totals: Totals,
    pub inputs: Vec<InputEntry>,
    pub shards: Vec<Shard>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    format_version: u32,
    checksum: Option<String>,
    #[serde(borrow)]
    content: Option<&'a serde_json::value::RawValue>,
}

/// The length of the start of a sealed file that holds its checksum, and so identifies it.
pub(crate) const SEAL_BYTES: usize = 66;

/// Wraps a record in its format version and a checksum of its text.
pub(crate) fn seal(record: &impl Serialize) -> Result<Vec<u8>> {
    let content = serde_json::to_string(record).map_err(Error::data)?;
    let checksum = checksum_text(xxh3_128(content.as_bytes()));
    Ok(format!("{{\"format_version\":{FORMAT_VERSION},\"checksum\":\"{checksum}\",\"content\":{content}}}\n")
        .into_bytes())
}

pub(crate) fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let damaged =
        |cause: &dyn std::fmt::Display| Error::data(format!("the file is damaged: {cause}"));
    let envelope: Envelope = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
    if envelope.format_version != FORMAT_VERSION {
        let cause = format!(
            "the file has format version {}, and this release reads {FORMAT_VERSION}; upgrade",
            envelope.format_version
        );
        return Err(Error::new(ErrorKind::Conflict, cause));
    }
    let content = envelope.content.map(|content| content.get());
    let content = content
        .filter(|content| envelope.checksum == Some(checksum_text(xxh3_128(content.as_bytes()))));
    serde_json::from_str(content.ok_or_else(|| damaged(&"its checksum is wrong"))?)
        .map_err(|error| damaged(&error))
}
