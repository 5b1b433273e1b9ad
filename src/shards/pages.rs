//! Writes the pages of `input_ids`, `attention_mask` and `token_type_ids` straight from compact
//! rows. Levels, padding and masks are runs, so no padded value is ever materialized.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::compression::Compression;
use super::hybrid::HybridWriter;
use crate::error::{Error, Result};
use crate::tokenizer::rows::{Mask, Pad, TokenRows};

/// A page ends with the row that takes it past this many values, padding included.
const PAGE_VALUES: usize = 1 << 19;
/// With this many tokens for each entry, the whole vocabulary is a small enough dictionary.
const TOKENS_PER_ENTRY: usize = 48;
/// The definition level of a value that is present, in a list that cannot be null.
pub(crate) const PRESENT: u32 = 2;

/// Consecutive rows.
pub(crate) struct RowRange<'a> {
    pub rows: &'a TokenRows,
    pub range: Range<usize>,
}

impl<'a> RowRange<'a> {
    pub fn ids(&self) -> &'a [u32] {
        &self.rows.tokens.ids[self.rows.tokens_in(self.range.clone())]
    }
}

#[derive(Clone, Copy)]
struct OneRow<'a> {
    rows: &'a TokenRows,
    index: usize,
}

impl<'a> OneRow<'a> {
    fn ids(self) -> &'a [u32] {
        self.rows.ids_of(self.index)
    }
}

/// The pages of one leaf in one row group, ready to be appended to a file.
pub(crate) struct ColumnChunk {
    pub bytes: Bytes,
    pub metadata: ColumnChunkMetaData,
}

/// The ids that a row group's dictionary holds.
enum Dictionary {
    /// All of them, so that an id is its own index.
    Whole(u32),
    /// Those that occur, in order, and the index of each id.
    Used { ids: Vec<u32>, index_of: Vec<u32> },
}

impl Dictionary {
    fn new(ranges: &[RowRange], pad: Pad, vocab_size: usize) -> Self {
        let tokens: usize = ranges.iter().map(|range| range.ids().len()).sum();
        if tokens >= TOKENS_PER_ENTRY * vocab_size {
            return Self::Whole(vocab_size as u32);
        }
        let mut occurs = vec![false; vocab_size];
        occurs[pad.id as usize] = true;
        for range in ranges {
            for &id in range.ids() {
                occurs[id as usize] = true;
            }
        }
        // Without a branch, which would be mispredicted half of the time.
        let mut ids = vec![0; vocab_size];
        let mut index_of = vec![0; vocab_size];
        let mut used = 0;
        for (id, occurs) in occurs.into_iter().enumerate() {
            ids[used] = id as u32;
            index_of[id] = used as u32;
            used += usize::from(occurs);
        }
        ids.truncate(used);
        Self::Used { ids, index_of }
    }

    fn values(&self) -> Vec<u32> {
        match self {
            Self::Whole(size) => (0..*size).collect(),
            Self::Used { ids, .. } => ids.clone(),
        }
    }

    #[inline]
    fn write_row(&self, ids: &[u32], pad: Pad, out: &mut HybridWriter) {
        let (before, after) = pad.margins(ids.len());
        let padding = if let Self::Used { index_of, .. } = self {
            index_of[pad.id as usize]
        } else {
            pad.id
        };
        out.repeat(padding, before);
        match self {
            Self::Whole(_) => out.extend(ids.iter().copied()),
            Self::Used { index_of, .. } => out.extend(ids.iter().map(|&id| index_of[id as usize])),
        }
        out.repeat(padding, after);
    }
}

struct ChunkWriter {
    sink: TrackedWrite<Vec<u8>>,
    compression: Compression,
    width: usize,
    first_data_page: usize,
    uncompressed_bytes: usize,
    levels: usize,
}

