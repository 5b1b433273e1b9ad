//! Types for the keys of `key=value` folders, which DataFusion's own readers give as text, so that 9 ranks above 10.
//!
//! A view parses the keys. A filter on one still reaches the table below, which then skips whole folders.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, Result, exec_datafusion_err};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, cast,
};
use wordpiece_arrow::frontend::{TableColumn, TableFiles};

fn key_names(table: &dyn TableProvider) -> Vec<&str> {
    let listing = table.downcast_ref::<ListingTable>().into_iter();
    let keys = listing.flat_map(|listing| &listing.options().table_partition_cols);
    keys.map(|(name, _)| name.as_str()).collect()
}

/// The keys of a table that are more than plain text.
pub(super) fn typed_keys(table: &dyn TableProvider, files: &TableFiles) -> Vec<TableColumn> {
    let keys = key_names(table).into_iter();
    keys.map(|name| files.key_column(name))
        .filter(|key| key.data_type() != DataType::Utf8 || key.doubtful_value().is_some())
        .collect()
}

/// The table with what `convert` makes of each key's text.
pub(super) fn convert_keys(
    table: Arc<dyn TableProvider>,
    keys: &[TableColumn],
    convert: fn(&TableColumn, Expr) -> Expr,
) -> Result<Arc<dyn TableProvider>> {
    if keys.is_empty() {
        return Ok(table);
    }
    let scan = LogicalPlanBuilder::scan("files", provider_as_source(table), None)?;
    let select = |column: Column| match keys.iter().find(|key| key.name() == column.name) {
        Some(key) => convert(key, cast(Expr::Column(column), DataType::Utf8)).alias(key.name()),
        None => Expr::Column(column),
    };
    let selected = Vec::from_iter(scan.schema().columns().into_iter().map(select));
    let view = scan.project(selected)?.build()?;
    Ok(Arc::new(ViewTable::new(view, None)))
}

/// Unlike a cast, this expression can be [recognized](parsed_by) in a plan.
pub(super) fn parse(key: &TableColumn, text: Expr) -> Expr {
    let parser = KeyParser {
        key: key.clone(),
        signature: Signature::exact(vec![DataType::Utf8], Volatility::Immutable),
    };
    ScalarUDF::from(parser).call(vec![text])
}

pub(super) struct ParsedKey<'a> {
    pub column: &'a TableColumn,
    pub text: &'a Expr,
}

/// `None` unless the expression is one of [`parse`], under any name.
pub(super) fn parsed_by(expression: &Expr) -> Option<ParsedKey<'_>> {
    match expression {
        Expr::Alias(alias) => parsed_by(&alias.expr),
        Expr::ScalarFunction(call) => Some(ParsedKey {
            column: &call.func.inner().downcast_ref::<KeyParser>()?.key,
            text: call.args.first()?,
        }),
        _ => None,
    }
}

#[derive(Debug)]
struct KeyParser {
    key: TableColumn,
    signature: Signature,
}

impl PartialEq for KeyParser {
    fn eq(&self, other: &Self) -> bool {
        self.key.name() == other.key.name() && self.key.data_type() == other.key.data_type()
    }
}

impl Eq for KeyParser {}

impl Hash for KeyParser {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.name().hash(state);
    }
}

impl ScalarUDFImpl for KeyParser {
    fn name(&self) -> &str {
        "parse_key"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.key.data_type())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let texts = call.args[0].to_array(call.number_rows)?;
        // The folders of a view may have changed since it was made.
        let misfit = || {
            let (name, data_type) = (self.key.name(), self.key.data_type());
            exec_datafusion_err!(
                "the key {name:?} was {data_type}, which cannot hold the value of a new folder"
            )
        };
        let parsed = self.key.parse(texts.as_string()).ok_or_else(misfit)?;
        Ok(ColumnarValue::Array(parsed))
    }
}
