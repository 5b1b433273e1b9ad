//! For this project's own binaries and benchmarks. It is no part of the public API, and may change.

#[cfg(all(test, feature = "cli"))]
mod python_types;

#[cfg(feature = "cli")]
pub mod cli {
    pub use crate::cli::{Encode, Measure, Meter, Reading, main, report_failure};
}
pub use crate::error::Spelling;
#[cfg(feature = "runner")]
pub use crate::inspection::RowChoice;
pub use crate::kernels::catalog::{EXTRA_COLUMNS, Kernel};
pub use crate::kernels::parallel::{available_cores, map_on_threads};
#[cfg(feature = "storage")]
pub use crate::pipeline::stages::Stage;
#[cfg(feature = "runner")]
pub use crate::source::{FileTable, TableColumn, TableFiles, TablePartition};
#[cfg(feature = "storage")]
pub use crate::storage::stores::{object_store, redact};
#[cfg(feature = "command-line")]
pub use crate::terminal::parse_command_line;
pub use crate::terminal::{printable, printable_json, show_notices};
use crate::{Error, Result, Tokenizer};

/// The error with its options named as one kind of caller writes them.
pub fn spelled(error: Error, spelling: Spelling) -> Error {
    error.spelled(spelling)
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

/// The tokenizer that gave `json` and `config_json`, in this release or an earlier one.
pub fn restore_tokenizer(json: &str, config_json: &str) -> Result<Tokenizer> {
    Tokenizer::builder().restore(json, config_json)
}

/// The classes that the model's `config.json` names, which the tokenizer's own files do not hold.
pub fn class_names(tokenizer: &Tokenizer) -> &[String] {
    tokenizer.class_names()
}

/// Gives a tokenizer that has just been restored its [`class_names`].
pub fn with_class_names(tokenizer: Tokenizer, names: Vec<String>) -> Tokenizer {
    tokenizer.with_class_names(names)
}

/// Tokenizes `texts`, and gives a call that encodes them as the pages of one row group.
#[cfg(feature = "shards")]
pub fn page_writer(
    tokenizer: &Tokenizer,
    texts: &dyn arrow_array::Array,
    options: &crate::EncodeOptions,
) -> Result<impl Fn() -> Result<()> + use<>> {
    use crate::shard::format::{ShardColumns, ShardFormat};
    use crate::shard::pages::RowRange;

    let input = crate::kernels::Input::new(texts);
    let layout = input.layout(tokenizer, options)?;
    let (encoded, _) = crate::kernels::encode::encode_all(tokenizer, &layout, input, true)?;
    let format = ShardFormat::new(
        ShardColumns::plain(Vec::new()),
        tokenizer.vocab_size(),
        Default::default(),
    )?;
    Ok(move || {
        let rows = &encoded.rows;
        let all = RowRange {
            rows,
            range: 0..rows.len(),
        };
        format.encode_tokens(0, &[all], layout.pad(rows)).map(drop)
    })
}
