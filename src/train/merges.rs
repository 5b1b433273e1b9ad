//! WordPiece training: merge the best pair of neighbouring pieces, again and again. A merge visits
//! only the words that hold its pair, and updates only the counts that it changes.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use super::Score;
use crate::error::{Error, Result};
use crate::pipeline::Progress;

type Pair = (u32, u32);

/// A pair's score when it was queued: `count / divisor`. Of equal scores the lowest ids win.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Candidate {
    count: u64,
    divisor: u128,
    pair: Pair,
}

/// The exact 192-bit product, as its high and low parts.
fn product(a: u64, b: u128) -> (u128, u64) {
    let low = u128::from(a) * u128::from(b as u64);
    (u128::from(a) * (b >> 64) + (low >> 64), low as u64)
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        (product(self.count, other.divisor), Reverse(self.pair))
            .cmp(&(product(other.count, self.divisor), Reverse(other.pair)))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Default)]
struct Occurrences {
    count: u64,
    /// The words that hold the pair, or did.
    words: Vec<u32>,
}

pub(super) struct Merger<'a> {
    prefix: &'a str,
    score: Score,
    min_frequency: u64,
    tokens: Vec<String>,
    ids: HashMap<String, u32>,
    /// By id.
    frequencies: Vec<u64>,
    /// By id, the pairs that a piece is or was in. Likelihood alone needs them.
    pairs_of: Vec<Vec<Pair>>,
    words: Vec<(Vec<u32>, u64)>,
    pairs: HashMap<Pair, Occurrences>,
    /// A candidate whose score has changed since is dropped when it comes up.
    queue: BinaryHeap<Candidate>,
}

