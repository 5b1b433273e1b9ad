//! A stored plan: what a job is, and how it is divided into units. Each plan counts its own inputs from 0.

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{Field, Schema};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::manifest::{ColumnEntry, InputEntry, TokenizerEntry};
use super::migrate;
use super::seal::{self, Record, Unsealed};
use super::state::PlanEntry;
use crate::error::{Error, InFile, Result};
use crate::storage::{Location, REQUESTS, try_map};

/// Consecutive parts, from one part of one input on.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Unit {
    pub input: usize,
    pub part: usize,
    pub parts: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PlanFile {
    pub id: String,
    pub created_by: String,
    pub tokenizer: TokenizerEntry,
    pub settings: Map<String, Value>,
    /// For people to read.
    pub kept_columns: Vec<ColumnEntry>,
    /// As [`encode_fields`] gives it.
    #[serde(default)]
    pub kept_schema: String,
    /// What the job's targets have decided, each under a key of its own, such as `labels`.
    #[serde(flatten)]
    pub decisions: Map<String, Value>,
    pub inputs: Vec<InputEntry>,
    /// For each input.
    pub part_counts: Vec<usize>,
    /// The size of a part, in a text file that has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stretch_bytes: Option<u64>,
    pub units: Vec<Unit>,
}

impl Record for PlanFile {
    const VERSION: u32 = 2;
}

/// The fields as an Arrow IPC stream without rows, in base64. Arrow specifies that form, and not how
/// it prints a type.
pub(crate) fn encode_fields(fields: &[Field]) -> Result<String> {
    let writer = StreamWriter::try_new(Vec::new(), &Schema::new(fields.to_vec()))?;
    Ok(BASE64_STANDARD.encode(writer.into_inner()?))
}

pub(crate) fn decode_fields(text: &str) -> Result<Vec<Field>> {
    let bytes = BASE64_STANDARD.decode(text).map_err(Error::data)?;
    let schema = StreamReader::try_new(&bytes[..], None)?.schema();
    let fields = schema.fields().iter();
    Ok(fields.map(|field| Field::clone(field)).collect())
}

/// A plan as a folder holds it.
pub(crate) struct StoredPlan {
    pub entry: PlanEntry,
    pub plan: PlanFile,
    /// Its shards were made by rules that no longer hold, so none can be added and the plan stays as it is.
    pub is_outdated: bool,
}

impl StoredPlan {
    async fn read(folder: &Location, entry: PlanEntry) -> Result<Self> {
        let file = folder.join(&entry.file);
        let Unsealed {
            version,
            content: mut plan,
        } = seal::read::<PlanFile>(&file).await?;
        let is_outdated = version < PlanFile::VERSION;
        if is_outdated {
            migrate::upgrade_plan(&mut plan).in_file(&file)?;
        }
        if plan.inputs.len() != plan.part_counts.len() || plan.units.len() != entry.units.len() {
            return Err(Error::data("the plan is damaged").in_file(file));
        }
        Ok(Self {
            entry,
            plan,
            is_outdated,
        })
    }

    pub async fn read_all(folder: &Location, entries: &[PlanEntry]) -> Result<Vec<Self>> {
        try_map(entries.to_vec(), REQUESTS, |entry| {
            Self::read(folder, entry)
        })
        .await
    }

    /// What the user should hear of a run that a job goes on with.
    pub fn warning(&self) -> Option<&'static str> {
        self.is_outdated.then_some(migrate::FIRST_VERSION_WARNING)
    }
}
