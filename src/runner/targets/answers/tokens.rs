//! Which tokens are a row's answer, and which of its windows hold them all.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, ArrayRef, FixedSizeListArray};

use crate::error::{Error, Result};
use crate::kernels::batch::BatchEncoder;
use crate::runner::targets::Mark;
use crate::tokenizer::rows::TokenRows;

/// The tokens of a row that have any of these offsets, counted in the row without padding. The pieces of one
/// character share its offsets, so they are all among them. `context` says which of the row's texts to look in.
fn tokens_within(
    rows: &TokenRows,
    row: usize,
    context: u8,
    span: &Range<u32>,
) -> Option<Range<usize>> {
    let segments = rows.segments_of(row);
    let segment = segments
        .iter()
        .position(|segment| segment.sequence == Some(context))?;
    let before: usize = segments[..segment]
        .iter()
        .map(|segment| segment.length as usize)
        .sum();
    let offsets =
        &rows.tokens.offsets[rows.tokens_of(row)][before..][..segments[segment].length as usize];
    let overlaps = |&[start, end]: &[u32; 2]| start.max(span.start) < end.min(span.end);
    let first = offsets.iter().position(overlaps)?;
    let last = offsets.iter().rposition(overlaps)?;
    Some(before + first..before + last + 1)
}

/// Where an answer lies in its context.
#[derive(Clone)]
pub(super) struct AnswerSpan {
    offsets: Range<u32>,
    /// How many tokens it has. A window with fewer lacks part of it.
    tokens: usize,
}

impl AnswerSpan {
    /// Its start, its end and its number of tokens.
    const NUMBERS: usize = 3;

    pub fn array_of(spans: &[Option<Self>]) -> ArrayRef {
        let numbers =
            |span: &Self| [span.offsets.start, span.offsets.end, span.tokens as u32].map(Some);
        let lists = spans.iter().map(|span| span.as_ref().map(numbers));
        Arc::new(FixedSizeListArray::from_iter_primitive::<UInt32Type, _, _>(
            lists,
            Self::NUMBERS as i32,
        ))
    }

    pub fn read(spans: &ArrayRef, index: usize) -> Option<Self> {
        let numbers = spans
            .as_fixed_size_list()
            .values()
            .as_primitive::<UInt32Type>();
        let (lists, _) = numbers.values().as_chunks::<{ Self::NUMBERS }>();
        let [start, end, tokens] = lists[index];
        spans.is_valid(index).then_some(Self {
            offsets: start..end,
            tokens: tokens as usize,
        })
    }

    /// Its first and its last token, if the row holds all of them.
    pub fn positions(&self, rows: &TokenRows, row: usize, context: u8) -> Option<[usize; 2]> {
        let tokens = tokens_within(rows, row, context, &self.offsets)?;
        (tokens.len() >= self.tokens).then(|| [tokens.start, tokens.end - 1])
    }
}

/// Makes sure that some window of each row holds its answer.
pub(super) struct AnswerFinder<'a> {
    /// Encodes the same texts without truncation, since a window cannot tell which pieces it lacks.
    pub uncut: BatchEncoder<'a>,
    pub context: u8,
    pub has_overlap: bool,
}

impl AnswerFinder<'_> {
    /// For the row `index`, which `encoder` has written since `mark`.
    pub fn find(
        &mut self,
        index: usize,
        offsets: Range<u32>,
        encoder: &BatchEncoder,
        mark: Mark,
    ) -> Result<AnswerSpan> {
        let answer = self.measure(index, offsets, encoder, mark)?;
        if !self.is_held(&answer, encoder, mark) {
            return Err(self.cut_off(&answer));
        }
        Ok(answer)
    }

    fn measure(
        &mut self,
        index: usize,
        offsets: Range<u32>,
        encoder: &BatchEncoder,
        mark: Mark,
    ) -> Result<AnswerSpan> {
        let written = &encoder.out.rows;
        let is_uncut = matches!(written.rows[mark.rows..], [only] if !only.truncated);
        let tokens = if is_uncut {
            tokens_within(written, mark.rows, self.context, &offsets)
        } else {
            self.uncut.take_back(0);
            self.uncut.push(index, true)?;
            tokens_within(&self.uncut.out.rows, 0, self.context, &offsets)
        };
        let tokens = tokens.ok_or_else(|| {
            Error::data("the answer has no token, since it is all blanks or characters that the tokenizer drops")
        })?;
        Ok(AnswerSpan {
            offsets,
            tokens: tokens.len(),
        })
    }

    fn is_held(&self, answer: &AnswerSpan, encoder: &BatchEncoder, mark: Mark) -> bool {
        let holds = |rows: &TokenRows, row| answer.positions(rows, row, self.context).is_some();
        match encoder.deferred.get(mark.deferred) {
            Some(row) => {
                (0..row.windows.len()).any(|window| holds(&row.write(window..window + 1).rows, 0))
            }
            None => (mark.rows..encoder.out.rows.len()).any(|row| holds(&encoder.out.rows, row)),
        }
    }

    fn cut_off(&self, answer: &AnswerSpan) -> Error {
        let AnswerSpan { offsets, tokens } = answer;
        let cause = if self.has_overlap {
            format!(
                "no window holds all {tokens} tokens of the answer; raise ⟦overlap⟧ or ⟦context_size⟧"
            )
        } else {
            format!(
                "truncation cuts off the answer, which lies at {} to {} of its context; pass ⟦overlap⟧ to cut the \
                 context into windows, or raise ⟦context_size⟧",
                offsets.start, offsets.end
            )
        };
        Error::data(cause)
    }
}
