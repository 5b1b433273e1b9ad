//! Parquet input. Text is read as views into the decoded pages, and is never copied.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Field, Fields};
use arrow_select::concat::concat;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type as Physical;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::columns::{Origin, Wanted, constant, plain_type, resolve, value_bytes, with_views};
use super::{BATCH_BYTES, Batch, PartEstimate, PartReader, Unparsed};
use crate::error::Result;
use crate::kernels::columns::list_type;
use crate::shards::parquet_file::{Batches, ParquetFile};

/// The decoder yields this many rows at most, which bounds a step through unexpectedly long rows.
const MOST_ROWS_A_STEP: u64 = 256;
const MOST_ROWS_A_BATCH: usize = 1 << 14;

pub(crate) struct ParquetInput {
    pub file: ParquetFile,
    /// The file's schema with strings as plain bytes, so that we check UTF-8 and can name the row.
    descriptor: SchemaDescriptor,
    hints: Fields,
    origins: Vec<Origin>,
    /// The top-level columns to read, in the file's order.
    roots: Vec<usize>,
    pub types: Vec<DataType>,
}

fn as_bytes(column: &TypePtr) -> Result<TypePtr> {
    let info = column.get_basic_info();
    let rebuilt = match &**column {
        Type::PrimitiveType {
            physical_type: Physical::BYTE_ARRAY,
            ..
        } => Type::primitive_type_builder(info.name(), Physical::BYTE_ARRAY)
            .with_repetition(info.repetition())
            .build()?,
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(as_bytes).collect::<Result<_>>()?,
        },
        other => other.clone(),
    };
    Ok(Arc::new(rebuilt))
}

impl ParquetInput {
    pub fn new(file: ParquetFile, wanted: &[Wanted]) -> Result<Self> {
        let fields = file.fields()?;
        let origins = resolve(
            &file.location,
            &Vec::from_iter(fields.iter().map(|field| field.name())),
            wanted,
            "",
        )?;
        let root_of = |origin: &Origin| {
            if let Origin::Column(root) = origin {
                Some(*root)
            } else {
                None
            }
        };
        let types = origins
            .iter()
            .map(|origin| {
                root_of(origin).map_or(DataType::Utf8, |root| plain_type(fields[root].data_type()))
            })
            .collect();
        let mut roots: Vec<usize> = origins.iter().filter_map(root_of).collect();
        roots.sort_unstable();
        roots.dedup();

        let schema = file.descriptor().root_schema();
        let mut columns = schema.get_fields().to_vec();
        let mut hints: Vec<Field> = fields.iter().map(|field| (**field).clone()).collect();
        let mut word_lists = Vec::new();
        for &root in &roots {
            let plain = plain_type(fields[root].data_type());
            let is_text = wanted
                .iter()
                .zip(&origins)
                .any(|(wanted, origin)| wanted.is_text && root_of(origin) == Some(root));
            if matches!(plain, DataType::Utf8 | DataType::Binary) {
                columns[root] = as_bytes(&columns[root])?;
                hints[root].set_data_type(DataType::Binary);
            } else if is_text && plain == list_type(DataType::Utf8) {
                columns[root] = as_bytes(&columns[root])?;
                word_lists.push(root);
            }
        }
        let descriptor = SchemaDescriptor::new(Arc::new(Type::GroupType {
            basic_info: schema.get_basic_info().clone(),
            fields: columns,
        }));
        for root in word_lists {
            hints[root] = parquet_to_arrow_schema(&descriptor, None)?
                .field(root)
                .clone();
        }
        let hints = hints
            .into_iter()
            .map(|hint| hint.clone().with_data_type(with_views(hint.data_type())))
            .collect();
        Ok(Self {
            file,
            descriptor,
            hints,
            origins,
            roots,
            types,
        })
    }

