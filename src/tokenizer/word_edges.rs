//! Where words start in a row of ids, as far as the spelling of the tokens shows it.

use super::{TokenKind, Tokenizer};

/// What stands at one end of a token.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "subwords"), expect(dead_code))]
enum Edge {
    /// A word starts or ends here.
    Boundary,
    /// The token is in one word with its neighbour, unless that has a boundary there.
    Open,
    Letter,
    Number,
    Symbol,
    White,
}

#[derive(Clone, Copy)]
struct Edges {
    first: Edge,
    last: Edge,
}

impl Edges {
    const WHOLE_WORD: Self = Self {
        first: Edge::Boundary,
        last: Edge::Boundary,
    };

    fn open_ended(starts_word: bool) -> Self {
        Self {
            first: if starts_word {
                Edge::Boundary
            } else {
                Edge::Open
            },
            last: Edge::Open,
        }
    }
}

/// By id.
pub(crate) struct WordEdges(Vec<Edges>);

impl WordEdges {
    /// `None` if the tokens carry no mark of where words start.
    pub fn of(tokenizer: &Tokenizer) -> Option<Self> {
        if tokenizer.continuation_prefix().is_some() {
            let edges =
                |id| Edges::open_ended(tokenizer.token_kind(id) != Some(TokenKind::Continuation));
            return Some(Self(
                (0..tokenizer.vocab_size() as u32).map(edges).collect(),
            ));
        }
        let edges_of = subwords::marking(tokenizer)?;
        let mut edges = vec![Edges::WHOLE_WORD; tokenizer.vocab_size()];
        for (id, token) in tokenizer.vocab() {
            if tokenizer.added_token(id).is_none() {
                edges[id as usize] = edges_of(token);
            }
        }
        Some(Self(edges))
    }

    /// Both ids must be in the vocabulary.
    pub fn are_one_word(&self, left: usize, right: usize) -> bool {
        match (self.0[left].last, self.0[right].first) {
            (Edge::Boundary, _) | (_, Edge::Boundary) => false,
            (Edge::Open, _) | (_, Edge::Open) => true,
            (last, first) => last == first,
        }
    }
}

type Marking = Box<dyn Fn(&str) -> Edges>;

#[cfg(not(feature = "subwords"))]
mod subwords {
    pub(super) fn marking(_: &super::Tokenizer) -> Option<super::Marking> {
        None
    }
}

#[cfg(feature = "subwords")]
mod subwords {
    use std::collections::HashMap;

    use serde::Deserialize;

    use super::{Edge, Edges, Marking, Tokenizer};
    use crate::tokenizer::models::bpe::bytes::alphabet;

    const SPACE_MARKER: char = '▁';

    #[derive(Deserialize)]
    struct Model {
        #[serde(rename = "type")]
        algorithm: Option<String>,
        continuing_subword_prefix: Option<String>,
        end_of_word_suffix: Option<String>,
    }

    pub(super) fn marking(tokenizer: &Tokenizer) -> Option<Marking> {
        let sections = tokenizer.0.engine.sections()?;
        let model: Model = serde_json::from_str(&sections.model).ok()?;
        let given = |mark: Option<String>| mark.filter(|mark| !mark.is_empty());
        Some(
            if let Some(prefix) = given(model.continuing_subword_prefix) {
                Box::new(move |token| Edges::open_ended(!token.starts_with(&prefix)))
            } else if let Some(suffix) = given(model.end_of_word_suffix) {
                Box::new(move |token| Edges {
                    first: Edge::Open,
                    last: if token.ends_with(&suffix) {
                        Edge::Boundary
                    } else {
                        Edge::Open
                    },
                })
            } else if model.algorithm.as_deref() == Some("WordLevel") {
                Box::new(|_| Edges::WHOLE_WORD)
            } else if sections.pre_tokenizer.contains("\"ByteLevel\"") {
                let bytes: HashMap<char, u8> = alphabet().into_iter().zip(0..=u8::MAX).collect();
                Box::new(move |token| {
                    of_bytes(&Vec::from_iter(
                        token.chars().filter_map(|c| bytes.get(&c).copied()),
                    ))
                })
            } else if tokenizer
                .vocab()
                .any(|(_, token)| token.starts_with(SPACE_MARKER))
            {
                Box::new(|token| Edges::open_ended(token.starts_with(SPACE_MARKER)))
            } else {
                return None;
            },
        )
    }

    /// A byte-level word is a run of letters, of digits, of symbols or of white space, perhaps after a space.
    fn of_bytes(bytes: &[u8]) -> Edges {
        let class = |c: Option<char>| match c {
            // Most characters that a vocabulary has only in pieces are letters.
            None | Some(char::REPLACEMENT_CHARACTER) => Edge::Letter,
            Some(c) if c.is_numeric() => Edge::Number,
            Some(c) if c.is_alphabetic() => Edge::Letter,
            Some(c) if c.is_whitespace() => Edge::White,
            Some(_) => Edge::Symbol,
        };
        let text = String::from_utf8_lossy(bytes);
        let first = match bytes {
            [b' ', ..] => Edge::Boundary,
            // The rest of a character.
            [0x80..0xC0, ..] => Edge::Open,
            _ => class(text.chars().next()),
        };
        let last = match bytes {
            [b' '] => Edge::Open,
            _ => class(text.chars().next_back()),
        };
        Edges { first, last }
    }
}
