//! Training a vocabulary on any input that the runner reads.
//!
//! ```no_run
//! use wordpiece_arrow::train::Trainer;
//!
//! Trainer::new(["notes/*.parquet"], 30_000).run()?.tokenizer.save("notes-tokenizer")?;
//! # Ok::<(), wordpiece_arrow::Error>(())
//! ```

pub(crate) mod counts;
#[cfg(feature = "other-families")]
mod families;
mod merges;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::Array;

use self::counts::{WordCounter, WordTally};
use self::merges::Merger;
use crate::Tokenizer;
use crate::error::{Error, Result};
use crate::kernels::text::{Integers, Strings};
use crate::options::{Flag, choice, options, unknown_option};
use crate::pipeline::Progress;
use crate::source::{Corpus, CorpusRow, InputOptions, Inputs, RowStream, Scanned};
use crate::storage::Stores;
use crate::tokenizer::normalize::bert::Normalizer;
use crate::tokenizer::vocabulary::MAX_ENTRIES;

const UNKNOWN: &str = "[UNK]";
const SPECIAL_TOKENS: [&str; 5] = ["[PAD]", UNKNOWN, "[CLS]", "[SEP]", "[MASK]"];

choice! {
    /// The kind of vocabulary. All but WordPiece need the cargo feature `other-families`.
    #[derive(Default)]
    pub enum Algorithm for "algorithm" {
        /// BERT's subwords.
        #[default]
        WordPiece = "wordpiece",
        /// Byte-pair encoding, over characters.
        Bpe = "bpe",
        /// SentencePiece's unigram language model.
        Unigram = "unigram",
        /// The most frequent whole words.
        Word = "word",
        /// The most frequent characters.
        Char = "char",
    }
}

choice! {
    /// Which pair WordPiece training merges next.
    #[derive(Default)]
    pub enum Score for "score" {
        /// The most frequent.
        #[default]
        Frequency = "frequency",
        /// The highest freq(pair) / (freq(first) x freq(second)).
        Likelihood = "likelihood",
    }
}

options! {
    #[derive(Clone, Debug)]
    pub(crate) struct TrainOptions, built by Trainer.options {
        /// The kind of vocabulary.
        algorithm: Algorithm;
        /// Which pair WordPiece merges next.
        score: Score;
        /// How often a pair must occur to be merged, or a word or character to be an entry.
        min_frequency: u64 = 1;
        /// Keeps only this many of the most frequent characters. Words with others are unknown.
        limit_alphabet: Option<usize>;
        /// Trains on this many of the most frequent words, which bounds memory.
        max_words: usize = 5_000_000;
        /// Special tokens to follow `[PAD]`, `[UNK]`, `[CLS]`, `[SEP]` and `[MASK]`.
        special_tokens: Vec<String> => placeholder("TOKEN,TOKEN"), in_signature();
        /// Whether text is lower-cased, as it is by default.
        ignore_case: Option<bool> => flag(Flag::SpacedSwitch);
        /// Whether accents are stripped. They are kept by default, since in many scripts they tell words apart.
        strip_accents: Option<bool> => flag(Flag::SpacedSwitch);
        /// A column that says how often each row's text occurs, for a table of words and counts.
        count_column: Option<String> => placeholder("NAME");
        /// The threads that count. The default is one a core.
        threads: Option<usize>;
    }
}

/// A training job. Its result does not depend on the threads or on the order of the files.
#[derive(Clone, Debug)]
pub struct Trainer {
    corpus: Corpus,
    vocab_size: usize,
    options: TrainOptions,
    base: Option<Tokenizer>,
}

/// A trained tokenizer, and what it was trained on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trained {
    /// The tokenizer. It is smaller than asked if nothing more could merge.
    pub tokenizer: Tokenizer,
    /// The distinct words that training saw.
    pub distinct_words: usize,
    /// What was skipped or assumed.
    pub warnings: Vec<String>,
}

fn too_small(vocab_size: usize, needed: usize) -> Error {
    Error::usage(format!(
        "a vocabulary of {vocab_size} cannot hold the {needed} tokens that training starts from; raise ⟦vocab_size⟧, or set ⟦limit_alphabet⟧"
    ))
}

