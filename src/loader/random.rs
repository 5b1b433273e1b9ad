//! The loader's randomness. A saved state relies on it, so it is ours: a library may change its streams.

/// SplitMix64 (Steele, Lea and Flood, 2014).
#[derive(Clone, Debug)]
pub(crate) struct Random(u64);

/// Keeps apart the streams that one seed feeds.
#[derive(Clone, Copy)]
pub(crate) enum SeedUse {
    Blocks = 1,
    Rows = 2,
    Masking = 3,
    Shares = 4,
    Samples = 5,
    Laps = 6,
    Pools = 7,
}

impl Random {
    pub fn new(purpose: SeedUse, keys: &[u64]) -> Self {
        keys.iter().fold(Self(purpose as u64), |mut random, key| {
            Self(random.next() ^ key)
        })
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.next()) * bound as u128) >> 64) as usize
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        ((self.next() >> 11) as f64) < probability * (1u64 << 53) as f64
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }

    /// Shuffles so that any few neighbours come from evenly spaced places. The two halves are each spread, and then
    /// take turns.
    pub fn spread<T: Clone>(&mut self, items: &mut [T]) {
        if items.len() < 2 {
            return;
        }
        // The half that goes first has any odd item.
        if self.chance(0.5) {
            items.reverse();
        }
        let mut halves = items.to_vec();
        let (first, second) = halves.split_at_mut(items.len().div_ceil(2));
        self.spread(first);
        self.spread(second);
        for (at, item) in items.iter_mut().enumerate() {
            *item = [&*first, &*second][at % 2][at / 2].clone();
        }
    }
}
