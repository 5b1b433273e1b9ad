//! The patterns by which byte-level models split text: GPT-2's, and that of Llama 3 and Qwen.

use std::sync::LazyLock;

use regex_syntax::hir::{Class as CharacterSet, HirKind};

use super::simd::Cpu;
use super::spans::{Spans, Window};
use crate::tokenizer::joined::SEPARATOR;

pub(in crate::tokenizer) const LLAMA_3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const CONTRACTIONS: [&str; 7] = ["s", "t", "re", "ve", "m", "ll", "d"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Other,
    Letter,
    Number,
    White,
}

/// By code point. `regex-syntax` has the Unicode version of the reference's regex engine.
static CLASSES: LazyLock<Box<[Class]>> = LazyLock::new(|| {
    let mut classes = vec![Class::Other; char::MAX as usize + 1];
    for (pattern, class) in [
        (r"\p{L}", Class::Letter),
        (r"\p{N}", Class::Number),
        (r"\s", Class::White),
    ] {
        let parsed = regex_syntax::parse(pattern).expect("the pattern is valid");
        if let HirKind::Class(CharacterSet::Unicode(set)) = parsed.kind() {
            for range in set.iter() {
                classes[range.start() as usize..=range.end() as usize].fill(class);
            }
        }
    }
    classes.into()
});

/// What a `Digits` step cuts out before the pattern sees the text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::tokenizer) enum Digits {
    None,
    Each,
    Runs,
}

#[derive(Clone, Copy)]
pub(in crate::tokenizer) enum Pattern {
    Gpt2(Digits),
    /// Qwen's is Llama's with one digit to a word.
    Llama {
        most_digits: usize,
    },
}

pub(in crate::tokenizer) struct WordPattern {
    pattern: Pattern,
    classes: &'static [Class],
}

/// The length of the characters at the start of `text` that pass `test`.
#[inline(always)]
fn run(text: &str, test: impl Fn(char) -> bool) -> usize {
    text.char_indices()
        .find(|&(_, c)| !test(c))
        .map_or(text.len(), |(at, _)| at)
}

fn is_newline(c: char) -> bool {
    matches!(c, '\r' | '\n')
}

/// White space of `length` bytes leaves its last character to a word that follows, unless that is all of it.
fn without_last(text: &str, length: usize, is_followed: bool) -> usize {
    match text.floor_char_boundary(length - 1) {
        shorter @ 1.. if is_followed => shorter,
        _ => length,
    }
}

/// One bit for each byte of a block. All the bytes of a character have its class.
#[derive(Clone, Copy, Default)]
struct ClassMasks {
    letter: u64,
    number: u64,
    white: u64,
    /// These are for ASCII alone.
    ascii_white: u64,
    space: u64,
    newline: u64,
    apostrophe: u64,
}

impl ClassMasks {
    #[inline(always)]
    fn other(self) -> u64 {
        !(self.letter | self.number | self.white)
    }

    /// For each byte, the class of the one before it.
    #[inline(always)]
    fn of_previous(self, earlier: Self) -> Self {
        let shifted = |mask: fn(&Self) -> u64| mask(&self) << 1 | mask(&earlier) >> 63;
        Self {
            letter: shifted(|masks| masks.letter),
            number: shifted(|masks| masks.number),
            white: shifted(|masks| masks.white),
            ascii_white: shifted(|masks| masks.ascii_white),
            space: shifted(|masks| masks.space),
            newline: shifted(|masks| masks.newline),
            apostrophe: shifted(|masks| masks.apostrophe),
        }
    }
}

impl WordPattern {
    pub fn new(pattern: Pattern) -> Self {
        Self {
            pattern,
            classes: &CLASSES,
        }
    }

    #[inline(always)]
    fn class(&self, c: char) -> Class {
        self.classes[c as usize]
    }

    #[inline(always)]
    fn is_cut_out(&self, c: char) -> bool {
        matches!(self.pattern, Pattern::Gpt2(Digits::Each | Digits::Runs)) && c.is_numeric()
    }

