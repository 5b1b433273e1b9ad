//! S3, which tells a bucket's region only by refusing a request, and may report an error under 200.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use http::{Method, StatusCode};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer, AwsCredential};
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse};

use super::Cloud;
use super::exchange::{
    ConnectorTo, Credentials, Service, error_field, failure, header, read_body, setback,
};
use crate::storage::connection::retries;

/// The region that `object_store` signs for when it is given none.
const DEFAULT_REGION: &str = "us-east-1";

pub(in crate::storage) fn s3(builder: AmazonS3Builder) -> object_store::Result<Cloud> {
    let credentials = Credentials::unknown();
    let region = builder.get_config_value(&AmazonS3ConfigKey::Region);
    let connector = ConnectorTo(S3 {
        credentials: Arc::clone(&credentials),
        configured_region: region.unwrap_or_else(|| DEFAULT_REGION.into()),
        true_region: OnceLock::new(),
    });
    let builder = builder.with_retry(retries());
    let client = builder.with_http_connector(connector).build()?;
    credentials.set(client.credentials());
    Ok(Cloud(Arc::new(client)))
}

#[derive(Clone, Debug)]
struct S3 {
    credentials: Arc<Credentials<AwsCredential>>,
    configured_region: String,
    /// Set once S3 has named another.
    true_region: OnceLock<String>,
}

fn is_region(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    !text.is_empty() && text.bytes().all(is_allowed)
}

/// The counterpart of one of Amazon's public hosts in another region. Any other host stays in use.
pub(super) fn host_in(region: &str, host: &str) -> Option<String> {
    let is_service = |labels: &str| {
        let last = labels.rsplit('.').next();
        matches!(last, Some("s3" | "s3-fips" | "dualstack"))
    };
    let labels = host.strip_suffix(".amazonaws.com")?;
    let without_region = labels.rsplit_once('.').map(|(service, _)| service);
    let mut candidates = without_region.into_iter().chain([labels]);
    let service = candidates.find(|labels| is_service(labels))?;
    Some(format!("{service}.{region}.amazonaws.com"))
}

/// The region that a refusal gives as the bucket's.
async fn named_region(response: &mut HttpResponse) -> Result<Option<String>, HttpError> {
    let status = response.status();
    if !status.is_redirection() && status != StatusCode::BAD_REQUEST {
        return Ok(None);
    }
    let body = read_body(response).await?;
    let in_header = header(response.headers(), "x-amz-bucket-region");
    let mut named = std::iter::once(in_header).chain(error_field(&body, "Region"));
    Ok(named.find(|region| is_region(region)).map(String::from))
}

/// S3 sends the status of a copy or of the end of a multipart upload before it has done the work.
fn is_answered_early(request: &HttpRequest) -> bool {
    let query = request.uri().query().unwrap_or_default();
    let ends_upload = request.method() == Method::POST && query.contains("uploadId=");
    ends_upload || request.headers().contains_key("x-amz-copy-source")
}

/// Gives an early answer the status that its body calls for.
async fn correct_status(response: &mut HttpResponse) -> Result<(), HttpError> {
    let body = read_body(response).await?;
    if body.trim_ascii().is_empty() {
        return Err(setback("the answer ended before it told the outcome"));
    }
    *response.status_mut() = match error_field(&body, "Code") {
        None => return Ok(()),
        Some("InternalError" | "ServiceUnavailable" | "SlowDown") => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        Some("AccessDenied") => StatusCode::FORBIDDEN,
        Some(_) => StatusCode::BAD_REQUEST,
    };
    Ok(())
}

/// `None` for anything but hexadecimal digits, such as `UNSIGNED-PAYLOAD`.
fn decode_digest(digits: &str) -> Option<Vec<u8>> {
    let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    (0..digits.len()).step_by(2).map(byte).collect()
}

impl S3 {
    async fn redirect(&self, request: &mut HttpRequest, region: &str) -> Result<(), HttpError> {
        let host = request.uri().host().unwrap_or_default();
        if let Some(other) = host_in(region, host) {
            let moved = request.uri().to_string().replacen(host, &other, 1);
            *request.uri_mut() = moved.parse().map_err(failure)?;
        }
        self.sign(request).await
    }

    async fn send_to_the_bucket(
        &self,
        connection: &HttpClient,
        mut request: HttpRequest,
    ) -> Result<HttpResponse, HttpError> {
        let region = match self.true_region.get() {
            Some(region) => region,
            None => {
                let mut response = connection.execute(request.clone()).await?;
                match named_region(&mut response).await? {
                    Some(region) if region != self.configured_region => {
                        self.true_region.get_or_init(|| region)
                    }
                    _ => return Ok(response),
                }
            }
        };
        self.redirect(&mut request, region).await?;
        connection.execute(request).await
    }
}

#[async_trait]
impl Service for S3 {
    async fn sign(&self, request: &mut HttpRequest) -> Result<(), HttpError> {
        // A request to a public bucket has no signature.
        if request.headers_mut().remove(AUTHORIZATION).is_none() {
            return Ok(());
        }
        // This token of S3 Express belongs to a session, whose key the client keeps to itself.
        request.headers_mut().remove("x-amz-s3session-token");
        let digest = decode_digest(header(request.headers(), "x-amz-content-sha256"));
        let credential = self.credentials.current().await?;
        let region = self.true_region.get().unwrap_or(&self.configured_region);
        AwsAuthorizer::new(&credential, "s3", region)
            .with_sign_payload(digest.is_some())
            .authorize(request, digest.as_deref());
        Ok(())
    }

    async fn send(
        &self,
        connection: &HttpClient,
        request: HttpRequest,
    ) -> Result<HttpResponse, HttpError> {
        let is_answered_early = is_answered_early(&request);
        let mut response = self.send_to_the_bucket(connection, request).await?;
        if is_answered_early && response.status().is_success() {
            correct_status(&mut response).await?;
        }
        Ok(response)
    }
}
