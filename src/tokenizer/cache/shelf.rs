//! The spans that have too many bytes or tokens for the table: most words of most non-Latin scripts, and the names,
//! numbers and rules of technical text.

use super::keys::place_of;
use crate::tokenizer::normalize::bert::Source;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::tokens::Tokens;

/// A longer span hardly ever comes again.
pub(super) const MOST_SHELVED_BYTES: usize = 96;
const SLOTS: usize = 1 << 17;
/// A slot has the start of its record in these low bits, and some of its hash in the others.
const START_BITS: u32 = 22;
const START_MASK: u32 = (1 << START_BITS) - 1;

/// A span's tokens, with offsets that count from its start. Its columns go on past them.
#[derive(Clone, Copy)]
pub(super) struct SpanTokens<'a> {
    pub count: usize,
    pub ids: &'a [u32],
    pub offsets: &'a [Source],
    pub words: &'a [u32],
}

impl<'a> SpanTokens<'a> {
    #[inline(always)]
    pub fn among<const SPANS: bool>(tokens: &'a Tokens, start: usize, end: usize) -> Self {
        Self {
            count: end - start,
            ids: &tokens.ids[start..],
            offsets: if SPANS { &tokens.offsets[start..] } else { &[] },
            words: if SPANS { &tokens.words[start..] } else { &[] },
        }
    }
}

/// It starts a record. The span's bytes follow, then its ids, and then perhaps their offsets and words.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Header {
    bytes: u8,
    has_offsets: u8,
    tokens: u16,
}

/// Where a record starts.
#[derive(Clone, Copy)]
pub(super) struct Record(u32);

/// Records end to end, and an index of them by hash. It is emptied when it is full, and common spans soon return.
pub(super) struct Shelf {
    /// Zero is an empty slot, so the first cell of `records` is not used.
    slots: Box<[u32; SLOTS]>,
    records: Vec<u32>,
    full_at: usize,
}

#[inline(always)]
fn tag(hash: u32) -> u32 {
    hash << START_BITS
}

impl Shelf {
    /// It is emptied between windows, once it holds more than `bytes`.
    pub fn new(bytes: usize) -> Self {
        let full_at = bytes / size_of::<u32>();
        assert!(
            full_at <= START_MASK as usize / 2,
            "a slot can hold the start of any record"
        );
        // Growing would copy it. Room that is never written takes no memory.
        let mut records = Vec::with_capacity(full_at + full_at / 8);
        records.push(0);
        Self {
            slots: bytemuck::zeroed_box(),
            records,
            full_at,
        }
    }

    /// No [`Record`] outlives this call.
    #[inline(always)]
    pub fn make_room(&mut self) {
        if self.records.len() > self.full_at {
            self.slots.fill(0);
            self.records.truncate(1);
        }
    }

    #[inline(always)]
    pub fn prefetch_slot(&self, cpu: impl Cpu, hash: u32) {
        cpu.prefetch(&self.slots[..], place_of(hash, SLOTS));
    }

    /// The start of the record that may be that of `hash`, or else 0.
    #[inline(always)]
    fn candidate(&self, hash: u32) -> usize {
        let start = self.slots[place_of(hash, SLOTS)] ^ tag(hash);
        std::hint::select_unpredictable(start <= START_MASK, start, 0) as usize
    }

    #[inline(always)]
    pub fn prefetch_record(&self, cpu: impl Cpu, hash: u32) {
        let start = self.candidate(hash);
        cpu.prefetch(&self.records, start);
        cpu.prefetch(&self.records, start + 16);
    }

    #[inline(always)]
    pub fn find<const SPANS: bool>(&self, hash: u32, span: &[u8]) -> Option<Record> {
        let start = self.candidate(hash);
        let header: Header = bytemuck::cast(self.records[start]);
        let text: &[u8] = bytemuck::cast_slice(&self.records[start + 1..]);
        let serves = !SPANS || header.has_offsets != 0;
        (text[..header.bytes.into()] == *span && serves).then_some(Record(start as u32))
    }

    #[inline(always)]
    pub fn tokens<const SPANS: bool>(&self, Record(start): Record) -> SpanTokens<'_> {
        let header: Header = bytemuck::cast(self.records[start as usize]);
        let count = usize::from(header.tokens);
        let ids = &self.records[start as usize + 1 + usize::from(header.bytes).div_ceil(4)..];
        SpanTokens {
            count,
            ids,
            offsets: if SPANS {
                ids[count..].as_chunks().0
            } else {
                &[]
            },
            words: if SPANS { &ids[3 * count..] } else { &[] },
        }
    }

    /// The span has from 1 to [`MOST_SHELVED_BYTES`].
    #[inline(always)]
    pub fn insert<const SPANS: bool>(&mut self, hash: u32, span: &[u8], tokens: SpanTokens) {
        let SpanTokens {
            count,
            ids,
            offsets,
            words,
        } = tokens;
        let start = self.records.len();
        self.slots[place_of(hash, SLOTS)] = tag(hash) | start as u32;
        self.records.push(bytemuck::cast(Header {
            bytes: span.len() as u8,
            has_offsets: SPANS.into(),
            tokens: count as u16,
        }));
        self.records.resize(start + 1 + span.len().div_ceil(4), 0);
        bytemuck::cast_slice_mut(&mut self.records[start + 1..])[..span.len()]
            .copy_from_slice(span);
        self.records.extend_from_slice(&ids[..count]);
        if SPANS {
            self.records
                .extend_from_slice(offsets[..count].as_flattened());
            self.records.extend_from_slice(&words[..count]);
        }
    }
}
