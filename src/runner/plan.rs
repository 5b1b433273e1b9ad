//! A job that has claimed its folder: its units can be run anywhere, and then it is finished.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use futures::{StreamExt, stream};

use super::blueprint::Blueprint;
use super::plan_file::{CREATED_BY, StoredPlan};
use super::summary::{Summary, doubt};
use super::unit::Units;
use crate::digest::digest;
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::{Pool, Progress, Workers};
use crate::pretrained::{CONFIG_FILE, RUN_FOLDER, TOKENIZER_FILE};
use crate::runtime::{self, block_on};
use crate::shards::folder::{MANIFEST, STAGING, is_litter, is_shard_name, put};
use crate::shards::manifest::{ColumnEntry, Manifest, Shard, TokenizerEntry, Totals};
use crate::shards::output::Output;
use crate::shards::run::stored_tokenizer;
use crate::shards::seal::seal;
use crate::source::Source;
use crate::storage::{Commit, Listing, Location, Locator, REQUESTS, try_map};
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
    units: Arc<Units>,
    tokenizer_entry: TokenizerEntry,
    attempt: Attempt,
    /// The shards of the units that this process has run.
    finished: Mutex<BTreeMap<usize, Vec<Shard>>>,
}

/// What the summary says of this attempt at the job.
pub(super) struct Attempt {
    pub started: Instant,
    pub context_size_origin: &'static str,
    pub warnings: Vec<String>,
}

impl Attempt {
    pub fn start(tokenizer: &Tokenizer) -> Self {
        Self {
            started: Instant::now(),
            context_size_origin: tokenizer.context_size_origin(),
            warnings: tokenizer.warnings().to_vec(),
        }
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("id", &self.units.output.plan_id)
            .field("units", &self.num_units())
            .finish_non_exhaustive()
    }
}

impl Plan {
    /// `listing` is the folder's when it was claimed, if this process claimed it.
    pub(super) fn new(
        folder: Location,
        StoredPlan {
            plan,
            version,
            seal,
        }: StoredPlan,
        listing: Option<Listing>,
        tokenizer: Tokenizer,
        mut source: Source,
        attempt: Attempt,
    ) -> Result<Self> {
        let blueprint = Blueprint::new(tokenizer, plan.settings()?, plan.kept_fields()?, version)?;
        source.entries = plan.inputs;
        source.part_counts = plan.part_counts;
        source.stretch_bytes = plan.stretch_bytes;
        let output = Output {
            folder,
            plan_id: plan.id,
            version,
            seal,
            listing,
        };
        let units = Units {
            list: plan.units,
            source: Arc::new(source),
            blueprint,
            output: Arc::new(output),
        };
        Ok(Self {
            units: Arc::new(units),
            tokenizer_entry: plan.tokenizer,
            attempt,
            finished: Mutex::default(),
        })
    }

    /// Opens the plan in an output folder, with the tokenizer that is stored beside it.
    pub fn open(output: &str) -> Result<Self> {
        let locator = Locator::default();
        let folder = locator.locate(output)?;
        let Some(stored) = block_on(StoredPlan::read(&folder))? else {
            let cause = "there is no plan here; does this process reach the same storage?";
            return Err(Error::new(ErrorKind::NotFound, cause).in_file(&folder));
        };
        let settings = stored.plan.settings()?;
        let tokenizer = block_on(stored_tokenizer(
            &folder,
            &stored.plan.tokenizer.fingerprint,
        ))?;
        let source = Source::unlisted(locator, &settings.input, settings.wanted());
        let attempt = Attempt::start(&tokenizer);
        Self::new(folder, stored, None, tokenizer, source, attempt)
    }

    /// A digest of the stored plan, by which two processes know that they have the same one.
    pub fn id(&self) -> String {
        digest(&self.units.output.seal)
    }

    /// The output folder, as a full path or URL.
    pub fn output(&self) -> String {
        self.units.output.folder.to_string()
    }

