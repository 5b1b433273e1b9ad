//! A column of a table of files: its type in a query, and the forms in which a job takes it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray, new_null_array};
use arrow_schema::DataType;
use arrow_schema::extension::{EXTENSION_TYPE_NAME_KEY, ExtensionType, Uuid};

use super::batch::InputBatch;
use super::class_names;
use super::columns::{Wanted, partition_value};
use super::options::InputOptions;
use super::reader::{FoundColumn, wide_column_error};
use super::survey::Surveyed;
use super::text::quoted;
use super::types::{Evidence, QueryType, Typing, settle_type};
use crate::error::{Error, InFile, Result};
use crate::kernels::column_types::{cast_exactly, common_type};

/// A folder's name writes numbers and texts alike, whatever the format of the files in it.
const TYPING_OF_KEYS: Typing = Typing::Untyped {
    has_semicolons: false,
};

/// How a column gives its numbers. A workbook may store 0.25 and show `25%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Numbers {
    /// Its files have only one form of them.
    Written,
    Shown,
    Stored,
}

/// A column of a [`FileTable`](super::FileTable).
#[derive(Clone, Debug)]
pub struct TableColumn {
    name: String,
    /// Its place among the columns that the files were surveyed for.
    pub(super) place: usize,
    kept_type: DataType,
    query_type: QueryType,
    typing: Typing,
    numbers: Numbers,
    /// The different lists of classes that its files declare.
    class_lists: Arc<BTreeSet<Vec<String>>>,
    has_uuids: bool,
    has_wide_integers: bool,
}

impl TableColumn {
    pub(super) fn infer(
        found: FoundColumn,
        at: usize,
        inputs: &[Surveyed],
        options: &InputOptions,
    ) -> Result<Self> {
        let FoundColumn {
            name,
            holds_objects,
            ..
        } = found;
        let kept_type = match common_type_of(&name, at, inputs) {
            Err(_) if holds_objects => DataType::Utf8,
            common => common?,
        };
        let typing = typing_of(inputs);
        let evidence = evidence_of(&name, at, inputs);
        let is_key = !inputs.iter().any(|input| has_own(input, &name));
        let query_type = match kept_type {
            _ if options.all_varchar => QueryType::Kept,
            _ if holds_objects => evidence.type_of_objects(),
            _ if is_key => evidence.type_of_texts(TYPING_OF_KEYS),
            DataType::Utf8 => evidence.type_of_texts(typing),
            _ => QueryType::Kept,
        };
        let numbers = match inputs
            .iter()
            .any(|input| input.description.has_number_formats)
        {
            true => Numbers::Shown,
            false => Numbers::Written,
        };
        Ok(Self {
            class_lists: Arc::new(class_lists_of(&name, inputs)),
            has_uuids: inputs
                .iter()
                .any(|input| input.description.uuid_columns.contains(&name)),
            has_wide_integers: inputs
                .iter()
                .any(|input| input.description.wide_columns.contains(&name)),
            name,
            place: at,
            kept_type,
            query_type,
            typing,
            numbers,
        })
    }

    /// The key of `key=value` folders in the paths of files that are not surveyed.
    pub(super) fn of_key(key: &str, files: impl Iterator<Item = String>) -> Self {
        let mut evidence = Evidence::default();
        for file in files {
            note_key(&mut evidence, &file, key);
        }
        Self {
            name: key.into(),
            place: 0,
            kept_type: DataType::Utf8,
            query_type: evidence.type_of_texts(TYPING_OF_KEYS),
            typing: Typing::Typed,
            numbers: Numbers::Written,
            class_lists: Arc::default(),
            has_uuids: false,
            has_wide_integers: false,
        }
    }

    /// Its name in the files.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether a file says more of it than its type: that its bytes are UUIDs, or what the classes of a `ClassLabel`
    /// are named. [`stream_metadata`](Self::stream_metadata) tells a job.
    pub fn has_metadata(&self) -> bool {
        self.has_uuids || !self.class_lists.is_empty()
    }

    /// Fails for a column of Polars' 128-bit integers, which Arrow does not have.
    pub fn check_is_readable(&self) -> Result<()> {
        match self.has_wide_integers {
            true => Err(wide_column_error(&self.name)),
            false => Ok(()),
        }
    }

    /// The type of its arrays, in which a query computes. A CSV file's `1.10` is a float here.
    pub fn data_type(&self) -> DataType {
        let own = self.query_type.data_type();
        own.unwrap_or_else(|| self.kept_type.clone())
    }

    /// The column as a job copies it into shards, where that differs. A CSV file's `1.10` is text there.
    pub fn as_kept(&self) -> Option<Self> {
        (self.data_type() != self.kept_type).then(|| Self {
            query_type: QueryType::Kept,
            ..self.clone()
        })
    }

    /// The text of the numbers that a workbook stores, such as `0.25` where it shows `25%`. `None` for other files.
    /// A job takes it under the name that [`STORED_NUMBERS_PREFIX`](super::STORED_NUMBERS_PREFIX) gives.
    pub fn as_stored(&self) -> Option<Self> {
        (self.numbers == Numbers::Shown).then(|| Self {
            kept_type: DataType::Utf8,
            query_type: QueryType::Kept,
            numbers: Numbers::Stored,
            ..self.clone()
        })
    }

