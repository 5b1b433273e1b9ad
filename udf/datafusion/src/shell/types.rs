//! Gives text columns the types that DataFusion's own readers would: numbers and dates in CSV, structs in JSON.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::kernels::cmp::neq;
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::{csv, json};
use datafusion::common::{Result, exec_datafusion_err};
use wordpiece_arrow::frontend::{ColumnContent, TableColumn};

pub(super) fn infer<'a>(
    column: &TableColumn,
    sample: impl Iterator<Item = &'a ArrayRef>,
) -> Result<DataType> {
    let inferred = match column.content {
        ColumnContent::Typed => None,
        ColumnContent::Untyped => scalar_type(sample)?,
        ColumnContent::Objects => nested_type(sample),
    };
    Ok(inferred.unwrap_or_else(|| column.data_type.clone()))
}

/// Arrow infers these types only from a file.
fn scalar_type<'a>(sample: impl Iterator<Item = &'a ArrayRef>) -> Result<Option<DataType>> {
    let mut writer = csv::WriterBuilder::new()
        .with_header(false)
        .build(Vec::new());
    for array in sample {
        writer.write(&RecordBatch::try_from_iter([("", Arc::clone(array))])?)?;
    }
    let (schema, _) =
        csv::reader::Format::default().infer_schema(&writer.into_inner()[..], None)?;
    let inferred = schema
        .fields()
        .first()
        .map(|field| field.data_type().clone());
    // Integers that are still text here, such as 007, would not survive.
    Ok(inferred.filter(|own| !own.is_null() && !own.is_integer()))
}

/// `None` if the values do not share a type, and so stay text.
fn nested_type<'a>(sample: impl Iterator<Item = &'a ArrayRef>) -> Option<DataType> {
    let values = sample.flat_map(|array| array.as_string::<i32>()).flatten();
    let lines: String = values
        .map(|value| format!("{{\"value\": {value}}}\n"))
        .collect();
    let (schema, _) = json::reader::infer_json_schema(lines.as_bytes(), None).ok()?;
    Some(schema.fields().first()?.data_type().clone())
}

fn with_integers_as_floats(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(with_integers_as_floats).collect())
        }
        DataType::List(item) => DataType::List(with_integers_as_floats(item)),
        own if own.is_integer() => DataType::Float64,
        own => own.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

fn parse_json(texts: &ArrayRef, field: &FieldRef) -> Result<ArrayRef, ArrowError> {
    let builder =
        json::ReaderBuilder::new_with_field(Arc::clone(field)).with_coerce_primitive(true);
    let mut decoder = builder.with_batch_size(texts.len() + 1).build_decoder()?;
    for text in texts.as_string::<i32>() {
        decoder.decode(text.unwrap_or("null").as_bytes())?;
        decoder.decode(b"\n")?;
    }
    let parsed = decoder
        .flush()?
        .filter(|batch| batch.num_rows() == texts.len());
    let parsed =
        parsed.ok_or_else(|| ArrowError::JsonError("a value is not one JSON value".into()))?;
    Ok(Arc::clone(parsed.column(0)))
}

fn too_precise() -> ArrowError {
    ArrowError::CastError("a later value is more precise".into())
}

/// Arrow's JSON reader cuts 0.9 to an integer without a word, so the values are also read as floats.
fn parse_json_exactly(texts: &ArrayRef, field: &FieldRef) -> Result<ArrayRef, ArrowError> {
    let parsed = parse_json(texts, field)?;
    let of_floats = with_integers_as_floats(field);
    if of_floats != *field {
        let exact = parse_json(texts, &of_floats)?;
        if *cast(&parsed, of_floats.data_type())? != *exact {
            return Err(too_precise());
        }
    }
    Ok(parsed)
}

/// Fails if a date has a time, or a time has more digits than the type holds. A cast would cut those off.
fn check_precision(texts: &ArrayRef, data_type: &DataType) -> Result<(), ArrowError> {
    // Nanoseconds reach only to the year 2262, and so are tried only where nothing coarser could tell.
    let unit = match data_type {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => return Ok(()),
        DataType::Timestamp(TimeUnit::Microsecond, _) => TimeUnit::Nanosecond,
        _ => TimeUnit::Microsecond,
    };
    let finer = DataType::Timestamp(unit, None);
    let exact = cast(texts, &finer)?;
    let kept = cast(&cast(&exact, data_type)?, &finer)?;
    if neq(&exact, &kept)?.true_count() > 0 {
        return Err(too_precise());
    }
    Ok(())
}

fn convert_exactly(
    column: &TableColumn,
    array: &ArrayRef,
    field: &FieldRef,
) -> Result<ArrayRef, ArrowError> {
    let data_type = field.data_type();
    if column.content == ColumnContent::Objects && data_type.is_nested() && !array.is_empty() {
        return parse_json_exactly(array, field);
    }
    if column.content == ColumnContent::Untyped && data_type.is_temporal() {
        check_precision(array, data_type)?;
    }
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    cast_with_options(array, data_type, &strict)
}

pub(super) fn convert(column: &TableColumn, array: ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
    let data_type = field.data_type();
    convert_exactly(column, &array, field).map_err(|error| {
        exec_datafusion_err!(
            "the column {:?} was {data_type} in its first rows ({error}); wordpiece_read with {{all_varchar: true}} keeps it as text",
            column.name
        )
    })
}