impl ChunkWriter {
    fn new(dictionary: &[u32], expected_values: usize, compression: Compression) -> Result<Self> {
        let width = dictionary.len().next_power_of_two().ilog2().max(1) as usize;
        let sink = TrackedWrite::new(Vec::with_capacity(
            4 * dictionary.len() + expected_values * width / 7,
        ));
        let mut writer = Self {
            sink,
            compression,
            width,
            first_data_page: 0,
            uncompressed_bytes: 0,
            levels: 0,
        };
        let plain: Vec<[u8; 4]> = dictionary.iter().map(|value| value.to_le_bytes()).collect();
        let num_values = dictionary.len() as u32;
        writer.write(plain.into_flattened(), |buf| Page::DictionaryPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
        writer.first_data_page = writer.sink.bytes_written();
        Ok(writer)
    }

    fn write(&mut self, content: Vec<u8>, page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let size = content.len();
        let page = CompressedPage::new(page(self.compression.compress(content)?.into()), size);
        self.uncompressed_bytes += SerializedPageWriter::new(&mut self.sink)
            .write_page(page)?
            .uncompressed_size;
        Ok(())
    }

    fn data_page(
        &mut self,
        levels: &Levels,
        expected_values: usize,
        values: impl FnOnce(&mut HybridWriter),
    ) -> Result<()> {
        let mut content =
            Vec::with_capacity(levels.bytes.len() * 3 + expected_values * self.width / 7);
        content.extend_from_slice(&levels.bytes);
        content.push(self.width as u8);
        let mut indexes = HybridWriter::new(self.width, content);
        values(&mut indexes);
        self.levels += levels.count;
        self.write(indexes.finish(), |buf| Page::DataPage {
            buf,
            num_values: levels.count as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    }

    fn finish(self, column: &ColumnDescPtr) -> Result<ColumnChunk> {
        let bytes = Bytes::from(self.sink.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(column.clone())
            .set_compression(self.compression.codec())
            .set_encodings(vec![
                Encoding::PLAIN,
                Encoding::RLE,
                Encoding::RLE_DICTIONARY,
            ])
            .set_num_values(self.levels as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(self.uncompressed_bytes as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(self.first_data_page as i64)
            .build()?;
        Ok(ColumnChunk { bytes, metadata })
    }
}

/// A page's repetition and definition levels, which the three columns share.
struct Levels {
    bytes: Vec<u8>,
    count: usize,
}

impl Levels {
    fn new(lengths: impl Iterator<Item = usize>) -> Result<Self> {
        let mut repetition = HybridWriter::new(1, Vec::new());
        let mut definition = HybridWriter::new(2, Vec::new());
        let mut count = 0;
        for length in lengths {
            // An empty list still takes one level.
            let levels = length.max(1);
            repetition.repeat(0, 1);
            repetition.repeat(1, levels - 1);
            definition.repeat(if length == 0 { 0 } else { PRESENT }, levels);
            count += levels;
        }
        if count > i32::MAX as usize / 4 {
            return Err(Error::data(
                "a row has too many tokens for a Parquet page; truncate it, or use an overlap",
            ));
        }
        let mut bytes = Vec::new();
        for levels in [repetition.finish(), definition.finish()] {
            bytes.extend((levels.len() as u32).to_le_bytes());
            bytes.extend(levels);
        }
        Ok(Self { bytes, count })
    }
}

/// Encodes one row group. The bytes depend on the rows alone, not on how they are sliced.
pub(crate) fn encode(
    ranges: &[RowRange],
    pad: Pad,
    vocab_size: usize,
    compression: Compression,
    columns: &[ColumnDescPtr],
) -> Result<[ColumnChunk; 3]> {
    let mut all_rows = Vec::new();
    for RowRange { rows, range } in ranges {
        all_rows.extend(range.clone().map(|index| OneRow { rows, index }));
    }
    let tokens = |rows: &[OneRow]| rows.iter().map(|row| row.ids().len()).sum();
    let padded = |row: &OneRow| pad.padded(row.ids().len());
    let segments = all_rows
        .iter()
        .flat_map(|row| row.rows.segments_of(row.index));
    let last_type = segments.map(|segment| u32::from(segment.type_id)).max();

    let dictionary = Dictionary::new(ranges, pad, vocab_size);
    let mut ids = ChunkWriter::new(&dictionary.values(), tokens(&all_rows), compression)?;
    let mut attention = ChunkWriter::new(&[0, 1], 0, compression)?;
    let mut types = ChunkWriter::new(&Vec::from_iter(0..=last_type.unwrap_or(0)), 0, compression)?;

    let mut values = 0;
    let pages = all_rows.split_inclusive(|row| {
        values += padded(row);
        let is_full = values >= PAGE_VALUES;
        if is_full {
            values = 0;
        }
        is_full
    });
    for page in pages {
        let levels = Levels::new(page.iter().map(padded))?;
        ids.data_page(&levels, tokens(page), |out| {
            for row in page {
                dictionary.write_row(row.ids(), pad, out);
            }
        })?;
        for (writer, mask) in [
            (&mut attention, Mask::Attention),
            (&mut types, Mask::TypeIds),
        ] {
            writer.data_page(&levels, 0, |out| {
                for row in page {
                    row.rows.mask_runs(row.index, mask, pad, |value, count| {
                        out.repeat(value as u32, count)
                    });
                }
            })?;
        }
    }
    Ok([
        ids.finish(&columns[0])?,
        attention.finish(&columns[1])?,
        types.finish(&columns[2])?,
    ])
}
