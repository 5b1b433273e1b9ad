//! Runs one unit of a plan. This is the whole pipeline:
//!
//! ```text
//! source ─▶ ordered map (tokenize) ─▶ cutter ─▶ ordered map (pages) ─▶ sink
//! ```

use std::ops::Range;
use std::sync::Arc;

use super::options::JobSettings;
use super::resolved::ResolvedPlan;
use super::row_group;
use super::tokenize::{BatchOrigin, tokenize};
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::stages::Stage;
use crate::pipeline::{Pool, Producer, Progress, ordered_map};
use crate::run::manifest::TokenizerEntry;
use crate::run::plan::{StoredPlan, Unit};
use crate::run::sink::{Destination, Sink, ToWrite};
use crate::run::{StoredShards, UnitFiles, Writer};
use crate::shard::batch::Tokenized;
use crate::shard::cutter::{Cut, Cutter, GROUP_TOKENS};
use crate::shard::entry::{Cursor, Shard};
use crate::source::{InputSet, MappedBatches, Part, Scan, Surveyed};
use crate::storage::runtime;
use crate::storage::{Locator, ReadLog, Stores};
use crate::tokenizer::Tokenizer;

const GROUP_BYTES: usize = GROUP_TOKENS * size_of::<u32>();

/// What the units of one stored plan share. Its methods count units through all of a run's plans, from 0.
pub(super) struct PlanUnits {
    pub plan_id: String,
    list: Vec<Unit>,
    /// How many units and inputs the plans before this one have.
    units_before: usize,
    inputs_before: usize,
    /// The number that its first unit has in the names of shards.
    first_name: usize,
    /// The folder of its receipts and its records of reads.
    records: String,
    is_outdated: bool,
    pub source: Arc<InputSet>,
    pub resolved: ResolvedPlan,
    pub tokenizer_entry: TokenizerEntry,
}

/// Those of a plan's inputs that this process has surveyed already, by their indexes, and the settings that it used.
#[derive(Clone, Copy)]
pub(super) struct OpenedInputs<'a> {
    pub inputs: &'a [Option<&'a Surveyed>],
    pub settings: &'a JobSettings,
}

/// What a unit has yet to write.
struct UnitRest {
    unit: usize,
    /// The parts that are left, of which the first holds `start`.
    parts: Vec<Part>,
    start: Cursor,
    /// The number of the first shard to write, within the unit.
    first_shard: usize,
}

impl PlanUnits {
    pub fn new(
        stored: StoredPlan,
        before: Option<&Self>,
        tokenizer: &Tokenizer,
        stores: &Stores,
        opened: Option<OpenedInputs>,
    ) -> Result<Self> {
        let StoredPlan {
            entry,
            plan,
            is_outdated,
        } = stored;
        let resolved = ResolvedPlan::new(tokenizer.clone(), &plan)?;
        let mut source = InputSet::new(
            plan.inputs,
            plan.part_counts,
            plan.stretch_bytes,
            Locator::new(stores),
            Arc::new(resolved.settings.reading()?),
        );
        let opened = opened.filter(|opened| opened.settings.reads_like(&resolved.settings));
        for (index, input) in opened.iter().flat_map(|opened| opened.inputs).enumerate() {
            if let Some(input) = input {
                source.know(index, input);
            }
        }
        Ok(Self {
            plan_id: plan.id,
            list: plan.units,
            units_before: before.map_or(0, |before| before.numbers().end),
            inputs_before: before.map_or(0, |before| {
                before.inputs_before + before.source.entries.len()
            }),
            first_name: entry.units.start,
            records: entry.records,
            is_outdated,
            source: Arc::new(source),
            resolved,
            tokenizer_entry: plan.tokenizer,
        })
    }

    pub fn numbers(&self) -> Range<usize> {
        self.units_before..self.units_before + self.list.len()
    }

    fn planned(&self, unit: usize) -> Unit {
        self.list[unit - self.units_before]
    }

    /// The index of the unit's first input among those of the whole run.
    pub fn first_input_of(&self, unit: usize) -> usize {
        self.inputs_before + self.planned(unit).input
    }

    pub fn files(&self, writer: &Arc<Writer>, unit: usize) -> UnitFiles {
        UnitFiles {
            writer: Arc::clone(writer),
            plan_id: self.plan_id.clone(),
            records: self.records.clone(),
            unit: self.first_name + (unit - self.units_before),
        }
    }

