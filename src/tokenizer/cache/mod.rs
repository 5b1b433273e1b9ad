//! Fixed-size tables from the raw bytes of a span to its ids.
//!
//! A key is the span's bytes, inverted and padded with zeros. UTF-8 never holds 0xFF, so a key
//! implies its length and zeroed memory is an empty table.

mod lookup;
mod probe;
mod table;

use bytemuck::{Pod, Zeroable};

pub(super) use self::lookup::{SpanCache, SpanEncoder};
pub(super) use self::table::Table;
use super::joined::SEPARATOR;
use super::pretokenize::spans::{WINDOW, Window};
use crate::error::Result;

const SHORT_BYTES: usize = 16;
const LONG_BYTES: usize = 32;
const COUNT_SHIFT: u32 = 28;

type ShortKey = [u64; 2];
type LongKey = [u64; 4];

/// It is never stored, since its meaning depends on whether texts are joined.
const SEPARATOR_KEY: ShortKey = [!SEPARATOR as u64, 0];

/// By span length, the bytes to keep. A span that is too long keeps none.
const fn key_masks<const BYTES: usize, const ROWS: usize>() -> [[u8; BYTES]; ROWS] {
    let mut masks = [[0; BYTES]; ROWS];
    let mut cell = 0;
    while cell < BYTES * (BYTES + 1) {
        masks[cell / BYTES][cell % BYTES] = if cell % BYTES < cell / BYTES { 0xFF } else { 0 };
        cell += 1;
    }
    masks
}
static SHORT_MASKS: [[u8; SHORT_BYTES]; SHORT_BYTES + 2] = key_masks();
static LONG_MASKS: [[u8; LONG_BYTES]; LONG_BYTES + 2] = key_masks();

#[inline(always)]
fn key<const WORDS: usize>(window: &Window, start: usize, mask: &[u8]) -> [u64; WORDS] {
    let bytes = window[start % WINDOW..][..8 * WORDS].as_chunks().0;
    let mask = mask.as_chunks().0;
    std::array::from_fn(|word| !u64::from_le_bytes(bytes[word]) & u64::from_le_bytes(mask[word]))
}

/// Zero, which matches no entry, for a span of more than [`SHORT_BYTES`].
#[inline(always)]
fn short_key(window: &Window, start: usize, length: usize) -> ShortKey {
    key(window, start, &SHORT_MASKS[length.min(SHORT_BYTES + 1)])
}

#[inline(always)]
fn long_key(window: &Window, start: usize, length: usize) -> LongKey {
    key(window, start, &LONG_MASKS[length.min(LONG_BYTES + 1)])
}

/// Up to `N` ids, with their number in the top bits of the last lane.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Ids<const N: usize>([u32; N]);

impl<const N: usize> Ids<N> {
    #[inline(always)]
    pub fn new(ids: &[u32]) -> Option<Self> {
        (ids.len() <= N).then(|| {
            let mut lanes: [u32; N] =
                std::array::from_fn(|lane| ids.get(lane).copied().unwrap_or(0));
            lanes[N - 1] |= (ids.len() as u32) << COUNT_SHIFT;
            Self(lanes)
        })
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        (self.0[N - 1] >> COUNT_SHIFT) as usize
    }

    #[inline(always)]
    pub fn lanes(&self) -> [u32; N] {
        std::array::from_fn(|lane| self.0[lane] & ((1 << COUNT_SHIFT) - 1))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ShortEntry {
    pub key: ShortKey,
    pub ids: Ids<4>,
}

/// Two entries in one cache line. A newcomer takes the second, and moves up only when it is seen
/// again, so rare words do not push out common ones.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ShortSet(pub [ShortEntry; 2]);

impl ShortSet {
    #[inline(always)]
    pub fn find(&mut self, key: ShortKey) -> Option<Ids<4>> {
        if self.0[0].key != key {
            if self.0[1].key != key {
                return None;
            }
            self.0.swap(0, 1);
        }
        Some(self.0[0].ids)
    }

    #[inline(always)]
    pub fn insert(&mut self, key: ShortKey, ids: Ids<4>) {
        if key != SEPARATOR_KEY {
            self.0[usize::from(self.0[0].key[0] != 0)] = ShortEntry { key, ids };
        }
    }
}

/// For spans with too many bytes for a [`ShortEntry`]: most words of most non-Latin scripts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LongEntry {
    pub key: LongKey,
    pub ids: Ids<8>,
}

/// The line that a key belongs to, in a table of `lines`, which is a power of two.
#[inline(always)]
fn line_of<const WORDS: usize>(key: [u64; WORDS], lines: usize) -> usize {
    const ODD: [u64; 4] = [
        0x9E37_79B9_7F4A_7C15,
        0xC2B2_AE3D_27D4_EB4F,
        0xD6E8_FEB8_6659_FD93,
        0xA076_1D64_78BD_642F,
    ];
    let mixed = (0..WORDS).fold(0u64, |sum, word| {
        sum.wrapping_add(key[word].wrapping_mul(ODD[word]))
    });
    (mixed >> 1 >> (63 - lines.trailing_zeros())) as usize
}

struct Cache {
    short: Table<ShortSet>,
    long: Table<LongEntry>,
}

/// A table of this many lines takes 4 MB.
pub(super) const USUAL_LINES: usize = 1 << 16;

impl Cache {
    fn new(lines: usize) -> Result<Self> {
        let mut short = Table::new(lines)?;
        // Overlong spans probe line 0 with the zero key, so that line must never look empty.
        short.as_mut_slice()[0] = ShortSet(
            [ShortEntry {
                key: [0, 1],
                ids: Ids::zeroed(),
            }; 2],
        );
        Ok(Self {
            short,
            long: Table::new(lines.min(USUAL_LINES))?,
        })
    }
}
