//! Claims an output folder for a job: it starts a run there, resumes one, or appends to one.

use std::collections::HashSet;

use super::changes::{Comparison, starts_skipping};
use super::folder::Folder;
use super::plan_file::{ON_BAD_ROW, Position, StoredPlan};
use super::request::Request;
use crate::error::{ErrorKind, InFile, Result};
use crate::shards::folder::{PLAN, plan_name};
use crate::shards::manifest::FormatVersion;
use crate::source::{LookAhead, Surveyed};
use crate::storage::WriteMode;

const LISTED_CHANGES: usize = 3;

/// What a job may do to a run that it finds.
#[derive(Clone, Copy, Default)]
pub(super) struct Rights {
    pub append: bool,
    /// With `append`, this reaches no further than an unfinished append.
    pub overwrite: bool,
}

impl Rights {
    pub fn may_replace_run(self) -> bool {
        self.overwrite && !self.append
    }
}

pub(super) struct Claim<'a> {
    pub folder: Folder,
    pub request: &'a Request<'a>,
    pub rights: Rights,
}

fn listed(mut changes: Vec<String>) -> String {
    if changes.len() > LISTED_CHANGES {
        let more = changes.split_off(LISTED_CHANGES).len();
        changes.push(format!("and {more} more changes"));
    }
    changes.join(", ")
}

impl<'a> Claim<'a> {
    /// Gives the folder, whose plans then cover all of the job's inputs.
    pub async fn make(mut self, look_ahead: &LookAhead<'_>) -> Result<Folder> {
        let folder = &self.folder;
        let has_our_files = folder.listing.contains_key(PLAN) || folder.has_manifest();
        let is_ours = !folder.plans.is_empty() || (self.rights.may_replace_run() && has_our_files);
        folder.check_free(is_ours)?;
        folder.sweep_staging().await?;
        if self.can_go_on().await? {
            return self.go_on().await;
        }
        let plan = self.request.first_plan(look_ahead).await?;
        if is_ours {
            self.folder.clear().await?;
        }
        if let Some(stored) =
            StoredPlan::create(&self.folder.location, plan, Position::default()).await?
        {
            self.folder.plans.push(stored);
            return Ok(self.folder);
        }
        // Another job has been quicker.
        self.folder.plans = StoredPlan::read_all(&self.folder.location).await?;
        self.rights.overwrite = false;
        if !self.can_go_on().await? {
            return Err(self
                .folder
                .conflict("another job is claiming the folder; run this one again"));
        }
        self.go_on().await
    }

    /// False if there is no run, or one that the job is to replace. It fails at any other that is not the job's.
    async fn can_go_on(&mut self) -> Result<bool> {
        if self.folder.plans.is_empty() {
            return Ok(false);
        }
        if self.rights.may_replace_run() {
            // An unfinished run of the same job goes on, so that one command can be retried.
            return match self.folder.has_manifest() {
                true => Ok(false),
                false => match self.change().await {
                    Err(error) if error.kind() == ErrorKind::Data => Ok(false),
                    change => Ok(change?.is_none()),
                },
            };
        }
        while let Some(Change { plan, text }) = self.change().await? {
            let finished = self.folder.finished_plans();
            let is_in_unfinished_append =
                finished > 0 && plan.is_some_and(|number| number >= finished);
            if is_in_unfinished_append && self.rights.overwrite {
                self.folder.drop_last_plan().await?;
                continue;
            }
            let cause = if is_in_unfinished_append {
                format!(
                    "the run has an unfinished append that differs: {text}; drop it by passing both ⟦append=true⟧ and ⟦overwrite=true⟧, or finish it if it reads files"
                )
            } else if self.rights.append && finished == 0 {
                format!(
                    "the folder's run is not finished, and this job would not finish it: {text}; run the first job again before you append"
                )
            } else if self.rights.append {
                format!(
                    "this cannot be appended to the folder's run: {text}; choose another output"
                )
            } else if plan.is_none() {
                format!(
                    "the folder holds another job: {text}; pass ⟦append=true⟧ or ⟦overwrite=true⟧, or choose another output"
                )
            } else {
                format!(
                    "the folder holds another job: {text}; choose another output, or pass ⟦overwrite=true⟧"
                )
            };
            return Err(self.folder.conflict(cause));
        }
        Ok(true)
    }

