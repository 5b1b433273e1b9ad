//! BERT's spans, which lie between ASCII white space and ASCII punctuation.

use super::simd::{Cpu, Masks, is_space};
use super::spans::{Classes, Spans, Window};

fn is_boundary(byte: u8) -> bool {
    is_space(byte) | byte.is_ascii_punctuation()
}

/// Finds the spans of the first `length` bytes, and gives their number.
#[inline(always)]
pub(in crate::tokenizer) fn find_spans(
    cpu: impl Cpu,
    window: &Window,
    length: usize,
    spans: &mut Spans,
) -> usize {
    spans.separate::<false>(
        cpu,
        window,
        length,
        #[inline(always)]
        |block, _| {
            let Masks { space, punctuation } = cpu.classify(block);
            Classes {
                space,
                punctuation,
                seams: 0,
            }
        },
    )
}

/// The length of the first span, for one that fills a window.
pub(in crate::tokenizer) fn first_span(text: &str) -> usize {
    text.bytes().position(is_boundary).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tokenizer::pretokenize::simd::{Native, Portable};
    use crate::tokenizer::pretokenize::spans::WINDOW;

    fn naive(bytes: &[u8]) -> Vec<(u16, u16)> {
        let mut spans: Vec<(u16, u16)> = Vec::new();
        for (at, &byte) in bytes
            .iter()
            .enumerate()
            .filter(|(_, byte)| !is_space(**byte))
        {
            match spans.last_mut() {
                Some(last) if !is_boundary(byte) && !is_boundary(bytes[at - 1]) => last.1 += 1,
                _ => spans.push((at as u16, at as u16 + 1)),
            }
        }
        spans
    }

    fn agrees_with_naive(cpu: impl Cpu) {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 1..=WINDOW {
            for alphabet in [
                &b"a ."[..],
                b"aaaaaaaaaaaaaaaaaaaa\xC3\x0B\n",
                b".",
                b"a",
                b" ",
            ] {
                let window: Window =
                    std::array::from_fn(|_| alphabet[random.usize(..alphabet.len())]);
                let mut spans = bytemuck::Zeroable::zeroed();
                let count = cpu.run(|| find_spans(cpu, &window, length, &mut spans));
                let found: Vec<_> = spans
                    .starts
                    .into_iter()
                    .zip(spans.ends)
                    .take(count)
                    .collect();
                assert_eq!(found, naive(&window[..length]), "length {length}");
            }
        }
    }

    #[test]
    fn each_scanner_agrees_with_a_naive_one_at_every_boundary() {
        agrees_with_naive(Portable);
        if let Some(native) = Native::detect() {
            agrees_with_naive(native);
        }
    }
}
