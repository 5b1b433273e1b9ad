//! The description of an ETL job, and running it on this machine.

use std::fmt;
use std::time::Instant;

use super::claim::claim;
use super::input::options::InputOptions;
use super::input::sources::Sources;
use super::plan::{Plan, Summary};
use super::plan_file::PlanFile;
use super::settings::{OnNull, Settings, parse_size};
use super::workers::{Progress, Workers};
use crate::error::{Error, ErrorKind, Result};
use crate::shards::Compression;
use crate::shards::folder::is_litter;
use crate::storage::Locator;
use crate::storage::discover::discover;
use crate::storage::threads::{both, try_map};
use crate::tokenizer::choice::{parse_bool, parse_count, unknown_option};
use crate::{EncodeOptions, Padding, Tokenizer};

/// Files in, training shards out. Running the same job again finishes what a crash left undone.
///
/// ```no_run
/// use wordpiece_arrow::runner::EncodeJob;
///
/// let summary = EncodeJob::new(["s3://corpus/*.parquet"], "shards").keep(["id"]).run()?;
/// println!("{} rows", summary.totals.rows);
/// # Ok::<(), wordpiece_arrow::Error>(())
/// ```
#[derive(Clone)]
pub struct EncodeJob {
    inputs: Vec<String>,
    output: String,
    tokenizer: Option<Tokenizer>,
    settings: Settings,
    threads: Option<usize>,
    overwrite: bool,
    progress: Progress,
    pub(super) locator: Locator,
}

/// The inputs are left out, since a URL may hold a secret.
impl fmt::Debug for EncodeJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EncodeJob")
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

impl EncodeJob {
    /// The names that [`set`](Self::set) takes, besides those of [`EncodeOptions`] and [`InputOptions`].
    pub const NAMES: &[&str] = &[
        "pair_column",
        "label_column",
        "keep",
        "on_null",
        "pack",
        "shard_size",
        "compression",
        "threads",
        "overwrite",
    ];

    /// A job over files, folders, globs and URLs. By default it encodes the column `text` with the
    /// default tokenizer, truncated and padded to the context size.
    pub fn new(
        inputs: impl IntoIterator<Item = impl Into<String>>,
        output: impl Into<String>,
    ) -> Self {
        Self {
            inputs: inputs.into_iter().map(Into::into).collect(),
            output: output.into(),
            tokenizer: None,
            settings: Settings::default(),
            threads: None,
            overwrite: false,
            progress: Progress::new(),
            locator: Locator::default(),
        }
    }

    /// The tokenizer.
    pub fn tokenizer(mut self, tokenizer: Tokenizer) -> Self {
        self.tokenizer = Some(tokenizer);
        self
    }

    /// The encoding options. Unless they set a padding, a job pads to the context size.
    pub fn options(mut self, options: EncodeOptions) -> Self {
        self.settings.options = options;
        self
    }

    /// How the input is read.
    pub fn input_options(mut self, options: InputOptions) -> Self {
        self.settings.input = options;
        self
    }

    /// The column of each row's second text.
    pub fn pair_column(mut self, name: impl Into<String>) -> Self {
        self.settings.pair_column = Some(name.into());
        self
    }

    /// A column of word labels, to be aligned with the tokens as `labels`.
    pub fn label_column(mut self, name: impl Into<String>) -> Self {
        self.settings.label_column = Some(name.into());
        self
    }

    /// Input columns, or Hive partition keys, to copy into the shards.
    pub fn keep(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.keep = names.into_iter().map(Into::into).collect();
        self
    }

    /// What becomes of a null text.
    pub fn on_null(mut self, action: OnNull) -> Self {
        self.settings.on_null = action;
        self
    }

    /// Fills rows of exactly the context size from consecutive documents. No token is dropped.
    pub fn pack(mut self, yes: bool) -> Self {
        self.settings.pack = yes;
        self
    }

    /// A shard ends at about this many bytes of input text, or this many output tokens.
    pub fn shard_size(mut self, bytes: u64) -> Self {
        self.settings.shard_size = bytes;
        self
    }

