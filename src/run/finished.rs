//! A finished run, as its readers see it.

use std::collections::HashSet;
use std::fmt;

use super::layout::{self, MANIFEST_COPY, TOKENIZER_FILES, waiting_name, waiting_shards};
use super::log::{Log, holds_run};
use super::manifest::Manifest;
use super::seal::{if_readable, read_bytes};
use super::state::State;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::run::splits::{self, Split};
use crate::shard::entry::Totals;
use crate::storage::runtime::block_on;
use crate::storage::{Listing, Location, Locator, PinnedFile, Stores};
use crate::tokenizer::Tokenizer;

/// The shards that a job has finished writing, with their manifest.
pub struct Run {
    pub(crate) folder: Location,
    pub(crate) manifest: Manifest,
    /// The folder's when the run was opened.
    pub(crate) state: State,
    pub(super) tokenizer_folder: String,
    /// The shards that had not taken their places by then.
    waiting_shards: HashSet<String>,
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("folder", &self.folder.to_string())
            .finish_non_exhaustive()
    }
}

/// A shard's file, which may move from where it waits to its place at any time.
#[derive(Clone)]
pub(crate) struct ShardFile {
    folder: Location,
    /// The paths that it may have, in the order in which it has them.
    paths: Vec<String>,
}

impl ShardFile {
    pub(super) fn new(folder: &Location, paths: impl IntoIterator<Item = String>) -> Self {
        Self {
            folder: folder.clone(),
            paths: paths.into_iter().collect(),
        }
    }

    /// A file that never moves.
    pub fn at(location: &Location) -> Self {
        Self::new(&location.parent(), [location.name().into()])
    }

    /// Where it was last known to be.
    pub fn location(&self) -> Location {
        self.folder.join(&self.paths[0])
    }

