//! How a job differs from the one that a folder's plan describes.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::plan_file::{ON_BAD_ROW, PlanFile, StoredPlan};
use super::request::Request;
use crate::error::Result;
use crate::runtime::{self, spawn_blocking};
use crate::shards::folder::parse_shard_name;
use crate::shards::reads::UnitReads;
use crate::source::{LineEnds, OnBadRow, count_lines};
use crate::storage::{Extent, LineCount, Listing, Location, PinnedFile, REQUESTS, ReadLog};

/// These say how files are written, not what becomes of their rows, so each append may have its own.
const OF_THE_INPUTS: [&str; 8] = [
    "delimiter",
    "encoding",
    "escape",
    "header",
    "input_format",
    "line_ends",
    "quoting",
    "types",
];

/// A stored plan, held against a job.
pub(super) struct Comparison<'a> {
    pub stored: &'a StoredPlan,
    pub request: &'a Request<'a>,
    /// The job appends to a run that has finished this plan, and so need not name its inputs.
    pub is_settled: bool,
}

/// Whether the job now skips bad rows, and did not. The shards that were finished without skipping met
/// no bad row, so they would be the same with it.
pub(super) fn starts_skipping(stored: &PlanFile, request: &Request) -> bool {
    request.settings.input.on_bad_row == OnBadRow::Skip
        && stored
            .settings
            .get(ON_BAD_ROW)
            .is_none_or(|was| was != "skip")
}

impl Comparison<'_> {
    /// What planning alone shows to have changed.
    pub fn in_plan(&self) -> Result<Vec<String>> {
        let was = &self.stored.plan.tokenizer;
        let is = self.request.tokenizer;
        if was.fingerprint != is.fingerprint() {
            return Ok(vec![format!(
                "the tokenizer was {} ({:.8}) and is now {} ({:.8})",
                was.name,
                was.fingerprint,
                is.name(),
                is.fingerprint()
            )]);
        }
        let mut changes = self.in_settings()?;
        changes.extend(self.in_inputs());
        Ok(changes)
    }

    fn in_settings(&self) -> Result<Vec<String>> {
        let plan = &self.stored.plan;
        // The defaults of settings that the plan's release lacked, and the settings that this one lacks.
        let mut before = plan.settings()?.to_map();
        before.extend(plan.settings.clone());
        if self.is_settled || starts_skipping(plan, self.request) {
            before.remove(ON_BAD_ROW);
        }
        if self.is_settled {
            before.retain(|name, _| !OF_THE_INPUTS.contains(&name.as_str()));
        }
        before.sort_keys();
        let now = self.request.settings.to_map();
        let mut changes = Vec::new();
        for (name, was) in before {
            let is = now.get(&name).unwrap_or(&Value::Null);
            if was != *is {
                changes.push(format!(
                    "the setting {name} was {} and is now {}",
                    shown(&was),
                    shown(is)
                ));
            }
        }
        Ok(changes)
    }

    fn in_inputs(&self) -> Vec<String> {
        let mut changes = Vec::new();
        for was in &self.stored.plan.inputs {
            let url = &was.url;
            match self.request.input_named(was) {
                None if self.is_settled => {}
                _ if was.is_stream && self.is_settled => {}
                _ if was.is_stream => {
                    changes.push(format!("it has read {url}, and a stream cannot resume"))
                }
                None => changes.push(format!("the input {url} is gone")),
                Some(now) if !was.looks_like(&now.entry) => {
                    changes.push(format!("the input {url} has changed"))
                }
                Some(_) => {}
            }
        }
        changes
    }

    /// The plan's input of this index, if the job names it and its stamp is not the plan's.
    fn restamped(&self, input: usize) -> Option<&PinnedFile> {
        let planned = self.stored.plan.inputs.get(input)?;
        let file = self.request.input_named(planned)?.input.file()?;
        (*planned.stamp.as_ref()? != file.stat.stamp()).then_some(file)
    }

    /// Reads again what the folder's shards were made of, in each input whose stamp is not the plan's, and
    /// says which has changed, if any.
    pub async fn in_content(&self, folder: &Location, listing: &Listing) -> Result<Option<String>> {
        let plan = &self.stored.plan;
        let has_changed =
            |input: usize| format!("the input {} has changed", plan.inputs[input].url);
        let mut line_counts = BTreeSet::new();
        let mut shards_by_unit = BTreeMap::new();
        for (unit, piece) in listing.keys().filter_map(|name| parse_shard_name(name)) {
            shards_by_unit.insert(unit, piece + 1);
        }
        for (index, unit) in self.stored.units().enumerate() {
            let last_input = plan
                .units
                .get(index + 1)
                .map_or(plan.inputs.len(), |next| next.input);
            let mut inputs = plan.units[index].input..=last_input;
            let Some(restamped) = inputs.find_map(|input| self.restamped(input)) else {
                continue;
            };
            let reads = UnitReads::load(folder, unit, &plan.id).await?;
            if reads.shards < shards_by_unit.get(&unit).copied().unwrap_or(0) {
                return Ok(Some(format!(
                    "the input {} may have changed, and the record of what was read from it is lost",
                    restamped.location
                )));
            }
            line_counts.append(&mut reads.log.line_counts());
            let digests = std::mem::take(&mut *reads.log.entries());
            if let Some(input) = self.first_changed(digests).await? {
                return Ok(Some(has_changed(input)));
            }
        }
        let line_ends = plan.settings()?.input.line_ends;
        Ok(self
            .first_miscounted(line_counts, line_ends)
            .await?
            .map(has_changed))
    }

    /// Each count goes on from the one before it, so that a file is read once.
    async fn first_miscounted(
        &self,
        counts: BTreeSet<LineCount>,
        line_ends: LineEnds,
    ) -> Result<Option<usize>> {
        let mut last: Option<LineCount> = None;
        for count in counts {
            let Some(file) = self.restamped(count.input).cloned() else {
                continue;
            };
            let earlier = last.filter(|last| last.input == count.input);
            let start = earlier.map_or(0, |earlier| earlier.end);
            let lines =
                spawn_blocking(move || count_lines(&file, start..count.end, line_ends)).await?;
            if earlier.map_or(0, |earlier| earlier.lines) + lines != count.lines {
                return Ok(Some(count.input));
            }
            last = Some(count);
        }
        Ok(None)
    }

    async fn first_changed(&self, digests: BTreeMap<Extent, u64>) -> Result<Option<usize>> {
        let mut checks = Vec::new();
        for (extent, expected) in digests {
            checks.extend(
                self.restamped(extent.input)
                    .map(|file| has_other_digest(file.clone(), extent, expected)),
            );
        }
        let mut checks = stream::iter(checks).map(runtime::spawn).buffered(REQUESTS);
        while let Some(changed) = checks.next().await {
            if let Some(input) = changed? {
                return Ok(Some(input));
            }
        }
        Ok(None)
    }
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

fn shown(setting: &Value) -> String {
    match setting {
        Value::Null => "not set".into(),
        value => value.to_string(),
    }
}
