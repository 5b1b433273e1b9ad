//! A job that has claimed its folder: its units can be run anywhere, and then it is finished.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::claim::ClaimedFolder;
use super::manifest::make_manifest;
use super::planning::SurveyedJob;
use super::summary::{PlanningNotes, Summary, doubt};
use super::unit::{OpenedInputs, PlanUnits};
use crate::digest::digest;
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::{Pool, Progress, Workers};
use crate::pretrained::{CONFIG_FILE, TOKENIZER_FILE};
use crate::run::manifest::{InputEntry, Manifest};
use crate::run::plan::StoredPlan;
use crate::run::{Writer, stored_tokenizer};
use crate::runtime::{self, block_on};
use crate::shards::entry::{Shard, Totals};
use crate::storage::{Locator, Stores};
use crate::tokenizer::Tokenizer;

/// How long a job that has failed tries to say so in its folder, whose store may be what has failed.
const FAREWELL_TIME: Duration = Duration::from_secs(8);

/// A planned job. [`EncodeJob::run`](super::EncodeJob::run) is this, on one machine:
///
/// ```no_run
/// # use wordpiece_arrow::runner::{EncodeJob, Plan, Progress, Workers};
/// let plan = EncodeJob::new(["corpus"], "shards").plan()?;
/// for unit in 0..plan.num_units() {
///     // On any machine that reaches the input and the output:
///     Plan::open("shards")?.run_unit(unit, &Workers::new(None)?, &Progress::new())?;
/// }
/// plan.finish()?;
/// # Ok::<(), wordpiece_arrow::Error>(())
/// ```
pub struct Plan {
    writer: Arc<Writer>,
    /// The units of the run's first plan, and then those of each append.
    sections: Vec<Arc<PlanUnits>>,
    notes: PlanningNotes,
    /// The shards of the units that this process has run.
    finished: Mutex<BTreeMap<usize, Vec<Shard>>>,
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("id", &self.sections[0].plan_id)
            .field("units", &self.num_units())
            .finish_non_exhaustive()
    }
}

impl Plan {
    /// The plan of a folder that this process has claimed.
    pub(super) fn claimed(
        claimed: ClaimedFolder,
        job: &SurveyedJob,
        stores: &Stores,
        mut notes: PlanningNotes,
    ) -> Result<Self> {
        let ClaimedFolder {
            writer,
            plans,
            inputs,
            moved_inputs,
            warning,
        } = claimed;
        notes.moved_files = moved_inputs;
        notes.warnings.extend(warning.map(String::from));
        let opened = inputs.iter().map(|inputs| {
            Some(OpenedInputs {
                inputs,
                settings: job.settings,
            })
        });
        Self::new(
            writer,
            plans.into_iter().zip(opened),
            job.tokenizer,
            stores,
            notes,
        )
    }

    fn new<'a>(
        writer: Writer,
        plans: impl Iterator<Item = (StoredPlan, Option<OpenedInputs<'a>>)>,
        tokenizer: &Tokenizer,
        stores: &Stores,
        notes: PlanningNotes,
    ) -> Result<Self> {
        let mut sections: Vec<Arc<PlanUnits>> = Vec::new();
        for (stored, opened) in plans {
            let before = sections.last().map(Arc::as_ref);
            sections.push(Arc::new(PlanUnits::new(
                stored, before, tokenizer, stores, opened,
            )?));
        }
        Ok(Self {
            writer: Arc::new(writer),
            sections,
            notes,
            finished: Mutex::default(),
        })
    }

    /// Opens the plan in an output folder, with the tokenizer that is stored beside it.
    pub fn open(output: &str) -> Result<Self> {
        Self::open_in(output, &Stores::new())
    }

    /// The same, with your own clients for the stores of the input and the output.
    pub fn open_in(output: &str, stores: &Stores) -> Result<Self> {
        let folder = Locator::new(stores).locate(output)?;
        let no_plan = || {
            let cause = "there is no plan here; does this process reach the same storage?";
            Error::new(ErrorKind::NotFound, cause).in_file(&folder)
        };
        let writer = block_on(Writer::join(&folder))?.ok_or_else(no_plan)?;
        let plans = block_on(StoredPlan::read_all(&folder, writer.plans()))?;
        let fingerprint = &plans
            .first()
            .ok_or_else(no_plan)?
            .plan
            .tokenizer
            .fingerprint;
        let tokenizer = block_on(stored_tokenizer(&writer.tokenizer_folder(), fingerprint))?;
        let plans = plans.into_iter().map(|stored| (stored, None));
        Self::new(
            writer,
            plans,
            &tokenizer,
            stores,
            PlanningNotes::start(&tokenizer),
        )
    }

    /// A digest of the stored plan, by which two processes know that they have the same one.
    pub fn id(&self) -> String {
        digest(self.writer.identity().as_bytes())
    }

    /// The output folder, as a full path or URL.
    pub fn output(&self) -> String {
        self.writer.folder().to_string()
    }

    /// The number of units. It does not depend on threads or machines.
    pub fn num_units(&self) -> usize {
        self.sections.last().map_or(0, |units| units.numbers().end)
    }

    /// Writes the shards of one unit that are not there yet, and gives the unit's totals.
    ///
    /// Any process may run any unit, at any time and as often as it likes: the bytes are the same.
    pub fn run_unit(&self, unit: usize, workers: &Workers, progress: &Progress) -> Result<Totals> {
        block_on(self.run_one(unit, &workers.0, progress))
    }

