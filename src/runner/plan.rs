//! A job that has claimed its output: its units can be run anywhere, and then it is finished.

use std::collections::BTreeMap;
use std::fmt;

use futures::StreamExt;
use futures::future::{join_all, try_join_all};
use futures::stream::FuturesUnordered;

use super::planned_run::{PlannedRun, no_plan};
use super::summary::{PlanningNotes, Summary};
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::{Pool, Progress, Workers};
use crate::run::manifest::InputEntry;
use crate::run::splits::Split;
use crate::shard::entry::Totals;
use crate::storage::digest::digest;
use crate::storage::runtime::block_on;
use crate::storage::{Location, Locator, Stores};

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
    output: Location,
    /// One, or one for each split. Their units are numbered in a row.
    runs: Vec<PlannedRun>,
    notes: PlanningNotes,
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("id", &self.id())
            .field("units", &self.num_units())
            .finish_non_exhaustive()
    }
}

async fn join_runs(output: &Location, stores: &Stores) -> Result<Vec<PlannedRun>> {
    if let Some(whole) = PlannedRun::join(None, output, stores).await? {
        return Ok(vec![whole]);
    }
    let mut runs = Vec::new();
    for split in Split::ALL {
        runs.extend(PlannedRun::join(Some(split), &output.join(split.name()), stores).await?);
    }
    Ok(runs)
}

impl Plan {
    pub(super) fn new(output: Location, runs: Vec<PlannedRun>, notes: PlanningNotes) -> Self {
        Self {
            output,
            runs,
            notes,
        }
    }

    /// Opens the plan in an output folder, with the tokenizer that is stored beside it.
    pub fn open(output: &str) -> Result<Self> {
        Self::open_in(output, &Stores::new())
    }

    /// The same, with your own clients for the stores of the input and the output.
    pub fn open_in(output: &str, stores: &Stores) -> Result<Self> {
        let output = Locator::new(stores).locate(output)?;
        let runs = block_on(join_runs(&output, stores))?;
        let first = runs.first().ok_or_else(|| no_plan(&output))?;
        let notes = PlanningNotes::start(&first.first_plan().tokenizer);
        Ok(Self::new(output, runs, notes))
    }

    /// A digest of the stored plan, by which two processes know that they have the same one.
    pub fn id(&self) -> String {
        digest(String::from_iter(self.runs.iter().map(|run| run.writer.identity())).as_bytes())
    }

    /// The output folder, as a full path or URL.
    pub fn output(&self) -> String {
        self.output.to_string()
    }

    /// The number of units, over all splits. It does not depend on threads or machines.
    pub fn num_units(&self) -> usize {
        self.runs.iter().map(PlannedRun::num_units).sum()
    }

    /// Writes the shards of one unit that are not there yet, and gives the unit's totals.
    ///
    /// Any process may run any unit, at any time and as often as it likes: the bytes are the same.
    pub fn run_unit(&self, unit: usize, workers: &Workers, progress: &Progress) -> Result<Totals> {
        block_on(self.run_one(unit, &workers.0, progress))
    }

    /// Checks that every unit is done, and makes their shards the folder's run, or those of its splits.
    pub fn finish(&self) -> Result<Summary> {
        block_on(self.publish(&Progress::new()))
    }

    /// The run that has the unit, and the unit's number within that.
    fn locate(&self, mut unit: usize) -> Option<(&PlannedRun, usize)> {
        for run in &self.runs {
            match unit.checked_sub(run.num_units()) {
                Some(later) => unit = later,
                None => return Some((run, unit)),
            }
        }
        None
    }

    async fn run_one(&self, unit: usize, pool: &Pool, progress: &Progress) -> Result<Totals> {
        let Some((run, own_unit)) = self.locate(unit) else {
            let units = self.num_units();
            return Err(Error::usage(format!(
                "there is no unit {unit} in a plan of {units}"
            )));
        };
        run.run_unit(own_unit, pool, progress).await
    }

    /// One unit's failure stops the others, which are then awaited, since they have uploads to abort. The
    /// earlier units of the same file go on, so that the error names its first bad row.
    pub(super) async fn run_all(&self, pool: &Pool, progress: &Progress) -> Result<()> {
        progress.expect(InputEntry::total_bytes(
            self.runs.iter().flat_map(PlannedRun::inputs),
        ));
        let first_input = |unit| {
            self.locate(unit)
                .map(|(run, own_unit)| (run.split, run.first_input_of(own_unit)))
        };
        let mut unstarted = 0..self.num_units();
        let mut running = FuturesUnordered::new();
        let mut stops = BTreeMap::new();
        let mut failures = BTreeMap::new();
        loop {
            // The next unit is ready to read while one completes its last shard.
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
        let stored = join_all(self.runs.iter().map(PlannedRun::store_tokenizer)).await;
        stored.into_iter().collect()
    }

    /// No split is published unless all can be, and then the job can no longer be cancelled.
    pub(super) async fn publish(&self, progress: &Progress) -> Result<Summary> {
        let manifests = try_join_all(self.runs.iter().map(PlannedRun::manifest));
        let manifests = progress.unless_cancelled(manifests).await?;
        let runs = Vec::from_iter(self.runs.iter().zip(&manifests));
        for (run, manifest) in &runs[1..] {
            progress
                .unless_cancelled(run.writer.check_may_publish(manifest))
                .await?;
        }
        let mut progress = progress.clone();
        for (run, manifest) in &runs {
            run.writer.publish(manifest, &progress).await?;
            progress = Progress::new();
        }
        Ok(Summary::new(self.output(), &runs, &self.notes))
    }

    /// For a job that has failed, and none of whose units is still running.
    pub(super) async fn give_up(&self, can_resume: bool) {
        join_all(self.runs.iter().map(|run| run.give_up(can_resume))).await;
    }
}
