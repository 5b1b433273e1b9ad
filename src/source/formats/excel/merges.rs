//! Cells that are merged over several rows, as one label beside several texts is. Each of those rows gets the value.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::iter::Peekable;

use calamine::Dimensions;
use quick_xml::events::Event;
use zip::ZipArchive;

use super::open_document::{
    CELL, COLUMNS_REPEATED, COVERED_CELL, ROW, ROWS_REPEATED, SHEET, count, visit_content,
};
use super::rows::SheetRow;
use super::shown::Shown;
use crate::error::Result;

/// The first column of a merged range. The others stay empty, since a column is one field of a row.
pub(super) struct Merge {
    column: usize,
    first_row: u64,
    last_row: u64,
}

impl From<Dimensions> for Merge {
    fn from(Dimensions { start, end }: Dimensions) -> Self {
        Self {
            column: start.1 as usize,
            first_row: start.0.into(),
            last_row: end.0.into(),
        }
    }
}

/// `calamine` gives the merges of all other formats. `sheet` counts from 0.
pub(super) fn of_open_document(
    archive: &mut ZipArchive<impl Read + Seek>,
    sheet: usize,
) -> Result<Vec<Merge>> {
    let mut merges = Vec::new();
    let mut sheets_begun = 0;
    let mut row = 0;
    let mut next_row = 0;
    let mut column = 0;
    visit_content(archive, |event| {
        let (Event::Start(element) | Event::Empty(element)) = event else {
            return Ok(());
        };
        match element.name().as_ref() {
            SHEET => sheets_begun += 1,
            _ if sheets_begun != sheet + 1 => {}
            ROW => {
                row = next_row;
                next_row += count(element, ROWS_REPEATED);
                column = 0;
            }
            CELL | COVERED_CELL => {
                if let rows @ 2.. = count(element, "table:number-rows-spanned") {
                    merges.push(Merge {
                        column,
                        first_row: row,
                        last_row: row + rows - 1,
                    });
                }
                column += count(element, COLUMNS_REPEATED) as usize;
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(merges)
}

struct MergedValue {
    shown: Shown,
    last_row: u64,
}

/// Follows the rows of a sheet downwards.
pub(super) struct MergeFiller {
    /// In the order of their first rows.
    below: Peekable<std::vec::IntoIter<Merge>>,
    /// The merges that have begun, by their columns.
    begun: BTreeMap<usize, MergedValue>,
}

impl MergeFiller {
    /// A merge that starts above `first_row` belongs to a title or to the header.
    pub fn new(mut merges: Vec<Merge>, first_row: u32) -> Self {
        merges.retain(|merge| merge.first_row >= first_row.into());
        merges.sort_by_key(|merge| merge.first_row);
        Self {
            below: merges.into_iter().peekable(),
            begun: BTreeMap::new(),
        }
    }

    /// A row without a value of its own stays blank, since it only makes the row above it taller.
    pub fn fill(&mut self, mut row: SheetRow) -> Result<SheetRow> {
        let index = u64::from(row.index);
        self.begun.retain(|_, value| value.last_row >= index);
        if !row.is_blank() {
            for (&column, value) in &self.begun {
                row.set(column, value.shown.clone())?;
            }
        }
        while let Some(merge) = self.below.next_if(|merge| merge.first_row <= index) {
            if let Some(shown) = row.get(merge.column).cloned() {
                let last_row = merge.last_row;
                self.begun
                    .insert(merge.column, MergedValue { shown, last_row });
            }
        }
        Ok(row)
    }
}
