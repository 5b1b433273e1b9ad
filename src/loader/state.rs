//! A place in an epoch, small enough to save with each checkpoint.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dataset::Dataset;
use super::division::{Earlier, batches_of_worker};
use super::options::Order;
use crate::error::{Error, ErrorKind, Result};

/// A state takes the lowest version that can hold it, so that an earlier release still reads what it could write.
const FIRST_VERSION: u64 = 1;
/// It added several sources, and earlier divisions.
const SECOND_VERSION: u64 = 2;
/// Past this, a state is not one that a loader wrote, and working it out could take hours.
const MOST_EARLIER_WORKERS: u64 = 1 << 22;

/// Where a loader stands. [`Loader::resume`](super::Loader::resume) goes on from it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoaderState {
    format_version: u64,
    /// The data set's fingerprint.
    pub(super) data: String,
    pub(super) epoch: u64,
    pub(super) batches: u64,
    #[serde(flatten)]
    order: Order,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) earlier: Vec<Earlier>,
}

impl LoaderState {
    pub(super) fn new(data: &str, order: Order, epoch: u64) -> Self {
        Self {
            format_version: if Dataset::is_compound(data) {
                SECOND_VERSION
            } else {
                FIRST_VERSION
            },
            data: data.into(),
            epoch,
            batches: 0,
            order,
            earlier: Vec::new(),
        }
    }

    /// The same place, on another rank.
    pub(super) fn with_order(&self, order: Order) -> Self {
        Self {
            order,
            ..self.clone()
        }
    }

    /// The batches that were given before the epoch was last divided again.
    pub(super) fn earlier_batches(&self) -> u64 {
        self.earlier.last().map_or(0, |last| last.batches)
    }

    /// The place of a worker of `order`, once each rank of this state's order has taken `batches`.
    pub(super) fn redistributed(&self, batches: u64, order: Order) -> Result<Self> {
        let ended = Earlier {
            world_size: self.order.world_size,
            num_workers: self.order.num_workers,
            batch_size: self.order.batch_size,
            batches,
        };
        let alike = order.divided_as(&ended);
        self.check_order(Order {
            worker: self.order.worker,
            ..alike
        })?;
        let given = batches
            .checked_sub(self.earlier_batches())
            .ok_or_else(damaged_divisions)?;
        let mut state = self.with_order(order);
        if given == 0 || alike == order.of_stream(0) {
            state.batches = self.earlier_batches() + batches_of_worker(given, &order);
        } else {
            state.format_version = SECOND_VERSION;
            state.batches = batches;
            state.earlier.push(ended);
        }
        Ok(state)
    }

    /// The epoch.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// How many of its batches have been given.
    pub fn batches(&self) -> u64 {
        self.batches
    }

    /// The state as versioned JSON, which every later release reads.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Reads what [`to_json`](Self::to_json) wrote.
    pub fn from_json(json: &str) -> Result<Self> {
        let damaged = |error| Error::data(format!("this is not a loader's state: {error}"));
        let value: Value = serde_json::from_str(json).map_err(damaged)?;
        value["format_version"]
            .as_u64()
            .map_or(Ok(()), check_version)?;
        serde_json::from_value(value).map_err(damaged)
    }

    /// Refuses what no release wrote, or only a later one.
    pub(super) fn check_form(&self) -> Result<()> {
        check_version(self.format_version)?;
        for earlier in &self.earlier {
            let order = self.order.divided_as(earlier);
            if order.check().is_err() || order.streams() > MOST_EARLIER_WORKERS {
                return Err(damaged_divisions());
            }
        }
        if self.batches < self.earlier_batches() {
            return Err(damaged_divisions());
        }
        Ok(())
    }

    /// Fails unless this state was saved by a loader of this order, or of another rank in it.
    pub(super) fn check_order(&self, ours: Order) -> Result<()> {
        let saved = serde_json::json!(Order {
            rank: ours.rank,
            ..self.order
        });
        let ours = serde_json::json!(ours);
        let mut options = saved.as_object().into_iter().flatten();
        let Some((name, value)) = options.find(|(name, value)| ours[name] != **value) else {
            return Ok(());
        };
        let advice = match name.as_str() {
            "batch_size" | "world_size" | "num_workers" => "; redistribute the state to go on",
            _ => "",
        };
        let cause = format!(
            "the state was saved with {name} {value}, and this loader has {}{advice}",
            ours[name]
        );
        Err(Error::new(ErrorKind::Conflict, cause))
    }
}

pub(super) fn damaged_divisions() -> Error {
    Error::data(
        "the state counts more batches than its epoch had, or fewer than had been given before",
    )
}

fn check_version(version: u64) -> Result<()> {
    if (FIRST_VERSION..=SECOND_VERSION).contains(&version) {
        return Ok(());
    }
    let cause = format!(
        "the state has format version {version}, and this release reads up to {SECOND_VERSION}; upgrade"
    );
    Err(Error::new(ErrorKind::Conflict, cause))
}
