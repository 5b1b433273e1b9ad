//! One row group, decoded.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use arrow_select::concat::concat;

use super::dataset::{Dataset, Group, TokenColumn};
use super::values::Values;
use crate::error::{Error, InFile, Result};
use crate::kernels::columns::{MODEL_INPUTS, list_type};
use crate::shards::parquet_file::ParquetFile;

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

impl Block {
    pub fn read(dataset: &Dataset, group: &Group, find_padding: bool) -> Result<Self> {
        let file = dataset.open_file(group)?;
        let mut block = Self {
            tokens: dataset
                .token_columns
                .iter()
                .map(|_| Values::default())
                .collect(),
            ..Self::default()
        };
        let own_pages = if dataset.run.is_some() {
            MODEL_INPUTS.len()
        } else {
            0
        };
        block
            .read_own_pages(&file, group, own_pages)
            .and_then(|()| block.read_arrays(dataset, &file, group, own_pages))
            .in_file(&file.location)?;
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
            return Err(
                Error::data("the file is damaged: its columns differ in length")
                    .in_file(&file.location),
            );
        }
        if find_padding {
            block.find_padding();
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
            self.tokens[1].append_to(self.stored(row), &mut mask);
            let (first, last) = (
                mask.iter().position(|&value| value != 0),
                mask.iter().rposition(|&value| value != 0),
            );
            self.attended.push(
                self.offsets[row] + first.unwrap_or(0)
                    ..self.offsets[row] + last.map_or(0, |last| last + 1),
            );
        }
    }

    fn read_own_pages(&mut self, file: &ParquetFile, group: &Group, columns: usize) -> Result<()> {
        let (source, fields) = (file.row_group(group.index), file.fields()?);
        source.failure.guard(|| {
            let leaf = |name| {
                fields
                    .find(name)
                    .and_then(|(root, _)| file.leaves_of(root).next())
                    .ok_or_else(|| Error::data(format!("{name} is missing")))
            };
            // All are opened first, so that a store sends them at once.
            let readers = MODEL_INPUTS[..columns]
                .iter()
                .map(|name| Ok(source.pages(leaf(name)?)?))
                .collect::<Result<Vec<_>>>()?;
            for (column, pages) in readers.into_iter().enumerate() {
                self.tokens[column] =
                    Values::from_pages(pages, (column == 0).then_some(&mut self.offsets))?;
            }
            Ok(())
        })
    }

    /// Reads, through Arrow, the token columns from `first` on and the other columns.
    fn read_arrays(
        &mut self,
        dataset: &Dataset,
        file: &ParquetFile,
        group: &Group,
        first: usize,
    ) -> Result<()> {
        let fields = file.fields()?;
        let names = dataset.token_columns[first..]
            .iter()
            .map(|column| column.name)
            .chain(dataset.other_columns.iter().map(String::as_str));
        let mut roots = Vec::new();
        for name in names {
            match fields.find(name) {
                Some((root, _)) => roots.push(root),
                None if MODEL_INPUTS[1..].contains(&name) => {}
                None => {
                    return Err(Error::data(format!(
                        "the column {name:?}, which the first file has, is missing; choose the columns to load"
                    )));
                }
            }
        }
        if roots.is_empty() {
            return Ok(());
        }
        let mut batches =
            file.row_group(group.index)
                .batches(file.descriptor(), &fields, &roots, ROWS_A_STEP)?;
        let (mut others, mut row) = (vec![Vec::new(); dataset.other_columns.len()], 0);
        let rows_before: u64 = file.rows_by_group().take(group.index).sum();
        while let Some(batch) = batches.next()? {
            for (at, column) in dataset.token_columns.iter().enumerate().skip(first) {
                self.append(at, column, &batch, row, rows_before)?;
            }
            others
                .iter_mut()
                .zip(&dataset.other_columns)
                .for_each(|(arrays, name)| arrays.extend(batch.column_by_name(name).cloned()));
            row += batch.num_rows();
        }
        self.others = others
            .iter()
            .map(|arrays| concat(&Vec::from_iter(arrays.iter().map(AsRef::as_ref))))
            .collect::<Result<_, _>>()?;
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
        let lists = cast_with_options(
            array,
            &list_type(item),
            &CastOptions {
                safe: false,
                ..CastOptions::default()
            },
        );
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
            let (range, start) = (
                position(bounds[0])..position(bounds[1]),
                self.tokens[at].len(),
            );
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
