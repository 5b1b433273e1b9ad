//! What a job reports when it has finished.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::planned_run::PlannedRun;
use super::targets::labels::NamesOrigin;
use crate::options::Extra;
use crate::run::manifest::Manifest;
use crate::shard::Totals;
use crate::tokenizer::Tokenizer;

/// More unknown tokens than this suggest the wrong tokenizer, language or encoding.
const MOST_UNKNOWN_PERCENT: u64 = 5;

/// What a finished job did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The output folder, as a full path or URL.
    pub output: String,
    /// Where the tokenizer came from.
    pub tokenizer: String,
    /// The tokenizer's fingerprint.
    pub fingerprint: String,
    /// Which code ran the tokenizer, for people to read.
    pub engine: String,
    /// The context size, or the largest if the text columns have their own.
    pub context_size: usize,
    /// The one context size of all text columns, or else that of each.
    pub context_sizes: Vec<usize>,
    /// Where the context size came from, for people to read.
    pub context_size_origin: String,
    /// What the vocabulary has decided of case and accents, if no file and no setting did, for people to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub casing: Option<String>,
    /// Where `position_ids` start, if the shards have them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_position: Option<u32>,
    /// The token that the job has put after each packed document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_token: Option<String>,
    /// What the job does as its folder's run did, or the run that it is like, though a new run would not. It is for
    /// people to read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub as_in_earlier_run: Vec<String>,
    /// What `labels` holds, for people to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_kind: Option<String>,
    /// The name of each class, in the order of their ids, if the labels have names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_names: Option<Vec<String>>,
    /// What decided their order, for people to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_names_origin: Option<String>,
    /// The run of each split, if the inputs fell into splits. The other counts are then their sums.
    pub splits: Vec<SplitSummary>,
    /// The counts over all shards, those of earlier attempts included.
    #[serde(flatten)]
    pub totals: Totals,
    /// The number of input files.
    pub input_files: usize,
    /// The files among the input that were taken for notes or metadata, such as a README, and not read.
    pub left_out_files: Vec<String>,
    /// The folders of other runs that lay below an input, and whose shards were not read.
    pub left_out_runs: Vec<String>,
    /// The inputs of an append that the run had already under other paths, and that were not added again.
    pub moved_files: Vec<String>,
    /// The number of shards.
    pub shards: usize,
    /// How many of them an earlier attempt had written.
    pub reused_shards: usize,
    /// The size of all shards.
    pub shard_bytes: u64,
    /// The text behind the shards that this attempt wrote.
    pub new_text_bytes: u64,
    /// How long this attempt took.
    #[serde(rename = "seconds", serialize_with = "as_seconds")]
    pub elapsed: Duration,
    /// What had to be assumed about the tokenizer or the input, and what looks wrong in the result.
    pub warnings: Vec<String>,
}

/// One of the runs of a job whose inputs fell into splits.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SplitSummary {
    /// `train`, `validation` or `test`, which is also its folder below the output.
    pub name: String,
    /// The number of its input files.
    pub input_files: usize,
    /// The counts over its shards.
    #[serde(flatten)]
    pub totals: Totals,
}

