//! How a job differs from the one that a folder's plan describes.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::plan_file::{ON_BAD_ROW, PlanFile};
use crate::error::Result;
use crate::runtime;
use crate::shards::folder::parse_shard_name;
use crate::shards::manifest::{InputEntry, TokenizerEntry};
use crate::shards::reads::UnitReads;
use crate::storage::blocks::Blocks;
use crate::storage::{Extent, LineCount, Listing, Location, PinnedFile, REQUESTS, ReadLog};

const LISTED_CHANGES: usize = 3;

/// Whether the job now skips bad rows, and did not. The shards that were finished without skipping met
/// no bad row, so they would be the same with it.
pub(super) fn starts_skipping(stored: &PlanFile, now: &PlanFile) -> bool {
    now.settings[ON_BAD_ROW] == "skip"
        && stored.settings.get(ON_BAD_ROW) != now.settings.get(ON_BAD_ROW)
}

/// What the plans alone show to have changed, if anything.
pub(super) fn between_plans(stored: &PlanFile, now: &PlanFile) -> Result<Option<String>> {
    if stored.tokenizer.fingerprint != now.tokenizer.fingerprint {
        let describe = |tokenizer: &TokenizerEntry| {
            format!("{} ({:.8})", tokenizer.name, tokenizer.fingerprint)
        };
        let was = describe(&stored.tokenizer);
        let is = describe(&now.tokenizer);
        return Ok(Some(format!("the tokenizer was {was} and is now {is}")));
    }
    let mut changes = changed_settings(stored, now)?;
    changes.extend(changed_inputs(&stored.inputs, &now.inputs));
    if changes.len() > LISTED_CHANGES {
        let more = changes.split_off(LISTED_CHANGES).len();
        changes.push(format!("and {more} more changes"));
    }
    Ok((!changes.is_empty()).then(|| changes.join(", ")))
}

fn changed_settings(stored: &PlanFile, now: &PlanFile) -> Result<Vec<String>> {
    // The defaults of settings that the plan's release lacked, and the settings that this one lacks.
    let mut before = stored.settings()?.to_map();
    before.extend(stored.settings.clone());
    if starts_skipping(stored, now) {
        before.remove(ON_BAD_ROW);
    }
    before.sort_keys();
    let mut changes = Vec::new();
    for (name, was) in before {
        let is = now.settings.get(&name).unwrap_or(&Value::Null);
        if was != *is {
            changes.push(format!("the setting {name} was {was} and is now {is}"));
        }
    }
    Ok(changes)
}

fn changed_inputs(stored: &[InputEntry], now: &[InputEntry]) -> Vec<String> {
    let mut earlier: BTreeMap<&str, _> = stored
        .iter()
        .map(|input| (input.url.as_str(), input))
        .collect();
    let mut changes = Vec::new();
    for input in now {
        let url = &input.url;
        match earlier.remove(url.as_str()) {
            None => changes.push(format!("the input {url} was added")),
            Some(was) if !was.looks_like(input) => {
                changes.push(format!("the input {url} has changed"))
            }
            Some(_) => {}
        }
    }
    changes.extend(earlier.keys().map(|url| format!("the input {url} is gone")));
    changes
}

/// Reads again what the folder's shards were made of, in each input whose stamp is not the plan's, and
/// says which has changed, if any. The plan's inputs must be `files`.
pub(super) async fn in_content(
    stored: &PlanFile,
    files: &[PinnedFile],
    folder: &Location,
    listing: &Listing,
) -> Result<Option<String>> {
    let is_restamped = |input: usize| {
        let planned = stored
            .inputs
            .get(input)
            .and_then(|entry| entry.stamp.as_ref());
        planned.is_some_and(|stamp| *stamp != files[input].stat.stamp())
    };
    let has_changed = |input: usize| format!("the input {} has changed", files[input].location);
    let mut line_counts = BTreeSet::new();
    let mut shards_by_unit = BTreeMap::new();
    for (unit, piece) in listing.keys().filter_map(|name| parse_shard_name(name)) {
        shards_by_unit.insert(unit, piece + 1);
    }
    for (unit, planned) in stored.units.iter().enumerate() {
        let last_input = stored
            .units
            .get(unit + 1)
            .map_or(files.len(), |next| next.input);
        let Some(restamped) = (planned.input..=last_input).find(|&input| is_restamped(input))
        else {
            continue;
        };
        let reads = UnitReads::load(folder, unit, &stored.id).await?;
        if reads.shards < shards_by_unit.get(&unit).copied().unwrap_or(0) {
            return Ok(Some(format!(
                "the input {} may have changed, and the record of what was read from it is lost",
                files[restamped].location
            )));
        }
        line_counts.append(&mut reads.log.line_counts());
        let mut extents = std::mem::take(&mut *reads.log.entries());
        extents.retain(|extent, _| is_restamped(extent.input));
        if let Some(input) = first_changed(extents, files).await? {
            return Ok(Some(has_changed(input)));
        }
    }
    line_counts.retain(|count| is_restamped(count.input));
    Ok(first_miscounted(line_counts, files).await?.map(has_changed))
}

/// Each count goes on from the one before it, so that a file is read once.
async fn first_miscounted(
    counts: BTreeSet<LineCount>,
    files: &[PinnedFile],
) -> Result<Option<usize>> {
    let mut last: Option<LineCount> = None;
    for count in counts {
        let earlier = last.filter(|last| last.input == count.input);
        let start = earlier.map_or(0, |earlier| earlier.end);
        let mut lines = earlier.map_or(0, |earlier| earlier.lines);
        let mut blocks = Blocks::ahead(&files[count.input], start..count.end);
        while let Some(block) = blocks.next_block().await {
            lines += memchr::memchr_iter(count.newline, &block?).count() as u64;
        }
        if lines != count.lines {
            return Ok(Some(count.input));
        }
        last = Some(count);
    }
    Ok(None)
}

async fn first_changed(
    digests: BTreeMap<Extent, u64>,
    files: &[PinnedFile],
) -> Result<Option<usize>> {
    let checks = stream::iter(digests).map(|(extent, expected)| {
        let file = files[extent.input].clone();
        runtime::spawn(async move {
            let bytes = file.read(extent.start..extent.end).await?;
            Ok((ReadLog::digest(&bytes) != expected).then_some(extent.input))
        })
    });
    let mut checks = checks.buffered(REQUESTS);
    while let Some(outcome) = checks.next().await {
        let changed: Result<Option<usize>> = outcome;
        if let Some(input) = changed? {
            return Ok(Some(input));
        }
    }
    Ok(None)
}
