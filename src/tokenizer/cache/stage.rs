//! A window's tokens on their way out. Whole entries are written here without a branch, each over the unused
//! lanes of the last.

use std::ops::Range;

use bytemuck::Zeroable;

use super::entry::Packed;
use crate::tokenizer::normalize::bert::Source;
use crate::tokenizer::pretokenize::spans::WINDOW;
use crate::tokenizer::tokens::{Tokens, append_few};

/// No span with more is stored.
pub(super) const MOST_TOKENS_A_BYTE: usize = 4;
/// Indexes are taken modulo this, which spares their checks.
const PLACES: usize = MOST_TOKENS_A_BYTE * WINDOW;
/// With room for the widest entry at the last place.
const ROOM: usize = PLACES + 8;

#[derive(Zeroable)]
pub(super) struct Stage {
    ids: [u32; ROOM],
    offsets: [Source; ROOM],
    continuations: [u32; ROOM],
}

impl Stage {
    /// Writes the tokens of a span that starts at byte `start`, and gives the new number of staged tokens.
    #[inline(always)]
    pub fn put<const SPANS: bool, const N: usize>(
        &mut self,
        staged: usize,
        tokens: Packed<N>,
        start: u32,
    ) -> usize {
        let at = staged % PLACES;
        self.ids[at..at + N].copy_from_slice(&tokens.ids());
        if SPANS {
            let ends = tokens.ends(start);
            let start_of = |lane: usize| lane.checked_sub(1).map_or(start, |last| ends[last]);
            let offsets: [Source; N] = std::array::from_fn(|lane| [start_of(lane), ends[lane]]);
            self.offsets[at..at + N].copy_from_slice(&offsets);
            self.continuations[at..at + N].copy_from_slice(&tokens.continuations());
        }
        staged + tokens.count()
    }

    /// The words that it appends have no numbers yet.
    #[inline(always)]
    pub fn append_to<const SPANS: bool>(&self, range: Range<usize>, out: &mut Tokens) {
        append_few::<32, _>(&self.ids, range.clone(), &mut out.ids);
        if SPANS {
            out.offsets.extend_from_slice(&self.offsets[range.clone()]);
            out.words.extend_from_slice(&self.continuations[range]);
        }
    }
}
