//! The names within a run's folder. All but the shards are hidden, and no other name ends in `.parquet`,
//! so that readers of the folder see the shards alone.

use bytes::Bytes;

use crate::error::Result;
use crate::storage::{Listing, Location, WriteMode};
use crate::tokenizer::files::names::{CONFIG_FILE, RUN_FILES, RUN_FOLDER, TOKENIZER_FILE};

/// A copy of the finished run's manifest, for other tools. Its tokenizer is copied beside it.
pub(crate) const MANIFEST_COPY: &str = ".wordpiece/manifest.json";
pub(super) const TOKENIZER_FILES: [&str; 2] = [TOKENIZER_FILE, CONFIG_FILE];
pub(super) const STAGING: &str = ".wordpiece/staging";
pub(super) const COMMITS: &str = ".wordpiece/commits";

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

/// The shards that a reader of the folder sees, each with its unit.
pub(super) fn visible_shards(listing: &Listing) -> impl Iterator<Item = (&str, usize)> {
    let names = listing.keys();
    names.filter_map(|name| Some((name.as_str(), parse_shard_name(name)?.0)))
}

/// Where a shard lies while it waits in the folder `waiting`.
pub(super) fn waiting_name(waiting: &str, shard: &str) -> String {
    format!("{waiting}/{shard}.waiting")
}

/// The shards that wait in the folder `waiting`, by the names that they will have.
pub(super) fn waiting_shards<'a>(
    listing: &'a Listing,
    waiting: &str,
) -> impl Iterator<Item = &'a str> {
    let paths = listing.keys().filter(move |path| is_inside(path, waiting));
    paths.filter_map(|path| path.rsplit('/').next()?.strip_suffix(".waiting"))
}

pub(super) fn commit_name(number: u64) -> String {
    format!("{COMMITS}/{number:06}.json")
}

/// The folder for the files that one job writes for the commit of this number.
pub(super) fn attempt_folder(number: u64, job: &str) -> String {
    format!("{RUN_FILES}/{number:06}-{job}")
}

/// The number of the commit that a file was written for.
pub(super) fn commit_of(path: &str) -> Option<u64> {
    let attempt = path.strip_prefix(RUN_FILES)?.strip_prefix('/')?;
    attempt.split_once('-')?.0.parse().ok()
}

/// The folders of the two kinds of record that a plan's units keep in the folder `records`.
pub(super) fn record_folders(records: &str) -> [String; 2] {
    [format!("{records}/reads"), format!("{records}/receipts")]
}

pub(super) fn reads_name(records: &str, unit: usize) -> String {
    let [reads, _] = record_folders(records);
    format!("{reads}/unit-{unit:06}.json")
}

pub(super) fn receipt_name(records: &str, shard: &str) -> String {
    let [_, receipts] = record_folders(records);
    format!("{receipts}/{}.json", shard.trim_end_matches(".parquet"))
}

pub(super) fn is_inside(path: &str, folder: &str) -> bool {
    let rest = path.strip_prefix(folder);
    rest.is_some_and(|rest| rest.starts_with('/'))
}

pub(super) fn is_private(path: &str) -> bool {
    is_inside(path, RUN_FOLDER)
}

/// The folder's files, without those that file systems, file browsers and Hadoop leave anywhere.
pub(super) async fn list(folder: &Location) -> Result<Listing> {
    let is_litter =
        |name: &str| matches!(name, ".DS_Store" | "lost+found") || name.ends_with("_$folder$");
    folder.list(is_litter).await
}

/// Writes a small file of the folder. False if its name was taken and stays as it was.
pub(super) async fn put(
    folder: &Location,
    path: &str,
    bytes: Bytes,
    mode: WriteMode,
) -> Result<bool> {
    let staging = folder.join(STAGING);
    folder.join(path).put(bytes, &staging, mode).await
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
