//! One row as plain vectors, for callers who do not use Arrow.

use std::fmt;
use std::sync::Arc;

use super::Tokenizer;
use super::layout::Layout;
use super::offsets::Offsets;
use super::rows::{Mask, Pad, TokenRows};
use super::text::Text;
use super::tokens::{CONTINUES_WORD, NO_WORD};
use super::vocabulary::Vocabulary;

/// What to encode: a text, words that are already split, or a pair of either.
///
/// It converts from `&str`, `&String` and pairs of those. A list of strings could be words or a batch, so it does not
/// convert. Pass it to [`words`](Self::words), or to [`Tokenizer::encode_batch`].
///
/// ```compile_fail,E0277
/// wordpiece_arrow::Tokenizer::default().encode(&["a", "b"], &Default::default());
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TextInput<'a> {
    pub(super) first: Text<'a>,
    pub(super) second: Option<Text<'a>>,
}

impl<'a> TextInput<'a> {
    /// One text whose words are already split.
    pub fn words(words: &'a [&'a str]) -> Self {
        Self {
            first: Text::Words(words),
            second: None,
        }
    }

    /// Two texts in one row. Of an argument that is itself a pair, the first text counts.
    pub fn pair(first: impl Into<Self>, second: impl Into<Self>) -> Self {
        Self {
            first: first.into().first,
            second: Some(second.into().first),
        }
    }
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

impl<'a, A: ?Sized, B: ?Sized> From<(&'a A, &'a B)> for TextInput<'a>
where
    &'a A: Into<Self>,
    &'a B: Into<Self>,
{
    fn from((first, second): (&'a A, &'a B)) -> Self {
        Self::pair(first, second)
    }
}

/// What an encoding's ids spell. It is no part of the encoding's value.
#[derive(Clone)]
struct Spellings(Arc<Vocabulary>);

impl fmt::Debug for Spellings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl PartialEq for Spellings {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Spellings {}

/// One encoded row. Every slice has an entry for each token, padding included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoding {
    ids: Vec<u32>,
    attention_mask: Vec<u32>,
    token_type_ids: Vec<u32>,
    sequence_ids: Vec<Option<u32>>,
    offsets: Option<Vec<Offsets>>,
    word_ids: Option<Vec<Option<u32>>>,
    truncated: bool,
    spellings: Spellings,
}

impl Encoding {
    pub(super) fn of_row(
        tokenizer: &Tokenizer,
        layout: &Layout,
        rows: &TokenRows,
        row: usize,
        pad: Pad,
    ) -> Self {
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
                .map(|[start, end]| Offsets {
                    start: start as usize,
                    end: end as usize,
                    unit: layout.options.offset_unit,
                })
                .collect()
        };
        let word_of = |word: u32| (word != NO_WORD).then_some(word & !CONTINUES_WORD);
        Self {
            ids: padded(rows, row, &rows.tokens.ids, pad.id, pad).collect(),
            attention_mask: mask(Mask::Attention).into_iter().flatten().collect(),
            token_type_ids: mask(Mask::TypeIds).into_iter().flatten().collect(),
            sequence_ids: mask(Mask::SequenceIds),
            offsets: layout.spans.then(offsets),
            word_ids: layout.spans.then(|| {
                padded(rows, row, &rows.tokens.words, NO_WORD, pad)
                    .map(word_of)
                    .collect()
            }),
            truncated: rows.rows[row].truncated,
            spellings: Spellings(Arc::clone(&tokenizer.0.vocabulary)),
        }
    }

    /// The token ids, from 0.
    pub fn input_ids(&self) -> &[u32] {
        &self.ids
    }

    /// Each token as the vocabulary spells it. An id that the vocabulary lacks, as a template may state one, is empty.
    pub fn tokens(&self) -> Vec<&str> {
        let token = |&id: &u32| self.spellings.0.token(id).unwrap_or_default();
        self.ids.iter().map(token).collect()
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
    pub fn offset_mapping(&self) -> Option<&[Offsets]> {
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
