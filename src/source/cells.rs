//! The values of text files, on their way into typed Arrow columns.

use std::borrow::Cow;

use arrow_schema::DataType;

use crate::error::{Error, Result};
use crate::kernels::column_types::common_type;
use crate::kernels::columns::list_type;
use crate::source::batch::{InputBatch, Place, Remark, UnreadableRow};
use crate::source::column_builder::array_of;
use crate::source::columns::{Origin, constant};
use crate::source::json_values::JsonList;
use crate::source::reader::Warning;
use crate::source::reading::Reading;

pub(super) enum Cell<'a> {
    Null,
    Text(Cow<'a, str>),
    Integer(i64),
    Float(f64),
    Boolean(bool),
    List(JsonList<'a>),
}

pub(super) fn as_text(bytes: &[u8]) -> Result<&str> {
    crate::kernels::text::utf8(bytes).map_err(|error| {
        Error::data(format!(
            "{}; name the file's encoding, as in ⟦encoding=windows-1252⟧",
            error.cause()
        ))
    })
}

/// The integer that prints as exactly this text, so that `007` and `+1` stay text.
pub(super) fn exact_integer(text: &str) -> Option<i64> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    text.parse()
        .ok()
        .filter(|_| text == "0" || !digits.starts_with(['0', '+']))
}

impl Cell<'_> {
    /// Values of mixed types are kept as text.
    pub fn widen(&self, so_far: &DataType) -> DataType {
        let own = match self {
            Self::Null => DataType::Null,
            Self::Text(_) => DataType::Utf8,
            Self::Integer(_) => DataType::Int64,
            Self::Float(_) => DataType::Float64,
            Self::Boolean(_) => DataType::Boolean,
            Self::List(items) => list_type(
                items
                    .iter()
                    .fold(DataType::Null, |so_far, item| item.widen(&so_far)),
            ),
        };
        common_type(so_far, &own).unwrap_or(DataType::Utf8)
    }

    pub fn fits(&self, data_type: &DataType) -> bool {
        match (self, data_type) {
            (Self::List(items), DataType::List(item)) => {
                items.iter().all(|cell| cell.fits(item.data_type()))
            }
            (Self::Null, _)
            | (Self::Text(_), DataType::Utf8)
            | (Self::Boolean(_), DataType::Boolean) => true,
            (Self::Integer(_), DataType::Int64) | (Self::Float(_), DataType::Float64) => true,
            (Self::Integer(value), DataType::Float64) => {
                value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS
            }
            _ => false,
        }
    }
}

/// A column that showed only nulls may still hold anything, which text can.
pub(crate) fn settle_type(inferred: &DataType) -> DataType {
    match inferred {
        DataType::Null => DataType::Utf8,
        DataType::List(item) => list_type(settle_type(item.data_type())),
        other => other.clone(),
    }
}

/// The row is not at fault, so this is no error that skipping bad rows passes over.
pub(super) fn type_mismatch(column: &str, data_type: &DataType) -> Error {
    Error::data(
        format!(
            "the column {column:?} was {data_type} in the first rows, which cannot hold this value exactly; keep all such columns as text with ⟦all_varchar=true⟧, or in a job state its type with ⟦types⟧"
        ),
    )
    .unskippable()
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
                lone_surrogates: 0,
            }),
        }
    }

    /// For the row that has just been added.
    pub fn note_lone_surrogates(&mut self, place: Place, count: u32) {
        if count > 0 {
            self.remarks.push(Remark {
                before_row: place.row + 1,
                blank_lines: 0,
                lone_surrogates: count,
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
            let mut numbers = 0;
            let mut others = 0;
            let mut first_text = None;
            for cell in cells {
                match cell {
                    Cell::Null => {}
                    Cell::Float(value) if value.is_nan() => {}
                    Cell::Integer(_) | Cell::Float(_) => numbers += 1,
                    Cell::Text(text) if is_number(text) => numbers += 1,
                    _ => others += 1,
                }
                if let Cell::Text(text) = cell {
                    first_text.get_or_insert(text);
                }
            }
            // Labels are judged by all of their values.
            let is_inferred = !wanted.stays_text(&reading.options) && !wanted.is_label();
            if let Some(text) = first_text.filter(|_| numbers >= others && is_inferred) {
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
        let type_of = |cells: &Vec<Cell>| {
            cells
                .iter()
                .fold(DataType::Null, |so_far, cell| cell.widen(&so_far))
        };
        self.columns.iter().map(type_of).collect()
    }

    pub fn into_batch(self, origins: &[Origin<usize>], types: &[DataType]) -> Result<InputBatch> {
        let mut columns = Vec::new();
        for (at, cells) in self.columns.into_iter().enumerate() {
            columns.push(match &origins[at] {
                Origin::Partition(value) => constant(value.as_deref(), self.places.len()),
                Origin::Column(_) => array_of(cells, &types[at])?,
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
