//! Classifies 64 bytes at a time into bit masks.
//!
//! All of the crate's `unsafe` is here. [`Portable`] is the safe twin of [`Avx2`].
#![allow(unsafe_code)]

/// One bit a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::tokenizer) struct Masks {
    pub space: u64,
    pub punctuation: u64,
}

/// The instructions that the hot loop is compiled for.
pub(in crate::tokenizer) trait Cpu: Copy {
    /// BERT's ASCII white space and punctuation.
    fn classify(self, block: &[u8; 64]) -> Masks;
    /// The bytes from `low` to `high`.
    fn within(self, block: &[u8; 64], low: u8, high: u8) -> u64;

    fn prefetch<T>(self, place: &T);

    /// Runs `work`, which must be inlined to gain from the instruction set.
    fn run<R>(self, work: impl FnOnce() -> R) -> R;
}

/// Other control characters are no boundary, since BERT deletes them.
pub(super) fn is_space(byte: u8) -> bool {
    (byte == b' ') | (byte == b'\t') | (byte == b'\n') | (byte == b'\r')
}

/// Plain Rust, shaped so that the compiler vectorizes it for SSE2 and NEON.
#[derive(Clone, Copy)]
pub(in crate::tokenizer) struct Portable;

#[inline(always)]
fn mask(block: &[u8; 64], test: impl Fn(u8) -> bool) -> u64 {
    let flags: [u8; 64] = std::array::from_fn(|at| u8::from(test(block[at])));
    // The product gathers the low bit of each of eight bytes in the top byte.
    let gather =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags
        .as_chunks()
        .0
        .iter()
        .enumerate()
        .fold(0, |mask, (at, eight)| mask | gather(eight) << (8 * at))
}

impl Cpu for Portable {
    #[inline(always)]
    fn classify(self, block: &[u8; 64]) -> Masks {
        Masks {
            space: mask(block, is_space),
            punctuation: mask(block, |byte| byte.is_ascii_punctuation()),
        }
    }

    #[inline(always)]
    fn within(self, block: &[u8; 64], low: u8, high: u8) -> u64 {
        mask(block, |byte| byte.wrapping_sub(low) <= high - low)
    }

    #[inline(always)]
    fn prefetch<T>(self, _: &T) {}

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

#[cfg(target_arch = "x86_64")]
pub(in crate::tokenizer) use avx2::Avx2;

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

    /// Hides where a mask came from. LLVM would otherwise combine masks as vectors of bits, byte by byte.
    #[inline(always)]
    fn opaque(mut mask: u64) -> u64 {
        // SAFETY: the template is a comment, so nothing runs.
        unsafe {
            std::arch::asm!("/* {0} */", inout(reg) mask, options(pure, nomem, nostack, preserves_flags))
        };
        mask
    }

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
        Masks {
            space: opaque(masks.space),
            punctuation: opaque(masks.punctuation),
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn within(block: &[u8; 64], low: u8, high: u8) -> u64 {
        let mut mask = 0;
        for (half, bytes) in bytemuck::cast::<_, [__m256i; 2]>(*block)
            .into_iter()
            .enumerate()
        {
            let above_low = _mm256_sub_epi8(bytes, _mm256_set1_epi8(low as i8));
            let clamped = _mm256_min_epu8(above_low, _mm256_set1_epi8((high - low) as i8));
            let found = _mm256_movemask_epi8(_mm256_cmpeq_epi8(clamped, above_low)) as u32;
            mask |= u64::from(found) << (32 * half);
        }
        opaque(mask)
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
        fn within(self, block: &[u8; 64], low: u8, high: u8) -> u64 {
            // SAFETY: `self` exists only where `detect` found AVX2.
            unsafe { within(block, low, high) }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn classifies_each_byte(cpu: impl Cpu) {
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
                for (low, high) in [
                    (0, 0),
                    (b'\t', b'\r'),
                    (b'b', 0x7F),
                    (0x80, 0xFF),
                    (0xE2, 0xE2),
                ] {
                    assert_eq!(
                        cpu.within(&block, low, high),
                        u64::from((low..=high).contains(&value)) << at
                    );
                }
            }
        }
    }

    #[test]
    fn each_instruction_set_classifies_each_byte_at_each_place() {
        classifies_each_byte(Portable);
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = Avx2::detect() {
            classifies_each_byte(avx2);
        }
    }
}
