//! How spans have fared in the caches of this process. `benches/kernels.rs` reports it.

use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What became of a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The table had it.
    Hit,
    /// The shelf had it.
    Shelved,
    /// It was missed earlier in the same window, and is encoded once.
    Repeated,
    /// It was encoded, and is now in the table.
    New,
    /// It was encoded, and has too many bytes or tokens for the table.
    NewOnShelf,
    /// It was encoded, and has too many bytes to be stored.
    TooLong,
    /// It was encoded with the start of its word, on which its tokens depend.
    Dependent,
}

static TOTALS: [AtomicU64; Fate::ALL.len()] = [const { AtomicU64::new(0) }; _];

impl Fate {
    /// All of them.
    pub const ALL: [Self; 7] = [
        Self::Hit,
        Self::Shelved,
        Self::Repeated,
        Self::New,
        Self::NewOnShelf,
        Self::TooLong,
        Self::Dependent,
    ];

    /// The spans so far, in the calls that have ended.
    pub fn spans(self) -> u64 {
        TOTALS[self as usize].load(Relaxed)
    }
}

/// One thread's spans that are not yet in the totals.
#[derive(Default)]
pub(super) struct Counts([u64; Fate::ALL.len()]);

impl Counts {
    pub fn publish(&mut self) {
        for (total, count) in TOTALS
            .iter()
            .zip(&mut self.0)
            .filter(|(_, count)| **count > 0)
        {
            total.fetch_add(std::mem::take(count), Relaxed);
        }
    }
}

impl Index<Fate> for Counts {
    type Output = u64;

    fn index(&self, fate: Fate) -> &u64 {
        &self.0[fate as usize]
    }
}

impl IndexMut<Fate> for Counts {
    fn index_mut(&mut self, fate: Fate) -> &mut u64 {
        &mut self.0[fate as usize]
    }
}
