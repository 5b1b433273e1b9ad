//! Reading single rows of a run, to show them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::display::array_value_to_string;
use serde::Serialize;

use super::RowChoice;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::kernels::batch::IGNORED_LABEL;
use crate::kernels::columns::{LABELS, MODEL_INPUTS};
use crate::kernels::text::IntegerLists;
use crate::loader::random::{Random, SeedUse};
use crate::parquet_io::{ParquetFile, RowGroupDecoder};
use crate::run::Run;
use crate::run::ShardFile;
use crate::run::manifest::Manifest;
use crate::shard::checks::fetch_columns;
use crate::shard::format::{POSITIONS, TextName};
use crate::storage::runtime::block_on;
use crate::tokenizer::Tokenizer;

const MOST_RANDOM_ROWS: usize = 10_000;
const MOST_FIRST_ROWS: u64 = 1 << 17;
const ROWS_A_STEP: usize = 256;

/// One text of a row, without its padding.
#[derive(Serialize)]
pub(crate) struct ShownText {
    pub input_ids: Vec<u32>,
    pub tokens: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct ShownRow {
    /// In the whole run, from 0.
    pub row_index: u64,
    #[serde(flatten)]
    pub text: ShownText,
    /// Those after the first, if the run has several text columns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub more_texts: Vec<ShownText>,
    /// For each token, if the run has word labels. Null where a token has none.
    pub labels: Option<Vec<Option<i64>>>,
    /// The label of the whole text, by its name if it has one. Several labels have commas between them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The tokens from the answer's start to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Vec<String>>,
    /// The kept columns, as text.
    pub kept: BTreeMap<String, Option<String>>,
}

fn damaged() -> Error {
    Error::data("the shard is damaged; run wordpiece verify")
}

/// One row of a shard.
struct StoredRow<'a> {
    batch: &'a RecordBatch,
    row: usize,
    manifest: &'a Manifest,
    tokenizer: &'a Tokenizer,
}

impl StoredRow<'_> {
    /// A column that the job made. A kept one may have the same name.
    fn made(&self, name: &str) -> Option<&ArrayRef> {
        let index = self.batch.schema().index_of(name).ok()?;
        (index >= self.manifest.kept_columns()).then(|| self.batch.column(index))
    }

    fn integers(&self, name: &str) -> Result<Vec<i64>> {
        let lists = IntegerLists::new(self.made(name).ok_or_else(damaged)?, "tokens")
            .map_err(|_| damaged())?;
        lists
            .get(self.row)
            .and_then(Iterator::collect)
            .ok_or_else(damaged)
    }

    fn integer(&self, name: &str) -> Option<usize> {
        let value = self
            .made(name)?
            .as_primitive_opt::<Int64Type>()?
            .value(self.row);
        value.try_into().ok()
    }

    fn unpadded(&self, text: &TextName, kind: &str) -> Result<Vec<i64>> {
        let attention = self.integers(&text.column(MODEL_INPUTS[1]))?;
        let values = self
            .integers(&text.column(kind))?
            .into_iter()
            .zip(attention);
        Ok(values
            .filter(|(_, attended)| *attended != 0)
            .map(|(value, _)| value)
            .collect())
    }

    fn tokens(&self, ids: &[i64]) -> Result<Vec<String>> {
        ids.iter()
            .map(|&id| self.tokenizer.token_of(id).map(String::from))
            .collect()
    }

    fn text(&self, name: &TextName) -> Result<ShownText> {
        let ids = self.unpadded(name, MODEL_INPUTS[0])?;
        Ok(ShownText {
            tokens: self.tokens(&ids)?,
            input_ids: ids.into_iter().map(|id| id as u32).collect(),
        })
    }

    fn value(&self, column: &ArrayRef) -> Result<Option<String>> {
        let value = column
            .is_valid(self.row)
            .then(|| array_value_to_string(column, self.row));
        Ok(value.transpose()?)
    }

    fn label_name(&self) -> Option<String> {
        self.manifest
            .label_names
            .as_ref()?
            .get(self.integer(LABELS)?)
            .cloned()
    }

    /// The names of the row's classes, if its labels are multi-hot.
    fn hot_names(&self) -> Option<String> {
        let values = self.made(LABELS)?.as_list_opt::<i32>()?.value(self.row);
        let values = values.as_primitive_opt::<Float32Type>()?.values();
        let classes = self.manifest.label_names.as_ref()?.iter().zip(values);
        let hot = classes.filter(|(_, value)| **value != 0.0);
        Some(Vec::from_iter(hot.map(|(name, _)| name.as_str())).join(", "))
    }

    fn answer(&self) -> Result<Option<Vec<String>>> {
        let [Some(start), Some(end)] = POSITIONS.map(|name| self.integer(name)) else {
            return Ok(None);
        };
        let ids = self.integers(MODEL_INPUTS[0])?;
        self.tokens(ids.get(start..=end).ok_or_else(damaged)?)
            .map(Some)
    }

    fn shown(&self, row_index: u64) -> Result<ShownRow> {
        let texts = self.manifest.text_names();
        let mut shown = ShownRow {
            row_index,
            text: self.text(&texts[0])?,
            more_texts: texts[1..]
                .iter()
                .map(|name| self.text(name))
                .collect::<Result<_>>()?,
            labels: None,
            label: self.hot_names(),
            answer: self.answer()?,
            kept: BTreeMap::new(),
        };
        match self.made(LABELS).filter(|_| shown.label.is_none()) {
            Some(labels) if labels.data_type().is_nested() => {
                let as_label = |label: i64| (label != i64::from(IGNORED_LABEL)).then_some(label);
                shown.labels = Some(
                    self.unpadded(&texts[0], LABELS)?
                        .into_iter()
                        .map(as_label)
                        .collect(),
                );
            }
            Some(labels) => shown.label = self.label_name().or(self.value(labels)?),
            None => {}
        }
        let schema = self.batch.schema();
        for (field, column) in schema
            .fields()
            .iter()
            .zip(self.batch.columns())
            .take(self.manifest.kept_columns())
        {
            shown.kept.insert(field.name().clone(), self.value(column)?);
        }
        Ok(shown)
    }
}

