//! Finding a wanted column in an Arrow schema, where it may be a field of a struct or an item of a list.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use arrow_select::nullif::nullif;

use super::batch::InputBatch;
use super::columns::{
    ColumnOrigin, Wanted, dotted_splits, partition_or_missing, partition_value, position,
};
use super::encodings::decoded;
use super::items::{self, item_type, leading_index};
use super::reader::Description;
use crate::error::{Error, Result};
use crate::kernels::column_types::{is_uuid, plain_type};
use crate::parquet_io::has_stand_in;

/// A step into a value that is read whole.
#[derive(Clone, Debug)]
enum Step {
    Item(usize),
    Field(String),
}

/// The steps by which `path` leads into values of this type, if it does.
fn steps_into(data_type: &DataType, path: &str) -> Result<Option<Vec<Step>>> {
    if let DataType::Struct(fields) = data_type {
        let steps_of =
            |found: FieldPath| found.names.into_iter().map(Step::Field).chain(found.steps);
        return Ok(FieldPath::find(fields, path)?.map(|found| steps_of(found).collect()));
    }
    let Some((item, (index, rest))) = item_type(data_type).zip(leading_index(path)) else {
        return Ok(None);
    };
    let later = rest.map_or(Ok(Some(Vec::new())), |rest| steps_into(item, rest))?;
    Ok(later.map(|later| [vec![Step::Item(index)], later].concat()))
}

/// A field of a struct. It is null wherever the struct is.
fn field_of(outer: &ArrayRef, name: &str) -> Result<ArrayRef> {
    let lost = || Error::data(format!("a batch lacks the field {name:?}"));
    let outer = outer.as_struct_opt().ok_or_else(lost)?;
    let inner = outer.column_by_name(name).ok_or_else(lost)?;
    let Some(nulls) = outer.nulls() else {
        return Ok(Arc::clone(inner));
    };
    // A run-end encoded field has no bits that `nullif` could clear.
    let is_null = BooleanArray::new(!nulls.inner(), None);
    Ok(nullif(&decoded(Arc::clone(inner))?, &is_null)?)
}

/// Follows the paths that lead into lists, in a batch that has those lists.
pub(super) fn pick_items(
    batch: &mut InputBatch,
    origins: &[ColumnOrigin<FieldPath>],
) -> Result<()> {
    for (at, origin) in origins.iter().enumerate() {
        let Some(path) = origin.column() else {
            continue;
        };
        for step in &path.steps {
            match step {
                Step::Item(index) => items::pick(batch, at, &path.names.join("."), *index)?,
                Step::Field(name) => batch.columns[at] = field_of(&batch.columns[at], name)?,
            }
        }
    }
    Ok(())
}

/// The way from a top-level column down to one of its fields, or to the column itself.
#[derive(Clone, Debug)]
pub(super) struct FieldPath {
    /// The index at each level.
    pub indexes: Vec<usize>,
    pub names: Vec<String>,
    field: FieldRef,
    /// The rest of the way, if the field is a list and the path goes on with an index.
    steps: Vec<Step>,
}

pub(super) fn names_of(fields: &Fields) -> Vec<&String> {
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
            None if wanted.is_optional && partition_value(file, &wanted.name).is_none() => {
                Ok(ColumnOrigin::Absent)
            }
            None => partition_or_missing(file, &dotted_names(fields), wanted),
        }
    }

    fn find(fields: &Fields, name: &str) -> Result<Option<Self>> {
        let names = names_of(fields);
        let of_field = |index: usize, steps| Self {
            indexes: vec![index],
            names: vec![names[index].clone()],
            field: Arc::clone(&fields[index]),
            steps,
        };
        if let Some(index) = position(&names, name)? {
            return Ok(Some(of_field(index, Vec::new())));
        }
        for (outer, inner) in dotted_splits(name) {
            let Some(index) = position(&names, outer)? else {
                continue;
            };
            let found = match fields[index].data_type() {
                DataType::Struct(children) => Self::find(children, inner)?.map(|mut path| {
                    path.indexes.insert(0, index);
                    path.names.insert(0, names[index].clone());
                    path
                }),
                other => steps_into(other, inner)?.map(|steps| of_field(index, steps)),
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    pub fn data_type(&self) -> &DataType {
        self.field.data_type()
    }

    /// The plain type of what [`pick_items`] leaves of a field that was read as `read_as`.
    pub fn picked_type(&self, read_as: &DataType) -> DataType {
        let picked = self
            .steps
            .iter()
            .try_fold(read_as, |outer, step| match (step, outer) {
                (Step::Field(name), DataType::Struct(fields)) => {
                    Some(fields.find(name)?.1.data_type())
                }
                _ => item_type(outer),
            });
        plain_type(picked.unwrap_or(read_as))
    }

    /// The names of the fields that the path goes through after an index.
    pub fn fields_within_lists(&self) -> impl Iterator<Item = &String> {
        self.steps.iter().filter_map(|step| match step {
            Step::Field(name) => Some(name),
            Step::Item(_) => None,
        })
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
        let root = Arc::clone(batch.column_by_name(&self.names[0]).ok_or_else(lost)?);
        let mut names = self.names[1..].iter();
        names.try_fold(root, |outer, name| field_of(&outer, name))
    }
}

/// What the fields of the wanted columns say beyond their types.
pub(super) fn describe_fields(
    wanted: &[Wanted],
    origins: &[ColumnOrigin<FieldPath>],
) -> Description {
    let names_where = |holds: fn(&Field) -> bool| {
        let columns = wanted.iter().zip(origins);
        columns
            .filter(|(_, origin)| origin.column().is_some_and(|path| holds(&path.field)))
            .map(|(wanted, _)| wanted.name.clone())
            .collect()
    };
    Description {
        uuid_columns: names_where(is_uuid),
        wide_columns: names_where(has_stand_in),
        ..Description::default()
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
