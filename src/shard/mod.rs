//! The bytes of one shard. `docs/formats.md` specifies it.

pub(crate) mod assembly;
pub(crate) mod batch;
mod best_fit;
pub(crate) mod checks;
mod compression;
pub(crate) mod cutter;
pub(crate) mod entry;
pub(crate) mod format;
pub(crate) mod hybrid;
pub(crate) mod packer;
pub(crate) mod pages;

pub use self::compression::Compression;
pub use self::entry::Totals;
