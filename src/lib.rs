//! A fast tokenizer for BERT and the encoders after it, native to Apache Arrow, whose ids equal Hugging Face's.
//!
//! | To | Use | Cargo feature |
//! |---|---|---|
//! | Encode a text, or a batch for a model | [`Tokenizer`], [`EncodeOptions`] | none |
//! | Encode Arrow arrays | [`kernels`] | none |
//! | Load a tokenizer by hub id, or from a store | [`Tokenizer::load`] | `hub`, `storage` |
//! | Run tokenizers other than BERT's | [`Tokenizer::load`] | `subwords` |
//! | Run the rare steps that our own code lacks, or train BPE and Unigram | [`Tokenizer::load`] | `other-families` |
//! | Turn files into training shards | `runner` | `runner` |
//! | Check shards, and read them as batches | `shards`, `loader` | `shards` |
//! | Train or compare vocabularies | `train`, `compare` | `runner` |
//! | Offer all this behind another interface | [`frontend`] | none |
//!
//! All features are on by default.

// The layers share helpers that a build without the upper layers does not call.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "runner")]
pub mod compare;
mod error;
#[cfg(feature = "cli")]
mod export;
pub mod frontend;
#[cfg(feature = "runner")]
mod inspection;
pub mod kernels;
#[cfg(feature = "shards")]
pub mod loader;
mod options;
#[cfg(feature = "shards")]
mod parquet_io;
#[cfg(feature = "storage")]
mod pipeline;
mod pretrained;
#[cfg(feature = "shards")]
mod run;
#[cfg(feature = "runner")]
pub mod runner;
#[cfg(feature = "shards")]
mod shard;
#[cfg(feature = "runner")]
mod source;
#[cfg(feature = "storage")]
mod storage;
mod terminal;
mod tokenizer;
#[cfg(feature = "runner")]
pub mod train;

/// Finished runs: Parquet shards and their manifest. `docs/formats.md` specifies them.
#[cfg(feature = "shards")]
pub mod shards {
    pub use crate::run::{Problem, Run, Verification};
    pub use crate::shard::{Compression, Totals};
}

// In the versions that the API takes.
pub use {arrow_array, arrow_buffer, arrow_schema};

pub use self::error::{Error, ErrorKind, Result};
pub use self::options::{EncodeOptions, Extra, OffsetUnit, Padding, Side, Truncation};
#[cfg(feature = "storage")]
pub use self::storage::Stores;
pub use self::tokenizer::{
    Encoding, ModelInputs, Offsets, TextInput, TokenKind, Tokenizer, TokenizerBuilder,
};
