//! A double-array trie over the vocabulary, with one step a character rather than a byte.

use bytemuck::{Pod, Zeroable};

use super::table::Table;
use crate::tokenizer::vocabulary::ID_BITS;

const CODE_BITS: u32 = 18;
const BASE_BITS: u32 = 64 - CODE_BITS - ID_BITS;
const NO_ID: u32 = (1 << ID_BITS) - 1;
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
    /// The bases of the first piece of a word, and of the others.
    roots: [usize; 2],
    /// Sorted. A character's code is its index plus one.
    alphabet: Vec<char>,
}

impl Trie {
    /// Gives `None` for a vocabulary too large to index.
    pub fn new<'a>(entries: impl Iterator<Item = (u32, &'a str)>, prefix: &str) -> Option<Self> {
        let mut codes: Vec<u32> = Vec::new();
        let mut keys = [Vec::new(), Vec::new()];
        for (id, token) in entries {
            // Punctuation is always a word of its own, so a piece that holds it and more never matches.
            let reachable = |piece: &&str| {
                piece.len() == 1
                    || !(piece.is_empty() || piece.bytes().any(|b| b.is_ascii_punctuation()))
            };
            for (keys, piece) in keys
                .iter_mut()
                .zip([Some(token), token.strip_prefix(prefix)])
            {
                if let Some(piece) = piece.filter(reachable) {
                    let start = codes.len() as u32;
                    codes.extend(piece.chars().map(u32::from));
                    codes.push(0);
                    keys.push(Key {
                        code: 0,
                        at: start,
                        end: codes.len() as u32 - 1,
                        id,
                    });
                }
            }
        }
        let alphabet = number_characters(&mut codes);
        if alphabet.len() > MAX_ALPHABET {
            return None;
        }
        let mut builder = Builder::new();
        let roots = [
            builder.add(&mut keys[0], &codes)?,
            builder.add(&mut keys[1], &codes)?,
        ];
        let mut nodes = Table::new(builder.nodes.len()).ok()?;
        nodes.as_mut_slice().copy_from_slice(&builder.nodes);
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
            .unwrap_or(self.alphabet.len()) as u32
            + 1
    }

    /// The id and the length of the longest piece that `codes` starts with.
    #[inline(always)]
    pub fn longest(&self, codes: &[u32], continues_word: bool) -> Option<(u32, usize)> {
        let nodes = self.nodes.as_slice();
        let mut base = self.roots[usize::from(continues_word)];
        let mut id = NO_ID;
        let mut length = 0;
        for (at, &code) in codes.iter().enumerate() {
            let Some(node) = nodes
                .get(base + code as usize)
                .filter(|node| node.code() == code)
            else {
                break;
            };
            (id, length) = std::hint::select_unpredictable(
                node.id() != NO_ID,
                (node.id(), at + 1),
                (id, length),
            );
            base = node.base();
        }
        (length > 0).then_some((id, length))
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
        taken_bases.set(0); // the base of leaves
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

    /// Finds a free base whose children's slots are all free, trying 64 bases at once.
    fn place<T>(&mut self, children: &[(u32, T)]) -> Option<usize> {
        let (Some((lowest, _)), Some((highest, _))) = (children.first(), children.last()) else {
            return Some(0);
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
