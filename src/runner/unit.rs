//! Runs one unit of a plan. This is the whole pipeline:
//!
//! ```text
//! source ─▶ ordered map (tokenize) ─▶ cutter ─▶ ordered map (pages) ─▶ sink
//! ```

use std::sync::Arc;

use super::blueprint::Blueprint;
use super::plan_file::Unit;
use super::row_group;
use super::tokenize::{BatchOrigin, tokenize};
use crate::error::{Error, Result};
use crate::pipeline::{Pool, Producer, Progress, ordered_map};
use crate::runtime;
use crate::shards::chunk::Tokenized;
use crate::shards::cutter::{Cut, Cutter, GROUP_TOKENS};
use crate::shards::folder::reads_name;
use crate::shards::manifest::{Cursor, FormatVersion, Shard};
use crate::shards::output::{Output, StoredShards};
use crate::shards::reads::UnitReads;
use crate::shards::sink::{Destination, Sink, ToWrite};
use crate::source::{MappedBatches, Part, Source};
use crate::stages::Stage;
use crate::storage::ReadLog;

const GROUP_BYTES: usize = GROUP_TOKENS * size_of::<u32>();

/// What the units of a plan share.
pub(super) struct Units {
    pub list: Vec<Unit>,
    pub source: Arc<Source>,
    pub blueprint: Blueprint,
    pub output: Arc<Output>,
}

impl Units {
    /// Writes the unit's shards that are not there yet, and gives them all.
    pub async fn run(
        self: Arc<Self>,
        unit: usize,
        pool: Pool,
        progress: Progress,
    ) -> Result<Vec<Shard>> {
        let Some(planned) = self.list.get(unit) else {
            let units = self.list.len();
            return Err(Error::usage(format!(
                "there is no unit {unit} in a plan of {units}"
            )));
        };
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
        progress.advance(done_parts.map(|part| part.bytes).sum());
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
                    part: start.part + position,
                    first_row: if position == 0 { start.row } else { 0 },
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
        let threads = self.source.sure_threads(self.list[unit].input);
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
