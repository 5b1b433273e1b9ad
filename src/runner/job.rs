//! The description of an ETL job, and running it on this machine.

use std::fmt;

use super::claim::Permissions;
use super::like::Example;
use super::options::JobSettings;
use super::plan::Plan;
use super::planning::Sharing;
use super::stated::ColumnType;
use super::summary::Summary;
use crate::error::{Error, Result};
use crate::options::{EncodeOptions, Value, parse_list, unknown_option};
use crate::pipeline::stages::Stage;
use crate::pipeline::{Pool, Progress, Workers};

use crate::source::{InputOptions, Inputs, RowStream};
use crate::storage::Stores;
use crate::storage::runtime::block_on;
use crate::tokenizer::Tokenizer;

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
    pub(super) inputs: Inputs,
    pub(super) output: String,
    tokenizer: Option<Tokenizer>,
    pub(super) settings: JobSettings,
    /// If there are any, they replace the column of the input's options.
    pub(super) columns: Vec<String>,
    /// The run that the settings were taken from.
    pub(super) example: Option<Example>,

    pub(super) progress: Progress,
    pub(super) stores: Stores,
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
    pub const NAMES: &[&str] = JobSettings::NAMES;

    /// A job over files, folders, globs, URLs, named pipes, and `-` for standard input. By default it encodes
    /// the column `text` with the default tokenizer, truncated and padded to the context size.
    pub fn new(
        inputs: impl IntoIterator<Item = impl Into<String>>,
        output: impl Into<String>,
    ) -> Self {
        Self::of(Inputs::named(inputs), output.into())
    }

    /// A job over record batches. Its run is like any other, but cannot resume.
    pub fn from_stream(rows: RowStream, output: impl Into<String>) -> Self {
        Self::of(Inputs::Rows(rows), output.into())
    }

    fn of(inputs: Inputs, output: String) -> Self {
        Self {
            inputs,
            output,
            tokenizer: None,
            settings: JobSettings::default(),
            columns: Vec::new(),
            example: None,
            progress: Progress::new(),
            stores: Stores::new(),
        }
    }

    /// Takes the tokenizer, the options and the label names of a finished run, or of a folder of splits. They
    /// replace those that were set before, and later calls override them. Call [`stores`](Self::stores) first.
    pub fn like(mut self, run: &str) -> Result<Self> {
        let (example, tokenizer) = Example::read(run, &self.stores)?;
        self.settings = self.settings.like(&example.run.settings)?;
        self.columns.clear();
        // Planning takes it from the example, if the job packs as that did.
        self.settings.end_token = None;
        self.example = Some(example);
        Ok(self.tokenizer(tokenizer))
    }

    /// The tokenizer.
    pub fn tokenizer(mut self, tokenizer: Tokenizer) -> Self {
        self.tokenizer = Some(tokenizer);
        self
    }

    /// The encoding options. Unless they set a padding, a job pads to the context size.
    pub fn options(mut self, options: EncodeOptions) -> Self {
        self.settings
            .context_sizes
            .take_if(|_| options.context_size.is_some());
        self.settings.options = options;
        self
    }

    /// One context size for all of the [text columns](Self::columns), or one for each.
    pub fn context_sizes(mut self, sizes: impl IntoIterator<Item = usize>) -> Self {
        let sizes = Vec::from_iter(sizes);
        self.settings.options.context_size = sizes.iter().copied().max();
        self.settings.context_sizes = (sizes.len() > 1).then_some(sizes);
        self
    }

    /// How the input is read.
    pub fn input_options(mut self, options: InputOptions) -> Self {
        self.settings.input = options;
        self
    }

    /// Text columns that are each tokenized by themselves, in place of the input's one. With more than one, the
    /// shards' columns start with their names, as `query_input_ids` does.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = names.into_iter().map(Into::into).collect();
        self
    }

    /// The type of a kept column, or of the label column. A value that does not have it makes a bad row.
    pub fn column_type(mut self, name: impl Into<String>, column_type: ColumnType) -> Self {
        self.settings.types.insert(name.into(), column_type);
        self
    }

    /// Your own clients for the stores of the input and the output.
    pub fn stores(mut self, stores: Stores) -> Self {
        self.stores = stores;
        self
    }

    /// A handle through which another thread can watch and stop the job.
    pub fn progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    /// Sets an option of the job, of its encoding or of its input by name, from its text. `keep`, `columns`,
    /// `prefixes` and `label_names` take items between commas, or a JSON array. `label_names` also takes
    /// `@FILE`, and then reads that file. `context_size` may have a number for each text column. Set `like` before the others.
    pub fn set(mut self, name: &str, value: &str) -> Result<Self> {
        let settings = &mut self.settings;
        match name {
            "like" => self.like(value),
            "columns" => Ok(self.columns(parse_list(name, value)?)),
            "prefix" => Ok(self.prefixes([value])),
            "context_size" | "max_length" => {
                let sizes = value.split(',').map(|size| usize::parse(name, size.trim()));
                Ok(self.context_sizes(sizes.collect::<Result<Vec<_>>>()?))
            }
            _ if settings.assign(name, value)?
                || settings.input.assign(name, value)?
                || settings.options.assign(name, value)? =>
            {
                Ok(self)
            }
            _ => Err(unknown_option(
                name,
                &[Self::NAMES, InputOptions::NAMES, EncodeOptions::NAMES],
            )),
        }
    }

    pub(super) fn permissions(&self) -> Permissions {
        Permissions {
            append: self.settings.append,
            overwrite: self.settings.overwrite,
        }
    }

    /// Lists and checks the input, divides it into units, and claims the output folder.
    pub fn plan(&self) -> Result<Plan> {
        if !self.can_resume() {
            return Err(Error::usage(
                "a pipe or a stream cannot be shared out in units; run the job on one machine, or save its input to files",
            ));
        }
        let tokenizer = self.tokenizer.clone().unwrap_or_default();
        let Workers(pool) = Workers::new(self.settings.threads)?;
        block_on(async {
            let plan = self.prepare(tokenizer, Sharing::Shared, &pool).await?;
            plan.store_tokenizer().await?;
            Ok(plan)
        })
    }

    /// Plans, runs every unit, and finishes.
    pub fn run(&self) -> Result<Summary> {
        self.run_on(&Workers::new(self.settings.threads)?.0)
    }

    pub(crate) fn run_beside(&self, workers: &Workers) -> Result<Summary> {
        match self.settings.threads {
            Some(_) => self.run(),
            None => self.run_on(&workers.0.downstream()),
        }
    }

    /// False if it reads a pipe or a stream.
    pub(crate) fn can_resume(&self) -> bool {
        !self.inputs.has_stream()
    }

    pub(super) fn run_on(&self, pool: &Pool) -> Result<Summary> {
        let tokenizer = self.tokenizer.clone().unwrap_or_default();
        // The tokenizer builds its tables while the input is listed.
        let cold = tokenizer.clone();
        let _warm_up = pool.spawn(Stage::Tokenize, move || cold.build_tables());
        block_on(async {
            let plan = self.prepare(tokenizer, Sharing::Alone, pool).await?;
            let outcome = self.carry_out(&plan, pool).await;
            if outcome.is_err() {
                plan.give_up(self.can_resume()).await;
            }
            outcome
        })
    }

    async fn carry_out(&self, plan: &Plan, pool: &Pool) -> Result<Summary> {
        let storing = self.progress.unless_cancelled(plan.store_tokenizer());
        let (stored, ran) = futures::join!(storing, plan.run_all(pool, &self.progress));
        stored.and(ran)?;
        plan.publish(&self.progress).await
    }
}
