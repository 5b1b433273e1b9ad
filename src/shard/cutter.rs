//! Cuts the stream of encoded rows into row groups and shards, by content alone: the cuts are the
//! same for any batching, any thread count, and any shard that a run resumes from.
//!
//! It only counts, and copies no token, since it is serial.

use std::ops::Range;
use std::sync::Arc;

use super::batch::{EncodedBatch, InputRow, RowOutcome, RowsAt, Tokenized};
use super::entry::{Cursor, SkippedRow, Totals};
use super::packer::{Packing, TokenSpan};
use crate::tokenizer::rows::Pad;

/// A row group ends at the first of these. Tokens count with their padding.
pub(crate) const GROUP_TOKENS: usize = 1 << 21;
const GROUP_ROWS: usize = 1 << 17;
const GROUP_KEPT_BYTES: usize = 16 << 20;
/// A shard lists this many of its bad rows, and counts them all.
const LISTED_BAD_ROWS: usize = 1000;

/// Consecutive rows of a batch.
pub(crate) struct RowSpan {
    pub batch: Arc<EncodedBatch>,
    pub rows_at: RowsAt,
    pub rows: Range<usize>,
}

/// The content of a row group: whole rows or windows, or else tokens to pack.
#[derive(Default)]
pub(crate) struct RowGroup {
    pub spans: Vec<RowSpan>,
    pub to_pack: Vec<TokenSpan>,
    rows: usize,
    tokens: usize,
    kept_bytes: usize,
}

impl RowGroup {
    /// About how much memory its encoding takes.
    pub fn bytes(&self) -> usize {
        size_of::<u32>() * self.tokens + self.kept_bytes
    }
}

/// What a shard knows of its input.
#[derive(Default)]
pub(crate) struct ShardEnd {
    pub totals: Totals,
    pub skipped_rows: Vec<SkippedRow>,
    pub next: Option<Cursor>,
}

pub(crate) enum Cut {
    RowGroup(RowGroup),
    Shard(ShardEnd),
}

#[derive(Clone)]
pub(crate) struct CuttingRules {
    /// For each text, the padding that counts towards the size of a row.
    pub pads: Vec<Pad>,
    pub shard_size: u64,
    pub packing: Option<Packing>,
}

pub(crate) struct Cutter {
    rules: CuttingRules,
    /// When resuming, how many windows of the first row an earlier shard holds.
    written_windows: usize,
    group: RowGroup,
    shard: ShardEnd,
    /// The tokens of the shard so far. An empty row counts as one, so that a shard of such rows ends too.
    shard_tokens: u64,
    cuts: Vec<Cut>,
}

impl Cutter {
    pub fn new(rules: CuttingRules, start: Cursor) -> Self {
        Self {
            rules,
            written_windows: start.window,
            group: RowGroup::default(),
            shard: ShardEnd::default(),
            shard_tokens: 0,
            cuts: Vec::new(),
        }
    }

    /// Gives the row groups and shards that these rows complete.
    pub fn push(&mut self, Tokenized { part, batch, rows }: Tokenized) -> Vec<Cut> {
        let mut last_number = None;
        for row in rows {
            // A run resumes at a row of the input, so a shard cannot end among the later items of its list.
            let is_row = !matches!(row.outcome, RowOutcome::NoRow { .. });
            let may_resume = is_row && last_number.replace(row.number) != Some(row.number);
            let cursor = Cursor {
                part,
                row: row.number,
                window: std::mem::take(&mut self.written_windows),
            };
            // A shard ends only when another row follows, so none but a unit's first can be empty.
            if may_resume && !row.rows.is_empty() && self.is_shard_full() {
                self.end_shard(Some(cursor));
            }
            if cursor.window == 0 {
                self.count(&row);
            }
            match self.rules.packing {
                Some(packing) if !packing.takes_windows => {
                    self.push_document(&batch, &row, packing)
                }
                _ => self.push_rows(&batch, &row, cursor, may_resume),
            }
        }
        std::mem::take(&mut self.cuts)
    }

    /// Gives the last row group and the last shard.
    pub fn finish(mut self) -> Vec<Cut> {
        self.end_shard(None);
        self.cuts
    }

    fn is_shard_full(&self) -> bool {
        let size = self.shard_tokens.max(self.shard.totals.text_bytes);
        self.shard_tokens > 0 && size >= self.rules.shard_size
    }

