//! From the values of a label column to ids and scores.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Float32Array, Float64Array, Int64Array};
use arrow_cast::cast;
use arrow_schema::DataType;

use super::{LabelKind, LabelScheme};
use crate::column_types::{cast_exactly, plain_type};
use crate::error::{Error, Result};
use crate::kernels::batch::IGNORED_LABEL;
use crate::kernels::columns::{list_of, offsets_of};
use crate::kernels::text::{Lists, Strings};
use crate::runner::stated::{Misfits, parse_integer};

/// What `datasets` gives the rows of a test set, whose classes are secret.
const UNLABELLED: i64 = -1;
const LISTED_NAMES: usize = 20;

#[derive(Clone, Copy)]
pub(super) enum Label<'a> {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(&'a str),
}

impl<'a> Label<'a> {
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Boolean(value) => u8::from(value).to_string().into(),
            Self::Integer(value) => value.to_string().into(),
            Self::Float(value) => format!("{value:?}").into(),
            Self::Text(text) => text.into(),
        }
    }

    fn as_integer(self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(value),
            _ => parse_integer(&self.text()),
        }
    }

    pub fn as_score(self) -> Option<f32> {
        let score = match self {
            Self::Boolean(value) => value.into(),
            Self::Integer(value) => value as f32,
            Self::Float(value) => value as f32,
            Self::Text(text) => text.parse::<f64>().ok()? as f32,
        };
        score.is_finite().then_some(score)
    }

    fn is_not(self, expected: &str) -> Error {
        let shown: String = self.text().chars().take(40).collect();
        Error::data(format!("the label {shown:?} is not {expected}"))
    }
}

/// An array of single labels.
pub(super) enum Labels<'a> {
    Booleans(BooleanArray),
    Integers(Int64Array),
    Floats(Float64Array),
    Texts(Strings<'a>),
}

impl<'a> Labels<'a> {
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
                .map(str::trim)
                .filter(|text| !text.is_empty())
                .map(Label::Text),
        })
    }
}

pub(in crate::runner) struct Labeller {
    pub scheme: LabelScheme,
    ids: HashMap<String, i64>,
    /// With names such as 1 to 5, an integer is a name and no id.
    has_integer_names: bool,
    /// The ids of the names true and false, in any case. If there is either, a boolean is a name and no id.
    ids_of_booleans: HashMap<bool, i64>,
}

impl Labeller {
    pub fn new(scheme: LabelScheme) -> Self {
        let names = scheme.names.iter().flatten();
        let ids = HashMap::<_, _>::from_iter(names.map(|name| name.trim().to_owned()).zip(0..));
        let as_boolean = |(name, &id): (&String, _)| Some((name.to_lowercase().parse().ok()?, id));
        Self {
            ids_of_booleans: ids.iter().filter_map(as_boolean).collect(),
            has_integer_names: ids.keys().any(|name| name.parse::<i64>().is_ok()),
            ids,
            scheme,
        }
    }

    /// `declared` has the names that the label's own input gives its integers.
    fn id_of(&self, label: Label, declared: Option<&[String]>) -> Result<i64> {
        let Some(names) = &self.scheme.names else {
            return label
                .as_integer()
                .ok_or_else(|| label.is_not("a whole number, as the run's other labels are"));
        };
        if let Label::Text(text) = label
            && let Some(&id) = self.ids.get(text)
        {
            return Ok(id);
        }
        if let Label::Boolean(value) = label
            && !self.ids_of_booleans.is_empty()
        {
            let id = self.ids_of_booleans.get(&value).copied();
            return id.ok_or_else(|| self.unlisted(Label::Text(&value.to_string())));
        }
        let Some(number) = label.as_integer() else {
            return self.id_of_name(&label.text());
        };
        let index = usize::try_from(number).ok();
        let found = match declared {
            Some(own) => match index.and_then(|index| own.get(index)) {
                Some(name) => return self.id_of_name(name.trim()),
                None => None,
            },
            None if self.has_integer_names => self.ids.get(&number.to_string()).copied(),
            None => index
                .is_some_and(|index| index < names.len())
                .then_some(number),
        };
        let is_placeholder = [UNLABELLED, IGNORED_LABEL.into()].contains(&number);
        found
            .or(is_placeholder.then_some(number))
            .ok_or_else(|| self.unlisted(label))
    }

    fn id_of_name(&self, name: &str) -> Result<i64> {
        self.ids
            .get(name)
            .copied()
            .ok_or_else(|| self.unlisted(Label::Text(name)))
    }

    fn unlisted(&self, label: Label) -> Error {
        let names = self.scheme.names.as_deref().unwrap_or_default();
        let listed = &names[..names.len().min(LISTED_NAMES)];
        label.is_not(&format!(
            "one of the run's {} classes, such as {listed:?}",
            names.len()
        ))
    }

    /// Gives ids, scores, or lists of ids. A row that cannot have one is null, and is entered in `misfits`.
    pub fn convert(
        &self,
        column: &ArrayRef,
        input: usize,
        misfits: &mut Misfits,
    ) -> Result<ArrayRef> {
        let mut groups = self.scheme.declared.iter();
        let declared = groups.find(|group| group.inputs.binary_search(&input).is_ok());
        let id_of = |label: Label| self.id_of(label, declared.map(|group| &group.names[..]));
        let score_of = |label: Label| {
            label
                .as_score()
                .ok_or_else(|| label.is_not("a finite number"))
        };
        Ok(match self.scheme.kind {
            LabelKind::Class => Arc::new(Int64Array::from(each_row(column, misfits, id_of)?)),
            LabelKind::Score => Arc::new(Float32Array::from(each_row(column, misfits, score_of)?)),
            LabelKind::Words => each_word(column, misfits, id_of)?,
        })
    }
}

fn or_misfit<T>(outcome: Result<Option<T>>, row: usize, misfits: &mut Misfits) -> Option<T> {
    outcome.unwrap_or_else(|misfit| {
        misfits.entry(row).or_insert(misfit);
        None
    })
}

fn each_row<T>(
    column: &ArrayRef,
    misfits: &mut Misfits,
    convert: impl Fn(Label) -> Result<T>,
) -> Result<Vec<Option<T>>> {
    let labels = Labels::new(column)?;
    let of_row = |row| labels.get(row)?.map(&convert).transpose();
    Ok((0..column.len())
        .map(|row| or_misfit(of_row(row), row, misfits))
        .collect())
}

fn each_word(
    column: &ArrayRef,
    misfits: &mut Misfits,
    id_of: impl Fn(Label) -> Result<i64>,
) -> Result<ArrayRef> {
    let Some(lists) = Lists::new(column) else {
        return Ok(Arc::clone(column));
    };
    let labels = Labels::new(lists.values)?;
    let of_word = |at| labels.get(at)?.map(&id_of).transpose();
    let words_of = |row| lists.get(row).unwrap_or_default();
    let mut ids = Vec::new();
    for row in 0..column.len() {
        ids.extend(words_of(row).map(|at| or_misfit(of_word(at), row, misfits)));
    }
    let offsets = offsets_of((0..column.len()).map(|row| words_of(row).len()))?;
    Ok(Arc::new(list_of(
        offsets,
        Arc::new(Int64Array::from(ids)),
        column.nulls().cloned(),
    )))
}
