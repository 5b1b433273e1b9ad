//! The splitting of many words at once.
//!
//! One word's search waits for each node of the trie in turn, and then for a branch on it. Here all words take
//! one step at a time, so their waits overlap, and no branch depends on what they find.

use std::hint::select_unpredictable;

use bytemuck::Zeroable;

use super::Model;
use super::characters::{Characters, Class};
use super::words::WordSplitter;
use crate::tokenizer::normalize::bert::Source;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::WINDOW;
use crate::tokenizer::tokens::{CONTINUES_WORD, Tokens};

/// No byte of a window gives more than four letters or tokens, and a span has a position after it. Indexes are
/// taken modulo this power of two, which spares their checks.
const POSITIONS: usize = 8 * WINDOW;
/// It takes the writes that are not wanted, since a branch around them would cost more.
const SPARE: usize = POSITIONS - 1;
/// It stands where no token starts.
const HOLE: u32 = u32::MAX;

/// The search for the longest piece at one place in a word.
#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(16))]
struct Walk {
    /// Where the node of the letter at `at` would be.
    slot: u32,
    at: u32,
    /// The longest piece so far.
    start: u32,
    end: u32,
}

/// The spans end to end. A position holds a letter, or else the code that ends a word and perhaps a whole token.
#[derive(Zeroable)]
struct Positions {
    codes: [u32; POSITIONS],
    /// The token that starts at each position.
    ids: [u32; POSITIONS],
    /// Its bytes, or else those of the letter.
    sources: [Source; POSITIONS],
    /// [`CONTINUES_WORD`] or 0.
    continuations: [u32; POSITIONS],
    /// Once the holes are closed, the number of tokens before each position.
    tokens_before: [u16; POSITIONS],
    walks: [Walk; POSITIONS],
}

pub(super) struct SpanBatch {
    positions: Box<Positions>,
    /// The tokens of a span that needs the plain algorithm.
    irregular: Tokens,
}

impl Default for SpanBatch {
    fn default() -> Self {
        Self {
            positions: bytemuck::zeroed_box(),
            irregular: Tokens::default(),
        }
    }
}

impl SpanBatch {
    /// Fills `out` with the tokens of spans of one window, and `ends` with where those of each one end.
    #[inline(always)]
    pub fn encode<'a, const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        model: &Model,
        splitter: &mut WordSplitter,
        spans: impl Iterator<Item = &'a str>,
        out: &mut Tokens,
        ends: &mut Vec<usize>,
    ) {
        let mut length = 0;
        for span in spans {
            length =
                match self
                    .positions
                    .read::<SPANS>(model, &mut splitter.characters, span, length)
                {
                    Some(length) => length,
                    None => self.read_irregular::<SPANS>(model, splitter, span, length),
                };
            ends.push(length);
        }
        let positions = &mut *self.positions;
        let words = positions.start_walks::<SPANS>(model, length);
        positions.walk::<SPANS>(cpu, model, words);
        let tokens = positions.close_holes::<SPANS>(length);
        out.ids.extend_from_slice(&positions.ids[..tokens]);
        if SPANS {
            out.offsets.extend_from_slice(&positions.sources[..tokens]);
            out.words
                .extend_from_slice(&positions.continuations[..tokens]);
        }
        for end in ends {
            *end = positions.tokens_before[*end].into();
        }
    }

    /// Writes a span's finished tokens from `first` on, and gives the position after them.
    #[cold]
    fn read_irregular<const SPANS: bool>(
        &mut self,
        model: &Model,
        splitter: &mut WordSplitter,
        span: &str,
        first: usize,
    ) -> usize {
        let Self {
            positions,
            irregular,
        } = self;
        irregular.truncate(0);
        irregular.restart_words();
        splitter.encode::<SPANS>(model, span, 0, usize::MAX, irregular);
        let range = first..first + irregular.len();
        positions.codes[range.clone()].fill(model.trie.code_of_end());
        positions.ids[range.clone()].copy_from_slice(&irregular.ids);
        if SPANS {
            positions.sources[range.clone()].copy_from_slice(&irregular.offsets);
            positions.continuations[range.clone()].copy_from_slice(&irregular.words);
        }
        range.end
    }
}

impl Positions {
    #[inline(always)]
    fn put<const SPANS: bool>(&mut self, at: usize, code: u32, id: u32, source: Source) {
        let at = at % POSITIONS;
        self.codes[at] = code;
        self.ids[at] = id;
        if SPANS {
            self.sources[at] = source;
            self.continuations[at] = 0;
        }
    }