    fn is_settled(&self, stored: &StoredPlan) -> bool {
        self.rights.append && stored.position.number < self.folder.finished_plans()
    }

    /// The inputs that no plan has. A stream is always new.
    fn new_inputs(&self) -> Vec<&'a Surveyed> {
        let planned = self
            .folder
            .plans
            .iter()
            .flat_map(|stored| &stored.plan.inputs);
        let urls: HashSet<&str> = planned.map(|entry| entry.url.as_str()).collect();
        let is_new =
            |input: &&Surveyed| input.entry.is_stream || !urls.contains(input.entry.url.as_str());
        self.request.inputs.iter().filter(is_new).collect()
    }

    async fn change(&self) -> Result<Option<Change>> {
        let Folder {
            location,
            listing,
            plans,
            ..
        } = &self.folder;
        let compare = |stored| Comparison {
            stored,
            request: self.request,
            is_settled: self.is_settled(stored),
        };
        let new_files = self
            .new_inputs()
            .into_iter()
            .filter(|_| !self.rights.append);
        let added = Vec::from_iter(
            new_files.map(|input| format!("the input {} was added", input.entry.url)),
        );
        for stored in plans {
            let number = stored.position.number;
            let mut changes = compare(stored)
                .in_plan()
                .in_file(location.join(&plan_name(number)))?;
            if !changes.is_empty() {
                if !stored.plan.inputs.iter().any(|input| input.is_stream) {
                    changes.extend(added);
                }
                return Ok(Some(Change::new(Some(number), changes)));
            }
        }
        if !added.is_empty() {
            return Ok(Some(Change::new(None, added)));
        }
        for stored in plans {
            if let Some(change) = compare(stored).in_content(location, listing).await? {
                return Ok(Some(Change::new(
                    Some(stored.position.number),
                    vec![change],
                )));
            }
        }
        Ok(None)
    }

    async fn go_on(mut self) -> Result<Folder> {
        for number in 0..self.folder.plans.len() {
            self.update_plan(number).await?;
        }
        self.append().await?;
        self.folder.withdraw_stale_manifest().await?;
        Ok(self.folder)
    }

    /// Brings a plan up to date with what may change in one job: skipping, and the inputs' stamps.
    async fn update_plan(&mut self, number: usize) -> Result<()> {
        let is_settled = self.is_settled(&self.folder.plans[number]);
        let stored = &mut self.folder.plans[number];
        let mut is_changed = !is_settled && starts_skipping(&stored.plan, self.request);
        if is_changed {
            stored
                .plan
                .settings
                .insert(ON_BAD_ROW.into(), "skip".into());
        }
        for planned in stored
            .plan
            .inputs
            .iter_mut()
            .filter(|planned| planned.stamp.is_some())
        {
            if let Some(now) = self
                .request
                .input_named(planned)
                .filter(|now| now.entry.stamp != planned.stamp)
            {
                planned.clone_from(&now.entry);
                is_changed = true;
            }
        }
        if is_changed {
            stored
                .write(&self.folder.location, WriteMode::Replace)
                .await?;
        }
        Ok(())
    }

    async fn append(&mut self) -> Result<()> {
        let inputs = self.new_inputs();
        let Folder {
            location, plans, ..
        } = &self.folder;
        let Some(last) = plans.last().filter(|_| !inputs.is_empty()) else {
            return Ok(());
        };
        let plan = self.request.plan_after(&last.plan, &inputs)?;
        let position = StoredPlan::position_after(plans);
        let Some(stored) = StoredPlan::create(location, plan, position).await? else {
            return Err(self
                .folder
                .conflict("another job is appending to the run; run this one again"));
        };
        self.folder.plans.push(stored);
        Ok(())
    }
}

/// Why a folder's run is not the job's.
struct Change {
    /// The first plan that differs. `None` if the job only has more inputs.
    plan: Option<usize>,
    text: String,
}

impl Change {
    fn new(plan: Option<usize>, changes: Vec<String>) -> Self {
        Self {
            plan,
            text: listed(changes),
        }
    }
}

/// What the user should hear of a run that a job goes on with.
pub(super) fn warning(folder: &Folder) -> Option<String> {
    (folder.plans.first()?.version == FormatVersion::First).then(|| {
        "this run has format version 1, which recorded no digests of its input, so a change that kept a \
         file's size may go unnoticed; to be sure, start again in another folder"
            .into()
    })
}
