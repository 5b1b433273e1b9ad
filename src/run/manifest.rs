//! What a finished run holds. `schemas/manifest.schema.json` describes the JSON.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::layout::is_shard_name;
use super::migrate;
use super::seal::{self, Record};
use crate::error::{Error, Result};
use crate::options::Side;
use crate::shard::entry::{Shard, Totals, is_zero, store_totals};
use crate::shard::format::TextName;
use crate::storage::{Location, PinnedFile};

pub(crate) const CREATED_BY: &str = concat!("wordpiece-arrow ", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TokenizerEntry {
    pub name: String,
    pub fingerprint: String,
    pub vocab_size: usize,
    pub pad_id: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct InputEntry {
    pub url: String,
    /// Where an append has last found its content, if that was elsewhere. The stamp and the commit are from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
    pub bytes: u64,
    /// The digest of a Parquet file's footer, or of a text file's first megabyte.
    pub identity: String,
    /// While it stays the same, the file is taken to be unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    /// The commit at which a data set on the hub was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// A pipe or a caller's batches, which have no size and no identity.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stream: bool,
}

impl InputEntry {
    pub fn of_file(file: &PinnedFile, identity: String) -> Self {
        Self {
            url: file.location.to_string(),
            moved_to: None,
            bytes: file.size(),
            identity,
            stamp: Some(file.stat.stamp()),
            commit: file.location.commit().map(String::from),
            is_stream: false,
        }
    }

    pub fn of_stream(name: String) -> Self {
        Self {
            url: name,
            moved_to: None,
            bytes: 0,
            identity: String::new(),
            stamp: None,
            commit: None,
            is_stream: true,
        }
    }

    /// 0 if the size of any is not known.
    pub fn total_bytes<'a>(entries: impl IntoIterator<Item = &'a Self>) -> u64 {
        let sizes = entries
            .into_iter()
            .map(|entry| (!entry.is_stream).then_some(entry.bytes));
        sizes.sum::<Option<u64>>().unwrap_or(0)
    }

    pub fn latest_url(&self) -> &str {
        self.moved_to.as_ref().unwrap_or(&self.url)
    }

    /// The paths under which the run knows it, the latest first.
    pub fn urls(&self) -> impl Iterator<Item = &str> {
        self.moved_to
            .as_deref()
            .into_iter()
            .chain([self.url.as_str()])
    }

    /// Notes where and how the same content is `now`.
    pub fn follow(&mut self, now: &Self) {
        self.moved_to = (now.url != self.url).then(|| now.url.clone());
        self.stamp.clone_from(&now.stamp);
        self.commit.clone_from(&now.commit);
    }

    /// Whether the file is where it was, and nothing has written to it.
    pub fn is_untouched(&self, now: &Self) -> bool {
        self.latest_url() == now.url && self.stamp == now.stamp
    }

    /// Whether planning sees no difference between the file as it was and as it is `now`.
    pub fn looks_like(&self, now: &Self) -> bool {
        let has_same_identity =
            self.identity == now.identity || migrate::is_identified_by_stamp(self, now);
        self.bytes == now.bytes && has_same_identity
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ColumnEntry {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
}

impl ColumnEntry {
    pub fn holds_lists(&self) -> bool {
        self.data_type.starts_with("List")
    }

    pub fn of(field: &arrow_schema::Field) -> Self {
        Self {
            name: field.name().clone(),
            data_type: field.data_type().to_string(),
        }
    }
}

/// Those of a job's settings that a reader of its rows needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct RowSettings {
    pub column: String,
    pub more_columns: Vec<String>,
    pub pair_column: Option<String>,
    pub context_size: Option<usize>,
    /// One for each text, if they have their own.
    pub context_sizes: Option<Vec<usize>>,
    pub padding_side: Side,
    pub add_special_tokens: bool,
    pub pack: bool,
    pub whole_documents: bool,
    pub end_token: Option<String>,
}

impl RowSettings {
    /// The context size of the text whose ids are in this column.
    pub fn context_size_of(&self, ids_column: &str) -> Option<usize> {
        let texts = TextName::all(&self.column, &self.more_columns);
        let mut sized = texts.iter().zip(self.context_sizes.iter().flatten());
        let own = sized.find(|(text, _)| text.model_inputs()[0] == ids_column);
        own.map(|(_, &size)| size).or(self.context_size)
    }
}

/// A job's settings, as its manifest stores them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(crate) struct RunSettings {
    #[serde(flatten)]
    pub by_name: Map<String, Value>,
    #[serde(skip)]
    pub rows: RowSettings,
}

impl TryFrom<Map<String, Value>> for RunSettings {
    type Error = Error;

    fn try_from(by_name: Map<String, Value>) -> Result<Self> {
        let rows = RowSettings::deserialize(&by_name)
            .map_err(|error| Error::data(format!("the run's settings cannot be read: {error}")))?;
        Ok(Self { by_name, rows })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// That of the first plan.
    pub plan_id: String,
    /// How many plans follow it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub appends: usize,
    pub created_by: String,
    pub tokenizer: TokenizerEntry,
    pub settings: RunSettings,
    pub columns: Vec<ColumnEntry>,
    /// A name's index is its id in `labels`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_names: Option<Vec<String>>,
    #[serde(serialize_with = "store_totals")]
    pub totals: Totals,
    pub inputs: Vec<InputEntry>,
    /// In the order of their names.
    pub shards: Vec<Shard>,
}

impl Record for Manifest {
    const VERSION: u32 = 2;
}

impl Manifest {
    pub async fn read(file: &Location) -> Result<Self> {
        let manifest: Self = seal::read(file).await?.content;
        match manifest
            .shards
            .iter()
            .find(|shard| !is_shard_name(&shard.name))
        {
            Some(shard) => {
                let cause = format!("{:?} is not the name of a shard", shard.name);
                Err(Error::data(cause).in_file(file))
            }
            None => Ok(manifest),
        }
    }

    pub fn shard(&self, name: &str) -> Option<&Shard> {
        let found = self
            .shards
            .binary_search_by(|shard| shard.name.as_str().cmp(name));
        Some(&self.shards[found.ok()?])
    }

    pub fn text_names(&self) -> Vec<TextName> {
        let settings = &self.settings.rows;
        TextName::all(&settings.column, &settings.more_columns)
    }

    /// How many of the first columns were kept from the input.
    pub fn kept_columns(&self) -> usize {
        let [first_ids, ..] = self.text_names()[0].model_inputs();
        self.columns
            .iter()
            .take_while(|column| column.name != first_ids)
            .count()
    }
}
