//! Normalizers.

#[cfg(feature = "subwords")]
pub(super) mod aligned;
pub(crate) mod bert;
#[cfg(feature = "subwords")]
mod precompiled;
pub(super) mod quick_bert;
#[cfg(feature = "subwords")]
mod replacements;
#[cfg(feature = "subwords")]
pub(super) mod steps;

/// Our own key of a `Precompiled` step: it is applied as SentencePiece applies it, and not as the reference does.
pub(super) const LONGEST_MATCH: &str = "wordpiece_arrow_longest_match";
