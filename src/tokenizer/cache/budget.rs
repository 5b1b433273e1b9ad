//! One limit on the large tables of all threads and tokenizers in the process.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Any thread may have a table of up to this size.
const FREE_BYTES: usize = 4 << 20;
/// What is left for the larger ones.
static SPARE_BYTES: AtomicUsize = AtomicUsize::new(512 << 20);

/// A table's share of the budget, which it gives back when it is dropped.
#[derive(Default)]
pub(super) struct Allowance {
    bytes: usize,
}

impl Allowance {
    /// `None` if the budget is spent.
    pub fn for_table(bytes: usize) -> Option<Self> {
        let bytes = if bytes > FREE_BYTES { bytes } else { 0 };
        let taken = SPARE_BYTES.fetch_update(Relaxed, Relaxed, |spare| spare.checked_sub(bytes));
        taken.ok().map(|_| Self { bytes })
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        SPARE_BYTES.fetch_add(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_tables_share_the_budget_and_small_ones_need_none() {
        let most = Allowance::for_table(300 << 20).unwrap();
        assert!(Allowance::for_table(300 << 20).is_none());
        assert!(Allowance::for_table(FREE_BYTES).is_some());
        drop(most);
        assert!(Allowance::for_table(300 << 20).is_some());
    }
}
