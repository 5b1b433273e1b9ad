//! The ordered parallel map over the batches of several parts.
//!
//! Each open part has a task that reads it, and an ordered map of its own. The maps are read one after
//! the other, so later parts are fetched and decoded while the first is taken.

use std::collections::VecDeque;
use std::sync::Arc;

use super::batch::{BATCH_BYTES, InputBatch};
use super::files::{Part, Source};
use super::reader::Decoders;
use crate::error::{Error, Result};
use crate::pipeline::{Consumer, Pool, Producer, Progress, ordered_map};
use crate::runtime::{self, Task, spawn_blocking};
use crate::stages::Stage;
use crate::storage::ReadLog;
use crate::storage::blocks::READ_AHEAD_BYTES;

/// Beyond one part a thread, small parts are opened ahead up to these limits, to hide a store's delay.
const PARTS_AHEAD: usize = 16;
const BYTES_AHEAD: u64 = 2 * READ_AHEAD_BYTES;

/// A part's first batch may hold on to a whole dictionary page. Counting that keeps a few threads from
/// decoding many parts ahead, into memory that is fresh and so slow.
const FIRST_BATCH_BYTES: u64 = 8 * BATCH_BYTES as u64;

/// Gets a part, its position among the parts, and one of its batches.
type Work<T> = dyn Fn(&Part, usize, InputBatch) -> Result<T> + Send + Sync;

struct Mapped<T> {
    value: T,
    /// How much of its part it completes.
    fraction: f64,
}

/// What the tasks of all parts share.
struct Context<T> {
    source: Arc<Source>,
    log: Option<ReadLog>,
    progress: Progress,
    work: Box<Work<T>>,
}

struct OpenPart<T> {
    task: Task<()>,
    results: Consumer<Result<Mapped<T>>>,
    decoders: Decoders,
    bytes: u64,
    reported_bytes: u64,
}

/// What became of each batch, in the order of the input. The error is the first in that order.
pub(crate) struct MappedBatches<T> {
    context: Arc<Context<T>>,
    pool: Pool,
    unopened: std::iter::Enumerate<std::vec::IntoIter<Part>>,
    open: VecDeque<OpenPart<T>>,
}

impl<T: Send + 'static> MappedBatches<T> {
    /// `work` runs on the pool. What is read from the files is entered in `log`.
    pub fn new(
        source: Arc<Source>,
        parts: Vec<Part>,
        log: Option<ReadLog>,
        pool: &Pool,
        progress: &Progress,
        work: impl Fn(&Part, usize, InputBatch) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self {
            context: Arc::new(Context {
                source,
                log,
                progress: progress.clone(),
                work: Box::new(work),
            }),
            pool: pool.clone(),
            unopened: parts.into_iter().enumerate(),
            open: VecDeque::new(),
        }
    }

    pub async fn next(&mut self) -> Result<Option<T>> {
        loop {
            self.open_ahead();
            let Some(first) = self.open.front_mut() else {
                return Ok(None);
            };
            first.decoders.widen();
            let mapped = first.results.next().await.transpose()?;
            let fraction = mapped.as_ref().map_or(1.0, |mapped| mapped.fraction);
            let done_bytes = first
                .reported_bytes
                .max((first.bytes as f64 * fraction) as u64);
            self.context
                .progress
                .advance(done_bytes - first.reported_bytes);
            first.reported_bytes = done_bytes;
            if let Some(mapped) = mapped {
                return Ok(Some(mapped.value));
            }
            // A task that panicked must not pass for a part that ended.
            (&mut first.task).await;
            self.open.pop_front();
        }
    }

    fn open_ahead(&mut self) {
        let width = self.pool.width();
        loop {
            let beyond_width = self.open.iter().skip(width);
            let fetched: u64 = beyond_width
                .map(|part| part.bytes.min(READ_AHEAD_BYTES))
                .sum();
            if self.open.len() >= width + PARTS_AHEAD || fetched >= BYTES_AHEAD {
                return;
            }
            let Some((position, part)) = self.unopened.next() else {
                return;
            };
            let (producer, results) = ordered_map(&self.pool, 2 * (width + 1) * BATCH_BYTES);
            let decoders = Decoders::new(&self.pool);
            let bytes = part.bytes;
            let task = PartTask {
                context: Arc::clone(&self.context),
                part,
                position,
            };
            self.open.push_back(OpenPart {
                task: runtime::spawn(Arc::new(task).run(decoders.clone(), producer)),
                results,
                decoders,
                bytes,
                reported_bytes: 0,
            });
        }
    }
}

struct PartTask<T> {
    context: Arc<Context<T>>,
    part: Part,
    position: usize,
}

impl<T: Send + 'static> PartTask<T> {
    async fn run(self: Arc<Self>, decoders: Decoders, producer: Producer<Result<Mapped<T>>>) {
        if let Err(error) = self.read(decoders, &producer).await {
            let explained = spawn_blocking(move || self.explain(error)).await;
            producer.pass(Default::default(), Err(explained));
        }
    }

    async fn read(
        self: &Arc<Self>,
        decoders: Decoders,
        producer: &Producer<Result<Mapped<T>>>,
    ) -> Result<()> {
        let task = Arc::clone(self);
        let log = self.context.log.clone();
        let mut reader =
            spawn_blocking(move || task.context.source.read(&task.part, log, decoders)).await?;
        let mut expected_bytes = self.part.bytes.min(FIRST_BATCH_BYTES) as usize;
        loop {
            let mut room = producer.reserve(expected_bytes).await;
            expected_bytes = BATCH_BYTES;
            let step = spawn_blocking(move || {
                let batch = Stage::Split.time(|| reader.next_batch());
                (reader, batch)
            });
            let (returned, batch) = step.await;
            reader = returned;
            let Some(batch) = batch? else {
                return Ok(());
            };
            producer.enlarge(&mut room, batch.bytes()).await;
            let task = Arc::clone(self);
            producer.submit(room, Stage::Tokenize, move || task.work_on(batch));
        }
    }

    fn work_on(&self, batch: InputBatch) -> Result<Mapped<T>> {
        let fraction = batch.fraction;
        match (self.context.work)(&self.part, self.position, batch) {
            Ok(value) => Ok(Mapped { value, fraction }),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// Names the file, and the row as the file counts it.
    fn explain(&self, error: Error) -> Error {
        let Context {
            source, progress, ..
        } = &*self.context;
        let error = match error
            .row_index()
            .map(|_| source.rows_before(&self.part, None, progress))
        {
            Some(Ok(rows)) => error.after_rows(rows),
            Some(Err(failure)) => failure,
            None => error,
        };
        error.in_file(source.url(&self.part))
    }
}
