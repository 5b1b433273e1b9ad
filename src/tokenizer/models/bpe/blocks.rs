//! Divides a very long word into blocks that merge, each by itself, to the tokens of the whole word.
//!
//! Merging a word whole takes over 8 bytes a symbol. Two facts allow less, whatever the order of the merges.
//!
//! 1. Where two tokens of a text meet, no merge has crossed. So each side gives the same tokens by itself.
//! 2. Take the last token of one text and the first of another. If their symbols, merged alone, still part at the
//!    same place, then so do the two texts end to end. For until a merge crosses, those symbols merge in the same
//!    order in both cases, and so the first merge to cross would be the same.
//!
//! A cut is guessed where tokens meet in a window, by the first fact, and proved by the second.

use super::merges::Lookup;

/// A word of up to this many bytes is merged whole. Blocks take two passes, and would save it little.
pub(super) const LONGEST_WHOLE: usize = 32 << 10;
/// The end of a window hardly ever changes the tokens that lie this many symbols before it.
const FIRST_MARGIN: usize = 256;
const MARGINS_A_WINDOW: usize = 32;

/// The number of symbols in each block. `feed` pushes the word's symbols, and is called again after a wrong guess.
pub(super) fn block_lengths(merges: Lookup, feed: impl Fn(&mut BlockFinder)) -> Vec<usize> {
    let mut margin = FIRST_MARGIN;
    // At worst the window grows to hold the word, which is then one block.
    loop {
        let mut finder = BlockFinder {
            merges,
            margin,
            window: Vec::new(),
            last_token: Vec::new(),
            lengths: Vec::new(),
            has_failed: false,
        };
        feed(&mut finder);
        if let Some(lengths) = finder.finish() {
            return lengths;
        }
        margin *= 4;
    }
}

pub(super) struct BlockFinder<'a> {
    merges: Lookup<'a>,
    margin: usize,
    /// The symbols since the last cut.
    window: Vec<u32>,
    /// The symbols of the token before that cut.
    last_token: Vec<u32>,
    lengths: Vec<usize>,
    has_failed: bool,
}

impl BlockFinder<'_> {
    #[inline]
    pub fn push(&mut self, symbol: u32) {
        if self.has_failed {
            return;
        }
        self.window.push(symbol);
        if self.window.len() == self.margin * MARGINS_A_WINDOW {
            self.cut(self.window.len() - self.margin);
        }
    }

    fn finish(mut self) -> Option<Vec<usize>> {
        if !self.has_failed && !self.window.is_empty() {
            self.cut(self.window.len());
        }
        (!self.has_failed).then_some(self.lengths)
    }

    /// Proves the last cut, and makes the next after at most `most` symbols.
    fn cut(&mut self, most: usize) {
        let edges = self.token_edges(self.window.clone());
        let within = &edges[..edges.partition_point(|&edge| edge <= most)];
        match *within {
            [.., last_start, end] if self.parts_before(&self.window[..edges[1]]) => {
                self.last_token = self.window[last_start..end].to_vec();
                self.window.drain(..end);
                self.lengths.push(end);
            }
            _ => self.has_failed = true,
        }
    }

    /// Whether no merge joins the token before the last cut to the one that has these symbols.
    fn parts_before(&self, next_token: &[u32]) -> bool {
        let both = [&self.last_token[..], next_token].concat();
        self.token_edges(both).contains(&self.last_token.len())
    }

    /// Where each token starts among the symbols, and where the last one ends.
    fn token_edges(&self, mut symbols: Vec<u32>) -> Vec<usize> {
        let mut edges = vec![0];
        self.merges.merge(&mut symbols, |_, end| edges.push(end));
        edges
    }
}
