//! JSON objects, which a job keeps as their text, as structs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::{ArrayRef, StructArray};
use arrow_schema::{DataType, Field, Fields};
use serde_json::value::RawValue;

use super::{Cell, array_of};
use crate::kernels::column_types::common_type;
use crate::kernels::columns::{list_of, list_type, offsets_of};

/// Deeper objects and lists stay text.
const MOST_NESTING: usize = 32;
/// Objects with more keys among them are maps and no records, and stay text.
const MOST_FIELDS: usize = 10_000;

/// An object's keys and unparsed values. Of a repeated key, the last counts.
fn members(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

fn items(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

/// Where text is `expected`, any other value is kept as its JSON. So is an integer past 64 bits.
fn cell<'a>(json: &'a str, expected: &DataType) -> Option<Cell<'a>> {
    let as_written = Cell::Text(json.into());
    Some(match json {
        "null" => Cell::Null,
        _ if json.starts_with('"') => Cell::Text(serde_json::from_str::<String>(json).ok()?.into()),
        _ if *expected == DataType::Utf8 => as_written,
        "true" | "false" => Cell::Boolean(json == "true"),
        _ if !json.contains(['.', 'e', 'E']) => json.parse().map_or(as_written, Cell::Integer),
        // pandas writes whole numbers with `.0` where a column has gaps.
        _ if *expected == DataType::Int64 => Cell::Integer(json.strip_suffix(".0")?.parse().ok()?),
        _ => json.parse().map_or(as_written, Cell::Float),
    })
}

/// `None` if the text is not strict JSON.
fn type_of_json(json: &str, depth: usize) -> Option<DataType> {
    let inner = |value: &RawValue| type_of_json(value.get(), depth + 1);
    Some(match json.bytes().next()? {
        b'{' | b'[' if depth == MOST_NESTING => DataType::Utf8,
        b'{' => {
            let field = |(key, value)| Some(Field::new(key, inner(value)?, true));
            let fields = members(json)?.into_iter().map(field);
            DataType::Struct(fields.collect::<Option<_>>()?)
        }
        b'[' => {
            let widen = |so_far, item| Some(merge(&so_far, &inner(item)?));
            list_type(items(json)?.into_iter().try_fold(DataType::Null, widen)?)
        }
        _ => cell(json, &DataType::Null)?.widen(&DataType::Null),
    })
}

/// The type of a cell whose texts are taken for objects where they can be.
pub(super) fn type_of(cell: &Cell) -> DataType {
    match cell {
        Cell::Text(text) if text.starts_with('{') => {
            type_of_json(text, 0).unwrap_or(DataType::Utf8)
        }
        Cell::List(items) => {
            let widen = |so_far, item| merge(&so_far, &type_of(&item));
            list_type(items.iter().fold(DataType::Null, widen))
        }
        scalar => scalar.widen(&DataType::Null),
    }
}

/// The type that holds the values of both. A struct has the keys of both, and values of mixed types are text.
pub(super) fn merge(a: &DataType, b: &DataType) -> DataType {
    match (a, b) {
        _ if a == b => a.clone(),
        (DataType::Struct(a), DataType::Struct(b)) => merge_fields(a, b),
        (DataType::List(a), DataType::List(b)) => list_type(merge(a.data_type(), b.data_type())),
        _ => common_type(a, b).unwrap_or(DataType::Utf8),
    }
}

fn merge_fields(a: &Fields, b: &Fields) -> DataType {
    let mut fields = a.to_vec();
    let mut places: HashMap<_, _> = a.iter().map(|field| field.name()).zip(0..).collect();
    for field in b {
        let at = *places.entry(field.name()).or_insert(fields.len());
        match fields.get_mut(at) {
            Some(known) => {
                let common = merge(known.data_type(), field.data_type());
                *known = Arc::new(Field::new(field.name(), common, true));
            }
            None => fields.push(Arc::clone(field)),
        }
    }
    match fields.len() <= MOST_FIELDS {
        true => DataType::Struct(fields.into()),
        false => DataType::Utf8,
    }
}

/// Gives text to whatever showed only nulls or empty objects, since text can hold whatever comes later.
pub(super) fn settle(inferred: &DataType) -> DataType {
    match inferred {
        DataType::Struct(fields) if !fields.is_empty() => {
            let settled =
                |field: &Arc<Field>| Field::new(field.name(), settle(field.data_type()), true);
            DataType::Struct(fields.iter().map(settled).collect())
        }
        DataType::Struct(_) | DataType::Null => DataType::Utf8,
        DataType::List(item) => list_type(settle(item.data_type())),
        other => other.clone(),
    }
}

/// Parses JSON texts. `None` if the type cannot hold one of them exactly. Keys that a struct lacks are left out.
pub(super) fn parse(values: &[Option<&str>], data_type: &DataType) -> Option<ArrayRef> {
    let values = values
        .iter()
        .map(|json| json.filter(|&json| json != "null"));
    let nulls = || Some(values.clone().map(|json| json.is_some()).collect());
    match data_type {
        DataType::Struct(fields) => {
            let places: HashMap<_, usize> =
                fields.iter().map(|field| field.name()).zip(0..).collect();
            let mut columns = vec![vec![None; values.len()]; fields.len()];
            for (row, json) in values.clone().enumerate() {
                for (key, value) in json.map_or(Some(BTreeMap::new()), members)? {
                    if let Some(&at) = places.get(&key) {
                        columns[at][row] = Some(value.get());
                    }
                }
            }
            let typed = columns.iter().zip(fields);
            let arrays = typed.map(|(column, field)| parse(column, field.data_type()));
            let structs =
                StructArray::try_new(fields.clone(), arrays.collect::<Option<_>>()?, nulls());
            Some(Arc::new(structs.ok()?))
        }
        DataType::List(item) => {
            let lists = values
                .clone()
                .map(|json| json.map_or(Some(Vec::new()), items));
            let lists: Vec<_> = lists.collect::<Option<_>>()?;
            let offsets = offsets_of(lists.iter().map(Vec::len)).ok()?;
            let flat = Vec::from_iter(lists.iter().flatten().map(|item| Some(item.get())));
            Some(Arc::new(list_of(
                offsets,
                parse(&flat, item.data_type())?,
                nulls(),
            )))
        }
        _ => {
            let fitting = |json| cell(json, data_type).filter(|cell| cell.fits(data_type));
            let cells = values
                .clone()
                .map(|json| json.map_or(Some(Cell::Null), fitting));
            array_of(cells.collect::<Option<_>>()?, data_type).ok()
        }
    }
}
