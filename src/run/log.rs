//! The numbered commits of a folder. Each is created once, if its number is free, and never replaced or deleted.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use super::layout::{COMMITS, attempt_folder, commit_name, is_inside, is_private, put};
use super::migrate;
use super::seal::{self, Record, seal};
use super::state::State;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::remote::is_denied;
use crate::storage::{Listing, Location, WriteMode};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Commit {
    /// A random name, by which a job knows its own commit when a store has lost the answer to its write.
    pub job: String,
    /// The job of the first commit. A run that is copied over another leaves that one's later commits in place.
    pub first_job: String,
    /// Some job that has not reported its end may still write or delete shards of the units below this
    /// number. So new plans number their units from here. If a job of 3 units is killed, this stays at 3 or
    /// more, and the shards of a later replacement start at `part-000003`.
    pub reserved_units: usize,
    #[serde(flatten)]
    pub state: State,
}

impl Record for Commit {
    const VERSION: u32 = 3;
}

impl Commit {
    /// The commit 0 is what the folder's files show before there is a log.
    async fn read(folder: &Location, number: u64) -> Result<Self> {
        if number == 0 {
            return migrate::commit_without_log(folder).await;
        }
        let file = folder.join(&commit_name(number));
        let commit: Self = seal::read(&file).await?.content;
        let leaves_folder = |path: &&String| !is_private(path) || path.contains("..");
        if let Some(path) = commit.state.paths().iter().find(leaves_folder) {
            return Err(Error::data(format!("{path:?} is no file of a run")).in_file(file));
        }
        Ok(commit)
    }
}

/// A reader who may not list a bucket is denied any file that does not exist.
pub(super) async fn exists(file: &Location) -> Result<bool> {
    match file.stat().await {
        Err(error) if is_denied(&error) => Ok(false),
        found => Ok(found?.is_some()),
    }
}

/// It doubles and then halves its steps, since a web server cannot list the commits.
async fn latest_number(folder: &Location) -> Result<u64> {
    let mut present = 0;
    let mut absent = 1;
    while exists(&folder.join(&commit_name(absent))).await? {
        present = absent;
        absent *= 2;
        if absent > u64::from(u32::MAX) {
            return Err(
                Error::data("the server answers for any file, so it cannot hold a run")
                    .in_file(folder),
            );
        }
    }
    while absent - present > 1 {
        let middle = present.midpoint(absent);
        if exists(&folder.join(&commit_name(middle))).await? {
            present = middle;
        } else {
            absent = middle;
        }
    }
    Ok(present)
}

/// It passes over the commits that are left of another log.
async fn latest_commit(folder: &Location) -> Result<(u64, Commit)> {
    let mut number = latest_number(folder).await?;
    let first = async move {
        match number {
            0 | 1 => Ok(None),
            _ => seal::if_readable(Commit::read(folder, 1).await),
        }
    };
    let (mut commit, first) = futures::try_join!(Commit::read(folder, number), first)?;
    while number > 1
        && first
            .as_ref()
            .is_some_and(|first| first.job != commit.first_job)
    {
        number -= 1;
        commit = Commit::read(folder, number).await?;
    }
    Ok((number, commit))
}

/// Whether a job of any release has written to the folder.
pub(crate) async fn is_run(folder: &Location) -> Result<bool> {
    let first_commit = folder.join(&commit_name(1));
    let (has_log, is_older) =
        futures::try_join!(exists(&first_commit), migrate::is_older_run(folder))?;
    Ok(has_log || is_older)
}

/// Whether the folder has a run, be it unfinished or damaged.
pub(super) async fn holds_run(folder: &Location) -> Result<bool> {
    if !is_run(folder).await? {
        return Ok(false);
    }
    let log = seal::if_readable(Log::open(folder).await)?;
    Ok(log.is_none_or(|log| *log.state() != State::Empty))
}

/// The latest commit of a folder, as far as one job or reader knows.
#[derive(Clone)]
pub(crate) struct Log {
    folder: Location,
    job: String,
    number: u64,
    commit: Commit,
    /// The part of the commit's reservation that other jobs have made, and which is therefore never freed.
    retired_units: usize,
}

impl Log {
    pub async fn open(folder: &Location) -> Result<Self> {
        loop {
            let (number, commit) = latest_commit(folder).await?;
            let log = Self::at(folder, number, commit);
            // What looks like an older run may be the copies of a job that has begun and ended meanwhile.
            let may_be_mistaken = number == 0 && *log.state() != State::Empty;
            if !(may_be_mistaken && log.has_successor().await?) {
                return Ok(log);
            }
        }
    }

