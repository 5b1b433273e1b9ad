//! What follows from a job's settings: the columns that it reads, and what it does with each.

use arrow_array::new_empty_array;
use arrow_schema::DataType;

use super::answers::Answers;
use super::kept::{self, KeptColumns};
use super::labels::LabelColumn;
use super::options::{JobSettings, OnNull};
use super::stated::ColumnType;
use crate::error::{ErrorKind, Result};
use crate::kernels::Input;
use crate::options::Truncation;
use crate::shard::Totals;
use crate::shard::format::TextName;
use crate::source::{Reading, Wanted, only_nulls};

/// A job's wanted columns, or their types, by what it does with them.
pub(super) struct ByUse<'a, T> {
    pub texts: &'a [T],
    pub pair: Option<&'a T>,
    pub labels: Option<&'a T>,
    pub answers: Option<&'a T>,
    pub kept: &'a [T],
}

impl<'a, T> ByUse<'a, T> {
    /// The text that answers lie in.
    pub fn context(&self, settings: &JobSettings) -> &'a T {
        self.pair
            .filter(|_| settings.context_sequence() == 1)
            .unwrap_or(&self.texts[0])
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

    /// Which text of a row its answer lies in: the second, unless only the first is cut into windows.
    pub fn context_sequence(&self) -> u8 {
        u8::from(self.pair_column.is_some() && self.options.truncation != Truncation::OnlyFirst)
    }

    /// Among the wanted columns, the text that has an answer in the other one.
    pub fn question_column(&self) -> Option<usize> {
        let has_question = self.answer_column.is_some() && self.pair_column.is_some();
        has_question.then(|| 1 - usize::from(self.context_sequence()))
    }

    pub fn label_type(&self) -> Option<ColumnType> {
        self.types.get(self.label_column.as_ref()?).copied()
    }

    pub fn wanted_labels(&self, name: &str) -> Wanted {
        match self.label_type() {
            Some(_) => Wanted::stated(name),
            None => Wanted::label(name),
        }
    }

    /// The columns come in the order of [`ByUse`].
    pub fn reading(&self) -> Result<Reading> {
        let texts = self.more_columns.iter().chain(&self.pair_column);
        let mut others = Vec::from_iter(texts.map(|name| Wanted::text(name)));
        others.extend(
            self.label_column
                .as_deref()
                .map(|name| self.wanted_labels(name)),
        );
        others.extend(self.answer_column.as_deref().map(Wanted::verbatim));
        for name in &self.keep {
            let is_stated = self.types.contains_key(name);
            others.push(if is_stated {
                Wanted::stated(name)
            } else {
                Wanted::value(name)
            });
        }
        let texts = self.text_count() + usize::from(self.pair_column.is_some());
        let labels_at = self.label_column.is_some().then_some(texts);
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

    pub(super) fn by_use<'a, T>(&self, wanted: &'a [T]) -> ByUse<'a, T> {
        let (texts, mut rest) = wanted.split_at(self.text_count());
        let mut next_if_given =
            |name: &Option<String>| name.as_ref().and_then(|_| rest.split_off_first());
        ByUse {
            texts,
            pair: next_if_given(&self.pair_column),
            labels: next_if_given(&self.label_column),
            answers: next_if_given(&self.answer_column),
            kept: rest,
        }
    }

    /// Checks that a file's columns, of these types, can be encoded.
    pub fn check_types(&self, types: &[DataType]) -> Result<()> {
        let types = self.by_use(types);
        for (name, data_type) in self.keep.iter().zip(types.kept) {
            kept::check_storable(name, data_type, self.types.get(name).copied())?;
        }
        for text in types.texts.iter().chain(types.pair) {
            let checked = Input::new(&new_empty_array(text)).check_types();
            checked.map_err(|error| error.with_kind(ErrorKind::Data))?;
        }
        if let Some(labels) = types.labels {
            LabelColumn::check_type(labels, self.label_type())?;
        }
        types.answers.map_or(Ok(()), |answers| {
            Answers::check_types(answers, types.context(self))
        })
    }

    /// Fails for a run none of whose rows had a text.
    pub fn check_some_text(&self, totals: &Totals) -> Result<()> {
        // A row that is skipped for its missing label or answer counts as null too.
        let has_targets = self.label_column.is_some() || self.answer_column.is_some();
        let counts_texts_alone = self.on_null != OnNull::Skip || !has_targets;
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
