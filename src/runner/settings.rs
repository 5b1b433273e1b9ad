//! What follows from a job's settings: the columns that it reads, and what it does with each.

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::DataType;

use super::hold_out::{self, Shares};
use super::kept::{self, KeptColumns};
use super::options::{JobSettings, OnNull};
use super::stated::ColumnType;
use super::targets::{Noun, labels};
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::Input;
use crate::options::{Extra, Truncation};
use crate::run::splits::Split;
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
    /// Gives settings that mean the same one form, so that a plan takes them for the same.
    pub(super) fn settle_spellings(&mut self) -> Result<()> {
        if let Some(prefix) = self.options.prefix.take() {
            if self.prefixes.len() > 1 {
                return Err(Error::usage(
                    "the options have a prefix, and each text column has one too; give either",
                ));
            }
            self.prefixes = vec![prefix];
        }
        if let Some(sizes) = &self.context_sizes {
            self.options.context_size = sizes.iter().copied().max();
        }
        self.options.whole_sentences.take_if(|is_on| !*is_on);
        self.hold_out = Shares::of(self)?.map(|shares| shares.to_string());
        self.hold_out_seed.take_if(|seed| *seed == 0);
        if self.describes_windows() && self.options.truncation != Truncation::None {
            self.options.overlap.get_or_insert(0);
        }
        Ok(())
    }

    /// Whether each row of the shards is a window.
    pub(super) fn writes_windows(&self) -> bool {
        self.options.overlap.is_some() && !self.pack
    }

    /// Whether the shards say which part of its text each row holds.
    pub(super) fn describes_windows(&self) -> bool {
        Extra::OF_WINDOWS
            .iter()
            .any(|&extra| self.options.wants(extra))
    }

    /// Whether the run takes its rows from the inputs of `train`, which another run reads too.
    pub(super) fn is_held_out(&self) -> bool {
        self.own_share.is_some_and(|split| split != Split::Train)
    }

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

    /// A job reads its texts, its pair, a column for each target, that of `hold_out_by`, and last the kept columns.
    /// This is where the targets start.
    pub fn first_target_place(&self) -> usize {
        self.text_count() + usize::from(self.pair_column.is_some())
    }

    pub(super) fn hold_out_place(&self) -> Option<usize> {
        let place = self.first_target_place() + self.targets().len();
        self.hold_out_by.as_ref().map(|_| place)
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
        others.extend(self.hold_out_by.as_deref().map(Wanted::verbatim));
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
        if self.describes_windows() && texts.iter().any(DataType::is_nested) {
            return Err(Error::data(
                "words that are already split have no text in which a window could lie; ask for ⟦with=word_ids⟧",
            ));
        }
        if let Some((name, place)) = self.hold_out_by.as_ref().zip(self.hold_out_place()) {
            hold_out::check_key_type(name, &types[place])?;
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
