//! Encodes the rows of Arrow arrays one at a time, for the kernels and the runner.

use std::collections::HashMap;
use std::ops::Range;

use arrow_array::Array;

use super::lookahead::Lookahead;
use super::text::{IntegerLists, Lists, Texts};
use crate::error::{Error, Result};
use crate::tokenizer::encoder::Encoder;
use crate::tokenizer::layout::Layout;
use crate::tokenizer::rows::TokenRows;
use crate::tokenizer::text::Text;
use crate::tokenizer::tokens::CONTINUES_WORD;
use crate::tokenizer::windows::Windows;
use crate::{EncodeOptions, Tokenizer};

/// The label that losses ignore.
pub(crate) const IGNORED_LABEL: i32 = -100;

/// A job writes out a row's windows at once only up to this many, since they may overlap almost wholly.
const MOST_EAGER_WINDOWS: usize = 4;

/// The arrays to encode: texts, and perhaps their pairs and their words' labels.
///
/// Text is `Utf8`, `LargeUtf8`, `Utf8View`, their binary twins, or a dictionary of any of them.
/// A list of strings means words that are already split. A plain `&array` converts to an `Input`.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub(crate) text: &'a dyn Array,
    pub(crate) pair: Option<&'a dyn Array>,
    pub(crate) labels: Option<&'a dyn Array>,
}

impl<'a> Input<'a> {
    /// Single texts.
    pub fn new(text: &'a dyn Array) -> Self {
        Self {
            text,
            pair: None,
            labels: None,
        }
    }

    /// The second text of each row.
    pub fn pair(mut self, pair: &'a dyn Array) -> Self {
        self.pair = Some(pair);
        self
    }

    /// A list of integers a row, one for each word of the first text. They become the column `labels`:
    /// a word's first piece takes its label, and all else takes -100.
    pub fn labels(mut self, labels: &'a dyn Array) -> Self {
        self.labels = Some(labels);
        self
    }

    pub(crate) fn check_types(&self) -> Result<()> {
        [self.text]
            .into_iter()
            .chain(self.pair)
            .try_for_each(|texts| Texts::new(texts.slice(0, 0).as_ref()).map(drop))?;
        let Some(labels) = self.labels else {
            return Ok(());
        };
        if Lists::new(self.text).is_none() && !self.text.data_type().is_null() {
            return Err(Error::usage(
                "labels need text that is already split: a list of words a row",
            ));
        }
        IntegerLists::new(labels, "labels").map(drop)
    }

    pub(crate) fn layout(&self, tokenizer: &Tokenizer, options: &EncodeOptions) -> Result<Layout> {
        if let Some(other) = self
            .pair
            .iter()
            .chain(&self.labels)
            .find(|other| other.len() != self.text.len())
        {
            return Err(Error::usage(format!(
                "the arrays differ in length: {} and {} rows",
                self.text.len(),
                other.len()
            )));
        }
        self.check_types()?;
        let mut layout = Layout::new(tokenizer, options, self.pair.is_some())?;
        layout.spans |= self.labels.is_some();
        Ok(layout)
    }
}

impl<'a, A: Array> From<&'a A> for Input<'a> {
    fn from(text: &'a A) -> Self {
        Self::new(text)
    }
}

impl<'a> From<&'a dyn Array> for Input<'a> {
    fn from(text: &'a dyn Array) -> Self {
        Self::new(text)
    }
}

/// Rows, and a label for each of their tokens if labels were given.
#[derive(Debug, Default)]
pub(crate) struct Encoded {
    pub rows: TokenRows,
    pub labels: Vec<i32>,
}

/// A row whose windows are written out only when a row group needs them.
pub(crate) struct DeferredRow {
    pub windows: Windows,
    word_labels: Option<Vec<i32>>,
    source: u32,
}

