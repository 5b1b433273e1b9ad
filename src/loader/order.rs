//! What decides which rows each batch of a worker holds.

use serde::{Deserialize, Serialize};

use super::division::{Earlier, Turn};
use crate::error::{Error, Result};
use crate::options::choice;

choice! {
    /// What happens when the rows do not divide evenly among the ranks. Fewer rows than there are ranks
    /// are affected, and every rank gets the same number.
    #[derive(Default)]
    pub enum Remainder for "remainder" {
        /// The epoch's first rows come again.
        #[default]
        Repeat = "repeat",
        /// The epoch's last rows are left out.
        Drop = "drop",
    }
}

/// How many rows are shuffled together. Its kind also tells which release's rules an epoch follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Budget {
    #[serde(rename = "shuffle_bytes")]
    Bytes(u64),
    /// Only a state of version 1 or 2 has this.
    #[serde(rename = "shuffle_row_groups")]
    RowGroups(usize),
}

/// The options that decide which rows each batch holds. A saved state records them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Order {
    pub batch_size: usize,
    pub seed: Option<u64>,
    pub rank: usize,
    pub world_size: usize,
    pub worker: usize,
    pub num_workers: usize,
    pub remainder: Remainder,
    pub drop_last: bool,
    #[serde(flatten)]
    pub budget: Budget,
    pub group_by_length: bool,
}

impl Order {
    pub fn check(&self) -> Result<()> {
        const MOST: usize = 1 << 24;
        let row_groups = match self.budget {
            Budget::Bytes(0) => return Err(Error::usage("the shuffle needs a budget above 0")),
            Budget::Bytes(_) => 1,
            Budget::RowGroups(count) => count,
        };
        let counts = [
            ("batch_size", self.batch_size),
            ("world_size", self.world_size),
            ("num_workers", self.num_workers),
            ("shuffle_row_groups", row_groups),
        ];
        if let Some((name, count)) = counts
            .into_iter()
            .find(|(_, count)| !(1..=MOST).contains(count))
        {
            return Err(Error::usage(format!(
                "{name} must be from 1 to {MOST}, not {count}"
            )));
        }
        match [
            ("rank", self.rank, self.world_size),
            ("worker", self.worker, self.num_workers),
        ]
        .into_iter()
        .find(|(_, index, count)| index >= count)
        {
            Some((name, index, count)) => Err(Error::usage(format!(
                "{name} must be from 0 to {}, not {index}",
                count - 1
            ))),
            None => Ok(()),
        }
    }

    /// Whether it is that of a state of version 1 or 2.
    pub fn is_old(&self) -> bool {
        matches!(self.budget, Budget::RowGroups(_))
    }

    /// A stream is a stretch of the epoch that is cut into batches. A rank has one, whose batches its workers make in
    /// turn. In a state of version 1 or 2, each worker has one.
    pub fn streams_a_rank(&self) -> u64 {
        if self.is_old() {
            self.num_workers as u64
        } else {
            1
        }
    }

    /// The streams of all ranks.
    pub fn streams(&self) -> u64 {
        self.world_size as u64 * self.streams_a_rank()
    }

    /// This worker's stream among them.
    pub fn stream(&self) -> u64 {
        self.rank as u64 * self.streams_a_rank() + self.worker as u64 % self.streams_a_rank()
    }

    /// The order of the first worker of that stream.
    pub fn of_stream(&self, stream: u64) -> Self {
        Self {
            rank: (stream / self.streams_a_rank()) as usize,
            worker: (stream % self.streams_a_rank()) as usize,
            ..*self
        }
    }

    /// This worker's turn among those that share its stream.
    pub fn turn(&self) -> Turn {
        let among = self.num_workers as u64 / self.streams_a_rank();
        Turn {
            own: self.worker as u64 % among,
            among,
        }
    }

    /// This worker's turn among those of its rank.
    pub fn turn_in_rank(&self) -> Turn {
        Turn {
            own: self.worker as u64,
            among: self.num_workers as u64,
        }
    }

    /// The order of the first worker in an earlier division.
    pub fn divided_as(&self, earlier: &Earlier) -> Self {
        Self {
            batch_size: earlier.batch_size,
            world_size: earlier.world_size,
            num_workers: earlier.num_workers,
            rank: 0,
            worker: 0,
            ..*self
        }
    }
}
