//! The kernels by name, each with its options and their defaults, for SQL and Python alike.

use std::sync::Arc;

use arrow_array::ArrayRef;

use super::batch::Input;
use super::encode::{count, encode, ids};
use super::strings::{decode, id_to_token, token_to_id, tokenize, words};
use super::windows::windows;
use crate::error::Result;
use crate::options::{EncodeOptions, choice};
use crate::tokenizer::Tokenizer;

const SPECIAL_TOKENS: &[&str] = &["add_special_tokens", "split_special_tokens"];
const LENGTH: &[&str] = &[
    "context_size",
    "max_length",
    "truncation",
    "truncation_side",
    "whole_words",
    "padding",
    "padding_side",
    "pad_to_multiple_of",
];
/// The names of the extra columns. SQL has no use for the last two.
pub const EXTRA_COLUMNS: [&str; 8] = [
    "offset_mapping",
    "word_ids",
    "sequence_ids",
    "special_tokens_mask",
    "position_ids",
    "length",
    "source_file",
    "source_row",
];
const EXTRAS: &[&str] = EXTRA_COLUMNS.split_at(6).0;

choice! {
    /// A function from Arrow arrays to an Arrow array.
    pub enum Kernel for "a kernel" {
        /// [`encode`]
        Encode = "encode",
        /// [`ids`]
        Ids = "ids",
        /// [`count`]
        Count = "count",
        /// [`tokenize`]
        Tokenize = "tokenize",
        /// [`words`]
        Words = "words",
        /// [`windows`]
        Windows = "windows",
        /// [`decode`]
        Decode = "decode",
        /// [`token_to_id`]
        TokenToId = "token_to_id",
        /// [`id_to_token`]
        IdToToken = "id_to_token",
    }
}

impl Kernel {
    /// The names of the options that shape its result.
    pub fn options(self) -> Vec<&'static str> {
        match self {
            Self::Encode => [LENGTH, SPECIAL_TOKENS, EXTRAS].concat(),
            Self::Ids => [LENGTH, SPECIAL_TOKENS].concat(),
            Self::Windows => [&["overlap"], LENGTH, SPECIAL_TOKENS, EXTRAS].concat(),
            Self::Count | Self::Tokenize | Self::Words => SPECIAL_TOKENS.into(),
            Self::Decode => vec!["skip_special_tokens"],
            Self::TokenToId | Self::IdToToken => Vec::new(),
        }
    }

    /// Whether an option or an extra column would be ignored, where a caller would expect an effect.
    pub fn refuses(self, name: &str) -> bool {
        match self {
            Self::Count | Self::Tokenize | Self::Words => !SPECIAL_TOKENS.contains(&name),
            Self::Ids => EXTRA_COLUMNS.contains(&name),
            Self::Decode | Self::TokenToId | Self::IdToToken => !self.options().contains(&name),
            Self::Encode | Self::Windows => false,
        }
    }

    /// Its options in a call that sets none.
    pub fn defaults(self) -> EncodeOptions {
        match self {
            Self::Count | Self::Tokenize | Self::Words => EncodeOptions::text_only(),
            _ => EncodeOptions::new(),
        }
    }

    /// A kernel of one argument takes it as the input's text.
    pub fn run(
        self,
        tokenizer: &Tokenizer,
        input: Input,
        options: &EncodeOptions,
        skip_special_tokens: bool,
    ) -> Result<ArrayRef> {
        Ok(match self {
            Self::Encode => Arc::new(encode(tokenizer, input, options)?),
            Self::Ids => Arc::new(ids(tokenizer, input, options)?),
            Self::Count => Arc::new(count(tokenizer, input, options)?),
            Self::Tokenize => Arc::new(tokenize(tokenizer, input, options)?),
            Self::Words => Arc::new(words(tokenizer, input.text, options)?),
            Self::Windows => Arc::new(windows(tokenizer, input, options)?),
            Self::Decode => Arc::new(decode(tokenizer, input.text, skip_special_tokens)?),
            Self::TokenToId => token_to_id(tokenizer, input.text)?,
            Self::IdToToken => id_to_token(tokenizer, input.text)?,
        })
    }
}
