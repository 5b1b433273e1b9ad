//! Input that is Arrow already: IPC files and streams, and a caller's record batches.

mod ipc;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::{DataType, Schema};

use self::ipc::IpcInput;
use crate::error::{Error, Result};
use crate::kernels::column_types::{plain_type, value_bytes, with_views};
use crate::source::batch::{BATCH_BYTES, BATCH_ROWS, InputBatch, Place};
use crate::source::class_names::{FEATURES_KEY, class_names, note_classes};
use crate::source::columns::{ColumnOrigin, Wanted, constant};
use crate::source::encodings::decoded;
use crate::source::fields::{FieldPath, describe_fields, names_of, pick_items};
use crate::source::format::{Content, Format, NewFile, OpenInput, PartRequest, UNKNOWN_BYTES};
use crate::source::reader::{Description, FoundColumn, PartEstimate, PartReader, ReadCount};
use crate::source::reading::{Reading, Selection};
use crate::source::stream::{RecordBatches, check_is_no_error, in_stream, stored_twin};

pub(super) struct Arrow;

impl Format for Arrow {
    fn open(&self, file: NewFile, reading: &Reading) -> Result<(OpenInput, Description)> {
        let ipc = IpcInput::open(file.bytes, file.seekable.as_ref())?;
        let reading = reading.of_file(|| names_of(ipc.schema().fields()));
        let features = ipc.schema().metadata().get(FEATURES_KEY).cloned();
        let mut input = ArrowInput::of_ipc(&file.name, ipc, &reading.wanted)?;
        if reading.is_table {
            note_classes(&mut input.columns, features.as_deref());
        }
        Ok(input.into_open(file.size, &reading.wanted))
    }
}

/// Opens a caller's record batches, which are no file.
pub(in crate::source) fn open_record_batches(
    name: &str,
    schema: &Schema,
    reading: &Reading,
) -> Result<(OpenInput, Description)> {
    let wanted = Vec::from_iter(reading.wanted.iter().map(|own| in_stream(own, schema)));
    let mut input = ArrowInput::of_schema(name, schema, &wanted)?;
    for (shown, text) in wanted.iter().enumerate().filter(|(_, own)| own.is_text()) {
        let twin = stored_twin(text, schema).map(|stored| WorkbookText { shown, stored });
        input.workbook_texts.extend(twin);
    }
    Ok(input.into_open(UNKNOWN_BYTES, &reading.wanted))
}

/// A text that a query has read from a workbook.
struct WorkbookText {
    /// Its place among the wanted columns.
    shown: usize,
    /// The place of its stored values among the stream's columns.
    stored: usize,
}

struct ArrowInput {
    name: String,
    workbook_texts: Vec<WorkbookText>,
    origins: Vec<ColumnOrigin<FieldPath>>,
    columns: Vec<FoundColumn>,
    class_names: Option<Vec<String>>,
    /// `None` for a caller's batches.
    ipc: Option<IpcInput>,
}

impl ArrowInput {
    fn of_schema(name: &str, schema: &Schema, wanted: &[Wanted]) -> Result<Self> {
        let resolve = |wanted| FieldPath::resolve(name, schema.fields(), wanted);
        let origins: Vec<_> = wanted.iter().map(resolve).collect::<Result<_>>()?;
        let features = schema.metadata().get(FEATURES_KEY).map(String::as_str);
        Ok(Self {
            class_names: class_names(features, wanted, &origins),
            name: name.into(),
            origins,
            columns: FoundColumn::all(names_of(schema.fields())),
            ipc: None,
            workbook_texts: Vec::new(),
        })
    }

    fn of_ipc(name: &str, mut ipc: IpcInput, wanted: &[Wanted]) -> Result<Self> {
        let mut input = Self::of_schema(name, ipc.schema(), wanted)?;
        for (origin, wanted) in input.origins.iter().zip(wanted) {
            if let ColumnOrigin::Column(path) = origin {
                ipc.include(path, wanted.is_text());
            }
        }
        input.ipc = Some(ipc);
        Ok(input)
    }

    /// A fault shows when the file is opened again.
    fn select(&self, selection: &Selection) -> Option<Self> {
        let ipc = self.ipc.as_ref()?.without_fields();
        Self::of_ipc(&self.name, ipc, &selection.reading.wanted).ok()
    }

    fn into_open(self, bytes: u64, wanted: &[Wanted]) -> (OpenInput, Description) {
        let description = self.describe(bytes, wanted);
        let opened = OpenInput::new(self, Self::read, Self::select);
        (opened.with_footer(), description)
    }

    fn describe(&self, bytes: u64, wanted: &[Wanted]) -> Description {
        let type_of = |origin: &ColumnOrigin<FieldPath>| match origin {
            ColumnOrigin::Column(path) => path.picked_type(path.data_type()),
            ColumnOrigin::Partition(_) => DataType::Utf8,
            ColumnOrigin::Absent => DataType::Null,
        };
        Description {
            parts: vec![PartEstimate { bytes, rows: 0 }],
            types: self.origins.iter().map(type_of).collect(),
            columns: self.columns.clone(),
            class_names: self.class_names.clone(),
            ..describe_fields(wanted, &self.origins)
        }
    }

    fn read(self: &Arc<Self>, request: PartRequest) -> Result<Box<dyn PartReader>> {
        let (batches, read_count) = match (request.content, &self.ipc) {
            (Content::Rows(rows), _) => (rows.take()?, ReadCount::of(0)),
            (content, Some(ipc)) => ipc.read(content, request.decoders)?,
            (_, None) => unreachable!("stored bytes are opened as IPC"),
        };
        Ok(Box::new(ArrowReader {
            input: Arc::clone(self),
            batches,
            left_over: None,
            next_row: 0,
            read_count,
        }))
    }
}

/// Cuts batches of any size into ours, without copying their text.
struct ArrowReader {
    input: Arc<ArrowInput>,
    batches: RecordBatches,
    left_over: Option<RecordBatch>,
    next_row: u64,
    read_count: ReadCount,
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
        let column = |origin: &ColumnOrigin<FieldPath>| {
            let path = match origin {
                ColumnOrigin::Partition(value) => {
                    return Ok(constant(value.as_deref(), batch.num_rows()));
                }
                ColumnOrigin::Absent => {
                    return Ok(new_null_array(&DataType::Null, batch.num_rows()));
                }
                ColumnOrigin::Column(path) => path,
            };
            let column = path.select(batch)?;
            let found = plain_type(column.data_type());
            let stated = plain_type(path.data_type());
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
        let mut batch = InputBatch {
            columns: columns.iter().map(|column| column.slice(0, rows)).collect(),
            places: Place::of_rows(rows),
            first_row,
            fraction: self.read_count.fraction(),
            ..InputBatch::default()
        };
        for &WorkbookText { shown, stored } in &self.input.workbook_texts {
            batch.set_aside(|batch, row| {
                let row = batch.places[row].row as usize;
                check_is_no_error(&columns[shown], whole.column(stored), row)
            })?;
        }
        pick_items(&mut batch, &self.input.origins)?;
        Ok(Some(batch))
    }
}

impl PartReader for ArrowReader {
    fn next_batch(&mut self) -> Result<Option<InputBatch>> {
        self.cut_batch()
            .map_err(|error| error.at_row(self.next_row))
    }
}
