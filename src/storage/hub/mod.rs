//! The Hugging Face hub: its settings, requests to it, its data sets, and the cache of its models.

mod cache;
mod client;
pub(super) mod datasets;
mod environment;

pub(crate) use self::cache::{Cached, ModelCache};
pub(crate) use self::client::{Answer, HubClient, Limits};
pub(crate) use self::environment::is_offline;

/// Safe as a part of a path and of a URL.
pub(crate) fn is_name(part: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    !part.is_empty() && !part.starts_with('.') && part.bytes().all(is_allowed)
}

pub(crate) fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}
