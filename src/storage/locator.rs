//! From what a user typed to a location.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use url::{Position, Url};

use super::backend::Backend;
use super::local::{Local, resolve};
use super::location::Location;
use super::remote::Remote;
use super::stores::object_store;
use crate::error::{Error, InFile, Result};

/// Keeps one client a bucket, so that its connections are reused.
#[derive(Clone, Default)]
pub(crate) struct Locator(Arc<Mutex<HashMap<String, Arc<dyn Backend>>>>);

fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| {
        !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

impl Locator {
    /// The backend of `root`, such as `s3://bucket`, or of local disk for the empty string.
    pub fn backend(
        &self,
        root: &str,
        make: impl FnOnce() -> Result<Arc<dyn Backend>>,
    ) -> Result<Arc<dyn Backend>> {
        let mut backends = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !backends.contains_key(root) {
            backends.insert(root.into(), make()?);
        }
        Ok(Arc::clone(&backends[root]))
    }

    pub fn locate(&self, text: &str) -> Result<Location> {
        if text.is_empty() {
            return Err(Error::usage("a path cannot be empty"));
        }
        if !is_url(text) {
            return self.local(Path::new(text));
        }
        let mut url = Url::parse(text)
            .map_err(|error| Error::usage(format!("a URL is not valid: {error}")))?;
        if url.scheme() == "file" {
            return self.local(
                &url.to_file_path()
                    .map_err(|()| Error::usage("a file URL must look like file:///path"))?,
            );
        }
        let is_http = url.scheme().starts_with("http");
        if !is_http && url.password().is_some() {
            return Err(Error::usage(
                "credentials belong in the environment, not in the URL",
            ));
        }
        let query = url.query().filter(|_| is_http);
        let backend = self.backend(
            &[&url[..Position::BeforePath], query.unwrap_or_default()].concat(),
            || {
                let secrets = [query, url.password()]
                    .into_iter()
                    .flatten()
                    .filter(|secret| !secret.is_empty())
                    .map(String::from)
                    .collect();
                Ok(Arc::new(
                    Remote::new(object_store(&url)?).with_secrets(secrets),
                ))
            },
        )?;
        let path = if is_http {
            // Neither can fail on a URL with a host.
            let _ = (url.set_username(""), url.set_password(None));
            object_store::path::Path::from_url_path(url.path())
                .map_err(Error::usage)?
                .to_string()
        } else {
            // As in the stores' own tools, a key is taken as written: `%`, `?` and `#` are part of it.
            text.splitn(4, '/').nth(3).unwrap_or_default().to_owned()
        };
        Ok(Location::new(
            backend,
            &format!("{}/", &url[..Position::BeforePath]),
            &path,
        ))
    }

    fn local(&self, path: &Path) -> Result<Location> {
        Ok(Location::new(
            self.backend("", || Ok(Arc::new(Local)))?,
            "",
            &resolve(path).in_file(path.display())?,
        ))
    }
}
