//! What a row group takes in memory, as far as manifests and footers tell.
//!
//! The estimate decides which rows are shuffled together, so saved states depend on it.

use crate::kernels::columns::MODEL_INPUTS;
use crate::shard::Totals;

const BYTES_A_VALUE: u64 = 4;
/// What it takes to find a row in one column, and to note its padding.
const BYTES_A_LIST: u64 = 40;
const BYTES_A_GROUP: u64 = 1 << 10;
/// Past this, a footer is damaged, and sums would overflow.
const MOST_BYTES: u64 = 1 << 40;

/// The counts of a shard, or of one row group.
pub(super) struct Contents {
    pub rows: u64,
    /// In all texts, and without padding if that is known.
    pub tokens: u64,
    pub stored_bytes: u64,
}

impl Contents {
    pub fn of_shard(totals: &Totals, stored_bytes: u64) -> Self {
        Self {
            rows: totals.rows,
            tokens: totals.tokens,
            stored_bytes,
        }
    }

    /// The bytes of a row group that has `rows` of these rows.
    pub fn bytes_of(&self, rows: u64, list_columns: usize, texts: usize) -> u64 {
        // The masks are a few repeats, and every other column has a value at each token.
        let extras = list_columns.saturating_sub(MODEL_INPUTS.len() * texts) / texts;
        let values = u128::from(self.tokens) * (1 + extras as u128);
        let lists = u128::from(self.rows) * list_columns.max(MODEL_INPUTS.len()) as u128;
        let held = values * u128::from(BYTES_A_VALUE) + lists * u128::from(BYTES_A_LIST);
        // Large kept columns show only in the size of the file.
        let all_rows = held.max(self.stored_bytes.into());
        let own = all_rows.saturating_mul(rows.into()) / u128::from(self.rows.max(1));
        own.min(MOST_BYTES.into()) as u64 + BYTES_A_GROUP
    }
}
