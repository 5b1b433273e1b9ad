//! The hot loop, which takes a text through the cache one window at a time.

use super::counts::Fate;
use super::entry::Packed;
use super::keys::{KEY_BYTES, SEPARATOR_KEY, key_of};
use super::lines::{Growth, Lines};
use super::misses::{Missed, Resolver};
use super::probe::Probe;
use crate::error::Result;
use crate::tokenizer::joined::{Joined, JoinedTokens};
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, WINDOW, Window};
use crate::tokenizer::tokens::Tokens;

/// A generous guess, which sizes the last window of a text that will be truncated.
const BYTES_PER_TOKEN: usize = 5;
/// The shelf may take a quarter as much memory as the table.
const SHELF_BYTES_PER_LINE: usize = 16;

/// A span that the cache lacks.
#[derive(Clone, Copy)]
pub(in crate::tokenizer) struct Span<'a> {
    pub text: &'a str,
    /// It starts at a seam within a word.
    pub continues: bool,
}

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
    /// Offsets count from the start of their span, and the words need no numbers. A span that continues a word gets
    /// no tokens if they depend on what comes before it.
    fn encode_all<'a, const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        spans: impl Iterator<Item = Span<'a>> + Clone,
        out: &mut Tokens,
        ends: &mut Vec<usize>,
    );

    /// Appends the ids of a span that got none from `encode_all`. `lead` is the part of its word before it. If `lead`
    /// continues too, it follows the span of the last call, of which the encoder remembers what it needs. A family
    /// without seams is never asked.
    fn encode_after(&mut self, _lead: Span, _span: &str, _out: &mut Tokens) {}
}

/// One thread's cache, and the buffers of the loop.
pub(in crate::tokenizer) struct SpanCache {
    lines: Lines,
    probe: Box<Probe>,
    resolver: Resolver,
    /// Holds the end of a text, where loads would run past it.
    tail: Box<Window>,
}

impl SpanCache {
    pub fn new(growth: Growth) -> Result<Self> {
        Ok(Self {
            lines: Lines::new(growth)?,
            probe: bytemuck::zeroed_box(),
            resolver: Resolver::new(growth.most_lines * SHELF_BYTES_PER_LINE),
            tail: Box::new([0; _]),
        })
    }

    pub fn publish_counts(&mut self) {
        self.resolver.counts.publish();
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
        if span.len() > KEY_BYTES {
            return encode(stop, out);
        }
        let key = key_of(span);
        let start = out.len();
        if let Some(tokens) = self.lines.line_of(key).find(key) {
            out.extend_from_slice(&tokens.ids());
            return out.truncate(start + tokens.count());
        }
        encode(usize::MAX, out);
        if let Some(tokens) =
            Packed::of_first(&out[start..], out.len() - start).filter(|_| key != SEPARATOR_KEY)
        {
            self.lines.insert(key, tokens);
            self.lines.grow_if_crowded();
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
        self.probe.spans.has_separators = true;
        self.encode::<SPANS>(cpu, encoder, &texts.text, 0, usize::MAX, &mut out.tokens);
        self.probe.spans.has_separators = false;
        self.lines.line_of(SEPARATOR_KEY).remove(SEPARATOR_KEY);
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
            lines,
            probe,
            resolver,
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
            let mut count = cpu.run(
                #[inline(always)]
                || encoder.find_spans(cpu, window, rest, length, &mut probe.spans),
            );
            let mut consumed = length;
            if length < rest.len() && count > 0 && probe.spans.range(count - 1).end == length {
                // The last span may go on, so the next window starts with it.
                count -= 1;
                consumed = probe.spans.range(count).start;
            }
            if consumed == 0 {
                consumed = encoder.first_span(rest);
                encode_huge::<SPANS>(cpu, encoder, &rest[..consumed], base + at, stop, out);
            } else {
                lines.grow_if_crowded();
                let base = (base + at) as u32;
                let first_token = out.len();
                cpu.run(
                    #[inline(always)]
                    || {
                        probe
                            .keys
                            .fill(cpu, probe.spans.identities(window), &probe.spans, count)
                    },
                );
                let probed = cpu.run(
                    #[inline(always)]
                    || probe.look_up::<SPANS>(cpu, lines.all(), &resolver.shelf, count, base),
                );
                let misses = &probe.misses[..probed.misses];
                resolver.counts[Fate::Hit] += (count - misses.len()) as u64;
                if !misses.is_empty() {
                    let missed = Missed {
                        probe,
                        misses,
                        identities: probe.spans.identities(window),
                        text: rest,
                        base,
                    };
                    resolver.resolve::<SPANS>(cpu, encoder, lines, missed, out);
                }
                let copied = misses.last().map_or(0, |miss| miss.staged.into());
                probe.stage.append_to::<SPANS>(copied..probed.staged, out);
                if SPANS {
                    out.number_words_from(first_token);
                }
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
