//! Reads any Parquet file a row group at a time, fetching the chosen columns alone, a page at a time.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, Fields};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::SchemaDescriptor;
use xxhash_rust::xxh3::xxh3_128;

use super::manifest::checksum_text;
use crate::error::{Error, ErrorKind, InFile, Result, contain_panic};
use crate::storage::reader::RangeReader;
use crate::storage::{Location, Stat};

/// Most footers fit, so one request serves.
pub(crate) const TAIL_BYTES: u64 = 64 << 10;
const MAX_FOOTER_BYTES: u64 = 1 << 30;

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::data(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::data(error)
    }
}

pub(crate) struct ParquetFile {
    pub location: Location,
    pub stat: Stat,
    pub metadata: ParquetMetaData,
    pub footer_checksum: String,
}

impl ParquetFile {
    pub fn read_tail(location: &Location, stat: &Stat) -> Result<Bytes> {
        location.read(stat.size.saturating_sub(TAIL_BYTES)..stat.size, stat)
    }

    pub fn open(location: &Location, stat: &Stat) -> Result<Self> {
        Self::from_tail(location, stat, &Self::read_tail(location, stat)?)
    }

    pub fn from_tail(location: &Location, stat: &Stat, tail: &Bytes) -> Result<Self> {
        let refuse = |cause: &str| Err(Error::data(cause).in_file(location));
        let length = match tail.last_chunk() {
            Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => {
                u64::from(u32::from_le_bytes([a, b, c, d]))
            }
            Some([.., b'P', b'A', b'R', b'E']) => {
                return refuse("the file is encrypted, which is not supported");
            }
            _ => {
                return refuse(
                    "the file has no Parquet footer: it is cut short, still being written, or not Parquet",
                );
            }
        };
        if length + 12 > stat.size || length > MAX_FOOTER_BYTES {
            return refuse("the Parquet footer is damaged: its length is impossible");
        }
        let footer = match tail.len().checked_sub(length as usize + 8) {
            Some(start) => tail.slice(start..tail.len() - 8),
            None => location.read(stat.size - 8 - length..stat.size - 8, stat)?,
        };
        let decode = || {
            ParquetMetaDataReader::decode_metadata(&footer)
                .map_err(|error| Error::data(format!("the Parquet footer is damaged: {error}")))
        };
        let metadata = contain_panic(ErrorKind::Data, decode).in_file(location)?;
        let rows = metadata.row_groups().iter().try_fold(0i64, |rows, group| {
            rows.checked_add(group.num_rows())
                .filter(|_| group.num_rows() >= 0)
        });
        // Some writers leave the file's own count at 0.
        if rows.is_none_or(|rows| ![0, rows].contains(&metadata.file_metadata().num_rows())) {
            return refuse("the Parquet footer is damaged: its row counts disagree");
        }
        Ok(Self {
            location: location.clone(),
            stat: stat.clone(),
            metadata,
            footer_checksum: checksum_text(xxh3_128(&footer)),
        })
    }

    pub fn descriptor(&self) -> &SchemaDescriptor {
        self.metadata.file_metadata().schema_descr()
    }

    /// The top-level columns, with the Arrow types that the writer recorded.
    pub fn fields(&self) -> Result<Fields> {
        let recorded = self.metadata.file_metadata().key_value_metadata();
        let convert = || {
            Ok(parquet_to_arrow_schema(self.descriptor(), recorded)
                .or_else(|_| parquet_to_arrow_schema(self.descriptor(), None))?)
        };
        let fields = contain_panic(ErrorKind::Data, convert)
            .in_file(&self.location)?
            .fields;
        if fields.len() != self.descriptor().root_schema().get_fields().len() {
            return Err(
                Error::data("the Parquet schema holds an empty group").in_file(&self.location)
            );
        }
        Ok(fields)
    }

    pub fn key_value(&self, key: &str) -> Option<&str> {
        self.metadata
            .file_metadata()
            .key_value_metadata()?
            .iter()
            .find(|entry| entry.key == key)?
            .value
            .as_deref()
    }

    pub fn rows_by_group(&self) -> impl Iterator<Item = u64> {
        self.metadata
            .row_groups()
            .iter()
            .map(|group| group.num_rows() as u64)
    }

    /// The leaves below a top-level column.
    pub fn leaves_of(&self, root: usize) -> impl Iterator<Item = usize> {
        (0..self.descriptor().num_columns())
            .filter(move |&leaf| self.descriptor().get_column_root_idx(leaf) == root)
    }