async fn open_group(shard: &ShardFile, group: usize) -> Result<RowGroupDecoder> {
    let file = shard.find().await?;
    let file = file.ok_or_else(|| Error::new(ErrorKind::NotFound, "the shard is missing"))?;
    let file = ParquetFile::open(file).await?;
    if group >= file.metadata.num_row_groups() {
        return Err(damaged());
    }
    let pages = fetch_columns(
        &file,
        group,
        Vec::from_iter(0..file.descriptor().num_columns()),
    )
    .await?;
    RowGroupDecoder::new(
        &file,
        group,
        file.descriptor(),
        &file.fields()?,
        pages,
        ROWS_A_STEP,
    )
}

fn read_rows(run: &Run, tokenizer: &Tokenizer, wanted: &BTreeSet<u64>) -> Result<Vec<ShownRow>> {
    let mut rows = Vec::new();
    let mut group_end = 0;
    for shard in &run.manifest.shards {
        let file = run.shard_file(&shard.name);
        let location = file.location();
        for (group, &length) in shard.row_groups.iter().enumerate() {
            let mut first = group_end;
            group_end += length;
            let Some(&last_wanted) = wanted.range(first..group_end).next_back() else {
                continue;
            };
            let mut decoder = block_on(open_group(&file, group)).in_file(&location)?;
            while first <= last_wanted {
                let batch = decoder
                    .next_batch()
                    .and_then(|batch| batch.ok_or_else(damaged))
                    .in_file(&location)?;
                let end = first + batch.num_rows() as u64;
                for &index in wanted.range(first..end) {
                    let stored = StoredRow {
                        batch: &batch,
                        row: (index - first) as usize,
                        manifest: &run.manifest,
                        tokenizer,
                    };
                    rows.push(stored.shown(index).in_file(&location)?);
                }
                first = end;
            }
        }
    }
    Ok(rows)
}

/// Floyd's way to draw distinct numbers below `total`.
fn draw(count: usize, total: u64, seed: Option<u64>) -> BTreeSet<u64> {
    let seed = seed.unwrap_or_else(|| RandomState::new().hash_one(total));
    let mut random = Random::new(SeedUse::Samples, &[seed]);
    let mut drawn = BTreeSet::new();
    for bound in total.saturating_sub(count as u64)..total {
        if !drawn.insert(random.below(bound as usize + 1) as u64) {
            drawn.insert(bound);
        }
    }
    drawn
}

/// The texts of the first rows, and the random rows.
pub(super) fn show(run: &Run, choice: RowChoice) -> Result<(Vec<String>, Vec<ShownRow>)> {
    if choice.random > MOST_RANDOM_ROWS {
        return Err(Error::usage(format!(
            "⟦sample⟧ may be {MOST_RANDOM_ROWS} at most"
        )));
    }
    let total = run.totals().rows;
    if total == 0 || choice.first.max(choice.random) == 0 {
        return Ok(Default::default());
    }
    let tokenizer = run.tokenizer()?;
    let first = 0..total.min(choice.first as u64).min(MOST_FIRST_ROWS);
    let first = read_rows(run, &tokenizer, &first.collect())?;
    let texts = first
        .iter()
        .map(|row| tokenizer.decode(&row.text.input_ids, true));
    let random = read_rows(run, &tokenizer, &draw(choice.random, total, choice.seed))?;
    Ok((texts.collect::<Result<_>>()?, random))
}
