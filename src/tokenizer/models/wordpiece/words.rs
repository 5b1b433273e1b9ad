//! The path of a span that the cache lacks: characters to words, and words to pieces.

use super::Model;
use super::characters::{Characters, Class};
use crate::tokenizer::added::{self, Fragment};
use crate::tokenizer::normalize::bert::{Source, for_each_word};
use crate::tokenizer::tokens::{CONTINUES_WORD, Tokens};

/// The word being read. Its buffers are reused, and never grow past the longest word allowed.
#[derive(Default)]
struct Word {
    codes: Vec<u32>,
    sources: Vec<Source>,
}

impl Word {
    #[inline(always)]
    fn push<const SPANS: bool>(&mut self, code: u32, source: Source, model: &Model) {
        if self.codes.len() <= model.settings.max_word_chars {
            self.codes.push(code);
            if SPANS {
                self.sources.push(source);
            }
        } else if SPANS && let Some(last) = self.sources.last_mut() {
            last[1] = source[1];
        }
    }

    #[inline(always)]
    fn finish<const SPANS: bool>(&mut self, model: &Model, out: &mut Tokens) {
        if !self.codes.is_empty() {
            self.split::<SPANS>(model, out);
            self.clear();
        }
    }

    fn clear(&mut self) {
        self.codes.clear();
        self.sources.clear();
    }

    /// Greedy longest match. One stretch that matches nothing makes the whole word unknown.
    #[inline(always)]
    fn split<const SPANS: bool>(&self, model: &Model, out: &mut Tokens) {
        let source = |first: usize, end: usize| {
            if SPANS {
                [self.sources[first][0], self.sources[end - 1][1]]
            } else {
                [0; 2]
            }
        };
        let before = out.len();
        let mut at = 0;
        if self.codes.len() <= model.settings.max_word_chars {
            while let Some((id, length)) =
                model.trie.longest(&self.codes[at..], usize::from(at > 0))
            {
                out.ids.push(id);
                if SPANS {
                    out.offsets.push(source(at, at + length));
                    out.words
                        .push(out.next_word | if at > 0 { CONTINUES_WORD } else { 0 });
                }
                at += length;
                if at == self.codes.len() {
                    out.next_word += u32::from(SPANS);
                    return;
                }
            }
        }
        out.truncate(before);
        out.push_word::<SPANS>(model.settings.unknown, source(0, self.codes.len()));
    }
}

pub(super) struct WordSplitter {
    pub characters: Characters,
    word: Word,
    normalized: String,
    /// For each byte of `normalized`.
    sources: Vec<Source>,
}

impl Default for WordSplitter {
    fn default() -> Self {
        Self {
            characters: Characters::new(),
            word: Word::default(),
            normalized: String::new(),
            sources: Vec::new(),
        }
    }
}

impl WordSplitter {
    /// Appends the tokens of `span`, which starts at byte `base` of its text. It may stop once `out` holds `stop`.
    #[inline(always)]
    pub fn encode<const SPANS: bool>(
        &mut self,
        model: &Model,
        span: &str,
        base: usize,
        stop: usize,
        out: &mut Tokens,
    ) {
        let first_token = out.len();
        let first_word = out.next_word;
        for (at, c) in span.char_indices() {
            let class = self.characters.class(c, model);
            let source = [(base + at) as u32, (base + at + c.len_utf8()) as u32];
            if class.kind() == Class::LETTER {
                self.word.push::<SPANS>(class.value(), source, model);
            } else if class.kind() == Class::WORD || class.kind() == Class::SPACE {
                self.word.finish::<SPANS>(model, out);
                if class.kind() == Class::WORD {
                    out.push_word::<SPANS>(class.value(), source);
                }
                if out.len() >= stop {
                    return;
                }
            } else if class.kind() == Class::LETTERS {
                for &code in self.characters.letters(class) {
                    self.word.push::<SPANS>(code, source, model);
                }
            } else if class.kind() == Class::IRREGULAR {
                self.word.clear();
                out.truncate(first_token);
                out.next_word = first_word;
                return self.encode_plainly::<SPANS>(model, span, base, out);
            }
        }
        self.word.finish::<SPANS>(model, out);
    }

    /// The plain algorithm, for what no table entry can express.
    pub fn encode_plainly<const SPANS: bool>(
        &mut self,
        model: &Model,
        span: &str,
        base: usize,
        out: &mut Tokens,
    ) {
        self.normalize::<SPANS>(model, span, base);
        self.encode_normalized::<SPANS>(model, None, false, out);
    }

    /// Its first half.
    #[inline(never)]
    pub fn normalize<const SPANS: bool>(&mut self, model: &Model, text: &str, base: usize) {
        self.normalized.clear();
        self.sources.clear();
        model.settings.normalizer.for_each(text, |c, source| {
            self.normalized.push(c);
            if SPANS {
                self.sources.resize(
                    self.normalized.len(),
                    source.map(|offset| offset + base as u32),
                );
            }
        });
    }

    /// Its second half, on what `normalize` left.
    #[inline(never)]
    pub fn encode_normalized<const SPANS: bool>(
        &mut self,
        model: &Model,
        added: Option<&added::Matcher>,
        skip_special: bool,
        out: &mut Tokens,
    ) {
        let Self {
            word,
            normalized,
            sources,
            ..
        } = self;
        let source = |first: usize, last: usize| {
            if SPANS {
                [sources[first][0], sources[last][1]]
            } else {
                [0; 2]
            }
        };
        added::split(added, normalized, skip_special, |part| {
            match part {
                Fragment::Token(id, range) => out.push_added::<SPANS>(
                    id,
                    &normalized[range.clone()],
                    source(range.start, range.end - 1),
                ),
                Fragment::Text(range) => {
                    for_each_word(&normalized[range.clone()], |start, text| {
                        for (at, c) in text.char_indices() {
                            let at = range.start + start + at;
                            word.push::<SPANS>(model.trie.code(c), source(at, at), model);
                        }
                        word.finish::<SPANS>(model, out);
                    })
                }
            }
            true
        });
    }
}
