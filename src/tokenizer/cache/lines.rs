//! The two tables of the cache, each an array of the processor's cache lines.

use bytemuck::{Pod, Zeroable};

use super::entry::Packed;
use super::keys::{LongKey, ShortKey, VACANT_KEY, line_of};
use super::table::Table;
use crate::error::Result;

/// A table of this many lines takes 4 MB.
pub(in crate::tokenizer) const USUAL_LINES: usize = 1 << 16;
const FIRST_LINES: usize = 1 << 8;
/// A table grows by this factor once it has taken [`CROWD`] spans a line.
const GROWTH: usize = 16;
const CROWD: usize = 4;

pub(super) trait Line: Pod {
    fn new_table(lines: usize) -> Result<Table<Self>> {
        Table::new(lines)
    }

    /// Puts what it holds into a larger table.
    fn move_to(&self, table: &mut [Self]);
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ShortEntry {
    pub key: ShortKey,
    pub tokens: Packed<4>,
}

impl ShortEntry {
    #[inline(always)]
    fn is_vacant(&self) -> bool {
        self.key[0] == 0
    }
}

/// A newcomer takes the second place, and moves up only when it is seen again, so rare words do not push out
/// common ones.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ShortLine(pub [ShortEntry; 2]);

impl ShortLine {
    #[inline(always)]
    pub fn find(&mut self, key: ShortKey) -> Option<Packed<4>> {
        if self.0[0].key != key {
            if self.0[1].key != key {
                return None;
            }
            self.0.swap(0, 1);
        }
        Some(self.0[0].tokens)
    }

    #[inline(always)]
    pub fn insert(&mut self, key: ShortKey, tokens: Packed<4>) {
        let first = &self.0[0];
        let takes_first = first.is_vacant() | (first.key == key);
        self.0[usize::from(!takes_first)] = ShortEntry { key, tokens };
    }

    pub fn remove(&mut self, key: ShortKey) {
        for entry in self.0.iter_mut().filter(|entry| entry.key == key) {
            entry.key = VACANT_KEY;
        }
    }
}

impl Line for ShortLine {
    fn new_table(lines: usize) -> Result<Table<Self>> {
        let mut table = Table::<Self>::new(lines)?;
        // Spans that are too long probe line 0 with the zero key, which must not match there.
        for entry in &mut table.as_mut_slice()[0].0 {
            entry.key = VACANT_KEY;
        }
        Ok(table)
    }

    fn move_to(&self, table: &mut [Self]) {
        for entry in self.0.iter().filter(|entry| !entry.is_vacant()) {
            table[line_of(entry.key, table.len())].insert(entry.key, entry.tokens);
        }
    }
}

/// For a span with too many bytes or tokens for a [`ShortEntry`]: most words of most non-Latin scripts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct LongLine {
    pub key: LongKey,
    pub tokens: Packed<8>,
}

impl Line for LongLine {
    fn move_to(&self, table: &mut [Self]) {
        table[line_of(self.key, table.len())] = *self;
    }
}

/// A table that grows with the variety of the text, since fresh memory costs more than a few misses do.
pub(super) struct Growing<L> {
    pub table: Table<L>,
    most_lines: usize,
    /// The spans that it has taken at its present size.
    pub taken: usize,
    /// The number of those at which it grows.
    crowded_at: usize,
}

impl<L: Line> Growing<L> {
    pub fn new(most_lines: usize) -> Result<Self> {
        Self::of_size(FIRST_LINES.min(most_lines), most_lines)
    }

    fn of_size(lines: usize, most_lines: usize) -> Result<Self> {
        Ok(Self {
            table: L::new_table(lines)?,
            most_lines,
            taken: 0,
            crowded_at: if lines < most_lines {
                CROWD * lines
            } else {
                usize::MAX
            },
        })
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
        let Ok(mut grown) =
            Self::of_size((GROWTH * lines.len()).min(self.most_lines), self.most_lines)
        else {
            // Without the memory for a larger table, this one still serves.
            self.crowded_at = usize::MAX;
            return;
        };
        for line in lines {
            line.move_to(grown.table.as_mut_slice());
        }
        *self = grown;
    }
}
