//! Normalizers.

#[cfg(feature = "other-families")]
pub(super) mod aligned;
pub(crate) mod bert;
#[cfg(feature = "other-families")]
mod precompiled;
pub(super) mod quick_bert;
#[cfg(feature = "other-families")]
pub(super) mod steps;
