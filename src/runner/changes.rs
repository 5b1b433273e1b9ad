//! How a job differs from the one that a folder's plans describe.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;

use super::options::JobSettings;
use super::pairing::Pairing;
use super::planning::{ON_BAD_ROW, SurveyedJob};
use super::rereading::Rereading;
use crate::error::{InFile, Result};
use crate::options::Decides;
use crate::run::label_names::first_difference;
use crate::run::manifest::{CREATED_BY, InputEntry};
use crate::run::plan::{PlanFile, StoredPlan};
use crate::run::{Basis, OutputFolder};
use crate::source::{OnBadRow, Surveyed};

const LISTED_CHANGES: usize = 3;

pub(super) enum Verdict<'a> {
    /// The job would make these plans, or appends to them.
    Same(Pairing<'a>),
    /// The same job, left unfinished by an earlier release whose shards this one might not make.
    Outdated,
    Other(Mismatch),
}

/// Why some plans are not a job's.
pub(super) struct Mismatch {
    /// The number of the first plan that differs. `None` if the job only has more inputs.
    pub plan: Option<usize>,
    pub text: String,
}

impl Mismatch {
    fn new(plan: Option<usize>, mut changes: Vec<String>) -> Self {
        if changes.len() > LISTED_CHANGES {
            let more = changes.split_off(LISTED_CHANGES).len();
            changes.push(format!("and {more} more changes"));
        }
        Self {
            plan,
            text: changes.join(", "),
        }
    }
}

/// The job appends to the first `settled` of the plans, and so need not name their inputs.
pub(super) async fn compare<'a>(
    job: &'a SurveyedJob<'a>,
    folder: &OutputFolder,
    basis: &Basis,
    plans: &[StoredPlan],
    settled: usize,
) -> Result<Verdict<'a>> {
    let is_unfinished = folder.state().run().is_none();
    let mut is_outdated = false;
    for (number, stored) in plans.iter().enumerate() {
        let plan = &stored.plan;
        let tokenizer_change = in_tokenizer(plan, job);
        // An earlier release may have made other rows and another tokenizer of the same files.
        is_outdated |= is_unfinished && plan.created_by != CREATED_BY;
        let file = folder.location().join(&stored.entry.file);
        let mut changes = match tokenizer_change {
            Some(change) if !(is_outdated && plan.tokenizer.name == job.tokenizer.name()) => {
                vec![change]
            }
            _ => in_settings(plan, job, number < settled).in_file(&file)?,
        };
        if changes.is_empty() && !is_outdated {
            changes = in_decisions(plan, job).in_file(&file)?;
        }
        if !changes.is_empty() {
            return Ok(Verdict::Other(Mismatch::new(Some(number), changes)));
        }
    }
    let mut pairing = Pairing::by_path(job, plans);
    // Reading inputs again is slow, so it is left for a job that nothing else rules out.
    if job.appends || in_inputs(&pairing, job, plans, settled).is_none() {
        pairing
            .go_by_content(plans, &Rereading::new(folder, basis))
            .await?;
    }
    Ok(match in_inputs(&pairing, job, plans, settled) {
        // It may also have left out files that are now taken for data.
        None | Some(Mismatch { plan: None, .. }) if is_outdated => Verdict::Outdated,
        Some(change) => Verdict::Other(change),
        None => Verdict::Same(pairing),
    })
}

/// Whether the job now skips bad rows, and did not. The shards that were finished without skipping met
/// no bad row, so they would be the same with it.
pub(super) fn starts_skipping(stored: &PlanFile, job: &SurveyedJob) -> bool {
    job.settings.input.on_bad_row == OnBadRow::Skip
        && stored
            .settings
            .get(ON_BAD_ROW)
            .is_none_or(|was| was != "skip")
}

fn in_tokenizer(plan: &PlanFile, job: &SurveyedJob) -> Option<String> {
    let was = &plan.tokenizer;
    let is = job.tokenizer;
    (was.fingerprint != is.fingerprint()).then(|| {
        format!(
            "the tokenizer was {} ({:.8}) and is now {} ({:.8})",
            was.name,
            was.fingerprint,
            is.name(),
            is.fingerprint()
        )
    })
}

