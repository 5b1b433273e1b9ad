//! The header and the types of a table that holds all of its values as text, as CSV does.

use std::borrow::Cow;

use arrow_schema::DataType;

use super::batch::InputBatch;
use super::cells::{Cell, Rows};
use super::columns::{ColumnOrigin, Wanted, resolve, same_name};
use super::options::DEFAULT_COLUMN;
use super::reader::{Description, Warning};
use super::reading::{Reading, Selection};
use super::types::{exact_integer, is_number, settle_type, type_mismatch};
use crate::error::{Error, Result};

/// How many lines of titles and notes may stand above the header.
pub(super) const MOST_TITLE_LINES: usize = 30;

/// Which of a table's first lines that are not blank names the text's column, with only titles above it.
pub(super) fn find_header(lines: &[&[String]], reading: &Reading) -> Option<usize> {
    let filled = |line: &[String]| line.iter().filter(|cell| !cell.trim().is_empty()).count();
    // A title has fewer cells than the header, so a row of data is never taken for one.
    let is_header = |&at: &usize| {
        lines[at]
            .iter()
            .any(|cell| same_name(cell, &reading.header_name))
            && lines[..at]
                .iter()
                .all(|above| filled(above) < filled(lines[at]))
    };
    (0..lines.len())
        .find(is_header)
        .filter(|_| reading.options.header)
}

pub(super) fn title_warning(file: &str, title_lines: usize) -> Option<Warning> {
    let text = format!("{title_lines} line(s) above the header were taken for a title");
    (title_lines > 0).then(|| Warning::new(file, text))
}

pub(super) fn repeated_header() -> Error {
    Error::data("the row repeats the header; remove it")
}

/// The names of a table without a header.
pub(super) fn numbered_names(columns: usize) -> Vec<String> {
    (0..columns).map(|at| format!("column{at}")).collect()
}

/// Without a header, a column may be named by its number alone, and an only column is the text.
fn by_position(wanted: &Wanted, names: &[String]) -> Wanted {
    let name = match names {
        _ if wanted.name.parse::<usize>().is_ok() => format!("column{}", wanted.name),
        [only] if wanted.name == DEFAULT_COLUMN => only.clone(),
        _ => wanted.name.clone(),
    };
    wanted.renamed(&name)
}

/// The wanted columns of such a table.
pub(super) struct UntypedColumns {
    wanted: Vec<Wanted>,
    origins: Vec<ColumnOrigin<usize>>,
    /// `Null` while they are being inferred.
    types: Vec<DataType>,
}

impl UntypedColumns {
    /// `names` are those of all the table's columns.
    pub fn find(file: &str, names: &[String], reading: &Reading) -> Result<Self> {
        let find = |wanted: &Wanted| match reading.options.header {
            true => resolve(file, names, wanted),
            false => resolve(file, names, &by_position(wanted, names)),
        };
        let origins = reading.wanted.iter().map(find).collect::<Result<_>>()?;
        Ok(Self::new(origins, reading))
    }

    /// A file with nothing in it has whatever columns are wanted.
    pub fn of_nothing(reading: &Reading) -> Self {
        Self::new(
            (0..reading.wanted.len())
                .map(ColumnOrigin::Column)
                .collect(),
            reading,
        )
    }

    fn new(origins: Vec<ColumnOrigin<usize>>, reading: &Reading) -> Self {
        let stated_type = |wanted: &Wanted| match wanted.stays_text(&reading.options) {
            true => DataType::Utf8,
            false => DataType::Null,
        };
        Self {
            wanted: reading.wanted.clone(),
            origins,
            types: reading.wanted.iter().map(stated_type).collect(),
        }
    }

    pub fn select(&self, selection: &Selection) -> Self {
        Self {
            wanted: selection.reading.wanted.clone(),
            origins: selection.pick(&self.origins),
            types: selection.types(&self.types),
        }
    }

    pub fn wanted(&self, at: usize) -> &Wanted {
        &self.wanted[at]
    }

    pub fn no_rows<'a>(&self) -> Rows<'a> {
        Rows::new(self.wanted.len())
    }

    /// Which of the table's columns the wanted column `at` is, unless its value is in the file's path.
    pub fn source_of(&self, at: usize) -> Option<usize> {
        self.origins[at].column().copied()
    }

    /// Only whole numbers are inferred, since any other value might not print as it was written.
    #[inline]
    pub fn cell<'a>(&self, at: usize, text: Cow<'a, str>) -> Result<Cell<'a>> {
        match &self.types[at] {
            DataType::Utf8 => Ok(Cell::Text(text)),
            _ if text.is_empty() => Ok(Cell::Null),
            DataType::Null => Ok(exact_integer(&text).map_or(Cell::Text(text), Cell::Integer)),
            integer => exact_integer(&text)
                .map(Cell::Integer)
                .ok_or_else(|| type_mismatch(&self.wanted[at].name, integer)),
        }
    }

    /// Settles the types by the rows of the sample, and describes them.
    pub fn infer(&mut self, sample: &Rows, reading: &Reading) -> Description {
        let types = sample.inferred_types();
        // Labels are judged by all of their values, so a later row may hold any text.
        let read_as = |(wanted, inferred): (&Wanted, &DataType)| match wanted.is_label() {
            true => DataType::Utf8,
            false => settle_type(inferred),
        };
        self.types = self.wanted.iter().zip(&types).map(read_as).collect();
        Description {
            types,
            evidence: sample.evidence(reading),
            warnings: sample.numbers_kept_as_text(reading, is_number),
            lacks_types: true,
            ..Description::default()
        }
    }

    pub fn batch_of(&self, rows: Rows) -> Result<InputBatch> {
        rows.into_batch(&self.origins, &self.types)
    }
}
