//! One row group, decoded.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Fields};
use arrow_select::concat::concat;

use parquet::column::page::PageReader;

use super::dataset::{DataGroup, Dataset, TokenColumn};
use super::values::Values;
use crate::column_types::cast_exactly;
use crate::error::{Error, InFile, Result};
use crate::kernels::columns::{MODEL_INPUTS, list_type};
use crate::parquet_io::{ParquetFile, RowGroupDecoder};
use crate::runtime::wait;
use crate::shards::checks::fetch_columns;

/// The pages of each leaf that is still to be decoded.
type Pages = BTreeMap<usize, Box<dyn PageReader>>;

const ROWS_A_STEP: usize = 1024;

#[derive(Default)]
pub(super) struct Block {
    /// Where each row starts among the tokens, and where the last ends.
    offsets: Vec<usize>,
    /// As the data set lists them.
    pub tokens: Vec<Values>,
    pub others: Vec<ArrayRef>,
    /// Each row without its padding. Empty unless asked for.
    attended: Vec<Range<usize>>,
}

/// The top-level columns of a file that the data set loads.
fn wanted_roots(dataset: &Dataset, fields: &Fields) -> Result<Vec<usize>> {
    let tokens = dataset.token_columns.iter().map(|column| column.name);
    let others = dataset
        .other_columns
        .iter()
        .map(|column| column.name.as_str());
    let mut roots = Vec::new();
    for name in tokens.chain(others) {
        match fields.find(name) {
            Some((root, _)) => roots.push(root),
            None if MODEL_INPUTS[1..].contains(&name) && dataset.run.is_none() => {}
            None => {
                return Err(Error::data(format!(
                    "the column {name:?}, which the first file has, is missing; choose the columns to load"
                )));
            }
        }
    }
    Ok(roots)
}

impl Block {
    /// It blocks.
    pub fn read(dataset: &Dataset, group: &DataGroup, find_padding: bool) -> Result<Self> {
        let file = wait(dataset.open_file(group))?;
        let mut block = Self::decode(dataset, &file, group).in_file(file.location())?;
        if find_padding {
            block.find_padding();
        }
        Ok(block)
    }

    fn decode(dataset: &Dataset, file: &ParquetFile, group: &DataGroup) -> Result<Self> {
        let fields = file.fields()?;
        let roots = wanted_roots(dataset, &fields)?;
        let mut pages = wait(fetch_columns(file, group.index, file.leaves_of(&roots)))?;
        let mut block = Self {
            tokens: dataset
                .token_columns
                .iter()
                .map(|_| Values::default())
                .collect(),
            ..Self::default()
        };
        // A run's model inputs are read straight from their pages, and all else through Arrow.
        let own_pages = if dataset.run.is_some() {
            MODEL_INPUTS.len()
        } else {
            0
        };
        for (column, root) in roots[..own_pages].iter().enumerate() {
            let leaf = file
                .leaves_of(&[*root])
                .pop()
                .and_then(|leaf| pages.remove(&leaf));
            let leaf =
                leaf.ok_or_else(|| Error::data("the file is damaged: a column has no pages"))?;
            block.tokens[column] =
                Values::from_pages(leaf, (column == 0).then_some(&mut block.offsets))?;
        }
        if !pages.is_empty() {
            block.read_arrays(dataset, file, group, pages, own_pages)?;
        }
        let tokens = block.tokens[0].len();
        block.offsets.push(tokens);
        // A foreign file may hold ids alone.
        for (values, usual) in block.tokens[1..]
            .iter_mut()
            .zip([1, 0])
            .filter(|(values, _)| own_pages == 0 && values.len() == 0)
        {
            values.repeat(usual, tokens);
        }
        let is_aligned = block
            .tokens
            .iter()
            .zip(&dataset.token_columns)
            .all(|(values, column)| values.len() == tokens * column.width);
        if !is_aligned || block.offsets.len() as u64 != group.rows + 1 || !block.offsets.is_sorted()
        {
            return Err(Error::data(
                "the file is damaged: its columns differ in length",
            ));
        }
        Ok(block)
    }

    pub fn stored(&self, row: usize) -> Range<usize> {
        self.offsets[row]..self.offsets[row + 1]
    }

    pub fn attended(&self, row: usize) -> Range<usize> {
        self.attended[row].clone()
    }

