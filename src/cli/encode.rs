//! `wordpiece encode`

use std::collections::{BTreeMap, BTreeSet};

use clap::Args;

use super::display::{Table, count, print_json, report, share, size, warn};
use super::flags::{InputFlags, RowFlags, TokenizerFlags, given};
use super::watch::watched;
use crate::error::{ErrorKind, Result};
use crate::runner::{ColumnType, EncodeJob, OnNull, Splits, Summary, parse_size, parse_types};
use crate::shard::{Compression, Totals};
use crate::{EncodeOptions, Extra, Padding, Side, Tokenizer};

/// Turn files of text into training shards; the same command resumes a job that was cut short
#[derive(Args, Debug)]
pub struct Encode {
    /// Parquet, Arrow, JSON, CSV, TSV, CoNLL or text files; folders, globs, pipes, - for standard input, and
    /// s3://, gs://, az://, hf://datasets/ or https:// URLs
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<String>,
    /// The folder of the shards, local or on a store
    #[arg(long, short, value_name = "DIR_OR_URL")]
    output: String,
    /// Replace another job's shards, or this job's finished ones, once the new run is complete
    #[arg(long)]
    overwrite: bool,
    /// Add the inputs that the run lacks after its rows; with --overwrite, drop an unfinished append
    #[arg(long)]
    append: bool,
    /// auto writes a run for each split among the inputs, in train, validation and test below the output; none pools them
    #[arg(long, default_value_t, value_name = "HOW")]
    splits: Splits,
    /// Take the tokenizer, the options and the label names of this run; other flags override them
    #[arg(long, value_name = "RUN")]
    like: Option<String>,
    /// A shard ends at about this much input text, or this many output tokens [default: 256MB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    shard_size: Option<u64>,
    /// The codec of the shards: snappy, zstd or none [default: snappy]
    #[arg(long, value_name = "CODEC")]
    compression: Option<Compression>,
    /// The threads to compute on [default: one a core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Print the summary as JSON, on stdout
    #[arg(long)]
    json: bool,
    /// Show no progress and no summary
    #[arg(long, short)]
    pub quiet: bool,

    #[command(flatten)]
    tokenizer: TokenizerFlags,

    #[command(flatten)]
    input: InputFlags,
    /// The column of each row's second text
    #[arg(long, value_name = "NAME")]
    pair_column: Option<String>,
    /// A text that starts every row and every window; give it once, or once for each --column
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prefix: Vec<String>,
    /// The column that becomes `labels`: each row's integer, score or class name, or a list of integers or tags for split words
    #[arg(long, value_name = "NAME")]
    label_column: Option<String>,
    /// The classes in the order of their ids, a JSON array of them, or @FILE with a name a line [default: the model's or the input's, else sorted]
    #[arg(long, value_name = "A,B", allow_hyphen_values = true)]
    label_names: Option<String>,
    /// Take a cell for several labels with this between them, and write a float for each class
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    label_separator: Option<String>,
    /// A column of answers in SQuAD's layout, which become start_positions and end_positions
    #[arg(long, value_name = "NAME")]
    answer_column: Option<String>,
    /// Columns, or Hive partition keys, to copy into the shards
    #[arg(long, value_delimiter = ',', value_name = "COL,COL")]
    keep: Vec<String>,
    /// The types of kept columns and of the label column: text, int, float or bool
    #[arg(long, value_name = "COL=TYPE,COL=TYPE", value_parser = parse_types)]
    types: Vec<BTreeMap<String, ColumnType>>,
    /// Leave out rows with fewer tokens, special ones not counted
    #[arg(long, value_name = "N")]
    min_tokens: Option<usize>,
    /// Leave out rows with more tokens, special ones not counted
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// What a null text becomes: empty, skip or fail [default: empty]
    #[arg(long, value_name = "ACTION")]
    on_null: Option<OnNull>,

    #[command(flatten)]
    rows: RowFlags,
    /// max-length or none [default: max-length]
    #[arg(long, value_name = "HOW")]
    padding: Option<Padding>,
    /// Round each row's length up to a multiple of N
    #[arg(long, value_name = "N")]
    pad_to_multiple_of: Option<usize>,
    /// Where padding goes: right or left [default: as the tokenizer says, else right]
    #[arg(long, value_name = "SIDE")]
    padding_side: Option<Side>,
    /// Fill rows of exactly the context size from consecutive documents
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pack: Option<bool>,
    /// With --pack, cut no document that fits a row; documents then change their order
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    whole_documents: Option<bool>,
    /// With --pack, the token after each document, where the tokenizer adds none [default: the model's end token]
    #[arg(long, value_name = "TOKEN")]
    end_token: Option<String>,
    /// More columns: offset_mapping, word_ids, sequence_ids, special_tokens_mask, position_ids, length, source_file, source_row
    #[arg(long, value_delimiter = ',', value_name = "COL,COL")]
    with: Vec<Extra>,
}

