//! Reading any Parquet file: its footer, and then the chosen columns of one row group at a time.

mod decoder;
mod file;
mod many_groups;

pub(crate) use self::decoder::{RowGroupDecoder, decoding, page_reader};
pub(crate) use self::file::ParquetFile;
