//! Where lines end.
//!
//! Python's `csv` module on Windows ends lines with CR CR LF, so that is one line end too.

use bytes::Bytes;

use crate::error::Error;
use crate::source::bytes::ByteStream;
use crate::source::options::LineEnds;

impl LineEnds {
    /// The bytes at which a line stops.
    pub(in crate::source) fn stops(self) -> [u8; 2] {
        match self {
            Self::Any => *b"\n\r",
            Self::Lf => *b"\n\n",
            Self::Cr => *b"\r\r",
        }
    }

    pub(in crate::source) fn find(self, text: &[u8]) -> Option<usize> {
        let [one, other] = self.stops();
        memchr::memchr2(one, other, text)
    }

    /// The length of the line end whose stop is the first byte of `text`.
    pub(in crate::source) fn length_at(self, text: &[u8]) -> usize {
        match (self, text) {
            (Self::Any, [b'\r', b'\r', b'\n', ..]) => 3,
            (Self::Any, [b'\r', b'\n', ..]) => 2,
            _ => text.len().min(1),
        }
    }

    /// Where the second line starts, if the first has an end.
    pub(in crate::source) fn after_first(self, text: &[u8]) -> Option<usize> {
        self.find(text)
            .map(|stop| stop + self.length_at(&text[stop..]))
    }

    /// Where the last line end ends, if there is one.
    pub(in crate::source) fn after_last(self, text: &[u8]) -> Option<usize> {
        let [one, other] = self.stops();
        memchr::memrchr2(one, other, text).map(|stop| stop + 1)
    }

    /// Each line, without its end.
    pub(in crate::source) fn lines(self, mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || {
            let stop = self
                .find(text)
                .or((!text.is_empty()).then_some(text.len()))?;
            let (line, rest) = text.split_at(stop);
            text = &rest[self.length_at(rest)..];
            Some(line.strip_suffix(b"\r").unwrap_or(line))
        })
    }

    /// The number of line ends.
    pub(in crate::source) fn count(self, text: &[u8]) -> usize {
        let plain = memchr::memchr_iter(self.stops()[0], text).count();
        if self != Self::Any {
            return plain;
        }
        let is_alone = |&at: &usize| self.length_at(&text[at..]) == 1;
        plain + memchr::memchr_iter(b'\r', text).filter(is_alone).count()
    }
}

/// How a file ends its lines. Where it has both kinds, one may be text, and only the caller can say.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::source) enum UsualEnd {
    /// With or without CRs before it.
    Lf,
    LoneCr,
}

impl UsualEnd {
    /// That of the first line.
    pub fn of(text: &[u8]) -> Option<Self> {
        let next_line = LineEnds::Any.after_first(text)?;
        Self::at_end_of(&text[..next_line])
    }

    fn at_end_of(line: &[u8]) -> Option<Self> {
        match line.last()? {
            b'\n' => Some(Self::Lf),
            b'\r' => Some(Self::LoneCr),
            _ => None,
        }
    }

    /// Whether a line, given with its end, has the other kind.
    pub fn differs_in(self, line: &[u8]) -> bool {
        Self::at_end_of(line).is_some_and(|own| own != self)
    }

    /// The index of the first line that ends in the other kind.
    pub fn find_other(self, text: &[u8]) -> Option<usize> {
        let is_alone = |&at: &usize| LineEnds::Any.length_at(&text[at..]) == 1;
        let at = match self {
            Self::Lf => memchr::memchr_iter(b'\r', text).find(is_alone)?,
            Self::LoneCr => memchr::memchr(b'\n', text)?,
        };
        Some(LineEnds::Any.count(&text[..=at]) - 1)
    }
}

pub(in crate::source) fn mixed_line_ends() -> Error {
    Error::data(
        "the file has both LF and a lone CR; pass ⟦line_ends=lf⟧ if such a CR is text, ⟦line_ends=cr⟧ if an LF is, \
         or ⟦line_ends=any⟧ if both end a line",
    )
    .unskippable()
}

/// Moves the last CRs of a block on to the next, so that no line end lies in two blocks.
pub(in crate::source) fn with_whole_line_ends(mut blocks: ByteStream) -> ByteStream {
    let mut held = Bytes::new();
    Box::new(std::iter::from_fn(move || {
        let mut block = match blocks.next() {
            Some(Ok(block)) if held.is_empty() => block,
            Some(Ok(block)) => [&held[..], &block].concat().into(),
            None if !held.is_empty() => return Some(Ok(std::mem::take(&mut held))),
            other => return other,
        };
        let undecided = block
            .iter()
            .rev()
            .take(2)
            .take_while(|&&byte| byte == b'\r');
        held = block.split_off(block.len() - undecided.count());
        Some(Ok(block))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_do_not_depend_on_where_blocks_end() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text =
                String::from_iter((0..12).map(|_| ['a', '\r', '\r', '\n'][random.usize(..4)]));
            if text.contains("\r\r\r\n") {
                continue;
            }
            let uniform = text
                .replace("\r\r\n", "|")
                .replace("\r\n", "|")
                .replace(['\r', '\n'], "|");
            let blocks = text.as_bytes().chunks(random.usize(1..5));
            let blocks = Vec::from_iter(blocks.map(|block| Ok(Bytes::copy_from_slice(block))));
            let blocks = with_whole_line_ends(Box::new(blocks.into_iter()));
            let counted: usize = blocks
                .map(|block| LineEnds::Any.count(&block.unwrap()))
                .sum();
            assert_eq!(counted, uniform.matches('|').count(), "{text:?}");
            let expected = uniform.split_terminator('|').map(str::as_bytes);
            assert!(
                LineEnds::Any.lines(text.as_bytes()).eq(expected),
                "{text:?}"
            );
        }
    }
}
