//! Files as tables: `FROM 'name'`, and `FROM wordpiece_read('name', {options})`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{
    DynamicFileCatalog, TableFunctionArgs, TableFunctionImpl, TableProvider, UrlTableFactory,
};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::datasource::dynamic_file::DynamicListTableFactory;
use datafusion::logical_expr::Expr;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use tokio::runtime::Handle;
use wordpiece_arrow::ErrorKind;
use wordpiece_arrow::internal::Table;
use wordpiece_arrow::runner::InputOptions;

use super::table::FileTable;
use crate::external;
use crate::options::{Entry, entries, refused};

pub(super) fn register(context: &SessionContext) {
    let parquet = DynamicListTableFactory::default();
    parquet.session_store().with_state(context.state_weak_ref());
    let catalogs = Arc::clone(context.state().catalog_list());
    context.register_catalog_list(Arc::new(DynamicFileCatalog::new(
        catalogs,
        Arc::new(ByName { parquet }),
    )));
    context.register_udtf("wordpiece_read", Arc::new(WithOptions));
}

#[derive(Debug)]
struct ByName {
    /// DataFusion's own reader of Parquet can skip what a filter rules out, but leaves out subfolders.
    parquet: DynamicListTableFactory,
}

/// How far a statement has come. DataFusion also looks up the name of a table that is to be created, and a folder
/// of that name must not get in the way.
#[derive(Clone)]
enum Phase {
    Planning {
        new_table: Option<String>,
    },
    /// The plan holds every file that it reads.
    Running,
}

tokio::task_local! {
    static PHASE: Phase;
}

fn new_table(statement: &Statement) -> Option<String> {
    let name = match statement {
        Statement::CreateExternalTable(create) => &create.name,
        Statement::Statement(inner) => match &**inner {
            ast::Statement::CreateTable(create) => &create.name,
            _ => return None,
        },
        _ => return None,
    };
    Some(name.0.last()?.as_ident()?.value.clone())
}

pub(super) async fn execute(context: &SessionContext, statement: Statement) -> Result<DataFrame> {
    let planning = Phase::Planning {
        new_table: new_table(&statement),
    };
    let plan = PHASE
        .scope(planning, context.state().statement_to_plan(statement))
        .await?;
    PHASE
        .scope(Phase::Running, context.execute_logical_plan(plan))
        .await
}

#[async_trait]
impl UrlTableFactory for ByName {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        match PHASE.try_get() {
            Ok(Phase::Running) => Ok(None),
            // Its query may still read that folder.
            Ok(Phase::Planning {
                new_table: Some(new),
            }) if new.eq_ignore_ascii_case(name) => Ok(self.open(name).await.unwrap_or_default()),
            _ => self.open(name).await,
        }
    }
}

impl ByName {
    async fn open(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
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
