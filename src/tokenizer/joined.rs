//! Short texts, put end to end so that they share the cost of a scan and fill its prefetch queue.

use std::ops::Range;

use super::pretokenize::simd::Cpu;
use super::tokens::{Tokens, append_few};
use super::vocabulary::MAX_ENTRIES;

/// It ends each text, and is then a span of its own.
pub(super) const SEPARATOR: u8 = 0;

/// What a separator gives in place of an id.
pub(super) const END_OF_TEXT: u32 = MAX_ENTRIES as u32;
/// A longer text gains nothing by sharing a window.
pub(crate) const SHORT_TEXT_BYTES: usize = 512;
/// Normalizing may lengthen a short text, which must still fit a window.
#[cfg(feature = "subwords")]
pub(super) const MOST_JOINED_BYTES: usize = SHORT_TEXT_BYTES * 3 / 2;

#[derive(Default)]
pub(crate) struct Joined {
    pub(super) text: String,
    /// Where each text's separator stands.
    ends: Vec<usize>,
    unchecked: Vec<u8>,
}

impl Joined {
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Takes texts, each after `prefix`, until they have `most_bytes` in all, or one is not UTF-8. One check serves them all.
    #[inline]
    pub fn fill<'a>(
        &mut self,
        prefix: &str,
        texts: impl Iterator<Item = &'a [u8]>,
        most_bytes: usize,
    ) {
        let mut bytes = std::mem::take(&mut self.unchecked);
        bytes.clear();
        self.clear();
        for text in texts {
            if !prefix.is_empty() {
                bytes.extend_from_slice(prefix.as_bytes());
            }
            bytes.extend_from_slice(text);
            self.ends.push(bytes.len());
            bytes.push(SEPARATOR);
            if bytes.len() >= most_bytes {
                break;
            }
        }
        match simdutf8::compat::from_utf8(&bytes) {
            Ok(text) => self.text.push_str(text),
            Err(error) => {
                self.ends
                    .truncate(self.touched_by(error.valid_up_to()..bytes.len()).start);
                let valid = &bytes[..self.ends.last().map_or(0, |end| end + 1)];
                self.text.push_str(&String::from_utf8_lossy(valid));
            }
        }
        self.unchecked = bytes;
    }

    #[cfg(feature = "subwords")]
    pub(super) fn bytes(&self) -> usize {
        self.text.len()
    }

    #[cfg(feature = "subwords")]
    #[inline]
    pub(super) fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.ends.push(self.text.len());
        self.text.push(SEPARATOR.into());
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |last| self.ends[last] + 1);
        &self.text[start..self.ends[index]]
    }

    /// The texts that some of these bytes belong to.
    pub(super) fn touched_by(&self, bytes: Range<usize>) -> Range<usize> {
        let holder = |byte: usize| self.ends.partition_point(|&end| end < byte);
        holder(bytes.start)..holder(bytes.end - 1) + 1
    }
}

/// The tokens of each of a [`Joined`]'s texts.
#[derive(Debug, Default)]
pub(crate) struct JoinedTokens {
    /// Those of all texts, with [`END_OF_TEXT`] after each one's.
    pub(super) tokens: Tokens,
    /// Where each [`END_OF_TEXT`] stands.
    ends: Vec<usize>,
    /// These texts must be tokenized by themselves, as those with added tokens must.
    pub(super) is_left_out: Vec<bool>,
}

impl JoinedTokens {
    pub(super) fn reset(&mut self, texts: usize) {
        self.tokens.clear();
        self.ends.clear();
        self.is_left_out.clear();
        self.is_left_out.resize(texts, false);
    }

    #[inline(always)]
    pub(super) fn find_ends(&mut self, cpu: impl Cpu) {
        let ids = &mut self.tokens.ids;
        ids.resize(ids.len().next_multiple_of(64), 0);
        for (index, block) in ids.as_chunks::<64>().0.iter().enumerate() {
            let flags = std::array::from_fn(|at| u8::from(block[at] == END_OF_TEXT));
            let mut found = cpu.within(&flags, 1, 1);
            while found != 0 {
                self.ends.push(64 * index + found.trailing_zeros() as usize);
                found &= found - 1;
            }
        }
        // A text with a separator of its own puts the ends out of step.
        if self.ends.len() != self.is_left_out.len() {
            self.is_left_out.fill(true);
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<TextTokens<'_>> {
        (!self.is_left_out[index]).then_some(TextTokens { all: self, index })
    }
}

/// The tokens of one text among [`JoinedTokens`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct TextTokens<'a> {
    all: &'a JoinedTokens,
    index: usize,
}

impl TextTokens<'_> {
    /// Appends them, with offsets and words that count from the start of their own text.
    #[inline(always)]
    pub(super) fn append_to(self, spans: bool, out: &mut Tokens) {
        let JoinedTokens { tokens, ends, .. } = self.all;
        let last_end = self.index.checked_sub(1).map(|last| ends[last]);
        let range = last_end.map_or(0, |end| end + 1)..ends[self.index];
        append_few::<32, _>(&tokens.ids, range.clone(), &mut out.ids);
        if spans {
            let first_byte = last_end.map_or(0, |end| tokens.offsets[end][1]);
            let first_word = last_end.map_or(0, |end| tokens.words[end] + 1);
            let offsets = tokens.offsets[range.clone()].iter();
            out.offsets
                .extend(offsets.map(|source| source.map(|offset| offset - first_byte)));
            out.words
                .extend(tokens.words[range].iter().map(|word| word - first_word));
        }
    }
}
