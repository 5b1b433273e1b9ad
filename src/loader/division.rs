//! Which rows are left to a stream, after an epoch has been divided again among other ranks.
//!
//! The first division cuts the epoch into streams of rows. Each later one lays what is left of the streams before
//! it end to end, and cuts that line into new streams. So any stream is a few stretches of the first ones.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::order::Order;
use super::schedule::rows_per_stream;

/// A division of the epoch that was given up part of the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Earlier {
    pub world_size: usize,
    pub num_workers: usize,
    pub batch_size: usize,
    /// What each rank had taken by then, since the epoch began, from its workers in turn.
    pub batches: u64,
}

/// Consecutive rows of one stream.
#[derive(Clone, Debug)]
pub(super) struct StreamRows {
    pub stream: u64,
    pub rows: Range<u64>,
}

impl StreamRows {
    fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }
}

/// One of several that make batches in turn.
#[derive(Clone, Copy, Debug)]
pub(super) struct Turn {
    pub own: u64,
    pub among: u64,
}

impl Turn {
    /// How many of the first `batches` fall to it.
    pub fn share_of(self, batches: u64) -> u64 {
        batches / self.among + u64::from(self.own < batches % self.among)
    }

    /// Among all batches, the one that it makes after `made` of its own.
    pub fn next_after(self, made: u64) -> u64 {
        made * self.among + self.own
    }
}

/// The rows at these places of a line of stretches, which starts again after its end.
fn cut(line: &[StreamRows], places: Range<u64>) -> Vec<StreamRows> {
    let total: u64 = line.iter().map(StreamRows::len).sum();
    let mut skip = places.start % total.max(1);
    let mut wanted = places.end - places.start;
    let mut stretches = Vec::new();
    for stretch in line.iter().cycle() {
        if wanted == 0 {
            break;
        }
        let skipped = skip.min(stretch.len());
        let taken = wanted.min(stretch.len() - skipped);
        let start = stretch.rows.start + skipped;
        if taken > 0 {
            stretches.push(StreamRows {
                rows: start..start + taken,
                ..*stretch
            });
        }
        skip -= skipped;
        wanted -= taken;
    }
    stretches
}

/// An epoch's rows, as the present ranks divide them.
pub(super) struct EpochDivision {
    /// The order whose streams the stretches speak of.
    pub first: Order,
    /// The rows of each stream.
    pub share: u64,
    /// What earlier divisions have left. `None` if this is the first.
    line: Option<Vec<StreamRows>>,
}

impl EpochDivision {
    /// `None` if an earlier division has given more batches than it had.
    pub fn new(rows: u64, earlier: &[Earlier], present: &Order) -> Option<Self> {
        let order_of = |index: usize| {
            earlier
                .get(index)
                .map_or(*present, |earlier| present.divided_as(earlier))
        };
        let mut division = Self {
            first: order_of(0),
            share: rows_per_stream(rows, &order_of(0)),
            line: None,
        };
        let mut batches_before = 0;
        for (index, step) in earlier.iter().enumerate() {
            let line =
                division.left_after(step.batches.checked_sub(batches_before)?, &order_of(index))?;
            division.share =
                rows_per_stream(line.iter().map(StreamRows::len).sum(), &order_of(index + 1));
            division.line = Some(line);
            batches_before = step.batches;
        }
        Some(division)
    }

    /// The batches that each rank gets.
    pub fn batches(&self, order: &Order) -> u64 {
        self.share.div_ceil(order.batch_size as u64) * order.streams_a_rank()
    }

    /// The rows of a stream that follow its first `batches`.
    pub fn rest_of(&self, order: &Order, batches: u64) -> Vec<StreamRows> {
        let given = self.share.min(batches * order.batch_size as u64);
        let stream = order.stream();
        match &self.line {
            Some(line) => cut(line, stream * self.share + given..(stream + 1) * self.share),
            None => vec![StreamRows {
                stream,
                rows: given..self.share,
            }],
        }
    }

    fn left_after(&self, batches_a_rank: u64, order: &Order) -> Option<Vec<StreamRows>> {
        if batches_a_rank > self.batches(order) {
            return None;
        }
        let rest = |stream| {
            let turn = Turn {
                own: stream % order.streams_a_rank(),
                among: order.streams_a_rank(),
            };
            self.rest_of(&order.of_stream(stream), turn.share_of(batches_a_rank))
        };
        Some((0..order.streams()).flat_map(rest).collect())
    }
}
