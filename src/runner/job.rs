//! The description of an ETL job, and running it on this machine.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use super::claim::{FoundFolder, Permissions};
use super::labels::parse_names;
use super::plan::Plan;
use super::planning::{Sharing, SurveyedJob};
use super::settings::{JobSettings, OnNull, parse_size};
use super::shape::RowShape;
use super::stated::{ColumnType, parse_types};
use super::summary::{PlanningNotes, Summary};
use crate::error::{Error, Result};
use crate::options::{
    EncodeOptions, Extra, Padding, parse_bool, parse_count, parse_list, unknown_option,
};
use crate::pipeline::{Pool, Progress, Workers};
use crate::run::manifest::InputEntry;
use crate::runtime::{block_on, spawn_blocking};
use crate::shards::Compression;
use crate::source::{InputOptions, Inputs, LookAhead, RowStream, Surveyed, survey, warnings};
use crate::stages::Stage;
use crate::storage::{Locator, Stores};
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
    inputs: Inputs,
    output: String,
    tokenizer: Option<Tokenizer>,
    settings: JobSettings,
    /// If there are any, they replace the column of the input's options.
    columns: Vec<String>,
    threads: Option<usize>,
    permissions: Permissions,
    progress: Progress,
    stores: Stores,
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
            threads: None,
            permissions: Permissions::default(),
            progress: Progress::new(),
            stores: Stores::new(),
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

    /// The column that becomes `labels`. It holds an integer, a score or a class name for each row, or for
    /// split words a list of integers or tags.
    pub fn label_column(mut self, name: impl Into<String>) -> Self {
        self.settings.label_column = Some(name.into());
        self
    }

    /// The classes, in the order of their ids. The default is the input's `ClassLabel`, or else sorted order.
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
        self.settings.answer_column = Some(name.into());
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
    /// `prefixes` and `label_names` take items between commas, or a JSON array.
    pub fn set(mut self, name: &str, value: &str) -> Result<Self> {
        Ok(match name {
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
                .claim(self.tokenizer.clone().unwrap_or_default(), Sharing::Shared)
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
            let plan = self.claim(tokenizer, Sharing::Alone).await?;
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

    /// The settings as a plan stores them, with every default written out.
    fn complete_settings(&self, tokenizer: &Tokenizer) -> Result<JobSettings> {
        let mut settings = self.settings.clone();
        if let [first, more @ ..] = &self.columns[..] {
            settings.input.column.clone_from(first);
            settings.more_columns = more.to_vec();
        }
        settings.options.padding.get_or_insert(Padding::MaxLength);
        settings.options = tokenizer.complete(&settings.options);
        if !RowShape::new(&settings, tokenizer)?.pad.is_none() {
            settings.pad_token = tokenizer.pad_token().map(String::from);
        }
        Ok(settings)
    }

    async fn claim(&self, tokenizer: Tokenizer, sharing: Sharing) -> Result<Plan> {
        let mut notes = PlanningNotes::start(&tokenizer);
        if self.settings.options.context_size.is_some() {
            notes.context_size_origin = "as requested";
        }
        let settings = self.complete_settings(&tokenizer)?;
        let reading = Arc::new(settings.reading()?);
        let locator = Locator::new(&self.stores);
        let output = locator.locate(&self.output)?;
        if output.is_read_only() {
            return Err(Error::usage(
                "an http(s) or hf URL can be read but not written; use a folder, s3://, gs:// or az://",
            ));
        }
        let unhashed = tokenizer.clone();
        let _fingerprinting = spawn_blocking(move || unhashed.fingerprint().len());

        let claiming = async {
            let folder = FoundFolder::open(&output, self.permissions).await?;
            // A plan goes on with the commits of the hub's data sets that it began with.
            for input in folder.inputs_to_read() {
                if let Some(commit) = &input.commit {
                    locator.pin(input.latest_url(), commit)?;
                }
            }
            // What a plan has taken for data stays data, though a later release may tell it from data.
            let planned: HashSet<&str> = folder
                .planned_inputs()
                .map(InputEntry::latest_url)
                .collect();
            let found = self
                .inputs
                .find(&locator, Some(&output), &settings.input, |url| {
                    planned.contains(url)
                })
                .await?;
            notes.warnings.extend(found.warning());
            notes
                .warnings
                .extend(packing_warning(&tokenizer, &settings));
            notes.left_out_files = found.left_out;
            notes.left_out_runs = found.left_out_runs;

            let inputs = survey(found.inputs, &reading).await?;
            notes
                .warnings
                .extend(input_warnings(&tokenizer, &settings, &inputs));
            let job = SurveyedJob {
                tokenizer: &tokenizer,
                settings: &settings,
                inputs: &inputs,
                appends: self.permissions.append,
                sharing,
                look_ahead: LookAhead {
                    options: &settings.input,
                    stores: &self.stores,
                    threads: self.threads,
                },
            };
            job.check_types()?;
            Plan::claimed(folder.claim(&job).await?, &job, &self.stores, notes)
        };
        self.progress.unless_cancelled(claiming).await
    }
}

fn input_warnings(
    tokenizer: &Tokenizer,
    settings: &JobSettings,
    inputs: &[Surveyed],
) -> Vec<String> {
    let texts = settings.text_count() + usize::from(settings.pair_column.is_some());
    let mut text_types = inputs
        .iter()
        .flat_map(|input| &input.description.types[..texts]);
    let mut found = warnings(inputs);
    if text_types.any(|data_type| data_type.is_nested()) {
        found.extend(tokenizer.split_words_warning().map(String::from));
    }
    found
}

/// GPT-2 and its kin put no special token around a text.
fn packing_warning(tokenizer: &Tokenizer, settings: &JobSettings) -> Option<String> {
    let marks_documents = tokenizer.start_id().or(tokenizer.separator_id()).is_some()
        || settings.whole_documents
        || settings.options.wants(Extra::PositionIds)
        || settings.input.template.is_some();
    (settings.pack && !marks_documents).then(|| {
        "this tokenizer puts no token between packed documents; end each with one through `template`, or ask for the column position_ids".into()
    })
}
