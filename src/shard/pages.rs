//! Writes the pages of `input_ids`, `attention_mask` and `token_type_ids` straight from compact
//! rows. Levels, padding and masks are runs, so no padded value is ever materialized.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::compression::Compression;
use super::hybrid::HybridWriter;
use crate::error::{Error, Result};
use crate::pipeline::stages::Stage;
use crate::tokenizer::rows::{Mask, Pad, TokenRows};

/// A page ends with the row that takes it past this many values, padding included.
const PAGE_VALUES: usize = 1 << 19;
const MOST_HEADER_BYTES: usize = 64;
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

/// How one of the three columns is encoded.
struct PageEncoder {
    dictionary: Vec<u32>,
    compression: Compression,
}

impl PageEncoder {
    fn compressed(
        &self,
        content: Vec<u8>,
        page: impl FnOnce(Bytes) -> Page,
    ) -> Result<CompressedPage> {
        let size = content.len();
        let stored = self.compression.compress(content)?;
        Ok(CompressedPage::new(page(stored.into()), size))
    }

    fn dictionary_page(&self) -> Result<CompressedPage> {
        let plain = Vec::from_iter(self.dictionary.iter().map(|value| value.to_le_bytes()));
        self.compressed(plain.into_flattened(), |buf| Page::DictionaryPage {
            buf,
            num_values: self.dictionary.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })
    }

    fn data_page(
        &self,
        levels: &Levels,
        expected_values: usize,
        values: impl FnOnce(&mut HybridWriter),
    ) -> Result<CompressedPage> {
        let width = self.dictionary.len().next_power_of_two().ilog2().max(1) as usize;
        let mut content = Vec::with_capacity(levels.bytes.len() * 3 + expected_values * width / 7);
        content.extend_from_slice(&levels.bytes);
        content.push(width as u8);
        let mut indexes = HybridWriter::new(width, content);
        values(&mut indexes);
        self.compressed(indexes.finish(), |buf| Page::DataPage {
            buf,
            num_values: levels.count as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    }

    fn chunk(&self, pages: Vec<CompressedPage>, column: &ColumnDescPtr) -> Result<ColumnChunk> {
        let dictionary = self.dictionary_page()?;
        let all_pages = pages.iter().chain([&dictionary]);
        let capacity = all_pages
            .map(|page| page.compressed_size() + MOST_HEADER_BYTES)
            .sum();
        let mut sink = TrackedWrite::new(Vec::with_capacity(capacity));
        let mut writer = SerializedPageWriter::new(&mut sink);
        let first = writer.write_page(dictionary)?;
        let mut uncompressed_bytes = first.uncompressed_size;
        let mut levels = 0;
        for page in pages {
            levels += i64::from(page.num_values());
            uncompressed_bytes += writer.write_page(page)?.uncompressed_size;
        }

        let bytes = Bytes::from(sink.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(column.clone())
            .set_compression(self.compression.codec())
            .set_encodings(vec![
                Encoding::PLAIN,
                Encoding::RLE,
                Encoding::RLE_DICTIONARY,
            ])
            .set_num_values(levels)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed_bytes as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(first.bytes_written as i64)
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

/// Encodes one row group, with its pages on any threads that are idle. The bytes depend on the rows alone, not
/// on how they are sliced.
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
    let encoder = |dictionary| PageEncoder {
        dictionary,
        compression,
    };
    let ids = encoder(dictionary.values());
    let attention = encoder(vec![0, 1]);
    let types = encoder((0..=last_type.unwrap_or(0)).collect());

    let mut values = 0;
    let pages = all_rows.split_inclusive(|row| {
        values += padded(row);
        let is_full = values >= PAGE_VALUES;
        if is_full {
            values = 0;
        }
        is_full
    });
    let encode_page = |page: &[OneRow]| -> Result<[CompressedPage; 3]> {
        let levels = Levels::new(page.iter().map(padded))?;
        let id_page = ids.data_page(&levels, tokens(page), |out| {
            for row in page {
                dictionary.write_row(row.ids(), pad, out);
            }
        });
        let mask_page = |encoder: &PageEncoder, mask| {
            encoder.data_page(&levels, 0, |out| {
                for row in page {
                    row.rows.mask_runs(row.index, mask, pad, |value, count| {
                        out.repeat(value as u32, count)
                    });
                }
            })
        };
        Ok([
            id_page?,
            mask_page(&attention, Mask::Attention)?,
            mask_page(&types, Mask::TypeIds)?,
        ])
    };
    let encoded: Vec<_> = Vec::from_iter(pages)
        .into_par_iter()
        .map(|page| Stage::Pages.time(|| encode_page(page)))
        .collect();

    let mut by_column: [Vec<CompressedPage>; 3] = Default::default();
    for pages in encoded {
        for (column, page) in by_column.iter_mut().zip(pages?) {
            column.push(page);
        }
    }
    let [id_pages, attention_pages, type_pages] = by_column;
    Ok([
        ids.chunk(id_pages, &columns[0])?,
        attention.chunk(attention_pages, &columns[1])?,
        types.chunk(type_pages, &columns[2])?,
    ])
}
