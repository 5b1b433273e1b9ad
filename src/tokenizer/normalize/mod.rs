//! Normalizers.

#[cfg(feature = "subwords")]
pub(super) mod aligned;
pub(crate) mod bert;
#[cfg(feature = "subwords")]
mod precompiled;
pub(super) mod quick_bert;
#[cfg(feature = "subwords")]
pub(super) mod steps;
