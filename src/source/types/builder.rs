//! From cells to an Arrow column, a cell at a time, so that no list is ever held as cells.

use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, Float64Builder, Int64Builder, StringBuilder};
use arrow_array::{ArrayRef, NullArray};
use arrow_buffer::{BooleanBufferBuilder, OffsetBuffer};
use arrow_schema::DataType;

use super::Cell;
use crate::error::Result;
use crate::kernels::columns::{list_of, too_large};

/// A cell of another type than the column's becomes null.
pub(in crate::source) fn array_of(cells: Vec<Cell>, data_type: &DataType) -> Result<ArrayRef> {
    let text_bytes = |cell: &Cell| match cell {
        Cell::Text(text) => text.len(),
        _ => 0,
    };
    let text_bytes = cells.iter().map(text_bytes).sum();
    let mut builder = ColumnBuilder::new(data_type, cells.len(), text_bytes);
    for cell in cells {
        builder.push(cell)?;
    }
    Ok(builder.finish())
}

enum ColumnBuilder {
    Integers(Int64Builder),
    Floats(Float64Builder),
    Booleans(BooleanBuilder),
    Texts(StringBuilder),
    Lists(Box<ListColumn>),
    /// How many.
    Nulls(usize),
}

struct ListColumn {
    offsets: Vec<i32>,
    are_valid: BooleanBufferBuilder,
    items: ColumnBuilder,
}

impl ListColumn {
    fn push(&mut self, cell: Cell) -> Result<()> {
        let mut end = self.offsets[self.offsets.len() - 1];
        self.are_valid.append(matches!(cell, Cell::List(_)));
        if let Cell::List(list) = cell {
            for item in list.parsed() {
                self.items.push(item)?;
                end = end.checked_add(1).ok_or_else(too_large)?;
            }
        }
        self.offsets.push(end);
        Ok(())
    }

    fn finish(mut self) -> ArrayRef {
        let offsets = OffsetBuffer::new(self.offsets.into());
        let nulls = self.are_valid.finish().into();
        Arc::new(list_of(offsets, self.items.finish(), Some(nulls)))
    }
}

impl ColumnBuilder {
    fn new(data_type: &DataType, rows: usize, text_bytes: usize) -> Self {
        match data_type {
            DataType::Int64 => Self::Integers(Int64Builder::with_capacity(rows)),
            DataType::Float64 => Self::Floats(Float64Builder::with_capacity(rows)),
            DataType::Boolean => Self::Booleans(BooleanBuilder::with_capacity(rows)),
            DataType::Utf8 => Self::Texts(StringBuilder::with_capacity(rows, text_bytes)),
            DataType::List(item) => Self::Lists(Box::new(ListColumn {
                offsets: vec![0],
                are_valid: BooleanBufferBuilder::new(rows),
                items: Self::new(item.data_type(), rows, text_bytes),
            })),
            _ => Self::Nulls(0),
        }
    }

    fn push(&mut self, cell: Cell) -> Result<()> {
        match (self, cell) {
            (Self::Integers(column), Cell::Integer(value)) => column.append_value(value),
            (Self::Integers(column), _) => column.append_null(),
            (Self::Floats(column), Cell::Float(value)) => column.append_value(value),
            (Self::Floats(column), Cell::Integer(value)) => column.append_value(value as f64),
            (Self::Floats(column), _) => column.append_null(),
            (Self::Booleans(column), Cell::Boolean(value)) => column.append_value(value),
            (Self::Booleans(column), _) => column.append_null(),
            (Self::Texts(column), Cell::Text(text)) => column.append_value(text),
            (Self::Texts(column), _) => column.append_null(),
            (Self::Lists(lists), cell) => lists.push(cell)?,
            (Self::Nulls(count), _) => *count += 1,
        }
        Ok(())
    }

    fn finish(self) -> ArrayRef {
        match self {
            Self::Integers(mut column) => Arc::new(column.finish()),
            Self::Floats(mut column) => Arc::new(column.finish()),
            Self::Booleans(mut column) => Arc::new(column.finish()),
            Self::Texts(mut column) => Arc::new(column.finish()),
            Self::Lists(lists) => lists.finish(),
            Self::Nulls(count) => Arc::new(NullArray::new(count)),
        }
    }
}
