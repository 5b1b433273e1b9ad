//! Claims an output folder for a plan, or finds that the same plan has it already.

use futures::future::join_all;

use super::changes;
use super::plan_file::{ON_BAD_ROW, PlanFile, StoredPlan};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::shards::Run;
use crate::shards::folder::{MANIFEST, PLAN, STAGING, is_litter, is_private, is_shard_name, put};
use crate::shards::manifest::FormatVersion;
use crate::storage::local::is_abandoned;
use crate::storage::{Commit, Listing, Location, PinnedFile, REQUESTS, try_map};

/// An output folder before it is claimed.
pub(super) struct Unclaimed {
    location: Location,
    /// Made before the plan is read, so that whatever it shows of ours has its plan by then.
    listing: Listing,
    /// The run whose folder holds this one.
    outer_run: Option<Location>,
}

pub(super) struct Claim {
    /// The folder's plan, which an earlier release may have divided otherwise.
    pub stored: StoredPlan,
    /// The files that were there, and still are.
    pub listing: Listing,
}

async fn if_run(folder: Location) -> Option<Location> {
    // The folders above an output are often closed to its writer.
    let is_run = matches!(folder.join(PLAN).stat().await, Ok(Some(_)));
    is_run.then_some(folder)
}

impl Unclaimed {
    pub async fn survey(location: Location) -> Result<Self> {
        let outer_runs = join_all(location.ancestors().into_iter().map(if_run));
        let (listing, outer_runs) = futures::join!(location.list(is_litter), outer_runs);
        Ok(Self {
            listing: listing?,
            outer_run: outer_runs.into_iter().flatten().next(),
            location,
        })
    }

