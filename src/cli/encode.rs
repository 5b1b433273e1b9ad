//! `wordpiece encode`

use std::collections::BTreeSet;

use clap::Args;

use super::display::{TextTable, count, print_json, report, share, size, warn};
use super::flags::{Flags, Offer, under};
use super::tokenizer::TokenizerFlags;
use super::watch::watched;
use crate::error::{ErrorKind, Result};
use crate::options::Spec;
use crate::runner::{EncodeJob, InputOptions, JobSettings, Summary};
use crate::shard::Totals;
use crate::{EncodeOptions, Tokenizer};

/// Turn files of text into training shards; the same command resumes a job that was cut short
#[derive(Args, Debug)]
pub struct Encode {
    /// Files of any format that --input-format lists, among them Excel workbooks and ZIP files; folders, globs, pipes, - for standard input, and
    /// s3://, gs://, az://, hf://datasets/ or https:// URLs
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<String>,
    /// The folder of the shards, local or on a store
    #[arg(long, short, value_name = "DIR_OR_URL")]
    output: String,
    /// Print the summary as JSON, on stdout
    #[arg(long)]
    json: bool,
    /// Show no progress and no summary
    #[arg(long, short)]
    pub quiet: bool,

    #[command(flatten)]
    tokenizer: TokenizerFlags,

    #[command(flatten)]
    options: Flags<Self>,
}

impl Offer for Encode {
    fn specs() -> Vec<Spec> {
        // A job's own `--column` may repeat.
        let input = under(Some("Input"), InputOptions::SPECS).filter(|spec| spec.name != "column");
        let rows =
            under(Some("Rows"), EncodeOptions::SPECS).filter(|spec| !JobSettings::replaces(spec));
        let mut specs = Vec::from_iter(under(None, JobSettings::SPECS).chain(input).chain(rows));
        // The other options override those of that run, and the text comes first in the help.
        specs.sort_by_key(|spec| !["like", "columns"].contains(&spec.name));
        specs
    }
}

impl Encode {
    /// Whether `--threads` was given.
    pub fn sets_threads(&self) -> bool {
        self.options.get("threads").is_some()
    }

    /// Loads the tokenizer, and turns the flags into a job.
    pub fn job(&self) -> Result<(EncodeJob, Tokenizer)> {
        let job = EncodeJob::new(&self.inputs, &self.output);
        let job = self.options.apply(job, EncodeJob::set)?;
        let tokenizer = self.tokenizer.load_or(self.options.get("like"))?;
        Ok((job.tokenizer(tokenizer.clone()), tokenizer))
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
        let tokenizer_origin = match (&self.tokenizer.tokenizer, self.options.get("like")) {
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
        let mut table = TextTable::default();
        table.row([
            "tokenizer",
            &format!("{}, {tokenizer_origin}", summary.tokenizer),
        ]);
        table.row(["engine", &summary.engine]);
        let sizes = Vec::from_iter(summary.context_sizes.iter().map(usize::to_string));
        table.row([
            "context size",
            &format!("{}, {}", sizes.join(" and "), summary.context_size_origin),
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
        for departure in &summary.as_in_earlier_run {
            table.row(["as in the earlier run", departure]);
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

pub(super) fn describe_labels(names: Option<&[String]>, table: &mut TextTable) {
    const LISTED: usize = 10;
    let Some(names) = names else { return };
    let numbered = names.iter().take(LISTED).enumerate();
    let mut listed = Vec::from_iter(numbered.map(|(id, name)| format!("{id} {name}")));
    if names.len() > LISTED {
        listed.push(format!("and {} more", names.len() - LISTED));
    }
    table.row(["labels", &listed.join(", ")]);
}

pub(super) fn describe_totals(totals: &Totals, table: &mut TextTable) {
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
        ("empty lists", totals.empty_lists, "gave no row"),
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
