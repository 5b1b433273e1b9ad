//! Which format an input has, and so which reader.

use std::ops::Range;
use std::sync::Arc;

use super::arrow::{ArrowInput, starts_like_ipc};
use super::bytes::{Codec, first_block};
use super::input::{Input, Stored};
use super::options::InputFormat;
use super::parquet::ParquetInput;
use super::reader::{Decoders, Description, PartReader};
use super::reading::Reading;
use super::text::TextFile;
use crate::error::{Error, Result};
use crate::parquet_io::ParquetFile;
use crate::storage::digest::digest;
use crate::storage::runtime::wait_in_place;

/// An input whose size is not known fills a unit by itself.
const UNKNOWN_BYTES: u64 = 1 << 50;

pub(crate) fn format_by_name(url: &str) -> Option<InputFormat> {
    let name = url.rsplit('/').next()?.to_ascii_lowercase();
    let (_, extensions) = name.split_once('.')?;
    let mut extensions = extensions.rsplit('.');
    match extensions.find(|extension| !Codec::EXTENSIONS.contains(extension))? {
        "parquet" | "parq" | "pq" => Some(InputFormat::Parquet),
        "arrow" | "arrows" | "feather" | "ipc" => Some(InputFormat::Arrow),
        "jsonl" | "ndjson" | "json" => Some(InputFormat::Json),
        "conll" | "conllu" | "iob" | "iob2" => Some(InputFormat::Conll),
        "csv" => Some(InputFormat::Csv),
        "tsv" | "tab" => Some(InputFormat::Tsv),
        "txt" | "text" => Some(InputFormat::Text),
        _ => None,
    }
}

fn format_by_content(
    head: &[u8],
    named: Option<InputFormat>,
    is_pipe: bool,
) -> Result<InputFormat> {
    let opens_object = |text: &[u8]| text.trim_ascii_start().starts_with(b"{");
    Ok(match (head, named) {
        // The magic bytes and the start of a page header outweigh a name.
        ([b'P', b'A', b'R', b'1', 0x15, ..], _) => InputFormat::Parquet,
        _ if starts_like_ipc(head) => InputFormat::Arrow,
        (_, Some(named)) => named,
        ([b'P', b'A', b'R', b'1', ..], _) => InputFormat::Parquet,
        ([b'{', ..], _) => InputFormat::Json,
        ([b'[', rest @ ..], _) if opens_object(rest) => InputFormat::Json,
        ([], _) => InputFormat::Csv,
        _ if is_pipe => {
            return Err(Error::data(
                "nothing says the format of this pipe; pass ⟦input_format⟧",
            ));
        }
        _ => {
            return Err(Error::data(
                "its name does not say its format; pass ⟦input_format⟧, or leave it out with a glob",
            ));
        }
    })
}

/// An input whose footer, schema or first rows have been read.
#[derive(Clone)]
pub(super) enum OpenInput {
    Arrow(Arc<ArrowInput>),
    Parquet(Arc<ParquetInput>),
    Text(Arc<TextFile>),
}

impl OpenInput {
    /// It blocks.
    pub fn open(input: &Input, reading: &Reading) -> Result<(Self, Description)> {
        let name = input.name();
        let (opened, mut description) = match input {
            Input::Stored(stored) => Self::open_stored(&name, stored, reading)?,
            Input::Rows(rows) => {
                let input = ArrowInput::of_schema(&name, &*rows.schema()?, &reading.wanted)?;
                let description = input.describe(UNKNOWN_BYTES);
                (Self::Arrow(Arc::new(input)), description)
            }
        };
        reading.join_types(&mut description)?;
        Ok((opened, description))
    }

    fn open_stored(name: &str, stored: &Stored, reading: &Reading) -> Result<(Self, Description)> {
        let stated = reading.options.input_format;
        let named = format_by_name(name);
        if stated.or(named) == Some(InputFormat::Parquet) {
            return Self::open_parquet(stored, reading);
        }
        let mut start = stored.peek()?;
        let head = first_block(&mut start)?;
        if head.is_empty() && stored.file().is_none() {
            return Err(Error::data(
                "the pipe ended without a single byte; check the program that writes to it",
            ));
        }
        let bytes = stored.file().map_or(UNKNOWN_BYTES, |file| file.size());
        let format = match stated {
            Some(format) => format,
            None => format_by_content(&head, named, stored.file().is_none())?,
        };
        let (opened, mut description) = match format {
            InputFormat::Parquet => return Self::open_parquet(stored, reading),
            InputFormat::Arrow => {
                let input = ArrowInput::open(name, stored, start, &reading.wanted)?;
                let description = input.describe(bytes);
                (Self::Arrow(Arc::new(input)), description)
            }
            _ => {
                let (input, description) = TextFile::open(name, start, bytes, format, reading)?;
                (Self::Text(Arc::new(input)), description)
            }
        };
        description.identity = digest(&head);
        description.is_divisible &= stored.file().is_some();
        description.is_empty = head.is_empty();
        Ok((opened, description))
    }

    fn open_parquet(stored: &Stored, reading: &Reading) -> Result<(Self, Description)> {
        let Some(file) = stored.file() else {
            return Err(Error::data(
                "Parquet cannot be read from a pipe, since its index comes last; name the file, or send an Arrow stream",
            ));
        };
        let input = Arc::new(ParquetInput::new(
            wait_in_place(ParquetFile::open(file.clone()))?,
            &reading.wanted,
        )?);
        let description = input.describe(file, &reading.wanted);
        Ok((Self::Parquet(input), description))
    }

    /// Starts fetching a part, through `input`. `stretch` is its bytes if it is a stretch of a text file.
    pub fn read(
        &self,
        input: &Input,
        index: usize,
        stretch: Option<Range<u64>>,
        decoders: Decoders,
    ) -> Result<Box<dyn PartReader>> {
        Ok(match (self, input) {
            (Self::Arrow(opened), _) => Box::new(opened.read(input, decoders)?),
            (Self::Parquet(opened), Input::Stored(Stored::File(file))) => {
                Box::new(opened.read(file, index, &decoders)?)
            }
            (Self::Text(opened), Input::Stored(stored)) => {
                Box::new(opened.read(stored, stretch, decoders)?)
            }
            _ => unreachable!("an input is read as it was opened"),
        })
    }
}
