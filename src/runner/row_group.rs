//! The second parallel map: from the rows that the cutter has chosen to the pages of a row group.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, StringArray, UInt32Array};
use arrow_select::concat::concat;
use arrow_select::take::take;

use super::resolved::ResolvedPlan;
use super::schema::{self, MadeColumn};
use super::targets::TargetRows;
use crate::error::Result;
use crate::kernels::batch::Encoded;
use crate::kernels::columns::{Columns, int32, list_of, offsets_of};
use crate::kernels::text::Strings;
use crate::kernels::windows::{excerpts, positions};
use crate::options::Extra;
use crate::run::manifest::InputEntry;
use crate::shard::assembly::EncodedRowGroup;
use crate::shard::batch::{EncodedBatch, RowsAt};
use crate::shard::cutter::{RowGroup, RowSpan};
use crate::shard::entry::{Histogram, Totals};
use crate::shard::packer::document_lengths;
use crate::shard::pages::RowRange;

/// Consecutive rows of the row group, which come from one batch.
struct GroupSlice {
    batch: Arc<EncodedBatch>,
    /// Packed rows and deferred windows, which are written out only now. `None` for rows that the batch holds.
    own: Option<Encoded>,
    rows: Range<usize>,
}

impl GroupSlice {
    fn of_span(span: RowSpan) -> Self {
        let RowSpan {
            batch,
            rows_at,
            rows,
        } = span;
        match rows_at {
            RowsAt::Written => Self {
                batch,
                own: None,
                rows,
            },
            RowsAt::Deferred(index) => {
                let windows = batch.deferred[index as usize].write(rows);
                Self::of_own(batch, windows)
            }
        }
    }

    fn of_own(batch: Arc<EncodedBatch>, own: Encoded) -> Self {
        Self {
            batch,
            rows: 0..own.rows.len(),
            own: Some(own),
        }
    }

    /// The rows of the text column of this index.
    fn encoded(&self, text: usize) -> &Encoded {
        match text.checked_sub(1) {
            None => self.own.as_ref().unwrap_or(&self.batch.first_text),
            Some(later) => &self.batch.more_texts[later],
        }
    }

    fn tokens(&self, text: usize) -> RowRange<'_> {
        RowRange {
            rows: &self.encoded(text).rows,
            range: self.rows.clone(),
        }
    }

    /// For each row, its index among the batch's input.
    fn sources(&self) -> impl Iterator<Item = u32> {
        self.encoded(0).rows.rows[self.rows.clone()]
            .iter()
            .map(|row| row.source)
    }

    /// A column of the batch's input, with a value for each row.
    fn select(&self, column: &ArrayRef) -> Result<ArrayRef> {
        Ok(take(
            column,
            &UInt32Array::from_iter_values(self.sources()),
            None,
        )?)
    }

    fn column(
        &self,
        resolved: &ResolvedPlan,
        inputs: &[InputEntry],
        column: MadeColumn,
    ) -> Result<ArrayRef> {
        let batch = &self.batch;
        let of_text = |text| {
            Columns::new(
                self.encoded(text),
                self.rows.clone(),
                resolved.layouts.pads[text],
                None,
            )
        };
        match column {
            MadeColumn::WindowIndex => Ok(of_text(0)?.window_index()),
            MadeColumn::DocumentLengths => self.document_lengths(),
            MadeColumn::Extra(Extra::SourceFile, _) => Ok(Arc::new(StringArray::new_repeated(
                &inputs[batch.input].url,
                self.rows.len(),
            ))),
            MadeColumn::Extra(Extra::SourceRow, _) => {
                let numbers = self
                    .sources()
                    .map(|source| batch.file_rows[source as usize] as i64);
                Ok(Arc::new(Int64Array::from_iter_values(numbers)))
            }
            MadeColumn::Extra(Extra::WindowText, _) => {
                let texts = batch
                    .described_texts
                    .as_deref()
                    .map(Strings::new)
                    .transpose()?;
                let unit = resolved.settings.options.offset_unit;
                excerpts(
                    &self.encoded(0).rows,
                    self.rows.clone(),
                    texts.as_ref(),
                    unit,
                )
            }
            MadeColumn::Extra(Extra::CharStart, _) => {
                Ok(positions(&self.encoded(0).rows, self.rows.clone(), 0))
            }
            MadeColumn::Extra(Extra::CharEnd, _) => {
                Ok(positions(&self.encoded(0).rows, self.rows.clone(), 1))
            }
            MadeColumn::Extra(extra, text) => {
                of_text(text)?.extra(extra, &resolved.layouts.texts[text])
            }
        }
    }

    /// These rows as the target of this index sees them.
    fn of_target(&self, resolved: &ResolvedPlan, target: usize) -> TargetRows<'_> {
        TargetRows {
            values: &self.batch.targets[target],
            encoded: self.encoded(0),
            rows: self.rows.clone(),
            pad: resolved.layouts.pads[0],
        }
    }

    fn document_lengths(&self) -> Result<ArrayRef> {
        let lengths_of = |row| document_lengths(&self.encoded(0).rows, row);
        let offsets = offsets_of(self.rows.clone().map(|row| lengths_of(row).count()))?;
        let lengths = int32(self.rows.clone().flat_map(lengths_of).collect());
        Ok(Arc::new(list_of(offsets, Arc::new(lengths), None)))
    }
}

