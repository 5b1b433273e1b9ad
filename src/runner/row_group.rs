//! The second parallel map: from the rows that the cutter has chosen to the pages of a row group.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, StringArray, UInt32Array};
use arrow_select::concat::concat;
use arrow_select::take::take;

use super::blueprint::Blueprint;
use crate::error::Result;
use crate::kernels::batch::Encoded;
use crate::kernels::columns::Columns;
use crate::options::Extra;
use crate::shards::assembly::EncodedRowGroup;
use crate::shards::chunk::{Chunk, Store};
use crate::shards::cutter::{RowGroup, RowSpan};
use crate::shards::manifest::{Histogram, InputEntry, Totals};
use crate::shards::packer::pack;
use crate::shards::pages::RowRange;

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

    fn encoded(&self) -> &Encoded {
        self.own.as_ref().unwrap_or(&self.chunk.encoded)
    }

    fn tokens(&self) -> RowRange<'_> {
        RowRange {
            rows: &self.encoded().rows,
            range: self.rows.clone(),
        }
    }
}

pub(super) fn encode(
    blueprint: &Blueprint,
    inputs: &[InputEntry],
    group: RowGroup,
) -> Result<EncodedRowGroup> {
    let pieces: Vec<Contribution> = match blueprint.cutting.packed_length {
        None => group.spans.into_iter().map(Contribution::of_span).collect(),
        Some(length) => {
            let packed = Encoded {
                rows: pack(&group.to_pack, length),
                labels: Vec::new(),
            };
            vec![Contribution::of_own(Arc::default(), packed)]
        }
    };
    let ranges: Vec<RowRange> = pieces.iter().map(Contribution::tokens).collect();
    let (totals, histogram) = count(blueprint, &ranges);
    let tokens = blueprint
        .format
        .encode_tokens(&ranges, blueprint.shape.pad)?;
    let others = other_columns(blueprint, inputs, &pieces)?;
    // Their memory is free for the writer of the other columns.
    drop(pieces);
    let chunks = blueprint.format.with_others(tokens, others)?;
    Ok(EncodedRowGroup::new(chunks, totals, histogram))
}

fn count(blueprint: &Blueprint, ranges: &[RowRange]) -> (Totals, Histogram) {
    let mut totals = Totals::default();
    let mut histogram = Histogram::default();
    let unknown = blueprint.tokenizer.unknown_id().unwrap_or(u32::MAX);
    for rows in ranges {
        totals.tokens += rows.ids().len() as u64;
        // Sums of 32 bits are what the compiler vectorizes.
        for ids in rows.ids().chunks(1 << 16) {
            let unknowns: u32 = ids.iter().map(|&id| u32::from(id == unknown)).sum();
            totals.unknown_tokens += u64::from(unknowns);
        }
        for row in rows.range.clone() {
            let length = rows.rows.tokens_of(row).len();
            histogram.count(length);
            totals.rows += 1;
            totals.padding_tokens += (blueprint.shape.pad.padded(length) - length) as u64;
            totals.truncated_rows += u64::from(rows.rows.rows[row].truncated);
        }
    }
    (totals, histogram)
}

/// One array a column, so that pages do not depend on how the input was batched.
fn other_columns(
    blueprint: &Blueprint,
    inputs: &[InputEntry],
    pieces: &[Contribution],
) -> Result<Vec<ArrayRef>> {
    let count = blueprint.format.other_columns();
    if count == 0 {
        return Ok(Vec::new());
    }
    let by_piece = pieces
        .iter()
        .map(|piece| columns_of(blueprint, inputs, piece));
    let by_piece: Vec<Vec<ArrayRef>> = by_piece.collect::<Result<_>>()?;
    let join = |column: usize| {
        let arrays: Vec<&dyn Array> = by_piece
            .iter()
            .map(|columns| columns[column].as_ref())
            .collect();
        Ok(concat(&arrays)?)
    };
    (0..count).map(join).collect()
}

fn columns_of(
    blueprint: &Blueprint,
    inputs: &[InputEntry],
    piece: &Contribution,
) -> Result<Vec<ArrayRef>> {
    let Blueprint {
        settings, shape, ..
    } = blueprint;
    let chunk = &piece.chunk;
    let rows = &piece.encoded().rows.rows[piece.rows.clone()];
    let sources = UInt32Array::from_iter_values(rows.iter().map(|row| row.source));
    let mut arrays = Vec::new();
    for column in &chunk.kept {
        arrays.push(take(column, &sources, None)?);
    }
    let columns = Columns::new(piece.encoded(), piece.rows.clone(), shape.pad, None)?;
    if settings.label_column.is_some() {
        arrays.push(columns.labels());
    }
    if settings.options.overlap.is_some() {
        arrays.push(columns.window_index());
    }
    for &extra in &settings.options.extras {
        arrays.push(match extra {
            Extra::SourceFile => Arc::new(StringArray::new_repeated(
                &inputs[chunk.input].url,
                rows.len(),
            )),
            Extra::SourceRow => {
                let numbers = rows
                    .iter()
                    .map(|row| chunk.file_rows[row.source as usize] as i64);
                Arc::new(Int64Array::from_iter_values(numbers))
            }
            _ => columns.extra(extra)?,
        });
    }
    Ok(arrays)
}
