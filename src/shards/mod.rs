//! The stored format: Parquet shards and their manifest. `docs/formats.md` specifies it.

pub(crate) mod folder;
pub(crate) mod hybrid;
pub(crate) mod manifest;
pub(crate) mod pages;
pub(crate) mod parquet_file;
pub(crate) mod run;
pub(crate) mod writer;

pub use self::manifest::Totals;
pub use self::run::{Problem, Run};
use crate::error::{Error, Result};
use crate::tokenizer::choice::choice;

choice! {
    /// The codec of a shard's pages.
    #[derive(Default)]
    pub enum Compression for "compression" {
        /// Quick to write and to read. It shrinks padding and masks, and leaves the packed ids as they are.
        #[default]
        Snappy = "snappy",
        /// Smaller, and slower to write.
        Zstd = "zstd",
        /// None at all.
        None = "none",
    }
}

impl Compression {
    fn codec(self) -> parquet::basic::Compression {
        match self {
            Self::Snappy => parquet::basic::Compression::SNAPPY,
            Self::Zstd => parquet::basic::Compression::ZSTD(Default::default()),
            Self::None => parquet::basic::Compression::UNCOMPRESSED,
        }
    }

    fn compress(self, page: Vec<u8>) -> Result<Vec<u8>> {
        match self {
            Self::Snappy => snap::raw::Encoder::new()
                .compress_vec(&page)
                .map_err(Error::data),
            Self::Zstd => Ok(zstd::bulk::compress(&page, 1)?),
            Self::None => Ok(page),
        }
    }
}