    /// The length of the first word of a span, or of the rest of one. The scanner ends a span where its letters end.
    #[inline(always)]
    pub fn first_word_of_span(&self, span: &str) -> usize {
        let unspaced = &span[usize::from(span.starts_with(' '))..];
        match unspaced.starts_with(|c| self.class(c) == Class::Letter) {
            true => span.len(),
            false => self.first_word(span),
        }
    }

    /// The length of the first word of a text that is not empty.
    #[inline]
    pub fn first_word(&self, text: &str) -> usize {
        match self.pattern {
            Pattern::Gpt2(digits) => self.first_of_gpt2(text, digits),
            Pattern::Llama { most_digits } => self.first_of_llama(text, most_digits),
        }
    }

    /// `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
    #[inline]
    fn first_of_gpt2(&self, text: &str, digits: Digits) -> usize {
        let first = text.chars().next().unwrap_or_default();
        if self.is_cut_out(first) {
            return match digits {
                Digits::Runs => run(text, |c| {
                    c.is_numeric() && self.class(c) == self.class(first)
                }),
                _ => first.len_utf8(),
            };
        }
        if let Some(rest) = text.strip_prefix('\'')
            && let Some(ending) = CONTRACTIONS
                .iter()
                .find(|ending| rest.starts_with(**ending))
        {
            return 1 + ending.len();
        }
        let space = usize::from(first == ' ');
        if let Some(c) = text[space..].chars().next()
            && self.class(c) != Class::White
            && !self.is_cut_out(c)
        {
            let class = self.class(c);
            return space
                + run(&text[space..], |c| {
                    self.class(c) == class && !self.is_cut_out(c)
                });
        }
        let length = run(text, |c| self.class(c) == Class::White);
        without_last(
            text,
            length,
            text[length..].starts_with(|c| !self.is_cut_out(c)),
        )
    }

    /// The alternatives of [`LLAMA_3`], in their order.
    fn first_of_llama(&self, text: &str, most_digits: usize) -> usize {
        let is = |class| move |c| self.class(c) == class;
        let first = text.chars().next().unwrap_or_default();
        if let Some(rest) = text.strip_prefix('\'') {
            let starts_with = |ending: &&str| {
                rest.get(..ending.len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(ending))
            };
            // The long s is another case of s.
            if let Some(ending) = CONTRACTIONS.into_iter().chain(["ſ"]).find(starts_with) {
                return 1 + ending.len();
            }
        }
        if self.class(first) == Class::Number {
            let digits = text
                .chars()
                .take(most_digits)
                .take_while(|&c| self.class(c) == Class::Number);
            return digits.map(char::len_utf8).sum();
        }
        let letters = run(&text[first.len_utf8()..], is(Class::Letter));
        if self.class(first) == Class::Letter || (letters > 0 && !is_newline(first)) {
            return first.len_utf8() + letters;
        }
        let space = usize::from(first == ' ');
        if let symbols @ 1.. = run(&text[space..], is(Class::Other)) {
            return space + symbols + run(&text[space + symbols..], is_newline);
        }
        let length = run(text, is(Class::White));
        match text[..length].rfind(is_newline) {
            Some(last_newline) => last_newline + 1,
            None => without_last(text, length, length < text.len()),
        }
    }

    /// The classes of the 64 bytes of `text` from `base` on, which `block` holds as far as they exist.
    #[inline(always)]
    fn classify(
        &self,
        cpu: impl Cpu,
        block: &[u8; 64],
        text: &str,
        base: usize,
        present: u64,
    ) -> ClassMasks {
        let space = cpu.within(block, b' ', b' ');
        let ascii_white = space | cpu.within(block, b'\t', b'\r');
        let mut masks = ClassMasks {
            letter: cpu.within(block, b'a', b'z') | cpu.within(block, b'A', b'Z'),
            number: cpu.within(block, b'0', b'9'),
            white: ascii_white,
            ascii_white,
            space,
            ..ClassMasks::default()
        };
        match self.pattern {
            Pattern::Gpt2(_) => masks.apostrophe = cpu.within(block, b'\'', b'\''),
            Pattern::Llama { .. } => {
                masks.newline = cpu.within(block, b'\n', b'\n') | cpu.within(block, b'\r', b'\r')
            }
        }
        let high = cpu.within(block, 0x80, 0xFF) & present;
        if high != 0 {
            self.classify_beyond_ascii(&mut masks, high, cpu.within(block, 0xC0, 0xFF), text, base);
        }
        masks
    }

