//! Parquet's hybrid of run-length encoding and bit packing, written from and read as runs and slices.

use crate::error::{Error, Result};

/// A shorter repeat between packed values is cheaper to pack with them.
const SHORTEST_RUN: usize = 24;
/// Values are packed once this many wait, while they are still in the L1 cache.
const PACK_AT: usize = 2048;

pub(super) struct HybridWriter {
    width: usize,
    out: Vec<u8>,
    unpacked: Vec<u32>,
    /// A value and how often it has come so far. It follows `unpacked`.
    run: (u32, usize),
}

impl HybridWriter {
    /// Appends to `out` values of `width` bits, from 1 to 24.
    pub fn new(width: usize, out: Vec<u8>) -> Self {
        Self {
            width,
            out,
            unpacked: Vec::new(),
            run: (0, 0),
        }
    }

    #[inline]
    pub fn repeat(&mut self, value: u32, count: usize) {
        if count > 0 && value != self.run.0 {
            self.end_run();
            self.run.0 = value;
        }
        self.run.1 += count;
    }

    #[inline]
    pub fn extend(&mut self, values: impl ExactSizeIterator<Item = u32>) {
        if self.run.1 < SHORTEST_RUN {
            self.unpacked.resize(
                self.unpacked.len() + std::mem::take(&mut self.run.1),
                self.run.0,
            );
        }
        self.end_run();
        self.unpacked.extend(values);
        if self.unpacked.len() >= PACK_AT {
            self.pack_whole_groups();
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.end_run();
        self.unpacked
            .resize(self.unpacked.len().next_multiple_of(8), 0);
        self.pack_whole_groups();
        self.out
    }

    #[inline]
    fn end_run(&mut self) {
        let value = self.run.0;
        let mut count = std::mem::take(&mut self.run.1);
        if !self.unpacked.is_empty() && count > 0 {
            // Packed values come in groups of eight, so the run lends what the last group lacks.
            let lent = if count < SHORTEST_RUN {
                count
            } else {
                self.unpacked.len().wrapping_neg() % 8
            };
            self.unpacked.resize(self.unpacked.len() + lent, value);
            count -= lent;
            if count > 0 {
                self.pack_whole_groups();
            }
        }
        if count > 0 {
            self.header(count << 1);
            for byte in 0..self.width.div_ceil(8) {
                self.out.push((value >> (8 * byte)) as u8);
            }
        }
    }

    #[inline]
    fn header(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.out.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.push(value as u8);
    }

    fn pack_whole_groups(&mut self) {
        let mut unpacked = std::mem::take(&mut self.unpacked);
        let groups = unpacked.as_chunks().0;
        for groups in groups.chunks(PACK_AT / 4) {
            self.header(groups.len() << 1 | 1);
            for_width!(self.width, pack(groups, &mut self.out));
        }
        unpacked.drain(..unpacked.len() / 8 * 8);
        self.unpacked = unpacked;
    }
}

/// Calls a function whose const parameter is the width, so that all its shifts are constants.
macro_rules! for_width {
    ($width:expr, $function:ident $arguments:tt) => {
        for_width!($width, $function $arguments, 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23)
    };
    ($width:expr, $function:ident $arguments:tt, $($case:literal)+) => {
        match $width {
            $($case => $function::<$case> $arguments,)+
            _ => $function::<24> $arguments,
        }
    };
}
use for_width;

fn pack<const WIDTH: usize>(groups: &[[u32; 8]], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + groups.len() * WIDTH, 0);
    for (group, place) in groups.iter().zip(out[start..].as_chunks_mut::<WIDTH>().0) {
        let mut words = [0u64; 4];
        for (index, &value) in group.iter().enumerate() {
            let word = index * WIDTH / 64;
            let shift = index * WIDTH % 64;
            words[word] |= u64::from(value) << shift;
            if shift + WIDTH > 64 {
                words[word + 1] |= u64::from(value) >> (64 - shift);
            }
        }
        place.copy_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..WIDTH]);
    }
}

pub(crate) enum Decoded<'a> {
    Repeat(u32, usize),
    Values(&'a [u32]),
}

/// Decodes the first `count` values of `bytes`, which are `width` bits wide.
pub(crate) fn read(
    mut bytes: &[u8],
    width: usize,
    mut count: usize,
    mut emit: impl FnMut(Decoded) -> Result<()>,
) -> Result<()> {
    let damaged = || Error::data("a page's runs are damaged");
    let mut unpacked = Vec::new();
    while count > 0 {
        let header_bytes = bytes
            .iter()
            .take(5)
            .position(|byte| byte & 0x80 == 0)
            .filter(|_| (1..=24).contains(&width));
        let header = bytes
            .split_off(..header_bytes.ok_or_else(damaged)? + 1)
            .ok_or_else(damaged)?;
        let header = header
            .iter()
            .rev()
            .fold(0u64, |header, byte| header << 7 | u64::from(byte & 0x7F));
        let length = usize::try_from(header >> 1).map_err(|_| damaged())?;
        if header & 1 == 0 {
            let value = bytes.split_off(..width.div_ceil(8)).ok_or_else(damaged)?;
            emit(Decoded::Repeat(
                value
                    .iter()
                    .rev()
                    .fold(0, |value, &byte| value << 8 | u32::from(byte)),
                length.min(count),
            ))?;
            count -= length.min(count);
        } else {
            let packed = bytes
                .split_off(..length.saturating_mul(width))
                .ok_or_else(damaged)?;
            for_width!(width, unpack(packed, &mut unpacked));
            let values = &unpacked.as_flattened()[..count.min(8 * length)];
            emit(Decoded::Values(values))?;
            count -= values.len();
        }
    }
    Ok(())
}

fn unpack<const WIDTH: usize>(packed: &[u8], out: &mut Vec<[u32; 8]>) {
    out.clear();
    out.extend(packed.as_chunks::<WIDTH>().0.iter().map(|group| {
        let mut bytes = [[0; 8]; 4];
        bytes.as_flattened_mut()[..WIDTH].copy_from_slice(group);
        let words = bytes.map(u64::from_le_bytes);
        std::array::from_fn(|index| {
            let word = index * WIDTH / 64;
            let shift = index * WIDTH % 64;
            let high = if shift + WIDTH > 64 {
                words[word + 1] << (64 - shift)
            } else {
                0
            };
            (words[word] >> shift | high) as u32 & ((1 << WIDTH) - 1)
        })
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_mix_of_runs_and_values_reads_back_at_every_width() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in (1..=24).cycle().take(240) {
            let mut writer = HybridWriter::new(width, Vec::new());
            let mut expected = Vec::new();
            let mut found = Vec::new();
            for _ in 0..random.usize(..20) {
                let longest = if random.u8(..8) == 0 { 6000 } else { 40 };
                let start = expected.len();
                let count = random.usize(..longest);
                if random.bool() {
                    let value = random.u32(..1 << width);
                    expected.resize(start + count, value);
                    writer.repeat(value, count);
                } else {
                    expected.extend((0..count).map(|_| random.u32(..1 << width)));
                    writer.extend(expected[start..].iter().copied());
                }
            }
            let collect = |stretch: Decoded| {
                match stretch {
                    Decoded::Repeat(value, count) => found.resize(found.len() + count, value),
                    Decoded::Values(values) => found.extend(values),
                }
                Ok(())
            };
            read(&writer.finish(), width, expected.len(), collect).unwrap();
            assert_eq!(found, expected, "width {width}");
        }
    }
}
