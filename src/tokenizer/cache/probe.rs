//! One window's way through the cache: hash and prefetch its spans, copy their tokens out, and encode the rest.

use std::ops::Range;

use bytemuck::Zeroable;

use super::entry::Packed;
use super::keys::{
    LONG_BYTES, SEPARATOR_KEY, SHORT_BYTES, ShortKey, line_of, long_key, referral_key, short_key,
};
use super::lines::{Growing, LongLine, ShortLine};
use super::lookup::SpanEncoder;
use super::stage::{MOST_TOKENS_A_BYTE, Stage};
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, WINDOW, Window};
use crate::tokenizer::tokens::{Tokens, append_few};

const MOST_LONG_SPANS: usize = WINDOW / SHORT_BYTES;

/// A span that the cache lacks.
#[derive(Clone, Copy)]
struct Miss {
    span: usize,
    /// The number of staged tokens before it.
    staged: usize,
}

/// The working arrays of one window.
pub(super) struct Lookups {
    pub spans: Spans,
    keys: [ShortKey; WINDOW],
    lines: [u32; WINDOW],
    stage: Box<Stage>,
    misses: Vec<Miss>,
    /// The tokens of the misses, and where those of each one end.
    pieces: Tokens,
    piece_ends: Vec<usize>,
}

impl Lookups {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            spans: Spans::new(),
            keys: [[0; 2]; _],
            lines: [0; _],
            stage: bytemuck::zeroed_box(),
            misses: Vec::new(),
            pieces: Tokens::default(),
            piece_ends: Vec::new(),
        })
    }

    /// By the time a span is probed, its cache line has arrived.
    #[inline(always)]
    pub fn hash(&mut self, cpu: impl Cpu, window: &Window, count: usize, short: &[ShortLine]) {
        for span in 0..count.min(WINDOW) {
            let range = self.spans.range(span);
            let key = short_key(window, range.start, range.end.wrapping_sub(range.start));
            let line = line_of(key, short.len());
            cpu.prefetch(&short[line]);
            self.keys[span] = key;
            self.lines[span] = line as u32;
        }
    }

    #[inline(always)]
    pub fn prefetch_long(&self, cpu: impl Cpu, window: &Window, count: usize, long: &[LongLine]) {
        let mut long_spans = [0u16; MOST_LONG_SPANS];
        let mut found = 0;
        for span in 0..count.min(WINDOW) {
            long_spans[found % MOST_LONG_SPANS] = span as u16;
            found += usize::from(self.spans.range(span).len() > SHORT_BYTES);
        }
        for range in long_spans
            .iter()
            .take(found)
            .map(|&span| self.spans.range(span.into()))
        {
            cpu.prefetch(&long[line_of(long_key(window, range.start, range.len()), long.len())]);
        }
    }
}

/// A window whose spans have been hashed.
pub(super) struct Probe<'a, C, E> {
    pub cpu: C,
    pub encoder: &'a mut E,
    pub short: &'a mut Growing<ShortLine>,
    pub long: &'a mut Growing<LongLine>,
    pub window: &'a Window,
    /// The text from the window's start on, and where that is in the caller's text.
    pub text: &'a str,
    pub base: u32,
}

