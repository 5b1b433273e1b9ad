//! The first word of a text, by the plain rules of each pattern.

use super::classes::Class;
use super::{Digits, Pattern, WordPattern, is_chinese_or_japanese};

const CONTRACTIONS: [&str; 7] = ["s", "t", "re", "ve", "m", "ll", "d"];

/// The length of the characters at the start of `text` that pass `test`.
#[inline(always)]
fn run(text: &str, test: impl Fn(char) -> bool) -> usize {
    text.char_indices()
        .find(|&(_, c)| !test(c))
        .map_or(text.len(), |(at, _)| at)
}

fn is_newline(c: char) -> bool {
    matches!(c, '\r' | '\n')
}

/// White space of `length` bytes leaves its last character to a word that follows, unless that is all of it.
fn without_last(text: &str, length: usize, is_followed: bool) -> usize {
    match text.floor_char_boundary(length - 1) {
        shorter @ 1.. if is_followed => shorter,
        _ => length,
    }
}

/// The length of the contraction at the start of `text`, in any case.
#[inline(always)]
fn caseless_contraction(text: &str) -> Option<usize> {
    let rest = text.strip_prefix('\'')?;
    let starts_with = |ending: &&str| {
        rest.get(..ending.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(ending))
    };
    // The long s is another case of s.
    let ending = CONTRACTIONS.into_iter().chain(["ſ"]).find(starts_with)?;
    Some(1 + ending.len())
}

impl WordPattern {
    /// The length of the first word of a span, or of the rest of one. Most scanners end a span where its letters end.
    #[inline(always)]
    pub fn first_word_of_span(&self, span: &str) -> usize {
        let unspaced = &span[usize::from(span.starts_with(' '))..];
        let ends_with_letters = matches!(self.pattern, Pattern::Gpt2(_) | Pattern::Llama { .. });
        match ends_with_letters && unspaced.starts_with(|c| self.class(c) == Class::Letter) {
            true => span.len(),
            false => self.first_word(span),
        }
    }

    /// The length of the first word of a text that is not empty.
    #[inline]
    pub fn first_word(&self, text: &str) -> usize {
        match self.pattern {
            Pattern::Gpt2(digits) => self.first_of_gpt2(text, digits),
            Pattern::Llama { most_digits, .. } => self.first_of_llama(text, most_digits),
            Pattern::O200k {
                most_digits,
                has_contractions,
            } => self.first_of_o200k(text, most_digits, has_contractions),
            Pattern::DeepSeek => self.first_of_deepseek(text),
        }
    }

    #[inline]
    fn first_of_gpt2(&self, text: &str, digits: Digits) -> usize {
        let first = text.chars().next().unwrap_or_default();
        if self.is_cut_out(first) {
            return match digits {
                Digits::Runs => run(text, |c| {
                    c.is_numeric() && self.class(c) == self.class(first)
                }),
                _ => first.len_utf8(),
            };
        }
        if let Some(rest) = text.strip_prefix('\'')
            && let Some(ending) = CONTRACTIONS
                .iter()
                .find(|ending| rest.starts_with(**ending))
        {
            return 1 + ending.len();
        }
        let space = usize::from(first == ' ');
        if let Some(c) = text[space..].chars().next()
            && self.class(c) != Class::White
            && !self.is_cut_out(c)
        {
            let class = self.class(c);
            return space
                + run(&text[space..], |c| {
                    self.class(c) == class && !self.is_cut_out(c)
                });
        }
        let length = run(text, |c| self.class(c) == Class::White);
        without_last(
            text,
            length,
            text[length..].starts_with(|c| !self.is_cut_out(c)),
        )
    }

    fn first_of_llama(&self, text: &str, most_digits: usize) -> usize {
        let is = |class| move |c| self.class(c) == class;
        let first = text.chars().next().unwrap_or_default();
        if let Some(length) = caseless_contraction(text) {
            return length;
        }
        if self.class(first) == Class::Number {
            return self.digits(text, most_digits);
        }
        let letters = run(&text[first.len_utf8()..], is(Class::Letter));
        if self.class(first) == Class::Letter || (letters > 0 && !is_newline(first)) {
            return first.len_utf8() + letters;
        }
        symbols(text, is(Class::Other), is_newline)
            .unwrap_or_else(|| self.white_space(text, |_| true))
    }

