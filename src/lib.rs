//! A fast tokenizer for BERT and the encoders after it, native to Apache Arrow, whose ids equal Hugging Face's.
//!
//! | To | Use | Cargo feature |
//! |---|---|---|
//! | Encode one text | [`Tokenizer`], [`EncodeOptions`] | none |
//! | Encode Arrow arrays | [`kernels`] | none |
//! | Load a tokenizer by hub id, or from a store | [`Tokenizer::load`] | `hub`, `storage` |
//! | Run BPE, Unigram and other `tokenizer.json` files | [`Tokenizer::load`] | `other-families` |
//! | Turn files into training shards | `runner` | `runner` |
//! | Check shards, and read them as batches | `shards`, `loader` | `shards` |
//! | Train or compare vocabularies | `train`, `compare` | `runner` |
//!
//! All features are on by default.

// The layers share helpers that a build without the upper layers does not call.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "shards")]
mod column_types;
#[cfg(feature = "runner")]
pub mod compare;
mod digest;
mod error;
#[cfg(feature = "hub")]
mod hub;
#[cfg(feature = "runner")]
mod inspection;
#[doc(hidden)]
pub mod internal;
pub mod kernels;
#[cfg(feature = "shards")]
mod label_names;
#[cfg(feature = "shards")]
pub mod loader;
mod options;
#[cfg(feature = "shards")]
mod parquet_io;
#[cfg(feature = "runner")]
mod pipeline;
mod pretrained;
#[cfg(feature = "shards")]
mod run;
#[cfg(feature = "runner")]
pub mod runner;
#[cfg(any(feature = "hub", feature = "storage"))]
mod runtime;
#[cfg(feature = "shards")]
pub mod shards;
#[cfg(feature = "runner")]
mod source;
#[cfg(feature = "shards")]
mod splits;
#[cfg(feature = "storage")]
mod stages;
#[cfg(feature = "storage")]
mod storage;
mod terminal;
mod tokenizer;
#[cfg(feature = "runner")]
pub mod train;

pub use self::error::{Error, ErrorKind, Result};
pub use self::options::{EncodeOptions, Extra, OffsetUnit, Padding, Side, Truncation};
#[cfg(feature = "storage")]
pub use self::storage::Stores;
pub use self::tokenizer::{Encoding, TextInput, TokenKind, Tokenizer, TokenizerBuilder};
