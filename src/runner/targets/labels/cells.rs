//! The cells of a label column, each as one label or several.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array};
use arrow_cast::cast;
use arrow_schema::DataType;

use super::lists::{split, written_list};
use super::names::{folded, trim};
use crate::error::Result;
use crate::kernels::column_types::{cast_exactly, plain_type};
use crate::kernels::text::{Lists, Strings};
use crate::runner::stated::parse_integer;

pub(super) enum Label<'a> {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(Cow<'a, str>),
}

impl Label<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Boolean(value) => u8::from(*value).to_string().into(),
            Self::Integer(value) => value.to_string().into(),
            Self::Float(value) => format!("{value:?}").into(),
            Self::Text(text) => Cow::Borrowed(text),
        }
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(*value),
            _ => parse_integer(&plain_digits(&self.text())),
        }
    }

    pub fn as_score(&self, has_decimal_commas: bool) -> Option<f32> {
        let score = match self {
            Self::Boolean(value) => (*value).into(),
            Self::Integer(value) => *value as f32,
            Self::Float(value) => *value as f32,
            Self::Text(text) if has_decimal_commas => parse_score(&text.replacen(',', ".", 1))?,
            Self::Text(text) => parse_score(text)?,
        };
        score.is_finite().then_some(score)
    }
}

/// Writes full-width digits and a typographer's minus in ASCII.
pub(super) fn plain_digits(text: &str) -> Cow<'_, str> {
    match text.is_ascii() {
        true => text.into(),
        false => folded(text).replace('\u{2212}', "-").into(),
    }
}

pub(super) fn parse_score(text: &str) -> Option<f32> {
    let score = plain_digits(text).parse::<f64>().ok()? as f32;
    score.is_finite().then_some(score)
}

/// An array of single labels.
pub(super) enum LabelArray<'a> {
    Booleans(BooleanArray),
    Integers(Int64Array),
    Floats(Float64Array),
    Texts(Strings<'a>),
}

impl<'a> LabelArray<'a> {
    pub fn new(array: &'a ArrayRef) -> Result<Self> {
        Ok(match plain_type(array.data_type()) {
            DataType::Utf8 | DataType::Binary | DataType::Null => Self::Texts(Strings::new(array)?),
            DataType::Boolean => {
                Self::Booleans(cast(array, &DataType::Boolean)?.as_boolean().clone())
            }
            own if own.is_integer() => Self::Integers(
                cast_exactly(array, &DataType::Int64)?
                    .as_primitive()
                    .clone(),
            ),
            _ => Self::Floats(cast(array, &DataType::Float64)?.as_primitive().clone()),
        })
    }

    /// A blank text and NaN, which is how pandas writes a gap, are null too.
    pub fn get(&self, at: usize) -> Result<Option<Label<'a>>> {
        Ok(match self {
            Self::Booleans(values) => values
                .is_valid(at)
                .then(|| Label::Boolean(values.value(at))),
            Self::Integers(values) => values
                .is_valid(at)
                .then(|| Label::Integer(values.value(at))),
            Self::Floats(values) => {
                let value = values.value(at);
                (values.is_valid(at) && !value.is_nan()).then_some(Label::Float(value))
            }
            Self::Texts(texts) => texts
                .get(at)?
                .map(trim)
                .filter(|text| !text.is_empty())
                .map(|text| Label::Text(text.into())),
        })
    }

    fn is_blank_text(&self, at: usize) -> bool {
        matches!(self, Self::Texts(texts) if texts.get(at).is_ok_and(|text| text.map(trim) == Some("")))
    }
}

/// What makes several labels of a text.
#[derive(Clone)]
pub(super) enum Splitting {
    Never,
    /// A list as Python or JSON writes it.
    WrittenLists,
    /// Such a list, or else this between the labels.
    At(String),
}

pub(super) enum LabelCell<'a> {
    Null,
    One(Label<'a>),
    Several(Vec<Label<'a>>),
}

/// A column of single labels, of lists, or of texts that hold several.
pub(super) struct LabelCells<'a> {
    lists: Option<Lists<'a>>,
    labels: LabelArray<'a>,
    splitting: &'a Splitting,
}

impl<'a> LabelCells<'a> {
    pub fn new(column: &'a ArrayRef, splitting: &'a Splitting) -> Result<Self> {
        let lists = Lists::new(column);
        Ok(Self {
            labels: LabelArray::new(lists.as_ref().map_or(column, |lists| lists.values))?,
            lists,
            splitting,
        })
    }

    pub fn get(&self, row: usize) -> Result<LabelCell<'a>> {
        if let Some(lists) = &self.lists {
            let Some(items) = lists.get(row) else {
                return Ok(LabelCell::Null);
            };
            let labels = items.filter_map(|at| self.labels.get(at).transpose());
            return labels.collect::<Result<_>>().map(LabelCell::Several);
        }
        let is_separated = matches!(self.splitting, Splitting::At(_));
        let text = match self.labels.get(row)? {
            Some(Label::Text(Cow::Borrowed(text))) => text,
            Some(other) => return Ok(LabelCell::One(other)),
            None if is_separated && self.labels.is_blank_text(row) => "",
            None => return Ok(LabelCell::Null),
        };
        let items = match self.splitting {
            Splitting::Never => None,
            Splitting::WrittenLists => written_list(text),
            Splitting::At(separator) => {
                written_list(text).or_else(|| Some(split(text, separator).map(Cow::from).collect()))
            }
        };
        Ok(match items {
            Some(items) => LabelCell::Several(items.into_iter().map(Label::Text).collect()),
            None => LabelCell::One(Label::Text(text.into())),
        })
    }
}
