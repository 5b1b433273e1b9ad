//! The hot loop, which takes a text through the cache one window at a time.

use super::probe::{Lookups, Probe};
use super::{Cache, Ids, SHORT_BYTES, line_of};
use crate::error::Result;
use crate::tokenizer::joined::{Joined, JoinedIds};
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

    /// Whether a window's misses should wait for [`encode_all`](Self::encode_all).
    fn gains_by_batches(&self) -> bool {
        false
    }

    /// Appends the ids of several spans, and where each one's end.
    #[inline(always)]
    fn encode_all<'a>(
        &mut self,
        _: impl Cpu,
        spans: impl Iterator<Item = &'a str> + Clone,
        out: &mut Tokens,
        ends: &mut Vec<usize>,
    ) {
        self.encode_each(spans, out, ends);
    }

    /// The same, one span after another.
    #[inline(always)]
    fn encode_each<'a>(
        &mut self,
        spans: impl Iterator<Item = &'a str>,
        out: &mut Tokens,
        ends: &mut Vec<usize>,
    ) {
        for span in spans {
            self.encode::<false>(span, 0, usize::MAX, out);
            ends.push(out.len());
        }
    }
}

/// One thread's cache, and the buffers of the loop.
pub(in crate::tokenizer) struct SpanCache {
    cache: Cache,
    full_lines: usize,
    /// The bytes of text left before the cache gets its full size, which a few sentences do not repay.
    until_full: Option<usize>,
    lookups: Box<Lookups>,
    /// Holds the end of a text, where loads would run past it.
    tail: Box<Window>,
    pieces: Tokens,
    /// While joined texts are encoded, where each one's ids end.
    text_ends: Option<Vec<usize>>,
}

impl SpanCache {
    pub fn new(cache_lines: usize) -> Result<Self> {
        Ok(Self {
            cache: Cache::new(cache_lines.min(256))?,
            full_lines: cache_lines,
            until_full: Some(16 << 10),
            lookups: Lookups::new(),
            tail: Box::new([0; _]),
            pieces: Tokens::default(),
            text_ends: None,
        })
    }

    #[cold]
    fn count_towards_full(&mut self, left: usize, bytes: usize) {
        self.until_full = left.checked_sub(bytes);
        // Without the memory for it, the small cache still serves.
        if let Some(Ok(full)) = self
            .until_full
            .is_none()
            .then(|| Cache::new(self.full_lines))
        {
            self.cache = full;
        }
    }

    /// Notes that this many bytes of text are about to be looked up.
    #[inline(always)]
    pub fn prepare_for(&mut self, bytes: usize) {
        if let Some(left) = self.until_full {
            self.count_towards_full(left, bytes);
        }
    }

    /// Appends the ids of one span. `encode` appends them if the cache cannot.
    #[inline]
    pub fn ids_of_one(
        &mut self,
        span: &str,
        out: &mut Vec<u32>,
        encode: impl FnOnce(&mut Vec<u32>),
    ) {
        if span.len() > SHORT_BYTES {
            return encode(out);
        }
        let inverted = span
            .bytes()
            .rev()
            .fold(0, |key, byte| key << 8 | u128::from(!byte));
        let key = [inverted as u64, (inverted >> 64) as u64];
        let short = self.cache.short.as_mut_slice();
        let set = &mut short[line_of(key, short.len())];
        let start = out.len();
        if let Some(ids) = set.find(key) {
            out.extend_from_slice(&ids.lanes());
            return out.truncate(start + ids.count());
        }
        encode(out);
        if let Some(ids) = Ids::new(&out[start..]) {
            set.insert(key, ids);
        }
    }

    /// Appends the tokens of `text`, which holds no added token, until `out` has at least `stop`. With `SPANS`,
    /// a span of printable ASCII that gives one token is taken to be a word, as it is for BERT.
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

    /// Finds the ids of texts that each fit a window with room to spare.
    #[inline]
    pub fn encode_joined(
        &mut self,
        cpu: impl Cpu,
        encoder: &mut impl SpanEncoder,
        texts: &Joined,
        out: &mut JoinedIds,
    ) {
        let mut tokens = Tokens {
            ids: std::mem::take(&mut out.ids),
            ..Tokens::default()
        };
        self.text_ends = Some(std::mem::take(&mut out.ends));
        self.encode::<false>(cpu, encoder, &texts.text, 0, usize::MAX, &mut tokens);
        out.ends = self.text_ends.take().unwrap_or_default();
        out.ids = tokens.ids;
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
        self.prepare_for(text.len());
        let Self {
            cache,
            lookups,
            tail,
            pieces,
            text_ends,
            ..
        } = self;
        lookups.spans.has_separators = text_ends.is_some();
        let mut probe = Probe {
            cpu,
            encoder,
            short: cache.short.as_mut_slice(),
            long: cache.long.as_mut_slice(),
            pieces,
            text_ends: text_ends.as_mut(),
        };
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
            let mut count = probe
                .encoder
                .find_spans(cpu, window, rest, length, &mut lookups.spans);
            let mut consumed = length;
            if length < rest.len()
                && count > 0
                && usize::from(lookups.spans.ends[count - 1]) == length
            {
                // The last span may go on, so the next window starts with it.
                count -= 1;
                consumed = usize::from(lookups.spans.starts[count]);
            }
            if consumed == 0 {
                consumed = probe.encoder.first_span(rest);
                probe.encode_long::<SPANS>(&rest[..consumed], base + at, stop, out);
            } else {
                lookups.hash(cpu, window, count, probe.short);
                // Only text with long words, as in most non-Latin scripts, repays a second loop.
                if count * SHORT_BYTES / 2 < consumed {
                    lookups.prefetch_long(cpu, window, count, probe.long);
                }
                if SPANS {
                    probe.tokens_with_spans(lookups, count, rest, base + at, out);
                } else {
                    probe.ids(lookups, count, window, rest, &mut out.ids);
                }
            }
            at += consumed;
        }
    }
}
