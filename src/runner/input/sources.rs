//! The files of a job: described once for planning, and opened again, unchanged, part by part.

use std::sync::{Arc, Mutex, PoisonError};

use super::columns::Wanted;
use super::options::InputOptions;
use super::parquet::ParquetInput;
use super::{Description, InputFile, PartReader};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::runner::Progress;
use crate::shards::manifest::InputEntry;
use crate::storage::threads::{REQUESTS, try_map};
use crate::storage::{Location, Locator, Stat};

/// How many footers are kept from planning, which saves small jobs a round trip.
const KEPT_FOOTERS: usize = 16;

/// A row group, or a text file.
#[derive(Clone)]
pub(crate) struct Part {
    pub input: usize,
    pub index: usize,
    /// Its share of the file's size.
    pub bytes: u64,
    /// Shared by the parts of one file.
    footer: Arc<Mutex<Option<Arc<ParquetInput>>>>,
}

pub(crate) struct Sources {
    pub entries: Vec<InputEntry>,
    /// The number of parts of each file.
    pub part_counts: Vec<usize>,
    /// The listing, in the process that planned. Others look each file up.
    listed: Vec<(Location, Stat)>,
    footers: Vec<Option<Arc<ParquetInput>>>,
    locator: Locator,
    options: InputOptions,
    wanted: Vec<Wanted>,
}

impl Sources {
    /// Reads the footer or the first block of each file.
    pub fn describe(
        listed: Vec<(Location, Stat)>,
        options: &InputOptions,
        wanted: Vec<Wanted>,
        progress: &Progress,
    ) -> Result<(Self, Vec<Description>)> {
        let threads = if listed.iter().any(|(file, _)| file.is_remote()) {
            REQUESTS
        } else {
            2
        };
        let described = try_map(
            &Vec::from_iter(listed.iter().enumerate()),
            threads,
            |&(index, (file, stat))| {
                progress.check()?;
                let opened = InputFile::open(file, stat, options, &wanted)?;
                let footer = if let InputFile::Parquet(input) = &opened {
                    Some(Arc::clone(input))
                } else {
                    None
                };
                Ok((opened.describe(), footer.filter(|_| index < KEPT_FOOTERS)))
            },
        )?;
        let (descriptions, footers): (Vec<Description>, Vec<_>) = described.into_iter().unzip();
        let lacks = |name: &String, description: &Description| {
            description.unseen.iter().any(|(other, _)| other == name)
        };
        let with_content = || {
            descriptions
                .iter()
                .zip(&listed)
                .filter(|(_, (_, stat))| stat.size > 0)
                .map(|(description, _)| description)
        };
        if let Some((_, error)) = with_content()
            .take(1)
            .flat_map(|first| &first.unseen)
            .find(|(name, _)| with_content().all(|other| lacks(name, other)))
        {
            return Err(error.clone());
        }
        let entry = |((file, stat), description): (&(Location, Stat), &Description)| InputEntry {
            url: file.to_string(),
            bytes: stat.size,
            identity: description.identity.clone(),
        };
        let entries = listed.iter().zip(&descriptions).map(entry).collect();
        let part_counts = descriptions
            .iter()
            .map(|description| description.parts.len())
            .collect();
        Ok((
            Self {
                listed,
                footers,
                ..Self::planned(entries, part_counts, Locator::default(), options, wanted)
            },
            descriptions,
        ))
    }

    pub fn planned(
        entries: Vec<InputEntry>,
        part_counts: Vec<usize>,
        locator: Locator,
        options: &InputOptions,
        wanted: Vec<Wanted>,
    ) -> Self {
        Self {
            entries,
            part_counts,
            listed: Vec::new(),
            footers: Vec::new(),
            locator,
            options: options.clone(),
            wanted,
        }
    }

    /// The parts of all files, in order, from one on.
    pub fn parts(&self, first_input: usize, first_index: usize) -> impl Iterator<Item = Part> {
        let of_file = move |input: usize| {
            let footer = Arc::new(Mutex::new(self.footers.get(input).cloned().flatten()));
            let (size, count) = (self.entries[input].bytes, self.part_counts[input]);
            let first = if input == first_input { first_index } else { 0 };
            (first..count).map(move |index| Part {
                input,
                index,
                bytes: size / count as u64,
                footer: Arc::clone(&footer),
            })
        };
        (first_input..self.entries.len()).flat_map(of_file)
    }

    pub fn url(&self, part: &Part) -> &str {
        &self.entries[part.input].url
    }

    pub fn open(&self, part: &Part) -> Result<Box<dyn PartReader>> {
        let mut footer = part.footer.lock().unwrap_or_else(PoisonError::into_inner);
        let input = match &*footer {
            Some(input) => Arc::clone(input),
            None => match self.open_file(part.input)? {
                InputFile::Text(reader, _) => return Ok(reader),
                InputFile::Parquet(input) => Arc::clone(footer.insert(input)),
            },
        };
        drop(footer);
        Ok(Box::new(input.read(part.index).in_file(self.url(part))?))
    }

    fn open_file(&self, input: usize) -> Result<InputFile> {
        let entry = &self.entries[input];
        let changed = |what: &str| {
            Error::new(
                ErrorKind::Conflict,
                format!("the file {what} since the job was planned"),
            )
            .in_file(&entry.url)
        };
        let (file, stat) = match self.listed.get(input) {
            Some(listed) => listed.clone(),
            None => {
                let file = self.locator.locate(&entry.url)?;
                (
                    file.clone(),
                    file.stat()?
                        .ok_or_else(|| changed("is out of this process's reach, or is gone"))?,
                )
            }
        };
        let opened = InputFile::open(&file, &stat, &self.options, &self.wanted)?;
        if stat.size == entry.bytes && opened.describe().identity == entry.identity {
            Ok(opened)
        } else {
            Err(changed("has changed"))
        }
    }
}
