//! Texts to ids, one row for each.

use std::mem::take;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, ListArray, StructArray};
use arrow_buffer::{NullBuffer, NullBufferBuilder};
use arrow_schema::{Field, Fields};

use super::batch::{BatchEncoder, Encoded, Input};
use super::columns::{Columns, LABELS, MODEL_INPUTS, int32, too_large};
use crate::error::Result;
use crate::tokenizer::layout::Layout;
use crate::tokenizer::overlap_needs_windows;
use crate::tokenizer::rows::{Mask, Pad};
use crate::tokenizer::tokens::{NO_WORD, Tokens};
use crate::{EncodeOptions, Extra, Tokenizer};

/// Encodes every row, and says which were null. With `null_rows`, each of those gives an empty row.
pub(crate) fn encode_all(
    tokenizer: &Tokenizer,
    layout: &Layout,
    input: Input,
    null_rows: bool,
) -> Result<(Encoded, Option<NullBuffer>)> {
    let mut encoder = BatchEncoder::new(tokenizer, layout, input)?;
    encoder.reserve(input.text.len(), layout);
    let mut nulls = NullBufferBuilder::new(input.text.len());
    for row in 0..input.text.len() {
        let is_whole = encoder
            .push(row, false)
            .map_err(|error| error.at_row(row as u64))?;
        nulls.append(is_whole);
        if !is_whole && null_rows {
            encoder.out.rows.end_row(row as u32, 0, false);
        }
        if encoder.out.rows.tokens.len() > i32::MAX as usize {
            return Err(too_large());
        }
    }
    Ok((encoder.out, nulls.finish()))
}

/// One row for each row of the input, before any padding.
pub(super) struct Unpadded {
    pub encoded: Encoded,
    nulls: Option<NullBuffer>,
}

impl Unpadded {
    pub fn new(tokenizer: &Tokenizer, layout: &Layout, input: Input) -> Result<Self> {
        let (encoded, nulls) = encode_all(tokenizer, layout, input, true)?;
        Ok(Self { encoded, nulls })
    }

    pub fn into_struct(self, pad: Pad, has_labels: bool, layout: &Layout) -> Result<StructArray> {
        let columns = named_columns(self.encoded, pad, self.nulls.clone(), has_labels, layout)?;
        Ok(struct_of(columns, self.nulls))
    }
}

/// The layout of a call that gives one row for each text.
pub(super) fn one_to_one(
    tokenizer: &Tokenizer,
    input: Input,
    options: &EncodeOptions,
) -> Result<Layout> {
    if options.overlap.is_some() {
        return Err(overlap_needs_windows());
    }
    input.layout(tokenizer, options)
}

/// The three model inputs, then the labels and the extras.
pub(super) fn named_columns(
    mut encoded: Encoded,
    pad: Pad,
    nulls: Option<NullBuffer>,
    has_labels: bool,
    layout: &Layout,
) -> Result<Vec<(&'static str, ArrayRef)>> {
    // These become columns without a copy, so `Columns::extra` must not be asked for them.
    let Tokens {
        ids,
        mut offsets,
        mut words,
        ..
    } = take(&mut encoded.rows.tokens);
    let columns = Columns::new(&encoded, 0..encoded.rows.len(), pad, nulls)?;
    let ids: ArrayRef = Arc::new(columns.list_array(int32(columns.with_padding(ids, pad.id))));
    let mut named = vec![
        (MODEL_INPUTS[0], ids),
        (MODEL_INPUTS[1], columns.mask(Mask::Attention)),
        (MODEL_INPUTS[2], columns.mask(Mask::TypeIds)),
    ];
    named.extend(has_labels.then(|| (LABELS, columns.labels())));
    for &extra in &layout.options.with {
        let column = match extra {
            Extra::OffsetMapping => {
                columns.offset_mapping(columns.with_padding(take(&mut offsets), [0, 0]))?
            }
            Extra::WordIds => columns.word_ids(columns.with_padding(take(&mut words), NO_WORD)),
            _ => columns.extra(extra, layout)?,
        };
        named.push((extra.name(), column));
    }
    Ok(named)
}

pub(super) fn struct_of(columns: Vec<(&str, ArrayRef)>, nulls: Option<NullBuffer>) -> StructArray {
    let fields: Fields = columns
        .iter()
        .map(|(name, column)| Field::new(*name, column.data_type().clone(), true))
        .collect();
    StructArray::new(
        fields,
        columns.into_iter().map(|(_, column)| column).collect(),
        nulls,
    )
}

/// Encodes texts as a struct of `input_ids`, `attention_mask` and `token_type_ids`, each `List<Int32>`,
/// followed by `labels` if the input has them, and by the extra columns that the options ask for.
///
/// A row with a null in any input is null, in the struct and in each of its fields.
pub fn encode<'a>(
    tokenizer: &Tokenizer,
    input: impl Into<Input<'a>>,
    options: &EncodeOptions,
) -> Result<StructArray> {
    let input = input.into();
    let layout = one_to_one(tokenizer, input, options)?;
    let rows = Unpadded::new(tokenizer, &layout, input)?;
    let pad = layout.pad(&rows.encoded.rows);
    rows.into_struct(pad, input.labels.is_some(), &layout)
}

/// The `input_ids` of [`encode`] alone. Null gives null.
pub fn ids<'a>(
    tokenizer: &Tokenizer,
    input: impl Into<Input<'a>>,
    options: &EncodeOptions,
) -> Result<ListArray> {
    let input = input.into();
    let layout = one_to_one(tokenizer, input, options)?;
    let Unpadded { mut encoded, nulls } = Unpadded::new(tokenizer, &layout, input)?;
    let pad = layout.pad(&encoded.rows);
    let ids = take(&mut encoded.rows.tokens.ids);
    let columns = Columns::new(&encoded, 0..encoded.rows.len(), pad, nulls)?;
    Ok(columns.list_array(int32(columns.with_padding(ids, pad.id))))
}

/// The number of tokens in each whole text: truncation and padding never apply. Pass
/// [`EncodeOptions::text_only`] to leave special tokens out. Null gives null.
pub fn count<'a>(
    tokenizer: &Tokenizer,
    input: impl Into<Input<'a>>,
    options: &EncodeOptions,
) -> Result<Int64Array> {
    let input = input.into();
    let whole = EncodeOptions {
        add_special_tokens: options.add_special_tokens,
        split_special_tokens: options.split_special_tokens,
        ..EncodeOptions::text_only()
    };
    let layout = input.layout(tokenizer, &whole)?;
    let mut encoder = BatchEncoder::new(tokenizer, &layout, input)?;
    let count_row = |row: usize| {
        let before = encoder.out.rows.tokens.len();
        let is_whole = encoder
            .push(row, false)
            .map_err(|error| error.at_row(row as u64))?;
        let count = encoder.out.rows.tokens.len() - before;
        encoder.forget_if_large();
        Ok(is_whole.then_some(count as i64))
    };
    (0..input.text.len()).map(count_row).collect()
}
