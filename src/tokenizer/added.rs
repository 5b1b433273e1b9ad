//! Added tokens: strings that are cut out of the text before it is split into words.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// An entry of `added_tokens` in `tokenizer.json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AddedToken {
    pub id: u32,
    pub content: String,
    pub single_word: bool,
    pub lstrip: bool,
    pub rstrip: bool,
    pub normalized: bool,
    pub special: bool,
}

impl AddedToken {
    pub fn special(content: &str) -> Self {
        Self {
            content: content.into(),
            special: true,
            ..Self::default()
        }
    }

    /// As `tokenizer_config.json` lists it.
    pub fn without_id(&self) -> serde_json::Value {
        let mut token = serde_json::json!(self);
        token.as_object_mut().map(|fields| fields.remove("id"));
        token
    }

    pub fn word(content: &str) -> Self {
        Self {
            content: content.into(),
            normalized: true,
            ..Self::default()
        }
    }
}

/// Finds one set of added tokens, leftmost and longest first.
pub(crate) struct Matcher {
    automaton: AhoCorasick,
    tokens: Vec<AddedToken>,
    /// Nearly every text lacks `[` and `<`, and `memchr` says so faster than the automaton starts.
    first_bytes: Vec<u8>,
}

impl Matcher {
    /// Takes each token with the string to look for. Gives `None` when there is nothing to find.
    pub fn new(entries: impl Iterator<Item = (AddedToken, String)>) -> Result<Option<Self>> {
        let (tokens, patterns): (Vec<_>, Vec<_>) = entries.unzip();
        if let Some(at) = patterns.iter().position(String::is_empty) {
            return Err(Error::tokenizer(format!(
                "the added token {:?} is empty once normalized",
                tokens[at].content
            )));
        }
        if tokens.is_empty() {
            return Ok(None);
        }
        let mut first_bytes: Vec<u8> = patterns
            .iter()
            .map(|pattern| pattern.as_bytes()[0])
            .collect();
        first_bytes.sort_unstable();
        first_bytes.dedup();
        let automaton = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&patterns);
        Ok(Some(Self {
            automaton: automaton.map_err(Error::tokenizer)?,
            tokens,
            first_bytes,
        }))
    }

    #[inline]
    pub fn may_match(&self, text: &str) -> bool {
        match self.first_bytes[..] {
            [only] => memchr::memchr(only, text.as_bytes()).is_some(),
            [first, second] => memchr::memchr2(first, second, text.as_bytes()).is_some(),
            _ => true,
        }
    }

    /// Each token's id and the bytes that it takes, with the white space that it strips.
    pub fn find<'a>(
        &'a self,
        text: &'a str,
        skip_special: bool,
    ) -> impl Iterator<Item = (u32, Range<usize>)> + 'a {
        let is_word = |c: Option<char>| c.is_some_and(regex_syntax::is_word_character);
        let mut taken = 0;
        self.automaton.find_iter(text).filter_map(move |found| {
            let token = &self.tokens[found.pattern()];
            let Range { mut start, mut end } = found.range();
            let inside_word = || {
                is_word(text[..start].chars().next_back()) || is_word(text[end..].chars().next())
            };
            if (skip_special && token.special) || (token.single_word && inside_word()) {
                return None;
            }
            if token.lstrip {
                start = taken
                    + text
                        .get(taken..start)
                        .map_or(0, |before| before.trim_end().len());
            }
            if token.rstrip {
                end = text.len() - text[end.max(taken)..].trim_start().len();
            }
            taken = end;
            (start < end).then_some((token.id, start..end))
        })
    }
}

/// A stretch of text, or an added token and the bytes that it took.
pub(crate) enum Fragment {
    Text(Range<usize>),
    Token(u32, Range<usize>),
}

/// Cuts `text` at added tokens, and stops when `emit` returns false.
pub(crate) fn split(
    matcher: Option<&Matcher>,
    text: &str,
    skip_special: bool,
    mut emit: impl FnMut(Fragment) -> bool,
) {
    let mut start = 0;
    if let Some(matcher) = matcher.filter(|matcher| matcher.may_match(text)) {
        for (id, range) in matcher.find(text, skip_special) {
            let before = start..range.start;
            start = range.end;
            if !((before.is_empty() || emit(Fragment::Text(before)))
                && emit(Fragment::Token(id, range)))
            {
                return;
            }
        }
    }
    if start < text.len() {
        emit(Fragment::Text(start..text.len()));
    }
}
