//! Reading single rows of a run, to show them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use arrow_array::{Array, RecordBatch};
use arrow_cast::display::array_value_to_string;
use serde::Serialize;

use super::RowChoice;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::kernels::batch::IGNORED_LABEL;
use crate::kernels::columns::{LABELS, MODEL_INPUTS};
use crate::kernels::text::IntegerLists;
use crate::loader::random::{Purpose, Random};
use crate::parquet_io::{ParquetFile, RowGroupDecoder};
use crate::runtime::block_on;
use crate::shards::Run;
use crate::shards::checks::fetch_columns;
use crate::storage::{Location, PinnedFile};
use crate::tokenizer::Tokenizer;

const MOST_RANDOM_ROWS: usize = 10_000;
const MOST_FIRST_ROWS: u64 = 1 << 17;
const ROWS_A_STEP: usize = 256;

/// A row without its padding.
#[derive(Serialize)]
pub(crate) struct ShownRow {
    /// In the whole run, from 0.
    pub row_index: u64,
    pub input_ids: Vec<u32>,
    pub tokens: Vec<String>,
    /// For each token, if the run has word labels. Null where a token has none.
    pub labels: Option<Vec<Option<i64>>>,
    /// The kept columns, as text.
    pub kept: BTreeMap<String, Option<String>>,
}

fn damaged() -> Error {
    Error::data("the shard is damaged; run wordpiece verify")
}

fn integers(column: &dyn Array, row: usize) -> Result<Vec<i64>> {
    let lists = IntegerLists::new(column, "tokens").map_err(|_| damaged())?;
    lists
        .get(row)
        .and_then(Iterator::collect)
        .ok_or_else(damaged)
}

impl ShownRow {
    fn new(batch: &RecordBatch, row: usize, row_index: u64, tokenizer: &Tokenizer) -> Result<Self> {
        let schema = batch.schema();
        let first_token_column = schema.index_of(MODEL_INPUTS[0]).map_err(|_| damaged())?;
        let attention = integers(
            batch.column_by_name(MODEL_INPUTS[1]).ok_or_else(damaged)?,
            row,
        )?;
        let unpadded = |column: usize| -> Result<Vec<i64>> {
            let values = integers(batch.column(column), row)?
                .into_iter()
                .zip(&attention);
            Ok(values
                .filter(|(_, attended)| **attended != 0)
                .map(|(value, _)| value)
                .collect())
        };
        let ids = unpadded(first_token_column)?;
        let label_column = schema
            .index_of(LABELS)
            .ok()
            .filter(|&column| column > first_token_column);
        let labels = label_column.map(unpadded).transpose()?;
        let as_label = |label: i64| (label != i64::from(IGNORED_LABEL)).then_some(label);
        let mut kept = BTreeMap::new();
        for (field, column) in schema
            .fields()
            .iter()
            .zip(batch.columns())
            .take(first_token_column)
        {
            let value = column
                .is_valid(row)
                .then(|| array_value_to_string(column, row));
            kept.insert(field.name().clone(), value.transpose()?);
        }
        Ok(Self {
            row_index,
            tokens: ids
                .iter()
                .map(|&id| tokenizer.token_of(id).map(String::from))
                .collect::<Result<_>>()?,
            input_ids: ids.into_iter().map(|id| id as u32).collect(),
            labels: labels.map(|labels| labels.into_iter().map(as_label).collect()),
            kept,
        })
    }
}

async fn open_group(shard: Location, group: usize) -> Result<RowGroupDecoder> {
    let file = PinnedFile::find(shard).await?;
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
        let location = run.folder.join(&shard.name);
        for (group, &length) in shard.row_groups.iter().enumerate() {
            let mut first = group_end;
            group_end += length;
            let Some(&last_wanted) = wanted.range(first..group_end).next_back() else {
                continue;
            };
            let mut decoder = block_on(open_group(location.clone(), group)).in_file(&location)?;
            while first <= last_wanted {
                let batch = decoder
                    .next_batch()
                    .and_then(|batch| batch.ok_or_else(damaged))
                    .in_file(&location)?;
                let end = first + batch.num_rows() as u64;
                for &index in wanted.range(first..end) {
                    rows.push(
                        ShownRow::new(&batch, (index - first) as usize, index, tokenizer)
                            .in_file(&location)?,
                    );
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
    let mut random = Random::new(Purpose::Samples, &[seed]);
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
        .map(|row| tokenizer.decode(&row.input_ids, true));
    let random = read_rows(run, &tokenizer, &draw(choice.random, total, choice.seed))?;
    Ok((texts.collect::<Result<_>>()?, random))
}
