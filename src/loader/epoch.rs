//! One pass over the data: a thread that reads ahead, and the iterator and stream that it feeds.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::channel::mpsc::{Receiver, Sender, channel};
use futures::executor::block_on;
use futures::{SinkExt, Stream, StreamExt};

use super::block::Block;
use super::dataset::USUAL_WEIGHT;
use super::options::Order;
use super::random::{Purpose, Random};
use super::schedule::{Mix, mixes};
use super::{Batch, LoaderState, Shared};
use crate::Padding;
use crate::error::Result;
use crate::runtime::{Task, spawn_blocking, wait};

const BATCHES_AHEAD: usize = 8;
/// Row groups are decoded ahead, in parallel: this many, or fewer large ones.
const BLOCKS_AHEAD: usize = 4;
/// Rows are sorted by length within this many batches, so that batches still differ from epoch to epoch.
const BATCHES_A_SORT: usize = 64;

/// A panic in the producer is a bug, which must not pass for the end of an epoch.
type Produced = std::thread::Result<Result<Batch>>;

/// The batches of an epoch, as an async stream. It needs no particular runtime, and ends after an error.
#[derive(Debug)]
pub struct BatchStream {
    receiver: Receiver<Produced>,
    state: LoaderState,
}

impl BatchStream {
    /// The place after the last batch that was given.
    pub fn state(&self) -> &LoaderState {
        &self.state
    }
}

impl Stream for BatchStream {
    type Item = Result<Batch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let produced = ready!(self.receiver.poll_next_unpin(context));
        let batch = produced.map(|produced| produced.unwrap_or_else(|panic| resume_unwind(panic)));
        if let Some(Ok(_)) = batch {
            self.state.batches += 1;
        }
        Poll::Ready(batch)
    }
}

/// The batches of an epoch, as a blocking iterator. It ends after an error.
#[derive(Debug)]
pub struct Batches(BatchStream);

impl Batches {
    /// The epoch covers the first `groups` row groups.
    pub(super) fn start(
        shared: Arc<Shared>,
        groups: usize,
        order: Order,
        state: LoaderState,
    ) -> Result<Self> {
        let (mut sender, receiver) = channel(BATCHES_AHEAD);
        let producer = Feeder {
            shared,
            groups,
            order,
            epoch: state.epoch,
            first_batch: state.batches,
        };
        std::thread::Builder::new()
            .name("wordpiece-loader".into())
            .spawn(move || {
                let failure = match catch_unwind(AssertUnwindSafe(|| producer.run(&mut sender))) {
                    Ok(Ok(())) => return,
                    Ok(Err(error)) => Ok(Err(error)),
                    Err(panic) => Err(panic),
                };
                // Nobody listens if the batches were dropped.
                let _ = block_on(sender.send(failure));
            })?;
        Ok(Self(BatchStream { receiver, state }))
    }

    /// The place after the last batch that was given.
    pub fn state(&self) -> &LoaderState {
        self.0.state()
    }

    /// The same batches, for async code.
    pub fn into_stream(self) -> BatchStream {
        self.0
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        block_on(self.0.next())
    }
}

struct Feeder {
    shared: Arc<Shared>,
    groups: usize,
    order: Order,
    epoch: u64,
    first_batch: u64,
}

/// Decodes row groups ahead of their use, in a given order.
struct BlockReader {
    shared: Arc<Shared>,
    find_padding: bool,
    unread: std::vec::IntoIter<usize>,
    reading: VecDeque<(usize, Task<Result<Block>>)>,
    /// The last row group that was given, which the next mix may share.
    last: Option<(usize, Arc<Block>)>,
}

impl BlockReader {
    fn read_ahead(&mut self) {
        let groups = &self.shared.dataset.groups;
        while self
            .reading
            .iter()
            .map(|(group, _)| groups[*group].weight)
            .sum::<usize>()
            < BLOCKS_AHEAD * USUAL_WEIGHT
            && self.reading.len() < BLOCKS_AHEAD
            && let Some(group) = self.unread.next()
        {
            let shared = Arc::clone(&self.shared);
            let find_padding = self.find_padding;
            let read =
                move || Block::read(&shared.dataset, &shared.dataset.groups[group], find_padding);
            self.reading.push_back((group, spawn_blocking(read)));
        }
    }

