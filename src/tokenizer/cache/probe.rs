//! One window's way through the cache: hash and prefetch its spans, copy their ids out, and encode the rest.

use std::ops::Range;

use super::lookup::SpanEncoder;
use super::{
    Ids, LONG_BYTES, LongEntry, SEPARATOR_KEY, SHORT_BYTES, ShortKey, ShortSet, line_of, long_key,
    short_key,
};
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, WINDOW, Window};
use crate::tokenizer::tokens::Tokens;

/// An entry of the cache has no more ids, and a span has a byte at least.
const STAGED_PER_BYTE: usize = 8;
const STAGE: usize = STAGED_PER_BYTE * WINDOW;

const MOST_LONG_SPANS: usize = WINDOW / SHORT_BYTES;

/// A span that has no ids on the stage.
#[derive(Clone, Copy)]
struct Gap {
    span: usize,
    /// The number of ids before it.
    staged: usize,
    ends_text: bool,
}

/// The working arrays of one window.
pub(super) struct Lookups {
    pub spans: Spans,
    keys: [ShortKey; WINDOW],
    lines: [u32; WINDOW],
    /// Ids on their way out. Whole entries are stored here, and only the real ids are kept.
    stage: [u32; STAGE + 8],
    gaps: Vec<Gap>,
    /// The bytes of each span that the cache lacks, and where its ids end once they are known.
    missed: Vec<Range<usize>>,
    missed_ends: Vec<usize>,
}

impl Lookups {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            spans: Spans::new(),
            keys: [[0; 2]; _],
            lines: [0; _],
            stage: [0; _],
            gaps: Vec::new(),
            missed: Vec::new(),
            missed_ends: Vec::new(),
        })
    }

    #[inline(always)]
    fn range(&self, span: usize) -> Range<usize> {
        usize::from(self.spans.starts[span])..usize::from(self.spans.ends[span])
    }

    /// By the time a span is probed, its cache line has arrived.
    #[inline(always)]
    pub fn hash(&mut self, cpu: impl Cpu, window: &Window, count: usize, short: &[ShortSet]) {
        for span in 0..count.min(WINDOW) {
            let range = self.range(span);
            let key = short_key(window, range.start, range.end.wrapping_sub(range.start));
            let line = line_of(key, short.len());
            cpu.prefetch(&short[line]);
            (self.keys[span], self.lines[span]) = (key, line as u32);
        }
    }

    #[inline(always)]
    pub fn prefetch_long(&self, cpu: impl Cpu, window: &Window, count: usize, long: &[LongEntry]) {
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

pub(super) struct Probe<'a, C, E> {
    pub cpu: C,
    pub encoder: &'a mut E,
    pub short: &'a mut [ShortSet],
    pub long: &'a mut [LongEntry],
    pub pieces: &'a mut Tokens,
    /// For joined texts, where each one's ids end.
    pub text_ends: Option<&'a mut Vec<usize>>,
}

impl<C: Cpu, E: SpanEncoder> Probe<'_, C, E> {
    #[inline(always)]
    pub fn ids(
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
            staged = self.look_further(lookups, span, staged, window, text);
            span += 1;
        }
        let copied = match lookups.gaps.is_empty() {
            true => 0,
            false => self.fill_gaps(lookups, window, text, out),
        };
        out.extend_from_slice(&lookups.stage[copied..staged]);
    }

    /// Handles a span that is not first in its line, and returns the new number of staged ids.
    #[inline(never)]
    fn look_further(
        &mut self,
        lookups: &mut Lookups,
        span: usize,
        staged: usize,
        window: &Window,
        text: &str,
    ) -> usize {
        let key = lookups.keys[span];
        if let Some(ids) = self.short[lookups.lines[span] as usize].find(key) {
            return stage(&mut lookups.stage, staged, ids);
        }
        let ends_text = key == SEPARATOR_KEY && self.text_ends.is_some();
        let range = lookups.range(span);
        if (SHORT_BYTES + 1..=LONG_BYTES).contains(&range.len()) {
            let key = long_key(window, range.start, range.len());
            let entry = &self.long[line_of(key, self.long.len())];
            if entry.key == key {
                return stage(&mut lookups.stage, staged, entry.ids);
            }
        }
        if !ends_text && !self.encoder.gains_by_batches() {
            self.pieces.ids.clear();
            self.cpu.run(
                #[inline(always)]
                || {
                    self.encoder
                        .encode::<false>(&text[range.clone()], 0, usize::MAX, self.pieces)
                },
            );
            let count = self.pieces.len();
            self.remember(lookups, span, window, 0..count);
            if let Some(ids) = Ids::<STAGED_PER_BYTE>::new(&self.pieces.ids) {
                return stage(&mut lookups.stage, staged, ids);
            }
            if count <= STAGED_PER_BYTE * range.len() {
                lookups.stage[staged..staged + count].copy_from_slice(&self.pieces.ids);
                return staged + count;
            }
        }
        if !ends_text {
            lookups.missed.push(range);
        }
        lookups.gaps.push(Gap {
            span,
            staged,
            ends_text,
        });
        staged
    }

    /// Stores some of the pieces as a span's ids, if they fit an entry.
    #[inline(always)]
    fn remember(&mut self, lookups: &Lookups, span: usize, window: &Window, pieces: Range<usize>) {
        let ids = &self.pieces.ids[pieces];
        let range = lookups.range(span);
        if range.len() <= SHORT_BYTES {
            if let Some(ids) = Ids::new(ids) {
                self.short[lookups.lines[span] as usize].insert(lookups.keys[span], ids);
            }
        } else if let Some(ids) = Ids::new(ids).filter(|_| range.len() <= LONG_BYTES) {
            let key = long_key(window, range.start, range.len());
            self.long[line_of(key, self.long.len())] = LongEntry { key, ids };
        }
    }

    /// Encodes all the window's misses together, and writes out the ids up to the last of them. Gives the number
    /// of staged ids among those.
    #[inline(never)]
    fn fill_gaps(
        &mut self,
        lookups: &mut Lookups,
        window: &Window,
        text: &str,
        out: &mut Vec<u32>,
    ) -> usize {
        self.pieces.ids.clear();
        lookups.missed_ends.clear();
        self.cpu.run(
            #[inline(always)]
            || {
                let spans = lookups.missed.iter().map(|range| &text[range.clone()]);
                self.encoder
                    .encode_all(self.cpu, spans, self.pieces, &mut lookups.missed_ends)
            },
        );
        let mut copied = 0;
        let mut missed = 0;
        let mut first_piece = 0;
        for gap in &lookups.gaps {
            if let Some(ends) = self.text_ends.as_mut().filter(|_| gap.ends_text) {
                ends.push(out.len() + gap.staged - copied);
                continue;
            }
            let pieces = first_piece..lookups.missed_ends[missed];
            out.extend_from_slice(&lookups.stage[copied..gap.staged]);
            out.extend_from_slice(&self.pieces.ids[pieces.clone()]);
            first_piece = pieces.end;
            self.remember(lookups, gap.span, window, pieces);
            copied = gap.staged;
            missed += 1;
        }
        lookups.gaps.clear();
        lookups.missed.clear();
        copied
    }

    /// The cache holds no offsets, but a plain word of one token needs none: it is its span.
    #[inline(always)]
    pub fn tokens_with_spans(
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
    pub fn encode_long<const SPANS: bool>(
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
