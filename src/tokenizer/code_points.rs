//! From offsets in bytes to offsets in code points.

use super::normalize::bert::Source;
use super::pretokenize::simd::{Cpu, Native, Portable};

/// 64 bytes of a text.
#[derive(Clone, Copy)]
struct CountedBytes {
    /// A bit for each byte that starts no character.
    trailing: u64,
    /// The number of such bytes in earlier blocks.
    earlier: u32,
}

/// Its buffer is reused from text to text.
#[derive(Default)]
pub(super) struct CodePoints {
    blocks: Vec<CountedBytes>,
}

impl CodePoints {
    /// Converts offsets into `text`, in any order.
    pub fn convert(&mut self, text: &str, offsets: &mut [Source]) {
        match Native::detect() {
            Some(native) => native.run(
                #[inline(always)]
                || self.convert_on(native, text, offsets),
            ),
            None => self.convert_on(Portable, text, offsets),
        }
    }

    #[inline(always)]
    fn convert_on(&mut self, cpu: impl Cpu, text: &str, offsets: &mut [Source]) {
        // A text that was cut short need not be read to its end.
        let reach = offsets.as_flattened().iter().copied().fold(0, u32::max);
        let (whole, rest) = text.as_bytes()[..reach as usize].as_chunks();
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        self.blocks.clear();
        let mut earlier = 0;
        for block in whole.iter().chain([&last]) {
            let trailing = cpu.within(block, 0x80, 0xBF);
            self.blocks.push(CountedBytes { trailing, earlier });
            earlier += trailing.count_ones();
        }
        if earlier == 0 {
            return;
        }
        let (groups, rest) = offsets.as_flattened_mut().as_chunks_mut::<32>();
        for group in groups {
            // Where most text is ASCII, neighbours all move by the same amount.
            let least = self.trailing_before(group.iter().copied().fold(u32::MAX, u32::min));
            let most = self.trailing_before(group.iter().copied().fold(0, u32::max));
            if least == most {
                *group = group.map(|offset| offset - least);
            } else {
                self.convert_each(group);
            }
        }
        self.convert_each(rest);
    }

    #[inline(always)]
    fn convert_each(&self, offsets: &mut [u32]) {
        for offset in offsets {
            *offset -= self.trailing_before(*offset);
        }
    }

    #[inline(always)]
    fn trailing_before(&self, byte: u32) -> u32 {
        let block = self.blocks[byte as usize / 64];
        let before = (1 << (byte % 64)) - 1;
        block.earlier + (block.trailing & before).count_ones()
    }
}