    /// The codec of the shards.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.settings.compression = compression;
        self
    }

    /// The threads that [`run`](Self::run) computes on. The default is one a core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Replaces another job's output, or this job's finished output. Other files are never touched.
    pub fn overwrite(mut self, yes: bool) -> Self {
        self.overwrite = yes;
        self
    }

    /// A handle through which another thread can watch and stop the job.
    pub fn progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    /// Sets an option of the job, of its encoding or of its input by name, from its text.
    pub fn set(mut self, name: &str, value: &str) -> Result<Self> {
        Ok(match name {
            "pair_column" => self.pair_column(value),
            "label_column" => self.label_column(value),
            "keep" => self.keep(value.split(',').filter(|name| !name.is_empty())),
            "on_null" => self.on_null(value.parse()?),
            "pack" => self.pack(parse_bool(name, value)?),
            "shard_size" => self.shard_size(parse_size(value)?),
            "compression" => self.compression(value.parse()?),
            "threads" => self.threads(parse_count(name, value)?),
            "overwrite" => self.overwrite(parse_bool(name, value)?),
            _ if InputOptions::NAMES.contains(&name) => {
                self.settings.input = self.settings.input.set(name, value)?;
                self
            }
            _ if EncodeOptions::NAMES.contains(&name) => {
                self.settings.options = self.settings.options.set(name, value)?;
                self
            }
            _ => {
                return Err(unknown_option(
                    name,
                    &[Self::NAMES, InputOptions::NAMES, EncodeOptions::NAMES].concat(),
                ));
            }
        })
    }

    /// Lists and checks the input, divides it into units, and claims the output folder.
    pub fn plan(&self) -> Result<Plan> {
        let plan = self.claim(self.tokenizer.clone().unwrap_or_default())?;
        plan.store_tokenizer().map(|()| plan)
    }

    /// Plans, runs every unit, and finishes.
    pub fn run(&self) -> Result<Summary> {
        let (workers, tokenizer) = (
            Workers::new(self.threads)?,
            self.tokenizer.clone().unwrap_or_default(),
        );
        // The tokenizer builds its tables while the input is listed and the first pages are decoded.
        let cold = tokenizer.clone();
        std::thread::spawn(move || cold.encode("", &EncodeOptions::text_only()).is_ok());
        let plan = self.claim(tokenizer)?;
        let run_units = || {
            let stop = self.progress.child();
            // The next unit is ready to read while one commits its last shard.
            let outcomes = try_map(
                &Vec::from_iter(0..plan.num_units()),
                2 * workers.most_streams(),
                |&unit| match plan
                    .run_unit(unit, &workers, &stop)
                    .inspect_err(|_| stop.cancel())
                {
                    Err(error) if error.kind() == ErrorKind::Interrupted => Ok(()),
                    outcome => outcome.map(drop),
                },
            );
            outcomes.and_then(|_| stop.check())
        };
        both(|| plan.store_tokenizer(), run_units)?;
        plan.finish()
    }

    fn claim(&self, tokenizer: Tokenizer) -> Result<Plan> {
        let started = Instant::now();
        let mut settings = self.settings.clone();
        settings.options.padding.get_or_insert(Padding::MaxLength);
        let shape = settings.shape(&tokenizer)?;
        settings.options = tokenizer.complete(&settings.options);
        settings.pad_token = tokenizer
            .pad_id()
            .filter(|_| !shape.pad.is_none())
            .and_then(|id| tokenizer.id_to_token(id))
            .map(String::from);
        let folder = self.locator.locate(&self.output)?;
        if folder.is_http() {
            return Err(Error::usage(
                "an http(s) URL can be read but not written; use a folder, s3://, gs:// or az://",
            ));
        }
        let describe = || {
            let listed = discover(&self.locator, &self.inputs, Some(&folder))?;
            self.progress
                .expect(listed.iter().map(|(_, stat)| stat.size).sum());
            Sources::describe(listed, &settings.input, settings.wanted(), &self.progress)
        };
        let ((sources, descriptions), listing) = both(describe, || {
            folder
                .list(is_litter)
                .inspect(|_| _ = tokenizer.fingerprint())
        })?;
        let planned = PlanFile::new(&tokenizer, &settings, &shape, &sources, &descriptions)?;
        let claim = claim(
            &folder,
            planned,
            listing.into_iter().collect(),
            self.overwrite,
        )?;
        let mut plan = Plan::new(folder, tokenizer, sources, claim, true)?;
        plan.started = started;
        plan.is_context_size_requested = self.settings.options.context_size.is_some();
        plan.warnings.extend(
            descriptions
                .into_iter()
                .filter_map(|description| description.warning)
                .take(10),
        );
        plan.withdraw_stale_manifest().map(|()| plan)
    }
}
