//! The Hugging Face hub, through the `hf-hub` crate and the cache that all of the hub's clients share.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFError, HFRepository, HFResult, RepoTypeModel};

use super::folder::{Folder, check_size, read_file};
use super::{CONFIG_FILE, VOCABULARY_FILES};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::hub::{client, is_name, is_true, variable};
use crate::storage::runtime::block_on;

/// How long a file may take, with its retries. The crate sets no limit.
const FILE_TIMEOUT: Duration = Duration::from_secs(300);

fn is_offline() -> bool {
    let value = variable("HF_HUB_OFFLINE").or_else(|| variable("TRANSFORMERS_OFFLINE"));
    value.is_some_and(|value| is_true(&value))
}

/// Notes the size that the hub announces for a download.
#[derive(Default)]
struct AnnouncedSize(AtomicU64);

impl ProgressHandler for AnnouncedSize {
    fn on_progress(&self, event: &ProgressEvent) {
        if let ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) = event {
            self.0.store(*total_bytes, Relaxed);
        }
    }
}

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
    repository: HFRepository<RepoTypeModel>,
    /// A branch, a tag or a commit, as the user named it.
    revision: String,
    /// What the revision stands for, by the hub's word or else the cache's. All files are of this version.
    commit: Option<String>,
    access: RefCell<Access>,
    /// A file was taken for absent, which the cache could not confirm.
    has_guessed: Cell<bool>,
    /// A file was downloaded that the cache could not take.
    has_bypassed_cache: Cell<bool>,
    /// The hub has been reached during this load.
    has_answered: Cell<bool>,
}

impl HubModel {
    /// `None` if `source` is not shaped like a hub id.
    pub fn find(source: &str) -> Result<Option<Self>> {
        let (id, revision) = source.split_once('@').unwrap_or((source, "main"));
        let is_file = id.ends_with(".json") || id.ends_with(".txt");
        let mut parts = id.split('/').chain(revision.split('/'));
        if is_file || id.split('/').count() > 2 || !parts.all(is_name) {
            return Ok(None);
        }
        let (owner, name) = hf_hub::split_id(id);
        let access = if is_offline() {
            Access::Offline
        } else {
            Access::Online
        };
        let mut model = Self {
            source: source.into(),
            repository: client()?.model(owner, name),
            revision: revision.into(),
            commit: None,
            access: RefCell::new(access),
            has_guessed: Cell::new(false),
            has_bypassed_cache: Cell::new(false),
            has_answered: Cell::new(false),
        };
        model.commit = model.resolve()?;
        Ok(Some(model))
    }

    fn is_online(&self) -> bool {
        matches!(*self.access.borrow(), Access::Online)
    }

    /// The crate cannot be left to do this: while a file is unchanged, it keeps the commit that it has cached.
    fn resolve(&self) -> Result<Option<String>> {
        if is_commit(&self.revision) {
            return Ok(Some(self.revision.clone()));
        }
        if self.is_online() {
            match self.commit_on_hub() {
                Ok(Some(commit)) if is_commit(&commit) => {
                    self.has_answered.set(true);
                    return Ok(Some(commit));
                }
                Ok(_) => return Err(self.explain_absence().in_file(&self.source)),
                Err(failure) => self.access.replace(Access::Failed(explain(failure))),
            };
        }
        Ok(self.commit_in_cache())
    }

