//! One of the runs of a planned job: its whole output, or one split.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::claim::ClaimedFolder;
use super::manifest::make_manifest;
use super::planning::SurveyedJob;
use super::resolved::ResolvedPlan;
use super::summary::PlanningNotes;
use super::unit::{OpenedInputs, PlanUnits};
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::{Pool, Progress};
use crate::run::manifest::{InputEntry, Manifest};
use crate::run::plan::StoredPlan;
use crate::run::splits::Split;
use crate::run::{Writer, stored_tokenizer};
use crate::shard::entry::{Shard, Totals};
use crate::storage::runtime;
use crate::storage::{Location, Stores};
use crate::tokenizer::Tokenizer;
use crate::tokenizer::files::names::{CONFIG_FILE, TOKENIZER_FILE};

/// How long a job that has failed tries to say so in its folder, whose store may be what has failed.
const FAREWELL_TIME: Duration = Duration::from_secs(8);

pub(super) struct PlannedRun {
    pub split: Option<Split>,
    pub writer: Arc<Writer>,
    /// The units of the run's first plan, and then those of each append.
    units_by_plan: Vec<Arc<PlanUnits>>,
    /// The shards of the units that this process has run.
    finished: Mutex<BTreeMap<usize, Vec<Shard>>>,
}

pub(super) fn no_plan(folder: &Location) -> Error {
    let cause = "there is no plan here; does this process reach the same storage?";
    Error::new(ErrorKind::NotFound, cause).in_file(folder)
}

impl PlannedRun {
    /// The run of a folder that this process has claimed.
    pub fn claimed(
        split: Option<Split>,
        claimed: ClaimedFolder,
        job: &SurveyedJob,
        stores: &Stores,
        notes: &mut PlanningNotes,
    ) -> Result<Self> {
        let ClaimedFolder {
            writer,
            plans,
            inputs,
            moved_inputs,
            warning,
        } = claimed;
        if !job.settings.is_held_out() {
            notes.moved_files.extend(moved_inputs);
        }
        notes.warnings.extend(warning.map(String::from));
        let opened = inputs.iter().map(|inputs| {
            Some(OpenedInputs {
                inputs,
                settings: job.settings,
            })
        });
        Self::new(
            split,
            writer,
            plans.into_iter().zip(opened),
            job.tokenizer,
            stores,
        )
    }

    /// The run that another process has planned in a folder, if any has.
    pub async fn join(
        split: Option<Split>,
        folder: &Location,
        stores: &Stores,
    ) -> Result<Option<Self>> {
        let Some(writer) = Writer::join(folder).await? else {
            return Ok(None);
        };
        let plans = StoredPlan::read_all(folder, writer.plans()).await?;
        let first = plans.first().ok_or_else(|| no_plan(folder))?;
        let tokenizer = stored_tokenizer(
            &writer.tokenizer_folder(),
            &first.plan.tokenizer.fingerprint,
        )
        .await?;
        let plans = plans.into_iter().map(|stored| (stored, None));
        Self::new(split, writer, plans, &tokenizer, stores).map(Some)
    }

    fn new<'a>(
        split: Option<Split>,
        writer: Writer,
        plans: impl Iterator<Item = (StoredPlan, Option<OpenedInputs<'a>>)>,
        tokenizer: &Tokenizer,
        stores: &Stores,
    ) -> Result<Self> {
        let mut units_by_plan: Vec<Arc<PlanUnits>> = Vec::new();
        for (stored, opened) in plans {
            let before = units_by_plan.last().map(Arc::as_ref);
            units_by_plan.push(Arc::new(PlanUnits::new(
                stored, before, tokenizer, stores, opened,
            )?));
        }
        Ok(Self {
            split,
            writer: Arc::new(writer),
            units_by_plan,
            finished: Mutex::default(),
        })
    }

    pub fn first_plan(&self) -> &ResolvedPlan {
        &self.units_by_plan[0].resolved
    }

    pub fn inputs(&self) -> impl Iterator<Item = &InputEntry> {
        self.units_by_plan
            .iter()
            .flat_map(|units| &units.source.entries)
    }

    pub fn num_units(&self) -> usize {
        self.units_by_plan
            .last()
            .map_or(0, |units| units.numbers().end)
    }

    fn finished(&self) -> MutexGuard<'_, BTreeMap<usize, Vec<Shard>>> {
        self.finished.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn plan_of(&self, unit: usize) -> &Arc<PlanUnits> {
        &self.units_by_plan[self
            .units_by_plan
            .partition_point(|units| units.numbers().end <= unit)]
    }

    pub fn first_input_of(&self, unit: usize) -> usize {
        self.plan_of(unit).first_input_of(unit)
    }

    pub async fn run_unit(&self, unit: usize, pool: &Pool, progress: &Progress) -> Result<Totals> {
        let units = Arc::clone(self.plan_of(unit));
        let writer = Arc::clone(&self.writer);
        let shards =
            runtime::spawn(units.run(writer, unit, pool.clone(), progress.clone())).await?;
        let totals = Totals::of(&shards);
        self.finished().insert(unit, shards);
        Ok(totals)
    }

    pub async fn store_tokenizer(&self) -> Result<()> {
        let json = self.store_once(TOKENIZER_FILE, Tokenizer::to_json);
        let config = self.store_once(CONFIG_FILE, Tokenizer::to_config_json);
        let (json, config) = futures::join!(json, config);
        json.and(config)
    }

    async fn store_once(&self, name: &str, text_of: fn(&Tokenizer) -> String) -> Result<()> {
        let tokenizer = self.first_plan().tokenizer.clone();
        let content = async {
            runtime::spawn_blocking(move || text_of(&tokenizer))
                .await
                .into()
        };
        self.writer.store_tokenizer_file(name, content).await
    }

    /// It fails unless every unit is done.
    pub async fn manifest(&self) -> Result<Manifest> {
        let finished = self.finished().clone();
        let manifest = make_manifest(&self.writer, &self.units_by_plan, finished).await?;
        self.first_plan()
            .settings
            .check_some_text(&manifest.totals)?;
        Ok(manifest)
    }

    /// For a job that has failed, and none of whose units is still running.
    pub async fn give_up(&self, can_resume: bool) {
        // If this fails too, the folder is as after a kill, which the next job copes with.
        let _ = tokio::time::timeout(FAREWELL_TIME, self.writer.give_up(can_resume)).await;
    }
}
