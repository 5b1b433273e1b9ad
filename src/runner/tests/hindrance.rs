//! A backend that fails or holds up the Nth operation of a job.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind, Result};
use crate::storage::{Backend, Fetched, Listing, Stat, Upload, WriteMode};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mishap {
    FailsBeforeItsEffect,
    FailsAfterItsEffect,
    /// It fails, and so does every later one.
    Kill,
    /// It waits to be released, and so does every later one.
    Pause,
}

pub(super) struct Hindrance {
    mishap: Mishap,
    at: usize,
    operations: AtomicUsize,
    /// Set at the Nth operation.
    pub reached: CancellationToken,
    pub released: CancellationToken,
}

impl Hindrance {
    pub fn new(mishap: Mishap, at: usize) -> Arc<Self> {
        Arc::new(Self {
            mishap,
            at,
            operations: AtomicUsize::new(0),
            reached: CancellationToken::new(),
            released: CancellationToken::new(),
        })
    }

    pub fn around(self: &Arc<Self>, backend: Arc<dyn Backend>) -> Arc<dyn Backend> {
        Arc::new(Hindered {
            inner: backend,
            hindrance: Arc::clone(self),
        })
    }

    async fn run<T>(&self, operation: impl Future<Output = Result<T>>) -> Result<T> {
        let number = self.operations.fetch_add(1, SeqCst);
        if number < self.at {
            return operation.await;
        }
        self.reached.cancel();
        let injected = Error::new(ErrorKind::Io, "injected");
        match self.mishap {
            Mishap::Pause => {
                self.released.cancelled().await;
                operation.await
            }
            Mishap::Kill => Err(injected),
            _ if number > self.at => operation.await,
            Mishap::FailsBeforeItsEffect => Err(injected),
            Mishap::FailsAfterItsEffect => operation.await.and(Err(injected)),
        }
    }
}

struct Hindered<T> {
    inner: T,
    hindrance: Arc<Hindrance>,
}

#[async_trait]
impl Backend for Hindered<Arc<dyn Backend>> {
    async fn list(&self, folder: &str, skip: for<'a> fn(&'a str) -> bool) -> Result<Listing> {
        self.hindrance.run(self.inner.list(folder, skip)).await
    }

    async fn stat(&self, path: &str) -> Result<Option<Stat>> {
        self.hindrance.run(self.inner.stat(path)).await
    }

    async fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<Fetched> {
        self.hindrance.run(self.inner.read(path, range)).await
    }

    async fn upload(&self, path: &str, staging: &str, mode: WriteMode) -> Result<Box<dyn Upload>> {
        let upload = self.inner.upload(path, staging, mode);
        Ok(Box::new(Hindered {
            inner: self.hindrance.run(upload).await?,
            hindrance: Arc::clone(&self.hindrance),
        }))
    }

    async fn transfer(&self, from: &str, to: &str) -> Result<()> {
        self.hindrance.run(self.inner.transfer(from, to)).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.hindrance.run(self.inner.delete(path)).await
    }

    fn is_remote(&self) -> bool {
        self.inner.is_remote()
    }
}

#[async_trait]
impl Upload for Hindered<Box<dyn Upload>> {
    async fn write(&mut self, pieces: Vec<Bytes>) -> Result<()> {
        self.hindrance.run(self.inner.write(pieces)).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.hindrance.run(self.inner.flush()).await
    }

    async fn commit(self: Box<Self>) -> Result<bool> {
        self.hindrance.run(self.inner.commit()).await
    }

    async fn abort(self: Box<Self>) {
        self.inner.abort().await;
    }
}
