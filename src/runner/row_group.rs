//! The second parallel map: from the rows that the cutter has chosen to the pages of a row group.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, StringArray, UInt32Array};
use arrow_select::concat::concat;
use arrow_select::take::take;

use super::resolved::ResolvedPlan;
use super::schema::{self, Column};
use super::targets::TargetRows;
use crate::error::Result;
use crate::kernels::batch::Encoded;
use crate::kernels::columns::{Columns, int32, list_of, offsets_of};
use crate::options::Extra;
use crate::run::manifest::InputEntry;
use crate::shard::assembly::EncodedRowGroup;
use crate::shard::chunk::{Chunk, Store};
use crate::shard::cutter::{RowGroup, RowSpan};
use crate::shard::entry::{Histogram, Totals};
use crate::shard::packer::document_lengths;
use crate::shard::pages::RowRange;

/// Consecutive rows of the row group.
struct Contribution {
    chunk: Arc<Chunk>,
    /// The rows, if they have been written out only now. Otherwise they are the chunk's.
    own: Option<Encoded>,
    rows: Range<usize>,
}

impl Contribution {
    fn of_span(span: RowSpan) -> Self {
        let RowSpan { chunk, store, rows } = span;
        match store {
            Store::Encoded => Self {
                chunk,
                own: None,
                rows,
            },
            Store::Deferred(index) => {
                let windows = chunk.deferred[index as usize].write(rows);
                Self::of_own(chunk, windows)
            }
        }
    }

    fn of_own(chunk: Arc<Chunk>, own: Encoded) -> Self {
        Self {
            chunk,
            rows: 0..own.rows.len(),
            own: Some(own),
        }
    }

    /// The rows of the text column of this index.
    fn encoded(&self, text: usize) -> &Encoded {
        match text.checked_sub(1) {
            None => self.own.as_ref().unwrap_or(&self.chunk.encoded),
            Some(later) => &self.chunk.more_texts[later],
        }
    }

    fn tokens(&self, text: usize) -> RowRange<'_> {
        RowRange {
            rows: &self.encoded(text).rows,
            range: self.rows.clone(),
        }
    }

    /// For each row, its index among the chunk's input.
    fn sources(&self) -> impl Iterator<Item = u32> {
        self.encoded(0).rows.rows[self.rows.clone()]
            .iter()
            .map(|row| row.source)
    }

    /// A column of the chunk's input, with a value for each row.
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
        column: Column,
    ) -> Result<ArrayRef> {
        let chunk = &self.chunk;
        let of_text = |text| {
            Columns::new(
                self.encoded(text),
                self.rows.clone(),
                resolved.shape.pad,
                None,
            )
        };
        match column {
            Column::WindowIndex => Ok(of_text(0)?.window_index()),
            Column::DocumentLengths => self.document_lengths(),
            Column::Extra(Extra::SourceFile, _) => Ok(Arc::new(StringArray::new_repeated(
                &inputs[chunk.input].url,
                self.rows.len(),
            ))),
            Column::Extra(Extra::SourceRow, _) => {
                let numbers = self
                    .sources()
                    .map(|source| chunk.file_rows[source as usize] as i64);
                Ok(Arc::new(Int64Array::from_iter_values(numbers)))
            }
            Column::Extra(extra, text) => {
                of_text(text)?.extra(extra, &resolved.shape.layouts[text])
            }
        }
    }

    /// These rows as the target of this index sees them.
    fn of_target(&self, resolved: &ResolvedPlan, target: usize) -> TargetRows<'_> {
        TargetRows {
            values: &self.chunk.targets[target],
            encoded: self.encoded(0),
            rows: self.rows.clone(),
            pad: resolved.shape.pad,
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
    let pieces: Vec<Contribution> = match resolved.cutting.packing {
        None => group.spans.into_iter().map(Contribution::of_span).collect(),
        Some(packing) => {
            let packed = Encoded {
                rows: packing.pack(&group.to_pack),
                labels: Vec::new(),
            };
            vec![Contribution::of_own(Arc::default(), packed)]
        }
    };
    let (totals, histogram) = count(resolved, &pieces);
    let mut tokens = Vec::new();
    for text in 0..resolved.settings.text_count() {
        let ranges = Vec::from_iter(pieces.iter().map(|piece| piece.tokens(text)));
        tokens.extend(
            resolved
                .format
                .encode_tokens(text, &ranges, resolved.shape.pad)?,
        );
    }
    let others = other_columns(resolved, inputs, &pieces)?;
    // Their memory is free for the writer of the other columns.
    drop(pieces);
    let chunks = resolved.format.with_others(tokens, others)?;
    Ok(EncodedRowGroup::new(chunks, totals, histogram))
}

/// A row of several texts has the length of its longest.
fn count(resolved: &ResolvedPlan, pieces: &[Contribution]) -> (Totals, Histogram) {
    let mut totals = Totals::default();
    let mut histogram = Histogram::default();
    // GPT-2 and CLIP call their end token unknown too.
    let end = resolved.shape.end_id.or(resolved.tokenizer.separator_id());
    let unknown = resolved.tokenizer.unknown_id();
    let unknown = unknown.filter(|&id| Some(id) != end).unwrap_or(u32::MAX);
    for piece in pieces {
        let texts =
            Vec::from_iter((0..resolved.settings.text_count()).map(|text| piece.tokens(text)));
        // Sums of 32 bits are what the compiler vectorizes.
        for ids in texts.iter().flat_map(|text| text.ids().chunks(1 << 16)) {
            let unknowns: u32 = ids.iter().map(|&id| u32::from(id == unknown)).sum();
            totals.unknown_tokens += u64::from(unknowns);
            totals.tokens += ids.len() as u64;
        }
        for (index, target) in resolved.targets.iter().enumerate() {
            target.count(&piece.of_target(resolved, index), &mut totals);
        }
        for row in piece.rows.clone() {
            let mut longest = 0;
            let mut is_truncated = false;
            for RowRange { rows, .. } in &texts {
                let length = rows.tokens_of(row).len();
                longest = longest.max(length);
                is_truncated |= rows.rows[row].truncated;
                totals.padding_tokens += (resolved.shape.pad.padded(length) - length) as u64;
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
    pieces: &[Contribution],
) -> Result<Vec<ArrayRef>> {
    let count = resolved.format.other_columns();
    if count == 0 {
        return Ok(Vec::new());
    }
    let extras = schema::columns(&resolved.settings);
    let mut by_piece: Vec<Vec<ArrayRef>> = Vec::new();
    for piece in pieces {
        let mut columns = Vec::with_capacity(count);
        for kept in &piece.chunk.kept {
            columns.push(piece.select(kept)?);
        }
        for (index, target) in resolved.targets.iter().enumerate() {
            columns.extend(target.columns(&piece.of_target(resolved, index))?);
        }
        for &extra in &extras {
            columns.push(piece.column(resolved, inputs, extra)?);
        }
        by_piece.push(columns);
    }
    let join = |column: usize| {
        let arrays: Vec<&dyn Array> = by_piece
            .iter()
            .map(|columns| columns[column].as_ref())
            .collect();
        Ok(concat(&arrays)?)
    };
    (0..count).map(join).collect()
}
