//! Which rows a rank reads in an epoch, worked out from counts alone.
//!
//! An epoch's row groups are gathered into pools that fit the shuffle's budget. Each pool is shuffled as a whole,
//! and the pools are laid end to end. Each rank takes one stretch of that line. So every batch draws on a whole pool,
//! a rank reads only the pools that its stretch touches, and it can start at any batch by reading one pool.

use std::ops::Range;

use super::mixture::Mixture;
use super::order::{Order, Remainder};
use super::random::{Random, SeedUse};
use super::source::{DataGroup, rows_in};

/// Without a seed, rows are held only to be sorted by length, which needs this part of the budget at most.
const SORTING_PART: u64 = 8;
/// A mixture is drawn in this many steps for each pool, so that a pool can end close to its budget.
const DRAWS_A_POOL: u64 = 16;

/// Rows of one row group.
#[derive(Clone, Debug)]
pub(super) struct GroupRows {
    pub group: usize,
    pub rows: Range<u64>,
    /// How often its source has been read through before. It decides which rows these numbers stand for.
    pub lap: u64,
}

impl GroupRows {
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    fn bytes(&self, groups: &[DataGroup]) -> u64 {
        let group = &groups[self.group];
        (u128::from(group.bytes) * u128::from(self.len()) / u128::from(group.rows)) as u64
    }
}

/// Rows that are shuffled together.
pub(super) type RowPool = Vec<GroupRows>;

/// What one stream takes of one pool.
#[derive(Debug)]
pub(super) struct Slice {
    pub pool: RowPool,
    /// What shuffles the pool, if there is a seed.
    pub random: Option<Random>,
    /// Among the pool's rows, once they are shuffled.
    pub taken: Range<u64>,
    /// Where those stand among the stream's rows of the epoch.
    pub first_row: u64,
}

impl Slice {
    /// Among the stream's rows of the epoch.
    pub fn rows(&self) -> Range<u64> {
        self.first_row..self.first_row + (self.taken.end - self.taken.start)
    }
}

pub(super) fn rows_per_stream(rows: u64, order: &Order) -> u64 {
    let streams = order.streams();
    let batch_size = order.batch_size as u64;
    let share = match order.remainder {
        Remainder::Drop => rows / streams,
        Remainder::Repeat => rows.div_ceil(streams),
    };
    if order.drop_last {
        share / batch_size * batch_size
    } else {
        share
    }
}

/// The slices of `order`'s stream, whose pools take about `budget` bytes at most.
pub(super) fn slices(
    groups: &[DataGroup],
    weights: Option<&[f64]>,
    order: &Order,
    budget: u64,
    epoch: u64,
) -> Vec<Slice> {
    let share = rows_per_stream(rows_in(groups), order);
    let draws = match weights {
        Some(weights) => weighted_draws(groups, weights, order, budget, epoch),
        None => whole_groups(groups, order.seed, epoch),
    };
    let budget = match order.seed {
        Some(_) => budget,
        None if order.group_by_length => budget / SORTING_PART,
        None => 0,
    };
    let pools = gather(draws, groups, budget);
    let rows_of = |pool: &RowPool| pool.iter().map(GroupRows::len).sum::<u64>();
    let line: u64 = pools.iter().map(rows_of).sum();

    let mut slices = Vec::new();
    let mut skip = order.stream() * share % line.max(1);
    let mut first_row = 0;
    // The last stream goes round to the start, if it is to repeat rows.
    for (index, pool) in pools.iter().enumerate().cycle() {
        if first_row == share {
            break;
        }
        let rows = rows_of(pool);
        let start = skip.min(rows);
        let count = (rows - start).min(share - first_row);
        if count > 0 {
            let random = |seed| Random::new(SeedUse::Pools, &[seed, epoch, index as u64]);
            slices.push(Slice {
                pool: pool.clone(),
                random: order.seed.map(random),
                taken: start..start + count,
                first_row,
            });
        }
        skip -= start;
        first_row += count;
    }
    slices
}

/// Rows that go into a pool together.
type Draw = Vec<GroupRows>;

fn whole_groups(groups: &[DataGroup], seed: Option<u64>, epoch: u64) -> Vec<Draw> {
    let mut line = Vec::from_iter((0..groups.len()).filter(|&group| groups[group].rows > 0));
    if let Some(seed) = seed {
        Random::new(SeedUse::Blocks, &[seed, epoch]).spread(&mut line);
    }
    let whole = |group: usize| GroupRows {
        group,
        rows: 0..groups[group].rows,
        lap: epoch,
    };
    line.into_iter().map(|group| vec![whole(group)]).collect()
}

fn weighted_draws(
    groups: &[DataGroup],
    weights: &[f64],
    order: &Order,
    budget: u64,
    epoch: u64,
) -> Vec<Draw> {
    let rows = rows_per_stream(rows_in(groups), order) * order.streams();
    let mut mixture = Mixture::new(groups, weights, order, Random::spread);
    mixture.seek(epoch, rows, 0);
    let mut bytes_a_row = 0.0;
    for (source, part) in mixture.sources() {
        let bytes: u64 = source.groups().map(|group| group.bytes).sum();
        bytes_a_row += part * bytes as f64 / source.rows().max(1) as f64;
    }
    let step = ((budget / DRAWS_A_POOL) as f64 / bytes_a_row) as u64;
    // However small the budget, a row group is read whole.
    let step = step.max(rows / (groups.len() as u64 * DRAWS_A_POOL)).max(1);
    let starts = (0..rows).step_by(step as usize);
    starts
        .map(|start| mixture.take(step.min(rows - start)))
        .collect()
}

/// Makes the fewest pools that fit the budget, and of like size: a small last one would mix little.
fn gather(draws: Vec<Draw>, groups: &[DataGroup], budget: u64) -> Vec<RowPool> {
    let bytes_of = |draw: &Draw| -> u64 { draw.iter().map(|portion| portion.bytes(groups)).sum() };
    let total: u64 = draws.iter().map(bytes_of).sum();
    let pool_bytes = total.div_ceil(total.div_ceil(budget.max(1)).max(1)).max(1);
    let mut pools: Vec<RowPool> = Vec::new();
    let mut last_number = None;
    let mut before = 0;
    for draw in draws {
        let bytes = bytes_of(&draw);
        // A draw belongs to the pool in which its middle lies.
        let number = (before + bytes / 2) / pool_bytes;
        match pools.last_mut() {
            Some(pool) if last_number == Some(number) => pool.extend(draw),
            _ => pools.push(draw),
        }
        last_number = Some(number);
        before += bytes;
    }
    pools
}
