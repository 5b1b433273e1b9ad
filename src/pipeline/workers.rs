//! The threads that a job computes on, and how its streams share them.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::stages::Stage;

const MAX_THREADS: usize = 1024;
/// For each thread, how many bytes of work may be ahead of their turn.
const BUDGET_BYTES_A_THREAD: usize = 4 << 20;

/// A pool of threads for decoding, tokenizing and encoding. Units that run at once share it.
pub struct Workers(pub(crate) Pool);

impl fmt::Debug for Workers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workers")
            .field("threads", &self.threads())
            .finish()
    }
}

impl Workers {
    /// Starts `threads` threads, or one a core.
    pub fn new(threads: Option<usize>) -> Result<Self> {
        let threads = threads.unwrap_or_else(Pool::default_threads);
        Pool::new(threads, threads.saturating_mul(BUDGET_BYTES_A_THREAD)).map(Self)
    }

    /// The number of threads.
    pub fn threads(&self) -> usize {
        self.0.threads()
    }
}

/// What [`Workers`] holds. Clones share it.
#[derive(Clone)]
pub(crate) struct Pool {
    threads: Arc<rayon::ThreadPool>,
    /// A permit for each thread, which the streams of input take while they are read.
    streams: Arc<Semaphore>,
    /// A permit for each byte of work that may be ahead of its turn.
    pub(super) budget: Arc<Semaphore>,
    /// Seeds a pause before each job, so that jobs finish out of order.
    #[cfg(test)]
    pub jitter: Option<Arc<std::sync::Mutex<fastrand::Rng>>>,
}

impl Pool {
    pub fn default_threads() -> usize {
        let cores = crate::kernels::parallel::available_cores();
        cores.min(MAX_THREADS)
    }

    pub fn new(threads: usize, budget_bytes: usize) -> Result<Self> {
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::usage(format!(
                "⟦threads⟧ must be from 1 to {MAX_THREADS}, not {threads}"
            )));
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("wordpiece-{index}"))
            .build()
            .map_err(|error| Error::from_source(ErrorKind::Io, error))?;
        Ok(Self::on(Arc::new(pool), budget_bytes))
    }

    fn on(threads: Arc<rayon::ThreadPool>, budget_bytes: usize) -> Self {
        Self {
            streams: Arc::new(Semaphore::new(threads.current_num_threads().max(2))),
            threads,
            budget: Arc::new(Semaphore::new(budget_bytes)),
            #[cfg(test)]
            jitter: None,
        }
    }

    /// The same threads, for work that takes the rows of this pool's streams. It gets permits and a budget of its
    /// own, since those streams hold theirs until their rows are taken.
    pub fn downstream(&self) -> Self {
        Self::on(
            Arc::clone(&self.threads),
            self.threads() * BUDGET_BYTES_A_THREAD,
        )
    }

    pub fn threads(&self) -> usize {
        self.threads.current_num_threads()
    }

    /// A second stream keeps even one thread busy while the first waits for its store.
    pub fn most_streams(&self) -> usize {
        self.threads().max(2)
    }

    /// Waits until there is room for another stream, which lasts as long as the permit. `threads` is how many
    /// it is sure to keep busy, 1 or 2. Fewer streams take less memory.
    pub async fn start_stream(&self, threads: u32) -> OwnedSemaphorePermit {
        let permit = Arc::clone(&self.streams).acquire_many_owned(threads).await;
        permit.expect("the semaphore is never closed")
    }

    /// Counts a stream that must not wait, such as one side of a join, if there is room for it.
    pub fn try_start_stream(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.streams).try_acquire_owned().ok()
    }

    /// How many threads one stream should keep busy: twice its share, to cover the others' waits.
    pub fn width(&self) -> usize {
        let claimed_threads = self.most_streams() - self.streams.available_permits();
        (2 * self.threads())
            .div_ceil(claimed_threads.max(1))
            .min(self.threads())
    }

    /// Starts `work` on the pool, after the jobs that were started before it.
    pub fn spawn<T: Send + 'static>(
        &self,
        stage: Stage,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Computation<T> {
        let (sender, receiver) = oneshot::channel();
        #[cfg(test)]
        let pause = self
            .jitter
            .as_ref()
            .map(|random| random.lock().unwrap().u64(..40).pow(2));
        self.threads.spawn_fifo(move || {
            #[cfg(test)]
            std::thread::sleep(std::time::Duration::from_micros(pause.unwrap_or(0)));
            if !sender.is_closed() {
                let _ = sender.send(catch_unwind(AssertUnwindSafe(|| stage.time(work))));
            }
        });
        Computation(receiver)
    }
}

/// A result that the pool is working on. A job that is dropped before its start never runs, and a
/// panic in it goes to whoever awaits it.
pub(crate) struct Computation<T>(oneshot::Receiver<std::thread::Result<T>>);

impl<T> Computation<T> {
    pub fn finished(result: T) -> Self {
        let (sender, receiver) = oneshot::channel();
        let _ = sender.send(Ok(result));
        Self(receiver)
    }
}

impl<T> Future for Computation<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let outcome = ready!(Pin::new(&mut self.0).poll(context));
        let outcome = outcome.expect("the pool runs every job that is awaited");
        Poll::Ready(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}
