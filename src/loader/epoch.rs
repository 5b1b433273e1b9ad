//! One pass over the data: a thread that reads ahead, and the iterator and stream that it feeds.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::channel::mpsc::{Receiver, Sender, channel};
use futures::executor::block_on;
use futures::{SinkExt, Stream, StreamExt};

use super::block::Block;
use super::dataset::USUAL_WEIGHT;
use super::options::Order;
use super::random::{Purpose, Random};
use super::schedule::{Pool, pools};
use super::{Batch, LoaderState, Shared};
use crate::Padding;
use crate::error::{ErrorKind, Result, contain_panic};
use crate::storage::threads::Pending;

const BATCHES_AHEAD: usize = 8;
/// Row groups are decoded ahead, each on a thread: this many, or fewer large ones.
const BLOCKS_AHEAD: usize = 4;
/// Rows are sorted by length within this many batches, so that batches still differ from epoch to epoch.
const BATCHES_A_SORT: usize = 64;

/// The batches of an epoch, as an async stream. It needs no particular runtime, and ends after an error.
#[derive(Debug)]
pub struct BatchStream {
    receiver: Receiver<Result<Batch>>,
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
        let polled = self.receiver.poll_next_unpin(context);
        self.state.batches += u64::from(matches!(polled, Poll::Ready(Some(Ok(_)))));
        polled
    }
}

/// The batches of an epoch, as a blocking iterator. It ends after an error.
#[derive(Debug)]
pub struct Batches(BatchStream);

impl Batches {
    pub(super) fn start(shared: Arc<Shared>, order: Order, state: LoaderState) -> Result<Self> {
        let (mut sender, receiver) = channel(BATCHES_AHEAD);
        let producer = Producer {
            shared,
            order,
            epoch: state.epoch,
            first_batch: state.batches,
        };
        std::thread::Builder::new()
            .name("wordpiece-loader".into())
            .spawn(move || {
                if let Err(error) = contain_panic(ErrorKind::Data, || producer.run(&mut sender)) {
                    // Nobody listens if the batches were dropped.
                    let _ = block_on(sender.send(Err(error)));
                }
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

struct Producer {
    shared: Arc<Shared>,
    order: Order,
    epoch: u64,
    first_batch: u64,
}

impl Producer {
    fn run(&self, sender: &mut Sender<Result<Batch>>) -> Result<()> {
        let groups = &self.shared.dataset.groups;
        let mut pools = pools(groups, &self.order, self.epoch);
        pools.drain(
            ..pools
                .partition_point(|pool| pool.first_batch <= self.first_batch)
                .saturating_sub(1),
        );
        // A row group that two pools share is read once.
        let mut to_read: Vec<usize> = pools
            .iter()
            .flat_map(|pool| &pool.pieces)
            .map(|piece| piece.group)
            .collect();
        to_read.dedup();
        let (mut to_read, mut reading) = (
            to_read.into_iter(),
            VecDeque::<(usize, Pending<Block>)>::new(),
        );
        let find_padding =
            self.order.group_by_length || self.shared.options.padding != Padding::None;
        let mut read_ahead = |reading: &mut VecDeque<(usize, _)>| -> Result<()> {
            while reading
                .iter()
                .map(|(group, _)| groups[*group].weight)
                .sum::<usize>()
                < BLOCKS_AHEAD * USUAL_WEIGHT
                && reading.len() < BLOCKS_AHEAD
                && let Some(group) = to_read.next()
            {
                let shared = Arc::clone(&self.shared);
                reading.push_back((
                    group,
                    Pending::start(move || {
                        Block::read(&shared.dataset, &shared.dataset.groups[group], find_padding)
                    })?,
                ));
            }
            Ok(())
        };
        let mut last: Option<(usize, Arc<Block>)> = None;
        for pool in &pools {
            let mut blocks = Vec::new();
            for piece in &pool.pieces {
                if last.as_ref().is_none_or(|(group, _)| *group != piece.group) {
                    read_ahead(&mut reading)?;
                    last = reading
                        .pop_front()
                        .map(|(group, block)| block.wait().map(|block| (group, Arc::new(block))))
                        .transpose()?;
                }
                blocks.extend(last.as_ref().map(|(_, block)| Arc::clone(block)));
            }
            read_ahead(&mut reading)?;
            let rows = self.arrange(pool, &blocks);
            for (index, rows) in (pool.first_batch..)
                .zip(rows.chunks(self.order.batch_size))
                .filter(|(index, _)| *index >= self.first_batch)
            {
                let batch =
                    self.shared
                        .assemble(&blocks, rows, self.random(Purpose::Masking, index))?;
                if block_on(sender.feed(Ok(batch))).is_err() {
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

    /// A pool's rows, each a block and a row in it, in the order of their batches.
    fn arrange(&self, pool: &Pool, blocks: &[Arc<Block>]) -> Vec<(usize, usize)> {
        let mut rows = Vec::new();
        for (block, piece) in pool.pieces.iter().enumerate() {
            let mut order =
                Vec::from_iter(0..self.shared.dataset.groups[piece.group].rows as usize);
            // Workers that share a row group must get other rows of it in each epoch.
            if let Some(seed) = self
                .order
                .seed
                .filter(|_| piece.rows != (0..order.len() as u64))
            {
                Random::new(Purpose::Shares, &[seed, self.epoch, piece.group as u64])
                    .shuffle(&mut order);
            }
            rows.extend(
                order[piece.rows.start as usize..piece.rows.end as usize]
                    .iter()
                    .map(|&row| (block, row)),
            );
        }
        let (mut random, batch_size) = (
            self.order
                .seed
                .map(|_| self.random(Purpose::Rows, pool.index)),
            self.order.batch_size,
        );
        random
            .iter_mut()
            .for_each(|random| random.shuffle(&mut rows));
        if !self.order.group_by_length {
            return rows;
        }
        rows.chunks_mut(BATCHES_A_SORT * batch_size)
            .for_each(|rows| rows.sort_by_key(|&(block, row)| blocks[block].attended(row).len()));
        let mut batches: Vec<_> = rows.chunks(batch_size).collect();
        // A short batch stays last.
        random
            .iter_mut()
            .for_each(|random| random.shuffle(&mut batches[..rows.len() / batch_size]));
        batches.concat()
    }
}