    /// The number of units. It does not depend on threads or machines.
    pub fn num_units(&self) -> usize {
        self.units.list.len()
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

    async fn run_one(&self, unit: usize, pool: &Pool, progress: &Progress) -> Result<Totals> {
        let units = Arc::clone(&self.units);
        let shards = runtime::spawn(units.run(unit, pool.clone(), progress.clone())).await?;
        let totals = Totals::of(&shards);
        self.finished().insert(unit, shards);
        Ok(totals)
    }

    /// One unit's failure stops the others, which are then awaited, since they have uploads to abort. The
    /// earlier units of the same file go on, so that the error names its first bad row.
    pub(super) async fn run_all(&self, pool: &Pool, progress: &Progress) -> Result<()> {
        let list = &self.units.list;
        let no_more = progress.child();
        let stops = &Vec::from_iter(list.iter().map(|_| progress.child()));
        let runs = stream::iter(0..list.len())
            .take_until(no_more.cancelled())
            .map(|unit| async move { (unit, self.run_one(unit, pool, &stops[unit]).await) });
        // The next unit is ready to read while one commits its last shard.
        let mut runs = std::pin::pin!(runs.buffer_unordered(2 * pool.most_streams()));
        let mut failures = BTreeMap::new();
        while let Some((unit, outcome)) = runs.next().await {
            let Some(error) = outcome
                .err()
                .filter(|error| error.kind() != ErrorKind::Interrupted)
            else {
                continue;
            };
            no_more.cancel();
            let is_in_row = error.row_index().is_some();
            for (other, stop) in stops.iter().enumerate() {
                let comes_before = other < unit && list[other].input == list[unit].input;
                if !(is_in_row && comes_before) {
                    stop.cancel();
                }
            }
            failures.insert(unit, error);
        }
        match failures.into_values().next() {
            Some(error) => Err(error),
            None => progress.check(),
        }
    }

    pub(super) async fn store_tokenizer(&self) -> Result<()> {
        let json = self.store_once(TOKENIZER_FILE, Tokenizer::to_json);
        let config = self.store_once(CONFIG_FILE, Tokenizer::to_config_json);
        let (json, config) = futures::join!(json, config);
        json.and(config)
    }

    async fn store_once(&self, name: &str, text_of: fn(&Tokenizer) -> String) -> Result<()> {
        let output = &self.units.output;
        let name = format!("{RUN_FOLDER}/{name}");
        if output.stat(&name).await?.is_none() {
            let tokenizer = self.units.blueprint.tokenizer.clone();
            let text = runtime::spawn_blocking(move || text_of(&tokenizer)).await;
            put(&output.folder, &name, text.into(), Commit::IfAbsent).await?;
        }
        Ok(())
    }

    /// The shards of all units, of which other processes may have run some.
    async fn all_shards(&self) -> Result<Vec<Shard>> {
        let finished = self.finished().clone();
        if finished.len() == self.num_units() {
            return Ok(finished.into_values().flatten().collect());
        }
        let output = &Output {
            listing: Some(self.units.output.folder.list(is_litter).await?),
            ..Output::clone(&self.units.output)
        };
        let finished = &finished;
        let by_unit = try_map(0..self.num_units(), REQUESTS, |unit| async move {
            if let Some(shards) = finished.get(&unit) {
                return Ok(shards.clone());
            }
            let stored = output.stored_shards(unit).await?;
            if stored.next.is_some() {
                let cause = format!("unit {unit} is not finished; run the job again");
                return Err(Error::new(ErrorKind::Conflict, cause).in_file(&output.folder));
            }
            Ok(stored.shards)
        });
        Ok(by_unit.await?.concat())
    }

    fn check_no_other_shard(&self, shards: &[Shard]) -> Result<()> {
        let output = &self.units.output;
        let names: HashSet<&String> = shards.iter().map(|shard| &shard.name).collect();
        let mut listed = output.listing.iter().flat_map(Listing::keys);
        match listed.find(|name| is_shard_name(name) && !names.contains(name)) {
            Some(other) => {
                let cause = "this shard is no part of the job; remove it";
                Err(Error::new(ErrorKind::Conflict, cause).in_file(output.folder.join(other)))
            }
            None => Ok(()),
        }
    }

    pub(super) async fn publish(&self) -> Result<Summary> {
        let Units {
            source,
            blueprint,
            output,
            ..
        } = &*self.units;
        let shards = self.all_shards().await?;
        self.check_no_other_shard(&shards)?;
        let manifest = Manifest {
            plan_id: output.plan_id.clone(),
            created_by: CREATED_BY.into(),
            tokenizer: self.tokenizer_entry.clone(),
            settings: blueprint.settings.to_map(),
            columns: blueprint
                .format
                .schema
                .fields()
                .iter()
                .map(|field| ColumnEntry::of(field))
                .collect(),
            totals: Totals::of(&shards),
            inputs: source.entries.clone(),
            shards,
        };
        output.check_still_ours().await?;
        put(
            &output.folder,
            MANIFEST,
            seal(output.version, &manifest)?,
            Commit::IfAbsent,
        )
        .await?;
        if !output.folder.is_remote() {
            let staging = output.folder.join(STAGING);
            for name in staging.list(is_litter).await?.into_keys() {
                staging.join(&name).delete().await?;
            }
        }
        Ok(self.summarize(&manifest))
    }

    fn summarize(&self, manifest: &Manifest) -> Summary {
        let Units {
            blueprint, output, ..
        } = &*self.units;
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
            context_size: blueprint.shape.layout.context_size,
            context_size_origin: self.attempt.context_size_origin.into(),
            totals: manifest.totals,
            input_files: manifest.inputs.len(),
            shards: manifest.shards.len(),
            reused_shards: reused.len(),
            shard_bytes: manifest.shards.iter().map(|shard| shard.bytes).sum(),
            new_text_bytes: new.iter().map(|shard| shard.note.totals.text_bytes).sum(),
            elapsed: self.attempt.started.elapsed(),
            warnings,
        }
    }
}
