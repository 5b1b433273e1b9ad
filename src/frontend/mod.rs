//! For a program that offers this crate behind another interface, as the SQL, cluster and Python packages do.
//!
//! | To | Use |
//! |---|---|
//! | Call a kernel by name, with options by name | [`Kernel`], [`EXTRA_COLUMNS`], [`map_on_threads`] |
//! | Name options in an error as your users write them | [`spelled`] |
//! | Make an error of another crate's panic at a file | [`contain_panic`] |
//! | Send a tokenizer to another process | [`restore_tokenizer`] |
//! | Print users' text and our notices safely | [`printable`], [`printable_json`], [`show_notices`], `redact` |
//! | Read the formats of a job as a table, or reach its stores | `TableFiles`, `object_store` |
//! | Give a query's rows to a job | `run_beside`, `TARGET_OPTIONS`, `STORED_NUMBERS_PREFIX` |
//! | Reuse the `wordpiece` command or its flags | `cli` |

#[doc(hidden)]
pub mod benchmarks;
#[cfg(all(test, feature = "cli"))]
mod python_types;

/// The `wordpiece` command, and the parts of it that another command can share.
#[cfg(feature = "cli")]
pub mod cli {
    pub use crate::cli::{Encode, Measure, Meter, MeterReading, main, report_failure};
}
pub use crate::error::{Spelling, contain_panic};
#[cfg(feature = "runner")]
pub use crate::inspection::RowChoice;
pub use crate::kernels::catalog::{EXTRA_COLUMNS, Kernel};
pub use crate::kernels::parallel::{available_cores, map_on_threads};

#[cfg(feature = "runner")]
use crate::runner::{EncodeJob, Summary, Workers};
#[cfg(feature = "runner")]
pub use crate::source::{
    FileTable, STORED_NUMBERS_PREFIX, TableColumn, TableFiles, TablePartition,
};
#[cfg(feature = "storage")]
pub use crate::storage::stores::{object_store, redact};
#[cfg(feature = "command-line")]
pub use crate::terminal::parse_command_line;
pub use crate::terminal::{printable, printable_json, show_notices};
use crate::{Error, Result, Tokenizer};

/// The options of a job that each name the input column of a target, as `label_column` does.
#[cfg(feature = "runner")]
pub const TARGET_OPTIONS: &[&str] = crate::runner::TARGET_OPTIONS;

/// The error with its options named as one kind of caller writes them.
pub fn spelled(error: Error, spelling: Spelling) -> Error {
    error.spelled(spelling)
}

/// Runs a job on the threads of `workers`, which may also be making its rows. A job that states its `threads` starts
/// that many of its own.
#[cfg(feature = "runner")]
pub fn run_beside(job: &EncodeJob, workers: &Workers) -> Result<Summary> {
    job.run_beside(workers)
}

/// What `wordpiece inspect --json` prints.
#[cfg(feature = "runner")]
pub fn inspection_json(folder: &str, choice: RowChoice) -> Result<String> {
    serde_json::to_string(&crate::inspection::Inspection::of(folder, choice)?).map_err(Error::data)
}

/// The subfolder of a run's folder that holds its tokenizer.
pub fn run_tokenizer_folder(run: &str) -> Result<String> {
    crate::pretrained::run_tokenizer_folder(run)
}

/// The tokenizer that gave `json`, `config_json` and [`class_names`], in this release or an earlier one.
pub fn restore_tokenizer(
    json: &str,
    config_json: &str,
    class_names: Vec<String>,
) -> Result<Tokenizer> {
    Ok(Tokenizer::builder()
        .restore(json, config_json)?
        .with_class_names(class_names))
}

/// The classes that the model's `config.json` names, which the tokenizer's own files do not hold.
pub fn class_names(tokenizer: &Tokenizer) -> &[String] {
    tokenizer.class_names()
}
