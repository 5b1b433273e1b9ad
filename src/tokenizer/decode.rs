//! Ids back to text.

use serde::{Deserialize, Serialize};

use super::Tokenizer;
use super::engine::Engine;
use super::models::wordpiece::Settings;
use crate::error::{Error, Result};

/// `decoder` in a WordPiece `tokenizer.json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "WordPiece")]
pub(crate) struct PieceJoiner {
    pub prefix: String,
    pub cleanup: bool,
}

/// What the reference tidies, in this order, within each token and the space before it.
const CLEANUPS: [(&str, &str); 11] = [
    (" .", "."),
    (" ?", "?"),
    (" !", "!"),
    (" ,", ","),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    (" 's", "'s"),
    (" 've", "'ve"),
    (" 're", "'re"),
];

impl PieceJoiner {
    pub(super) fn append(&self, token: &str, is_first: bool, text: &mut String) {
        let start = text.len();
        match token.strip_prefix(&self.prefix) {
            _ if is_first => text.push_str(token),
            Some(rest) => text.push_str(rest),
            None => text.extend([" ", token]),
        }
        if self.cleanup && token.bytes().any(|byte| b" .?!,'".contains(&byte)) {
            let piece = text.split_off(start);
            text.push_str(&CLEANUPS.iter().fold(piece, |piece, (from, to)| {
                if piece.contains(from) {
                    piece.replace(from, to)
                } else {
                    piece
                }
            }));
        }
    }
}

impl Tokenizer {
    /// Joins ids back into text, as the reference does. An id outside the vocabulary is an error.
    pub fn decode(&self, ids: &[u32], skip_special_tokens: bool) -> Result<String> {
        let mut text = String::new();
        self.decode_into(ids, skip_special_tokens, &mut text)?;
        Ok(text)
    }

    pub(crate) fn decode_into(
        &self,
        ids: &[u32],
        skip_special: bool,
        text: &mut String,
    ) -> Result<()> {
        match &self.0.engine {
            Engine::WordPiece(engine) => {
                self.join_pieces(&engine.settings, ids, skip_special, text)
            }
            #[cfg(feature = "subwords")]
            Engine::Subword(engine) => {
                let mut tokens = Vec::with_capacity(ids.len());
                let normalize = |token: &str| engine.shape.normalize(token);
                self.for_each_token(ids, skip_special, normalize, |token| {
                    tokens.push(token.to_owned())
                })?;
                text.push_str(&engine.decode(tokens)?);
                Ok(())
            }
            #[cfg(feature = "other-families")]
            Engine::Reference(engine) => {
                ids.iter()
                    .try_for_each(|&id| self.token_of(id.into()).map(drop))?;
                engine
                    .decode(ids, skip_special)
                    .map(|decoded| text.push_str(&decoded))
            }
        }
    }

    fn join_pieces(
        &self,
        settings: &Settings,
        ids: &[u32],
        skip_special: bool,
        text: &mut String,
    ) -> Result<()> {
        let mut is_first = true;
        let normalize = |token: &str| settings.normalizer.normalize(token);
        self.for_each_token(ids, skip_special, normalize, |token| {
            match &settings.joiner {
                Some(joiner) => joiner.append(token, is_first, text),
                None => text.extend([if is_first { "" } else { " " }, token]),
            }
            is_first = false;
        })
    }

    /// The tokens that a decoder gets.
    fn for_each_token(
        &self,
        ids: &[u32],
        skip_special: bool,
        normalize: impl Fn(&str) -> String,
        mut emit: impl FnMut(&str),
    ) -> Result<()> {
        for &id in ids {
            let mut token = self.token_of(id.into())?;
            let normalized;
            if let Some(added) = self.added_token(id) {
                if added.normalized {
                    normalized = normalize(token);
                    token = &normalized;
                }
                // The reference knows special tokens by their text, so it keeps one that normalizing changed.
                if skip_special && added.special && token == added.content {
                    continue;
                }
            }
            emit(token);
        }
        Ok(())
    }

    pub(crate) fn token_of(&self, id: i64) -> Result<&str> {
        u32::try_from(id)
            .ok()
            .and_then(|id| self.id_to_token(id))
            .ok_or_else(|| {
                Error::data(format!(
                    "id {id} is not in the vocabulary, whose ids go from 0 to {}",
                    self.vocab_size().saturating_sub(1)
                ))
            })
    }
}
