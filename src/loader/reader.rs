//! Decodes row groups ahead of their use.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::LoaderCore;
use super::block::RowBlock;
use super::source::DataGroup;
use crate::error::Result;
use crate::storage::runtime::{Task, spawn_blocking, wait};

/// Row groups are decoded in parallel, until they come to this many or this size.
const BLOCKS_AHEAD: usize = 16;
const BYTES_AHEAD: u64 = 32 << 20;

/// Gives the blocks of each set of row groups in turn. A group that two sets in a row share is read once.
pub(super) struct BlockReader<'a> {
    shared: &'a Arc<LoaderCore>,
    groups: &'a [DataGroup],
    unread: VecDeque<usize>,
    reading: VecDeque<(usize, Task<Result<RowBlock>>)>,
    held: BTreeMap<usize, Arc<RowBlock>>,
}

impl<'a> BlockReader<'a> {
    /// Each of the `sets` is sorted.
    pub fn new<'s>(
        shared: &'a Arc<LoaderCore>,
        groups: &'a [DataGroup],
        sets: impl Iterator<Item = &'s [usize]>,
    ) -> Self {
        let mut unread = VecDeque::new();
        let mut held: &[usize] = &[];
        for set in sets {
            unread.extend(
                set.iter()
                    .filter(|group| held.binary_search(group).is_err()),
            );
            held = set;
        }
        Self {
            shared,
            groups,
            unread,
            reading: VecDeque::new(),
            held: BTreeMap::new(),
        }
    }

    fn has_room(&self) -> bool {
        let sizes = self
            .reading
            .iter()
            .map(|(group, _)| self.groups[*group].bytes);
        self.reading.len() < BLOCKS_AHEAD && sizes.sum::<u64>() < BYTES_AHEAD
    }

    fn read_ahead(&mut self) {
        while self.has_room()
            && let Some(index) = self.unread.pop_front()
        {
            let shared = Arc::clone(self.shared);
            let group = self.groups[index];
            self.reading.push_back((
                index,
                spawn_blocking(move || RowBlock::read(&shared, &group)),
            ));
        }
    }

    /// The blocks of the next set, in its order.
    pub fn blocks(&mut self, set: &[usize]) -> Result<Vec<Arc<RowBlock>>> {
        self.held
            .retain(|group, _| set.binary_search(group).is_ok());
        while self.held.len() < set.len() {
            self.read_ahead();
            let (group, read) = self
                .reading
                .pop_front()
                .expect("every row group of every set is queued");
            self.held.insert(group, Arc::new(wait(read)?));
        }
        self.read_ahead();
        Ok(self.held.values().cloned().collect())
    }
}
