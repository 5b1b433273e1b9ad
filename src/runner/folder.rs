//! An output folder as a job finds it, and clearing it.

use futures::future::join_all;

use super::plan_file::StoredPlan;
use crate::error::{Error, ErrorKind, Result};
use crate::shards::Run;
use crate::shards::folder::{
    MANIFEST, PLAN, STAGING, is_litter, is_plan_name, is_private, is_shard_name, plan_name, unit_of,
};
use crate::shards::manifest::Manifest;
use crate::storage::local::delete_if_abandoned;
use crate::storage::{Listing, Location, REQUESTS, try_map};

pub(super) struct Folder {
    pub location: Location,
    /// Made before the plans are read, so that whatever it shows of ours has its plan by then.
    pub listing: Listing,
    pub plans: Vec<StoredPlan>,
    /// `None` also if it is damaged.
    manifest: Option<Manifest>,
    /// The run whose folder holds this one.
    outer_run: Option<Location>,
}

async fn if_run(folder: Location) -> Option<Location> {
    // The folders above an output are often closed to its writer.
    let is_run = matches!(folder.join(PLAN).stat().await, Ok(Some(_)));
    is_run.then_some(folder)
}

/// Takes a damaged file for none, and passes on a fault that trying again may mend.
fn unless_damaged<T: Default>(read: Result<T>) -> Result<T> {
    match read {
        Err(error) if error.kind() != ErrorKind::Io => Ok(T::default()),
        read => read,
    }
}

pub(super) async fn read_manifest(folder: &Location) -> Result<Option<Manifest>> {
    Ok(unless_damaged(Run::find(folder).await)?.map(|run| run.manifest))
}

impl Folder {
    /// A job that `may_replace` what it finds can do without its plans.
    pub async fn survey(location: Location, may_replace: bool) -> Result<Self> {
        let outer_runs = join_all(location.ancestors().into_iter().map(if_run));
        let (listing, outer_runs) = futures::join!(location.list(is_litter), outer_runs);
        let mut folder = Self {
            listing: listing?,
            plans: Vec::new(),
            manifest: None,
            outer_run: outer_runs.into_iter().flatten().next(),
            location,
        };
        if folder.has_manifest() {
            folder.manifest = read_manifest(&folder.location).await?;
        }
        if !folder.listing.is_empty() {
            folder.plans = match StoredPlan::read_all(&folder.location).await {
                plans if may_replace => unless_damaged(plans)?,
                Err(error) if error.kind() != ErrorKind::Io => {
                    return Err(error.advising("⟦overwrite=true⟧ starts again"));
                }
                plans => plans?,
            };
        }
        Ok(folder)
    }

    pub fn conflict(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Conflict, cause).in_file(&self.location)
    }

    pub fn has_manifest(&self) -> bool {
        self.listing.contains_key(MANIFEST)
    }

    /// How many of the plans the manifest covers.
    pub fn finished_plans(&self) -> usize {
        self.manifest
            .as_ref()
            .map_or(0, |manifest| manifest.appends + 1)
    }

    /// `is_ours` says that it holds a run.
    pub fn check_free(&self, is_ours: bool) -> Result<()> {
        let may_stay = |name: &str| {
            name.starts_with(STAGING) || (is_ours && (is_private(name) || is_shard_name(name)))
        };
        if let Some(name) = self.listing.keys().find(|name| !may_stay(name)) {
            return Err(self.conflict(format!(
                "the folder holds files that this job did not write, such as {name:?}; choose a new or empty folder"
            )));
        }
        if self.finished_plans() > self.plans.len() && !self.plans.is_empty() {
            return Err(self
                .conflict("the plan of an append is lost; write the run again in another folder"));
        }
        match &self.outer_run {
            Some(outer) if !is_ours => Err(self.conflict(format!(
                "the folder lies inside the run {outer}, whose readers would take these shards for its own; \
                 choose another output"
            ))),
            _ => Ok(()),
        }
    }

    pub async fn sweep_staging(&self) -> Result<()> {
        if self.location.is_remote() {
            return Ok(());
        }
        for name in self.listing.keys() {
            if name.starts_with(STAGING) {
                delete_if_abandoned(self.location.join(name).path())?;
            }
        }
        Ok(())
    }

    /// The manifest goes first and the plans last, so a crash on the way leaves an unfinished old run.
    pub async fn clear(&mut self) -> Result<()> {
        self.withdraw_manifest().await?;
        self.delete_where(|name| !is_plan_name(name)).await?;
        let mut plans = Vec::from_iter(std::mem::take(&mut self.listing).into_keys());
        plans.sort_by_key(|name| std::cmp::Reverse((name != PLAN, name.clone())));
        for name in plans {
            self.location.join(&name).delete().await?;
        }
        self.plans.clear();
        Ok(())
    }

    /// Removes the last plan and its shards, which no manifest may list.
    pub async fn drop_last_plan(&mut self) -> Result<()> {
        let Some(last) = self.plans.pop() else {
            return Ok(());
        };
        self.delete_where(|name| unit_of(name).is_some_and(|unit| last.units().contains(&unit)))
            .await?;
        let name = plan_name(last.position.number);
        self.location.join(&name).delete().await
    }

    async fn delete_where(&mut self, is_doomed: impl Fn(&str) -> bool) -> Result<()> {
        let doomed = Vec::from_iter(self.listing.keys().filter(|name| is_doomed(name)).cloned());
        self.listing.retain(|name, _| !is_doomed(name));
        let folder = &self.location;
        try_map(doomed, REQUESTS, |name| async move {
            folder.join(&name).delete().await
        })
        .await?;
        Ok(())
    }

    async fn withdraw_manifest(&mut self) -> Result<()> {
        self.listing.remove(MANIFEST);
        self.manifest = None;
        self.location.join(MANIFEST).delete().await
    }

    /// Takes the manifest away if it is damaged or a shard has gone missing, for it means that all are there.
    pub async fn withdraw_stale_manifest(&mut self) -> Result<()> {
        let is_whole = |manifest: &Manifest| {
            manifest
                .shards
                .iter()
                .all(|shard| self.listing.contains_key(&shard.name))
        };
        if self.has_manifest() && !self.manifest.as_ref().is_some_and(is_whole) {
            self.withdraw_manifest().await?;
        }
        Ok(())
    }
}