    pub fn row_group(&self, group: usize) -> RowGroupSource<'_> {
        RowGroupSource {
            file: self,
            group,
            failure: Failure::default(),
        }
    }
}

/// A failure to fetch, kept aside because the decoder flattens errors to text.
#[derive(Clone, Default)]
pub(crate) struct Failure(Arc<Mutex<Option<Error>>>);

impl Failure {
    fn record(&self, error: Error) -> ParquetError {
        let message = error.to_string();
        if error.kind() != ErrorKind::Data {
            *locked(&self.0) = Some(error);
        }
        ParquetError::General(message)
    }

    /// Runs a decoding step. What goes wrong is the store's fault if it has said so, and else the file's.
    pub fn guard<T>(&self, decode: impl FnOnce() -> Result<T>) -> Result<T> {
        contain_panic(ErrorKind::Data, decode).map_err(|error| {
            locked(&self.0).take().unwrap_or_else(|| {
                Error::data(format!(
                    "the file is damaged here or further on: {}",
                    error.cause()
                ))
            })
        })
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct RowGroupSource<'a> {
    file: &'a ParquetFile,
    group: usize,
    pub failure: Failure,
}

impl RowGroupSource<'_> {
    /// Starts fetching a leaf's pages.
    pub fn pages(&self, leaf: usize) -> ParquetResult<Box<dyn PageReader>> {
        let column = self.file.metadata.row_group(self.group).column(leaf);
        let (start, length) = column.byte_range();
        let reader = RangeReader::new(
            &self.file.location,
            &self.file.stat,
            start..start.saturating_add(length),
        );
        let reader = Arc::new(Mutex::new(
            reader.map_err(|error| self.failure.record(error))?,
        ));
        let source = Arc::new(ColumnSource {
            reader,
            failure: self.failure.clone(),
            file_size: self.file.stat.size,
        });
        Ok(Box::new(SerializedPageReader::new(
            source,
            column,
            self.num_rows(),
            None,
        )?))
    }

    /// Reads the top-level columns `roots`, in the file's order, as `hints` types them.
    pub fn batches(
        &self,
        descriptor: &SchemaDescriptor,
        hints: &Fields,
        roots: &[usize],
        batch_rows: usize,
    ) -> Result<Batches> {
        let reader = self.failure.guard(|| {
            let levels = parquet_to_arrow_field_levels(
                descriptor,
                ProjectionMask::roots(descriptor, roots.iter().copied()),
                Some(hints),
            )?;
            Ok(ParquetRecordBatchReader::try_new_with_row_groups(
                &levels, self, batch_rows, None,
            )?)
        })?;
        Ok(Batches {
            reader,
            failure: self.failure.clone(),
            rows_left: self.num_rows(),
        })
    }
}

impl RowGroups for RowGroupSource<'_> {
    fn num_rows(&self) -> usize {
        self.file.metadata.row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        Ok(Box::new(OneChunk(Some(self.pages(leaf)?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.file.metadata.row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.file.metadata
    }
}

pub(crate) struct Batches {
    reader: ParquetRecordBatchReader,
    failure: Failure,
    rows_left: usize,
}

impl Batches {
    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.failure.guard(|| {
            let batch = self.reader.next().transpose()?;
            let left = self
                .rows_left
                .checked_sub(batch.as_ref().map_or(0, RecordBatch::num_rows));
            self.rows_left = left
                .filter(|&left| batch.is_some() || left == 0)
                .ok_or_else(|| {
                    Error::data("the pages and the footer disagree on the number of rows")
                })?;
            Ok(batch)
        })
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

#[derive(Clone)]
struct ColumnSource {
    reader: Arc<Mutex<RangeReader>>,
    failure: Failure,
    file_size: u64,
}

impl Length for ColumnSource {
    fn len(&self) -> u64 {
        self.file_size
    }
}

impl ChunkReader for ColumnSource {
    type T = Self;

    fn get_read(&self, start: u64) -> ParquetResult<Self> {
        self.get_bytes(start, 0).map(|_| self.clone())
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let mut reader = locked(&self.reader);
        reader
            .skip_to(start)
            .and_then(|()| reader.exactly(length))
            .map_err(|error| self.failure.record(error))
    }
}

impl io::Read for ColumnSource {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        locked(&self.reader)
            .read(buffer)
            .map_err(|error| io::Error::other(self.failure.record(error.into())))
    }
}
