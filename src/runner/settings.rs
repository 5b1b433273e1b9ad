//! Everything about a job that decides the bytes of its shards.

use std::collections::BTreeMap;

use arrow_array::new_empty_array;
use arrow_schema::{DataType, Field};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::kept::{self, KeptColumns};
use super::stated::ColumnType;
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::Input;
use crate::kernels::columns::{LABELS, MODEL_INPUTS, WINDOW_INDEX, extra_type, list_type};
use crate::options::{EncodeOptions, Extra, Padding, Truncation, choice};
use crate::shards::Compression;
use crate::source::{InputOptions, Reading, Wanted};
use crate::tokenizer::Tokenizer;
use crate::tokenizer::layout::Layout;
use crate::tokenizer::rows::{Pad, TokenRows};

choice! {
    /// What becomes of a row whose text is null.
    #[derive(Default)]
    pub enum OnNull for "on_null" {
        /// It is encoded as an empty text, so rows stay aligned with the input.
        #[default]
        Empty = "empty",
        /// It is left out.
        Skip = "skip",
        /// The job stops and names the row.
        Fail = "fail",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct JobSettings {
    #[serde(flatten)]
    pub input: InputOptions,
    #[serde(flatten)]
    pub options: EncodeOptions,
    pub pair_column: Option<String>,
    pub label_column: Option<String>,
    pub keep: Vec<String>,
    pub types: BTreeMap<String, ColumnType>,
    pub min_tokens: Option<usize>,
    pub max_tokens: Option<usize>,
    pub on_null: OnNull,
    pub pack: bool,
    pub shard_size: u64,
    pub compression: Compression,
    /// Recorded here because the tokenizer's fingerprint leaves it out.
    pub pad_token: Option<String>,
}

impl Default for JobSettings {
    fn default() -> Self {
        Self {
            input: InputOptions::default(),
            options: EncodeOptions::new(),
            pair_column: None,
            label_column: None,
            keep: Vec::new(),
            types: BTreeMap::new(),
            min_tokens: None,
            max_tokens: None,
            on_null: OnNull::default(),
            pack: false,
            shard_size: 256_000_000,
            compression: Compression::default(),
            pad_token: None,
        }
    }
}

/// How a job's rows are made.
pub(crate) struct Shape {
    /// When packing, documents are encoded whole and bare, and cut afterwards.
    pub layout: Layout,
    pub pad: Pad,
}

/// Reads sizes such as `256MB`, `1.5GiB` and `4096`.
pub(crate) fn parse_size(text: &str) -> Result<u64> {
    match text.trim().parse() {
        Ok(bytesize::ByteSize(bytes)) if bytes > 0 => Ok(bytes),
        _ => Err(Error::usage(format!(
            "{text:?} is not a size; write it like 256MB or 1GiB"
        ))),
    }
}

impl JobSettings {
    /// Refuses what can never work, before any data is read.
    pub fn shape(&self, tokenizer: &Tokenizer) -> Result<Shape> {
        self.input.check()?;
        if self.shard_size == 0 {
            return Err(Error::usage("the shard size must be at least one byte"));
        }
        if self.options.padding == Some(Padding::Longest) {
            return Err(Error::usage(
                "padding to the longest row depends on the batch; write shards with ⟦padding=none⟧, and let the loader pad",
            ));
        }
        if let Some((least, most)) = self
            .min_tokens
            .zip(self.max_tokens)
            .filter(|(least, most)| least > most)
        {
            return Err(Error::usage(format!(
                "⟦min_tokens⟧ is {least} and ⟦max_tokens⟧ is {most}, so no row would stay"
            )));
        }
        self.check_kept_names()?;
        let mut layout = Layout::new(tokenizer, &self.options, self.pair_column.is_some())?;
        let pad = layout.pad(&TokenRows::default());
        layout.spans |= self.label_column.is_some();
        if self.pack {
            self.check_packing()?;
            layout = Layout::new(
                tokenizer,
                &self.options.clone().truncation(Truncation::None),
                false,
            )?;
        }
        Ok(Shape { layout, pad })
    }

    fn check_kept_names(&self) -> Result<()> {
        let extras = self.extra_fields();
        let mut taken = Vec::from(MODEL_INPUTS);
        taken.extend(extras.iter().map(|field| field.name().as_str()));
        for name in &self.keep {
            if taken.contains(&name.as_str()) {
                return Err(Error::usage(format!(
                    "the column {name:?} cannot be kept: the shards have a column of that name already"
                )));
            }
            taken.push(name);
        }
        match self.types.keys().find(|name| !self.keep.contains(name)) {
            Some(name) => Err(Error::usage(format!(
                "⟦types⟧ names the column {name:?}, and ⟦keep⟧ does not"
            ))),
            None => Ok(()),
        }
    }

    fn check_packing(&self) -> Result<()> {
        let survives = |extra: &&Extra| {
            matches!(
                extra,
                Extra::PositionIds | Extra::SpecialTokensMask | Extra::Length
            )
        };
        let conflicts = [
            self.pair_column.as_ref().map(|_| "pairs"),
            self.options.overlap.map(|_| "an overlap"),
            self.label_column.as_ref().map(|_| "labels"),
            self.keep.first().map(|_| "kept columns"),
            self.options.whole_words.then_some("⟦whole_words⟧"),
            self.options
                .extras
                .iter()
                .find(|extra| !survives(extra))
                .map(|extra| extra.name()),
        ];
        match conflicts.into_iter().flatten().next() {
            Some(conflict) => Err(Error::usage(format!(
                "packing joins documents into shared rows, so it cannot be used with {conflict}"
            ))),
            None => Ok(()),
        }
    }

    /// The text, its pair, the labels, and then the kept columns.
    pub fn reading(&self) -> Result<Reading> {
        let mut others = Vec::from_iter(self.pair_column.as_deref().map(Wanted::text));
        others.extend(self.label_column.as_deref().map(Wanted::value));
        for name in &self.keep {
            let is_stated = self.types.contains_key(name);
            others.push(if is_stated {
                Wanted::stated(name)
            } else {
                Wanted::value(name)
            });
        }
        Reading::new(&self.input, others)
    }

    pub(super) fn kept(&self) -> KeptColumns<'_> {
        KeptColumns {
            names: &self.keep,
            stated: &self.types,
        }
    }

    /// Splits what belongs to the wanted columns into the kernel's input and the kept rest.
    pub fn split<'a>(
        &self,
        columns: &'a [arrow_array::ArrayRef],
    ) -> (Input<'a>, &'a [arrow_array::ArrayRef]) {
        let (encoded, kept) = columns.split_at(columns.len() - self.keep.len());
        let pair = self.pair_column.as_ref().map(|_| encoded[1].as_ref());
        let labels = self
            .label_column
            .as_ref()
            .map(|_| encoded[encoded.len() - 1].as_ref());
        (
            Input {
                text: &encoded[0],
                pair,
                labels,
            },
            kept,
        )
    }

    /// Checks that a file's columns, of these types, can be encoded.
    pub fn check_types(&self, types: &[DataType]) -> Result<()> {
        let kept_types = &types[types.len() - self.keep.len()..];
        for (name, data_type) in self.keep.iter().zip(kept_types) {
            kept::check_storable(name, data_type, self.types.get(name).copied())?;
        }
        let columns: Vec<_> = types.iter().map(new_empty_array).collect();
        self.split(&columns)
            .0
            .check_types()
            .map_err(|error| error.with_kind(ErrorKind::Data))
    }

    /// The columns after the three model inputs.
    pub fn extra_fields(&self) -> Vec<Field> {
        let labels = self
            .label_column
            .as_ref()
            .map(|_| Field::new(LABELS, list_type(DataType::Int32), false));
        let window_index = self
            .options
            .overlap
            .map(|_| Field::new(WINDOW_INDEX, DataType::Int32, false));
        let extras = self
            .options
            .extras
            .iter()
            .map(|&extra| Field::new(extra.name(), extra_type(extra), false));
        labels
            .into_iter()
            .chain(window_index)
            .chain(extras)
            .collect()
    }

    /// By name, in the order of the names.
    pub fn to_map(&self) -> Map<String, Value> {
        let mut map = if let Ok(Value::Object(map)) = serde_json::to_value(self) {
            map
        } else {
            Map::new()
        };
        map.sort_keys();
        map
    }
}
