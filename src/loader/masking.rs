//! BERT's masked language modelling.

use super::random::Random;
use crate::error::{Error, Result};
use crate::kernels::batch::IGNORED_LABEL;
use crate::{TokenKind, Tokenizer};

pub(super) struct Masking {
    probability: f64,
    whole_words: bool,
    mask_id: i32,
    /// By id. An id without a token counts as special.
    kinds: Vec<TokenKind>,
    replacements: Vec<i32>,
}

impl Masking {
    pub fn new(
        tokenizer: &Tokenizer,
        probability: f64,
        whole_words: bool,
        has_word_ids: bool,
    ) -> Result<Self> {
        let mask_id = tokenizer.mask_id().ok_or_else(|| {
            Error::usage("masking needs a mask token; pass a tokenizer that has one")
        })? as i32;
        if whole_words && !has_word_ids && tokenizer.continuation_prefix().is_none() {
            return Err(Error::usage(
                "with this tokenizer, ⟦whole_word_mask⟧ needs shards written with ⟦with=word_ids⟧",
            ));
        }
        let mut kinds: Vec<_> = (0..tokenizer.vocab_size() as u32)
            .map(|id| tokenizer.token_kind(id).unwrap_or(TokenKind::Special))
            .collect();
        // A file need not list these among its added tokens.
        let roles = [
            tokenizer.pad_id(),
            tokenizer.start_id(),
            tokenizer.unknown_id(),
            tokenizer.separator_id(),
            tokenizer.mask_id(),
        ];
        for id in roles.into_iter().flatten() {
            kinds[id as usize] = TokenKind::Special;
        }
        let replacements = (0..)
            .zip(&kinds)
            .filter(|(_, kind)| **kind != TokenKind::Special)
            .map(|(id, _)| id)
            .collect();
        Ok(Self {
            probability,
            whole_words,
            mask_id,
            kinds,
            replacements,
        })
    }

    /// Masks one row in place, and appends its labels.
    pub fn apply(
        &self,
        ids: &mut [i32],
        attention: &[i32],
        word_ids: Option<&[i32]>,
        random: &mut Random,
        labels: &mut Vec<i32>,
    ) -> Result<()> {
        // The choice made for the word in hand.
        let mut chosen = None;
        for (at, id) in ids.iter_mut().enumerate() {
            let kind = self.kinds.get(*id as usize).ok_or_else(|| {
                Error::data(format!("id {id} is not in the tokenizer's vocabulary"))
            })?;
            let continues = self.whole_words
                && word_ids.map_or(*kind == TokenKind::Continuation, |words| {
                    at > 0 && words[at] == words[at - 1]
                });
            let is_eligible = attention[at] != 0 && *kind != TokenKind::Special;
            chosen = is_eligible.then(|| {
                chosen
                    .filter(|_| continues)
                    .unwrap_or_else(|| random.chance(self.probability))
            });
            labels.push(if chosen == Some(true) {
                *id
            } else {
                IGNORED_LABEL
            });
            if chosen == Some(true) {
                match random.below(10) {
                    0 => {}
                    1 => *id = self.replacements[random.below(self.replacements.len())],
                    _ => *id = self.mask_id,
                }
            }
        }
        Ok(())
    }
}
