//! A job that has claimed its folder: its units can be run anywhere, and then it is finished.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::folder::Folder;
use super::plan_file::StoredPlan;
use super::publish::publish;
use super::request::Request;
use super::summary::{Summary, doubt};
use super::unit::{Site, Units};
use crate::digest::digest;
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::{Pool, Progress, Workers};
use crate::pretrained::{CONFIG_FILE, RUN_FOLDER, TOKENIZER_FILE};
use crate::runtime::{self, block_on};
use crate::shards::folder::put;
use crate::shards::manifest::{InputEntry, Manifest, Shard, Totals};
use crate::shards::output::Output;
use crate::shards::run::stored_tokenizer;
use crate::storage::{Locator, Stores, WriteMode};
use crate::tokenizer::Tokenizer;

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
    /// The units of the run's first plan, and then those of each append.
    sections: Vec<Arc<Units>>,
    attempt: Attempt,
    /// The shards of the units that this process has run.
    finished: Mutex<BTreeMap<usize, Vec<Shard>>>,
}

/// What the summary says of this attempt at the job.
pub(super) struct Attempt {
    pub started: Instant,
    pub context_size_origin: &'static str,
    pub warnings: Vec<String>,
    pub left_out_files: Vec<String>,
}

impl Attempt {
    pub fn start(tokenizer: &Tokenizer) -> Self {
        Self {
            started: Instant::now(),
            context_size_origin: tokenizer.context_size_origin(),
            warnings: tokenizer.warnings().to_vec(),
            left_out_files: Vec::new(),
        }
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("id", &self.folder().plan_id)
            .field("units", &self.num_units())
            .finish_non_exhaustive()
    }
}

impl Plan {
    /// The plan of a folder that this process has claimed.
    pub(super) fn claimed(
        folder: Folder,
        request: &Request,
        stores: &Stores,
        attempt: Attempt,
    ) -> Result<Self> {
        let site = Site {
            folder: folder.location,
            listing: Some(Arc::new(folder.listing)),
            tokenizer: request.tokenizer.clone(),
            stores: stores.clone(),
        };
        Self::new(folder.plans, &site, Some(request), attempt)
    }

    fn new(
        plans: Vec<StoredPlan>,
        site: &Site,
        request: Option<&Request>,
        attempt: Attempt,
    ) -> Result<Self> {
        let sections = plans
            .into_iter()
            .map(|stored| Units::new(stored, site, request).map(Arc::new));
        Ok(Self {
            sections: sections.collect::<Result<_>>()?,
            attempt,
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
        let plans = block_on(StoredPlan::read_all(&folder))?;
        let Some(first) = plans.first() else {
            let cause = "there is no plan here; does this process reach the same storage?";
            return Err(Error::new(ErrorKind::NotFound, cause).in_file(&folder));
        };
        let site = Site {
            tokenizer: block_on(stored_tokenizer(&folder, &first.plan.tokenizer.fingerprint))?,
            folder,
            listing: None,
            stores: stores.clone(),
        };
        Self::new(plans, &site, None, Attempt::start(&site.tokenizer))
    }

    /// A digest of the stored plan, by which two processes know that they have the same one.
    pub fn id(&self) -> String {
        digest(&Vec::from_iter(self.sections.iter().map(|units| &units.output.seal[..])).concat())
    }

    /// The output folder, as a full path or URL.
    pub fn output(&self) -> String {
        self.folder().folder.to_string()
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

    /// Checks that every unit is done, and writes the manifest.
    pub fn finish(&self) -> Result<Summary> {
        block_on(self.publish())
    }

    fn finished(&self) -> MutexGuard<'_, BTreeMap<usize, Vec<Shard>>> {
        self.finished.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn folder(&self) -> &Output {
        &self.sections[0].output
    }

    fn section_of(&self, unit: usize) -> Option<&Arc<Units>> {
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
        let shards = runtime::spawn(units.run(unit, pool.clone(), progress.clone())).await?;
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
        let output = self.folder();
        let name = format!("{RUN_FOLDER}/{name}");
        if output.stat(&name).await?.is_none() {
            let tokenizer = self.sections[0].blueprint.tokenizer.clone();
            let text = runtime::spawn_blocking(move || text_of(&tokenizer)).await;
            put(&output.folder, &name, text.into(), WriteMode::IfAbsent).await?;
        }
        Ok(())
    }

    pub(super) async fn publish(&self) -> Result<Summary> {
        let finished = self.finished().clone();
        Ok(self.summarize(&publish(&self.sections, finished).await?))
    }

    fn summarize(&self, manifest: &Manifest) -> Summary {
        let Units {
            blueprint, output, ..
        } = &*self.sections[0];
        let was_there = |shard: &Shard| {
            output
                .listing
                .as_ref()
                .is_some_and(|listing| listing.contains_key(&shard.name))
        };
        let (reused, new): (Vec<&Shard>, Vec<&Shard>) =
            manifest.shards.iter().partition(|shard| was_there(shard));
        let mut warnings = self.attempt.warnings.clone();
        warnings.extend(doubt(&manifest.totals));
        Summary {
            output: self.output(),
            tokenizer: blueprint.tokenizer.name().into(),
            fingerprint: manifest.tokenizer.fingerprint.clone(),
            engine: blueprint.tokenizer.engine(),
            context_size: blueprint.shape.context_size,
            context_size_origin: self.attempt.context_size_origin.into(),
            label_names: manifest.label_names.clone(),
            totals: manifest.totals,
            input_files: manifest.inputs.len(),
            left_out_files: self.attempt.left_out_files.clone(),
            shards: manifest.shards.len(),
            reused_shards: reused.len(),
            shard_bytes: manifest.shards.iter().map(|shard| shard.bytes).sum(),
            new_text_bytes: new.iter().map(|shard| shard.note.totals.text_bytes).sum(),
            elapsed: self.attempt.started.elapsed(),
            warnings,
        }
    }
}
