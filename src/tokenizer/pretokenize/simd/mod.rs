//! Classifies 64 bytes at a time into bit masks.
//!
//! All of the library's `unsafe` is in this folder. [`Portable`] is the safe twin of each [`Native`] scanner.
#![allow(unsafe_code)]

cfg_select! {
    target_arch = "x86_64" => {
        mod avx2;
        mod nibbles;
        pub(in crate::tokenizer) use self::avx2::Avx2 as Native;
    }
    all(target_arch = "aarch64", target_feature = "neon", target_endian = "little") => {
        mod neon;
        mod nibbles;
        pub(in crate::tokenizer) use self::neon::Neon as Native;
    }
    _ => {
        pub(in crate::tokenizer) use self::Portable as Native;

        impl Portable {
            pub fn detect() -> Option<Self> {
                None
            }
        }
    }
}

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

    /// The [`hash`] of each key.
    #[inline(always)]
    fn hash_all(self, keys: &[[u64; 2]; 8]) -> [u32; 8] {
        keys.map(hash)
    }

    /// Asks for an item from memory. An index past the end does no harm, so none is checked.
    fn prefetch<T>(self, items: &[T], index: usize);

    /// Runs `work`, which must be inlined to gain from the instruction set. It becomes a function of its own, so that its
    /// loops have all the registers.
    fn run<R>(self, work: impl FnOnce() -> R) -> R;
}

const HASH_SEEDS: [u64; 2] = [0x9E37_79B9_7F4A_7C15, 0xC2B2_AE3D_27D4_EB4F];

/// Its high bits are the good ones. It multiplies only halves of words, which AVX2 can.
#[inline(always)]
pub(in crate::tokenizer) fn hash(key: [u64; 2]) -> u32 {
    let mix = |half: usize| {
        let word = key[half] ^ HASH_SEEDS[half];
        let product = (word >> 32) * (word & 0xFFFF_FFFF);
        (product as u32).wrapping_add((product >> 32) as u32)
    };
    mix(0).wrapping_add(mix(1))
}

/// Other control characters are no boundary, since BERT deletes them.
pub(super) fn is_space(byte: u8) -> bool {
    (byte == b' ') | (byte == b'\t') | (byte == b'\n') | (byte == b'\r')
}

/// Plain Rust, shaped so that the compiler vectorizes it.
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
    fn prefetch<T>(self, _: &[T], _: usize) {}

    #[inline(never)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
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
    fn each_instruction_set_hashes_alike() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let keys = std::array::from_fn(|_| [random.u64(..), random.u64(..)]);
            let native = Native::detect().map(|native| native.hash_all(&keys));
            assert_eq!(
                native.unwrap_or_else(|| Portable.hash_all(&keys)),
                keys.map(hash)
            );
        }
    }

    #[test]
    fn each_instruction_set_classifies_each_byte_at_each_place() {
        classifies_each_byte(Portable);
        if let Some(native) = Native::detect() {
            classifies_each_byte(native);
        }
    }
}
