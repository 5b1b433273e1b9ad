//! Long texts to lists of windows.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, ListArray};

use super::batch::Input;
use super::columns::{Columns, WINDOW_INDEX, list_of, offsets_of};
use super::encode::{encode_all, named_columns, struct_of};
use super::strings::StringsBuilder;
use super::text::Strings;
use crate::error::Result;
use crate::tokenizer::rows::TokenRows;
use crate::{EncodeOptions, Extra, OffsetUnit, Tokenizer};

/// Cuts each text into windows of the context size that share the overlap, which is 0 unless set.
///
/// Each row is a list of structs: `window_index`, `text`, `char_start`, `char_end`, and the fields of
/// [`encode`](super::encode()). `text` is the part of the source that the window holds, and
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
    layout.note_bounds();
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
    let source = input
        .pair
        .filter(|_| layout.described_text == 1)
        .unwrap_or(input.text);
    let rows = 0..encoded.rows.len();
    let texts = Strings::new(source).ok();
    let excerpts = excerpts(
        &encoded.rows,
        rows.clone(),
        texts.as_ref(),
        options.offset_unit,
    )?;
    columns.push(("text", excerpts));
    for (side, extra) in [Extra::CharStart, Extra::CharEnd].into_iter().enumerate() {
        let positions = match texts {
            Some(_) => positions(&encoded.rows, rows.clone(), side),
            None => Arc::new(Int32Array::new_null(rows.len())),
        };
        columns.push((extra.name(), positions));
    }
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

/// Where each of some windows starts in its text, if `side` is 0, or else where it ends.
pub(crate) fn positions(rows: &TokenRows, range: Range<usize>, side: usize) -> ArrayRef {
    let bounds = rows.bounds[range].iter();
    Arc::new(Int32Array::from_iter_values(
        bounds.map(|bounds| bounds[side] as i32),
    ))
}

/// The text of each of some windows. Without `texts`, as for words that are already split, each is null.
pub(crate) fn excerpts(
    rows: &TokenRows,
    range: Range<usize>,
    texts: Option<&Strings>,
    unit: OffsetUnit,
) -> Result<ArrayRef> {
    let mut excerpts = StringsBuilder::default();
    let mut cursors = [TextCursor::default(); 2];
    let mut text = None;
    for index in range.clone() {
        let (row, bounds) = (rows.rows[index], rows.bounds[index]);
        // Bytes are checked to be UTF-8 as they are read, so a text is read once for all of its windows.
        if row.window == 0 || index == range.start {
            cursors = Default::default();
            let own = texts
                .map(|texts| texts.get(row.source as usize))
                .transpose()?;
            // A job encodes a null as an empty text.
            text = own.map(Option::unwrap_or_default);
        }
        excerpts.push(text.map(|text| {
            let [start, end] = [0, 1].map(|side| match unit {
                OffsetUnit::Bytes => text.floor_char_boundary(bounds[side] as usize),
                OffsetUnit::CodePoints => cursors[side].seek(text, bounds[side] as usize),
            });
            &text[start..end.max(start)]
        }))?;
    }
    Ok(excerpts.finish())
}

/// Finds the byte of a code point, going on from the last one found.
#[derive(Clone, Copy, Default)]
struct TextCursor {
    code_point: usize,
    byte: usize,
}

impl TextCursor {
    fn seek(&mut self, text: &str, code_point: usize) -> usize {
        let (before, after) = text.split_at(self.byte);
        if let Some(skipped) = code_point.checked_sub(self.code_point + 1) {
            let mut rest = after.chars();
            rest.nth(skipped);
            self.byte = text.len() - rest.as_str().len();
        } else if let Some(skipped) = self.code_point.checked_sub(code_point + 1) {
            // Windows go backwards where truncation is on the left.
            let mut rest = before.chars();
            rest.nth_back(skipped);
            self.byte = rest.as_str().len();
        }
        self.code_point = code_point;
        self.byte
    }
}
