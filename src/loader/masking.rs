//! BERT's masked language modelling.

use std::ops::Range;

use super::columns::LoadedColumns;
use super::options::LoaderOptions;
use super::random::Random;
use crate::error::{Error, Result};
use crate::kernels::batch::IGNORED_LABEL;
use crate::kernels::columns::LABELS;
use crate::tokenizer::word_edges::WordEdges;
use crate::{Extra, TokenKind, Tokenizer};

/// What is chosen or left alone as a whole.
enum MaskUnit {
    Token,
    /// Tokens of one word id.
    StoredWord,
    SpelledWord(WordEdges),
}

pub(super) struct Masking {
    probability: f64,
    unit: MaskUnit,
    at_least_one: bool,
    mask_id: i32,
    /// By id. An id without a token counts as special.
    is_special: Vec<bool>,
    replacements: Vec<i32>,
}

/// One row of a batch, or several end to end.
pub(super) struct MaskedRows<'a> {
    pub ids: &'a mut [i32],
    pub labels: &'a mut [i32],
    pub attention: &'a [i32],
    pub word_ids: Option<&'a [i32]>,
}

impl MaskedRows<'_> {
    fn has_label(&self) -> bool {
        self.labels.iter().any(|&label| label != IGNORED_LABEL)
    }

    fn part(&mut self, tokens: Range<usize>) -> MaskedRows<'_> {
        MaskedRows {
            ids: &mut self.ids[tokens.clone()],
            labels: &mut self.labels[tokens.clone()],
            attention: &self.attention[tokens.clone()],
            word_ids: self.word_ids.map(|word_ids| &word_ids[tokens]),
        }
    }
}

fn special_ids(tokenizer: &Tokenizer) -> Vec<bool> {
    let kinds = (0..tokenizer.vocab_size() as u32).map(|id| tokenizer.token_kind(id));
    let mut is_special =
        Vec::from_iter(kinds.map(|kind| kind.is_none_or(|kind| kind == TokenKind::Special)));
    // A file need not list these among its added tokens.
    let roles = [
        tokenizer.pad_id(),
        tokenizer.start_id(),
        tokenizer.unknown_id(),
        tokenizer.separator_id(),
        tokenizer.mask_id(),
    ];
    for id in roles.into_iter().flatten() {
        is_special[id as usize] = true;
    }
    is_special
}

impl Masking {
    pub fn new(
        probability: f64,
        options: &LoaderOptions,
        columns: &LoadedColumns,
        tokenizer: Option<&Tokenizer>,
    ) -> Result<Self> {
        columns.require_one_text("masking")?;
        if columns.has(LABELS) {
            return Err(Error::usage(
                "masking makes labels, and the data has a column of that name; leave it out of the columns to load",
            ));
        }
        let tokenizer = tokenizer.ok_or_else(|| {
            Error::usage("masking files without a manifest needs their tokenizer")
        })?;
        let mask_id = tokenizer.mask_id().ok_or_else(|| {
            Error::usage("masking needs a mask token; pass a tokenizer that has one")
        })?;
        let unit = if !options.whole_word_mask {
            MaskUnit::Token
        } else if columns.texts[0]
            .iter()
            .any(|column| column.name == Extra::WordIds.name())
        {
            MaskUnit::StoredWord
        } else {
            MaskUnit::SpelledWord(WordEdges::of(tokenizer).ok_or_else(|| {
                Error::usage(
                    "these tokens do not show where words start, so ⟦whole_word_mask⟧ needs shards written with ⟦with=word_ids⟧",
                )
            })?)
        };
        let is_special = special_ids(tokenizer);
        Ok(Self {
            probability,
            unit,
            at_least_one: options.mask_at_least_one,
            mask_id: mask_id as i32,
            replacements: (0..is_special.len() as i32)
                .filter(|&id| !is_special[id as usize])
                .collect(),
            is_special,
        })
    }

    /// Masks the ids of rows of `length` tokens in place, and writes the labels.
    pub fn apply(&self, batch: &mut MaskedRows, length: usize, random: &mut Random) -> Result<()> {
        if let Some(id) = batch
            .ids
            .iter()
            .find(|&&id| id as usize >= self.is_special.len())
        {
            return Err(Error::data(format!(
                "id {id} is not in the tokenizer's vocabulary"
            )));
        }
        batch.labels.fill(IGNORED_LABEL);
        for start in (0..batch.ids.len()).step_by(length.max(1)) {
            let mut row = batch.part(start..start + length);
            self.mask_units(&mut row, random, |_, random| {
                random.chance(self.probability)
            });
            if self.at_least_one && !row.has_label() {
                self.mask_one(&mut row, random);
            }
        }
        Ok(())
    }

    /// Gives a batch a label if chance has given it none, since its loss would not be a number.
    pub fn ensure_label(&self, batch: &mut MaskedRows, length: usize, random: &mut Random) {
        if batch.has_label() {
            return;
        }
        let mut starts = Vec::from_iter((0..batch.ids.len()).step_by(length.max(1)));
        random.shuffle(&mut starts);
        for start in starts {
            if self.mask_one(&mut batch.part(start..start + length), random) {
                return;
            }
        }
        // All tokens are special. Predicting one that is in plain view teaches nothing wrong.
        if let Some(at) = batch.attention.iter().position(|&attends| attends != 0) {
            batch.labels[at] = batch.ids[at];
        }
    }

    /// Masks one unit of a row that is not masked yet, and says whether the row had any.
    fn mask_one(&self, row: &mut MaskedRows, random: &mut Random) -> bool {
        let units = self.mask_units(row, random, |_, _| false);
        if units > 0 {
            let chosen = random.below(units);
            self.mask_units(row, random, |unit, _| unit == chosen);
        }
        units > 0
    }

    /// Asks `choose` about each unit, by its index, and gives their number.
    fn mask_units(
        &self,
        row: &mut MaskedRows,
        random: &mut Random,
        mut choose: impl FnMut(usize, &mut Random) -> bool,
    ) -> usize {
        let mut units = 0;
        let mut is_chosen = false;
        // The id before, as it was stored, if it could be masked.
        let mut previous = None;
        for at in 0..row.ids.len() {
            let id = row.ids[at] as usize;
            if row.attention[at] == 0 || self.is_special[id] {
                previous = None;
                continue;
            }
            let continues = previous
                .replace(id)
                .is_some_and(|previous| match &self.unit {
                    MaskUnit::Token => false,
                    MaskUnit::StoredWord => {
                        row.word_ids.is_some_and(|words| words[at] == words[at - 1])
                    }
                    MaskUnit::SpelledWord(edges) => edges.are_one_word(previous, id),
                });
            if !continues {
                is_chosen = choose(units, random);
                units += 1;
            }
            if is_chosen {
                row.labels[at] = row.ids[at];
                match random.below(10) {
                    0 => {}
                    1 => row.ids[at] = self.replacements[random.below(self.replacements.len())],
                    _ => row.ids[at] = self.mask_id,
                }
            }
        }
        units
    }
}
