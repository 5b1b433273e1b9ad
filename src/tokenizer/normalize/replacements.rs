//! SentencePiece's table of replacements, applied as SentencePiece applies it: the longest key wins at each place.

use std::ops::Range;

const IS_VALUE: u32 = 1 << 31;
const HAS_LEAF: u32 = 1 << 8;
/// A damaged table may have a loop.
const MOST_KEY_BYTES: usize = 256;

/// It is stored as a length, a double array in the layout of the Darts library, and then the replacements.
pub(super) struct Replacements {
    units: Vec<u32>,
    /// Each ends in a NUL.
    texts: String,
}

impl Replacements {
    /// `None` unless every search stays within the table.
    pub fn new(stored: &[u8]) -> Option<Self> {
        let (length, rest) = stored.split_first_chunk()?;
        let (units, texts) = rest.split_at_checked(u32::from_le_bytes(*length) as usize / 4 * 4)?;
        let table = Self {
            units: units
                .as_chunks()
                .0
                .iter()
                .map(|unit| u32::from_le_bytes(*unit))
                .collect(),
            texts: str::from_utf8(texts).ok()?.into(),
        };
        table.is_sound().then_some(table)
    }

    /// Where a node's children lie. Its value lies there too.
    #[inline]
    fn base(&self, node: usize) -> usize {
        let unit = self.units[node];
        node ^ ((unit >> 10) << ((unit & (1 << 9)) >> 6)) as usize
    }

    #[inline]
    fn child(&self, node: usize, byte: u8) -> Option<usize> {
        let child = self.base(node) ^ usize::from(byte);
        (byte != 0 && self.units[child] & (IS_VALUE | 0xFF) == u32::from(byte)).then_some(child)
    }

    /// The texts from a leaf's replacement on.
    fn texts_of(&self, leaf: usize) -> Option<&str> {
        let start = self.units[self.base(leaf)] & !IS_VALUE;
        self.texts
            .get(start as usize..)
            .filter(|texts| !texts.is_empty())
    }

    fn is_sound(&self) -> bool {
        let mut is_seen = vec![false; self.units.len()];
        let mut pending = Vec::from_iter((!self.units.is_empty()).then_some(0));
        while let Some(node) = pending.pop() {
            let base = self.base(node);
            let is_leaf = node > 0 && self.units[node] & HAS_LEAF != 0;
            if base | 0xFF >= self.units.len() || (is_leaf && self.texts_of(node).is_none()) {
                return false;
            }
            if !std::mem::replace(&mut is_seen[base], true) {
                pending.extend((1..=0xFF).filter_map(|byte| self.child(node, byte)));
            }
        }
        !self.units.is_empty()
    }

    /// The length of the longest key that `text` starts with, and its replacement.
    #[inline]
    fn longest(&self, text: &str) -> Option<(usize, &str)> {
        let nodes = text.bytes().take(MOST_KEY_BYTES).scan(0, |node, byte| {
            *node = self.child(*node, byte)?;
            Some(*node)
        });
        let is_key = |&(length, node): &(usize, usize)| {
            self.units[node] & HAS_LEAF != 0 && text.is_char_boundary(length)
        };
        let (length, leaf) = (1..).zip(nodes).filter(is_key).last()?;
        Some((length, self.texts_of(leaf)?.split('\0').next()?))
    }

    /// The bytes of each key in a text, with its replacement.
    pub fn find<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (Range<usize>, &'a str)> {
        let mut end = 0;
        text.char_indices().filter_map(move |(start, _)| {
            let (length, replacement) = (start >= end).then(|| self.longest(&text[start..]))??;
            end = start + length;
            Some((start..end, replacement))
        })
    }
}
