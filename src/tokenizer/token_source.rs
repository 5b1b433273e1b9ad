//! Turns one text into tokens, as a layout asks.

use std::ops::Range;

use super::Tokenizer;
use super::code_points::CodePoints;
use super::engine::Running;
use super::layout::{Cuts, Layout};
use super::normalize::bert::Source;
use super::prefix::Prefix;
use super::template::TrimOffsets;
use super::text::Text;
use super::tokens::{CONTINUES_WORD, Tokens, white_margins};
use crate::error::Result;
use crate::options::OffsetUnit;

/// Tokens, with what the template needs to trim their offsets.
#[derive(Default)]
pub(super) struct TokenList {
    pub tokens: Tokens,
    /// For each token, the white space at its two ends. Empty unless the template trims offsets.
    pub margins: Vec<[u32; 2]>,
}

impl TokenList {
    pub fn clear(&mut self) {
        self.tokens.clear();
        self.margins.clear();
    }

    pub fn extend_from(&mut self, other: &Self, range: Range<usize>) {
        self.tokens.extend_from(&other.tokens, range.clone());
        self.margins
            .extend(other.margins.get(range).unwrap_or_default());
    }
}

pub(super) struct TokenSource<'a> {
    tokenizer: &'a Tokenizer,
    pub layout: &'a Layout,
    pub session: Running<'a>,
    pub trim: Option<TrimOffsets>,
    code_points: CodePoints,
    /// The prefix and the text in hand.
    prefixed: String,
}

impl<'a> TokenSource<'a> {
    pub fn new(tokenizer: &'a Tokenizer, layout: &'a Layout) -> Result<Self> {
        Ok(Self {
            tokenizer,
            layout,
            session: tokenizer.0.engine.start(&tokenizer.0.vocabulary)?,
            trim: tokenizer.0.template.trim.filter(|_| layout.spans),
            code_points: CodePoints::default(),
            prefixed: String::new(),
        })
    }

    /// Whether a word has the same tokens after any white space, after none, and after the prefix.
    pub fn ignores_white_space(&self) -> bool {
        let prefix = self.layout.prefix.as_ref();
        self.tokenizer.0.engine.wordpiece().is_some()
            && prefix.is_none_or(|prefix| prefix.text.ends_with([' ', '\n', '\t']))
    }

    /// Replaces `out` with the tokens of a row's first or second text.
    pub fn read(
        &mut self,
        text: Text,
        is_first: bool,
        stop: usize,
        out: &mut TokenList,
    ) -> Result<()> {
        out.clear();
        match (text, self.layout.prefix.as_ref().filter(|_| is_first)) {
            (Text::Plain(own) | Text::Tokenized(own, _), Some(prefix)) => {
                self.tokenize_after(prefix, text, stop, out)?;
                self.finish_offsets(own, &mut out.tokens.offsets);
                Ok(())
            }
            _ => self.tokenize(text, stop, &mut out.tokens, &mut out.margins),
        }
    }

    /// Fills the empty `out` with the tokens of a chunk, in bytes. Gives the room that the chunk needs, also for
    /// whoever writes the prefix before it and then tokenizes both.
    pub fn tokenize_chunk(
        &mut self,
        chunk: &str,
        is_first: bool,
        out: &mut TokenList,
    ) -> Result<usize> {
        let Some(prefix) = self.layout.prefix.as_ref().filter(|_| is_first) else {
            self.tokenize_in_bytes(chunk, usize::MAX, &mut out.tokens, &mut out.margins)?;
            return Ok(out.tokens.len());
        };
        let joined = self.tokenize_after(prefix, Text::Plain(chunk), usize::MAX, out)?;
        Ok(out
            .tokens
            .len()
            .max(joined.saturating_sub(prefix.ids.len())))
    }

    #[inline(always)]
    pub fn tokenize(
        &mut self,
        text: Text,
        stop: usize,
        out: &mut Tokens,
        margins: &mut Vec<[u32; 2]>,
    ) -> Result<()> {
        let start = out.offsets.len();
        let text = match text {
            Text::Words(words) => return self.tokenize_words(words, stop, out, margins),
            Text::Plain(text) => {
                self.tokenize_in_bytes(text, stop, out, margins)?;
                text
            }
            Text::Tokenized(text, tokens) => {
                tokens.append_to(self.layout.spans, out);
                text
            }
        };
        self.finish_offsets(text, &mut out.offsets[start..]);
        Ok(())
    }

    /// Fills the empty `out` with the tokens of a plain text, in bytes. Gives their number together with the prefix's.
    fn tokenize_after(
        &mut self,
        prefix: &Prefix,
        text: Text,
        stop: usize,
        TokenList { tokens, margins }: &mut TokenList,
    ) -> Result<usize> {
        let own = text.plain().unwrap_or_default();
        if let Text::Tokenized(_, known) = text {
            known.append_to(self.layout.spans, tokens);
        } else {
            let mut prefixed = std::mem::take(&mut self.prefixed);
            prefixed.clone_from(&prefix.text);
            prefixed.push_str(own);
            self.tokenize_in_bytes(
                &prefixed,
                stop.saturating_add(prefix.ids.len()),
                tokens,
                margins,
            )?;
            self.prefixed = prefixed;
        }
        let joined = tokens.len();
        if !prefix.take_off(tokens, margins) {
            tokens.clear();
            margins.clear();
            self.tokenize_in_bytes(own, stop, tokens, margins)?;
        }
        Ok(joined)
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
            self.tokenize_in_bytes(word, stop, out, margins)?;
            self.convert_offsets(word, &mut out.offsets[start..]);
            for (piece, word) in out.words[start..].iter_mut().enumerate() {
                *word = index as u32 | if piece > 0 { CONTINUES_WORD } else { 0 };
            }
            if out.len() >= stop {
                break;
            }
        }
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

    /// Chunks are cut by bytes, so their offsets are converted only after that.
    #[inline(always)]
    fn finish_offsets(&mut self, text: &str, offsets: &mut [Source]) {
        if self.layout.cuts == Cuts::Anywhere {
            self.convert_offsets(text, offsets);
        }
    }

    /// Gives offsets in bytes the unit that the options ask for.
    #[inline(always)]
    pub fn convert_offsets(&mut self, text: &str, offsets: &mut [Source]) {
        let counts_code_points = self.layout.options.offset_unit == OffsetUnit::CodePoints;
        if !offsets.is_empty() && counts_code_points && !text.is_ascii() {
            self.code_points.convert(text, offsets);
        }
    }
}
