//! A job whose inputs have been surveyed, and the plans that follow from it.

use std::hash::{BuildHasher, RandomState};

use arrow_schema::Field;
use serde_json::{Map, Value};

use super::layouts::RowLayouts;
use super::options::JobSettings;
use super::targets::Decisions;
use crate::error::{Error, InFile, Result};
use crate::run::manifest::{CREATED_BY, ColumnEntry, InputEntry, TokenizerEntry};
use crate::run::plan::{PlanFile, Unit, decode_fields, encode_fields};
use crate::shard::format::{ShardColumns, ShardFormat};
use crate::source::{Description, LookAhead, PartEstimate, Surveyed};
use crate::storage::digest::digest;
use crate::tokenizer::Tokenizer;

pub(super) const ON_BAD_ROW: &str = "on_bad_row";
/// Tiny files cost requests rather than bytes, so their number ends a unit too.
const MOST_FILES_A_UNIT: usize = 1024;
/// The stretches of a divided text file are a multiple of this.
const STRETCH_STEP: u64 = 1 << 20;

/// Who runs a job's units.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    Alone,
    /// Any process that opens the folder's plan.
    Shared,
}

/// What a run's inputs decide about its columns.
pub(super) struct RunColumns {
    kept: Vec<Field>,
    pub decisions: Decisions,
}

impl RunColumns {
    pub fn of(plan: &PlanFile) -> Result<Self> {
        Ok(Self {
            kept: decode_fields(&plan.kept_schema)?,
            decisions: plan.decisions.clone(),
        })
    }
}

/// A whole job, or its share of one split.
pub(super) struct SurveyedJob<'a> {
    pub tokenizer: &'a Tokenizer,
    pub settings: &'a JobSettings,
    pub inputs: Vec<&'a Surveyed>,
    pub appends: bool,
    pub sharing: Sharing,
    /// What its targets take over from the run that the job is to be like.
    pub inherited: &'a Decisions,
    /// The columns that all splits share, if the job has splits.
    pub agreed: Option<&'a RunColumns>,
    pub look_ahead: &'a LookAhead<'a>,
}

impl SurveyedJob<'_> {
    /// Fails unless the columns of every input can be encoded.
    pub fn check_types(&self) -> Result<()> {
        for input in self
            .inputs
            .iter()
            .filter(|input| !input.description.is_empty)
        {
            self.settings
                .check_types(&input.description.types)
                .in_file(&input.entry.url)?;
        }
        Ok(())
    }

    /// A target may read its whole column for this. `splits` has the inputs of each split, if the job has any.
    pub async fn decide_columns(&self, splits: &[Vec<&Surveyed>]) -> Result<RunColumns> {
        let kept = self.settings.kept().common_fields(&self.inputs)?;
        // A type that Parquet cannot hold is found before anything is written.
        ShardFormat::new(
            ShardColumns::plain(kept.clone()),
            0,
            self.settings.compression,
        )?;
        let mut decisions = self.inherited.clone();
        for target in self.settings.targets() {
            let key = target.noun().plural;
            if !decisions.contains_key(key)
                && let Some(decision) = target.decide(self, splits).await?
            {
                decisions.insert(key.into(), decision);
            }
        }
        Ok(RunColumns { kept, decisions })
    }

    /// The first plan of a run.
    pub async fn first_plan(&self) -> Result<PlanFile> {
        match self.agreed {
            Some(columns) => self.plan(&self.inputs, columns, None),
            None => self.plan(&self.inputs, &self.decide_columns(&[]).await?, None),
        }
    }

    /// The run's decisions, as the plan of these inputs stores them.
    fn follow(&self, of_run: &Decisions, inputs: &[&Surveyed]) -> Result<Decisions> {
        let mut decisions = Decisions::new();
        for target in self.settings.targets() {
            let key = target.noun().plural;
            if let Some(decision) = of_run.get(key) {
                decisions.insert(key.into(), target.follow(decision, self, inputs)?);
            }
        }
        Ok(decisions)
    }

    /// The plan that appends some of the inputs after the plan `last`.
    pub fn plan_after(&self, last: &PlanFile, inputs: &[&Surveyed]) -> Result<PlanFile> {
        let mut plan = self.plan(inputs, &RunColumns::of(last)?, Some(&last.id))?;
        plan.tokenizer = last.tokenizer.clone();
        Ok(plan)
    }

    fn plan(
        &self,
        inputs: &[&Surveyed],
        columns: &RunColumns,
        last_id: Option<&str>,
    ) -> Result<PlanFile> {
        let kept = &columns.kept;
        self.settings.kept().check_fit(kept, inputs)?;
        let decisions = self.follow(&columns.decisions, inputs)?;
        let Self {
            tokenizer,
            settings,
            ..
        } = self;
        let stretch_bytes = (settings.shard_size / STRETCH_STEP).max(1) * STRETCH_STEP;
        let parts = Vec::from_iter(
            inputs
                .iter()
                .map(|input| parts_of(&input.description, stretch_bytes)),
        );
        let tokens_a_row = if settings.pack {
            0
        } else {
            let pads = RowLayouts::new(settings, tokenizer)?.pads;
            pads.iter().map(|pad| pad.padded(0) as u64).sum()
        };
        let entries = Vec::from_iter(inputs.iter().map(|input| input.entry.clone()));
        let map = settings.to_map();
        let id = identify(tokenizer, &map, &entries, last_id)?;
        Ok(PlanFile {
            id,
            created_by: CREATED_BY.into(),
            tokenizer: TokenizerEntry {
                name: tokenizer.name().into(),
                fingerprint: tokenizer.fingerprint().into(),
                vocab_size: tokenizer.vocab_size(),
                pad_id: tokenizer.pad_id(),
            },
            settings: map,
            kept_columns: kept.iter().map(ColumnEntry::of).collect(),
            kept_schema: encode_fields(kept)?,
            decisions,
            inputs: entries,
            part_counts: parts.iter().map(Vec::len).collect(),
            stretch_bytes: Some(stretch_bytes),
            units: divide(&parts, settings.shard_size, tokens_a_row),
        })
    }
}

