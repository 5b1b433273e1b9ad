//! The table of short spans, an array of the processor's cache lines.

use bytemuck::{Pod, Zeroable};

use super::budget::Allowance;
use super::entry::Packed;
use super::keys::{Key, NO_KEY, VACANT_KEY, place_of};
use super::table::Table;
use crate::error::Result;
use crate::tokenizer::pretokenize::simd::hash;

const FIRST_LINES: usize = 1 << 8;
const GROWTH: usize = 4;

/// How a table grows. Fresh memory costs more than a few misses do, so it starts small.
#[derive(Clone, Copy)]
pub(in crate::tokenizer) struct Growth {
    /// A power of two above 1.
    pub most_lines: usize,
    /// The spans for each line that it takes before its last step, which costs as much as some 100,000 misses.
    pub last_crowd: usize,
}

impl Growth {
    /// Up to 16 MB. A larger table is slower, even late in a long job.
    pub const fn with_last_crowd(last_crowd: usize) -> Self {
        Self {
            most_lines: 1 << 18,
            last_crowd,
        }
    }

    /// The spans that a table of this size takes before it grows.
    fn crowd_of(self, lines: usize) -> usize {
        if lines >= self.most_lines {
            usize::MAX
        } else if GROWTH * lines >= self.most_lines {
            self.last_crowd * lines
        } else {
            2 * lines
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub key: Key,
    pub tokens: Packed,
}

impl Entry {
    #[inline(always)]
    pub fn serves<const SPANS: bool>(&self, key: &Key) -> bool {
        self.key == *key && self.tokens.serves::<SPANS>()
    }

    #[inline(always)]
    fn is_vacant(&self) -> bool {
        self.key[0] == 0
    }
}

/// A newcomer takes the second place, and moves up only when it is seen again, so rare words do not push out
/// common ones.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Line(pub [Entry; 2]);

impl Line {
    #[inline(always)]
    pub fn find(&mut self, key: Key) -> Option<Packed> {
        if self.0[0].key != key {
            if self.0[1].key != key {
                return None;
            }
            self.0.swap(0, 1);
        }
        Some(self.0[0].tokens)
    }

    #[inline(always)]
    pub fn insert(&mut self, key: Key, tokens: Packed) {
        let first = &self.0[0];
        let takes_first = first.is_vacant() | (first.key == key);
        self.0[usize::from(!takes_first)] = Entry { key, tokens };
    }

    pub fn push_front(&mut self, key: Key, tokens: Packed) {
        self.0 = [Entry { key, tokens }, self.0[0]];
    }

    pub fn remove(&mut self, key: Key) {
        for entry in self.0.iter_mut().filter(|entry| entry.key == key) {
            entry.key = VACANT_KEY;
        }
    }
}

/// It grows with the variety of the text.
pub(super) struct Lines {
    table: Table<Line>,
    _allowance: Allowance,
    growth: Growth,
    /// The spans that it has taken at its present size.
    taken: usize,
    /// The number of those at which it grows.
    crowded_at: usize,
}

impl Lines {
    pub fn new(growth: Growth) -> Result<Self> {
        Self::of_size(
            FIRST_LINES.min(growth.most_lines),
            growth,
            Allowance::default(),
        )
    }

    fn of_size(lines: usize, growth: Growth, allowance: Allowance) -> Result<Self> {
        let mut empty = Self {
            table: Table::new(lines)?,
            _allowance: allowance,
            growth,
            taken: 0,
            crowded_at: growth.crowd_of(lines),
        };
        // Long spans would find their key in the zeroed entries.
        empty.line_of(NO_KEY).remove(NO_KEY);
        Ok(empty)
    }

    #[inline(always)]
    pub fn all(&mut self) -> &mut [Line] {
        self.table.as_mut_slice()
    }

    #[inline(always)]
    pub fn line_of(&mut self, key: Key) -> &mut Line {
        let lines = self.all();
        &mut lines[place_of(hash(key), lines.len())]
    }

    #[inline(always)]
    pub fn insert(&mut self, key: Key, tokens: Packed) {
        self.line_of(key).insert(key, tokens);
        self.taken += 1;
    }

    #[inline(always)]
    pub fn grow_if_crowded(&mut self) {
        if self.taken > self.crowded_at {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        let lines = self.table.as_slice();
        let size = (GROWTH * lines.len()).min(self.growth.most_lines);
        let allowance = Allowance::for_table(size * size_of::<Line>());
        let grown =
            allowance.and_then(|allowance| Self::of_size(size, self.growth, allowance).ok());
        let Some(mut grown) = grown else {
            // Without the memory for a larger table, this one still serves.
            self.taken = 0;
            return;
        };
        for entry in lines
            .iter()
            .flat_map(|line| &line.0)
            .filter(|entry| !entry.is_vacant())
        {
            grown.line_of(entry.key).insert(entry.key, entry.tokens);
        }
        *self = grown;
    }
}
