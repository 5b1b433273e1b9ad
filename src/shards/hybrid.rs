//! Parquet's hybrid of run-length encoding and bit packing, written from runs and slices.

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
        Self { width, out, unpacked: Vec::new(), run: (0, 0) }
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
            self.unpacked.resize(self.unpacked.len() + std::mem::take(&mut self.run.1), self.run.0);
        }
        self.end_run();
        self.unpacked.extend(values);
        if self.unpacked.len() >= PACK_AT {
            self.pack_whole_groups();
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.end_run();
        self.unpacked.resize(self.unpacked.len().next_multiple_of(8), 0);
        self.pack_whole_groups();
        self.out
    }

    #[inline]
    fn end_run(&mut self) {
        let (value, mut count) = (self.run.0, std::mem::take(&mut self.run.1));
        if !self.unpacked.is_empty() && count > 0 {
            // Packed values come in groups of eight, so the run lends what the last group lacks.
            let lent = if count < SHORTEST_RUN { count } else { self.unpacked.len().wrapping_neg() % 8 };
            self.unpacked.resize(self.unpacked.len() + lent, value);
            count -= lent;
            if count > 0 {
                self.pack_whole_groups();
            }
        }
        if count > 0 {
            self.header(count << 1);
            (0..self.width.div_ceil(8)).for_each(|byte| self.out.push((value >> (8 * byte)) as u8));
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
pub(crate) use for_width;

fn pack<const WIDTH: usize>(groups: &[[u32; 8]], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + groups.len() * WIDTH, 0);
    for (group, place) in groups.iter().zip(out[start..].as_chunks_mut::<WIDTH>().0) {
        let mut words = [0u64; 4];
        for (index, &value) in group.iter().enumerate() {
            let (word, shift) = (index * WIDTH / 64, index * WIDTH % 64);
            words[word] |= u64::from(value) << shift;
            if shift + WIDTH > 64 {
                words[word + 1] |= u64::from(value) >> (64 - shift);
            }
        }
        place.copy_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..WIDTH]);
    }
}
