//! Which column of a file a query passes on untouched, as one of its own.

use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};
use wordpiece_arrow::frontend::TableColumn;

use super::keys;
use super::table::FileProvider;

/// The column of `input` that an expression merely names or renames.
pub(super) fn named_column(input: &LogicalPlan, expression: &Expr) -> Option<usize> {
    match expression {
        Expr::Alias(alias) => named_column(input, &alias.expr),
        Expr::Column(column) => input.schema().maybe_index_of_column(column),
        _ => None,
    }
}

/// For each input of a plan's node, the column that the node passes on as its column `at`, if any.
pub(super) fn passed_on(node: &LogicalPlan, at: usize) -> Vec<Option<usize>> {
    let inputs = node.inputs();
    let among = |expressions: &[Expr]| {
        let expression = expressions.get(at);
        vec![expression.and_then(|expression| named_column(inputs[0], expression))]
    };
    match node {
        LogicalPlan::Projection(projection) => among(&projection.expr),
        LogicalPlan::Aggregate(aggregate) => among(&aggregate.group_expr),
        LogicalPlan::Distinct(Distinct::On(distinct)) => among(&distinct.select_expr),
        LogicalPlan::Distinct(Distinct::All(_))
        | LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Repartition(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Union(_) => vec![Some(at); inputs.len()],
        LogicalPlan::Join(_) | LogicalPlan::Unnest(_) | LogicalPlan::Window(_) => {
            let (table, field) = node.schema().qualified_field(at);
            let mut places = Vec::new();
            for input in inputs {
                let place = input.schema().index_of_column_by_name(table, field.name());
                // Both sides of an `EXCEPT` may have the name, and the rows are those of the first.
                let is_first = places.iter().all(Option::is_none);
                places.push(place.filter(|_| is_first));
            }
            places
        }
        _ => vec![None; inputs.len()],
    }
}

/// The columns of files that become a plan's column `at`. A union has several, and a computed column has none.
pub(super) fn origins(plan: &LogicalPlan, at: usize) -> Vec<TableColumn> {
    if let LogicalPlan::TableScan(scan) = plan {
        let name = scan.projected_schema.field(at).name();
        return Vec::from_iter(FileProvider::of_scan(scan, |table| {
            table.column(name).cloned()
        }));
    }
    if let LogicalPlan::Projection(projection) = plan
        && let Some(key) = keys::parsed_by(&projection.expr[at])
    {
        return vec![key.column.clone()];
    }
    let mut found = Vec::new();
    for (input, place) in plan.inputs().into_iter().zip(passed_on(plan, at)) {
        found.extend(place.into_iter().flat_map(|at| origins(input, at)));
    }
    found
}
