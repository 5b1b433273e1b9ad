//! SentencePiece's way with words: a marker, usually `▁`, stands for the space before each.

use std::ops::Range;

use serde::Deserialize;

use super::bert;
use super::seams::Seams;
use super::simd::Cpu;
use super::spans::{Classes, Spans, Window};
use crate::tokenizer::normalize::bert::for_each_word;

/// What splits the text before any marker is added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::tokenizer) enum Split {
    None,
    AtWhiteSpace,
    /// Also around punctuation.
    AsBert,
}

/// Which of the split parts get a marker at their start, unless they have one.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::tokenizer) enum Prepend {
    #[default]
    Always,
    /// Those that begin the caller's text.
    First,
    Never,
}

pub(in crate::tokenizer) struct Metaspace {
    pub split: Split,
    pub marker: char,
    pub prepend: Prepend,
    /// Each marker starts a word.
    pub splits_at_markers: bool,
    /// Where markers start no words, a span may still end before one that follows none of these characters.
    /// `None` if no span may.
    pub bound_to_marker: Option<Vec<char>>,
    /// Only for a Unigram model behind a split at white space.
    pub seams: Option<Seams>,
}

impl Metaspace {
    /// Cuts words at these seams, if the steps allow that.
    pub fn cut_at(&mut self, seams: impl FnOnce() -> Seams) {
        let is_allowed = self.split == Split::AtWhiteSpace && !self.marker.is_ascii();
        self.seams = is_allowed.then(seams);
    }

    #[inline(always)]
    pub fn is_marker(&self, c: char) -> bool {
        c == ' ' || c == self.marker
    }

    /// Calls `emit` with each character of a word as the model sees it.
    #[inline(always)]
    pub fn for_each_marked(&self, word: &str, adds_marker: bool, mut emit: impl FnMut(char)) {
        if adds_marker {
            emit(self.marker);
        }
        for c in word.chars() {
            emit(if c == ' ' { self.marker } else { c });
        }
    }

    /// Calls `emit` with the bytes of each part that the first split leaves.
    #[inline]
    pub fn for_each_part(&self, text: &str, mut emit: impl FnMut(Range<usize>)) {
        match self.split {
            Split::None => emit(0..text.len()),
            Split::AsBert => for_each_word(text, |start, part| emit(start..start + part.len())),
            Split::AtWhiteSpace => {
                for part in text.split_whitespace() {
                    let start = part.as_ptr().addr() - text.as_ptr().addr();
                    emit(start..start + part.len());
                }
            }
        }
    }

    /// Calls `emit` with the bytes of each word of a part. Only the first may lack a marker.
    #[inline]
    pub fn for_each_word(&self, part: &str, mut emit: impl FnMut(Range<usize>)) {
        let mut start = 0;
        if self.splits_at_markers {
            for (at, _) in part
                .char_indices()
                .skip(1)
                .filter(|&(_, c)| self.is_marker(c))
            {
                emit(start..at);
                start = at;
            }
        }
        emit(start..part.len());
    }

    /// Whether a span may end with `text`, when a marker follows.
    #[inline(always)]
    pub fn may_cut_after(&self, text: &str) -> bool {
        if self.splits_at_markers || self.split != Split::None {
            return true;
        }
        let last = text
            .chars()
            .next_back()
            .map(|c| if c == ' ' { self.marker } else { c });
        self.bound_to_marker
            .as_ref()
            .zip(last)
            .is_some_and(|(bound, last)| bound.binary_search(&last).is_err())
    }

    /// Finds the spans of the first `length` bytes of `text`, which `window` holds, and gives their number.
    #[inline(always)]
    pub fn find_spans(
        &self,
        cpu: impl Cpu,
        window: &Window,
        text: &str,
        length: usize,
        spans: &mut Spans,
    ) -> usize {
        match self.split {
            Split::AsBert => bert::find_spans(cpu, window, length, spans),
            Split::AtWhiteSpace if let Some(seams) = &self.seams => {
                seams.find_spans(cpu, window, text, length, spans)
            }
            Split::AtWhiteSpace => spans.separate::<false>(
                cpu,
                window,
                length,
                #[inline(always)]
                |block, _| Classes {
                    space: cpu.within(block, b' ', b' ') | cpu.within(block, b'\t', b'\r'),
                    punctuation: 0,
                    seams: 0,
                },
            ),
            Split::None => {
                let first_byte = self.marker.encode_utf8(&mut [0; 4]).as_bytes()[0];
                spans.cut(
                    cpu,
                    window,
                    length,
                    #[inline(always)]
                    |block, base, present| {
                        let spaces = cpu.within(block, b' ', b' ');
                        let candidates =
                            (spaces | cpu.within(block, first_byte, first_byte)) & present;
                        let mut cuts = if self.splits_at_markers { spaces } else { 0 };
                        let mut unsure = candidates & !cuts;
                        while unsure != 0 {
                            let at = unsure.trailing_zeros();
                            unsure &= unsure - 1;
                            cuts |= u64::from(self.is_cut(text, base + at as usize)) << at;
                        }
                        cuts
                    },
                )
            }
        }
    }

    #[inline(always)]
    fn is_cut(&self, text: &str, at: usize) -> bool {
        let (before, after) = text.split_at(at);
        after.starts_with(|c| self.is_marker(c)) && self.may_cut_after(before)
    }

    /// The length of the first span, for one that fills a window.
    pub fn first_span(&self, text: &str) -> usize {
        let end = match self.split {
            Split::AsBert => return bert::first_span(text),
            Split::AtWhiteSpace => text.find(|c: char| c.is_ascii_whitespace()),
            Split::None => text
                .char_indices()
                .skip(1)
                .map(|(at, _)| at)
                .find(|&at| self.is_cut(text, at)),
        };
        end.unwrap_or(text.len())
    }
}
