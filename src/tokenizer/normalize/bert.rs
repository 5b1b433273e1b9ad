//! BERT's normalization and word splitting, written plainly. The fast path memoizes these rules.

use serde::{Deserialize, Serialize};
use unicode_categories::UnicodeCategories;
use unicode_normalization_alignments::UnicodeNormalization;
use unicode_normalization_alignments::char::{canonical_combining_class, decompose_canonical};

/// The bytes of the source text that one normalized character came from.
pub(crate) type Source = [u32; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Normalizer {
    pub clean_text: bool,
    pub handle_chinese_chars: bool,
    pub strip_accents: bool,
    pub lowercase: bool,
}

/// `BertNormalizer` in a `tokenizer.json`.
#[derive(Deserialize)]
pub(crate) struct StoredNormalizer {
    clean_text: bool,
    handle_chinese_chars: bool,
    pub strip_accents: Option<bool>,
    lowercase: bool,
}

impl StoredNormalizer {
    pub fn in_force(&self) -> Normalizer {
        Normalizer {
            clean_text: self.clean_text,
            handle_chinese_chars: self.handle_chinese_chars,
            strip_accents: self.strip_accents.unwrap_or(self.lowercase),
            lowercase: self.lowercase,
        }
    }
}

impl Normalizer {
    pub const IDENTITY: Self = Self {
        clean_text: false,
        handle_chinese_chars: false,
        strip_accents: false,
        lowercase: false,
    };

    pub fn bert(ignore_case: bool, strip_accents: bool) -> Self {
        Self {
            clean_text: true,
            handle_chinese_chars: true,
            strip_accents,
            lowercase: ignore_case,
        }
    }

    pub fn deletes(self, c: char) -> bool {
        self.clean_text && !matches!(c, '\t' | '\n' | '\r') && (c == '\u{fffd}' || c.is_other())
    }

    /// Whether the character leaves a mark that decomposition may move past its neighbours.
    pub fn may_reorder(self, c: char) -> bool {
        let mut reorders = false;
        if self.strip_accents && !self.deletes(c) {
            decompose_canonical(c, |part| {
                reorders |= canonical_combining_class(part) != 0 && !part.is_mark_nonspacing()
            });
        }
        reorders
    }

    pub fn normalize(self, text: &str) -> String {
        let mut normalized = String::with_capacity(text.len());
        self.for_each(text, |c, _| normalized.push(c));
        normalized
    }

    pub fn for_each(self, text: &str, mut emit: impl FnMut(char, Source)) {
        // No step looks across a printable ASCII character, so the stretches between them stand alone.
        let printable = |byte: &u8| (b' '..=b'~').contains(byte);
        let bytes = text.as_bytes();
        let mut at = 0;
        while let Some(byte) = bytes.get(at) {
            if printable(byte) {
                let folded = if self.lowercase {
                    byte.to_ascii_lowercase()
                } else {
                    *byte
                };
                emit(char::from(folded), [at as u32, at as u32 + 1]);
                at += 1;
            } else {
                let end = bytes[at..]
                    .iter()
                    .position(printable)
                    .map_or(bytes.len(), |length| at + length);
                self.each_of_stretch(&text[at..end], at, &mut emit);
                at = end;
            }
        }
    }

    fn each_of_stretch(self, text: &str, base: usize, emit: &mut impl FnMut(char, Source)) {
        let cleaned = text
            .char_indices()
            .filter(move |&(_, c)| !self.deletes(c))
            .flat_map(move |(at, c)| {
                let source = [(base + at) as u32, (base + at + c.len_utf8()) as u32];
                let c = if self.clean_text && c.is_whitespace() {
                    ' '
                } else {
                    c
                };
                let margin =
                    (self.handle_chinese_chars && is_ideograph(c)).then_some((' ', source));
                [margin, Some((c, source)), margin].into_iter().flatten()
            });
        let mut fold = |c: char, source| match self.lowercase {
            true => c.to_lowercase().for_each(|lower| emit(lower, source)),
            false => emit(c, source),
        };
        if !self.strip_accents {
            return cleaned.for_each(|(c, source)| fold(c, source));
        }
        // The reference hands out sources in order even where decomposition has reordered marks.
        let mut sources = cleaned.clone().map(|(_, source)| source);
        let mut source = [base as u32; 2];
        for (c, inserted) in cleaned.map(|(c, _)| c).nfd() {
            if inserted == 0 {
                source = sources.next().unwrap_or(source);
            }
            if !c.is_mark_nonspacing() {
                fold(c, source);
            }
        }
    }
}

/// The reference's ranges, in which extension E starts at U+2B920 instead of U+2B820.
fn is_ideograph(c: char) -> bool {
    matches!(u32::from(c), 0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF | 0x20000..=0x2A6DF
        | 0x2A700..=0x2B81F | 0x2B920..=0x2CEAF | 0x2F800..=0x2FA1F)
}

pub(crate) fn is_punctuation(c: char) -> bool {
    if c.is_ascii() {
        c.is_ascii_punctuation()
    } else {
        c.is_punctuation()
    }
}

/// Calls `emit` with each word of normalized text and its first byte. Punctuation marks are words.
pub(crate) fn for_each_word<'a>(normalized: &'a str, mut emit: impl FnMut(usize, &'a str)) {
    let mut start = 0;
    for (at, separator) in
        normalized.match_indices(|c: char| c.is_whitespace() || is_punctuation(c))
    {
        if start < at {
            emit(start, &normalized[start..at]);
        }
        if !separator.starts_with(char::is_whitespace) {
            emit(at, separator);
        }
        start = at + separator.len();
    }
    if start < normalized.len() {
        emit(start, &normalized[start..]);
    }
}
