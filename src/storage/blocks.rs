//! A range of a file as blocks, from front to back, for code that runs on a thread that may block.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use super::pinned::PinnedFile;
use crate::error::Result;
use crate::storage::runtime::{self, Task};

const BLOCKS_AHEAD: usize = 4;

pub(crate) struct Blocks {
    file: PinnedFile,
    block_bytes: u64,
    blocks_ahead: usize,
    requested: VecDeque<Task<Result<Bytes>>>,
    unrequested: Range<u64>,
}

impl Blocks {
    /// For a range that will be read to its end. Fetching starts at once, and stays ahead.
    pub fn ahead(file: &PinnedFile, range: Range<u64>) -> Self {
        let usual_bytes = file.location.block_bytes();
        let ahead_bytes = usual_bytes * BLOCKS_AHEAD as u64;
        // One read spares the caller from joining a large page together again.
        let is_one_read =
            !file.location.is_remote() && range.end.saturating_sub(range.start) <= ahead_bytes;
        let block_bytes = if is_one_read {
            ahead_bytes
        } else {
            usual_bytes
        };
        let mut blocks = Self::on_demand(file, range, block_bytes);
        blocks.blocks_ahead = BLOCKS_AHEAD;
        blocks.request(BLOCKS_AHEAD);
        blocks
    }

    /// For a range of which only the start may be needed.
    pub fn on_demand(file: &PinnedFile, range: Range<u64>, block_bytes: u64) -> Self {
        Self {
            file: file.clone(),
            block_bytes,
            blocks_ahead: 0,
            requested: VecDeque::new(),
            unrequested: range,
        }
    }

    fn request(&mut self, blocks: usize) {
        while self.requested.len() < blocks && !self.unrequested.is_empty() {
            let start = self.unrequested.start;
            let end = self.unrequested.end.min(start + self.block_bytes);
            self.unrequested.start = end;
            let file = self.file.clone();
            let read = async move { file.read(start..end).await };
            self.requested.push_back(runtime::spawn(read));
        }
    }

    pub async fn next_block(&mut self) -> Option<Result<Bytes>> {
        self.request(1);
        let block = self.requested.pop_front()?;
        self.request(self.blocks_ahead);
        Some(block.await)
    }
}

impl Iterator for Blocks {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        runtime::wait(self.next_block())
    }
}