pub(super) fn encode(
    resolved: &ResolvedPlan,
    inputs: &[InputEntry],
    group: RowGroup,
) -> Result<EncodedRowGroup> {
    let mut slices = Vec::from_iter(group.spans.into_iter().map(GroupSlice::of_span));
    if let Some(packing) = resolved.cutting.packing {
        let windows = Vec::from_iter(slices.iter().map(|slice| slice.tokens(0)));
        let packed = Encoded {
            rows: packing.pack(&group.to_pack, &windows),
            labels: Vec::new(),
        };
        slices = vec![GroupSlice::of_own(Arc::default(), packed)];
    }
    let (totals, histogram) = count(resolved, &slices);
    let mut tokens = Vec::new();
    for text in 0..resolved.settings.text_count() {
        let ranges = Vec::from_iter(slices.iter().map(|slice| slice.tokens(text)));
        tokens.extend(
            resolved
                .format
                .encode_tokens(text, &ranges, resolved.layouts.pads[text])?,
        );
    }
    let others = other_columns(resolved, inputs, &slices)?;
    // The writer of the other columns can reuse their memory.
    drop(slices);
    let chunks = resolved.format.with_others(tokens, others)?;
    Ok(EncodedRowGroup::new(chunks, totals, histogram))
}

/// A row of several texts has the length of its longest.
fn count(resolved: &ResolvedPlan, slices: &[GroupSlice]) -> (Totals, Histogram) {
    let mut totals = Totals::default();
    let mut histogram = Histogram::default();
    // GPT-2 and CLIP call their end token unknown too.
    let end = resolved
        .layouts
        .end_id
        .or(resolved.tokenizer.separator_id());
    let unknown = resolved.tokenizer.unknown_id();
    let unknown = unknown.filter(|&id| Some(id) != end).unwrap_or(u32::MAX);
    for slice in slices {
        let texts =
            Vec::from_iter((0..resolved.settings.text_count()).map(|text| slice.tokens(text)));
        // The compiler vectorizes sums of 32 bits, and not of 64.
        for ids in texts.iter().flat_map(|text| text.ids().chunks(1 << 16)) {
            let unknowns: u32 = ids.iter().map(|&id| u32::from(id == unknown)).sum();
            totals.unknown_tokens += u64::from(unknowns);
            totals.tokens += ids.len() as u64;
        }
        for (index, target) in resolved.targets.iter().enumerate() {
            target.count(&slice.of_target(resolved, index), &mut totals);
        }
        for row in slice.rows.clone() {
            let mut longest = 0;
            let mut is_truncated = false;
            for (RowRange { rows, .. }, pad) in texts.iter().zip(&resolved.layouts.pads) {
                let length = rows.tokens_of(row).len();
                longest = longest.max(length);
                is_truncated |= rows.rows[row].truncated;
                totals.padding_tokens += (pad.padded(length) - length) as u64;
            }
            histogram.count(longest);
            totals.rows += 1;
            totals.truncated_rows += u64::from(is_truncated);
        }
    }
    (totals, histogram)
}

/// One array a column, so that pages do not depend on how the input was batched.
fn other_columns(
    resolved: &ResolvedPlan,
    inputs: &[InputEntry],
    slices: &[GroupSlice],
) -> Result<Vec<ArrayRef>> {
    let count = resolved.format.other_columns();
    if count == 0 {
        return Ok(Vec::new());
    }
    let extras = schema::columns(&resolved.settings);
    let mut by_slice: Vec<Vec<ArrayRef>> = Vec::new();
    for slice in slices {
        let mut columns = Vec::with_capacity(count);
        for kept in &slice.batch.kept {
            columns.push(slice.select(kept)?);
        }
        for (index, target) in resolved.targets.iter().enumerate() {
            columns.extend(target.columns(&slice.of_target(resolved, index))?);
        }
        for &extra in &extras {
            columns.push(slice.column(resolved, inputs, extra)?);
        }
        by_slice.push(columns);
    }
    let join = |column: usize| {
        let arrays: Vec<&dyn Array> = by_slice
            .iter()
            .map(|columns| columns[column].as_ref())
            .collect();
        Ok(concat(&arrays)?)
    };
    (0..count).map(join).collect()
}
