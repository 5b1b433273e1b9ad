//! `wordpiece compare`

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::display::{TextTable, count, print, print_json, warn};
use super::flags::{Flags, Offer, under};
use super::watch::watched;
use crate::compare::{COLUMNS, CompareOptions, Comparison, Report};
use crate::error::{ErrorKind, InFile, Result};
use crate::options::Spec;
use crate::source::InputOptions;
use crate::terminal::printable;
use crate::{EncodeOptions, Tokenizer};

/// Measure how well several tokenizers suit a corpus, or show how each splits a sentence
#[derive(Args, Debug)]
pub(super) struct Compare {
    /// Files, folders, globs and URLs, as for `encode`
    #[arg(value_name = "INPUT", required_unless_present = "text")]
    inputs: Vec<String>,
    /// A sentence to split, in place of a corpus
    #[arg(long, conflicts_with_all = ["inputs", "by", "html"])]
    text: Option<String>,
    /// A tokenizer, as for `encode`; repeat the flag for each [default: bert-base-uncased, embedded]
    #[arg(long, short, value_name = "ID_OR_PATH")]
    tokenizer: Vec<String>,
    /// The context size to count long rows against [default: each tokenizer's own]
    #[arg(long, visible_alias = "max-length", value_name = "N")]
    context_size: Option<usize>,
    /// Also write a self-contained report with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    options: Flags<Self>,
}

impl Offer for Compare {
    fn specs() -> Vec<Spec> {
        under(None, CompareOptions::SPECS)
            .chain(under(Some("Input"), InputOptions::SPECS))
            .collect()
    }
}

impl Compare {
    pub fn run(&self) -> Result<()> {
        let mut builder = Tokenizer::builder();
        if let Some(tokens) = self.context_size {
            builder = builder.context_size(tokens);
        }
        let mut tokenizers = self
            .tokenizer
            .iter()
            .map(|source| builder.load(source))
            .collect::<Result<Vec<_>>>()?;
        if tokenizers.is_empty() {
            tokenizers.push(builder.build_default()?);
        }
        for tokenizer in tokenizers.iter() {
            warn(tokenizer.warnings());
        }
        if let Some(text) = &self.text {
            return self.side_by_side(text, &tokenizers);
        }
        let comparison = Comparison::new(&self.inputs, tokenizers);
        let comparison = self.options.apply(comparison, Comparison::set)?;
        let report = watched(self.quiet, |progress| comparison.progress(progress).run()).map_err(
            |error| match error.kind() {
                ErrorKind::NotFound => error.advising("to split a sentence, pass it as --text"),
                _ => error,
            },
        )?;
        warn(&report.warnings);
        if self.json {
            print_json(&report)
        } else {
            print(&as_tables(&report))
        }?;
        self.html.as_ref().map_or(Ok(()), |file| {
            std::fs::write(file, report.to_html()).in_file(file.display())
        })
    }

    fn side_by_side(&self, text: &str, tokenizers: &[Tokenizer]) -> Result<()> {
        let mut table = TextTable::right_aligned([1]);
        let mut splits = Vec::new();
        for tokenizer in tokenizers {
            let tokens = tokenizer.tokenize(text, &EncodeOptions::text_only())?;
            table.row([
                tokenizer.name(),
                &tokens.len().to_string(),
                &tokens.join(" "),
            ]);
            splits.push(json!({"tokenizer": tokenizer.name(), "tokens": tokens}));
        }
        if self.json {
            print_json(&splits)
        } else {
            print(&table.render())
        }
    }
}

fn as_tables(report: &Report) -> String {
    let mut sections = Vec::new();
    for (title, group) in report.sections() {
        let mut table = TextTable::right_aligned(1..COLUMNS.len());
        table.row(COLUMNS);
        for cells in report.table(group) {
            table.row(cells);
        }
        sections.push((title, table));
    }
    for tokenizer in report
        .tokenizers
        .iter()
        .filter(|tokenizer| !tokenizer.worst_words.is_empty())
    {
        let mut table = TextTable::right_aligned([1]);
        for word in tokenizer.worst_words.iter() {
            table.row([&word.word, &count(word.count), &word.pieces.join(" ")]);
        }
        sections.push((
            format!("Frequent words that {} splits worst", tokenizer.name),
            table,
        ));
    }
    Vec::from_iter(
        sections
            .iter()
            .map(|(title, table)| format!("{}\n{}", printable(title), table.render())),
    )
    .join("\n")
}
