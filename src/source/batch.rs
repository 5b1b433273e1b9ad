//! Rows as they come from a file.

use arrow_array::{ArrayRef, BooleanArray};
use arrow_select::filter::filter;

use crate::error::{Error, Result};
use crate::kernels::column_types::value_bytes;

/// About how much text a batch holds.
pub(super) const BATCH_BYTES: usize = 1 << 20;
/// About how many rows it holds, when they are short.
pub(super) const BATCH_ROWS: usize = 1 << 12;
/// What a row costs on its way besides its text.
const BYTES_A_ROW: usize = 64;

/// Where a row stands, counted from the start of its batch.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub row: u32,
    pub line: u32,
}

impl Place {
    /// The places of a batch's rows, in an input without lines.
    pub(super) fn of_rows(rows: usize) -> Vec<Self> {
        (0..rows as u32).map(|row| Self { row, line: 0 }).collect()
    }
}

/// Oddities for the summary to count. They have a place between two rows, so that exactly one shard counts them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Remark {
    pub before_row: u32,
    pub blank_lines: u32,
    /// How many rows gave none, since they had no item to give a row of its own.
    pub empty_lists: u32,
    /// How many halves of surrogate pairs were replaced in the row before it.
    pub lone_surrogates: u32,
}

pub(crate) struct UnreadableRow {
    pub place: Place,
    pub error: Error,
}

/// In a stretch of a divided text file, rows count from the start of the stretch, and
/// [`InputSet::rows_before`](super::InputSet::rows_before) gives the rest. Elsewhere they count from the
/// start of the file.
#[derive(Default)]
pub(crate) struct InputBatch {
    /// One for each wanted column.
    pub columns: Vec<ArrayRef>,
    /// One for each row of the columns.
    pub places: Vec<Place>,
    /// In order. These rows are not in the columns.
    pub unreadable: Vec<UnreadableRow>,
    /// In order.
    pub remarks: Vec<Remark>,
    /// The format itself says that its lists are words.
    pub has_split_words: bool,
    pub first_row: u64,
    /// From 1. `None` in a file without lines.
    pub first_line: Option<u64>,
    /// How much of the part has been read.
    pub fraction: f64,
}

impl InputBatch {
    /// A row's index, from 0.
    pub fn number(&self, place: Place) -> u64 {
        self.first_row + u64::from(place.row)
    }

    /// Makes an error name its row.
    pub fn locate(&self, error: Error, place: Place) -> Error {
        let error = error.at_row(self.number(place));
        match self.first_line {
            Some(first_line) => error.at_line(first_line + u64::from(place.line)),
            None => error,
        }
    }

    /// Drops the other rows of the columns.
    pub fn retain(&mut self, wanted: &BooleanArray) -> Result<()> {
        if !wanted.has_false() {
            return Ok(());
        }
        for column in &mut self.columns {
            *column = filter(column, wanted)?;
        }
        let places = wanted.values().set_indices().map(|row| self.places[row]);
        self.places = places.collect();
        Ok(())
    }

    /// Makes each row that fails the check unreadable. The check gets the row's index in the columns.
    pub(super) fn set_aside(&mut self, check: impl Fn(&Self, usize) -> Result<()>) -> Result<()> {
        let mut passes = vec![true; self.places.len()];
        for (row, passes) in passes.iter_mut().enumerate() {
            if let Err(error) = check(self, row) {
                let place = self.places[row];
                self.unreadable.push(UnreadableRow { place, error });
                *passes = false;
            }
        }
        self.unreadable.sort_by_key(|bad| bad.place.row);
        self.retain(&passes.into())
    }

    /// About how much memory the batch, or what is made of it, takes.
    pub fn bytes(&self) -> usize {
        let columns = self.columns.iter();
        let values: usize = columns
            .map(|column| value_bytes(column, 0..column.len()))
            .sum();
        values + BYTES_A_ROW * (self.places.len() + self.unreadable.len())
    }
}
