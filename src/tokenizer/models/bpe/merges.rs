//! Merging symbols: always the pair of the lowest rank, and of those the leftmost.

use crate::tokenizer::cache::Table;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::vocabulary::ID_BITS;

const RANK_BITS: u32 = 64 - 2 * ID_BITS;
/// The rank of a pair that does not merge.
pub(super) const NO_RANK: u32 = (1 << RANK_BITS) - 1;
const NO_PAIR: u64 = u64::MAX;
/// Words of up to this many symbols are merged by scanning all their pairs each time.
pub(super) const SHORT: usize = 32;
/// In a longer word, a tree knows the lowest rank in each block of this many pairs.
const BLOCK: usize = 16;
/// In a long word's symbols, this marks a place whose symbol has been merged into an earlier one.
const HOLE: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub(super) struct Merge {
    pub left: u32,
    pub right: u32,
    pub merged: u32,
}

/// A cuckoo table: each pair is in one of two slots, so that a lookup needs no branch.
pub(super) struct Merges {
    /// A pair, with its rank in the low bits.
    slots: Table<u64>,
    slot_bits: u32,
    /// By rank.
    merged: Vec<u32>,
}

#[inline(always)]
fn pair_of(left: u32, right: u32) -> u64 {
    u64::from(left) << ID_BITS | u64::from(right)
}

#[inline(always)]
fn slots_of(pair: u64, bits: u32) -> [usize; 2] {
    let product = u128::from(pair ^ 0xC2B2_AE3D_27D4_EB4F) * 0x9E37_79B9_7F4A_7C15;
    let mixed = product as u64 ^ (product >> 64) as u64;
    [mixed, mixed << 32].map(|hash| (hash >> (64 - bits)) as usize)
}

/// Fails if the entries keep pushing each other out.
fn insert(slots: &mut [u64], bits: u32, mut entry: u64) -> Option<()> {
    let choices = slots_of(entry >> RANK_BITS, bits);
    // Of two merges of one pair, the later counts.
    let same = choices
        .into_iter()
        .find(|&slot| slots[slot] >> RANK_BITS == entry >> RANK_BITS);
    if let Some(slot) = same {
        slots[slot] = entry;
        return Some(());
    }
    let mut slot = choices[0];
    for _ in 0..500 {
        entry = std::mem::replace(&mut slots[slot], entry);
        if entry == NO_PAIR {
            return Some(());
        }
        let [first, second] = slots_of(entry >> RANK_BITS, bits);
        slot = if slot == first { second } else { first };
    }
    None
}

impl Merges {
    /// `None` if there are too many.
    pub fn new(merges: &[Merge]) -> Option<Self> {
        if merges.len() >= NO_RANK as usize {
            return None;
        }
        let least_bits = (merges.len() * 9 / 4).max(16).next_power_of_two().ilog2();
        (least_bits..least_bits + 4).find_map(|slot_bits| {
            let mut slots = Table::new(1 << slot_bits).ok()?;
            slots.as_mut_slice().fill(NO_PAIR);
            for (rank, merge) in (0..).zip(merges) {
                insert(
                    slots.as_mut_slice(),
                    slot_bits,
                    pair_of(merge.left, merge.right) << RANK_BITS | rank,
                )?;
            }
            let merged = merges.iter().map(|merge| merge.merged).collect();
            Some(Self {
                slots,
                slot_bits,
                merged,
            })
        })
    }

    /// Whether any merge takes one of these tokens.
    pub fn uses_any(&self, mut ids: Vec<u32>) -> bool {
        ids.sort_unstable();
        let pairs = self
            .slots
            .as_slice()
            .iter()
            .filter(|&&entry| entry != NO_PAIR)
            .map(|entry| entry >> RANK_BITS);
        let mut used = pairs.flat_map(|pair| [pair >> ID_BITS, pair & ((1 << ID_BITS) - 1)]);
        used.any(|id| ids.binary_search(&(id as u32)).is_ok())
    }

