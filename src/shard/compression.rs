//! The codecs of a shard's pages.

use crate::error::{Error, Result};
use crate::options::choice;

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
    pub(super) fn codec(self) -> parquet::basic::Compression {
        match self {
            Self::Snappy => parquet::basic::Compression::SNAPPY,
            Self::Zstd => parquet::basic::Compression::ZSTD(Default::default()),
            Self::None => parquet::basic::Compression::UNCOMPRESSED,
        }
    }

    pub(super) fn compress(self, page: Vec<u8>) -> Result<Vec<u8>> {
        match self {
            Self::Snappy => snap::raw::Encoder::new()
                .compress_vec(&page)
                .map_err(Error::data),
            Self::Zstd => Ok(zstd::bulk::compress(&page, 1)?),
            Self::None => Ok(page),
        }
    }
}
