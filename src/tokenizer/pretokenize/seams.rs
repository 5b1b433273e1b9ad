//! Cuts a Unigram model's words at their seams, the places beside punctuation that no piece crosses. So `self.items[i],`
//! is looked up as six short spans, which are far likelier to have been seen.

use super::simd::Cpu;
use super::spans::{Classes, Spans, Window};

/// For each ASCII character, a bit for each one before which a word may be cut.
pub(in crate::tokenizer) struct Seams(Box<[[u64; 2]; 128]>);

impl Seams {
    /// `may_cut` is asked about each pair of ASCII characters.
    pub fn new(may_cut: impl Fn(u8, u8) -> bool) -> Self {
        let mut table = Box::new([[0; 2]; 128]);
        for (left, row) in (0..).zip(table.iter_mut()) {
            for right in (0..128).filter(|&right| may_cut(left, right)) {
                row[usize::from(right / 64)] |= 1 << (right % 64);
            }
        }
        Self(table)
    }

    /// 1 if there is one between these ASCII characters, and else 0.
    #[inline(always)]
    fn between(&self, left: u8, right: u8) -> u64 {
        self.0[usize::from(left % 128)][usize::from(right / 64 % 2)] >> (right % 64) & 1
    }

    /// Finds the spans between the white space and the seams of the first `length` bytes of `text`, which `window`
    /// holds, and gives their number.
    #[inline(always)]
    pub fn find_spans(
        &self,
        cpu: impl Cpu,
        window: &Window,
        text: &str,
        length: usize,
        spans: &mut Spans,
    ) -> usize {
        // A word that may go on stays whole, so that no window starts at a seam.
        let whole_words = match length == text.len() {
            true => length,
            false => window[..length]
                .iter()
                .rposition(u8::is_ascii_whitespace)
                .unwrap_or(0),
        };
        let mut was_mark = 0;
        let mut was_letter = 0;
        spans.separate::<true>(
            cpu,
            window,
            length,
            #[inline(always)]
            |block, base| {
                let marks = cpu.classify(block).punctuation;
                let letters = cpu.within(block, b'a', b'z')
                    | cpu.within(block, b'A', b'Z')
                    | cpu.within(block, b'0', b'9');
                let mut unsure =
                    marks & (letters << 1 | was_letter) | letters & (marks << 1 | was_mark);
                unsure &= !u64::MAX.unbounded_shl(whole_words.saturating_sub(base) as u32);
                was_mark = marks >> 63;
                was_letter = letters >> 63;
                let mut seams = 0;
                while unsure != 0 {
                    let at = unsure.trailing_zeros() as usize;
                    unsure &= unsure - 1;
                    seams |= self.between(window[base + at - 1], window[base + at]) << at;
                }
                Classes {
                    space: cpu.within(block, b' ', b' ') | cpu.within(block, b'\t', b'\r'),
                    punctuation: 0,
                    seams,
                }
            },
        )
    }
}
