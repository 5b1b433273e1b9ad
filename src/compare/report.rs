//! What a comparison found.

use serde::Serialize;

use crate::terminal::count;

/// The findings of a [`Comparison`](super::Comparison).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The tokenizers, in the order that each group's measures follow.
    pub tokenizers: Vec<TokenizerReport>,
    /// The whole corpus.
    pub all: Group,
    /// The column that the groups are values of.
    pub by: Option<String>,
    /// In order of name.
    pub groups: Vec<Group>,
    /// What was skipped or assumed.
    pub warnings: Vec<String>,
}

/// One tokenizer.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TokenizerReport {
    /// Where it came from.
    pub name: String,
    /// Its number of entries.
    pub vocab_size: usize,
    /// Its context size.
    pub context_size: usize,
    /// Of the 2,000 most frequent words, those that it does not know, and then those that it splits most.
    pub worst_words: Vec<SplitWord>,
}

/// A word and its pieces.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SplitWord {
    /// The word as written.
    pub word: String,
    /// How often it occurs.
    pub count: u64,
    /// Its tokens.
    pub pieces: Vec<String>,
}

/// A set of rows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// The column's value.
    pub name: String,
    /// Its rows, without null ones.
    pub rows: u64,
    /// Its text, as UTF-8.
    pub bytes: u64,
    /// The baseline of one token for each word between white space.
    pub words: Measures,
    /// The baseline of one token for each code point.
    pub characters: Measures,
    /// One for each tokenizer.
    pub tokenizers: Vec<Measures>,
}

/// How one way of splitting fares on a group. Tokens are counted without special ones.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Measures {
    /// All tokens.
    pub tokens: u64,
    /// Tokens for each word between white space.
    pub tokens_per_word: f64,
    /// Bytes of text for each token.
    pub bytes_per_token: f64,
    /// The share of tokens that are the unknown token, from 0 to 1.
    pub unknown_share: f64,
    /// The tokens in a row.
    pub lengths: Lengths,
    /// The share of rows that truncation would cut. `None` for a baseline.
    pub over_context_share: Option<f64>,
}

/// Percentiles, by nearest rank.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Lengths {
    /// The median.
    pub p50: u64,
    /// The 90th percentile.
    pub p90: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The longest row.
    pub max: u64,
}

/// The headings of a group's table.
pub(crate) const COLUMNS: [&str; 11] = [
    "tokenizer",
    "entries",
    "tokens",
    "tokens/word",
    "bytes/token",
    "unknown",
    "p50",
    "p90",
    "p99",
    "max",
    "over context",
];

impl Report {
    /// The whole corpus and then each group, with its title.
    pub(crate) fn sections(&self) -> impl Iterator<Item = (String, &Group)> {
        let titled = self.groups.iter().map(|group| {
            (
                format!(
                    "{} = {}",
                    self.by.as_deref().unwrap_or_default(),
                    group.name
                ),
                group,
            )
        });
        [("All rows".to_owned(), &self.all)]
            .into_iter()
            .chain(titled)
            .map(|(title, group)| {
                (
                    format!(
                        "{title}: {} rows, {} bytes",
                        count(group.rows),
                        count(group.bytes)
                    ),
                    group,
                )
            })
    }

    /// A group's table, under [`COLUMNS`].
    pub(crate) fn table(&self, group: &Group) -> Vec<[String; 11]> {
        let percent = |share: f64| format!("{:.2}%", 100.0 * share);
        let tokenizers =
            self.tokenizers
                .iter()
                .zip(&group.tokenizers)
                .map(|(tokenizer, measures)| {
                    (
                        tokenizer.name.as_str(),
                        Some(tokenizer.vocab_size),
                        measures,
                    )
                });
        let row = |(name, entries, measures): (&str, Option<usize>, &Measures)| {
            let Lengths { p50, p90, p99, max } = measures.lengths;
            [
                name.to_owned(),
                entries.map_or(String::new(), |entries| count(entries as u64)),
                count(measures.tokens),
                format!("{:.2}", measures.tokens_per_word),
                format!("{:.2}", measures.bytes_per_token),
                entries.map_or(String::new(), |_| percent(measures.unknown_share)),
                count(p50),
                count(p90),
                count(p99),
                count(max),
                measures.over_context_share.map_or(String::new(), percent),
            ]
        };
        tokenizers
            .chain([
                ("(words)", None, &group.words),
                ("(characters)", None, &group.characters),
            ])
            .map(row)
            .collect()
    }
}
