//! `wordpiece train`

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::display::{count, report, warn};
use super::flags::{Flags, Offer, under};
use super::watch::watched;
use crate::Tokenizer;
use crate::error::{Error, ErrorKind, Result};
use crate::options::Spec;
use crate::source::InputOptions;
use crate::terminal::printable;
use crate::tokenizer::files::names::{CONFIG_FILE, TOKENIZER_FILE, VOCAB_FILE};
use crate::train::{TrainOptions, Trainer};

/// Train a vocabulary, and write it as Hugging Face's tokenizer files
#[derive(Args, Debug)]
pub(super) struct Train {
    /// Files, folders, globs and URLs, as for `encode`
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<String>,
    /// The local folder for the tokenizer's files
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// Replace a tokenizer that the folder holds
    #[arg(long)]
    overwrite: bool,
    /// The number of entries, special tokens included
    #[arg(long, default_value_t = 30_000, value_name = "N")]
    vocab_size: usize,
    /// Add entries to this WordPiece tokenizer, whose ids stay; --vocab-size is the new total
    #[arg(long, value_name = "ID_OR_PATH")]
    extend: Option<String>,
    /// Show no progress and no summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    options: Flags<Self>,
}

impl Offer for Train {
    fn specs() -> Vec<Spec> {
        under(None, TrainOptions::SPECS)
            .chain(under(Some("Input"), InputOptions::SPECS))
            .collect()
    }
}

impl Train {
    pub fn run(&self) -> Result<()> {
        let started = Instant::now();
        let folder = self.output.display().to_string();
        if folder.contains("://") {
            return Err(Error::usage(
                "the output of training must be a local folder",
            ));
        }
        let existing = [TOKENIZER_FILE, CONFIG_FILE, VOCAB_FILE]
            .map(|name| self.output.join(name))
            .into_iter()
            .find(|file| file.exists());
        if let Some(file) = existing.filter(|_| !self.overwrite) {
            return Err(Error::new(
                ErrorKind::Conflict,
                "a tokenizer is here already; choose another output, or pass ⟦overwrite=true⟧",
            )
            .in_file(file.display()));
        }
        let trainer = Trainer::new(&self.inputs, self.vocab_size);
        let mut trainer = self.options.apply(trainer, Trainer::set)?;
        if let Some(base) = &self.extend {
            trainer = trainer.extend(Tokenizer::load(base)?);
        }
        let trained = watched(self.quiet, |progress| trainer.progress(progress).run())?;
        trained.tokenizer.save(&self.output)?;
        warn(&trained.warnings);
        if !self.quiet {
            let entries = count(trained.tokenizer.vocab_size() as u64);
            let words = count(trained.distinct_words as u64);
            report(&format!(
                "{entries} entries from {words} distinct words in {:.1} s, in {}\n",
                started.elapsed().as_secs_f64(),
                printable(&folder)
            ));
        }
        Ok(())
    }
}
