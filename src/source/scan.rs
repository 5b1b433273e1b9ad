//! The one way to read rows. Jobs, the label survey, `train`, `compare` and SQL differ only in what they do with
//! each batch.
//!
//! Each open part has a task that reads it, and an ordered map of its own. The maps are read one after
//! the other, so later parts are fetched and decoded while the first is taken.

use std::collections::VecDeque;
use std::iter::{Enumerate, Peekable};
use std::sync::Arc;

use super::batch::{BATCH_BYTES, InputBatch};
use super::files::{InputSet, Part};
use super::reader::{Decoders, PartReader};
use super::reading::Reading;
use super::texts::check_lists;
use crate::error::{Error, Result};
use crate::pipeline::stages::Stage;
use crate::pipeline::{Consumer, Pool, Producer, Progress, ordered_map};
use crate::storage::ReadLog;
use crate::storage::runtime::{self, Task, spawn_blocking};

/// Beyond one part a thread, small parts are opened ahead up to these limits, to hide a store's delay.
const PARTS_AHEAD: usize = 16;
const BYTES_AHEAD: u64 = 16 << 20;
/// Local disk has little delay to hide, and each byte ahead is fresh memory, which is slow.
const LOCAL_BYTES_AHEAD: u64 = 1 << 20;
/// About the most that one part fetches before its turn.
const FETCHED_BYTES: u64 = 8 << 20;
/// A part's first batch may hold on to a whole dictionary page. Counting that keeps a few threads from
/// decoding many parts ahead, into memory that is fresh and so slow.
const FIRST_BATCH_BYTES: u64 = 8 * BATCH_BYTES as u64;

/// Gets a part, its position among the parts, and one of its batches.
type Work<T> = dyn Fn(&Part, usize, InputBatch) -> Result<T> + Send + Sync;

struct Mapped<T> {
    value: T,
    /// The share of its part that has been read up to and including this batch.
    fraction: f64,
    batch_bytes: u64,
}

/// Parts of some inputs, to be read in order.
pub(crate) struct Scan {
    pub inputs: Arc<InputSet>,
    pub parts: Vec<Part>,
    /// Records which bytes of the files are read.
    pub log: Option<ReadLog>,
    /// Advances as batches are taken.
    pub progress: Progress,
}

impl Scan {
    /// A scan of every part, which nothing records or watches.
    pub(super) fn of_all(inputs: Arc<InputSet>) -> Self {
        Self {
            parts: inputs.parts(0, 0).collect(),
            inputs,
            log: None,
            progress: Progress::new(),
        }
    }

    /// Has the pool decode each batch and give it to `work`. Reading starts when the first result is asked for.
    pub fn map<T>(
        self,
        pool: &Pool,
        work: impl Fn(&Part, usize, InputBatch) -> Result<T> + Send + Sync + 'static,
    ) -> MappedBatches<T> {
        MappedBatches {
            context: Arc::new(ScanContext {
                inputs: self.inputs,
                log: self.log,
                progress: self.progress,
                work: Box::new(work),
            }),
            pool: pool.clone(),
            unopened: self.parts.into_iter().enumerate().peekable(),
            open: VecDeque::new(),
        }
    }
}

/// What the tasks of all parts share.
struct ScanContext<T> {
    inputs: Arc<InputSet>,
    log: Option<ReadLog>,
    progress: Progress,
    work: Box<Work<T>>,
}

struct OpenPart<T> {
    task: Task<()>,
    results: Consumer<Result<Mapped<T>>>,
    decoders: Decoders,
    /// `None` for a stream.
    bytes: Option<u64>,
    reported_bytes: u64,
}

