//! Makes several fields of one `wordpiece_encode` cost one call.
//!
//! DataFusion's last rules push each field access down into the projection that makes the struct, and so copy the
//! call. This rule runs after them, and has DataFusion share the copies again.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::prelude::SessionContext;

const NAME: &str = "wordpiece_encode_once";

pub(crate) fn register(context: &SessionContext) {
    context.remove_optimizer_rule(NAME);
    context.add_optimizer_rule(Arc::new(EncodeOnce));
}

#[derive(Debug)]
struct EncodeOnce;

fn repeats_a_call(expressions: &[Expr]) -> Result<bool> {
    let mut calls = HashSet::new();
    let mut is_repeated = false;
    for expression in expressions {
        expression.apply(|part| {
            if matches!(part, Expr::ScalarFunction(call) if call.name() == "wordpiece_encode") {
                is_repeated |= !calls.insert(part);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(is_repeated)
}

impl OptimizerRule for EncodeOnce {
    fn name(&self) -> &str {
        NAME
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match &plan {
            LogicalPlan::Projection(projection) if repeats_a_call(&projection.expr)? => {
                CommonSubexprEliminate::new().rewrite(plan, config)
            }
            _ => Ok(Transformed::no(plan)),
        }
    }
}
