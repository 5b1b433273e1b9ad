//! Files as tables on a cluster, to which a plan can take only DataFusion's own readers.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, UrlTableFactory};
use datafusion::common::{GetExt, Result, plan_err};
use datafusion::datasource::file_format::json::JsonFormatFactory;
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::logical_expr::cast;
use datafusion::prelude::SessionContext;
use wordpiece_arrow::frontend::TableFiles;
use wordpiece_arrow::runner::InputOptions;

use super::keys::{convert_keys, key_names, typed_keys};
use super::names;
use super::own_readers::OwnReaders;

pub(super) fn register(context: &SessionContext) -> Result<()> {
    for extension in ["jsonl", "ndjson"] {
        let format = Arc::new(JsonLines { extension });
        context
            .state_ref()
            .write()
            .register_file_format(format, true)?;
    }
    let readers = OwnReaders::new(context);
    names::look_up_with(context, ClusterFiles { readers });
    Ok(())
}

/// DataFusion reads JSON Lines, but knows it only as `.json`.
#[derive(Debug)]
struct JsonLines {
    extension: &'static str,
}

impl GetExt for JsonLines {
    fn get_ext(&self) -> String {
        self.extension.into()
    }
}

impl FileFormatFactory for JsonLines {
    fn create(
        &self,
        session: &dyn Session,
        options: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        JsonFormatFactory::new().create(session, options)
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        JsonFormatFactory::new().default()
    }
}

#[derive(Debug)]
struct ClusterFiles {
    readers: OwnReaders,
}

#[async_trait]
impl UrlTableFactory for ClusterFiles {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let files = || TableFiles::find(name, InputOptions::new());
        let Some(table) = self.readers.open(name).await? else {
            // DataFusion would say that there is no such table.
            if files().await.is_ok() {
                return plan_err!(
                    "a cluster's SQL cannot read {name:?}, since it reads only Parquet, CSV and JSON Lines files, \
                     by their extension and without subfolders; copy the rows to Parquet with wordpiece-sql"
                );
            }
            return Ok(None);
        };
        let mut keys = Vec::new();
        if !key_names(&*table).is_empty()
            && let Ok(files) = files().await
        {
            keys = typed_keys(&*table, &files);
        }
        // An executor knows casts, and not our parser of keys.
        convert_keys(table, &keys, |key, text| cast(text, key.data_type())).map(Some)
    }
}
