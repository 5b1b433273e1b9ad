//! What `inspect` tells of a run, finished or not.

mod rows;

use serde::Serialize;
use serde_json::{Map, Value};

use self::rows::ShownRow;
use crate::error::Result;
use crate::run::manifest::{ColumnEntry, Manifest, TokenizerEntry};
use crate::run::{self, Log, Run, explain_absence};
use crate::runner::Unfinished;
use crate::shard::entry::{Histogram, Totals};
use crate::storage::runtime::block_on;
use crate::storage::{Location, Locator};

/// Which rows to show.
#[derive(Clone, Copy, Debug)]
pub struct RowChoice {
    /// This many from the start, as text.
    pub first: usize,
    /// This many at random, as tokens.
    pub random: usize,
    /// Without one, each look gives other rows.
    pub seed: Option<u64>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case", tag = "state")]
pub(crate) enum Completion {
    Finished {
        #[serde(skip_serializing_if = "Option::is_none")]
        pending: Option<Pending>,
    },
    /// The rest describes the run as it was before the append.
    Appending,
    /// The rest describes the shards so far.
    Unfinished { units: usize, finished_units: usize },
}

/// What a job has yet to do to a finished run.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Pending {
    Replacement,
    /// Some of its files have yet to take their places.
    Move,
}

#[derive(Serialize)]
pub(crate) struct LengthRange {
    pub from: u64,
    pub to: u64,
    pub rows: u64,
}

#[derive(Serialize)]
pub(crate) struct BadRow {
    pub file: String,
    pub row_index: u64,
    pub cause: String,
}

/// Its JSON is what `inspect --json` prints.
#[derive(Serialize)]
pub(crate) struct Inspection {
    #[serde(flatten)]
    pub state: Completion,
    pub tokenizer: TokenizerEntry,
    pub settings: Map<String, Value>,
    pub columns: Vec<ColumnEntry>,
    pub label_names: Option<Vec<String>>,
    pub totals: Totals,
    pub input_files: usize,
    pub shards: usize,
    pub shard_bytes: u64,
    padding_share: f64,
    pub lengths: Vec<LengthRange>,
    pub bad_rows: Vec<BadRow>,
    #[serde(rename = "samples")]
    pub first_texts: Vec<String>,
    pub random_rows: Vec<ShownRow>,
}

async fn open(folder: Location) -> Result<(Run, Completion)> {
    let log = Log::open(&folder).await?;
    if let run::State::Unfinished { draft } = log.state() {
        let Unfinished {
            run,
            units,
            finished_units,
        } = Unfinished::of(&log, draft).await?;
        return Ok((
            run,
            Completion::Unfinished {
                units,
                finished_units,
            },
        ));
    }
    let Some(run) = Run::latest_in(log).await? else {
        return Err(explain_absence(&folder).await);
    };
    let finished = |pending| Completion::Finished { pending };
    let state = match &run.state {
        state if state.is_replacing() => finished(Some(Pending::Replacement)),
        run::State::Changing { run, draft } if draft.plans.len() > run.plans.len() => {
            Completion::Appending
        }
        run::State::Moving { .. } => finished(Some(Pending::Move)),
        _ => finished(None),
    };
    Ok((run, state))
}

fn lengths(manifest: &Manifest) -> Vec<LengthRange> {
    let mut histogram = Histogram::default();
    for shard in &manifest.shards {
        histogram.merge(&shard.note.length_histogram);
    }
    let ranges = histogram
        .buckets()
        .map(|(from, to, rows)| LengthRange { from, to, rows });
    ranges.skip_while(|range| range.rows == 0).collect()
}

fn bad_rows(manifest: &Manifest) -> Vec<BadRow> {
    let skipped = manifest
        .shards
        .iter()
        .flat_map(|shard| &shard.note.skipped_rows);
    let described = skipped.map(|bad| BadRow {
        file: manifest
            .inputs
            .get(bad.input)
            .map(|input| input.url.clone())
            .unwrap_or_default(),
        row_index: bad.row,
        cause: bad.cause.clone(),
    });
    described.collect()
}

impl Inspection {
    pub fn of(folder: &str, choice: RowChoice) -> Result<Self> {
        let (run, state) = block_on(open(Locator::default().locate(folder)?))?;
        let (first_texts, random_rows) = rows::show(&run, choice)?;
        let manifest = run.manifest;
        let totals = manifest.totals;
        Ok(Self {
            state,
            lengths: lengths(&manifest),
            bad_rows: bad_rows(&manifest),
            tokenizer: manifest.tokenizer,
            settings: manifest.settings.by_name,
            columns: manifest.columns,
            label_names: manifest.label_names,
            totals,
            input_files: manifest.inputs.len(),
            shards: manifest.shards.len(),
            shard_bytes: manifest.shards.iter().map(|shard| shard.bytes).sum(),
            padding_share: totals.padding_tokens as f64
                / (totals.tokens + totals.padding_tokens).max(1) as f64,
            first_texts,
            random_rows,
        })
    }
}
