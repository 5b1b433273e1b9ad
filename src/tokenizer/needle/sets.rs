//! Sets of characters.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

pub(in crate::tokenizer) fn of(members: impl IntoIterator<Item = char>) -> ClassUnicode {
    ClassUnicode::new(members.into_iter().map(|c| ClassUnicodeRange::new(c, c)))
}

pub(in crate::tokenizer) fn between(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

pub(super) fn all() -> ClassUnicode {
    between('\0', char::MAX)
}

/// A class of several characters that we have written ourselves, such as `\p{L}`. `regex-syntax` has the Unicode version of
/// the reference's regex engine.
pub(in crate::tokenizer) fn parse(class: &str) -> ClassUnicode {
    match regex_syntax::parse(class).map(|hir| hir.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(set))) => set,
        _ => unreachable!("{class} is a class"),
    }
}

pub(super) fn union(one: &ClassUnicode, other: &ClassUnicode) -> ClassUnicode {
    let mut both = one.clone();
    both.union(other);
    both
}

pub(in crate::tokenizer) fn contains(set: &ClassUnicode, c: char) -> bool {
    let ranges = set.ranges();
    let candidate = ranges.get(ranges.partition_point(|range| range.end() < c));
    candidate.is_some_and(|range| range.start() <= c)
}

/// Finds the members of a set in a text.
pub(super) struct Scanner {
    members: ClassUnicode,
    /// Whether a member may start with each byte.
    first_bytes: [bool; 256],
}

impl Scanner {
    pub fn new(members: ClassUnicode) -> Self {
        let first_byte = |c: char| c.encode_utf8(&mut [0; 4]).as_bytes()[0];
        let mut first_bytes = [false; 256];
        for range in members.iter() {
            for byte in first_byte(range.start())..=first_byte(range.end()) {
                first_bytes[usize::from(byte)] = !(0x80..0xC0).contains(&byte);
            }
        }
        Self {
            members,
            first_bytes,
        }
    }

    #[inline(always)]
    pub fn contains(&self, c: char) -> bool {
        match c.is_ascii() {
            true => self.first_bytes[c as usize],
            false => contains(&self.members, c),
        }
    }

    #[inline]
    pub fn find(&self, text: &str) -> Option<usize> {
        let may_start = |byte: &u8| self.first_bytes[usize::from(*byte)];
        let mut at = 0;
        loop {
            at += text.as_bytes()[at..].iter().position(may_start)?;
            if text[at..].starts_with(|c| self.contains(c)) {
                return Some(at);
            }
            at += 1;
        }
    }
}
