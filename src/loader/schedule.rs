//! Which rows a worker reads in an epoch, worked out from row counts alone.
//!
//! The row groups are shuffled and laid end to end. Each worker takes one stretch of that line, and
//! cuts it into mixes of whole batches, within which rows are shuffled. So a worker reads only its
//! own row groups, and can start at any batch by reading one mix.

use std::ops::Range;

use super::options::{Order, Remainder};
use super::random::{Purpose, Random};
use super::source::{DataGroup, USUAL_WEIGHT, rows_in};

/// Rows of one row group.
#[derive(Clone, Debug)]
pub(super) struct Portion {
    pub group: usize,
    pub rows: Range<u64>,
    /// How often its source has been read through before. It decides which rows these numbers stand for.
    pub lap: u64,
}

#[derive(Debug, Default)]
pub(super) struct Mix {
    pub index: u64,
    /// Among the worker's rows of the epoch.
    pub first_row: u64,
    pub portions: Vec<Portion>,
}

impl Mix {
    pub fn rows(&self) -> Range<u64> {
        let count: u64 = self
            .portions
            .iter()
            .map(|portion| portion.rows.end - portion.rows.start)
            .sum();
        self.first_row..self.first_row + count
    }
}

pub(super) fn rows_per_worker(rows: u64, order: &Order) -> u64 {
    let streams = order.streams();
    let batch_size = order.batch_size as u64;
    let share = if order.remainder == Remainder::Drop {
        rows / streams
    } else {
        rows.div_ceil(streams)
    };
    if order.drop_last {
        share / batch_size * batch_size
    } else {
        share
    }
}

pub(super) fn mixes(groups: &[DataGroup], order: &Order, epoch: u64) -> Vec<Mix> {
    let total = rows_in(groups);
    let share = rows_per_worker(total, order);
    let batch_size = order.batch_size as u64;
    let mut line: Vec<usize> = (0..groups.len())
        .filter(|&group| groups[group].rows > 0)
        .collect();
    if let Some(seed) = order.seed {
        Random::new(Purpose::Blocks, &[seed, epoch]).shuffle(&mut line);
    }
    let mixed = if order.seed.is_some() || order.group_by_length {
        order.shuffle_row_groups * USUAL_WEIGHT
    } else {
        1
    };
    let mut mixes = Vec::new();
    let mut mix = Mix::default();
    let mut weight = 0;
    let mut skip = order.stream() * share % total.max(1);
    let mut taken = 0;
    for &group in line.iter().cycle() {
        if taken == share {
            break;
        }
        let mut start = skip.min(groups[group].rows);
        skip -= start;
        while start < groups[group].rows && taken < share {
            // A full mix takes only what completes its last batch.
            let limit = if weight < mixed {
                share
            } else {
                taken.next_multiple_of(batch_size).min(share)
            };
            let end = groups[group].rows.min(start + limit - taken);
            mix.portions.push(Portion {
                group,
                rows: start..end,
                lap: epoch,
            });
            weight += if start == 0 { groups[group].weight } else { 0 };
            taken += end - start;
            start = end;
            if taken == share || (weight >= mixed && taken.is_multiple_of(batch_size)) {
                let next = Mix {
                    index: mix.index + 1,
                    first_row: taken,
                    portions: Vec::new(),
                };
                mixes.push(std::mem::replace(&mut mix, next));
                // The rest of this row group counts for the next mix.
                weight = if start < groups[group].rows {
                    groups[group].weight.min(mixed - 1)
                } else {
                    0
                };
            }
        }
    }
    mixes
}
