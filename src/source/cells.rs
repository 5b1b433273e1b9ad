//! The values of text files, on their way into typed Arrow columns.

use arrow_schema::DataType;

use crate::error::{Error, Result};
use crate::source::batch::{InputBatch, Place, Remark, UnreadableRow};
use crate::source::columns::{ColumnOrigin, constant};
use crate::source::reader::Warning;
use crate::source::reading::Reading;
pub(super) use crate::source::types::Cell;
use crate::source::types::{Evidence, array_of, kept_type, text_among_numbers};

pub(super) fn as_text(bytes: &[u8]) -> Result<&str> {
    crate::kernels::text::utf8(bytes).map_err(|error| {
        Error::data(format!(
            "{}; name the file's encoding, as in ⟦encoding=windows-1252⟧",
            error.cause()
        ))
    })
}

/// Gathers the rows of one batch.
pub(super) struct Rows<'a> {
    columns: Vec<Vec<Cell<'a>>>,
    places: Vec<Place>,
    unreadable: Vec<UnreadableRow>,
    remarks: Vec<Remark>,
}

impl<'a> Rows<'a> {
    pub fn new(columns: usize) -> Self {
        Self {
            columns: (0..columns).map(|_| Vec::new()).collect(),
            places: Vec::new(),
            unreadable: Vec::new(),
            remarks: Vec::new(),
        }
    }

    /// Adds a row, whose cell in each column `cell` makes. If one fails, the row is unreadable.
    pub fn push(&mut self, place: Place, mut cell: impl FnMut(usize) -> Result<Cell<'a>>) {
        for at in 0..self.columns.len() {
            match cell(at) {
                Ok(cell) => self.columns[at].push(cell),
                Err(error) => return self.push_unreadable(place, error),
            }
        }
        self.places.push(place);
    }

    pub fn push_unreadable(&mut self, place: Place, error: Error) {
        for column in &mut self.columns {
            column.truncate(self.places.len());
        }
        self.unreadable.push(UnreadableRow { place, error });
    }

    pub fn note_blank_line(&mut self, place: Place) {
        let last_bad = self.unreadable.last().map(|bad| &bad.place);
        let is_past = |remark: &Remark, row: Option<&Place>| {
            row.is_none_or(|row| row.row < remark.before_row)
        };
        match self.remarks.last_mut() {
            Some(last)
                if last.lone_surrogates == 0
                    && is_past(last, self.places.last())
                    && is_past(last, last_bad) =>
            {
                last.blank_lines += 1;
            }
            _ => self.remarks.push(Remark {
                before_row: place.row,
                blank_lines: 1,
                ..Remark::default()
            }),
        }
    }

    /// For the row that has just been added.
    pub fn note_lone_surrogates(&mut self, place: Place, count: u32) {
        if count > 0 {
            self.remarks.push(Remark {
                before_row: place.row + 1,
                lone_surrogates: count,
                ..Remark::default()
            });
        }
    }

    /// A warning for each column that is mostly numbers and becomes text. `is_number` judges a text.
    pub fn numbers_kept_as_text(
        &self,
        reading: &Reading,
        is_number: fn(&str) -> bool,
    ) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for (cells, wanted) in self.columns.iter().zip(&reading.wanted) {
            // Labels are judged by all of their values, and a table computes with such numbers.
            let is_kept =
                !wanted.stays_text(&reading.options) && !wanted.is_label() && !reading.is_table;
            if is_kept && let Some(text) = text_among_numbers(cells, is_number) {
                let name = &wanted.name;
                let value: String = text.chars().take(40).collect();
                let text = format!(
                    "the column {name:?} holds numbers, and stays text because of the value {value:?}; \
                     state its type with ⟦types⟧"
                );
                warnings.push(Warning::new(&format!("numbers in {name}"), text));
            }
        }
        warnings
    }

    pub fn inferred_types(&self) -> Vec<DataType> {
        self.columns.iter().map(|cells| kept_type(cells)).collect()
    }

    /// What each column's values may stand for. Only a table asks that.
    pub fn evidence(&self, reading: &Reading) -> Vec<Evidence> {
        let columns = self.columns.iter().filter(|_| reading.is_table);
        columns.map(|cells| Evidence::of(cells)).collect()
    }

    pub fn into_batch(
        self,
        origins: &[ColumnOrigin<usize>],
        types: &[DataType],
    ) -> Result<InputBatch> {
        let mut columns = Vec::new();
        for (at, cells) in self.columns.into_iter().enumerate() {
            columns.push(match &origins[at] {
                ColumnOrigin::Partition(value) => constant(value.as_deref(), self.places.len()),
                ColumnOrigin::Absent => constant(None, self.places.len()),
                ColumnOrigin::Column(_) => array_of(cells, &types[at])?,
            });
        }
        Ok(InputBatch {
            columns,
            places: self.places,
            unreadable: self.unreadable,
            remarks: self.remarks,
            ..InputBatch::default()
        })
    }
}
