//! Puts the rows of a stream in order, and cuts them into batches.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::assemble::{Chance, RowIndex};
use super::block::RowBlock;
use super::columns::LoadedColumns;
use super::division::StreamRows;
use super::order::{Budget, Order};
use super::random::{Random, SeedUse};
use super::reader::BlockReader;
use super::schedule::Slice;
use super::source::DataGroup;
use super::{Batch, LoaderCore, old_order, schedule};
use crate::error::Result;

/// Rows are sorted by length within this many batches, so that batches still differ from epoch to epoch.
const BATCHES_A_SORT: usize = 64;

pub(super) struct Feeder {
    pub shared: Arc<LoaderCore>,
    /// Those that the epoch covers.
    pub groups: Vec<DataGroup>,
    pub epoch: u64,
    pub order: Order,
    /// The order in which the epoch began.
    pub first_order: Order,
    /// The rows of the stream from this worker's next batch on, among the streams of `first_order`.
    pub stretches: Vec<StreamRows>,
    /// That batch's number in the stream.
    pub first_batch: u64,
}

/// A slice of which some rows are still to be given.
struct OpenSlice {
    slice: Slice,
    /// The row groups of its pool, each once and in order.
    groups: Vec<usize>,
    /// Among the slice's rows, once they are arranged.
    rows: Range<usize>,
}

/// Rows that are to be given, with their blocks.
#[derive(Default)]
struct PendingRows {
    blocks: Vec<Arc<RowBlock>>,
    rows: Vec<RowIndex>,
}

impl PendingRows {
    fn extend(&mut self, blocks: Vec<Arc<RowBlock>>, rows: impl IntoIterator<Item = RowIndex>) {
        let before = self.blocks.len();
        self.blocks.extend(blocks);
        self.rows
            .extend(rows.into_iter().map(|(block, row)| (before + block, row)));
    }

    /// Lets go of the first rows. The others are copied, since they would hold on to a whole pool.
    fn drop_first(&mut self, count: usize, columns: &LoadedColumns) -> Result<()> {
        let Self { blocks, rows } = std::mem::take(self);
        for neighbours in rows[count..].chunk_by(|one, next| one.0 == next.0) {
            let block = &blocks[neighbours[0].0];
            let numbers = Vec::from_iter(neighbours.iter().map(|&(_, row)| row));
            let copy = match numbers.iter().copied().eq(0..block.num_rows()) {
                true => Arc::clone(block),
                false => Arc::new(block.select(&numbers, columns)?),
            };
            self.extend(vec![copy], (0..numbers.len()).map(|row| (0, row)));
        }
        Ok(())
    }

    /// For each column with one value a row, the length that its lists have in all blocks, if they have one.
    fn list_lengths(&self) -> Vec<Option<usize>> {
        let mut lengths = self.blocks[0].list_lengths.clone();
        for block in &self.blocks[1..] {
            for (length, own) in lengths.iter_mut().zip(&block.list_lengths) {
                length.take_if(|length| Some(*length) != *own);
            }
        }
        lengths
    }
}

impl Feeder {
    /// Calls `give` with each batch of this worker's, until it breaks.
    pub fn run(&self, mut give: impl FnMut(Batch) -> ControlFlow<()>) -> Result<()> {
        let steps = Vec::from_iter(
            self.stretches
                .iter()
                .flat_map(|stretch| self.steps(stretch)),
        );
        let sets = steps.iter().map(|step| step.groups.as_slice());
        let mut reader = BlockReader::new(&self.shared, &self.groups, sets);
        let mut pending = PendingRows::default();
        let mut index = self.first_batch;
        for (at, step) in steps.iter().enumerate() {
            let blocks = reader.blocks(&step.groups)?;
            let rows = self.arrange(step, &blocks);
            pending.extend(
                blocks,
                rows.into_iter().take(step.rows.end).skip(step.rows.start),
            );
            let is_last = at + 1 == steps.len();
            let waiting = if is_last {
                0
            } else {
                pending.rows.len() % self.order.batch_size
            };
            let ready = pending.rows.len() - waiting;
            let list_lengths = pending.list_lengths();
            for rows in pending.rows[..ready].chunks(self.order.batch_size) {
                if (index - self.first_batch).is_multiple_of(self.order.turn().among) {
                    let batch = self.shared.assemble(
                        &pending.blocks,
                        rows,
                        &list_lengths,
                        self.chance(index),
                    )?;
                    if give(batch).is_break() {
                        return Ok(());
                    }
                }
                index += 1;
            }
            pending.drop_first(ready, &self.shared.dataset.columns)?;
        }
        Ok(())
    }