impl DeferredRow {
    pub fn write(&self, windows: Range<usize>) -> Encoded {
        let mut encoded = Encoded::default();
        self.windows.write(windows, self.source, &mut encoded.rows);
        if let Some(word_labels) = &self.word_labels {
            align_labels(word_labels, 0, &mut encoded);
        }
        encoded
    }
}

pub(crate) struct BatchEncoder<'a> {
    encoder: Encoder<'a>,
    first: Lookahead<'a>,
    second: Option<Lookahead<'a>>,
    labels: Option<IntegerLists<'a>>,
    word_labels: Vec<i32>,
    /// The rows of each dictionary value met so far.
    seen: HashMap<usize, Range<usize>>,
    /// A row with more windows goes to `deferred` in place of `out`.
    most_windows: usize,
    pub out: Encoded,
    pub deferred: Vec<DeferredRow>,
    /// The bytes of text in the last row.
    pub last_bytes: usize,
}

impl<'a> BatchEncoder<'a> {
    pub fn new(tokenizer: &'a Tokenizer, layout: &'a Layout, input: Input<'a>) -> Result<Self> {
        let prefix = layout.prefix.as_ref().map_or("", |prefix| &prefix.text);
        Ok(Self {
            first: Lookahead::new(input.text, prefix)?,
            second: input
                .pair
                .map(|pair| Lookahead::new(pair, ""))
                .transpose()?,
            labels: input
                .labels
                .map(|labels| IntegerLists::new(labels, "labels"))
                .transpose()?,
            encoder: Encoder::new(tokenizer, layout)?,
            word_labels: Vec::new(),
            seen: HashMap::new(),
            most_windows: usize::MAX,
            out: Encoded::default(),
            deferred: Vec::new(),
            last_bytes: 0,
        })
    }

    pub fn deferring_windows(mut self) -> Self {
        self.most_windows = MOST_EAGER_WINDOWS;
        self
    }

    /// Makes room for `rows` rows at once, since growing the buffer would copy it.
    pub fn reserve(&mut self, rows: usize, layout: &Layout) {
        let bytes = self.first.texts.bytes()
            + self
                .second
                .as_ref()
                .map_or(0, |second| second.texts.bytes());
        let capped = layout
            .budget
            .filter(|_| layout.options.overlap.is_none())
            .map_or(i32::MAX as usize, |budget| rows.saturating_mul(budget));
        // Code has a token for every three bytes, and prose has fewer.
        let tokens = (bytes / 5 * 2).min(capped) + rows * layout.slots.len() + 1024;
        let out = &mut self.out.rows;
        out.tokens.ids.reserve(tokens);
        if layout.spans {
            out.tokens.offsets.reserve(tokens);
            out.tokens.words.reserve(tokens);
        }
        out.rows.reserve(rows);
        out.segments.reserve(rows * layout.slots.len());
    }

    /// For a caller who has no further use for the rows so far.
    pub fn forget_if_large(&mut self) {
        if self.out.rows.tokens.len() > 1 << 20 {
            self.take_back(0);
        }
    }

    /// Keeps the first `rows` rows of `out`.
    pub fn take_back(&mut self, rows: usize) {
        self.out.rows.truncate(rows);
        self.out.labels.truncate(self.out.rows.tokens.len());
        self.seen.retain(|_, seen| seen.end <= rows);
    }

    /// The tokens of a row's whole texts, counted no further than `enough`. `None` if a text is null, unless
    /// `null_is_empty`.
    pub fn count(
        &mut self,
        row: usize,
        null_is_empty: bool,
        enough: usize,
    ) -> Result<Option<usize>> {
        let first = self.first.get(row, &mut self.encoder)?;
        let second = self
            .second
            .as_mut()
            .map(|texts| texts.get(row, &mut self.encoder))
            .transpose()?;
        if !null_is_empty && (first.is_none() || matches!(second, Some(None))) {
            return Ok(None);
        }
        let texts = [first, second.flatten()];
        self.last_bytes = texts.into_iter().flatten().map(Text::bytes).sum();
        self.encoder.count(texts, enough).map(Some)
    }

