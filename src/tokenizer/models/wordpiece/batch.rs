//! The splitting of many words at once.
//!
//! One word's search waits for each node of the trie in turn, and then for a branch on it. Here all words take
//! one step at a time, so their waits overlap, and no branch depends on what they find.

use std::hint::select_unpredictable;
use std::str::CharIndices;

use bytemuck::Zeroable;

use super::Model;
use super::characters::{Characters, Class};
use super::words::WordSplitter;
use crate::tokenizer::normalize::bert::Source;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::WINDOW;
use crate::tokenizer::tokens::{CONTINUES_WORD, Tokens};

/// An index into the batch. No byte of a window gives more than four letters or tokens, and a span takes one more.
type Position = u16;
const _: () = assert!((4 + 1) * WINDOW < Position::MAX as usize);
/// Arrays of this length need no checks of their indexes. Their ends are never touched, and so take no memory.
const POSITIONS: usize = 1 << Position::BITS;
/// It takes the writes that are not wanted, since a branch around them would cost more.
const SPARE: Position = Position::MAX;
/// In place of an id.
const END_OF_WORD: u32 = u32::MAX - 1;
const END_OF_SPAN: u32 = u32::MAX;

/// The search for the longest piece at one place in a word.
#[derive(Clone, Copy, Zeroable)]
struct Walk {
    /// Where the node of the letter at `at` would be.
    slot: u32,
    at: Position,
    /// The longest piece so far.
    start: Position,
    end: Position,
}

/// What starts at a position, and where the next thing starts.
#[derive(Clone, Copy, Zeroable)]
struct Link {
    id: u32,
    next: Position,
}

/// The spans end to end. A position holds a letter, or else the code that ends a word and perhaps a whole token.
#[derive(Zeroable)]
struct Tables {
    codes: [u32; POSITIONS],
    links: [Link; POSITIONS],
    /// The bytes of the token that starts at a position, or else those of its letter.
    sources: [Source; POSITIONS],
    continues_word: [bool; POSITIONS],
    walks: [Walk; POSITIONS],
}

pub(super) struct SpanBatch {
    tables: Box<Tables>,
    /// The tokens of a span that needs the plain algorithm.
    irregular: Tokens,
}

impl Default for SpanBatch {
    fn default() -> Self {
        Self {
            tables: bytemuck::zeroed_box(),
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
        let mut writer = PieceWriter::<SPANS>::new(&mut self.tables, model);
        for span in spans {
            if !writer.write_span(&mut splitter.characters, span) {
                self.irregular.truncate(0);
                self.irregular.restart_words();
                splitter.encode_plainly::<SPANS>(model, span, 0, &mut self.irregular);
                writer.write_tokens(&self.irregular);
            }
            ends.push(0);
        }
        let PieceWriter { at, words, .. } = writer;
        cpu.run(
            #[inline(always)]
            || self.tables.walk::<SPANS>(cpu, model, words),
        );
        self.tables.collect::<SPANS>(at, out, ends);
    }
}

#[inline(always)]
fn source_of(byte: usize, c: char) -> Source {
    [byte as u32, (byte + c.len_utf8()) as u32]
}

/// Lays spans out in the tables, and starts a walk at each word.
struct PieceWriter<'a, const SPANS: bool> {
    tables: &'a mut Tables,
    model: &'a Model,
    end_code: u32,
    root: u32,
    at: Position,
    word_start: Position,
    words: usize,
}

impl<'a, const SPANS: bool> PieceWriter<'a, SPANS> {
    #[inline(always)]
    fn new(tables: &'a mut Tables, model: &'a Model) -> Self {
        Self {
            tables,
            model,
            end_code: model.trie.code_of_end(),
            root: model.trie.walker(0).root(),
            at: 0,
            word_start: 0,
            words: 0,
        }
    }

    /// Writes nothing, and says so, if the span needs the plain algorithm.
    #[inline(always)]
    fn write_span(&mut self, characters: &mut Characters, span: &str) -> bool {
        let first = self.at;
        let earlier_words = self.words;
        let mut rest = span.char_indices();
        while let Some((byte, c)) = self.write_letters(characters, &mut rest) {
            let class = characters.class(c, self.model);
            let source = source_of(byte, c);
            if class.kind() == Class::LETTER {
                self.write_code(class.value(), source);
            } else if class.kind() == Class::WORD {
                self.write_boundary(class.value(), source);
            } else if class.kind() == Class::SPACE {
                self.write_boundary(END_OF_WORD, source);
            } else if class.kind() == Class::LETTERS {
                for &code in characters.letters(class) {
                    self.write_code(code, source);
                }
            } else if class.kind() == Class::IRREGULAR {
                self.at = first;
                self.word_start = first;
                self.words = earlier_words;
                return false;
            }
        }
        self.write_boundary(END_OF_SPAN, [0; 2]);
        true
    }

