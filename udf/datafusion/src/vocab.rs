//! `wordpiece_vocab([options])`: a table of `id`, `token` and `kind`.

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Column, Result, ScalarValue, UnnestOptions, plan_err};
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use wordpiece_arrow::{EncodeOptions, kernels};

use crate::options::{CallOptions, check_names};
use crate::{Tokenizers, external};

#[derive(Debug)]
pub(crate) struct VocabFunction(pub Tokenizers);

impl TableFunctionImpl for VocabFunction {
    fn call_with_args(&self, arguments: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let literal = match arguments.exprs() {
            [] => None,
            [Expr::Literal(ScalarValue::Struct(literal), _)] => Some(&**literal),
            _ => {
                return plan_err!(
                    "wordpiece_vocab takes nothing, or options such as {{tokenizer: 'name'}}"
                );
            }
        };
        literal
            .map(|literal| check_names("wordpiece_vocab", &[], literal.fields()))
            .transpose()?;
        let table =
            kernels::vocab(&CallOptions::parse(literal, EncodeOptions::new(), &self.0)?.tokenizer)
                .map_err(external)?;
        // Unnested literals, unlike a table in memory, can travel in a plan to a cluster.
        let names = table.schema_ref().fields().iter().map(|field| field.name());
        let list =
            |column| lit(SingleRowListArrayBuilder::new(Arc::clone(column)).build_list_scalar());
        let lists = LogicalPlanBuilder::empty(true).project(
            table
                .columns()
                .iter()
                .zip(names.clone())
                .map(|(column, name)| list(column).alias(name)),
        )?;
        let plan = lists
            .unnest_columns_with_options(
                names.map(Column::from_name).collect(),
                UnnestOptions::new(),
            )?
            .build()?;
        Ok(Arc::new(ViewTable::new(plan, None)))
    }
}
