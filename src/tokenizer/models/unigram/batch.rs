//! The search of many words at once.
//!
//! One word's search waits for each node of the trie in turn, and then for a branch on it. Here all walks take
//! one step at a time, so their waits overlap, and no branch depends on what they find.

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::Unigram;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::WINDOW;
use crate::tokenizer::vocabulary::ID_BITS;

/// Each byte of a window may be a word, with a marker before it and a position after it. Indexes are taken
/// modulo this power of two, which spares their checks.
const POSITIONS: usize = 4 * WINDOW;
/// Where more pieces than this start at one position, the batch is given up.
const MOST_PIECES: usize = 15;

/// A piece's id, below its number of characters.
#[derive(Clone, Copy, Zeroable)]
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

/// A walk down the trie, from one character on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Walk {
    /// Where the node of its next character would be.
    slot: u32,
    start: u16,
    /// The pieces that it has found.
    found: u16,
}

#[derive(Zeroable)]
struct Tables {
    codes: [u32; POSITIONS],
    walks: [Walk; POSITIONS],
    /// By position, the pieces that start there, shortest first, and their number.
    pieces: [[Step; MOST_PIECES + 1]; POSITIONS],
    counts: [u8; POSITIONS],
    /// The same pieces end to end.
    edges: [Step; (MOST_PIECES + 1) * (POSITIONS + 1)],
    /// By position, the score and the last step of the best path that ends there.
    scores: [f64; POSITIONS],
    steps: [Step; POSITIONS],
}

/// The words of one window, end to end. Each has one more position after it, where its path ends.
pub(in crate::tokenizer) struct WordBatch {
    tables: Box<Tables>,
    positions: usize,
    /// Where each word starts.
    starts: Vec<u32>,
    is_given_up: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::tokenizer) enum Outcome {
    Done,
    /// The word has unknown characters or too many pieces, and needs the plain search.
    Redo,
}

impl Default for WordBatch {
    fn default() -> Self {
        Self {
            tables: bytemuck::zeroed_box(),
            positions: 0,
            starts: Vec::new(),
            is_given_up: false,
        }
    }
}

