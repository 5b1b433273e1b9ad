//! A caller's own clients of object stores.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use object_store::ObjectStore;
use url::{Position, Url};

use super::backend::Backend;
use super::remote::Remote;
use crate::error::{Error, Result};

/// Your own clients of object stores, which serve their URLs in place of those that the environment
/// would configure. They come from version 0.13 of the `object_store` crate.
///
/// ```
/// use std::sync::Arc;
/// use wordpiece_arrow::Stores;
///
/// let stores = Stores::new().with("mem://corpus", Arc::new(object_store::memory::InMemory::new()))?;
/// # Ok::<(), wordpiece_arrow::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Stores(BTreeMap<String, Arc<Client>>);

/// We only pass requests on, so a panic cannot leave anything of ours half changed.
type Client = AssertUnwindSafe<Arc<dyn Backend>>;

impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Stores {
    /// No clients yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets `store` serve the URLs below `root`, which is a scheme and a bucket, as in `s3://corpus`.
    /// A store that takes an output must honour conditional puts.
    pub fn with(self, root: &str, store: Arc<dyn ObjectStore>) -> Result<Self> {
        let is_root = |url: &Url| {
            let is_bare = matches!(&url[Position::BeforePath..], "" | "/");
            is_bare && url.has_host() && url.password().is_none() && url.scheme() != "file"
        };
        let Some(url) = Url::parse(root).ok().filter(is_root) else {
            return Err(Error::usage(
                "a store's root must be a scheme and a bucket alone, as in s3://corpus",
            ));
        };
        Ok(self.with_backend(&url[..Position::BeforePath], Arc::new(Remote::new(store))))
    }

    /// The empty root is local disk.
    pub(crate) fn with_backend(mut self, root: &str, backend: Arc<dyn Backend>) -> Self {
        self.0
            .insert(root.into(), Arc::new(AssertUnwindSafe(backend)));
        self
    }

    pub(super) fn get(&self, root: &str) -> Option<Arc<dyn Backend>> {
        self.0.get(root).map(|client| Arc::clone(&client.0))
    }
}
