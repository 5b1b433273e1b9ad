//! A job's hold on its folder, from the commit with which it begins to the one with which it ends.

use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use super::finished::ShardFile;
use super::layout::{self, put, visible_shards, waiting_name};
use super::log::Log;
use super::manifest::Manifest;
use super::moving;
use super::seal::{if_readable, seal};
use super::state::{Draft, PlanEntry, Snapshot, State, begin_with, end_of_units};
use super::sweep::sweep;
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::Progress;
use crate::shard::entry::Shard;
use crate::storage::{Listing, Location, PinnedFile, WriteMode};

/// How a job's plans stand in the folder's latest commit.
enum Standing {
    /// They are this draft's, or its first.
    Drafted(Draft),
    /// The finished run has their rows.
    Published,
    /// Another job has dropped or replaced them.
    Displaced,
}

pub(crate) struct Writer {
    folder: Location,
    log: Mutex<Log>,
    /// What the job writes. For one that has nothing to write, it has the plans of the finished run.
    draft: Draft,
    may_write: bool,
    /// The visible shards of the units below this number are the draft's.
    visible_units: usize,
    /// The finished run that the job means to change.
    earlier_run: Option<Snapshot>,
    /// That of the finished run, which saves reading a receipt for each shard that is kept.
    manifest: Option<Manifest>,
    /// The folder's when the job began, which saves a request a shard. Without one, each file is looked up.
    listing: Option<Listing>,
}

impl Writer {
    /// For a process that shares the work of a job that has begun. `None` if none has.
    pub async fn join(folder: &Location) -> Result<Option<Self>> {
        let log = Log::open(folder).await?;
        Ok(
            match (log.state().draft().cloned(), log.state().run().cloned()) {
                (Some(draft), _) => Some(Self::of_draft(log, draft)),
                (None, Some(run)) => Some(Self::of_run(log, run)),
                (None, None) => None,
            },
        )
    }

    pub(super) fn of_draft(log: Log, draft: Draft) -> Self {
        Self {
            folder: log.folder().clone(),
            may_write: true,
            visible_units: log.state().visible_units_of(&draft),
            earlier_run: log.state().run().cloned(),
            manifest: None,
            listing: None,
            draft,
            log: Mutex::new(log),
        }
    }

    pub(super) fn of_run(log: Log, run: Snapshot) -> Self {
        let waiting = match log.state() {
            State::Moving { waiting, .. } => waiting.clone(),
            _ => None,
        };
        let draft = Draft {
            plans: run.plans,
            tokenizer: run.tokenizer,
            waiting,
        };
        Self {
            may_write: false,
            earlier_run: None,
            ..Self::of_draft(log, draft)
        }
    }

    pub(super) fn knowing(self, listing: Listing, manifest: Option<Manifest>) -> Self {
        Self {
            listing: Some(listing),
            manifest,
            ..self
        }
    }

    pub fn folder(&self) -> &Location {
        &self.folder
    }

    pub fn plans(&self) -> &[PlanEntry] {
        &self.draft.plans
    }

    /// A text that is the same in all processes that write the same shards to the same places.
    pub fn identity(&self) -> String {
        serde_json::json!(self.draft).to_string()
    }

    pub fn tokenizer_folder(&self) -> Location {
        self.folder.join(&self.draft.tokenizer)
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn conflict(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Conflict, cause).in_file(&self.folder)
    }

    /// Whether the file was there when the job began or, without a listing, is there now.
    pub(super) async fn has_file(&self, path: &str) -> Result<bool> {
        match &self.listing {
            Some(listing) => Ok(listing.contains_key(path)),
            None => Ok(self.folder.join(path).stat().await?.is_some()),
        }
    }

    /// Stores one of the tokenizer's files, unless it is there. `content` is awaited only then.
    pub async fn store_tokenizer_file(
        &self,
        name: &str,
        content: impl Future<Output = Bytes>,
    ) -> Result<()> {
        let path = format!("{}/{name}", self.draft.tokenizer);
        if !self.has_file(&path).await? {
            put(&self.folder, &path, content.await, WriteMode::IfAbsent).await?;
        }
        Ok(())
    }

    pub(super) fn shard_file(&self, unit: usize, name: &str) -> ShardFile {
        let waiting = self
            .draft
            .waiting
            .as_ref()
            .map(|folder| waiting_name(folder, name));
        let visible = (unit < self.visible_units).then(|| name.into());
        ShardFile::new(&self.folder, waiting.into_iter().chain(visible))
    }

