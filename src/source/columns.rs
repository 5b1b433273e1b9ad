//! Finding the wanted columns in a file.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};
use crate::storage::Location;

/// How many of a file's columns a message lists.
const LISTED_COLUMNS: usize = 50;

/// A column to read.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub name: String,
    /// Text to tokenize, rather than a value to carry along.
    pub is_text: bool,
}

impl Wanted {
    pub fn text(name: &str) -> Self {
        Self {
            name: name.into(),
            is_text: true,
        }
    }

    pub fn value(name: &str) -> Self {
        Self {
            name: name.into(),
            is_text: false,
        }
    }
}

/// Where a wanted column's values come from.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    Column(usize),
    /// A Hive partition: a folder named `key=value`.
    Partition(Option<String>),
}

impl Origin {
    pub fn column(&self) -> Option<usize> {
        match self {
            Self::Column(column) => Some(*column),
            Self::Partition(_) => None,
        }
    }
}

pub(super) fn constant(value: Option<&str>, rows: usize) -> ArrayRef {
    Arc::new(std::iter::repeat_n(value, rows).collect::<StringArray>())
}

pub(super) fn same_name(a: &str, b: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.trim().chars().flat_map(char::to_lowercase)
    }
    folded(a).eq(folded(b))
}

/// An exact name wins over one that differs in case or in the spaces around it.
pub(super) fn position(names: &[impl AsRef<str>], wanted: &str) -> Result<Option<usize>> {
    for matches in [|a: &str, b: &str| a == b, same_name] {
        let mut found = (0..names.len()).filter(|&at| matches(names[at].as_ref(), wanted));
        let Some(first) = found.next() else { continue };
        if found.next().is_some() {
            return Err(Error::data(format!(
                "more than one column is named {wanted:?}; rename one"
            )));
        }
        return Ok(Some(first));
    }
    Ok(None)
}

fn partition(file: &Location, wanted: &str) -> Option<Origin> {
    let decode = |text| {
        let decoded = percent_decode_str(text).decode_utf8();
        decoded.map_or_else(|_| text.to_owned(), String::from)
    };
    let folders = file.path().rsplit('/').skip(1);
    let mut partitions = folders.filter_map(|folder| folder.split_once('='));
    let (_, value) = partitions.find(|(key, _)| same_name(&decode(key), wanted))?;
    let is_null = value == "__HIVE_DEFAULT_PARTITION__";
    Some(Origin::Partition((!is_null).then(|| decode(value))))
}

fn missing(names: &[impl AsRef<str>], wanted: &Wanted) -> Error {
    let shorten = |name: &str| format!("{:?}", name.chars().take(40).collect::<String>());
    let shown = names.iter().take(LISTED_COLUMNS);
    let mut listed: Vec<String> = shown.map(|name| shorten(name.as_ref())).collect();
    if names.len() > LISTED_COLUMNS {
        listed.push(format!("and {} more", names.len() - LISTED_COLUMNS));
    }
    Error::data(format!(
        "there is no column {:?}; the columns are {}; ⟦column⟧ names the text's",
        wanted.name,
        listed.join(", ")
    ))
}

/// Finds a wanted column among a file's columns, or else in the file's path.
pub(super) fn resolve(
    file: &Location,
    names: &[impl AsRef<str>],
    wanted: &Wanted,
) -> Result<Origin> {
    match position(names, &wanted.name)? {
        Some(column) => Ok(Origin::Column(column)),
        None => partition(file, &wanted.name).ok_or_else(|| missing(names, wanted)),
    }
}
