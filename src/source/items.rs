//! The items of lists: one that a path picks, as `neg.0` does, or each as a row of its own.

use arrow_array::{ArrayRef, UInt64Array};
use arrow_schema::DataType;
use arrow_select::take::take;

use super::batch::{InputBatch, Remark};
use crate::error::{Error, Result};
use crate::kernels::column_types::value_bytes;
use crate::kernels::text::Lists;
use crate::tokenizer::text::MAX_ROW_BYTES;

/// The rows of one input row may hold this many times its bytes, and no more than any one row may.
const MOST_GROWTH: usize = 256;
/// What any value is taken to cost besides its bytes.
const BYTES_A_VALUE: usize = 16;

/// The index with which a path starts, if it starts with one, and the rest of the path.
pub(super) fn leading_index(path: &str) -> Option<(usize, Option<&str>)> {
    let (first, rest) = match path.split_once('.') {
        Some((first, rest)) => (first, Some(rest)),
        None => (path, None),
    };
    let is_digits = first.bytes().all(|byte| byte.is_ascii_digit());
    Some((first.parse().ok().filter(|_| is_digits)?, rest))
}

pub(super) fn too_short(list: &str, items: usize, index: usize) -> Error {
    Error::data(format!(
        "the list {list:?} has {items} item(s), and so none of the index {index}"
    ))
}

/// `None` if the type is no list.
pub(super) fn item_type(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}

/// Puts one item of each list in the place of the batch's column `at`. A list that lacks it makes a bad row.
pub(super) fn pick(batch: &mut InputBatch, at: usize, name: &str, index: usize) -> Result<()> {
    let length = |batch: &InputBatch, row| Some(Lists::new(&batch.columns[at])?.get(row)?.len());
    batch.set_aside(|batch, row| match length(batch, row) {
        Some(items) if items <= index => Err(too_short(name, items, index)),
        _ => Ok(()),
    })?;
    let column = &batch.columns[at];
    let lists = Lists::new(column)
        .ok_or_else(|| Error::data(format!("the column {name:?} holds no lists")).unskippable())?;
    let item_of = |row| Some((lists.get(row)?.start + index) as u64);
    let picked = UInt64Array::from_iter((0..column.len()).map(item_of));
    batch.columns[at] = take(lists.values, &picked, None)?;
    Ok(())
}

/// The columns of a batch, of which some are lists whose items go in step.
struct InStep<'a> {
    columns: &'a [ArrayRef],
    /// `None` for a column whose value is repeated.
    lists: Vec<Option<Lists<'a>>>,
}

impl<'a> InStep<'a> {
    fn new(columns: &'a [ArrayRef], goes_in_step: &[bool]) -> Self {
        let lists_of = |(column, &goes): (&'a ArrayRef, &bool)| Lists::new(column).filter(|_| goes);
        Self {
            columns,
            lists: columns.iter().zip(goes_in_step).map(lists_of).collect(),
        }
    }

    /// The length of the list in one cell, unless the cell is null or holds a single item. Those are repeated.
    fn steps(&self, column: usize, row: usize) -> Option<usize> {
        let items = self.lists[column].as_ref()?.get(row)?.len();
        (items != 1).then_some(items)
    }

    fn rows_of(&self, row: usize) -> usize {
        let steps = (0..self.columns.len()).find_map(|column| self.steps(column, row));
        steps.unwrap_or(1)
    }

    fn check(&self, row: usize, names: &[&str]) -> Result<()> {
        let rows = self.rows_of(row);
        let mut own_bytes = 0;
        let mut repeated_bytes = 0;
        for (at, column) in self.columns.iter().enumerate() {
            let bytes = value_bytes(column, row..row + 1);
            own_bytes += bytes;
            match self.steps(at, row) {
                None => repeated_bytes += bytes,
                Some(items) if items == rows => own_bytes += items * BYTES_A_VALUE,
                Some(items) => {
                    let name = names[at];
                    return Err(Error::data(format!(
                        "the list {name:?} has {items} items, and another has {rows}; their items go in step, so \
                         name one item of either, as in \"{name}.0\""
                    )));
                }
            }
        }
        if repeated_bytes.saturating_mul(rows) > MAX_ROW_BYTES.min(MOST_GROWTH * own_bytes) {
            return Err(Error::data(format!(
                "each of the list's {rows} items would repeat {repeated_bytes} bytes of the other columns; divide \
                 the list among several rows"
            )));
        }
        Ok(())
    }

    fn column(&self, at: usize, counts: &[usize]) -> Result<ArrayRef> {
        let rows = counts.iter().enumerate();
        let steps = rows.flat_map(|(row, &count)| (0..count).map(move |step| (row, step)));
        let Some(lists) = &self.lists[at] else {
            let repeated = UInt64Array::from_iter_values(steps.map(|(row, _)| row as u64));
            return Ok(take(&self.columns[at], &repeated, None)?);
        };
        let item_of = |(row, step): (usize, usize)| {
            let items = lists.get(row)?;
            Some((items.start + step.min(items.len() - 1)) as u64)
        };
        Ok(take(
            lists.values,
            &UInt64Array::from_iter(steps.map(item_of)),
            None,
        )?)
    }
}

/// Gives each item of the lists that go in step a row of its own, with the place of the row that it came from.
pub(super) fn spread(batch: &mut InputBatch, names: &[&str], goes_in_step: &[bool]) -> Result<()> {
    let columns = batch.columns.clone();
    let all_rows = InStep::new(&columns, goes_in_step);
    batch.set_aside(|_, row| all_rows.check(row, names))?;

    let in_step = InStep::new(&batch.columns, goes_in_step);
    let counts = Vec::from_iter((0..batch.places.len()).map(|row| in_step.rows_of(row)));
    let spread = (0..batch.columns.len()).map(|at| in_step.column(at, &counts));
    batch.columns = spread.collect::<Result<_>>()?;
    for (place, count) in std::mem::take(&mut batch.places).into_iter().zip(counts) {
        batch.places.extend(std::iter::repeat_n(place, count));
        if count == 0 {
            batch.remarks.push(Remark {
                before_row: place.row + 1,
                empty_lists: 1,
                ..Remark::default()
            });
        }
    }
    batch.remarks.sort_by_key(|remark| remark.before_row);
    Ok(())
}
