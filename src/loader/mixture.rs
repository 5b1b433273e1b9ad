//! Which rows a worker reads in an epoch of sources that are mixed by weight.
//!
//! An epoch has as many rows as all sources together, and each source gives its weight's share of them. A source
//! is read round and round, and goes on in each epoch where it stopped. So none of its rows comes a second time
//! before all have come once.

use std::ops::Range;

use super::options::Order;
use super::random::{Purpose, Random};
use super::schedule::{Mix, Portion, rows_per_worker};
use super::source::{DataGroup, USUAL_WEIGHT, rows_in};

/// The most rows that a mix takes for each of `shuffle_row_groups`. It decides the order of the rows, so saved states
/// depend on it, and it must not follow a change in the size of row groups.
const MOST_ROWS_A_GROUP: u64 = 1 << 17;

/// The row groups of one source, shuffled again for each lap.
struct Laps<'a> {
    all_groups: &'a [DataGroup],
    seed: u64,
    source: usize,
    /// Indexes into `all_groups`.
    own: Vec<usize>,
    lap: u64,
    /// What is left of this lap, last first.
    left: Vec<Portion>,
}

impl<'a> Laps<'a> {
    fn new(all_groups: &'a [DataGroup], source: usize, seed: u64) -> Self {
        let is_own =
            |&group: &usize| all_groups[group].source == source && all_groups[group].rows > 0;
        Self {
            all_groups,
            seed,
            source,
            own: (0..all_groups.len()).filter(is_own).collect(),
            lap: 0,
            left: Vec::new(),
        }
    }

    fn groups(&self) -> impl Iterator<Item = &DataGroup> {
        self.own.iter().map(|&group| &self.all_groups[group])
    }

    fn rows(&self) -> u64 {
        self.groups().map(|group| group.rows).sum()
    }

    fn start_lap(&mut self, lap: u64) {
        let whole = |&group: &usize| Portion {
            group,
            rows: 0..self.all_groups[group].rows,
            lap,
        };
        self.lap = lap;
        self.left = self.own.iter().map(whole).collect();
        Random::new(Purpose::Laps, &[self.seed, self.source as u64, lap]).shuffle(&mut self.left);
    }

    /// Goes to the place after this many rows, counted over all laps.
    fn seek(&mut self, rows_before: u128) {
        let rows = u128::from(self.rows().max(1));
        self.start_lap((rows_before / rows) as u64);
        self.take((rows_before % rows) as u64, &mut Vec::new());
    }

    fn take(&mut self, mut count: u64, portions: &mut Vec<Portion>) {
        while count > 0 {
            let Some(next) = self.left.last_mut() else {
                self.start_lap(self.lap + 1);
                continue;
            };
            let Range { start, end } = next.rows;
            let taken = count.min(end - start);
            portions.push(Portion {
                rows: start..start + taken,
                ..*next
            });
            count -= taken;
            next.rows.start += taken;
            if next.rows.is_empty() {
                self.left.pop();
            }
        }
    }
}

/// The weights as whole numbers, in parts of a billion.
fn as_parts(weights: &[f64]) -> Vec<u64> {
    let sum: f64 = weights.iter().sum();
    weights
        .iter()
        .map(|weight| (weight / sum * 1e9).round() as u64)
        .collect()
}

/// How many of the mixture's first `rows` each source gives. No count falls as `rows` grows.
fn given_by(mut rows: u128, parts: &[u64]) -> Vec<u128> {
    let mut total: u64 = parts.iter().sum();
    let next = |&own_parts: &u64| {
        let own = rows * u128::from(own_parts) / u128::from(total.max(1));
        rows -= own;
        total -= own_parts;
        own
    };
    parts.iter().map(next).collect()
}

/// As many rows as take about `shuffle_row_groups` row groups, besides those of sources that are smaller still.
fn rows_a_mix(sources: &[Laps], parts: &[u64], order: &Order) -> u64 {
    let budget = order.shuffle_row_groups * USUAL_WEIGHT;
    let total: u64 = parts.iter().sum();
    let mut weight_a_row = 0.0;
    for (source, &own_parts) in sources.iter().zip(parts) {
        let weight: usize = source.groups().map(|group| group.weight).sum();
        if weight > budget {
            weight_a_row += own_parts as f64 / total as f64 * weight as f64 / source.rows() as f64;
        }
    }
    let rows = (budget as f64 / weight_a_row) as u64;
    let most = order.shuffle_row_groups as u64 * MOST_ROWS_A_GROUP;
    rows.clamp(1, most)
        .next_multiple_of(order.batch_size as u64)
}

pub(super) fn mixes(groups: &[DataGroup], weights: &[f64], order: &Order, epoch: u64) -> Vec<Mix> {
    let share = rows_per_worker(rows_in(groups), order);
    let parts = as_parts(weights);
    // The workers of all epochs take their shares of one endless line, so no rounding adds up. The epoch is cut to
    // 32 bits, which keeps the products in range.
    let streams_before =
        u128::from(epoch as u32) * u128::from(order.streams()) + u128::from(order.stream());
    let given_before =
        |row: u64| given_by(streams_before * u128::from(share) + u128::from(row), &parts);
    let mut sources = Vec::new();
    for (source, given) in given_before(0).into_iter().enumerate() {
        let mut laps = Laps::new(groups, source, order.seed.unwrap_or(0));
        laps.seek(given);
        sources.push(laps);
    }
    let step = rows_a_mix(&sources, &parts, order);
    let mut mixes = Vec::new();
    for (index, first_row) in (0..).zip((0..share).step_by(step as usize)) {
        let before = given_before(first_row);
        let after = given_before(share.min(first_row + step));
        let mut portions = Vec::new();
        for (at, source) in sources.iter_mut().enumerate() {
            source.take((after[at] - before[at]) as u64, &mut portions);
        }
        mixes.push(Mix {
            index,
            first_row,
            portions,
        });
    }
    mixes
}
