//! SentencePiece's table of replacements, applied as the reference applies it.
//!
//! The reference looks each grapheme of under 6 bytes up as a whole, and failing that each character. Few
//! characters can begin such a grapheme together with the next, so graphemes are sought only there.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use unicode_segmentation::{GraphemeCursor, UnicodeSegmentation};

use super::aligned::Changer;
use super::quick_bert::{plain_text_prefix, printable_prefix};
use super::replacements::Replacements;

const MOST_GRAPHEME_BYTES: usize = 5;
/// How far a text is read character by character.
const STRETCH_BYTES: usize = 128;

/// The traits of a character.
const KNOWN: u8 = 1;
const REPLACED: u8 = 2;
const JOINS_PREVIOUS: u8 = 4;
const JOINS_NEXT: u8 = 8;

pub(in crate::tokenizer) struct Precompiled {
    table: spm_precompiled::Precompiled,
    /// For the basic plane, filled as characters are met. Any thread would store the same.
    traits: Box<[AtomicU8]>,
    /// Line ends and tabs are replaced so often that they are looked up once.
    ascii: Vec<Option<String>>,
    keeps_printable: bool,
    /// Tabs and line feeds need not become spaces.
    keeps_tabs_and_line_feeds: bool,
}

/// Takes a text piece by piece.
pub(super) trait Rewriter {
    fn keep(&mut self, text: &str);
    fn replace(&mut self, old: &str, new: &str);
}

impl Rewriter for String {
    fn keep(&mut self, text: &str) {
        self.push_str(text);
    }

    fn replace(&mut self, _: &str, new: &str) {
        self.push_str(new);
    }
}

impl Rewriter for Changer<'_> {
    fn keep(&mut self, text: &str) {
        self.push_str(text);
    }

    fn replace(&mut self, old: &str, new: &str) {
        let old_length = old.chars().count();
        for (at, c) in new.chars().enumerate() {
            self.push((c, isize::from(at >= old_length)));
        }
        self.remove(old_length.saturating_sub(new.chars().count()));
    }
}

fn is_one_grapheme(first: char, second: char) -> bool {
    String::from_iter([first, second])
        .graphemes(true)
        .nth(1)
        .is_none()
}

impl Precompiled {
    /// `None` for a table that its crate cannot search without a panic.
    pub fn new(stored: &[u8]) -> Option<Self> {
        Replacements::new(stored)?;
        let table = spm_precompiled::Precompiled::from(stored).ok()?;
        let look_up = |byte: u8| {
            table
                .transform(char::from(byte).encode_utf8(&mut [0; 4]))
                .map(String::from)
        };
        let ascii: Vec<_> = (0..128).map(look_up).collect();
        Some(Self {
            keeps_printable: ascii[0x20..0x7F].iter().all(Option::is_none),
            keeps_tabs_and_line_feeds: false,
            traits: (0..0x10000).map(|_| AtomicU8::new(0)).collect(),
            ascii,
            table,
        })
    }

    /// For a caller to whom all white space is alike. Most texts then need no copy.
    pub fn keep_tabs_and_line_feeds(&mut self) {
        let is_space = |byte: &u8| self.ascii[usize::from(*byte)].as_deref() == Some(" ");
        self.keeps_tabs_and_line_feeds = b"\t\n".iter().all(is_space);
    }

    #[inline(always)]
    fn traits_of(&self, c: char) -> u8 {
        match self.traits.get(c as usize).map(|known| known.load(Relaxed)) {
            Some(0) | None => self.learn(c),
            Some(traits) => traits,
        }
    }

    #[cold]
    fn learn(&self, c: char) -> u8 {
        let mut traits = KNOWN;
        if self.table.transform(c.encode_utf8(&mut [0; 4])).is_some() {
            traits |= REPLACED;
        }
        let Some(known) = self.traits.get(c as usize) else {
            // It has four bytes, so only an ASCII character could share a short grapheme with it.
            return traits | JOINS_PREVIOUS | JOINS_NEXT;
        };
        if is_one_grapheme('a', c) {
            traits |= JOINS_PREVIOUS;
        }
        if is_one_grapheme(c, 'a') || c == '\r' {
            traits |= JOINS_NEXT;
        }
        known.store(traits, Relaxed);
        traits
    }

