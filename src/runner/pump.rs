//! Reads parts on all workers and hands their results over in order, in bounded memory.
//!
//! A part is decoded by one task at a time, but several parts are open at once, and each decoded
//! batch is processed while the next is being decoded.

use std::collections::VecDeque;

use std::sync::mpsc::{Sender, channel};

use super::input::sources::{Part, Sources};
use super::input::{Batch, PartReader};
use super::workers::{Progress, Workers};
use crate::error::{Error, ErrorKind, InFile, Result, contain_panic};
use crate::storage::reader::READ_AHEAD_BYTES;

/// For each busy thread, how many bytes of results may wait for their turn.
const WAITING_BYTES: usize = 12 << 20;
/// Parts on a store are opened ahead, so that their first bytes are on the way, up to these limits.
const PARTS_AHEAD: usize = 16;
const BYTES_AHEAD: u64 = 2 * READ_AHEAD_BYTES;

/// What became of a batch.
pub(crate) struct Processed<T> {
    pub value: T,
    /// The memory that it holds.
    pub bytes: usize,
}

/// With how much of its part it completes. `None` is the end of the part.
type Outcome<T> = Result<Option<(Processed<T>, f64)>>;

enum Event<T> {
    /// The reader of a part is free for its next batch.
    Ready {
        part: usize,
        reader: Box<dyn PartReader>,
    },
    Done {
        part: usize,
        batch: usize,
        outcome: Outcome<T>,
    },
}

struct OpenPart<T> {
    reader: Option<Box<dyn PartReader>>,
    /// A slot for each batch that has been started and not handed over.
    outcomes: VecDeque<Option<Outcome<T>>>,
    handed_over: usize,
    reported_bytes: u64,
}

pub(crate) struct Pump<'a> {
    pub sources: &'a Sources,
    pub workers: &'a Workers,
    pub progress: &'a Progress,
}

impl Pump<'_> {
    /// `process` gets each batch, with its part's position in `parts`, on any worker. `consume`
    /// gets the results in order, on this thread. The error is the first in the input's order.
    pub fn run<T: Send>(
        &self,
        parts: &[Part],
        process: impl Fn(usize, Batch) -> Result<Processed<T>> + Sync,
        consume: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        self.workers
            .as_stream(|| self.pump(parts, process, consume))
    }

    fn pump<T: Send>(
        &self,
        parts: &[Part],
        process: impl Fn(usize, Batch) -> Result<Processed<T>> + Sync,
        mut consume: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let (sender, events) = channel::<Event<T>>();
        let (sender, process) = (&sender, &process);
        std::thread::scope(|threads| {
            self.workers.pool.in_place_scope(|pool| {
                let mut open = VecDeque::<OpenPart<T>>::new();
                let (mut head, mut running, mut waiting_bytes) = (0, 0, 0);
                while head < parts.len() {
                    self.progress.check()?;
                    let width = self.workers.width();
                    while let Some(part) = self.next_to_open(parts, head, open.len(), width) {
                        open.push_back(OpenPart {
                            reader: None,
                            outcomes: VecDeque::new(),
                            handed_over: 0,
                            reported_bytes: 0,
                        });
                        threads.spawn(move || self.open(parts, part, sender));
                    }
                    // Each part being decoded holds a page in memory, so there are no more than can run.
                    let unended = open.iter_mut().enumerate().filter(|(_, state)| {
                        !matches!(state.outcomes.back(), Some(Some(Ok(None))))
                    });
                    for (ahead, state) in unended.take(width) {
                        // The first part never waits for memory, since it is what frees it.
                        let has_room = match ahead {
                            0 => state.outcomes.len() <= width,
                            _ => running < 2 * width && waiting_bytes < (width - 1) * WAITING_BYTES,
                        };
                        if let Some(reader) = state.reader.take_if(|_| has_room) {
                            let (part, batch) =
                                (head + ahead, state.handed_over + state.outcomes.len());
                            state.outcomes.push_back(None);
                            running += 1;
                            pool.spawn(move |_| {
                                self.read(&parts[part], part, batch, reader, process, sender)
                            });
                        }
                    }
                    let first = events
                        .recv()
                        .map_err(|error| Error::new(ErrorKind::Io, error))?;
                    for event in [first].into_iter().chain(events.try_iter()) {
                        match event {
                            Event::Ready { part, reader } => {
                                open[part - head].reader = Some(reader)
                            }
                            Event::Done {
                                part,
                                batch,
                                outcome,
                            } => {
                                let state = &mut open[part - head];
                                waiting_bytes += outcome
                                    .iter()
                                    .flatten()
                                    .map(|(processed, _)| processed.bytes)
                                    .sum::<usize>();
                                match state.outcomes.get_mut(batch - state.handed_over) {
                                    Some(slot) => (*slot, running) = (Some(outcome), running - 1),
                                    None => state.outcomes.push_back(Some(outcome)),
                                }
                            }
                        }
                    }
                    while let Some(state) = open.front_mut()
                        && let Some(outcome) =
                            state.outcomes.pop_front_if(|slot| slot.is_some()).flatten()
                    {
                        let outcome = outcome?;
                        let done_bytes = (parts[head].bytes as f64
                            * outcome.as_ref().map_or(1.0, |(_, fraction)| *fraction))
                            as u64;
                        self.progress
                            .advance(done_bytes.saturating_sub(std::mem::replace(
                                &mut state.reported_bytes,
                                done_bytes,
                            )));
                        state.handed_over += 1;
                        match outcome {
                            Some((processed, _)) => {
                                waiting_bytes -= processed.bytes;
                                consume(processed.value)?;
                            }
                            None => (_, head) = (open.pop_front(), head + 1),
                        }
                    }
                }
                Ok(())
            })
        })
    }

    fn next_to_open(
        &self,
        parts: &[Part],
        head: usize,
        open: usize,
        width: usize,
    ) -> Option<usize> {
        let ahead = if self.sources.url(parts.get(head + open)?).contains("://") {
            PARTS_AHEAD
        } else {
            1
        };
        let fetched: u64 = parts[head..head + open]
            .iter()
            .skip(width)
            .map(|part| part.bytes.min(READ_AHEAD_BYTES))
            .sum();
        (open < width + ahead && fetched < BYTES_AHEAD).then_some(head + open)
    }

    fn open<T>(&self, parts: &[Part], part: usize, sender: &Sender<Event<T>>) {
        // Nobody listens once the job has failed.
        let _ = sender.send(
            match contain_panic(ErrorKind::Data, || self.sources.open(&parts[part])) {
                Ok(reader) => Event::Ready { part, reader },
                Err(error) => Event::Done {
                    part,
                    batch: 0,
                    outcome: Err(error.in_file(self.sources.url(&parts[part]))),
                },
            },
        );
    }

    fn read<T>(
        &self,
        source: &Part,
        part: usize,
        batch: usize,
        mut reader: Box<dyn PartReader>,
        process: &impl Fn(usize, Batch) -> Result<Processed<T>>,
        sender: &Sender<Event<T>>,
    ) {
        let outcome = contain_panic(ErrorKind::Data, || {
            let Some(parse) = reader.next()? else {
                return Ok(None);
            };
            let _ = sender.send(Event::Ready { part, reader });
            let batch = parse()?;
            let fraction = batch.fraction;
            Ok(Some((process(part, batch)?, fraction)))
        });
        let _ = sender.send(Event::Done {
            part,
            batch,
            outcome: outcome.in_file(self.sources.url(source)),
        });
    }
}
