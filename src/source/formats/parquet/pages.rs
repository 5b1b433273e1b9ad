//! The pages of one column chunk. Finding where they begin is serial, and the pool decompresses them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::{Buf, Bytes};
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::error::{Error, Result, called_back};
use crate::parquet_io::{decoding, page_reader};
use crate::source::ahead::DecodeAhead;
use crate::source::batch::BATCH_BYTES;
use crate::source::reader::Decoders;
use crate::storage::PinnedFile;
use crate::storage::blocks::Blocks;

/// Small pages are decompressed together, until they make about this much.
const JOB_BYTES: usize = BATCH_BYTES / 2;
/// Some writers make pages this large, and the pool must still be kept busy with them.
const LARGE_JOB_BYTES: usize = 8 * BATCH_BYTES;
/// Most page headers fit. One with long statistics is read again with more.
const USUAL_HEADER_BYTES: usize = 256;
const MOST_HEADER_BYTES: usize = 256 << 20;

/// Our own error, kept aside because the decoder flattens errors to text.
#[derive(Clone, Default)]
pub(super) struct Failure(Arc<Mutex<Option<Error>>>);

impl Failure {
    fn record(&self, error: Error) -> ParquetError {
        let message = error.to_string();
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        ParquetError::General(message)
    }

    pub fn take(&self) -> Option<Error> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// Shows the `parquet` crate the start of a page, and notes which bytes it then asks for. The crate has
/// no other way to tell a page's length.
struct HeaderProbe {
    start_of_page: Bytes,
    page_end: OnceLock<usize>,
}

impl Length for HeaderProbe {
    fn len(&self) -> u64 {
        self.start_of_page.len() as u64
    }
}

impl ChunkReader for HeaderProbe {
    type T = <Bytes as ChunkReader>::T;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.start_of_page.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.page_end.get_or_init(|| start as usize + length);
        Err(ParquetError::NeedMoreData(length))
    }
}

/// The stored bytes of a column chunk, cut into whole pages.
struct StoredPages {
    blocks: Blocks,
    buffered: VecDeque<Bytes>,
    bytes_left: usize,
    /// The column as the probe presents it: at the start of a file, with no codec to set up.
    probed_column: ColumnChunkMetaData,
}

impl StoredPages {
    /// The next `length` bytes, which must exist, in the slices in which they were fetched.
    fn peek(&mut self, mut length: usize) -> Result<Vec<Bytes>> {
        let mut slices = Vec::new();
        while length > 0 {
            if slices.len() == self.buffered.len() {
                let block = self.blocks.next().transpose()?;
                self.buffered
                    .push_back(block.expect("the blocks cover the column"));
            }
            let block = &self.buffered[slices.len()];
            let slice = block.slice(..length.min(block.len()));
            length -= slice.len();
            slices.push(slice);
        }
        Ok(slices)
    }

    fn take(&mut self, length: usize) -> Result<Vec<Bytes>> {
        let slices = self.peek(length)?;
        for slice in &slices {
            self.buffered[0].advance(slice.len());
            self.buffered.pop_front_if(|block| block.is_empty());
        }
        self.bytes_left -= length;
        Ok(slices)
    }

    fn next_page(&mut self) -> Result<Vec<Bytes>> {
        let mut header_bytes = USUAL_HEADER_BYTES;
        loop {
            let probe = Arc::new(HeaderProbe {
                start_of_page: joined(self.peek(header_bytes.min(self.bytes_left))?),
                page_end: OnceLock::new(),
            });
            let outcome = decoding(|| {
                SerializedPageReader::new(Arc::clone(&probe), &self.probed_column, 0, None)?
                    .get_next_page()
            });
            match probe.page_end.get() {
                Some(&end) if end <= self.bytes_left => return self.take(end),
                None if header_bytes < self.bytes_left.min(MOST_HEADER_BYTES) => header_bytes *= 16,
                None => outcome.and(Err(page_past_end()))?,
                Some(_) => return Err(page_past_end()),
            }
        }
    }
}

fn page_past_end() -> Error {
    Error::data("the file is damaged here or further on: a page runs past the end of its column")
}

fn joined(mut slices: Vec<Bytes>) -> Bytes {
    match slices.len() {
        1 => slices.swap_remove(0),
        _ => slices.concat().into(),
    }
}

pub(super) struct PageStream {
    stored: StoredPages,
    column: Arc<ColumnChunkMetaData>,
    /// How many times larger the column's pages become.
    expansion: f64,
    ahead: DecodeAhead<Vec<Page>>,
    ready: VecDeque<Page>,
    failure: Failure,
}

impl PageStream {
    /// Fetching starts at once.
    pub fn new(
        file: &PinnedFile,
        column: &ColumnChunkMetaData,
        range: Range<u64>,
        decoders: Decoders,
        failure: Failure,
    ) -> Result<Self> {
        let probed_column = column
            .clone()
            .into_builder()
            .set_compression(Compression::UNCOMPRESSED)
            .set_dictionary_page_offset(None)
            .set_data_page_offset(0)
            .build()?;
        let stored = StoredPages {
            bytes_left: (range.end - range.start) as usize,
            blocks: Blocks::ahead(file, range),
            buffered: VecDeque::new(),
            probed_column,
        };
        Ok(Self {
            expansion: (column.uncompressed_size() as f64 / stored.bytes_left.max(1) as f64)
                .max(1.0),
            stored,
            column: Arc::new(column.clone()),
            ahead: DecodeAhead::new(decoders).with_bytes_a_job(LARGE_JOB_BYTES),
            ready: VecDeque::new(),
            failure,
        })
    }

    fn start_job(&mut self) -> Result<()> {
        let mut slices = Vec::new();
        let mut bytes = 0;
        while bytes < JOB_BYTES && self.stored.bytes_left > 0 {
            let page = self.stored.next_page()?;
            let stored_bytes: usize = page.iter().map(Bytes::len).sum();
            bytes = bytes.saturating_add((stored_bytes as f64 * self.expansion) as usize);
            slices.extend(page);
        }
        let column = Arc::clone(&self.column);
        self.ahead.start(bytes, (), move || {
            let pages = page_reader(&column, joined(slices))?;
            decoding(|| pages.collect::<ParquetResult<_>>())
        });
        Ok(())
    }

    fn start_jobs(&mut self) {
        while self.stored.bytes_left > 0 && self.ahead.has_room() {
            if let Err(fault) = self.start_job() {
                self.ahead.fail((), fault);
            }
        }
    }

    /// Waits until a page is ready, unless there are no more.
    fn fill(&mut self) -> ParquetResult<()> {
        let outcome = called_back(|| {
            self.start_jobs();
            while self.ready.is_empty()
                && let Some((pages, ())) = self.ahead.take()?
            {
                self.ready = pages.into();
                self.start_jobs();
            }
            Ok(())
        });
        outcome.map_err(|error| self.failure.record(error))
    }
}

impl Iterator for PageStream {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for PageStream {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        self.fill()?;
        Ok(self.ready.pop_front())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.fill()?;
        Ok(self.ready.front().map(|page| PageMetadata {
            num_rows: match page {
                Page::DataPageV2 { num_rows, .. } => Some(*num_rows as usize),
                _ => None,
            },
            num_levels: page.is_data_page().then(|| page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.get_next_page().map(drop)
    }
}
