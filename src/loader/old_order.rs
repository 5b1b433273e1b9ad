//! The order of an epoch that a state of version 1 or 2 has begun. Stored states depend on every step of it.
//!
//! The row groups are shuffled and laid end to end. Each worker takes one stretch of that line, and shuffles the
//! rows of a few row groups at a time.

use super::mixture::Mixture;
use super::order::Order;
use super::random::{Random, SeedUse};
use super::schedule::{GroupRows, RowPool, Slice, rows_per_stream};
use super::source::{DataGroup, rows_in};

/// The [`weight`](DataGroup::weight) of a run's row group, and the tokens to which one unit of it comes in other files.
pub(super) const USUAL_WEIGHT: usize = 32;
pub(super) const TOKENS_A_WEIGHT: i64 = 1 << 16;
/// The most rows that a mixture's pool takes for each row group of its budget.
const MOST_ROWS_A_GROUP: u64 = 1 << 17;

/// The slices of `order`'s stream, whose pools hold about `row_groups` each.
pub(super) fn slices(
    groups: &[DataGroup],
    weights: Option<&[f64]>,
    order: &Order,
    row_groups: usize,
    epoch: u64,
) -> Vec<Slice> {
    let pools = match weights {
        Some(weights) => weighted_pools(groups, weights, order, row_groups, epoch),
        None => pools(groups, order, row_groups, epoch),
    };
    let mut slices = Vec::new();
    let mut first_row = 0;
    for (index, pool) in (0..).zip(pools) {
        let rows = pool.iter().map(GroupRows::len).sum();
        let random = |seed| Random::new(SeedUse::Rows, &[seed, epoch, order.stream(), index]);
        slices.push(Slice {
            pool,
            random: order.seed.map(random),
            taken: 0..rows,
            first_row,
        });
        first_row += rows;
    }
    slices
}

fn weighted_pools(
    groups: &[DataGroup],
    weights: &[f64],
    order: &Order,
    row_groups: usize,
    epoch: u64,
) -> Vec<RowPool> {
    let share = rows_per_stream(rows_in(groups), order);
    let mut mixture = Mixture::new(groups, weights, order, Random::shuffle);
    mixture.seek(epoch, share * order.streams(), share * order.stream());
    let budget = row_groups * USUAL_WEIGHT;
    let mut weight_a_row = 0.0;
    for (source, part) in mixture.sources() {
        let weight: usize = source.groups().map(|group| group.weight).sum();
        if weight > budget {
            weight_a_row += part * weight as f64 / source.rows() as f64;
        }
    }
    let step = ((budget as f64 / weight_a_row) as u64)
        .clamp(1, row_groups as u64 * MOST_ROWS_A_GROUP)
        .next_multiple_of(order.batch_size as u64);
    let starts = (0..share).step_by(step as usize);
    starts
        .map(|start| mixture.take(step.min(share - start)))
        .collect()
}

fn pools(groups: &[DataGroup], order: &Order, row_groups: usize, epoch: u64) -> Vec<RowPool> {
    let total = rows_in(groups);
    let share = rows_per_stream(total, order);
    let batch_size = order.batch_size as u64;
    let mut line: Vec<usize> = (0..groups.len())
        .filter(|&group| groups[group].rows > 0)
        .collect();
    if let Some(seed) = order.seed {
        Random::new(SeedUse::Blocks, &[seed, epoch]).shuffle(&mut line);
    }
    let mixed = if order.seed.is_some() || order.group_by_length {
        row_groups * USUAL_WEIGHT
    } else {
        1
    };
    let mut pools = Vec::new();
    let mut pool = RowPool::new();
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
            // A full pool takes only what completes its last batch.
            let limit = if weight < mixed {
                share
            } else {
                taken.next_multiple_of(batch_size).min(share)
            };
            let end = groups[group].rows.min(start + limit - taken);
            pool.push(GroupRows {
                group,
                rows: start..end,
                lap: epoch,
            });
            weight += if start == 0 { groups[group].weight } else { 0 };
            taken += end - start;
            start = end;
            if taken == share || (weight >= mixed && taken.is_multiple_of(batch_size)) {
                pools.push(std::mem::take(&mut pool));
                // The rest of this row group counts for the next pool.
                weight = if start < groups[group].rows {
                    groups[group].weight.min(mixed - 1)
                } else {
                    0
                };
            }
        }
    }
    pools
}
