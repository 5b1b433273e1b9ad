//! The inputs of a scan, divided into parts. A file that has changed since its survey is refused.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::format::{OpenInput, format_by_name};
use super::input::Input;
use super::options::InputFormat;
use super::reader::{Decoders, PartReader};
use super::reading::Reading;
use super::survey::Surveyed;
use super::text::count_lines;
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::Progress;
use crate::run::manifest::InputEntry;
use crate::storage::runtime::wait_in_place;
use crate::storage::{LineCount, Locator, PinnedFile, ReadLog, is_stamp_of, is_url};

#[derive(Clone)]
struct OpenFile {
    input: Input,
    opened: OpenInput,
}

/// A row group, a stretch of a large text file, or else a whole input.
#[derive(Clone)]
pub(crate) struct Part {
    pub input: usize,
    index: usize,
    /// Its share of the file's size. `None` for a stream.
    pub bytes: Option<u64>,
    /// Shared by the parts of one file, of which the first to be read opens it.
    file: Arc<Mutex<Option<OpenFile>>>,
}

/// An input that this process has surveyed, and so need not look up.
#[derive(Clone)]
struct KnownInput {
    input: Input,
    opened: Option<OpenInput>,
}

/// Surveyed inputs, and the columns to read from them. Each is opened when its first part is read.
pub(crate) struct InputSet {
    pub entries: Vec<InputEntry>,
    /// The number of parts of each input.
    part_counts: Vec<usize>,
    /// The size of a stretch, in text files that have several parts.
    stretch_bytes: Option<u64>,
    /// By the index of the input. One that is absent is looked up by its URL when it is read.
    known: HashMap<usize, KnownInput>,
    locator: Locator,
    pub(super) reading: Arc<Reading>,
    /// For a divided file, the lines before each of its first stretches.
    line_counts: Mutex<HashMap<usize, Vec<u64>>>,
}

impl InputSet {
    pub fn new(
        entries: Vec<InputEntry>,
        part_counts: Vec<usize>,
        stretch_bytes: Option<u64>,
        locator: Locator,
        reading: Arc<Reading>,
    ) -> Self {
        Self {
            entries,
            part_counts,
            stretch_bytes,
            known: HashMap::new(),
            locator,
            reading,
            line_counts: Mutex::default(),
        }
    }

    /// All of the inputs, with no text file divided. If `reading` is not the one that they were surveyed with,
    /// they must be [closed](Surveyed::closed) or [selected](Surveyed::select).
    pub(super) fn of_surveyed(
        inputs: &[Surveyed],
        locator: Locator,
        reading: Arc<Reading>,
    ) -> Self {
        let entries = inputs.iter().map(|input| input.entry.clone());
        let part_counts = inputs.iter().map(|input| input.description.parts.len());
        let mut set = Self::new(
            entries.collect(),
            part_counts.collect(),
            None,
            locator,
            reading,
        );
        for (index, input) in inputs.iter().enumerate() {
            set.know(index, input);
        }
        set
    }

    /// Spares an input from being looked up and opened again.
    pub fn know(&mut self, index: usize, surveyed: &Surveyed) {
        let known = KnownInput {
            input: surveyed.input.clone(),
            opened: surveyed.opened.clone(),
        };
        self.known.insert(index, known);
    }

    /// The parts in order, starting with the part `first_index` of the input `first_input`.
    pub fn parts(&self, first_input: usize, first_index: usize) -> impl Iterator<Item = Part> {
        (first_input..self.entries.len()).flat_map(move |input| {
            let entry = &self.entries[input];
            let file = Arc::default();
            let count = self.part_counts[input];
            let first = if input == first_input { first_index } else { 0 };
            (first..count).map(move |index| Part {
                input,
                index,
                bytes: (!entry.is_stream).then_some(entry.bytes / count as u64),
                file: Arc::clone(&file),
            })
        })
    }

    pub fn url(&self, part: &Part) -> &str {
        self.entries[part.input].latest_url()
    }

    /// Whether reading an input waits for no network.
    pub fn is_local(&self, input: usize) -> bool {
        self.entries
            .get(input)
            .is_some_and(|entry| !is_url(entry.latest_url()))
    }