    /// Writes a span from `at` on, and gives the position after it. `None` if it needs the plain algorithm.
    #[inline(always)]
    fn read<const SPANS: bool>(
        &mut self,
        model: &Model,
        characters: &mut Characters,
        span: &str,
        mut at: usize,
    ) -> Option<usize> {
        let end_of_word = model.trie.code_of_end();
        for (byte, c) in span.char_indices() {
            let class = characters.class(c, model);
            let source = [byte as u32, (byte + c.len_utf8()) as u32];
            if class.kind() == Class::LETTERS {
                for &code in characters.letters(class) {
                    self.put::<SPANS>(at, code, HOLE, source);
                    at += 1;
                }
            } else if class.kind() == Class::IRREGULAR {
                return None;
            } else {
                let code =
                    select_unpredictable(class.kind() == Class::LETTER, class.value(), end_of_word);
                let id = select_unpredictable(class.kind() == Class::WORD, class.value(), HOLE);
                self.put::<SPANS>(at, code, id, source);
                at += usize::from(class.kind() != Class::DELETED);
            }
        }
        self.put::<SPANS>(at, end_of_word, HOLE, [0; 2]);
        Some(at + 1)
    }

    /// Starts a walk at each word of the first `length` positions, and gives their number.
    #[inline(always)]
    fn start_walks<const SPANS: bool>(&mut self, model: &Model, length: usize) -> usize {
        let end_of_word = model.trie.code_of_end();
        let root = model.trie.walker(0).root();
        let mut words = 0;
        let mut start = 0;
        for at in 0..length.min(SPARE) {
            let is_end = self.codes[at] == end_of_word;
            if at - start > model.settings.max_word_chars {
                if is_end {
                    self.give_up::<SPANS>(model, start);
                    start = at + 1;
                }
                continue;
            }
            self.walks[words % POSITIONS].start = start as u32;
            words += usize::from(is_end & (at > start));
            start = select_unpredictable(is_end, at + 1, start);
        }
        for walk in &mut self.walks[..words] {
            let start = walk.start;
            let slot = root + self.codes[start as usize % POSITIONS];
            *walk = Walk {
                slot,
                at: start,
                start,
                end: start,
            };
        }
        words
    }

    /// Greedy longest match, for the first `alive` walks.
    #[inline(always)]
    fn walk<const SPANS: bool>(&mut self, cpu: impl Cpu, model: &Model, mut alive: usize) {
        let end_of_word = model.trie.code_of_end();
        let trie = model.trie.walker(1);
        while alive > 0 {
            for index in 0..std::mem::take(&mut alive).min(POSITIONS) {
                let Walk {
                    slot,
                    at,
                    start,
                    end,
                } = self.walks[index];
                let next = at + 1;
                let arrival = trie.step(slot, self.codes[at as usize % POSITIONS]);
                let found =
                    select_unpredictable(arrival.ends_piece, start as usize % POSITIONS, SPARE);
                self.ids[found] = arrival.id;
                if SPANS {
                    self.sources[found][1] = self.sources[at as usize % POSITIONS][1];
                }
                let end = select_unpredictable(arrival.ends_piece, next, end);
                let goes_on =
                    arrival.has_children() & (self.codes[next as usize % POSITIONS] != end_of_word);
                // A walk that cannot go on starts again after its piece.
                let at = select_unpredictable(goes_on, next, end);
                if at == start {
                    self.give_up::<SPANS>(model, start as usize);
                    continue;
                }
                let start = select_unpredictable(goes_on, start, end);
                let code = self.codes[at as usize % POSITIONS];
                let slot = select_unpredictable(goes_on, arrival.base, trie.root()) + code;
                trie.prefetch(cpu, slot);
                if SPANS {
                    let is_letter = code != end_of_word;
                    self.continuations
                        [select_unpredictable(is_letter, at as usize % POSITIONS, SPARE)] =
                        CONTINUES_WORD;
                }
                self.walks[alive % POSITIONS] = Walk {
                    slot,
                    at,
                    start,
                    end,
                };
                alive += usize::from(code != end_of_word);
            }
        }
    }

    /// Makes one unknown token of the word that has a letter at `within`.
    #[cold]
    fn give_up<const SPANS: bool>(&mut self, model: &Model, within: usize) {
        let is_letter = |code: &&u32| **code != model.trie.code_of_end();
        let start = within
            - self.codes[..within]
                .iter()
                .rev()
                .take_while(is_letter)
                .count();
        let end = within + self.codes[within..].iter().take_while(is_letter).count();
        self.ids[start..end].fill(HOLE);
        self.ids[start] = model.settings.unknown;
        if SPANS {
            self.sources[start][1] = self.sources[end - 1][1];
        }
    }

    /// Moves the tokens of the first `length` positions together, and gives their number.
    #[inline(always)]
    fn close_holes<const SPANS: bool>(&mut self, length: usize) -> usize {
        let mut tokens = 0;
        for at in 0..length.min(SPARE) {
            self.tokens_before[at] = tokens as u16;
            let id = self.ids[at];
            self.ids[tokens % POSITIONS] = id;
            if SPANS {
                self.sources[tokens % POSITIONS] = self.sources[at];
                self.continuations[tokens % POSITIONS] = self.continuations[at];
            }
            tokens += usize::from(id != HOLE);
        }
        self.tokens_before[length] = tokens as u16;
        tokens
    }
}
