//! Files, pipes and streams of any format, as numbered rows of the wanted columns.
//!
//! An input has one or more parts, each read from front to back: a row group of a Parquet file, a stretch
//! of a large text file, or else the whole input. A part's reader finds where pages or records begin, has
//! the pool decode them, and gives the batches in order.

mod ahead;
mod archive;
mod batch;
mod bytes;
mod cells;
mod class_names;
mod columns;
mod corpus;
mod encodings;
mod fields;
mod files;
mod format;
mod formats;
mod input;
mod items;
mod json_values;
mod look_ahead;
mod options;
mod other_runs;
mod pipe;
mod plain_files;
mod raw_rows;
mod reader;
mod reading;
mod scan;
mod stream;
mod survey;
mod table;
mod table_column;
mod template;
mod text;
mod texts;
mod types;
mod untyped;

pub(crate) use self::batch::{InputBatch, Place, Remark};
pub(crate) use self::class_names::FEATURES_KEY;
pub(crate) use self::columns::Wanted;
pub(crate) use self::corpus::{Corpus, CorpusRow, Scanned};
pub(crate) use self::files::{InputSet, Part};
pub(crate) use self::format::format_by_name;
pub(crate) use self::input::{FoundInputs, Inputs};
pub(crate) use self::look_ahead::LookAhead;
pub use self::options::{InputFormat, InputOptions, LineEnds, ListMeaning, OnBadRow};
pub(crate) use self::reader::{Description, PartEstimate};
pub(crate) use self::reading::Reading;
pub(crate) use self::scan::{MappedBatches, Scan};
pub use self::stream::{RowStream, STORED_NUMBERS_PREFIX};
pub(crate) use self::survey::{Surveyed, survey, warnings};
pub use self::table::{FileTable, TableFiles, TablePartition};
pub use self::table_column::TableColumn;
pub(crate) use self::text::{count_lines, quoted};
pub(crate) use self::texts::only_nulls;
pub(crate) use self::types::settle_type;