impl Encode {
    fn apply_to_rows(&self, options: EncodeOptions) -> EncodeOptions {
        let mut options = given(
            self.rows.apply(options),
            self.padding,
            EncodeOptions::padding,
        );
        options = given(options, self.padding_side, EncodeOptions::padding_side);
        options = given(
            options,
            self.pad_to_multiple_of,
            EncodeOptions::pad_to_multiple_of,
        );
        self.with.iter().copied().fold(options, EncodeOptions::with)
    }

    /// Loads the tokenizer, and turns the flags into a job.
    pub fn job(&self) -> Result<(EncodeJob, Tokenizer)> {
        let mut job = EncodeJob::new(&self.inputs, &self.output);
        if let Some(run) = &self.like {
            job = job.like(run)?;
        }
        let tokenizer = self.tokenizer.load_or(self.like.as_ref())?;
        job = job
            .tokenizer(tokenizer.clone())
            .adjust(
                |rows| self.apply_to_rows(rows),
                |input| self.input.apply(input),
            )
            .columns(&self.input.column)
            .splits(self.splits)
            .append(self.append)
            .overwrite(self.overwrite);
        if !self.prefix.is_empty() {
            job = job.prefixes(&self.prefix);
        }
        if !self.keep.is_empty() {
            job = job.keep(self.keep.iter().filter(|name| !name.is_empty()));
        }
        job = given(job, self.on_null, EncodeJob::on_null);
        job = given(job, self.pack, EncodeJob::pack);
        job = given(job, self.whole_documents, EncodeJob::whole_documents);
        job = given(job, self.end_token.as_ref(), EncodeJob::end_token);
        job = given(job, self.compression, EncodeJob::compression);
        for (name, &column_type) in self.types.iter().flatten() {
            job = job.column_type(name, column_type);
        }
        job = given(job, self.min_tokens, EncodeJob::min_tokens);
        job = given(job, self.max_tokens, EncodeJob::max_tokens);
        job = given(job, self.shard_size, EncodeJob::shard_size);
        job = given(job, self.pair_column.as_ref(), EncodeJob::pair_column);
        job = given(job, self.label_column.as_ref(), EncodeJob::label_column);
        job = given(job, self.answer_column.as_ref(), EncodeJob::answer_column);
        job = given(
            job,
            self.label_separator.as_ref(),
            EncodeJob::label_separator,
        );
        if let Some(names) = &self.label_names {
            job = job.set("label_names", names)?;
        }
        Ok((given(job, self.threads, EncodeJob::threads), tokenizer))
    }

    pub(super) fn run(&self) -> Result<()> {
        let (job, tokenizer) = self.job()?;
        let can_resume = job.can_resume();
        let summary =
            watched(self.quiet, |progress| job.progress(progress).run()).map_err(|error| {
                match error.kind() {
                    ErrorKind::Interrupted | ErrorKind::Io if can_resume => error.advising(
                        "finished shards are kept, and the same command goes on from them",
                    ),
                    _ => error,
                }
            })?;
        self.report(&summary, &tokenizer)
    }

