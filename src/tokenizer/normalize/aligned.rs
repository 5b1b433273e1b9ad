//! Normalized text that knows where each of its bytes came from, by the reference's rules.

use std::ops::Range;

use super::bert::Source;

/// A character of a step's result, and how it relates to the step's input: 1 if it is inserted, 0 if it
/// replaces one character, and -n if it replaces one and removes the next n.
pub(super) type Change = (char, isize);

#[derive(Default)]
pub(in crate::tokenizer) struct Aligned {
    pub text: String,
    /// For each byte.
    sources: Vec<Source>,
}

impl Aligned {
    /// Starts with a text that stands at byte `base` of the caller's.
    pub fn reset(&mut self, text: &str, base: usize) {
        self.clear();
        self.text.push_str(text);
        self.sources
            .extend((base as u32..).take(text.len()).map(|at| [at, at + 1]));
        for (at, c) in text.char_indices().filter(|(_, c)| !c.is_ascii()) {
            let end = at + c.len_utf8();
            self.sources[at..end].fill([(base + at) as u32, (base + end) as u32]);
        }
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.sources.clear();
    }

    /// Where some bytes, at least one, came from.
    #[inline]
    pub fn source(&self, bytes: Range<usize>) -> Source {
        [self.sources[bytes.start][0], self.sources[bytes.end - 1][1]]
    }

    #[inline]
    pub fn push(&mut self, c: char, source: Source) {
        self.text.push(c);
        self.sources.resize(self.text.len(), source);
    }

    pub fn push_str(&mut self, text: &str, source: Source) {
        self.text.push_str(text);
        self.sources.resize(self.text.len(), source);
    }

    pub fn copy_from(&mut self, other: &Self, bytes: Range<usize>) {
        self.text.push_str(&other.text[bytes.clone()]);
        self.sources.extend_from_slice(&other.sources[bytes]);
    }

    pub(super) fn change_into(&self, changes: impl Iterator<Item = Change>, out: &mut Self) {
        let mut input = self.text.chars();
        let position = |input: &std::str::Chars| self.text.len() - input.as_str().len();
        for (c, change) in changes {
            let at = position(&input);
            let origin = if change > 0 { at.saturating_sub(1) } else { at };
            out.push(c, self.sources[origin.min(self.sources.len() - 1)]);
            if change <= 0 {
                input.nth(change.unsigned_abs());
            }
        }
    }
}
