//! The hot loop: scan a window, hash and prefetch its spans, then copy their ids out of the cache.

use super::{
    Cache, Ids, LONG_BYTES, LongEntry, SHORT_BYTES, ShortKey, ShortSet, line_of, long_key,
    short_key,
};
use crate::error::Result;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, WINDOW, Window};
use crate::tokenizer::tokens::Tokens;

/// A generous guess, which sizes the last window of a text that will be truncated.
const BYTES_PER_TOKEN: usize = 5;
/// A span yields at most eight ids from the cache.
const STAGE: usize = 8 * WINDOW;

const MOST_LONG_SPANS: usize = WINDOW / SHORT_BYTES;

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
}

/// The working arrays of one window.
struct Lookups {
    spans: Spans,
    keys: [ShortKey; WINDOW],
    lines: [u32; WINDOW],
    /// Ids on their way out. Whole entries are stored here, and only the real ids are kept.
    stage: [u32; STAGE + 8],
}

impl SpanCache {
    pub fn new(cache_lines: usize) -> Result<Self> {
        Ok(Self {
            cache: Cache::new(cache_lines.min(256))?,
            full_lines: cache_lines,
            until_full: Some(16 << 10),
            lookups: Box::new(Lookups {
                spans: Spans::new(),
                keys: [[0; 2]; _],
                lines: [0; _],
                stage: [0; _],
            }),
            tail: Box::new([0; _]),
            pieces: Tokens::default(),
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
    pub fn expect(&mut self, bytes: usize) {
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
        self.expect(text.len());
        let Self {
            cache,
            lookups,
            tail,
            pieces,
            ..
        } = self;
        let mut probe = Probe {
            cpu,
            encoder,
            short: cache.short.as_mut_slice(),
            long: cache.long.as_mut_slice(),
            pieces,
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

impl Lookups {
    #[inline(always)]
    fn range(&self, span: usize) -> std::ops::Range<usize> {
        usize::from(self.spans.starts[span])..usize::from(self.spans.ends[span])
    }

    /// By the time a span is probed, its cache line has arrived.
    #[inline(always)]
    fn hash(&mut self, cpu: impl Cpu, window: &Window, count: usize, short: &[ShortSet]) {
        for span in 0..count.min(WINDOW) {
            let range = self.range(span);
            let key = short_key(window, range.start, range.end.wrapping_sub(range.start));
            let line = line_of(key, short.len());
            cpu.prefetch(&short[line]);
            (self.keys[span], self.lines[span]) = (key, line as u32);
        }
    }

    #[inline(always)]
    fn prefetch_long(&self, cpu: impl Cpu, window: &Window, count: usize, long: &[LongEntry]) {
        let mut long_spans = [0u16; MOST_LONG_SPANS];
        let mut found = 0;
        for span in 0..count.min(WINDOW) {
            long_spans[found % MOST_LONG_SPANS] = span as u16;
            found += usize::from(self.range(span).len() > SHORT_BYTES);
        }
        for range in long_spans
            .iter()
            .take(found)
            .map(|&span| self.range(span.into()))
        {
            cpu.prefetch(&long[line_of(long_key(window, range.start, range.len()), long.len())]);
        }
    }
}

struct Probe<'a, C, E> {
    cpu: C,
    encoder: &'a mut E,
    short: &'a mut [ShortSet],
    long: &'a mut [LongEntry],
    pieces: &'a mut Tokens,
}

impl<C: Cpu, E: SpanEncoder> Probe<'_, C, E> {
    #[inline(always)]
    fn ids(
        &mut self,
        lookups: &mut Lookups,
        count: usize,
        window: &Window,
        text: &str,
        out: &mut Vec<u32>,
    ) {
        let count = count.min(WINDOW);
        let mut span = 0;
        let mut staged = 0;
        loop {
            let short = &*self.short;
            while span < count {
                let entry = &short[lookups.lines[span] as usize].0[0];
                let key = lookups.keys[span];
                if (entry.key[0] ^ key[0]) | (entry.key[1] ^ key[1]) != 0 {
                    break;
                }
                staged = stage(&mut lookups.stage, staged, entry.ids);
                span += 1;
            }
            if span >= count {
                break;
            }
            staged = self.miss(lookups, span, staged, window, text, out);
            span += 1;
        }
        out.extend_from_slice(&lookups.stage[..staged]);
    }

    /// Handles a span that is not first in its line, and returns the new number of staged ids.
    #[inline(never)]
    fn miss(
        &mut self,
        lookups: &mut Lookups,
        span: usize,
        staged: usize,
        window: &Window,
        text: &str,
        out: &mut Vec<u32>,
    ) -> usize {
        let range = lookups.range(span);
        let key = lookups.keys[span];
        let line = lookups.lines[span] as usize;
        if let Some(ids) = self.short[line].find(key) {
            return stage(&mut lookups.stage, staged, ids);
        }
        let long_key = long_key(window, range.start, range.len());
        let long_line = (SHORT_BYTES + 1..=LONG_BYTES)
            .contains(&range.len())
            .then(|| line_of(long_key, self.long.len()));
        if let Some(entry) = long_line
            .map(|line| &self.long[line])
            .filter(|entry| entry.key == long_key)
        {
            return stage(&mut lookups.stage, staged, entry.ids);
        }
        self.pieces.ids.clear();
        self.cpu.run(
            #[inline(always)]
            || {
                self.encoder
                    .encode::<false>(&text[range.clone()], 0, usize::MAX, self.pieces)
            },
        );
        if let Some(ids) = Ids::new(&self.pieces.ids).filter(|_| range.len() <= SHORT_BYTES) {
            self.short[line].insert(key, ids);
            return stage(&mut lookups.stage, staged, ids);
        }
        if let Some(ids) = Ids::new(&self.pieces.ids) {
            if let Some(line) = long_line {
                self.long[line] = LongEntry { key: long_key, ids };
            }
            return stage(&mut lookups.stage, staged, ids);
        }
        out.extend_from_slice(&lookups.stage[..staged]);
        out.extend_from_slice(&self.pieces.ids);
        0
    }

    /// The cache holds no offsets, but a plain word of one token needs none: it is its span.
    #[inline(always)]
    fn tokens_with_spans(
        &mut self,
        lookups: &Lookups,
        count: usize,
        text: &str,
        base: usize,
        out: &mut Tokens,
    ) {
        for span in 0..count.min(WINDOW) {
            let range = lookups.range(span);
            let key = lookups.keys[span];
            let line = lookups.lines[span] as usize;
            let cached = self.short[line].find(key);
            if let Some(ids) = cached.filter(|ids| ids.count() == 1 && is_printable_ascii(key)) {
                out.push_word::<true>(
                    ids.lanes()[0],
                    [(base + range.start) as u32, (base + range.end) as u32],
                );
                continue;
            }
            let before = out.len();
            self.encode_long::<true>(&text[range.clone()], base + range.start, usize::MAX, out);
            if let Some(ids) = Ids::new(&out.ids[before..])
                .filter(|_| cached.is_none() && range.len() <= SHORT_BYTES)
            {
                self.short[line].insert(key, ids);
            }
        }
    }

    #[inline(never)]
    fn encode_long<const SPANS: bool>(
        &mut self,
        span: &str,
        base: usize,
        stop: usize,
        out: &mut Tokens,
    ) {
        self.cpu.run(
            #[inline(always)]
            || self.encoder.encode::<SPANS>(span, base, stop, out),
        );
    }
}

#[inline(always)]
fn stage<const N: usize>(stage: &mut [u32; STAGE + 8], staged: usize, ids: Ids<N>) -> usize {
    stage[staged % STAGE..][..N].copy_from_slice(&ids.lanes());
    staged + ids.count()
}

/// Whether each byte of a key's span is from 0x20 to 0x7E: inverted, from 0x81 to 0xDF.
#[inline(always)]
fn is_printable_ascii(key: ShortKey) -> bool {
    const HIGH: u64 = 0x8080_8080_8080_8080;
    let stray = |word: u64| {
        let low_bits_set = (word & !HIGH) + !HIGH;
        (word ^ low_bits_set) | (word & word << 1 & word << 2)
    };
    // 0x7F inverted is 0x80, so a set top bit must come with low bits, and low bits with a top bit.
    (stray(key[0]) | stray(key[1])) & HIGH == 0
}
