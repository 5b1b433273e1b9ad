//! From the values of a label column to ids and scores.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Float32Array, Int64Array, ListArray};

use super::cells::{Label, LabelArray, LabelCell, LabelCells, Splitting};
use super::gaps::Gap;
use super::lists::written_list;
use super::names::Ids;
use super::scheme::{LabelKind, LabelScheme};
use crate::error::{Error, Result};
use crate::kernels::batch::IGNORED_LABEL;
use crate::kernels::columns::{list_of, offsets_of};
use crate::kernels::text::Lists;
use crate::runner::options::OnNull;
use crate::runner::stated::Misfits;
use crate::source::quoted;

/// What `datasets` gives the rows of a test set, whose classes are secret.
const UNLABELLED: i64 = -1;
const LISTED_NAMES: usize = 3;

/// Why a row has no label.
enum Fault {
    Null,
    /// A word such as `NA`, which is none of the classes.
    Gap(String),
    Bad(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Bad(error)
    }
}

impl Fault {
    fn not(label: &str, expected: &str) -> Self {
        if Gap::of(label).is_some() {
            return Self::Gap(label.into());
        }
        let cause = format!("the label {} is not {expected}", quoted(label));
        Self::Bad(Error::data(cause))
    }
}

pub(super) struct Labeller {
    pub scheme: LabelScheme,
    on_null: OnNull,
    ids: Ids,
    /// With names such as 1 to 5, an integer is a name and no id.
    has_integer_names: bool,
    /// With the name true or false, a boolean is a name and no id.
    has_boolean_names: bool,
}

impl Labeller {
    pub fn new(scheme: LabelScheme, on_null: OnNull) -> Self {
        let names = scheme.names.as_deref().unwrap_or_default();
        let ids = Ids::new(names);
        Self {
            has_boolean_names: ids.get("true").or(ids.get("false")).is_some(),
            has_integer_names: names.iter().any(|name| name.trim().parse::<i64>().is_ok()),
            ids,
            on_null,
            scheme,
        }
    }

    fn names(&self) -> &[String] {
        self.scheme.names.as_deref().unwrap_or_default()
    }

    /// `declared` has the names that the label's own input gives its integers.
    fn id_of(&self, label: &Label, declared: Option<&[String]>) -> Result<i64, Fault> {
        if self.scheme.names.is_none() {
            let expected = "a whole number, as the run's other labels are";
            return label
                .as_integer()
                .ok_or_else(|| Fault::not(&label.text(), expected));
        }
        if let Label::Text(text) = label
            && let Some(id) = self.ids.get(text)
        {
            return Ok(id);
        }
        if let Label::Boolean(value) = label
            && self.has_boolean_names
        {
            return self.id_of_name(&value.to_string());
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
            None if self.has_integer_names => self.ids.get(&number.to_string()),
            None => index
                .is_some_and(|index| index < self.names().len())
                .then_some(number),
        };
        // A multi-hot row has no place for them.
        let is_placeholder = [UNLABELLED, IGNORED_LABEL.into()].contains(&number)
            && self.scheme.kind != LabelKind::MultiHot;
        found
            .or(is_placeholder.then_some(number))
            .ok_or_else(|| self.unlisted(&label.text()))
    }

    fn id_of_name(&self, name: &str) -> Result<i64, Fault> {
        self.ids.get(name).ok_or_else(|| self.unlisted(name))
    }

    fn unlisted(&self, label: &str) -> Fault {
        let names = self.names();
        let listed = &names[..names.len().min(LISTED_NAMES)];
        let may_be_several = label.contains([',', ';', '|']) || written_list(label).is_some();
        let advice = match may_be_several && self.scheme.notation.separator.is_none() {
            true => "; for several labels in a cell, pass ⟦label_separator⟧",
            false => "",
        };
        let count = names.len();
        let expected = format!("one of the run's {count} classes, such as {listed:?}{advice}");
        Fault::not(label, &expected)
    }

