//! Files as tables: `FROM 'name'`, and `FROM wordpiece_read('name', {options})`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider, UrlTableFactory};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::datasource::dynamic_file::DynamicListTableFactory;
use datafusion::logical_expr::Expr;
use datafusion::prelude::SessionContext;
use tokio::runtime::Handle;
use wordpiece_arrow::ErrorKind;
use wordpiece_arrow::internal::Table;
use wordpiece_arrow::runner::InputOptions;

use super::names;
use super::table::FileTable;
use crate::external;
use crate::options::{Entry, entries, refused};

pub(super) fn register(context: &SessionContext) {
    let parquet = names::own_readers(context);
    names::look_up_with(context, ByName { parquet });
    context.register_udtf("wordpiece_read", Arc::new(WithOptions));
}

#[derive(Debug)]
struct ByName {
    /// DataFusion's own reader of Parquet can skip what a filter rules out, but leaves out subfolders.
    parquet: DynamicListTableFactory,
}

#[async_trait]
impl UrlTableFactory for ByName {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let table = match Table::find(name, InputOptions::new()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            table => table.map_err(external)?,
        };
        if table.is_flat_parquet()
            && !name.starts_with("hf:")
            && let Some(parquet) = self.parquet.try_new(name).await?
        {
            return Ok(Some(parquet));
        }
        Ok(Some(Arc::new(FileTable::open(table).await?)))
    }
}

#[derive(Debug)]
struct WithOptions;

fn input_options(entries: Vec<Entry>) -> Result<InputOptions> {
    let mut options = InputOptions::new();
    for Entry { name, value } in entries {
        if ["column", "template"].contains(&name.as_str()) {
            return plan_err!("wordpiece_read gives every column, so it has no option {name}");
        }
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
        let opening =
            async { FileTable::open(Table::find(name, options).await.map_err(external)?).await };
        // Planning a table function is not async.
        Ok(Arc::new(tokio::task::block_in_place(|| {
            Handle::current().block_on(opening)
        })?))
    }
}
