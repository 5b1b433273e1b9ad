//! The kernels by name, each with its options and their defaults, for SQL and Python alike.

use std::sync::Arc;

use arrow_array::ArrayRef;

use super::batch::Input;
use super::encode::{count, encode, ids};
use super::strings::{decode, id_to_token, token_to_id, tokenize, words};
use super::windows::windows;
use crate::error::Result;
use crate::options::{EncodeOptions, Extra, Form, Reach, choice};
use crate::tokenizer::Tokenizer;

/// The names of the extra columns.
pub const EXTRA_COLUMNS: &[&str] = Extra::WORDS;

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
    /// The names of the options that shape its result. Each extra column is an option of its own.
    pub fn options(self) -> Vec<&'static str> {
        let reach = match self {
            Self::Count | Self::Tokenize | Self::Words => Reach::Tokens,
            Self::Ids => Reach::Ids,
            Self::Encode => Reach::Encode,
            Self::Windows => Reach::Windows,
            Self::Decode => return vec!["skip_special_tokens"],
            Self::TokenToId | Self::IdToToken => return Vec::new(),
        };
        let mut names = Vec::new();
        for spec in EncodeOptions::SPECS
            .iter()
            .filter(|spec| spec.reach <= reach)
        {
            match spec.form {
                Form::Choices(columns) => names.extend(columns),
                _ => names.extend(spec.names()),
            }
        }
        // A query's rows have no place in a file, and its windows always say where they lie.
        let of_jobs = [Extra::SourceFile, Extra::SourceRow]
            .into_iter()
            .chain(Extra::OF_WINDOWS);
        names.retain(|name| of_jobs.clone().all(|extra| extra.name() != *name));
        names
    }

    /// Whether an option or an extra column would be ignored, where a caller would expect an effect.
    pub fn refuses(self, name: &str) -> bool {
        match self {
            Self::Ids => EXTRA_COLUMNS.contains(&name),
            Self::Encode | Self::Windows => false,
            _ => !self.options().contains(&name),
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
