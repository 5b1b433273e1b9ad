//! SentencePiece's unigram model: of all the ways to cover a word with pieces, the one of the highest score.

mod batch;

use std::ops::Range;

use bytemuck::Zeroable;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub(in crate::tokenizer) use self::batch::{Outcome, WordBatch};
use super::bpe::byte_fallback_ids;
use super::trie::Trie;
use crate::tokenizer::vocabulary::{ID_BITS, MAX_ENTRIES, Vocabulary};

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

/// A piece's id, below its number of characters.
#[derive(Clone, Copy, Default, Zeroable)]
struct Step(u32);

impl Step {
    #[inline(always)]
    fn new(id: u32, characters: usize) -> Self {
        Self((characters as u32) << ID_BITS | id)
    }

    fn id(self) -> u32 {
        self.0 & ((1 << ID_BITS) - 1)
    }

    fn characters(self) -> usize {
        (self.0 >> ID_BITS) as usize
    }
}

/// One thread's buffers.
pub(in crate::tokenizer) struct Lattice {
    /// The trie's code of each character.
    codes: Vec<u32>,
    /// By position, the last step of the best path that ends there.
    steps: Vec<Step>,
    /// The scores of those paths, for the positions within reach. All are the lowest between words.
    scores: [f64; REACH],
}

impl Default for Lattice {
    fn default() -> Self {
        Self {
            codes: Vec::new(),
            steps: Vec::new(),
            scores: [f64::NEG_INFINITY; REACH],
        }
    }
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
        let piece = self.trie.longest(&[self.code(mark.into())], 0);
        piece.is_some_and(|(id, _)| id != self.unknown)
            && !self.ends_after_letter[usize::from(mark)]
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

    /// Finds the best path to each position. In a tie the path that was found first stays.
    #[inline(always)]
    fn search(&self, lattice: &mut Lattice) {
        let Lattice {
            codes,
            steps,
            scores,
        } = lattice;
        steps.clear();
        steps.resize(codes.len() + 1, Step::default());
        scores[0] = 0.0;
        let trie = self.trie.walker(0);
        for start in 0..codes.len() {
            let so_far = std::mem::replace(&mut scores[start % REACH], f64::NEG_INFINITY);
            let mut offer = |id: u32, length: usize, score: f64| {
                let end = start + length;
                let total = score + so_far;
                let best = &mut scores[end % REACH];
                let is_better = total > *best;
                steps[end] =
                    std::hint::select_unpredictable(is_better, Step::new(id, length), steps[end]);
                *best = if is_better { total } else { *best };
            };
            let mut has_single = false;
            trie.for_each_prefix(
                &codes[start..],
                #[inline(always)]
                |id, length| {
                    // A node where no piece ends has no score, and is offered all the same to spare a branch.
                    let id = id.min(self.impossible());
                    has_single |= (id != self.impossible()) & (length == 1);
                    offer(id, length, self.scores[id as usize]);
                },
            );
            if !has_single {
                offer(self.unknown, 1, self.scores[self.uncovered() as usize]);
            }
        }
        scores[codes.len() % REACH] = f64::NEG_INFINITY;
    }

    /// Turns the steps of the best path round, so that each stands where it starts.
    #[inline(always)]
    fn retrace(steps: &mut [Step]) {
        let mut end = steps.len() - 1;
        let mut step = steps[end];
        while end > 0 {
            end -= step.characters();
            step = std::mem::replace(&mut steps[end], step);
        }
    }

    /// Calls `emit` with each id of a word, and the bytes that it stands for.
    #[inline(always)]
    pub fn encode(
        &self,
        word: &str,
        lattice: &mut Lattice,
        mut emit: impl FnMut(u32, Range<usize>),
    ) {
        lattice.codes.clear();
        lattice.codes.extend(word.chars().map(|c| self.code(c)));
        self.search(lattice);
        let Lattice { codes, steps, .. } = lattice;
        Self::retrace(steps);

        let is_ascii_after_first = word.len() + 1 == codes.len() + word.ceil_char_boundary(1);
        let mut at = 0;
        let mut start = 0;
        while at < codes.len() {
            let id = steps[at].id();
            let first = at;
            at += steps[at].characters();
            while id == self.unknown && at < codes.len() && steps[at].id() == id {
                at += steps[at].characters();
            }
            let end = match is_ascii_after_first {
                true => word.len() - (codes.len() - at),
                false => {
                    start
                        + word[start..]
                            .chars()
                            .take(at - first)
                            .map(char::len_utf8)
                            .sum::<usize>()
                }
            };
            if id == self.unknown {
                self.emit_unknown(word, start..end, &codes[first..at], &mut emit);
            } else {
                emit(id, start..end);
            }
            start = end;
        }
    }

    /// Unknown characters are fused, and the reference looks the result up once more.
    #[cold]
    fn emit_unknown(
        &self,
        word: &str,
        bytes: Range<usize>,
        codes: &[u32],
        emit: &mut impl FnMut(u32, Range<usize>),
    ) {
        if let Some((id, _)) = self
            .trie
            .longest(codes, 0)
            .filter(|&(_, length)| length == codes.len())
        {
            return emit(id, bytes);
        }
        let byte_ids = word[bytes.clone()]
            .bytes()
            .map(|byte| self.byte_ids[usize::from(byte)]);
        if byte_ids.clone().all(|id| id.is_some()) {
            byte_ids.flatten().for_each(|id| emit(id, bytes.clone()));
        } else {
            emit(self.unknown, bytes);
        }
    }
}
