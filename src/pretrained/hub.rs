//! A model on the Hugging Face hub, read through the cache that all of the hub's clients share.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use url::Url;

use super::folder::{Folder, MAX_FILE_BYTES, check_size, read_file};
use super::{BPE_VOCAB_FILE, CONFIG_FILE, TOKENIZER_FILE, VOCAB_FILE, names_a_file};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::hub::{
    Answer, Cached, HubClient, Limits, ModelCache, is_commit, is_name, is_offline,
};
use crate::storage::runtime::block_on;

/// An outage is not waited out, since no work is lost if a load fails. A limit on requests is, since it says when it ends.
const DOWNLOAD: Limits = Limits {
    timeout: Duration::from_secs(300),
    repeats: 4,
    body_bytes: MAX_FILE_BYTES,
    ..Limits::PATIENT
};
/// For a question that the cache can answer too.
const GLANCE: Limits = Limits {
    timeout: Duration::from_secs(10),
    wait: Duration::from_secs(2),
    ..DOWNLOAD
};

/// Where the files that the cache lacks come from.
#[derive(Clone)]
enum Access {
    Online,
    /// The user has said that the cache is all there is.
    Offline,
    /// The hub is not asked any more, for this reason.
    Failed(Error),
}

/// One revision of one model.
pub(super) struct HubModel {
    source: String,
    id: String,
    /// A branch, a tag or a commit, as the user named it.
    revision: String,
    /// What the revision stands for, by the hub's word or else the cache's. All files are of this version.
    commit: Option<String>,
    client: HubClient,
    cache: ModelCache,
    access: RefCell<Access>,
    /// A file was taken for absent, which the cache could not confirm.
    has_guessed: Cell<bool>,
    /// The cache gets them only once they have made a tokenizer, since a proxy may answer with a page of its own.
    downloads: RefCell<Vec<(String, Bytes)>>,
    /// The hub has been reached during this load.
    has_answered: Cell<bool>,
}

impl HubModel {
    /// `None` if `source` is not shaped like a hub id.
    pub fn find(source: &str) -> Result<Option<Self>> {
        let (id, revision) = source.split_once('@').unwrap_or((source, "main"));
        let mut parts = id.split('/').chain(revision.split('/'));
        if names_a_file(id) || id.split('/').count() > 2 || !parts.all(is_name) {
            return Ok(None);
        }
        let access = if is_offline() {
            Access::Offline
        } else {
            Access::Online
        };
        let mut model = Self {
            source: source.into(),
            id: id.into(),
            revision: revision.into(),
            commit: None,
            client: HubClient::new()?,
            cache: ModelCache::of(id),
            access: RefCell::new(access),
            has_guessed: Cell::new(false),
            downloads: RefCell::default(),
            has_answered: Cell::new(false),
        };
        model.commit = model.resolve()?;
        Ok(Some(model))
    }

    fn is_online(&self) -> bool {
        matches!(*self.access.borrow(), Access::Online)
    }

    fn url(&self, version: &str, name: &str) -> Url {
        self.client
            .url(self.id.split('/').chain(["resolve", version, name]))
    }

    /// The commit that the revision stands for.
    fn resolve(&self) -> Result<Option<String>> {
        if is_commit(&self.revision) {
            return Ok(Some(self.revision.clone()));
        }
        let cached = self.cache.commit(&self.revision);
        if self.is_online() {
            let limits = if cached.is_some() { GLANCE } else { DOWNLOAD };
            match self.commit_on_hub(limits) {
                Ok(Some(commit)) => {
                    self.has_answered.set(true);
                    return Ok(Some(commit));
                }
                Ok(None) if cached.is_none() => {
                    return Err(self.explain_absence().in_file(&self.source));
                }
                Ok(None) => self.access.replace(Access::Failed(Error::new(
                    ErrorKind::NotFound,
                    "the hub names no commit for it",
                ))),
                Err(failure) => self.access.replace(Access::Failed(failure)),
            };
        }
        Ok(cached)
    }

    /// Reads it from a file's headers: mirrors may serve nothing else, and the API has a smaller quota.
    fn commit_on_hub(&self, limits: Limits) -> Result<Option<String>> {
        for name in [CONFIG_FILE, TOKENIZER_FILE, VOCAB_FILE, BPE_VOCAB_FILE] {
            let url = self.url(&self.revision, name);
            let answer = block_on(self.client.head_with_commit(url, limits))?;
            let commit = answer.commit().map(String::from);
            if !answer.status.is_redirection() {
                if_found(answer)?;
            }
            if commit.is_some() {
                return Ok(commit);
            }
        }
        Ok(None)
    }