    fn steps(&self, stretch: &StreamRows) -> impl Iterator<Item = OpenSlice> {
        let order = self.first_order.of_stream(stretch.stream);
        let weights = self.shared.dataset.weights.as_deref();
        let slices = match order.budget {
            Budget::Bytes(bytes) => {
                schedule::slices(&self.groups, weights, &order, bytes, self.epoch)
            }
            Budget::RowGroups(count) => {
                old_order::slices(&self.groups, weights, &order, count, self.epoch)
            }
        };
        slices.into_iter().filter_map(move |slice| {
            let own = slice.rows();
            let wanted = own.start.max(stretch.rows.start)..own.end.min(stretch.rows.end);
            let groups = BTreeSet::from_iter(slice.pool.iter().map(|portion| portion.group));
            (!wanted.is_empty()).then(|| OpenSlice {
                slice,
                groups: Vec::from_iter(groups),
                rows: (wanted.start - own.start) as usize..(wanted.end - own.start) as usize,
            })
        })
    }

    fn chance(&self, batch: u64) -> Chance {
        let keys = [
            self.order.seed.unwrap_or(0),
            self.epoch,
            self.order.stream(),
            batch,
        ];
        Chance {
            random: Random::new(SeedUse::Masking, &keys),
            ensures_label: !self.order.is_old(),
        }
    }

    /// All rows of a step's pool, before they are shuffled.
    fn pooled_rows(&self, step: &OpenSlice) -> Vec<RowIndex> {
        let mut rows = Vec::new();
        for portion in &step.slice.pool {
            let block = step.groups.partition_point(|&group| group < portion.group);
            let all = 0..self.groups[portion.group].rows;
            let mut numbers = Vec::from_iter(0..all.end as usize);
            // Pools that share a row group must get other rows of it in each epoch.
            if let Some(seed) = self.order.seed.filter(|_| portion.rows != all) {
                Random::new(SeedUse::Shares, &[seed, portion.lap, portion.group as u64])
                    .shuffle(&mut numbers);
            }
            let own = &numbers[portion.rows.start as usize..portion.rows.end as usize];
            rows.extend(own.iter().map(|&row| (block, row)));
        }
        rows
    }

    /// All rows of a step's slice, in the order of their batches.
    fn arrange(&self, step: &OpenSlice, blocks: &[Arc<RowBlock>]) -> Vec<RowIndex> {
        let slice = &step.slice;
        let mut rows = self.pooled_rows(step);
        let mut random = slice.random.clone();
        if let Some(random) = &mut random {
            random.shuffle(&mut rows);
        }
        rows.truncate(slice.taken.end as usize);
        rows.drain(..slice.taken.start as usize);
        if self.order.group_by_length {
            let batch_size = self.first_order.batch_size;
            // The first rows complete a batch that the slice before has begun.
            let begun = slice.first_row.next_multiple_of(batch_size as u64) - slice.first_row;
            if let Some(rest) = rows.get_mut(begun as usize..) {
                group_by_length(rest, blocks, batch_size, random);
            }
        }
        rows
    }
}

fn group_by_length(
    rows: &mut [RowIndex],
    blocks: &[Arc<RowBlock>],
    batch_size: usize,
    random: Option<Random>,
) {
    for rows in rows.chunks_mut(BATCHES_A_SORT * batch_size) {
        rows.sort_by_key(|&(block, row)| blocks[block].attended_length(row));
    }
    if let Some(mut random) = random {
        // A short batch stays last.
        let mut batches = Vec::from_iter(rows.chunks_exact(batch_size));
        random.shuffle(&mut batches);
        let shuffled = batches.concat();
        rows[..shuffled.len()].copy_from_slice(&shuffled);
    }
}
