//! The files of a job: described once for planning, and then opened, unchanged, part by part.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::columns::Wanted;
use super::format::{OpenInput, format_by_name};
use super::options::{InputFormat, InputOptions};
use super::reader::{Decoders, Description, PartReader};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::pipeline::{Pool, Progress};
use crate::runtime::{spawn_blocking, wait};
use crate::shards::manifest::InputEntry;
use crate::storage::blocks::Blocks;
use crate::storage::{LineCount, Locator, PinnedFile, REQUESTS, ReadLog, is_stamp_of, try_map};

/// What planning has read of this many files is kept, so that it is not read again. Footers can be large.
const KEPT_FOOTERS: usize = 16;
const KEPT_TEXT_LAYOUTS: usize = 1 << 14;

#[derive(Clone)]
struct OpenFile {
    pinned: PinnedFile,
    input: OpenInput,
}

/// A row group, a text file, or a stretch of a text file.
#[derive(Clone)]
pub(crate) struct Part {
    pub input: usize,
    index: usize,
    /// Its share of the file's size.
    pub bytes: u64,
    /// Shared by the parts of one file, of which the first to be read opens it.
    file: Arc<Mutex<Option<OpenFile>>>,
}

pub(crate) struct Source {
    pub entries: Vec<InputEntry>,
    /// The number of parts of each file.
    pub part_counts: Vec<usize>,
    /// The size of a stretch, in text files that have several parts.
    pub stretch_bytes: Option<u64>,
    /// The listing, in the process that planned. Others look each file up.
    pub listed: Vec<PinnedFile>,
    opened: Vec<Option<OpenInput>>,
    locator: Locator,
    options: InputOptions,
    wanted: Vec<Wanted>,
    /// For a divided file, the line ends before each of its first stretches.
    line_counts: Mutex<HashMap<usize, Vec<u64>>>,
}

/// Fails if a wanted column shows in no file.
fn check_unseen(files: &[PinnedFile], descriptions: &[Description]) -> Result<()> {
    let described = files.iter().zip(descriptions);
    let with_content = described.filter(|(file, _)| file.size() > 0);
    let mut unseen_by_file = with_content.map(|(_, description)| &description.unseen);
    let mut unseen = unseen_by_file.next().cloned().unwrap_or_default();
    for also_unseen in unseen_by_file {
        unseen.retain(|column| also_unseen.iter().any(|other| other.name == column.name));
    }
    unseen
        .into_iter()
        .next()
        .map_or(Ok(()), |column| Err(column.error))
}

impl Source {
    /// Reads the footer or the first rows of each file.
    pub async fn describe(
        listed: Vec<PinnedFile>,
        options: &InputOptions,
        wanted: Vec<Wanted>,
        progress: &Progress,
    ) -> Result<(Self, Vec<Description>)> {
        progress.expect(listed.iter().map(PinnedFile::size).sum());
        let is_remote = listed.iter().any(|file| file.location.is_remote());
        let at_once = if is_remote {
            REQUESTS
        } else {
            2 * Pool::default_threads()
        };
        let reading = Arc::new((options.clone(), wanted.clone()));
        let described = try_map(0..listed.len(), at_once, |index| {
            let file = listed[index].clone();
            let reading = Arc::clone(&reading);
            spawn_blocking(move || {
                let (options, wanted) = &*reading;
                let (input, description) =
                    OpenInput::open(&file, options, wanted).in_file(&file.location)?;
                let kept = match input {
                    OpenInput::Parquet(_) => KEPT_FOOTERS,
                    OpenInput::Text(_) => KEPT_TEXT_LAYOUTS,
                };
                Ok(((index < kept).then_some(input), description))
            })
        });
        let described = progress.unless_cancelled(described).await?;
        let (opened, descriptions): (_, Vec<Description>) = described.into_iter().unzip();
        check_unseen(&listed, &descriptions)?;

        let entry = |(file, description): (&PinnedFile, &Description)| {
            InputEntry::new(
                file.location.to_string(),
                &file.stat,
                description.identity.clone(),
            )
        };
        let entries = listed.iter().zip(&descriptions).map(entry).collect();
        let source = Self {
            entries,
            part_counts: descriptions.iter().map(|file| file.parts.len()).collect(),
            listed,
            opened,
            ..Self::unlisted(Locator::default(), options, wanted)
        };
        Ok((source, descriptions))
    }

    /// For files that another process has described. The caller says which they are, and how divided.
    pub fn unlisted(locator: Locator, options: &InputOptions, wanted: Vec<Wanted>) -> Self {
        Self {
            entries: Vec::new(),
            part_counts: Vec::new(),
            stretch_bytes: None,
            listed: Vec::new(),
            opened: Vec::new(),
            locator,
            options: options.clone(),
            wanted,
            line_counts: Mutex::default(),
        }
    }