impl<T> OpenPart<T> {
    /// The bytes of the part that a result newly completes. `None` stands for the part's end, which completes the rest.
    fn advance(&mut self, mapped: Option<&Mapped<T>>) -> u64 {
        let Some(bytes) = self.bytes else {
            return mapped.map_or(0, |mapped| mapped.batch_bytes);
        };
        let fraction = mapped.map_or(1.0, |mapped| mapped.fraction);
        let newly_done = ((bytes as f64 * fraction) as u64).saturating_sub(self.reported_bytes);
        self.reported_bytes += newly_done;
        newly_done
    }
}

/// What became of each batch, in the order of the input. The error is the first in that order.
pub(crate) struct MappedBatches<T> {
    context: Arc<ScanContext<T>>,
    pool: Pool,
    unopened: Peekable<Enumerate<std::vec::IntoIter<Part>>>,
    open: VecDeque<OpenPart<T>>,
}

impl<T: Send + 'static> MappedBatches<T> {
    pub async fn next(&mut self) -> Result<Option<T>> {
        loop {
            self.open_ahead();
            let Some(first) = self.open.front_mut() else {
                return Ok(None);
            };
            first.decoders.widen();
            let mapped = first.results.next().await.transpose()?;
            self.context
                .progress
                .advance(first.advance(mapped.as_ref()));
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
                .map(|part| part.bytes.unwrap_or(0).min(FETCHED_BYTES))
                .sum();
            let may_open = |(_, part): &(usize, Part)| {
                let is_local = self.context.inputs.is_local(part.input);
                let most_bytes = if is_local {
                    LOCAL_BYTES_AHEAD
                } else {
                    BYTES_AHEAD
                };
                self.open.len() < width + PARTS_AHEAD && fetched < most_bytes
            };
            let Some((position, part)) = self.unopened.next_if(may_open) else {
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

/// Lists are spread at once, so that the batch takes room for all that its rows repeat.
fn next_rows(reader: &mut dyn PartReader, reading: &Reading) -> Result<Option<InputBatch>> {
    let Some(mut batch) = reader.next_batch()? else {
        return Ok(None);
    };
    reading.spread_lists(&mut batch)?;
    Ok(Some(batch))
}

struct PartTask<T> {
    context: Arc<ScanContext<T>>,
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
            spawn_blocking(move || task.context.inputs.read(&task.part, log, decoders)).await?;
        let mut expected_bytes = self.part.bytes.unwrap_or(0).min(FIRST_BATCH_BYTES) as usize;
        loop {
            let mut room = producer.reserve(expected_bytes).await;
            expected_bytes = BATCH_BYTES;
            let reading = Arc::clone(&self.context.inputs.reading);
            let step = spawn_blocking(move || {
                let batch = Stage::Split.time(|| next_rows(&mut *reader, &reading));
                (reader, batch)
            });
            let (returned, batch) = step.await;
            reader = returned;
            let Some(batch) = batch? else {
                return Ok(());
            };
            let bytes = batch.bytes();
            producer.enlarge(&mut room, bytes).await;
            let task = Arc::clone(self);
            producer.submit(room, Stage::Tokenize, move || {
                task.work_on(batch, bytes as u64)
            });
        }
    }

    fn work_on(&self, mut batch: InputBatch, batch_bytes: u64) -> Result<Mapped<T>> {
        let fraction = batch.fraction;
        let reading = &self.context.inputs.reading;
        let joined = reading.join_columns(&mut batch);
        let checked = joined.and_then(|()| check_lists(&batch, reading));
        match checked.and_then(|()| (self.context.work)(&self.part, self.position, batch)) {
            Ok(value) => Ok(Mapped {
                value,
                fraction,
                batch_bytes,
            }),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// Names the file, and the row as the file counts it.
    fn explain(&self, error: Error) -> Error {
        let ScanContext {
            inputs, progress, ..
        } = &*self.context;
        let error = match error
            .row_index()
            .map(|_| inputs.rows_before(&self.part, None, progress))
        {
            Some(Ok(rows)) => error.after_rows(rows),
            Some(Err(failure)) => failure,
            None => error,
        };
        error.in_file(inputs.url(&self.part))
    }
}