    /// Reads it from a file's headers: mirrors may serve nothing else, and the API has a smaller quota.
    fn commit_on_hub(&self) -> HFResult<Option<String>> {
        for name in [CONFIG_FILE].into_iter().chain(VOCABULARY_FILES) {
            let request = self.repository.get_file_metadata().filepath(name);
            match in_time(request.revision(self.revision.as_str()).send()) {
                Ok(file) => return Ok(Some(file.commit_hash)),
                Err(HFError::EntryNotFound { .. }) => {}
                // A large file comes from a CDN, whose answer names no commit.
                Err(HFError::MalformedResponse { .. }) => {
                    let request = self.repository.info().revision(self.revision.clone());
                    return Ok(in_time(request.send())?.sha);
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(None)
    }

    /// The model's folder in the cache.
    fn cache_folder(&self) -> PathBuf {
        let name = format!("models--{}", self.repository.repo_path().replace('/', "--"));
        self.repository.client().cache_dir().join(name)
    }

    /// The file in which the cache notes the revision's commit.
    fn ref_path(&self) -> PathBuf {
        self.cache_folder().join("refs").join(&self.revision)
    }

    fn commit_in_cache(&self) -> Option<String> {
        let noted = std::fs::read_to_string(self.ref_path()).ok()?;
        Some(noted.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    /// Points the cache's ref at the commit that was read, if the cache now holds what was read of it.
    fn move_ref(&self) -> std::io::Result<()> {
        let Some(commit) = &self.commit else {
            return Ok(());
        };
        let has_snapshot = self.cache_folder().join("snapshots").join(commit).is_dir();
        let is_cached = has_snapshot && self.is_online() && !self.has_bypassed_cache.get();
        let is_stale = *commit != self.revision && self.commit != self.commit_in_cache();
        let path = self.ref_path();
        if is_cached
            && is_stale
            && let Some(folder) = path.parent()
        {
            std::fs::create_dir_all(folder)?;
            std::fs::write(&path, commit)?;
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
    fn version(&self) -> String {
        self.commit.as_ref().unwrap_or(&self.revision).clone()
    }

    /// Gives the file's path in the cache, which is filled first unless `cache_only`.
    fn cached_path(&self, name: &str, cache_only: bool) -> HFResult<PathBuf> {
        let announced = Arc::new(AnnouncedSize::default());
        let download = self
            .repository
            .download_file()
            .filename(name)
            .revision(self.version())
            .local_files_only(cache_only)
            .progress(Arc::clone(&announced));
        let path = in_time(download.send())?;

        // The crate caches the body of a failed download as if it were the file.
        let announced = announced.0.load(Relaxed);
        if announced > 0 && std::fs::metadata(&path)?.len() != announced {
            std::fs::remove_file(path.canonicalize()?)?;
            std::fs::remove_file(&path)?;
            return Err(std::io::Error::other("the download is not the file").into());
        }
        Ok(path)
    }

    fn download(&self, name: &str) -> HFResult<Result<Vec<u8>>> {
        match self
            .cached_path(name, false)
            .and_then(|path| Ok(File::open(path)?))
        {
            // A cache that cannot be written, or that another process is writing, costs one download.
            Err(HFError::Io(_) | HFError::CacheLockTimeout { .. }) => {
                let download = self.repository.download_file_to_bytes().filename(name);
                let download = download.revision(self.version());
                let bytes = in_time(download.send())?;
                self.has_bypassed_cache.set(true);
                Ok(check_size(bytes.len() as u64).map(|()| bytes.into()))
            }
            file => file.map(read_file),
        }
    }

    /// `None` if the cache knows nothing of the file. A commit never changes, so what it knows needs no request.
    fn read_cached(&self, name: &str) -> Option<Result<Option<Vec<u8>>>> {
        match self
            .cached_path(name, true)
            .and_then(|path| Ok(File::open(path)?))
        {
            Ok(file) => Some(read_file(file).map(Some)),
            Err(HFError::EntryNotFound { .. }) => Some(Ok(None)),
            Err(_) => None,
        }
    }

    /// Reads a file of which the cache knows nothing.
    fn read_uncached(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let access = self.access.borrow().clone();
        match access {
            Access::Online => match self.download(name) {
                Ok(bytes) => {
                    self.has_answered.set(true);
                    bytes.map(Some)
                }
                Err(HFError::EntryNotFound { .. }) => Ok(None),
                Err(failure) => {
                    let failure = explain(failure);
                    self.access.replace(Access::Failed(failure.clone()));
                    Err(failure)
                }
            },
            Access::Failed(failure) => Err(failure),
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

/// The ref moves last, so that a download that fails halfway leaves the old version whole for offline loads.
impl Drop for HubModel {
    fn drop(&mut self) {
        // A cache that cannot be written is no reason to refuse a model.
        let _ = self.move_ref();
    }
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn in_time<T: Send>(request: impl Future<Output = HFResult<T>> + Send) -> HFResult<T> {
    let timed = block_on(async { tokio::time::timeout(FILE_TIMEOUT, request).await });
    timed.unwrap_or_else(|_| Err(HFError::Other("it did not answer in time".into())))
}

fn explain(failure: HFError) -> Error {
    match failure {
        HFError::AuthRequired { .. } | HFError::Forbidden { .. } => Error::new(
            ErrorKind::NotFound,
            "this is no local path, and no model that the hub lets you read; check the name, or set HF_TOKEN",
        ),
        HFError::RateLimited { .. } => Error::new(
            ErrorKind::Io,
            "the hub has had too many requests; try again later, or set HF_TOKEN for a higher limit",
        ),
        other => Error::new(ErrorKind::Io, format!("the hub failed; try again: {other}"))
            .caused_by(other),
    }
}

impl Folder for HubModel {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.read_cached(name)
            .unwrap_or_else(|| self.read_uncached(name))
    }

    /// Other clients leave no record of such a file, and their caches must serve without the hub.
    fn read_rare(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self.read_cached(name) {
            Some(cached) => cached,
            None if !self.is_online() => Ok(None),
            None if self.has_answered.get() => self.read_uncached(name),
            None => self.download(name).ok().transpose(),
        }
    }

    fn describe(&self, name: &str) -> String {
        format!("{}/{name}", self.source)
    }
}
