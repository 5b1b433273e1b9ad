//! The tokens of one row of input, and the rows of output that are cut from them.

use std::ops::Range;

use super::layout::Layout;
use super::normalize::bert::Source;
use super::rows::TokenRows;
use super::template::{Slot, TrimOffsets};
use super::token_source::TokenList;

/// The tokens that a chunk has before and after those of the whole text, among the `edge_tokens`.
#[derive(Clone, Default)]
pub(super) struct Edges {
    pub head: Range<u32>,
    pub tail: Range<u32>,
}

/// The windows of one text.
#[derive(Default)]
pub(super) struct TextWindows {
    /// For each, the tokens that it takes from the whole text.
    pub ranges: Vec<Range<usize>>,
    /// For each, where it lies in the text. Empty unless they are chunks of a plain text.
    pub bounds: Vec<Source>,
    /// One for each. Empty unless they are chunks of whole sentences.
    pub edges: Vec<Edges>,
    pub edge_tokens: TokenList,
}

impl TextWindows {
    pub fn clear(&mut self) {
        self.ranges.clear();
        self.bounds.clear();
        self.edges.clear();
        self.edge_tokens.clear();
    }
}

/// One text of a row.
#[derive(Default)]
pub(super) struct Sequence {
    pub whole: TokenList,
    /// It is split words, each of which got a space that a text would not.
    pub has_added_spaces: bool,
    pub windows: TextWindows,
}

impl Sequence {
    pub fn all_offsets(&mut self) -> [&mut [Source]; 3] {
        let windows = &mut self.windows;
        [
            &mut self.whole.tokens.offsets,
            &mut windows.edge_tokens.tokens.offsets,
            &mut windows.bounds,
        ]
    }

    /// The stretches of tokens that make up a window.
    fn stretches(&self, window: usize) -> [(&TokenList, Range<usize>); 3] {
        let windows = &self.windows;
        let Edges { head, tail } = windows.edges.get(window).cloned().unwrap_or_default();
        let edge = |own: Range<u32>| (&windows.edge_tokens, own.start as usize..own.end as usize);
        [
            edge(head),
            (&self.whole, windows.ranges[window].clone()),
            edge(tail),
        ]
    }

    fn length(&self, window: usize) -> usize {
        self.stretches(window)
            .iter()
            .map(|(_, range)| range.len())
            .sum()
    }

    fn write(&self, window: usize, trim: Option<TrimOffsets>, out: &mut TokenRows) {
        let start = out.tokens.len();
        let stretches = self.stretches(window);
        for (list, range) in stretches.iter().filter(|(_, range)| !range.is_empty()) {
            out.tokens.extend_from(&list.tokens, range.clone());
        }
        if let Some(mut trim) = trim {
            trim.add_prefix_space |= self.has_added_spaces;
            let margins = stretches
                .into_iter()
                .flat_map(|(list, range)| &list.margins[range]);
            trim_offsets(trim, &mut out.tokens.offsets[start..], margins);
        }
    }

    /// Where a window lies in the text. `offsets` are those that it was written with.
    fn bounds(&self, window: usize, offsets: &[Source]) -> Source {
        match (
            self.windows.bounds.get(window),
            offsets.first().zip(offsets.last()),
        ) {
            (Some(&bounds), _) => bounds,
            (None, Some((&[start, _], &[_, end]))) => [start, end],
            (None, None) => [0, 0],
        }
    }
}

/// Every window of the first text with every window of the second. They take little memory until written.
pub(crate) struct Windows {
    pub(super) sequences: [Sequence; 2],
    slots: Vec<Slot>,
    spans: bool,
    trim: Option<TrimOffsets>,
    /// The text in which the bounds of each row are noted, if any is.
    described_text: Option<usize>,
    /// Whether the windows leave tokens out.
    pub(super) is_truncated: bool,
}

impl Windows {
    pub(super) fn new(layout: &Layout, trim: Option<TrimOffsets>) -> Self {
        Self {
            sequences: Default::default(),
            slots: layout.slots.clone(),
            spans: layout.spans,
            trim,
            described_text: layout.notes_bounds.then_some(layout.described_text),
            is_truncated: false,
        }
    }

    /// Gives these windows, and leaves none in their place.
    pub fn take(&mut self) -> Self {
        Self {
            sequences: std::mem::take(&mut self.sequences),
            slots: self.slots.clone(),
            ..*self
        }
    }

    fn counts(&self) -> [usize; 2] {
        self.sequences
            .each_ref()
            .map(|text| text.windows.ranges.len())
    }

    pub fn len(&self) -> usize {
        let [firsts, seconds] = self.counts();
        firsts.saturating_mul(seconds)
    }

    /// Which window of each text a row's window holds. As in the reference, the first text's later windows
    /// come before the second's.
    fn of_each_text(&self, window: usize) -> [usize; 2] {
        let [firsts, seconds] = self.counts();
        let later_firsts = (firsts - 1) * seconds;
        match window.checked_sub(1) {
            None => [0, 0],
            Some(later) if later < later_firsts => [1 + later / seconds, later % seconds],
            Some(later) => [0, 1 + later - later_firsts],
        }
    }

    /// The tokens of one window, special ones included.
    pub fn length(&self, window: usize) -> usize {
        let own = self.of_each_text(window);
        let length_of = |slot: &Slot| match *slot {
            Slot::Special { .. } => 1,
            Slot::Text { sequence, .. } => {
                let text = usize::from(sequence);
                self.sequences[text].length(own[text])
            }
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
            let own = self.of_each_text(window);
            for slot in &self.slots {
                match *slot {
                    Slot::Special { id, type_id } => out.push_special(id, type_id, self.spans),
                    Slot::Text { sequence, type_id } => {
                        let index = usize::from(sequence);
                        let text = &self.sequences[index];
                        let start = out.tokens.len();
                        text.write(own[index], self.trim, out);
                        out.push_segment(out.tokens.len() - start, type_id, Some(sequence));
                        if self.described_text == Some(index) {
                            out.bounds
                                .push(text.bounds(own[index], &out.tokens.offsets[start..]));
                        }
                    }
                }
            }
            out.end_row(source, window as u32, self.is_truncated);
        }
    }
}

fn trim_offsets<'a>(
    trim: TrimOffsets,
    offsets: &mut [Source],
    margins: impl Iterator<Item = &'a [u32; 2]>,
) {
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
