//! A stored plan: what a job is, and how it is divided into units.
//!
//! A run has a first plan, and one more for each append. Each counts its inputs and units from 0, and in
//! the run they follow those of the plans before it.

use arrow_schema::Field;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::kept;
use super::labels::LabelScheme;
use super::settings::JobSettings;
use crate::error::{Error, InFile, Result};
use crate::shards::folder::{plan_name, put};
use crate::shards::manifest::{ColumnEntry, FormatVersion, InputEntry, TokenizerEntry};
use crate::shards::seal::{SEAL_BYTES, seal, unseal};
use crate::storage::{Location, WriteMode};

pub(super) const CREATED_BY: &str = concat!("wordpiece-arrow ", env!("CARGO_PKG_VERSION"));
pub(super) const ON_BAD_ROW: &str = "on_bad_row";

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
    pub kept_columns: Vec<ColumnEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_schema: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<LabelScheme>,
    pub inputs: Vec<InputEntry>,
    /// For each input.
    pub part_counts: Vec<usize>,
    /// The size of a part, in a text file that has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stretch_bytes: Option<u64>,
    pub units: Vec<Unit>,
}

impl PlanFile {
    /// A setting that an older release did not know has its default.
    pub fn settings(&self) -> Result<JobSettings> {
        serde_json::from_value(Value::Object(self.settings.clone()))
            .map_err(|error| Error::data(format!("the plan's settings cannot be read: {error}")))
    }

    pub fn label_scheme(&self, settings: &JobSettings) -> Option<LabelScheme> {
        settings
            .label_column
            .as_ref()
            .map(|_| self.labels.clone().unwrap_or_default())
    }

    pub fn kept_fields(&self) -> Result<Vec<Field>> {
        match &self.kept_schema {
            Some(schema) => kept::stored_fields(schema),
            None => kept::printed_fields(&self.kept_columns),
        }
    }
}

/// Where a plan stands in its run.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// 0 for the first plan.
    pub number: usize,
    pub first_input: usize,
    pub first_unit: usize,
}

/// A plan as a folder holds it.
pub(super) struct StoredPlan {
    pub plan: PlanFile,
    pub version: FormatVersion,
    pub position: Position,
    /// The start of its file, which identifies it.
    pub seal: Bytes,
}

impl StoredPlan {
    /// `None` if another plan has taken the position.
    pub async fn create(
        folder: &Location,
        plan: PlanFile,
        position: Position,
    ) -> Result<Option<Self>> {
        let mut stored = Self {
            plan,
            version: FormatVersion::LATEST,
            position,
            seal: Bytes::new(),
        };
        let is_created = stored.write(folder, WriteMode::IfAbsent).await?;
        Ok(is_created.then_some(stored))
    }

    pub async fn write(&mut self, folder: &Location, commit: WriteMode) -> Result<bool> {
        let bytes = seal(self.version, &self.plan)?;
        self.seal = Bytes::copy_from_slice(&bytes[..SEAL_BYTES]);
        put(folder, &plan_name(self.position.number), bytes, commit).await
    }

    pub async fn read(folder: &Location, position: Position) -> Result<Option<Self>> {
        let file = folder.join(&plan_name(position.number));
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
            position,
            seal: Bytes::copy_from_slice(&bytes[..SEAL_BYTES]),
        }))
    }

    /// The first plan, and then that of each append.
    pub async fn read_all(folder: &Location) -> Result<Vec<Self>> {
        let mut plans = Vec::new();
        while let Some(plan) = Self::read(folder, Self::position_after(&plans)).await? {
            plans.push(plan);
        }
        Ok(plans)
    }

    pub fn position_after(plans: &[Self]) -> Position {
        plans.last().map_or(Position::default(), |last| Position {
            number: last.position.number + 1,
            first_input: last.position.first_input + last.plan.inputs.len(),
            first_unit: last.units().end,
        })
    }

    /// The numbers of its units in the run.
    pub fn units(&self) -> std::ops::Range<usize> {
        self.position.first_unit..self.position.first_unit + self.plan.units.len()
    }
}
