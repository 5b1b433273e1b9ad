//! `plan.json`: what a job is, how it is divided, and how it differs from another.

use std::collections::BTreeMap;

use arrow_schema::{DataType, Field};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_128;

use super::input::Description;
use super::input::cells::settle;
use super::input::columns::common_type;
use super::input::sources::Sources;
use super::settings::{Settings, Shape};
use crate::Tokenizer;
use crate::error::{Error, InFile, Result};
use crate::shards::manifest::{ColumnEntry, InputEntry, TokenizerEntry, checksum_text};
use crate::shards::writer::ShardFormat;

pub(super) const CREATED_BY: &str = concat!("wordpiece-arrow ", env!("CARGO_PKG_VERSION"));
const ON_BAD_ROW: &str = "on_bad_row";
/// Tiny files cost requests rather than bytes, so their number ends a unit too.
const MOST_FILES_A_UNIT: usize = 1024;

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
    pub kept_columns: Vec<ColumnEntry>,
    pub inputs: Vec<InputEntry>,
    /// For each input.
    pub part_counts: Vec<usize>,
    pub units: Vec<Unit>,
}

impl PlanFile {
    pub fn new(
        tokenizer: &Tokenizer,
        settings: &Settings,
        shape: &Shape,
        sources: &Sources,
        descriptions: &[Description],
    ) -> Result<Self> {
        let (map, fingerprint) = (settings.to_map(), tokenizer.fingerprint());
        let identifying = Vec::from_iter(map.iter().filter(|(name, _)| *name != ON_BAD_ROW));
        let identity = serde_json::to_vec(&(fingerprint, identifying, &sources.entries))
            .map_err(Error::data)?;
        Ok(Self {
            id: checksum_text(xxh3_128(&identity)),
            created_by: CREATED_BY.into(),
            tokenizer: TokenizerEntry {
                name: tokenizer.name().into(),
                fingerprint: fingerprint.into(),
                vocab_size: tokenizer.vocab_size(),
                pad_id: tokenizer.pad_id(),
            },
            settings: map,
            kept_columns: kept_columns(settings, &sources.entries, descriptions)?,
            inputs: sources.entries.clone(),
            part_counts: sources.part_counts.clone(),
            units: divide(
                descriptions,
                settings.shard_size,
                if settings.pack {
                    0
                } else {
                    shape.pad.padded(0) as u64
                },
            ),
        })
    }

    /// A setting that an older release did not know has its default.
    pub fn settings(&self) -> Result<Settings> {
        serde_json::from_value(Value::Object(self.settings.clone()))
            .map_err(|error| Error::data(format!("the plan's settings cannot be read: {error}")))
    }

    /// Takes over `other`'s skipping of bad rows if nothing else differs, and says whether it did. Shards
    /// that were finished without skipping met no bad row, so they would be the same with it.
    pub fn adopt_skipping(&mut self, other: &Self) -> bool {
        let adopts = self.id == other.id
            && self.settings.get(ON_BAD_ROW) != other.settings.get(ON_BAD_ROW)
            && other.settings[ON_BAD_ROW] == "skip";
        if adopts {
            self.settings.clone_from(&other.settings);
        }
        adopts
    }

    /// What `other` changes, if anything.
    pub fn difference(&self, other: &Self) -> Result<Option<String>> {
        if self.tokenizer.fingerprint != other.tokenizer.fingerprint {
            let describe = |tokenizer: &TokenizerEntry| {
                format!("{} ({:.8})", tokenizer.name, tokenizer.fingerprint)
            };
            return Ok(Some(format!(
                "the tokenizer was {} and is now {}",
                describe(&self.tokenizer),
                describe(&other.tokenizer)
            )));
        }
        let mut before = self.settings()?.to_map();
        before.extend(self.settings.clone());
        let mut changes: Vec<String> = Vec::new();
        for (name, was) in before {
            let now = other.settings.get(&name).unwrap_or(&Value::Null);
            changes.extend(
                (was != *now).then(|| format!("the setting {name} was {was} and is now {now}")),
            );
        }
        let mut earlier: BTreeMap<&str, &InputEntry> = self
            .inputs
            .iter()
            .map(|input| (input.url.as_str(), input))
            .collect();
        for input in &other.inputs {
            match earlier.remove(input.url.as_str()) {
                None => changes.push(format!("the input {} was added", input.url)),
                Some(was) if was != input => {
                    changes.push(format!("the input {} has changed", input.url))
                }
                Some(_) => {}
            }
        }
        changes.extend(earlier.keys().map(|url| format!("the input {url} is gone")));
        let more = changes.len().checked_sub(4).map_or(String::new(), |more| {
            format!(", and {} more changes", more + 1)
        });
        changes.truncate(3);
        Ok((!changes.is_empty()).then(|| changes.join(", ") + &more))
    }
}

/// Checks every file's columns, and finds the one type of each kept column.
fn kept_columns(
    settings: &Settings,
    inputs: &[InputEntry],
    descriptions: &[Description],
) -> Result<Vec<ColumnEntry>> {
    let mut types = vec![DataType::Null; settings.keep.len()];
    for (input, description) in inputs
        .iter()
        .zip(descriptions)
        .filter(|(input, _)| input.bytes > 0)
    {
        settings
            .check_types(&description.types)
            .in_file(&input.url)?;
        let kept = &description.types[description.types.len() - settings.keep.len()..];
        for ((name, common), own) in settings.keep.iter().zip(&mut types).zip(kept) {
            let conflict = || {
                Error::data(format!(
                    "the kept column {name:?} is {own} here and {common} in the files before; convert one, or leave it out"
                ))
            };
            *common = common_type(common, own)
                .ok_or_else(conflict)
                .in_file(&input.url)?;
        }
    }
    let entries = Vec::from_iter(
        settings
            .keep
            .iter()
            .zip(types)
            .map(|(name, kind)| ColumnEntry {
                name: name.clone(),
                data_type: settle(&kind).to_string(),
            }),
    );
    // Found now, before --overwrite has cleared anything.
    ShardFormat::new(kept_fields(&entries)?, Vec::new(), 0, settings.compression).map(|_| entries)
}

pub(super) fn kept_fields(columns: &[ColumnEntry]) -> Result<Vec<Field>> {
    let field = |ColumnEntry { name, data_type }: &ColumnEntry| {
        let parsed = data_type
            .parse::<DataType>()
            .ok()
            .filter(|parsed| parsed.to_string() == *data_type);
        Ok(Field::new(
            name,
            parsed.ok_or_else(|| {
                Error::data(format!(
                    "the column {name:?} cannot be kept: its type is {data_type}"
                ))
            })?,
            true,
        ))
    };
    columns.iter().map(field).collect()
}

/// There is always a unit, so that empty input still gives a shard with the schema.
fn divide(descriptions: &[Description], shard_size: u64, tokens_a_row: u64) -> Vec<Unit> {
    let (mut units, mut unit, mut size) = (Vec::new(), Unit::default(), 0u64);
    for (input, description) in descriptions.iter().enumerate() {
        for (part, estimate) in description.parts.iter().enumerate() {
            let weight = estimate
                .bytes
                .max(estimate.rows.saturating_mul(tokens_a_row));
            let is_full =
                size.saturating_add(weight) > shard_size || input - unit.input >= MOST_FILES_A_UNIT;
            if is_full && size > 0 && weight > 0 {
                units.push(std::mem::replace(
                    &mut unit,
                    Unit {
                        input,
                        part,
                        parts: 0,
                    },
                ));
                size = 0;
            }
            size = size.saturating_add(weight);
            unit.parts += 1;
        }
    }
    units.push(unit);
    units
}
