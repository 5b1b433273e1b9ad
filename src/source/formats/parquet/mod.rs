//! Parquet input. Text is read as views into the decoded pages, and is never copied.

mod int96;
mod pages;
mod schema;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray, RecordBatch};
use arrow_schema::DataType;
use arrow_select::concat::concat;
use parquet::column::page::PageReader;

use self::pages::{Failure, PageStream};
use self::schema::Projection;
use crate::error::{Error, Result};
use crate::kernels::column_types::{plain_type, value_bytes};
use crate::parquet_io::{ParquetFile, RowGroupDecoder};
use crate::source::batch::{BATCH_BYTES, BATCH_ROWS, InputBatch, Place};
use crate::source::class_names::{FEATURES_KEY, class_names, note_classes};
use crate::source::columns::{ColumnOrigin, Wanted, constant};
use crate::source::fields::{FieldPath, describe_fields, pick_items};
use crate::source::format::{Format, NewFile, OpenInput, PartRequest};
use crate::source::reader::{Decoders, Description, FoundColumn, PartEstimate, PartReader};
use crate::source::reading::{Reading, Selection};
use crate::storage::PinnedFile;
use crate::storage::runtime::wait_in_place;

/// The decoder yields this many rows at most, which bounds a step through unexpectedly long rows.
const MOST_ROWS_A_STEP: u64 = 256;

pub(super) struct Parquet;

impl Format for Parquet {
    fn open(&self, file: NewFile, reading: &Reading) -> Result<(OpenInput, Description)> {
        let Some(pinned) = file.seekable else {
            return Err(Error::data(
                "Parquet cannot be read from a pipe or an archive, since its index comes last; name the file \
                 itself, or send an Arrow stream",
            ));
        };
        let footer = wait_in_place(ParquetFile::open(pinned.clone()))?;
        let reading = reading.of_file(|| column_names(&footer));
        let input = Arc::new(ParquetInput::new(Arc::new(footer), &reading.wanted)?);
        let mut description = input.describe(&pinned, &reading.wanted);
        if reading.is_table {
            note_classes(&mut description.columns, input.file.key_value(FEATURES_KEY));
        }
        let opened = OpenInput::new(input, ParquetInput::read_part, ParquetInput::select);
        Ok((opened.with_footer(), description))
    }

    fn resembles(&self, head: &[u8]) -> bool {
        head.starts_with(b"PAR1")
    }

    fn starts_at_footer(&self) -> bool {
        true
    }
}

fn column_names(file: &ParquetFile) -> Vec<&str> {
    let roots = file.descriptor().root_schema().get_fields();
    roots.iter().map(|root| root.name()).collect()
}

struct ParquetInput {
    file: Arc<ParquetFile>,
    projection: Projection,
    /// The index in the file of each row group's first row.
    first_rows: Vec<u64>,
}

impl ParquetInput {
    fn new(file: Arc<ParquetFile>, wanted: &[Wanted]) -> Result<Self> {
        let mut first_rows = vec![0];
        for rows in file.rows_by_group() {
            first_rows.push(first_rows[first_rows.len() - 1] + rows);
        }
        Ok(Self {
            projection: Projection::new(&file, wanted)?,
            first_rows,
            file,
        })
    }

    /// A fault shows when the file is opened again.
    fn select(&self, selection: &Selection) -> Option<Self> {
        Self::new(Arc::clone(&self.file), &selection.reading.wanted).ok()
    }

    fn read_part(self: &Arc<Self>, request: PartRequest) -> Result<Box<dyn PartReader>> {
        let pinned = request.content.into_file();
        Ok(Box::new(self.read(
            &pinned,
            request.index,
            &request.decoders,
        )?))
    }

