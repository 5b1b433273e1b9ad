//! Object stores, through the `object_store` crate, which also retries what fails.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{
    GetOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload,
    PutResult, UploadPart, WriteMultipart,
};

use super::backend::{Backend, Fetched, Listing, Stat, Upload, WriteMode};
use super::location::{REQUESTS, try_map};
use super::stores::redact;
use crate::error::{Error, ErrorKind, Result};

/// Some stores want parts of one size. S3's 10,000 parts then make 80 GB.
pub(crate) const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;
const DENIED: &str = "access is denied; check the credentials";

impl From<object_store::Error> for Error {
    /// The error is not kept as the source, because its text may hold secrets.
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        let mut message = error.to_string();
        let causes =
            std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
        if let Some(root) = causes.last().map(ToString::to_string)
            && !message.contains(&root)
        {
            message = format!("{message}: {root}");
        }
        if matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
            || message.contains("403 Forbidden")
        {
            message = format!("{DENIED}: {message}");
        }
        let kind = match error {
            NotFound { .. } => ErrorKind::NotFound,
            _ => ErrorKind::Io,
        };
        Self::new(kind, redact(&message))
    }
}

/// Whether a store refused a request for want of permission.
pub(crate) fn is_denied(error: &Error) -> bool {
    error.cause().starts_with(DENIED)
}

fn stat_of(meta: &ObjectMeta) -> Stat {
    let version = match &meta.e_tag {
        // Azure quotes an ETag in a response and not in a listing.
        Some(tag) => tag.trim_matches('"').to_owned(),
        None => meta.last_modified.timestamp().to_string(),
    };
    Stat {
        size: meta.size,
        version,
        inode_changed: None,
    }
}

fn parse(path: &str) -> Result<Path> {
    Path::parse(path).map_err(Error::usage)
}

pub(crate) struct Remote {
    store: Arc<dyn ObjectStore>,
    /// The query and password of the URL, which messages must not repeat.
    secrets: Vec<String>,
    /// A presigned URL allows GET and nothing else.
    allows_head: bool,
}

impl Remote {
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self {
            store,
            secrets: Vec::new(),
            allows_head: true,
        }
    }

    /// For a URL that carries its own authorization.
    pub fn with_secrets(self, secrets: Vec<String>) -> Self {
        Self {
            allows_head: secrets.is_empty(),
            secrets,
            ..self
        }
    }

    fn explain(&self, error: object_store::Error) -> Error {
        let error = Error::from(error);
        let mut cause = error.cause().to_owned();
        for secret in &self.secrets {
            cause = cause.replace(secret, "***");
        }
        Error::new(error.kind(), cause)
    }

    /// Consoles and Hadoop mark a folder with an empty object whose key ends in a slash. The client
    /// drops that slash, so a marker shows as an empty file.
    async fn is_folder_marker(&self, folder: &Path, name: &str, listing: &Listing) -> Result<bool> {
        let inside = format!("{name}/");
        let mut later = listing.range(inside.clone()..);
        if later
            .next()
            .is_some_and(|(other, _)| other.starts_with(&inside))
        {
            return Ok(true);
        }
        let has_extension = name
            .rsplit('/')
            .next()
            .is_some_and(|last| last.contains('.'));
        Ok(!has_extension && self.stat(&format!("{folder}/{name}")).await?.is_none())
    }
}

