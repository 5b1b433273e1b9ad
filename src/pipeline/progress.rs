//! The handle that watches and stops a job.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind, Result};

/// Watches and stops a job from another thread. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    counters: Arc<Counters>,
    cancellation: CancellationToken,
}

#[derive(Debug, Default)]
struct Counters {
    done_bytes: AtomicU64,
    /// The share of them that an earlier attempt did.
    skipped_bytes: AtomicU64,
    total_bytes: AtomicU64,
}

fn interrupted() -> Error {
    Error::new(ErrorKind::Interrupted, "interrupted")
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

    /// The bytes of all input files, or 0 until they have been listed. It stays 0 if any input is a stream.
    pub fn total_bytes(&self) -> u64 {
        self.counters.total_bytes.load(Relaxed)
    }

    /// Makes the job stop soon with [`ErrorKind::Interrupted`]. Finished shards stay.
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// A handle that stops with this one, and can also be stopped alone.
    pub(crate) fn child(&self) -> Self {
        Self {
            counters: Arc::clone(&self.counters),
            cancellation: self.cancellation.child_token(),
        }
    }

    pub(crate) fn expect(&self, bytes: u64) {
        self.counters.total_bytes.store(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.counters.done_bytes.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn skip(&self, bytes: u64) {
        self.counters.skipped_bytes.fetch_add(bytes, Relaxed);
        self.advance(bytes);
    }

    pub(crate) fn skipped_bytes(&self) -> u64 {
        self.counters.skipped_bytes.load(Relaxed)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancellation.is_cancelled() {
            return Err(interrupted());
        }
        Ok(())
    }

    pub(crate) async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// Drops `work` as soon as the job is cancelled.
    pub(crate) async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancelled() => Err(interrupted()),
            outcome = work => outcome,
        }
    }
}
