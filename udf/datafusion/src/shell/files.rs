//! Files as tables: `FROM 'name'`, and `FROM wordpiece_read('name', {options})`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider, UrlTableFactory};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::Expr;
use datafusion::prelude::SessionContext;
use tokio::runtime::Handle;
use wordpiece_arrow::frontend::{TableColumn, TableFiles};
use wordpiece_arrow::runner::{InputOptions, Workers};

use super::doubts::Doubts;
use super::own_readers::OwnReaders;
use super::table::FileProvider;
use super::{keys, names};
use crate::external;
use crate::options::{StatedOption, check_name, entries, refused};

/// Lets all that runs in the session find the value by its type.
fn share<T: Send + Sync + 'static>(context: &SessionContext, value: Arc<T>) {
    context
        .state_ref()
        .write()
        .config_mut()
        .set_extension(value);
}

pub(super) fn register(context: &SessionContext) -> Result<()> {
    // Every scan of the session, and every job of a copy, computes on these threads.
    let workers = Arc::new(Workers::new(None).map_err(external)?);
    share(context, Arc::clone(&workers));
    let doubts = Arc::new(Doubts::default());
    share(context, Arc::clone(&doubts));
    let opener = Opener { workers, doubts };
    let by_name = ByName {
        parquet: OwnReaders::new(context),
        opener: opener.clone(),
    };
    names::look_up_with(context, by_name);
    context.register_udtf("wordpiece_read", Arc::new(WithOptions { opener }));
    Ok(())
}

#[derive(Clone, Debug)]
struct Opener {
    workers: Arc<Workers>,
    doubts: Arc<Doubts>,
}

impl Opener {
    async fn open(&self, files: TableFiles) -> Result<Arc<dyn TableProvider>> {
        let table = FileProvider::open(files, &self.workers).await?;
        self.doubts.note(table.columns());
        Ok(Arc::new(table))
    }
}

#[derive(Debug)]
struct ByName {
    /// DataFusion's own reader of Parquet can skip what a filter rules out.
    parquet: OwnReaders,
    opener: Opener,
}

impl ByName {
    /// `None` unless DataFusion takes the same files as a job, and can join their columns.
    async fn as_parquet(&self, name: &str, files: &TableFiles) -> Option<Arc<dyn TableProvider>> {
        if !files.is_flat_parquet() || name.starts_with("hf:") {
            return None;
        }
        // DataFusion would drop the metadata, which a copy to shards needs, and panic at what we cannot read.
        let is_special =
            |column: &TableColumn| column.has_metadata() || column.check_is_readable().is_err();
        if files
            .first_columns()
            .await
            .unwrap_or_default()
            .iter()
            .any(is_special)
        {
            return None;
        }
        let table = self.parquet.open(name).await.ok()??;
        let is_the_same = self.parquet.reads_the_same(&*table, files).await.ok()?;
        is_the_same.then_some(table)
    }
}

#[async_trait]
impl UrlTableFactory for ByName {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(files) = names::find_files(name).await? else {
            return Ok(None);
        };
        let Some(table) = self.as_parquet(name, &files).await else {
            return self.opener.open(files).await.map(Some);
        };
        let typed_keys = keys::typed_keys(&*table, &files);
        self.opener.doubts.note(&typed_keys);
        keys::convert_keys(table, &typed_keys, keys::parse).map(Some)
    }
}

#[derive(Debug)]
struct WithOptions {
    opener: Opener,
}

fn input_options(entries: Vec<StatedOption>) -> Result<InputOptions> {
    let mut options = InputOptions::new();
    // It gives every column, and so has no use for the options that choose the text.
    let mut known = InputOptions::NAMES.to_vec();
    known.retain(|name| !["column", "template"].contains(name));
    for StatedOption { name, value } in entries {
        check_name("wordpiece_read", &name, &known)?;
        options = options.set(&name, &value).map_err(refused)?;
    }
    Ok(options)
}

impl TableFunctionImpl for WithOptions {
    fn call_with_args(&self, arguments: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let (name, stated) = match arguments.exprs() {
            [Expr::Literal(name, _)] => (name.try_as_str().flatten(), Vec::new()),
            [
                Expr::Literal(name, _),
                Expr::Literal(ScalarValue::Struct(literal), _),
            ] => (name.try_as_str().flatten(), entries(literal)?),
            _ => (None, Vec::new()),
        };
        let Some(name) = name else {
            return plan_err!(
                "wordpiece_read takes a path or a URL, and then options such as {{input_format: 'squad'}}"
            );
        };
        let options = input_options(stated)?;
        let opening = async {
            let files = TableFiles::find(name, options).await.map_err(external)?;
            self.opener.open(files).await
        };
        // Planning a table function is not async.
        tokio::task::block_in_place(|| Handle::current().block_on(opening))
    }
}
