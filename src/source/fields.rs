//! Finding a wanted column in an Arrow schema, where it may be a field of a struct.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_schema::{DataType, Field, Fields};
use arrow_select::nullif::nullif;

use super::columns::{ColumnOrigin, Wanted, dotted_splits, partition_or_missing, position};
use super::encodings::decoded;
use crate::error::{Error, Result};

/// The way from a top-level column down to one of its fields, or to the column itself.
#[derive(Clone, Debug)]
pub(super) struct FieldPath {
    /// The index at each level.
    pub indexes: Vec<usize>,
    pub names: Vec<String>,
    pub data_type: DataType,
}

fn names_of(fields: &Fields) -> Vec<&String> {
    fields.iter().map(|field| field.name()).collect()
}

/// The names of the columns, and of their fields, for a message.
fn dotted_names(fields: &Fields) -> Vec<String> {
    let mut names = Vec::new();
    for field in fields {
        names.push(field.name().clone());
        if let DataType::Struct(inner) = field.data_type() {
            names.extend(
                dotted_names(inner)
                    .iter()
                    .map(|name| format!("{}.{name}", field.name())),
            );
        }
    }
    names
}

impl FieldPath {
    pub fn resolve(file: &str, fields: &Fields, wanted: &Wanted) -> Result<ColumnOrigin<Self>> {
        match Self::find(fields, &wanted.name)? {
            Some(path) => Ok(ColumnOrigin::Column(path)),
            None => partition_or_missing(file, &dotted_names(fields), wanted),
        }
    }

    fn find(fields: &Fields, name: &str) -> Result<Option<Self>> {
        let names = names_of(fields);
        if let Some(index) = position(&names, name)? {
            return Ok(Some(Self {
                indexes: vec![index],
                names: vec![names[index].clone()],
                data_type: fields[index].data_type().clone(),
            }));
        }
        for (outer, inner) in dotted_splits(name) {
            if let Some(index) = position(&names, outer)?
                && let DataType::Struct(children) = fields[index].data_type()
                && let Some(mut path) = Self::find(children, inner)?
            {
                path.indexes.insert(0, index);
                path.names.insert(0, names[index].clone());
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    pub fn root(&self) -> usize {
        self.indexes[0]
    }

    /// The field's values, in a batch that may lack other fields. It is null wherever a struct above it is.
    pub fn select(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let lost = || {
            Error::data(format!(
                "a batch lacks the column {:?}",
                self.names.join(".")
            ))
        };
        let mut column = Arc::clone(batch.column_by_name(&self.names[0]).ok_or_else(lost)?);
        for name in &self.names[1..] {
            let outer = column.as_struct_opt().ok_or_else(lost)?;
            let inner = outer.column_by_name(name).ok_or_else(lost)?;
            column = match outer.nulls() {
                // A run-end encoded field has no bits that `nullif` could clear.
                Some(nulls) => {
                    let is_null = BooleanArray::new(!nulls.inner(), None);
                    nullif(&decoded(Arc::clone(inner))?, &is_null)?
                }
                None => Arc::clone(inner),
            };
        }
        Ok(column)
    }
}

/// The type of the field that `indexes` lead to from a struct.
pub(super) fn type_at<'a>(outer: &'a DataType, indexes: &[usize]) -> &'a DataType {
    match (outer, indexes) {
        (DataType::Struct(fields), [index, deeper @ ..]) => {
            type_at(fields[*index].data_type(), deeper)
        }
        _ => outer,
    }
}

/// The fields, with another type for the one that `indexes` lead to.
pub(super) fn with_type_at(fields: &Fields, indexes: &[usize], replacement: DataType) -> Fields {
    let mut fields = fields.to_vec();
    let field = &mut fields[indexes[0]];
    let data_type = match (field.data_type(), &indexes[1..]) {
        (DataType::Struct(inner), deeper @ [_, ..]) => {
            DataType::Struct(with_type_at(inner, deeper, replacement))
        }
        _ => replacement,
    };
    *field = Arc::new(Field::clone(field).with_data_type(data_type));
    fields.into()
}
