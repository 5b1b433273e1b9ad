//! The spans of a window that the table lacks: they are found on the shelf, or else encoded together and stored.

use super::counts::{Counts, Fate};
use super::entry::Packed;
use super::keys::{KEY_BYTES, Key, SEPARATOR_KEY, place_of};
use super::lines::Lines;
use super::lookup::{Span, SpanEncoder};
use super::probe::{Miss, Probe};
use super::shelf::{MOST_SHELVED_BYTES, Record, Shelf, SpanTokens};
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::Window;
use crate::tokenizer::tokens::{Tokens, append_few};

const RECENT: usize = 256;

/// Where the tokens of a miss are.
#[derive(Clone, Copy)]
enum Origin {
    Shelf(Record),
    /// Those of a new span, by its index.
    Encoded(u16),
}

/// A span that has to be encoded.
#[derive(Clone, Copy)]
struct NewSpan {
    span: u16,
    hash: u32,
}

/// A window that has been probed.
#[derive(Clone, Copy)]
pub(super) struct Missed<'a> {
    pub probe: &'a Probe,
    pub misses: &'a [Miss],
    /// The bytes by which the spans are known.
    pub identities: &'a Window,
    /// The text from the window's start on, and where that is in the caller's text.
    pub text: &'a str,
    pub base: u32,
}

impl<'a> Missed<'a> {
    #[inline(always)]
    fn bytes(self, span: u16) -> &'a [u8] {
        &self.identities[self.probe.spans.range(span.into())]
    }

    #[inline(always)]
    fn start(self, span: u16) -> usize {
        self.probe.spans.starts[usize::from(span)].into()
    }

    #[inline(always)]
    fn continues(self, span: u16) -> bool {
        self.identities[self.start(span)] != self.text.as_bytes()[self.start(span)]
    }

    #[inline(always)]
    fn span(self, span: u16) -> Span<'a> {
        Span {
            text: &self.text[self.probe.spans.range(span.into())],
            continues: self.continues(span),
        }
    }

    /// The part of a span's word that comes before it. It reaches back no further than the span `earliest`.
    #[cold]
    fn lead(self, span: u16, earliest: u16) -> Span<'a> {
        let first = (earliest..span)
            .rfind(|&first| !self.continues(first))
            .unwrap_or(earliest);
        Span {
            text: &self.text[self.start(first)..self.start(span)],
            continues: self.continues(first),
        }
    }
}

pub(super) struct Resolver {
    pub shelf: Shelf,
    /// These two have an item for each miss.
    hashes: Vec<u32>,
    origins: Vec<Origin>,
    new_spans: Vec<NewSpan>,
    /// By hash, the index of the last new span, perhaps in an earlier window.
    recent: [u16; RECENT],
    /// The tokens of the new spans, and where those of each one end.
    tokens: Tokens,
    ends: Vec<usize>,
    pub counts: Counts,
}

impl Resolver {
    pub fn new(shelf_bytes: usize) -> Self {
        Self {
            shelf: Shelf::new(shelf_bytes),
            hashes: Vec::new(),
            origins: Vec::new(),
            new_spans: Vec::new(),
            recent: [0; _],
            tokens: Tokens::default(),
            ends: Vec::new(),
            counts: Counts::default(),
        }
    }

