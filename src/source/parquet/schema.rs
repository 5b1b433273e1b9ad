//! Which of a Parquet file's columns are read, and as what.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::Type as Physical;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::int96;
use crate::column_types::{plain_type, with_views};
use crate::error::Result;
use crate::kernels::columns::list_type;
use crate::parquet_io::{ParquetFile, decoding};
use crate::source::columns::{Origin, Wanted, resolve};

pub(super) struct Projection {
    /// For each wanted column.
    pub origins: Vec<Origin>,
    /// The plain type of each wanted column.
    pub types: Vec<DataType>,
    /// The top-level columns to read, in the file's order.
    pub roots: Vec<usize>,
    pub leaves: Vec<usize>,
    /// The file's schema with strings as plain bytes, so that we check UTF-8 and can name the row.
    pub descriptor: SchemaDescriptor,
    pub hints: Fields,
    /// The roots whose INT96 values are read as bytes.
    pub raw_timestamps: Vec<usize>,
}

/// Gives a column whose leaves of one physical type have been replaced.
fn with_leaves(
    column: &TypePtr,
    physical: Physical,
    replacement: fn(&str) -> parquet::schema::types::PrimitiveTypeBuilder<'_>,
) -> Result<TypePtr> {
    let info = column.get_basic_info();
    let rebuilt = match &**column {
        Type::PrimitiveType { physical_type, .. } if *physical_type == physical => {
            replacement(info.name())
                .with_repetition(info.repetition())
                .build()?
        }
        Type::PrimitiveType { .. } => return Ok(Arc::clone(column)),
        Type::GroupType { fields, .. } => {
            let fields = fields
                .iter()
                .map(|field| with_leaves(field, physical, replacement));
            Type::GroupType {
                basic_info: info.clone(),
                fields: fields.collect::<Result<_>>()?,
            }
        }
    };
    Ok(Arc::new(rebuilt))
}

fn strings_as_bytes(column: &TypePtr) -> Result<TypePtr> {
    with_leaves(column, Physical::BYTE_ARRAY, |name| {
        Type::primitive_type_builder(name, Physical::BYTE_ARRAY)
    })
}

fn int96_as_bytes(column: &TypePtr) -> Result<TypePtr> {
    with_leaves(column, Physical::INT96, |name| {
        Type::primitive_type_builder(name, Physical::FIXED_LEN_BYTE_ARRAY).with_length(int96::BYTES)
    })
}

/// The Arrow type of a top-level column of `file`, were it of the type `column`.
fn arrow_type(file: &ParquetFile, column: &TypePtr) -> Result<DataType> {
    let descriptor = descriptor_of(file, vec![Arc::clone(column)]);
    let schema = decoding(|| parquet_to_arrow_schema(&descriptor, None))?;
    Ok(schema.field(0).data_type().clone())
}

fn descriptor_of(file: &ParquetFile, columns: Vec<TypePtr>) -> SchemaDescriptor {
    SchemaDescriptor::new(Arc::new(Type::GroupType {
        basic_info: file.descriptor().root_schema().get_basic_info().clone(),
        fields: columns,
    }))
}

/// Whether a column has INT96 timestamps whose unit no Arrow writer has recorded.
fn has_bare_int96(file: &ParquetFile, root: usize) -> bool {
    let is_int96 = |leaf| file.descriptor().column(leaf).physical_type() == Physical::INT96;
    file.key_value(ARROW_SCHEMA_META_KEY).is_none()
        && file.leaves_of(&[root]).into_iter().any(is_int96)
}

impl Projection {
    pub fn new(file: &ParquetFile, wanted: &[Wanted]) -> Result<Self> {
        let fields = file.fields()?;
        let names: Vec<&String> = fields.iter().map(|field| field.name()).collect();
        let origins = wanted
            .iter()
            .map(|wanted| resolve(file.location(), &names, wanted));
        let origins: Vec<Origin> = origins.collect::<Result<_>>()?;
        let mut roots: Vec<usize> = origins.iter().filter_map(Origin::column).collect();
        roots.sort_unstable();
        roots.dedup();

        let mut columns = file.descriptor().root_schema().get_fields().to_vec();
        let mut hints: Vec<Field> = fields.iter().map(|field| Field::clone(field)).collect();
        let mut plain_types: Vec<_> = fields
            .iter()
            .map(|field| plain_type(field.data_type()))
            .collect();
        let mut raw_timestamps = Vec::new();
        for &root in &roots {
            let mut uses = wanted.iter().zip(&origins);
            let is_text =
                uses.any(|(wanted, origin)| wanted.is_text && origin.column() == Some(root));
            let plain = &plain_types[root];
            if matches!(plain, DataType::Utf8 | DataType::Binary)
                || (is_text && *plain == list_type(DataType::Utf8))
            {
                columns[root] = strings_as_bytes(&columns[root])?;
                hints[root].set_data_type(arrow_type(file, &columns[root])?);
            } else if has_bare_int96(file, root) {
                columns[root] = int96_as_bytes(&columns[root])?;
                hints[root].set_data_type(arrow_type(file, &columns[root])?);
                plain_types[root] =
                    int96::timestamp_type(hints[root].data_type(), fields[root].data_type());
                raw_timestamps.push(root);
            }
            let viewed = with_views(hints[root].data_type());
            hints[root].set_data_type(viewed);
        }
        let type_of = |origin: &Origin| {
            origin
                .column()
                .map_or(DataType::Utf8, |root| plain_types[root].clone())
        };
        Ok(Self {
            types: origins.iter().map(type_of).collect(),
            origins,
            leaves: file.leaves_of(&roots),
            roots,
            descriptor: descriptor_of(file, columns),
            hints: hints.into(),
            raw_timestamps,
        })
    }
}
