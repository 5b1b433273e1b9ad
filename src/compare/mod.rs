//! How well several tokenizers suit one corpus.

mod html;
mod report;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::Array;
use arrow_cast::display::array_value_to_string;

#[cfg(feature = "cli")]
pub(crate) use self::report::COLUMNS;
pub use self::report::{Group, Lengths, Measures, Report, SplitWord, TokenizerReport};
use crate::error::{Error, Result};
use crate::kernels::text::Strings;
use crate::options::{options, unknown_option};
use crate::pipeline::Progress;
use crate::source::{Corpus, CorpusRow, InputOptions, Inputs, RowStream, Scanned};
use crate::storage::Stores;
use crate::tokenizer::encoder::Encoder;
use crate::tokenizer::layout::Layout;
use crate::tokenizer::normalize::bert::Normalizer;
use crate::tokenizer::rows::TokenRows;
use crate::tokenizer::text::Text;
use crate::train::counts::{WordCounter, WordTally};
use crate::{EncodeOptions, Tokenizer};

const MOST_GROUPS: usize = 1000;
/// The worst words are the worst of this many most frequent ones.
const FREQUENT_WORDS: usize = 2000;
const WORST_WORDS: usize = 10;

options! {
    #[derive(Clone, Debug)]
    pub(crate) struct CompareOptions, built by Comparison.options {
        /// Also reports each value of this column, such as a language, by itself.
        by: Option<String> => placeholder("COLUMN");
        /// The threads to compute on. The default is one a core.
        threads: Option<usize>;
    }
}

/// A comparison of tokenizers on files, folders, globs and URLs.
#[derive(Clone, Debug)]
pub struct Comparison {
    corpus: Corpus,
    tokenizers: Vec<Tokenizer>,
    options: CompareOptions,
}

/// Counts for one way of splitting: a tokenizer, or a baseline.
#[derive(Clone, Default)]
struct Counts {
    unknown: u64,
    /// The rows of each length.
    lengths: BTreeMap<u64, u64>,
}

#[derive(Clone, Default)]
struct GroupCounts {
    bytes: u64,
    /// Words, characters, and then each tokenizer.
    splits: Vec<Counts>,
}

impl GroupCounts {
    fn merge(&mut self, other: &Self) {
        self.bytes += other.bytes;
        self.splits.resize_with(other.splits.len(), Counts::default);
        for (ours, theirs) in self.splits.iter_mut().zip(&other.splits) {
            ours.unknown += theirs.unknown;
            for (&length, rows) in theirs.lengths.iter() {
                *ours.lengths.entry(length).or_default() += rows;
            }
        }
    }
}

#[derive(Default)]
struct Tally {
    groups: BTreeMap<String, GroupCounts>,
    words: WordTally,
    rows: TokenRows,
}

fn group_name(column: &dyn Array, row: usize) -> Result<String> {
    let name = match Strings::new(column) {
        Ok(strings) => strings.get(row)?.map(String::from),
        Err(_) => column
            .is_valid(row)
            .then(|| array_value_to_string(column, row))
            .transpose()?,
    };
    Ok(name.unwrap_or_else(|| "(null)".into()))
}

fn check_groups<T>(groups: &BTreeMap<String, T>) -> Result<()> {
    if groups.len() <= MOST_GROUPS {
        Ok(())
    } else {
        Err(Error::usage(format!(
            "the column to group by has more than {MOST_GROUPS} values; choose a coarser one"
        )))
    }
}

impl Comparison {
    /// Compares `tokenizers` on the column `text` of the inputs.
    pub fn new(
        inputs: impl IntoIterator<Item = impl Into<String>>,
        tokenizers: impl IntoIterator<Item = Tokenizer>,
    ) -> Self {
        Self::of(Inputs::named(inputs), tokenizers)
    }

    /// The same, on record batches.
    pub fn from_stream(rows: RowStream, tokenizers: impl IntoIterator<Item = Tokenizer>) -> Self {
        Self::of(Inputs::Rows(rows), tokenizers)
    }

