//! The description of an ETL job, and running it on this machine.

use std::fmt;

use super::claim::Permissions;
use super::labels::parse_names;
use super::like::Example;
use super::output::Splits;
use super::plan::Plan;
use super::planning::Sharing;
use super::settings::{JobSettings, OnNull, parse_size};
use super::stated::{ColumnType, parse_types};
use super::summary::Summary;
use crate::error::{Error, Result};
use crate::options::{EncodeOptions, parse_bool, parse_count, parse_list, unknown_option};
use crate::pipeline::stages::Stage;
use crate::pipeline::{Pool, Progress, Workers};
use crate::shard::Compression;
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
    /// It outranks the model's, and that of an earlier run.
    pub(super) end_token: Option<String>,
    pub(super) splits: Splits,
    /// The run that the settings were taken from.
    pub(super) example: Option<Example>,
    pub(super) threads: Option<usize>,
    pub(super) permissions: Permissions,
    pub(super) progress: Progress,
    pub(super) stores: Stores,
}

/// An empty name takes back a column that [`EncodeJob::like`] has set.
fn unless_empty(name: impl Into<String>) -> Option<String> {
    Some(name.into()).filter(|name| !name.is_empty())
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
        "append",
        "types",
        "min_tokens",
        "max_tokens",
        "columns",
        "prefix",
        "prefixes",
        "label_names",
        "label_separator",
        "answer_column",
        "whole_documents",
        "end_token",
        "splits",
        "like",
    ];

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
            end_token: None,
            splits: Splits::default(),
            example: None,
            threads: None,
            permissions: Permissions::default(),
            progress: Progress::new(),
            stores: Stores::new(),
        }
    }

    /// Takes the tokenizer, the options and the label names of a finished run, or of a folder of splits. They
    /// replace those that were set before, and later calls override them. Call [`stores`](Self::stores) first.
    pub fn like(mut self, run: &str) -> Result<Self> {
        let (example, tokenizer) = Example::read(run, &self.stores)?;
        self.settings = example.run.settings.clone();
        self.columns.clear();
        self.end_token = None;
        self.example = Some(example);
        Ok(self.tokenizer(tokenizer))
    }

    /// Changes the encoding options and the input's that the job has so far.
    pub(crate) fn adjust(
        mut self,
        encoding: impl FnOnce(EncodeOptions) -> EncodeOptions,
        input: impl FnOnce(InputOptions) -> InputOptions,
    ) -> Self {
        self.settings.options = encoding(self.settings.options);
        self.settings.input = input(self.settings.input);
        self
    }

    /// What becomes of inputs that fall into the splits of a data set.
    pub fn splits(mut self, handling: Splits) -> Self {
        self.splits = handling;
        self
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
        self.settings.pair_column = unless_empty(name);
        self
    }

    /// Text columns that are each tokenized by themselves, in place of the input's one. With more than one, the
    /// shards' columns start with their names, as `query_input_ids` does.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = names.into_iter().map(Into::into).collect();
        self
    }

    /// Texts that start every row and every window: one for all text columns, or one for each.
    pub fn prefixes(mut self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.prefixes = texts.into_iter().map(Into::into).collect();
        self
    }

    /// The column that becomes `labels`. It holds an integer, a score, a class name or a list of classes for each
    /// row, or for split words a list of integers or tags.
    pub fn label_column(mut self, name: impl Into<String>) -> Self {
        self.settings.label_column = unless_empty(name);
        self
    }

    /// The classes, in the order of their ids. The default is that of the model's `config.json` if it names
    /// them all, or the input's `ClassLabel`, or else sorted order.
    pub fn label_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.label_names = names.into_iter().map(Into::into).collect();
        self
    }

    /// Takes a cell of the label column for several labels with this between them. `labels` then holds a float
    /// for each class, which is 1 where the row has that class.
    pub fn label_separator(mut self, separator: impl Into<String>) -> Self {
        self.settings.label_separator = Some(separator.into());
        self
    }

    /// A column of answers in SQuAD's layout, which become `start_positions` and `end_positions`.
    pub fn answer_column(mut self, name: impl Into<String>) -> Self {
        self.settings.answer_column = unless_empty(name);
        self
    }

    /// Input columns, or Hive partition keys, to copy into the shards.
    pub fn keep(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.keep = names.into_iter().map(Into::into).collect();
        self
    }

    /// The type of a kept column, or of the label column. A value that does not have it makes a bad row.
    pub fn column_type(mut self, name: impl Into<String>, column_type: ColumnType) -> Self {
        self.settings.types.insert(name.into(), column_type);
        self
    }

    /// Leaves out rows with fewer tokens. A row's whole texts count, without special tokens.
    pub fn min_tokens(mut self, tokens: usize) -> Self {
        self.settings.min_tokens = Some(tokens);
        self
    }

    /// Leaves out rows with more tokens, counted in the same way.
    pub fn max_tokens(mut self, tokens: usize) -> Self {
        self.settings.max_tokens = Some(tokens);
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

    /// Makes [`pack`](Self::pack) cut no document that fits a row. Documents then change their order.
    pub fn whole_documents(mut self, yes: bool) -> Self {
        self.settings.whole_documents = yes;
        self
    }

    /// The token that ends each packed document, where the tokenizer adds none. The default is the model's end token.
    pub fn end_token(mut self, token: impl Into<String>) -> Self {
        self.end_token = unless_empty(token);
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

    /// Replaces another job's output, or this job's finished output, once the new run is complete. Other files are
    /// never touched.
    pub fn overwrite(mut self, yes: bool) -> Self {
        self.permissions.overwrite = yes;
        self
    }

    /// Adds the inputs that the output's run lacks after its rows, and touches none of its shards. With
    /// [`overwrite`](Self::overwrite) it drops an unfinished append that differs, and nothing else.
    pub fn append(mut self, yes: bool) -> Self {
        self.permissions.append = yes;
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
    /// `@FILE`, and then reads that file. Set `like` before the others.
    pub fn set(mut self, name: &str, value: &str) -> Result<Self> {
        Ok(match name {
            "like" => self.like(value)?,
            "splits" => self.splits(value.parse()?),
            "pair_column" => self.pair_column(value),
            "label_column" => self.label_column(value),
            "keep" => {
                let names = parse_list(name, value)?;
                self.keep(names.into_iter().filter(|name| !name.is_empty()))
            }
            "columns" => self.columns(parse_list(name, value)?),
            "prefix" => self.prefixes([value]),
            "prefixes" => self.prefixes(parse_list(name, value)?),
            "label_names" => self.label_names(parse_names(value)?),
            "label_separator" => self.label_separator(value),
            "answer_column" => self.answer_column(value),
            "whole_documents" => self.whole_documents(parse_bool(name, value)?),
            "end_token" => self.end_token(value),
            "on_null" => self.on_null(value.parse()?),
            "pack" => self.pack(parse_bool(name, value)?),
            "shard_size" => self.shard_size(parse_size(value)?),
            "compression" => self.compression(value.parse()?),
            "threads" => self.threads(parse_count(name, value)?),
            "overwrite" => self.overwrite(parse_bool(name, value)?),
            "append" => self.append(parse_bool(name, value)?),
            "min_tokens" => self.min_tokens(parse_count(name, value)?),
            "max_tokens" => self.max_tokens(parse_count(name, value)?),
            "types" => {
                self.settings.types.extend(parse_types(value)?);
                self
            }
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
        if !self.can_resume() {
            return Err(Error::usage(
                "a pipe or a stream cannot be shared out in units; run the job on one machine, or save its input to files",
            ));
        }
        block_on(async {
            let plan = self
                .prepare(self.tokenizer.clone().unwrap_or_default(), Sharing::Shared)
                .await?;
            plan.store_tokenizer().await?;
            Ok(plan)
        })
    }

    /// Plans, runs every unit, and finishes.
    pub fn run(&self) -> Result<Summary> {
        self.run_on(&Workers::new(self.threads)?.0)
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
            let plan = self.prepare(tokenizer, Sharing::Alone).await?;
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
