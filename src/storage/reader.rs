//! Reads a range of a file from front to back, fetching ahead on a store.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use bytes::{Buf, Bytes};

use super::threads::Pending;
use super::{Location, Stat};
use crate::error::{Error, Result};

const REMOTE_BLOCK: u64 = 2 << 20;
const BLOCKS_AHEAD: usize = 4;
/// The most that one reader holds ahead of its position.
pub(crate) const READ_AHEAD_BYTES: u64 = REMOTE_BLOCK * BLOCKS_AHEAD as u64;
const LOCAL_BLOCK: u64 = 64 << 10;

pub(crate) struct RangeReader {
    file: Location,
    pinned: Stat,
    position: u64,
    /// The bytes at `position`.
    current: Bytes,
    ahead: VecDeque<Pending<Bytes>>,
    /// What has not been asked for yet.
    unrequested: Range<u64>,
}

impl RangeReader {
    pub fn new(file: &Location, pinned: &Stat, range: Range<u64>) -> Result<Self> {
        let (file, pinned) = (file.clone(), pinned.clone());
        let mut reader = Self {
            file,
            pinned,
            position: range.start,
            current: Bytes::new(),
            ahead: VecDeque::new(),
            unrequested: range,
        };
        reader.request_ahead()?;
        Ok(reader)
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    fn next_range(&mut self, bytes: u64) -> Range<u64> {
        let start = self.unrequested.start;
        self.unrequested.start = self.unrequested.end.min(start.saturating_add(bytes));
        start..self.unrequested.start
    }

    fn request_ahead(&mut self) -> Result<()> {
        while self.file.is_remote()
            && self.ahead.len() < BLOCKS_AHEAD
            && !self.unrequested.is_empty()
        {
            let (file, pinned, range) = (
                self.file.clone(),
                self.pinned.clone(),
                self.next_range(REMOTE_BLOCK),
            );
            self.ahead
                .push_back(Pending::start(move || file.read(range, &pinned))?);
        }
        Ok(())
    }

    /// Up to `wanted` bytes, and none only at the end.
    pub fn next(&mut self, wanted: usize) -> Result<Bytes> {
        if self.current.is_empty() {
            self.current = match self.ahead.pop_front() {
                Some(block) => self.request_ahead().and_then(|()| block.wait())?,
                None => {
                    let range = self.next_range(LOCAL_BLOCK.max(wanted as u64));
                    self.file.read(range, &self.pinned)?
                }
            };
        }
        let bytes = self.current.split_to(wanted.min(self.current.len()));
        self.position += bytes.len() as u64;
        Ok(bytes)
    }

    /// Goes on to `position`, which must not lie behind.
    pub fn skip_to(&mut self, position: u64) -> Result<()> {
        let distance = position
            .checked_sub(self.position)
            .ok_or_else(|| Error::data("the pages overlap"))?;
        self.exactly(distance as usize).map(drop)
    }

    pub fn exactly(&mut self, length: usize) -> Result<Bytes> {
        if self.position.saturating_add(length as u64) > self.unrequested.end {
            return Err(Error::data("a page runs past the end of its column"));
        }
        if length <= self.current.len() {
            self.position += length as u64;
            return Ok(self.current.split_to(length));
        }
        if !self.file.is_remote() {
            // Reading the buffered start again is cheaper than joining it to the rest.
            (self.unrequested.start, self.current) = (self.position, Bytes::new());
            return self.next(length);
        }
        let mut joined = Vec::with_capacity(length);
        while joined.len() < length {
            joined.extend_from_slice(&self.next(length - joined.len())?);
        }
        Ok(joined.into())
    }
}

impl io::Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut bytes = self.next(buffer.len()).map_err(io::Error::other)?;
        let length = bytes.len();
        bytes.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
