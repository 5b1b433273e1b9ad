//! The scanner of x86-64 processors that have AVX2.

use std::arch::x86_64::*;

use super::nibbles::{BY_HIGH_NIBBLE, BY_LOW_NIBBLE, PUNCTUATION_BITS};
use super::{Cpu, HASH_SEEDS, Masks};

/// Proof that the processor has AVX2, BMI1, BMI2 and POPCNT.
#[derive(Clone, Copy)]
pub(in crate::tokenizer) struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let bits = is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2");
        (bits && is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt"))
            .then_some(Self(()))
    }
}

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
            _mm256_movemask_epi8(_mm256_cmpgt_epi8(class, _mm256_set1_epi8(PUNCTUATION_BITS as i8))) as u32;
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

#[inline]
#[target_feature(enable = "avx2")]
fn hash_all(keys: &[[u64; 2]; 8]) -> [u32; 8] {
    let seeds: __m256i = bytemuck::cast([HASH_SEEDS; 2]);
    let mut products: [__m256i; 4] = bytemuck::cast(*keys);
    for pair in &mut products {
        let words = _mm256_xor_si256(*pair, seeds);
        *pair = _mm256_mul_epu32(words, _mm256_srli_epi64(words, 32));
    }
    let [a, b, c, d] = products;
    // Sums stay in their half of the register, so the even keys come first.
    let sums = _mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d));
    let in_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    bytemuck::cast(_mm256_permutevar8x32_epi32(sums, in_order))
}

#[inline(never)]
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
    fn hash_all(self, keys: &[[u64; 2]; 8]) -> [u32; 8] {
        // SAFETY: `self` exists only where `detect` found AVX2.
        unsafe { hash_all(keys) }
    }

    #[inline(always)]
    fn prefetch<T>(self, items: &[T], index: usize) {
        let place = items.as_ptr().wrapping_add(index);
        // SAFETY: every x86-64 processor has SSE, and a prefetch reads and writes nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(place.cast()) }
    }

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: `self` exists only where `detect` found each feature that `run` enables.
        unsafe { run(work) }
    }
}
