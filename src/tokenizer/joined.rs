//! Short texts, put end to end so that they share the cost of a scan and fill its prefetch queue.

use std::ops::Range;

/// It ends each text, and is then a span of its own.
pub(super) const SEPARATOR: u8 = 0;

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

/// The ids of each of a [`Joined`]'s texts.
#[derive(Default)]
pub(crate) struct JoinedIds {
    pub(super) ids: Vec<u32>,
    pub(super) ends: Vec<usize>,
    /// These texts must be tokenized by themselves, as those with added tokens must.
    pub(super) is_left_out: Vec<bool>,
}

impl JoinedIds {
    pub(super) fn reset(&mut self, texts: usize) {
        self.ids.clear();
        self.ends.clear();
        self.is_left_out.clear();
        self.is_left_out.resize(texts, false);
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u32]> {
        // A text with a separator of its own puts the ends out of step.
        if self.ends.len() != self.is_left_out.len() || self.is_left_out[index] {
            return None;
        }
        let start = index.checked_sub(1).map_or(0, |last| self.ends[last]);
        Some(&self.ids[start..self.ends[index]])
    }
}
