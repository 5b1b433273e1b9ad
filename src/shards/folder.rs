//! The names within a run's output folder.

use xxhash_rust::xxh3::Xxh3;

use super::manifest::{FOOTER_KEY, Shard, checksum_text};
use super::parquet_file::ParquetFile;
use crate::error::{Error, InFile, Result};
use crate::storage::reader::RangeReader;
use crate::storage::{Commit, Location, Stat};

/// Hidden, so that readers of the folder see the shards alone.
pub(crate) const PRIVATE: &str = ".wordpiece";
pub(crate) const PLAN: &str = ".wordpiece/plan.json";
pub(crate) const MANIFEST: &str = ".wordpiece/manifest.json";
pub(crate) const RECEIPTS: &str = ".wordpiece/receipts";
pub(crate) const STAGING: &str = ".wordpiece/staging";

pub(crate) fn shard_name(unit: usize, piece: usize) -> String {
    // A number that outgrows its digits gets an `x`, which sorts after them.
    let number = |number: usize, digits: usize| match number < 10usize.pow(digits as u32) {
        true => format!("{number:0digits$}"),
        false => format!("x{number:012}"),
    };
    format!("part-{}-{}.parquet", number(unit, 6), number(piece, 4))
}

pub(crate) fn is_shard_name(name: &str) -> bool {
    let numbers = name
        .strip_prefix("part-")
        .and_then(|rest| rest.strip_suffix(".parquet")?.split_once('-'));
    let number = |text: &str| text.trim_start_matches('x').parse().ok();
    numbers
        .and_then(|(unit, piece)| number(unit).zip(number(piece)))
        .is_some_and(|(unit, piece)| shard_name(unit, piece) == name)
}

pub(crate) fn receipt_name(shard: &str) -> String {
    format!("{RECEIPTS}/{}.json", shard.trim_end_matches(".parquet"))
}

pub(crate) fn is_private(name: &str) -> bool {
    name.strip_prefix(PRIVATE)
        .is_some_and(|rest| rest.starts_with('/'))
}

/// What file systems and file browsers leave in any folder.
pub(crate) fn is_litter(name: &str) -> bool {
    matches!(name, ".DS_Store" | "lost+found")
}

/// Writes a small file of the folder.
pub(crate) fn put(folder: &Location, name: &str, bytes: &[u8], commit: Commit) -> Result<bool> {
    folder.join(name).put(bytes, &folder.join(STAGING), commit)
}

/// Reads a shard from end to end, and gives the entry that describes it.
pub(crate) fn measure_shard(file: &Location, stat: &Stat) -> Result<Shard> {
    let parquet = ParquetFile::open(file, stat)?;
    let note = parquet
        .key_value(FOOTER_KEY)
        .and_then(|note| serde_json::from_str(note).ok());
    let note = note
        .ok_or_else(|| Error::data("the footer does not name the run that wrote it"))
        .in_file(file)?;
    let (mut reader, mut checksum) = (RangeReader::new(file, stat, 0..stat.size)?, Xxh3::new());
    while reader.position() < stat.size {
        checksum.update(&reader.next(1 << 20)?);
    }
    let row_groups = parquet.rows_by_group().collect();
    Ok(Shard {
        name: file.name().into(),
        bytes: stat.size,
        checksum: checksum_text(checksum.digest128()),
        row_groups,
        note,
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
