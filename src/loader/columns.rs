//! The columns that a loader gives, and which of them have a value at each token.

use std::collections::BTreeMap;

use arrow_schema::DataType;

use super::source::DataSource;
use crate::error::{Error, InFile, Result};
use crate::kernels::batch::IGNORED_LABEL;
use crate::kernels::column_types::{common_type, plain_type};
use crate::kernels::columns::{LABELS, MODEL_INPUTS};
use crate::options::Extra;
use crate::shard::format::{DOCUMENT_LENGTHS, TextName};
use crate::storage::Location;

/// A column as a source lists it.
#[derive(Clone)]
pub(super) struct Listed {
    pub name: String,
    pub may_have_token_values: bool,
    /// Each type that a file or a run gives it, with the first such one.
    pub types: BTreeMap<DataType, Location>,
}

impl Listed {
    /// Lists of floats are multi-hot labels, which have a value for each class.
    fn has_token_values(&self) -> bool {
        let holds_floats =
            |own: &DataType| matches!(own, DataType::List(item) if item.data_type().is_floating());
        self.may_have_token_values && !self.types.keys().any(holds_floats)
    }

    fn common_type(&self) -> Result<Option<DataType>> {
        if self.types.len() < 2 {
            return Ok(None);
        }
        let mut common = DataType::Null;
        for (own, file) in &self.types {
            let conflict = || {
                let name = &self.name;
                Error::data(format!(
                    "the column {name:?} is {own} here and {common} in other files; choose the columns to load"
                ))
            };
            common = common_type(&common, &plain_type(own))
                .ok_or_else(conflict)
                .in_file(file)?;
        }
        Ok(Some(common))
    }
}

/// A column with one value a row.
pub(super) struct RowColumn {
    pub name: String,
    /// The type to give it, if its files differ.
    pub common_type: Option<DataType>,
}

/// A column with a value, or for `offset_mapping` two, at each token.
#[derive(Clone, Debug)]
pub(super) struct TokenColumn {
    pub name: String,
    /// What stands at padding, and for null.
    pub filler: i32,
    pub width: usize,
}

impl TokenColumn {
    fn new(name: String, filler: i32) -> Self {
        Self {
            name,
            filler,
            width: 1,
        }
    }

    /// The text's column of this name, if that is one with values at tokens.
    fn of(text: &TextName, name: &str) -> Option<Self> {
        let kinds = [
            (LABELS, IGNORED_LABEL),
            (Extra::WordIds.name(), -1),
            (Extra::SequenceIds.name(), -1),
            (Extra::SpecialTokensMask.name(), 1),
            (Extra::PositionIds.name(), 0),
            (Extra::OffsetMapping.name(), 0),
        ];
        let (kind, filler) = kinds
            .into_iter()
            .find(|(kind, _)| text.column(kind) == name)?;
        Some(Self {
            width: if kind == Extra::OffsetMapping.name() {
                2
            } else {
                1
            },
            ..Self::new(name.into(), filler)
        })
    }
}

pub(super) struct LoadedColumns {
    /// For each text of a row, its three model inputs and then its other token columns.
    pub texts: Vec<Vec<TokenColumn>>,
    pub others: Vec<RowColumn>,
}

/// A source's columns that are to be loaded, besides the model inputs.
fn wanted(source: &DataSource, chosen: Option<&[String]>) -> Result<Vec<Listed>> {
    if let Some(name) = chosen
        .into_iter()
        .flatten()
        .find(|name| !source.has_column(name))
    {
        let names = Vec::from_iter(source.columns.iter().map(|column| &column.name));
        return Err(Error::usage(format!(
            "there is no column {name:?}; the columns are {names:?}"
        )));
    }
    let inputs = Vec::from_iter(source.texts.iter().flat_map(TextName::model_inputs));
    // No model takes the lengths of documents. They serve to keep documents apart.
    let has_lengths = source
        .any_run()
        .is_some_and(|run| run.manifest.settings.rows.whole_documents);
    let is_wanted = |name: &String| match chosen {
        _ if inputs.contains(name) => false,
        Some(chosen) => chosen.contains(name),
        None => !(has_lengths && name == DOCUMENT_LENGTHS),
    };
    Ok(source
        .columns
        .iter()
        .filter(|column| is_wanted(&column.name))
        .cloned()
        .collect())
}

/// Adds the types of another source's columns, which must be the same columns.
fn merge(columns: &mut [Listed], others: Vec<Listed>) -> Result<()> {
    let kinds = |columns: &[Listed]| {
        BTreeMap::from_iter(
            columns
                .iter()
                .map(|column| (column.name.clone(), column.has_token_values())),
        )
    };
    let ours = kinds(columns);
    let theirs = kinds(&others);
    if let Some(name) = ours
        .keys()
        .chain(theirs.keys())
        .find(|name| ours.get(*name) != theirs.get(*name))
    {
        return Err(Error::usage(format!(
            "the column {name:?} is not the same in all the runs, or not in all; choose the ⟦columns⟧ to load"
        )));
    }
    for other in others {
        if let Some(column) = columns.iter_mut().find(|column| column.name == other.name) {
            column.types.extend(other.types);
        }
    }
    Ok(())
}

impl LoadedColumns {
    pub fn choose(sources: &[DataSource], chosen: Option<&[String]>) -> Result<Self> {
        let texts = &sources[0].texts;
        let mut listed = wanted(&sources[0], chosen)?;
        for source in &sources[1..] {
            if source.texts != *texts {
                return Err(Error::usage("the runs do not have the same text columns"));
            }
            merge(&mut listed, wanted(source, chosen)?)?;
        }
        let inputs = |text: &TextName| {
            text.model_inputs()
                .map(|name| TokenColumn::new(name, 0))
                .into()
        };
        let mut columns = Self {
            texts: texts.iter().map(inputs).collect(),
            others: Vec::new(),
        };
        for column in listed {
            let of_text = |(at, text)| Some((at, TokenColumn::of(text, &column.name)?));
            match texts.iter().enumerate().find_map(of_text) {
                Some((text, tokens)) if column.has_token_values() => {
                    columns.texts[text].push(tokens)
                }
                _ => columns.others.push(RowColumn {
                    common_type: column.common_type()?,
                    name: column.name,
                }),
            }
        }
        Ok(columns)
    }

    pub fn has(&self, name: &str) -> bool {
        let is_token_column = self
            .texts
            .iter()
            .flatten()
            .any(|column| column.name == name);
        is_token_column || self.others.iter().any(|column| column.name == name)
    }

    /// Fails unless a row has one text, as `option` needs.
    pub fn require_one_text(&self, option: &str) -> Result<()> {
        if self.texts[0][0].name == MODEL_INPUTS[0] {
            return Ok(());
        }
        Err(Error::usage(format!(
            "{option} needs rows of one text, and these have several"
        )))
    }
}
