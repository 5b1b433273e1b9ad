//! Options, with the one name that each has in Rust, on the command line, in SQL and in Python.
//!
//! Each is one entry in a table of [`options!`], beside the code that it steers.

mod choice;
mod encode;
mod spec;
mod table;
mod value;

pub(crate) use self::choice::choice;
pub(crate) use self::encode::RowDefaults;
pub use self::encode::{EncodeOptions, Extra, OffsetUnit, Padding, Side, Truncation};
pub(crate) use self::spec::{Decides, Flag, Reach, Spec};
pub(crate) use self::table::options;
#[cfg(feature = "shards")]
pub(crate) use self::value::parse_size;
pub(crate) use self::value::{Field, Form, Value, add_once, parse_list, unknown_option};
