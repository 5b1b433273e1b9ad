//! Tables from the raw bytes of a span to its tokens, and the loop that takes a text through them.

mod budget;
mod counts;
mod entry;
mod keys;
mod lines;
mod lookup;
mod misses;
mod probe;
mod shelf;
mod stage;
mod table;

pub use self::counts::Fate;
pub(super) use self::lines::Growth;
pub(super) use self::lookup::{Span, SpanCache, SpanEncoder};
pub(super) use self::table::Table;
