//! When a name that is no table is looked for among the files.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{DynamicFileCatalog, TableProvider, UrlTableFactory};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use wordpiece_arrow::ErrorKind;
use wordpiece_arrow::frontend::TableFiles;
use wordpiece_arrow::runner::InputOptions;

use super::{kept, ordering};
use crate::columns::name_fields;

pub(super) fn look_up_with(context: &SessionContext, files: impl UrlTableFactory + 'static) {
    let catalogs = Arc::clone(context.state().catalog_list());
    let files = Arc::new(WhilePlanning(files));
    context.register_catalog_list(Arc::new(DynamicFileCatalog::new(catalogs, files)));
}

/// The files that a job would read for a name. `None` if it may be a misspelled table.
pub(super) async fn find_files(name: &str) -> Result<Option<TableFiles>> {
    match TableFiles::find(name, InputOptions::new()).await {
        // A URL is no table, and its error may say what would give access.
        Err(error) if error.kind() == ErrorKind::NotFound && !name.contains("://") => Ok(None),
        files => files.map(Some).map_err(crate::external),
    }
}

/// How far a statement has come. DataFusion also looks up the name of a table that is to be created, and a folder
/// of that name must not get in the way.
#[derive(Clone)]
enum Phase {
    Planning {
        new_table: Option<String>,
    },
    /// No more files are looked for, since the plan already holds those that it reads.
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

/// A job takes a key in a bucket as it is written, and DataFusion takes it for a part of a URL.
pub(super) fn escaped(name: &str) -> String {
    match name.split_once("://") {
        None | Some(("file" | "http" | "https", _)) => name.into(),
        Some(_) => name
            .replace('%', "%25")
            .replace('#', "%23")
            .replace('?', "%3F"),
    }
}

fn escape_locations(statement: &mut Statement) {
    let is_job = |format: &String| format.eq_ignore_ascii_case("shards");
    let locations = match statement {
        Statement::CopyTo(copy) if !copy.stored_as.as_ref().is_some_and(is_job) => {
            std::slice::from_mut(&mut copy.target)
        }
        Statement::CreateExternalTable(create) => &mut create.locations,
        _ => &mut [],
    };
    for location in locations {
        *location = escaped(location);
    }
}

/// Names the unnested fields that a statement prints or stores.
fn name_results(plan: LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Copy(_) | LogicalPlan::Ddl(_) => {
            let named = plan.map_children(|query| name_fields(query).map(Transformed::yes))?;
            Ok(named.data)
        }
        query => name_fields(query),
    }
}

pub(super) async fn execute(
    context: &SessionContext,
    mut statement: Statement,
) -> Result<DataFrame> {
    escape_locations(&mut statement);
    let planning = Phase::Planning {
        new_table: new_table(&statement),
    };
    let plan = PHASE
        .scope(planning, context.state().statement_to_plan(statement))
        .await?;
    ordering::check(&plan)?;
    let plan = kept::copy_as_a_job_would(name_results(plan)?)?;
    PHASE
        .scope(Phase::Running, context.execute_logical_plan(plan))
        .await
}

#[derive(Debug)]
struct WhilePlanning<F>(F);

#[async_trait]
impl<F: UrlTableFactory> UrlTableFactory for WhilePlanning<F> {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Self(files) = self;
        match PHASE.try_get() {
            Ok(Phase::Running) => Ok(None),
            // The new table's query may read a folder of that name, so only a failure to open it is ignored.
            Ok(Phase::Planning {
                new_table: Some(new),
            }) if new.eq_ignore_ascii_case(name) => {
                Ok(files.try_new(name).await.unwrap_or_default())
            }
            _ => files.try_new(name).await,
        }
    }
}
