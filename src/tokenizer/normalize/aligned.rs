//! Normalized text that knows where each of its bytes came from, by the reference's rules.

use std::ops::Range;

use super::bert::Source;

/// A character of a step's result, and how it relates to the step's input: 1 if it is inserted, 0 if it
/// replaces one character, and -n if it replaces one and removes the next n.
pub(super) type Change = (char, isize);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// Each character came from one of its own length, which stood this much later. The sum wraps.
    Shifted(u32),
    /// All characters came from these bytes.
    Fixed(Source),
}

/// It lasts until the next one starts.
#[derive(Clone, Copy)]
struct AlignedRun {
    start: u32,
    origin: Origin,
}

#[derive(Default)]
pub(in crate::tokenizer) struct Aligned {
    pub text: String,
    runs: Vec<AlignedRun>,
}

impl Aligned {
    /// Starts with a text that stands at byte `base` of the caller's.
    pub fn reset(&mut self, text: &str, base: usize) {
        self.clear();
        self.start_run(Origin::Shifted(base as u32));
        self.text.push_str(text);
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.runs.clear();
    }

    #[inline]
    fn start_run(&mut self, origin: Origin) {
        if self.runs.last().is_none_or(|last| last.origin != origin) {
            let start = self.text.len() as u32;
            self.runs.push(AlignedRun { start, origin });
        }
    }

    #[inline]
    fn run_of(&self, byte: usize) -> usize {
        self.runs.partition_point(|run| run.start as usize <= byte) - 1
    }

    /// Where some bytes, at least one, came from.
    #[inline]
    pub fn source(&self, bytes: Range<usize>) -> Source {
        let start = match self.runs[self.run_of(bytes.start)].origin {
            Origin::Shifted(by) => {
                by.wrapping_add(self.text.floor_char_boundary(bytes.start) as u32)
            }
            Origin::Fixed([start, _]) => start,
        };
        let end = match self.runs[self.run_of(bytes.end - 1)].origin {
            Origin::Shifted(by) => by.wrapping_add(self.text.ceil_char_boundary(bytes.end) as u32),
            Origin::Fixed([_, end]) => end,
        };
        [start, end]
    }

    #[inline]
    pub fn push(&mut self, c: char, source: Source) {
        let [start, end] = source;
        self.start_run(match start + c.len_utf8() as u32 == end {
            true => Origin::Shifted(start.wrapping_sub(self.text.len() as u32)),
            false => Origin::Fixed(source),
        });
        self.text.push(c);
    }

    pub fn push_str(&mut self, text: &str, source: Source) {
        text.chars().for_each(|c| self.push(c, source));
    }

    pub fn copy_from(&mut self, other: &Self, bytes: Range<usize>) {
        if bytes.is_empty() {
            return;
        }
        let moved_by = (self.text.len() as u32).wrapping_sub(bytes.start as u32);
        let mut at = bytes.start;
        for index in other.run_of(bytes.start)..=other.run_of(bytes.end - 1) {
            self.start_run(match other.runs[index].origin {
                Origin::Shifted(by) => Origin::Shifted(by.wrapping_sub(moved_by)),
                fixed => fixed,
            });
            let next = other.runs.get(index + 1);
            let end = next.map_or(bytes.end, |next| bytes.end.min(next.start as usize));
            self.text.push_str(&other.text[at..end]);
            at = end;
        }
    }
}

/// Writes a step's result from its changes.
pub(super) struct Changer<'a> {
    input: &'a Aligned,
    /// The input before this byte has been used up.
    at: usize,
    out: &'a mut Aligned,
    /// It waits, since a removal that follows is charged to it.
    last: Option<Change>,
}

impl<'a> Changer<'a> {
    pub fn new(input: &'a Aligned, out: &'a mut Aligned) -> Self {
        Self {
            input,
            at: 0,
            out,
            last: None,
        }
    }

    pub fn push(&mut self, change: Change) {
        self.flush();
        self.last = Some(change);
    }

    /// Each character of `text` replaces one.
    pub fn push_str(&mut self, mut text: &str) {
        let Some((last, _)) = text.char_indices().next_back() else {
            return;
        };
        self.flush();
        if self.input.text[self.at..].starts_with(text) {
            self.out.copy_from(self.input, self.at..self.at + last);
            self.at += last;
            text = &text[last..];
        }
        text.chars().for_each(|c| self.push((c, 0)));
    }

    /// A removal at the very start is lost, and shifts all later offsets, as in the reference.
    pub fn remove(&mut self, characters: usize) {
        if let Some((_, change)) = &mut self.last {
            *change -= characters as isize;
        }
    }

    pub fn flush(&mut self) {
        let Some((c, change)) = self.last.take() else {
            return;
        };
        let text = &self.input.text;
        let origin = if change > 0 {
            self.at.saturating_sub(1)
        } else {
            self.at.min(text.len() - 1)
        };
        self.out.push(c, self.input.source(origin..origin + 1));
        if change <= 0 {
            let mut rest = text[self.at..].chars();
            rest.nth(change.unsigned_abs());
            self.at = text.len() - rest.as_str().len();
        }
    }
}