    #[inline(always)]
    fn classify_beyond_ascii(
        &self,
        masks: &mut ClassMasks,
        high: u64,
        leading: u64,
        text: &str,
        base: usize,
    ) {
        // A character that began in the last block counts as starting with this one.
        let mut starts = high & (leading | 1);
        let [mut letter, mut number, mut white] = [0; 3];
        while starts != 0 {
            let at = starts.trailing_zeros() as usize;
            let bit = starts & starts.wrapping_neg();
            starts ^= bit;
            let start = if at == 0 {
                text.floor_char_boundary(base)
            } else {
                base + at
            };
            let c = text[start..].chars().next().unwrap_or_default();
            let class = self.class(c);
            if class == Class::Number || self.is_cut_out(c) {
                number |= bit;
            } else if class == Class::White {
                white |= bit;
            }
            letter |= if class == Class::Letter { bit } else { 0 };
        }
        // A carry runs from a character's first byte through its others.
        let following = high & !leading & !1;
        let whole =
            |firsts: u64| firsts | following & !following.wrapping_add(firsts << 1 & following);
        masks.letter |= whole(letter);
        masks.number |= whole(number);
        masks.white |= whole(white);
    }

    /// Where a word surely starts, such that neither side's words depend on the other side.
    /// `before_word` marks the bytes that something follows which could take a space.
    #[inline(always)]
    fn cuts(&self, now: ClassMasks, previous: ClassMasks, before_word: u64) -> u64 {
        let ends_run = previous.letter & !now.letter | previous.number & !now.number;
        match self.pattern {
            Pattern::Gpt2(digits) => {
                // An apostrophe and the letters after it may be a contraction.
                let ends_symbols =
                    previous.other() & !now.other() & !(previous.apostrophe & now.letter);
                let last_white = now.ascii_white & before_word;
                let after_lone_white = previous.ascii_white & !previous.space & !now.white;
                let before_digits = if digits == Digits::None {
                    0
                } else {
                    now.number & !previous.number
                };
                ends_run | ends_symbols | last_white | after_lone_white | before_digits
            }
            Pattern::Llama { .. } => {
                let ends_symbols = previous.other() & (now.number | now.white & !now.newline);
                let last_white = now.ascii_white & !now.newline & before_word;
                ends_run | ends_symbols | last_white | previous.newline & !now.white
            }
        }
    }

    /// Finds the spans of the first `length` bytes of `text`, which `window` holds, and gives their number.
    #[inline(always)]
    pub fn find_spans(
        &self,
        cpu: impl Cpu,
        window: &Window,
        text: &str,
        length: usize,
        spans: &mut Spans,
    ) -> usize {
        let has_separators = spans.has_separators;
        let ends_text = |c: char| has_separators && c == char::from(SEPARATOR);
        let takes_space =
            |c: char| self.class(c) != Class::White && !self.is_cut_out(c) && !ends_text(c);
        let has_digits_step = matches!(self.pattern, Pattern::Gpt2(Digits::Each | Digits::Runs));
        let mut earlier = ClassMasks::default();
        spans.cut(
            cpu,
            window,
            length,
            #[inline(always)]
            |block, base, present| {
                let now = self.classify(cpu, block, text, base, present);
                let mut words = !now.white & present;
                if has_separators {
                    words &= !cpu.within(block, SEPARATOR, SEPARATOR);
                }
                if has_digits_step {
                    words &= !now.number;
                }
                let mut before_word = words >> 1;
                if (now.ascii_white & present) >> 63 == 1
                    && text[base + 64..].starts_with(takes_space)
                {
                    before_word |= 1 << 63;
                }
                let cuts = self.cuts(now, now.of_previous(earlier), before_word);
                earlier = now;
                cuts
            },
        )
    }
}