    /// It blocks.
    fn describe(self: &Arc<Self>, pinned: &PinnedFile, wanted: &[Wanted]) -> Description {
        let groups = 0..self.file.metadata.num_row_groups();
        Description {
            identity: self.file.footer_checksum.clone(),
            parts: groups.map(|group| self.estimate(group)).collect(),
            types: self.types(pinned),
            counts_only_nulls: self.counts_only_nulls(),
            columns: FoundColumn::all(column_names(&self.file)),
            class_names: class_names(
                self.file.key_value(FEATURES_KEY),
                wanted,
                &self.projection.origins,
            ),
            ..describe_fields(wanted, &self.projection.origins)
        }
    }

    fn counts_only_nulls(&self) -> bool {
        let origin = self.projection.origins.first();
        let Some(path) = origin.and_then(|origin| origin.column()) else {
            return false;
        };
        let is_all_null = |group, leaf| {
            let chunk = self.file.column(group, leaf);
            let nulls = chunk.statistics().and_then(|found| found.null_count_opt());
            nulls == Some(chunk.num_values() as u64)
        };
        let mut leaves = schema::leaves_at(&self.file, &path.indexes);
        leaves.all(|leaf| {
            (0..self.file.metadata.num_row_groups()).all(|group| is_all_null(group, leaf))
        })
    }

    /// Only their values tell whether INT96 timestamps need nanoseconds, so the first batch decides.
    fn types(self: &Arc<Self>, pinned: &PinnedFile) -> Vec<DataType> {
        let picked =
            |(origin, read_as): (&ColumnOrigin<FieldPath>, &DataType)| match origin.column() {
                Some(path) => path.picked_type(read_as),
                None => read_as.clone(),
            };
        let projection = &self.projection;
        let mut types =
            Vec::from_iter(projection.origins.iter().zip(&projection.types).map(picked));
        if !self.projection.has_raw_timestamps.contains(&true) {
            return types;
        }
        let reader = self.read(pinned, 0, &Decoders::on_this_thread());
        // A fault shows again when the rows are read.
        let Ok(Some(batch)) = reader.and_then(|mut reader| reader.next_batch()) else {
            return types;
        };
        for (wanted, column) in batch.columns.iter().enumerate() {
            if self.projection.has_raw_timestamps[wanted] {
                types[wanted] = plain_type(column.data_type());
            }
        }
        types
    }

    /// Only an estimate: a dictionary hides how large its rows are.
    fn estimate(&self, group: usize) -> PartEstimate {
        let size_of =
            |&leaf: &usize| self.file.column(group, leaf).uncompressed_size().max(0) as u64;
        PartEstimate {
            bytes: self
                .projection
                .leaves
                .iter()
                .map(size_of)
                .fold(0, u64::saturating_add),
            rows: self.first_rows[group + 1] - self.first_rows[group],
        }
    }

    fn read(
        self: &Arc<Self>,
        pinned: &PinnedFile,
        group: usize,
        decoders: &Decoders,
    ) -> Result<RowGroupReader> {
        if group >= self.file.metadata.num_row_groups() {
            return Err(Error::data(format!(
                "the plan names row group {group}, which the file lacks"
            )));
        }
        let rows = self.first_rows[group]..self.first_rows[group + 1];
        let failure = Failure::default();
        let decoder = if rows.is_empty() {
            None
        } else {
            let decoder = self.decoder(pinned, group, decoders, &failure);
            Some(decoder.map_err(|error| error.at_row(rows.start))?)
        };
        Ok(RowGroupReader {
            input: Arc::clone(self),
            decoder,
            failure,
            left_over: None,
            next_row: rows.start,
            rows,
        })
    }

