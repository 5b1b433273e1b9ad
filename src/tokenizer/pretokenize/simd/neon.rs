//! The scanner of 64-bit Arm processors.

use std::arch::aarch64::*;

use super::nibbles::{BY_HIGH_NIBBLE, BY_LOW_NIBBLE, PUNCTUATION_BITS};
use super::{Cpu, Masks};

/// This file is compiled only for targets whose every processor has NEON.
#[derive(Clone, Copy)]
pub(in crate::tokenizer) struct Neon;

impl Neon {
    pub fn detect() -> Option<Self> {
        Some(Self)
    }
}

/// 64 bytes.
type Block = [uint8x16_t; 4];

/// One bit for each byte of `flags`, which is all ones or all zeros. NEON has no instruction for that, so each
/// byte keeps the bit of its place, and neighbours are added until eight have become one.
#[inline]
#[target_feature(enable = "neon")]
fn to_mask(flags: Block) -> u64 {
    let places = vreinterpretq_u8_u64(vdupq_n_u64(0x8040_2010_0804_0201));
    let [first, second, third, fourth] = flags.map(|flags| vandq_u8(flags, places));
    let fours = vpaddq_u8(vpaddq_u8(first, second), vpaddq_u8(third, fourth));
    let eights = vpaddq_u8(fours, fours);
    vgetq_lane_u64::<0>(vreinterpretq_u64_u8(eights))
}

#[inline]
#[target_feature(enable = "neon")]
fn classify(block: &[u8; 64]) -> Masks {
    let [by_high, by_low]: [uint8x16_t; 2] = bytemuck::cast([BY_HIGH_NIBBLE, BY_LOW_NIBBLE]);
    let classes = bytemuck::cast::<_, Block>(*block).map(|bytes| {
        let high = vqtbl1q_u8(by_high, vshrq_n_u8::<4>(bytes));
        let low = vqtbl1q_u8(by_low, vandq_u8(bytes, vdupq_n_u8(0x0F)));
        vandq_u8(high, low)
    });
    let punctuation_bits = vdupq_n_u8(PUNCTUATION_BITS);
    Masks {
        space: to_mask(classes.map(|class| vcgtq_u8(class, punctuation_bits))),
        punctuation: to_mask(classes.map(|class| vtstq_u8(class, punctuation_bits))),
    }
}

#[inline]
#[target_feature(enable = "neon")]
fn within(block: &[u8; 64], low: u8, high: u8) -> u64 {
    to_mask(bytemuck::cast::<_, Block>(*block).map(|bytes| {
        let above_low = vsubq_u8(bytes, vdupq_n_u8(low));
        vcleq_u8(above_low, vdupq_n_u8(high - low))
    }))
}

impl Cpu for Neon {
    #[inline(always)]
    fn classify(self, block: &[u8; 64]) -> Masks {
        // SAFETY: the target has NEON, or this file would not be compiled.
        unsafe { classify(block) }
    }

    #[inline(always)]
    fn within(self, block: &[u8; 64], low: u8, high: u8) -> u64 {
        // SAFETY: the target has NEON, or this file would not be compiled.
        unsafe { within(block, low, high) }
    }

    #[inline(always)]
    fn prefetch<T>(self, items: &[T], index: usize) {
        let place = items.as_ptr().wrapping_add(index);
        // SAFETY: every 64-bit Arm processor has this hint, which changes no register and no memory.
        unsafe {
            std::arch::asm!(
                "prfm pldl1keep, [{place}]",
                place = in(reg) place,
                options(readonly, nostack, preserves_flags),
            );
        }
    }

    #[inline(never)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}