/// Only decisions that come from another run or from the other splits are compared. Any other follows from the
/// inputs and the settings, which are compared themselves.
fn in_decisions(plan: &PlanFile, job: &SurveyedJob) -> Result<Vec<String>> {
    let mut changes = Vec::new();
    for target in job.settings.targets() {
        let key = target.noun().plural;
        let agreed = job.agreed.and_then(|columns| columns.decisions.get(key));
        let known = job.inherited.get(key).or(agreed);
        if let Some((is, was)) = known.zip(plan.decisions.get(key)) {
            changes.extend(target.conflict(is, was)?);
        }
    }
    Ok(changes)
}

fn in_settings(plan: &PlanFile, job: &SurveyedJob, is_settled: bool) -> Result<Vec<String>> {
    // The defaults of settings that the plan's release lacked, and the settings that this one lacks.
    let mut before = JobSettings::of(plan)?.to_map();
    before.extend(plan.settings.clone());
    if starts_skipping(plan, job) {
        before.remove(ON_BAD_ROW);
    }
    if is_settled {
        before.retain(|name, _| JobSettings::decided_by(name) != Decides::Reading);
    }
    // Release 0.1.0 stored the default as "any", which reads every file that the default does alike.
    if job.settings.input.line_ends.is_none() {
        before.retain(|name, was| name != "line_ends" || was != "any");
    }
    before.sort_keys();
    let now = job.settings.to_map();
    let mut changes = Vec::new();
    for (name, was) in before {
        let is = now.get(&name).unwrap_or(&Value::Null);
        if was != *is {
            changes.push(in_setting(&name, &was, is));
        }
    }
    Ok(changes)
}

fn in_setting(name: &str, was: &Value, is: &Value) -> String {
    let list = |value: &Value| Vec::<String>::deserialize(value).ok();
    if name == "label_names"
        && let Some((was, is)) = list(was).zip(list(is))
        && let Some(difference) = first_difference((&is, "now"), (&was, "before"))
    {
        return format!("in the setting {name}, {difference}");
    }
    format!(
        "the setting {name} was {} and is now {}",
        shown(was),
        shown(is)
    )
}

fn in_inputs(
    pairing: &Pairing,
    job: &SurveyedJob,
    plans: &[StoredPlan],
    settled: usize,
) -> Option<Mismatch> {
    let new_inputs = pairing.new_inputs();
    let moved_folders = pairing.moved_folders(plans);
    let new_urls =
        HashSet::<&str>::from_iter(new_inputs.iter().map(|input| input.entry.url.as_str()));
    let planned_urls = HashSet::<&str>::from_iter(
        plans
            .iter()
            .flat_map(|stored| &stored.plan.inputs)
            .flat_map(InputEntry::urls),
    );
    let is_added = |input: &&&Surveyed| {
        !job.appends && (input.entry.is_stream || !planned_urls.contains(input.entry.url.as_str()))
    };
    let added = new_inputs.iter().filter(is_added);
    let added =
        Vec::from_iter(added.map(|input| format!("the input {} was added", input.entry.url)));
    for (number, stored) in plans.iter().enumerate() {
        let is_settled = number < settled;
        let mut changes = pairing.doubts(number);
        for planned in pairing.unpaired(number, stored) {
            let url = &planned.url;
            let mut if_moved = moved_folders.iter().filter_map(|(former, present)| {
                let below = planned.latest_url().strip_prefix(former)?;
                below.starts_with('/').then(|| format!("{present}{below}"))
            });
            let is_new = |url: &&str| !planned.is_stream && new_urls.contains(url);
            if let Some(url) = planned.urls().find(is_new) {
                changes.push(format!("the input {url} has changed"));
            } else if let Some(moved) = if_moved.find(|moved| is_new(&moved.as_str())) {
                changes.push(format!("the input {url} has moved to {moved} and has changed (if that is a new file, append it by itself)"));
            } else if !is_settled && planned.is_stream {
                changes.push(format!("it has read {url}, and a stream cannot resume"));
            } else if !is_settled {
                changes.push(format!("the input {url} is gone"));
            }
        }
        if !changes.is_empty() {
            if !stored.plan.inputs.iter().any(|input| input.is_stream) {
                changes.extend(added);
            }
            return Some(Mismatch::new(Some(number), changes));
        }
    }
    (!added.is_empty()).then(|| Mismatch::new(None, added))
}

fn shown(setting: &Value) -> String {
    match setting {
        Value::Null => "not set".into(),
        value => value.to_string(),
    }
}
