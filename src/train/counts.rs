//! Exact word counts in bounded memory. What does not fit goes to temporary files, so the result
//! never depends on the order of the input or on how threads shared it.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::tokenizer::normalize::bert::{Normalizer, for_each_word};
use crate::tokenizer::text::Text;

/// BERT gives up on longer words, so they teach a vocabulary nothing.
const MOST_WORD_CHARS: usize = 100;
/// Longer spans rarely repeat, so they are split into words at once.
const MOST_SPAN_BYTES: usize = 48;
const SPILL_FILES: usize = 128;

#[derive(Default)]
struct CountTable {
    text: String,
    /// Each word's place in `text`, and its count.
    entries: HashTable<(std::ops::Range<usize>, u64)>,
}

impl CountTable {
    fn add(&mut self, word: &str, count: u64) {
        let Self { text, entries } = self;
        let bytes = |place: &std::ops::Range<usize>| &text.as_bytes()[place.clone()];
        let entry = entries.entry(
            xxh3_64(word.as_bytes()),
            |(place, _)| bytes(place) == word.as_bytes(),
            |(place, _)| xxh3_64(bytes(place)),
        );
        let (_, total) = entry
            .or_insert_with(|| (text.len()..text.len() + word.len(), 0))
            .into_mut();
        if *total == 0 {
            text.push_str(word);
        }
        *total = total.saturating_add(count);
    }

    fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.entries
            .iter()
            .map(|(place, count)| (&self.text[place.clone()], *count))
    }

    fn bytes(&self) -> usize {
        self.text.len() + 32 * self.entries.len()
    }
}

/// One thread's counts. Spans are counted raw, so that each is normalized once.
#[derive(Default)]
pub(crate) struct WordTally {
    spans: CountTable,
    words: CountTable,
}

pub(crate) struct WordCounter {
    normalizer: Normalizer,
    tally_bytes: usize,
    /// By the hash of the word. Empty until a tally outgrows its memory.
    spilled: Mutex<Vec<BufWriter<File>>>,
}

impl WordCounter {
    pub const TALLY_BYTES: usize = 64 << 20;

    pub fn new(normalizer: Normalizer, tally_bytes: usize) -> Self {
        Self {
            normalizer,
            tally_bytes,
            spilled: Mutex::default(),
        }
    }

    pub fn add(&self, tally: &mut WordTally, text: Text, count: u64) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        for span in text
            .pieces()
            .flat_map(|text| text.split([' ', '\n']))
            .filter(|span| !span.is_empty())
        {
            if span.len() <= MOST_SPAN_BYTES {
                tally.spans.add(span, count)
            } else {
                self.add_words(span, count, &mut tally.words)
            }
            if tally.spans.bytes() + tally.words.bytes() > self.tally_bytes {
                self.spill(&self.words_of(std::mem::take(tally)))?;
            }
        }
        Ok(())
    }

    fn add_words(&self, span: &str, count: u64, words: &mut CountTable) {
        for_each_word(&self.normalizer.normalize(span), |_, word| {
            if word.len() <= MOST_WORD_CHARS || word.chars().count() <= MOST_WORD_CHARS {
                words.add(word, count);
            }
        });
    }

    fn words_of(&self, WordTally { spans, mut words }: WordTally) -> CountTable {
        for (span, count) in spans.iter() {
            self.add_words(span, count, &mut words);
        }
        words
    }

    fn spill(&self, words: &CountTable) -> Result<()> {
        let mut files = self.spill_files();
        while files.len() < SPILL_FILES {
            files.push(BufWriter::new(tempfile::tempfile()?));
        }
        for (word, count) in words.iter() {
            // Bits that the tables do not use for their own buckets.
            let file = &mut files[(xxh3_64(word.as_bytes()) >> 40) as usize % SPILL_FILES];
            [
                &count.to_le_bytes()[..],
                &(word.len() as u16).to_le_bytes(),
                word.as_bytes(),
            ]
            .iter()
            .try_for_each(|part| file.write_all(part))?;
        }
        Ok(())
    }

    fn spill_files(&self) -> MutexGuard<'_, Vec<BufWriter<File>>> {
        self.spilled.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The `limit` most frequent words, most frequent first, with ties in the order of their bytes.
    pub fn finish(&self, tallies: Vec<WordTally>, limit: usize) -> Result<Vec<(String, u64)>> {
        let mut all = CountTable::default();
        for tally in tallies {
            for (word, count) in self.words_of(tally).iter() {
                all.add(word, count);
            }
            if all.bytes() > self.tally_bytes || !self.spill_files().is_empty() {
                self.spill(&std::mem::take(&mut all))?;
            }
        }
        let order = |a: &(String, u64), b: &(String, u64)| (b.1, &a.0).cmp(&(a.1, &b.0));
        let mut best = Vec::new();
        let mut keep_best = |table: CountTable| {
            best.extend(table.iter().map(|(word, count)| (word.to_owned(), count)));
            if best.len() > limit {
                best.select_nth_unstable_by(limit, order);
                best.truncate(limit);
            }
        };
        keep_best(all);
        for writer in std::mem::take(&mut *self.spill_files()) {
            let file = writer.into_inner().map_err(|error| error.into_error())?;
            keep_best(read_back(file)?);
        }
        best.sort_unstable_by(order);
        Ok(best)
    }
}

fn read_back(mut file: File) -> Result<CountTable> {
    let mut left = file.stream_position()?;
    file.rewind()?;
    let mut reader = BufReader::new(file);
    let mut table = CountTable::default();
    let mut word = Vec::new();
    while left > 0 {
        let mut count = [0; 8];
        let mut length = [0; 2];
        reader
            .read_exact(&mut count)
            .and_then(|()| reader.read_exact(&mut length))?;
        word.resize(u16::from_le_bytes(length).into(), 0);
        reader.read_exact(&mut word)?;
        table.add(
            std::str::from_utf8(&word).map_err(Error::data)?,
            u64::from_le_bytes(count),
        );
        left -= 10 + word.len() as u64;
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spilling_to_disk_changes_no_count() {
        let count = |tally_bytes, threads: usize| {
            let counter = WordCounter::new(Normalizer::bert(true, true), tally_bytes);
            let mut random = fastrand::Rng::with_seed(1);
            let mut tallies = Vec::from_iter((0..threads).map(|_| WordTally::default()));
            for row in 0..3000 {
                let text = format!("É{} x{},", random.u8(..), random.u8(..9));
                counter
                    .add(&mut tallies[row % threads], Text::Plain(&text), 1 << 33)
                    .unwrap();
            }
            counter.finish(tallies, 100).unwrap()
        };
        let in_memory = count(WordCounter::TALLY_BYTES, 1);
        assert_eq!(
            (in_memory.len(), &in_memory[0]),
            (100, &(",".into(), 3000 << 33))
        );
        assert_eq!(count(500, 3), in_memory);
    }
}
