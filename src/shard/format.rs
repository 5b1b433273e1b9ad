//! The columns of a run's shards, and the encoding of one row group, which any thread can do.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::SchemaDescPtr;

use super::compression::Compression;
use super::pages::{self, ColumnChunk, RowRange};
use crate::error::Result;
use crate::kernels::columns::{MODEL_INPUTS, list_type};
use crate::tokenizer::rows::Pad;

/// Above the most that a row group keeps, so that a value which windows repeat is stored once.
const WINDOWS_DICTIONARY_BYTES: usize = 64 << 20;

/// `ArrowWriter` takes several times the memory of the lists in one write.
const WRITES_A_ROW_GROUP: usize = 32;

/// In rows of whole documents, the tokens of each.
pub(crate) const DOCUMENT_LENGTHS: &str = "document_lengths";

/// The first and the last token of an answer.
pub(crate) const POSITIONS: [&str; 2] = ["start_positions", "end_positions"];

/// What the columns of one of a run's texts start with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TextName(String);

impl TextName {
    /// A run's only text has no name.
    pub fn all(first: &str, more: &[String]) -> Vec<Self> {
        if more.is_empty() {
            return vec![Self::default()];
        }
        let names = std::iter::once(first).chain(more.iter().map(String::as_str));
        names.map(|name| Self(format!("{name}_"))).collect()
    }

    /// The texts that columns of these names hold, where no manifest tells.
    pub fn among<'a>(columns: impl Iterator<Item = &'a str>) -> Vec<Self> {
        let starts = Vec::from_iter(columns.filter_map(|name| name.strip_suffix(MODEL_INPUTS[0])));
        if starts.contains(&"") {
            return vec![Self::default()];
        }
        let named = starts.into_iter().filter(|start| start.ends_with('_'));
        named.map(|start| Self(start.into())).collect()
    }

    /// The text's own column of this kind, such as `input_ids`.
    pub fn column(&self, kind: &str) -> String {
        format!("{}{kind}", self.0)
    }

    pub fn model_inputs(&self) -> [String; 3] {
        MODEL_INPUTS.map(|kind| self.column(kind))
    }
}

/// In their order.
pub(crate) struct ShardColumns {
    pub kept: Vec<Field>,
    /// Each has the three model inputs.
    pub texts: Vec<TextName>,
    pub extras: Vec<Field>,
}

impl ShardColumns {
    /// One text, and no extras.
    pub fn plain(kept: Vec<Field>) -> Self {
        Self {
            kept,
            texts: vec![TextName::default()],
            extras: Vec::new(),
        }
    }
}

pub(crate) struct ShardFormat {
    pub schema: SchemaRef,
    pub(super) descriptor: SchemaDescPtr,
    /// The kept columns and the extras, which the `parquet` crate encodes.
    others: SchemaRef,
    properties: WriterProperties,
    /// The first of the model inputs among the leaves.
    first_token_leaf: usize,
    compression: Compression,
    vocab_size: usize,
}

impl ShardFormat {
    pub fn new(columns: ShardColumns, vocab_size: usize, compression: Compression) -> Result<Self> {
        let ShardColumns {
            kept,
            texts,
            extras,
        } = columns;
        let names = texts.iter().flat_map(TextName::model_inputs);
        let tokens =
            Vec::from_iter(names.map(|name| Field::new(name, list_type(DataType::Int32), false)));
        let schema = Arc::new(Schema::new([&kept[..], &tokens, &extras].concat()));
        let descriptor = ArrowSchemaConverter::new().convert(&schema)?;
        let is_kept = |&leaf: &usize| descriptor.get_column_root_idx(leaf) < kept.len();
        let properties = WriterProperties::builder()
            .set_compression(compression.codec())
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .build();
        Ok(Self {
            schema,
            first_token_leaf: (0..descriptor.num_columns()).filter(is_kept).count(),
            descriptor: Arc::new(descriptor),
            others: Arc::new(Schema::new([kept, extras].concat())),
            properties,
            compression,
            vocab_size,
        })
    }

    /// For rows that repeat their kept values, as the windows of one text do.
    pub fn with_repeated_values(mut self) -> Self {
        let properties = self.properties.into_builder();
        self.properties = properties
            .set_dictionary_page_size_limit(WINDOWS_DICTIONARY_BYTES)
            .build();
        self
    }

    /// Adds an entry to the metadata of the Arrow schema.
    pub fn with_metadata(mut self, key: &str, value: String) -> Self {
        Arc::make_mut(&mut self.schema)
            .metadata
            .insert(key.into(), value);
        self
    }

    /// The number of columns besides the model inputs.
    pub fn other_columns(&self) -> usize {
        self.others.fields().len()
    }

    /// Gives a chunk for each of the three model inputs of the text of this index.
    pub fn encode_tokens(
        &self,
        text: usize,
        rows: &[RowRange],
        pad: Pad,
    ) -> Result<[ColumnChunk; 3]> {
        let first_leaf = self.first_token_leaf + text * MODEL_INPUTS.len();
        let leaves = &self.descriptor.columns()[first_leaf..][..MODEL_INPUTS.len()];
        pages::encode(rows, pad, self.vocab_size, self.compression, leaves)
    }

    /// Gives a chunk for each leaf. `others` holds the kept columns and then the extras, each for the
    /// whole row group.
    pub fn with_others(
        &self,
        tokens: Vec<ColumnChunk>,
        others: Vec<ArrayRef>,
    ) -> Result<Vec<ColumnChunk>> {
        let mut chunks = self.encode_others(others)?;
        chunks.splice(self.first_token_leaf..self.first_token_leaf, tokens);
        Ok(chunks)
    }

    /// Writes a file of one row group in memory, and takes its chunks.
    fn encode_others(&self, columns: Vec<ArrayRef>) -> Result<Vec<ColumnChunk>> {
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let options = ArrowWriterOptions::new()
            .with_properties(self.properties.clone())
            .with_skip_arrow_metadata(true);
        let mut file = Vec::new();
        let mut writer =
            ArrowWriter::try_new_with_options(&mut file, Arc::clone(&self.others), options)?;
        let batch = RecordBatch::try_new(Arc::clone(&self.others), columns)?;
        let step = batch.num_rows().div_ceil(WRITES_A_ROW_GROUP).max(1);
        for start in (0..batch.num_rows()).step_by(step) {
            writer.write(&batch.slice(start, step.min(batch.num_rows() - start)))?;
        }
        drop(batch);
        let metadata = writer.close()?;

        let file = Bytes::from(file);
        let chunks = metadata.row_group(0).columns().iter().map(|column| {
            let (start, length) = column.byte_range();
            ColumnChunk {
                bytes: file.slice(start as usize..(start + length) as usize),
                metadata: column.clone(),
            }
        });
        Ok(chunks.collect())
    }
}
