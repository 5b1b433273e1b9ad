//! From a URL and the standard environment variables to a store's client.

use std::sync::Arc;

use object_store::ClientConfigKey::Timeout;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, ObjectStore};
use url::{Position, Url};

use super::connection::{Connector, retries};
use crate::error::{Error, Result};

/// The client's own 30 seconds are too few for several parts that share a slow uplink. A dead
/// connection is noticed long before this, by TCP's keep-alive.
const REQUEST_TIMEOUT: &str = "15m";
const SCHEMES: &str = "s3://, gs://, az://, abfss://, hf://, http://, https:// and file://";

/// The client for a URL's bucket, container or host, configured by the environment.
pub fn object_store(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let root = &url[..Position::BeforePath];
    // Plain HTTP is used only where the user's own endpoint says so.
    let store = match url.scheme() {
        "s3" | "s3a" => {
            check_aws_credentials()?;
            let builder = AmazonS3Builder::from_env()
                .with_url(root)
                .with_allow_http(true);
            let builder = builder.with_config(AmazonS3ConfigKey::Client(Timeout), timeout("AWS"));
            let builder = builder
                .with_retry(retries())
                .with_http_connector(Connector::default());
            builder.build().map(shared)
        }
        "gs" => {
            let builder = GoogleCloudStorageBuilder::from_env().with_url(root);
            let builder = builder.with_config(GoogleConfigKey::Client(Timeout), timeout("GOOGLE"));
            let builder = builder
                .with_retry(retries())
                .with_http_connector(Connector::default());
            builder.build().map(shared)
        }
        "az" | "abfs" | "abfss" => {
            let builder = MicrosoftAzureBuilder::from_env()
                .with_url(root)
                .with_allow_http(true);
            let builder = builder.with_config(AzureConfigKey::Client(Timeout), timeout("AZURE"));
            let builder = builder
                .with_retry(retries())
                .with_http_connector(Connector::default());
            builder.build().map(shared)
        }
        "http" | "https" => {
            let base = format!("{root}/{}", &url[Position::AfterPath..Position::AfterQuery]);
            let options = ClientOptions::new().with_allow_http(true);
            let signed_url = url.query().map(|_| url.clone());
            HttpBuilder::new()
                .with_url(base)
                .with_client_options(options.with_config(Timeout, REQUEST_TIMEOUT))
                .with_retry(retries())
                .with_http_connector(Connector { signed_url })
                .build()
                .map(shared)
        }
        other => {
            return Err(Error::usage(format!(
                "{other}:// is not a known store; these are: {SCHEMES}"
            )));
        }
    };
    store.map_err(|error| Error::usage(redact(&error.to_string())))
}

/// The client for the files below `base`, which may keep failing for as long as `longest_outage`.
#[cfg(feature = "hub")]
pub(super) fn authorized_web_store(
    base: &str,
    token: Option<&str>,
    longest_outage: std::time::Duration,
) -> Result<Arc<dyn ObjectStore>> {
    let mut headers = object_store::HeaderMap::new();
    if let Some(token) = token {
        let mut value = object_store::HeaderValue::from_str(&format!("Bearer {token}"))
            .map_err(|_| Error::usage("HF_TOKEN holds a character that no token has"))?;
        value.set_sensitive(true);
        headers.insert("authorization", value);
    }
    let options = ClientOptions::new()
        .with_allow_http(true)
        .with_config(Timeout, REQUEST_TIMEOUT)
        .with_default_headers(headers);
    let retry = object_store::RetryConfig {
        retry_timeout: longest_outage,
        ..retries()
    };
    let builder = HttpBuilder::new()
        .with_url(base)
        .with_client_options(options)
        .with_retry(retry)
        .with_http_connector(Connector::default());
    builder.build().map(shared).map_err(Error::usage)
}

fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
    Arc::new(store)
}

/// The user's own timeout for a cloud, such as `AWS_TIMEOUT`, or ours.
fn timeout(cloud: &str) -> String {
    std::env::var(format!("{cloud}_TIMEOUT")).unwrap_or_else(|_| REQUEST_TIMEOUT.into())
}

/// The client falls back to the instance metadata service, and does not know the variable that forbids it.
fn check_aws_credentials() -> Result<()> {
    const SOURCES: [&str; 5] = [
        "AWS_ACCESS_KEY_ID",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_SKIP_SIGNATURE",
    ];
    let is_forbidden = std::env::var("AWS_EC2_METADATA_DISABLED")
        .is_ok_and(|value| value.eq_ignore_ascii_case("true"));
    if is_forbidden && SOURCES.iter().all(|name| std::env::var_os(name).is_none()) {
        return Err(Error::usage(
            "there are no credentials for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket",
        ));
    }
    Ok(())
}

/// Removes the environment's cloud credentials from a message, as stores echo them in errors.
pub fn redact(message: &str) -> String {
    let is_secret = |name: &str| {
        ["AWS_", "AZURE_", "GOOGLE_"]
            .iter()
            .any(|cloud| name.starts_with(cloud))
            && ["KEY", "SECRET", "TOKEN", "PASSWORD", "SAS"]
                .iter()
                .any(|word| name.contains(word))
    };
    let mut message = message.to_owned();
    for (name, value) in std::env::vars_os() {
        if let Some((_, value)) = name
            .to_str()
            .zip(value.to_str())
            .filter(|(name, value)| is_secret(name) && value.len() >= 4)
        {
            message = message.replace(value, "***");
        }
    }
    // A shared access signature travels in the query, where it is encoded otherwise.
    let mut parts = message.split("sig=");
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |clean, part| {
        format!(
            "{clean}sig=***{}",
            part.trim_start_matches(|c: char| !matches!(c, '&' | ' ' | ')'))
        )
    })
}