impl<'a> Merger<'a> {
    /// Starts from `tokens`, to which it adds the characters of `words`.
    pub fn new(
        tokens: Vec<String>,
        words: &[(String, u64)],
        prefix: &'a str,
        score: Score,
        min_frequency: u64,
    ) -> Result<Self> {
        if words
            .iter()
            .try_fold(0u64, |sum, (word, count)| {
                sum.checked_add(count.checked_mul(word.len() as u64)?)
            })
            .is_none()
        {
            return Err(Error::data(
                "the counts add up to more than 64 bits hold; scale them down",
            ));
        }
        let mut merger = Self {
            prefix,
            score,
            min_frequency: min_frequency.max(1),
            tokens: Vec::new(),
            ids: HashMap::new(),
            frequencies: Vec::new(),
            pairs_of: Vec::new(),
            words: Vec::new(),
            pairs: HashMap::new(),
            queue: BinaryHeap::new(),
        };
        let longest_piece = tokens
            .iter()
            .filter(|token| !token.starts_with('['))
            .map(String::len)
            .max()
            .unwrap_or(0)
            .max(4);
        for token in tokens {
            merger.intern(token);
        }
        let mut characters = BTreeSet::new();
        characters.extend(
            words
                .iter()
                .flat_map(|(word, _)| word.char_indices().map(|(at, c)| (at > 0, c))),
        );
        for (continues, c) in characters {
            _ = merger.intern(format!("{}{c}", if continues { prefix } else { "" }))
        }
        for (index, (word, count)) in words.iter().enumerate() {
            let pieces = merger.split(word, longest_piece);
            for &piece in pieces.iter() {
                merger.frequencies[piece as usize] += count;
            }
            for pair in pieces.windows(2) {
                merger.add((pair[0], pair[1]), index as u32, *count);
            }
            merger.words.push((pieces, *count));
        }
        merger.requeue_all();
        Ok(merger)
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Merges until there are `size` tokens, or no pair is frequent enough.
    pub fn grow_to(mut self, size: usize, progress: &Progress) -> Result<Vec<String>> {
        while self.tokens.len() < size
            && let Some(best) = self.queue.pop()
        {
            if self.candidate(best.pair) == Some(best) {
                progress.check()?;
                self.merge(best.pair);
            }
        }
        Ok(self.tokens)
    }

    fn intern(&mut self, token: String) -> u32 {
        *self.ids.entry(token).or_insert_with_key(|token| {
            self.tokens.push(token.clone());
            self.frequencies.push(0);
            self.pairs_of.push(Vec::new());
            self.tokens.len() as u32 - 1
        })
    }

    /// Splits a word as the tokens so far would, which for a new vocabulary is into characters.
    fn split(&self, word: &str, longest_piece: usize) -> Vec<u32> {
        let mut pieces = Vec::new();
        let mut start = 0;
        let mut spelled = String::new();
        while start < word.len() {
            let mut ends = (start + 1..=word.len().min(start + longest_piece))
                .rev()
                .filter(|&end| word.is_char_boundary(end));
            let lookup = |end: usize| {
                spelled.clear();
                spelled.extend([if start > 0 { self.prefix } else { "" }, &word[start..end]]);
                self.ids.get(&spelled).map(|&id| (id, end))
            };
            let Some((id, end)) = ends.find_map(lookup) else {
                break;
            };
            pieces.push(id);
            start = end;
        }
        pieces
    }

    fn add(&mut self, pair: Pair, word: u32, count: u64) {
        let occurrences = self.pairs.entry(pair).or_insert_with(|| {
            if self.score == Score::Likelihood {
                for piece in [pair.0, pair.1] {
                    self.pairs_of[piece as usize].push(pair);
                }
            }
            Occurrences::default()
        });
        occurrences.count += count;
        if occurrences.words.last() != Some(&word) {
            occurrences.words.push(word);
        }
    }

    fn subtract(&mut self, pair: Pair, count: u64) {
        self.pairs
            .entry(pair)
            .and_modify(|occurrences| occurrences.count -= count);
    }

    fn candidate(&self, pair: Pair) -> Option<Candidate> {
        let count = self
            .pairs
            .get(&pair)
            .map(|occurrences| occurrences.count)
            .filter(|&count| count >= self.min_frequency)?;
        let frequency = |piece: u32| u128::from(self.frequencies[piece as usize]);
        Some(Candidate {
            count,
            divisor: if self.score == Score::Likelihood {
                frequency(pair.0) * frequency(pair.1)
            } else {
                1
            },
            pair,
        })
    }

    fn requeue_all(&mut self) {
        self.queue = self
            .pairs
            .keys()
            .filter_map(|&pair| self.candidate(pair))
            .collect();
    }

    fn merge(&mut self, pair @ (left, right): Pair) {
        let ending = &self.tokens[right as usize][self.prefix.len()..];
        let merged = self.intern(format!("{}{ending}", self.tokens[left as usize]));
        let mut changed = Vec::new();
        for word in self
            .pairs
            .remove(&pair)
            .map(|occurrences| occurrences.words)
            .unwrap_or_default()
        {
            let (mut pieces, count) = std::mem::take(&mut self.words[word as usize]);
            let mut at = 0;
            while at + 1 < pieces.len() {
                if (pieces[at], pieces[at + 1]) == pair {
                    let before = at
                        .checked_sub(1)
                        .map(|before| ((pieces[before], left), (pieces[before], merged)));
                    let after = pieces
                        .get(at + 2)
                        .map(|&after| ((right, after), (merged, after)));
                    for (old, new) in before.into_iter().chain(after) {
                        self.subtract(old, count);
                        self.add(new, word, count);
                        changed.extend([old, new]);
                    }
                    pieces.splice(at..at + 2, [merged]);
                    for piece in [left, right] {
                        self.frequencies[piece as usize] -= count;
                    }
                    self.frequencies[merged as usize] += count;
                }
                at += 1;
            }
            self.words[word as usize] = (pieces, count);
        }
        for piece in [left, right, merged] {
            changed.extend(&self.pairs_of[piece as usize]);
        }
        changed.sort_unstable();
        changed.dedup();
        let candidates: Vec<_> = changed
            .into_iter()
            .filter_map(|pair| self.candidate(pair))
            .collect();
        self.queue.extend(candidates);
        if self.queue.len() > 4 * self.pairs.len() + 1024 {
            self.requeue_all();
        }
    }
}
