//! Files on local disk and on object stores, behind one async interface.

mod backend;
#[cfg(feature = "shards")]
pub(crate) mod blocks;
mod cloud;
#[cfg(feature = "shards")]
pub(crate) mod companions;
#[cfg(all(test, feature = "shards"))]
mod conformance;
mod connection;
pub(crate) mod digest;
#[cfg(feature = "shards")]
pub(crate) mod discover;
#[cfg(feature = "shards")]
mod glob;
#[cfg(feature = "hub")]
pub(crate) mod hub;
mod listing;
pub(crate) mod local;
mod location;
mod locator;
mod own_stores;
mod pinned;
pub(crate) mod remote;
pub(crate) mod runtime;
#[cfg(feature = "shards")]
mod search;
mod secrets;
pub(crate) mod stores;
#[cfg(feature = "shards")]
mod tables;
mod upload;

#[cfg(test)]
pub(crate) use self::backend::{Backend, Fetched, Stat};
pub(crate) use self::backend::{Listing, Upload, WriteMode, is_stamp_of};
pub(crate) use self::location::{Location, REQUESTS, try_map};
pub(crate) use self::locator::Locator;
#[cfg(feature = "runner")]
pub(crate) use self::locator::is_url;
pub use self::own_stores::Stores;
pub(crate) use self::pinned::{Extent, LineCount, PinnedFile, ReadLog};
pub(crate) use self::upload::MOST_UPLOAD_BYTES;
