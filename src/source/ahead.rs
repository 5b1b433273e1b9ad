//! The queue in which a part's bytes are decoded on the pool, before their turn and in their order.

use std::collections::VecDeque;

use super::batch::BATCH_BYTES;
use super::reader::Decoders;
use crate::error::{Error, Result};
use crate::pipeline::Computation;
use crate::storage::runtime::wait;

/// A reader keeps a `Memo` beside each job, if it may have to cut that job's bytes again.
pub(super) struct DecodeAhead<T, Memo = ()> {
    decoders: Decoders,
    /// Jobs that are larger than this, on average, are started in smaller numbers.
    bytes_a_job: usize,
    started: VecDeque<StartedDecode<T, Memo>>,
    /// Nothing can be read beyond a fault.
    has_fault: bool,
}

struct StartedDecode<T, Memo> {
    job: Computation<Result<T>>,
    bytes: usize,
    memo: Memo,
}

impl<T: Send + 'static, Memo> DecodeAhead<T, Memo> {
    pub fn new(decoders: Decoders) -> Self {
        Self {
            decoders,
            bytes_a_job: 2 * BATCH_BYTES,
            started: VecDeque::new(),
            has_fault: false,
        }
    }

    pub fn with_bytes_a_job(self, bytes_a_job: usize) -> Self {
        Self {
            bytes_a_job,
            ..self
        }
    }

    pub fn has_room(&self) -> bool {
        let jobs = self.decoders.jobs_ahead();
        let sizes = self.started.iter().map(|started| started.bytes);
        let bytes = sizes.fold(0, usize::saturating_add);
        !self.has_fault && self.started.len() < jobs && bytes < jobs * self.bytes_a_job
    }

    /// `bytes` is about how much memory the job holds.
    pub fn start(
        &mut self,
        bytes: usize,
        memo: Memo,
        decode: impl FnOnce() -> Result<T> + Send + 'static,
    ) {
        let job = self.decoders.spawn(decode);
        self.started.push_back(StartedDecode { job, bytes, memo });
    }

    /// A fault waits for its turn, so that the row which it names is the right one.
    pub fn fail(&mut self, memo: Memo, fault: Error) {
        self.has_fault = true;
        self.started.push_back(StartedDecode {
            job: Computation::finished(Err(fault)),
            bytes: 0,
            memo,
        });
    }

    /// Waits for the earliest job.
    pub fn take(&mut self) -> Result<Option<(T, Memo)>> {
        let Some(StartedDecode { job, memo, .. }) = self.started.pop_front() else {
            return Ok(None);
        };
        Ok(Some((wait(job)?, memo)))
    }

    /// Gives up all jobs and any fault. The memo of the latest comes first.
    pub fn abandon(&mut self) -> impl Iterator<Item = Memo> {
        self.has_fault = false;
        self.started.drain(..).rev().map(|started| started.memo)
    }
}
