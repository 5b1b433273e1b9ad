//! A double-array trie over the vocabulary, with one step a character rather than a byte.

use bytemuck::{Pod, Zeroable};

use crate::tokenizer::cache::Table;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::vocabulary::ID_BITS;

const CODE_BITS: u32 = 18;
const BASE_BITS: u32 = 64 - CODE_BITS - ID_BITS;
const NO_ID: u32 = (1 << ID_BITS) - 1;
const LEAF_BASE: usize = 0;
/// Limits that keep codes and bases within their bits.
const MAX_ALPHABET: usize = (1 << CODE_BITS) - 2;
const MAX_NODES: usize = 1 << BASE_BITS;

/// The code that leads here, the id of the piece that ends here, and the base of the children.
/// No two nodes share a base, so a matching code proves the parent.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
struct Node(u64);

impl Node {
    fn new(code: u32, id: u32, base: usize) -> Self {
        Self(u64::from(code) | u64::from(id) << CODE_BITS | (base as u64) << (CODE_BITS + ID_BITS))
    }

    fn code(self) -> u32 {
        self.0 as u32 & ((1 << CODE_BITS) - 1)
    }

    fn id(self) -> u32 {
        (self.0 >> CODE_BITS) as u32 & NO_ID
    }

    fn base(self) -> usize {
        (self.0 >> (CODE_BITS + ID_BITS)) as usize
    }
}

pub(super) struct Trie {
    nodes: Table<Node>,
    /// The base of each set of pieces.
    roots: Vec<usize>,
    /// Sorted. A character's code is its index plus one.
    alphabet: Vec<char>,
}

impl Trie {
    /// Indexes several sets of pieces, none of them empty, with one alphabet. Gives `None` if they are too many.
    pub fn new(sets: &[Vec<(u32, &str)>]) -> Option<Self> {
        let mut codes: Vec<u32> = Vec::new();
        let mut key_of = |&(id, piece): &(u32, &str)| {
            let at = codes.len() as u32;
            codes.extend(piece.chars().map(u32::from));
            let end = codes.len() as u32;
            Key {
                code: 0,
                at,
                end,
                id,
            }
        };
        let keys = Vec::from_iter(
            sets.iter()
                .map(|pieces| Vec::from_iter(pieces.iter().map(&mut key_of))),
        );
        let alphabet = number_characters(&mut codes);
        if alphabet.len() > MAX_ALPHABET {
            return None;
        }
        let mut builder = Builder::new();
        let roots = keys
            .into_iter()
            .map(|mut keys| builder.add(&mut keys, &codes));
        let roots = roots.collect::<Option<_>>()?;
        // Any base and any code then lead to some slot.
        let mut nodes = Table::new(builder.nodes.len() + alphabet.len() + 3).ok()?;
        nodes.as_mut_slice()[..builder.nodes.len()].copy_from_slice(&builder.nodes);
        Some(Self {
            nodes,
            roots,
            alphabet,
        })
    }

    /// A character outside the alphabet gets a code that no node has.
    pub fn code(&self, c: char) -> u32 {
        self.alphabet
            .binary_search(&c)
            .map_or(self.code_of_none(), |index| index as u32 + 1)
    }

    #[inline(always)]
    pub fn code_of_none(&self) -> u32 {
        self.alphabet.len() as u32 + 1
    }

    /// Nor has any node this one, which can mark the end of a word.
    #[inline(always)]
    pub fn code_of_end(&self) -> u32 {
        self.code_of_none() + 1
    }

    /// The code of each code point below `LIMIT`.
    pub fn codes_below<const LIMIT: usize>(&self) -> Box<[u32; LIMIT]> {
        let mut codes: Box<[u32; LIMIT]> = bytemuck::zeroed_box();
        codes.fill(self.code_of_none());
        for (code, &c) in (1..)
            .zip(&self.alphabet)
            .filter(|&(_, &c)| (c as usize) < LIMIT)
        {
            codes[c as usize] = code;
        }
        codes
    }

