//! A job that has claimed its folder: its units can be run anywhere, and then it is finished.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::claim::{Claim, Listing, read_plan};
use super::input::sources::Sources;
use super::plan_file::{CREATED_BY, Unit, kept_fields};
use super::settings::{Settings, Shape};
use super::unit::sum;
use crate::Tokenizer;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::pretrained::{CONFIG_FILE, TOKENIZER_FILE};
use crate::shards::folder::{MANIFEST, PLAN, PRIVATE, STAGING, is_litter, is_shard_name, put};
use crate::shards::manifest::{
    ColumnEntry, Manifest, SEAL_BYTES, Shard, TokenizerEntry, checksum_text, seal,
};
use crate::shards::run::stored_tokenizer;
use crate::shards::writer::ShardFormat;
use crate::shards::{Run, Totals};
use crate::storage::threads::{REQUESTS, both, try_map};
use crate::storage::{Commit, Location, Locator, Stat};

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
    pub(super) id: String,
    pub(super) folder: Location,
    pub(super) tokenizer: Tokenizer,
    pub(super) settings: Settings,
    pub(super) shape: Shape,
    pub(super) format: ShardFormat,
    pub(super) sources: Sources,
    pub(super) units: Vec<Unit>,
    pub(super) warnings: Vec<String>,
    pub(super) started: Instant,
    pub(super) is_context_size_requested: bool,
    tokenizer_entry: TokenizerEntry,
    seal: Vec<u8>,
    /// The folder when it was claimed, which saves a request a shard. `None` in another process.
    listing: Option<Listing>,
    /// The shards of the units that this process has run.
    finished: Mutex<BTreeMap<usize, Vec<Shard>>>,
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("id", &self.id)
            .field("units", &self.num_units())
            .finish_non_exhaustive()
    }
}

/// What a finished job did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The output folder, as a full path or URL.
    pub output: String,
    /// Where the tokenizer came from.
    pub tokenizer: String,
    /// The tokenizer's fingerprint.
    pub fingerprint: String,
    /// The context size.
    pub context_size: usize,
    /// Where the context size came from, for people to read.
    pub context_size_origin: String,
    /// The counts over all shards, those of earlier attempts included.
    #[serde(flatten)]
    pub totals: Totals,
    /// The number of input files.
    pub input_files: usize,
    /// The number of shards.
    pub shards: usize,
    /// How many of them an earlier attempt had written.
    pub reused_shards: usize,
    /// The size of all shards.
    pub shard_bytes: u64,
    /// The text behind the shards that this attempt wrote.
    pub new_text_bytes: u64,
    /// How long this attempt took.
    #[serde(rename = "seconds", serialize_with = "as_seconds")]
    pub elapsed: Duration,
    /// What had to be assumed about the tokenizer or the input.
    pub warnings: Vec<String>,
}

fn as_seconds<S: serde::Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

impl Plan {
    pub(super) fn new(
        folder: Location,
        tokenizer: Tokenizer,
        sources: Sources,
        claim: Claim,
        is_listed: bool,
    ) -> Result<Self> {
        let Claim {
            plan,
            seal,
            listing,
        } = claim;
        let settings = plan.settings()?;
        let kept = kept_fields(&plan.kept_columns)?;
        Ok(Self {
            format: ShardFormat::new(
                kept,
                settings.extra_fields(),
                tokenizer.vocab_size(),
                settings.compression,
            )?,
            shape: settings.shape(&tokenizer)?,
            warnings: tokenizer.warnings().to_vec(),
            id: plan.id,
            units: plan.units,
            tokenizer_entry: plan.tokenizer,
            listing: is_listed.then_some(listing),
            started: Instant::now(),
            is_context_size_requested: false,
            finished: Mutex::default(),
            folder,
            tokenizer,
            settings,
            sources,
            seal,
        })
    }

    /// Opens the plan in an output folder, with the tokenizer that is stored beside it.
    pub fn open(output: &str) -> Result<Self> {
        let locator = Locator::default();
        let folder = locator.locate(output)?;
        let missing = || {
            Error::new(
                ErrorKind::NotFound,
                "there is no plan here; does this process reach the same storage?",
            )
            .in_file(&folder)
        };
        let (mut plan, seal) = read_plan(&folder)?.ok_or_else(missing)?;
        let (settings, tokenizer) = (
            plan.settings()?,
            stored_tokenizer(&folder, &plan.tokenizer.fingerprint)?,
        );
        if plan.inputs.len() != plan.part_counts.len() {
            return Err(Error::data("the plan is damaged").in_file(folder.join(PLAN)));
        }
        let (inputs, part_counts) = (
            std::mem::take(&mut plan.inputs),
            std::mem::take(&mut plan.part_counts),
        );
        let sources = Sources::planned(
            inputs,
            part_counts,
            locator,
            &settings.input,
            settings.wanted(),
        );
        Self::new(
            folder,
            tokenizer,
            sources,
            Claim {
                plan,
                seal,
                listing: Listing::new(),
            },
            false,
        )
    }

    /// A digest of the stored plan, by which two processes know that they have the same one.
    pub fn id(&self) -> String {
        checksum_text(xxhash_rust::xxh3::xxh3_128(&self.seal))
    }

    /// The output folder, as a full path or URL.
    pub fn output(&self) -> String {
        self.folder.to_string()
    }

    /// The number of units. It does not depend on threads or machines.
    pub fn num_units(&self) -> usize {
        self.units.len()
    }

