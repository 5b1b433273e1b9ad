//! One thread's way from texts to rows: tokenize, truncate or window, and apply the template.

use std::ops::Range;

use super::layout::Layout;
use super::options::{OffsetUnit, Side, Truncation};
use super::rows::TokenRows;
use super::template::{Slot, TrimOffsets};
use super::tokens::{CONTINUES_WORD, Tokens, bytes_to_code_points, white_margins};
use super::{Engine, Tokenizer, wordpiece};
use crate::error::{Error, Result};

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
}

impl Text<'_> {
    /// The text, or each of its words.
    pub fn pieces(&self) -> impl Iterator<Item = &str> {
        match self {
            Self::Plain(text) => std::slice::from_ref(text),
            Self::Words(words) => words,
        }
        .iter()
        .copied()
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Words(words) => words.iter().map(|word| word.len()).sum(),
        }
    }
}

enum Session<'a> {
    WordPiece(wordpiece::Session<'a>),
    #[cfg(feature = "other-families")]
    General(&'a super::general::General),
}

/// One text of the row in hand.
#[derive(Default)]
struct Sequence {
    tokens: Tokens,
    /// For each token, the white space at its two ends. Empty unless the template trims offsets.
    margins: Vec<[u32; 2]>,
    windows: Vec<Range<usize>>,
}

pub(crate) struct Encoder<'a> {
    source: TokenSource<'a>,
    sequences: [Sequence; 2],
}

/// Turns one text into tokens, as the layout asks.
struct TokenSource<'a> {
    tokenizer: &'a Tokenizer,
    layout: &'a Layout,
    session: Session<'a>,
    trim: Option<TrimOffsets>,
}

impl<'a> Encoder<'a> {
    pub fn new(tokenizer: &'a Tokenizer, layout: &'a Layout) -> Result<Self> {
        let session = match &tokenizer.0.engine {
            Engine::WordPiece(engine) => {
                Session::WordPiece(engine.session(&tokenizer.0.vocabulary)?)
            }
            #[cfg(feature = "other-families")]
            Engine::General(engine) => Session::General(engine),
        };
        let trim = tokenizer.0.template.trim.filter(|_| layout.spans);
        Ok(Self {
            source: TokenSource {
                tokenizer,
                layout,
                session,
                trim,
            },
            sequences: Default::default(),
        })
    }

    /// Appends one row, or one a window. After an error, `out` is as it was.
    pub fn push(
        &mut self,
        first: Text,
        second: Option<Text>,
        source: u32,
        out: &mut TokenRows,
    ) -> Result<()> {
        if first.bytes() + second.map_or(0, Text::bytes) > MAX_ROW_BYTES {
            return Err(row_too_long());
        }
        let (rows, options) = (out.len(), &self.source.layout.options);
        let keeps_a_prefix =
            options.overlap.is_none() && self.source.layout.in_force.truncation_side == Side::Right;
        // One token past the budget shows that the text was cut.
        let limit = self
            .source
            .layout
            .budget
            .filter(|_| keeps_a_prefix)
            .map_or(usize::MAX, |budget| budget + 1);
        let pushed = if keeps_a_prefix
            && second.is_none()
            && !options.whole_words
            && self.source.trim.is_none()
        {
            self.push_in_place(first, limit, source, out)
        } else {
            self.push_windows(first, second, limit, source, out)
        };
        pushed.inspect_err(|_| out.truncate(rows))
    }

