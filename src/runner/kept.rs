//! Kept columns: their one type in a run, how a plan stores it, and converting values to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, IntervalUnit, Schema};
use arrow_select::take::take;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::stated::ColumnType;
use crate::column_types::{cast_exactly, child_types, common_type};
use crate::error::{Error, InFile, Result};
use crate::shards::manifest::ColumnEntry;
use crate::source::{Surveyed, settle_type};

/// The kept columns, each with its stated type if it has one.
pub(super) struct KeptColumns<'a> {
    pub names: &'a [String],
    pub stated: &'a BTreeMap<String, ColumnType>,
}

/// Refuses a type that Parquet has no form for, or that cannot become the stated one.
pub(super) fn check_storable(
    name: &str,
    data_type: &DataType,
    stated: Option<ColumnType>,
) -> Result<()> {
    if let Some(stated) = stated.filter(|_| data_type.is_nested()) {
        return Err(Error::data(format!(
            "the kept column {name:?} is {data_type}, which cannot become {stated}"
        )));
    }
    match data_type {
        DataType::Union(..) | DataType::Interval(IntervalUnit::MonthDayNano) => {
            Err(Error::data(format!(
                "the kept column {name:?} holds {data_type}, which Parquet cannot; convert it, or leave it out"
            )))
        }
        DataType::FixedSizeList(item, _) => check_storable(name, item.data_type(), None),
        _ => child_types(data_type)
            .into_iter()
            .try_for_each(|child| check_storable(name, child, None)),
    }
}

impl KeptColumns<'_> {
    /// The type that an input gives each. They are the last of its wanted columns.
    fn types_in(&self, input: &Surveyed) -> Vec<DataType> {
        let own = &input.description.types[input.description.types.len() - self.names.len()..];
        let type_of = |(name, own): (&String, &DataType)| match self.stated.get(name) {
            Some(stated) => stated.data_type(),
            None if input.description.is_empty => DataType::Null,
            None => own.clone(),
        };
        self.names.iter().zip(own).map(type_of).collect()
    }

    /// Finds the one type of each.
    pub fn common_fields(&self, inputs: &[&Surveyed]) -> Result<Vec<Field>> {
        let mut types = vec![DataType::Null; self.names.len()];
        for input in inputs {
            for ((name, common), own) in self.names.iter().zip(&mut types).zip(self.types_in(input))
            {
                let conflict = || {
                    Error::data(format!(
                        "the kept column {name:?} is {own} here and {common} in the files before; \
                         state its type with ⟦types⟧, or leave it out"
                    ))
                };
                *common = common_type(common, &own)
                    .ok_or_else(conflict)
                    .in_file(&input.entry.url)?;
            }
        }
        let field = |(name, data_type)| Field::new(name, settle_type(data_type), true);
        Ok(self.names.iter().zip(&types).map(field).collect())
    }

    /// Fails unless the inputs' values can take the types that a run has already.
    pub fn check_fit(&self, fields: &[Field], inputs: &[&Surveyed]) -> Result<()> {
        for input in inputs {
            for (field, own) in fields.iter().zip(self.types_in(input)) {
                let fixed = field.data_type();
                // A whole number that does not fit is refused when it is met.
                let are_integers = own.is_integer() && fixed.is_integer();
                if !are_integers && common_type(fixed, &own).as_ref() != Some(fixed) {
                    let name = field.name();
                    let cause = format!(
                        "the kept column {name:?} is {own} here and {fixed} in the run; state the run's type with ⟦types⟧, or convert it"
                    );
                    return Err(Error::data(cause).in_file(&input.entry.url));
                }
            }
        }
        Ok(())
    }
}

/// The fields as an Arrow IPC stream without rows, in base64. Arrow specifies that form, and not how
/// it prints a type.
pub(super) fn store_fields(fields: &[Field]) -> Result<String> {
    let writer = StreamWriter::try_new(Vec::new(), &Schema::new(fields.to_vec()))?;
    Ok(BASE64_STANDARD.encode(writer.into_inner()?))
}

pub(super) fn stored_fields(text: &str) -> Result<Vec<Field>> {
    let bytes = BASE64_STANDARD.decode(text).map_err(Error::data)?;
    let schema = StreamReader::try_new(&bytes[..], None)?.schema();
    Ok(schema
        .fields()
        .iter()
        .map(|field| Field::clone(field))
        .collect())
}

/// A plan of format version 1 has each type as Arrow 59 prints it.
pub(super) fn printed_fields(columns: &[ColumnEntry]) -> Result<Vec<Field>> {
    let field =
        |column: &ColumnEntry| Ok(Field::new(&column.name, column.data_type.parse()?, true));
    columns.iter().map(field).collect()
}

/// Gives a kept column the run's type, and its own memory in place of the input's pages. The rows that
/// are not `usable` become null.
pub(super) fn convert(column: &ArrayRef, usable: &[bool], field: &Field) -> Result<ArrayRef> {
    let name = field.name();
    let cast = |column: &ArrayRef, to: &DataType| {
        cast_exactly(column, to)
            .map_err(|error| error.prefixed(&format!("the column {name:?} cannot be kept")))
    };
    let mut column = Arc::clone(column);
    if usable.contains(&false) {
        let rows = (0..).zip(usable).map(|(row, usable)| usable.then_some(row));
        column = take(&column, &rows.collect::<UInt32Array>(), None)?;
    }
    if *column.data_type() == DataType::BinaryView {
        column = cast(&column, &DataType::Binary)?;
    }
    let common = field.data_type();
    if column.logical_null_count() == column.len() {
        return Ok(new_null_array(common, column.len()));
    }
    if common.is_nested() && !column.data_type().is_nested() {
        return Err(Error::data(format!(
            "the kept column {name:?} is {common} in other files, and null in the first rows here; \
             pass ⟦all_varchar=true⟧"
        )));
    }
    cast(&column, common)
}

#[cfg(test)]
mod tests {
    use arrow_schema::TimeUnit;

    use super::*;

    /// If a later Arrow fails this, version 1 needs a parser of its own.
    #[test]
    fn the_types_that_version_1_printed_are_still_read() {
        let list = |item| DataType::new_list(item, true);
        let cases = [
            ("Utf8", DataType::Utf8),
            ("Decimal128(9, 2)", DataType::Decimal128(9, 2)),
            ("FixedSizeBinary(16)", DataType::FixedSizeBinary(16)),
            (
                "Timestamp(µs)",
                DataType::Timestamp(TimeUnit::Microsecond, None),
            ),
            ("List(List(Float64))", list(list(DataType::Float64))),
            (
                "FixedSizeList(3 x Float32)",
                DataType::new_fixed_size_list(DataType::Float32, 3, true),
            ),
            (
                r#"Struct("a b": Date32)"#,
                DataType::Struct([Arc::new(Field::new("a b", DataType::Date32, true))].into()),
            ),
        ];
        for (printed, expected) in cases {
            let column = ColumnEntry {
                name: "x".into(),
                data_type: printed.into(),
            };
            let fields = printed_fields(&[column]).unwrap();
            assert_eq!(*fields[0].data_type(), expected);
            assert_eq!(
                stored_fields(&store_fields(&fields).unwrap()).unwrap(),
                fields
            );
        }
    }
}
