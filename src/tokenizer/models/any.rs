//! Each kind of model behind one call, for a word that any steps have made.

use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;

use super::bpe::{Bpe, Symbols};
use super::trie::Trie;
use super::unigram::{Lattice, Unigram};
use crate::tokenizer::vocabulary::Vocabulary;

#[derive(Deserialize)]
struct StoredWordPiece {
    unk_token: String,
    continuing_subword_prefix: String,
    max_input_chars_per_word: usize,
}

#[derive(Deserialize)]
struct StoredWordLevel {
    unk_token: String,
}

/// WordPiece without BERT's way of splitting words.
pub(in crate::tokenizer) struct LongestPieces {
    /// The first pieces of words, and then the later ones.
    trie: Trie,
    unknown: u32,
    most_characters: usize,
}

pub(in crate::tokenizer) struct WholeWords {
    vocabulary: Arc<Vocabulary>,
    /// Ids from here on are added tokens.
    pieces: usize,
    unknown: u32,
}

pub(in crate::tokenizer) enum AnyModel {
    Bpe(Bpe),
    Unigram(Unigram),
    WordPiece(LongestPieces),
    WordLevel(WholeWords),
}

/// One thread's buffers.
#[derive(Default)]
pub(in crate::tokenizer) struct WordBuffers {
    pub symbols: Symbols,
    pub lattice: Lattice,
    codes: Vec<u32>,
    /// The id and the length in bytes of each piece, which a later character may still make void.
    pieces: Vec<(u32, usize)>,
}

impl LongestPieces {
    /// Fills the buffers' pieces, unless the word is unknown.
    fn split(&self, word: &str, buffers: &mut WordBuffers) -> Option<()> {
        let WordBuffers { codes, pieces, .. } = buffers;
        if word.chars().nth(self.most_characters).is_some() {
            return None;
        }
        codes.clear();
        codes.extend(word.chars().map(|c| self.trie.code(c)));
        pieces.clear();
        let mut characters = word.chars();
        let mut at = 0;
        while at < codes.len() {
            let (id, length) = self.trie.longest(&codes[at..], usize::from(at > 0))?;
            pieces.push((
                id,
                characters.by_ref().take(length).map(char::len_utf8).sum(),
            ));
            at += length;
        }
        Some(())
    }
}

impl AnyModel {
    /// `model` is the section of `tokenizer.json`, and `algorithm` its type. The error names what we cannot run.
    pub fn new(
        algorithm: &str,
        model: &str,
        vocabulary: &Arc<Vocabulary>,
        pieces: usize,
    ) -> Result<Self, String> {
        let malformed = |_| "the form of the model";
        let unknown_id = |token: &str| {
            let id = vocabulary.id(token).filter(|&id| (id as usize) < pieces);
            id.ok_or("an unknown token that the vocabulary lacks")
        };
        // The reference numbers new tokens from the count of the entries, and not from the highest id.
        if algorithm != "Unigram" && vocabulary.has_gaps() && vocabulary.len() > pieces {
            return Err("tokens that are added after gaps among the ids".into());
        }
        Ok(match algorithm {
            "BPE" => Self::Bpe(Bpe::new(model, Arc::clone(vocabulary), pieces)?),
            "Unigram" => Self::Unigram(Unigram::new(model, vocabulary)?),
            "WordPiece" => {
                let stored: StoredWordPiece = serde_json::from_str(model).map_err(malformed)?;
                let entries = vocabulary
                    .entries()
                    .take_while(|(id, _)| (*id as usize) < pieces);
                let after = |prefix: &str| {
                    let rests = entries
                        .clone()
                        .filter_map(|(id, token)| Some((id, token.strip_prefix(prefix)?)));
                    Vec::from_iter(rests.filter(|(_, rest)| !rest.is_empty()))
                };
                let trie = Trie::new(&[after(""), after(&stored.continuing_subword_prefix)]);
                Self::WordPiece(LongestPieces {
                    trie: trie.ok_or("the size of the vocabulary")?,
                    unknown: unknown_id(&stored.unk_token)?,
                    most_characters: stored.max_input_chars_per_word,
                })
            }
            "WordLevel" => {
                let stored: StoredWordLevel = serde_json::from_str(model).map_err(malformed)?;
                Self::WordLevel(WholeWords {
                    vocabulary: Arc::clone(vocabulary),
                    pieces,
                    unknown: unknown_id(&stored.unk_token)?,
                })
            }
            other => return Err(format!("the model {other}")),
        })
    }

    /// Calls `emit` with each id of a word, and the bytes that it stands for.
    #[inline]
    pub fn encode(
        &self,
        word: &str,
        buffers: &mut WordBuffers,
        mut emit: impl FnMut(u32, Range<usize>),
    ) {
        match self {
            Self::Bpe(model) => model.encode(word, &mut buffers.symbols, emit),
            Self::Unigram(model) => _ = model.encode(word, 0.0, &mut buffers.lattice, emit),
            Self::WordPiece(model) => {
                if model.split(word, buffers).is_none() {
                    return emit(model.unknown, 0..word.len());
                }
                let mut start = 0;
                for &(id, bytes) in &buffers.pieces {
                    emit(id, start..start + bytes);
                    start += bytes;
                }
            }
            Self::WordLevel(model) => {
                let id = model
                    .vocabulary
                    .id(word)
                    .filter(|&id| (id as usize) < model.pieces);
                emit(id.unwrap_or(model.unknown), 0..word.len());
            }
        }
    }
}