    #[inline(always)]
    pub fn lookup(&self) -> Lookup<'_> {
        Lookup {
            slots: self.slots.as_slice(),
            slot_bits: self.slot_bits,
            merged: &self.merged,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Lookup<'a> {
    slots: &'a [u64],
    slot_bits: u32,
    merged: &'a [u32],
}

/// Two neighbouring tokens, and the slots where their merge would be.
#[derive(Clone, Copy, Default)]
pub(super) struct Pair {
    key: u64,
    slots: [u32; 2],
}

impl Lookup<'_> {
    #[inline(always)]
    fn pair(self, left: u32, right: u32) -> Pair {
        let pair = pair_of(left, right);
        let [first, second] = slots_of(pair, self.slot_bits);
        Pair {
            key: pair << RANK_BITS,
            slots: [first as u32, second as u32],
        }
    }

    /// Readies a pair for [`rank_of`](Self::rank_of).
    #[inline(always)]
    pub fn prefetch(self, cpu: impl Cpu, left: u32, right: u32) -> Pair {
        let pair = self.pair(left, right);
        for slot in pair.slots {
            cpu.prefetch(self.slots, slot as usize);
        }
        pair
    }

    #[inline(always)]
    pub fn rank_of(self, pair: Pair) -> u32 {
        // Only the pair's own entry leaves nothing above its rank.
        let [first, second] = pair.slots.map(|slot| self.slots[slot as usize] ^ pair.key);
        first.min(second).min(NO_RANK.into()) as u32
    }

    #[inline(always)]
    pub fn rank(self, left: u32, right: u32) -> u32 {
        self.rank_of(self.pair(left, right))
    }

    /// The token that the merge of this rank makes. For [`NO_RANK`] it is any, which spares a branch.
    #[inline(always)]
    pub fn merged_or_any(self, rank: u32) -> u32 {
        let last = self.merged.len().saturating_sub(1);
        self.merged
            .get(last.min(rank as usize))
            .copied()
            .unwrap_or_default()
    }

    /// Merges from 1 to `N` symbols, where `first_rank` gives the rank of a symbol and the next. Calls `emit`
    /// with each id that results, and the number of symbols up to its end.
    #[inline(always)]
    pub fn merge_short<const N: usize>(
        self,
        mut ids: [u32; N],
        length: usize,
        first_rank: impl Fn(usize) -> u32,
        mut emit: impl FnMut(u32, usize),
    ) {
        // With its place in the low bits, the least key is the pair to merge.
        let key = |rank: u32, at: usize| rank * SHORT as u32 + at as u32;
        let none = key(NO_RANK, 0);
        let mut keys = [none; N];
        for (at, place) in keys.iter_mut().enumerate().take(length - 1) {
            *place = key(first_rank(at), at);
        }
        // A bit for the start of each symbol, and one for the end of the word.
        let mut starts: u64 = (2 << length) - 1;
        let next = |starts: u64, at: usize| at + 1 + (starts >> (at + 1)).trailing_zeros() as usize;
        loop {
            let least = keys.into_iter().fold(none, u32::min);
            if least >= none {
                break;
            }
            let at = least as usize % N;
            let right = next(starts, at);
            let id = self.merged[least as usize / SHORT];
            ids[at] = id;
            starts ^= 1 << right;
            keys[right % N] = none;
            // A neighbour that does not exist is looked up all the same, since a branch would cost more.
            let after = next(starts, at);
            let before = (starts & ((1 << at) - 1) | 1).ilog2() as usize;
            let key_before = key(self.rank(ids[before % N], id), before);
            let key_after = key(self.rank(id, ids[after % N]), at);
            keys[before % N] = key_before;
            keys[at] = std::hint::select_unpredictable(after < length, key_after, none);
        }
        let mut at = 0;
        while at < length {
            let end = next(starts, at);
            emit(ids[at % N], end);
            at = end;
        }
    }

    /// The same for any number of symbols.
    pub fn merge(self, symbols: &mut [u32], emit: impl FnMut(u32, usize)) {
        match symbols.len() {
            0 => {}
            1..=8 => self.merge_few::<8>(symbols, emit),
            9..=16 => self.merge_few::<16>(symbols, emit),
            17..=SHORT => self.merge_few::<SHORT>(symbols, emit),
            _ => LongWord::new(self, symbols).merge(emit),
        }
    }

