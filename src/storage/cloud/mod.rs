//! The clients of S3, Google Cloud Storage and Azure, corrected where `object_store` differs from
//! what the services need. SQL reaches them as plain stores, so the corrections lie below that trait.

mod azure;
mod exchange;
mod gcs;
mod keys;
mod profile;
mod s3;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::list::PaginatedListStore;
use object_store::path::Path;
use object_store::{
    CopyMode, CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

pub(super) use self::azure::azure;
use self::exchange::Purpose;
pub(super) use self::gcs::gcs;
pub(super) use self::keys::exact_page;
pub(super) use self::profile::aws_settings;
pub(super) use self::s3::s3;
use super::location::REQUESTS;

trait Client: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Client for T {}

/// A client whose requests go through an [`exchange`].
#[derive(Debug)]
pub(super) struct Cloud(Arc<dyn Client>);

impl Cloud {
    /// For [`exact_page`].
    pub fn pages(&self) -> Arc<dyn PaginatedListStore> {
        self.0.clone()
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// The clients of S3 and Azure delete only in bulk, which some services and credentials do not allow.
async fn delete_one(client: Arc<dyn Client>, path: Result<Path>) -> Result<Path> {
    let path = path?;
    let mut options = GetOptions::default();
    options.extensions.insert(Purpose::Delete);
    match client.get_opts(&path, options).await {
        Ok(_) | Err(Error::NotFound { .. }) => Ok(path),
        Err(error) => Err(error),
    }
}

#[async_trait]
impl ObjectStore for Cloud {
    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let client = Arc::clone(&self.0);
        let deletions = paths.map(move |path| delete_one(Arc::clone(&client), path));
        deletions.buffered(REQUESTS).boxed()
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        match options.mode {
            CopyMode::Overwrite => self.0.copy_opts(from, to, options).await,
            // S3 lacks it, and the correction for Google takes the condition off every copy.
            CopyMode::Create => Err(Error::NotSupported {
                source: "a copy cannot be conditional".into(),
            }),
        }
    }

    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.0.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.0.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(path, options).await
    }

    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(folder)
    }

    async fn list_with_delimiter(&self, folder: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(folder).await
    }
}
