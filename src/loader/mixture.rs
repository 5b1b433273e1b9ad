//! The endless line of rows that sources give when they are mixed by weight.
//!
//! Each source gives its weight's share of any stretch of the line. It is read round and round, so none of its rows
//! comes a second time before all have come once. Each epoch takes the line's next stretch.

use std::ops::Range;

use super::order::Order;
use super::random::{Random, SeedUse};
use super::schedule::GroupRows;
use super::source::DataGroup;

/// Puts the row groups of a source in order for one lap.
type Arrange = fn(&mut Random, &mut [GroupRows]);

/// The row groups of one source, shuffled again for each lap.
pub(super) struct Laps<'a> {
    all_groups: &'a [DataGroup],
    arrange: Arrange,
    seed: u64,
    source: usize,
    /// Indexes into `all_groups`.
    own: Vec<usize>,
    lap: u64,
    /// What is left of this lap, last first.
    left: Vec<GroupRows>,
}

impl<'a> Laps<'a> {
    fn new(all_groups: &'a [DataGroup], source: usize, seed: u64, arrange: Arrange) -> Self {
        let is_own =
            |&group: &usize| all_groups[group].source == source && all_groups[group].rows > 0;
        Self {
            all_groups,
            arrange,
            seed,
            source,
            own: (0..all_groups.len()).filter(is_own).collect(),
            lap: 0,
            left: Vec::new(),
        }
    }

    pub fn groups(&self) -> impl Iterator<Item = &DataGroup> {
        self.own.iter().map(|&group| &self.all_groups[group])
    }

    pub fn rows(&self) -> u64 {
        self.groups().map(|group| group.rows).sum()
    }

    fn start_lap(&mut self, lap: u64) {
        let whole = |&group: &usize| GroupRows {
            group,
            rows: 0..self.all_groups[group].rows,
            lap,
        };
        self.lap = lap;
        self.left = self.own.iter().map(whole).collect();
        let mut random = Random::new(SeedUse::Laps, &[self.seed, self.source as u64, lap]);
        (self.arrange)(&mut random, &mut self.left);
    }

    /// Goes to the place after this many rows, counted over all laps.
    fn seek(&mut self, rows_before: u128) {
        let rows = u128::from(self.rows().max(1));
        self.start_lap((rows_before / rows) as u64);
        self.take((rows_before % rows) as u64, &mut Vec::new());
    }

    fn take(&mut self, mut count: u64, portions: &mut Vec<GroupRows>) {
        while count > 0 {
            let Some(next) = self.left.last_mut() else {
                self.start_lap(self.lap + 1);
                continue;
            };
            let Range { start, end } = next.rows;
            let taken = count.min(end - start);
            portions.push(GroupRows {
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

pub(super) struct Mixture<'a> {
    sources: Vec<Laps<'a>>,
    parts: Vec<u64>,
    /// The rows of the line that lie behind, over all epochs. Counting from the line's start, no rounding adds up.
    place: u128,
}

impl<'a> Mixture<'a> {
    pub fn new(groups: &'a [DataGroup], weights: &[f64], order: &Order, arrange: Arrange) -> Self {
        let laps = |source| Laps::new(groups, source, order.seed.unwrap_or(0), arrange);
        Self {
            sources: (0..weights.len()).map(laps).collect(),
            parts: as_parts(weights),
            place: 0,
        }
    }

    /// Each source, with its part of the rows.
    pub fn sources(&self) -> impl Iterator<Item = (&Laps<'a>, f64)> {
        let total: u64 = self.parts.iter().sum();
        let parts = self.parts.iter().map(move |&own| own as f64 / total as f64);
        self.sources.iter().zip(parts)
    }

    /// Goes to a row of an epoch.
    pub fn seek(&mut self, epoch: u64, rows_an_epoch: u64, row: u64) {
        // The epoch is cut to 32 bits, which keeps the products in range.
        self.place = u128::from(epoch as u32) * u128::from(rows_an_epoch) + u128::from(row);
        for (source, given) in self
            .sources
            .iter_mut()
            .zip(given_by(self.place, &self.parts))
        {
            source.seek(given);
        }
    }

    pub fn take(&mut self, rows: u64) -> Vec<GroupRows> {
        let before = given_by(self.place, &self.parts);
        self.place += u128::from(rows);
        let after = given_by(self.place, &self.parts);
        let mut portions = Vec::new();
        for (at, source) in self.sources.iter_mut().enumerate() {
            source.take((after[at] - before[at]) as u64, &mut portions);
        }
        portions
    }
}
