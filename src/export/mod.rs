//! Writes the ids of a finished run in the formats of trainers that do not read Parquet. Each format is one file here.

mod folder;
mod mds;
mod megatron;
mod npy;
mod rows;

use self::folder::NewFolder;
use self::rows::RunRows;
use crate::error::{Error, InFile, Result};
use crate::kernels::columns::MODEL_INPUTS;
use crate::loader::{Loader, LoaderOptions};
use crate::pipeline::Progress;
use crate::run::manifest::Manifest;
use crate::run::{Run, no_run};
use crate::shard::Totals;
use crate::storage::Locator;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum ExportFormat {
    /// input_ids.bin and input_ids.idx, for Megatron
    Megatron,
    /// MosaicML's shards and index.json, from which ModernBERT's trainer reads
    Mds,
    /// input_ids.npy, flat, and offsets.npy, with the start of each row and the end of the last
    Npy,
}

pub(crate) struct Exported {
    pub totals: Totals,
    /// The run's columns that say something which the ids do not.
    pub left_out: Vec<String>,
}

fn check_can_be_exported(manifest: &Manifest) -> Result<()> {
    if manifest.text_names().len() > 1 {
        return Err(Error::data(
            "the run has several texts a row, and these formats hold one; encode each column by itself",
        ));
    }
    if manifest.totals.tokens == 0 {
        return Err(Error::data("the run has no token to export"));
    }
    Ok(())
}

fn left_out(manifest: &Manifest) -> Vec<String> {
    let [ids, mask, type_ids] = MODEL_INPUTS;
    let has_pairs = manifest.settings.rows.pair_column.is_some();
    let is_implied = |name: &str| name == ids || name == mask || (name == type_ids && !has_pairs);
    let names = manifest.columns.iter().map(|column| column.name.clone());
    names.filter(|name| !is_implied(name)).collect()
}

pub(crate) fn export(
    run: &str,
    format: ExportFormat,
    output: &str,
    progress: Progress,
) -> Result<Exported> {
    // The loader would take any Parquet files, and only a run knows its totals beforehand.
    let source = Run::open(run)?.folder;
    let loader = Loader::open(run, LoaderOptions::default().columns([""; 0]))?;
    let manifest = &loader.run().ok_or_else(|| no_run(&source))?.manifest;
    check_can_be_exported(manifest).in_file(&source)?;

    let output = Locator::default().locate(output)?;
    if output.is_inside(&source) {
        let cause =
            "readers would take these files for a part of the run; choose an output beside it";
        return Err(Error::usage(cause).in_file(output));
    }
    let mut folder = NewFolder::claim(output)?;
    let rows = RunRows {
        loader: &loader,
        totals: manifest.totals,
        vocab_size: manifest.tokenizer.vocab_size,
        progress,
    };
    match format {
        ExportFormat::Megatron => megatron::write(&rows, &mut folder)?,
        ExportFormat::Mds => mds::write(&rows, &mut folder)?,
        ExportFormat::Npy => npy::write(&rows, &mut folder)?,
    }
    folder.keep();
    Ok(Exported {
        totals: manifest.totals,
        left_out: left_out(manifest),
    })
}
