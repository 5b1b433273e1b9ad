//! The one kind of concurrency on a row's way: a parallel map whose results keep their order.
//! Tokio waits for I/O, and rayon computes.

mod ordered;
mod progress;
mod workers;

pub(crate) use self::ordered::{Consumer, Producer, ordered_map};
pub use self::progress::Progress;
pub use self::workers::Workers;
pub(crate) use self::workers::{Job, Pool};
