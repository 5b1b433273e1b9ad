//! From a word to its pieces.

#[cfg(feature = "subwords")]
pub(super) mod any;
#[cfg(feature = "subwords")]
pub(super) mod bpe;
#[cfg(feature = "other-families")]
pub(super) mod reference;
mod trie;
#[cfg(feature = "subwords")]
pub(super) mod unigram;
pub(super) mod wordpiece;
