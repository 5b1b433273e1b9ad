//! Makes a `COPY … STORED AS SHARDS` write the values that a job would.
//!
//! A query computes with a CSV file's `1.10` as the float 1.1, and a job keeps it as text. So a column that the query
//! passes on untouched gets a *twin*: the same column as a job keeps it, which travels beside it from the scan on. The
//! query filters, joins and sorts by the column, and the copy takes the twin.
//!
//! A workbook's column has a second twin, with the numbers as they are stored. The copy hands on both, and the job
//! chooses between them as it would in the file.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result, internal_datafusion_err};
use datafusion::datasource::file_format::{file_type_to_format, format_as_file_type};
use datafusion::datasource::provider_as_source;
use datafusion::functions_aggregate::expr_fn::min;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, LogicalPlan, LogicalPlanBuilder, Projection, TableScan, Union, cast,
};
use wordpiece_arrow::frontend::{STORED_NUMBERS_PREFIX, TableColumn};

use super::keys;
use super::lineage::{origins, passed_on};
use super::table::FileProvider;
use crate::shards::{ShardsFactory, may_read_into};

/// Gives a twin's form of a file's column, or `None` if the column needs no such twin.
type TwinForm = fn(&TableColumn) -> Option<TableColumn>;

/// A column to add to a plan.
#[derive(Clone)]
struct Twin {
    /// The index of the plan's column that it stands for.
    of: usize,
    /// The same in every node that it passes.
    name: String,
    form: TwinForm,
    data_type: DataType,
}

impl Twin {
    /// `None` if the plan's column `at` is computed, or needs no twin of this form.
    fn new(plan: &LogicalPlan, at: usize, name: &str, form: TwinForm) -> Option<Self> {
        let column = origins(plan, at).iter().find_map(form)?;
        Some(Self {
            of: at,
            name: name.into(),
            form,
            data_type: column.data_type(),
        })
    }

    fn column_in(&self, plan: &LogicalPlan) -> Result<Expr> {
        let found = plan
            .schema()
            .qualified_field_with_unqualified_name(&self.name)?;
        Ok(Expr::Column(Column::from(found)))
    }
}

/// Leaves any plan alone but a copy to shards.
pub(super) fn copy_as_a_job_would(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |node: LogicalPlan| {
        let LogicalPlan::Copy(copy) = &node else {
            return Ok(Transformed::no(node));
        };
        Ok(match file_type_to_format(&copy.file_type)?.downcast_ref() {
            Some(factory) => Transformed::yes(copy_of_twins(copy, factory)?),
            None => Transformed::no(node),
        })
    };
    Ok(plan.transform_down(rewrite)?.data)
}

fn copy_of_twins(copy: &CopyTo, factory: &ShardsFactory) -> Result<LogicalPlan> {
    let query = &copy.input;
    let columns = query.schema().columns();
    let mut factory = factory.clone();
    let mut kept = Vec::new();
    let mut stored = Vec::new();
    for (at, column) in columns.iter().enumerate() {
        // A path such as `doc.text` leads into a struct, and not into the text of an object.
        let is_struct = matches!(query.schema().field(at).data_type(), DataType::Struct(_));
        if is_struct && may_read_into(&copy.options, &column.name) {
            continue;
        }
        let twin = |kind, form| Twin::new(query, at, &format!("__wordpiece_{kind}_{at}"), form);
        kept.extend(twin("kept", TableColumn::as_kept));
        stored.extend(twin("stored", TableColumn::as_stored));
        let metadata = TableColumn::stream_metadata(&origins(query, at));
        if !metadata.is_empty() {
            factory.metadata.insert(column.name.clone(), metadata);
        }
    }
    let query = with_twins(query, &[&kept[..], &stored].concat())?;
    let mut selected = Vec::from_iter(columns.iter().cloned().map(Expr::Column));
    let renamed = |twin: &Twin, prefix: &str| -> Result<Expr> {
        let Column { relation, name, .. } = &columns[twin.of];
        let column = twin.column_in(&query)?;
        Ok(column.alias_qualified(relation.clone(), format!("{prefix}{name}")))
    };
    for twin in &kept {
        selected[twin.of] = renamed(twin, "")?;
    }
    for twin in &stored {
        selected.push(renamed(twin, STORED_NUMBERS_PREFIX)?);
    }
    Ok(LogicalPlan::Copy(CopyTo {
        input: project(query, selected)?,
        file_type: format_as_file_type(Arc::new(factory)),
        ..copy.clone()
    }))
}

