//! Decides what a job does with the folder that it finds: start a run, go on with one, or leave it alone.

use super::changes::{Mismatch, Verdict, compare, starts_skipping};
use super::pairing::Pairing;
use super::planning::{ON_BAD_ROW, Sharing, SurveyedJob};
use crate::error::{Error, ErrorKind, Result};
use crate::run::manifest::{CREATED_BY, InputEntry};
use crate::run::plan::{PlanFile, StoredPlan};
use crate::run::{Basis, OutputFolder, Writer};
use crate::source::Surveyed;
use crate::storage::Location;

const WRITTEN_AGAIN: &str =
    "an earlier release had begun this run, so its shards were written again";

/// What a job may do to a run that it finds.
#[derive(Clone, Copy, Default)]
pub(super) struct Permissions {
    pub append: bool,
    /// Together with `append`, it may replace only an unfinished append, and never the run.
    pub overwrite: bool,
}

impl Permissions {
    pub fn may_replace_run(self) -> bool {
        self.overwrite && !self.append
    }
}

/// The finished run or the draft in a folder, on which a job may build.
struct EarlierWork {
    basis: Basis,
    plans: Vec<StoredPlan>,
}

/// An output folder, with those of its plans that may be the job's.
pub(super) struct FoundFolder {
    folder: OutputFolder,
    permissions: Permissions,
    draft: Option<EarlierWork>,
    run: Option<EarlierWork>,
}

/// A job that has begun, or has found that it has nothing to write.
pub(super) struct ClaimedFolder<'a> {
    pub writer: Writer,
    pub plans: Vec<StoredPlan>,
    /// For each input of each plan, the same one among the job's.
    pub inputs: Vec<Vec<Option<&'a Surveyed>>>,
    /// The job's inputs that the run has under other paths.
    pub moved_inputs: Vec<String>,
    pub warning: Option<&'static str>,
}

impl FoundFolder {
    pub async fn open(location: &Location, permissions: Permissions) -> Result<Self> {
        loop {
            let mut found = Self {
                folder: OutputFolder::open(location, permissions.may_replace_run()).await?,
                permissions,
                draft: None,
                run: None,
            };
            match found.read_plans().await {
                Err(_) if found.folder.has_changed().await? => {}
                read => return read.map(|()| found),
            }
        }
    }

    async fn read_plans(&mut self) -> Result<()> {
        let replaces = self.permissions.may_replace_run();
        let state = self.folder.state();
        // Not even `overwrite` starts again where the same job has been stopped just before its end.
        if let Some(run) = state.run().filter(|_| !replaces || self.folder.was_moving) {
            self.run = Some(EarlierWork {
                plans: self.folder.read_plans(&run.plans).await?,
                basis: Basis::Run(run.clone()),
            });
        }
        let has_same_aim = state.run().is_none() || state.is_replacing() == replaces;
        if let Some(draft) = state.draft().filter(|_| has_same_aim) {
            self.draft = match self.folder.read_plans(&draft.plans).await {
                Err(error) if self.permissions.overwrite && error.kind() != ErrorKind::Io => None,
                plans => Some(EarlierWork {
                    plans: plans?,
                    basis: Basis::Draft(draft.clone()),
                }),
            };
        }
        Ok(())
    }

    fn finished_plans(&self) -> usize {
        self.run.as_ref().map_or(0, |run| run.plans.len())
    }

    /// The plans that the job goes on with, if it is the job that made them.
    fn plans(&self) -> &[StoredPlan] {
        let latest = self.draft.as_ref().or(self.run.as_ref());
        let kept = latest.filter(|_| !self.permissions.may_replace_run());
        kept.map_or(&[], |candidate| &candidate.plans)
    }

    /// The first of the plans that the job goes on with.
    pub fn first_plan(&self) -> Option<&PlanFile> {
        self.plans().first().map(|stored| &stored.plan)
    }

    pub fn planned_inputs(&self) -> impl Iterator<Item = &InputEntry> {
        self.plans().iter().flat_map(|stored| &stored.plan.inputs)
    }

    /// The first plan of the finished run, unless the job is to replace that.
    pub fn finished_plan(&self) -> Option<&PlanFile> {
        let kept = self
            .run
            .as_ref()
            .filter(|_| !self.permissions.may_replace_run())?;
        kept.plans.first().map(|stored| &stored.plan)
    }