    /// Only an estimate: a dictionary hides how large its rows are.
    pub fn estimates(&self) -> Vec<PartEstimate> {
        let leaves: Vec<usize> = self
            .roots
            .iter()
            .flat_map(|&root| self.file.leaves_of(root))
            .collect();
        let estimate = |group: &parquet::file::metadata::RowGroupMetaData| PartEstimate {
            bytes: leaves
                .iter()
                .map(|&leaf| group.column(leaf).uncompressed_size().max(0) as u64)
                .fold(0, u64::saturating_add),
            rows: group.num_rows() as u64,
        };
        self.file
            .metadata
            .row_groups()
            .iter()
            .map(estimate)
            .collect()
    }

    pub fn read(self: &Arc<Self>, group: usize) -> Result<RowGroupReader> {
        let first_row = self.file.rows_by_group().take(group).sum();
        let metadata = self.file.metadata.row_group(group);
        let (rows, leaves) = (
            metadata.num_rows() as u64,
            self.roots
                .iter()
                .flat_map(|&root| self.file.leaves_of(root)),
        );
        let bytes = leaves
            .map(|leaf| metadata.column(leaf).uncompressed_size().max(0) as u64)
            .fold(1, u64::saturating_add);
        let step = (rows.saturating_mul(BATCH_BYTES as u64) / bytes).clamp(1, MOST_ROWS_A_STEP);
        let open = || {
            self.file
                .row_group(group)
                .batches(&self.descriptor, &self.hints, &self.roots, step as usize)
                .map_err(|error| error.at_row(first_row))
        };
        let batches = (rows > 0).then(open).transpose()?;
        Ok(RowGroupReader {
            input: Arc::clone(self),
            batches,
            left_over: None,
            rows: first_row..first_row + rows,
            next_row: first_row,
        })
    }
}

pub(crate) struct RowGroupReader {
    input: Arc<ParquetInput>,
    batches: Option<Batches>,
    left_over: Option<RecordBatch>,
    rows: std::ops::Range<u64>,
    next_row: u64,
}

impl RowGroupReader {
    fn step(&mut self) -> Result<Option<RecordBatch>> {
        match (self.left_over.take(), &mut self.batches) {
            (None, Some(batches)) => batches.next().map_err(|error| error.at_row(self.next_row)),
            (left_over, _) => Ok(left_over),
        }
    }
}

impl PartReader for RowGroupReader {
    fn next(&mut self) -> Result<Option<Unparsed>> {
        let (first_row, mut steps, mut bytes) = (self.next_row, Vec::new(), 0);
        while bytes < BATCH_BYTES && ((self.next_row - first_row) as usize) < MOST_ROWS_A_BATCH {
            let Some(step) = self.step()? else { break };
            let bytes_of = |rows: usize| {
                step.columns()
                    .iter()
                    .map(|column| value_bytes(column, 0..rows))
                    .sum::<usize>()
            };
            // Views into a dictionary can stand for far more text than they take.
            let mut rows = step.num_rows();
            while rows > 1 && bytes_of(rows) > 2 * BATCH_BYTES {
                rows /= 2;
            }
            bytes += bytes_of(rows);
            self.next_row += rows as u64;
            self.left_over =
                (rows < step.num_rows()).then(|| step.slice(rows, step.num_rows() - rows));
            steps.push(step.slice(0, rows));
        }
        let (input, numbers) = (Arc::clone(&self.input), first_row..self.next_row);
        let fraction = (self.next_row - self.rows.start) as f64
            / (self.rows.end - self.rows.start).max(1) as f64;
        Ok((!steps.is_empty()).then(|| -> Unparsed {
            Box::new(move || {
                let numbers: Vec<u64> = numbers.collect();
                let column = |origin: &Origin| match origin {
                    Origin::Partition(value) => Ok(constant(value, numbers.len())),
                    Origin::Column(root) => {
                        let at = input.roots.partition_point(|other| other < root);
                        concat(&Vec::from_iter(
                            steps.iter().map(|step| step.column(at) as &dyn Array),
                        ))
                    }
                };
                let columns = input.origins.iter().map(column).collect::<Result<_, _>>()?;
                Ok(Batch {
                    columns,
                    numbers,
                    lines: Vec::new(),
                    bad: Vec::new(),
                    fraction,
                })
            })
        }))
    }
}
