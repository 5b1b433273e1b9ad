//! Encoded rows in their compact form: ids without padding, and segments in place of masks.

use std::ops::Range;

use super::tokens::{NO_WORD, Tokens};
use crate::options::Side;

/// Consecutive tokens that agree in every mask.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub length: u32,
    pub type_id: u8,
    /// `None` for the template's special tokens.
    pub sequence: Option<u8>,
    pub starts_document: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Row {
    pub tokens_end: usize,
    pub segments_end: usize,
    /// The index of the text that it came from, in the batch.
    pub source: u32,
    pub window: u32,
    pub truncated: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TokenRows {
    pub tokens: Tokens,
    pub segments: Vec<Segment>,
    pub rows: Vec<Row>,
    /// Where each row lies in its text. Empty unless the layout notes that.
    pub bounds: Vec<[u32; 2]>,
}

/// How a set of rows is to be padded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pad {
    pub id: u32,
    pub side: Side,
    pub at_least: usize,
    pub multiple: usize,
}

impl Pad {
    pub const NONE: Self = Self {
        id: 0,
        side: Side::Right,
        at_least: 0,
        multiple: 1,
    };

    pub fn is_none(self) -> bool {
        self.at_least == 0 && self.multiple == 1
    }

    #[inline]
    pub fn padded(self, length: usize) -> usize {
        let length = length.max(self.at_least);
        if self.multiple == 1 {
            length
        } else {
            length.next_multiple_of(self.multiple)
        }
    }

    /// The padding before and after a row of `length` tokens.
    #[inline]
    pub fn margins(self, length: usize) -> (usize, usize) {
        let padding = self.padded(length) - length;
        if self.side == Side::Left {
            (padding, 0)
        } else {
            (0, padding)
        }
    }
}

/// A column that is constant within a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mask {
    Attention,
    TypeIds,
    SpecialTokens,
    /// -1 stands for null.
    SequenceIds,
}

impl Mask {
    #[inline]
    pub fn at_padding(self) -> i32 {
        match self {
            Self::Attention | Self::TypeIds => 0,
            Self::SpecialTokens => 1,
            Self::SequenceIds => -1,
        }
    }

    #[inline]
    pub fn at(self, segment: &Segment) -> i32 {
        match self {
            Self::Attention => 1,
            Self::TypeIds => segment.type_id.into(),
            Self::SpecialTokens => segment.sequence.is_none().into(),
            Self::SequenceIds => segment.sequence.map_or(-1, i32::from),
        }
    }
}

impl TokenRows {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Where the rows before `row` end.
    #[inline]
    fn before(&self, row: usize) -> Row {
        row.checked_sub(1)
            .map_or(Row::default(), |previous| self.rows[previous])
    }

    /// The tokens of a range of rows.
    #[inline]
    pub fn tokens_in(&self, rows: Range<usize>) -> Range<usize> {
        self.before(rows.start).tokens_end..self.before(rows.end).tokens_end
    }

    #[inline]
    pub fn tokens_of(&self, row: usize) -> Range<usize> {
        self.tokens_in(row..row + 1)
    }

    #[inline]
    pub fn ids_of(&self, row: usize) -> &[u32] {
        &self.tokens.ids[self.tokens_of(row)]
    }

    #[inline]
    pub fn segments_of(&self, row: usize) -> &[Segment] {
        &self.segments[self.before(row).segments_end..self.rows[row].segments_end]
    }

    pub fn longest(&self) -> usize {
        (0..self.len())
            .map(|row| self.tokens_of(row).len())
            .max()
            .unwrap_or(0)
    }

    #[inline]
    pub fn push_special(&mut self, id: u32, type_id: u8, spans: bool) {
        self.tokens.ids.push(id);
        if spans {
            self.tokens.offsets.push([0, 0]);
            self.tokens.words.push(NO_WORD);
        }
        self.push_segment(1, type_id, None);
    }

    #[inline]
    pub fn push_segment(&mut self, length: usize, type_id: u8, sequence: Option<u8>) {
        self.segments.push(Segment {
            length: length as u32,
            type_id,
            sequence,
            starts_document: false,
        });
    }

    #[inline]
    pub fn end_row(&mut self, source: u32, window: u32, truncated: bool) {
        self.rows.push(Row {
            tokens_end: self.tokens.len(),
            segments_end: self.segments.len(),
            source,
            window,
            truncated,
        });
    }

    /// Makes the last row, which ends in text, end with one special token `id`. Any that the text ends with give way.
    pub fn close_last_row(&mut self, id: u32, spans: bool) {
        let (Some(row), Some(text)) = (self.rows.pop(), self.segments.last_mut()) else {
            return;
        };
        let backwards = self.tokens.ids.iter().rev().take(text.length as usize);
        let written = backwards.take_while(|&&own| own == id).count();
        text.length -= written as u32;
        self.tokens.truncate(row.tokens_end - written);
        self.push_special(id, 0, spans);
        self.end_row(row.source, row.window, row.truncated);
    }

    /// Keeps the first `rows` rows, and drops any row that was begun and not ended.
    pub fn truncate(&mut self, rows: usize) {
        let end = self.before(rows);
        self.tokens.truncate(end.tokens_end);
        self.segments.truncate(end.segments_end);
        self.rows.truncate(rows);
        self.bounds.truncate(rows);
    }

    /// Appends earlier rows again, as those of another text.
    pub fn repeat(&mut self, rows: Range<usize>, source: u32) {
        for row in rows {
            let tokens = self.tokens_of(row);
            self.tokens.ids.extend_from_within(tokens.clone());
            if !self.tokens.offsets.is_empty() {
                self.tokens.offsets.extend_from_within(tokens.clone());
                self.tokens.words.extend_from_within(tokens);
            }
            self.segments
                .extend_from_within(self.before(row).segments_end..self.rows[row].segments_end);
            self.bounds.extend(self.bounds.get(row).copied());
            self.end_row(source, self.rows[row].window, self.rows[row].truncated);
        }
    }

    /// Calls `emit` with each value of a padded row of `mask`, and how often it repeats.
    #[inline]
    pub fn mask_runs(&self, row: usize, mask: Mask, pad: Pad, mut emit: impl FnMut(i32, usize)) {
        let length = self.tokens_of(row).len();
        let (before, after) = pad.margins(length);
        emit(mask.at_padding(), before);
        match mask {
            Mask::Attention => emit(1, length),
            _ => self
                .segments_of(row)
                .iter()
                .for_each(|segment| emit(mask.at(segment), segment.length as usize)),
        }
        emit(mask.at_padding(), after);
    }

    /// Appends a row of `column`, which has a value for each token, with `filler` as its padding.
    #[inline]
    pub fn extend_padded<T: Copy>(
        &self,
        row: usize,
        column: &[T],
        filler: T,
        pad: Pad,
        out: &mut Vec<T>,
    ) {
        let values = &column[self.tokens_of(row)];
        let (before, after) = pad.margins(values.len());
        out.resize(out.len() + before, filler);
        out.extend_from_slice(values);
        out.resize(out.len() + after, filler);
    }
}
