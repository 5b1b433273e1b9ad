//! The token columns of one text of a row group's rows.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::columns::TokenColumn;
use super::values::{Attended, CompactValues};
use crate::error::{Error, Result};
use crate::kernels::column_types::cast_exactly;
use crate::kernels::columns::{MODEL_INPUTS, list_type};

pub(super) const IDS: usize = 0;
pub(super) const ATTENTION: usize = 1;

pub(super) struct StoredText {
    /// Where each row starts among the tokens and, once all are read, where the last ends.
    pub offsets: Vec<usize>,
    /// As the data set lists them.
    pub columns: Vec<CompactValues>,
    /// Each row without its padding.
    attended: Vec<Range<usize>>,
    has_plain_mask: bool,
}

/// Where a batch of Arrow rows starts.
#[derive(Clone, Copy)]
pub(super) struct FirstRow {
    pub in_group: usize,
    pub in_file: u64,
}

impl StoredText {
    pub fn new(columns: &[TokenColumn]) -> Self {
        Self {
            offsets: Vec::new(),
            columns: columns.iter().map(|_| CompactValues::default()).collect(),
            attended: Vec::new(),
            has_plain_mask: false,
        }
    }

    /// Called once all `rows` are read. A foreign file may hold ids alone.
    pub fn finish(&mut self, columns: &[TokenColumn], rows: u64, is_foreign: bool) -> Result<()> {
        let tokens = self.columns[IDS].len();
        self.offsets.push(tokens);
        for (values, usual) in self.columns[ATTENTION..].iter_mut().zip([1, 0]) {
            if is_foreign && values.len() == 0 {
                values.repeat(usual, tokens);
            }
        }
        let is_aligned = self
            .columns
            .iter()
            .zip(columns)
            .all(|(values, column)| values.len() == tokens * column.width);
        if !is_aligned || self.offsets.len() as u64 != rows + 1 || !self.offsets.is_sorted() {
            return Err(Error::data(
                "the file is damaged: its columns differ in length",
            ));
        }
        self.find_padding();
        Ok(())
    }

    pub fn stored(&self, row: usize) -> Range<usize> {
        self.offsets[row]..self.offsets[row + 1]
    }

    pub fn attended(&self, row: usize) -> Range<usize> {
        self.attended[row].clone()
    }

    /// A copy of these rows alone.
    pub fn select(&self, rows: &[usize], columns: &[TokenColumn]) -> Self {
        let mut chosen = Self::new(columns);
        chosen.has_plain_mask = self.has_plain_mask;
        let mut row_values = Vec::new();
        for &row in rows {
            let stored = self.stored(row);
            let start = chosen.columns[IDS].len();
            chosen.offsets.push(start);
            let moved = |token: usize| token - stored.start + start;
            let attended = self.attended(row);
            chosen
                .attended
                .push(moved(attended.start)..moved(attended.end));
            for (at, TokenColumn { width, .. }) in columns.iter().enumerate() {
                self.columns[at].copy(stored.start * width..stored.end * width, &mut row_values);
                chosen.columns[at].push_row(&row_values);
            }
        }
        chosen.offsets.push(chosen.columns[IDS].len());
        chosen
    }

    fn find_padding(&mut self) {
        let mut has_plain_mask = true;
        self.attended.reserve_exact(self.offsets.len() - 1);
        for &[start, end] in self.offsets.array_windows() {
            let Attended { tokens, ones } = self.columns[ATTENTION]
                .starting_at(start)
                .attended(end - start);
            has_plain_mask &= ones == tokens.len();
            self.attended.push(start + tokens.start..start + tokens.end);
        }
        self.has_plain_mask = has_plain_mask;
    }

    /// Whether the mask is 1 in just the [attended](Self::attended) tokens, so that it need not be read.
    pub fn has_plain_mask(&self) -> bool {
        self.has_plain_mask
    }

    /// Appends Arrow lists to the column of index `at`. The ids of these rows must have been read.
    pub fn append(
        &mut self,
        at: usize,
        column: &TokenColumn,
        array: &ArrayRef,
        first_row: FirstRow,
    ) -> Result<()> {
        let item = if column.width == 1 {
            DataType::Int32
        } else {
            list_type(DataType::Int32)
        };
        let lists = cast_exactly(array, &list_type(item)).map_err(|error| {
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
            let start = self.columns[at].len();
            let fault = |cause: &str| {
                Err(Error::data(format!("{} {cause}", column.name))
                    .at_row(first_row.in_file + row as u64))
            };
            let has_nulls = values
                .nulls()
                .is_some_and(|nulls| range.clone().any(|at| nulls.is_null(at)));
            if lists.is_null(row) || (has_nulls && at < MODEL_INPUTS.len()) {
                return fault("holds a null");
            }
            if at == IDS {
                self.offsets.push(start);
            } else {
                let next_start = self.offsets.get(first_row.in_group + row + 1).copied();
                let end = next_start.unwrap_or(self.columns[IDS].len());
                if start + range.len() != end * column.width {
                    return fault(
                        "is not as long as input_ids; if it has no value a token, leave it out of the columns to load",
                    );
                }
            }
            let or_filler = |at| {
                if values.is_null(at) {
                    column.filler
                } else {
                    values.value(at)
                }
            };
            if has_nulls {
                self.columns[at].push_row(&Vec::from_iter(range.map(or_filler)));
            } else {
                self.columns[at].push_row(&values.values()[range]);
            }
        }
        Ok(())
    }
}
