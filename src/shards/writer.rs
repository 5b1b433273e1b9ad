//! Encodes row groups, on any thread, and joins them into a shard, in order.

use std::io;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use xxhash_rust::xxh3::Xxh3;

use super::Compression;
use super::manifest::{FOOTER_KEY, Shard, ShardNote, checksum_text};
use super::pages::{self, Chunk, Slice};
use crate::error::{Error, Result};
use crate::kernels::columns::{MODEL_INPUTS, list_type};
use crate::storage::Upload;
use crate::tokenizer::rows::Pad;

/// The columns of a run's shards, and how they are stored.
pub(crate) struct ShardFormat {
    pub schema: SchemaRef,
    parquet: SchemaDescriptor,
    properties: WriterPropertiesPtr,
    writers: ArrowRowGroupWriterFactory,
    /// The first of the three model inputs, among the fields and among the leaves.
    first_token_field: usize,
    first_token_leaf: usize,
    compression: Compression,
    vocab_size: usize,
}

pub(crate) struct EncodedRowGroup {
    tokens: [Chunk; 3],
    /// The other leaves, in the schema's order.
    others: Vec<ArrowColumnChunk>,
}

impl ShardFormat {
    pub fn new(
        kept: Vec<Field>,
        extras: Vec<Field>,
        vocab_size: usize,
        compression: Compression,
    ) -> Result<Self> {
        let first_token_field = kept.len();
        let tokens = MODEL_INPUTS.map(|name| Field::new(name, list_type(DataType::Int32), false));
        let schema = Arc::new(Schema::new([kept, tokens.into(), extras].concat()));
        let parquet = ArrowSchemaConverter::new().convert(&schema)?;
        // No version in `created_by`: a job that a later release finishes must give the same bytes.
        let mut properties = WriterProperties::builder()
            .set_created_by("wordpiece-arrow".into())
            .set_compression(compression.codec())
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .build();
        add_encoded_arrow_schema_to_metadata(&schema, &mut properties);
        let properties = Arc::new(properties);
        let template = SerializedFileWriter::new(
            io::sink(),
            parquet.root_schema_ptr(),
            Arc::clone(&properties),
        )?;
        let writers = ArrowRowGroupWriterFactory::new(&template, Arc::clone(&schema));
        let first_token_leaf = (0..parquet.num_columns())
            .filter(|&leaf| parquet.get_column_root_idx(leaf) < first_token_field)
            .count();
        Ok(Self {
            schema,
            parquet,
            properties,
            writers,
            first_token_field,
            first_token_leaf,
            compression,
            vocab_size,
        })
    }

    /// `others` holds the kept columns and then the extras, each for the whole row group.
    pub fn encode(
        &self,
        slices: &[Slice],
        pad: Pad,
        others: &[ArrayRef],
    ) -> Result<EncodedRowGroup> {
        let token_leaves = self.first_token_leaf..self.first_token_leaf + 3;
        let tokens = pages::encode(
            slices,
            pad,
            self.vocab_size,
            self.compression,
            &self.parquet.columns()[token_leaves.clone()],
        )?;
        let mut chunks = Vec::new();
        if !others.is_empty() {
            let mut writers = self.writers.create_column_writers(0)?;
            writers.drain(token_leaves);
            let mut writers = writers.into_iter();
            let (kept, rest) = self.schema.fields().split_at(self.first_token_field);
            for (field, array) in kept.iter().chain(&rest[3..]).zip(others) {
                for (leaf, mut writer) in
                    compute_leaves(field, array)?.into_iter().zip(&mut writers)
                {
                    writer.write(&leaf)?;
                    chunks.push(writer.close()?);
                }
            }
        }
        Ok(EncodedRowGroup {
            tokens,
            others: chunks,
        })
    }
}

/// Checksums what it passes on. Without an upload it only checksums.
struct Sink {
    upload: Option<Box<dyn Upload>>,
    checksum: Xxh3,
    /// Parquet's writer hands bytes over 8 KB at a time.
    buffer: Vec<u8>,
    /// Its error type would lose the kind of a failure.
    failure: Option<Error>,
}

impl Sink {
    const BUFFER_BYTES: usize = 256 << 10;

    fn pass_on(&mut self) -> Result<()> {
        self.checksum.update(&self.buffer);
        let written = self
            .upload
            .as_mut()
            .map_or(Ok(()), |upload| upload.write(&self.buffer));
        self.buffer.clear();
        written
    }
}

impl io::Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= Self::BUFFER_BYTES && self.failure.is_none() {
            self.failure = self.pass_on().err();
        }
        self.failure
            .clone()
            .map_or(Ok(bytes.len()), |failure| Err(io::Error::other(failure)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct ShardWriter {
    file: SerializedFileWriter<Sink>,
    first_token_leaf: usize,
}

impl ShardWriter {
    pub fn new(format: &ShardFormat, upload: Option<Box<dyn Upload>>) -> Result<Self> {
        let sink = Sink {
            upload,
            checksum: Xxh3::new(),
            buffer: Vec::new(),
            failure: None,
        };
        let file = SerializedFileWriter::new(
            sink,
            format.parquet.root_schema_ptr(),
            Arc::clone(&format.properties),
        )?;
        Ok(Self {
            file,
            first_token_leaf: format.first_token_leaf,
        })
    }

    pub fn append(&mut self, group: EncodedRowGroup) -> Result<()> {
        let append = || {
            let mut writer = self.file.next_row_group()?;
            let mut others = group.others.into_iter();
            others
                .by_ref()
                .take(self.first_token_leaf)
                .try_for_each(|chunk| chunk.append_to_row_group(&mut writer))?;
            group
                .tokens
                .into_iter()
                .try_for_each(|(bytes, chunk)| writer.append_column(&bytes, chunk))?;
            others.try_for_each(|chunk| chunk.append_to_row_group(&mut writer))?;
            writer.close()
        };
        append().map(drop).map_err(|error| {
            self.file
                .inner()
                .failure
                .clone()
                .unwrap_or_else(|| error.into())
        })
    }

    /// Writes the footer, and gives the shard's entry and the upload that is left to commit.
    pub fn finish(
        mut self,
        name: String,
        note: ShardNote,
    ) -> Result<(Shard, Option<Box<dyn Upload>>)> {
        self.file.append_key_value_metadata(KeyValue::new(
            FOOTER_KEY.into(),
            serde_json::to_string(&note).map_err(Error::data)?,
        ));
        let finished = self.file.finish();
        let bytes = self.file.bytes_written() as u64;
        let sink = self.file.inner_mut();
        sink.failure.take().map_or(Ok(()), Err)?;
        let row_groups = finished?
            .row_groups()
            .iter()
            .map(|group| group.num_rows() as u64)
            .collect();
        sink.pass_on()?;
        Ok((
            Shard {
                name,
                bytes,
                checksum: checksum_text(sink.checksum.digest128()),
                row_groups,
                note,
            },
            sink.upload.take(),
        ))
    }
}
