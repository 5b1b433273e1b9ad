//! Chooses which documents share a row. The choice is part of the stored format, since a resumed run repeats it.

use std::collections::{BTreeMap, VecDeque};

/// The search for two documents that fill a row tries this many lengths.
const MOST_TRIED_LENGTHS: usize = 64;

/// The indexes of the documents that have no row yet, by their lengths.
struct Waiting(BTreeMap<usize, VecDeque<usize>>);

impl Waiting {
    /// The length to place next in `room`: the longest that fits, unless a shorter one leaves exactly the room
    /// that another takes.
    fn choose(&self, room: usize) -> Option<usize> {
        let fitting = self.0.range(..=room).rev().map(|(&length, _)| length);
        let completes_row = |&length: &usize| {
            let rest = room - length;
            let needed = if rest == length { 2 } else { 1 };
            rest == 0 || self.0.get(&rest).is_some_and(|queue| queue.len() >= needed)
        };
        let longest = fitting.clone().next()?;
        let mut larger_of_two = fitting
            .take(MOST_TRIED_LENGTHS)
            .take_while(|length| 2 * length >= room);
        Some(larger_of_two.find(completes_row).unwrap_or(longest))
    }

    fn take(&mut self, length: usize) -> Option<usize> {
        let queue = self.0.get_mut(&length)?;
        let index = queue.pop_front();
        if queue.is_empty() {
            self.0.remove(&length);
        }
        index
    }
}

/// The indexes of the documents in each row. Every length must be from 1 to `row_length`.
pub(super) fn rows(
    lengths: impl Iterator<Item = usize>,
    row_length: usize,
) -> impl Iterator<Item = Vec<usize>> {
    let mut waiting = Waiting(BTreeMap::new());
    for (index, length) in lengths.enumerate() {
        waiting.0.entry(length).or_default().push_back(index);
    }
    std::iter::from_fn(move || {
        // A long document is the hardest to place, so each row starts with the longest that is left.
        let mut next = Some(*waiting.0.last_key_value()?.0);
        let mut room = row_length;
        let mut row = Vec::new();
        while let Some(length) = next {
            row.extend(waiting.take(length));
            room -= length;
            next = waiting.choose(room);
        }
        Some(row)
    })
}