impl<C: Cpu, E: SpanEncoder> Probe<'_, C, E> {
    /// Appends the tokens of the first `count` spans, with offsets if `SPANS`.
    #[inline(always)]
    pub fn append<const SPANS: bool>(
        &mut self,
        lookups: &mut Lookups,
        count: usize,
        out: &mut Tokens,
    ) {
        let count = count.min(WINDOW);
        let first_token = out.len();
        let mut span = 0;
        let mut staged = 0;
        loop {
            let short = self.short.table.as_slice();
            let stage = &mut *lookups.stage;
            while span < count {
                let entry = &short[lookups.lines[span] as usize].0[0];
                let key = lookups.keys[span];
                let differs = (entry.key[0] ^ key[0]) | (entry.key[1] ^ key[1]) != 0;
                if differs || !entry.tokens.serves::<SPANS>() {
                    break;
                }
                let start = self.base + u32::from(lookups.spans.starts[span]);
                staged = stage.put::<SPANS, _>(staged, entry.tokens, start);
                span += 1;
            }
            if span >= count {
                break;
            }
            staged = self.look_further::<SPANS>(lookups, span, staged);
            span += 1;
        }
        if SPANS {
            lookups.stage.unpack(staged);
        }
        let copied = match lookups.misses.is_empty() {
            true => 0,
            false => self.cpu.run(
                #[inline(always)]
                || self.fill_in::<SPANS>(lookups, out),
            ),
        };
        lookups.stage.append_to::<SPANS>(copied..staged, out);
        if SPANS {
            out.number_words_from(first_token);
        }
    }

    /// Handles a span that is not first in its line, and gives the new number of staged tokens.
    #[inline(always)]
    fn look_further<const SPANS: bool>(
        &mut self,
        lookups: &mut Lookups,
        span: usize,
        staged: usize,
    ) -> usize {
        let range = lookups.spans.range(span);
        let start = self.base + range.start as u32;
        let mut may_be_long = range.len() <= LONG_BYTES;
        if range.len() <= SHORT_BYTES {
            let key = lookups.keys[span];
            let line = &mut self.short.table.as_mut_slice()[lookups.lines[span] as usize];
            if let Some(tokens) = line.find(key).filter(Packed::serves::<SPANS>) {
                return lookups.stage.put::<SPANS, _>(staged, tokens, start);
            }
            if key == SEPARATOR_KEY && lookups.spans.has_separators {
                line.insert(key, Packed::END_OF_TEXT);
                return lookups
                    .stage
                    .put::<SPANS, _>(staged, Packed::END_OF_TEXT, start);
            }
            may_be_long = line.find(referral_key(key)).is_some();
        }
        if may_be_long {
            let key = long_key(self.window, range.start, range.len());
            let long = self.long.table.as_slice();
            let line = &long[line_of(key, long.len())];
            if line.key == key && line.tokens.serves::<SPANS>() {
                return lookups.stage.put::<SPANS, _>(staged, line.tokens, start);
            }
        }
        lookups.misses.push(Miss { span, staged });
        staged
    }

    /// Encodes all the misses together, and appends the tokens up to the last of them. Gives the number of staged
    /// tokens among those.
    #[inline(always)]
    fn fill_in<const SPANS: bool>(&mut self, lookups: &mut Lookups, out: &mut Tokens) -> usize {
        let Lookups {
            spans,
            misses,
            pieces,
            piece_ends,
            ..
        } = lookups;
        pieces.truncate(0);
        pieces.restart_words();
        piece_ends.clear();
        let texts = misses.iter().map(|miss| &self.text[spans.range(miss.span)]);
        self.encoder
            .encode_all::<SPANS>(self.cpu, texts, pieces, piece_ends);

        let mut copied = 0;
        let mut first_piece = 0;
        for (miss, &end) in lookups.misses.iter().zip(&lookups.piece_ends) {
            lookups.stage.append_to::<SPANS>(copied..miss.staged, out);
            let pieces = &lookups.pieces;
            append_few::<8, _>(&pieces.ids, first_piece..end, &mut out.ids);
            if SPANS {
                let start = self.base + u32::from(lookups.spans.starts[miss.span]);
                let offsets = pieces.offsets[first_piece..end].iter();
                out.offsets
                    .extend(offsets.map(|source| source.map(|offset| start + offset)));
                out.words.extend_from_slice(&pieces.words[first_piece..end]);
            }
            self.remember::<SPANS>(lookups, miss.span, first_piece..end);
            copied = miss.staged;
            first_piece = end;
        }
        lookups.misses.clear();
        copied
    }

    /// Stores some of the pieces as a span's tokens, if they fit an entry.
    #[inline(always)]
    fn remember<const SPANS: bool>(
        &mut self,
        lookups: &Lookups,
        span: usize,
        pieces: Range<usize>,
    ) {
        let range = lookups.spans.range(span);
        let key = lookups.keys[span];
        if range.len() > LONG_BYTES
            || key == SEPARATOR_KEY
            || pieces.len() > MOST_TOKENS_A_BYTE * range.len()
        {
            return;
        }
        let is_short = range.len() <= SHORT_BYTES;
        let line = &mut self.short.table.as_mut_slice()[lookups.lines[span] as usize];
        if is_short && let Some(tokens) = pack::<SPANS, _>(&lookups.pieces, pieces.clone()) {
            line.insert(key, tokens);
            self.short.taken += 1;
        } else if let Some(tokens) = pack::<SPANS, _>(&lookups.pieces, pieces) {
            if is_short {
                line.insert(referral_key(key), Packed::zeroed());
            }
            let key = long_key(self.window, range.start, range.len());
            let long = self.long.table.as_mut_slice();
            long[line_of(key, long.len())] = LongLine { key, tokens };
            self.long.taken += 1;
        }
    }
}

#[inline(always)]
fn pack<const SPANS: bool, const N: usize>(
    tokens: &Tokens,
    range: Range<usize>,
) -> Option<Packed<N>> {
    let packed = Packed::of_first(&tokens.ids[range.start..], range.len())?;
    match SPANS {
        true => packed.with_places(&tokens.offsets[range.clone()], &tokens.words[range]),
        false => Some(packed),
    }
}
