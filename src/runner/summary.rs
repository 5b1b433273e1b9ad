//! What a job reports when it has finished.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::shards::Totals;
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
    /// The context size.
    pub context_size: usize,
    /// Where the context size came from, for people to read.
    pub context_size_origin: String,
    /// The name of each class, in the order of their ids, if the labels have names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_names: Option<Vec<String>>,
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

/// What the summary says of a job's planning.
pub(super) struct PlanningNotes {
    pub started: Instant,
    pub context_size_origin: &'static str,
    pub warnings: Vec<String>,
    pub left_out_files: Vec<String>,
    pub left_out_runs: Vec<String>,
    pub moved_files: Vec<String>,
}

impl PlanningNotes {
    pub fn start(tokenizer: &Tokenizer) -> Self {
        Self {
            started: Instant::now(),
            context_size_origin: tokenizer.context_size_origin(),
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
pub(super) fn doubt(totals: &Totals) -> Option<String> {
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