    #[inline(always)]
    pub fn walker(&self, set: usize) -> Walker<'_> {
        Walker {
            nodes: self.nodes.as_slice(),
            root: self.roots[set],
        }
    }

    /// The id and the length of the longest piece of a set that `codes` starts with.
    #[inline(always)]
    pub fn longest(&self, codes: &[u32], set: usize) -> Option<(u32, usize)> {
        let mut longest = (NO_ID, 0);
        self.walker(set)
            .for_each_prefix(codes.iter().copied(), |id, length| {
                longest = std::hint::select_unpredictable(id != NO_ID, (id, length), longest);
            });
        (longest.1 > 0).then_some(longest)
    }
}

/// One set of a trie's pieces.
#[derive(Clone, Copy)]
pub(super) struct Walker<'a> {
    nodes: &'a [Node],
    root: usize,
}

/// What one step down a trie finds. The id and the base mean nothing where there is no such node.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub exists: bool,
    pub ends_piece: bool,
    pub id: u32,
    pub base: u32,
}

impl Arrival {
    #[inline(always)]
    pub fn has_children(self) -> bool {
        self.exists & (self.base != LEAF_BASE as u32)
    }
}

impl Walker<'_> {
    #[inline(always)]
    pub fn root(self) -> u32 {
        self.root as u32
    }

    /// `slot` is the parent's base plus `code`.
    #[inline(always)]
    pub fn step(self, slot: u32, code: u32) -> Arrival {
        let node = self.nodes[slot as usize];
        let exists = node.code() == code;
        Arrival {
            exists,
            ends_piece: exists & (node.id() != NO_ID),
            id: node.id(),
            base: node.base() as u32,
        }
    }

    #[inline(always)]
    pub fn prefetch(self, cpu: impl Cpu, slot: u32) {
        cpu.prefetch(self.nodes, slot as usize);
    }

    /// The piece that has just these codes.
    #[inline(always)]
    pub fn id_of(self, codes: impl Iterator<Item = u32>) -> Option<u32> {
        let mut node = Node::new(0, NO_ID, self.root);
        for code in codes {
            node = *self
                .nodes
                .get(node.base() + code as usize)
                .filter(|child| child.code() == code)?;
        }
        (node.id() != NO_ID).then_some(node.id())
    }

    /// Calls `visit` with the length of each start of `codes` that starts a piece. The id before it is that
    /// of the piece which ends there, or else higher than any.
    #[inline(always)]
    pub fn for_each_prefix(
        self,
        codes: impl Iterator<Item = u32>,
        mut visit: impl FnMut(u32, usize),
    ) {
        let mut base = self.root;
        for (at, code) in codes.enumerate() {
            let Some(node) = self
                .nodes
                .get(base + code as usize)
                .filter(|node| node.code() == code)
            else {
                break;
            };
            visit(node.id(), at + 1);
            base = node.base();
        }
    }
}

/// Replaces code points by codes from 1, in their own order, which keeps a script's nodes together.
fn number_characters(points: &mut [u32]) -> Vec<char> {
    let mut code_of = vec![0u32; points.iter().max().map_or(0, |&max| max as usize + 1)];
    for &point in points.iter() {
        code_of[point as usize] = 1;
    }
    let mut alphabet = Vec::new();
    for (point, code) in code_of
        .iter_mut()
        .enumerate()
        .filter(|(_, code)| **code != 0)
    {
        alphabet.extend(char::from_u32(point as u32));
        *code = alphabet.len() as u32;
    }
    for point in points.iter_mut() {
        *point = code_of[*point as usize];
    }
    alphabet
}

/// What is left of one piece, `at..end` of the codes, on its way down the trie.
#[derive(Clone, Copy)]
struct Key {
    code: u32,
    at: u32,
    end: u32,
    id: u32,
}

#[derive(Default)]
struct Bits(Vec<u64>);

impl Bits {
    fn set(&mut self, bit: usize) {
        if self.0.len() <= bit / 64 {
            self.0.resize(bit / 64 + 1, 0);
        }
        self.0[bit / 64] |= 1 << (bit % 64);
    }

