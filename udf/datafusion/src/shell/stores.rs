//! Object stores that appear when a query names them.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use object_store::ObjectStore;
use url::Url;

#[derive(Debug, Default)]
struct FromEnvironment(DefaultObjectStoreRegistry);

impl ObjectStoreRegistry for FromEnvironment {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.0.get_store(url).or_else(|_| {
            let store = wordpiece_arrow::internal::object_store(url).map_err(crate::external)?;
            self.0.register_store(url, Arc::clone(&store));
            Ok(store)
        })
    }
}

/// A runtime that reaches `s3://`, `gs://`, `az://` and `http(s)://` as the environment configures them.
pub fn runtime() -> Result<Arc<RuntimeEnv>> {
    RuntimeEnvBuilder::new()
        .with_object_store_registry(Arc::new(FromEnvironment::default()))
        // A listing that is remembered would hide the files that have been written since.
        .with_object_list_cache_limit(0)
        .build_arc()
}
