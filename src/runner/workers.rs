//! The threads that a job computes on, and the handle that watches it.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::error::{Error, ErrorKind, Result};

const MAX_THREADS: usize = 1024;

/// A pool of threads for decoding, tokenizing and encoding. Units that run at once share it.
pub struct Workers {
    pub(crate) pool: rayon::ThreadPool,
    /// How many streams are being read through the pool.
    streams: Mutex<usize>,
    stream_ended: Condvar,
}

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
        let threads = threads.unwrap_or_else(|| {
            std::thread::available_parallelism()
                .map_or(1, usize::from)
                .min(MAX_THREADS)
        });
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::usage(format!(
                "threads must be from 1 to {MAX_THREADS}, not {threads}"
            )));
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("wordpiece-{index}"))
            .build();
        Ok(Self {
            pool: pool.map_err(|error| Error::new(ErrorKind::Io, error))?,
            streams: Mutex::new(0),
            stream_ended: Condvar::new(),
        })
    }

    /// The number of threads.
    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    fn streams(&self) -> MutexGuard<'_, usize> {
        self.streams.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A second stream keeps even one thread busy while the first waits for its store.
    pub(crate) fn most_streams(&self) -> usize {
        self.threads().max(2)
    }

    /// Runs `read` once there is room for another stream.
    pub(crate) fn as_stream<T>(&self, read: impl FnOnce() -> T) -> T {
        let is_full = |streams: &mut usize| *streams >= self.most_streams();
        *self
            .stream_ended
            .wait_while(self.streams(), is_full)
            .unwrap_or_else(PoisonError::into_inner) += 1;
        let outcome = read();
        *self.streams() -= 1;
        self.stream_ended.notify_one();
        outcome
    }

    /// How many threads one stream should keep busy: twice its share, to cover the others' waits.
    pub(crate) fn width(&self) -> usize {
        (2 * self.threads())
            .div_ceil((*self.streams()).max(1))
            .min(self.threads())
    }
}

/// Watches and stops a job from another thread. Clones share one state.
#[derive(Clone, Debug)]
pub struct Progress {
    counters: Arc<Counters>,
    /// Its own flag comes last, after those of the handles that it was made from.
    cancelled: Vec<Arc<AtomicBool>>,
}

#[derive(Debug, Default)]
struct Counters {
    done_bytes: AtomicU64,
    total_bytes: AtomicU64,
}

impl Default for Progress {
    fn default() -> Self {
        Self {
            counters: Arc::default(),
            cancelled: vec![Arc::default()],
        }
    }
}

impl Progress {
    /// A handle for one job.
    pub fn new() -> Self {
        Self::default()
    }

    /// About how many bytes of the input files have been dealt with.
    pub fn done_bytes(&self) -> u64 {
        self.counters.done_bytes.load(Relaxed)
    }

    /// The bytes of all input files, or 0 until they have been listed.
    pub fn total_bytes(&self) -> u64 {
        self.counters.total_bytes.load(Relaxed)
    }

    /// Makes the job stop soon with [`ErrorKind::Interrupted`]. Finished shards stay.
    pub fn cancel(&self) {
        self.cancelled
            .last()
            .inspect(|flag| flag.store(true, Relaxed));
    }

    /// A handle that stops with this one, and can also be stopped alone.
    pub(crate) fn child(&self) -> Self {
        let mut child = self.clone();
        child.cancelled.push(Arc::default());
        child
    }

    pub(crate) fn expect(&self, bytes: u64) {
        self.counters.total_bytes.store(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.counters.done_bytes.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancelled.iter().any(|flag| flag.load(Relaxed)) {
            Err(Error::new(ErrorKind::Interrupted, "interrupted"))
        } else {
            Ok(())
        }
    }
}
