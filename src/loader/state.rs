//! A place in an epoch, small enough to save with each checkpoint.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::division::Earlier;
use super::order::Order;
use crate::error::{Error, ErrorKind, Result};

const VERSION: u64 = 3;
/// The first that could list earlier divisions.
const DIVIDED_VERSION: u64 = 2;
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
            format_version: VERSION,
            data: data.into(),
            epoch,
            batches: 0,
            order,
            earlier: Vec::new(),
        }
    }

    /// The order in which a loader of `ours` ends this state's epoch, which keeps the budget that it began with.
    pub(super) fn order_for(&self, ours: Order) -> Order {
        Order {
            budget: self.order.budget,
            ..ours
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
        let streams = |order: Order| (order.world_size, order.streams_a_rank(), order.batch_size);
        if given == 0 || streams(alike) == streams(order) {
            state.batches = self.earlier_batches() + order.turn_in_rank().share_of(given);
        } else {
            state.format_version = self.format_version.max(DIVIDED_VERSION);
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
        if self.order.is_old() != (self.format_version < VERSION) {
            return Err(Error::data(
                "the state's options are not those of its format version",
            ));
        }
        self.order.check()?;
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
    if (1..=VERSION).contains(&version) {
        return Ok(());
    }
    let cause = format!(
        "the state has format version {version}, and this release reads up to {VERSION}; upgrade"
    );
    Err(Error::new(ErrorKind::Conflict, cause))
}