    fn first_of_o200k(&self, text: &str, most_digits: usize, has_contractions: bool) -> usize {
        let first = text.chars().next().unwrap_or_default();
        let lead = match self.class(first) {
            Class::Number => return self.digits(text, most_digits),
            Class::Other | Class::White if !is_newline(first) => first.len_utf8(),
            // A mark may lead a word too, but taking it for the first letter comes to the same.
            _ => 0,
        };
        if let letters @ 1.. = self.cased_letters(&text[lead..]) {
            let length = lead + letters;
            let contraction = caseless_contraction(&text[length..]).filter(|_| has_contractions);
            return length + contraction.unwrap_or(0);
        }
        let is_symbol = |c| matches!(self.class(c), Class::Other | Class::Mark);
        symbols(text, is_symbol, |c| is_newline(c) || c == '/')
            .unwrap_or_else(|| self.white_space(text, |_| true))
    }

    /// Capitals and then small letters, or else capitals alone. A mark, or a letter without a case, counts as either.
    #[inline(always)]
    fn cased_letters(&self, text: &str) -> usize {
        let is_either = |c| matches!(self.class(c), Class::Letter | Class::Mark);
        let capitals = run(text, |c| self.class(c) == Class::Upper || is_either(c));
        if let small @ 1.. = run(&text[capitals..], |c| {
            self.class(c) == Class::Lower || is_either(c)
        }) {
            return capitals + small;
        }
        match text[..capitals].trim_end_matches(|c| !is_either(c)) {
            "" => capitals,
            ending_small => ending_small.len(),
        }
    }

    fn first_of_deepseek(&self, text: &str) -> usize {
        let first = text.chars().next().unwrap_or_default();
        let rest = &text[first.len_utf8()..];
        if self.class(first) == Class::Number {
            return self.digits(text, 3);
        }
        if first.is_ascii_punctuation()
            && let letters @ 1.. = run(rest, |c| c.is_ascii_alphabetic())
        {
            return 1 + letters;
        }
        let is_in_part = |c| {
            is_chinese_or_japanese(c) == is_chinese_or_japanese(first)
                && self.class(c) != Class::Number
        };
        let is = |class| move |c| self.class(c) == class && is_in_part(c);
        let letters = run(rest, is(Class::Letter));
        let may_lead = self.class(first) != Class::Other && !is_newline(first);
        if self.class(first) == Class::Letter || (letters > 0 && may_lead) {
            return first.len_utf8() + letters;
        }
        // No alternative matches these, so they stay together until one leads a word.
        if let controls @ 1.. = run(text, is(Class::Control)) {
            return without_last(
                text,
                controls,
                text[controls..].starts_with(is(Class::Letter)),
            );
        }
        symbols(text, is(Class::Other), |c| is_newline(c) && is_in_part(c))
            .unwrap_or_else(|| self.white_space(text, is_in_part))
    }

    #[inline(always)]
    fn digits(&self, text: &str, most: usize) -> usize {
        let digits = text
            .chars()
            .take(most)
            .take_while(|&c| self.class(c) == Class::Number);
        digits.map(char::len_utf8).sum()
    }

    /// `\s*[\r\n]+|\s+(?!\S)|\s+`, where the look ahead sees only the characters that are `in_sight`.
    #[inline(always)]
    fn white_space(&self, text: &str, in_sight: impl Fn(char) -> bool) -> usize {
        let length = run(text, |c| self.class(c) == Class::White);
        match text[..length].rfind(is_newline) {
            Some(last_newline) => last_newline + 1,
            None => without_last(text, length, text[length..].starts_with(in_sight)),
        }
    }
}

/// The length of a run of symbols, with any space before it and any trailing characters after it.
#[inline(always)]
fn symbols(
    text: &str,
    is_symbol: impl Fn(char) -> bool,
    is_trailing: impl Fn(char) -> bool,
) -> Option<usize> {
    let space = usize::from(text.starts_with(' '));
    let end = space + run(&text[space..], is_symbol);
    (end > space).then(|| end + run(&text[end..], is_trailing))
}
