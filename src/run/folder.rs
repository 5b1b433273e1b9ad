//! An output folder as a job finds it, and the commit with which the job begins.

use std::collections::HashSet;

use futures::future::join_all;

use super::layout::{
    self, STAGING, TOKENIZER_FILES, is_inside, is_private, is_shard_name, parse_shard_name, put,
    shard_name, visible_shards, waiting_name, waiting_shards,
};
use super::log::{Log, holds_run, is_run};
use super::manifest::Manifest;
use super::moving;
use super::plan::{PlanFile, StoredPlan};
use super::reads::UnitReads;
use super::seal::{if_readable, seal};
use super::state::{Draft, PlanEntry, Snapshot, State, end_of_units};
use super::sweep::{delete_surplus_shards, sweep};
use super::writer::Writer;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::run::splits::Split;
use crate::shard::entry::Shard;
use crate::storage::local::delete_if_abandoned;
use crate::storage::{Listing, Location, PinnedFile, REQUESTS, WriteMode, try_map};

const START_AGAIN: &str = "⟦overwrite=true⟧ starts again";

/// What a job builds on. Any draft that it does not build on is dropped.
pub(crate) enum Basis {
    Nothing,
    Run(Snapshot),
    Draft(Draft),
}

pub(crate) struct OutputFolder {
    log: Log,
    /// Made after the log was read, so it has all that the log's latest commit needs.
    listing: Listing,
    /// The finished run's. `None` also if it is damaged.
    manifest: Option<Manifest>,
    /// The run was not quite finished, and opening the folder has finished it.
    pub was_moving: bool,
}

fn with_advice(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Data | ErrorKind::NotFound => error.advising(START_AGAIN),
        _ => error,
    }
}

/// The run whose folder holds this one.
async fn outer_run(folder: &Location) -> Option<Location> {
    // The folders above an output are often closed to its writer.
    let if_run = |outer: Location| async move { holds_run(&outer).await.ok()?.then_some(outer) };
    let found = join_all(folder.ancestors().into_iter().map(if_run)).await;
    found.into_iter().flatten().next()
}

/// The entries, without checksums, of the shards that the draft of a run's first job has so far.
pub(crate) async fn describe_draft(folder: &Location, draft: &Draft) -> Result<Vec<Shard>> {
    let listing = layout::list(folder).await?;
    let names = match &draft.waiting {
        Some(waiting) => Vec::from_iter(waiting_shards(&listing, waiting)),
        None => visible_shards(&listing).map(|(name, _)| name).collect(),
    };
    let describe = async |name: &str| {
        let path = draft
            .waiting
            .as_ref()
            .map_or(name.into(), |waiting| waiting_name(waiting, name));
        let file = PinnedFile::new(folder.join(&path), listing[&path].clone());
        Shard::describe(name, file).await
    };
    try_map(0..names.len(), REQUESTS, |index| describe(names[index])).await
}

impl OutputFolder {
    /// Refuses a folder that holds anything but a run, and completes any move that another job has left undone.
    pub async fn open(location: &Location, may_replace: bool) -> Result<Self> {
        let mut was_moving = false;
        loop {
            let log = match may_replace {
                true => Log::open_despite_damage(location).await?,
                false => Log::open(location).await.map_err(with_advice)?,
            };
            let mut folder = Self {
                listing: layout::list(location).await?,
                manifest: None,
                was_moving,
                log,
            };
            match folder.check_free(may_replace).await {
                Err(_) if folder.has_changed().await? => continue,
                checked => checked?,
            }
            if let State::Moving { .. } = folder.state() {
                moving::take_over(&mut folder.log).await?;
                was_moving = true;
                continue;
            }
            if let Some(run) = folder.state().run() {
                folder.manifest = if_readable(Manifest::read(&location.join(&run.manifest)).await)?;
            }
            folder.delete_abandoned_uploads()?;
            return Ok(folder);
        }
    }