    /// `group` must be the last one again, or the next in the order.
    fn block(&mut self, group: usize) -> Result<Arc<Block>> {
        if let Some((_, block)) = self.last.as_ref().filter(|(last, _)| *last == group) {
            return Ok(Arc::clone(block));
        }
        self.read_ahead();
        let (_, read) = self
            .reading
            .pop_front()
            .expect("the order lists every row group");
        let block = Arc::new(wait(read)?);
        self.last = Some((group, Arc::clone(&block)));
        Ok(block)
    }
}

impl Feeder {
    fn run(&self, sender: &mut Sender<Produced>) -> Result<()> {
        let mut mixes = mixes(
            &self.shared.dataset.groups[..self.groups],
            &self.order,
            self.epoch,
        );
        let started = mixes.partition_point(|mix| mix.first_batch <= self.first_batch);
        mixes.drain(..started.saturating_sub(1));
        // A row group that two mixes share is read once.
        let mut order: Vec<usize> = mixes
            .iter()
            .flat_map(|mix| &mix.portions)
            .map(|portion| portion.group)
            .collect();
        order.dedup();
        let mut reader = BlockReader {
            shared: Arc::clone(&self.shared),
            find_padding: self.order.group_by_length
                || self.shared.options.padding != Padding::None,
            unread: order.into_iter(),
            reading: VecDeque::new(),
            last: None,
        };
        for mix in &mixes {
            let blocks = mix
                .portions
                .iter()
                .map(|portion| reader.block(portion.group));
            let blocks: Vec<Arc<Block>> = blocks.collect::<Result<_>>()?;
            reader.read_ahead();
            let rows = self.arrange(mix, &blocks);
            let batches = (mix.first_batch..).zip(rows.chunks(self.order.batch_size));
            for (index, rows) in batches.filter(|(index, _)| *index >= self.first_batch) {
                let batch =
                    self.shared
                        .assemble(&blocks, rows, self.random(Purpose::Masking, index))?;
                if block_on(sender.feed(Ok(Ok(batch)))).is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn random(&self, purpose: Purpose, index: u64) -> Random {
        Random::new(
            purpose,
            &[
                self.order.seed.unwrap_or(0),
                self.epoch,
                self.order.stream().0,
                index,
            ],
        )
    }

    /// A mix's rows, each a block and a row in it, in the order of their batches.
    fn arrange(&self, mix: &Mix, blocks: &[Arc<Block>]) -> Vec<(usize, usize)> {
        let mut rows = Vec::new();
        for (block, portion) in mix.portions.iter().enumerate() {
            let mut order =
                Vec::from_iter(0..self.shared.dataset.groups[portion.group].rows as usize);
            // Workers that share a row group must get other rows of it in each epoch.
            if let Some(seed) = self
                .order
                .seed
                .filter(|_| portion.rows != (0..order.len() as u64))
            {
                Random::new(Purpose::Shares, &[seed, self.epoch, portion.group as u64])
                    .shuffle(&mut order);
            }
            rows.extend(
                order[portion.rows.start as usize..portion.rows.end as usize]
                    .iter()
                    .map(|&row| (block, row)),
            );
        }
        let batch_size = self.order.batch_size;
        let mut random = self
            .order
            .seed
            .map(|_| self.random(Purpose::Rows, mix.index));
        if let Some(random) = &mut random {
            random.shuffle(&mut rows);
        }
        if !self.order.group_by_length {
            return rows;
        }
        for rows in rows.chunks_mut(BATCHES_A_SORT * batch_size) {
            rows.sort_by_key(|&(block, row)| blocks[block].attended(row).len());
        }
        let mut batches: Vec<_> = rows.chunks(batch_size).collect();
        // A short batch stays last.
        if let Some(random) = &mut random {
            random.shuffle(&mut batches[..rows.len() / batch_size]);
        }
        batches.concat()
    }
}
