//! One thread's way from texts to rows: tokenize, truncate or window, and apply the template.

use super::Tokenizer;
use super::chunks::{self, ChunkRequest};
use super::joined::{Joined, JoinedTokens};
use super::layout::{Cuts, Layout};
use super::rows::TokenRows;
use super::template::Slot;
use super::text::{MAX_ROW_BYTES, Text, row_too_long};
use super::token_source::TokenSource;
use super::windows::Windows;
use crate::error::{Error, Result};
use crate::options::{Side, Truncation};

pub(crate) struct Encoder<'a> {
    source: TokenSource<'a>,
    /// Those of the row in hand.
    windows: Windows,
    /// No text is read past this many tokens.
    limit: usize,
    writes_in_place: bool,
}

impl<'a> Encoder<'a> {
    pub fn new(tokenizer: &'a Tokenizer, layout: &'a Layout) -> Result<Self> {
        let source = TokenSource::new(tokenizer, layout)?;
        let keeps_the_start =
            layout.options.overlap.is_none() && layout.in_force.truncation_side == Side::Right;
        let texts = layout
            .slots
            .iter()
            .filter(|slot| matches!(slot, Slot::Text { .. }))
            .count();
        Ok(Self {
            limit: match layout.budget {
                // One token past the budget shows that the text was cut.
                Some(budget) if keeps_the_start => budget + 1,
                _ => usize::MAX,
            },
            writes_in_place: keeps_the_start
                && texts == 1
                && layout.cuts == Cuts::Anywhere
                && layout.prefix.is_none()
                && source.trim.is_none(),
            windows: Windows::new(layout, source.trim),
            source,
        })
    }

    pub fn takes_joined(&self) -> bool {
        self.source.trim.is_none() && self.source.session.takes_joined(self.source.layout.spans)
    }

    pub fn tokenize_joined(&mut self, texts: &Joined, out: &mut JoinedTokens) {
        match self.source.layout.spans {
            true => self.source.session.tokenize_joined::<true>(texts, out),
            false => self.source.session.tokenize_joined::<false>(texts, out),
        }
    }

    /// The tokens of a row's whole texts, of which each counts as `enough` at most.
    pub fn count(&mut self, texts: [Option<Text>; 2], enough: usize) -> Result<usize> {
        if texts
            .into_iter()
            .flatten()
            .any(|text| text.bytes() > MAX_ROW_BYTES)
        {
            return Err(row_too_long());
        }
        Ok(self.read(texts, enough)?.into_iter().sum())
    }

    /// Appends one row, or one a window. After an error, `out` is as it was.
    pub fn push(
        &mut self,
        first: Text,
        second: Option<Text>,
        source: u32,
        out: &mut TokenRows,
    ) -> Result<()> {
        self.push_at_most(usize::MAX, first, second, source, out)
            .map(drop)
    }

    /// As [`push`](Self::push), but gives the windows back unwritten if there are more than `most_windows`.
    #[inline(always)]
    pub fn push_at_most(
        &mut self,
        most_windows: usize,
        first: Text,
        second: Option<Text>,
        source: u32,
        out: &mut TokenRows,
    ) -> Result<Option<&mut Windows>> {
        if first.bytes() + second.map_or(0, Text::bytes) > MAX_ROW_BYTES {
            return Err(row_too_long());
        }
        if self.writes_in_place {
            let rows = out.len();
            self.push_in_place(first, source, out)
                .inspect_err(|_| out.truncate(rows))?;
            return Ok(None);
        }
        self.cut_windows([Some(first), second])?;
        if self.windows.len() > most_windows {
            return Ok(Some(&mut self.windows));
        }
        self.windows.write(0..self.windows.len(), source, out);
        Ok(None)
    }

    /// Whether a row is one text, or the start of one, whose tokens can go straight to their final buffer.
    #[inline(always)]
    pub fn writes_in_place(&self) -> bool {
        self.writes_in_place
    }