impl WordBatch {
    pub fn clear(&mut self) {
        self.positions = 0;
        self.starts.clear();
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    /// Adds a word unless it has a character that `is_odd`, and says whether it has added it. One loop does both.
    #[inline(always)]
    pub fn push_unless(
        &mut self,
        model: &Unigram,
        marker: Option<char>,
        word: &str,
        is_odd: impl Fn(char) -> bool,
    ) -> bool {
        let mut end = self.positions + usize::from(marker.is_some());
        let mut has_odd = false;
        for c in word.chars() {
            self.tables.codes[end % POSITIONS] = model.code(c);
            has_odd |= is_odd(c);
            end += 1;
        }
        if !has_odd {
            self.start_word();
            marker
                .into_iter()
                .for_each(|marker| self.push(model, marker));
            self.positions = end;
            self.end_word(model);
        }
        !has_odd
    }

    #[inline(always)]
    pub fn start_word(&mut self) {
        self.starts.push(self.positions as u32);
    }

    #[inline(always)]
    pub fn push(&mut self, model: &Unigram, c: char) {
        self.push_code(model.code(c));
    }

    #[inline(always)]
    pub fn end_word(&mut self, model: &Unigram) {
        self.push_code(model.trie.code_of_none());
    }

    #[inline(always)]
    fn push_code(&mut self, code: u32) {
        self.tables.codes[self.positions] = code;
        self.positions += 1;
    }

    #[inline(always)]
    pub fn search(&mut self, cpu: impl Cpu, model: &Unigram) {
        let Some(last) = self.positions.checked_sub(1) else {
            return;
        };
        let tables = &mut *self.tables;
        cpu.run(
            #[inline(always)]
            || tables.find_pieces(cpu, model, last),
        );
        self.is_given_up =
            tables.counts[..last].iter().copied().fold(0, u8::max) > MOST_PIECES as u8;
        if self.is_given_up {
            return;
        }
        tables.scores[..=last].fill(f64::NEG_INFINITY);
        tables.scores[0] = 0.0;
        for &start in self.starts.iter().skip(1) {
            tables.scores[start as usize] = 0.0;
            // No path leads from one word's end to the next one's start.
            tables.pieces[start as usize - 1][0] = Step::new(model.impossible(), 1);
        }
        let edges = tables.join_pieces(last);
        for step in &tables.edges[..edges] {
            cpu.prefetch(&model.scores, step.id() as usize);
        }
        cpu.run(
            #[inline(always)]
            || tables.relax(&model.scores, edges),
        );
    }

    #[inline(always)]
    fn characters_of(&self, word: usize) -> Range<usize> {
        let next = self.starts.get(word + 1);
        self.starts[word] as usize..next.map_or(self.positions, |&next| next as usize) - 1
    }

    /// Whether two paths to some place of a searched word score so alike that rounding may decide between them.
    #[inline(always)]
    pub fn has_close_call(&self, model: &Unigram, word: usize) -> bool {
        let Tables {
            pieces,
            counts,
            scores,
            steps,
            ..
        } = &*self.tables;
        let mut is_close = false;
        for start in self.characters_of(word) {
            for step in &pieces[start][..counts[start].into()] {
                let end = start + step.characters();
                let total = scores[start] + model.scores[step.id() as usize];
                is_close |=
                    (step.0 != steps[end].0) & (scores[end] - total <= model.rounding_margin);
            }
        }
        is_close
    }

    /// Appends the ids of a word that has been searched.
    #[inline(always)]
    pub fn append_ids(&self, model: &Unigram, word: usize, out: &mut Vec<u32>) -> Outcome {
        if self.is_given_up {
            return Outcome::Redo;
        }
        let Range { start, mut end } = self.characters_of(word);
        let first = out.len();
        let mut has_unknown = false;

        while end > start {
            let step = self.tables.steps[end % POSITIONS];
            has_unknown |= (step.id() == model.uncovered()) | (step.id() == model.unknown);

            out.push(step.id());
            end -= step.characters();
        }
        out[first..].reverse();
        if has_unknown {
            Outcome::Redo
        } else {
            Outcome::Done
        }
    }
}

impl Tables {
    /// Finds the pieces that start before the position `last`.
    #[inline(always)]
    fn find_pieces(&mut self, cpu: impl Cpu, model: &Unigram, last: usize) {
        let trie = model.trie.walker(0);
        // Every position has a step of one character, which may be unknown.
        let mut alive = 0;
        for start in 0..last.min(POSITIONS - 1) {
            let code = self.codes[start];
            let arrival = trie.step(trie.root() + code, code);
            let id = select_unpredictable(arrival.ends_piece, arrival.id, model.uncovered());
            self.pieces[start][0] = Step::new(id, 1);
            self.counts[start] = 1;
            let slot = arrival.base + self.codes[start + 1];
            trie.prefetch(cpu, slot);
            self.walks[alive % POSITIONS] = Walk {
                slot,
                start: start as u16,
                found: 1,
            };
            alive += usize::from(arrival.exists);
        }
        let mut length = 1;
        while alive > 0 {
            for index in 0..std::mem::take(&mut alive).min(POSITIONS) {
                let Walk { slot, start, found } = self.walks[index];
                let origin = usize::from(start) % POSITIONS;
                let arrival = trie.step(slot, self.codes[(origin + length) % POSITIONS]);
                self.pieces[origin][usize::from(found) % (MOST_PIECES + 1)] =
                    Step::new(arrival.id, length + 1);
                let found = found + u16::from(arrival.ends_piece);
                self.counts[origin] = found as u8;
                let slot = arrival.base + self.codes[(origin + length + 1) % POSITIONS];
                trie.prefetch(cpu, slot);
                self.walks[alive % POSITIONS] = Walk { slot, start, found };
                alive += usize::from(arrival.exists);
            }
            length += 1;
        }
    }

    /// Copies whole rows, and keeps only their real pieces. Gives the number of those.
    #[inline(always)]
    fn join_pieces(&mut self, last: usize) -> usize {
        let mut edges = 0;
        for (row, &count) in self.pieces.iter().zip(&self.counts[..last]) {
            self.edges[edges % (row.len() * POSITIONS)..][..row.len()].copy_from_slice(row);
            edges += usize::from(count);
        }
        edges
    }

    /// In a tie the path that was found first stays.
    #[inline(always)]
    fn relax(&mut self, of_piece: &[f64], edges: usize) {
        let mut start = usize::MAX;
        for &step in &self.edges[..edges] {
            // A step of one character is the first of its position.
            start = start.wrapping_add(usize::from(step.characters() == 1));
            let end = (start + step.characters()) % POSITIONS;
            let total = of_piece[step.id() as usize] + self.scores[start % POSITIONS];
            let best = self.scores[end];
            // A mask from the sign of the difference, since the compiler makes a branch of a comparison.
            let better = ((best - total).to_bits() as i64 >> 63) as u32;
            self.steps[end].0 ^= (self.steps[end].0 ^ step.0) & better;
            self.scores[end] = if total > best { total } else { best };
        }
    }
}