    fn find_padding(&mut self) {
        let mut mask = Vec::new();
        for row in 0..self.offsets.len() - 1 {
            mask.clear();
            mask.resize(self.stored(row).len(), 0);
            self.tokens[1]
                .starting_at(self.offsets[row])
                .write(0, &mut mask);
            let first = mask.iter().position(|&value| value != 0);
            let last = mask.iter().rposition(|&value| value != 0);
            self.attended.push(
                self.offsets[row] + first.unwrap_or(0)
                    ..self.offsets[row] + last.map_or(0, |last| last + 1),
            );
        }
    }

    /// Reads, through Arrow, the token columns from `first` on and the other columns.
    fn read_arrays(
        &mut self,
        dataset: &Dataset,
        file: &ParquetFile,
        group: &DataGroup,
        pages: Pages,
        first: usize,
    ) -> Result<()> {
        let fields = file.fields()?;
        let mut decoder = RowGroupDecoder::new(
            file,
            group.index,
            file.descriptor(),
            &fields,
            pages,
            ROWS_A_STEP,
        )?;
        let mut batches = Vec::new();
        let mut row = 0;
        let rows_before: u64 = file.rows_by_group().take(group.index).sum();
        while let Some(batch) = decoder.next_batch()? {
            for (at, column) in dataset.token_columns.iter().enumerate().skip(first) {
                self.append(at, column, &batch, row, rows_before)?;
            }
            row += batch.num_rows();
            let others = dataset.other_columns.iter();
            batches.push(Vec::from_iter(
                others.filter_map(|column| batch.column_by_name(&column.name).cloned()),
            ));
        }
        for (at, column) in dataset.other_columns.iter().enumerate() {
            let pieces: Vec<&dyn Array> =
                batches.iter().map(|arrays| arrays[at].as_ref()).collect();
            let array = concat(&pieces)?;
            self.others.push(match &column.common_type {
                Some(common) => {
                    cast_exactly(&array, common).map_err(|error| error.prefixed(&column.name))?
                }
                None => array,
            });
        }
        Ok(())
    }

    fn append(
        &mut self,
        at: usize,
        column: &TokenColumn,
        batch: &RecordBatch,
        first_row: usize,
        rows_before: u64,
    ) -> Result<()> {
        let Some(array) = batch.column_by_name(column.name) else {
            return Ok(());
        };
        let item = if column.width == 1 {
            DataType::Int32
        } else {
            list_type(DataType::Int32)
        };
        let lists = cast_exactly(array, &list_type(item));
        let lists = lists.map_err(|error| {
            Error::data(format!(
                "{} must hold 32-bit integers: {error}",
                column.name
            ))
        })?;
        let lists = lists.as_list::<i32>();
        let pairs = lists.values().as_list_opt::<i32>();
        let values = pairs
            .map_or(lists.values(), |pairs| pairs.values())
            .as_primitive::<Int32Type>();
        let position = |offset: i32| {
            pairs.map_or(offset, |pairs| pairs.value_offsets()[offset as usize]) as usize
        };
        for (row, bounds) in lists.value_offsets().windows(2).enumerate() {
            let range = position(bounds[0])..position(bounds[1]);
            let start = self.tokens[at].len();
            let fault = |cause: &str| {
                Err(Error::data(format!("{} {cause}", column.name))
                    .at_row(rows_before + (first_row + row) as u64))
            };
            let has_nulls = values
                .nulls()
                .is_some_and(|nulls| range.clone().any(|at| nulls.is_null(at)));
            if lists.is_null(row) || (has_nulls && at < MODEL_INPUTS.len()) {
                return fault("holds a null");
            }
            if at == 0 {
                self.offsets.push(start);
            } else {
                let end = self
                    .offsets
                    .get(first_row + row + 1)
                    .copied()
                    .unwrap_or(self.tokens[0].len());
                if start + range.len() != end * column.width {
                    return fault(
                        "is not as long as input_ids; if it has no value a token, leave it out of the columns to load",
                    );
                }
            }
            let row_values = &values.values()[range.clone()];
            match row_values {
                _ if has_nulls => self.tokens[at].extend(range.map(|at| {
                    if values.is_null(at) {
                        column.filler
                    } else {
                        values.value(at)
                    }
                })),
                [first, ..] if row_values.iter().all(|value| value == first) => {
                    self.tokens[at].repeat(*first, row_values.len())
                }
                _ => self.tokens[at].extend(row_values.iter().copied()),
            }
        }
        Ok(())
    }
}
