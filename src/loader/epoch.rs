//! One pass over the data: the iterator and the stream, and the thread that feeds them.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::channel::mpsc::{Receiver, channel};
use futures::executor::block_on;
use futures::{SinkExt, Stream, StreamExt};

use super::feeder::Feeder;
use super::{Batch, LoaderState};
use crate::error::Result;

const BATCHES_AHEAD: usize = 8;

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
    pub(super) fn start(feeder: Feeder, state: LoaderState) -> Result<Self> {
        let (mut sender, receiver) = channel(BATCHES_AHEAD);
        std::thread::Builder::new()
            .name("wordpiece-loader".into())
            .spawn(move || {
                let send = |batch| match block_on(sender.feed(Ok(Ok(batch)))) {
                    Ok(()) => ControlFlow::Continue(()),
                    Err(_) => ControlFlow::Break(()),
                };
                let failure = match catch_unwind(AssertUnwindSafe(|| feeder.run(send))) {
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
