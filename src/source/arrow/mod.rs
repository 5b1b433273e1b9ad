//! Input that is Arrow already: IPC files and streams, and a caller's record batches.

mod encodings;
mod ipc;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Schema};

pub(super) use self::encodings::decoded;
use self::ipc::IpcInput;
pub(super) use self::ipc::starts_like_ipc;
use super::batch::{BATCH_BYTES, BATCH_ROWS, InputBatch, Place};
use super::bytes::ByteStream;
use super::class_names::{FEATURES_KEY, class_names};
use super::columns::{Origin, Wanted, constant};
use super::fields::FieldPath;
use super::input::{Input, Stored};
use super::reader::{Decoders, Description, FoundColumn, PartEstimate, PartReader, Share};
use super::stream::RecordBatches;
use crate::error::{Error, Result};
use crate::kernels::column_types::{plain_type, value_bytes, with_views};

pub(super) struct ArrowInput {
    origins: Vec<Origin<FieldPath>>,
    columns: Vec<FoundColumn>,
    class_names: Option<Vec<String>>,
    /// `None` for a caller's batches.
    ipc: Option<IpcInput>,
}

impl ArrowInput {
    pub fn of_schema(name: &str, schema: &Schema, wanted: &[Wanted]) -> Result<Self> {
        let resolve = |wanted| FieldPath::resolve(name, schema.fields(), wanted);
        let origins: Vec<_> = wanted.iter().map(resolve).collect::<Result<_>>()?;
        let features = schema.metadata().get(FEATURES_KEY).map(String::as_str);
        Ok(Self {
            class_names: class_names(features, wanted, &origins),
            origins,
            columns: FoundColumn::all(schema.fields().iter().map(|field| field.name())),
            ipc: None,
        })
    }

    /// `start` is the stored bytes from their start.
    pub fn open(name: &str, stored: &Stored, start: ByteStream, wanted: &[Wanted]) -> Result<Self> {
        let mut ipc = IpcInput::open(stored, start)?;
        let input = Self::of_schema(name, ipc.schema(), wanted)?;
        for (origin, wanted) in input.origins.iter().zip(wanted) {
            if let Origin::Column(path) = origin {
                ipc.include(path, wanted.is_text());
            }
        }
        Ok(Self {
            ipc: Some(ipc),
            ..input
        })
    }

    pub fn describe(&self, bytes: u64) -> Description {
        let type_of = |origin: &Origin<FieldPath>| match origin {
            Origin::Column(path) => plain_type(&path.data_type),
            Origin::Partition(_) => DataType::Utf8,
        };
        Description {
            parts: vec![PartEstimate { bytes, rows: 0 }],
            types: self.origins.iter().map(type_of).collect(),
            columns: self.columns.clone(),
            class_names: self.class_names.clone(),
            ..Description::default()
        }
    }

    pub fn read(self: &Arc<Self>, input: &Input, decoders: Decoders) -> Result<ArrowReader> {
        let share = Share::of(input.file().map_or(0, |file| file.size()));
        let batches = match (input, &self.ipc) {
            (Input::Rows(rows), _) => rows.take()?,
            (Input::Stored(stored), Some(ipc)) => ipc.read(stored, &share, decoders)?,
            (Input::Stored(_), None) => unreachable!("stored bytes are opened as IPC"),
        };
        Ok(ArrowReader {
            input: Arc::clone(self),
            batches,
            left_over: None,
            next_row: 0,
            share,
        })
    }
}

/// Cuts batches of any size into ours, without copying their text.
pub(super) struct ArrowReader {
    input: Arc<ArrowInput>,
    batches: RecordBatches,
    left_over: Option<RecordBatch>,
    next_row: u64,
    share: Share,
}

impl ArrowReader {
    fn next_rows(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(batch) = self.left_over.take() {
            return Ok(Some(batch));
        }
        let has_rows =
            |batch: &Result<RecordBatch>| !matches!(batch, Ok(batch) if batch.num_rows() == 0);
        self.batches.find(has_rows).transpose()
    }

    fn columns(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let column = |origin: &Origin<FieldPath>| {
            let path = match origin {
                Origin::Partition(value) => {
                    return Ok(constant(value.as_deref(), batch.num_rows()));
                }
                Origin::Column(path) => path,
            };
            let column = path.select(batch)?;
            let found = plain_type(column.data_type());
            let stated = plain_type(&path.data_type);
            // An IPC file's text is read as bytes.
            if with_views(&found) != with_views(&stated) && self.input.ipc.is_none() {
                return Err(Error::data(format!(
                    "a column is {found} here, and {stated} in the schema"
                )));
            }
            decoded(column)
        };
        self.input.origins.iter().map(column).collect()
    }

    fn cut_batch(&mut self) -> Result<Option<InputBatch>> {
        let Some(whole) = self.next_rows()? else {
            return Ok(None);
        };
        let mut rows = whole.num_rows().min(BATCH_ROWS);
        let columns = self.columns(&whole.slice(0, rows))?;
        let bytes_of_first = |rows| -> usize {
            columns
                .iter()
                .map(|column| value_bytes(column, 0..rows))
                .sum()
        };
        while rows > 1 && bytes_of_first(rows) > 2 * BATCH_BYTES {
            rows /= 2;
        }
        if rows < whole.num_rows() {
            self.left_over = Some(whole.slice(rows, whole.num_rows() - rows));
        }
        let first_row = self.next_row;
        self.next_row += rows as u64;
        Ok(Some(InputBatch {
            columns: columns.iter().map(|column| column.slice(0, rows)).collect(),
            places: Place::of_rows(rows),
            first_row,
            fraction: self.share.fraction(),
            ..InputBatch::default()
        }))
    }
}

impl PartReader for ArrowReader {
    fn next_batch(&mut self) -> Result<Option<InputBatch>> {
        self.cut_batch()
            .map_err(|error| error.at_row(self.next_row))
    }
}
