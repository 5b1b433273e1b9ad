//! Reads again what a plan's shards were made of, to tell whether a file still has that content.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};

use super::options::JobSettings;
use crate::error::Result;
use crate::run::plan::StoredPlan;
use crate::run::{Basis, OutputFolder};
use crate::source::{LineEnds, count_lines};
use crate::storage::runtime::{self, spawn_blocking};
use crate::storage::{Extent, LineCount, PinnedFile, REQUESTS, ReadLog};

/// Files that may be some of a plan's inputs, by the indexes of those.
pub(super) type Suspects<'a> = BTreeMap<usize, &'a PinnedFile>;

/// Indexes of a plan's inputs.
#[derive(Default)]
pub(super) struct Findings {
    pub differing: BTreeSet<usize>,
    /// The record of what was read from them is lost.
    pub unknown: BTreeSet<usize>,
}

pub(super) struct Rereading<'a> {
    folder: &'a OutputFolder,
    /// By unit, a number above that of each of its shards.
    shard_counts: BTreeMap<usize, usize>,
}

impl<'a> Rereading<'a> {
    pub fn new(folder: &'a OutputFolder, basis: &Basis) -> Self {
        let mut shards = folder.shards(basis);
        shards.sort_unstable();
        let shard_counts = shards
            .into_iter()
            .map(|(unit, shard)| (unit, shard + 1))
            .collect();
        Self {
            folder,
            shard_counts,
        }
    }

    pub async fn check(&self, stored: &StoredPlan, files: &Suspects<'_>) -> Result<Findings> {
        let mut findings = Findings::default();
        if stored.is_outdated {
            return Ok(findings);
        }
        let plan = &stored.plan;
        let mut line_counts = BTreeSet::new();
        for (index, unit) in stored.entry.units.clone().enumerate() {
            let first_input = plan.units[index].input;
            let last_input = plan
                .units
                .get(index + 1)
                .map_or(usize::MAX, |next| next.input);
            let inputs = Vec::from_iter(
                files
                    .range(first_input..=last_input.max(first_input))
                    .map(|(&input, _)| input),
            );
            if inputs.is_empty() {
                continue;
            }
            let reads = self.folder.reads(stored, unit).await?;
            if reads.shards < self.shard_counts.get(&unit).copied().unwrap_or(0) {
                findings.unknown.extend(inputs);
            }
            line_counts.append(&mut reads.log.line_counts());
            let digests = std::mem::take(&mut *reads.log.entries());
            compare_digests(digests, files, &mut findings.differing).await?;
        }
        let line_ends = JobSettings::of(plan)?.input.line_ends.unwrap_or_default();
        compare_line_counts(line_counts, line_ends, files, &mut findings.differing).await?;
        findings.unknown = &findings.unknown - &findings.differing;
        Ok(findings)
    }
}

async fn compare_digests(
    digests: BTreeMap<Extent, u64>,
    files: &Suspects<'_>,
    differing: &mut BTreeSet<usize>,
) -> Result<()> {
    let mut checks = Vec::new();
    for (extent, expected) in digests {
        if let Some(&file) = files
            .get(&extent.input)
            .filter(|_| !differing.contains(&extent.input))
        {
            checks.push(has_other_digest(file.clone(), extent, expected));
        }
    }
    let mut checks = stream::iter(checks).map(runtime::spawn).buffered(REQUESTS);
    while let Some(changed) = checks.next().await {
        differing.extend(changed?);
    }
    Ok(())
}

/// Gives the extent's input if so.
async fn has_other_digest(
    file: PinnedFile,
    extent: Extent,
    expected: u64,
) -> Result<Option<usize>> {
    let bytes = file.read(extent.start..extent.end).await?;
    Ok((ReadLog::digest(&bytes) != expected).then_some(extent.input))
}

/// Each count goes on from the one before it, so that a file is read once.
async fn compare_line_counts(
    counts: BTreeSet<LineCount>,
    line_ends: LineEnds,
    files: &Suspects<'_>,
    differing: &mut BTreeSet<usize>,
) -> Result<()> {
    let mut last: Option<LineCount> = None;
    for count in counts {
        let Some(&file) = files
            .get(&count.input)
            .filter(|_| !differing.contains(&count.input))
        else {
            continue;
        };
        let file = file.clone();
        let earlier = last.filter(|last| last.input == count.input);
        let start = earlier.map_or(0, |earlier| earlier.end);
        let lines = spawn_blocking(move || count_lines(&file, start..count.end, line_ends)).await?;
        if earlier.map_or(0, |earlier| earlier.lines) + lines != count.lines {
            differing.insert(count.input);
        }
        last = Some(count);
    }
    Ok(())
}
