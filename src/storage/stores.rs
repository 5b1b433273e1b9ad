//! From a URL and the standard environment variables to a store's client.

use std::sync::Arc;

use object_store::ClientConfigKey::Timeout;
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::{ClientOptions, ObjectStore};
use url::{Position, Url};

use super::cloud::{self, Cloud};
use super::connection::{Connector, REQUEST_TIMEOUT, retries};
use super::remote::Remote;
pub use super::secrets::redact;
use crate::error::{Error, Result};

const SCHEMES: &str = "s3://, gs://, az://, abfss://, hf://, http://, https:// and file://";

/// One client, in each of its roles.
struct Client {
    store: Arc<dyn ObjectStore>,
    pages: Option<Arc<dyn PaginatedListStore>>,
}

impl From<Cloud> for Client {
    fn from(cloud: Cloud) -> Self {
        Self {
            pages: Some(cloud.pages()),
            store: Arc::new(cloud),
        }
    }
}

/// The client for a URL's bucket, container or host, configured by the environment.
pub fn object_store(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    Ok(client(url)?.store)
}

/// The same client, as a backend.
pub(super) fn remote(url: &Url) -> Result<Remote> {
    let Client { store, pages } = client(url)?;
    Ok(Remote::new(store).with_pages(pages))
}

/// It makes no request, since SQL asks for a client from code that cannot wait.
fn client(url: &Url) -> Result<Client> {
    let root = &url[..Position::BeforePath];
    // Plain HTTP is used only where the user's own endpoint says so.
    let client = match url.scheme() {
        "s3" | "s3a" => {
            let builder = cloud::aws_settings()?.with_url(root).with_allow_http(true);
            let builder = builder.with_config(AmazonS3ConfigKey::Client(Timeout), timeout("AWS"));
            cloud::s3(builder).map(Client::from)
        }
        "gs" => {
            let builder = GoogleCloudStorageBuilder::from_env().with_url(root);
            let builder = builder.with_config(GoogleConfigKey::Client(Timeout), timeout("GOOGLE"));
            cloud::gcs(builder).map(Client::from)
        }
        "az" | "abfs" | "abfss" => {
            let builder = MicrosoftAzureBuilder::from_env()
                .with_url(root)
                .with_allow_http(true);
            let builder = builder.with_config(AzureConfigKey::Client(Timeout), timeout("AZURE"));
            cloud::azure(builder).map(Client::from)
        }
        "http" | "https" => web_client(url),
        other => {
            return Err(Error::usage(format!(
                "{other}:// is not a known store; these are: {SCHEMES}"
            )));
        }
    };
    client.map_err(|error| Error::usage(redact(&error.to_string())))
}

fn web_client(url: &Url) -> object_store::Result<Client> {
    let root = &url[..Position::BeforePath];
    let base = format!("{root}/{}", &url[Position::AfterPath..Position::AfterQuery]);
    let options = ClientOptions::new().with_allow_http(true);
    let signed_url = url.query().map(|_| url.clone());
    let store = HttpBuilder::new()
        .with_url(base)
        .with_client_options(options.with_timeout(REQUEST_TIMEOUT))
        .with_retry(retries())
        .with_http_connector(Connector { signed_url })
        .build()?;
    Ok(Client {
        store: Arc::new(store),
        pages: None,
    })
}

/// The user's own timeout for a cloud, such as `AWS_TIMEOUT`, or ours.
fn timeout(cloud: &str) -> String {
    let ours = |_| format!("{}s", REQUEST_TIMEOUT.as_secs());
    std::env::var(format!("{cloud}_TIMEOUT")).unwrap_or_else(ours)
}
