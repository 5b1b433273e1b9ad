//! From a model's files to a tokenizer, and back.
//!
//! The vocabulary file gives a draft. The side files then change it as they do in transformers'
//! `AutoTokenizer`, and the caller's settings change it last.

mod builder;
mod casing;
mod classes;
mod config;
mod context;
mod draft;
pub(super) mod fingerprint;
mod json;
pub(crate) mod names;
mod obey;
mod positions;
mod rebuild;
mod save;
pub(super) mod sections;
#[cfg(feature = "subwords")]
mod sentencepiece;
mod spaces;
pub(super) mod steps;
mod vocab_files;

pub use self::builder::TokenizerBuilder;
pub(crate) use self::casing::Casing;
pub(crate) use self::config::{Config, parse_side_file};
pub(crate) use self::context::Context;
pub(super) use self::save::Extras;
pub(crate) use self::vocab_files::CONVERSION;

/// The files that hold a tokenizer's vocabulary.
#[derive(Clone, Copy)]
pub(crate) enum VocabularyFiles<'a> {
    TokenizerJson(&'a str),
    /// The `vocab.txt` of BERT or ESM.
    Lines(&'a str),
    /// `vocab.json` and `merges.txt` of a BPE model.
    Merges {
        vocab: &'a str,
        merges: &'a str,
    },
    SentencePiece(&'a [u8]),
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}
