//! Finding the wanted columns in a file.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};
use crate::source::options::InputOptions;

/// How many of a file's columns a message lists.
const LISTED_COLUMNS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Use {
    /// Text to tokenize.
    Text,
    /// A value to carry along, whose type a text file must infer.
    Value,
    /// A label, whose type a text file must infer too.
    Label,
    /// A value that a text file gives as it is written.
    Verbatim,
    /// A value whose type the user has stated, and which a text file therefore gives as it is written.
    Stated { as_text: bool },
}

/// A column to read.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub name: String,
    used_as: Use,
    /// A Parquet or Arrow file that lacks it gives nulls, since another file of its table has it.
    pub(super) is_optional: bool,
}

impl Wanted {
    fn new(name: &str, used_as: Use) -> Self {
        Self {
            name: name.into(),
            used_as,
            is_optional: false,
        }
    }

    pub fn text(name: &str) -> Self {
        Self::new(name, Use::Text)
    }

    pub fn value(name: &str) -> Self {
        Self::new(name, Use::Value)
    }

    pub fn label(name: &str) -> Self {
        Self::new(name, Use::Label)
    }

    pub fn verbatim(name: &str) -> Self {
        Self::new(name, Use::Verbatim)
    }

    pub fn stated(name: &str, as_text: bool) -> Self {
        Self::new(name, Use::Stated { as_text })
    }

    pub(super) fn is_stated(&self) -> bool {
        matches!(self.used_as, Use::Stated { .. })
    }

    /// Whether a number in it is meant as its value, and not as it is written.
    pub(super) fn is_numeric(&self) -> bool {
        matches!(self.used_as, Use::Label | Use::Stated { as_text: false })
    }

    pub(super) fn renamed(&self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..*self
        }
    }

    pub(super) fn is_label(&self) -> bool {
        self.used_as == Use::Label
    }

    pub(super) fn is_text(&self) -> bool {
        self.used_as == Use::Text
    }

    /// Whether a text file leaves its type uninferred.
    pub(super) fn stays_text(&self, options: &InputOptions) -> bool {
        !matches!(self.used_as, Use::Value | Use::Label) || options.all_varchar
    }
}

/// Where a wanted column's values come from.
#[derive(Clone, Debug)]
pub(super) enum ColumnOrigin<T> {
    Column(T),
    /// A Hive partition: a folder named `key=value`.
    Partition(Option<String>),
    /// The file lacks an optional column.
    Absent,
}

impl<T> ColumnOrigin<T> {
    pub fn column(&self) -> Option<&T> {
        match self {
            Self::Column(column) => Some(column),
            Self::Partition(_) | Self::Absent => None,
        }
    }
}

/// Each way to read a name as a column and a path within it. The longest column comes first.
pub(super) fn dotted_splits(name: &str) -> impl Iterator<Item = (&str, &str)> {
    name.rmatch_indices('.')
        .map(|(dot, _)| (&name[..dot], &name[dot + 1..]))
}

pub(super) fn constant(value: Option<&str>, rows: usize) -> ArrayRef {
    Arc::new(std::iter::repeat_n(value, rows).collect::<StringArray>())
}

/// A name without its letter case and the spaces around it.
pub(super) fn folded(name: &str) -> impl Iterator<Item = char> {
    name.trim().chars().flat_map(char::to_lowercase)
}

pub(super) fn same_name(a: &str, b: &str) -> bool {
    folded(a).eq(folded(b))
}

/// An exact name wins over one that differs in case or in the spaces around it.
pub(super) fn position(names: &[impl AsRef<str>], wanted: &str) -> Result<Option<usize>> {
    position_among(0..names.len(), names, wanted)
}

/// As [`position`], where no other of the names than the `candidates` can match.
pub(super) fn position_among(
    candidates: impl Iterator<Item = usize> + Clone,
    names: &[impl AsRef<str>],
    wanted: &str,
) -> Result<Option<usize>> {
    for matches in [|a: &str, b: &str| a == b, same_name] {
        let is_match = |&at: &usize| matches(names[at].as_ref(), wanted);
        let mut found = candidates.clone().filter(is_match);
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

/// `None` if no folder in the path has the key, and `Some(None)` if its value is null.
pub(super) fn partition_value(file: &str, wanted: &str) -> Option<Option<String>> {
    let decode = |text| {
        let decoded = percent_decode_str(text).decode_utf8();
        decoded.map_or_else(|_| text.to_owned(), String::from)
    };
    let folders = file.rsplit('/').skip(1);
    let mut partitions = folders.filter_map(|folder| folder.split_once('='));
    let (_, value) = partitions.find(|(key, _)| same_name(&decode(key), wanted))?;
    let is_null = value == "__HIVE_DEFAULT_PARTITION__";
    Some((!is_null).then(|| decode(value)))
}

fn missing(names: &[impl AsRef<str>], wanted: &Wanted) -> Error {
    let shorten = |name: &str| format!("{:?}", name.chars().take(40).collect::<String>());
    let names = Vec::from_iter(
        names
            .iter()
            .map(AsRef::as_ref)
            .filter(|name| !name.is_empty()),
    );
    let shown = names.iter().take(LISTED_COLUMNS);
    let mut listed: Vec<String> = shown.map(|name| shorten(name)).collect();
    if names.len() > LISTED_COLUMNS {
        listed.push(format!("and {} more", names.len() - LISTED_COLUMNS));
    }
    let advice = if wanted.is_text() {
        "; ⟦column⟧ names the text's"
    } else if wanted.is_label() {
        "; a test set without labels needs a job of its own, with ⟦like⟧ and an empty ⟦label_column⟧"
    } else {
        ""
    };
    Error::data(format!(
        "there is no column {:?}; the columns are {}{advice}",
        wanted.name,
        listed.join(", ")
    ))
}

/// For a wanted column that is none of the file's, whose names are `names`.
pub(super) fn partition_or_missing<T>(
    file: &str,
    names: &[impl AsRef<str>],
    wanted: &Wanted,
) -> Result<ColumnOrigin<T>> {
    let value = partition_value(file, &wanted.name);
    value
        .map(ColumnOrigin::Partition)
        .ok_or_else(|| missing(names, wanted))
}

/// Finds a wanted column among a file's columns, or else in the file's path.
pub(super) fn resolve(
    file: &str,
    names: &[impl AsRef<str>],
    wanted: &Wanted,
) -> Result<ColumnOrigin<usize>> {
    match position(names, &wanted.name)? {
        Some(column) => Ok(ColumnOrigin::Column(column)),
        None => partition_or_missing(file, names, wanted),
    }
}
