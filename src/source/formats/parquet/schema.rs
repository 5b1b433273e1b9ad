//! Which of a Parquet file's columns are read, and as what.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Fields};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::Type as Physical;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::int96;
use crate::error::Result;
use crate::kernels::column_types::{plain_type, with_views};
use crate::kernels::columns::list_type;
use crate::parquet_io::{ParquetFile, decoding};
use crate::source::columns::{ColumnOrigin, Wanted};
use crate::source::fields::{FieldPath, type_at, with_type_at};

pub(super) struct Projection {
    /// For each wanted column.
    pub origins: Vec<ColumnOrigin<FieldPath>>,
    /// The plain type of each wanted column.
    pub types: Vec<DataType>,
    pub leaves: Vec<usize>,
    /// The file's schema with strings as plain bytes, so that we check UTF-8 and can name the row.
    pub descriptor: SchemaDescriptor,
    pub hints: Fields,
    /// For each wanted column, whether it has INT96 values that are read as bytes.
    pub has_raw_timestamps: Vec<bool>,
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

fn leaf_count(column: &Type) -> usize {
    match column {
        Type::PrimitiveType { .. } => 1,
        Type::GroupType { fields, .. } => fields.iter().map(|field| leaf_count(field)).sum(),
    }
}

/// The leaves below the field that `indexes` lead to.
pub(super) fn leaves_at(file: &ParquetFile, indexes: &[usize]) -> Range<usize> {
    let mut node = file.descriptor().root_schema();
    let mut first = 0;
    for &index in indexes {
        let fields = node.get_fields();
        first += fields[..index]
            .iter()
            .map(|field| leaf_count(field))
            .sum::<usize>();
        node = &fields[index];
    }
    first..first + leaf_count(node)
}

/// Whether some leaves have INT96 timestamps whose unit no Arrow writer has recorded.
fn has_bare_int96(file: &ParquetFile, mut leaves: Range<usize>) -> bool {
    let is_int96 = |leaf| file.descriptor().column(leaf).physical_type() == Physical::INT96;
    file.key_value(ARROW_SCHEMA_META_KEY).is_none() && leaves.any(is_int96)
}

/// The types that the decoder is given, in Parquet's terms and in Arrow's.
struct Retyped<'a> {
    file: &'a ParquetFile,
    columns: Vec<TypePtr>,
    hints: Fields,
}

fn replaced_at(
    columns: &mut [TypePtr],
    indexes: &[usize],
    replace: fn(&TypePtr) -> Result<TypePtr>,
) -> Result<TypePtr> {
    let column = &mut columns[indexes[0]];
    if indexes.len() == 1 {
        *column = replace(column)?;
        return Ok(Arc::clone(column));
    }
    let mut fields = column.get_fields().to_vec();
    let replaced = replaced_at(&mut fields, &indexes[1..], replace)?;
    let basic_info = column.get_basic_info().clone();
    *column = Arc::new(Type::GroupType { basic_info, fields });
    Ok(replaced)
}

impl Retyped<'_> {
    /// Replaces the field that `indexes` lead to, and gives its new Arrow type.
    fn replace(
        &mut self,
        indexes: &[usize],
        replace: fn(&TypePtr) -> Result<TypePtr>,
    ) -> Result<DataType> {
        let replaced = replaced_at(&mut self.columns, indexes, replace)?;
        let data_type = arrow_type(self.file, &replaced)?;
        self.hints = with_type_at(&self.hints, indexes, data_type.clone());
        Ok(data_type)
    }
}

impl Projection {
    pub fn new(file: &ParquetFile, wanted: &[Wanted]) -> Result<Self> {
        let fields = file.fields()?;
        let url = file.location().to_string();
        let origins = wanted
            .iter()
            .map(|wanted| FieldPath::resolve(&url, &fields, wanted));
        let origins: Vec<_> = origins.collect::<Result<_>>()?;
        let paths = Vec::from_iter(origins.iter().filter_map(ColumnOrigin::column));

        let mut retyped = Retyped {
            file,
            columns: file.descriptor().root_schema().get_fields().to_vec(),
            hints: fields.clone(),
        };
        let mut types = vec![DataType::Null; wanted.len()];
        let mut has_raw_timestamps = vec![false; wanted.len()];
        let mut leaves = BTreeSet::new();
        for (at, origin) in origins.iter().enumerate() {
            let path = match origin {
                ColumnOrigin::Column(path) => path,
                ColumnOrigin::Partition(_) => {
                    types[at] = DataType::Utf8;
                    continue;
                }
                ColumnOrigin::Absent => continue,
            };
            let own_leaves = leaves_at(file, &path.indexes);
            leaves.extend(own_leaves.clone());
            types[at] = plain_type(path.data_type());
            let is_strings = matches!(types[at], DataType::Utf8 | DataType::Binary)
                || (wanted[at].is_text() && types[at] == list_type(DataType::Utf8));
            let holds_this = |other: &&FieldPath| {
                other.indexes != path.indexes && path.indexes.starts_with(&other.indexes)
            };
            if is_strings && !paths.iter().any(holds_this) {
                retyped.replace(&path.indexes, strings_as_bytes)?;
            } else if has_bare_int96(file, own_leaves) {
                let raw = retyped.replace(&path.indexes, int96_as_bytes)?;
                types[at] = int96::timestamp_type(&raw, path.data_type());
                has_raw_timestamps[at] = true;
            }
        }
        let mut hints = retyped.hints;
        for path in paths {
            let viewed = with_views(type_at(hints[path.root()].data_type(), &path.indexes[1..]));
            hints = with_type_at(&hints, &path.indexes, viewed);
        }
        Ok(Self {
            origins,
            types,
            leaves: leaves.into_iter().collect(),
            descriptor: descriptor_of(file, retyped.columns),
            hints,
            has_raw_timestamps,
        })
    }
}
