//! SentencePiece's unigram model: of all the ways to cover a word with pieces, the one of the highest score.

mod batch;
mod search;

use serde::Deserialize;
use serde::de::IgnoredAny;

pub(in crate::tokenizer) use self::batch::{Outcome, WordBatch};
pub(in crate::tokenizer) use self::search::Lattice;
use super::bpe::byte_fallback_ids;
use super::trie::Trie;
use crate::tokenizer::pretokenize::seams::Seams;
use crate::tokenizer::pretokenize::spans::WINDOW;
use crate::tokenizer::vocabulary::{MAX_ENTRIES, Vocabulary};

/// An unknown character scores this much less than the least likely piece.
const UNKNOWN_PENALTY: f64 = 10.0;
/// No piece has more characters, so the search needs no more scores at a time.
const REACH: usize = 256;

/// A word with seams fits a window. Each of its steps rounds a sum of at most as many scores, by half an epsilon of that
/// sum. Two paths are compared, in two searches, and the result is doubled to be safe.
fn rounding_margin(largest_score: f64) -> f64 {
    let steps = (WINDOW + 1) as f64;
    let error_of_a_path = steps * (steps * largest_score) * f64::EPSILON / 2.0;
    8.0 * error_of_a_path
}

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
    /// Two paths whose scores are no further apart may swap their ranks when both sums start from another score.
    rounding_margin: f64,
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
        let lowest = scores.iter().copied().fold(f64::INFINITY, f64::min);
        scores.push(lowest - UNKNOWN_PENALTY);
        let largest = scores.iter().map(|score| score.abs()).fold(0.0, f64::max);
        scores.push(f64::NEG_INFINITY);
        let trie = Trie::new(&[pieces.collect()]).filter(|_| scores.len() <= MAX_ENTRIES);
        let trie = trie.ok_or("the size of the vocabulary")?;
        Ok(Self {
            codes: trie.codes_below(),
            lengths: (0..stored.vocab.len() as u32)
                .map(|id| vocabulary.token(id).map_or(0, |piece| piece.len() as u16))
                .collect(),
            rounding_margin: rounding_margin(largest),
            unknown,
            byte_ids: byte_fallback_ids(stored.byte_fallback == Some(true), |token| {
                vocabulary.id(token).filter(is_piece)
            }),
            scores,
            trie,
        })
    }

    /// Every path of a word goes through a place that no piece crosses. Unknown tokens are fused, so a token on one
    /// side must also be sure to be known.
    pub fn seams(&self, vocabulary: &Vocabulary) -> Seams {
        let mut is_crossed = vec![[false; 256]; 256];
        let pieces = vocabulary
            .entries()
            .take_while(|(id, _)| (*id as usize) < self.lengths.len());
        for pair in pieces.flat_map(|(_, piece)| piece.as_bytes().windows(2)) {
            is_crossed[usize::from(pair[0])][usize::from(pair[1])] = true;
        }
        let unknown = vocabulary
            .token(self.unknown)
            .unwrap_or_default()
            .as_bytes();
        let is_piece: [bool; 128] = std::array::from_fn(|byte| {
            self.id_of(char::from(byte as u8).encode_utf8(&mut [0; 4]))
                .is_some()
        });
        Seams::new(|left, right| {
            let ends_known = is_piece[usize::from(left)] && unknown.last() != Some(&left);
            let starts_known = is_piece[usize::from(right)] && unknown.first() != Some(&right);
            !is_crossed[usize::from(left)][usize::from(right)] && (ends_known || starts_known)
        })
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
