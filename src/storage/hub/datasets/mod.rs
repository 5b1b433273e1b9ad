//! A data set on the Hugging Face hub, as a store that can only be read: `hf://datasets/ORG/NAME@REVISION`.
//!
//! The hub limits requests, and a commit never changes. So no page of a listing is asked for twice, and
//! the hub is asked where a file lies only until that answer expires.

mod address;

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use url::Url;

pub(in crate::storage) use self::address::DatasetUrl;
use super::{Answer, HubClient, Limits, is_name};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::backend::{Backend, Fetched, Listing, Stat, Upload, WriteMode};
use crate::storage::listing::{Depth, Entries, Entry, Page, Query, list_by_pages, split_path};

/// Larger than a store's, to need fewer requests.
const BLOCK_BYTES: u64 = 8 << 20;
/// How often one read asks anew where its file lies.
const MOST_RENEWALS: usize = 2;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The hub's answers. Callers who need the same one at the same time share a request.
struct Remembered<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K: Eq + Hash, V: Clone> Remembered<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    async fn get(&self, key: K, ask: impl Future<Output = Result<V>>) -> Result<V> {
        let cell = Arc::clone(lock(&self.0).entry(key).or_default());
        cell.get_or_try_init(|| ask).await.cloned()
    }

    /// The next caller asks again, unless another has done so since `stale` was given out.
    fn forget(&self, key: &K, stale: &V)
    where
        V: PartialEq,
    {
        let mut cells = lock(&self.0);
        if cells.get(key).and_then(|cell| cell.get()) == Some(stale) {
            cells.remove(key);
        }
    }
}

#[derive(Deserialize)]
struct Revision {
    sha: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum TreeEntry {
    File {
        path: String,
        size: u64,
        oid: String,
    },
    Directory {
        path: String,
    },
}

fn parse<T: DeserializeOwned>(answer: &Answer) -> Result<T> {
    serde_json::from_slice(&answer.body).map_err(|error| {
        Error::from_source(ErrorKind::Io, error).prefixed("the hub's answer is not understood")
    })
}

/// The bytes of `range`, from a server that may have sent the whole file.
fn part_of(answer: &Answer, range: &Range<u64>) -> Result<Bytes> {
    let content_range = answer.header("content-range").unwrap_or_default();
    let first = match answer.status {
        StatusCode::PARTIAL_CONTENT => range.start,
        _ => 0,
    };
    let is_placed = first == 0 || content_range.starts_with(&format!("bytes {first}-"));
    let within = (range.start - first) as usize..(range.end - first) as usize;
    if !is_placed || within.end > answer.body.len() {
        let cause = "the hub sent other bytes than were asked for";
        return Err(Error::new(ErrorKind::Io, cause));
    }
    Ok(answer.body.slice(within))
}

fn read_only() -> Error {
    Error::usage("a data set on the hub can be read but not written")
}

pub(in crate::storage) struct Dataset {
    client: HubClient,
    owner: String,
    name: String,
    revision: String,
    commit: OnceCell<Result<String>>,
    /// By their URLs. Their paths are relative to the data set.
    pages: Remembered<Url, Arc<Page>>,
    /// The files on those pages.
    files: Mutex<Listing>,
    /// Where the hub has redirected to, by path.
    targets: Remembered<String, Url>,
}

impl Dataset {
    /// With a `commit`, that is read in place of what the URL's revision is now.
    pub fn new(url: &DatasetUrl, commit: Option<&str>) -> Result<Self> {
        Ok(Self {
            client: HubClient::new()?,
            owner: url.owner.clone(),
            name: url.name.clone(),
            revision: commit.unwrap_or(&url.revision).into(),
            commit: OnceCell::new(),
            pages: Remembered::new(),
            files: Mutex::default(),
            targets: Remembered::new(),
        })
    }

    fn api_url(&self, call: &str, revision: &str, path: &str) -> Url {
        let start = ["api", "datasets", &self.owner, &self.name, call, revision];
        let names = path.split('/').filter(|name| !name.is_empty());
        self.client.url(start.into_iter().chain(names))
    }

    async fn pinned_commit(&self) -> Result<&str> {
        let commit = self.commit.get_or_init(|| self.ask_for_commit()).await;
        commit.as_deref().map_err(Error::clone)
    }

    async fn ask_for_commit(&self) -> Result<String> {
        let mut url = self.api_url("revision", &self.revision, "");
        // The usual answer also names every file.
        url.set_query(Some("expand=sha"));
        let answer = self.client.get(url, None, Limits::PATIENT).await?;
        if matches!(answer.status.as_u16(), 401 | 403 | 404) {
            return Err(Error::new(
                ErrorKind::NotFound,
                "the hub has no such data set or revision that you may read; check the name, or set HF_TOKEN",
            ));
        }
        let Revision { sha } = parse(&answer.successful()?)?;
        let commit = sha.filter(|sha| is_name(sha));
        commit.ok_or_else(|| Error::new(ErrorKind::Io, "the hub names no commit"))
    }

