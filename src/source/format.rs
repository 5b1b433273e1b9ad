//! Which format a file has, and so which reader.

use std::ops::Range;
use std::sync::Arc;

use super::batch::BATCH_BYTES;
use super::columns::Wanted;
use super::options::{InputFormat, InputOptions};
use super::parquet::ParquetInput;
use super::reader::{Decoders, Description, PartReader};
use super::text::TextFile;
use crate::error::{Error, Result};
use crate::parquet_io::ParquetFile;
use crate::runtime::wait;
use crate::storage::PinnedFile;

pub(super) fn format_by_name(name: &str) -> Option<InputFormat> {
    let name = name.to_ascii_lowercase();
    let (_, extensions) = name.split_once('.')?;
    let is_codec = |extension: &&str| matches!(*extension, "gz" | "gzip" | "zst" | "zstd");
    match extensions
        .rsplit('.')
        .find(|extension| !is_codec(extension))?
    {
        "parquet" | "parq" | "pq" => Some(InputFormat::Parquet),
        "jsonl" | "ndjson" | "json" => Some(InputFormat::Jsonl),
        "csv" => Some(InputFormat::Csv),
        "tsv" | "tab" => Some(InputFormat::Tsv),
        "txt" | "text" => Some(InputFormat::Text),
        _ => None,
    }
}

fn format_by_content(head: &[u8]) -> Result<InputFormat> {
    match head {
        [b'P', b'A', b'R', b'1', ..] => Ok(InputFormat::Parquet),
        [b'{', ..] => Ok(InputFormat::Jsonl),
        [] => Ok(InputFormat::Csv),
        _ => Err(Error::data(
            "the name does not say the file's format; pass ⟦input_format⟧, or leave the file out with a glob",
        )),
    }
}

/// A file whose footer or first rows have been read.
#[derive(Clone)]
pub(super) enum OpenInput {
    Parquet(Arc<ParquetInput>),
    Text(Arc<TextFile>),
}

impl OpenInput {
    /// It blocks.
    pub fn open(
        file: &PinnedFile,
        options: &InputOptions,
        wanted: &[Wanted],
    ) -> Result<(Self, Description)> {
        let named = format_by_name(file.location.name());
        if options.input_format.or(named) != Some(InputFormat::Parquet) {
            let head = wait(file.read(0..file.size().min(BATCH_BYTES as u64)))?;
            let format = match (options.input_format, named) {
                (Some(stated), _) => stated,
                // The magic bytes and the start of a page header outweigh a name.
                (None, Some(named)) if !head.starts_with(b"PAR1\x15") => named,
                (None, _) => format_by_content(&head)?,
            };
            if format != InputFormat::Parquet {
                let (input, description) = TextFile::open(file, head, format, options, wanted)?;
                return Ok((Self::Text(Arc::new(input)), description));
            }
        }
        let input = ParquetInput::new(wait(ParquetFile::open(file.clone()))?, wanted)?;
        let input = Arc::new(input);
        let description = input.describe(file);
        Ok((Self::Parquet(input), description))
    }

    /// Starts fetching a part, through `file`. `stretch` is its bytes if it is a stretch of a text file.
    pub fn read(
        &self,
        file: &PinnedFile,
        index: usize,
        stretch: Option<Range<u64>>,
        decoders: Decoders,
    ) -> Result<Box<dyn PartReader>> {
        Ok(match self {
            Self::Parquet(input) => Box::new(input.read(file, index, &decoders)?),
            Self::Text(input) => Box::new(input.read(file, stretch, decoders)?),
        })
    }
}
