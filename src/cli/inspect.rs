//! `wordpiece inspect`

use clap::Args;
use serde_json::json;

use super::display::{TextTable, count, print, print_json, size};
use super::encode::{describe_labels, describe_totals};
use crate::error::Result;
use crate::inspection::{Completion, Inspection, LengthRange, Pending, RowChoice};

const LISTED_BAD_ROWS: usize = 20;
const SHOWN_CHARACTERS: usize = 160;
const LONGEST_BAR: f64 = 40.0;

/// Show a run's settings, totals, row lengths and rows, whether it is finished or not
#[derive(Args, Debug)]
pub(super) struct Inspect {
    /// The output folder of `wordpiece encode`
    #[arg(value_name = "DIR_OR_URL")]
    folder: String,
    /// How many of the first rows to decode
    #[arg(long, default_value_t = 3, value_name = "N")]
    rows: usize,
    /// Show N random rows as tokens, with their labels and kept columns
    #[arg(long, default_value_t = 0, hide_default_value = true, value_name = "N")]
    sample: usize,
    /// Draw the same sample each time
    #[arg(long, value_name = "N", requires = "sample")]
    seed: Option<u64>,
    /// Print JSON, with every recorded bad row
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(&self) -> Result<()> {
        let choice = RowChoice {
            first: self.rows,
            random: self.sample,
            seed: self.seed,
        };
        let run = Inspection::of(&self.folder, choice)?;
        if self.json {
            return print_json(&run);
        }
        let bad_rows = run.bad_rows.iter().take(LISTED_BAD_ROWS);
        let bad_rows =
            bad_rows.map(|bad| format!("{}: row {}: {}", bad.file, bad.row_index + 1, bad.cause));
        let sections = [
            ("Settings", settings(&run)),
            ("Rows by tokens", lengths(&run.lengths)),
            (
                "First rows",
                lines(run.first_texts.iter().map(|text| shortened(text))),
            ),
            ("Random rows", random_rows(&run)),
            ("First bad rows", lines(bad_rows)),
        ];
        let mut text = overview(&run).render();
        for (title, table) in sections {
            let body = table.render();
            if !body.is_empty() {
                text += &format!("\n{title}\n{body}");
            }
        }
        print(&text)
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn lines(lines: impl Iterator<Item = String>) -> TextTable {
    let mut table = TextTable::default();
    for line in lines {
        table.row([line]);
    }
    table
}

fn overview(run: &Inspection) -> TextTable {
    let mut table = TextTable::default();
    match run.state {
        Completion::Finished { pending: None } => {}
        Completion::Appending => table.row(["state", "an append is unfinished, and this is the run without it"]),
        Completion::Finished { pending: Some(Pending::Replacement) } => table.row(["state", "a replacement is unfinished, and this is the run that stays until then"]),
        Completion::Finished { pending: Some(Pending::Move) } => table.row(["state", "complete, with files that have yet to take their places; the next job on this folder moves them"]),
        Completion::Unfinished { units, finished_units } => table.row([
            "state",
            &format!("unfinished, with {finished_units} of {units} unit(s) done; these are its shards so far"),
        ]),
    }
    let columns = Vec::from_iter(run.columns.iter().map(|column| column.name.as_str()));
    let files = count(run.input_files as u64);
    table.row([
        "tokenizer",
        &format!("{} ({})", run.tokenizer.name, run.tokenizer.fingerprint),
    ]);
    table.row(["columns", &columns.join(", ")]);
    table.row([
        "input",
        &format!("{files} file(s), {} of text", size(run.totals.text_bytes)),
    ]);
    table.row([
        "shards",
        &format!("{}, {}", count(run.shards as u64), size(run.shard_bytes)),
    ]);
    describe_totals(&run.totals, &mut table);
    describe_labels(run.label_names.as_deref(), &mut table);
    table
}

fn settings(run: &Inspection) -> TextTable {
    let mut table = TextTable::default();
    for (name, value) in &run.settings {
        if ![json!(null), json!([]), json!({})].contains(value) {
            table.row([
                name,
                &value
                    .as_str()
                    .map_or_else(|| value.to_string(), String::from),
            ]);
        }
    }
    table
}

fn lengths(ranges: &[LengthRange]) -> TextTable {
    let mut table = TextTable::right_aligned([0, 1]);
    let most = ranges.iter().map(|range| range.rows).max().unwrap_or(1);
    for &LengthRange { from, to, rows } in ranges {
        let range = if from == to {
            to.to_string()
        } else {
            format!("{from} to {to}")
        };
        let bar = "█".repeat((LONGEST_BAR * rows as f64 / most as f64).ceil() as usize);
        table.row([range, count(rows), bar]);
    }
    table
}

/// A token's label follows it after a slash.
fn random_rows(run: &Inspection) -> TextTable {
    let name_of = |label: i64| run.label_names.as_ref()?.get(label as usize).cloned();
    let mut table = TextTable::default();
    for row in &run.random_rows {
        let mut tokens = row.text.tokens.clone();
        for (token, label) in tokens.iter_mut().zip(row.labels.iter().flatten()) {
            if let &Some(label) = label {
                *token = format!("{token}/{}", name_of(label).unwrap_or(label.to_string()));
            }
        }
        table.row([format!("row {}", row.row_index + 1), tokens.join(" ")]);
        for text in &row.more_texts {
            table.row(["", &text.tokens.join(" ")]);
        }
        if let Some(label) = &row.label {
            table.row(["  labels", label]);
        }
        if let Some(answer) = &row.answer {
            table.row(["  answer", &answer.join(" ")]);
        }
        for (name, value) in &row.kept {
            table.row([
                format!("  {name}"),
                shortened(value.as_deref().unwrap_or("null")),
            ]);
        }
    }
    table
}
