//! A data set on the Hugging Face hub, as a store that can only be read: `hf://datasets/ORG/NAME@REVISION`.
//!
//! The `hf-hub` crate lists it. Its bytes come by plain range requests, since that crate asks the hub
//! three times for each range, and the hub limits requests.

use std::ops::Range;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::TryStreamExt;
use hf_hub::repository::RepoTreeEntry;
use hf_hub::{HFClient, HFError, HFRepository, HFResult, RepoTypeDataset};
use tokio::sync::OnceCell;

use super::backend::{Backend, Fetched, Listing, Stat, Upload, WriteMode};
use super::remote::Remote;
use super::stores::authorized_web_store;
use crate::error::{Error, ErrorKind, Result};
use crate::hub::{client, is_name, token};

const PREFIX: &str = "hf://datasets/";
/// The hub counts requests in windows of five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(330);
const USUAL_PAUSE: Duration = Duration::from_secs(10);
/// Larger than a store's, to need fewer requests.
const BLOCK_BYTES: u64 = 8 << 20;

/// The parts of an `hf://` URL.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct DatasetUrl {
    owner: String,
    name: String,
    revision: String,
    pub path: String,
}

impl DatasetUrl {
    pub fn parse(url: &str) -> Result<Self> {
        Self::split(url).ok_or_else(|| {
            Error::usage(format!(
                "a data set on the hub is written {PREFIX}ORG/NAME/PATH, or with a revision {PREFIX}ORG/NAME@REVISION/PATH"
            ))
        })
    }

    fn split(url: &str) -> Option<Self> {
        let mut parts = url.strip_prefix(PREFIX)?.split('/');
        let owner = parts.next()?;
        let versioned = parts.next()?;
        let (name, revision) = versioned.split_once('@').unwrap_or((versioned, "main"));
        let revision = match revision {
            "~parquet" => "refs/convert/parquet".into(),
            // Only these revisions may be written with plain slashes.
            "refs" => format!("refs/{}/{}", parts.next()?, parts.next()?),
            other => other.replace("%2F", "/").replace("%2f", "/"),
        };
        let is_valid = [owner, name]
            .into_iter()
            .chain(revision.split('/'))
            .all(is_name);
        is_valid.then(|| Self {
            owner: owner.into(),
            name: name.into(),
            revision,
            path: Vec::from_iter(parts).join("/"),
        })
    }

    /// The URL without its path, in one spelling.
    pub fn root(&self) -> String {
        let Self { owner, name, .. } = self;
        match self.revision.as_str() {
            "main" => format!("{PREFIX}{owner}/{name}"),
            other => format!("{PREFIX}{owner}/{name}@{}", other.replace('/', "%2F")),
        }
    }
}

/// The data set at one commit.
struct Snapshot {
    commit: String,
    files: Listing,
    content: Remote,
}

pub(super) struct Dataset {
    client: HFClient,
    repository: HFRepository<RepoTypeDataset>,
    /// The URL of the files, up to their commit.
    content_url: String,
    revision: String,
    snapshot: OnceCell<Result<Snapshot>>,
}

/// Waits for the hub's limit on requests to pass, which the crate's own retries are too brief for.
async fn patiently<T, F: Future<Output = HFResult<T>>>(request: impl Fn() -> F) -> Result<T> {
    let started = Instant::now();
    loop {
        let Ok(outcome) = tokio::time::timeout(LONGEST_WAIT, request()).await else {
            return Err(Error::new(ErrorKind::Io, "the hub did not answer in time"));
        };
        let pause = match &outcome {
            Err(HFError::RateLimited { retry_after, .. }) => retry_after.unwrap_or(USUAL_PAUSE),
            Err(HFError::Http { context }) if context.status == 429 => USUAL_PAUSE,
            _ => return outcome.map_err(explain),
        };
        if started.elapsed().saturating_add(pause) > LONGEST_WAIT {
            return outcome.map_err(explain);
        }
        log::warn!("the hub limits our requests, so they wait; HF_TOKEN raises the limit");
        tokio::time::sleep(pause.max(Duration::from_secs(1))).await;
    }
}

fn explain(failure: HFError) -> Error {
    match failure {
        HFError::AuthRequired { .. }
        | HFError::Forbidden { .. }
        | HFError::RepoNotFound { .. }
        | HFError::RevisionNotFound { .. } => Error::new(
            ErrorKind::NotFound,
            "the hub has no such data set or revision that you may read; check the name, or set HF_TOKEN",
        ),
        other => Error::from_source(ErrorKind::Io, other).prefixed("the hub failed"),
    }
}