    fn count(&mut self, row: &InputRow) {
        let totals = &mut self.shard.totals;
        match &row.outcome {
            RowOutcome::Encoded => {}
            RowOutcome::Null => totals.null_rows += 1,
            RowOutcome::TooShort => totals.too_short_rows += 1,
            RowOutcome::TooLong => totals.too_long_rows += 1,
            RowOutcome::Bad(skipped) => {
                totals.bad_rows += 1;
                if self.shard.skipped_rows.len() < LISTED_BAD_ROWS {
                    self.shard.skipped_rows.push(SkippedRow::clone(skipped));
                }
            }
            &RowOutcome::NoRow {
                blank_lines,
                empty_lists,
                lone_surrogates,
            } => {
                totals.blank_lines += u64::from(blank_lines);
                totals.empty_lists += u64::from(empty_lists);
                totals.lone_surrogates += u64::from(lone_surrogates);
                return;
            }
        }
        totals.input_rows += 1;
        totals.text_bytes += u64::from(row.text_bytes);
    }

    #[inline]
    fn push_rows(
        &mut self,
        batch: &Arc<EncodedBatch>,
        input: &InputRow,
        cursor: Cursor,
        may_resume: bool,
    ) {
        let shard_size = self.rules.shard_size;
        let rows = input.rows.start as usize..input.rows.end as usize;
        let tokens_of =
            |rules: &CuttingRules, row| batch.padded_length(input.rows_at, row, &rules.pads);
        // A row whose windows alone exceed the shard size may go on in the next shard.
        let all_tokens = rows.clone().map(|row| tokens_of(&self.rules, row));
        let may_split =
            may_resume && rows.len() > 1 && all_tokens.sum::<usize>() as u64 > shard_size;
        for window in cursor.window..rows.len() {
            let row = rows.start + window;
            let tokens = tokens_of(&self.rules, row);
            if tokens == 0 && self.rules.packing.is_some() {
                continue;
            }
            if may_split && window > 0 && self.shard_tokens >= shard_size {
                self.end_shard(Some(Cursor { window, ..cursor }));
            }
            let group = &mut self.group;
            match group.spans.last_mut() {
                Some(last) if Arc::ptr_eq(&last.batch, batch) && last.rows_at == input.rows_at => {
                    last.rows.end = row + 1
                }
                _ => group.spans.push(RowSpan {
                    batch: Arc::clone(batch),
                    rows_at: input.rows_at,
                    rows: row..row + 1,
                }),
            }
            group.rows += 1;
            group.tokens += tokens;
            group.kept_bytes += input.kept_bytes as usize;
            self.shard_tokens += tokens.max(1) as u64;
            if group.tokens >= GROUP_TOKENS
                || group.rows >= GROUP_ROWS
                || group.kept_bytes >= GROUP_KEPT_BYTES
            {
                self.end_group();
            }
        }
    }

    fn push_document(&mut self, batch: &Arc<EncodedBatch>, input: &InputRow, packing: Packing) {
        let length = packing.length;
        let group_tokens = GROUP_TOKENS.div_ceil(length).min(GROUP_ROWS) * length;
        let mut tokens = batch
            .first_text
            .rows
            .tokens_in(input.rows.start as usize..input.rows.end as usize);
        self.shard_tokens += tokens.len() as u64;
        while !tokens.is_empty() {
            let group = &mut self.group;
            let mut room = group_tokens - group.tokens;
            if packing.keeps_documents {
                // A document is then cut only where a row would cut it anyway.
                room = room.next_multiple_of(length);
            }
            let end = tokens.end.min(tokens.start + room);
            match group.to_pack.last_mut() {
                Some(last) if Arc::ptr_eq(&last.batch, batch) => last.tokens.end = end,
                _ => group.to_pack.push(TokenSpan {
                    batch: Arc::clone(batch),
                    tokens: tokens.start..end,
                }),
            }
            group.tokens += end - tokens.start;
            tokens.start = end;
            if group.tokens >= group_tokens {
                self.end_group();
            }
        }
    }

    fn end_group(&mut self) {
        if !self.group.spans.is_empty() || !self.group.to_pack.is_empty() {
            self.cuts
                .push(Cut::RowGroup(std::mem::take(&mut self.group)));
        }
    }

    fn end_shard(&mut self, next: Option<Cursor>) {
        self.end_group();
        self.shard.next = next;
        self.shard_tokens = 0;
        self.cuts.push(Cut::Shard(std::mem::take(&mut self.shard)));
    }
}