    /// Whether a job that writes to other folders may clear this one, whose run is then of no use. `urls` are the
    /// job's inputs, which an earlier release would have pooled here.
    pub fn may_be_vacated(&self, urls: &[&str]) -> bool {
        let Some(draft) = &self.draft else {
            return self.folder.state().run().is_none();
        };
        let is_same_command = draft
            .plans
            .iter()
            .all(|stored| stored.plan.created_by != CREATED_BY)
            && self
                .planned_inputs()
                .map(InputEntry::latest_url)
                .eq(urls.iter().copied());
        let is_dispensable = self.permissions.may_replace_run()
            || self.folder.shards(&draft.basis).is_empty()
            || is_same_command;
        self.folder.state().run().is_none() && is_dispensable
    }

    pub async fn vacate(self) -> Result<()> {
        self.folder.vacate().await
    }

    /// The inputs of the plans that lack shards, those of the latest plan first.
    pub fn inputs_to_read(&self) -> Vec<&InputEntry> {
        let to_mend = self.folder.units_to_mend();
        let lacks_shards = |&(number, stored): &(usize, &StoredPlan)| {
            let is_dropped = self.permissions.overwrite;
            let is_unfinished = number >= self.finished_plans() && !is_dropped;
            is_unfinished || to_mend.iter().any(|unit| stored.entry.units.contains(unit))
        };
        let plans = self.plans().iter().enumerate().filter(lacks_shards);
        plans
            .rev()
            .flat_map(|(_, stored)| &stored.plan.inputs)
            .collect()
    }

    /// Commits the job's draft. A job that loses the race for that looks at the folder again.
    pub async fn claim<'a>(mut self, job: &'a SurveyedJob<'a>) -> Result<ClaimedFolder<'a>> {
        let location = self.folder.location().clone();
        let mut has_rival = false;
        loop {
            let permissions = self.permissions;
            if let Some(claimed) = self.try_claim(job, has_rival).await? {
                return Ok(claimed);
            }
            has_rival = true;
            self = Self::open(&location, permissions).await?;
        }
    }