    /// As the job found it when it began or, without a listing, as it is now.
    pub(super) async fn find_shard(&self, unit: usize, name: &str) -> Result<Option<PinnedFile>> {
        let file = self.shard_file(unit, name);
        match &self.listing {
            Some(listing) => Ok(file.among(listing)),
            None => file.find().await,
        }
    }

    fn is_among(&self, shard: &Shard, listing: &Listing) -> bool {
        let unit = layout::parse_shard_name(&shard.name).map(|(unit, _)| unit);
        unit.is_some_and(|unit| self.shard_file(unit, &shard.name).among(listing).is_some())
    }

    /// Whether the shard was there when the job began.
    pub fn is_reused(&self, shard: &Shard) -> bool {
        self.listing
            .as_ref()
            .is_some_and(|listing| self.is_among(shard, listing))
    }

    /// The finished run's entry for the shard of this name.
    pub(super) fn published_entry(&self, name: &str) -> Option<&Shard> {
        self.manifest.as_ref()?.shard(name)
    }

    /// Whether the unit is one of the finished run's, so that writing a shard of it mends the run.
    pub fn is_mending(&self, unit: usize) -> bool {
        let kept = self
            .earlier_run
            .as_ref()
            .filter(|run| self.draft.builds_on(run));
        !self.may_write || kept.is_some_and(|run| unit < end_of_units(&run.plans))
    }

    pub(super) fn check_may_write(&self) -> Result<()> {
        match self.may_write {
            true => Ok(()),
            false => Err(self.conflict("the run is finished; plan its job again")),
        }
    }

    /// The same job, with the folder as it is now.
    pub async fn with_fresh_listing(&self) -> Result<Self> {
        let listing = layout::list(&self.folder).await?;
        Ok(Self {
            folder: self.folder.clone(),
            log: Mutex::new(self.log().clone()),
            draft: self.draft.clone(),
            earlier_run: self.earlier_run.clone(),
            manifest: self.manifest.clone(),
            listing: Some(listing),
            ..*self
        })
    }

    fn standing(&self, state: &State) -> Standing {
        let is_own = |draft: &&Draft| {
            draft.waiting == self.draft.waiting && begin_with(&draft.plans, self.plans())
        };
        if let Some(draft) = state.draft().filter(is_own).filter(|_| self.may_write) {
            return Standing::Drafted(draft.clone());
        }
        // A run that is to be mended has the job's plans from the start.
        let new_run = state
            .run()
            .filter(|&run| Some(run) != self.earlier_run.as_ref());
        match new_run {
            Some(run) if begin_with(&run.plans, self.plans()) => Standing::Published,
            _ => Standing::Displaced,
        }
    }

    fn displaced(&self) -> Error {
        self.conflict(
            "the plan was replaced by another job's, or deleted, so the run lacks this job's rows; run it again",
        )
    }

    async fn latest_log(&self) -> Result<Log> {
        let mut log = self.log().clone();
        if log.refresh().await? {
            *self.log() = log.clone();
        }
        Ok(log)
    }

    /// Fails if the job's work is of no use any more.
    pub async fn check_still_wanted(&self) -> Result<()> {
        match self.standing(self.latest_log().await?.state()) {
            Standing::Displaced => Err(self.displaced()),
            Standing::Drafted(_) | Standing::Published => Ok(()),
        }
    }

    /// Fails where [`publish`](Self::publish) would refuse, and changes nothing.
    pub async fn check_may_publish(&self, manifest: &Manifest) -> Result<()> {
        let listing = layout::list(&self.folder).await?;
        let log = self.latest_log().await?;
        match self.standing(log.state()) {
            Standing::Drafted(_) => self.check_complete(&log, manifest, &listing).await,
            Standing::Published => Ok(()),
            Standing::Displaced => Err(self.displaced()),
        }
    }

    /// Makes the draft the folder's run. Once it has become that, the job can no longer be cancelled.
    pub async fn publish(&self, manifest: &Manifest, progress: &Progress) -> Result<()> {
        let mut log = progress
            .unless_cancelled(self.commit_manifest(manifest))
            .await?;
        if log.is_own_commit() {
            moving::complete(&mut log).await?;
        } else if let State::Moving { .. } = log.state() {
            moving::take_over(&mut log).await?;
        } else {
            moving::restore_copies(&mut log).await?;
            sweep(&log, &layout::list(&self.folder).await?).await;
        }
        *self.log() = log.clone();
        match self.standing(log.state()) {
            Standing::Displaced => Err(self.displaced()),
            Standing::Drafted(_) | Standing::Published => Ok(()),
        }
    }

