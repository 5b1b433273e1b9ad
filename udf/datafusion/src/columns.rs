//! The model inputs as columns with their own names, which is how loaders take them.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, Result, internal_err};
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::DataFrame;

/// The functions whose structs are meant to be unnested.
const OF_STRUCTS: [&str; 4] = [
    "wordpiece_encode(",
    "wordpiece_windows(",
    "tokenizer_encode(",
    "tokenizer_windows(",
];

/// The field in a name such as `wordpiece_encode(t.text).input_ids`, which DataFusion gives to what it unnests.
fn unnested_field(name: &str) -> Option<&str> {
    let call = name.strip_prefix("UNNEST(").unwrap_or(name);
    let (_, field) = call.rsplit_once(").")?;
    let is_ours = OF_STRUCTS.iter().any(|start| call.starts_with(start));
    let is_name = field.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    (is_ours && is_name).then_some(field)
}

/// Renames the unnested fields among a plan's columns, except those whose names two columns would then have.
pub(crate) fn name_fields(plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    let short_name = |column: &Column| {
        unnested_field(&column.name)
            .unwrap_or(&column.name)
            .to_owned()
    };
    let names = Vec::from_iter(columns.iter().map(short_name));
    let selected = |(column, name): (&Column, &String)| {
        let is_unique = names.iter().filter(|&other| other == name).count() == 1;
        match *name != column.name && is_unique {
            true => Expr::Column(column.clone()).alias(name),
            false => Expr::Column(column.clone()),
        }
    };
    let selected = Vec::from_iter(columns.iter().zip(&names).map(selected));
    if selected
        .iter()
        .all(|column| matches!(column, Expr::Column(_)))
    {
        return Ok(plan);
    }
    LogicalPlanBuilder::from(plan).project(selected)?.build()
}

/// Gives the columns of `unnest(wordpiece_encode(…))` the names of their fields, such as `input_ids`. DataFusion puts
/// the whole call before those. A field keeps its long name if another column has, or would get, the short one.
///
/// ```
/// # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
/// let context = datafusion::prelude::SessionContext::new();
/// datafusion_wordpiece::register_all(&context);
/// let query = context.sql("SELECT unnest(wordpiece_encode('A red fox'))").await?;
/// let encoded = datafusion_wordpiece::with_field_names(query)?;
/// assert_eq!(encoded.schema().field(0).name(), "input_ids");
/// # Ok(()) }
/// ```
pub fn with_field_names(frame: DataFrame) -> Result<DataFrame> {
    let (state, plan) = frame.into_parts();
    Ok(DataFrame::new(state, name_fields(plan)?))
}

/// Adds a column for each field of `wordpiece_encode`, called with these arguments. The frame's session must have
/// our functions.
///
/// ```
/// # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
/// use datafusion::prelude::{SessionContext, col};
///
/// let context = SessionContext::new();
/// datafusion_wordpiece::register_all(&context);
/// let texts = context.sql("SELECT 'A red fox' AS text").await?;
/// let encoded = datafusion_wordpiece::with_encoded(texts, [col("text")])?;
/// assert_eq!(encoded.select_columns(&["input_ids", "attention_mask"])?.count().await?, 1);
/// # Ok(()) }
/// ```
pub fn with_encoded(
    frame: DataFrame,
    arguments: impl IntoIterator<Item = Expr>,
) -> Result<DataFrame> {
    let function = frame.registry().udf("wordpiece_encode")?;
    let call = function.call(arguments.into_iter().collect());
    let DataType::Struct(fields) = call.get_type(frame.schema())? else {
        return internal_err!("wordpiece_encode gives a struct");
    };
    let own = frame.schema().columns().into_iter().map(Expr::Column);
    let added = fields.iter().map(|field| {
        call.clone()
            .field(field.name().as_str())
            .alias(field.name())
    });
    let selected = Vec::from_iter(own.chain(added));
    frame.select(selected)
}
