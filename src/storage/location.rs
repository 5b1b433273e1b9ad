//! A path on a backend.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::backend::{Backend, Fetched, Listing, Stat, Upload, WriteMode};
use super::listing::{Depth, Page, Query};
use crate::error::{ErrorKind, InFile, Result};

/// How many small requests are made at once.
pub(crate) const REQUESTS: usize = 32;

/// Maps `items` with up to `at_once` futures running. The error is that of the first item that fails.
pub(crate) async fn try_map<T, R, F: Future<Output = Result<R>>>(
    items: impl IntoIterator<Item = T>,
    at_once: usize,
    map: impl FnMut(T) -> F,
) -> Result<Vec<R>> {
    stream::iter(items)
        .map(map)
        .buffered(at_once)
        .try_collect()
        .await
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

    fn at(&self, path: &str) -> Self {
        Self::new(Arc::clone(&self.backend), &self.origin, path)
    }

    pub fn join(&self, relative: &str) -> Self {
        let is_root = self.path.is_empty() || self.path.ends_with('/');
        let slash = if is_root { "" } else { "/" };
        self.at(&format!("{}{slash}{relative}", self.path))
    }

    pub fn parent(&self) -> Self {
        let end = self.path.rfind('/').map_or(0, |slash| slash + 1);
        self.at(&self.path[..end])
    }

    /// The folders above this one, nearest first.
    pub fn ancestors(&self) -> Vec<Self> {
        let above = |inner: &Self| Some(inner.parent()).filter(|outer| outer.path != inner.path);
        std::iter::successors(above(self), above).collect()
    }

    pub fn is_inside(&self, folder: &Self) -> bool {
        let rest = self.path.strip_prefix(folder.path.trim_end_matches('/'));
        let is_below = |rest: &str| folder.path.is_empty() || rest.starts_with('/');
        self.origin == folder.origin && rest.is_some_and(is_below)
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

    pub fn block_bytes(&self) -> u64 {
        self.backend.block_bytes()
    }

    pub fn commit(&self) -> Option<&str> {
        self.backend.commit()
    }

    pub fn is_read_only(&self) -> bool {
        self.is_http() || self.is_on_the_hub()
    }

    pub(super) fn is_on_the_hub(&self) -> bool {
        self.origin.starts_with("hf://")
    }

    pub fn is_http(&self) -> bool {
        self.origin.starts_with("http")
    }

    pub async fn list(&self, skip: fn(&str) -> bool) -> Result<Listing> {
        self.backend.list(&self.path, skip).await.in_file(self)
    }

    /// What lies directly in the folder. The name of a folder ends in a slash.
    pub async fn names(&self) -> Result<Vec<String>> {
        let query = Query {
            depth: Depth::Level,
            ..Query::everything(|name| name.starts_with('.'))
        };
        let mut names = Vec::new();
        let mut token = None;
        loop {
            let page = self.page(&query, token).await?;
            names.extend(page.entries.into_keys());
            token = page.next;
            if token.is_none() {
                return Ok(names);
            }
        }
    }

    pub(super) async fn page(&self, query: &Query, token: Option<String>) -> Result<Page> {
        let page = self.backend.page(&self.path, query, token);
        page.await.in_file(self)
    }

    pub(super) fn lists_by_prefix(&self) -> bool {
        // A directory bucket of S3 takes only a folder for a prefix.
        self.backend.lists_by_prefix() && !self.origin.ends_with("--x-s3/")
    }

    pub async fn stat(&self) -> Result<Option<Stat>> {
        self.backend.stat(&self.path).await.in_file(self)
    }

    pub(super) async fn fetch(&self, range: Option<Range<u64>>) -> Result<Fetched> {
        self.backend.read(&self.path, range).await.in_file(self)
    }

    /// The first `bytes` bytes, or all of them. `None` if there is no such file.
    pub async fn read_if_present(&self, bytes: Option<u64>) -> Result<Option<Bytes>> {
        match self.fetch(bytes.map(|bytes| 0..bytes)).await {
            Ok(fetched) => Ok(Some(fetched.bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn upload(&self, staging: &Self, mode: WriteMode) -> Result<Box<dyn Upload>> {
        let upload = self.backend.upload(&self.path, &staging.path, mode);
        upload.await.in_file(self)
    }

    /// Writes a file in one request, so that [`WriteMode::IfAbsent`] holds on a store at any size.
    pub async fn put(&self, bytes: Bytes, staging: &Self, mode: WriteMode) -> Result<bool> {
        let mut upload = self.upload(staging, mode).await?;
        upload.write(vec![bytes]).await.in_file(self)?;
        upload.commit().await.in_file(self)
    }

    /// Gives this file's content the name `target`, on the same backend. This name may stay.
    pub async fn transfer(&self, target: &Self) -> Result<()> {
        let transfer = self.backend.transfer(&self.path, &target.path);
        transfer.await.in_file(target)
    }

    pub async fn delete(&self) -> Result<()> {
        self.backend.delete(&self.path).await.in_file(self)
    }
}