    /// Encodes one row, and says whether it was whole. A row with a null in it is left out, or with
    /// `null_is_empty` encoded as if the null were empty. After an error, `out` is as it was.
    #[inline(always)]
    pub fn push(&mut self, row: usize, null_is_empty: bool) -> Result<bool> {
        // On a short row, all that `push_any` has to ask would cost a third as much as tokenizing it. A row that
        // is tokenized already has no labels and no dictionary key, and cannot fail.
        if self.encoder.writes_in_place()
            && let Some(text) = self.first.tokenized(row)
        {
            self.last_bytes = text.bytes();
            self.encoder
                .push_in_place(text, row as u32, &mut self.out.rows)?;
            return Ok(true);
        }
        self.push_any(row, null_is_empty)
    }

    #[inline(never)]
    fn push_any(&mut self, row: usize, null_is_empty: bool) -> Result<bool> {
        let key = self.first.texts.key(row).filter(|_| self.second.is_none());
        let first = self.first.get(row, &mut self.encoder)?;
        let second = self
            .second
            .as_mut()
            .map(|texts| texts.get(row, &mut self.encoder))
            .transpose()?;
        let labels = self.labels.as_ref().map(|labels| labels.get(row));
        let is_whole =
            first.is_some() && !matches!(second, Some(None)) && !matches!(labels, Some(None));
        self.last_bytes = first.map_or(0, Text::bytes) + second.flatten().map_or(0, Text::bytes);
        if !is_whole && !null_is_empty {
            return Ok(false);
        }
        let key = key.filter(|_| is_whole);
        let start = self.out.rows.len();
        if let Some(earlier) = key.and_then(|key| self.seen.get(&key)) {
            self.out.rows.repeat(earlier.clone(), row as u32);
            return Ok(true);
        }
        let first = first.unwrap_or(Text::Words(&[]));
        if let Some(labels) = labels {
            read_labels(labels.into_iter().flatten(), first, &mut self.word_labels)?;
        }
        let second = second.map(|text| text.unwrap_or(Text::Words(&[])));
        let source = row as u32;
        let out = &mut self.out.rows;
        if let Some(windows) =
            self.encoder
                .push_at_most(self.most_windows, first, second, source, out)?
        {
            self.deferred.push(DeferredRow {
                windows: windows.take(),
                word_labels: self.labels.as_ref().map(|_| self.word_labels.clone()),
                source,
            });
            return Ok(is_whole);
        }
        if let Some(key) = key {
            self.seen.insert(key, start..self.out.rows.len());
        }
        if self.labels.is_some() {
            align_labels(&self.word_labels, start, &mut self.out);
        }
        Ok(is_whole)
    }
}

fn read_labels(
    labels: impl Iterator<Item = Option<i64>>,
    text: Text,
    out: &mut Vec<i32>,
) -> Result<()> {
    out.clear();
    for label in labels {
        let label = label.unwrap_or(IGNORED_LABEL.into());
        out.push(
            label
                .try_into()
                .map_err(|_| Error::data(format!("the label {label} does not fit 32 bits")))?,
        );
    }
    match text {
        Text::Words(words) if words.len() != out.len() => Err(Error::data(format!(
            "there are {} words but {} labels; each word needs one",
            words.len(),
            out.len()
        ))),
        _ => Ok(()),
    }
}

fn align_labels(word_labels: &[i32], first_row: usize, Encoded { rows, labels }: &mut Encoded) {
    for segment in (first_row..rows.len()).flat_map(|row| rows.segments_of(row)) {
        let words = &rows.tokens.words[labels.len()..][..segment.length as usize];
        let starts_word = |word: u32| segment.sequence == Some(0) && word & CONTINUES_WORD == 0;
        labels.extend(words.iter().map(|&word| {
            if starts_word(word) {
                word_labels[word as usize]
            } else {
                IGNORED_LABEL
            }
        }));
    }
}