    /// Appends such a row.
    #[inline(always)]
    pub fn push_in_place(&mut self, text: Text, source: u32, out: &mut TokenRows) -> Result<()> {
        let layout = self.source.layout;
        let limit = self.limit;
        let mut truncated = false;
        for slot in &layout.slots {
            match *slot {
                Slot::Special { id, type_id } => out.push_special(id, type_id, layout.spans),
                Slot::Text { sequence, type_id } => {
                    let start = out.tokens.len();
                    self.source.tokenize(
                        text,
                        start.saturating_add(limit),
                        &mut out.tokens,
                        &mut Vec::new(),
                    )?;
                    truncated = out.tokens.len() - start >= limit;
                    if truncated {
                        out.tokens.truncate(start + limit - 1);
                    }
                    out.push_segment(out.tokens.len() - start, type_id, Some(sequence));
                }
            }
        }
        out.end_row(source, 0, truncated);
        Ok(())
    }

    fn cut_windows(&mut self, texts: [Option<Text>; 2]) -> Result<()> {
        let limit = self.limit;
        let layout = self.source.layout;
        let mut lengths = self.read(texts, limit)?;
        let has_odd_token = layout.options.truncation == Truncation::LongestFirst
            && layout.budget.is_some_and(|budget| budget % 2 == 1);
        if has_odd_token && lengths == [limit; 2] {
            // Which text is longer decides who gets it.
            lengths = self.read(texts, usize::MAX)?;
        }
        let shares = layout.share(lengths, texts[1].is_some())?;
        let spare = layout.budget.unwrap_or(usize::MAX) - shares[0] - shares[1];
        for (index, text) in texts.into_iter().enumerate() {
            let (length, share) = (lengths[index], shares[index]);
            layout.check_advances(index, length, share)?;
            let sequence = &mut self.windows.sequences[index];
            sequence.windows.clear();
            let is_described = index == layout.described_text;
            if layout.cuts == Cuts::Anywhere || (share == length && !is_described) {
                layout.even_windows(length, share, &mut sequence.windows.ranges);
            } else {
                let request = ChunkRequest {
                    text: text.and_then(Text::plain),
                    is_first: index == 0,
                    room: if is_described { share + spare } else { share },
                };
                chunks::cut(&mut self.source, request, sequence)?;
            }
            if let Some(text) = text
                .and_then(Text::plain)
                .filter(|_| layout.cuts != Cuts::Anywhere)
            {
                for offsets in sequence.all_offsets() {
                    self.source.convert_offsets(text, offsets);
                }
            }
        }
        self.windows.is_truncated = layout.options.overlap.is_none() && shares != lengths;

        let windows = self.windows.len();
        if windows.saturating_mul(shares[0] + shares[1]) > i32::MAX as usize {
            return Err(Error::data(format!(
                "the row would make {windows} windows; lower ⟦overlap⟧, or truncate one text alone"
            )));
        }
        Ok(())
    }

    /// Tokenizes both texts, and gives their lengths, or `limit` for any that is longer.
    fn read(&mut self, texts: [Option<Text>; 2], limit: usize) -> Result<[usize; 2]> {
        let mut lengths = [0; 2];
        for (index, text) in texts.into_iter().enumerate() {
            let sequence = &mut self.windows.sequences[index];
            let layout = self.source.layout;
            let words = match text {
                Some(Text::Words(words)) => Some(words),
                _ => None,
            };
            if layout.cuts == Cuts::Sentences && words.is_some_and(|words| !words.is_empty()) {
                return Err(Error::usage(
                    "⟦whole_sentences⟧ needs a text, and these words are already split; pass ⟦whole_words=true⟧",
                ));
            }
            sequence.has_added_spaces = layout.spaces_words && words.is_some();
            match text {
                Some(text) => self
                    .source
                    .read(text, index == 0, limit, &mut sequence.whole)?,
                None => sequence.whole.clear(),
            }
            lengths[index] = sequence.whole.tokens.len().min(limit);
        }
        Ok(lengths)
    }
}
