//! The work on one batch of input, and on one row group of output. Both run on any worker.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, StringArray, UInt32Array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use arrow_select::concat::concat;
use arrow_select::take::take;

use super::input::Batch;
use super::input::columns::value_bytes;
use super::input::options::OnBadRow;
use super::plan::Plan;
use super::pump::Processed;
use super::settings::OnNull;
use crate::Extra;
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::batch::{BatchEncoder, Encoded};
use crate::kernels::columns::Columns;
use crate::kernels::text::Strings;
use crate::shards::Totals;
use crate::shards::manifest::Histogram;
use crate::shards::writer::EncodedRowGroup;

/// The encoded rows of a batch. A row's `source` indexes `kept` and `numbers`.
#[derive(Default)]
pub(super) struct Chunk {
    pub encoded: Encoded,
    pub input: usize,
    kept: Vec<ArrayRef>,
    numbers: Vec<u64>,
}

impl Chunk {
    pub fn packed(encoded: Encoded) -> Self {
        Self {
            encoded,
            ..Self::default()
        }
    }
}

/// What became of one row of input.
pub(super) struct SourceRow {
    pub number: u64,
    pub text_bytes: u32,
    pub kept_bytes: u32,
    /// Where its rows end in the chunk.
    pub rows_end: u32,
    pub is_null: bool,
    pub fault: Option<Error>,
}

pub(super) struct Tokenized {
    /// Its position in the unit.
    pub part: usize,
    pub chunk: Arc<Chunk>,
    pub sources: Vec<SourceRow>,
}

pub(super) type RowGroup = Vec<(Arc<Chunk>, Range<usize>)>;

impl Plan {
    /// Encodes the rows of a batch from the file's row `first_row` on.
    pub(super) fn tokenize(
        &self,
        part: usize,
        input: usize,
        mut batch: Batch,
        first_row: u64,
    ) -> Result<Processed<Tokenized>> {
        let unreadable = std::mem::take(&mut batch.bad);
        let (settings, layout) = (&self.settings, &self.shape.layout);
        let (texts, kept) = settings.split(&batch.columns);
        let kept_types = || {
            self.format
                .schema
                .fields()
                .iter()
                .map(|field| field.data_type())
        };
        let is_unchecked = |(column, kind): &(&ArrayRef, &DataType)| {
            **kind == DataType::Utf8 && *column.data_type() == DataType::BinaryView
        };
        let unchecked: Vec<Strings> = kept
            .iter()
            .zip(kept_types())
            .filter(is_unchecked)
            .map(|(column, _)| Strings::new(column))
            .collect::<Result<_>>()?;

        let mut encoder = BatchEncoder::new(&self.tokenizer, layout, texts)?;
        encoder.reserve(batch.numbers.len(), layout);
        let mut sources = Vec::with_capacity(batch.numbers.len());
        let bad_row = |error: Error, rows_end: usize| match settings.input.on_bad_row {
            _ if error.kind() != ErrorKind::Data => Err(error),
            OnBadRow::Fail => Err(super::scan::offer_skipping(error)),
            _ => Ok(SourceRow {
                number: error.row_index().unwrap_or(0),
                text_bytes: 0,
                kept_bytes: 0,
                rows_end: rows_end as u32,
                is_null: false,
                fault: Some(error),
            }),
        };
        let mut unreadable = unreadable
            .into_iter()
            .filter(|error| error.row_index() >= Some(first_row))
            .peekable();
        let mut usable = vec![false; batch.numbers.len()];
        for (row, &number) in batch
            .numbers
            .iter()
            .enumerate()
            .filter(|(_, number)| **number >= first_row)
        {
            while let Some(error) = unreadable.next_if(|error| error.row_index() < Some(number)) {
                sources.push(bad_row(error, encoder.out.rows.len())?);
            }
            let checked = unchecked
                .iter()
                .try_for_each(|strings| strings.get(row).map(drop));
            let outcome =
                checked.and_then(|()| encoder.push(row, settings.on_null == OnNull::Empty));
            let rows_end = encoder.out.rows.len();
            sources.push(match outcome {
                Err(error) => bad_row(batch.locate(error, row), rows_end)?,
                Ok(false) if settings.on_null == OnNull::Fail => {
                    return Err(batch.locate(
                        Error::data("the text is null; --on-null empty or skip would go on"),
                        row,
                    ));
                }
                Ok(is_whole) => {
                    usable[row] = is_whole || settings.on_null == OnNull::Empty;
                    SourceRow {
                        number,
                        text_bytes: encoder.last_bytes as u32,
                        kept_bytes: 0,
                        rows_end: rows_end as u32,
                        is_null: !is_whole,
                        fault: None,
                    }
                }
            });
        }
        for error in unreadable {
            sources.push(bad_row(error, encoder.out.rows.len())?);
        }
        let kept: Vec<ArrayRef> = kept
            .iter()
            .zip(kept_types())
            .map(|(column, kind)| convert(column, &usable, kind))
            .collect::<Result<_>>()?;
        let usable_rows = (0..usable.len()).filter(|&row| usable[row]);
        for (source, row) in sources
            .iter_mut()
            .filter(|source| {
                source.fault.is_none() && (!source.is_null || settings.on_null == OnNull::Empty)
            })
            .zip(usable_rows)
        {
            source.kept_bytes = kept
                .iter()
                .map(|column| value_bytes(column, row..row + 1))
                .sum::<usize>() as u32;
        }
        let encoded = std::mem::take(&mut encoder.out);
        drop((encoder, unchecked));
        let tokens = &encoded.rows.tokens;
        let bytes = 4 * tokens.ids.len()
            + 12 * tokens.words.len()
            + 128 * sources.len()
            + kept
                .iter()
                .map(|column| column.get_buffer_memory_size())
                .sum::<usize>();
        let chunk = Arc::new(Chunk {
            encoded,
            input,
            kept,
            numbers: batch.numbers,
        });
        Ok(Processed {
            value: Tokenized {
                part,
                chunk,
                sources,
            },
            bytes,
        })
    }

