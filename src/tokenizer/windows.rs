//! The tokens of one row of input, and the rows of output that are cut from them.

use std::ops::Range;

use super::rows::TokenRows;
use super::template::{Slot, TrimOffsets};
use super::tokens::Tokens;

/// One text of a row.
#[derive(Default)]
pub(super) struct Sequence {
    pub tokens: Tokens,
    /// For each token, the white space at its two ends. Empty unless the template trims offsets.
    pub margins: Vec<[u32; 2]>,
    /// It is split words, each of which got a space that a text would not.
    pub has_added_spaces: bool,
    pub windows: Vec<Range<usize>>,
}

/// Every window of the first text with every window of the second. They take little memory until written.
pub(crate) struct Windows {
    pub(super) sequences: [Sequence; 2],
    slots: Vec<Slot>,
    spans: bool,
    trim: Option<TrimOffsets>,
    /// Whether the windows leave tokens out.
    pub(super) is_truncated: bool,
}

impl Windows {
    pub(super) fn new(slots: &[Slot], spans: bool, trim: Option<TrimOffsets>) -> Self {
        Self {
            sequences: Default::default(),
            slots: slots.to_vec(),
            spans,
            trim,
            is_truncated: false,
        }
    }

    /// Gives these windows, and leaves none in their place.
    pub fn take(&mut self) -> Self {
        let empty = Self::new(&self.slots, self.spans, self.trim);
        std::mem::replace(self, empty)
    }

    pub fn len(&self) -> usize {
        let [first, second] = &self.sequences;
        first.windows.len().saturating_mul(second.windows.len())
    }

    /// The tokens that a window holds of each text. As in the reference, the first text's later windows
    /// come before the second's.
    fn ranges(&self, window: usize) -> [Range<usize>; 2] {
        let [firsts, seconds] = self.sequences.each_ref().map(|text| &text.windows);
        let later_firsts = (firsts.len() - 1) * seconds.len();
        let (first, second) = match window.checked_sub(1) {
            None => (0, 0),
            Some(later) if later < later_firsts => {
                (1 + later / seconds.len(), later % seconds.len())
            }
            Some(later) => (0, 1 + later - later_firsts),
        };
        [firsts[first].clone(), seconds[second].clone()]
    }

    /// The tokens of one window, special ones included.
    pub fn length(&self, window: usize) -> usize {
        let ranges = self.ranges(window);
        let length_of = |slot: &Slot| match *slot {
            Slot::Special { .. } => 1,
            Slot::Text { sequence, .. } => ranges[usize::from(sequence)].len(),
        };
        self.slots.iter().map(length_of).sum()
    }

    /// Appends some of the windows as rows that came from the text `source`.
    pub fn write(&self, windows: Range<usize>, source: u32, out: &mut TokenRows) {
        let tokens = windows.clone().map(|window| self.length(window)).sum();
        out.tokens.ids.reserve(tokens);
        if self.spans {
            out.tokens.offsets.reserve(tokens);
            out.tokens.words.reserve(tokens);
        }
        for window in windows {
            let ranges = self.ranges(window);
            for slot in &self.slots {
                match *slot {
                    Slot::Special { id, type_id } => out.push_special(id, type_id, self.spans),
                    Slot::Text { sequence, type_id } => {
                        let text = &self.sequences[usize::from(sequence)];
                        let range = ranges[usize::from(sequence)].clone();
                        let start = out.tokens.len();
                        out.tokens.extend_from(&text.tokens, range.clone());
                        out.push_segment(range.len(), type_id, Some(sequence));
                        if let Some(mut trim) = self.trim {
                            trim.add_prefix_space |= text.has_added_spaces;
                            trim_offsets(
                                trim,
                                &mut out.tokens.offsets[start..],
                                &text.margins[range],
                            );
                        }
                    }
                }
            }
            out.end_row(source, window as u32, self.is_truncated);
        }
    }
}

fn trim_offsets(trim: TrimOffsets, offsets: &mut [[u32; 2]], margins: &[[u32; 2]]) {
    for (at, ([start, end], &[leading, trailing])) in offsets.iter_mut().zip(margins).enumerate() {
        let is_added_space = trim.add_prefix_space && leading == 1 && (at == 0 || *start == 0);
        if !is_added_space {
            *start = (*start + leading).min(*end);
        }
        if let Some(trimmed) = end.checked_sub(trailing) {
            *end = trimmed.max(*start);
        }
    }
}