fn project(plan: LogicalPlan, selected: Vec<Expr>) -> Result<Arc<LogicalPlan>> {
    let projection = Projection::try_new(selected, Arc::new(plan))?;
    Ok(Arc::new(LogicalPlan::Projection(projection)))
}

/// The plan with the same rows and columns, and the twins among them.
fn with_twins(plan: &LogicalPlan, twins: &[Twin]) -> Result<LogicalPlan> {
    if twins.is_empty() {
        return Ok(plan.clone());
    }
    if let LogicalPlan::TableScan(scan) = plan {
        return scan_with_twins(scan, twins);
    }
    let mut side = 0;
    let add_to_input = |input: LogicalPlan| {
        let in_input = |twin: &Twin| {
            Twin::new(
                &input,
                passed_on(plan, twin.of)[side]?,
                &twin.name,
                twin.form,
            )
        };
        let needed = Vec::from_iter(twins.iter().filter_map(in_input));
        side += 1;
        with_twins(&input, &needed).map(Transformed::yes)
    };
    let node = plan.clone().map_children(add_to_input)?.data;
    pass_twins_on(node, twins)?.recompute_schema()
}

fn scan_with_twins(scan: &TableScan, twins: &[Twin]) -> Result<LogicalPlan> {
    let widened = FileProvider::of_scan(scan, |table| {
        let kept = |twin: &Twin| {
            let column = table.column(scan.projected_schema.field(twin.of).name())?;
            Some((twin.name.clone(), (twin.form)(column)?))
        };
        Some(table.with_columns(twins.iter().filter_map(kept)))
    });
    let table =
        widened.ok_or_else(|| internal_datafusion_err!("only a table of files has twins"))?;
    let source = provider_as_source(Arc::new(table));
    LogicalPlanBuilder::scan(scan.table_name.clone(), source, None)?.build()
}

/// Makes a node, whose inputs have the twins, give them too.
fn pass_twins_on(mut node: LogicalPlan, twins: &[Twin]) -> Result<LogicalPlan> {
    // `1.1` and `1.10` fall into one group, which takes one of those spellings.
    let one_of_each = |input: &LogicalPlan| -> Result<Vec<Expr>> {
        let least = |twin: &Twin| Ok(min(twin.column_in(input)?).alias(&twin.name));
        twins.iter().map(least).collect()
    };
    match &mut node {
        LogicalPlan::Projection(projection) => {
            for twin in twins {
                let column = match keys::parsed_by(&projection.expr[twin.of]) {
                    Some(key) => key.text.clone().alias(&twin.name),
                    None => twin.column_in(&projection.input)?,
                };
                projection.expr.push(column);
            }
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            for twin in twins {
                distinct.select_expr.push(twin.column_in(&distinct.input)?);
            }
        }
        LogicalPlan::Aggregate(aggregate) => {
            aggregate.aggr_expr.extend(one_of_each(&aggregate.input)?)
        }
        LogicalPlan::Distinct(Distinct::All(input)) => {
            let groups = Aggregate::try_new(
                Arc::clone(input),
                own_columns(input, twins),
                one_of_each(input)?,
            )?;
            return Ok(LogicalPlan::Aggregate(groups));
        }
        LogicalPlan::Union(union) => {
            let branches = union
                .inputs
                .iter()
                .map(|branch| with_twins_last(branch, twins));
            let union = Union::try_new_with_loose_types(branches.collect::<Result<_>>()?)?;
            return Ok(LogicalPlan::Union(union));
        }
        // The rest pass on all columns of their inputs.
        _ => {}
    }
    Ok(node)
}

fn own_columns(plan: &LogicalPlan, twins: &[Twin]) -> Vec<Expr> {
    let is_own = |column: &Column| twins.iter().all(|twin| twin.name != column.name);
    let columns = plan.schema().columns().into_iter();
    columns.filter(is_own).map(Expr::Column).collect()
}

/// A union matches columns by their places. A branch that lacks a twin gives its own column in the twin's type.
fn with_twins_last(branch: &LogicalPlan, twins: &[Twin]) -> Result<Arc<LogicalPlan>> {
    let mut selected = own_columns(branch, twins);
    for twin in twins {
        let stand_in = cast(selected[twin.of].clone(), twin.data_type.clone()).alias(&twin.name);
        selected.push(twin.column_in(branch).unwrap_or(stand_in));
    }
    project(branch.clone(), selected)
}
