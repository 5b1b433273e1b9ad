//! What kind of pause lies between two tokens of a text.
//!
//! A *gap* is the place before the token of the same index. Only the few characters around it are looked at.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::tokens::{CONTINUES_WORD, Tokens};

/// How far to look on each side of a gap, so that a long run of blanks or marks takes linear time.
const REACH_BYTES: usize = 128;
/// A few characters of white space may take this many tokens, with no gap between two characters among them.
const MOST_TOKENS_A_BLANK: usize = 8;
const PARAGRAPH_SEPARATOR: char = '\u{2029}';

/// What ends at a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pause {
    /// Several tokens may spell one character, and the gaps among them are no pause at all.
    Character,
    /// A word as the tokenizer sees it, which often ends at a hyphen.
    Word,
    Space,
    Line,
    /// A sentence, or a line that does not seem to go on in the next.
    Sentence,
    Paragraph,
}

/// The white space at a gap, and the text on its two sides.
struct Surroundings<'a> {
    before: &'a str,
    blank: &'a str,
    after: &'a str,
    /// All three together.
    whole: &'a str,
}

impl Surroundings<'_> {
    fn line_ends(&self) -> usize {
        let is_line_end = |c: &char| {
            matches!(
                *c,
                '\n'..='\r' | '\u{85}' | '\u{2028}' | PARAGRAPH_SEPARATOR
            )
        };
        match self.blank {
            "" | " " => 0,
            blank => blank.chars().filter(is_line_end).count() - blank.matches("\r\n").count(),
        }
    }

    fn ends_paragraph(&self) -> bool {
        match self.line_ends() {
            0 => false,
            1 => self.blank.contains(PARAGRAPH_SEPARATOR),
            _ => true,
        }
    }

    /// Books and mail are often wrapped at some width, in the middle of their sentences.
    fn is_wrapped_line(&self) -> bool {
        self.before
            .ends_with(|c: char| c.is_alphanumeric() || c == ',')
            && self.after.starts_with(char::is_lowercase)
            && !self.ends_paragraph()
    }

    fn ends_sentence(&self) -> bool {
        if self.line_ends() > 0 {
            return !self.is_wrapped_line();
        }
        let words = self.before.trim_end_matches(|c: char| !c.is_alphanumeric());
        let marks = &self.before[words.len()..];
        // Unicode would also end a sentence at the `?` within a URL.
        if marks.is_ascii() && (self.blank.is_empty() || !marks.contains(['.', '!', '?'])) {
            return false;
        }
        // Its rules look no further than the nearest letter on each side.
        let start = words.floor_char_boundary(words.len().saturating_sub(1));
        let next = self.whole.len() - self.after.len();
        let letter = self.after.find(char::is_alphabetic);
        let end = self
            .whole
            .ceil_char_boundary(next + letter.unwrap_or(self.after.len()) + 1);
        let mut sentences = self.whole[start..end].split_sentence_bound_indices();
        sentences.any(|(at, _)| start + at == next)
    }
}

/// A quick answer for most gaps: those after a letter or a digit, with one space at most.
#[inline]
fn is_within_sentence(text: &[u8], at: usize) -> bool {
    let (before, after) = text.split_at(at.min(text.len()));
    let before = before.strip_suffix(b" ").unwrap_or(before);
    let after = after.strip_prefix(b" ").unwrap_or(after);
    before.last().is_some_and(u8::is_ascii_alphanumeric)
        && after.first().is_some_and(u8::is_ascii_graphic)
}

/// The gaps of one text, whose tokens have their offsets in bytes.
#[derive(Clone, Copy)]
pub(super) struct Gaps<'a> {
    /// `None` for words that are already split.
    pub text: Option<&'a str>,
    pub tokens: &'a Tokens,
}

impl<'a> Gaps<'a> {
    /// Where the text divides at a gap. Characters that have no token, such as stripped accents, go before it.
    fn byte(self, text: &str, gap: usize) -> usize {
        match self.tokens.offsets.get(gap) {
            None => text.len(),
            Some(_) if gap == 0 => 0,
            Some(&[start, _]) => text.floor_char_boundary(start as usize),
        }
    }

    /// Where the text of some tokens lies, without the white space at its ends.
    pub fn bytes_of(self, tokens: Range<usize>) -> Range<usize> {
        let text = self.text.unwrap_or_default();
        let start = match tokens.start {
            0 => 0,
            gap => self.byte(text, gap),
        };
        let spanned = text[start..self.byte(text, tokens.end).max(start)].trim_end();
        let end = start + spanned.len();
        end - spanned.trim_start().len()..end
    }

    /// Whether a token spells nothing but white space, or a part of that.
    pub fn is_blank(self, token: usize) -> bool {
        let divides = |&gap: &usize| self.has(gap, Pause::Character);
        let start = (0..=token).rev().take(MOST_TOKENS_A_BLANK).find(divides);
        let end = (token + 1..).take(MOST_TOKENS_A_BLANK).find(divides);
        let is_blank = |(start, end)| self.bytes_of(start..end).is_empty();
        self.text.is_some() && start.zip(end).is_some_and(is_blank)
    }

    fn surroundings(self, text: &'a str, gap: usize) -> Surroundings<'a> {
        let at = self.byte(text, gap);
        let start = text.floor_char_boundary(at.saturating_sub(REACH_BYTES));
        let end = text.floor_char_boundary(at + REACH_BYTES);
        let before = text[start..at].trim_end();
        let after = text[at..end].trim_start();
        Surroundings {
            before,
            blank: &text[start + before.len()..end - after.len()],
            after,
            whole: &text[start..end],
        }
    }

    /// The two ends of the text are every kind of pause.
    #[inline]
    pub fn has(self, gap: usize, pause: Pause) -> bool {
        let Tokens { offsets, words, .. } = self.tokens;
        if gap == 0 || gap >= words.len() {
            return true;
        }
        let starts_word = words[gap] & CONTINUES_WORD == 0;
        let Some(text) = self.text else {
            return starts_word;
        };
        let [[_, last_end], [start, _]] = [offsets[gap - 1], offsets[gap]];
        let around = || self.surroundings(text, gap);
        last_end <= start
            && match pause {
                Pause::Character => true,
                Pause::Word => starts_word,
                Pause::Space => !around().blank.is_empty(),
                _ if is_within_sentence(text.as_bytes(), start as usize) => false,
                Pause::Line => around().line_ends() > 0,
                Pause::Sentence => around().ends_sentence(),
                Pause::Paragraph => around().ends_paragraph(),
            }
    }
}
