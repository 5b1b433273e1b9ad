//! One thread's way from texts to rows: tokenize, truncate or window, and apply the template.

use super::Tokenizer;
use super::code_points::CodePoints;
use super::engine::Running;
use super::joined::{Joined, JoinedTokens, TextTokens};
use super::layout::Layout;
use super::prefix::Prefix;
use super::rows::TokenRows;
use super::template::{Slot, TrimOffsets};
use super::tokens::{CONTINUES_WORD, Tokens, white_margins};
use super::windows::{Sequence, Windows};
use crate::error::{Error, Result};
use crate::options::{OffsetUnit, Side, Truncation};

/// The longest text, or list of words, in one row.
pub(crate) const MAX_ROW_BYTES: usize = 256 << 20;

pub(crate) fn row_too_long() -> Error {
    Error::data(format!(
        "the row is longer than the limit of {} MiB; split it into several rows",
        MAX_ROW_BYTES >> 20
    ))
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Text<'a> {
    Plain(&'a str),
    Words(&'a [&'a str]),
    /// A plain text, and all of its tokens. Those of the layout's prefix come first.
    Tokenized(&'a str, TextTokens<'a>),
}

impl Text<'_> {
    /// The text, or each of its words.
    pub fn pieces(&self) -> impl Iterator<Item = &str> {
        match self {
            Self::Plain(text) | Self::Tokenized(text, _) => std::slice::from_ref(text),
            Self::Words(words) => words,
        }
        .iter()
        .copied()
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        match self {
            Self::Plain(text) | Self::Tokenized(text, _) => text.len(),
            Self::Words(words) => words.iter().map(|word| word.len()).sum(),
        }
    }
}

pub(crate) struct Encoder<'a> {
    source: TokenSource<'a>,
    /// Those of the row in hand.
    windows: Windows,
    /// No text is read past this many tokens.
    limit: usize,
    writes_in_place: bool,
}

/// Turns one text into tokens, as the layout asks.
struct TokenSource<'a> {
    tokenizer: &'a Tokenizer,
    layout: &'a Layout,
    session: Running<'a>,
    trim: Option<TrimOffsets>,
    code_points: CodePoints,
    /// The prefix and the text in hand.
    prefixed: String,
}

impl<'a> Encoder<'a> {
    pub fn new(tokenizer: &'a Tokenizer, layout: &'a Layout) -> Result<Self> {
        let session = tokenizer.0.engine.start(&tokenizer.0.vocabulary)?;
        let trim = tokenizer.0.template.trim.filter(|_| layout.spans);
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
                && !layout.options.whole_words
                && layout.prefix.is_none()
                && trim.is_none(),
            source: TokenSource {
                tokenizer,
                layout,
                session,
                trim,
                code_points: CodePoints::default(),
                prefixed: String::new(),
            },
            windows: Windows::new(&layout.slots, layout.spans, trim),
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
        for (index, text) in self.windows.sequences.iter_mut().enumerate() {
            layout.windows(
                index,
                lengths[index],
                shares[index],
                &text.tokens.words,
                &mut text.windows,
            )?;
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
            let Sequence {
                tokens,
                margins,
                has_added_spaces,
                ..
            } = &mut self.windows.sequences[index];
            *has_added_spaces =
                self.source.layout.spaces_words && matches!(text, Some(Text::Words(_)));
            tokens.clear();
            margins.clear();
            match (text, &self.source.layout.prefix) {
                (Some(text), Some(prefix)) if index == 0 => self
                    .source
                    .tokenize_after(prefix, text, limit, tokens, margins)?,
                (Some(text), _) => self.source.tokenize(text, limit, tokens, margins)?,
                (None, _) => {}
            }
            lengths[index] = tokens.len().min(limit);
        }
        Ok(lengths)
    }
}

