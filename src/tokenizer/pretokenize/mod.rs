//! From text to words, and to spans: stretches whose ids do not depend on the text around them.
//!
//! A scanner finds the spans of a window with bit masks. It may leave several words in one span, since a
//! span that the cache lacks is split by the plain rules.

pub(super) mod bert;
#[cfg(feature = "subwords")]
pub(super) mod byte_level;
#[cfg(feature = "subwords")]
pub(super) mod cuts;
#[cfg(feature = "subwords")]
pub(super) mod metaspace;
#[cfg(feature = "subwords")]
pub(super) mod seams;
#[cfg(feature = "subwords")]
pub(super) mod sequence;
pub(super) mod simd;
pub(super) mod spans;
