//! A text that starts every row and every window, as e5's `query: ` does.
//!
//! Its tokens stand in the template, so that no window and no truncation loses them. A text's own tokens depend on
//! what comes before it, so the two are tokenized as one, and the prefix's tokens are then taken off.

use super::Tokenizer;
use super::template::Slot;
use super::tokens::{CONTINUES_WORD, Tokens};
use crate::error::Result;
use crate::options::EncodeOptions;

#[derive(Clone, Debug)]
pub(crate) struct Prefix {
    pub text: String,
    pub(super) ids: Vec<u32>,
}

impl Prefix {
    pub(super) fn new(tokenizer: &Tokenizer, options: &EncodeOptions, text: &str) -> Result<Self> {
        let mut bare = EncodeOptions::text_only();
        bare.split_special_tokens = options.split_special_tokens;
        // A space at its end belongs to the next token.
        let ids = tokenizer
            .encode(text.trim_end(), &bare)?
            .input_ids()
            .to_vec();
        Ok(Self {
            text: text.into(),
            ids,
        })
    }

    /// Puts its tokens before the first text.
    pub(super) fn insert_into(&self, slots: &mut Vec<Slot>) {
        for (at, slot) in slots.iter().enumerate() {
            if let Slot::Text {
                sequence: 0,
                type_id,
            } = *slot
            {
                slots.splice(
                    at..at,
                    self.ids.iter().map(|&id| Slot::Special { id, type_id }),
                );
                return;
            }
        }
    }

    /// Leaves the text's tokens, with offsets in bytes and words that count from its start. False if a token
    /// holds some of the prefix and some of the text.
    pub(super) fn take_off(&self, tokens: &mut Tokens, margins: &mut Vec<[u32; 2]>) -> bool {
        if !tokens.ids.starts_with(&self.ids) {
            return false;
        }
        let count = self.ids.len();
        let bytes = self.text.len() as u32;
        tokens.ids.drain(..count);
        tokens.offsets.drain(..count.min(tokens.offsets.len()));
        tokens.words.drain(..count.min(tokens.words.len()));
        margins.drain(..count.min(margins.len()));
        for ([leading, _], [start, _]) in margins.iter_mut().zip(&tokens.offsets) {
            *leading = leading.saturating_sub(bytes.saturating_sub(*start));
        }
        for offset in tokens.offsets.as_flattened_mut() {
            *offset = offset.saturating_sub(bytes);
        }
        if let Some(first) = tokens.words.first_mut() {
            *first &= !CONTINUES_WORD;
            let first_word = *first;
            for word in &mut tokens.words {
                *word -= first_word;
            }
        }
        true
    }
}