    fn score_of(&self, label: &Label) -> Result<f32, Fault> {
        let score = label.as_score(self.scheme.notation.has_decimal_commas);
        score.ok_or_else(|| Fault::not(&label.text(), "a finite number"))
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
        let id_of = |label: &Label| self.id_of(label, declared.map(|group| &group.names[..]));
        let rows = column.len();
        Ok(match self.scheme.kind {
            LabelKind::Class => {
                let labels = LabelArray::new(column)?;
                let of_row = |row| id_of(&labels.get(row)?.ok_or(Fault::Null)?);
                Arc::new(Int64Array::from_iter(self.each_row(rows, misfits, of_row)))
            }
            LabelKind::Score => {
                let labels = LabelArray::new(column)?;
                let of_row = |row| self.score_of(&labels.get(row)?.ok_or(Fault::Null)?);
                Arc::new(Float32Array::from_iter(
                    self.each_row(rows, misfits, of_row),
                ))
            }
            LabelKind::Words => {
                let Some(lists) = Lists::new(column) else {
                    return Ok(Arc::clone(column));
                };
                let labels = LabelArray::new(lists.values)?;
                let of_word = |at| labels.get(at)?.as_ref().map(id_of).transpose();
                let of_row = |row| lists.get(row).ok_or(Fault::Null)?.map(of_word).collect();
                id_lists(self.each_row(rows, misfits, of_row))
            }
            LabelKind::MultiHot => {
                let separator = self.scheme.notation.separator.clone();
                let splitting = separator.map_or(Splitting::WrittenLists, Splitting::At);
                let cells = LabelCells::new(column, &splitting)?;
                let of_row = |row| self.classes_of(cells.get(row)?, id_of);
                id_lists(self.each_row(rows, misfits, of_row))
            }
        })
    }

    fn each_row<T>(
        &self,
        rows: usize,
        misfits: &mut Misfits,
        convert: impl Fn(usize) -> Result<T, Fault>,
    ) -> impl Iterator<Item = Option<T>> {
        (0..rows).map(move |row| {
            let misfit = match convert(row) {
                Ok(value) => return Some(value),
                Err(Fault::Null) => return None,
                Err(Fault::Gap(_)) if self.on_null == OnNull::Skip => return None,
                Err(Fault::Gap(word)) => Error::data(format!(
                    "the label is missing: {} is none of the run's; ⟦on_null=skip⟧ leaves out such rows",
                    quoted(&word)
                )),
                Err(Fault::Bad(error)) => error,
            };
            misfits.entry(row).or_insert(misfit);
            None
        })
    }

    /// The ids of a multi-hot row's classes.
    fn classes_of(
        &self,
        cell: LabelCell,
        id_of: impl Fn(&Label) -> Result<i64, Fault>,
    ) -> Result<Vec<Option<i64>>, Fault> {
        let notation = &self.scheme.notation;
        let labels = match cell {
            LabelCell::Null if notation.nulls_are_blank && self.on_null == OnNull::Empty => {
                Vec::new()
            }
            LabelCell::Null => return Err(Fault::Null),
            LabelCell::One(label) => vec![label],
            LabelCell::Several(labels) => labels,
        };
        let mut ids = Vec::new();
        for label in &labels {
            let id = Some(id_of(label)?);
            if ids.contains(&id) && notation.separator.is_none() {
                return Err(repeated(label).into());
            }
            ids.push(id);
        }
        Ok(ids)
    }

    /// What a shard holds for rows that [`convert`](Self::convert) gave. Multi-hot rows may be very wide, so they
    /// stay lists of ids until here.
    pub fn stored(&self, labels: ArrayRef) -> Result<ArrayRef> {
        if self.scheme.kind != LabelKind::MultiHot {
            return Ok(labels);
        }
        let width = self.names().len();
        let offsets = offsets_of(std::iter::repeat_n(width, labels.len()))?;
        let mut values = vec![0.0; width * labels.len()];
        for (row, ids) in labels.as_list::<i32>().iter().enumerate() {
            for &id in ids
                .iter()
                .flat_map(|ids| ids.as_primitive::<Int64Type>().values())
            {
                values[row * width + id as usize] = 1.0;
            }
        }
        let values = Arc::new(Float32Array::from(values));
        Ok(Arc::new(list_of(offsets, values, None)))
    }

    /// The bytes of a stored row, where they are enough to matter for the size of a row group.
    pub fn stored_bytes(&self) -> u32 {
        match self.scheme.kind {
            LabelKind::MultiHot => (self.names().len() * size_of::<f32>()) as u32,
            _ => 0,
        }
    }
}

/// Whether a row that [`Labeller::convert`] gave has the class -1.
pub(super) fn is_unlabelled(labels: &ArrayRef, row: usize) -> bool {
    let classes = labels.as_primitive_opt::<Int64Type>();
    classes.is_some_and(|classes| classes.value(row) == UNLABELLED)
}

fn id_lists(rows: impl Iterator<Item = Option<Vec<Option<i64>>>>) -> ArrayRef {
    Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(rows))
}

/// The column is at fault and not the row, so skipping bad rows does not pass over this.
fn repeated(label: &Label) -> Error {
    let cause = format!(
        "the list of labels has {} twice, as the tags of words do; those need text that is already split, \
         as a list of words a row. If they are classes of the whole text, pass ⟦label_separator⟧",
        quoted(&*label.text())
    );
    Error::data(cause).unskippable()
}
