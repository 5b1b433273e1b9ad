//! A target's values in one batch, while its rows are encoded.

use arrow_array::{Array, ArrayRef};

use crate::error::Result;
use crate::kernels::batch::BatchEncoder;
use crate::runner::stated::Misfits;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::runner) enum Presence {
    Present,
    /// The row is skipped under `on_null=skip`, and is otherwise bad, since no empty value could stand in.
    Null,
}

/// How much an encoder had written before a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::runner) struct Mark {
    pub rows: usize,
    pub deferred: usize,
}

impl Mark {
    pub fn of(encoder: &BatchEncoder) -> Self {
        Self {
            rows: encoder.out.rows.len(),
            deferred: encoder.deferred.len(),
        }
    }
}

/// An error from `judge` or `confirm` makes that row a bad row.
pub(in crate::runner) trait BatchValues {
    /// Looks at a row before it is encoded.
    fn judge(&mut self, row: usize) -> Result<Presence>;

    /// Looks at the same row once `encoder` has written its windows, which start at `mark`.
    fn confirm(&mut self, _row: usize, _encoder: &BatchEncoder, _mark: Mark) -> Result<()> {
        Ok(())
    }

    /// A list of integers a row, which the encoder is to align with the tokens of the row's words.
    fn word_labels(&self) -> Option<ArrayRef> {
        None
    }

    /// A value for each row of the batch. That of a row which was left out is never read.
    fn finish(self: Box<Self>) -> ArrayRef;
}

/// Values that have been converted all at once. A null among them is a missing one, unless the row is a misfit.
pub(in crate::runner) struct Converted {
    pub values: ArrayRef,
    pub misfits: Misfits,
}

impl BatchValues for Converted {
    fn judge(&mut self, row: usize) -> Result<Presence> {
        match self.misfits.remove(&row) {
            Some(misfit) => Err(misfit),
            None if self.values.is_null(row) => Ok(Presence::Null),
            None => Ok(Presence::Present),
        }
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        self.values
    }
}
