//! `wordpiece train`

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::display::{count, report, warn};
use super::flags::{InputFlags, given};
use super::watch::watched;
use crate::Tokenizer;
use crate::error::{Error, ErrorKind, Result};
use crate::terminal::printable;
use crate::tokenizer::files::names::{CONFIG_FILE, TOKENIZER_FILE, VOCAB_FILE};
use crate::train::{Algorithm, Score, Trainer};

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
    /// wordpiece, bpe, unigram, word or char
    #[arg(long, default_value_t)]
    algorithm: Algorithm,
    /// Which pair WordPiece merges next: frequency or likelihood
    #[arg(long, default_value_t)]
    score: Score,
    /// How often a pair must occur to be merged, or an entry of word and char to be kept
    #[arg(long, default_value_t = 1, value_name = "N")]
    min_frequency: u64,
    /// Keep only the N most frequent characters
    #[arg(long, value_name = "N")]
    limit_alphabet: Option<usize>,
    /// Train on the N most frequent words, which bounds memory [default: 5000000]
    #[arg(long, value_name = "N")]
    max_words: Option<usize>,
    /// Special tokens to follow [PAD], [UNK], [CLS], [SEP] and [MASK]
    #[arg(long, value_delimiter = ',', value_name = "TOKEN,TOKEN")]
    special_tokens: Vec<String>,
    /// Lower-case the text [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    ignore_case: Option<bool>,
    /// Reduce accented letters to their base [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    strip_accents: Option<bool>,
    /// Add entries to this WordPiece tokenizer, whose ids stay; --vocab-size is the new total
    #[arg(long, value_name = "ID_OR_PATH")]
    extend: Option<String>,
    /// The threads that count [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Show no progress and no summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    input: InputFlags,
    /// A column that says how often each row occurs, for a table of words and counts
    #[arg(long, value_name = "NAME")]
    count_column: Option<String>,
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
        let mut trainer = Trainer::new(&self.inputs, self.vocab_size)
            .algorithm(self.algorithm)
            .score(self.score)
            .min_frequency(self.min_frequency)
            .special_tokens(&self.special_tokens)
            .input_options(self.input.options_of_one_text()?);
        trainer = given(trainer, self.limit_alphabet, Trainer::limit_alphabet);
        trainer = given(trainer, self.max_words, Trainer::max_words);
        trainer = given(trainer, self.ignore_case, Trainer::ignore_case);
        trainer = given(trainer, self.strip_accents, Trainer::strip_accents);
        trainer = given(trainer, self.count_column.as_ref(), Trainer::count_column);
        trainer = given(trainer, self.threads, Trainer::threads);
        trainer = given(
            trainer,
            self.extend.as_deref().map(Tokenizer::load).transpose()?,
            Trainer::extend,
        );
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
