//! Undoes Arrow's encodings: dictionaries, run ends and list views.

use arrow_array::{Array, ArrayRef, UInt64Array, make_array};
use arrow_cast::cast;
use arrow_schema::DataType;
use arrow_select::take::take;

use crate::error::Result;
use crate::kernels::column_types::{plain_type, with_views};

fn has_encoding(data_type: &DataType) -> bool {
    use DataType::{Dictionary, LargeList, LargeListView, List, ListView, RunEndEncoded, Struct};
    match data_type {
        Dictionary(..) | RunEndEncoded(..) | ListView(_) | LargeListView(_) => true,
        List(item) | LargeList(item) => has_encoding(item.data_type()),
        Struct(fields) => fields.iter().any(|field| has_encoding(field.data_type())),
        _ => false,
    }
}

/// The same values, where each key that points at a null is null itself.
///
/// Arrow's cast from a dictionary to views looks only at the keys' nulls, and gives an empty string
/// for a null among the values.
fn with_nulls_in_keys(column: ArrayRef) -> Result<ArrayRef> {
    let data = column.to_data();
    if data.child_data().is_empty() {
        return Ok(column);
    }
    let mut children = Vec::new();
    for child in data.child_data() {
        children.push(with_nulls_in_keys(make_array(child.clone()))?.to_data());
    }
    let mut builder = data.into_builder().child_data(children);
    if matches!(column.data_type(), DataType::Dictionary(..)) {
        builder = builder.nulls(column.logical_nulls());
    }
    Ok(make_array(builder.build()?))
}

/// A slice keeps the items and the runs of all other rows, which would be converted again with each slice.
fn without_other_rows(column: &ArrayRef) -> Result<ArrayRef> {
    let rows = UInt64Array::from_iter_values(0..column.len() as u64);
    Ok(take(column, &rows, None)?)
}

/// Lays a column out so that each row has its own size, and its own bit to say that it is null.
pub(super) fn decoded(column: ArrayRef) -> Result<ArrayRef> {
    if !has_encoding(column.data_type()) {
        return Ok(column);
    }
    let layout = with_views(&plain_type(column.data_type()));
    let column = with_nulls_in_keys(without_other_rows(&column)?)?;
    Ok(cast(&column, &layout)?)
}
