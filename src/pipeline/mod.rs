//! The one kind of concurrency on a row's way: a parallel map whose results keep their order.
//! Tokio waits for I/O, and rayon computes.

#[cfg(feature = "runner")]
mod ordered;
#[cfg(feature = "runner")]
mod progress;
pub(crate) mod stages;
#[cfg(feature = "runner")]
mod workers;

#[cfg(feature = "runner")]
pub(crate) use self::{
    ordered::{Consumer, Producer, ordered_map},
    workers::{Computation, Pool},
};
#[cfg(feature = "runner")]
pub use self::{progress::Progress, workers::Workers};
