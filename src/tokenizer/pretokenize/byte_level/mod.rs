//! The patterns by which the best-known byte-level models split text, written out by hand.

mod classes;
mod scanner;
mod words;

use self::classes::Class;

pub(in crate::tokenizer) const GPT_2: &str =
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA_3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN_3_5: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}{1,3}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const O200K: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const OPTIONAL_CONTRACTION: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?";
const DEEPSEEK_V3: [&str; 3] = [
    r"\p{N}{1,3}",
    "[\u{4e00}-\u{9fa5}\u{3040}-\u{309f}\u{30a0}-\u{30ff}]+",
    r##"[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"##,
];

/// What a `Digits` step cuts out before the pattern sees the text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::tokenizer) enum Digits {
    None,
    Each,
    Runs,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::tokenizer) enum Pattern {
    Gpt2(Digits),
    /// Qwen's has one digit to a word, and from Qwen3.5 on marks are letters.
    Llama {
        most_digits: usize,
        marks_are_letters: bool,
    },
    /// Mistral's has one digit to a word, and no contractions.
    O200k {
        most_digits: usize,
        has_contractions: bool,
    },
    DeepSeek,
}

impl Pattern {
    /// The one that isolating the matches of each of these regular expressions in turn comes to.
    pub fn of_splits(regexes: &[&str]) -> Option<Self> {
        let escaped = regexes
            .iter()
            .map(|regex| regex.replace('\r', r"\r").replace('\n', r"\n"));
        if escaped.eq(DEEPSEEK_V3) {
            return Some(Self::DeepSeek);
        }
        let [regex] = regexes else {
            return None;
        };
        let most_digits = if regex.contains("{1,3}") { 3 } else { 1 };
        let llama = |marks_are_letters| Self::Llama {
            most_digits,
            marks_are_letters,
        };
        let o200k = |has_contractions| Self::O200k {
            most_digits,
            has_contractions,
        };
        let known = [
            (LLAMA_3, llama(false)),
            (QWEN_3_5, llama(true)),
            (O200K, o200k(true)),
            (&O200K.replace(OPTIONAL_CONTRACTION, ""), o200k(false)),
        ];
        let is_same = |source: &str| *regex == source || *regex == source.replace("{1,3}", "");
        known
            .iter()
            .find(|(source, _)| is_same(source))
            .map(|(_, pattern)| *pattern)
    }
}

pub(in crate::tokenizer) struct WordPattern {
    pattern: Pattern,
    /// By code point.
    classes: &'static [Class],
}

impl WordPattern {
    pub fn new(pattern: Pattern) -> Self {
        Self {
            pattern,
            classes: classes::of(pattern),
        }
    }

    #[inline(always)]
    fn class(&self, c: char) -> Class {
        self.classes[c as usize]
    }

    /// Anything else may be a symbol, which takes the line ends after it. Hindi's vowel signs are, to most patterns.
    pub fn is_letter_or_number(&self, c: char) -> bool {
        matches!(
            self.class(c),
            Class::Letter | Class::Upper | Class::Lower | Class::Number
        )
    }

    /// Whether an earlier step has parted the character from the text around it.
    #[inline(always)]
    fn is_cut_out(&self, c: char) -> bool {
        match self.pattern {
            Pattern::Gpt2(Digits::Each | Digits::Runs) => c.is_numeric(),
            Pattern::DeepSeek => self.class(c) == Class::Number || is_chinese_or_japanese(c),
            _ => false,
        }
    }
}

/// As DeepSeek's second pattern has them.
#[inline(always)]
fn is_chinese_or_japanese(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{4e00}'..='\u{9fa5}')
}
