//! Options, with the one name that each has in Rust, on the command line, in SQL and in Python.

mod choice;
mod encode;

#[cfg(feature = "runner")]
pub(crate) use self::choice::parse_list;
pub(crate) use self::choice::{choice, parse_bool, parse_count, unknown_option};
pub(crate) use self::encode::RowDefaults;
pub use self::encode::{EncodeOptions, Extra, OffsetUnit, Padding, Side, Truncation};
