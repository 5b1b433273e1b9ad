//! Any sequence of pre-tokenizers, run plainly. Each step divides or rewrites the parts that the one before has left.

use std::ops::Range;

use serde::Deserialize;

use super::byte_level::WordPattern;
use super::metaspace::Prepend;
use crate::tokenizer::needle::{Needle, Overrun};
use crate::tokenizer::normalize::aligned::Aligned;
use crate::tokenizer::normalize::bert::Source;

/// What becomes of a match.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub(in crate::tokenizer) enum Behavior {
    Removed,
    #[default]
    Isolated,
    MergedWithPrevious,
    MergedWithNext,
    Contiguous,
}

pub(in crate::tokenizer) struct Splitter {
    pub needle: Needle,
    pub behavior: Behavior,
    /// The text between the matches takes their place.
    pub invert: bool,
}

pub(in crate::tokenizer) enum Step {
    Split(Splitter),
    /// The same as the splitter, but faster.
    Words(WordPattern, Splitter),
    /// Parts of this many characters.
    Fixed(usize),
    /// Turns spaces into the marker, and puts one at the start.
    Mark {
        marker: char,
        prepend: Prepend,
    },
    /// Spells each byte with a character of this alphabet.
    Spell(Box<[char; 256]>),
}

/// Text on its way to being words.
#[derive(Clone, Copy)]
pub(in crate::tokenizer) struct Part<'a> {
    pub text: &'a str,
    /// If offsets are wanted, the text that holds it, and the byte at which it starts there.
    origin: Option<(&'a Aligned, usize)>,
}

impl<'a> Part<'a> {
    pub fn without_offsets(text: &'a str) -> Self {
        Self { text, origin: None }
    }

    pub fn of(aligned: &'a Aligned) -> Self {
        Self {
            text: &aligned.text,
            origin: Some((aligned, 0)),
        }
    }

    #[inline]
    pub fn slice(self, bytes: Range<usize>) -> Self {
        Self {
            origin: self
                .origin
                .map(|(aligned, start)| (aligned, start + bytes.start)),
            text: &self.text[bytes],
        }
    }

    pub fn has_offsets(self) -> bool {
        self.origin.is_some()
    }

    /// Where some of its bytes came from, if offsets are wanted.
    #[inline]
    pub fn source(self, bytes: Range<usize>) -> Option<Source> {
        let (aligned, start) = self.origin?;
        Some(aligned.source(start + bytes.start..start + bytes.end))
    }

    /// Writes `characters` to `room`. Each comes with the byte of this part that it stands for.
    #[inline]
    fn rewritten<'r>(
        self,
        characters: impl Iterator<Item = (usize, char)>,
        room: &'r mut Aligned,
    ) -> Part<'r> {
        room.clear();
        for (at, c) in characters {
            match self.source(at..at + 1) {
                Some(source) => room.push(c, source),
                None => room.text.push(c),
            }
        }
        match self.origin {
            Some(_) => Part::of(room),
            None => Part::without_offsets(&room.text),
        }
    }
}

impl Splitter {
    /// Calls `emit` with the bytes of each part, until it returns false.
    #[inline]
    fn split(
        &self,
        text: &str,
        overrun: &Overrun,
        mut emit: impl FnMut(Range<usize>) -> bool,
    ) -> bool {
        // A part stays open while the next stretch may join it.
        let mut open = 0..0;
        let mut was_match = false;
        let mut take = |end: usize, is_found: bool| {
            let is_match = is_found != self.invert;
            let joins = match self.behavior {
                Behavior::Removed | Behavior::Isolated => false,
                Behavior::MergedWithPrevious => is_match && !was_match,
                Behavior::MergedWithNext => was_match && !is_match,
                Behavior::Contiguous => is_match == was_match,
            };
            was_match = is_match;
            let closed = if joins {
                open.start..open.start
            } else {
                open.clone()
            };
            let is_removed = is_match && self.behavior == Behavior::Removed;
            open = if is_removed {
                end..end
            } else {
                closed.end..end
            };
            closed.is_empty() || emit(closed)
        };
        let mut taken = 0;
        for found in self.needle.matches(text, overrun) {
            if !((found.start == taken || take(found.start, false)) && take(found.end, true)) {
                return false;
            }
            taken = found.end;
        }
        (taken == text.len() || take(text.len(), false)) && (open.is_empty() || emit(open))
    }
}

/// One thread's buffers.
#[derive(Default)]
pub(in crate::tokenizer) struct StepBuffers {
    /// One for each step.
    pub rooms: Vec<Aligned>,
    /// The span in hand, if its offsets are wanted.
    pub span: Aligned,
    pub overrun: Overrun,
}

/// Takes parts through the steps.
pub(in crate::tokenizer) struct Walk<'a, E> {
    pub overrun: &'a Overrun,
    /// Offsets count from the start of the caller's text, so a part can tell that it begins it.
    pub knows_start: bool,
    /// It gets each word, and returns false once it has had enough.
    pub emit: E,
}

impl<E: FnMut(Part) -> bool> Walk<'_, E> {
    /// `part` is not empty, and each step has one of the `rooms`. Gives false if `emit` did.
    pub fn through(&mut self, steps: &[Step], rooms: &mut [Aligned], part: Part) -> bool {
        let ([step, later @ ..], [room, rooms @ ..]) = (steps, rooms) else {
            return (self.emit)(part);
        };
        let overrun = self.overrun;
        let begins_text =
            self.knows_start && part.source(0..1).is_some_and(|[start, _]| start == 0);
        let mut pass_on = |part: Part| self.through(later, rooms, part);
        match step {
            Step::Split(splitter) => {
                splitter.split(part.text, overrun, |bytes| pass_on(part.slice(bytes)))
            }
            Step::Words(pattern, _) => by_lengths(part, |rest| pattern.first_word(rest), pass_on),
            Step::Fixed(characters) => {
                let length = |rest: &str| rest.chars().take(*characters).map(char::len_utf8).sum();
                by_lengths(part, length, pass_on)
            }
            &Step::Mark { marker, prepend } => {
                let is_due =
                    prepend == Prepend::Always || (prepend == Prepend::First && begins_text);
                let added =
                    (is_due && !part.text.starts_with([' ', marker])).then_some((0, marker));
                let marked = part
                    .text
                    .char_indices()
                    .map(|(at, c)| (at, if c == ' ' { marker } else { c }));
                pass_on(part.rewritten(added.into_iter().chain(marked), room))
            }
            Step::Spell(alphabet) => {
                let spelled = part.text.bytes().map(|byte| alphabet[usize::from(byte)]);
                pass_on(part.rewritten(spelled.enumerate(), room))
            }
        }
    }
}

/// Divides a part, where `first_length` tells the length of what comes first in a text.
#[inline]
fn by_lengths(
    part: Part,
    first_length: impl Fn(&str) -> usize,
    mut emit: impl FnMut(Part) -> bool,
) -> bool {
    let mut start = 0;
    while start < part.text.len() {
        let end = start + first_length(&part.text[start..]);
        if !emit(part.slice(start..end)) {
            return false;
        }
        start = end;
    }
    true
}