    /// How many threads an input is sure to keep busy. Any other than a local Parquet file may wait for a
    /// store, or be inflated on one core.
    pub fn sure_threads(&self, input: usize) -> u32 {
        let is_parquet = || format_by_name(&self.entries[input].url) == Some(InputFormat::Parquet);
        if self.is_local(input) && is_parquet() {
            2
        } else {
            1
        }
    }

    /// Starts reading a part. It blocks.
    pub(super) fn read(
        &self,
        part: &Part,
        log: Option<ReadLog>,
        decoders: Decoders,
    ) -> Result<Box<dyn PartReader>> {
        let OpenFile { mut input, opened } = self.file_of(part)?;
        if let Some((file, log)) = input.file().zip(log) {
            input = file.logged(log, part.input).into();
        }
        opened.read(&input, part.index, self.stretch(part, &opened), decoders)
    }

    fn stretch(&self, part: &Part, opened: &OpenInput) -> Option<Range<u64>> {
        let is_divided = !opened.has_footer() && self.part_counts[part.input] > 1;
        let bytes = self.stretch_bytes.filter(|_| is_divided)?;
        let start = part.index as u64 * bytes;
        Some(start..self.entries[part.input].bytes.min(start + bytes))
    }

    /// The number to add to the part's row numbers to get the file's. For a stretch of a text file it blocks while
    /// it counts all earlier lines, so call it only for a row that must be named.
    pub fn rows_before(
        &self,
        part: &Part,
        log: Option<&ReadLog>,
        progress: &Progress,
    ) -> Result<u64> {
        if part.index == 0 {
            return Ok(0);
        }
        let OpenFile { input, opened } = self.file_of(part)?;
        let (Some(file), Some(stretch)) = (input.file(), self.stretch(part, &opened)) else {
            return Ok(0);
        };
        let stretch_bytes = stretch.start / part.index as u64;
        let line_ends = self.reading.options.line_ends.unwrap_or_default();
        let mut by_input = self
            .line_counts
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let counts = by_input.entry(part.input).or_insert_with(|| vec![0]);
        while counts.len() <= part.index {
            progress.check()?;
            let end = counts.len() as u64 * stretch_bytes;
            counts.push(
                counts[counts.len() - 1] + count_lines(file, end - stretch_bytes..end, line_ends)?,
            );
        }
        if let Some(log) = log {
            log.line_counts().insert(LineCount {
                input: part.input,
                end: stretch.start,
                lines: counts[part.index],
            });
        }
        Ok(counts[part.index])
    }

    fn file_of(&self, part: &Part) -> Result<OpenFile> {
        let mut slot = part.file.lock().unwrap_or_else(PoisonError::into_inner);
        match &*slot {
            Some(file) => Ok(file.clone()),
            None => Ok(slot.insert(self.open(part.input)?).clone()),
        }
    }

    fn open(&self, index: usize) -> Result<OpenFile> {
        let entry = &self.entries[index];
        let input = match self.known.get(&index).cloned() {
            Some(KnownInput {
                input,
                opened: Some(opened),
            }) => return Ok(OpenFile { input, opened }),
            Some(known) => known.input,
            None => self.look_up(entry)?.into(),
        };
        let (opened, description) = OpenInput::open(&input, &self.reading)?;
        // A stream has no earlier state to differ from.
        let is_same = input.file().is_none_or(|file| {
            let planned_stamp = entry.stamp.as_ref();
            planned_stamp.is_none_or(|stamp| is_stamp_of(stamp, &file.stat.version))
                && entry.looks_like(&InputEntry::of_file(file, description.identity))
        });
        if !is_same {
            return Err(not_as_planned("has changed"));
        }
        Ok(OpenFile { input, opened })
    }

    fn look_up(&self, entry: &InputEntry) -> Result<PinnedFile> {
        if entry.is_stream {
            return Err(Error::new(
                ErrorKind::Conflict,
                "a stream cannot be read again",
            ));
        }
        if let Some(commit) = &entry.commit {
            self.locator.pin(entry.latest_url(), commit)?;
        }
        let file = wait_in_place(PinnedFile::find(self.locator.locate(entry.latest_url())?))?;
        file.ok_or_else(|| not_as_planned("is out of this process's reach, or is gone"))
    }
}

fn not_as_planned(what: &str) -> Error {
    let cause = format!("the file {what} since the job was planned; run the job again");
    Error::new(ErrorKind::Conflict, cause)
}
