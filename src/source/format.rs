//! What a format does, and how an input comes to its format. [`formats`](super::formats) lists them.

use std::ops::Range;
use std::sync::Arc;

use super::bytes::{ByteStream, Codec, first_block};
use super::formats::{InputFormat, open_record_batches};
use super::input::{Input, Stored};
use super::reader::{Decoders, Description, PartReader, ReadCount, wide_column_error};
use super::reading::{Reading, Selection};
use super::stream::RowStream;
use crate::error::{Error, Result};
use crate::storage::PinnedFile;
use crate::storage::blocks::Blocks;
use crate::storage::digest::digest;

/// An input whose size is not known fills a unit by itself.
pub(super) const UNKNOWN_BYTES: u64 = 1 << 50;

/// One way to store rows.
pub(super) trait Format {
    /// Reads as little as it takes to find the wanted columns and their types. Once it knows the names of the file's
    /// columns, it goes on with [`Reading::of_file`]. It blocks.
    fn open(&self, file: NewFile, reading: &Reading) -> Result<(OpenInput, Description)>;

    /// Whether a file whose name says nothing is taken for this format, though it lacks any magic bytes.
    fn resembles(&self, _head: &[u8]) -> bool {
        false
    }

    /// The names of the options that mean nothing to most other formats.
    fn own_options(&self) -> &'static [&'static str] {
        &[]
    }

    /// If so, a file that is named as this format is opened without a request for its first bytes.
    fn starts_at_footer(&self) -> bool {
        false
    }
}

/// A file, a pipe or a file in an archive, before it is opened.
pub(super) struct NewFile {
    /// Its path or URL, or what messages call it.
    pub name: String,
    /// From the start. They are fetched only as they are taken.
    pub bytes: ByteStream,
    /// [`UNKNOWN_BYTES`] for a pipe.
    pub size: u64,
    /// `None` if it can be read only from front to back.
    pub seekable: Option<PinnedFile>,
}

/// Where a part's rows are read from. Only what is read through this is entered in a run's record of its inputs.
pub(super) enum Content {
    File(PinnedFile),
    /// A pipe or a file in an archive, with the count of its bytes that have been taken.
    Sequential(ByteStream, ReadCount),
    /// A caller's record batches.
    Rows(RowStream),
}

impl Content {
    /// For a format that has opened a seekable file.
    pub fn into_file(self) -> PinnedFile {
        match self {
            Self::File(file) => file,
            _ => unreachable!("an input is read as it was opened"),
        }
    }

    /// All the bytes, and how many of them have been taken. Fetching starts at once.
    pub fn into_bytes(self) -> (ByteStream, ReadCount) {
        if let Self::Sequential(bytes, read_count) = self {
            return (bytes, read_count);
        }
        let file = self.into_file();
        let read_count = ReadCount::of(file.size());
        let bytes = Box::new(Blocks::ahead(&file, 0..file.size()));
        (read_count.counting(bytes), read_count)
    }
}

/// Asks for one of the parts that a [`Description`] lists.
pub(super) struct PartRequest {
    pub content: Content,
    pub index: usize,
    /// The part's bytes, if the plan has divided a file that is divisible.
    pub stretch: Option<Range<u64>>,
    pub decoders: Decoders,
}

type ReadPart = dyn Fn(PartRequest) -> Result<Box<dyn PartReader>> + Send + Sync;

type ReadPartOf<R> = fn(&Arc<R>, PartRequest) -> Result<Box<dyn PartReader>>;
type Select = dyn Fn(&Selection) -> Option<OpenInput> + Send + Sync;

/// An input whose footer, schema or first rows have been read.
#[derive(Clone)]
pub(super) struct OpenInput {
    read_part: Arc<ReadPart>,
    select: Arc<Select>,
    has_footer: bool,
}

