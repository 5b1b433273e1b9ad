//! Reads a format in which one thread finds the rows, and any thread can then turn them into columns.

use super::ahead::DecodeAhead;
use super::batch::{BATCH_BYTES, BATCH_ROWS, InputBatch};
use super::reader::{Decoders, PartReader, ReadCount};
use crate::error::{Error, Result};
use std::sync::Arc;

/// A row as its format holds it, such as the lines of a sentence.
pub(super) trait RawRow: Send + 'static {
    /// About how much memory its values take.
    fn bytes(&self) -> usize;
}

/// Turns raw rows into the wanted columns.
pub(super) trait RowParser: Send + Sync + 'static {
    type Row: RawRow;

    /// Rows count from 0, readable or not. A raw row that gives neither kind has no number.
    fn parse(&self, rows: &[Self::Row]) -> Result<InputBatch>;
}

/// Rows that were taken together.
struct TakenRows<R> {
    rows: Vec<R>,
    bytes: usize,
    /// What came in place of the next row.
    fault: Option<Error>,
}

impl<R: RawRow> TakenRows<R> {
    fn take(
        rows: &mut impl Iterator<Item = Result<R>>,
        most_bytes: usize,
        most_rows: usize,
    ) -> Self {
        let mut group = Self {
            rows: Vec::new(),
            bytes: 0,
            fault: None,
        };
        while group.bytes < most_bytes && group.rows.len() < most_rows && group.fault.is_none() {
            match rows.next() {
                Some(Ok(row)) => {
                    group.bytes += row.bytes();
                    group.rows.push(row);
                }
                Some(Err(fault)) => group.fault = Some(fault),
                None => break,
            }
        }
        group
    }
}

/// The next rows, to about `bytes`. A fault after some rows is left for the job, which can name its row.
pub(super) fn sample_rows<R: RawRow>(
    rows: &mut impl Iterator<Item = Result<R>>,
    bytes: usize,
) -> Result<Vec<R>> {
    let group = TakenRows::take(rows, bytes, usize::MAX);
    match group.fault {
        Some(fault) if group.rows.is_empty() => Err(fault),
        _ => Ok(group.rows),
    }
}

/// Has the pool parse the rows in batches, and numbers them in order.
pub(super) fn read_rows<P: RowParser>(
    rows: impl Iterator<Item = Result<P::Row>> + Send + 'static,
    parser: &Arc<P>,
    decoders: Decoders,
    read_count: ReadCount,
) -> Box<dyn PartReader> {
    Box::new(RawRowReader {
        rows: rows.fuse(),
        parser: Arc::clone(parser),
        ahead: DecodeAhead::new(decoders),
        next_row: 0,
        read_count,
    })
}

struct RawRowReader<I, P> {
    rows: I,
    parser: Arc<P>,
    ahead: DecodeAhead<InputBatch>,
    next_row: u64,
    read_count: ReadCount,
}

impl<I: Iterator<Item = Result<P::Row>>, P: RowParser> RawRowReader<I, P> {
    fn parse_ahead(&mut self) {
        while self.ahead.has_room() {
            let TakenRows { rows, bytes, fault } =
                TakenRows::take(&mut self.rows, BATCH_BYTES, BATCH_ROWS);
            if rows.is_empty() && fault.is_none() {
                return;
            }
            let parser = Arc::clone(&self.parser);
            self.ahead.start(bytes, (), move || parser.parse(&rows));
            if let Some(fault) = fault {
                self.ahead.fail((), fault);
            }
        }
    }
}

impl<I: Iterator<Item = Result<P::Row>> + Send, P: RowParser> PartReader for RawRowReader<I, P> {
    fn next_batch(&mut self) -> Result<Option<InputBatch>> {
        self.parse_ahead();
        let first_row = self.next_row;
        let taken = self.ahead.take().map_err(|fault| fault.at_row(first_row))?;
        Ok(taken.map(|(batch, ())| {
            self.next_row += (batch.places.len() + batch.unreadable.len()) as u64;
            InputBatch {
                first_row,
                fraction: self.read_count.fraction(),
                ..batch
            }
        }))
    }
}
