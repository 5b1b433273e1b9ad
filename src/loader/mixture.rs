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

/// The most rows in one of our row groups.
const GROUP_ROWS: usize = 1 << 17;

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

/// Divides `total` by weight, into whole numbers of that sum.
fn apportion(total: u64, weights: &[f64]) -> Vec<u64> {
    let sum: f64 = weights.iter().sum();
    let mut weight_so_far = 0.0;
    let mut given = 0;
    let next = |weight| {
        weight_so_far += weight;
        let due = (weight_so_far / sum * total as f64).round() as u64;
        due - std::mem::replace(&mut given, due)
    };
    weights.iter().map(next).collect()
}

/// How many of a worker's first `rows` each source gives. No count falls as `rows` grows to the quotas' sum.
fn given_by(mut rows: u64, quotas: &[u64]) -> Vec<u64> {
    let mut total: u64 = quotas.iter().sum();
    let next = |&quota: &u64| {
        let own = (u128::from(rows) * u128::from(quota) / u128::from(total.max(1))) as u64;
        rows -= own;
        total -= quota;
        own
    };
    quotas.iter().map(next).collect()
}

/// As many rows as take about `shuffle_row_groups` row groups, besides those of sources that are smaller still.
fn rows_a_mix(sources: &[Laps], quotas: &[u64], order: &Order) -> u64 {
    let budget = order.shuffle_row_groups * USUAL_WEIGHT;
    let share: u64 = quotas.iter().sum();
    let mut weight_a_row = 0.0;
    for (source, &quota) in sources.iter().zip(quotas) {
        let weight: usize = source.groups().map(|group| group.weight).sum();
        if weight > budget {
            weight_a_row += quota as f64 / share as f64 * weight as f64 / source.rows() as f64;
        }
    }
    let rows = (budget as f64 / weight_a_row) as u64;
    let most = order.shuffle_row_groups as u64 * GROUP_ROWS as u64;
    rows.clamp(1, most)
        .next_multiple_of(order.batch_size as u64)
}

pub(super) fn mixes(groups: &[DataGroup], weights: &[f64], order: &Order, epoch: u64) -> Vec<Mix> {
    let share = rows_per_worker(rows_in(groups), order);
    let quotas = apportion(share, weights);
    let streams_before =
        u128::from(epoch) * u128::from(order.streams()) + u128::from(order.stream());
    let mut sources = Vec::new();
    for (source, &quota) in quotas.iter().enumerate() {
        let mut laps = Laps::new(groups, source, order.seed.unwrap_or(0));
        laps.seek(streams_before * u128::from(quota));
        sources.push(laps);
    }
    let step = rows_a_mix(&sources, &quotas, order);
    let mut mixes = Vec::new();
    for (index, first_row) in (0..).zip((0..share).step_by(step as usize)) {
        let before = given_by(first_row, &quotas);
        let after = given_by(share.min(first_row + step), &quotas);
        let mut portions = Vec::new();
        for (at, source) in sources.iter_mut().enumerate() {
            source.take(after[at] - before[at], &mut portions);
        }
        mixes.push(Mix {
            index,
            first_row,
            portions,
        });
    }
    mixes
}
