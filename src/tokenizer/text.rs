//! One text of a row, as it comes to the encoder.

use super::joined::TextTokens;
use crate::error::Error;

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

impl<'a> Text<'a> {
    /// `None` for words that are already split.
    pub fn plain(self) -> Option<&'a str> {
        match self {
            Self::Plain(text) | Self::Tokenized(text, _) => Some(text),
            Self::Words(_) => None,
        }
    }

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