    fn decoder(
        &self,
        pinned: &PinnedFile,
        group: usize,
        decoders: &Decoders,
        failure: &Failure,
    ) -> Result<RowGroupDecoder> {
        let mut pages = BTreeMap::<_, Box<dyn PageReader>>::new();
        for &leaf in &self.projection.leaves {
            let column = self.file.column(group, leaf);
            let range = self.file.column_range(group, leaf)?;
            let stream = PageStream::new(pinned, column, range, decoders.clone(), failure.clone())?;
            pages.insert(leaf, Box::new(stream));
        }
        let PartEstimate { bytes, rows } = self.estimate(group);
        let step = rows.saturating_mul(BATCH_BYTES as u64) / bytes.max(1);
        let step = step.clamp(1, MOST_ROWS_A_STEP) as usize;
        let Projection {
            descriptor, hints, ..
        } = &self.projection;
        RowGroupDecoder::new(&self.file, group, descriptor, hints, pages, step)
    }
}

struct RowGroupReader {
    input: Arc<ParquetInput>,
    /// `None` for a row group without rows.
    decoder: Option<RowGroupDecoder>,
    failure: Failure,
    left_over: Option<RecordBatch>,
    rows: Range<u64>,
    next_row: u64,
}

fn bytes_of_first(step: &RecordBatch, rows: usize) -> usize {
    let columns = step.columns().iter();
    columns.map(|column| value_bytes(column, 0..rows)).sum()
}

impl RowGroupReader {
    fn next_step(&mut self) -> Result<Option<RecordBatch>> {
        let (None, Some(decoder)) = (&self.left_over, &mut self.decoder) else {
            return Ok(self.left_over.take());
        };
        let step = decoder.next_batch();
        step.map_err(|error| self.failure.take().unwrap_or(error).at_row(self.next_row))
    }

    fn column(&self, steps: &[RecordBatch], wanted: usize, rows: usize) -> Result<ArrayRef> {
        let projection = &self.input.projection;
        let path = match &projection.origins[wanted] {
            ColumnOrigin::Partition(value) => return Ok(constant(value.as_deref(), rows)),
            ColumnOrigin::Absent => return Ok(Arc::new(NullArray::new(rows))),
            ColumnOrigin::Column(path) => path,
        };
        let slices: Vec<ArrayRef> = steps
            .iter()
            .map(|step| path.select(step))
            .collect::<Result<_>>()?;
        let column = concat(&Vec::from_iter(slices.iter().map(AsRef::as_ref)))?;
        if projection.has_raw_timestamps[wanted] {
            return int96::to_timestamps(&column, &projection.types[wanted]);
        }
        Ok(column)
    }
}

impl PartReader for RowGroupReader {
    fn next_batch(&mut self) -> Result<Option<InputBatch>> {
        let first_row = self.next_row;
        let mut steps = Vec::new();
        let mut bytes = 0;
        let mut rows = 0;
        while bytes < BATCH_BYTES
            && rows < BATCH_ROWS
            && let Some(step) = self.next_step()?
        {
            // Views into a dictionary can stand for far more text than they take.
            let mut taken = step.num_rows();
            let mut taken_bytes = bytes_of_first(&step, taken);
            while taken > 1 && taken_bytes > 2 * BATCH_BYTES {
                taken /= 2;
                taken_bytes = bytes_of_first(&step, taken);
            }
            if taken < step.num_rows() {
                self.left_over = Some(step.slice(taken, step.num_rows() - taken));
            }
            steps.push(step.slice(0, taken));
            bytes += taken_bytes;
            rows += taken;
            self.next_row += taken as u64;
        }
        if steps.is_empty() {
            return Ok(None);
        }
        let wanted = 0..self.input.projection.origins.len();
        let columns: Result<_> = wanted
            .map(|wanted| self.column(&steps, wanted, rows))
            .collect();
        let done = self.next_row - self.rows.start;
        let mut batch = InputBatch {
            columns: columns.map_err(|error| error.at_row(first_row))?,
            places: Place::of_rows(rows),
            first_row,
            fraction: done as f64 / (self.rows.end - self.rows.start) as f64,
            ..InputBatch::default()
        };
        pick_items(&mut batch, &self.input.projection.origins)?;
        Ok(Some(batch))
    }
}