fn read_only() -> Error {
    Error::usage("a data set on the hub can be read but not written")
}

impl Dataset {
    /// With a `commit`, that is read in place of what the URL's revision is now.
    pub fn new(url: &DatasetUrl, commit: Option<&str>) -> Result<Self> {
        let DatasetUrl { owner, name, .. } = url;
        let client = client()?;
        Ok(Self {
            repository: client.dataset(owner, name),
            content_url: format!("datasets/{owner}/{name}/resolve"),
            revision: commit.unwrap_or(&url.revision).into(),
            snapshot: OnceCell::new(),
            client,
        })
    }

    async fn snapshot(&self) -> Result<&Snapshot> {
        let snapshot = self.snapshot.get_or_init(|| self.take_snapshot()).await;
        snapshot.as_ref().map_err(Error::clone)
    }

    async fn take_snapshot(&self) -> Result<Snapshot> {
        let describe = || self.repository.info().revision(&self.revision).send();
        let commit = patiently(describe).await?.sha.filter(|sha| is_name(sha));
        let commit = commit.ok_or_else(|| Error::new(ErrorKind::Io, "the hub names no commit"))?;
        let files = patiently(|| self.list_files(&commit)).await?;
        let base = format!("{}/{}/{commit}", self.client.endpoint(), self.content_url);
        let store = authorized_web_store(&base, token().as_deref(), LONGEST_WAIT)?;
        Ok(Snapshot {
            commit,
            files,
            content: Remote::new(store),
        })
    }

    async fn list_files(&self, commit: &str) -> HFResult<Listing> {
        let request = self.repository.list_tree().revision(commit).recursive(true);
        let mut entries = std::pin::pin!(request.send()?);
        let mut files = Listing::new();
        while let Some(entry) = entries.try_next().await? {
            if let RepoTreeEntry::File {
                path, size, oid, ..
            } = entry
            {
                let stat = Stat {
                    size,
                    version: oid,
                    inode_changed: None,
                };
                files.insert(path, stat);
            }
        }
        Ok(files)
    }
}

#[async_trait]
impl Backend for Dataset {
    async fn list(&self, folder: &str, skip: for<'a> fn(&'a str) -> bool) -> Result<Listing> {
        let prefix = format!("{folder}/");
        let mut listing = Listing::new();
        for (path, stat) in &self.snapshot().await?.files {
            if let Some(name) = path.strip_prefix(prefix.trim_start_matches('/'))
                && !name.split('/').any(skip)
            {
                listing.insert(name.into(), stat.clone());
            }
        }
        Ok(listing)
    }

    async fn stat(&self, path: &str) -> Result<Option<Stat>> {
        Ok(self.snapshot().await?.files.get(path).cloned())
    }

    async fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<Fetched> {
        let Some(listed) = self.stat(path).await? else {
            return Err(Error::new(
                ErrorKind::NotFound,
                "the data set has no such file",
            ));
        };
        let fetched = self.snapshot().await?.content.read(path, range).await;
        let mut fetched =
            fetched.map_err(|error| error.advising("a gated data set needs HF_TOKEN"))?;
        // The commit fixes the content, whatever ETag the hub's servers give it.
        fetched.stat.version = listed.version;
        Ok(fetched)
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
        Some(&self.snapshot.get()?.as_ref().ok()?.commit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_revision_has_one_root() {
        for revision in [
            "~parquet",
            "refs/convert/parquet",
            "refs%2Fconvert%2Fparquet",
        ] {
            let url =
                DatasetUrl::parse(&format!("hf://datasets/a/b@{revision}/x/*.parquet")).unwrap();
            assert_eq!(url.root(), "hf://datasets/a/b@refs%2Fconvert%2Fparquet");
            assert_eq!(url.path, "x/*.parquet");
        }
        assert_eq!(
            DatasetUrl::parse("hf://datasets/a/b@main").unwrap().root(),
            "hf://datasets/a/b"
        );
        for wrong in [
            "hf://a/b",
            "hf://datasets/a",
            "hf://datasets/../b",
            "hf://datasets/a/b@",
        ] {
            assert!(DatasetUrl::parse(wrong).is_err(), "{wrong}");
        }
    }
}
