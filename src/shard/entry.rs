//! What a shard says of itself in its footer, and its entry in a manifest.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::checks::CHECKS_KEY;
use crate::error::{Error, InFile, Result};
use crate::parquet_io::ParquetFile;
use crate::storage::PinnedFile;
use crate::storage::blocks::Blocks;
use crate::storage::digest::as_text;

pub(crate) const FOOTER_KEY: &str = "wordpiece_arrow";
/// The format version of the shards that are written.
pub(crate) const SHARD_VERSION: u32 = 2;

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
    /// Rows of input that gave no rows under `lists=rows`, since their lists were empty.
    pub empty_lists: u64,
    /// Halves of surrogate pairs in JSON that became U+FFFD.
    pub lone_surrogates: u64,
    /// Rows written with the label -1, which marks a row whose class is not known.
    pub unlabelled_rows: u64,
}

/// The rarer counts are stored only if they are not 0.
pub(crate) fn store_totals<S: serde::Serializer>(
    totals: &Totals,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let usual = [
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
    let rare = [
        ("too_short_rows", totals.too_short_rows),
        ("too_long_rows", totals.too_long_rows),
        ("blank_lines", totals.blank_lines),
        ("empty_lists", totals.empty_lists),
        ("lone_surrogates", totals.lone_surrogates),
        ("unlabelled_rows", totals.unlabelled_rows),
    ];
    serializer.collect_map(
        usual
            .into_iter()
            .chain(rare.into_iter().filter(|(_, count)| *count > 0)),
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
        self.empty_lists += other.empty_lists;
        self.lone_surrogates += other.lone_surrogates;
        self.unlabelled_rows += other.unlabelled_rows;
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

pub(crate) fn is_zero(number: &usize) -> bool {
    *number == 0
}

/// What a shard says about itself, in its footer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShardNote {
    pub format_version: u32,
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
    /// It vouches for the checksums of row groups, if the footer has those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub footer_checksum: Option<String>,
    /// The rows of each row group.
    pub row_groups: Vec<u64>,
    #[serde(flatten)]
    pub note: ShardNote,
}

impl Shard {
    /// What a shard's footer tells, which is all of its entry but the checksum of the whole.
    pub async fn describe(name: &str, file: PinnedFile) -> Result<Self> {
        let parquet = ParquetFile::open(file.clone()).await?;
        let note = parquet.key_value(FOOTER_KEY);
        let note: ShardNote = note
            .and_then(|note| serde_json::from_str(note).ok())
            .ok_or_else(|| Error::data("the footer does not name the run that wrote it"))
            .in_file(&file.location)?;
        let has_checks = parquet.key_value(CHECKS_KEY).is_some();
        Ok(Self {
            name: name.into(),
            bytes: file.size(),
            checksum: String::new(),
            row_groups: parquet.rows_by_group().collect(),
            footer_checksum: has_checks.then_some(parquet.footer_checksum),
            note,
        })
    }

    /// Reads a shard from end to end, and gives its whole entry.
    pub async fn measure(name: &str, file: &PinnedFile) -> Result<Self> {
        let described = Self::describe(name, file.clone()).await?;
        let mut blocks = Blocks::ahead(file, 0..file.size());
        let mut checksum = Xxh3::new();
        while let Some(block) = blocks.next_block().await {
            checksum.update(&block?);
        }
        Ok(Self {
            checksum: as_text(checksum.digest128()),
            ..described
        })
    }
}
