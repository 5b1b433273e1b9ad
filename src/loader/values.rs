//! A token column in memory. Repeats stay repeats, so padding and masks take no room and no time.

use std::hint::black_box;
use std::ops::Range;

use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};

use crate::error::{Error, Result};
use crate::parquet_io::decoding;
use crate::shard::hybrid::{self, Decoded};
use crate::shard::pages::PRESENT;

/// A repeated value, or else some of the literals.
#[derive(Clone, Copy)]
struct ValueSegment {
    /// Where it ends among all values.
    end: usize,
    repeated: Option<i32>,
    /// The number of literals up to its end.
    literals_end: usize,
}

/// A row is found from the signpost before it. A binary search would miss the processor's cache at each step.
const SIGNPOST_DISTANCE: usize = 128;

/// So few are quicker to go through than to look up.
const FEW_SEGMENTS: usize = 8;

/// A shorter repeat is not worth a segment.
const SHORTEST_REPEAT: usize = 16;

#[derive(Default)]
pub(super) struct CompactValues {
    segments: Vec<ValueSegment>,
    /// The segments that hold the values at even distances.
    signposts: Vec<u32>,
    literals: Vec<i32>,
}

impl CompactValues {
    pub fn len(&self) -> usize {
        self.segments.last().map_or(0, |last| last.end)
    }

    fn push(&mut self, count: usize, repeated: Option<i32>) {
        let end = self.len() + count;
        self.signposts
            .resize(end.div_ceil(SIGNPOST_DISTANCE), self.segments.len() as u32);
        self.segments.push(ValueSegment {
            end,
            repeated,
            literals_end: self.literals.len(),
        });
    }

    pub fn repeat(&mut self, value: i32, count: usize) {
        self.push(count, Some(value));
    }

    pub fn extend(&mut self, values: impl Iterator<Item = i32>) {
        let before = self.literals.len();
        self.literals.extend(values);
        self.push(self.literals.len() - before, None);
    }

    /// Appends a row, with any padding at its ends as repeats.
    pub fn push_row(&mut self, row: &[i32]) {
        let Some(&first) = row.first() else { return };
        let before = row.iter().take_while(|&&value| value == first).count();
        if before == row.len() {
            return self.repeat(first, before);
        }
        let last = row[row.len() - 1];
        let after = row.iter().rev().take_while(|&&value| value == last).count();
        let [before, after] =
            [before, after].map(|count| if count < SHORTEST_REPEAT { 0 } else { count });
        if before > 0 {
            self.repeat(first, before);
        }
        self.extend(row[before..row.len() - after].iter().copied());
        if after > 0 {
            self.repeat(last, after);
        }
    }

    /// Replaces `out` with these values.
    pub fn copy(&self, range: Range<usize>, out: &mut Vec<i32>) {
        out.clear();
        out.resize(range.len(), 0);
        self.starting_at(range.start).write(0, out);
    }

    #[inline]
    pub fn starting_at(&self, start: usize) -> Tail<'_> {
        // The type ids of single texts are one repeat a page, and a signpost would cost a miss of the processor's cache.
        let is_few = self.segments.len() <= FEW_SEGMENTS;
        let first = self
            .signposts
            .get(if is_few { 0 } else { start / SIGNPOST_DISTANCE });
        Tail {
            start,
            segments: first.map_or(&[], |&first| &self.segments[first as usize..]),
            literals: &self.literals,
        }
    }

    /// Reads a column chunk as our own page writer lays it out. Each row's start goes to `row_starts`.
    pub fn from_pages(
        mut pages: Box<dyn PageReader>,
        mut row_starts: Option<&mut Vec<usize>>,
    ) -> Result<Self> {
        let mut values = Self::default();
        let mut dictionary = Vec::new();
        while let Some(page) = decoding(|| pages.get_next_page())? {
            match page {
                Page::DictionaryPage { buf, .. } => {
                    dictionary = buf
                        .as_chunks()
                        .0
                        .iter()
                        .map(|bytes| i32::from_le_bytes(*bytes))
                        .collect()
                }
                Page::DataPage {
                    buf,
                    num_values,
                    encoding: Encoding::RLE_DICTIONARY,
                    ..
                } => {
                    values.read_page(
                        &buf,
                        num_values as usize,
                        &dictionary,
                        row_starts.as_deref_mut(),
                    )?;
                }
                _ => return Err(damaged()),
            }
        }
        Ok(values)
    }

    fn read_page(
        &mut self,
        mut page: &[u8],
        levels: usize,
        dictionary: &[i32],
        row_starts: Option<&mut Vec<usize>>,
    ) -> Result<()> {
        let mut section = || {
            let (length, rest) = page.split_first_chunk()?;
            page = rest;
            page.split_off(..u32::from_le_bytes(*length) as usize)
        };
        let repetition = section().ok_or_else(damaged)?;
        let definition = section().ok_or_else(damaged)?;
        let empty_lists = levels_below(definition, 2, levels, PRESENT)?;
        if let Some(row_starts) = row_starts {
            let starts = levels_below(repetition, 1, levels, 1)?;
            row_starts.extend(starts.into_iter().map(|level| {
                self.len() + level - empty_lists.partition_point(|&empty| empty < level)
            }));
        }
        let (&width, indexes) = page.split_first().ok_or_else(damaged)?;
        self.literals
            .reserve(8 * indexes.len() / usize::from(width.max(1)));
        hybrid::read(
            indexes,
            width.into(),
            levels - empty_lists.len(),
            |stretch| {
                match stretch {
                    Decoded::Repeat(index, count) => {
                        self.repeat(*dictionary.get(index as usize).ok_or_else(damaged)?, count)
                    }
                    Decoded::Values(indexes) => {
                        let mut is_sound = true;
                        self.extend(indexes.iter().map(|&index| {
                            dictionary.get(index as usize).copied().unwrap_or_else(|| {
                                is_sound = false;
                                0
                            })
                        }));
                        return if is_sound { Ok(()) } else { Err(damaged()) };
                    }
                }
                Ok(())
            },
        )
    }
}

