//! `wordpiece verify`

use clap::Args;
use serde_json::json;

use super::display::{TextTable, count, print, print_json};
use crate::error::{Error, Result};
use crate::run::Verification;

/// Check a run's shards against its manifest: names, checksums and counts
#[derive(Args, Debug)]
pub(super) struct Verify {
    /// The output folder of `wordpiece encode`
    #[arg(value_name = "DIR_OR_URL")]
    folder: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn run(&self) -> Result<()> {
        let checked = Verification::of(&self.folder);
        if let Some(error) = checked.as_ref().err().filter(|_| self.json) {
            print_json(
                &json!({"ok": false, "problems": [{"file": error.file(), "cause": error.cause()}]}),
            )?;
        }
        let Verification {
            folder,
            problems,
            shards,
            totals,
        } = checked?;
        if self.json {
            print_json(
                &json!({"ok": problems.is_empty(), "shards": shards, "rows": totals.rows, "tokens": totals.tokens, "problems": problems}),
            )?;
        } else if problems.is_empty() {
            print(&format!(
                "ok: {} shard(s), {} rows, {} tokens\n",
                count(shards as u64),
                count(totals.rows),
                count(totals.tokens)
            ))?;
        } else {
            let mut table = TextTable::default();
            for problem in problems.iter() {
                table.row([&problem.file, &problem.cause]);
            }
            print(&table.render())?;
        }
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Error::data(format!("{} problem(s) found", problems.len())).in_file(folder))
        }
    }
}