impl OpenInput {
    /// An input whose rows a `reader` gives. `select` makes a reader of fewer columns, for a query.
    pub fn new<R: Send + Sync + 'static>(
        reader: impl Into<Arc<R>>,
        read_part: ReadPartOf<R>,
        select: fn(&R, &Selection) -> Option<R>,
    ) -> Self {
        let reader = reader.into();
        let whole = Arc::clone(&reader);
        let narrow = move |selection: &Selection| {
            Some(Self::new::<R>(
                select(&whole, selection)?,
                read_part,
                select,
            ))
        };
        Self {
            read_part: Arc::new(move |request| read_part(&reader, request)),
            select: Arc::new(narrow),
            has_footer: false,
        }
    }

    /// The same input for some of its wanted columns. `None` if it must be opened again for them.
    pub fn select(&self, selection: &Selection) -> Option<Self> {
        Some(Self {
            has_footer: self.has_footer,
            ..(self.select)(selection)?
        })
    }

    pub fn with_footer(self) -> Self {
        Self {
            has_footer: true,
            ..self
        }
    }

    /// Whether it holds an index of its file, which may be large, and which alone says what the parts are.
    pub fn has_footer(&self) -> bool {
        self.has_footer
    }

    /// It blocks.
    pub fn open(input: &Input, reading: &Reading) -> Result<(Self, Description)> {
        let name = input.name();
        let (opened, mut description) = match input {
            Input::Stored(stored) => open_stored(name, stored, reading)?,
            Input::Rows(rows) => open_record_batches(&name, &*rows.schema()?, reading)?,
        };
        debug_assert!(
            description.is_empty || has_all_types(&description, reading),
            "a format must describe the type of each column that `Reading::of_file` wants"
        );
        // A table has all of a file's columns, and refuses only those that a query reads.
        if let Some(name) = description
            .wide_columns
            .first()
            .filter(|_| !reading.is_table)
        {
            return Err(wide_column_error(name));
        }
        reading.shape_types(&mut description)?;
        Ok((opened, description))
    }

    /// Starts fetching a part, through `input`. `stretch` is its bytes if it is a stretch of a text file.
    pub fn read(
        &self,
        input: &Input,
        index: usize,
        stretch: Option<Range<u64>>,
        decoders: Decoders,
    ) -> Result<Box<dyn PartReader>> {
        let content = match input {
            Input::Stored(Stored::File(file)) => Content::File(file.clone()),
            Input::Stored(pipe) => Content::Sequential(pipe.read(), ReadCount::of(0)),
            Input::Rows(rows) => Content::Rows(rows.clone()),
        };
        self.read_part(PartRequest {
            content,
            index,
            stretch,
            decoders,
        })
    }

    pub fn read_part(&self, request: PartRequest) -> Result<Box<dyn PartReader>> {
        (self.read_part)(request)
    }
}

fn has_all_types(description: &Description, reading: &Reading) -> bool {
    let names = || Vec::from_iter(description.columns.iter().map(|column| &column.name));
    description.types.len() >= reading.of_file(names).wanted.len()
}

fn open_stored(
    name: String,
    stored: &Stored,
    reading: &Reading,
) -> Result<(OpenInput, Description)> {
    let stated = reading.options.input_format;
    let declared = stated.or(format_by_name(&name));
    let mut file = NewFile {
        name,
        bytes: Box::new(std::iter::empty()),
        size: stored.file().map_or(UNKNOWN_BYTES, PinnedFile::size),
        seekable: stored.file().cloned(),
    };
    if let Some(format) = declared.filter(|format| format.opener().starts_at_footer()) {
        return format.open(file, reading);
    }
    file.bytes = stored.peek()?;
    if file.seekable.is_none() && first_block(&mut file.bytes)?.is_empty() {
        return Err(Error::data(
            "the pipe ended without a single byte; check the program that writes to it",
        ));
    }
    file.open(stated, None, reading)
}

impl InputFormat {
    pub(super) fn open(self, file: NewFile, reading: &Reading) -> Result<(OpenInput, Description)> {
        let (opened, mut description) = self.opener().open(file, reading)?;
        description.format.get_or_insert(self);
        Ok((opened, description))
    }
}

impl NewFile {
    /// Opens it as the stated format, or else as its first bytes and its name say, or else as the `fallback`.
    pub fn open(
        mut self,
        stated: Option<InputFormat>,
        fallback: Option<InputFormat>,
        reading: &Reading,
    ) -> Result<(OpenInput, Description)> {
        let head = first_block(&mut self.bytes)?;
        let is_seekable = self.seekable.is_some();
        let format = choose_format(&head, format_by_name(&self.name), stated);
        let format = format.or(fallback).ok_or_else(|| self.unknown_format())?;
        let (opened, mut description) = format.open(self, reading)?;
        if description.identity.is_empty() {
            description.identity = digest(&head);
        }
        description.is_divisible &= is_seekable;
        description.is_empty |= head.is_empty();
        Ok((opened, description))
    }

    fn unknown_format(&self) -> Error {
        Error::data(match self.size {
            UNKNOWN_BYTES => "nothing says the format of this pipe; pass ⟦input_format⟧",
            _ => {
                "its name does not say its format; pass ⟦input_format⟧, or leave it out with a glob"
            }
        })
    }
}

pub(crate) fn format_by_name(url: &str) -> Option<InputFormat> {
    let name = url.rsplit('/').next()?.to_ascii_lowercase();
    let (_, extensions) = name.split_once('.')?;
    let mut extensions = extensions.rsplit('.');
    let extension = extensions.find(|extension| !Codec::EXTENSIONS.contains(extension))?;
    InputFormat::all().find(|format| format.extensions().contains(&extension))
}

fn choose_format(
    head: &[u8],
    named: Option<InputFormat>,
    stated: Option<InputFormat>,
) -> Option<InputFormat> {
    // Formats may share their magic bytes, so those that the file is said to have come first.
    let mut candidates = named.into_iter().chain(stated).chain(InputFormat::all());
    let by_magic = candidates.find(|format| format.has_magic(head));
    // A stated format is that of the file within an archive.
    let archive = by_magic.filter(|&format| format == InputFormat::Zip);
    let by_resemblance = || InputFormat::all().find(|format| format.opener().resembles(head));
    archive
        .or(stated)
        .or(by_magic)
        .or(named)
        .or_else(by_resemblance)
}
