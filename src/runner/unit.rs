//! Runs one unit of a plan: finds the shards that are done, and writes the rest.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{Scope, ScopedJoinHandle};

use super::gather::{Cut, Gatherer, ShardInput};
use super::input::sources::Part;
use super::plan::Plan;
use super::pump::Pump;
use super::workers::{Progress, Workers};
use crate::error::{Error, ErrorKind, InFile, Result, contain_panic};
use crate::shards::Totals;
use crate::shards::folder::{STAGING, measure_shard, put, receipt_name, shard_name};
use crate::shards::manifest::{Cursor, FORMAT_VERSION, Histogram, Shard, ShardNote, seal, unseal};
use crate::shards::writer::{EncodedRowGroup, ShardWriter};
use crate::storage::threads::{both, joined};
use crate::storage::{Commit, Stat, Upload};

impl Plan {
    /// Writes the shards of one unit that are not there yet, and gives the unit's totals.
    ///
    /// Any process may run any unit, at any time and as often as it likes: the bytes are the same.
    pub fn run_unit(&self, unit: usize, workers: &Workers, progress: &Progress) -> Result<Totals> {
        let planned = self.units.get(unit).ok_or_else(|| {
            Error::usage(format!(
                "there is no unit {unit} in a plan of {}",
                self.units.len()
            ))
        })?;
        progress.check()?;
        let parts: Vec<_> = self
            .sources
            .parts(planned.input, planned.part)
            .take(planned.parts)
            .collect();
        let (mut shards, next) = self.stored_shards(unit, &|name| self.stat(name))?;
        let reused = shards.len();
        let first_part = next.map_or(parts.len(), |cursor| cursor.part.min(parts.len()));
        progress.advance(parts[..first_part].iter().map(|part| part.bytes).sum());

        if let Some(start) = next {
            shards.extend(self.write_shards(unit, reused, &parts, start, workers, progress)?);
        }
        let totals = sum(&shards);
        self.record(unit, shards);
        Ok(totals)
    }

    /// Writes the unit's shards from piece `first_piece`, which starts at `start`, to the last.
    fn write_shards(
        &self,
        unit: usize,
        first_piece: usize,
        parts: &[Part],
        start: Cursor,
        workers: &Workers,
        progress: &Progress,
    ) -> Result<Vec<Shard>> {
        let pack = self.settings.pack.then_some(self.shape.layout.context_size);
        let mut gatherer = Gatherer::new(self.shape.pad, self.settings.shard_size, pack);
        let parts = parts.get(start.part..).unwrap_or_default();
        let process = |at: usize, batch| {
            self.tokenize(
                start.part + at,
                parts[at].input,
                batch,
                if at == 0 { start.row } else { 0 },
            )
        };
        std::thread::scope(|threads| {
            // A thread of its own, so that a slow write never keeps the workers from their next batch.
            let (queue, queued) = sync_channel(workers.width().div_ceil(2));
            let output = Output {
                plan: self,
                unit,
                threads,
                open: None,
                committing: None,
                next_piece: first_piece,
                shards: Vec::new(),
            };
            let writer = threads.spawn(move || output.write(queued));
            let produced = workers.pool.in_place_scope(|pool| {
                let mut emit = |cut| {
                    progress.check()?;
                    let next = match cut {
                        Cut::Shard(input) => Queued::End(input),
                        Cut::RowGroup(group) => {
                            let (sender, receiver) = sync_channel(1);
                            pool.spawn(move |_| {
                                drop(sender.send(contain_panic(ErrorKind::Data, || {
                                    self.encode_row_group(&group)
                                })))
                            });
                            Queued::RowGroup(receiver)
                        }
                    };
                    queue.send(next).map_err(writer_stopped)
                };
                Pump {
                    sources: &self.sources,
                    workers,
                    progress,
                }
                .run(parts, process, |tokenized| {
                    gatherer.push(tokenized, &mut emit)
                })?;
                gatherer.end_shard(None, &mut emit)
            });
            drop(queue);
            // If the writer failed, that is why producing did.
            joined(writer.join()).and_then(|shards| produced.map(|()| shards))
        })
    }

    /// The unit's first shards, as far as they exist, and where the next must start if one is missing.
    pub(super) fn stored_shards(
        &self,
        unit: usize,
        stat: &dyn Fn(&str) -> Result<Option<Stat>>,
    ) -> Result<(Vec<Shard>, Option<Cursor>)> {
        let (mut shards, mut next) = (Vec::new(), Some(Cursor::default()));
        while next.is_some() {
            let name = shard_name(unit, shards.len());
            let Some(stat) = stat(&name)? else { break };
            let shard = self.stored_shard(&name, &stat)?;
            next = shard.note.next;
            shards.push(shard);
        }
        Ok((shards, next))
    }