#[async_trait]
impl Backend for Remote {
    async fn list(&self, folder: &str, skip: for<'a> fn(&'a str) -> bool) -> Result<Listing> {
        let folder = parse(folder)?;
        let mut objects = self.store.list(Some(&folder));
        let mut listing = Listing::new();
        while let Some(meta) = objects.try_next().await? {
            let below = meta.location.as_ref().strip_prefix(folder.as_ref());
            let name = below.unwrap_or_default().trim_start_matches('/');
            // A marker must not take the place of a real object of the same name.
            let is_shadowed = meta.size == 0 && listing.contains_key(name);
            if !name.is_empty() && !name.split('/').any(skip) && !is_shadowed {
                listing.insert(name.into(), stat_of(&meta));
            }
        }

        let empty = listing.iter().filter(|(_, stat)| stat.size == 0);
        let empty: Vec<String> = empty.map(|(name, _)| name.clone()).collect();
        let folder = &folder;
        let listed = &listing;
        let markers = try_map(empty, REQUESTS, |name| async move {
            let is_marker = self.is_folder_marker(folder, &name, listed).await?;
            Ok(is_marker.then_some(name))
        });
        for marker in markers.await?.into_iter().flatten() {
            listing.remove(&marker);
        }
        Ok(listing)
    }

    async fn stat(&self, path: &str) -> Result<Option<Stat>> {
        let path = parse(path)?;
        if path.as_ref().is_empty() {
            return Ok(None);
        }
        let options = GetOptions {
            head: self.allows_head,
            ..GetOptions::default()
        };
        match self.store.get_opts(&path, options).await {
            Ok(response) => Ok(Some(stat_of(&response.meta))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.explain(error)),
        }
    }

    async fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<Fetched> {
        let path = parse(path)?;
        let options = GetOptions {
            range: range.map(Into::into),
            ..GetOptions::default()
        };
        let response = self.store.get_opts(&path, options).await;
        let response = response.map_err(|error| self.explain(error))?;
        let stat = stat_of(&response.meta);
        let bytes = response
            .bytes()
            .await
            .map_err(|error| self.explain(error))?;
        Ok(Fetched { bytes, stat })
    }

    async fn upload(&self, path: &str, _: &str, mode: WriteMode) -> Result<Box<dyn Upload>> {
        Ok(Box::new(RemoteUpload {
            store: Arc::clone(&self.store),
            path: parse(path)?,
            mode,
            held: Vec::new(),
            multipart: None,
        }))
    }

    async fn transfer(&self, from: &str, to: &str) -> Result<()> {
        Ok(self.store.copy(&parse(from)?, &parse(to)?).await?)
    }

    async fn delete(&self, path: &str) -> Result<()> {
        match self.store.delete(&parse(path)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn is_remote(&self) -> bool {
        true
    }
}

/// One conditional put, or a multipart upload once a write follows a full part.
struct RemoteUpload {
    store: Arc<dyn ObjectStore>,
    path: Path,
    mode: WriteMode,
    /// What has been written before the upload had parts.
    held: Vec<Bytes>,
    multipart: Option<Multipart>,
}

struct Multipart {
    writer: WriteMultipart,
    upload: SharedUpload,
}

#[async_trait]
impl Upload for RemoteUpload {
    async fn write(&mut self, pieces: Vec<Bytes>) -> Result<()> {
        if self.multipart.is_none() && self.held.iter().map(Bytes::len).sum::<usize>() >= PART_BYTES
        {
            let upload = SharedUpload::new(self.store.put_multipart(&self.path).await?);
            let writer = WriteMultipart::new_with_chunk_size(Box::new(upload.clone()), PART_BYTES);
            self.multipart = Some(Multipart { writer, upload });
        }
        self.held.extend(pieces);
        if let Some(Multipart { writer, .. }) = &mut self.multipart {
            for piece in self.held.drain(..) {
                writer.put(piece);
            }
            writer.wait_for_capacity(PARTS_IN_FLIGHT).await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if let Some(Multipart { writer, .. }) = &mut self.multipart {
            writer.wait_for_capacity(0).await?;
        }
        Ok(())
    }

    async fn commit(self: Box<Self>) -> Result<bool> {
        if let Some(Multipart { writer, mut upload }) = self.multipart {
            let finished = writer.finish().await;
            // This does nothing after a success, and after a failure that failure is the one to report.
            let _ = upload.abort().await;
            return Ok(finished.map(|_| true)?);
        }
        let mode = match self.mode {
            WriteMode::IfAbsent => PutMode::Create,
            WriteMode::Replace | WriteMode::Disposable => PutMode::Overwrite,
        };
        let payload = PutPayload::from_iter(self.held);
        use object_store::Error::{AlreadyExists, Precondition};
        match self.store.put_opts(&self.path, payload, mode.into()).await {
            Ok(_) => Ok(true),
            Err(AlreadyExists { .. } | Precondition { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    async fn abort(self: Box<Self>) {
        if let Some(Multipart { mut writer, .. }) = self.multipart {
            // A part that lands after the abort would be kept. Failures here have nobody to go to.
            while writer.wait_for_capacity(0).await.is_err() {}
            let _ = writer.abort().await;
        }
    }
}

/// An upload that we can still abort after [`WriteMultipart::finish`], which does not when the last part fails.
#[derive(Clone, Debug)]
struct SharedUpload(Arc<Mutex<Option<Box<dyn MultipartUpload>>>>);

impl SharedUpload {
    fn new(upload: Box<dyn MultipartUpload>) -> Self {
        Self(Arc::new(Mutex::new(Some(upload))))
    }

    /// It is empty once the upload has ended.
    fn slot(&self) -> MutexGuard<'_, Option<Box<dyn MultipartUpload>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl MultipartUpload for SharedUpload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        let mut slot = self.slot();
        slot.as_mut()
            .expect("no part follows the end")
            .put_part(part)
    }

    async fn complete(&mut self) -> object_store::Result<PutResult> {
        let mut upload = self.slot().take().expect("an upload is completed once");
        let completed = upload.complete().await;
        if completed.is_err() {
            *self.slot() = Some(upload);
        }
        completed
    }

    async fn abort(&mut self) -> object_store::Result<()> {
        let Some(mut upload) = self.slot().take() else {
            return Ok(());
        };
        upload.abort().await
    }
}
