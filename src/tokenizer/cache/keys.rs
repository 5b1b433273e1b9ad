//! A short span as the key of the table.
//!
//! A key is the span's bytes, inverted and padded with zeros. UTF-8 never holds 0xFF, so a key implies its
//! length and zeroed memory is an empty table.

use crate::tokenizer::joined::SEPARATOR;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, WINDOW, Window};

pub(super) const KEY_BYTES: usize = 16;

pub(super) type Key = [u64; 2];

/// It is stored only while texts are joined, since it means something else otherwise.
pub(super) const SEPARATOR_KEY: Key = [!SEPARATOR as u64, 0];
/// What a span of more than [`KEY_BYTES`] gets. It is never stored.
pub(super) const NO_KEY: Key = [0, 0];
/// The key of no span, not even of one that is too long.
pub(super) const VACANT_KEY: Key = [0, 1];

/// By span length, the bytes to keep. A span that is too long keeps none.
const MASKS: [[u8; KEY_BYTES]; 256] = {
    let mut masks = [[0; KEY_BYTES]; 256];
    let mut cell = 0;
    while cell < KEY_BYTES * (KEY_BYTES + 1) {
        if cell % KEY_BYTES < cell / KEY_BYTES {
            masks[cell / KEY_BYTES][cell % KEY_BYTES] = 0xFF;
        }
        cell += 1;
    }
    masks
};

/// How many spans ahead of the one in hand a line is prefetched.
pub(super) const LOOK_AHEAD: usize = 64;
/// The loops take this many spans at a time, so they may run past the last.
const GROUP: usize = 16;

/// The keys of a window's spans.
#[derive(bytemuck::Zeroable)]
pub(super) struct Keys {
    pub keys: [Key; WINDOW],
    pub hashes: [u32; WINDOW + LOOK_AHEAD],
    lengths: [u8; WINDOW],
}

impl Keys {
    /// Each step has a loop of its own, so that the compiler vectorizes it.
    #[inline(always)]
    pub fn fill(&mut self, cpu: impl Cpu, window: &Window, spans: &Spans, count: usize) {
        let count = count.next_multiple_of(GROUP).min(WINDOW);
        for span in 0..count {
            let length = spans.ends[span].wrapping_sub(spans.starts[span]);
            self.lengths[span] = length.min(u8::MAX.into()) as u8;
        }
        for span in 0..count {
            let start = usize::from(spans.starts[span]) % WINDOW;
            let bytes: Key = bytemuck::pod_read_unaligned(&window[start..start + KEY_BYTES]);
            let mask: Key = bytemuck::cast((&MASKS)[usize::from(self.lengths[span])]);
            self.keys[span] = [0, 1].map(|half| u64::from_le(!bytes[half] & mask[half]));
        }
        let groups = self.keys[..count].as_chunks().0.iter();
        for (keys, hashes) in groups.zip(self.hashes.as_chunks_mut().0) {
            *hashes = cpu.hash_all(keys);
        }
    }
}

/// The key of a span of up to [`KEY_BYTES`] that lies in no window.
#[inline(always)]
pub(super) fn key_of(span: &str) -> Key {
    let inverted = span
        .bytes()
        .rev()
        .fold(0, |key, byte| key << 8 | u128::from(!byte));
    [inverted as u64, (inverted >> 64) as u64]
}

/// The place of a hash among `places`, which is a power of two above 1.
#[inline(always)]
pub(super) fn place_of(hash: u32, places: usize) -> usize {
    (hash >> (u32::BITS - places.trailing_zeros())) as usize
}
