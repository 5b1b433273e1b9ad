//! What a caller names as input, and the files, pipes and streams that it turns out to be.

use bytes::Bytes;

use super::batch::BATCH_BYTES;
use super::bytes::ByteStream;
use super::options::InputOptions;
use super::other_runs::RunsAmong;
use super::pipe::{Pipe, is_pipe};
use super::plain_files::OtherFormats;
use super::stream::RowStream;
use crate::error::{Error, InFile, Result};
use crate::run::splits::{Division, common_folder};
use crate::storage::blocks::Blocks;
use crate::storage::companions::SPLITS;
use crate::storage::discover::discover;
use crate::storage::runtime::{spawn_blocking, wait_in_place};
use crate::storage::{Location, Locator, PinnedFile};

/// Bytes in some format.
#[derive(Clone)]
pub(crate) enum Stored {
    File(PinnedFile),
    Pipe(Pipe),
}

impl Stored {
    pub fn file(&self) -> Option<&PinnedFile> {
        match self {
            Self::File(file) => Some(file),
            Self::Pipe(_) => None,
        }
    }

    /// The bytes from the start, fetched only as they are taken. It blocks.
    pub(super) fn peek(&self) -> Result<ByteStream> {
        let file = match self {
            Self::File(file) => file,
            Self::Pipe(pipe) => return Ok(pipe.peek()),
        };
        let head: Bytes = wait_in_place(file.read(0..file.size().min(BATCH_BYTES as u64)))?;
        let rest = Blocks::on_demand(file, head.len() as u64..file.size(), BATCH_BYTES as u64);
        Ok(Box::new(std::iter::once(Ok(head)).chain(rest)))
    }

    /// All the bytes. Fetching starts at once.
    pub(super) fn read(&self) -> ByteStream {
        match self {
            Self::File(file) => Box::new(Blocks::ahead(file, 0..file.size())),
            Self::Pipe(pipe) => pipe.drain(),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Input {
    Stored(Stored),
    Rows(RowStream),
}

impl Input {
    /// `None` for what can be read only once.
    pub fn file(&self) -> Option<&PinnedFile> {
        match self {
            Self::Stored(stored) => stored.file(),
            Self::Rows(_) => None,
        }
    }

    /// The same rows, for a second reader. What can be read only once goes to a temporary file for that.
    pub(super) async fn copy(&self) -> Result<Self> {
        let copy = match self.clone() {
            file @ Self::Stored(Stored::File(_)) => return Ok(file),
            Self::Stored(Stored::Pipe(pipe)) => {
                spawn_blocking(move || Ok(Self::Stored(Stored::Pipe(pipe.copy()?))))
            }
            Self::Rows(rows) => spawn_blocking(move || rows.copy().map(Self::Rows)),
        };
        copy.await.in_file(self.name())
    }

    /// Its path or URL, or what messages call it.
    pub fn name(&self) -> String {
        match self {
            Self::Stored(Stored::File(file)) => file.location.to_string(),
            Self::Stored(Stored::Pipe(pipe)) => pipe.name().into(),
            Self::Rows(_) => "the stream".into(),
        }
    }
}

impl From<PinnedFile> for Input {
    fn from(file: PinnedFile) -> Self {
        Self::Stored(Stored::File(file))
    }
}

/// The input of a job, as its caller gives it.
#[derive(Clone)]
pub(crate) enum Inputs {
    Named(Vec<String>),
    Rows(RowStream),
}

#[derive(Default)]
pub(crate) struct FoundInputs {
    /// The files in the order of their paths, and then the pipes as they were named.
    pub inputs: Vec<Input>,
    /// The notes and metadata that lay among the files.
    pub left_out: Vec<String>,
    /// The folders of the runs that lay among them.
    pub left_out_runs: Vec<String>,
}

impl FoundInputs {
    /// What a caller should warn of if it reads all inputs as one, and has no summary to list the left-out runs in.
    pub(super) fn warnings(&self) -> Vec<String> {
        let runs = self.left_out_runs.iter();
        let runs =
            runs.map(|run| format!("the run {run} was left out; to read its shards, name it"));
        self.splits_warning().into_iter().chain(runs).collect()
    }

    /// The folders, each with its slash, whose `dataset_dict.json` calls every subfolder a split.
    pub fn dictionaries(&self) -> Vec<&str> {
        self.left_out
            .iter()
            .filter_map(|url| url.strip_suffix(SPLITS))
            .collect()
    }

    fn splits_warning(&self) -> Option<String> {
        let urls = Vec::from_iter(self.inputs.iter().map(Input::name));
        let urls = Vec::from_iter(urls.iter().map(String::as_str));
        (Division::of(&urls, &self.dictionaries()) != Division::Whole).then(|| {
            format!(
                "{} holds the splits of a data set, and all are read; to read one, name its files",
                common_folder(&urls)
            )
        })
    }
}

impl Inputs {
    pub fn named(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Named(names.into_iter().map(Into::into).collect())
    }

    /// Whether the caller has written this part of a path in any input's name.
    pub fn spells_out(&self, part: &str) -> bool {
        let is_in = |name: &String| {
            std::path::absolute(name).is_ok_and(|path| path.iter().any(|own| own == part))
        };
        matches!(self, Self::Named(names) if names.iter().any(is_in))
    }

    /// Whether any can be read only once.
    pub fn has_stream(&self) -> bool {
        match self {
            Self::Named(names) => names.iter().any(|name| is_pipe(name)),
            Self::Rows(_) => true,
        }
    }

    /// Leaves out what lies in `output`. It also leaves out notes, metadata and other runs, unless `is_data`
    /// vouches for their URLs. Plain text that lies beside another format is refused, unless it is vouched for
    /// or the `options` give all files one format.
    pub async fn find(
        &self,
        locator: &Locator,
        output: Option<&Location>,
        options: &InputOptions,
        is_data: impl Fn(&str) -> bool,
    ) -> Result<FoundInputs> {
        let mut found = FoundInputs::default();
        let names = match self {
            Self::Named(names) if names.is_empty() => {
                return Err(Error::usage(
                    "there is no input; name a file, a folder or a glob",
                ));
            }
            Self::Named(names) => names,
            Self::Rows(rows) => {
                found.inputs.push(Input::Rows(rows.clone()));
                return Ok(found);
            }
        };
        let (pipes, paths): (Vec<String>, Vec<String>) =
            names.iter().cloned().partition(|name| is_pipe(name));
        let listed = discover(locator, &paths, output).await?;
        let runs = RunsAmong::find(&listed, output.is_some()).await?;
        let data = listed
            .iter()
            .filter(|listed| !listed.is_companion && runs.holder_of(listed).is_none());
        let other_formats = OtherFormats::among(data);
        for listed in listed {
            let url = listed.file.location.to_string();
            match runs.holder_of(&listed) {
                _ if is_data(&url) => found.inputs.push(listed.file.into()),
                Some(run) => found.left_out_runs.push(run),
                None if other_formats.is_note(&listed) => found.left_out.push(url),
                None => {
                    if options.input_format.is_none() {
                        other_formats.check(&listed)?;
                    }
                    found.inputs.push(listed.file.into());
                }
            }
        }
        found.left_out_runs.dedup();
        for (at, path) in pipes.iter().enumerate() {
            if !pipes[..at].contains(path) {
                found
                    .inputs
                    .push(Input::Stored(Stored::Pipe(Pipe::new(path))));
            }
        }
        Ok(found)
    }
}
