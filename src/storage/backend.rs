//! What local disk and an object store must both do.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use super::listing::{Entry, Page, Query};
use crate::error::{ErrorKind, Result};

/// The files below a folder, by relative path.
pub(crate) type Listing = BTreeMap<String, Stat>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stat {
    pub size: u64,
    /// The ETag, or the modification time where there is none.
    pub version: String,
    /// When a local file's inode last changed. Tools that keep the modification time cannot keep this.
    pub inode_changed: Option<i128>,
}

impl Stat {
    /// A text that differs whenever the file may have been written to.
    pub fn stamp(&self) -> String {
        match self.inode_changed {
            Some(time) => format!("{} {time}", self.version),
            None => self.version.clone(),
        }
    }
}

/// Whether `stamp` was made of this version of a file, if perhaps under another owner or number of links.
pub(crate) fn is_stamp_of(stamp: &str, version: &str) -> bool {
    let rest = stamp.strip_prefix(version);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
}

pub(crate) struct Fetched {
    pub bytes: Bytes,
    /// The file that they came from.
    pub stat: Stat,
}

/// How a finished upload takes its name. It always appears whole or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WriteMode {
    /// Durably, unless the name is taken. A multipart upload cannot check that, and overwrites.
    IfAbsent,
    /// Durably, over whatever is there.
    Replace,
    /// Over whatever is there, and without waiting for the disk: for what can be rebuilt.
    Disposable,
}

/// A file being written. It must end in a commit or an abort.
#[async_trait]
pub(crate) trait Upload: Send {
    async fn write(&mut self, pieces: Vec<Bytes>) -> Result<()>;

    /// Does the slow part of a commit, after the last write, without making anything visible.
    async fn flush(&mut self) -> Result<()>;

    /// False only under [`WriteMode::IfAbsent`], when a file has been seen under the name. On a store
    /// that may be this very upload, if the answer to its first attempt was lost.
    async fn commit(self: Box<Self>) -> Result<bool>;

    /// Leaves nothing behind, as far as it can.
    async fn abort(self: Box<Self>);
}

/// Paths are `/`-separated.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    /// The files below a folder, without those with a part of their path that `skip` matches.
    /// A folder that does not exist is empty.
    async fn list(&self, folder: &str, skip: for<'a> fn(&'a str) -> bool) -> Result<Listing>;

    /// One page of the answer to a query about `folder`. It may hold more than was asked for, and
    /// may leave out what the query's `skip` matches.
    async fn page(&self, folder: &str, query: &Query, _token: Option<String>) -> Result<Page> {
        let listed = self.list(&query.folder_below(folder), query.skip).await;
        let listing = match listed {
            Err(error) if error.kind() == ErrorKind::NotFound => Listing::new(),
            listed => listed?,
        };
        let entry = |(name, stat)| (format!("{}{name}", query.folder()), Entry::File(stat));
        Ok(Page::last(listing.into_iter().map(entry).collect()))
    }

    /// Whether the start of a name narrows a page, or only its folder does.
    fn lists_by_prefix(&self) -> bool {
        false
    }

    /// `None` for a folder, and for nothing at all.
    async fn stat(&self, path: &str) -> Result<Option<Stat>>;

    /// Reads `range`, as far as it exists, or else the whole file.
    async fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<Fetched>;

    /// Local files are staged in the folder `staging`.
    async fn upload(&self, path: &str, staging: &str, mode: WriteMode) -> Result<Box<dyn Upload>>;

    /// Gives a file's content another name, durably and over whatever is there. The old name may stay.
    /// The new file is complete on return. The error's kind is `NotFound` only if `from` is gone.
    async fn transfer(&self, from: &str, to: &str) -> Result<()>;

    /// Deleting what is not there succeeds.
    async fn delete(&self, path: &str) -> Result<()>;

    /// Whether each request waits for a network.
    fn is_remote(&self) -> bool;

    /// How much of a large file one request should read.
    fn block_bytes(&self) -> u64 {
        if self.is_remote() { 2 << 20 } else { 1 << 20 }
    }

    /// The commit that is being read, where the files are under version control.
    fn commit(&self) -> Option<&str> {
        None
    }
}