    /// A page of a folder's listing. Its token is its URL.
    async fn tree(&self, folder: &str, depth: Depth, token: Option<&str>) -> Result<Arc<Page>> {
        let url = match token {
            Some(token) => Url::parse(token).map_err(Error::data)?,
            None => {
                let mut url = self.api_url("tree", self.pinned_commit().await?, folder);
                url.set_query((depth == Depth::All).then_some("recursive=true"));
                url
            }
        };
        let asking = self.ask_for_page(url.clone(), token.is_none());
        self.pages.get(url, asking).await
    }

    async fn ask_for_page(&self, url: Url, is_first: bool) -> Result<Arc<Page>> {
        let answer = self.client.get(url, None, Limits::PATIENT).await?;
        let mut entries = Entries::new();
        // The commit is known to exist, so it is the folder that does not.
        if is_first && answer.status == StatusCode::NOT_FOUND {
            return Ok(Arc::new(Page::last(entries)));
        }
        let answer = answer.successful()?;
        for entry in parse::<Vec<TreeEntry>>(&answer)? {
            match entry {
                TreeEntry::File { path, size, oid } => {
                    let stat = Stat {
                        size,
                        version: oid,
                        inode_changed: None,
                    };
                    lock(&self.files).insert(path.clone(), stat.clone());
                    entries.insert(path, Entry::File(stat))
                }
                TreeEntry::Directory { path } => entries.insert(path + "/", Entry::Folder),
            };
        }
        let next = answer.next_page().map(String::from);
        Ok(Arc::new(Page { entries, next }))
    }

    fn listed(&self, path: &str) -> Option<Stat> {
        lock(&self.files).get(path).cloned()
    }

    async fn fetch(&self, path: &str, range: Option<&Range<u64>>) -> Result<Answer> {
        let commit = self.pinned_commit().await?;
        let start = ["datasets", &self.owner, &self.name, "resolve", commit];
        let url = self.client.url(start.into_iter().chain(path.split('/')));
        let mut renewals = 0;
        loop {
            let resolving = self.client.resolve(url.clone());
            let target = self.targets.get(path.into(), resolving).await?;
            let answer = self
                .client
                .get(target.clone(), range, Limits::PATIENT)
                .await?;
            // Each kind of server has its own status for a signature that has expired.
            let may_have_expired = matches!(answer.status.as_u16(), 400 | 401 | 403 | 404 | 410);
            if !may_have_expired || renewals == MOST_RENEWALS {
                return answer.successful();
            }
            self.targets.forget(&path.into(), &target);
            renewals += 1;
        }
    }
}

#[async_trait]
impl Backend for Dataset {
    async fn list(&self, folder: &str, skip: for<'a> fn(&'a str) -> bool) -> Result<Listing> {
        list_by_pages(self, folder, skip).await
    }

    async fn page(&self, folder: &str, query: &Query, token: Option<String>) -> Result<Page> {
        let listed = query.folder_below(folder);
        let page = self.tree(&listed, query.depth, token.as_deref()).await?;
        let root = format!("{folder}/");
        let below_root = |(path, entry): (&String, &Entry)| {
            let name = path.strip_prefix(root.trim_start_matches('/'))?;
            Some((name.to_owned(), entry.clone()))
        };
        Ok(Page {
            entries: page.entries.iter().filter_map(below_root).collect(),
            next: page.next.clone(),
        })
    }

    async fn stat(&self, path: &str) -> Result<Option<Stat>> {
        if path.is_empty() {
            return self.pinned_commit().await.map(|_| None);
        }
        let (folder, _) = split_path(path);
        let mut token = None;
        while self.listed(path).is_none() {
            let page = self.tree(folder, Depth::Level, token.as_deref()).await?;
            token = page.next.clone();
            if token.is_none() {
                break;
            }
        }
        Ok(self.listed(path))
    }

    async fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<Fetched> {
        // The commit fixes the content, whatever ETag the hub's servers give it.
        let Some(stat) = self.stat(path).await? else {
            let cause = "the data set has no such file";
            return Err(Error::new(ErrorKind::NotFound, cause));
        };
        let whole = 0..stat.size;
        let range = range.map_or(whole.clone(), |range| range.start..range.end.min(whole.end));
        if range.is_empty() {
            let bytes = Bytes::new();
            return Ok(Fetched { bytes, stat });
        }
        let answer = self.fetch(path, (range != whole).then_some(&range)).await?;
        let bytes = part_of(&answer, &range)?;
        Ok(Fetched { bytes, stat })
    }

    async fn upload(&self, _: &str, _: &str, _: WriteMode) -> Result<Box<dyn Upload>> {
        Err(read_only())
    }

    async fn transfer(&self, _: &str, _: &str) -> Result<()> {
        Err(read_only())
    }

    async fn delete(&self, _: &str) -> Result<()> {
        Err(read_only())
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn block_bytes(&self) -> u64 {
        BLOCK_BYTES
    }

    fn commit(&self) -> Option<&str> {
        self.commit.get()?.as_deref().ok()
    }
}