    pub(super) fn encode_row_group(
        &self,
        group: &RowGroup,
    ) -> Result<(EncodedRowGroup, Totals, Histogram)> {
        let (mut totals, mut histogram, pad) =
            (Totals::default(), Histogram::default(), self.shape.pad);
        let slices: Vec<_> = group
            .iter()
            .map(|(chunk, range)| (&chunk.encoded.rows, range.clone()))
            .collect();
        let unknown = self.tokenizer.unknown_id().unwrap_or(u32::MAX);
        for (rows, range) in &slices {
            let ids = &rows.tokens.ids[rows.tokens_in(range.clone())];
            totals.tokens += ids.len() as u64;
            totals.unknown_tokens += ids
                .chunks(1 << 16)
                .map(|ids| u64::from(ids.iter().map(|&id| u32::from(id == unknown)).sum::<u32>()))
                .sum::<u64>();
            for row in range.clone() {
                let length = rows.tokens_of(row).len();
                histogram.count(length);
                totals.rows += 1;
                totals.padding_tokens += (pad.padded(length) - length) as u64;
                totals.truncated_rows += u64::from(rows.rows[row].truncated);
            }
        }
        let mut others = Vec::new();
        if self.format.schema.fields().len() > 3 {
            // One array a column, so that pages do not depend on how the input was batched.
            let pieces = group
                .iter()
                .map(|(chunk, range)| self.other_columns(chunk, range.clone()))
                .collect::<Result<Vec<_>>>()?;
            for column in 0..self.format.schema.fields().len() - 3 {
                others.push(concat(&Vec::from_iter(
                    pieces.iter().map(|piece| piece[column].as_ref()),
                ))?);
            }
        }
        Ok((
            self.format.encode(&slices, pad, &others)?,
            totals,
            histogram,
        ))
    }

    fn other_columns(&self, chunk: &Chunk, range: Range<usize>) -> Result<Vec<ArrayRef>> {
        let sources = UInt32Array::from_iter_values(
            chunk.encoded.rows.rows[range.clone()]
                .iter()
                .map(|row| row.source),
        );
        let mut arrays: Vec<ArrayRef> = chunk
            .kept
            .iter()
            .map(|column| take(column, &sources, None))
            .collect::<Result<_, _>>()?;
        let columns = Columns::new(&chunk.encoded, range, self.shape.pad, None)?;
        arrays.extend(
            self.settings
                .label_column
                .as_ref()
                .map(|_| columns.labels()),
        );
        arrays.extend(
            self.settings
                .options
                .overlap
                .map(|_| columns.window_index()),
        );
        for &extra in &self.settings.options.extras {
            arrays.push(match extra {
                Extra::SourceFile => Arc::new(StringArray::new_repeated(
                    &self.sources.entries[chunk.input].url,
                    sources.len(),
                )),
                Extra::SourceRow => Arc::new(Int64Array::from_iter_values(
                    sources
                        .values()
                        .iter()
                        .map(|&row| chunk.numbers[row as usize] as i64),
                )),
                _ => columns.extra(extra)?,
            });
        }
        Ok(arrays)
    }
}

/// Gives a kept column the run's type, and its own memory in place of the input's pages.
fn convert(column: &ArrayRef, usable: &[bool], data_type: &DataType) -> Result<ArrayRef> {
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let column = match usable.contains(&false) {
        true => take(
            column,
            &(0..)
                .zip(usable)
                .map(|(row, usable)| usable.then_some(row))
                .collect::<UInt32Array>(),
            None,
        )?,
        false => Arc::clone(column),
    };
    let column = if *column.data_type() == DataType::BinaryView {
        cast_with_options(&column, &DataType::Binary, &strict)?
    } else {
        column
    };
    if column.logical_null_count() == column.len() {
        return Ok(arrow_array::new_null_array(data_type, column.len()));
    }
    if data_type.is_nested() && !column.data_type().is_nested() {
        return Err(Error::data(format!(
            "a kept column is {data_type} in other files, and null in the first rows here; pass --all-varchar"
        )));
    }
    let converted = cast_with_options(&column, data_type, &strict)?;
    // A cast to a float rounds a large integer without an error.
    if column.data_type().is_integer()
        && data_type.is_floating()
        && cast_with_options(&converted, column.data_type(), &strict)? != Arc::clone(&column)
    {
        return Err(Error::data(
            "a kept column holds floats in other files, and integers here that no float can hold",
        ));
    }
    Ok(converted)
}
