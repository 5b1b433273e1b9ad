//! The encoded rows of one batch of input, on their way to the cutter.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;

use super::entry::SkippedRow;
use crate::kernels::batch::{DeferredRow, Encoded};
use crate::tokenizer::rows::Pad;

/// An encoded row's `source` indexes `kept`, `targets` and `file_rows`.
#[derive(Default)]
pub(crate) struct EncodedBatch {
    /// The rows of the first text column, with those of its pair.
    pub first_text: Encoded,
    /// Those of the text columns after the first, row for row.
    pub more_texts: Vec<Encoded>,
    /// The rows that have too many windows to write out at once.
    pub deferred: Vec<DeferredRow>,
    /// The index of its file among its plan's inputs.
    pub input: usize,
    pub kept: Vec<ArrayRef>,
    /// The values of each of the job's targets, which only that target understands.
    pub targets: Vec<ArrayRef>,
    /// The texts that the windows are excerpts of, if the shards hold those excerpts.
    pub described_texts: Option<ArrayRef>,
    /// Each row's index in its file. Empty unless the shards hold it.
    pub file_rows: Vec<u64>,
}

/// Where the output of a row of input lies in its batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RowsAt {
    /// Among the batch's encoded rows.
    Written,
    /// Among the windows of the deferred row of this index.
    Deferred(u32),
}

impl EncodedBatch {
    /// The tokens of one row of output, with the padding of each of its texts.
    #[inline]
    pub fn padded_length(&self, rows_at: RowsAt, row: usize, pads: &[Pad]) -> usize {
        let length_in = |(text, pad): (&Encoded, &Pad)| pad.padded(text.rows.tokens_of(row).len());
        match rows_at {
            RowsAt::Written => {
                let later = self.more_texts.iter().zip(&pads[1..]);
                length_in((&self.first_text, &pads[0])) + later.map(length_in).sum::<usize>()
            }
            RowsAt::Deferred(index) => {
                pads[0].padded(self.deferred[index as usize].windows.length(row))
            }
        }
    }
}

pub(crate) enum RowOutcome {
    Encoded,
    /// A text or a target's value is null. Under `on_null=empty` the row still has output.
    Null,
    TooShort,
    TooLong,
    Bad(Box<SkippedRow>),
    /// No row, but counts for the totals that the reader made between two rows.
    NoRow {
        blank_lines: u32,
        empty_lists: u32,
        lone_surrogates: u32,
    },
}

/// What became of one row of input.
pub(crate) struct InputRow {
    /// Its number in its part, by which a run resumes. The items of one list share theirs.
    pub number: u64,
    pub text_bytes: u32,
    pub kept_bytes: u32,
    pub outcome: RowOutcome,
    pub rows_at: RowsAt,
    /// The indexes of its rows of output, at that place.
    pub rows: Range<u32>,
}

impl InputRow {
    pub fn without_output(number: u64, outcome: RowOutcome) -> Self {
        Self {
            number,
            text_bytes: 0,
            kept_bytes: 0,
            outcome,
            rows_at: RowsAt::Written,
            rows: 0..0,
        }
    }
}

/// An encoded batch, and what became of each of its rows of input.
pub(crate) struct Tokenized {
    /// The position of its part in the unit.
    pub part: usize,
    pub batch: Arc<EncodedBatch>,
    pub rows: Vec<InputRow>,
}