impl TokenSource<'_> {
    #[inline(always)]
    fn tokenize(
        &mut self,
        text: Text,
        stop: usize,
        out: &mut Tokens,
        margins: &mut Vec<[u32; 2]>,
    ) -> Result<()> {
        let words = match text {
            Text::Plain(text) => return self.tokenize_str(text, stop, out, margins),
            Text::Tokenized(text, tokens) => {
                let start = out.len();
                tokens.append_to(self.layout.spans, out);
                self.convert_offsets(text, start, out);
                return Ok(());
            }
            Text::Words(words) => words,
        };
        self.tokenize_words(words, stop, out, margins)
    }

    /// `out` is empty.
    fn tokenize_after(
        &mut self,
        prefix: &Prefix,
        text: Text,
        stop: usize,
        out: &mut Tokens,
        margins: &mut Vec<[u32; 2]>,
    ) -> Result<()> {
        let own = match text {
            Text::Words(words) => return self.tokenize_words(words, stop, out, margins),
            Text::Tokenized(own, tokens) => {
                tokens.append_to(self.layout.spans, out);
                own
            }
            Text::Plain(own) => {
                let mut prefixed = std::mem::take(&mut self.prefixed);
                prefixed.clone_from(&prefix.text);
                prefixed.push_str(own);
                self.tokenize_in_bytes(
                    &prefixed,
                    stop.saturating_add(prefix.ids.len()),
                    out,
                    margins,
                )?;
                self.prefixed = prefixed;
                own
            }
        };
        if !prefix.take_off(out, margins) {
            out.clear();
            margins.clear();
            self.tokenize_in_bytes(own, stop, out, margins)?;
        }
        self.convert_offsets(own, 0, out);
        Ok(())
    }

    fn tokenize_words(
        &mut self,
        words: &[&str],
        stop: usize,
        out: &mut Tokens,
        margins: &mut Vec<[u32; 2]>,
    ) -> Result<()> {
        self.session.add_spaces(self.layout.spaces_words);
        let outcome = self.tokenize_each_word(words, stop, out, margins);
        self.session.add_spaces(false);
        outcome
    }

    fn tokenize_each_word(
        &mut self,
        words: &[&str],
        stop: usize,
        out: &mut Tokens,
        margins: &mut Vec<[u32; 2]>,
    ) -> Result<()> {
        for (index, word) in words.iter().enumerate() {
            let start = out.words.len();
            self.tokenize_str(word, stop, out, margins)?;
            for (piece, word) in out.words[start..].iter_mut().enumerate() {
                *word = index as u32 | if piece > 0 { CONTINUES_WORD } else { 0 };
            }
            if out.len() >= stop {
                break;
            }
        }
        Ok(())
    }

    #[inline]
    fn tokenize_str(
        &mut self,
        text: &str,
        stop: usize,
        out: &mut Tokens,
        margins: &mut Vec<[u32; 2]>,
    ) -> Result<()> {
        let start = out.len();
        self.tokenize_in_bytes(text, stop, out, margins)?;
        self.convert_offsets(text, start, out);
        Ok(())
    }

    #[inline(always)]
    fn tokenize_in_bytes(
        &mut self,
        text: &str,
        stop: usize,
        out: &mut Tokens,
        margins: &mut Vec<[u32; 2]>,
    ) -> Result<()> {
        let start = out.len();
        let spans = self.layout.spans;
        let skip_special = self.layout.in_force.split_special_tokens;
        out.restart_words();
        if spans {
            self.session
                .tokenize::<true>(text, skip_special, stop, out)?;
        } else {
            self.session
                .tokenize::<false>(text, skip_special, stop, out)?;
        }
        if self.trim.is_some() {
            let first = margins.len();
            margins.extend(
                out.ids[start..]
                    .iter()
                    .map(|&id| white_margins(self.tokenizer.id_to_token(id).unwrap_or_default())),
            );
            for own in &out.own_margins {
                margins[first + own.index - start] = own.margins;
            }
        }
        Ok(())
    }

    /// Gives the offsets of a text's tokens, from `start` on, the unit that the options ask for.
    #[inline(always)]
    fn convert_offsets(&mut self, text: &str, start: usize, out: &mut Tokens) {
        let Layout { spans, options, .. } = self.layout;
        if *spans && options.offset_unit == OffsetUnit::CodePoints && !text.is_ascii() {
            self.code_points.convert(text, &mut out.offsets[start..]);
        }
    }
}
