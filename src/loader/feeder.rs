//! Reads a worker's row groups ahead of their use, puts their rows in order, and cuts them into batches.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::assemble::RowIndex;
use super::block::Block;
use super::division::Stretch;
use super::options::Order;
use super::random::{Purpose, Random};
use super::schedule::Mix;
use super::source::{DataGroup, USUAL_WEIGHT};
use super::{Batch, Shared, mixture, schedule};
use crate::error::Result;
use crate::runtime::{Task, spawn_blocking, wait};

/// Row groups are decoded ahead, in parallel: this many, or fewer large ones.
const BLOCKS_AHEAD: usize = 4;
/// Rows are sorted by length within this many batches, so that batches still differ from epoch to epoch.
const BATCHES_A_SORT: usize = 64;

pub(super) struct Feeder {
    pub shared: Arc<Shared>,
    /// Those that the epoch covers.
    pub groups: Vec<DataGroup>,
    pub epoch: u64,
    pub order: Order,
    /// The order in which the epoch began.
    pub first_order: Order,
    /// The rows to give, among the streams of `first_order`.
    pub stretches: Vec<Stretch>,
    pub first_batch: u64,
}

/// A mix of which the worker gives some rows.
struct Step {
    mix: Mix,
    /// That of the worker to which the mix first belonged.
    order: Order,
    /// The mix's row groups, each once and in order.
    groups: Vec<usize>,
    /// Among the mix's rows, once they are arranged.
    rows: Range<usize>,
}

/// Decodes the row groups of each step in turn. One that two steps in a row share is read once.
struct BlockReader<'a> {
    feeder: &'a Feeder,
    unread: VecDeque<usize>,
    reading: VecDeque<(usize, Task<Result<Block>>)>,
    held: BTreeMap<usize, Arc<Block>>,
}

impl<'a> BlockReader<'a> {
    fn new(feeder: &'a Feeder, steps: &[Step]) -> Self {
        let mut unread = VecDeque::new();
        let mut held: &[usize] = &[];
        for step in steps {
            unread.extend(
                step.groups
                    .iter()
                    .filter(|group| held.binary_search(group).is_err()),
            );
            held = &step.groups;
        }
        Self {
            feeder,
            unread,
            reading: VecDeque::new(),
            held: BTreeMap::new(),
        }
    }

    fn has_room(&self) -> bool {
        let weight: usize = self
            .reading
            .iter()
            .map(|(group, _)| self.feeder.groups[*group].weight)
            .sum();
        weight < BLOCKS_AHEAD * USUAL_WEIGHT && self.reading.len() < BLOCKS_AHEAD
    }

    fn read_ahead(&mut self) {
        while self.has_room()
            && let Some(index) = self.unread.pop_front()
        {
            let shared = Arc::clone(&self.feeder.shared);
            let group = self.feeder.groups[index];
            self.reading
                .push_back((index, spawn_blocking(move || Block::read(&shared, &group))));
        }
    }

    /// The blocks of the next step, in the order of its groups.
    fn blocks(&mut self, step: &Step) -> Result<Vec<Arc<Block>>> {
        self.held
            .retain(|group, _| step.groups.binary_search(group).is_ok());
        while self.held.len() < step.groups.len() {
            self.read_ahead();
            let (group, read) = self
                .reading
                .pop_front()
                .expect("every row group of every step is queued");
            self.held.insert(group, Arc::new(wait(read)?));
        }
        self.read_ahead();
        Ok(self.held.values().cloned().collect())
    }
}

/// Rows that are to be given, with their blocks.
#[derive(Default)]
struct Pending {
    blocks: Vec<Arc<Block>>,
    rows: Vec<RowIndex>,
}

impl Pending {
    fn extend(&mut self, blocks: Vec<Arc<Block>>, rows: &[RowIndex]) {
        let before = self.blocks.len();
        self.blocks.extend(blocks);
        self.rows
            .extend(rows.iter().map(|&(block, row)| (before + block, row)));
    }