    /// The common case, in which ids go straight to their final buffer.
    #[inline]
    fn push_in_place(
        &mut self,
        text: Text,
        limit: usize,
        source: u32,
        out: &mut TokenRows,
    ) -> Result<()> {
        let (layout, mut truncated) = (self.source.layout, false);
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
                    out.push_run(out.tokens.len() - start, type_id, Some(sequence));
                }
            }
        }
        out.end_row(source, 0, truncated);
        Ok(())
    }

    fn push_windows(
        &mut self,
        first: Text,
        second: Option<Text>,
        limit: usize,
        source: u32,
        out: &mut TokenRows,
    ) -> Result<()> {
        let layout = self.source.layout;
        let mut lengths = self.read([Some(first), second], limit)?;
        let has_odd_token = layout.options.truncation == Truncation::LongestFirst
            && layout.budget.is_some_and(|budget| budget % 2 == 1);
        if has_odd_token && lengths == [limit; 2] {
            // Which text is longer decides who gets it.
            lengths = self.read([Some(first), second], usize::MAX)?;
        }
        let shares = layout.share(lengths, second.is_some())?;
        for (
            index,
            Sequence {
                tokens, windows, ..
            },
        ) in self.sequences.iter_mut().enumerate()
        {
            layout.windows(index, lengths[index], shares[index], &tokens.words, windows)?;
        }
        let [firsts, seconds] = self
            .sequences
            .each_ref()
            .map(|sequence| sequence.windows.len());
        if firsts
            .saturating_mul(seconds)
            .saturating_mul(shares[0] + shares[1])
            > i32::MAX as usize
        {
            return Err(Error::data(format!(
                "the row would make {firsts} x {seconds} windows; lower the overlap, or truncate one text alone"
            )));
        }
        // The reference's order: the first text's later windows come before the second's.
        let later_firsts = (1..firsts).flat_map(|a| (0..seconds).map(move |b| [a, b]));
        let order = [[0, 0]]
            .into_iter()
            .chain(later_firsts)
            .chain((1..seconds).map(|b| [0, b]));
        for (window, choice) in order.enumerate() {
            self.write_row(choice, out);
            out.end_row(
                source,
                window as u32,
                layout.options.overlap.is_none() && shares != lengths,
            );
        }
        Ok(())
    }

    /// Tokenizes both texts, and gives their lengths, or `limit` for any that is longer.
    fn read(&mut self, texts: [Option<Text>; 2], limit: usize) -> Result<[usize; 2]> {
        for (
            text,
            Sequence {
                tokens, margins, ..
            },
        ) in texts.into_iter().zip(&mut self.sequences)
        {
            tokens.truncate(0);
            margins.clear();
            if let Some(text) = text {
                self.source.tokenize(text, limit, tokens, margins)?;
            }
        }
        Ok(self
            .sequences
            .each_ref()
            .map(|sequence| sequence.tokens.len().min(limit)))
    }

    fn write_row(&self, windows: [usize; 2], out: &mut TokenRows) {
        let layout = self.source.layout;
        for slot in &layout.slots {
            match *slot {
                Slot::Special { id, type_id } => out.push_special(id, type_id, layout.spans),
                Slot::Text { sequence, type_id } => {
                    let text = &self.sequences[usize::from(sequence)];
                    let (window, start) = (
                        text.windows[windows[usize::from(sequence)]].clone(),
                        out.tokens.len(),
                    );
                    out.tokens.extend_from(&text.tokens, window.clone());
                    out.push_run(window.len(), type_id, Some(sequence));
                    if let Some(trim) = self.source.trim {
                        trim_offsets(
                            trim,
                            &mut out.tokens.offsets[start..],
                            &text.margins[window],
                        );
                    }
                }
            }
        }
    }
}

impl TokenSource<'_> {
    #[inline]
    fn tokenize(
        &mut self,
        text: Text,
        stop: usize,
        out: &mut Tokens,
        margins: &mut Vec<[u32; 2]>,
    ) -> Result<()> {
        let words = match text {
            Text::Plain(text) => return self.tokenize_str(text, stop, out, margins),
            Text::Words(words) => words,
        };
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
        let (start, spans, skip_special) = (
            out.len(),
            self.layout.spans,
            self.layout.in_force.split_special_tokens,
        );
        out.next_word = 0;
        out.added_margins.clear();
        match &mut self.session {
            Session::WordPiece(session) if spans => {
                session.tokenize::<true>(text, skip_special, stop, out)
            }
            Session::WordPiece(session) => session.tokenize::<false>(text, skip_special, stop, out),
            #[cfg(feature = "other-families")]
            Session::General(engine) => engine.tokenize(
                text,
                skip_special,
                spans,
                out,
                self.trim.map(|_| &mut *margins),
            )?,
        }
        if self.trim.is_some() && matches!(self.session, Session::WordPiece(_)) {
            let first = margins.len();
            margins.extend(
                out.ids[start..]
                    .iter()
                    .map(|&id| white_margins(self.tokenizer.id_to_token(id).unwrap_or_default())),
            );
            out.added_margins
                .iter()
                .for_each(|&(at, taken)| margins[first + at - start] = taken);
        }
        if spans && self.layout.options.offset_unit == OffsetUnit::CodePoints && !text.is_ascii() {
            bytes_to_code_points(text, &mut out.offsets[start..]);
        }
        Ok(())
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