    /// Writes the letters that have been met before, and gives the first other character.
    #[inline(always)]
    fn write_letters(
        &mut self,
        characters: &Characters,
        rest: &mut CharIndices,
    ) -> Option<(usize, char)> {
        let known = characters.known();
        for (byte, c) in rest {
            let Some(code) = known.code_of_letter(c) else {
                return Some((byte, c));
            };
            self.write_code(code, source_of(byte, c));
        }
        None
    }

    #[inline(always)]
    fn write_tokens(&mut self, tokens: &Tokens) {
        for (index, &id) in tokens.ids.iter().enumerate() {
            let at = usize::from(self.at);
            self.write_boundary(id, if SPANS { tokens.offsets[index] } else { [0; 2] });
            if SPANS {
                self.tables.continues_word[at] = tokens.words[index] & CONTINUES_WORD != 0;
            }
        }
        self.write_boundary(END_OF_SPAN, [0; 2]);
    }

    #[inline(always)]
    fn write_code(&mut self, code: u32, source: Source) {
        let at = usize::from(self.at);
        self.tables.codes[at] = code;
        if SPANS {
            self.tables.sources[at] = source;
            self.tables.continues_word[at] = (self.at > self.word_start) & (code != self.end_code);
        }
        self.at += 1;
    }

    /// Ends the word in hand, if there is one.
    #[inline(always)]
    fn write_boundary(&mut self, id: u32, source: Source) {
        let start = self.word_start;
        let letters = usize::from(self.at - start);
        self.tables.links[usize::from(self.at)] = Link {
            id,
            next: self.at + 1,
        };
        self.write_code(self.end_code, source);
        self.word_start = self.at;
        if letters > self.model.settings.max_word_chars {
            self.tables.give_up::<SPANS>(self.model, start);
        } else if letters > 0 {
            let slot = self.root + self.tables.codes[usize::from(start)];
            self.tables.walks[self.words % POSITIONS] = Walk {
                slot,
                at: start,
                start,
                end: start,
            };
            self.words += 1;
        }
    }
}

impl Tables {
    /// Greedy longest match, for the first `alive` walks.
    #[inline(always)]
    fn walk<const SPANS: bool>(&mut self, cpu: impl Cpu, model: &Model, mut alive: usize) {
        let end_code = model.trie.code_of_end();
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
                let arrival = trie.step(slot, self.codes[usize::from(at)]);
                let found = usize::from(select_unpredictable(arrival.ends_piece, start, SPARE));
                self.links[found] = Link {
                    id: arrival.id,
                    next,
                };
                if SPANS {
                    self.sources[found][1] = self.sources[usize::from(at)][1];
                }
                let end = select_unpredictable(arrival.ends_piece, next, end);
                let goes_on = arrival.has_children() & (self.codes[usize::from(next)] != end_code);
                // A walk that cannot go on starts again after its piece.
                let at = select_unpredictable(goes_on, next, end);
                if at == start {
                    self.give_up::<SPANS>(model, start);
                    continue;
                }
                let start = select_unpredictable(goes_on, start, end);
                let code = self.codes[usize::from(at)];
                let slot = select_unpredictable(goes_on, arrival.base, trie.root()) + code;
                trie.prefetch(cpu, slot);
                self.walks[alive % POSITIONS] = Walk {
                    slot,
                    at,
                    start,
                    end,
                };
                alive += usize::from(code != end_code);
            }
        }
    }

    /// Makes one unknown token of the word that has a letter at `within`.
    #[cold]
    fn give_up<const SPANS: bool>(&mut self, model: &Model, within: Position) {
        let (before, after) = self.codes.split_at(within.into());
        let is_letter = |code: &&u32| **code != model.trie.code_of_end();
        let start = before.len() - before.iter().rev().take_while(is_letter).count();
        let end = before.len() + after.iter().take_while(is_letter).count();
        self.links[start] = Link {
            id: model.settings.unknown,
            next: end as Position,
        };
        if SPANS {
            self.sources[start][1] = self.sources[end - 1][1];
        }
    }

    /// Follows the links of the first `length` positions. `ends` has a place for each span.
    #[inline(always)]
    fn collect<const SPANS: bool>(&self, length: Position, out: &mut Tokens, ends: &mut [usize]) {
        out.ids.resize(length.into(), 0);
        if SPANS {
            out.offsets.resize(length.into(), [0; 2]);
            out.words.resize(length.into(), 0);
        }
        let mut at = 0;
        let mut tokens = 0;
        let mut span = 0;
        while let Some(end) = ends.get_mut(span) {
            let Link { id, next } = self.links[at];
            out.ids[tokens] = id;
            if SPANS {
                out.offsets[tokens] = self.sources[at];
                out.words[tokens] = u32::from(self.continues_word[at]) * CONTINUES_WORD;
            }
            *end = tokens;
            tokens += usize::from(id < END_OF_WORD);
            span += usize::from(id == END_OF_SPAN);
            at = next.into();
        }
        out.truncate(tokens);
    }
}
