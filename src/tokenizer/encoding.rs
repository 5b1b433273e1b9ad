//! One row as plain vectors, for callers who do not use Arrow.

use std::ops::Range;

use super::rows::{Mask, Pad, TokenRows};
use super::text::Text;
use super::tokens::{CONTINUES_WORD, NO_WORD};

/// What to encode: a text, words that are already split, or a pair of either.
///
/// It converts from `&str`, `&String`, and slices, vectors and arrays of `&str`, and from pairs of those.
#[derive(Clone, Copy, Debug)]
pub struct TextInput<'a> {
    pub(super) first: Text<'a>,
    pub(super) second: Option<Text<'a>>,
}

impl<'a> From<&'a str> for TextInput<'a> {
    fn from(text: &'a str) -> Self {
        Self {
            first: Text::Plain(text),
            second: None,
        }
    }
}

impl<'a> From<&'a String> for TextInput<'a> {
    fn from(text: &'a String) -> Self {
        text.as_str().into()
    }
}

impl<'a> From<&'a [&'a str]> for TextInput<'a> {
    fn from(words: &'a [&'a str]) -> Self {
        Self {
            first: Text::Words(words),
            second: None,
        }
    }
}

impl<'a> From<&'a Vec<&'a str>> for TextInput<'a> {
    fn from(words: &'a Vec<&'a str>) -> Self {
        words.as_slice().into()
    }
}

impl<'a, const N: usize> From<&'a [&'a str; N]> for TextInput<'a> {
    fn from(words: &'a [&'a str; N]) -> Self {
        words.as_slice().into()
    }
}

impl<'a, A: ?Sized, B: ?Sized> From<(&'a A, &'a B)> for TextInput<'a>
where
    &'a A: Into<Self>,
    &'a B: Into<Self>,
{
    fn from((first, second): (&'a A, &'a B)) -> Self {
        Self {
            first: first.into().first,
            second: Some(second.into().first),
        }
    }
}

/// One encoded row. Every slice has an entry for each token, padding included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoding {
    ids: Vec<u32>,
    attention_mask: Vec<u32>,
    token_type_ids: Vec<u32>,
    sequence_ids: Vec<Option<u32>>,
    offsets: Option<Vec<Range<usize>>>,
    word_ids: Option<Vec<Option<u32>>>,
    truncated: bool,
}

impl Encoding {
    pub(super) fn of_row(rows: &TokenRows, row: usize, pad: Pad, spans: bool) -> Self {
        fn padded<T: Copy>(
            rows: &TokenRows,
            row: usize,
            column: &[T],
            filler: T,
            pad: Pad,
        ) -> std::vec::IntoIter<T> {
            let mut values = Vec::new();
            rows.extend_padded(row, column, filler, pad, &mut values);
            values.into_iter()
        }
        let mask = |mask| {
            let mut values = Vec::new();
            rows.mask_runs(row, mask, pad, |value, count| {
                values.resize(values.len() + count, u32::try_from(value).ok())
            });
            values
        };
        let offsets = || {
            padded(rows, row, &rows.tokens.offsets, [0, 0], pad)
                .map(|[start, end]| start as usize..end as usize)
                .collect()
        };
        let word_of = |word: u32| (word != NO_WORD).then_some(word & !CONTINUES_WORD);
        Self {
            ids: padded(rows, row, &rows.tokens.ids, pad.id, pad).collect(),
            attention_mask: mask(Mask::Attention).into_iter().flatten().collect(),
            token_type_ids: mask(Mask::TypeIds).into_iter().flatten().collect(),
            sequence_ids: mask(Mask::SequenceIds),
            offsets: spans.then(offsets),
            word_ids: spans.then(|| {
                padded(rows, row, &rows.tokens.words, NO_WORD, pad)
                    .map(word_of)
                    .collect()
            }),
            truncated: rows.rows[row].truncated,
        }
    }

    /// The token ids, from 0.
    pub fn input_ids(&self) -> &[u32] {
        &self.ids
    }

    /// 1 at tokens and 0 at padding.
    pub fn attention_mask(&self) -> &[u32] {
        &self.attention_mask
    }

    /// The segment of each token, as the template numbers them.
    pub fn token_type_ids(&self) -> &[u32] {
        &self.token_type_ids
    }

    /// The text that each token came from; `None` at the template's tokens and at padding.
    pub fn sequence_ids(&self) -> &[Option<u32>] {
        &self.sequence_ids
    }

    /// 1 at the template's tokens and at padding.
    pub fn special_tokens_mask(&self) -> Vec<u32> {
        self.sequence_ids
            .iter()
            .map(|sequence| sequence.is_none().into())
            .collect()
    }

    /// Where each token stands in its text, or in its word. Ask for it with
    /// [`Extra::OffsetMapping`](crate::Extra::OffsetMapping).
    pub fn offset_mapping(&self) -> Option<&[Range<usize>]> {
        self.offsets.as_deref()
    }

    /// The word of each token. Ask for it with [`Extra::WordIds`](crate::Extra::WordIds); words that
    /// are already split always have it.
    pub fn word_ids(&self) -> Option<&[Option<u32>]> {
        self.word_ids.as_deref()
    }

    /// Whether truncation dropped any token.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }
}