    /// Writes the unit's shards that are not there yet, and gives them all.
    pub async fn run(
        self: Arc<Self>,
        writer: Arc<Writer>,
        unit: usize,
        pool: Pool,
        progress: Progress,
    ) -> Result<Vec<Shard>> {
        let planned = self.planned(unit);
        let files = self.files(&writer, unit);
        let StoredShards { mut shards, next } =
            progress.unless_cancelled(files.stored_shards()).await?;
        let mut parts = self
            .source
            .parts(planned.input, planned.part)
            .take(planned.parts);
        let done_parts = parts
            .by_ref()
            .take(next.map_or(usize::MAX, |cursor| cursor.part));
        progress.skip(done_parts.filter_map(|part| part.bytes).sum());
        let parts: Vec<Part> = parts.collect();
        let Some(start) = next else {
            return Ok(shards);
        };

        let lost_shard = writer
            .is_mending(files.unit)
            .then(|| files.shard_name(shards.len()));
        let rest = UnitRest {
            unit,
            parts,
            start,
            first_shard: shards.len(),
        };
        let written = self.write(rest, files, pool, &progress).await;
        shards.extend(written.map_err(|error| match lost_shard {
            Some(name) => error.prefixed(&format!(
                "the run's shard {name} is missing, and writing it again has failed"
            )),
            None => error,
        })?);
        Ok(shards)
    }

    async fn write(
        self: Arc<Self>,
        rest: UnitRest,
        files: UnitFiles,
        pool: Pool,
        progress: &Progress,
    ) -> Result<Vec<Shard>> {
        if self.is_outdated {
            let cause = "this release cannot write the shards of so old a run; write it anew with ⟦overwrite=true⟧";
            return Err(Error::new(ErrorKind::Conflict, cause).in_file(files.writer.folder()));
        }
        let UnitRest {
            unit,
            parts,
            start,
            first_shard,
        } = rest;
        let reads = progress.unless_cancelled(files.earlier_reads()).await?;
        let batches = self.tokenized(parts, start, reads.log.clone(), &pool, progress);
        let (row_groups, to_write) = ordered_map(&pool, (pool.width() + 1) * GROUP_BYTES);
        let cutting = runtime::spawn(Arc::clone(&self).cut(unit, batches, start, row_groups, pool));
        let destination = Destination {
            files,
            format: Arc::clone(&self.resolved.format),
            fingerprint: self.resolved.tokenizer.fingerprint().into(),
        };
        let shards = Sink::new(destination, first_shard, reads)
            .write(to_write, progress)
            .await?;
        // The sink also ends when the cutter has failed.
        cutting.await?;
        Ok(shards)
    }

    /// `parts` begin with the one in which `start` lies.
    fn tokenized(
        self: &Arc<Self>,
        parts: Vec<Part>,
        start: Cursor,
        log: ReadLog,
        pool: &Pool,
        progress: &Progress,
    ) -> MappedBatches<Tokenized> {
        let units = Arc::clone(self);
        let watcher = progress.clone();
        let scan = Scan {
            inputs: Arc::clone(&self.source),
            parts,
            log: Some(log.clone()),
            progress: progress.clone(),
        };
        scan.map(pool, move |part, position, batch| {
            let origin = BatchOrigin {
                input: part.input,
                first_input: units.inputs_before,
                part: start.part + position,
                resumed_at: (position == 0 && start != Cursor::default()).then_some(start.row),
                rows_before: &|| units.source.rows_before(part, Some(&log), &watcher),
            };
            tokenize(&units.resolved, batch, &origin)
        })
    }

    async fn cut(
        self: Arc<Self>,
        unit: usize,
        mut batches: MappedBatches<Tokenized>,
        start: Cursor,
        row_groups: Producer<Result<ToWrite>>,
        pool: Pool,
    ) -> Result<()> {
        let threads = self.source.sure_threads(self.planned(unit).input);
        let _stream = pool.start_stream(threads).await;
        let mut cutter = Cutter::new(self.resolved.cutting.clone(), start);
        while let Some(tokenized) = batches.next().await? {
            let cuts = Stage::Cut.time(|| cutter.push(tokenized));
            self.encode(cuts, &row_groups).await;
        }
        self.encode(cutter.finish(), &row_groups).await;
        Ok(())
    }

    async fn encode(self: &Arc<Self>, cuts: Vec<Cut>, row_groups: &Producer<Result<ToWrite>>) {
        for cut in cuts {
            match cut {
                Cut::Shard(end) => row_groups.pass(Default::default(), Ok(ToWrite::End(end))),
                Cut::RowGroup(group) => {
                    // Even a tiny row group keeps whole batches alive, and a slow store must hold the cutter back.
                    let room = row_groups.reserve(group.bytes().max(GROUP_BYTES / 8)).await;
                    let units = Arc::clone(self);
                    row_groups.submit(room, Stage::Pages, move || {
                        row_group::encode(&units.resolved, &units.source.entries, group)
                            .map(ToWrite::RowGroup)
                    });
                }
            }
        }
    }
}
