//! What a run records about its shards. `schemas/manifest.schema.json` describes the JSON.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::format::TextName;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::{PinnedFile, is_stamp_of};

pub(crate) const FOOTER_KEY: &str = "wordpiece_arrow";

/// The version of a run's manifest, plan, receipts and shard footers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
pub(crate) enum FormatVersion {
    First = 1,
    /// It adds the checksums of row groups, the stamps and digests of inputs, stretches of text files,
    /// streams and appends.
    Second = 2,
}

impl FormatVersion {
    pub const LATEST: Self = Self::Second;
}

impl From<FormatVersion> for u32 {
    fn from(version: FormatVersion) -> Self {
        version as Self
    }
}

impl TryFrom<u32> for FormatVersion {
    type Error = Error;

    fn try_from(number: u32) -> Result<Self> {
        match number {
            1 => Ok(Self::First),
            2 => Ok(Self::Second),
            _ => Err(Error::new(
                ErrorKind::Conflict,
                format!(
                    "the file has format version {number}, and this release reads up to {}; upgrade",
                    u32::from(Self::LATEST)
                ),
            )),
        }
    }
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
    /// Input rows left out for having too few tokens.
    pub too_short_rows: u64,
    /// Input rows left out for having too many tokens.
    pub too_long_rows: u64,
    /// Blank lines of text files that were not made rows.
    pub blank_lines: u64,
    /// Halves of surrogate pairs in JSON that became U+FFFD.
    pub lone_surrogates: u64,
}

/// Leaves out the counts that version 1 lacked while they are 0, so that its files keep their bytes.
fn store_totals<S: serde::Serializer>(totals: &Totals, serializer: S) -> Result<S::Ok, S::Error> {
    let first = [
        ("input_rows", totals.input_rows),
        ("text_bytes", totals.text_bytes),
        ("rows", totals.rows),
        ("tokens", totals.tokens),
        ("padding_tokens", totals.padding_tokens),
        ("unknown_tokens", totals.unknown_tokens),
        ("truncated_rows", totals.truncated_rows),
        ("null_rows", totals.null_rows),
        ("bad_rows", totals.bad_rows),
    ];
    let later = [
        ("too_short_rows", totals.too_short_rows),
        ("too_long_rows", totals.too_long_rows),
        ("blank_lines", totals.blank_lines),
        ("lone_surrogates", totals.lone_surrogates),
    ];
    serializer.collect_map(
        first
            .into_iter()
            .chain(later.into_iter().filter(|(_, count)| *count > 0)),
    )
}

impl Totals {
    pub(crate) fn of(shards: &[Shard]) -> Self {
        let mut totals = Self::default();
        for shard in shards {
            totals += shard.note.totals;
        }
        totals
    }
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
        self.too_short_rows += other.too_short_rows;
        self.too_long_rows += other.too_long_rows;
        self.blank_lines += other.blank_lines;
        self.lone_surrogates += other.lone_surrogates;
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
        for (bucket, &rows) in other.0.iter().enumerate() {
            self.add(bucket, rows);
        }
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
    /// Which of the unit's parts.
    pub part: usize,
    /// The row's index in its file, or in its stretch of a divided text file.
    pub row: u64,
    /// How many of the row's windows earlier shards hold.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub window: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

/// What a shard says about itself, in its footer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShardNote {
    pub format_version: FormatVersion,
    pub plan_id: String,
    #[serde(serialize_with = "store_totals")]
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
    /// It vouches for the checksums of row groups in the footer. Version 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub footer_checksum: Option<String>,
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
    /// The digest of a Parquet file's footer, or of a text file's first megabyte. Version 1 has a text
    /// file's ETag or modification time here.
    pub identity: String,
    /// While it stays the same, the file is taken to be unchanged. Version 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    /// The commit at which a data set on the hub was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// A pipe or a caller's batches, which have no size and no identity.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stream: bool,
}

impl InputEntry {
    pub fn of_file(file: &PinnedFile, identity: String) -> Self {
        Self {
            url: file.location.to_string(),
            bytes: file.size(),
            identity,
            stamp: Some(file.stat.stamp()),
            commit: file.location.commit().map(String::from),
            is_stream: false,
        }
    }

    pub fn of_stream(name: String) -> Self {
        Self {
            url: name,
            bytes: 0,
            identity: String::new(),
            stamp: None,
            commit: None,
            is_stream: true,
        }
    }

    /// 0 if the size of any is not known.
    pub fn total_bytes<'a>(entries: impl IntoIterator<Item = &'a Self>) -> u64 {
        let sizes = entries
            .into_iter()
            .map(|entry| (!entry.is_stream).then_some(entry.bytes));
        sizes.sum::<Option<u64>>().unwrap_or(0)
    }

    /// Whether planning sees no difference between the file as it was and as it is `now`.
    pub fn looks_like(&self, now: &Self) -> bool {
        let has_same_identity = match (&self.stamp, &now.stamp) {
            (None, Some(stamp)) if is_stamp_of(stamp, &self.identity) => true,
            _ => self.identity == now.identity,
        };
        self.bytes == now.bytes && has_same_identity
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ColumnEntry {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
}

impl ColumnEntry {
    pub fn holds_lists(&self) -> bool {
        self.data_type.starts_with("List")
    }

    pub fn of(field: &arrow_schema::Field) -> Self {
        Self {
            name: field.name().clone(),
            data_type: field.data_type().to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// That of the first plan.
    pub plan_id: String,
    /// How many plans follow it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub appends: usize,
    pub created_by: String,
    pub tokenizer: TokenizerEntry,
    pub settings: serde_json::Map<String, serde_json::Value>,
    pub columns: Vec<ColumnEntry>,
    /// A name's index is its id in `labels`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_names: Option<Vec<String>>,
    #[serde(serialize_with = "store_totals")]
    pub totals: Totals,
    pub inputs: Vec<InputEntry>,
    pub shards: Vec<Shard>,
}

impl Manifest {
    pub fn text_names(&self) -> Vec<TextName> {
        let first = self.settings.get("column").and_then(|name| name.as_str());
        let more = self
            .settings
            .get("more_columns")
            .and_then(|names| Vec::deserialize(names).ok());
        TextName::all(first.unwrap_or_default(), &more.unwrap_or_default())
    }

    /// How many of the first columns were kept from the input.
    pub fn kept_columns(&self) -> usize {
        let [first_ids, ..] = self.text_names()[0].model_inputs();
        self.columns
            .iter()
            .take_while(|column| column.name != first_ids)
            .count()
    }

    /// Whether a setting is there and true.
    pub fn is_set(&self, setting: &str) -> bool {
        self.settings
            .get(setting)
            .is_some_and(|value| value == true)
    }
}