    /// Each merge looks at all `N` places, so the least that holds the symbols is the fastest.
    #[inline(always)]
    fn merge_few<const N: usize>(self, symbols: &[u32], emit: impl FnMut(u32, usize)) {
        let mut ids = [0; N];
        ids[..symbols.len()].copy_from_slice(symbols);
        let first_rank = |at: usize| self.rank(symbols[at], symbols[at + 1]);
        self.merge_short(ids, symbols.len(), first_rank, emit);
    }
}

/// It takes 9 bytes a symbol, where a heap would take over 20.
struct LongWord<'a> {
    merges: Lookup<'a>,
    /// The first and the last hole of a run both hold its length.
    symbols: &'a mut [u32],
    /// Of the pair that starts at each place.
    ranks: Vec<u32>,
    /// A binary tree from index 1, whose leaves are the blocks.
    lowest: Vec<u32>,
}

impl<'a> LongWord<'a> {
    fn new(merges: Lookup<'a>, symbols: &'a mut [u32]) -> Self {
        let mut ranks = Vec::with_capacity(symbols.len() + BLOCK);
        ranks.extend(symbols.windows(2).map(|pair| merges.rank(pair[0], pair[1])));
        ranks.resize(symbols.len().next_multiple_of(BLOCK), NO_RANK);
        let leaves = (ranks.len() / BLOCK).next_power_of_two();
        let mut lowest = vec![NO_RANK; 2 * leaves];
        for (leaf, block) in lowest[leaves..].iter_mut().zip(ranks.chunks(BLOCK)) {
            *leaf = block.iter().copied().fold(NO_RANK, u32::min);
        }
        for node in (1..leaves).rev() {
            lowest[node] = lowest[2 * node].min(lowest[2 * node + 1]);
        }
        Self {
            merges,
            symbols,
            ranks,
            lowest,
        }
    }

    fn holes_at(&self, at: usize) -> usize {
        self.symbols
            .get(at)
            .filter(|&&symbol| symbol >= HOLE)
            .map_or(0, |symbol| (symbol - HOLE) as usize)
    }

    fn next(&self, at: usize) -> usize {
        at + 1 + self.holes_at(at + 1)
    }

    /// Brings the tree up to date with the block that holds `at`.
    fn update(&mut self, at: usize) {
        let mut node = self.lowest.len() / 2 + at / BLOCK;
        let mut rank = self.ranks.as_chunks::<BLOCK>().0[at / BLOCK]
            .into_iter()
            .fold(NO_RANK, u32::min);
        while node > 0 && self.lowest[node] != rank {
            self.lowest[node] = rank;
            rank = rank.min(self.lowest[node ^ 1]);
            node /= 2;
        }
    }

    fn leftmost_of(&self, rank: u32) -> usize {
        let leaves = self.lowest.len() / 2;
        let mut node = 1;
        while node < leaves {
            node = 2 * node + usize::from(self.lowest[2 * node] != rank);
        }
        let first = (node - leaves) * BLOCK;
        first
            + self.ranks[first..]
                .iter()
                .take_while(|&&other| other != rank)
                .count()
    }

    fn merge(mut self, mut emit: impl FnMut(u32, usize)) {
        while self.lowest[1] != NO_RANK {
            let rank = self.lowest[1];
            let at = self.leftmost_of(rank);
            let right = self.next(at);
            let after = self.next(right);
            let id = self.merges.merged[rank as usize];
            let holes = HOLE + (after - at - 1) as u32;
            self.symbols[at] = id;
            self.symbols[at + 1] = holes;
            self.symbols[after - 1] = holes;
            self.ranks[right] = NO_RANK;
            self.ranks[at] = self
                .symbols
                .get(after)
                .map_or(NO_RANK, |&next| self.merges.rank(id, next));
            if at > 0 {
                let before = at - 1 - self.holes_at(at - 1);
                self.ranks[before] = self.merges.rank(self.symbols[before], id);
                self.update(before);
            }
            self.update(at);
            self.update(right);
        }
        let mut at = 0;
        while at < self.symbols.len() {
            let end = self.next(at);
            emit(self.symbols[at], end);
            at = end;
        }
    }
}
