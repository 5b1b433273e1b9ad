//! The Hugging Face hub, through the `hf-hub` crate and the cache that all of the hub's clients share.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFError, HFRepository, HFResult, RepoTypeModel};

use super::CONFIG_FILE;
use super::folder::{Folder, check_size, read_file};
use crate::error::{Error, ErrorKind, Result};
use crate::hub::{client, is_name, is_true, variable};
use crate::runtime::block_on;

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

/// One revision of one model.
pub(super) struct HubModel {
    source: String,
    repository: HFRepository<RepoTypeModel>,
    /// It becomes a commit with the first file, so that all files are of one version.
    revision: RefCell<String>,
    /// The user has said that the cache is all there is.
    is_offline: bool,
    /// Why the hub is not asked any more.
    failure: RefCell<Option<Error>>,
    /// A file was taken for absent, which the cache could not confirm.
    has_guessed: Cell<bool>,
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
        Ok(Some(Self {
            source: source.into(),
            repository: client()?.model(owner, name),
            revision: RefCell::new(revision.into()),
            is_offline: is_offline(),
            failure: RefCell::default(),
            has_guessed: Cell::new(false),
        }))
    }

    pub fn warning(&self) -> Option<String> {
        self.has_guessed.get().then(|| {
            format!(
                "the cache may not hold every file of {}; load it once without HF_HUB_OFFLINE",
                self.source
            )
        })
    }

    /// Gives the file's path in the cache, which is filled first unless `cache_only`.
    fn cached_path(&self, name: &str, cache_only: bool) -> HFResult<PathBuf> {
        let announced = Arc::new(AnnouncedSize::default());
        let download = self
            .repository
            .download_file()
            .filename(name)
            .revision(self.revision.borrow().clone())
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
        if let Some(commit) = path.parent().and_then(Path::file_name) {
            self.revision.replace(commit.to_string_lossy().into_owned());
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
                let download = download.revision(self.revision.borrow().clone());
                let bytes = in_time(download.send())?;
                Ok(check_size(bytes.len() as u64).map(|()| bytes.into()))
            }
            file => file.map(read_file),
        }
    }

    fn read_cache(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self.cached_path(name, true) {
            Ok(path) => return read_file(File::open(path)?).map(Some),
            Err(HFError::EntryNotFound { .. }) => return Ok(None),
            Err(_) => {}
        }
        // The cache does not know whether the model has this file.
        if let Some(failure) = self.failure.borrow().clone() {
            return Err(failure);
        }
        if name == CONFIG_FILE {
            return Err(Error::new(
                ErrorKind::NotFound,
                "this is no local path, the file is not cached, and HF_HUB_OFFLINE is set",
            ));
        }
        // A download of a whole model leaves no record of the files that the model lacks.
        self.has_guessed.set(true);
        Ok(None)
    }

    /// Why no vocabulary was found.
    pub fn explain_absence(&self) -> Error {
        let cause = if self.is_offline {
            "this is no local path, the model is not cached, and HF_HUB_OFFLINE is set"
        } else {
            "this is no local path, and the hub has no such model with a tokenizer's files"
        };
        Error::new(ErrorKind::NotFound, cause)
    }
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
        other => Error::new(
            ErrorKind::Io,
            format!("the hub failed, and the cache lacks the file; try again: {other}"),
        )
        .caused_by(other),
    }
}

impl Folder for HubModel {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        if !self.is_offline && self.failure.borrow().is_none() {
            match self.download(name) {
                Ok(bytes) => return bytes.map(Some),
                Err(HFError::EntryNotFound { .. }) => return Ok(None),
                Err(failure) => self.failure.replace(Some(explain(failure))),
            };
        }
        self.read_cache(name)
    }

    fn describe(&self, name: &str) -> String {
        format!("{}/{name}", self.source)
    }
}
