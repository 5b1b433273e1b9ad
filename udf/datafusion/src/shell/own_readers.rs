//! DataFusion's own readers of files, which it chooses by the extension.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::catalog::{TableProvider, UrlTableFactory};
use datafusion::common::{Result, internal_datafusion_err, plan_err};
use datafusion::datasource::dynamic_file::DynamicListTableFactory;
use datafusion::datasource::listing::{ListingTable, ListingTableConfig};
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use futures::{FutureExt, TryStreamExt};
use wordpiece_arrow::ErrorKind;
use wordpiece_arrow::frontend::{TableFiles, contain_panic};

use super::names::escaped;

/// DataFusion fills in nulls where a file lacks a column, and then refuses them if another file has it as required.
fn with_nullable_columns(table: Arc<dyn TableProvider>) -> Result<Arc<dyn TableProvider>> {
    let Some(listing) = table.downcast_ref::<ListingTable>() else {
        return Ok(table);
    };
    let schema = table.schema();
    // The keys of folders come last.
    let in_files = schema.fields().len() - listing.options().table_partition_cols.len();
    let nullable = |field: &Arc<Field>| Field::clone(field).with_nullable(true);
    let fields = Vec::from_iter(schema.fields()[..in_files].iter().map(nullable));
    let config = ListingTableConfig::new_with_multi_paths(listing.table_paths().clone())
        .with_listing_options(listing.options().clone())
        .with_schema(Schema::new_with_metadata(fields, schema.metadata().clone()).into());
    Ok(Arc::new(ListingTable::try_new(config)?))
}

#[derive(Debug)]
pub(super) struct OwnReaders(DynamicListTableFactory);

impl OwnReaders {
    pub fn new(context: &SessionContext) -> Self {
        let factory = DynamicListTableFactory::default();
        factory.session_store().with_state(context.state_weak_ref());
        Self(factory)
    }

    pub async fn open(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let escaped = escaped(name);
        let mut opening = self.0.try_new(&escaped);
        let unreadable =
            |_| Poll::Ready(plan_err!("DataFusion cannot read the schema of {name:?}"));
        // It panics at a column of Polars' 128-bit integers, in whichever file.
        let opened = poll_fn(|context| {
            let poll = || Ok(opening.poll_unpin(context));
            contain_panic(ErrorKind::Data, poll).unwrap_or_else(unreadable)
        });
        opened.await?.map(with_nullable_columns).transpose()
    }

    fn state(&self) -> Option<SessionState> {
        let session = self.0.session_store().get_session().upgrade()?;
        session.read().as_any().downcast_ref().cloned()
    }

    /// Whether one of its tables reads just the files that a job would.
    pub async fn reads_the_same(
        &self,
        table: &dyn TableProvider,
        files: &TableFiles,
    ) -> Result<bool> {
        let Some(table) = table.downcast_ref() else {
            return Ok(false);
        };
        let mut theirs = self.file_names(table).await?;
        let mut ours = Vec::from_iter(files.file_names());
        theirs.sort();
        ours.sort();
        Ok(theirs == ours)
    }

    /// The last part of the path of each file that the table reads.
    async fn file_names(&self, table: &ListingTable) -> Result<Vec<String>> {
        let state = self
            .state()
            .ok_or_else(|| internal_datafusion_err!("the session has ended"))?;
        let extension = &table.options().file_extension;
        let mut names = Vec::new();
        for url in table.table_paths() {
            let store = state.runtime_env().object_store(url)?;
            let mut files = url.list_all_files(&state, &*store, extension).await?;
            while let Some(file) = files.try_next().await? {
                names.extend(file.location.filename().map(String::from));
            }
        }
        Ok(names)
    }
}
