//! Long texts to lists of windows.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, ListArray};

use super::batch::{Encoded, Input};
use super::columns::{Columns, WINDOW_INDEX, list_of, offsets_of};
use super::encode::{encode_all, named_columns, struct_of};
use super::strings::StringsBuilder;
use super::text::Strings;
use crate::error::Result;
use crate::{EncodeOptions, OffsetUnit, Tokenizer, Truncation};

/// Cuts each text into windows of the context size that share the overlap, which is 0 unless set.
///
/// Each row is a list of structs: `window_index`, `text`, `char_start`, `char_end`, and the fields of
/// [`encode`](super::encode()). `text` is the source from the window's first token to its last, and
/// the two positions count from 0, with the end excluded. For a pair they describe the second text,
/// or the first under `only_first`. They are null for words that are already split. Null gives null.
pub fn windows<'a>(
    tokenizer: &Tokenizer,
    input: impl Into<Input<'a>>,
    options: &EncodeOptions,
) -> Result<ListArray> {
    let input = input.into();
    let mut layout = input.layout(
        tokenizer,
        &options.clone().overlap(options.overlap.unwrap_or(0)),
    )?;
    layout.spans = true;
    let (encoded, nulls) = encode_all(tokenizer, &layout, input, false)?;
    let mut counts = vec![0; input.text.len()];
    for row in encoded.rows.rows.iter() {
        counts[row.source as usize] += 1;
    }

    let pad = layout.pad(&encoded.rows);
    let mut columns = vec![(
        WINDOW_INDEX,
        Columns::new(&encoded, 0..encoded.rows.len(), pad, None)?.window_index(),
    )];
    let (sequence, source) = input
        .pair
        .filter(|_| options.truncation != Truncation::OnlyFirst)
        .map_or((0, input.text), |pair| (1, pair));
    columns.extend(["text", "char_start", "char_end"].into_iter().zip(excerpts(
        &encoded,
        sequence,
        Strings::new(source).ok(),
        options,
    )?));
    columns.extend(named_columns(
        encoded,
        pad,
        None,
        input.labels.is_some(),
        &layout,
    )?);
    Ok(list_of(
        offsets_of(counts.into_iter())?,
        Arc::new(struct_of(columns, None)),
        nulls,
    ))
}

fn excerpts(
    encoded: &Encoded,
    sequence: u8,
    texts: Option<Strings>,
    options: &EncodeOptions,
) -> Result<[ArrayRef; 3]> {
    let rows = &encoded.rows;
    let mut excerpts = StringsBuilder::default();
    let mut starts = Vec::new();
    let mut ends = Vec::new();
    let mut cursors = [TextCursor::default(); 2];
    for row in 0..rows.len() {
        let text = texts
            .as_ref()
            .map(|texts| texts.get(rows.rows[row].source as usize))
            .transpose()?
            .flatten();
        let mut first = rows.tokens_of(row).start;
        let mut bounds = [0, 0];
        for segment in rows.segments_of(row) {
            let end = first + segment.length as usize;
            if segment.sequence == Some(sequence) && first < end {
                bounds = [
                    rows.tokens.offsets[first][0],
                    rows.tokens.offsets[end - 1][1],
                ];
            }
            first = end;
        }
        if rows.rows[row].window == 0 {
            cursors = Default::default();
        }
        excerpts.push(text.map(|text| {
            let [start, end] = [0, 1].map(|side| match options.offset_unit {
                OffsetUnit::Bytes => text.floor_char_boundary(bounds[side] as usize),
                OffsetUnit::CodePoints => cursors[side].seek(text, bounds[side] as usize),
            });
            &text[start..end.max(start)]
        }))?;
        starts.push(text.map(|_| bounds[0] as i32));
        ends.push(text.map(|_| bounds[1] as i32));
    }
    Ok([
        excerpts.finish(),
        Arc::new(Int32Array::from(starts)),
        Arc::new(Int32Array::from(ends)),
    ])
}

/// Finds the byte of a code point, going on from the last one found.
#[derive(Clone, Copy, Default)]
struct TextCursor {
    code_point: usize,
    byte: usize,
}

impl TextCursor {
    fn seek(&mut self, text: &str, code_point: usize) -> usize {
        if code_point < self.code_point {
            *self = Self::default();
        }
        let mut rest = text[self.byte..].chars();
        if let Some(skipped) = (code_point - self.code_point).checked_sub(1) {
            rest.nth(skipped);
        }
        *self = Self {
            code_point,
            byte: text.len() - rest.as_str().len(),
        };
        self.byte
    }
}