    /// Lets go of the first rows, and of the blocks that no other row needs.
    fn drop_first(&mut self, count: usize) {
        let Self { blocks, rows } = std::mem::take(self);
        for &(block, row) in &rows[count..] {
            self.extend(vec![Arc::clone(&blocks[block])], &[(0, row)]);
        }
    }
}

impl Feeder {
    /// Calls `give` with each batch, until it breaks.
    pub fn run(&self, mut give: impl FnMut(Batch) -> ControlFlow<()>) -> Result<()> {
        let steps = Vec::from_iter(
            self.stretches
                .iter()
                .flat_map(|stretch| self.steps(stretch)),
        );
        let mut reader = BlockReader::new(self, &steps);
        let mut pending = Pending::default();
        let mut index = self.first_batch;
        for (at, step) in steps.iter().enumerate() {
            let blocks = reader.blocks(step)?;
            let rows = self.arrange(step, &blocks);
            pending.extend(blocks, &rows[step.rows.clone()]);
            // Only after a new division can a batch reach from one step into the next.
            let is_last = at + 1 == steps.len();
            let waiting = if is_last {
                0
            } else {
                pending.rows.len() % self.order.batch_size
            };
            let ready = pending.rows.len() - waiting;
            for rows in pending.rows[..ready].chunks(self.order.batch_size) {
                let random = self.random(Purpose::Masking, &self.order, index);
                if give(self.shared.assemble(&pending.blocks, rows, random)?).is_break() {
                    return Ok(());
                }
                index += 1;
            }
            pending.drop_first(ready);
        }
        Ok(())
    }

    fn steps(&self, stretch: &Stretch) -> impl Iterator<Item = Step> {
        let order = self.first_order.of_stream(stretch.stream);
        let mixes = match &self.shared.dataset.weights {
            Some(weights) => mixture::mixes(&self.groups, weights, &order, self.epoch),
            None => schedule::mixes(&self.groups, &order, self.epoch),
        };
        mixes.into_iter().filter_map(move |mix| {
            let own = mix.rows();
            let wanted = own.start.max(stretch.rows.start)..own.end.min(stretch.rows.end);
            let groups = BTreeSet::from_iter(mix.portions.iter().map(|portion| portion.group));
            (!wanted.is_empty()).then(|| Step {
                mix,
                order,
                groups: Vec::from_iter(groups),
                rows: (wanted.start - own.start) as usize..(wanted.end - own.start) as usize,
            })
        })
    }

    fn random(&self, purpose: Purpose, order: &Order, index: u64) -> Random {
        Random::new(
            purpose,
            &[order.seed.unwrap_or(0), self.epoch, order.stream(), index],
        )
    }

    /// All rows of a step's mix, in the order of their batches.
    fn arrange(&self, step: &Step, blocks: &[Arc<Block>]) -> Vec<RowIndex> {
        let Step { mix, order, .. } = step;
        let mut rows = Vec::new();
        for portion in &mix.portions {
            let block = step.groups.partition_point(|&group| group < portion.group);
            let all = 0..self.groups[portion.group].rows;
            let mut numbers = Vec::from_iter(0..all.end as usize);
            // Workers that share a row group must get other rows of it in each epoch.
            if let Some(seed) = order.seed.filter(|_| portion.rows != all) {
                Random::new(Purpose::Shares, &[seed, portion.lap, portion.group as u64])
                    .shuffle(&mut numbers);
            }
            let own = &numbers[portion.rows.start as usize..portion.rows.end as usize];
            rows.extend(own.iter().map(|&row| (block, row)));
        }
        let mut random = order
            .seed
            .map(|_| self.random(Purpose::Rows, order, mix.index));
        if let Some(random) = &mut random {
            random.shuffle(&mut rows);
        }
        if !order.group_by_length {
            return rows;
        }
        for rows in rows.chunks_mut(BATCHES_A_SORT * order.batch_size) {
            rows.sort_by_key(|&(block, row)| blocks[block].attended_length(row));
        }
        let mut batches: Vec<_> = rows.chunks(order.batch_size).collect();
        // A short batch stays last.
        if let Some(random) = &mut random {
            random.shuffle(&mut batches[..rows.len() / order.batch_size]);
        }
        batches.concat()
    }
}
