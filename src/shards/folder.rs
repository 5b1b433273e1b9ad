//! The names within a run's output folder.

use bytes::Bytes;
use xxhash_rust::xxh3::Xxh3;

use super::manifest::{FOOTER_KEY, FormatVersion, Shard, ShardNote};
use crate::digest::as_text;
use crate::error::{Error, InFile, Result};
use crate::parquet_io::ParquetFile;
use crate::pretrained::RUN_FOLDER;
use crate::storage::blocks::Blocks;
use crate::storage::{Location, PinnedFile, WriteMode};

// They are hidden, so that readers of the folder see the shards alone.
pub(crate) const PLAN: &str = ".wordpiece/plan.json";
pub(crate) const MANIFEST: &str = ".wordpiece/manifest.json";
pub(crate) const STAGING: &str = ".wordpiece/staging";
const RECEIPTS: &str = ".wordpiece/receipts";
const APPENDS: &str = ".wordpiece/appends";
const READS: &str = ".wordpiece/reads";

pub(crate) fn shard_name(unit: usize, piece: usize) -> String {
    // A number that outgrows its digits gets an `x`, which sorts after them.
    let number = |number: usize, digits: usize| match number < 10usize.pow(digits as u32) {
        true => format!("{number:0digits$}"),
        false => format!("x{number:012}"),
    };
    format!("part-{}-{}.parquet", number(unit, 6), number(piece, 4))
}

/// The unit and the piece in the name of a shard.
pub(crate) fn parse_shard_name(name: &str) -> Option<(usize, usize)> {
    let (unit, piece) = name
        .strip_prefix("part-")?
        .strip_suffix(".parquet")?
        .split_once('-')?;
    let unit = unit.trim_start_matches('x').parse().ok()?;
    let piece = piece.trim_start_matches('x').parse().ok()?;
    (shard_name(unit, piece) == name).then_some((unit, piece))
}

pub(crate) fn is_shard_name(name: &str) -> bool {
    parse_shard_name(name).is_some()
}

/// The file of a run's first plan, which has the number 0, or of an append's.
pub(crate) fn plan_name(number: usize) -> String {
    match number {
        0 => PLAN.into(),
        _ => format!("{APPENDS}/plan-{number:06}.json"),
    }
}

pub(crate) fn is_plan_name(name: &str) -> bool {
    name == PLAN || name.starts_with(APPENDS)
}

/// The unit that a shard, a receipt or a record of reads belongs to.
pub(crate) fn unit_of(name: &str) -> Option<usize> {
    let (_, numbers) = name.rsplit('/').next()?.split_once('-')?;
    let unit = numbers.trim_start_matches('x').split(['-', '.']).next()?;
    let has_unit = is_shard_name(name) || name.starts_with(RECEIPTS) || name.starts_with(READS);
    unit.parse().ok().filter(|_| has_unit)
}

pub(crate) fn reads_name(unit: usize) -> String {
    format!("{READS}/unit-{unit:06}.json")
}

pub(crate) fn receipt_name(shard: &str) -> String {
    format!("{RECEIPTS}/{}.json", shard.trim_end_matches(".parquet"))
}

pub(crate) fn is_private(name: &str) -> bool {
    name.strip_prefix(RUN_FOLDER)
        .is_some_and(|rest| rest.starts_with('/'))
}

/// What file systems, file browsers and Hadoop leave in any folder.
pub(crate) fn is_litter(name: &str) -> bool {
    matches!(name, ".DS_Store" | "lost+found") || name.ends_with("_$folder$")
}

/// Writes a small file of the folder.
pub(crate) async fn put(
    folder: &Location,
    name: &str,
    bytes: Bytes,
    commit: WriteMode,
) -> Result<bool> {
    folder
        .join(name)
        .put(bytes, &folder.join(STAGING), commit)
        .await
}

/// What a shard's footer tells, which is all of its entry but the checksum of the whole.
pub(crate) async fn describe_shard(file: PinnedFile) -> Result<Shard> {
    let parquet = ParquetFile::open(file.clone()).await?;
    let note = parquet.key_value(FOOTER_KEY);
    let note: ShardNote = note
        .and_then(|note| serde_json::from_str(note).ok())
        .ok_or_else(|| Error::data("the footer does not name the run that wrote it"))
        .in_file(&file.location)?;
    let has_checks = note.format_version != FormatVersion::First;
    Ok(Shard {
        name: file.location.name().into(),
        bytes: file.size(),
        checksum: String::new(),
        row_groups: parquet.rows_by_group().collect(),
        footer_checksum: has_checks.then_some(parquet.footer_checksum),
        note,
    })
}

/// Reads a shard from end to end, and gives the entry that describes it.
pub(crate) async fn measure_shard(file: &PinnedFile) -> Result<Shard> {
    let described = describe_shard(file.clone()).await?;
    let mut blocks = Blocks::ahead(file, 0..file.size());
    let mut checksum = Xxh3::new();
    while let Some(block) = blocks.next_block().await {
        checksum.update(&block?);
    }
    Ok(Shard {
        checksum: as_text(checksum.digest128()),
        ..described
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_sort_in_order_past_their_digits() {
        let names = [
            (0, 0),
            (0, 9_999),
            (0, 10_000),
            (1, 0),
            (999_999, 0),
            (1_000_000, 0),
        ]
        .map(|(unit, piece)| shard_name(unit, piece));
        assert!(names.is_sorted() && names.iter().all(|name| is_shard_name(name)));
        assert_eq!(names[0], "part-000000-0000.parquet");
        assert!(
            !is_shard_name("part-00000-1234.parquet") && !is_shard_name("part-+00000-0000.parquet")
        );
    }
}
