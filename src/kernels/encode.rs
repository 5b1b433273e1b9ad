//! Texts to ids, one row for each.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, ListArray, StructArray};
use arrow_buffer::{NullBuffer, NullBufferBuilder};
use arrow_schema::{Field, Fields};

use super::batch::{BatchEncoder, Encoded, Input};
use super::columns::{Columns, LABELS, MODEL_INPUTS, int32, list_of, too_large};
use crate::error::Result;
use crate::tokenizer::layout::Layout;
use crate::tokenizer::overlap_needs_windows;
use crate::tokenizer::rows::{Mask, Pad};
use crate::{EncodeOptions, Tokenizer};

/// Encodes every row. With `null_rows`, a null gives an empty row; without, it gives none.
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

fn encode_one_to_one(
    tokenizer: &Tokenizer,
    input: Input,
    options: &EncodeOptions,
) -> Result<(Encoded, Pad, Option<NullBuffer>)> {
    if options.overlap.is_some() {
        return Err(overlap_needs_windows());
    }
    let layout = input.layout(tokenizer, options)?;
    let (encoded, nulls) = encode_all(tokenizer, &layout, input, true)?;
    let pad = layout.pad(&encoded.rows);
    Ok((encoded, pad, nulls))
}

/// The three model inputs, then the labels and the extras.
pub(super) fn named_columns(
    mut encoded: Encoded,
    pad: Pad,
    nulls: Option<NullBuffer>,
    has_labels: bool,
    options: &EncodeOptions,
) -> Result<Vec<(&'static str, ArrayRef)>> {
    let columns = Columns::new(&encoded, 0..encoded.rows.len(), pad, nulls.clone())?;
    let mut named = vec![
        (MODEL_INPUTS[1], columns.mask(Mask::Attention)),
        (MODEL_INPUTS[2], columns.mask(Mask::TypeIds)),
    ];
    named.extend(has_labels.then(|| (LABELS, columns.labels())));
    for &extra in &options.extras {
        named.push((extra.name(), columns.extra(extra)?));
    }
    let padded = columns.ids_if_padded();
    let offsets = columns.offsets;
    let ids = int32(padded.unwrap_or_else(|| std::mem::take(&mut encoded.rows.tokens.ids)));
    named.insert(
        0,
        (
            MODEL_INPUTS[0],
            Arc::new(list_of(offsets, Arc::new(ids), nulls)),
        ),
    );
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
    let (encoded, pad, nulls) = encode_one_to_one(tokenizer, input, options)?;
    Ok(struct_of(
        named_columns(encoded, pad, nulls.clone(), input.labels.is_some(), options)?,
        nulls,
    ))
}

/// The `input_ids` of [`encode`] alone. Null gives null.
pub fn ids<'a>(
    tokenizer: &Tokenizer,
    input: impl Into<Input<'a>>,
    options: &EncodeOptions,
) -> Result<ListArray> {
    let (encoded, pad, nulls) = encode_one_to_one(tokenizer, input.into(), options)?;
    let columns = Columns::new(&encoded, 0..encoded.rows.len(), pad, nulls.clone())?;
    let padded = columns.ids_if_padded();
    let offsets = columns.offsets;
    Ok(list_of(
        offsets,
        Arc::new(int32(padded.unwrap_or(encoded.rows.tokens.ids))),
        nulls,
    ))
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
