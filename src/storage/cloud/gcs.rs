//! Google Cloud Storage, through its XML API.

use std::sync::Arc;

use async_trait::async_trait;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse};
use object_store::gcp::GoogleCloudStorageBuilder;

use super::Cloud;
use super::exchange::{ConnectorTo, Service};
use crate::storage::connection::retries;

pub(in crate::storage) fn gcs(builder: GoogleCloudStorageBuilder) -> object_store::Result<Cloud> {
    let builder = builder.with_retry(retries());
    let client = builder.with_http_connector(ConnectorTo(Gcs)).build()?;
    Ok(Cloud(Arc::new(client)))
}

#[derive(Clone, Debug)]
struct Gcs;

#[async_trait]
impl Service for Gcs {
    /// A bearer token serves any request.
    async fn sign(&self, _: &mut HttpRequest) -> Result<(), HttpError> {
        Ok(())
    }

    async fn send(
        &self,
        connection: &HttpClient,
        mut request: HttpRequest,
    ) -> Result<HttpResponse, HttpError> {
        // `object_store` 0.13.2 mixes up its two kinds of copy, and forbids this one to overwrite.
        if request.headers().contains_key("x-goog-copy-source") {
            request.headers_mut().remove("x-goog-if-generation-match");
        }
        connection.execute(request).await
    }
}
