//! Writes the pages of `input_ids`, `attention_mask` and `token_type_ids` straight from compact
//! rows. Levels, padding and masks are runs, so no padded value is ever materialized.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::Compression;
use super::hybrid::HybridWriter;
use crate::error::{Error, Result};
use crate::tokenizer::rows::{Mask, Pad, TokenRows};

/// A page ends with the row that takes it past this many values, padding included.
const PAGE_VALUES: usize = 1 << 19;
/// With this many tokens for each entry, the whole vocabulary is a small enough dictionary.
const TOKENS_PER_ENTRY: usize = 48;
/// The definition level of a value that is present, in a list that cannot be null.
pub(crate) const PRESENT: u32 = 2;

pub(crate) type Slice<'a> = (&'a TokenRows, Range<usize>);

/// A finished column chunk, ready to be appended to a file.
pub(crate) type Chunk = (Bytes, ColumnCloseResult);

/// The ids that a row group's dictionary holds.
enum Dictionary {
    /// All of them, so that an id is its own index.
    Whole(u32),
    /// Those that occur, in order, and the index of each id.
    Used { ids: Vec<u32>, index_of: Vec<u32> },
}

impl Dictionary {
    fn new(slices: &[Slice], pad: Pad, vocab_size: usize) -> Self {
        let ids = || {
            slices
                .iter()
                .map(|(rows, range)| &rows.tokens.ids[rows.tokens_in(range.clone())])
        };
        if ids().map(<[u32]>::len).sum::<usize>() >= TOKENS_PER_ENTRY * vocab_size {
            return Self::Whole(vocab_size as u32);
        }
        let mut occurs = vec![false; vocab_size];
        occurs[pad.id as usize] = true;
        ids().for_each(|ids| ids.iter().for_each(|&id| occurs[id as usize] = true));
        let (mut ids, mut index_of, mut used) = (vec![0; vocab_size], vec![0; vocab_size], 0);
        for (id, occurs) in occurs.into_iter().enumerate() {
            (ids[used], index_of[id]) = (id as u32, used as u32);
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

    fn finish(self, column: &ColumnDescPtr, rows: usize) -> Result<Chunk> {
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
        let (bytes_written, rows_written) = (bytes.len() as u64, rows as u64);
        Ok((
            bytes,
            ColumnCloseResult {
                bytes_written,
                rows_written,
                metadata,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            },
        ))
    }
}

/// A page's repetition and definition levels, which the three columns share.
struct Levels {
    bytes: Vec<u8>,
    count: usize,
}

impl Levels {
    fn new(lengths: impl Iterator<Item = usize>) -> Result<Self> {
        let (mut repetition, mut definition, mut count) = (
            HybridWriter::new(1, Vec::new()),
            HybridWriter::new(2, Vec::new()),
            0,
        );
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
    slices: &[Slice],
    pad: Pad,
    vocab_size: usize,
    compression: Compression,
    columns: &[ColumnDescPtr],
) -> Result<[Chunk; 3]> {
    let all_rows: Vec<(&TokenRows, usize)> = slices
        .iter()
        .flat_map(|(rows, range)| range.clone().map(move |row| (*rows, row)))
        .collect();
    let tokens = |rows: &[(&TokenRows, usize)]| {
        rows.iter()
            .map(|(rows, row)| rows.tokens_of(*row).len())
            .sum()
    };
    let padded = |(rows, row): &(&TokenRows, usize)| pad.padded(rows.tokens_of(*row).len());
    let type_ids = all_rows
        .iter()
        .flat_map(|(rows, row)| rows.runs_of(*row))
        .map(|run| u32::from(run.type_id));

    let dictionary = Dictionary::new(slices, pad, vocab_size);
    let mut ids = ChunkWriter::new(&dictionary.values(), tokens(&all_rows), compression)?;
    let mut attention = ChunkWriter::new(&[0, 1], 0, compression)?;
    let mut types = ChunkWriter::new(
        &Vec::from_iter(0..=type_ids.max().unwrap_or(0)),
        0,
        compression,
    )?;
    let mut rest = &all_rows[..];
    while !rest.is_empty() {
        let mut values = 0;
        let fills_page = |row| {
            values += padded(row);
            values >= PAGE_VALUES
        };
        let page;
        (page, rest) = rest.split_at(
            rest.iter()
                .position(fills_page)
                .map_or(rest.len(), |last| last + 1),
        );
        let levels = Levels::new(page.iter().map(padded))?;
        ids.data_page(&levels, tokens(page), |out| {
            page.iter()
                .for_each(|(rows, row)| dictionary.write_row(rows.ids_of(*row), pad, out))
        })?;
        for (writer, mask) in [
            (&mut attention, Mask::Attention),
            (&mut types, Mask::TypeIds),
        ] {
            writer.data_page(&levels, 0, |out| {
                page.iter().for_each(|(rows, row)| {
                    rows.mask_runs(*row, mask, pad, |value, count| {
                        out.repeat(value as u32, count)
                    })
                });
            })?;
        }
    }
    let rows = all_rows.len();
    Ok([
        ids.finish(&columns[0], rows)?,
        attention.finish(&columns[1], rows)?,
        types.finish(&columns[2], rows)?,
    ])
}
