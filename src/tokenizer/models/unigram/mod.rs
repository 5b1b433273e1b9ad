//! SentencePiece's unigram model: of all the ways to cover a word with pieces, the one of the highest score.

mod batch;
mod search;

use serde::Deserialize;
use serde::de::IgnoredAny;

pub(in crate::tokenizer) use self::batch::{Outcome, WordBatch};
pub(in crate::tokenizer) use self::search::Lattice;
use super::bpe::byte_fallback_ids;
use super::trie::Trie;
use crate::tokenizer::vocabulary::{MAX_ENTRIES, Vocabulary};

/// An unknown character scores this much less than the least likely piece.
const UNKNOWN_PENALTY: f64 = 10.0;
/// No piece has more characters, so the search needs no more scores at a time.
const REACH: usize = 256;

#[derive(Deserialize)]
struct StoredModel {
    vocab: Vec<(IgnoredAny, f64)>,
    unk_id: Option<u32>,
    byte_fallback: Option<bool>,
}

pub(in crate::tokenizer) struct Unigram {
    trie: Trie,
    /// By character of the basic plane, its code in the trie.
    codes: Box<[u32; 0x10000]>,
    /// By id, and then for [`uncovered`](Self::uncovered) and [`impossible`](Self::impossible).
    scores: Vec<f64>,
    /// By id, the bytes of the piece.
    lengths: Vec<u16>,
    /// By byte, whether a piece ends in an ASCII letter and then that.
    ends_after_letter: Box<[bool; 256]>,
    unknown: u32,
    /// For characters that no piece covers. All are `None` without byte fallback.
    byte_ids: Vec<Option<u32>>,
}

impl Unigram {
    /// `model` is the section of `tokenizer.json`. The error names what we cannot run.
    pub fn new(model: &str, vocabulary: &Vocabulary) -> Result<Self, String> {
        let stored: StoredModel =
            serde_json::from_str(model).map_err(|_| "the form of the model")?;
        let mut scores = Vec::from_iter(stored.vocab.iter().map(|(_, score)| *score));
        let is_piece = |id: &u32| (*id as usize) < stored.vocab.len();
        let unknown = stored
            .unk_id
            .filter(is_piece)
            .ok_or("a Unigram model without an unknown token")?;
        let pieces = vocabulary
            .entries()
            .filter(|(id, piece)| is_piece(id) && !piece.is_empty());
        if pieces
            .clone()
            .any(|(_, piece)| piece.len() >= REACH && piece.chars().count() >= REACH)
        {
            return Err(format!("a piece of {REACH} characters or more"));
        }
        if scores.iter().any(|score| score.abs() > 1e100) {
            return Err("scores that could overflow".into());
        }
        let mut ends_after_letter = Box::new([false; _]);
        for (_, piece) in pieces.clone() {
            if let [.., letter, last] = piece.as_bytes() {
                ends_after_letter[usize::from(*last)] |= letter.is_ascii_alphabetic();
            }
        }
        let lowest = scores.iter().copied().fold(f64::INFINITY, f64::min);
        scores.extend([lowest - UNKNOWN_PENALTY, f64::NEG_INFINITY]);
        let trie = Trie::new(&[pieces.collect()]).filter(|_| scores.len() <= MAX_ENTRIES);
        let trie = trie.ok_or("the size of the vocabulary")?;
        Ok(Self {
            codes: trie.codes_below(),
            lengths: (0..stored.vocab.len() as u32)
                .map(|id| vocabulary.token(id).map_or(0, |piece| piece.len() as u16))
                .collect(),
            ends_after_letter,
            unknown,
            byte_ids: byte_fallback_ids(stored.byte_fallback == Some(true), |token| {
                vocabulary.id(token).filter(is_piece)
            }),
            scores,
            trie,
        })
    }

    /// Whether this character, at the end of a word and after an ASCII letter, is always a piece of its own.
    /// It then has no say in the rest of the word.
    pub fn stands_apart(&self, mark: u8) -> bool {
        let piece = self.id_of(char::from(mark).encode_utf8(&mut [0; 4]));
        piece.is_some_and(|id| id != self.unknown) && !self.ends_after_letter[usize::from(mark)]
    }

    /// In place of an id, for a character that is no piece.
    #[inline(always)]
    fn uncovered(&self) -> u32 {
        self.scores.len() as u32 - 2
    }

    /// In place of an id, for a step that no path takes.
    #[inline(always)]
    fn impossible(&self) -> u32 {
        self.scores.len() as u32 - 1
    }

    #[inline(always)]
    fn code(&self, c: char) -> u32 {
        self.codes
            .get(c as usize)
            .copied()
            .unwrap_or_else(|| self.trie.code(c))
    }

    #[inline(always)]
    fn id_of(&self, piece: &str) -> Option<u32> {
        self.trie
            .walker(0)
            .id_of(piece.chars().map(|c| self.code(c)))
    }

    /// The bytes of each of a word's ids, if each is a piece of it. The word has `bytes` in all.
    #[inline(always)]
    pub fn lengths<'a>(
        &'a self,
        ids: &'a [u32],
        bytes: usize,
    ) -> Option<impl Iterator<Item = usize>> {
        let lengths = ids.iter().map(|&id| usize::from(self.lengths[id as usize]));
        // A token for a byte is spelled longer than what it stands for.
        (!ids.contains(&self.unknown) && lengths.clone().sum::<usize>() == bytes).then_some(lengths)
    }
}
