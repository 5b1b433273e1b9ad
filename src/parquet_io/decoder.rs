//! From the pages of a row group to record batches.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Fields;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::SchemaDescriptor;

use super::file::ParquetFile;
use crate::error::{Error, ErrorKind, Result, contain_panic};

/// Runs one call into the Parquet decoder, whose failure means that the file is damaged.
pub(crate) fn decoding<T, E: Into<Error>>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    contain_panic(ErrorKind::Data, || decode().map_err(Into::into))
        .map_err(|error| error.prefixed("the file is damaged here or further on"))
}

/// Reads whole pages of `column` from memory.
pub(crate) fn page_reader(
    column: &ColumnChunkMetaData,
    pages: Bytes,
) -> Result<Box<dyn PageReader>> {
    let column = column
        .clone()
        .into_builder()
        .set_dictionary_page_offset(None)
        .set_data_page_offset(0)
        .set_total_compressed_size(pages.len() as i64)
        .build()?;
    let reader = decoding(|| SerializedPageReader::new(Arc::new(pages), &column, 0, None))?;
    Ok(Box::new(reader))
}

pub(crate) struct RowGroupDecoder {
    reader: ParquetRecordBatchReader,
    rows_left: usize,
}

impl RowGroupDecoder {
    /// Decodes the leaves that `pages` has readers for, as `descriptor` and `hints` type them.
    pub fn new(
        file: &ParquetFile,
        group: usize,
        descriptor: &SchemaDescriptor,
        hints: &Fields,
        pages: BTreeMap<usize, Box<dyn PageReader>>,
        batch_rows: usize,
    ) -> Result<Self> {
        let leaves = ProjectionMask::leaves(descriptor, pages.keys().copied());
        let source = OneRowGroup {
            metadata: &file.metadata,
            group: file.metadata.row_group(group),
            pages: RefCell::new(pages),
        };
        let reader = decoding(|| {
            let levels = parquet_to_arrow_field_levels(descriptor, leaves, Some(hints))?;
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &source, batch_rows, None)
        })?;
        Ok(Self {
            reader,
            rows_left: source.num_rows(),
        })
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let batch = decoding(|| self.reader.next().transpose())?;
        let rows = batch.as_ref().map_or(0, RecordBatch::num_rows);
        if rows > self.rows_left || (batch.is_none() && self.rows_left > 0) {
            return Err(Error::data(
                "the file is damaged: its pages and its footer disagree on the number of rows",
            ));
        }
        self.rows_left -= rows;
        Ok(batch)
    }
}

/// What the `parquet` crate wants in place of a file.
struct OneRowGroup<'a> {
    metadata: &'a ParquetMetaData,
    group: &'a RowGroupMetaData,
    pages: RefCell<BTreeMap<usize, Box<dyn PageReader>>>,
}

impl RowGroups for OneRowGroup<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let missing = || ParquetError::General(format!("column {leaf} was not opened"));
        let pages = self.pages.borrow_mut().remove(&leaf).ok_or_else(missing)?;
        Ok(Box::new(OneColumnChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneColumnChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneColumnChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneColumnChunk {}
