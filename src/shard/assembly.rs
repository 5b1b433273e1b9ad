//! Lays encoded row groups end to end as one Parquet file, without copying them, and writes its footer.

use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use xxhash_rust::xxh3::Xxh3;

use super::checks::{CHECKS_KEY, CREATED_BY, Checks, column_digest};
use super::entry::{FOOTER_KEY, Histogram, Shard, ShardNote, Totals};
use super::format::ShardFormat;
use super::pages::ColumnChunk;
use crate::error::{Error, Result};
use crate::storage::digest::{as_text, digest};

const MAGIC: &[u8] = b"PAR1";
/// A file ends with the footer's length and the magic bytes.
const TRAILER_BYTES: usize = 8;

pub(crate) struct EncodedRowGroup {
    chunks: Vec<ColumnChunk>,
    digests: Vec<String>,
    pub totals: Totals,
    pub histogram: Histogram,
}

impl EncodedRowGroup {
    pub fn new(chunks: Vec<ColumnChunk>, totals: Totals, histogram: Histogram) -> Self {
        Self {
            digests: chunks
                .iter()
                .map(|chunk| column_digest(&chunk.bytes))
                .collect(),
            chunks,
            totals,
            histogram,
        }
    }
}

/// A shard's file so far. Each method gives the bytes to write next.
pub(crate) struct Assembly {
    format: Arc<ShardFormat>,
    row_groups: Vec<RowGroupMetaData>,
    checks: Checks,
    checksum: Xxh3,
    bytes: u64,
    /// What has been laid out and not yet given.
    unwritten: Vec<Bytes>,
}

impl Assembly {
    pub fn new(format: Arc<ShardFormat>, fingerprint: &str) -> Self {
        let mut assembly = Self {
            format,
            row_groups: Vec::new(),
            checks: Checks {
                tokenizer: fingerprint.into(),
                columns: Vec::new(),
            },
            checksum: Xxh3::new(),
            bytes: 0,
            unwritten: Vec::new(),
        };
        assembly.lay_out(Bytes::from_static(MAGIC));
        assembly
    }

    fn lay_out(&mut self, bytes: Bytes) {
        self.checksum.update(&bytes);
        self.bytes += bytes.len() as u64;
        self.unwritten.push(bytes);
    }

    pub fn append(&mut self, group: EncodedRowGroup) -> Result<Vec<Bytes>> {
        let start = self.bytes as i64;
        let mut columns = Vec::new();
        for ColumnChunk { bytes, metadata } in group.chunks {
            let shift = self.bytes as i64 - metadata.byte_range().0 as i64;
            let dictionary_page = metadata
                .dictionary_page_offset()
                .map(|offset| offset + shift);
            let data_page = metadata.data_page_offset() + shift;
            let moved = metadata
                .into_builder()
                .set_dictionary_page_offset(dictionary_page)
                .set_data_page_offset(data_page);
            columns.push(moved.build()?);
            self.lay_out(bytes);
        }
        let ordinal = self.row_groups.len().try_into();
        let ordinal = ordinal
            .map_err(|_| Error::usage("a shard has too many row groups; lower ⟦shard_size⟧"))?;
        let metadata = RowGroupMetaData::builder(Arc::clone(&self.format.descriptor))
            .set_num_rows(group.totals.rows as i64)
            .set_total_byte_size(
                columns
                    .iter()
                    .map(|column| column.uncompressed_size())
                    .sum(),
            )
            .set_column_metadata(columns)
            .set_ordinal(ordinal)
            .set_file_offset(start);
        self.row_groups.push(metadata.build()?);
        self.checks.columns.push(group.digests);
        Ok(std::mem::take(&mut self.unwritten))
    }

    /// Also gives the shard's entry for the manifest.
    pub fn finish(mut self, name: String, note: ShardNote) -> Result<(Vec<Bytes>, Shard)> {
        let checks = serde_json::to_string(&self.checks).map_err(Error::data)?;
        let keys = vec![
            KeyValue::new(
                ARROW_SCHEMA_META_KEY.into(),
                encode_arrow_schema(&self.format.schema),
            ),
            KeyValue::new(
                FOOTER_KEY.into(),
                serde_json::to_string(&note).map_err(Error::data)?,
            ),
            KeyValue::new(CHECKS_KEY.into(), checks),
        ];
        let row_groups: Vec<u64> = self
            .row_groups
            .iter()
            .map(|group| group.num_rows() as u64)
            .collect();
        let rows = row_groups.iter().sum::<u64>() as i64;
        let descriptor = Arc::clone(&self.format.descriptor);
        let file = FileMetaData::new(
            1,
            rows,
            Some(CREATED_BY.into()),
            Some(keys),
            descriptor,
            None,
        );
        let metadata = ParquetMetaData::new(file, std::mem::take(&mut self.row_groups));
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &metadata).finish()?;

        let footer_checksum = Some(digest(&footer[..footer.len() - TRAILER_BYTES]));
        self.lay_out(footer.into());
        let shard = Shard {
            name,
            bytes: self.bytes,
            checksum: as_text(self.checksum.digest128()),
            footer_checksum,
            row_groups,
            note,
        };
        Ok((self.unwritten, shard))
    }
}