    /// For a job that replaces what it finds. In place of a damaged commit, it goes by the folder's files.
    pub(super) async fn open_despite_damage(folder: &Location) -> Result<Self> {
        match Self::open(folder).await {
            Err(error) if error.kind() == ErrorKind::Data => {}
            opened => return opened,
        }
        let by_files = seal::if_readable(Commit::read(folder, 0).await)?;
        let first = seal::if_readable(Commit::read(folder, 1).await)?;
        let commit = Commit {
            first_job: first.map(|first| first.job).unwrap_or_default(),
            ..by_files.unwrap_or_default()
        };
        Ok(Self::at(folder, latest_number(folder).await?, commit))
    }

    fn at(folder: &Location, number: u64, commit: Commit) -> Self {
        Self {
            folder: folder.clone(),
            job: format!("{:016x}", RandomState::new().hash_one(std::process::id())),
            number,
            retired_units: commit.reserved_units,
            commit,
        }
    }

    pub fn folder(&self) -> &Location {
        &self.folder
    }

    pub fn state(&self) -> &State {
        &self.commit.state
    }

    pub(super) fn number(&self) -> u64 {
        self.number
    }

    pub(super) fn is_own_commit(&self) -> bool {
        self.commit.job == self.job
    }

    pub(super) fn reserved_units(&self) -> usize {
        self.commit.reserved_units
    }

    /// No later plan will ever have a unit below this number.
    pub(super) fn retired_units(&self) -> usize {
        self.retired_units
    }

    /// Where the files of the next commit go. They are of no use if another job takes its number.
    pub(super) fn attempt_folder(&self) -> String {
        attempt_folder(self.number + 1, &self.job)
    }

    async fn has_successor(&self) -> Result<bool> {
        exists(&self.folder.join(&commit_name(self.number + 1))).await
    }

    /// Whether another job has committed since.
    pub(super) async fn is_behind(&self) -> Result<bool> {
        Ok(self.has_successor().await? && Self::open(&self.folder).await?.number > self.number)
    }

    /// Fails if the folder has commits that do not follow from this one, whose numbers a job would run into.
    pub(super) fn check_no_other_commit(&self, listing: &Listing) -> Result<()> {
        let own = HashSet::<String>::from_iter((1..=self.number).map(commit_name));
        let mut commits = listing.keys().filter(|path| is_inside(path, COMMITS));
        commits
            .find(|path| !own.contains(*path))
            .map_or(Ok(()), |path| Err(self.broken_at(path)))
    }

    fn broken_at(&self, path: &str) -> Error {
        let cause = format!(
            "this commit does not follow from the first, since the folder was copied over another run or in part; \
             delete {COMMITS} and pass ⟦overwrite=true⟧, or copy the run into an empty folder"
        );
        Error::new(ErrorKind::Conflict, cause).in_file(self.folder.join(path))
    }

    /// False if the folder has been deleted since, and perhaps written anew.
    async fn is_same_folder(&self) -> Result<bool> {
        if self.number == 0 {
            return Ok(true);
        }
        let stored = seal::if_readable(Commit::read(&self.folder, self.number).await)?;
        Ok(stored.as_ref() == Some(&self.commit))
    }

    /// Goes to the latest commit, and says whether that is another.
    pub(super) async fn refresh(&mut self) -> Result<bool> {
        let (has_successor, is_same_folder) =
            futures::try_join!(self.has_successor(), self.is_same_folder())?;
        if is_same_folder && !has_successor {
            return Ok(false);
        }
        let latest = Self::open(&self.folder).await?;
        let has_changed = (latest.number, &latest.commit) != (self.number, &self.commit);
        if has_changed {
            *self = latest;
        }
        Ok(has_changed)
    }

    /// Creates the next commit, after which the job may write or delete visible shards of the units below
    /// `reserved_units`. False if another job has been quicker, and the log is then at the latest commit.
    pub(super) async fn try_commit(&mut self, state: State, reserved_units: usize) -> Result<bool> {
        let number = self.number + 1;
        let commit = Commit {
            job: self.job.clone(),
            first_job: if number == 1 {
                &self.job
            } else {
                &self.commit.first_job
            }
            .clone(),
            reserved_units: self.retired_units.max(reserved_units),
            state,
        };
        let is_own = match put(
            &self.folder,
            &commit_name(number),
            seal(&commit)?,
            WriteMode::IfAbsent,
        )
        .await
        {
            Ok(true) => true,
            Ok(false) => Commit::read(&self.folder, number).await? == commit,
            // A write may fail after it has taken effect.
            Err(error) => {
                Commit::read(&self.folder, number)
                    .await
                    .map_err(|_| error)?
                    == commit
            }
        };
        if !is_own {
            *self = Self::open(&self.folder).await?;
            return if self.number < number {
                Err(self.broken_at(&commit_name(number)))
            } else {
                Ok(false)
            };
        }
        self.number = number;
        self.commit = commit;
        Ok(true)
    }
}
