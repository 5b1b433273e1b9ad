//! From bit masks to the positions of spans.

use std::ops::Range;

use super::simd::Cpu;
use crate::tokenizer::joined::SEPARATOR;

/// The most bytes scanned in one go: enough for a batch of misses, and few enough that the working arrays stay cached.
pub(in crate::tokenizer) const WINDOW: usize = 4096;
/// A window and room to load a whole key from its last byte.
pub(in crate::tokenizer) type Window = [u8; WINDOW + 32];

/// For each byte value, the positions of its set bits.
static SET_BITS: [[u16; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut value = 0;
    while value < 256 {
        let mut rest = value as u8;
        let mut count = 0;
        while rest != 0 {
            table[value][count] = rest.trailing_zeros() as u16;
            rest &= rest - 1;
            count += 1;
        }
        value += 1;
    }
    table
};

/// One bit for each byte of a block.
pub(in crate::tokenizer) struct Classes {
    /// These belong to no span.
    pub space: u64,
    /// Each of these is a span.
    pub punctuation: u64,
    /// Each of these is visible ASCII within a word, and starts a span that continues the word.
    pub seams: u64,
}

/// Where the spans of a window start and end.
#[derive(bytemuck::Zeroable)]
pub(in crate::tokenizer) struct Spans {
    pub starts: [u16; WINDOW + 72],
    pub ends: [u16; WINDOW + 72],
    /// The window holds joined texts.
    pub has_separators: bool,
    has_seams: bool,
    /// With seams, the window with the high bit set at each. That is never UTF-8, so a span that continues a word
    /// differs from any that starts one.
    marked: Window,
}

impl Spans {
    #[inline(always)]
    pub fn range(&self, span: usize) -> Range<usize> {
        usize::from(self.starts[span])..usize::from(self.ends[span])
    }

    /// The bytes by which the cache knows the spans of `window`.
    #[inline(always)]
    pub fn identities<'a>(&'a self, window: &'a Window) -> &'a Window {
        if self.has_seams { &self.marked } else { window }
    }

    #[inline(always)]
    fn separators(&self, cpu: impl Cpu, block: &[u8; 64]) -> u64 {
        match self.has_separators {
            true => cpu.within(block, SEPARATOR, SEPARATOR),
            false => 0,
        }
    }

    /// Cuts the first `length` bytes into spans, and gives their number. `cuts_of` gets each block, where it
    /// starts, and which of its bytes are present.
    #[inline(always)]
    pub fn cut(
        &mut self,
        cpu: impl Cpu,
        window: &Window,
        length: usize,
        mut cuts_of: impl FnMut(&[u8; 64], usize, u64) -> u64,
    ) -> usize {
        let mut count = 0;
        let mut starts_text = 1;
        for (index, block) in window
            .as_chunks::<64>()
            .0
            .iter()
            .take(length.div_ceil(64))
            .enumerate()
        {
            let base = index * 64;
            let present = u64::MAX >> 64usize.saturating_sub(length - base);
            let separators = self.separators(cpu, block);
            let between_texts = separators | separators << 1 | starts_text;
            starts_text = separators >> 63;
            let starts = (cuts_of(block, base, present) | between_texts) & present;
            append_positions(&mut self.starts, &mut count, base, starts);
        }
        self.starts[count] = length as u16;
        self.ends[..count].copy_from_slice(&self.starts[1..=count]);
        count
    }

    /// Finds the spans between the spaces of the first `length` bytes, and gives their number. `classify` gets each
    /// block, and where it starts.
    #[inline(always)]
    pub fn separate<const HAS_SEAMS: bool>(
        &mut self,
        cpu: impl Cpu,
        window: &Window,
        length: usize,
        mut classify: impl FnMut(&[u8; 64], usize) -> Classes,
    ) -> usize {
        self.has_seams = HAS_SEAMS;
        let mut starts = 0;
        let mut ends = 0;
        let mut in_word = 0;
        let mut after_punctuation = 0;
        for (index, block) in window
            .as_chunks::<64>()
            .0
            .iter()
            .take(length.div_ceil(64))
            .enumerate()
        {
            let base = index * 64;
            let present = u64::MAX >> 64usize.saturating_sub(length - base);
            let Classes {
                space,
                punctuation,
                seams,
            } = classify(block, base);
            if HAS_SEAMS {
                self.marked.as_chunks_mut().0[index] = with_high_bits(block, seams);
            }
            let punctuation = punctuation | self.separators(cpu, block);
            let word = !(space | punctuation) & present;
            let punctuation = punctuation & present;
            let follows_word = word << 1 | in_word;
            append_positions(
                &mut self.starts,
                &mut starts,
                base,
                punctuation | (word & (!follows_word | seams)),
            );
            append_positions(
                &mut self.ends,
                &mut ends,
                base,
                punctuation << 1 | after_punctuation | (follows_word & (!word | seams)),
            );
            in_word = word >> 63;
            after_punctuation = punctuation >> 63;
        }
        // A span that reaches the end of the last block is still open.
        self.ends[ends] = length as u16;
        starts
    }
}

/// Sets the high bit of the bytes that `mask` has a bit for.
#[inline(always)]
fn with_high_bits(block: &[u8; 64], mask: u64) -> [u8; 64] {
    let mask = mask.to_le_bytes();
    std::array::from_fn(|at| {
        block[at]
            | if mask[at / 8] & 1 << (at % 8) == 0 {
                0
            } else {
                0x80
            }
    })
}

/// Writes eight positions for each byte of the mask and keeps the real ones, so nothing branches.
#[inline(always)]
fn append_positions(positions: &mut [u16; WINDOW + 72], count: &mut usize, base: usize, mask: u64) {
    let room = &mut positions[*count..*count + 72];
    let mut filled = 0;
    for (index, byte) in mask.to_le_bytes().into_iter().enumerate() {
        let bits = &SET_BITS[usize::from(byte)];
        let first = (base + 8 * index) as u16;
        let eight: [u16; 8] = std::array::from_fn(|lane| bits[lane] + first);
        room[filled..filled + 8].copy_from_slice(&eight);
        filled += byte.count_ones() as usize;
    }
    *count += filled;
}