/// The values from some place on.
#[derive(Clone, Copy)]
pub(super) struct Tail<'a> {
    start: usize,
    /// The first few may end before `start`.
    segments: &'a [ValueSegment],
    literals: &'a [i32],
}

/// Where a row's mask is not zero.
#[derive(Default)]
pub(super) struct Attended {
    /// From the first such value to the last, counted from the start of the row.
    pub tokens: Range<usize>,
    pub ones: usize,
}

impl Attended {
    #[inline]
    fn add(&mut self, value: i32, tokens: Range<usize>) {
        if value != 0 && !tokens.is_empty() {
            self.ones += if value == 1 { tokens.len() } else { 0 };
            let start = if self.tokens.is_empty() {
                tokens.start
            } else {
                self.tokens.start
            };
            self.tokens = start..tokens.end;
        }
    }
}

impl Tail<'_> {
    /// Takes the first `length` values as a row's attention mask.
    #[inline]
    pub fn attended(self, length: usize) -> Attended {
        let mut attended = Attended::default();
        let mut at = 0;
        for segment in self.segments {
            let left = segment.end.saturating_sub(self.start + at);
            let end = length.min(at + left);
            match segment.repeated {
                Some(value) => attended.add(value, at..end),
                None => {
                    for (at, &value) in (at..end).zip(&self.literals[segment.literals_end - left..])
                    {
                        attended.add(value, at..at + 1);
                    }
                }
            }
            at = end;
            if at == length {
                break;
            }
        }
        attended
    }

    /// Brings the starts of many into the processor's cache. Each loop is short and has no branch on what it
    /// reads, so its waits overlap.
    pub fn touch_all(tails: &[Self]) {
        for tail in tails {
            black_box([0, 2].map(|at| tail.segments.get(at).map(|segment| segment.end)));
        }
        for tail in tails {
            if let Some(segment) = tail.segments.first() {
                let left = segment.end.saturating_sub(tail.start);
                let first = segment.literals_end.saturating_sub(left);
                black_box([first, first + 16].map(|at| tail.literals.get(at).copied()));
            }
        }
    }

    /// Writes the values over `out`, which is full of `filler`.
    #[inline]
    pub fn write(mut self, filler: i32, mut out: &mut [i32]) {
        for segment in self.segments {
            let left = segment.end.saturating_sub(self.start);
            let (place, rest) = out.split_at_mut(left.min(out.len()));
            match segment.repeated {
                Some(value) if value == filler => {}
                Some(value) => place.fill(value),
                None => place
                    .copy_from_slice(&self.literals[segment.literals_end - left..][..place.len()]),
            }
            if rest.is_empty() {
                return;
            }
            self.start += place.len();
            out = rest;
        }
    }
}

fn damaged() -> Error {
    Error::data("a page is not as the shard format lays it out")
}

/// The positions of the levels that are below `bound`. Each marks a row, of which a page has few.
fn levels_below(bytes: &[u8], width: usize, count: usize, bound: u32) -> Result<Vec<usize>> {
    const MOST_ROWS: usize = 1 << 24;
    let mut positions = Vec::new();
    let mut at = 0;
    hybrid::read(bytes, width, count, |stretch| {
        match stretch {
            Decoded::Repeat(level, count)
                if level < bound && positions.len() + count > MOST_ROWS =>
            {
                return Err(damaged());
            }
            Decoded::Repeat(level, count) => {
                positions.extend(if level < bound { at..at + count } else { 0..0 });
                at += count;
            }
            Decoded::Values(levels) => {
                positions.extend(
                    (at..)
                        .zip(levels)
                        .filter(|(_, level)| **level < bound)
                        .map(|(position, _)| position),
                );
                at += levels.len();
            }
        }
        Ok(())
    })?;
    Ok(positions)
}