    /// The grapheme that starts at `at` and its replacement, if it is short and has one.
    #[inline(never)]
    fn short_grapheme<'a>(&'a self, text: &'a str, at: usize) -> Option<(&'a str, &'a str)> {
        let nearby =
            &text[at..text.ceil_char_boundary((at + MOST_GRAPHEME_BYTES + 1).min(text.len()))];
        let grapheme = nearby
            .graphemes(true)
            .next()
            .filter(|grapheme| grapheme.len() <= MOST_GRAPHEME_BYTES)?;
        let replacement = self.table.transform(grapheme)?;
        let starts_here = GraphemeCursor::new(at, text.len(), true).is_boundary(text, 0);
        (starts_here == Ok(true)).then_some((grapheme, replacement))
    }

    #[inline(always)]
    fn replacement_at<'a>(
        &'a self,
        text: &'a str,
        at: usize,
        c: char,
    ) -> Option<(&'a str, &'a str)> {
        let traits = self.traits_of(c);
        let end = at + c.len_utf8();
        if let Some(next) = text[end..].chars().next()
            && (traits & JOINS_NEXT) | (self.traits_of(next) & JOINS_PREVIOUS) != 0
            && c.len_utf8() + next.len_utf8() <= MOST_GRAPHEME_BYTES
            && let Some(found) = self.short_grapheme(text, at)
        {
            return Some(found);
        }
        if traits & REPLACED == 0 {
            return None;
        }
        let replacement = match self.ascii.get(c as usize) {
            Some(known) => known.as_deref(),
            None => self.table.transform(&text[at..end]),
        };
        Some((&text[at..end], replacement?))
    }

    /// A length of `text` within which nothing is replaced. It leaves out the last plain character before any other,
    /// which may join it.
    #[inline(always)]
    fn unchanged_prefix(&self, text: &str) -> usize {
        let printable = match (self.keeps_printable, self.keeps_tabs_and_line_feeds) {
            (false, _) => 0,
            (true, false) => printable_prefix(text.as_bytes()),
            (true, true) => plain_text_prefix(text.as_bytes()),
        };
        let mut last_plain = printable.saturating_sub(1);
        for (at, c) in text[printable..].char_indices() {
            let at = printable + at;
            // Most marks of Asian scripts make a grapheme too long to be looked up.
            let is_short = at == 0 || at + c.len_utf8() - last_plain <= MOST_GRAPHEME_BYTES;
            let harmless = KNOWN | if is_short { 0 } else { JOINS_PREVIOUS };
            // Sooner or later the faster scan takes over again.
            if self.traits_of(c) & !harmless != 0 || at > printable + STRETCH_BYTES {
                return last_plain;
            }
            last_plain = at;
        }
        text.len()
    }

    /// Says whether anything is replaced. If not, `out` is left alone.
    pub(super) fn rewrite(&self, text: &str, out: &mut impl Rewriter) -> bool {
        let mut kept_from = 0;
        let mut at = 0;
        while at < text.len() {
            at += self.unchanged_prefix(&text[at..]);
            let Some(c) = text[at..].chars().next() else {
                break;
            };
            let Some((old, new)) = self.replacement_at(text, at, c) else {
                at += c.len_utf8();
                continue;
            };
            out.keep(&text[kept_from..at]);
            out.replace(old, new);
            at += old.len();
            kept_from = at;
        }
        if kept_from > 0 {
            out.keep(&text[kept_from..]);
        }
        kept_from > 0
    }

    /// Whether the text starts with something that is removed.
    pub fn removes_start(&self, text: &str) -> bool {
        let first = text
            .chars()
            .next()
            .and_then(|c| self.replacement_at(text, 0, c));
        first.is_some_and(|(_, new)| new.is_empty())
    }
}
