//! Input files of any format, as numbered rows of the wanted columns.
//!
//! A file has one or more parts, each read from front to back: a row group of a Parquet file, a whole
//! text file, or a stretch of a large one. A part's reader finds where pages or records begin, has the
//! pool decode them, and gives the batches in order.

mod batch;
mod columns;
mod files;
mod format;
mod map;
mod options;
mod parquet;
mod reader;
mod scan;
mod text;

pub(crate) use self::batch::{InputBatch, Place};
pub(crate) use self::columns::Wanted;
pub(crate) use self::files::{Part, Source};
pub(crate) use self::map::MappedBatches;
#[cfg(feature = "cli")]
pub(crate) use self::options::parse_delimiter;
pub use self::options::{InputFormat, InputOptions, OnBadRow};
pub(crate) use self::reader::{Description, PartEstimate, warnings};
pub(crate) use self::scan::{Corpus, CorpusRow, Scanned};
pub(crate) use self::text::settle_type;
