//! The stored format: Parquet shards and their manifest. `docs/formats.md` specifies it.

pub(crate) mod assembly;
mod best_fit;
pub(crate) mod checks;
pub(crate) mod chunk;
mod compression;
pub(crate) mod cutter;
pub(crate) mod folder;
pub(crate) mod format;
pub(crate) mod hybrid;
pub(crate) mod manifest;
pub(crate) mod output;
pub(crate) mod packer;
pub(crate) mod pages;
pub(crate) mod reads;
pub(crate) mod run;
pub(crate) mod seal;
#[cfg(feature = "runner")]
pub(crate) mod sink;

pub use self::compression::Compression;
pub use self::manifest::Totals;
pub use self::run::{Problem, Run};