    /// Checks that every unit is done, and makes their shards the folder's run.
    pub fn finish(&self) -> Result<Summary> {
        block_on(self.publish(&Progress::new()))
    }

    fn finished(&self) -> MutexGuard<'_, BTreeMap<usize, Vec<Shard>>> {
        self.finished.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn section_of(&self, unit: usize) -> Option<&Arc<PlanUnits>> {
        self.sections.get(
            self.sections
                .partition_point(|units| units.numbers().end <= unit),
        )
    }

    async fn run_one(&self, unit: usize, pool: &Pool, progress: &Progress) -> Result<Totals> {
        let Some(units) = self.section_of(unit).cloned() else {
            let units = self.num_units();
            return Err(Error::usage(format!(
                "there is no unit {unit} in a plan of {units}"
            )));
        };
        let writer = Arc::clone(&self.writer);
        let shards =
            runtime::spawn(units.run(writer, unit, pool.clone(), progress.clone())).await?;
        let totals = Totals::of(&shards);
        self.finished().insert(unit, shards);
        Ok(totals)
    }

    /// One unit's failure stops the others, which are then awaited, since they have uploads to abort. The
    /// earlier units of the same file go on, so that the error names its first bad row.
    pub(super) async fn run_all(&self, pool: &Pool, progress: &Progress) -> Result<()> {
        progress.expect(InputEntry::total_bytes(
            self.sections.iter().flat_map(|units| &units.source.entries),
        ));
        let first_input = |unit| {
            self.section_of(unit)
                .map(|units| units.first_input_of(unit))
        };
        let mut unstarted = 0..self.num_units();
        let mut running = FuturesUnordered::new();
        let mut stops = BTreeMap::new();
        let mut failures = BTreeMap::new();
        loop {
            // The next unit is ready to read while one commits its last shard.
            while running.len() < 2 * pool.most_streams()
                && failures.is_empty()
                && progress.check().is_ok()
                && let Some(unit) = unstarted.next()
            {
                let stop = progress.child();
                stops.insert(unit, stop.clone());
                running.push(async move { (unit, self.run_one(unit, pool, &stop).await) });
            }
            let Some((unit, outcome)) = running.next().await else {
                return failures
                    .into_values()
                    .next()
                    .map_or_else(|| progress.check(), Err);
            };
            stops.remove(&unit);
            let Some(error) = outcome
                .err()
                .filter(|error| error.kind() != ErrorKind::Interrupted)
            else {
                continue;
            };
            for (&other, stop) in &stops {
                let comes_before = other < unit && first_input(other) == first_input(unit);
                if !(comes_before && error.row_index().is_some()) {
                    stop.cancel();
                }
            }
            failures.insert(unit, error);
        }
    }

    pub(super) async fn store_tokenizer(&self) -> Result<()> {
        let json = self.store_once(TOKENIZER_FILE, Tokenizer::to_json);
        let config = self.store_once(CONFIG_FILE, Tokenizer::to_config_json);
        let (json, config) = futures::join!(json, config);
        json.and(config)
    }

    async fn store_once(&self, name: &str, text_of: fn(&Tokenizer) -> String) -> Result<()> {
        let tokenizer = self.sections[0].resolved.tokenizer.clone();
        let content = async {
            runtime::spawn_blocking(move || text_of(&tokenizer))
                .await
                .into()
        };
        self.writer.store_tokenizer_file(name, content).await
    }

    pub(super) async fn publish(&self, progress: &Progress) -> Result<Summary> {
        let finished = self.finished().clone();
        let manifest = make_manifest(&self.writer, &self.sections, finished);
        let manifest = progress.unless_cancelled(manifest).await?;
        self.sections[0]
            .resolved
            .settings
            .check_some_text(&manifest.totals)?;
        self.writer.publish(&manifest, progress).await?;
        Ok(self.summarize(&manifest))
    }

    /// For a job that has failed, and none of whose units is still running.
    pub(super) async fn give_up(&self, can_resume: bool) {
        // If this fails too, the folder is as after a kill, which the next job copes with.
        let _ = tokio::time::timeout(FAREWELL_TIME, self.writer.give_up(can_resume)).await;
    }

    fn summarize(&self, manifest: &Manifest) -> Summary {
        let resolved = &self.sections[0].resolved;
        let (reused, new): (Vec<&Shard>, Vec<&Shard>) = manifest
            .shards
            .iter()
            .partition(|shard| self.writer.is_reused(shard));
        let mut warnings = self.notes.warnings.clone();
        warnings.extend(doubt(&manifest.totals));
        Summary {
            output: self.output(),
            tokenizer: resolved.tokenizer.name().into(),
            fingerprint: manifest.tokenizer.fingerprint.clone(),
            engine: resolved.tokenizer.engine(),
            context_size: resolved.shape.context_size,
            context_size_origin: self.notes.context_size_origin.into(),
            label_names: manifest.label_names.clone(),
            totals: manifest.totals,
            input_files: manifest.inputs.len(),
            left_out_files: self.notes.left_out_files.clone(),
            left_out_runs: self.notes.left_out_runs.clone(),
            moved_files: self.notes.moved_files.clone(),
            shards: manifest.shards.len(),
            reused_shards: reused.len(),
            shard_bytes: manifest.shards.iter().map(|shard| shard.bytes).sum(),
            new_text_bytes: new.iter().map(|shard| shard.note.totals.text_bytes).sum(),
            elapsed: self.notes.started.elapsed(),
            warnings,
        }
    }
}
