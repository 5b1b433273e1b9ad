//! A window's tokens on their way out. Whole entries are written here without a branch, each over the unused
//! lanes of the last.

use std::ops::Range;

use bytemuck::Zeroable;

use super::entry::{LANES, Lane, Packed};
use crate::tokenizer::normalize::bert::Source;
use crate::tokenizer::pretokenize::spans::WINDOW;
use crate::tokenizer::tokens::{Tokens, append_few};

/// Indexes are taken modulo this, which spares their checks.
const PLACES: usize = LANES * WINDOW;
/// With room for an entry at the last place.
const ROOM: usize = PLACES + LANES;

#[derive(Zeroable)]
pub(super) struct Stage {
    /// With offsets, these are whole lanes until they are unpacked.
    ids: [u32; ROOM],
    span_starts: [u32; ROOM],
    /// Where the token before each one ends.
    earlier_ends: [u32; ROOM],
    offsets: [Source; ROOM],
    continuations: [u32; ROOM],
}

impl Stage {
    /// Writes the tokens of a span that starts at byte `start`, and gives the new number of staged tokens.
    #[inline(always)]
    pub fn put<const SPANS: bool>(&mut self, staged: usize, tokens: &Packed, start: u32) -> usize {
        let at = staged % PLACES;
        if SPANS {
            self.ids[at..at + LANES].copy_from_slice(&tokens.lanes());
            self.span_starts[at..at + LANES].fill(start);
        } else {
            self.ids[at..at + LANES].copy_from_slice(&tokens.ids());
        }
        staged + tokens.count()
    }

    /// Turns the lanes into ids, offsets and words, in loops that the compiler vectorizes.
    #[inline(always)]
    pub fn unpack(&mut self, staged: usize) {
        let staged = staged.min(PLACES);
        for at in 0..staged {
            let lane = Lane(self.ids[at]);
            self.ids[at] = lane.id();
            self.earlier_ends[at + 1] = self.span_starts[at] + lane.end();
            self.continuations[at] = lane.continuation();
        }
        for at in 0..staged {
            // A token starts where its span does, or else where the one before it ends.
            let start = self.span_starts[at].max(self.earlier_ends[at]);
            self.offsets[at] = [start, self.earlier_ends[at + 1]];
        }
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
