//! The numbered commits of a folder. Each is created once, if its number is free, and never replaced or deleted.

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use super::layout::{attempt_folder, commit_name, is_private, put};
use super::migrate;
use super::seal::{self, Record, seal};
use super::state::State;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::remote::is_denied;
use crate::storage::{Location, WriteMode};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Commit {
    /// A random name, by which a job knows its own commit when a store has lost the answer to its write.
    pub job: String,
    /// Some job that has not reported its end may still write or delete shards of the units below this
    /// number. So new plans number their units from here.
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

/// Whether a job of any release has written to the folder.
pub(crate) async fn is_run(folder: &Location) -> Result<bool> {
    let first_commit = folder.join(&commit_name(1));
    let (has_log, is_older) =
        futures::try_join!(exists(&first_commit), migrate::is_older_run(folder))?;
    Ok(has_log || is_older)
}

/// The latest commit of a folder, as far as one job or reader knows.
#[derive(Clone)]
pub(crate) struct Log {
    folder: Location,
    job: String,
    number: u64,
    commit: Commit,
    /// The part of the commit's reservation that other jobs have made. It stays for good.
    others_reservation: usize,
}

impl Log {
    pub async fn open(folder: &Location) -> Result<Self> {
        loop {
            let number = latest_number(folder).await?;
            let log = Self::at(folder, number, Commit::read(folder, number).await?);
            // What looks like an older run may be the copies of a job that has begun and ended meanwhile.
            let may_be_mistaken = number == 0 && *log.state() != State::Empty;
            if !(may_be_mistaken && log.is_behind().await?) {
                return Ok(log);
            }
        }
    }

    /// For a job that replaces what it finds. In place of a damaged commit, it goes by the folder's files.
    pub(super) async fn open_despite_damage(folder: &Location) -> Result<Self> {
        let number = latest_number(folder).await?;
        for readable in [number, 0] {
            match Commit::read(folder, readable).await {
                Err(error) if error.kind() == ErrorKind::Data => {}
                commit => return Ok(Self::at(folder, number, commit?)),
            }
        }
        Ok(Self::at(folder, number, Commit::default()))
    }

    fn at(folder: &Location, number: u64, commit: Commit) -> Self {
        Self {
            folder: folder.clone(),
            job: format!("{:016x}", RandomState::new().hash_one(std::process::id())),
            number,
            others_reservation: commit.reserved_units,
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
        self.others_reservation
    }

    /// Where the files of the next commit go. They are of no use if another job takes its number.
    pub(super) fn attempt_folder(&self) -> String {
        attempt_folder(self.number + 1, &self.job)
    }

    /// Whether another job has committed since.
    pub(super) async fn is_behind(&self) -> Result<bool> {
        exists(&self.folder.join(&commit_name(self.number + 1))).await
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
        let (is_behind, is_same_folder) =
            futures::try_join!(self.is_behind(), self.is_same_folder())?;
        let has_changed = is_behind || !is_same_folder;
        if has_changed {
            *self = Self::open(&self.folder).await?;
        }
        Ok(has_changed)
    }

    /// Creates the next commit, after which the job may write or delete visible shards of the units below
    /// `touched_units`. False if another job has been quicker, and the log is then at the latest commit.
    pub(super) async fn try_commit(&mut self, state: State, touched_units: usize) -> Result<bool> {
        let number = self.number + 1;
        let commit = Commit {
            job: self.job.clone(),
            reserved_units: self.others_reservation.max(touched_units),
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
            return Ok(false);
        }
        self.number = number;
        self.commit = commit;
        Ok(true)
    }
}