    /// Metadata for the field of a [`RowStream`](crate::runner::RowStream) that holds the rows of these columns as a
    /// job keeps them. With it, the job reads the field as it would in the files.
    pub fn stream_metadata(columns: &[Self]) -> HashMap<String, String> {
        let is_read_as_text =
            |column: &&Self| column.kept_type == DataType::Utf8 || column.numbers == Numbers::Shown;
        let typings = columns
            .iter()
            .filter(is_read_as_text)
            .flat_map(|column| column.typing.metadata());
        let class_lists = columns
            .iter()
            .flat_map(|column| &*column.class_lists)
            .collect();
        let has_uuids = columns.iter().any(|column| column.has_uuids);
        let uuid_mark = has_uuids.then(|| (EXTENSION_TYPE_NAME_KEY.into(), Uuid::NAME.into()));
        typings
            .chain(class_names::as_field_metadata(&class_lists))
            .chain(uuid_mark)
            .collect()
    }

    /// If the column holds numbers and yet is text, a value that shows why, such as `007`, `1,234` or `NA`. Such a
    /// column has one order as text and another as numbers.
    pub fn doubtful_value(&self) -> Option<&str> {
        match &self.query_type {
            QueryType::Doubtful { value } => Some(value),
            _ => None,
        }
    }

    /// Gives texts the column's [type](Self::data_type). `None` if that cannot hold one of them exactly.
    pub fn parse(&self, texts: &StringArray) -> Option<ArrayRef> {
        self.query_type.parse(texts).ok()
    }

    pub(super) fn wanted(&self) -> Wanted {
        if self.numbers == Numbers::Stored {
            return Wanted::stated(&self.name, false);
        }
        match self.kept_type == DataType::Utf8 || self.query_type.data_type().is_some() {
            true => Wanted::verbatim(&self.name),
            false => Wanted::value(&self.name),
        }
    }

    /// Gives the column's type to `array`, which is one of the batch's columns.
    pub(super) fn convert(&self, array: &ArrayRef, batch: &InputBatch) -> Result<ArrayRef> {
        self.check_is_readable()?;
        if array.logical_null_count() == array.len() {
            return Ok(new_null_array(&self.data_type(), array.len()));
        }
        let cast = |to| {
            cast_exactly(array, to)
                .map_err(|error| error.prefixed(&format!("the column {:?}", self.name)))
        };
        let Some(data_type) = self.query_type.data_type() else {
            return cast(&self.kept_type);
        };
        let texts = cast(&DataType::Utf8)?;
        let texts = texts.as_string::<i32>();
        self.query_type.parse(texts).map_err(|row| {
            let cause = format!(
                "the column {:?} was {data_type} in its first rows, which cannot hold {} exactly; \
                 read such columns as text with ⟦all_varchar=true⟧",
                self.name,
                quoted(texts.value(row))
            );
            batch.locate(Error::data(cause).unskippable(), batch.places[row])
        })
    }
}

fn typing_of(inputs: &[Surveyed]) -> Typing {
    let descriptions = inputs.iter().map(|input| &input.description);
    let mut filled = descriptions.filter(|description| !description.is_empty);
    match filled.clone().all(|description| description.lacks_types) {
        true => Typing::Untyped {
            has_semicolons: filled.all(|description| description.has_semicolons),
        },
        false => Typing::Typed,
    }
}

fn class_lists_of(name: &str, inputs: &[Surveyed]) -> BTreeSet<Vec<String>> {
    let columns = inputs.iter().flat_map(|input| &input.description.columns);
    let named = columns.filter(|column| column.name == name);
    named
        .filter_map(|column| column.class_names.clone())
        .collect()
}

fn has_own(input: &Surveyed, name: &str) -> bool {
    input.description.columns.iter().any(|own| own.name == name)
}

fn note_key(evidence: &mut Evidence, file: &str, key: &str) {
    let value = partition_value(file, key).flatten();
    if let Some(value) = value.filter(|value| !value.is_empty()) {
        evidence.note_text(&value);
    }
}

fn evidence_of(name: &str, at: usize, inputs: &[Surveyed]) -> Evidence {
    let mut evidence = Evidence::default();
    for input in inputs {
        if let Some(own) = input.description.evidence.get(at) {
            evidence.add(own);
        }
        // A file's own column wins over a folder with the same key.
        if !has_own(input, name) {
            note_key(&mut evidence, &input.entry.url, name);
        }
    }
    evidence
}

fn common_type_of(name: &str, at: usize, inputs: &[Surveyed]) -> Result<DataType> {
    let mut common = DataType::Null;
    for input in inputs {
        let own = &input.description.types[at];
        let conflict = || {
            Error::data(format!(
                "the column {name:?} is {own} here and {common} in the files before"
            ))
        };
        common = common_type(&common, own)
            .ok_or_else(conflict)
            .in_file(&input.entry.url)?;
    }
    Ok(settle_type(&common))
}
