//! The merging of many short runs of symbols at once.
//!
//! One run's merges each wait for the table of pairs. Here all runs take one merge at a time, so their waits
//! overlap, and no branch depends on what they find.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::merges::{Lookup, NO_RANK, Pair};
use crate::tokenizer::pretokenize::simd::Cpu;

/// The most symbols of a run.
pub(super) const RUN: usize = 16;
/// It stands where a symbol has been merged into an earlier one.
const HOLE: u32 = u32::MAX;
const NO_KEY: u32 = key(NO_RANK, 0);

/// With its place in the low bits, the least key is the pair to merge.
#[inline(always)]
const fn key(rank: u32, at: usize) -> u32 {
    rank * RUN as u32 + at as u32
}

struct MergeRun {
    keys: [u32; RUN],
    /// Where its symbols lie in the batch.
    first: u32,
    length: u32,
    /// A bit for the start of each symbol, and one for the end of the run.
    starts: u32,
    /// The key of its next merge.
    least: u32,
    /// The token that it makes, and its pairs with the symbols before and after it.
    merged: u32,
    new_pairs: [Pair; 2],
}

#[derive(Default)]
pub(in crate::tokenizer) struct RunBatch {
    /// Finished ids, and between them the symbols of the runs.
    pub symbols: Vec<u32>,
    runs: Vec<MergeRun>,
    /// The runs that may have more to merge.
    active: Vec<u32>,
}

impl RunBatch {
    pub fn clear(&mut self) {
        self.symbols.clear();
        self.runs.clear();
    }

    /// Takes from 2 to [`RUN`] symbols, and the rank of each with the next.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        symbols: impl Iterator<Item = u32>,
        ranks: impl Iterator<Item = u32>,
    ) {
        let first = self.symbols.len();
        self.symbols.extend(symbols);
        let length = self.symbols.len() - first;
        self.runs.push(MergeRun {
            keys: [NO_KEY; RUN],
            first: first as u32,
            length: length as u32,
            starts: (2 << length) - 1,
            least: NO_KEY,
            merged: 0,
            new_pairs: Default::default(),
        });
        let last = self.runs.len() - 1;
        for (at, (place, rank)) in self.runs[last].keys.iter_mut().zip(ranks).enumerate() {
            *place = key(rank, at);
        }
    }

    #[inline(always)]
    pub(super) fn merge(&mut self, cpu: impl Cpu, merges: Lookup) {
        // The last run looks one symbol past its end.
        self.symbols.push(HOLE);
        self.active.clear();
        self.active.extend(0..self.runs.len() as u32);
        while !self.active.is_empty() {
            let mut kept = 0;
            for place in 0..self.active.len() {
                let index = self.active[place];
                let run = &mut self.runs[index as usize];
                run.least = run.keys.into_iter().fold(NO_KEY, u32::min);
                run.merged = merges.merged_or_any(run.least / RUN as u32);
                self.active[kept] = index;
                kept += usize::from(run.least < NO_KEY);
            }
            self.active.truncate(kept);

            for &index in &self.active {
                let run = &mut self.runs[index as usize];
                run.merge_least(cpu, merges, &mut self.symbols[run.first as usize..]);
            }
            for &index in &self.active {
                self.runs[index as usize].rank_new_pairs(merges);
            }
        }
    }

    /// Appends the ids that some of the symbols have become.
    #[inline(always)]
    pub fn append_ids(&self, symbols: Range<usize>, out: &mut Vec<u32>) {
        let mut end = out.len();
        out.extend_from_slice(&self.symbols[symbols.clone()]);
        for &id in &self.symbols[symbols] {
            out[end] = id;
            end += usize::from(id != HOLE);
        }
        out.truncate(end);
    }
}

impl MergeRun {
    #[inline(always)]
    fn next(&self, at: usize) -> usize {
        at + 1 + (self.starts >> (at + 1)).trailing_zeros() as usize
    }

    /// The first symbol counts as its own predecessor.
    #[inline(always)]
    fn previous(&self, at: usize) -> usize {
        (self.starts & ((1 << at) - 1) | 1).ilog2() as usize
    }

    #[inline(always)]
    fn merge_least(&mut self, cpu: impl Cpu, merges: Lookup, ids: &mut [u32]) {
        let at = self.least as usize % RUN;
        let right = self.next(at);
        ids[at] = self.merged;
        ids[right] = HOLE;
        self.starts ^= 1 << right;
        self.keys[right % RUN] = NO_KEY;
        // A neighbour that does not exist is looked up all the same, since a branch would cost more.
        self.new_pairs = [
            merges.prefetch(cpu, ids[self.previous(at)], self.merged),
            merges.prefetch(cpu, self.merged, ids[self.next(at)]),
        ];
    }

    #[inline(always)]
    fn rank_new_pairs(&mut self, merges: Lookup) {
        let at = self.least as usize % RUN;
        let before = self.previous(at);
        self.keys[before % RUN] = key(merges.rank_of(self.new_pairs[0]), before);
        let key_after = key(merges.rank_of(self.new_pairs[1]), at);
        self.keys[at] =
            select_unpredictable(self.next(at) < self.length as usize, key_after, NO_KEY);
    }
}