    /// `None` if another job commits first. `has_rival` says that one has, and its work must then stay.
    async fn try_claim<'a>(
        mut self,
        job: &'a SurveyedJob<'a>,
        has_rival: bool,
    ) -> Result<Option<ClaimedFolder<'a>>> {
        let mut warning = None;
        if let Some(draft) = self.draft.take() {
            match self.compare(job, &draft).await {
                Ok(Verdict::Outdated) => warning = Some(WRITTEN_AGAIN),
                Ok(Verdict::Same(inputs)) => return self.go_on(job, draft, inputs).await,
                Ok(Verdict::Other(_)) if has_rival => {}
                Ok(Verdict::Other(change)) => self.check_may_drop(&draft, change)?,
                Err(error)
                    if self.permissions.may_replace_run() && error.kind() == ErrorKind::Data => {}
                Err(error) => return Err(error),
            }
        }
        if has_rival && self.folder.state().draft().is_some() {
            return Err(self.rival());
        }
        if let Some(run) = self.run.take() {
            match self.compare(job, &run).await? {
                Verdict::Same(inputs) => return self.go_on(job, run, inputs).await,
                Verdict::Other(change) if !self.permissions.may_replace_run() => {
                    return Err(self.other_job(change));
                }
                Verdict::Other(_) | Verdict::Outdated => {}
            }
        }
        if has_rival {
            return Err(self.rival());
        }
        self.start_anew(job, warning).await
    }

    fn rival(&self) -> Error {
        let cause = "another job began to write to the folder at the same time; run this one again when that has ended";
        self.folder.conflict(cause)
    }

    async fn compare<'a>(
        &self,
        job: &'a SurveyedJob<'a>,
        candidate: &EarlierWork,
    ) -> Result<Verdict<'a>> {
        compare(
            job,
            &self.folder,
            &candidate.basis,
            &candidate.plans,
            self.settled_plans(),
        )
        .await
    }

    /// How many of the first plans the job appends to, and so need not name the inputs of.
    fn settled_plans(&self) -> usize {
        let finished = self.folder.state().run().map_or(0, |run| run.plans.len());
        if self.permissions.append { finished } else { 0 }
    }

    /// Another job's draft is in the way only if it has shards of its own.
    fn check_may_drop(&self, draft: &EarlierWork, change: Mismatch) -> Result<()> {
        if self.permissions.may_replace_run() {
            return Ok(());
        }
        let finished = self.finished_plans();
        let own_plans = &draft.plans[finished..];
        let is_own = |&(unit, _): &(usize, usize)| {
            own_plans
                .iter()
                .any(|stored| stored.entry.units.contains(&unit))
        };
        let has_shards = self.folder.shards(&draft.basis).iter().any(is_own);
        if !has_shards {
            return Ok(());
        }
        let Mismatch { plan, text } = &change;
        match self.run {
            Some(_) if self.permissions.overwrite || plan.is_none_or(|number| number < finished) => Ok(()),
            Some(_) => Err(self.folder.conflict(format!(
                "the run has an unfinished append that differs: {text}; drop it by passing both ⟦append=true⟧ and ⟦overwrite=true⟧, or finish it if it reads files"
            ))),
            None if self.permissions.append => Err(self.folder.conflict(format!(
                "the folder's run is not finished, and this job would not finish it: {text}; run the first job again before you append"
            ))),
            None => Err(self.other_job(change)),
        }
    }

    fn other_job(&self, Mismatch { plan, text }: Mismatch) -> Error {
        self.folder.conflict(match plan {
            _ if self.permissions.append => {
                format!("this cannot be appended to the folder's run: {text}; choose another output")
            }
            None => format!(
                "the folder holds another job: {text}; pass ⟦append=true⟧ or ⟦overwrite=true⟧, or choose another output"
            ),
            Some(_) => format!(
                "the folder holds another job: {text}; choose another output, or pass ⟦overwrite=true⟧"
            ),
        })
    }

    async fn start_anew<'a>(
        self,
        job: &'a SurveyedJob<'a>,
        warning: Option<&'static str>,
    ) -> Result<Option<ClaimedFolder<'a>>> {
        let plans = vec![self.folder.add_plan(job.first_plan().await?, &[]).await?];
        let writer = self.folder.begin(Basis::Nothing, &plans).await?;
        Ok(writer.map(|writer| ClaimedFolder {
            writer,
            plans,
            inputs: vec![job.inputs.iter().copied().map(Some).collect()],
            moved_inputs: Vec::new(),
            warning,
        }))
    }

    async fn go_on<'a>(
        self,
        job: &'a SurveyedJob<'a>,
        candidate: EarlierWork,
        pairing: Pairing<'a>,
    ) -> Result<Option<ClaimedFolder<'a>>> {
        let EarlierWork { basis, mut plans } = candidate;
        let moved_inputs = Vec::from_iter(
            pairing
                .moves(&plans)
                .into_iter()
                .map(|(_, url)| url.to_owned()),
        );
        let new_inputs = pairing.new_inputs();
        let mut inputs = pairing.by_plan();
        let mut revised = Vec::new();
        for (number, stored) in plans.iter_mut().enumerate() {
            if revise(stored, &inputs[number], job, number < self.settled_plans()) {
                revised.push(number);
            }
        }

        let has_other_draft = self.folder.state().draft().is_some();
        let needs_commit = match has_other_draft {
            // The processes that share a job's work would join that draft. A revision is not worth dropping it.
            true => job.sharing == Sharing::Shared,
            false => !revised.is_empty(),
        };
        let writer = match basis {
            Basis::Run(run)
                if new_inputs.is_empty() && !needs_commit && self.folder.is_whole(&run) =>
            {
                Some(self.folder.keep(run))
            }
            basis => {
                for number in revised {
                    self.folder.store_plan(&mut plans[number]).await?;
                }
                if let Some(last) = plans.last().filter(|_| !new_inputs.is_empty()) {
                    let plan = job.plan_after(&last.plan, &new_inputs)?;
                    plans.push(self.folder.add_plan(plan, &plans).await?);
                    inputs.push(new_inputs.into_iter().map(Some).collect());
                }
                self.folder.begin(basis, &plans).await?
            }
        };
        Ok(writer.map(|writer| ClaimedFolder {
            warning: plans.iter().find_map(StoredPlan::warning),
            writer,
            plans,
            inputs,
            moved_inputs,
        }))
    }
}

/// Brings a plan up to date with what may change in one job: skipping, and the inputs' stamps and paths. It says
/// whether anything has.
fn revise(
    stored: &mut StoredPlan,
    inputs: &[Option<&Surveyed>],
    job: &SurveyedJob,
    is_settled: bool,
) -> bool {
    if stored.is_outdated {
        return false;
    }
    let plan = &mut stored.plan;
    let mut is_revised = !is_settled && starts_skipping(plan, job);
    if is_revised {
        plan.settings.insert(ON_BAD_ROW.into(), "skip".into());
    }
    for (planned, now) in plan.inputs.iter_mut().zip(inputs) {
        if let Some(now) = now.filter(|now| !planned.is_untouched(&now.entry)) {
            planned.follow(&now.entry);
            is_revised = true;
        }
    }
    is_revised
}