    /// Gives the log once its run has the job's rows, whoever has committed that.
    async fn commit_manifest(&self, manifest: &Manifest) -> Result<Log> {
        loop {
            // Whatever another job has moved by the time of the listing, the log will show.
            let listing = layout::list(&self.folder).await?;
            let mut log = self.latest_log().await?;
            let draft = match self.standing(log.state()) {
                Standing::Drafted(draft) if draft.plans.len() == self.plans().len() => draft,
                Standing::Drafted(_) => {
                    return Err(self.conflict(
                        "another job has added inputs to this one, and is to finish both",
                    ));
                }
                Standing::Displaced => return Err(self.displaced()),
                Standing::Published if self.may_write => return Ok(log),
                Standing::Published => {
                    return self
                        .check_no_other_shard(&log, manifest, &listing)
                        .map(|()| log);
                }
            };
            self.check_complete(&log, manifest, &listing).await?;

            let run = Snapshot {
                plans: draft.plans,
                tokenizer: draft.tokenizer,
                manifest: format!("{}/manifest.json", log.attempt_folder()),
            };
            put(
                &self.folder,
                &run.manifest,
                seal(manifest)?,
                WriteMode::Replace,
            )
            .await?;
            let shown_units = visible_shards(&listing).map(|(_, unit)| unit + 1).max();
            let reserved_units = end_of_units(&run.plans).max(shown_units.unwrap_or(0));
            let waiting = draft.waiting;
            if log
                .try_commit(State::Moving { run, waiting }, reserved_units)
                .await?
            {
                *self.log() = log.clone();
                return Ok(log);
            }
        }
    }

    async fn check_complete(
        &self,
        log: &Log,
        manifest: &Manifest,
        listing: &Listing,
    ) -> Result<()> {
        if let Some(gone) = manifest
            .shards
            .iter()
            .find(|shard| !self.is_among(shard, listing))
        {
            return Err(self.conflict(format!(
                "the shard {} was deleted while the job ran; run it again",
                gone.name
            )));
        }
        let keeps_visible_shards = self.visible_units > 0;
        if keeps_visible_shards {
            return self.check_no_other_shard(log, manifest, listing);
        }
        let Some(replaced) = log.state().run().filter(|_| manifest.totals.rows == 0) else {
            return Ok(());
        };
        let replaced = if_readable(Manifest::read(&self.folder.join(&replaced.manifest)).await)?;
        match replaced.map_or(0, |replaced| replaced.totals.rows) {
            0 => Ok(()),
            rows => Err(self.conflict(format!(
                "the job gave no rows, so the run of {rows} row(s) stays as it is; check the input, or delete the folder"
            ))),
        }
    }

    /// A shard that no job can have left may be the user's, so it is not deleted.
    fn check_no_other_shard(
        &self,
        log: &Log,
        manifest: &Manifest,
        listing: &Listing,
    ) -> Result<()> {
        let is_of_a_job = |unit| unit < log.retired_units();
        let is_of_another_plan = |unit| {
            let mut plans = log
                .state()
                .plans()
                .filter(|plan| plan.units.start >= end_of_units(self.plans()));
            plans.any(|plan| plan.units.contains(&unit))
        };
        let mut shards = visible_shards(listing);
        let other = shards.find(|&(name, unit)| {
            manifest.shard(name).is_none() && !is_of_a_job(unit) && !is_of_another_plan(unit)
        });
        other.map_or(Ok(()), |(name, _)| {
            let cause = "this shard is no part of the job; remove it";
            Err(Error::new(ErrorKind::Conflict, cause).in_file(self.folder.join(name)))
        })
    }

    /// Reports the end of a job that has failed and writes no more. Its draft stays if it `can_resume`, or if
    /// the folder has nothing else.
    pub async fn give_up(&self, can_resume: bool) -> Result<()> {
        let mut log = self.latest_log().await?;
        if log.is_own_commit() {
            match log.state().clone() {
                State::Changing { run, .. } if !can_resume => {
                    _ = log.try_commit(State::Finished { run }, 0).await?
                }
                // This frees the numbers of its units for a corrected job.
                state @ State::Unfinished { .. } => _ = log.try_commit(state, 0).await?,
                _ => {}
            }
        }
        sweep(&log, &layout::list(&self.folder).await?).await;
        Ok(())
    }
}
