//! Added tokens: strings that are cut out of the text before it is split into words.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::{
    AhoCorasick, AhoCorasickKind, Anchored, Input, Match, MatchKind, StartKind, packed,
};
use serde::{Deserialize, Serialize};

use super::joined::{Joined, JoinedTokens};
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

    /// It is matched as written, and is not special.
    pub fn verbatim(content: &str) -> Self {
        Self {
            content: content.into(),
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

/// Up to this many bytes of tokens, the fastest kind of automaton is small.
const MOST_DFA_BYTES: usize = 4 << 10;

/// Finds where an added token may start, faster than the automaton would.
struct Prefilter {
    /// Nearly all prose lacks `[` and `<`.
    first_bytes: Option<[u8; 2]>,
    /// The tokens, or else their first few bytes, of which even a hundred have few.
    starts: Option<packed::Searcher>,
}

impl Prefilter {
    fn new(patterns: &[String]) -> Option<Self> {
        let prefixes = |length: usize| {
            let starts = patterns.iter().map(|pattern| &pattern.as_bytes()[..length]);
            Vec::from_iter(BTreeSet::from_iter(starts))
        };
        let first_bytes = match prefixes(1).concat()[..] {
            [only] => Some([only, only]),
            [one, other] => Some([one, other]),
            _ => None,
        };
        let first_bytes = first_bytes.filter(|bytes| bytes.iter().all(u8::is_ascii_punctuation));
        let shortest = patterns.iter().map(String::len).fold(4, usize::min);
        let starts = match patterns.len() {
            ..=8 => packed::Searcher::new(patterns),
            _ => packed::Searcher::new(prefixes(shortest)),
        };
        (first_bytes.is_some() || starts.is_some()).then_some(Self {
            first_bytes,
            starts,
        })
    }

    #[inline]
    fn find(&self, text: &[u8]) -> Option<usize> {
        let skipped = match self.first_bytes {
            Some([one, other]) => memchr::memchr2(one, other, text)?,
            None => 0,
        };
        match &self.starts {
            Some(starts) => Some(skipped + starts.find(&text[skipped..])?.start()),
            None => Some(skipped),
        }
    }
}

/// Finds one set of added tokens, leftmost and longest first.
pub(crate) struct Matcher {
    automaton: AhoCorasick,
    tokens: Vec<AddedToken>,
    prefilter: Option<Prefilter>,
}

impl Matcher {
    /// For the tokens that are matched as written.
    pub fn of_raw(added: &[AddedToken]) -> Result<Option<Self>> {
        let tokens = added.iter().filter(|token| !token.normalized);
        Self::new(tokens.map(|token| (token.clone(), token.content.clone())))
    }

    /// For those that are matched in normalized text.
    pub fn of_normalized(
        added: &[AddedToken],
        mut normalize: impl FnMut(&str) -> String,
    ) -> Result<Option<Self>> {
        let tokens = added.iter().filter(|token| token.normalized);
        Self::new(tokens.map(|token| (token.clone(), normalize(&token.content))))
    }

    /// Takes each token with the string to look for. Gives `None` when there is nothing to find.
    fn new(entries: impl Iterator<Item = (AddedToken, String)>) -> Result<Option<Self>> {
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
        let prefilter = Prefilter::new(&patterns);
        let is_small = patterns.iter().map(String::len).sum::<usize>() <= MOST_DFA_BYTES;
        let automaton = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(is_small.then_some(AhoCorasickKind::DFA))
            .prefilter(prefilter.is_none())
            .start_kind(if prefilter.is_some() {
                StartKind::Anchored
            } else {
                StartKind::Unanchored
            })
            .build(&patterns);
        Ok(Some(Self {
            automaton: automaton.map_err(Error::tokenizer)?,
            tokens,
            prefilter,
        }))
    }

    #[inline]
    fn next_match(&self, text: &str, mut from: usize) -> Option<Match> {
        let Some(prefilter) = &self.prefilter else {
            return self.automaton.find(Input::new(text).range(from..));
        };
        loop {
            from += prefilter.find(&text.as_bytes()[from..])?;
            if let Some(found) = self
                .automaton
                .find(Input::new(text).range(from..).anchored(Anchored::Yes))
            {
                return Some(found);
            }
            from += 1;
        }
    }

    fn matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Match> + 'a {
        std::iter::successors(self.next_match(text, 0), |last| {
            self.next_match(text, last.end())
        })
    }

    /// Whether `text` may hold a token.
    pub fn may_occur(&self, text: &str) -> bool {
        self.next_match(text, 0).is_some()
    }

    /// Marks the texts that may hold a token.
    pub fn leave_out(&self, texts: &Joined, out: &mut JoinedTokens) {
        for found in self.matches(&texts.text) {
            out.is_left_out[texts.touched_by(found.range())].fill(true);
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
        self.matches(text).filter_map(move |found| {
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
    if let Some(matcher) = matcher {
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
