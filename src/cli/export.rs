//! `wordpiece export`

use clap::Args;

use super::display::{count, print, warn};
use super::watch::watched;
use crate::error::Result;
use crate::export::{ExportFormat, Exported, export};

/// Write a run's ids, without their padding, for a trainer that does not read Parquet
#[derive(Args, Debug)]
pub(super) struct Export {
    /// The output folder of `wordpiece encode`, or one of its splits
    #[arg(value_name = "RUN")]
    run: String,
    /// The format to write
    #[arg(long)]
    format: ExportFormat,
    /// A new or empty folder, on disk or on a store
    #[arg(long, short, value_name = "DIR_OR_URL")]
    output: String,
    /// Show no progress and no summary
    #[arg(long, short)]
    quiet: bool,
}

impl Export {
    pub fn run(&self) -> Result<()> {
        let Exported { totals, left_out } = watched(self.quiet, |progress| {
            export(&self.run, self.format, &self.output, progress)
        })?;
        if !left_out.is_empty() {
            let names = left_out.join(", ");
            warn(&[format!(
                "the format holds ids alone, so it lacks the column(s) {names}"
            )]);
        }
        if self.quiet {
            return Ok(());
        }
        print(&format!(
            "exported {} rows, {} tokens\n",
            count(totals.rows),
            count(totals.tokens)
        ))
    }
}