impl Summary {
    pub(super) fn new(
        output: String,
        runs: &[(&PlannedRun, &Manifest)],
        notes: &PlanningNotes,
    ) -> Self {
        let (first, first_manifest) = runs[0];
        let resolved = first.first_plan();
        let settings = &resolved.settings;
        let origin = resolved
            .labels
            .as_ref()
            .and_then(|labels| describe(labels.origin));
        let origin = if notes.has_inherited_labels {
            Some("as in the other run")
        } else {
            origin
        };
        let context_size = resolved
            .layouts
            .context_sizes
            .iter()
            .copied()
            .fold(0, usize::max);
        let mut summary = Self {
            output,
            tokenizer: resolved.tokenizer.name().into(),
            fingerprint: first_manifest.tokenizer.fingerprint.clone(),
            engine: resolved.tokenizer.engine(),
            context_size,
            context_sizes: settings.context_sizes.clone().unwrap_or(vec![context_size]),
            context_size_origin: notes.context_size_origin.into(),
            casing: resolved
                .tokenizer
                .casing()
                .map(|casing| casing.describe().into()),
            first_position: settings
                .options
                .wants(Extra::PositionIds)
                .then(|| settings.first_position.unwrap_or(0)),
            end_token: settings.end_token.clone(),
            as_in_earlier_run: notes.as_in_earlier_run.clone(),
            label_kind: resolved
                .labels
                .as_ref()
                .map(|labels| labels.kind.described().into()),
            label_names: first_manifest.label_names.clone(),
            label_names_origin: first_manifest
                .label_names
                .as_ref()
                .and(origin)
                .map(String::from),
            splits: Vec::new(),
            totals: Totals::default(),
            input_files: 0,
            left_out_files: notes.left_out_files.clone(),
            left_out_runs: notes.left_out_runs.clone(),
            moved_files: notes.moved_files.clone(),
            shards: 0,
            reused_shards: 0,
            shard_bytes: 0,
            new_text_bytes: 0,
            elapsed: notes.started.elapsed(),
            warnings: notes.warnings.clone(),
        };
        for (run, manifest) in runs {
            summary.add(run, manifest);
        }
        summary
    }

    fn add(&mut self, run: &PlannedRun, manifest: &Manifest) {
        self.totals += manifest.totals;
        let is_held_out = run.first_plan().settings.is_held_out();
        if !is_held_out {
            self.input_files += manifest.inputs.len();
        }
        self.shards += manifest.shards.len();
        for shard in &manifest.shards {
            self.shard_bytes += shard.bytes;
            match run.writer.is_reused(shard) {
                true => self.reused_shards += 1,
                false => self.new_text_bytes += shard.note.totals.text_bytes,
            }
        }
        let doubt = match manifest.totals.input_rows {
            0 if is_held_out => Some("no row fell to this split; hold out a larger share".into()),
            _ => doubt(&manifest.totals),
        };
        let Some(split) = run.split else {
            return self.warnings.extend(doubt);
        };
        self.warnings
            .extend(doubt.map(|doubt| format!("{split}: {doubt}")));
        self.splits.push(SplitSummary {
            name: split.name().into(),
            input_files: manifest.inputs.len(),
            totals: manifest.totals,
        });
    }
}

fn describe(origin: NamesOrigin) -> Option<&'static str> {
    match origin {
        NamesOrigin::Unknown => None,
        NamesOrigin::Stated => Some("as requested"),
        NamesOrigin::Model => Some("as in the model's config.json"),
        NamesOrigin::Declared => Some("as in the input's ClassLabel"),
        NamesOrigin::Sorted => Some("in sorted order"),
    }
}

/// What the summary says of a job's planning.
pub(super) struct PlanningNotes {
    pub started: Instant,
    pub context_size_origin: &'static str,
    pub has_inherited_labels: bool,
    pub as_in_earlier_run: Vec<String>,
    pub warnings: Vec<String>,
    pub left_out_files: Vec<String>,
    pub left_out_runs: Vec<String>,
    pub moved_files: Vec<String>,
}

impl PlanningNotes {
    pub fn start(tokenizer: &Tokenizer) -> Self {
        Self {
            started: Instant::now(),
            context_size_origin: tokenizer.context().origin,
            has_inherited_labels: false,
            as_in_earlier_run: Vec::new(),
            warnings: tokenizer.warnings().to_vec(),
            left_out_files: Vec::new(),
            left_out_runs: Vec::new(),
            moved_files: Vec::new(),
        }
    }
}

fn as_seconds<S: serde::Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

/// What is wrong with a job that has succeeded, if anything.
fn doubt(totals: &Totals) -> Option<String> {
    if totals.rows == 0 {
        return Some(format!(
            "the job gave no rows, from {} rows of input; check the input and its text column",
            totals.input_rows
        ));
    }
    let percent = 100.0 * totals.unknown_tokens as f64 / totals.tokens as f64;
    (totals.unknown_tokens * 100 > totals.tokens * MOST_UNKNOWN_PERCENT).then(|| {
        format!("{percent:.1}% of the tokens are unknown; check that the tokenizer suits the language of the text")
    })
}