/// Most frequent first, with ties in the order of code points.
fn characters_by_frequency(words: &[(String, u64)]) -> Vec<(char, u64)> {
    let mut counts = HashMap::<char, u64>::new();
    for (c, count) in words
        .iter()
        .flat_map(|(word, count)| word.chars().map(move |c| (c, *count)))
    {
        counts
            .entry(c)
            .and_modify(|total| *total = total.saturating_add(count))
            .or_insert(count);
    }
    let mut characters = Vec::from_iter(counts);
    characters.sort_unstable_by_key(|&(c, count)| (std::cmp::Reverse(count), c));
    characters
}

fn read_count(column: &dyn Array, row: usize) -> Result<u64> {
    let count = match Integers::new(column) {
        Some(integers) => integers.get(row).and_then(|count| count.try_into().ok()),
        None => Strings::new(column)
            .map_err(|_| Error::usage("the count column must hold integers"))?
            .get(row)?
            .and_then(|text| text.trim().parse().ok()),
    };
    count.ok_or_else(|| Error::data("the count is not a whole number, 0 or more"))
}

impl Trainer {
    /// The names that [`set`](Self::set) takes, besides those of [`InputOptions`].
    pub const NAMES: &[&str] = TrainOptions::NAMES;

    /// Trains `vocab_size` entries, special tokens included, on files, folders, globs and URLs.
    pub fn new(inputs: impl IntoIterator<Item = impl Into<String>>, vocab_size: usize) -> Self {
        Self::of(Inputs::named(inputs), vocab_size)
    }

    /// The same, on record batches.
    pub fn from_stream(rows: RowStream, vocab_size: usize) -> Self {
        Self::of(Inputs::Rows(rows), vocab_size)
    }

    fn of(inputs: Inputs, vocab_size: usize) -> Self {
        Self {
            corpus: Corpus::new(inputs),
            vocab_size,
            options: TrainOptions::default(),
            base: None,
        }
    }

    /// Adds entries to a WordPiece tokenizer, whose ids and settings stay. `vocab_size` is the new total.
    pub fn extend(mut self, base: Tokenizer) -> Self {
        self.base = Some(base);
        self
    }

    /// Your own clients for the stores of the input.
    pub fn stores(mut self, stores: Stores) -> Self {
        self.corpus.stores = stores;
        self
    }

    /// How the input is read.
    pub fn input_options(mut self, options: InputOptions) -> Self {
        self.corpus.options = options;
        self
    }

    /// A handle through which another thread can watch and stop the job.
    pub fn progress(mut self, progress: Progress) -> Self {
        self.corpus.progress = progress;
        self
    }

    /// Sets an option of training or of its input by name, from its text.
    pub fn set(mut self, name: &str, value: &str) -> Result<Self> {
        match self.options.assign(name, value)? || self.corpus.options.assign(name, value)? {
            true => Ok(self),
            false => Err(unknown_option(name, &[Self::NAMES, InputOptions::NAMES])),
        }
    }

    /// Counts the words, and builds the vocabulary.
    pub fn run(&self) -> Result<Trained> {
        let counter = Arc::new(WordCounter::new(
            self.checked_normalizer()?,
            WordCounter::TALLY_BYTES,
        ));
        let shared = Arc::clone(&counter);
        let count_row = move |tally: &mut WordTally, row: CorpusRow| {
            let count = row
                .side_column
                .map_or(Ok(1), |counts| read_count(counts, row.index))?;
            shared.add(tally, row.text, count)
        };
        let Scanned {
            tallies,
            mut warnings,
        } = self.corpus.scan(
            self.options.threads,
            self.options.count_column.as_deref(),
            count_row,
        )?;
        let mut words = counter.finish(tallies, self.options.max_words)?;
        if let Some(limit) = self.options.limit_alphabet {
            let kept: HashSet<char> = characters_by_frequency(&words)
                .into_iter()
                .take(limit)
                .map(|(c, _)| c)
                .collect();
            words.retain(|(word, _)| word.chars().all(|c| kept.contains(&c)));
        }
        let distinct_words = words.len();
        let tokenizer = match self.options.algorithm {
            _ if words.is_empty() => {
                return Err(Error::data("the input holds no words to train on"));
            }
            Algorithm::WordPiece => self.train_wordpiece(&words)?,
            #[cfg(feature = "other-families")]
            _ => self.train_other_family(words)?,
            #[cfg(not(feature = "other-families"))]
            other => {
                return Err(Error::usage(format!(
                    "the algorithm {other} needs the cargo feature other-families"
                )));
            }
        };
        let size = tokenizer.vocab_size();
        warnings.extend((size < self.vocab_size).then(|| {
            format!(
                "the input yields only {size} entries, not {}",
                self.vocab_size
            )
        }));
        Ok(Trained {
            tokenizer,
            distinct_words,
            warnings,
        })
    }

