//! The long jobs, whose results cross as JSON.

use std::ffi::OsString;

use arrow_array::ffi_stream::ArrowArrayStreamReader;
use arrow_pyarrow::FromPyArrow;
use pyo3::prelude::*;
use wordpiece_arrow::compare::Comparison;
use wordpiece_arrow::frontend::{RowChoice, inspection_json, run_tokenizer_folder};
use wordpiece_arrow::runner::{EncodeJob, RowStream};
use wordpiece_arrow::shards::Verification;
use wordpiece_arrow::train::Trainer;

use crate::tokenizer::Tokenizer;
use crate::waiting::{Watch, interruptible};
use crate::{Options, apply, raise};

#[derive(FromPyObject)]
pub enum Inputs {
    Named(Vec<String>),
    Rows(#[pyo3(from_py_with = import_stream)] RowStream),
}

fn import_stream(reader: &Bound<'_, PyAny>) -> PyResult<RowStream> {
    ArrowArrayStreamReader::from_pyarrow_bound(reader).map(RowStream::from_reader)
}

#[pyfunction]
pub fn encode_files(
    py: Python<'_>,
    inputs: Inputs,
    output: String,
    tokenizer: &Tokenizer,
    mut options: Options,
    watch: Watch,
) -> PyResult<String> {
    let job = match inputs {
        Inputs::Named(names) => EncodeJob::new(names, output),
        Inputs::Rows(rows) => EncodeJob::from_stream(rows, output),
    };
    // The other options override those of this run.
    let job = match options.remove("like") {
        Some(run) => interruptible(py, move || job.like(&run))?.map_err(raise)?,
        None => job,
    };
    let job = job.tokenizer(tokenizer.0.clone());
    let job = apply(job, &options, EncodeJob::set)?;
    let summary = watch.run(move |progress| job.progress(progress).run())?;
    Ok(serde_json::json!(summary).to_string())
}

#[pyfunction]
pub fn verify(py: Python<'_>, folder: String) -> PyResult<String> {
    let found = interruptible(py, move || Verification::of(&folder))?.map_err(raise)?;
    Ok(serde_json::json!(found.problems).to_string())
}

/// The subfolder of a run's folder that holds its tokenizer.
#[pyfunction]
pub fn tokenizer_subfolder(py: Python<'_>, run: String) -> PyResult<String> {
    interruptible(py, move || run_tokenizer_folder(&run))?.map_err(raise)
}

#[pyfunction]
pub fn inspect(
    py: Python<'_>,
    folder: String,
    first: usize,
    random: usize,
    seed: Option<u64>,
) -> PyResult<String> {
    let choice = RowChoice {
        first,
        random,
        seed,
    };
    interruptible(py, move || inspection_json(&folder, choice))?.map_err(raise)
}

#[pyfunction]
pub fn train(
    inputs: Inputs,
    vocab_size: usize,
    special_tokens: Vec<String>,
    base: Option<&Tokenizer>,
    options: Options,
    watch: Watch,
) -> PyResult<(Tokenizer, Vec<String>)> {
    let mut trainer = match inputs {
        Inputs::Named(names) => Trainer::new(names, vocab_size),
        Inputs::Rows(rows) => Trainer::from_stream(rows, vocab_size),
    };
    if let Some(base) = base {
        trainer = trainer.extend(base.0.clone());
    }
    let trainer = apply(
        trainer.special_tokens(special_tokens),
        &options,
        Trainer::set,
    )?;
    let trained = watch.run(move |progress| trainer.progress(progress).run())?;
    Ok((Tokenizer::ready(Ok(trained.tokenizer))?, trained.warnings))
}

/// Gives the report as JSON, and as a page.
#[pyfunction]
pub fn compare(
    inputs: Inputs,
    tokenizers: Vec<PyRef<Tokenizer>>,
    options: Options,
    watch: Watch,
) -> PyResult<(String, String)> {
    let tokenizers = tokenizers.iter().map(|tokenizer| tokenizer.0.clone());
    let comparison = match inputs {
        Inputs::Named(names) => Comparison::new(names, tokenizers),
        Inputs::Rows(rows) => Comparison::from_stream(rows, tokenizers),
    };
    let comparison = apply(comparison, &options, Comparison::set)?;
    let report = watch.run(move |progress| comparison.progress(progress).run())?;
    Ok((serde_json::json!(report).to_string(), report.to_html()))
}

#[pyfunction]
pub fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| wordpiece_arrow::frontend::cli::main(arguments))
}
