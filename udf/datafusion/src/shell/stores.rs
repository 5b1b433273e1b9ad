//! Object stores that appear when a query names them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::common::Result;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use url::{Position, Url};

type ByRoot = HashMap<String, Arc<dyn ObjectStore>>;

/// DataFusion's own registry drops the user part of a URL, which for `abfss://` is the container.
#[derive(Debug, Default)]
struct FromEnvironment(Mutex<ByRoot>);

fn root_of(url: &Url) -> &str {
    &url[..Position::BeforePath]
}

impl FromEnvironment {
    fn stores(&self) -> MutexGuard<'_, ByRoot> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ObjectStoreRegistry for FromEnvironment {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.stores().insert(root_of(url).into(), store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        if let Some(store) = self.stores().get(root_of(url)) {
            return Ok(Arc::clone(store));
        }
        let store = match root_of(url) {
            "file://" => Arc::new(LocalFileSystem::new()),
            _ => wordpiece_arrow::frontend::object_store(url).map_err(crate::external)?,
        };
        self.register_store(url, Arc::clone(&store));
        Ok(store)
    }
}

/// A runtime that reaches `s3://`, `gs://`, `az://` and `http(s)://` as the environment configures them.
pub fn runtime() -> Result<Arc<RuntimeEnv>> {
    RuntimeEnvBuilder::new()
        .with_object_store_registry(Arc::new(FromEnvironment::default()))
        // A listing that is remembered would hide the files that have been written since.
        .with_object_list_cache_limit(0)
        // These two know a file by its key, size and time, and so can take one bucket's for another's.
        .with_metadata_cache_limit(0)
        .with_file_statistics_cache_limit(0)
        .build_arc()
}
