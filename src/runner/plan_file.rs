//! `plan.json`: what a job is, and how it is divided into units.

use arrow_schema::Field;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::kept;
use super::settings::{JobSettings, Shape};
use crate::digest::digest;
use crate::error::{Error, InFile, Result};
use crate::shards::folder::PLAN;
use crate::shards::format::ShardFormat;
use crate::shards::manifest::{ColumnEntry, FormatVersion, InputEntry, TokenizerEntry};
use crate::shards::seal::{SEAL_BYTES, seal, unseal};
use crate::source::{Description, PartEstimate};
use crate::storage::Location;
use crate::tokenizer::Tokenizer;

pub(super) const CREATED_BY: &str = concat!("wordpiece-arrow ", env!("CARGO_PKG_VERSION"));
pub(super) const ON_BAD_ROW: &str = "on_bad_row";
/// Tiny files cost requests rather than bytes, so their number ends a unit too.
const MOST_FILES_A_UNIT: usize = 1024;
/// The stretches of a divided text file are a multiple of this.
const STRETCH_STEP: u64 = 1 << 20;

/// Consecutive parts, from one part of one input on.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Unit {
    pub input: usize,
    pub part: usize,
    pub parts: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PlanFile {
    pub id: String,
    pub created_by: String,
    pub tokenizer: TokenizerEntry,
    pub settings: Map<String, Value>,
    /// For people to read, and in version 1 the only record of the types.
    kept_columns: Vec<ColumnEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kept_schema: Option<String>,
    pub inputs: Vec<InputEntry>,
    /// For each input.
    pub part_counts: Vec<usize>,
    /// The size of a part, in a text file that has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stretch_bytes: Option<u64>,
    pub units: Vec<Unit>,
}

/// A plan as a folder holds it.
pub(super) struct StoredPlan {
    pub plan: PlanFile,
    pub version: FormatVersion,
    /// The start of its file, which identifies it.
    pub seal: Bytes,
}

impl StoredPlan {
    /// Also gives the file's content.
    pub fn sealed(plan: PlanFile, version: FormatVersion) -> Result<(Self, Bytes)> {
        let bytes = seal(version, &plan)?;
        let seal = Bytes::copy_from_slice(&bytes[..SEAL_BYTES]);
        Ok((
            Self {
                plan,
                version,
                seal,
            },
            bytes,
        ))
    }

    pub async fn read(folder: &Location) -> Result<Option<Self>> {
        let file = folder.join(PLAN);
        let Some(bytes) = file.read_if_present(None).await? else {
            return Ok(None);
        };
        let unsealed = unseal::<PlanFile>(&bytes).in_file(&file)?;
        if unsealed.content.inputs.len() != unsealed.content.part_counts.len() {
            return Err(Error::data("the plan is damaged").in_file(file));
        }
        Ok(Some(Self {
            plan: unsealed.content,
            version: unsealed.version,
            seal: Bytes::copy_from_slice(&bytes[..SEAL_BYTES]),
        }))
    }
}

impl PlanFile {
    pub fn new(
        tokenizer: &Tokenizer,
        settings: &JobSettings,
        shape: &Shape,
        inputs: &[InputEntry],
        descriptions: &[Description],
    ) -> Result<Self> {
        for (input, description) in inputs
            .iter()
            .zip(descriptions)
            .filter(|(input, _)| input.bytes > 0)
        {
            settings
                .check_types(&description.types)
                .in_file(&input.url)?;
        }
        let kept = kept::common_fields(&settings.keep, inputs, descriptions)?;
        // A type that Parquet cannot hold is found now, before overwriting has cleared anything.
        ShardFormat::new(kept.clone(), Vec::new(), 0, settings.compression)?;

        let stretch_bytes = (settings.shard_size / STRETCH_STEP).max(1) * STRETCH_STEP;
        let parts: Vec<_> = descriptions
            .iter()
            .map(|file| parts_of(file, stretch_bytes))
            .collect();
        let tokens_a_row = if settings.pack {
            0
        } else {
            shape.pad.padded(0) as u64
        };
        let map = settings.to_map();
        Ok(Self {
            id: identify(tokenizer, &map, inputs)?,
            created_by: CREATED_BY.into(),
            tokenizer: TokenizerEntry {
                name: tokenizer.name().into(),
                fingerprint: tokenizer.fingerprint().into(),
                vocab_size: tokenizer.vocab_size(),
                pad_id: tokenizer.pad_id(),
            },
            settings: map,
            kept_columns: kept.iter().map(ColumnEntry::of).collect(),
            kept_schema: Some(kept::store_fields(&kept)?),
            inputs: inputs.to_vec(),
            part_counts: parts.iter().map(Vec::len).collect(),
            stretch_bytes: Some(stretch_bytes),
            units: divide(&parts, settings.shard_size, tokens_a_row),
        })
    }

    /// A setting that an older release did not know has its default.
    pub fn settings(&self) -> Result<JobSettings> {
        serde_json::from_value(Value::Object(self.settings.clone()))
            .map_err(|error| Error::data(format!("the plan's settings cannot be read: {error}")))
    }

    pub fn kept_fields(&self) -> Result<Vec<Field>> {
        match &self.kept_schema {
            Some(schema) => kept::stored_fields(schema),
            None => kept::printed_fields(&self.kept_columns),
        }
    }
}

/// The id goes into every shard, so it leaves out what may change while the shards stay the same.
fn identify(
    tokenizer: &Tokenizer,
    settings: &Map<String, Value>,
    inputs: &[InputEntry],
) -> Result<String> {
    let settings = Vec::from_iter(settings.iter().filter(|(name, _)| *name != ON_BAD_ROW));
    let inputs = Vec::from_iter(
        inputs
            .iter()
            .map(|input| (&input.url, input.bytes, &input.identity)),
    );
    let identity = serde_json::to_vec(&(tokenizer.fingerprint(), settings, inputs));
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