    /// Trusts a shard's receipt. One without, whose run died just after the commit, is read again.
    fn stored_shard(&self, name: &str, stat: &Stat) -> Result<Shard> {
        let file = self.folder.join(name);
        let receipt = self
            .folder
            .join(&receipt_name(name))
            .read_if_present(None)?
            .and_then(|bytes| unseal::<Shard>(&bytes).ok());
        let (shard, has_receipt) =
            match receipt.filter(|shard| shard.note.plan_id == self.id && shard.name == name) {
                Some(shard) => (shard, true),
                None => (measure_shard(&file, stat)?, false),
            };
        if shard.bytes != stat.size || shard.note.plan_id != self.id {
            return Err(Error::new(
                ErrorKind::Conflict,
                "this is not the shard that the job wrote; delete it and run the job again",
            )
            .in_file(file));
        }
        if !has_receipt {
            self.write_receipt(&shard)?;
        }
        Ok(shard)
    }

    fn write_receipt(&self, shard: &Shard) -> Result<()> {
        put(
            &self.folder,
            &receipt_name(&shard.name),
            &seal(shard)?,
            Commit::Disposable,
        )
        .map(drop)
    }

    fn commit(&self, shard: Shard, mut upload: Option<Box<dyn Upload>>) -> Result<Shard> {
        let file = self.folder.join(&shard.name);
        both(
            || self.check_still_ours(),
            || {
                upload
                    .iter_mut()
                    .try_for_each(|upload| upload.flush())
                    .in_file(&file)
            },
        )?;
        if upload
            .map_or(Ok(false), |upload| upload.commit())
            .in_file(&file)?
        {
            return self.write_receipt(&shard).map(|()| shard);
        }
        let stat = file.stat()?.ok_or_else(|| {
            Error::new(
                ErrorKind::Io,
                "another run is writing this shard; run the job again",
            )
            .in_file(&file)
        })?;
        self.stored_shard(&shard.name, &stat)
    }
}

pub(super) fn sum(shards: &[Shard]) -> Totals {
    let mut totals = Totals::default();
    shards.iter().for_each(|shard| totals += shard.note.totals);
    totals
}

fn writer_stopped(_: impl std::error::Error) -> Error {
    Error::new(ErrorKind::Io, "writing stopped unexpectedly")
}

enum Queued {
    RowGroup(Receiver<Result<(EncodedRowGroup, Totals, Histogram)>>),
    End(ShardInput),
}

struct OpenShard {
    name: String,
    writer: ShardWriter,
    totals: Totals,
    histogram: Histogram,
}

/// Writes row groups in order as workers finish them. A shard is committed while the next is written.
struct Output<'scope, 'a> {
    plan: &'a Plan,
    unit: usize,
    threads: &'scope Scope<'scope, 'a>,

    open: Option<OpenShard>,
    committing: Option<ScopedJoinHandle<'scope, Result<Shard>>>,
    next_piece: usize,
    shards: Vec<Shard>,
}

impl Output<'_, '_> {
    /// Gives the shards that were ended. One that was not is dropped, and leaves nothing behind.
    fn write(mut self, queue: Receiver<Queued>) -> Result<Vec<Shard>> {
        for queued in queue {
            match queued {
                Queued::End(input) => self.end_shard(input)?,
                Queued::RowGroup(receiver) => {
                    let (group, totals, histogram) = receiver.recv().map_err(writer_stopped)??;
                    let mut shard = self.take_open()?;
                    shard
                        .writer
                        .append(group)
                        .in_file(self.plan.folder.join(&shard.name))?;
                    shard.totals += totals;
                    shard.histogram.merge(&histogram);
                    self.open = Some(shard);
                }
            }
        }
        self.await_commit().map(|()| self.shards)
    }

    fn take_open(&mut self) -> Result<OpenShard> {
        if let Some(open) = self.open.take() {
            return Ok(open);
        }
        let (plan, name) = (self.plan, shard_name(self.unit, self.next_piece));
        self.next_piece += 1;
        // A shard that survives beyond a missing one is left as it is.
        let upload = plan.stat(&name)?.is_none().then(|| {
            plan.folder
                .join(&name)
                .upload(&plan.folder.join(STAGING), Commit::IfAbsent)
        });
        let writer = ShardWriter::new(&plan.format, upload.transpose()?)?;
        Ok(OpenShard {
            name,
            writer,
            totals: Totals::default(),
            histogram: Histogram::default(),
        })
    }

    fn end_shard(
        &mut self,
        ShardInput {
            totals: input_totals,
            skipped_rows,
            next,
        }: ShardInput,
    ) -> Result<()> {
        let (
            plan,
            OpenShard {
                name,
                writer,
                mut totals,
                histogram,
            },
        ) = (self.plan, self.take_open()?);
        totals += input_totals;
        let note = ShardNote {
            format_version: FORMAT_VERSION,
            plan_id: plan.id.clone(),
            totals,
            length_histogram: histogram,
            skipped_rows,
            next,
        };
        let file = plan.folder.join(&name);
        let (shard, upload) = writer.finish(name, note).in_file(file)?;
        self.await_commit()?;
        self.committing = Some(self.threads.spawn(move || plan.commit(shard, upload)));
        Ok(())
    }

    fn await_commit(&mut self) -> Result<()> {
        self.shards.extend(
            self.committing
                .take()
                .map(|commit| joined(commit.join()))
                .transpose()?,
        );
        Ok(())
    }
}
