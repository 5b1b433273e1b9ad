//! Finding the wanted columns in a file, and agreeing on their types across files.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::{DataType, Field};
use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};
use crate::kernels::columns::list_type;
use crate::kernels::text::Lists;
use crate::storage::Location;

/// A column to read.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub name: String,
    /// Text to tokenize, rather than a value to carry along.
    pub is_text: bool,
}

/// Where a wanted column's values come from.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    Column(usize),
    /// A Hive partition: a folder named `key=value`.
    Partition(Option<String>),
}

pub(super) fn constant(value: &Option<String>, rows: usize) -> ArrayRef {
    Arc::new(std::iter::repeat_n(value.as_deref(), rows).collect::<StringArray>())
}

pub(super) fn same_name(a: &str, b: &str) -> bool {
    a.trim()
        .chars()
        .flat_map(char::to_lowercase)
        .eq(b.trim().chars().flat_map(char::to_lowercase))
}

/// An exact name wins over one that differs in case or in the spaces around it.
pub(super) fn position(names: &[impl AsRef<str>], wanted: &str) -> Result<Option<usize>> {
    for matches in [|a: &str, b: &str| a == b, same_name] {
        let mut found = (0..names.len()).filter(|&at| matches(names[at].as_ref(), wanted));
        match (found.next(), found.next()) {
            (Some(_), Some(_)) => {
                return Err(Error::data(format!(
                    "more than one column is named {wanted:?}; rename one"
                )));
            }
            (Some(at), None) => return Ok(Some(at)),
            _ => {}
        }
    }
    Ok(None)
}

fn partition(file: &Location, wanted: &str) -> Option<Origin> {
    let decode = |text| {
        percent_decode_str(text)
            .decode_utf8()
            .map_or_else(|_| text.to_owned(), String::from)
    };
    let folders = file.path().rsplit('/').skip(1);
    let (_, value) = folders
        .filter_map(|folder| folder.split_once('='))
        .find(|(key, _)| same_name(&decode(key), wanted))?;
    Some(Origin::Partition(
        (value != "__HIVE_DEFAULT_PARTITION__").then(|| decode(value)),
    ))
}

/// `advice` ends the message about a missing column.
pub(super) fn resolve(
    file: &Location,
    names: &[impl AsRef<str>],
    wanted: &[Wanted],
    advice: &str,
) -> Result<Vec<Origin>> {
    let missing = |wanted: &Wanted| {
        let shorten = |name: &str| format!("{:?}", name.chars().take(40).collect::<String>());
        let mut listed: Vec<String> = names
            .iter()
            .take(50)
            .map(|name| shorten(name.as_ref()))
            .collect();
        listed.extend((names.len() > 50).then(|| format!("and {} more", names.len() - 50)));
        Error::data(format!(
            "there is no column {:?}; the columns are {}; --column names the text's{advice}",
            wanted.name,
            listed.join(", ")
        ))
    };
    let find = |wanted: &Wanted| {
        position(names, &wanted.name)?
            .map(Origin::Column)
            .or_else(|| partition(file, &wanted.name))
            .ok_or_else(|| missing(wanted))
    };
    wanted.iter().map(find).collect()
}

/// One type for all the layouts of the same values, which differ from writer to writer.
pub(super) fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => list_type(plain_type(item.data_type())),
        DataType::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|field| Field::new(field.name(), plain_type(field.data_type()), true))
                .collect(),
        ),
        other => other.clone(),
    }
}

/// The type with views for all its strings, so that a dictionary is not expanded when it is read.
pub(super) fn with_views(data_type: &DataType) -> DataType {
    let field = |field: &Arc<Field>| {
        Arc::new(Field::clone(field).with_data_type(with_views(field.data_type())))
    };
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Dictionary(_, values) => with_views(values),
        DataType::List(item) => DataType::List(field(item)),
        DataType::LargeList(item) => DataType::LargeList(field(item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        DataType::Map(entries, is_sorted) => DataType::Map(field(entries), *is_sorted),
        other => other.clone(),
    }
}

/// A type that holds the values of both plain types, if there is one.
pub(crate) fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Binary, Float64, Int64, List, Null, Struct, Utf8};
    let is_number = |kind: &DataType| kind.is_integer() || kind.is_floating();
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (List(a), List(b)) => list_type(common_type(a.data_type(), b.data_type())?),
        (Struct(a), Struct(b))
            if a.iter()
                .map(|field| field.name())
                .eq(b.iter().map(|field| field.name())) =>
        {
            let field = |(a, b): (&Arc<Field>, &Arc<Field>)| {
                Some(Field::new(
                    a.name(),
                    common_type(a.data_type(), b.data_type())?,
                    true,
                ))
            };
            Struct(a.iter().zip(b).map(field).collect::<Option<_>>()?)
        }
        _ if a.is_integer() && b.is_integer() => Int64,
        _ if is_number(a) && is_number(b) => Float64,
        (Utf8, other) | (other, Utf8) if other.is_integer() || *other == Binary => Utf8,
        _ => return None,
    })
}

/// The bytes that a range of rows holds, whatever the array's layout.
pub(crate) fn value_bytes(array: &dyn Array, rows: std::ops::Range<usize>) -> usize {
    let viewed = |views: &[u128]| {
        rows.clone()
            .filter(|&row| array.is_valid(row))
            .map(|row| views[row] as u32 as usize)
            .sum()
    };
    let span = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    match array.data_type() {
        DataType::BinaryView => viewed(array.as_binary_view().views()),
        DataType::Utf8View => viewed(array.as_string_view().views()),
        DataType::Utf8 => span(array.as_string::<i32>().value_offsets()).len(),
        DataType::Binary => span(array.as_binary::<i32>().value_offsets()).len(),
        DataType::Struct(_) => array
            .as_struct()
            .columns()
            .iter()
            .map(|column| value_bytes(column, rows.clone()))
            .sum(),
        DataType::Map(..) => value_bytes(
            array.as_map().entries(),
            span(array.as_map().value_offsets()),
        ),
        other => match Lists::new(array) {
            Some(lists) => rows
                .filter_map(|row| lists.get(row))
                .map(|items| items.len() + value_bytes(lists.values, items))
                .sum(),
            None => rows.len() * other.primitive_width().unwrap_or(1),
        },
    }
}