    /// Prints the summary as the flags ask.
    pub fn report(&self, summary: &Summary, tokenizer: &Tokenizer) -> Result<()> {
        // The tokenizer's own were shown when it was loaded.
        warn(&summary.warnings[tokenizer.warnings().len()..]);
        let tokenizer_origin = match (&self.tokenizer.tokenizer, &self.like) {
            (Some(_), _) => "from --tokenizer",
            (None, Some(_)) => "from --like",
            (None, None) => "the default; --tokenizer sets your model's",
        };
        if self.json {
            return print_json(summary);
        }
        if self.quiet {
            warn(&Vec::from_iter((summary.totals.bad_rows > 0).then(|| {
                format!("{} bad rows were skipped", count(summary.totals.bad_rows))
            })));
            return Ok(());
        }
        let mut table = Table::default();
        table.row([
            "tokenizer",
            &format!("{}, {tokenizer_origin}", summary.tokenizer),
        ]);
        table.row(["engine", &summary.engine]);
        table.row([
            "context size",
            &format!("{}, {}", summary.context_size, summary.context_size_origin),
        ]);
        if let Some(casing) = &summary.casing {
            table.row(["casing", casing]);
        }
        if let Some(first) = summary.first_position {
            table.row(["position ids", &format!("from {first}")]);
        }
        if let Some(token) = &summary.end_token {
            table.row(["end token", &format!("{token}, after each document")]);
        }
        table.row(["input files", &count(summary.input_files as u64)]);
        if !summary.left_out_files.is_empty() {
            table.row([
                "files left out",
                &format!(
                    "{}, as notes or metadata",
                    last_names(&summary.left_out_files)
                ),
            ]);
        }
        if !summary.left_out_runs.is_empty() {
            table.row([
                "runs left out",
                &format!(
                    "{}, as the output of other jobs",
                    last_names(&summary.left_out_runs)
                ),
            ]);
        }
        if !summary.moved_files.is_empty() {
            table.row([
                "moved files",
                &format!(
                    "{}, which the run has already",
                    last_names(&summary.moved_files)
                ),
            ]);
        }
        if let Some(kind) = &summary.label_kind {
            table.row(["label kind", kind]);
        }
        describe_labels(summary.label_names.as_deref(), &mut table);
        if let Some(origin) = &summary.label_names_origin {
            table.row(["label order", origin]);
        }
        describe_totals(&summary.totals, &mut table);
        for split in &summary.splits {
            let rows = count(split.totals.rows);
            let files = count(split.input_files as u64);
            table.row([&split.name, &format!("{rows} row(s), from {files} file(s)")]);
        }
        let reused = if summary.reused_shards > 0 {
            format!(" ({} were there already)", summary.reused_shards)
        } else {
            String::new()
        };
        table.row([
            "shards",
            &format!(
                "{}{reused}, {}, in {}",
                summary.shards,
                size(summary.shard_bytes),
                summary.output
            ),
        ]);
        let seconds = summary.elapsed.as_secs_f64();
        let rate = summary.new_text_bytes as f64 / 1e6 / seconds;
        table.row([
            "speed",
            &format!(
                "{rate:.1} MB/s, {} of text in {seconds:.2} s",
                size(summary.new_text_bytes)
            ),
        ]);
        report(&table.render());
        Ok(())
    }
}

/// The last parts of some of the paths.
fn last_names(urls: &[String]) -> String {
    const LISTED: usize = 5;
    let names = BTreeSet::from_iter(urls.iter().filter_map(|url| url.rsplit('/').next()));
    let more = if names.len() > LISTED {
        format!(" and {} more", names.len() - LISTED)
    } else {
        String::new()
    };
    format!(
        "{}{more}",
        Vec::from_iter(names.into_iter().take(LISTED)).join(", ")
    )
}

pub(super) fn describe_labels(names: Option<&[String]>, table: &mut Table) {
    const LISTED: usize = 10;
    let Some(names) = names else { return };
    let numbered = names.iter().take(LISTED).enumerate();
    let mut listed = Vec::from_iter(numbered.map(|(id, name)| format!("{id} {name}")));
    if names.len() > LISTED {
        listed.push(format!("and {} more", names.len() - LISTED));
    }
    table.row(["labels", &listed.join(", ")]);
}

pub(super) fn describe_totals(totals: &Totals, table: &mut Table) {
    let bad = if totals.bad_rows > 0 {
        format!(
            ", {} bad and skipped (wordpiece inspect lists them)",
            count(totals.bad_rows)
        )
    } else {
        String::new()
    };
    table.row([
        "input rows",
        &format!(
            "{}, {} null{bad}",
            count(totals.input_rows),
            count(totals.null_rows)
        ),
    ]);
    let occasional = [
        (
            "blank lines",
            totals.blank_lines,
            "left out; --keep-blank-lines makes them rows",
        ),
        (
            "unlabelled",
            totals.unlabelled_rows,
            "row(s) have the label -1",
        ),
        ("too short", totals.too_short_rows, "row(s) left out"),
        ("too long", totals.too_long_rows, "row(s) left out"),
        (
            "replaced",
            totals.lone_surrogates,
            "half surrogate pair(s), with U+FFFD",
        ),
    ];
    for (label, number, meaning) in occasional {
        if number > 0 {
            table.row([label, &format!("{} {meaning}", count(number))]);
        }
    }
    table.row([
        "rows",
        &format!(
            "{}, {} truncated ({})",
            count(totals.rows),
            count(totals.truncated_rows),
            share(totals.truncated_rows, totals.rows)
        ),
    ]);
    table.row([
        "tokens",
        &format!(
            "{}, {} unknown",
            count(totals.tokens),
            share(totals.unknown_tokens, totals.tokens)
        ),
    ]);
    table.row([
        "padding",
        &format!(
            "{} of all positions",
            share(totals.padding_tokens, totals.tokens + totals.padding_tokens)
        ),
    ]);
}