    pub async fn find(&self) -> Result<Option<PinnedFile>> {
        for path in &self.paths {
            if let Some(file) = PinnedFile::find(self.folder.join(path)).await? {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }

    /// The same, by a listing of the run's folder.
    pub(super) fn among(&self, listing: &Listing) -> Option<PinnedFile> {
        let mut paths = self.paths.iter();
        let (path, stat) = paths.find_map(|path| listing.get_key_value(path))?;
        Some(PinnedFile::new(self.folder.join(path), stat.clone()))
    }
}

async fn read_text(file: &Location) -> Result<String> {
    String::from_utf8(read_bytes(file).await?.into())
        .map_err(|error| Error::from_source(ErrorKind::Tokenizer, error).in_file(file))
}

/// The tokenizer whose files a job has stored in `folder`. It must have the fingerprint given.
pub(crate) async fn stored_tokenizer(folder: &Location, fingerprint: &str) -> Result<Tokenizer> {
    let [file, config_file] = TOKENIZER_FILES.map(|name| folder.join(name));
    let (json, config) = futures::try_join!(read_text(&file), read_text(&config_file))?;
    let tokenizer = Tokenizer::builder()
        .restore(&json, &config)
        .in_file(&file)?;
    if tokenizer.fingerprint() != fingerprint {
        let cause = "this is not the tokenizer that the job was planned with";
        return Err(Error::tokenizer(cause).in_file(file));
    }
    Ok(tokenizer)
}

fn check_not_moving(state: &State) -> Result<()> {
    match state {
        State::Moving {
            waiting: Some(_), ..
        } => Err(Error::new(
            ErrorKind::Conflict,
            "the run's shards are not all in their places, so its files may show parts of two runs; \
             wait for its job to end, or run that again",
        )),
        _ => Ok(()),
    }
}

/// For a reader that lists a run's files, and so needs no commit to be whole.
pub(crate) async fn check_shows_one_run(folder: &Location) -> Result<()> {
    let log = if_readable(Log::open(folder).await)?;
    log.map_or(Ok(()), |log| check_not_moving(log.state()).in_file(folder))
}

/// Where a run's folder has the tokenizer of its finished run, or else of its unfinished one. A folder of
/// splits has it in the first.
pub(crate) async fn tokenizer_folder(folder: &Location) -> Result<Option<String>> {
    if let Some(own) = own_tokenizer_folder(folder).await? {
        return Ok(Some(own));
    }
    let Some((split, first)) = split_runs(folder).await?.into_iter().next() else {
        return Ok(None);
    };
    Ok(own_tokenizer_folder(&first)
        .await?
        .map(|own| format!("{split}/{own}")))
}

async fn own_tokenizer_folder(folder: &Location) -> Result<Option<String>> {
    let log = Log::open(folder).await?;
    let of_run = log.state().run().map(|run| &run.tokenizer);
    let of_draft = log.state().draft().map(|draft| &draft.tokenizer);
    Ok(of_run.or(of_draft).cloned())
}

impl Run {
    /// Opens the output folder of a job, on disk or on a store. An unfinished job is an error.
    pub fn open(folder: &str) -> Result<Self> {
        Self::open_in(folder, &Stores::new())
    }

    /// The same, with your own client for its store.
    pub fn open_in(folder: &str, stores: &Stores) -> Result<Self> {
        let folder = Locator::new(stores).locate(folder)?;
        block_on(Self::find(&folder))?.ok_or_else(|| block_on(explain_absence(&folder)))
    }

    /// `None` if no job has claimed the folder.
    pub(crate) async fn find(folder: &Location) -> Result<Option<Self>> {
        Self::latest_in(Log::open(folder).await?).await
    }

    pub(crate) async fn latest_in(mut log: Log) -> Result<Option<Self>> {
        loop {
            match Self::read(&log).await {
                // A job may have replaced the run meanwhile, and deleted its manifest.
                Err(error) if error.kind() == ErrorKind::NotFound && log.refresh().await? => {}
                outcome => return outcome,
            }
        }
    }

    async fn read(log: &Log) -> Result<Option<Self>> {
        let folder = log.folder();
        let snapshot = match (log.state().run(), log.state().draft()) {
            (Some(snapshot), _) => snapshot,
            (None, None) => return Ok(None),
            (None, Some(_)) => {
                let cause = "the run is not finished; run its command again to finish it";
                return Err(Error::new(ErrorKind::Conflict, cause).in_file(folder));
            }
        };
        let manifest = Manifest::read(&folder.join(&snapshot.manifest)).await?;
        let mut run = Self::new(log, manifest, &snapshot.tokenizer);
        if let State::Moving {
            waiting: Some(waiting),
            ..
        } = log.state()
        {
            let listing = layout::list(folder).await?;
            run.waiting_shards
                .extend(waiting_shards(&listing, waiting).map(String::from));
        }
        Ok(Some(run))
    }

    fn new(log: &Log, manifest: Manifest, tokenizer_folder: &str) -> Self {
        Self {
            folder: log.folder().clone(),
            manifest,
            state: log.state().clone(),
            tokenizer_folder: tokenizer_folder.into(),
            waiting_shards: HashSet::new(),
        }
    }

    /// The shards that the folder's draft has so far, as if they were all.
    #[cfg(feature = "runner")]
    pub(crate) fn of_draft(log: &Log, draft: &super::Draft, manifest: Manifest) -> Self {
        let mut run = Self::new(log, manifest, &draft.tokenizer);
        let waiting = run
            .manifest
            .shards
            .iter()
            .filter(|_| draft.waiting.is_some());
        run.waiting_shards = waiting.map(|shard| shard.name.clone()).collect();
        run
    }

    pub(crate) fn shard_file(&self, name: &str) -> ShardFile {
        let waiting = self
            .state
            .waiting()
            .filter(|_| self.waiting_shards.contains(name));
        let waiting = waiting.map(|folder| waiting_name(folder, name));
        ShardFile::new(&self.folder, waiting.into_iter().chain([name.into()]))
    }

    /// For a reader that has listed the folder's files.
    pub(crate) fn check_shown(&self) -> Result<()> {
        check_not_moving(&self.state).in_file(&self.folder)
    }

    /// The manifest, as `content` in `schemas/manifest.schema.json` describes it: the run's settings,
    /// columns, inputs and shards.
    pub fn manifest(&self) -> serde_json::Value {
        serde_json::json!(self.manifest)
    }

    /// The counts over all shards.
    pub fn totals(&self) -> Totals {
        self.manifest.totals
    }

    /// The name of each class, in the order of their ids in `labels`. `None` if the labels have no names.
    pub fn label_names(&self) -> Option<&[String]> {
        self.manifest.label_names.as_deref()
    }

    /// The path or URL of each shard, in the order of the input.
    pub fn shards(&self) -> Vec<String> {
        let shards = self.manifest.shards.iter();
        shards
            .map(|shard| self.shard_file(&shard.name).location().to_string())
            .collect()
    }

    /// The tokenizer that wrote the shards.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        block_on(stored_tokenizer(
            &self.folder.join(&self.tokenizer_folder),
            &self.manifest.tokenizer.fingerprint,
        ))
    }

    /// Fails unless `tokenizer` gives the ids that the shards hold.
    pub fn check_tokenizer(&self, tokenizer: &Tokenizer) -> Result<()> {
        let theirs = &self.manifest.tokenizer;
        if theirs.fingerprint == tokenizer.fingerprint() {
            return Ok(());
        }
        Err(other_tokenizer(&theirs.name, tokenizer.name()).in_file(&self.folder))
    }
}

/// The runs, finished or not, in a folder's subfolders for splits.
pub(crate) async fn split_runs(folder: &Location) -> Result<Vec<(Split, Location)>> {
    let if_run = |split: Split| async move {
        let own = folder.join(split.name());
        Ok::<_, Error>(holds_run(&own).await?.then_some((split, own)))
    };
    let found = futures::future::try_join_all(Split::ALL.map(if_run)).await?;
    Ok(found.into_iter().flatten().collect())
}

/// Why a folder has no run of its own.
pub(crate) async fn explain_absence(folder: &Location) -> Error {
    let splits = split_runs(folder).await.unwrap_or_default();
    let Some((_, first)) = splits.first() else {
        return no_run(folder);
    };
    let names = splits::names(splits.iter().map(|(split, _)| *split));
    let cause = format!("the folder holds the splits {names}; name one, such as {first}");
    Error::new(ErrorKind::NotFound, cause).in_file(folder)
}

pub(crate) fn no_run(folder: &Location) -> Error {
    let cause =
        format!("there is no {MANIFEST_COPY} here, so this is not the output of wordpiece encode");
    Error::new(ErrorKind::NotFound, cause).in_file(folder)
}

pub(crate) fn other_tokenizer(writer: &str, reader: &str) -> Error {
    Error::new(
        ErrorKind::Conflict,
        format!(
            "the shards were written with the tokenizer {writer}, and their ids mean something else to {reader}"
        ),
    )
}
