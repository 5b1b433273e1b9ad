//! The search of one word. It keeps one byte for each character, since a word may be endless.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{REACH, Unigram};

/// One thread's buffers.
pub(in crate::tokenizer) struct Lattice {
    /// By position, the characters in the last step of the best path that ends there.
    steps: Vec<u8>,
    /// The scores of those paths, for the positions within reach. All are the lowest between words.
    scores: [f64; REACH],
}

impl Default for Lattice {
    fn default() -> Self {
        Self {
            steps: Vec::new(),
            scores: [f64::NEG_INFINITY; REACH],
        }
    }
}

impl Lattice {
    /// Turns the steps of the best path round, so that each stands where it starts.
    #[inline(always)]
    fn retrace(&mut self) {
        let mut end = self.steps.len() - 1;
        let mut step = self.steps[end];
        while end > 0 {
            end -= usize::from(step);
            step = std::mem::replace(&mut self.steps[end], step);
        }
    }
}

impl Unigram {
    /// Calls `emit` with each id of a word, and the bytes that it stands for. The word may go on from a seam, where
    /// the best path has `earlier_score`. Gives the score at its end.
    #[inline(always)]
    pub fn encode(
        &self,
        word: &str,
        earlier_score: f64,
        lattice: &mut Lattice,
        mut emit: impl FnMut(u32, Range<usize>),
    ) -> f64 {
        let score = self.search(word, earlier_score, lattice);
        lattice.retrace();
        let mut position = 0;
        let mut start = 0;
        // Up to `start`, these bytes are unknown and wait to be fused.
        let mut unknown_from = 0;
        while start < word.len() {
            let characters = usize::from(lattice.steps[position]);
            let bytes: usize = word[start..]
                .chars()
                .take(characters)
                .map(char::len_utf8)
                .sum();
            let end = start + bytes;
            if let Some(id) = self
                .id_of(&word[start..end])
                .filter(|&id| id != self.unknown)
            {
                if unknown_from < start {
                    self.emit_unknown(word, unknown_from..start, &mut emit);
                }
                emit(id, start..end);
                unknown_from = end;
            }
            position += characters;
            start = end;
        }
        if unknown_from < start {
            self.emit_unknown(word, unknown_from..start, &mut emit);
        }
        score
    }

    /// Finds the best path to each position. In a tie the path that was found first stays.
    fn search(&self, word: &str, earlier_score: f64, lattice: &mut Lattice) -> f64 {
        let Lattice { steps, scores } = lattice;
        let characters = word.chars().count();
        steps.clear();
        steps.resize(characters + 1, 0);
        scores[0] = earlier_score;
        let trie = self.trie.walker(0);
        let mut rest = word.chars();
        for start in 0..characters {
            let so_far = std::mem::replace(&mut scores[start % REACH], f64::NEG_INFINITY);
            let mut offer = |id: u32, length: usize| {
                let end = start + length;
                let total = self.scores[id as usize] + so_far;
                let best = &mut scores[end % REACH];
                let is_better = total > *best;
                steps[end] = select_unpredictable(is_better, length as u8, steps[end]);
                *best = if is_better { total } else { *best };
            };
            let mut has_single = false;
            trie.for_each_prefix(
                rest.clone().map(|c| self.code(c)),
                #[inline(always)]
                |id, length| {
                    // A node where no piece ends has no score, and is offered all the same to spare a branch.
                    let id = id.min(self.impossible());
                    has_single |= (id != self.impossible()) & (length == 1);
                    offer(id, length);
                },
            );
            if !has_single {
                offer(self.uncovered(), 1);
            }
            rest.next();
        }
        std::mem::replace(&mut scores[characters % REACH], f64::NEG_INFINITY)
    }

    /// Unknown characters are fused, and the reference looks the result up once more.
    #[cold]
    fn emit_unknown(
        &self,
        word: &str,
        bytes: Range<usize>,
        emit: &mut impl FnMut(u32, Range<usize>),
    ) {
        let fused = &word[bytes.clone()];
        if let Some(id) = self.id_of(fused) {
            return emit(id, bytes);
        }
        let byte_ids = fused.bytes().map(|byte| self.byte_ids[usize::from(byte)]);
        if byte_ids.clone().all(|id| id.is_some()) {
            byte_ids.flatten().for_each(|id| emit(id, bytes.clone()));
        } else {
            emit(self.unknown, bytes);
        }
    }
}
