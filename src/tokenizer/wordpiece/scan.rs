//! Finds the spans between ASCII white space and ASCII punctuation, 64 bytes at a time.
//!
//! All of the crate's `unsafe` is here. [`Portable`] is the safe twin of [`Avx2`].
#![allow(unsafe_code)]

/// The most bytes scanned in one go: few enough that every working array stays in the L1 cache.
pub(super) const WINDOW: usize = 1024;
/// A window and room to load a whole key from its last byte.
pub(super) type Window = [u8; WINDOW + 32];

/// One bit a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Masks {
    space: u64,
    punctuation: u64,
}

/// The instructions that the hot loop is compiled for.
pub(super) trait Cpu: Copy {
    fn classify(self, block: &[u8; 64]) -> Masks;

    fn prefetch<T>(self, place: &T);

    /// Runs `work`, which must be inlined to gain from the instruction set.
    fn run<R>(self, work: impl FnOnce() -> R) -> R;
}

/// Other control characters are no boundary, since BERT deletes them.
fn is_space(byte: u8) -> bool {
    (byte == b' ') | (byte == b'\t') | (byte == b'\n') | (byte == b'\r')
}

pub(super) fn is_boundary(byte: u8) -> bool {
    is_space(byte) | byte.is_ascii_punctuation()
}

