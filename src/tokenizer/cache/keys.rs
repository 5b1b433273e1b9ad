//! A span as the key of a table.
//!
//! A key is the span's bytes, inverted and padded with zeros. UTF-8 never holds 0xFF, so a key implies its
//! length and zeroed memory is an empty table.

use crate::tokenizer::joined::SEPARATOR;
use crate::tokenizer::pretokenize::spans::{WINDOW, Window};

pub(super) const SHORT_BYTES: usize = 16;
pub(super) const LONG_BYTES: usize = 32;

pub(super) type ShortKey = [u64; 2];
pub(super) type LongKey = [u64; 4];

/// It is stored only while texts are joined, since it means something else otherwise.
pub(super) const SEPARATOR_KEY: ShortKey = [!SEPARATOR as u64, 0];
/// The key of no span, not even of one that is too long.
pub(super) const VACANT_KEY: ShortKey = [0, 1];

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
pub(super) fn short_key(window: &Window, start: usize, length: usize) -> ShortKey {
    key(window, start, &SHORT_MASKS[length.min(SHORT_BYTES + 1)])
}

#[inline(always)]
pub(super) fn long_key(window: &Window, start: usize, length: usize) -> LongKey {
    key(window, start, &LONG_MASKS[length.min(LONG_BYTES + 1)])
}

/// The key of a span of up to [`SHORT_BYTES`] that lies in no window.
#[inline(always)]
pub(super) fn short_key_of(span: &str) -> ShortKey {
    let inverted = span
        .bytes()
        .rev()
        .fold(0, |key, byte| key << 8 | u128::from(!byte));
    [inverted as u64, (inverted >> 64) as u64]
}

/// The key of a hint, in a short span's line, that its tokens are too many and may be in the long table. Its first
/// byte stands for 0xFE, so it is the key of no span. A hint that is wrong or lost costs only time.
#[inline(always)]
pub(super) fn referral_key([first, second]: ShortKey) -> ShortKey {
    [first & !0xFF | 1, second]
}

/// The line that a key belongs to, in a table of `lines`, which is a power of two.
#[inline(always)]
pub(super) fn line_of<const WORDS: usize>(key: [u64; WORDS], lines: usize) -> usize {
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
