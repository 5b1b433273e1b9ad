//! What follows from a job's settings: the columns that it reads, and what it does with each.

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::DataType;

use super::kept::{self, KeptColumns};
use super::options::{JobSettings, OnNull};
use super::stated::ColumnType;
use super::targets::{Noun, labels};
use crate::error::{ErrorKind, Result};
use crate::kernels::Input;
use crate::shard::Totals;
use crate::shard::format::TextName;
use crate::source::{Reading, Wanted, only_nulls};

/// The columns that are tokenized, or their types.
pub(super) struct TextColumns<'a, T> {
    pub texts: &'a [T],
    pub pair: Option<&'a T>,
}

// Deriving these would ask the same of `T`.
impl<T> Copy for TextColumns<'_, T> {}

impl<T> Clone for TextColumns<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a> TextColumns<'a, ArrayRef> {
    /// What the encoder of the text of this index takes.
    pub fn input(self, text: usize) -> Input<'a> {
        Input {
            text: &self.texts[text],
            pair: self.pair.map(AsRef::as_ref),
            labels: None,
        }
    }
}

impl JobSettings {
    /// Whether an input that was opened with these settings serves for the `other` ones.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.input == other.input && self.types == other.types
    }

    pub fn text_count(&self) -> usize {
        1 + self.more_columns.len()
    }

    pub fn text_names(&self) -> Vec<TextName> {
        TextName::all(&self.input.column, &self.more_columns)
    }

    /// A job reads its texts, its pair, a column for each target, and last the kept columns. This is where the
    /// targets start.
    pub fn first_target_place(&self) -> usize {
        self.text_count() + usize::from(self.pair_column.is_some())
    }

    /// Where a target stands among the columns that the job reads, if the job has it.
    pub(super) fn place_of(&self, target: Noun) -> Option<usize> {
        let targets = self.targets();
        let index = targets
            .iter()
            .position(|own| own.noun().plural == target.plural)?;
        Some(self.first_target_place() + index)
    }

    pub(super) fn texts_among<'a, T>(&self, read: &'a [T]) -> TextColumns<'a, T> {
        let (texts, pair) = read[..self.first_target_place()].split_at(self.text_count());
        TextColumns {
            texts,
            pair: pair.first(),
        }
    }

    pub fn kept_among<'a, T>(&self, read: &'a [T]) -> &'a [T] {
        &read[read.len() - self.keep.len()..]
    }

    /// The columns whose types the option `types` may state.
    pub fn typed_columns(&self) -> Vec<String> {
        let targets = self
            .targets()
            .into_iter()
            .filter(|target| target.obeys_types());
        let names = targets.map(|target| target.wanted().name);
        names.chain(self.keep.iter().cloned()).collect()
    }

    pub fn reading(&self) -> Result<Reading> {
        let texts = self.more_columns.iter().chain(&self.pair_column);
        let mut others = Vec::from_iter(texts.map(|name| Wanted::text(name)));
        others.extend(self.targets().iter().map(|target| target.wanted()));
        for name in &self.keep {
            others.push(match self.types.get(name) {
                Some(&stated) => Wanted::stated(name, stated == ColumnType::Text),
                None => Wanted::value(name),
            });
        }
        let labels_at = self.place_of(labels::NOUN);
        let mut input = self.input.clone();
        if let Some((template, end)) = input.template.as_mut().zip(self.end_token.as_ref()) {
            *template = without_outer_tokens(template, end).into();
        }
        Ok(Reading::new(&input, others)?.with_labels_at(labels_at))
    }

    pub(super) fn kept(&self) -> KeptColumns<'_> {
        KeptColumns {
            names: &self.keep,
            stated: &self.types,
        }
    }

    /// Checks that a file's columns, of these types, can be encoded.
    pub fn check_types(&self, types: &[DataType]) -> Result<()> {
        for (name, data_type) in self.keep.iter().zip(self.kept_among(types)) {
            kept::check_storable(name, data_type, self.types.get(name).copied())?;
        }
        let (texts, others) = types.split_at(self.first_target_place());
        for text in texts {
            let checked = Input::new(&new_empty_array(text)).check_types();
            checked.map_err(|error| error.with_kind(ErrorKind::Data))?;
        }
        for (target, own) in self.targets().iter().zip(others) {
            target.check_type(own, self.texts_among(types))?;
        }
        Ok(())
    }

    /// Fails for a run none of whose rows had a text.
    pub fn check_some_text(&self, totals: &Totals) -> Result<()> {
        // A row that is skipped for a target's missing value counts as null too.
        let counts_texts_alone = self.on_null != OnNull::Skip || self.targets().is_empty();
        let has_only_nulls =
            totals.null_rows > 0 && totals.null_rows + totals.bad_rows == totals.input_rows;
        if counts_texts_alone && has_only_nulls {
            return Err(only_nulls("a text column", totals.null_rows));
        }
        Ok(())
    }
}

/// A template less the end tokens at its two ends, since the job puts one between documents itself.
fn without_outer_tokens<'a>(mut template: &'a str, end: &str) -> &'a str {
    while let Some(rest) = template.trim_end().strip_suffix(end) {
        template = rest;
    }
    template.trim_start_matches(end)
}
