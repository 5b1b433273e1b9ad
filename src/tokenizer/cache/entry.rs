//! The tokens of one span, as the cache holds them.

use bytemuck::{Pod, Zeroable};

use super::shelf::SpanTokens;
use crate::tokenizer::joined::END_OF_TEXT;
use crate::tokenizer::normalize::bert::Source;
use crate::tokenizer::tokens::CONTINUES_WORD;
use crate::tokenizer::vocabulary::ID_BITS;

/// Above a token's id stands its place: its last byte in the span, and then whether it continues a word.
const LAST_BYTE_BITS: u32 = 5;
const CONTINUES_SHIFT: u32 = ID_BITS + LAST_BYTE_BITS;
/// In the first lane.
const HAS_PLACES: u32 = 1 << 31;
/// In the last lane.
const COUNT_SHIFT: u32 = CONTINUES_SHIFT + 1;

pub(super) const LANES: usize = 4;

/// A few tokens, one in each lane.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Packed([u32; LANES]);

impl Packed {
    /// What the separator of joined texts gives.
    pub const END_OF_TEXT: Self = Self([END_OF_TEXT | HAS_PLACES, 0, 0, 1 << COUNT_SHIFT]);

    /// `None` if they do not fit.
    #[inline(always)]
    pub fn of<const SPANS: bool>(tokens: SpanTokens) -> Option<Self> {
        let packed = Self::of_first(tokens.ids, tokens.count)?;
        match SPANS {
            true => packed.with_places(&tokens.offsets[..tokens.count], tokens.words),
            false => Some(packed),
        }
    }

    /// Takes the first `count` ids. Those after them may fill the other lanes, which spares a branch.
    #[inline(always)]
    pub fn of_first(ids: &[u32], count: usize) -> Option<Self> {
        (count <= LANES).then(|| {
            let padded = || std::array::from_fn(|lane| ids.get(lane).copied().unwrap_or(0));
            let mut lanes: [u32; LANES] = ids.first_chunk().copied().unwrap_or_else(padded);
            lanes[LANES - 1] |= (count as u32) << COUNT_SHIFT;
            Self(lanes)
        })
    }

    /// Adds the tokens' offsets in their span, and their words. `None` unless each starts where the last ends.
    #[inline(always)]
    fn with_places(mut self, offsets: &[Source], words: &[u32]) -> Option<Self> {
        let mut covered = 0;
        for ((lane, &[start, end]), word) in self.0.iter_mut().zip(offsets).zip(words) {
            if start != covered || !(1..=1 << LAST_BYTE_BITS).contains(&end) {
                return None;
            }
            covered = end;
            *lane |= (end - 1) << ID_BITS;
            *lane |= u32::from(word & CONTINUES_WORD != 0) << CONTINUES_SHIFT;
        }
        self.0[0] |= HAS_PLACES;
        Some(self)
    }

    /// Whether it holds all that a caller needs, who wants offsets if `SPANS`.
    #[inline(always)]
    pub fn serves<const SPANS: bool>(&self) -> bool {
        !SPANS || self.0[0] & HAS_PLACES != 0
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        (self.0[LANES - 1] >> COUNT_SHIFT) as usize
    }

    #[inline(always)]
    pub fn lanes(&self) -> [u32; LANES] {
        self.0
    }

    #[inline(always)]
    pub fn ids(&self) -> [u32; LANES] {
        self.0.map(|lane| Lane(lane).id())
    }
}

/// One token of an entry.
#[derive(Clone, Copy)]
pub(super) struct Lane(pub u32);

impl Lane {
    #[inline(always)]
    pub fn id(self) -> u32 {
        self.0 & ((1 << ID_BITS) - 1)
    }

    /// Where it ends in its span.
    #[inline(always)]
    pub fn end(self) -> u32 {
        1 + (self.0 >> ID_BITS & ((1 << LAST_BYTE_BITS) - 1))
    }

    /// [`CONTINUES_WORD`] or 0.
    #[inline(always)]
    pub fn continuation(self) -> u32 {
        (self.0 >> CONTINUES_SHIFT & 1) * CONTINUES_WORD
    }
}
