//! Input files of any format, as batches of the wanted columns.
//!
//! A file has one or more parts, each read from front to back: a Parquet file's row groups, or a
//! whole text file.

pub(crate) mod cells;
pub(crate) mod columns;
mod delimited;
mod header;
mod lines;
pub(crate) mod options;
mod parquet;
mod records;
pub(crate) mod sources;
mod stream;

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use bytes::Bytes;

use self::columns::Wanted;
use self::delimited::DelimitedReader;
use self::lines::LineReader;
use self::options::{InputFormat, InputOptions};
use self::parquet::ParquetInput;
use self::stream::TextStream;
use crate::error::{Error, InFile, Result};
use crate::shards::parquet_file::ParquetFile;
use crate::storage::{Location, Stat};

/// About how much text a batch holds.
const BATCH_BYTES: usize = 1 << 20;
/// Compressed text is about this many times smaller.
const COMPRESSION_GUESS: u64 = 4;

pub(crate) struct Batch {
    /// One for each wanted column.
    pub columns: Vec<ArrayRef>,
    /// Each row's index in its file.
    pub numbers: Vec<u64>,
    /// Each row's first line. Empty for Parquet.
    pub lines: Vec<u64>,
    /// The rows that could not be read, in order. They are not in `columns`.
    pub bad: Vec<Error>,
    /// How much of the part has been read.
    pub fraction: f64,
}

impl Batch {
    /// Makes an error about a row of the batch name the row of the file.
    pub fn locate(&self, error: Error, row: usize) -> Error {
        self.lines
            .get(row)
            .into_iter()
            .fold(error.at_row(self.numbers[row]), |error, &line| {
                error.at_line(line)
            })
    }
}

/// What is left of reading a batch, and can be done on any thread.
pub(crate) type Unparsed = Box<dyn FnOnce() -> Result<Batch> + Send>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct PartEstimate {
    pub bytes: u64,
    /// 0 where it is not known.
    pub rows: u64,
}

pub(crate) trait PartReader: Send {
    fn next(&mut self) -> Result<Option<Unparsed>>;
}

/// What planning needs to know about a file.
#[derive(Clone)]
pub(crate) struct Description {
    /// Changes when the content does.
    pub identity: String,
    pub parts: Vec<PartEstimate>,
    /// The plain type of each wanted column.
    pub types: Vec<DataType>,
    pub warning: Option<String>,
    /// The columns that a JSON file does not show, each with the error if no other file does.
    pub unseen: Vec<(String, Error)>,
}

pub(crate) enum InputFile {
    Parquet(Arc<ParquetInput>),
    Text(Box<dyn PartReader>, Description),
}

fn format_by_name(name: &str) -> Option<InputFormat> {
    let name = name.to_ascii_lowercase();
    let extension = name
        .rsplit('.')
        .take(name.matches('.').count())
        .find(|part| !matches!(*part, "gz" | "gzip" | "zst" | "zstd"))?;
    match extension {
        "parquet" | "parq" | "pq" => Some(InputFormat::Parquet),
        "jsonl" | "ndjson" | "json" => Some(InputFormat::Jsonl),
        "csv" => Some(InputFormat::Csv),
        "tsv" | "tab" => Some(InputFormat::Tsv),
        "txt" | "text" => Some(InputFormat::Text),
        _ => None,
    }
}

impl InputFile {
    /// Opens the version of the file that `stat` describes.
    pub fn open(
        file: &Location,
        stat: &Stat,
        options: &InputOptions,
        wanted: &[Wanted],
    ) -> Result<Self> {
        let open = || {
            let format = options.input_format.or_else(|| format_by_name(file.name()));
            let head = if format == Some(InputFormat::Parquet) {
                Bytes::new()
            } else {
                file.read(0..stat.size.min(BATCH_BYTES as u64), stat)?
            };
            let format = match format {
                _ if options.input_format.is_none() && head.starts_with(b"PAR1\x15") => {
                    InputFormat::Parquet
                }
                Some(format) => format,
                None if head.starts_with(b"PAR1") => InputFormat::Parquet,
                None if head.is_empty() => InputFormat::Csv,
                None if head.starts_with(b"{") => InputFormat::Jsonl,
                None => {
                    return Err(Error::data(
                        "the name does not say the file's format; pass --input-format, or leave the file out with a glob",
                    ));
                }
            };
            if format == InputFormat::Parquet {
                return Ok(Self::Parquet(Arc::new(ParquetInput::new(
                    ParquetFile::open(file, stat)?,
                    wanted,
                )?)));
            }
            let stream = TextStream::open(file, stat, head, options.text_encoding()?)?;
            let parts = vec![PartEstimate {
                bytes: stat.size
                    * if stream.is_compressed {
                        COMPRESSION_GUESS
                    } else {
                        1
                    },
                rows: 0,
            }];
            let describe = |types: &[DataType], warning, unseen| Description {
                identity: stat.version.clone(),
                parts,
                types: types.to_vec(),
                warning,
                unseen,
            };
            if matches!(format, InputFormat::Csv | InputFormat::Tsv) {
                let reader = DelimitedReader::open(file, stream, format, options, wanted)?;
                let warning = format!(
                    "{file}: {} line(s) above the header were taken for a title",
                    reader.title_lines
                );
                let description = describe(
                    &reader.inferred,
                    (reader.title_lines > 0).then_some(warning),
                    Vec::new(),
                );
                return Ok(Self::Text(Box::new(reader), description));
            }
            let reader = LineReader::open(
                file,
                stream,
                format == InputFormat::Jsonl,
                wanted,
                options.all_varchar,
            )?;
            let description = describe(&reader.inferred, None, reader.unseen.clone());
            Ok(Self::Text(Box::new(reader), description))
        };
        open().in_file(file)
    }

    pub fn describe(&self) -> Description {
        match self {
            Self::Text(_, description) => description.clone(),
            Self::Parquet(input) => Description {
                identity: input.file.footer_checksum.clone(),
                parts: input.estimates(),
                types: input.types.clone(),
                warning: None,
                unseen: Vec::new(),
            },
        }
    }
}
