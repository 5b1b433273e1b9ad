//! The long jobs, whose results cross as JSON.

use std::ffi::OsString;

use pyo3::prelude::*;
use wordpiece_arrow::runner::{EncodeJob, Progress};
use wordpiece_arrow::shards::Run;
use wordpiece_arrow::train::Trainer;

use crate::tokenizer::Tokenizer;
use crate::{Options, apply, interruptible, raise};

#[pyfunction]
pub fn encode_files(
    py: Python<'_>,
    inputs: Vec<String>,
    output: String,
    tokenizer: &Tokenizer,
    keep: Vec<String>,
    options: Options,
) -> PyResult<String> {
    let progress = Progress::new();
    let job = EncodeJob::new(inputs, output)
        .tokenizer(tokenizer.0.clone())
        .keep(keep)
        .progress(progress.clone());
    let job = apply(job, &options, EncodeJob::set)?;
    let summary = interruptible(py, Some(&progress), move || job.run())?.map_err(raise)?;
    Ok(serde_json::json!(summary).to_string())
}

#[pyfunction]
pub fn verify(py: Python<'_>, folder: String) -> PyResult<String> {
    let verify = move || Run::open(&folder)?.verify();
    let problems = interruptible(py, None, verify)?.map_err(raise)?;
    Ok(serde_json::json!(problems).to_string())
}

#[pyfunction]
pub fn train(
    py: Python<'_>,
    inputs: Vec<String>,
    vocab_size: usize,
    special_tokens: Vec<String>,
    base: Option<&Tokenizer>,
    options: Options,
) -> PyResult<(Tokenizer, Vec<String>)> {
    let progress = Progress::new();
    let mut trainer = Trainer::new(inputs, vocab_size)
        .special_tokens(special_tokens)
        .progress(progress.clone());
    if let Some(base) = base {
        trainer = trainer.extend(base.0.clone());
    }
    let trainer = apply(trainer, &options, Trainer::set)?;
    let trained = interruptible(py, Some(&progress), move || trainer.run())?.map_err(raise)?;
    Ok((Tokenizer::ready(Ok(trained.tokenizer))?, trained.warnings))
}

#[pyfunction]
pub fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| wordpiece_arrow::internal::cli::main(arguments))
}
