//! Tables from the raw bytes of a span to its tokens, and the loop that takes a text through them.

mod entry;
mod keys;
mod lines;
mod lookup;
mod probe;
mod stage;
mod table;

pub(super) use self::lines::USUAL_LINES;
pub(super) use self::lookup::{SpanCache, SpanEncoder};
pub(super) use self::table::Table;
