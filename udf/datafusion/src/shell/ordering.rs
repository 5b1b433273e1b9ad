//! Refuses to order or compare a file's column whose numbers are text, where `9` would rank above `10`.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Operator, SortExpr};

use super::doubts;
use super::lineage::{named_column, origins};

/// The functions that choose among their arguments by their order.
const CHOOSERS: [&str; 4] = ["min", "max", "least", "greatest"];
const COMPARISONS: [Operator; 4] = [Operator::Lt, Operator::LtEq, Operator::Gt, Operator::GtEq];

pub(super) fn check(plan: &LogicalPlan) -> Result<()> {
    let check_node = |node: &LogicalPlan| {
        for key in ordered_by_node(node) {
            check_key(node, &key.expr)?;
        }
        node.apply_expressions(|expression| {
            expression.apply(|part| {
                for key in ordered_by_expression(part) {
                    check_key(node, key)?;
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    };
    plan.apply_with_subqueries(check_node).map(drop)
}

fn ordered_by_node(node: &LogicalPlan) -> &[SortExpr] {
    match node {
        LogicalPlan::Sort(sort) => &sort.expr,
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            distinct.sort_expr.as_deref().unwrap_or_default()
        }
        _ => &[],
    }
}

fn ordered_by_expression(expression: &Expr) -> Vec<&Expr> {
    let (name, arguments, order): (_, _, &[SortExpr]) = match expression {
        Expr::AggregateFunction(call) => {
            (call.func.name(), &call.params.args, &call.params.order_by)
        }
        Expr::WindowFunction(call) => (call.fun.name(), &call.params.args, &call.params.order_by),
        Expr::ScalarFunction(call) => (call.name(), &call.args, &[]),
        Expr::BinaryExpr(pair) if COMPARISONS.contains(&pair.op) => {
            return vec![&pair.left, &pair.right];
        }
        Expr::SetComparison(set) if COMPARISONS.contains(&set.op) => return vec![&set.expr],
        Expr::Between(range) => return vec![&range.expr, &range.low, &range.high],
        _ => return Vec::new(),
    };
    let compared = arguments.iter().filter(|_| CHOOSERS.contains(&name));
    compared.chain(order.iter().map(|key| &key.expr)).collect()
}

fn check_key(node: &LogicalPlan, key: &Expr) -> Result<()> {
    for input in node.inputs() {
        let place = named_column(input, key);
        for column in place.into_iter().flat_map(|at| origins(input, at)) {
            if let Some(doubt) = doubts::describe(&column) {
                let name = column.name();
                return plan_err!(
                    "an order is in doubt: {doubt}, or CAST({name:?} AS VARCHAR) to order texts"
                );
            }
        }
    }
    Ok(())
}