    pub(super) fn store_tokenizer(&self) -> Result<()> {
        let store = |name: &str, text: &dyn Fn() -> String| {
            let name = format!("{PRIVATE}/{name}");
            if self.stat(&name)?.is_some() {
                Ok(false)
            } else {
                put(&self.folder, &name, text().as_bytes(), Commit::IfAbsent)
            }
        };
        both(
            || store(TOKENIZER_FILE, &|| self.tokenizer.to_json()),
            || store(CONFIG_FILE, &|| self.tokenizer.to_config_json()),
        )
        .map(drop)
    }

    /// Takes the manifest away if a shard has gone missing since, for it means that all are there.
    pub(super) fn withdraw_stale_manifest(&self) -> Result<()> {
        if self.stat(MANIFEST)?.is_none() {
            return Ok(());
        }
        let is_whole = |run: Run| {
            run.manifest
                .shards
                .iter()
                .all(|shard| matches!(self.stat(&shard.name), Ok(Some(_))))
        };
        match Run::find(&self.folder) {
            Err(error) if error.kind() == ErrorKind::Io => Err(error),
            found => {
                if found.ok().flatten().is_some_and(is_whole) {
                    Ok(())
                } else {
                    self.folder.join(MANIFEST).delete()
                }
            }
        }
    }

    pub(super) fn stat(&self, name: &str) -> Result<Option<Stat>> {
        self.listing.as_ref().map_or_else(
            || self.folder.join(name).stat(),
            |listing| Ok(listing.get(name).cloned()),
        )
    }

    pub(super) fn check_still_ours(&self) -> Result<()> {
        match self
            .folder
            .join(PLAN)
            .read_if_present(Some(SEAL_BYTES as u64))?
        {
            Some(seal) if seal == self.seal => Ok(()),
            _ => Err(Error::new(
                ErrorKind::Conflict,
                "the plan was replaced or deleted while the job ran",
            )
            .in_file(&self.folder)),
        }
    }

    pub(super) fn record(&self, unit: usize, shards: Vec<Shard>) {
        self.finished
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(unit, shards);
    }

    /// Checks that every unit is done, and writes the manifest.
    pub fn finish(&self) -> Result<Summary> {
        let finished = self
            .finished
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let listing: Listing = if finished.len() < self.num_units() {
            self.folder.list(is_litter)?.into_iter().collect()
        } else {
            Listing::new()
        };
        let shards_of = |unit: &usize| match finished.get(unit) {
            Some(shards) => Ok(shards.clone()),
            None => match self.stored_shards(*unit, &|name| Ok(listing.get(name).cloned()))? {
                (shards, None) => Ok(shards),
                _ => Err(Error::new(
                    ErrorKind::Conflict,
                    format!("unit {unit} is not finished; run the job again"),
                )
                .in_file(&self.folder)),
            },
        };
        let shards = try_map(
            &Vec::from_iter(0..self.num_units()),
            if listing.is_empty() { 1 } else { REQUESTS },
            shards_of,
        )?
        .concat();
        let names = std::collections::HashSet::<&str>::from_iter(
            shards.iter().map(|shard| shard.name.as_str()),
        );
        if let Some(extra) = self
            .listing
            .iter()
            .flat_map(Listing::keys)
            .find(|name| is_shard_name(name) && !names.contains(name.as_str()))
        {
            return Err(Error::new(
                ErrorKind::Conflict,
                "this shard is no part of the job; remove it",
            )
            .in_file(self.folder.join(extra)));
        }
        let column = |field: &arrow_schema::FieldRef| ColumnEntry {
            name: field.name().clone(),
            data_type: field.data_type().to_string(),
        };
        let manifest = Manifest {
            plan_id: self.id.clone(),
            created_by: CREATED_BY.into(),
            tokenizer: self.tokenizer_entry.clone(),
            settings: self.settings.to_map(),
            columns: self.format.schema.fields().iter().map(column).collect(),
            totals: sum(&shards),
            inputs: self.sources.entries.clone(),
            shards,
        };
        self.check_still_ours()?;
        put(&self.folder, MANIFEST, &seal(&manifest)?, Commit::IfAbsent)?;
        if !self.folder.is_remote() {
            let staging = self.folder.join(STAGING);
            staging
                .list(is_litter)?
                .iter()
                .try_for_each(|(name, _)| staging.join(name).delete())
                .in_file(&staging)?;
        }
        Ok(self.summarize(&manifest))
    }

    fn summarize(&self, manifest: &Manifest) -> Summary {
        let is_new = |shard: &&Shard| {
            self.listing
                .as_ref()
                .is_none_or(|listing| !listing.contains_key(&shard.name))
        };
        let new_shards = || manifest.shards.iter().filter(is_new);
        Summary {
            output: self.output(),
            tokenizer: self.tokenizer.name().into(),
            fingerprint: manifest.tokenizer.fingerprint.clone(),
            context_size: self.shape.layout.context_size,
            context_size_origin: if self.is_context_size_requested {
                "as requested"
            } else {
                self.tokenizer.context_size_origin()
            }
            .into(),
            totals: manifest.totals,
            input_files: manifest.inputs.len(),
            shards: manifest.shards.len(),
            reused_shards: manifest.shards.len() - new_shards().count(),
            shard_bytes: manifest.shards.iter().map(|shard| shard.bytes).sum(),
            new_text_bytes: new_shards().map(|shard| shard.note.totals.text_bytes).sum(),
            elapsed: self.started.elapsed(),
            warnings: self.warnings.clone(),
        }
    }
}
