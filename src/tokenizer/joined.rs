//! Short texts, put end to end so that they share the cost of a scan and fill its prefetch queue.

use std::ops::Range;

use super::pretokenize::simd::Cpu;
use super::tokens::Tokens;
use super::vocabulary::MAX_ENTRIES;

/// It ends each text, and is then a span of its own.
pub(super) const SEPARATOR: u8 = 0;

/// What a separator gives in place of an id.
pub(super) const END_OF_TEXT: u32 = MAX_ENTRIES as u32;
/// A longer text gains nothing by sharing a window.
pub(crate) const SHORT_TEXT_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct Joined {
    pub(super) text: String,
    /// Where each text's separator stands.
    ends: Vec<usize>,
}

impl Joined {
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.ends.push(self.text.len());
        self.text.push(SEPARATOR.into());
    }

    #[inline]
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

/// Up to this many ids are copied as a block of one size, since a branch on their number would be mispredicted.
const FEW_IDS: usize = 32;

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
        self.tokens.truncate(0);
        self.tokens.restart_words();
        self.ends.clear();
        self.is_left_out.clear();
        self.is_left_out.resize(texts, false);
    }

    #[inline]
    pub(super) fn find_ends(&mut self, _cpu: impl Cpu) {
        let ids = &mut self.tokens.ids;
        self.ends.resize(ids.len() + 1, 0);
        let mut found = 0;
        for (at, &id) in ids.iter().enumerate() {
            self.ends[found] = at;
            found += usize::from(id == END_OF_TEXT);
        }
        self.ends.truncate(found);
        ids.extend([0; FEW_IDS]);
        // A text with a separator of its own puts the ends out of step.
        if found != self.is_left_out.len() {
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
        if range.len() <= FEW_IDS {
            let length = out.len() + range.len();
            out.ids
                .extend_from_slice(&tokens.ids[range.start..][..FEW_IDS]);
            out.ids.truncate(length);
        } else {
            out.ids.extend_from_slice(&tokens.ids[range.clone()]);
        }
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