    /// The 64 bits from `first` on.
    fn word_at(&self, first: usize) -> u64 {
        let word = |index: usize| u128::from(self.0.get(index).copied().unwrap_or(0));
        ((word(first / 64) | word(first / 64 + 1) << 64) >> (first % 64)) as u64
    }
}

struct Builder {
    nodes: Vec<Node>,
    taken_slots: Bits,
    taken_bases: Bits,
    /// Where the last search ended, by the number of children: wide nodes skip gaps that narrow ones fill.
    cursors: [usize; 6],
}

impl Builder {
    fn new() -> Self {
        let mut taken_bases = Bits::default();
        taken_bases.set(LEAF_BASE);
        Self {
            nodes: Vec::new(),
            taken_slots: Bits::default(),
            taken_bases,
            cursors: [0; 6],
        }
    }

    /// Adds one trie, depth first so that a word's nodes lie close, and returns its root's base.
    fn add(&mut self, keys: &mut [Key], codes: &[u32]) -> Option<usize> {
        let mut root = 0;
        let mut children = Vec::new();
        let mut pending = vec![(None::<usize>, 0..keys.len())];
        while let Some((parent, range)) = pending.pop() {
            if let (Some(slot), [only]) = (parent, &keys[range.clone()]) {
                self.add_chain(slot, *only, codes)?;
                continue;
            }
            let group = &mut keys[range.clone()];
            for key in group.iter_mut() {
                key.code = if key.at < key.end {
                    codes[key.at as usize]
                } else {
                    0
                };
                key.at += 1;
            }
            group.sort_unstable_by_key(|key| key.code);
            let ended = group.first().filter(|key| key.code == 0);
            let mut next = range.start + usize::from(ended.is_some());
            children.clear();
            for child in group[next - range.start..].chunk_by(|a, b| a.code == b.code) {
                children.push((child[0].code, next..next + child.len()));
                next += child.len();
            }
            let base = self.place(&children)?;
            pending.extend(
                children
                    .drain(..)
                    .rev()
                    .map(|(code, keys)| (Some(base + code as usize), keys)),
            );
            match parent {
                Some(slot) => {
                    self.nodes[slot] = Node::new(
                        self.nodes[slot].code(),
                        ended.map_or(NO_ID, |key| key.id),
                        base,
                    )
                }
                None => root = base,
            }
        }
        Some(root)
    }

    /// Adds the rest of the only piece that goes through a node, as most nodes have.
    fn add_chain(&mut self, mut slot: usize, key: Key, codes: &[u32]) -> Option<()> {
        for &code in &codes[key.at as usize..key.end as usize] {
            let base = self.place(&[(code, ())])?;
            self.nodes[slot] = Node::new(self.nodes[slot].code(), NO_ID, base);
            slot = base + code as usize;
        }
        self.nodes[slot] = Node::new(self.nodes[slot].code(), key.id, LEAF_BASE);
        Some(())
    }

    /// Finds a free base whose children's slots are all free, trying 64 bases at once.
    #[inline(always)]
    fn place<T>(&mut self, children: &[(u32, T)]) -> Option<usize> {
        let (Some((lowest, _)), Some((highest, _))) = (children.first(), children.last()) else {
            return Some(LEAF_BASE);
        };
        let cursor = &mut self.cursors[(children.len().ilog2() as usize).min(5)];
        let mut first = cursor.saturating_sub(*lowest as usize);
        let base = loop {
            let mut free = !self.taken_bases.word_at(first);
            for (code, _) in children {
                free &= !self.taken_slots.word_at(first + *code as usize);
                if free == 0 {
                    break;
                }
            }
            if free != 0 {
                break first + free.trailing_zeros() as usize;
            }
            first += 64;
            *cursor += 64;
        };
        if base >= MAX_NODES {
            return None;
        }
        self.taken_bases.set(base);
        if self.nodes.len() <= base + *highest as usize {
            self.nodes
                .resize(base + *highest as usize + 1, Node::default());
        }
        for (code, _) in children {
            self.taken_slots.set(base + *code as usize);
            self.nodes[base + *code as usize] = Node::new(*code, NO_ID, 0);
        }
        Some(base)
    }
}