    fn of(inputs: Inputs, tokenizers: impl IntoIterator<Item = Tokenizer>) -> Self {
        Self {
            corpus: Corpus::new(inputs),
            tokenizers: tokenizers.into_iter().collect(),
            options: CompareOptions::default(),
        }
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

    /// A handle through which another thread can watch and stop the work.
    pub fn progress(mut self, progress: Progress) -> Self {
        self.corpus.progress = progress;
        self
    }

    /// Sets `by`, `threads` or an option of the input by name, from its text.
    pub fn set(mut self, name: &str, value: &str) -> Result<Self> {
        match self.options.assign(name, value)? || self.corpus.options.assign(name, value)? {
            true => Ok(self),
            false => Err(unknown_option(
                name,
                &[CompareOptions::NAMES, InputOptions::NAMES],
            )),
        }
    }

    /// Reads the corpus once, and measures every tokenizer on it.
    pub fn run(&self) -> Result<Report> {
        let layouts = self
            .tokenizers
            .iter()
            .map(|tokenizer| Layout::new(tokenizer, &EncodeOptions::text_only(), false))
            .collect::<Result<Vec<_>>>()?;
        let counter = Arc::new(WordCounter::new(
            Normalizer::bert(false, false),
            WordCounter::TALLY_BYTES,
        ));
        let comparison = self.clone();
        let shared = Arc::clone(&counter);
        let measure_row = move |tally: &mut Tally, row: CorpusRow| {
            comparison.add_row(&row, &layouts, tally)?;
            shared.add(&mut tally.words, row.text, 1)
        };
        let Scanned { tallies, warnings } = self.corpus.scan(
            self.options.threads,
            self.options.by.as_deref(),
            measure_row,
        )?;
        let mut all = GroupCounts::default();
        let mut groups = BTreeMap::<String, GroupCounts>::new();
        let mut words = Vec::new();
        for tally in tallies {
            for counts in tally.groups.values() {
                all.merge(counts);
            }
            for (name, counts) in tally.groups {
                groups.entry(name).or_default().merge(&counts);
            }
            words.push(tally.words);
        }
        check_groups(&groups)?;
        if all.splits.is_empty() {
            return Err(Error::data("the input holds no text to compare on"));
        }
        let words = counter.finish(words, FREQUENT_WORDS)?;
        Ok(Report {
            tokenizers: self
                .tokenizers
                .iter()
                .map(|tokenizer| describe(tokenizer, &words))
                .collect::<Result<_>>()?,
            all: self.summarize("all".into(), &all)?,
            groups: groups
                .into_iter()
                .filter(|_| self.options.by.is_some())
                .map(|(name, counts)| self.summarize(name, &counts))
                .collect::<Result<_>>()?,
            by: self.options.by.clone(),
            warnings,
        })
    }

    fn add_row(&self, row: &CorpusRow, layouts: &[Layout], tally: &mut Tally) -> Result<()> {
        let name = row
            .side_column
            .map(|column| group_name(column, row.index))
            .transpose()?;
        let lengths = self.measure(row.text, layouts, &mut tally.rows)?;
        let group = tally.groups.entry(name.unwrap_or_default()).or_default();
        group.bytes += row.text.bytes() as u64;
        group.splits.resize_with(lengths.len(), Counts::default);
        for (counts, (length, unknown)) in group.splits.iter_mut().zip(lengths) {
            *counts.lengths.entry(length as u64).or_default() += 1;
            counts.unknown += unknown as u64;
        }
        check_groups(&tally.groups)
    }

    /// A text's length and unknown tokens under each way of splitting.
    fn measure(
        &self,
        text: Text,
        layouts: &[Layout],
        rows: &mut TokenRows,
    ) -> Result<Vec<(usize, usize)>> {
        let words = text
            .pieces()
            .map(|text| text.split_whitespace().count())
            .sum();
        let mut lengths = vec![
            (words, 0),
            (text.pieces().map(|text| text.chars().count()).sum(), 0),
        ];
        for (tokenizer, layout) in self.tokenizers.iter().zip(layouts) {
            rows.truncate(0);
            Encoder::new(tokenizer, layout)?.push(text, None, 0, rows)?;
            lengths.push((
                rows.tokens.len(),
                rows.tokens
                    .ids
                    .iter()
                    .filter(|&&id| Some(id) == tokenizer.unknown_id())
                    .count(),
            ));
        }
        Ok(lengths)
    }

    fn summarize(&self, name: String, counts: &GroupCounts) -> Result<Group> {
        let total = |counts: &Counts| {
            counts
                .lengths
                .iter()
                .map(|(length, rows)| length * rows)
                .sum::<u64>()
        };
        let rows = counts.splits[0].lengths.values().sum::<u64>();
        let words = total(&counts.splits[0]);
        let ratio = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let measures = |split: &Counts, room: Option<usize>| {
            let percentile = |percent: u64| {
                let mut seen = 0;
                let reaches = |(_, of_length): &(&u64, &u64)| {
                    seen += **of_length;
                    seen * 100 >= rows * percent
                };
                split
                    .lengths
                    .iter()
                    .find(reaches)
                    .map_or(0, |(&length, _)| length)
            };
            let tokens = total(split);
            Measures {
                tokens,
                tokens_per_word: ratio(tokens, words),
                bytes_per_token: ratio(counts.bytes, tokens),
                unknown_share: ratio(split.unknown, tokens),
                lengths: Lengths {
                    p50: percentile(50),
                    p90: percentile(90),
                    p99: percentile(99),
                    max: percentile(100),
                },
                over_context_share: room.map(|room| {
                    ratio(
                        split
                            .lengths
                            .range(room as u64 + 1..)
                            .map(|(_, rows)| rows)
                            .sum(),
                        rows,
                    )
                }),
            }
        };
        let of_tokenizer = |(tokenizer, split)| {
            Ok(measures(
                split,
                Layout::new(tokenizer, &EncodeOptions::new(), false)?.budget,
            ))
        };
        let tokenizers = self
            .tokenizers
            .iter()
            .zip(&counts.splits[2..])
            .map(of_tokenizer)
            .collect::<Result<_>>()?;
        Ok(Group {
            name,
            rows,
            bytes: counts.bytes,
            words: measures(&counts.splits[0], None),
            characters: measures(&counts.splits[1], None),
            tokenizers,
        })
    }
}

fn describe(tokenizer: &Tokenizer, frequent: &[(String, u64)]) -> Result<TokenizerReport> {
    let unknown = tokenizer
        .unknown_id()
        .and_then(|id| tokenizer.id_to_token(id));
    let mut worst = Vec::new();
    for (word, count) in frequent
        .iter()
        .filter(|(word, _)| word.chars().any(char::is_alphabetic))
    {
        // With its space, as byte-level tokenizers meet a word within a sentence.
        let pieces = tokenizer.tokenize(&format!(" {word}"), &EncodeOptions::text_only())?;
        // To be unknown is worse than any split.
        let badness = if pieces.iter().any(|piece| Some(*piece) == unknown) {
            usize::MAX
        } else {
            pieces.len()
        };
        worst.extend((badness > 1).then(|| {
            (
                badness,
                SplitWord {
                    word: word.clone(),
                    count: *count,
                    pieces: pieces.into_iter().map(String::from).collect(),
                },
            )
        }));
    }
    worst.sort_by_key(|(badness, _)| std::cmp::Reverse(*badness));
    let worst_words = worst
        .into_iter()
        .take(WORST_WORDS)
        .map(|(_, word)| word)
        .collect();
    Ok(TokenizerReport {
        name: tokenizer.name().into(),
        vocab_size: tokenizer.vocab_size(),
        context_size: tokenizer.context_size(),
        worst_words,
    })
}
