//! Writing one object to a store.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::Error::{AlreadyExists, NotFound, Precondition};
use object_store::path::Path;
use object_store::{
    MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, PutPayload, PutResult, UploadPart,
    WriteMultipart,
};

use super::backend::{Upload, WriteMode};
use crate::error::Result;

/// Some stores want parts of one size.
pub(super) const PART_BYTES: usize = 8 << 20;
/// S3 takes 10,000 parts, and the last is left for a header.
pub(crate) const MOST_UPLOAD_BYTES: u64 = 9_999 * PART_BYTES as u64;
const PARTS_IN_FLIGHT: usize = 4;
/// The pauses between attempts to create an object that is refused as present, and yet is absent.
const CREATION_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];

/// One conditional put, or a multipart upload once a write follows a full part.
pub(super) struct RemoteUpload {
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

impl RemoteUpload {
    pub fn new(store: Arc<dyn ObjectStore>, path: Path, mode: WriteMode) -> Self {
        Self {
            store,
            path,
            mode,
            held: Vec::new(),
            multipart: None,
        }
    }
}

/// The client takes every 409 and 412 to mean that the object exists, so only the object proves it.
/// It is absent if the refusal had another cause, or if its writer has failed or deleted it since.
async fn create(store: &dyn ObjectStore, path: &Path, payload: PutPayload) -> Result<bool> {
    let mut pauses = CREATION_PAUSES.into_iter();
    loop {
        let put = store.put_opts(path, payload.clone(), PutMode::Create.into());
        let refusal = match put.await {
            Ok(_) => return Ok(true),
            Err(refusal @ (AlreadyExists { .. } | Precondition { .. })) => refusal,
            Err(error) => return Err(error.into()),
        };
        match store.head(path).await {
            Ok(_) => return Ok(false),
            Err(NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
        let Some(pause) = pauses.next() else {
            return Err(refusal.into());
        };
        tokio::time::sleep(pause).await;
    }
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
        let payload = PutPayload::from_iter(self.held);
        if self.mode == WriteMode::IfAbsent {
            return create(&*self.store, &self.path, payload).await;
        }
        self.store.put(&self.path, payload).await?;
        Ok(true)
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
