//! Compact rows to Arrow columns.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, ListArray};
use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{DataType, Field};

use super::batch::{Encoded, IGNORED_LABEL};
use crate::Extra;
use crate::error::{Error, Result};
use crate::tokenizer::layout::Layout;
use crate::tokenizer::rows::{Mask, Pad};
use crate::tokenizer::tokens::{CONTINUES_WORD, NO_WORD};

pub(crate) const MODEL_INPUTS: [&str; 3] = ["input_ids", "attention_mask", "token_type_ids"];
pub(crate) const LABELS: &str = "labels";
pub(crate) const WINDOW_INDEX: &str = "window_index";

pub(crate) fn list_type(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

pub(crate) fn list_of(
    offsets: OffsetBuffer<i32>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> ListArray {
    ListArray::new(
        Arc::new(Field::new_list_field(values.data_type().clone(), true)),
        offsets,
        values,
        nulls,
    )
}

pub(crate) fn too_large() -> Error {
    Error::data(
        "the result does not fit the 32-bit offsets of an Arrow array; pass fewer rows at a time (in SQL, lower datafusion.execution.batch_size)",
    )
}

pub(crate) fn offsets_of(lengths: impl Iterator<Item = usize>) -> Result<OffsetBuffer<i32>> {
    let mut offsets = Vec::with_capacity(lengths.size_hint().0 + 1);
    offsets.push(0);
    let mut total = 0usize;
    for length in lengths {
        total += length;
        offsets.push(i32::try_from(total).map_err(|_| too_large())?);
    }
    Ok(OffsetBuffer::new(offsets.into()))
}

pub(crate) fn extra_type(extra: Extra) -> DataType {
    match extra {
        Extra::OffsetMapping => list_type(list_type(DataType::Int32)),
        Extra::Length | Extra::CharStart | Extra::CharEnd => DataType::Int32,
        Extra::SourceFile | Extra::WindowText => DataType::Utf8,
        Extra::SourceRow => DataType::Int64,
        _ => list_type(DataType::Int32),
    }
}

/// Reuses the vector's memory: ids and offsets are below 2^31, so their bits mean the same as `i32`.
pub(crate) fn int32(values: Vec<u32>) -> Int32Array {
    let length = values.len();
    Int32Array::new(ScalarBuffer::new(Buffer::from_vec(values), 0, length), None)
}

/// Builds the columns of a range of rows.
pub(crate) struct Columns<'a> {
    encoded: &'a Encoded,
    range: Range<usize>,
    pad: Pad,
    /// Null rows get no padding.
    nulls: Option<NullBuffer>,
    offsets: OffsetBuffer<i32>,
}

impl<'a> Columns<'a> {
    pub fn new(
        encoded: &'a Encoded,
        range: Range<usize>,
        pad: Pad,
        nulls: Option<NullBuffer>,
    ) -> Result<Self> {
        let mut columns = Self {
            encoded,
            range,
            pad,
            nulls,
            offsets: OffsetBuffer::new_empty(),
        };
        columns.offsets = offsets_of(
            columns
                .rows()
                .map(|(row, pad)| pad.padded(encoded.rows.tokens_of(row).len())),
        )?;
        Ok(columns)
    }

    fn rows(&self) -> impl Iterator<Item = (usize, Pad)> {
        let is_null = |row: usize| {
            self.nulls
                .as_ref()
                .is_some_and(|nulls| nulls.is_null(row - self.range.start))
        };
        self.range
            .clone()
            .map(move |row| (row, if is_null(row) { Pad::NONE } else { self.pad }))
    }

    fn total(&self) -> usize {
        self.offsets[self.range.len()] as usize
    }

    fn list(&self, values: Int32Array) -> ArrayRef {
        Arc::new(self.list_array(values))
    }

    pub fn list_array(&self, values: Int32Array) -> ListArray {
        list_of(self.offsets.clone(), Arc::new(values), self.nulls.clone())
    }

    fn padded<T: Copy>(&self, column: &[T], filler: T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.total());
        for (row, pad) in self.rows() {
            self.encoded
                .rows
                .extend_padded(row, column, filler, pad, &mut values)
        }
        values
    }

    /// The same for a column of all rows, whose memory serves as it is if there is no padding.
    pub fn with_padding<T: Copy>(&self, column: Vec<T>, filler: T) -> Vec<T> {
        if self.pad.is_none() {
            column
        } else {
            self.padded(&column, filler)
        }
    }

    pub fn mask(&self, mask: Mask) -> ArrayRef {
        let has_one_type = || {
            self.encoded
                .rows
                .segments
                .iter()
                .all(|segment| segment.type_id == 0)
        };
        self.list(match mask {
            Mask::Attention if self.pad.is_none() => vec![1; self.total()].into(),
            // Memory that stays zero is never touched.
            Mask::TypeIds if has_one_type() => vec![0; self.total()].into(),
            Mask::SequenceIds => self.null_outside_texts(self.mask_values(mask).into()),
            _ => self.mask_values(mask).into(),
        })
    }

    fn mask_values(&self, mask: Mask) -> Vec<i32> {
        let mut values = vec![0; self.total()];
        let mut at = 0;
        for (row, pad) in self.rows() {
            self.encoded.rows.mask_runs(row, mask, pad, |value, count| {
                if value != 0 {
                    values[at..at + count].fill(value);
                }
                at += count;
            });
        }
        values
    }

    /// Makes the values null at the template's tokens and at padding.
    fn null_outside_texts(&self, values: Int32Array) -> Int32Array {
        let mut valid = BooleanBufferBuilder::new(self.total());
        valid.append_n(self.total(), true);
        let mut at = 0;
        for (row, pad) in self.rows() {
            self.encoded
                .rows
                .mask_runs(row, Mask::SequenceIds, pad, |sequence, count| {
                    if sequence < 0 {
                        (at..at + count).for_each(|at| valid.set_bit(at, false));
                    }
                    at += count;
                });
        }
        Int32Array::new(values.into_parts().1, Some(NullBuffer::new(valid.finish())))
    }

    /// `words` has its padding.
    pub fn word_ids(&self, mut words: Vec<u32>) -> ArrayRef {
        for word in &mut words {
            *word = if *word == NO_WORD {
                NO_WORD
            } else {
                *word & !CONTINUES_WORD
            };
        }
        self.list(self.null_outside_texts(int32(words)))
    }

    pub fn labels(&self) -> ArrayRef {
        self.list(self.padded(&self.encoded.labels, IGNORED_LABEL).into())
    }

    pub fn window_index(&self) -> ArrayRef {
        Arc::new(Int32Array::from_iter_values(
            self.range
                .clone()
                .map(|row| self.encoded.rows.rows[row].window as i32),
        ))
    }

    pub fn extra(&self, extra: Extra, layout: &Layout) -> Result<ArrayRef> {
        let rows = &self.encoded.rows;
        Ok(match extra {
            Extra::OffsetMapping => {
                self.offset_mapping(self.padded(&rows.tokens.offsets, [0, 0]))?
            }
            Extra::WordIds => self.word_ids(self.padded(&rows.tokens.words, NO_WORD)),
            Extra::SequenceIds => self.mask(Mask::SequenceIds),
            Extra::SpecialTokensMask => self.mask(Mask::SpecialTokens),
            Extra::PositionIds => self.position_ids(layout.first_position as i32),
            Extra::Length => Arc::new(Int32Array::new(
                self.range
                    .clone()
                    .map(|row| rows.tokens_of(row).len() as i32)
                    .collect(),
                self.nulls.clone(),
            )),
            Extra::SourceRow => Arc::new(Int64Array::new(
                self.range
                    .clone()
                    .map(|row| i64::from(rows.rows[row].source))
                    .collect(),
                self.nulls.clone(),
            )),
            Extra::SourceFile => {
                return Err(Error::usage("source_file is known to the runner alone"));
            }
            Extra::WindowText | Extra::CharStart | Extra::CharEnd => {
                return Err(Error::usage(format!(
                    "only a job is asked for {extra}; windows always come with text, char_start and char_end"
                )));
            }
        })
    }

    /// `offsets` has its padding.
    pub fn offset_mapping(&self, offsets: Vec<[u32; 2]>) -> Result<ArrayRef> {
        let tokens = i32::try_from(self.total())
            .ok()
            .filter(|tokens| tokens.checked_mul(2).is_some())
            .ok_or_else(too_large)?;
        let bounds = int32(offsets.into_flattened());
        let pairs = list_of(
            OffsetBuffer::from_repeated_length(2, tokens as usize),
            Arc::new(bounds),
            None,
        );
        Ok(Arc::new(list_of(
            self.offsets.clone(),
            Arc::new(pairs),
            self.nulls.clone(),
        )))
    }

    fn position_ids(&self, start: i32) -> ArrayRef {
        let at_padding = (start - 1).max(0);
        let mut values = Vec::with_capacity(self.total());
        for (row, pad) in self.rows() {
            let (before, after) = pad.margins(self.encoded.rows.tokens_of(row).len());
            values.resize(values.len() + before, at_padding);
            let mut next = start;
            for segment in self.encoded.rows.segments_of(row) {
                let first = if segment.starts_document { start } else { next };
                next = first + segment.length as i32;
                values.extend(first..next);
            }
            values.resize(values.len() + after, at_padding);
        }
        self.list(values.into())
    }
}
