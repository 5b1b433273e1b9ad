//! A place in an epoch, small enough to save with each checkpoint.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::options::Order;
use crate::error::{Error, ErrorKind, Result};

const FORMAT_VERSION: u64 = 1;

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
}

impl LoaderState {
    pub(super) fn new(data: &str, order: Order, epoch: u64) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            data: data.into(),
            epoch,
            batches: 0,
            order,
        }
    }

    pub(super) fn after(self, batches: u64) -> Self {
        Self { batches, ..self }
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

    pub(super) fn check_version(&self) -> Result<()> {
        check_version(self.format_version)
    }

    /// Fails unless this state was saved by a loader of this order, or of another rank in it.
    pub(super) fn check_order(&self, ours: Order) -> Result<()> {
        let saved = serde_json::json!(Order {
            rank: ours.rank,
            ..self.order
        });
        let ours = serde_json::json!(ours);
        match saved
            .as_object()
            .into_iter()
            .flatten()
            .find(|(name, value)| ours[name] != **value)
        {
            Some((name, value)) => Err(Error::new(
                ErrorKind::Conflict,
                format!(
                    "the state was saved with {name} {value}, and this loader has {}",
                    ours[name]
                ),
            )),
            None => Ok(()),
        }
    }
}

fn check_version(version: u64) -> Result<()> {
    let refusal = || {
        Error::new(
            ErrorKind::Conflict,
            format!(
                "the state has format version {version}, and this release reads {FORMAT_VERSION}; upgrade"
            ),
        )
    };
    if version == FORMAT_VERSION {
        Ok(())
    } else {
        Err(refusal())
    }
}
