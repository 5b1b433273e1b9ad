//! From what a user typed to a location.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use url::{Position, Url};

use super::backend::Backend;
use super::local::{Local, resolve};
use super::location::Location;
use super::own_stores::Stores;
use super::remote::Remote;
use super::stores::{object_store, remote};
use crate::error::{Error, InFile, Result};

/// Keeps one client a bucket, so that its connections are reused.
#[derive(Clone, Default)]
pub(crate) struct Locator {
    own: Stores,
    made: Arc<Mutex<HashMap<String, Arc<dyn Backend>>>>,
}

pub(crate) fn is_url(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+-".contains(&byte);
    text.split_once("://")
        .is_some_and(|(scheme, _)| !scheme.is_empty() && scheme.bytes().all(is_allowed))
}

impl Locator {
    pub fn new(own: &Stores) -> Self {
        Self {
            own: own.clone(),
            made: Arc::default(),
        }
    }

    /// The backend of `root`, such as `s3://bucket`, or of local disk for the empty string.
    fn backend(
        &self,
        root: &str,
        make: impl FnOnce() -> Result<Arc<dyn Backend>>,
    ) -> Result<Arc<dyn Backend>> {
        if let Some(own) = self.own.get(root) {
            return Ok(own);
        }
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        if !made.contains_key(root) {
            made.insert(root.into(), make()?);
        }
        Ok(Arc::clone(&made[root]))
    }

    pub fn locate(&self, text: &str) -> Result<Location> {
        if text.is_empty() {
            return Err(Error::usage("a path cannot be empty"));
        }
        if !is_url(text) {
            return self.local(Path::new(text));
        }
        let url = Url::parse(text)
            .map_err(|error| Error::usage(format!("a URL is not valid: {error}")))?;
        match url.scheme() {
            "file" => {
                let wrong = |()| Error::usage("a file URL must look like file:///path");
                self.local(&url.to_file_path().map_err(wrong)?)
            }
            "http" | "https" => self.on_the_web(url),
            "hf" => self.on_the_hub(text, None),
            _ => self.in_a_bucket(&url, text),
        }
    }

    /// Has the data set of the hub in which `url` lies read at `commit`, unless it has been located already.
    pub fn pin(&self, url: &str, commit: &str) -> Result<()> {
        self.on_the_hub(url, Some(commit)).map(drop)
    }

    fn local(&self, path: &Path) -> Result<Location> {
        let backend = self.backend("", || Ok(Arc::new(Local)))?;
        Ok(Location::new(
            backend,
            "",
            &resolve(path).in_file(path.display())?,
        ))
    }

    fn in_a_bucket(&self, url: &Url, text: &str) -> Result<Location> {
        if url.password().is_some() {
            return Err(Error::usage(
                "credentials belong in the environment, not in the URL",
            ));
        }
        let root = &url[..Position::BeforePath];
        let backend = self.backend(root, || Ok(Arc::new(remote(url)?)))?;
        // As in the stores' own tools, a key is taken as written: `%`, `?` and `#` are part of it.
        let key = text.splitn(4, '/').nth(3).unwrap_or_default();
        Ok(Location::new(backend, &format!("{root}/"), key))
    }

    fn on_the_web(&self, mut url: Url) -> Result<Location> {
        let authorized_root = [
            &url[..Position::BeforePath],
            url.query().unwrap_or_default(),
        ]
        .concat();
        let backend = self.backend(&authorized_root, || {
            let secrets = [url.query(), url.password()].into_iter().flatten();
            let secrets = secrets
                .filter(|secret| !secret.is_empty())
                .map(String::from);
            Ok(Arc::new(
                Remote::new(object_store(&url)?).with_secrets(secrets.collect()),
            ))
        })?;
        // Neither can fail on a URL with a host.
        let _ = url.set_username("");
        let _ = url.set_password(None);
        let path = object_store::path::Path::from_url_path(url.path()).map_err(Error::usage)?;
        let origin = format!("{}/", &url[..Position::BeforePath]);
        Ok(Location::new(backend, &origin, path.as_ref()))
    }

    #[cfg(feature = "hub")]
    fn on_the_hub(&self, text: &str, commit: Option<&str>) -> Result<Location> {
        use super::hub::datasets::{Dataset, DatasetUrl};

        let url = DatasetUrl::parse(text)?;
        let root = url.root();
        let backend = self.backend(&root, || Ok(Arc::new(Dataset::new(&url, commit)?)))?;
        Ok(Location::new(backend, &format!("{root}/"), &url.path))
    }

    #[cfg(not(feature = "hub"))]
    fn on_the_hub(&self, _: &str, _: Option<&str>) -> Result<Location> {
        Err(Error::usage("an hf:// URL needs the cargo feature hub"))
    }
}