    /// Says that the files have made a tokenizer, and stores them. The cache's ref moves last, so that a failure leaves
    /// the old version whole for offline loads.
    pub fn finish(&self) -> std::io::Result<()> {
        let commit = self.version();
        for (name, bytes) in self.downloads.take() {
            self.cache.store(commit, &name, &bytes)?;
        }
        if self.is_online() && commit != self.revision {
            self.cache.note_commit(&self.revision, commit)?;
        }
        Ok(())
    }

    pub fn warning(&self) -> Option<String> {
        if let (Access::Failed(failure), Some(commit)) = (&*self.access.borrow(), &self.commit) {
            return Some(format!(
                "{} is read at the cached commit {commit:.8}, which may be outdated: {}",
                self.source,
                failure.cause()
            ));
        }
        self.has_guessed.get().then(|| {
            format!(
                "the cache may not hold every file of {}; load it once without HF_HUB_OFFLINE",
                self.source
            )
        })
    }

    /// Without a commit the hub is not asked, and the cache finds nothing under the revision's name.
    fn version(&self) -> &str {
        self.commit.as_ref().unwrap_or(&self.revision)
    }

    fn download(&self, name: &str, limits: Limits) -> Result<Option<Vec<u8>>> {
        let commit = self.version();
        let answer = block_on(self.client.get(self.url(commit, name), None, limits))?;
        // A proxy's 404 says nothing of the model, and must not be remembered.
        let is_surely_absent = answer.header("x-error-code") == Some("EntryNotFound");
        let Some(answer) = if_found(answer)? else {
            if is_surely_absent {
                // Without the record, the next load only asks again.
                let _ = self.cache.note_absence(commit, name);
            }
            return Ok(None);
        };
        check_size(answer.body.len() as u64)?;
        self.downloads
            .borrow_mut()
            .push((name.into(), answer.body.clone()));
        self.has_answered.set(true);
        Ok(Some(answer.body.into()))
    }

    /// A commit never changes, so only a file of which the cache knows nothing is left to `read_unknown`.
    fn read_cached_or(
        &self,
        name: &str,
        read_unknown: impl FnOnce() -> Result<Option<Vec<u8>>>,
    ) -> Result<Option<Vec<u8>>> {
        match self.cache.find(self.version(), name) {
            Cached::Present(file) => read_file(file).map(Some),
            Cached::Absent => Ok(None),
            Cached::Unknown => read_unknown(),
        }
    }

    fn read_uncached(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match &*self.access.borrow() {
            Access::Online => self.download(name, DOWNLOAD),
            Access::Failed(failure) => Err(failure.clone()),
            Access::Offline if name == CONFIG_FILE => Err(Error::new(
                ErrorKind::NotFound,
                "this is no local path, the file is not cached, and HF_HUB_OFFLINE is set",
            )),
            // A download of a whole model leaves no record of the files that the model lacks.
            Access::Offline => {
                self.has_guessed.set(true);
                Ok(None)
            }
        }
    }

    /// Whether the hub has said that it has the model.
    pub fn exists(&self) -> bool {
        self.has_answered.get()
    }

    /// Why no vocabulary was found.
    pub fn explain_absence(&self) -> Error {
        let cause = if matches!(*self.access.borrow(), Access::Offline) {
            "this is no local path, the model is not cached, and HF_HUB_OFFLINE is set"
        } else {
            "this is no local path, and the hub has no such model with a tokenizer's files"
        };
        Error::new(ErrorKind::NotFound, cause)
    }
}

/// `None` for a 404, and an error for any other status but success.
fn if_found(answer: Answer) -> Result<Option<Answer>> {
    match answer.status {
        StatusCode::NOT_FOUND => Ok(None),
        // The hub says this of a model that does not exist, too.
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Error::new(
            ErrorKind::NotFound,
            "this is no local path, and no model that the hub lets you read; check the name, or set HF_TOKEN",
        )),
        _ => answer.successful().map(Some),
    }
}

impl Folder for HubModel {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.read_cached_or(name, || self.read_uncached(name))
    }

    /// Other clients leave no record of such a file, and their caches must serve without the hub.
    fn read_rare(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.read_cached_or(name, || match self.is_online() {
            false => Ok(None),
            true if self.has_answered.get() => self.download(name, DOWNLOAD),
            true => Ok(self.download(name, GLANCE).ok().flatten()),
        })
    }

    fn describe(&self, name: &str) -> String {
        format!("{}/{name}", self.source)
    }
}