    /// Appends the window's tokens up to those of its last miss.
    #[inline(always)]
    pub fn resolve<const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        encoder: &mut impl SpanEncoder,
        lines: &mut Lines,
        missed: Missed,
        out: &mut Tokens,
    ) {
        cpu.run(
            #[inline(always)]
            || self.find_origins::<SPANS>(cpu, missed),
        );
        self.tokens.clear();
        self.ends.clear();
        if !self.new_spans.is_empty() {
            let spans = self.new_spans.iter().map(|new| missed.span(new.span));
            cpu.run(
                #[inline(always)]
                || encoder.encode_all::<SPANS>(cpu, spans, &mut self.tokens, &mut self.ends),
            );
        }
        cpu.run(
            #[inline(always)]
            || {
                self.append::<SPANS>(encoder, missed, out);
                self.remember::<SPANS>(missed, lines);
            },
        );
    }

    /// Each step has a loop of its own, so that the waits for memory overlap.
    #[inline(always)]
    fn find_origins<const SPANS: bool>(&mut self, cpu: impl Cpu, missed: Missed) {
        self.shelf.make_room();
        self.hashes.clear();
        self.origins.clear();
        self.new_spans.clear();
        for miss in missed.misses {
            let bytes = missed.bytes(miss.span);
            let mut hash = missed.probe.keys.hashes[usize::from(miss.span)];
            if bytes.len() > KEY_BYTES {
                hash = xxhash_rust::xxh3::xxh3_64(&bytes[..bytes.len().min(MOST_SHELVED_BYTES)])
                    as u32;
                self.shelf.prefetch_slot(cpu, hash);
            }
            self.hashes.push(hash);
        }
        for &hash in &self.hashes {
            self.shelf.prefetch_record(cpu, hash);
        }
        for (&Miss { span, .. }, &hash) in missed.misses.iter().zip(&self.hashes) {
            let bytes = missed.bytes(span);
            if let Some(record) = self.shelf.find::<SPANS>(hash, bytes) {
                self.counts[Fate::Shelved] += 1;
                self.origins.push(Origin::Shelf(record));
                continue;
            }
            let recent = &mut self.recent[place_of(hash, RECENT)];
            let is_same = |new: &NewSpan| new.hash == hash && missed.bytes(new.span) == bytes;
            if self
                .new_spans
                .get(usize::from(*recent))
                .is_some_and(is_same)
            {
                self.counts[Fate::Repeated] += 1;
            } else {
                *recent = self.new_spans.len() as u16;
                self.new_spans.push(NewSpan { span, hash });
            }
            self.origins.push(Origin::Encoded(*recent));
        }
    }

    /// Puts each miss's tokens after the staged ones before it.
    #[inline(always)]
    fn append<const SPANS: bool>(
        &self,
        encoder: &mut impl SpanEncoder,
        missed: Missed,
        out: &mut Tokens,
    ) {
        let mut copied = 0;
        // The encoder goes on from the last span that needed its lead, so time stays linear.
        let mut next_lead = 0;
        for (miss, &origin) in missed.misses.iter().zip(&self.origins) {
            missed
                .probe
                .stage
                .append_to::<SPANS>(copied..miss.staged.into(), out);
            copied = miss.staged.into();
            let SpanTokens {
                count,
                ids,
                offsets,
                words,
            } = match origin {
                Origin::Shelf(record) => self.shelf.tokens::<SPANS>(record),
                Origin::Encoded(index) => encoded::<SPANS>(&self.tokens, &self.ends, index.into()),
            };
            if count == 0 && missed.continues(miss.span) {
                encoder.encode_after(
                    missed.lead(miss.span, next_lead),
                    missed.span(miss.span).text,
                    out,
                );
                next_lead = miss.span + 1;
            }
            append_few::<16, _>(ids, 0..count, &mut out.ids);
            if SPANS {
                let start = missed.base + missed.start(miss.span) as u32;
                let moved = |source: &[u32; 2]| source.map(|offset| start + offset);
                out.offsets.extend(offsets[..count].iter().map(moved));
                out.words.extend_from_slice(&words[..count]);
            }
        }
    }

    /// Stores each new span in the table if it fits there, and else on the shelf.
    #[inline(always)]
    fn remember<const SPANS: bool>(&mut self, missed: Missed, lines: &mut Lines) {
        for (index, &NewSpan { span, hash }) in self.new_spans.iter().enumerate() {
            let tokens = encoded::<SPANS>(&self.tokens, &self.ends, index);
            let bytes = missed.bytes(span);
            let key: Key = missed.probe.keys.keys[usize::from(span)];
            let fits_key = bytes.len() <= KEY_BYTES && key != SEPARATOR_KEY;
            let fate = if tokens.count == 0 && missed.continues(span) {
                Fate::Dependent
            } else if fits_key && let Some(packed) = Packed::of::<SPANS>(tokens) {
                lines.insert(key, packed);
                Fate::New
            } else if bytes.len() <= MOST_SHELVED_BYTES {
                self.shelf.insert::<SPANS>(hash, bytes, tokens);
                Fate::NewOnShelf
            } else {
                Fate::TooLong
            };
            self.counts[fate] += 1;
        }
    }
}

#[inline(always)]
fn encoded<'a, const SPANS: bool>(
    tokens: &'a Tokens,
    ends: &[usize],
    index: usize,
) -> SpanTokens<'a> {
    let start = index.checked_sub(1).map_or(0, |last| ends[last]);
    SpanTokens::among::<SPANS>(tokens, start, ends[index])
}