    /// The parts of all files, in order, from one on.
    pub fn parts(&self, first_input: usize, first_index: usize) -> impl Iterator<Item = Part> {
        (first_input..self.entries.len()).flat_map(move |input| {
            let kept = self.opened.get(input).cloned().flatten();
            let file = Arc::new(Mutex::new(kept.map(|opened| OpenFile {
                pinned: self.listed[input].clone(),
                input: opened,
            })));
            let count = self.part_counts[input];
            let first = if input == first_input { first_index } else { 0 };
            (first..count).map(move |index| Part {
                input,
                index,
                bytes: self.entries[input].bytes / count as u64,
                file: Arc::clone(&file),
            })
        })
    }

    pub fn url(&self, part: &Part) -> &str {
        &self.entries[part.input].url
    }

    /// Starts reading a part. It blocks.
    pub(super) fn read(
        &self,
        part: &Part,
        log: Option<ReadLog>,
        decoders: Decoders,
    ) -> Result<Box<dyn PartReader>> {
        let file = self.file_of(part)?;
        let pinned = match log {
            Some(log) => file.pinned.logged(log, part.input),
            None => file.pinned.clone(),
        };
        file.input
            .read(&pinned, part.index, self.stretch(part, &file), decoders)
    }

    fn stretch(&self, part: &Part, file: &OpenFile) -> Option<Range<u64>> {
        let is_divided =
            matches!(file.input, OpenInput::Text(_)) && self.part_counts[part.input] > 1;
        let bytes = self.stretch_bytes.filter(|_| is_divided)?;
        let start = part.index as u64 * bytes;
        Some(start..file.pinned.size().min(start + bytes))
    }

    /// How many threads an input is sure to keep busy. Any other than a local Parquet file may wait for a
    /// store, or be inflated on one core.
    pub fn sure_threads(&self, input: usize) -> u32 {
        let url = self.entries.get(input).map_or("", |entry| &entry.url);
        let is_parquet = format_by_name(url) == Some(InputFormat::Parquet);
        if is_parquet && !url.contains("://") {
            2
        } else {
            1
        }
    }

    /// What turns the part's row numbers into the file's. It blocks, and for a stretch of a text file it
    /// reads all that lies before, so it is for the rows that must be named.
    pub fn rows_before(
        &self,
        part: &Part,
        log: Option<&ReadLog>,
        progress: &Progress,
    ) -> Result<u64> {
        if part.index == 0 {
            return Ok(0);
        }
        let file = self.file_of(part)?;
        let (OpenInput::Text(text), Some(stretch_bytes)) = (&file.input, self.stretch_bytes) else {
            return Ok(0);
        };
        let mut by_input = self
            .line_counts
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let counts = by_input.entry(part.input).or_insert_with(|| vec![0]);
        while counts.len() <= part.index {
            // A stretch starts after the first line end from the byte before it on.
            let end = counts.len() as u64 * stretch_bytes - 1;
            let mut count = counts[counts.len() - 1];
            for block in Blocks::ahead(&file.pinned, end.saturating_sub(stretch_bytes)..end) {
                progress.check()?;
                count += memchr::memchr_iter(text.newline(), &block?).count() as u64;
            }
            counts.push(count);
        }
        if let Some(log) = log {
            log.line_counts().insert(LineCount {
                input: part.input,
                end: part.index as u64 * stretch_bytes - 1,
                newline: text.newline(),
                lines: counts[part.index],
            });
        }
        Ok(counts[part.index] + 1)
    }

    fn file_of(&self, part: &Part) -> Result<OpenFile> {
        let mut slot = part.file.lock().unwrap_or_else(PoisonError::into_inner);
        match &*slot {
            Some(file) => Ok(file.clone()),
            None => Ok(slot.insert(self.open(part.input)?).clone()),
        }
    }

    fn open(&self, input: usize) -> Result<OpenFile> {
        let entry = &self.entries[input];
        let conflict = |what: &str| {
            let cause = format!("the file {what} since the job was planned; run the job again");
            Error::new(ErrorKind::Conflict, cause)
        };
        let pinned = match self.listed.get(input) {
            Some(listed) => listed.clone(),
            None => wait(PinnedFile::find(self.locator.locate(&entry.url)?))?
                .ok_or_else(|| conflict("is out of this process's reach, or is gone"))?,
        };
        let (input, description) = OpenInput::open(&pinned, &self.options, &self.wanted)?;
        let now = InputEntry::new(entry.url.clone(), &pinned.stat, description.identity);
        let planned_stamp = entry.stamp.as_ref();
        let is_same_version =
            planned_stamp.is_none_or(|stamp| is_stamp_of(stamp, &pinned.stat.version));
        if !is_same_version || !entry.looks_like(&now) {
            return Err(conflict("has changed"));
        }
        Ok(OpenFile { pinned, input })
    }
}
