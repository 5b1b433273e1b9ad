//! Files on local disk and on object stores, behind one blocking interface.

#[cfg(all(test, feature = "shards"))]
mod conformance;
#[cfg(feature = "shards")]
pub(crate) mod discover;
pub(crate) mod local;
mod locator;
#[cfg(feature = "shards")]
pub(crate) mod reader;
pub(crate) mod remote;
pub(crate) mod stores;
#[cfg(feature = "shards")]
pub(crate) mod threads;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use self::locator::Locator;
use crate::error::{Error, ErrorKind, InFile, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stat {
    pub size: u64,
    /// The ETag, or the modification time where there is none.
    pub version: String,
}

/// How a finished upload takes its name. It always appears whole or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Commit {
    /// Durably, unless the name is taken. A multipart upload cannot check that, and overwrites.
    IfAbsent,
    /// Durably, over whatever is there.
    Replace,
    /// Over whatever is there, and without waiting for the disk: for what can be rebuilt.
    Disposable,
}

/// A file being written. Dropping it leaves nothing behind.
pub(crate) trait Upload: Send {
    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    /// Does the slow part of a commit, after the last write, without making anything visible.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// False when the name was taken and stays as it was.
    fn commit(self: Box<Self>) -> Result<bool>;
}

/// Paths are `/`-separated.
pub(crate) trait Backend: Send + Sync {
    /// The files below a folder, by relative path, without those with a part that `skip` matches.
    /// A folder that does not exist is empty.
    fn list(&self, folder: &str, skip: fn(&str) -> bool) -> Result<Vec<(String, Stat)>>;

    /// `None` for a folder, and for nothing at all.
    fn stat(&self, path: &str) -> Result<Option<Stat>>;

    /// Reads `range`, as far as it exists, or else the whole file.
    fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<(Bytes, Stat)>;

    /// Local files are staged in the folder `staging`.
    fn upload(&self, path: &str, staging: &str, commit: Commit) -> Result<Box<dyn Upload>>;

    /// Deleting what is not there succeeds.
    fn delete(&self, path: &str) -> Result<()>;

    /// Whether requests are slow enough to be worth making ahead of need.
    fn is_remote(&self) -> bool;
}

/// A file or a folder. It displays without any secret that its URL held.
#[derive(Clone)]
pub(crate) struct Location {
    backend: Arc<dyn Backend>,
    /// `s3://bucket/`, or nothing for local disk.
    origin: Arc<str>,
    path: String,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.path)
    }
}

impl Location {
    pub fn new(backend: Arc<dyn Backend>, origin: &str, path: &str) -> Self {
        let trimmed = path.trim_end_matches('/');
        Self {
            backend,
            origin: origin.into(),
            path: if trimmed.is_empty() { path } else { trimmed }.into(),
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        Locator::default().locate(text)
    }

    pub fn at(&self, path: &str) -> Self {
        Self::new(Arc::clone(&self.backend), &self.origin, path)
    }

    pub fn join(&self, relative: &str) -> Self {
        let slash = if self.path.is_empty() || self.path.ends_with('/') {
            ""
        } else {
            "/"
        };
        self.at(&format!("{}{slash}{relative}", self.path))
    }

    pub fn parent(&self) -> Self {
        self.at(&self.path[..self.path.rfind('/').map_or(0, |slash| slash + 1)])
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_remote(&self) -> bool {
        self.backend.is_remote()
    }

    pub fn is_http(&self) -> bool {
        self.origin.starts_with("http")
    }

    pub fn list(&self, skip: fn(&str) -> bool) -> Result<Vec<(String, Stat)>> {
        self.backend.list(&self.path, skip).in_file(self)
    }

    pub fn stat(&self) -> Result<Option<Stat>> {
        self.backend.stat(&self.path).in_file(self)
    }

    /// Reads from the version of the file that `pinned` describes, and from no other.
    pub fn read(&self, range: Range<u64>, pinned: &Stat) -> Result<Bytes> {
        if range.end > pinned.size {
            return Err(Error::data(format!(
                "the file is cut short: it ends at byte {}, not {}",
                pinned.size, range.end
            ))
            .in_file(self));
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        // A plain request serves a web server that knows no ranges.
        let part = Some(range.clone()).filter(|range| *range != (0..pinned.size));
        let (bytes, stat) = self.backend.read(&self.path, part).in_file(self)?;
        if stat != *pinned || bytes.len() as u64 != range.end - range.start {
            return Err(Error::new(
                ErrorKind::Conflict,
                "the file changed while it was being read",
            )
            .in_file(self));
        }
        Ok(bytes)
    }

    /// The first `bytes` bytes, or all of them. `None` if there is no such file.
    pub fn read_if_present(&self, bytes: Option<u64>) -> Result<Option<Bytes>> {
        match self.backend.read(&self.path, bytes.map(|bytes| 0..bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(|(bytes, _)| Some(bytes)).in_file(self),
        }
    }

    pub fn upload(&self, staging: &Self, commit: Commit) -> Result<Box<dyn Upload>> {
        self.backend
            .upload(&self.path, &staging.path, commit)
            .in_file(self)
    }

    /// Writes a file in one request, so that [`Commit::IfAbsent`] holds on a store at any size.
    pub fn put(&self, bytes: &[u8], staging: &Self, commit: Commit) -> Result<bool> {
        let mut upload = self.upload(staging, commit)?;
        upload
            .write(bytes)
            .and_then(|()| upload.commit())
            .in_file(self)
    }

    pub fn delete(&self) -> Result<()> {
        self.backend.delete(&self.path).in_file(self)
    }
}