    pub fn location(&self) -> &Location {
        self.log.folder()
    }

    pub fn state(&self) -> &State {
        self.log.state()
    }

    /// Whether another job has committed since the folder was opened, and may have deleted what it listed.
    pub async fn has_changed(&self) -> Result<bool> {
        self.log.is_behind().await
    }

    pub fn conflict(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Conflict, cause).in_file(self.location())
    }

    async fn check_free(&self, may_replace: bool) -> Result<()> {
        self.log.check_no_other_commit(&self.listing)?;
        let is_ours =
            *self.state() != State::Empty || (may_replace && is_run(self.location()).await?);
        // A job that would have written splits here may have left their hidden files.
        let is_of_a_split = |name: &str| {
            name.split_once('/').is_some_and(|(split, below)| {
                Split::ALL.map(Split::name).contains(&split) && is_private(below)
            })
        };
        let may_stay = |name: &str| {
            is_private(name) || is_of_a_split(name) || (is_ours && is_shard_name(name))
        };
        if let Some(name) = self.listing.keys().find(|name| !may_stay(name)) {
            return Err(self.conflict(format!(
                "the folder holds files that this job did not write, such as {name:?}; choose a new or empty folder"
            )));
        }
        if !is_ours && let Some(outer) = outer_run(self.location()).await {
            return Err(self.conflict(format!(
                "the folder lies inside the run {outer}, whose readers would take these shards for its own; \
                 choose another output"
            )));
        }
        Ok(())
    }

    fn delete_abandoned_uploads(&self) -> Result<()> {
        if self.location().is_remote() {
            return Ok(());
        }
        for path in self.listing.keys().filter(|path| is_inside(path, STAGING)) {
            let file = self.location().join(path);
            delete_if_abandoned(file.path()).in_file(&file)?;
        }
        Ok(())
    }

    pub async fn read_plans(&self, entries: &[PlanEntry]) -> Result<Vec<StoredPlan>> {
        let finished_plans = self
            .manifest
            .as_ref()
            .map_or(1, |manifest| manifest.appends + 1);
        let is_of_run = self.state().run().is_some_and(|run| run.plans == entries);
        if is_of_run && entries.len() < finished_plans {
            return Err(self
                .conflict("a plan of the run is lost or damaged")
                .advising(START_AGAIN));
        }
        StoredPlan::read_all(self.location(), entries)
            .await
            .map_err(with_advice)
    }

    /// The unit and the piece of each shard that a job on this basis need not write.
    pub fn shards(&self, basis: &Basis) -> Vec<(usize, usize)> {
        let (waiting, visible_units) = match basis {
            Basis::Nothing => (None, 0),
            Basis::Run(run) => (None, end_of_units(&run.plans)),
            Basis::Draft(draft) => (draft.waiting.as_ref(), self.state().visible_units_of(draft)),
        };
        let visible = visible_shards(&self.listing).filter(|&(_, unit)| unit < visible_units);
        let mut names = Vec::from_iter(visible.map(|(name, _)| name));
        names.extend(
            waiting
                .into_iter()
                .flat_map(|waiting| waiting_shards(&self.listing, waiting)),
        );
        names.into_iter().filter_map(parse_shard_name).collect()
    }

    /// What one of a plan's units has read of its inputs.
    pub async fn reads(&self, stored: &StoredPlan, unit: usize) -> Result<UnitReads> {
        UnitReads::load(
            self.location(),
            &stored.entry.records,
            unit,
            &stored.plan.id,
        )
        .await
    }

    /// The units of the finished run of which a shard is missing.
    pub fn units_to_mend(&self) -> HashSet<usize> {
        let shards = self.manifest.iter().flat_map(|manifest| &manifest.shards);
        let missing = shards.filter(|shard| !self.listing.contains_key(&shard.name));
        missing
            .filter_map(|shard| Some(parse_shard_name(&shard.name)?.0))
            .collect()
    }

    /// Whether the finished run has its manifest, its tokenizer and all of its shards.
    pub fn is_whole(&self, run: &Snapshot) -> bool {
        let has_file = |name| {
            self.listing
                .contains_key(&format!("{}/{name}", run.tokenizer))
        };
        self.manifest.is_some()
            && TOKENIZER_FILES.into_iter().all(has_file)
            && self.units_to_mend().is_empty()
    }

    /// Stores a plan that follows `earlier`. No commit lists it until [`begin`](Self::begin).
    pub async fn add_plan(&self, plan: PlanFile, earlier: &[StoredPlan]) -> Result<StoredPlan> {
        let after_earlier = earlier.last().map_or(0, |last| last.entry.units.end);
        let first_unit = after_earlier.max(self.log.reserved_units());
        let mut stored = StoredPlan {
            entry: PlanEntry {
                file: String::new(),
                records: self.log.attempt_folder(),
                units: first_unit..first_unit + plan.units.len(),
            },
            plan,
            is_outdated: false,
        };
        self.store_plan(&mut stored).await?;
        Ok(stored)
    }

    /// Writes a plan to a file of its own. No commit lists it until [`begin`](Self::begin).
    pub async fn store_plan(&self, stored: &mut StoredPlan) -> Result<()> {
        let entry = &mut stored.entry;
        entry.file = format!(
            "{}/plan-{:06}.json",
            self.log.attempt_folder(),
            entry.units.start
        );
        put(
            self.location(),
            &entry.file,
            seal(&stored.plan)?,
            WriteMode::Replace,
        )
        .await?;
        Ok(())
    }

    /// Commits a draft of these plans. `None` if another job has committed first.
    pub async fn begin(mut self, basis: Basis, plans: &[StoredPlan]) -> Result<Option<Writer>> {
        let attempt = self.log.attempt_folder();
        let waiting = format!("{attempt}/waiting");
        let has_rows_to_keep =
            self.state().run().is_some() || visible_shards(&self.listing).next().is_some();
        let (tokenizer, waiting) = match basis {
            Basis::Draft(draft) => (draft.tokenizer, draft.waiting),
            Basis::Run(run) => (run.tokenizer, Some(waiting)),
            Basis::Nothing if has_rows_to_keep => {
                self.check_may_delete().await?;
                (attempt, Some(waiting))
            }
            Basis::Nothing => (attempt, None),
        };
        let draft = Draft {
            plans: plans.iter().map(|stored| stored.entry.clone()).collect(),
            tokenizer,
            waiting,
        };
        let state = self.state().with_draft(draft.clone());
        if !self
            .log
            .try_commit(state, draft.units_written_in_place())
            .await?
        {
            return Ok(None);
        }
        sweep(&self.log, &self.listing).await;
        Ok(Some(
            Writer::of_draft(self.log, draft).knowing(self.listing, self.manifest),
        ))
    }

    /// Without that right, a replacement would end among the old shards.
    async fn check_may_delete(&self) -> Result<()> {
        let no_shard = self.location().join(&shard_name(usize::MAX, 0));
        let deleted = no_shard.delete().await;
        deleted.map_err(|error| {
            self.conflict(format!(
                "replacing a run needs the right to delete its shards: {}",
                error.cause()
            ))
            .with_kind(error.kind())
        })
    }

    /// Drops the folder's draft with its shards. It must have no finished run.
    pub async fn vacate(mut self) -> Result<()> {
        if *self.state() == State::Empty {
            return Ok(());
        }
        if !self.log.try_commit(State::Empty, 0).await? {
            return Err(self.conflict("another job is writing to the folder"));
        }
        delete_surplus_shards(&self.log, &self.listing, usize::MAX).await?;
        sweep(&self.log, &self.listing).await;
        Ok(())
    }

    /// For a job that has nothing to add to the finished run.
    pub fn keep(self, run: Snapshot) -> Writer {
        Writer::of_run(self.log, run).knowing(self.listing, self.manifest)
    }
}
