//! Options, with the one name that each has in Rust, on the command line, in SQL and in Python.

mod choice;
mod encode;

pub(crate) use self::choice::{choice, parse_bool, parse_count, parse_list, unknown_option};
pub(crate) use self::encode::RowDefaults;
pub use self::encode::{EncodeOptions, Extra, OffsetUnit, Padding, Side, Truncation};
