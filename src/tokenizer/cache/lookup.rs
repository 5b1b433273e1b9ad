//! The hot loop, which takes a text through the cache one window at a time.

use super::entry::Packed;
use super::keys::{SEPARATOR_KEY, SHORT_BYTES, line_of, short_key_of};
use super::lines::{Growing, LongLine, ShortLine, USUAL_LINES};
use super::probe::{Lookups, Probe};
use crate::error::Result;
use crate::tokenizer::joined::{Joined, JoinedTokens};
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, WINDOW, Window};
use crate::tokenizer::tokens::Tokens;

/// A generous guess, which sizes the last window of a text that will be truncated.
const BYTES_PER_TOKEN: usize = 5;

/// How a family finds spans, and what it does with one that the cache lacks.
pub(in crate::tokenizer) trait SpanEncoder {
    /// Finds the spans of the first `length` bytes of `text`, which `window` holds, and gives their number.
    /// A span that reaches `length` is taken to go on.
    fn find_spans(
        &self,
        cpu: impl Cpu,
        window: &Window,
        text: &str,
        length: usize,
        spans: &mut Spans,
    ) -> usize;

    /// The length of the first span, for one that fills a window.
    fn first_span(&self, text: &str) -> usize;

    /// Appends the tokens of a span that starts at byte `base` of its text. It may stop once `out` holds `stop`.
    fn encode<const SPANS: bool>(&mut self, span: &str, base: usize, stop: usize, out: &mut Tokens);

    /// Fills `out` with the tokens of several spans of one window, and `ends` with where those of each one end.
    /// Offsets count from the start of their span, and the words need no numbers.
    fn encode_all<'a, const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        spans: impl Iterator<Item = &'a str> + Clone,
        out: &mut Tokens,
        ends: &mut Vec<usize>,
    );
}

/// One thread's cache, and the buffers of the loop.
pub(in crate::tokenizer) struct SpanCache {
    short: Growing<ShortLine>,
    long: Growing<LongLine>,
    lookups: Box<Lookups>,
    /// Holds the end of a text, where loads would run past it.
    tail: Box<Window>,
}

impl SpanCache {
    pub fn new(most_lines: usize) -> Result<Self> {
        Ok(Self {
            short: Growing::new(most_lines)?,
            long: Growing::new(most_lines.min(USUAL_LINES))?,
            lookups: Lookups::new(),
            tail: Box::new([0; _]),
        })
    }

    /// Appends the ids of one span. If the cache cannot, `encode` appends them, and may stop at the length that it is
    /// given. That is `stop` only for a span that is too long to be stored.
    #[inline]
    pub fn ids_of_one(
        &mut self,
        span: &str,
        stop: usize,
        out: &mut Vec<u32>,
        encode: impl FnOnce(usize, &mut Vec<u32>),
    ) {
        if span.len() > SHORT_BYTES {
            return encode(stop, out);
        }
        let key = short_key_of(span);
        let short = self.short.table.as_mut_slice();
        let line = &mut short[line_of(key, short.len())];
        let start = out.len();
        if let Some(tokens) = line.find(key) {
            out.extend_from_slice(&tokens.ids());
            return out.truncate(start + tokens.count());
        }
        encode(usize::MAX, out);
        if let Some(tokens) =
            Packed::of_first(&out[start..], out.len() - start).filter(|_| key != SEPARATOR_KEY)
        {
            line.insert(key, tokens);
            self.short.taken += 1;
            self.short.grow_if_crowded();
        }
    }

    /// Appends the tokens of `text`, which holds no added token, until `out` has at least `stop`.
    #[inline(always)]
    pub fn encode<const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        encoder: &mut impl SpanEncoder,
        text: &str,
        base: usize,
        stop: usize,
        out: &mut Tokens,
    ) {
        cpu.run(
            #[inline(always)]
            || self.encode_windows::<SPANS>(cpu, encoder, text, base, stop, out),
        );
    }

    /// Finds the tokens of texts that each fit a window with room to spare.
    #[inline]
    pub fn encode_joined<const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        encoder: &mut impl SpanEncoder,
        texts: &Joined,
        out: &mut JoinedTokens,
    ) {
        self.lookups.spans.has_separators = true;
        self.encode::<SPANS>(cpu, encoder, &texts.text, 0, usize::MAX, &mut out.tokens);
        self.lookups.spans.has_separators = false;
        let short = self.short.table.as_mut_slice();
        short[line_of(SEPARATOR_KEY, short.len())].remove(SEPARATOR_KEY);
        cpu.run(
            #[inline(always)]
            || out.find_ends(cpu),
        );
    }

    #[inline(always)]
    fn encode_windows<const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        encoder: &mut impl SpanEncoder,
        text: &str,
        base: usize,
        stop: usize,
        out: &mut Tokens,
    ) {
        let Self {
            short,
            long,
            lookups,
            tail,
        } = self;
        let mut at = 0;
        while at < text.len() && out.len() < stop {
            let rest = &text[at..];
            let length = rest
                .len()
                .min((stop - out.len()).min(WINDOW) * BYTES_PER_TOKEN + 32)
                .min(WINDOW);
            let window: &Window = match rest.as_bytes().first_chunk() {
                Some(window) => window,
                None => {
                    tail[..length].copy_from_slice(&rest.as_bytes()[..length]);
                    tail
                }
            };
            let mut count = encoder.find_spans(cpu, window, rest, length, &mut lookups.spans);
            let mut consumed = length;
            if length < rest.len() && count > 0 && lookups.spans.range(count - 1).end == length {
                // The last span may go on, so the next window starts with it.
                count -= 1;
                consumed = lookups.spans.range(count).start;
            }
            if consumed == 0 {
                consumed = encoder.first_span(rest);
                encode_huge::<SPANS>(cpu, encoder, &rest[..consumed], base + at, stop, out);
            } else {
                short.grow_if_crowded();
                long.grow_if_crowded();
                lookups.hash(cpu, window, count, short.table.as_slice());
                // Only text with long words, as in most non-Latin scripts, repays a second loop.
                if count * SHORT_BYTES / 2 < consumed {
                    lookups.prefetch_long(cpu, window, count, long.table.as_slice());
                }
                let mut probe = Probe {
                    cpu,
                    encoder,
                    short,
                    long,
                    window,
                    text: rest,
                    base: (base + at) as u32,
                };
                probe.append::<SPANS>(lookups, count, out);
            }
            at += consumed;
        }
    }
}

/// Takes a span that fills a window.
#[inline(never)]
fn encode_huge<const SPANS: bool>(
    cpu: impl Cpu,
    encoder: &mut impl SpanEncoder,
    span: &str,
    base: usize,
    stop: usize,
    out: &mut Tokens,
) {
    cpu.run(
        #[inline(always)]
        || encoder.encode::<SPANS>(span, base, stop, out),
    );
}