/// The id goes into every shard, so it leaves out what may change while the shards stay the same.
fn identify(
    tokenizer: &Tokenizer,
    settings: &Map<String, Value>,
    inputs: &[InputEntry],
    last_id: Option<&str>,
) -> Result<String> {
    // A new option that is not set changes no id.
    let counts = |(name, value): &(&String, &Value)| *name != ON_BAD_ROW && !value.is_null();
    let settings = Vec::from_iter(settings.iter().filter(counts));
    // A stream's content is unknown, so its plan must equal no other.
    let has_stream = inputs.iter().any(|input| input.is_stream);
    let nonce = has_stream.then(|| RandomState::new().hash_one(std::process::id()));
    let inputs = Vec::from_iter(
        inputs
            .iter()
            .map(|input| (&input.url, input.bytes, &input.identity)),
    );
    let identity = serde_json::to_vec(&(tokenizer.fingerprint(), settings, inputs, last_id, nonce));
    Ok(digest(&identity.map_err(Error::data)?))
}

/// A file's own parts, or the stretches of a large text file.
fn parts_of(file: &Description, stretch_bytes: u64) -> Vec<PartEstimate> {
    match file.parts[..] {
        [whole] if file.is_divisible && whole.bytes > stretch_bytes => {
            let stretch = |index| PartEstimate {
                bytes: stretch_bytes.min(whole.bytes - index * stretch_bytes),
                rows: 0,
            };
            (0..whole.bytes.div_ceil(stretch_bytes))
                .map(stretch)
                .collect()
        }
        _ => file.parts.clone(),
    }
}

/// There is always a unit, so that empty input still gives a shard with the schema.
fn divide(parts_by_input: &[Vec<PartEstimate>], shard_size: u64, tokens_a_row: u64) -> Vec<Unit> {
    let mut units = Vec::new();
    let mut unit = Unit::default();
    let mut size = 0u64;
    for (input, parts) in parts_by_input.iter().enumerate() {
        for (part, estimate) in parts.iter().enumerate() {
            let weight = estimate
                .bytes
                .max(estimate.rows.saturating_mul(tokens_a_row));
            let is_full =
                size.saturating_add(weight) > shard_size || input - unit.input >= MOST_FILES_A_UNIT;
            if is_full && size > 0 && weight > 0 {
                units.push(unit);
                unit = Unit {
                    input,
                    part,
                    parts: 0,
                };
                size = 0;
            }
            size = size.saturating_add(weight);
            unit.parts += 1;
        }
    }
    units.push(unit);
    units
}