    fn conflict(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Conflict, cause).in_file(&self.location)
    }

    /// `files` are the plan's inputs, as they are now.
    pub async fn claim(
        mut self,
        plan: PlanFile,
        files: &[PinnedFile],
        overwrite: bool,
    ) -> Result<Claim> {
        let stored = self.stored_plan(overwrite).await?;
        let has_our_files = self.listing.contains_key(PLAN) || self.listing.contains_key(MANIFEST);
        let is_ours = stored.is_some() || (overwrite && has_our_files);
        self.check_free(is_ours)?;
        self.sweep_staging().await?;

        // Even when overwriting, an unfinished run of the same plan goes on, so one command can be retried.
        let is_finished = self.listing.contains_key(MANIFEST);
        if let Some(stored) = stored.filter(|_| !(overwrite && is_finished)) {
            match self.change(&stored, &plan, files).await {
                Ok(None) => return self.resume(stored, &plan).await,
                Ok(Some(_)) if overwrite => {}
                Ok(Some(change)) => return Err(self.other_job(&change)),
                Err(error) if overwrite && error.kind() == ErrorKind::Data => {}
                Err(error) => return Err(error),
            }
        }
        if is_ours {
            self.clear().await?;
        }
        self.start(plan, files).await
    }

    async fn stored_plan(&self, overwrite: bool) -> Result<Option<StoredPlan>> {
        if self.listing.is_empty() {
            return Ok(None);
        }
        match StoredPlan::read(&self.location).await {
            Err(error) if error.kind() == ErrorKind::Io => Err(error),
            Err(_) if overwrite => Ok(None),
            stored => stored.map_err(|error| error.advising("⟦overwrite=true⟧ starts again")),
        }
    }

    fn check_free(&self, is_ours: bool) -> Result<()> {
        let may_stay = |name: &str| {
            name.starts_with(STAGING) || (is_ours && (is_private(name) || is_shard_name(name)))
        };
        if let Some(name) = self.listing.keys().find(|name| !may_stay(name)) {
            return Err(self.conflict(format!(
                "the folder holds files that this job did not write, such as {name:?}; choose a new or empty folder"
            )));
        }
        match &self.outer_run {
            Some(outer) if !is_ours => Err(self.conflict(format!(
                "the folder lies inside the run {outer}, whose readers would take these shards for its own; \
                 choose another output"
            ))),
            _ => Ok(()),
        }
    }

    async fn sweep_staging(&self) -> Result<()> {
        if self.location.is_remote() {
            return Ok(());
        }
        for name in self.listing.keys() {
            if name.starts_with(STAGING) && is_abandoned(self.location.join(name).path()) {
                self.location.join(name).delete().await?;
            }
        }
        Ok(())
    }

    async fn change(
        &self,
        stored: &StoredPlan,
        plan: &PlanFile,
        files: &[PinnedFile],
    ) -> Result<Option<String>> {
        match changes::between_plans(&stored.plan, plan).in_file(self.location.join(PLAN))? {
            None => changes::in_content(&stored.plan, files, &self.location, &self.listing).await,
            change => Ok(change),
        }
    }

    fn other_job(&self, change: &str) -> Error {
        self.conflict(format!(
            "the folder holds another job: {change}; choose another output, or pass ⟦overwrite=true⟧"
        ))
    }

    /// The manifest goes first and the plan last, so a crash on the way leaves an unfinished old run.
    async fn clear(&mut self) -> Result<()> {
        let mut listing = std::mem::take(&mut self.listing);
        listing.retain(|name, _| name != PLAN && name != MANIFEST);
        let folder = &self.location;
        folder.join(MANIFEST).delete().await?;
        try_map(listing.into_keys(), REQUESTS, |name| async move {
            folder.join(&name).delete().await
        })
        .await?;
        folder.join(PLAN).delete().await
    }

    async fn start(self, plan: PlanFile, files: &[PinnedFile]) -> Result<Claim> {
        let (ours, bytes) = StoredPlan::sealed(plan, FormatVersion::LATEST)?;
        if put(&self.location, PLAN, bytes, Commit::IfAbsent).await? {
            return Ok(Claim {
                stored: ours,
                listing: self.listing,
            });
        }
        // Another run has been quicker.
        let Some(theirs) = StoredPlan::read(&self.location).await? else {
            return Err(self.conflict("another run is claiming the folder; run the job again"));
        };
        match self.change(&theirs, &ours.plan, files).await? {
            Some(change) => Err(self.other_job(&change)),
            None => self.resume(theirs, &ours.plan).await,
        }
    }

    /// Brings the stored plan up to date with what may change in one job: skipping, and the inputs' stamps.
    async fn resume(self, mut stored: StoredPlan, now: &PlanFile) -> Result<Claim> {
        let plan = &mut stored.plan;
        let starts_skipping = changes::starts_skipping(plan, now);
        let is_restamped = stored.version != FormatVersion::First && plan.inputs != now.inputs;
        if starts_skipping {
            plan.settings[ON_BAD_ROW] = now.settings[ON_BAD_ROW].clone();
        }
        if is_restamped {
            plan.inputs.clone_from(&now.inputs);
        }
        if starts_skipping || is_restamped {
            let (updated, bytes) = StoredPlan::sealed(stored.plan, stored.version)?;
            put(&self.location, PLAN, bytes, Commit::Replace).await?;
            stored = updated;
        }
        self.withdraw_stale_manifest().await?;
        Ok(Claim {
            stored,
            listing: self.listing,
        })
    }

    /// Takes the manifest away if a shard has gone missing since, for it means that all are there.
    async fn withdraw_stale_manifest(&self) -> Result<()> {
        if !self.listing.contains_key(MANIFEST) {
            return Ok(());
        }
        let is_whole = match Run::find(&self.location).await {
            Ok(Some(run)) => run
                .manifest
                .shards
                .iter()
                .all(|shard| self.listing.contains_key(&shard.name)),
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            Ok(None) | Err(_) => false,
        };
        if !is_whole {
            self.location.join(MANIFEST).delete().await?;
        }
        Ok(())
    }
}