    fn check_options(&self) -> Result<()> {
        let (given, origin) = match &self.base {
            Some(base) => (base.vocab_size(), "of the tokenizer that is extended"),
            None => (SPECIAL_TOKENS.len(), "of the special tokens"),
        };
        let is_malformed = |token: &String| token.is_empty() || token.contains(char::is_whitespace);
        let refusal = if !(given + 1..=MAX_ENTRIES).contains(&self.vocab_size) {
            &format!(
                "⟦vocab_size⟧ must be from {} to {MAX_ENTRIES}, not {}; it includes the {given} entries {origin}",
                given + 1,
                self.vocab_size
            )
        } else if self.options.algorithm != Algorithm::WordPiece
            && self.options.score != Score::default()
        {
            "⟦score⟧ is an option of the algorithm wordpiece alone"
        } else if self.options.algorithm == Algorithm::Unigram && self.options.min_frequency > 1 {
            "the algorithm unigram has no ⟦min_frequency⟧"
        } else if self.options.max_words == 0 {
            "⟦max_words⟧ must be at least 1"
        } else if self.options.limit_alphabet == Some(0) {
            "⟦limit_alphabet⟧ must be at least 1"
        } else if self.options.special_tokens.iter().any(is_malformed) {
            "a special token cannot be empty or hold white space"
        } else if self.base.is_some()
            && self
                .options
                .ignore_case
                .or(self.options.strip_accents)
                .is_some()
        {
            "an extended vocabulary keeps its own casing and accents"
        } else {
            return Ok(());
        };
        Err(Error::usage(refusal))
    }

    /// Refuses what cannot work, before any data is read.
    fn checked_normalizer(&self) -> Result<Normalizer> {
        self.check_options()?;
        let Some(base) = &self.base else {
            let ignore_case = self.options.ignore_case.unwrap_or(true);
            let strip_accents = self.options.strip_accents.unwrap_or(false);
            return Ok(Normalizer::bert(ignore_case, strip_accents));
        };
        let has_gaps = base.vocab().count() != base.vocab_size();
        match base.wordpiece() {
            Some(settings) if !has_gaps && self.options.algorithm == Algorithm::WordPiece => {
                Ok(settings.normalizer)
            }
            _ => Err(Error::usage(
                "only a WordPiece vocabulary without gaps in its ids can be extended, by the algorithm wordpiece",
            )),
        }
    }

    fn all_special_tokens(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        SPECIAL_TOKENS
            .map(String::from)
            .into_iter()
            .chain(self.options.special_tokens.clone())
            .filter(|token| seen.insert(token.clone()))
            .collect()
    }

    fn builder(&self) -> crate::TokenizerBuilder {
        self.options
            .special_tokens
            .iter()
            .fold(Tokenizer::builder(), |builder, token| {
                builder.add_special_token(token)
            })
    }

    fn bert_on(&self, tokens: Vec<String>) -> Result<Tokenizer> {
        let normalizer = self.checked_normalizer()?;
        self.builder()
            .pad_token(SPECIAL_TOKENS[0])
            .ignore_case(normalizer.lowercase)
            .strip_accents(normalizer.strip_accents)
            .build_from_tokens(tokens)
    }

    fn train_wordpiece(&self, words: &[(String, u64)]) -> Result<Tokenizer> {
        let (start, prefix) = match &self.base {
            None => (self.all_special_tokens(), "##"),
            Some(base) => {
                let tokens = base
                    .vocab()
                    .map(|(_, token)| token.to_owned())
                    .chain(self.options.special_tokens.clone());
                (
                    tokens.collect(),
                    base.continuation_prefix().unwrap_or_default(),
                )
            }
        };
        let merger = Merger::new(
            start,
            words,
            prefix,
            self.options.score,
            self.options.min_frequency,
        )?;
        if merger.len() > self.vocab_size {
            return Err(too_small(self.vocab_size, merger.len()));
        }
        let tokens = merger.grow_to(self.vocab_size, &self.corpus.progress)?;
        let Some(base) = &self.base else {
            return self.bert_on(tokens);
        };
        let mut file: serde_json::Value =
            serde_json::from_str(&base.to_json()).map_err(Error::data)?;
        file["model"]["vocab"] = tokens.into_iter().zip(0..).collect();
        self.builder()
            .restore(&file.to_string(), &base.to_config_json())
    }
}