/// Plain Rust, shaped so that the compiler vectorizes it for SSE2 and NEON.
#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Cpu for Portable {
    #[inline(always)]
    fn classify(self, block: &[u8; 64]) -> Masks {
        #[inline(always)]
        fn mask(block: &[u8; 64], test: impl Fn(u8) -> bool) -> u64 {
            let flags: [u8; 64] = std::array::from_fn(|at| u8::from(test(block[at])));
            // The product gathers the low bit of each of eight bytes in the top byte.
            let gather = |eight: &[u8; 8]| {
                u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56
            };
            flags
                .as_chunks()
                .0
                .iter()
                .enumerate()
                .fold(0, |mask, (at, eight)| mask | gather(eight) << (8 * at))
        }
        Masks {
            space: mask(block, is_space),
            punctuation: mask(block, |byte| byte.is_ascii_punctuation()),
        }
    }

    #[inline(always)]
    fn prefetch<T>(self, _: &T) {}

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) use avx2::Avx2;

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{Cpu, Masks};

    /// Proof that the processor has AVX2, BMI1, BMI2 and POPCNT.
    #[derive(Clone, Copy)]
    pub struct Avx2(());

    impl Avx2 {
        pub fn detect() -> Option<Self> {
            let bits = is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2");
            (bits && is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt"))
                .then_some(Self(()))
        }
    }

    /// A byte's class is the AND of what its two nibbles look up. Each bit is one row of the ASCII
    /// chart: bits 0 to 4 are rows with punctuation, and bits 5 and 6 rows with white space.
    const BY_HIGH_NIBBLE: [u8; 16] = [
        0x20, 0, 0x41, 0x02, 0x04, 0x08, 0x04, 0x10, 0, 0, 0, 0, 0, 0, 0, 0,
    ];
    const BY_LOW_NIBBLE: [u8; 16] = [
        0x44, 1, 1, 1, 1, 1, 1, 1, 1, 0x21, 0x23, 0x1B, 0x1B, 0x3B, 0x1B, 0x0B,
    ];

    #[inline]
    #[target_feature(enable = "avx2")]
    fn classify(block: &[u8; 64]) -> Masks {
        let [by_high, by_low]: [__m256i; 2] =
            bytemuck::cast([BY_HIGH_NIBBLE, BY_HIGH_NIBBLE, BY_LOW_NIBBLE, BY_LOW_NIBBLE]);
        let mut masks = Masks {
            space: 0,
            punctuation: 0,
        };
        for (half, bytes) in bytemuck::cast::<_, [__m256i; 2]>(*block)
            .into_iter()
            .enumerate()
        {
            let high = _mm256_and_si256(_mm256_srli_epi16(bytes, 4), _mm256_set1_epi8(0x0F));
            let class = _mm256_and_si256(
                _mm256_shuffle_epi8(by_high, high),
                _mm256_shuffle_epi8(by_low, bytes),
            );
            let space =
                _mm256_movemask_epi8(_mm256_cmpgt_epi8(class, _mm256_set1_epi8(0x1F))) as u32;
            let either =
                _mm256_movemask_epi8(_mm256_cmpgt_epi8(class, _mm256_setzero_si256())) as u32;
            masks.space |= u64::from(space) << (32 * half);
            masks.punctuation |= u64::from(either ^ space) << (32 * half);
        }
        masks
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    fn run<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    impl Cpu for Avx2 {
        #[inline(always)]
        fn classify(self, block: &[u8; 64]) -> Masks {
            // SAFETY: `self` exists only where `detect` found AVX2.
            unsafe { classify(block) }
        }

        #[inline(always)]
        fn prefetch<T>(self, place: &T) {
            // SAFETY: every x86-64 processor has SSE, and a prefetch reads and writes nothing.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(place).cast()) }
        }

        #[inline(always)]
        fn run<R>(self, work: impl FnOnce() -> R) -> R {
            // SAFETY: `self` exists only where `detect` found each feature that `run` enables.
            unsafe { run(work) }
        }
    }
}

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

/// Where the spans of a window start and end.
pub(super) struct Spans {
    pub starts: [u16; WINDOW + 72],
    pub ends: [u16; WINDOW + 72],
}

impl Spans {
    pub fn new() -> Self {
        Self {
            starts: [0; _],
            ends: [0; _],
        }
    }

    /// Finds the spans of the first `length` bytes and returns their number.
    #[inline(always)]
    pub fn find(&mut self, cpu: impl Cpu, window: &Window, length: usize) -> usize {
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
            let Masks { space, punctuation } = cpu.classify(block);
            let present = u64::MAX >> 64usize.saturating_sub(length - base);
            let word = !(space | punctuation) & present;
            let punctuation = punctuation & present;
            let follows_word = word << 1 | in_word;
            append_positions(
                &mut self.starts,
                &mut starts,
                base,
                punctuation | (word & !follows_word),
            );
            append_positions(
                &mut self.ends,
                &mut ends,
                base,
                punctuation << 1 | after_punctuation | (follows_word & !word),
            );
            (in_word, after_punctuation) = (word >> 63, punctuation >> 63);
        }
        // A span that reaches the end of the last block is still open.
        self.ends[ends] = length as u16;
        starts
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn naive(bytes: &[u8]) -> Vec<(u16, u16)> {
        let mut spans: Vec<(u16, u16)> = Vec::new();
        for (at, &byte) in bytes
            .iter()
            .enumerate()
            .filter(|(_, byte)| !is_space(**byte))
        {
            match spans.last_mut() {
                Some(last) if !is_boundary(byte) && !is_boundary(bytes[at - 1]) => last.1 += 1,
                _ => spans.push((at as u16, at as u16 + 1)),
            }
        }
        spans
    }

    fn agrees_with_naive(cpu: impl Cpu) {
        for value in 0..=255 {
            for at in 0..64 {
                let mut block = [b'a'; 64];
                block[at] = value;
                let space = u64::from(is_space(value)) << at;
                let punctuation = u64::from(value.is_ascii_punctuation()) << at;
                assert_eq!(
                    cpu.classify(&block),
                    Masks { space, punctuation },
                    "byte {value} at {at}"
                );
            }
        }
        let mut random = fastrand::Rng::with_seed(1);
        for length in 1..=WINDOW {
            for alphabet in [
                &b"a ."[..],
                b"aaaaaaaaaaaaaaaaaaaa\xC3\x0B\n",
                b".",
                b"a",
                b" ",
            ] {
                let window: Window =
                    std::array::from_fn(|_| alphabet[random.usize(..alphabet.len())]);
                let mut spans = Spans::new();
                let count = cpu.run(|| spans.find(cpu, &window, length));
                let found: Vec<_> = spans
                    .starts
                    .into_iter()
                    .zip(spans.ends)
                    .take(count)
                    .collect();
                assert_eq!(found, naive(&window[..length]), "length {length}");
            }
        }
    }

    #[test]
    fn each_scanner_agrees_with_a_naive_one_at_every_boundary() {
        agrees_with_naive(Portable);
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = Avx2::detect() {
            agrees_with_naive(avx2);
        }
    }
}
