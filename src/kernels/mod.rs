//! Arrow arrays in, Arrow arrays out. Each kernel but [`encode_parallel`] runs on the calling thread.
//!
//! ```
//! use arrow_array::{Array, StringArray};
//! use wordpiece_arrow::{EncodeOptions, Tokenizer, kernels};
//!
//! let texts = StringArray::from(vec![Some("A red fox"), None]);
//! let encoded = kernels::encode(&Tokenizer::default(), &texts, &EncodeOptions::new())?;
//! assert_eq!(encoded.column_names(), ["input_ids", "attention_mask", "token_type_ids"]);
//! assert!(encoded.is_null(1));
//! # Ok::<(), wordpiece_arrow::Error>(())
//! ```

pub(crate) mod batch;
pub(crate) mod catalog;
#[cfg(feature = "shards")]
pub(crate) mod column_types;
pub(crate) mod columns;
pub(crate) mod encode;
mod lookahead;
pub(crate) mod parallel;
mod strings;
pub(crate) mod text;
pub(crate) mod windows;

pub use self::batch::Input;
pub use self::encode::{count, encode, ids};
pub use self::parallel::encode_parallel;
pub use self::strings::{decode, id_to_token, token_to_id, tokenize, vocab, words};
pub use self::windows::windows;
