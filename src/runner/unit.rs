//! Runs one unit of a plan. This is the whole pipeline:
//!
//! ```text
//! source ─▶ ordered map (tokenize) ─▶ cutter ─▶ ordered map (pages) ─▶ sink
//! ```

use std::ops::Range;
use std::sync::Arc;

use super::blueprint::Blueprint;
use super::plan_file::{Position, StoredPlan, Unit};
use super::request::Request;
use super::row_group;
use super::tokenize::{BatchOrigin, tokenize};
use crate::error::Result;
use crate::pipeline::{Pool, Producer, Progress, ordered_map};
use crate::runtime;
use crate::shards::chunk::Tokenized;
use crate::shards::cutter::{Cut, Cutter, GROUP_TOKENS};
use crate::shards::folder::{plan_name, reads_name};
use crate::shards::manifest::{Cursor, FormatVersion, Shard, TokenizerEntry};
use crate::shards::output::{Output, StoredShards};
use crate::shards::reads::UnitReads;
use crate::shards::sink::{Destination, Sink, ToWrite};
use crate::source::{MappedBatches, Part, Source};
use crate::stages::Stage;
use crate::storage::{Listing, Location, Locator, ReadLog, Stores};
use crate::tokenizer::Tokenizer;

const GROUP_BYTES: usize = GROUP_TOKENS * size_of::<u32>();

/// What all the plans of a run share.
pub(super) struct Site {
    pub folder: Location,
    /// The folder's when it was claimed, if this process claimed it.
    pub listing: Option<Arc<Listing>>,
    pub tokenizer: Tokenizer,
    pub stores: Stores,
}

/// What the units of one stored plan share. They go by their numbers in the run.
pub(super) struct Units {
    list: Vec<Unit>,
    position: Position,
    pub source: Arc<Source>,
    pub blueprint: Blueprint,
    pub output: Arc<Output>,
    pub tokenizer_entry: TokenizerEntry,
}

impl Units {
    /// A `request` has the inputs that this process has opened already.
    pub fn new(stored: StoredPlan, site: &Site, request: Option<&Request>) -> Result<Self> {
        let StoredPlan {
            plan,
            version,
            position,
            seal,
        } = stored;
        let blueprint = Blueprint::new(site.tokenizer.clone(), &plan, version)?;
        let reading = blueprint
            .settings
            .reading()?
            .with_first_rules(version == FormatVersion::First);
        let locator = Locator::new(&site.stores);
        let mut source = Source::new(
            plan.inputs,
            plan.part_counts,
            plan.stretch_bytes,
            locator,
            Arc::new(reading),
        );
        for index in 0..source.entries.len() {
            if let Some(surveyed) = request.and_then(|request| {
                request.input_of(&plan.id, &blueprint.settings, &source.entries[index])
            }) {
                source.know(index, surveyed);
            }
        }
        let output = Output {
            folder: site.folder.clone(),
            plan_id: plan.id,
            plan_name: plan_name(position.number),
            version,
            seal,
            listing: site.listing.clone(),
        };
        Ok(Self {
            list: plan.units,
            position,
            source: Arc::new(source),
            blueprint,
            output: Arc::new(output),
            tokenizer_entry: plan.tokenizer,
        })
    }

    pub fn numbers(&self) -> Range<usize> {
        self.position.first_unit..self.position.first_unit + self.list.len()
    }

    fn planned(&self, unit: usize) -> Unit {
        self.list[unit - self.position.first_unit]
    }

    /// Among the inputs of the whole run.
    pub fn first_input_of(&self, unit: usize) -> usize {
        self.position.first_input + self.planned(unit).input
    }

    /// Writes the unit's shards that are not there yet, and gives them all.
    pub async fn run(
        self: Arc<Self>,
        unit: usize,
        pool: Pool,
        progress: Progress,
    ) -> Result<Vec<Shard>> {
        let planned = self.planned(unit);
        let StoredShards { mut shards, next } = progress
            .unless_cancelled(self.output.stored_shards(unit))
            .await?;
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

        let reads = progress.unless_cancelled(self.earlier_reads(unit)).await?;
        let log = reads.as_ref().map(|reads| reads.log.clone());
        let batches = self.tokenized(parts, start, log, &pool, &progress);
        let (row_groups, to_write) = ordered_map(&pool, (pool.width() + 1) * GROUP_BYTES);
        let cutting = runtime::spawn(Arc::clone(&self).cut(unit, batches, start, row_groups, pool));
        let sink = Sink::new(self.destination(unit), shards.len(), reads);
        shards.extend(sink.write(to_write, &progress).await?);
        // The sink also ends when the cutter has failed.
        cutting.await?;
        Ok(shards)
    }

    async fn earlier_reads(&self, unit: usize) -> Result<Option<UnitReads>> {
        let output = &self.output;
        if output.version == FormatVersion::First {
            return Ok(None);
        }
        if output.stat(&reads_name(unit)).await?.is_none() {
            return Ok(Some(UnitReads::default()));
        }
        UnitReads::load(&output.folder, unit, &output.plan_id)
            .await
            .map(Some)
    }

    fn destination(&self, unit: usize) -> Destination {
        Destination {
            output: Arc::clone(&self.output),
            format: Arc::clone(&self.blueprint.format),
            fingerprint: self.blueprint.tokenizer.fingerprint().into(),
            unit,
        }
    }

    /// `parts` begin with the one in which `start` lies.
    fn tokenized(
        self: &Arc<Self>,
        parts: Vec<Part>,
        start: Cursor,
        log: Option<ReadLog>,
        pool: &Pool,
        progress: &Progress,
    ) -> MappedBatches<Tokenized> {
        let units = Arc::clone(self);
        let watcher = progress.clone();
        let source = Arc::clone(&self.source);
        MappedBatches::new(
            source,
            parts,
            log.clone(),
            pool,
            progress,
            move |part, position, batch| {
                let origin = BatchOrigin {
                    input: part.input,
                    first_input: units.position.first_input,
                    part: start.part + position,
                    resumed_at: (position == 0 && start != Cursor::default()).then_some(start.row),
                    rows_before: &|| units.source.rows_before(part, log.as_ref(), &watcher),
                };
                tokenize(&units.blueprint, batch, &origin)
            },
        )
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
        let mut cutter = Cutter::new(self.blueprint.cutting, start);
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
                    // Even a tiny row group holds its chunks, and a slow store must hold the cutter back.
                    let room = row_groups.reserve(group.bytes().max(GROUP_BYTES / 8)).await;
                    let units = Arc::clone(self);
                    row_groups.submit(room, Stage::Pages, move || {
                        row_group::encode(&units.blueprint, &units.source.entries, group)
                            .map(ToWrite::RowGroup)
                    });
                }
            }
        }
    }
}
