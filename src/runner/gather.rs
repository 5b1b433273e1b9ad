//! Cuts the stream of encoded rows into row groups and shards, by content alone: the cuts are the
//! same for any batching, any thread count, and any shard that a run resumes from.

use std::sync::Arc;

use super::chunk::{Chunk, RowGroup, Tokenized};
use crate::error::Result;
use crate::kernels::batch::Encoded;
use crate::shards::Totals;
use crate::shards::manifest::{Cursor, SkippedRow};
use crate::tokenizer::rows::{Pad, Run, TokenRows};

/// A row group ends at the first of these. Tokens count with their padding.
const GROUP_TOKENS: usize = 1 << 21;
const GROUP_ROWS: usize = 1 << 17;
const GROUP_KEPT_BYTES: usize = 16 << 20;
/// A shard lists this many of its bad rows, and counts them all.
const LISTED_BAD_ROWS: usize = 1000;

/// What a shard knows of its input.
#[derive(Default)]
pub(super) struct ShardInput {
    pub totals: Totals,
    pub skipped_rows: Vec<SkippedRow>,
    pub next: Option<Cursor>,
}

pub(super) enum Cut {
    RowGroup(RowGroup),
    Shard(ShardInput),
}

#[derive(Default)]
struct OpenGroup {
    slices: RowGroup,
    rows: usize,
    tokens: usize,
    kept_bytes: usize,
}

pub(super) struct Gatherer {
    pad: Pad,
    shard_size: u64,
    packer: Option<Packer>,
    group: OpenGroup,
    shard: ShardInput,
    /// Each row counts as at least one.
    shard_tokens: u64,
}

impl Gatherer {
    /// `pack` is the length of packed rows.
    pub fn new(pad: Pad, shard_size: u64, pack: Option<usize>) -> Self {
        let packer = pack.map(|length| Packer {
            length,
            rows: TokenRows::default(),
        });
        Self {
            pad,
            shard_size,
            packer,
            group: OpenGroup::default(),
            shard: ShardInput::default(),
            shard_tokens: 0,
        }
    }

    pub fn push(
        &mut self,
        Tokenized {
            part,
            chunk,
            sources,
        }: Tokenized,
        emit: &mut impl FnMut(Cut) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        for source in sources {
            let rows =
                std::mem::replace(&mut start, source.rows_end as usize)..source.rows_end as usize;
            // A shard ends only when another row follows, so none but a unit's first can be empty.
            if !rows.is_empty()
                && self.shard_tokens > 0
                && self.shard_tokens.max(self.shard.totals.text_bytes) >= self.shard_size
            {
                self.end_shard(
                    Some(Cursor {
                        part,
                        row: source.number,
                    }),
                    emit,
                )?;
            }
            let totals = &mut self.shard.totals;
            totals.input_rows += 1;
            totals.text_bytes += u64::from(source.text_bytes);
            totals.null_rows += u64::from(source.is_null);
            totals.bad_rows += u64::from(source.fault.is_some());
            if let Some(fault) = source
                .fault
                .filter(|_| self.shard.skipped_rows.len() < LISTED_BAD_ROWS)
            {
                self.shard.skipped_rows.push(SkippedRow {
                    input: chunk.input,
                    row: source.number,
                    cause: fault.cause().into(),
                });
            }
            for row in rows {
                let length = chunk.encoded.rows.tokens_of(row).len();
                match &mut self.packer {
                    Some(packer) => {
                        self.shard_tokens += length as u64;
                        packer.push(&chunk.encoded.rows, row, emit)?;
                    }
                    None => self.push_row(
                        &chunk,
                        row,
                        self.pad.padded(length),
                        source.kept_bytes as usize,
                        emit,
                    )?,
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn push_row(
        &mut self,
        chunk: &Arc<Chunk>,
        row: usize,
        tokens: usize,
        kept_bytes: usize,
        emit: &mut impl FnMut(Cut) -> Result<()>,
    ) -> Result<()> {
        let group = &mut self.group;
        match group.slices.last_mut() {
            Some((last, rows)) if Arc::ptr_eq(last, chunk) => rows.end += 1,
            _ => group.slices.push((Arc::clone(chunk), row..row + 1)),
        }
        group.rows += 1;
        group.tokens += tokens;
        group.kept_bytes += kept_bytes;
        self.shard_tokens += tokens.max(1) as u64;
        if group.tokens >= GROUP_TOKENS
            || group.rows >= GROUP_ROWS
            || group.kept_bytes >= GROUP_KEPT_BYTES
        {
            emit(Cut::RowGroup(std::mem::take(group).slices))?;
        }
        Ok(())
    }

    pub fn end_shard(
        &mut self,
        next: Option<Cursor>,
        emit: &mut impl FnMut(Cut) -> Result<()>,
    ) -> Result<()> {
        if let Some(packer) = &mut self.packer {
            packer.flush(emit)?;
        }
        if self.group.rows > 0 {
            emit(Cut::RowGroup(std::mem::take(&mut self.group).slices))?;
        }
        self.shard_tokens = 0;
        emit(Cut::Shard(ShardInput {
            next,
            ..std::mem::take(&mut self.shard)
        }))
    }
}

/// Fills rows of one length from consecutive documents.
struct Packer {
    length: usize,
    /// Full rows, and then the tokens of the row being filled.
    rows: TokenRows,
}

impl Packer {
    fn filled(&self) -> usize {
        self.rows.tokens.len() - self.rows.len() * self.length
    }

    fn push(
        &mut self,
        documents: &TokenRows,
        row: usize,
        emit: &mut impl FnMut(Cut) -> Result<()>,
    ) -> Result<()> {
        let (mut ids, mut starts_document) = (documents.ids_of(row), true);
        for run in documents.runs_of(row) {
            let mut left = run.length as usize;
            while left > 0 {
                let taken = left.min(self.length - self.filled());
                self.rows.tokens.ids.extend_from_slice(&ids[..taken]);
                self.rows.runs.push(Run {
                    length: taken as u32,
                    starts_document: std::mem::take(&mut starts_document),
                    ..*run
                });
                (ids, left) = (&ids[taken..], left - taken);
                if self.filled() == self.length {
                    self.rows.end_row(0, 0, false);
                    if self.rows.tokens.len() >= GROUP_TOKENS || self.rows.len() >= GROUP_ROWS {
                        self.flush(emit)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn flush(&mut self, emit: &mut impl FnMut(Cut) -> Result<()>) -> Result<()> {
        if self.filled() > 0 {
            self.rows.end_row(0, 0, false);
        }
        let (count, rows) = (self.rows.len(), std::mem::take(&mut self.rows));
        if count == 0 {
            return Ok(());
        }
        emit(Cut::RowGroup(vec![(
            Arc::new(Chunk::packed(Encoded {
                rows,
                labels: Vec::new(),
            })),
            0..count,
        )]))
    }
}
