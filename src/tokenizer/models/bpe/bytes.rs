//! Byte-level BPE, whose vocabulary spells each byte as a printable character.

use std::ops::Range;

use super::batch::{RUN, RunBatch};
use super::blocks::{LONGEST_WHOLE, block_lengths};
use super::merges::{Lookup, SHORT};
use super::{Bpe, Symbols};
use crate::tokenizer::pretokenize::simd::Cpu;

/// Runs of up to this many bytes are remembered.
const MEMO_BYTES: usize = 7;
const MEMO_BITS: u32 = 14;

/// Printable bytes stand for themselves, and the others for the characters from U+0100 on.
pub(in crate::tokenizer) fn alphabet() -> [char; 256] {
    let mut stand_ins = '\u{100}'..;
    std::array::from_fn(|byte| match byte as u8 {
        byte @ (b'!'..=b'~' | 0xA1..=0xAC | 0xAE..) => char::from(byte),
        _ => stand_ins.next().unwrap_or_default(),
    })
}

pub(super) fn is_in_utf8(byte: u8) -> bool {
    !matches!(byte, 0xC0 | 0xC1 | 0xF5..)
}

#[inline(always)]
fn index_of(pair: &[u8]) -> usize {
    usize::from(pair[0]) << 8 | usize::from(pair[1])
}

/// A short run of bytes and its ids.
#[derive(Clone, Copy, Default)]
struct Memo {
    /// The bytes, below a 1 that tells their number.
    key: u64,
    ids: [u32; 5],
    count: u32,
}

/// A word of a script that the vocabulary hardly knows is rare, while its letters are not.
#[derive(Default)]
struct Memos(Vec<Memo>);

impl Memos {
    #[inline(always)]
    fn table(&mut self) -> &mut [Memo] {
        if self.0.is_empty() {
            self.0.resize(1 << MEMO_BITS, Memo::default());
        }
        &mut self.0
    }
}

#[inline(always)]
fn is_memorable(run: &[u8]) -> bool {
    matches!(run, [.., 0x80..=0xFF]) && run.len() <= MEMO_BYTES
}

/// One thread's buffers.
#[derive(Default)]
pub(in crate::tokenizer) struct ByteWorkspace {
    symbols: Symbols,
    spelled: String,
    memos: Memos,
    pub batch: RunBatch,
}

pub(in crate::tokenizer) struct ByteBpe {
    bpe: Bpe,
    alphabet: [char; 256],
    ids: [u32; 256],
    /// The bytes of UTF-8 that the vocabulary lacks.
    missing: Vec<u8>,
    /// By pair of bytes, the rank of their merge.
    ranks: Box<[u32]>,
    /// By pair of bytes, a bit for whether any merge joins a token that ends in one to a token that starts with the
    /// other. Between any other two a word can be cut, and its runs merged by themselves.
    joins: Box<[u64; 1 << 10]>,
    /// By id, the number of bytes.
    lengths: Vec<u32>,
    /// The most of those.
    longest_token: usize,
}

impl ByteBpe {
    pub fn new(bpe: Bpe) -> Self {
        let alphabet = alphabet();
        let known = alphabet.map(|c| bpe.id_of_character(c));
        let ids = known.map(Option::unwrap_or_default);
        let mut byte_of = [None; 0x200];
        for (byte, c) in (0..=255).zip(alphabet) {
            byte_of[c as usize] = Some(byte);
        }
        let mut joins = Box::new([0; _]);
        for joint in &bpe.joints {
            if let [Some(last), Some(first)] = joint.map(|c| *byte_of.get(c as usize)?) {
                joins[index_of(&[last, first]) / 64] |= 1 << (first % 64);
            }
        }
        let length = |id| {
            bpe.vocabulary
                .token(id)
                .map_or(0, |token| token.chars().count() as u32)
        };
        let lengths = Vec::from_iter((0..bpe.pieces as u32).map(length));
        Self {
            missing: (0..=255)
                .filter(|&byte| known[usize::from(byte)].is_none())
                .filter(|&byte| is_in_utf8(byte))
                .collect(),
            ranks: (0..1 << 16)
                .map(|pair| bpe.merges.lookup().rank(ids[pair >> 8], ids[pair & 0xFF]))
                .collect(),
            joins,
            longest_token: lengths.iter().max().map_or(0, |&most| most as usize),
            lengths,
            alphabet,
            ids,
            bpe,
        }
    }

    /// Whether the word's tokens stand for all of its bytes, each for [`length`](Self::length) of them.
    #[inline(always)]
    pub fn is_regular(&self, word: &str) -> bool {
        self.missing.is_empty() || !word.bytes().any(|byte| self.missing.contains(&byte))
    }

    #[inline(always)]
    pub fn length(&self, id: u32) -> usize {
        self.lengths[id as usize] as usize
    }

    fn spell(&self, word: &str, spelled: &mut String) {
        spelled.clear();
        spelled.extend(word.bytes().map(|byte| self.alphabet[usize::from(byte)]));
    }

    /// The plain algorithm. It calls `emit` with each id, and the bytes that the reference gives it.
    pub fn encode_plainly(
        &self,
        word: &str,
        workspace: &mut ByteWorkspace,
        mut emit: impl FnMut(u32, Range<usize>),
    ) {
        let ByteWorkspace {
            symbols, spelled, ..
        } = workspace;
        self.spell(word, spelled);
        let mut counted = 0;
        let mut bytes = 0;
        self.bpe.encode(spelled, symbols, |id, range| {
            // After a dropped byte, a token may start within the spelling of another.
            let first = bytes - usize::from(!spelled.is_char_boundary(range.start));
            let newly_spelled = &spelled.as_bytes()[counted..range.end];
            bytes += newly_spelled
                .iter()
                .filter(|&&byte| byte & 0xC0 != 0x80)
                .count();
            counted = range.end;
            emit(id, first..bytes);
        });
    }

    /// Appends the ids of a word that is not simply merged from its bytes, and says whether it is one.
    #[inline(always)]
    fn encode_special(
        &self,
        word: &str,
        workspace: &mut ByteWorkspace,
        stop: usize,
        out: &mut Vec<u32>,
    ) -> bool {
        if !self.is_regular(word) {
            self.encode_plainly(word, workspace, |id, _| {
                if out.len() < stop {
                    out.push(id);
                }
            });
            return true;
        }
        if !self.bpe.ignores_merges || word.len() > self.longest_token {
            return false;
        }
        self.spell(word, &mut workspace.spelled);
        let whole = self.bpe.id_of(&workspace.spelled);
        out.extend(whole);
        whole.is_some()
    }

    /// The runs of a word, between which nothing merges.
    #[inline(always)]
    fn runs<'a>(&'a self, word: &'a str) -> impl Iterator<Item = &'a [u8]> {
        word.as_bytes().chunk_by(|&left, &right| {
            self.joins[index_of(&[left, right]) / 64] >> (right % 64) & 1 == 1
        })
    }

    /// Appends a word's ids. It may stop once `out` holds `stop`.
    #[inline(always)]
    pub fn encode(
        &self,
        word: &str,
        workspace: &mut ByteWorkspace,
        stop: usize,
        out: &mut Vec<u32>,
    ) {
        if self.encode_special(word, workspace, stop, out) {
            return;
        }
        let merges = self.bpe.merges.lookup();
        for run in self.runs(word) {
            if out.len() >= stop {
                return;
            }
            if run.len() > LONGEST_WHOLE {
                self.encode_in_blocks(run, &mut workspace.memos, stop, out);
            } else {
                self.encode_run(merges, run, &mut workspace.memos, out);
            }
        }
    }

    /// Even the first ids are sure only once all blocks have been found, since a later byte may change them.
    #[cold]
    fn encode_in_blocks(&self, run: &[u8], memos: &mut Memos, stop: usize, out: &mut Vec<u32>) {
        let merges = self.bpe.merges.lookup();
        let lengths = block_lengths(merges, |finder| {
            for &byte in run {
                finder.push(self.ids[usize::from(byte)]);
            }
        });
        let mut start = 0;
        for length in lengths {
            if out.len() >= stop {
                return;
            }
            self.encode_run(merges, &run[start..start + length], memos, out);
            start += length;
        }
    }

    /// Adds a word to the workspace's batch.
    #[inline(always)]
    pub fn enqueue(&self, word: &str, workspace: &mut ByteWorkspace) {
        let mut symbols = std::mem::take(&mut workspace.batch.symbols);
        let is_special = self.encode_special(word, workspace, usize::MAX, &mut symbols);
        workspace.batch.symbols = symbols;
        if is_special {
            return;
        }
        let merges = self.bpe.merges.lookup();
        let ByteWorkspace { batch, memos, .. } = workspace;
        for run in self.runs(word) {
            if (2..=RUN).contains(&run.len()) && !is_memorable(run) {
                let symbols = run.iter().map(|&byte| self.ids[usize::from(byte)]);
                batch.push(
                    symbols,
                    run.windows(2).map(|pair| self.ranks[index_of(pair)]),
                );
            } else {
                self.encode_run(merges, run, memos, &mut batch.symbols);
            }
        }
    }

    #[inline(always)]
    pub fn merge_queued(&self, cpu: impl Cpu, workspace: &mut ByteWorkspace) {
        cpu.run(
            #[inline(always)]
            || workspace.batch.merge(cpu, self.bpe.merges.lookup()),
        );
    }

    #[inline(always)]
    fn encode_run(&self, merges: Lookup, run: &[u8], memos: &mut Memos, out: &mut Vec<u32>) {
        match run {
            [only] => out.push(self.ids[usize::from(*only)]),
            _ if is_memorable(run) => self.recall(merges, run, memos.table(), out),
            _ if run.len() <= 16 => self.merge::<16>(merges, run, out),
            _ if run.len() <= SHORT => self.merge::<SHORT>(merges, run, out),
            _ => {
                let mut symbols =
                    Vec::from_iter(run.iter().map(|&byte| self.ids[usize::from(byte)]));
                merges.merge(&mut symbols, |id, _| out.push(id));
            }
        }
    }

    #[inline(always)]
    fn recall(&self, merges: Lookup, run: &[u8], memos: &mut [Memo], out: &mut Vec<u32>) {
        let key = run.iter().fold(1, |key, &byte| key << 8 | u64::from(byte));
        let memo =
            &mut memos[(key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - MEMO_BITS)) as usize];
        let start = out.len();
        if memo.key == key {
            out.extend_from_slice(&memo.ids);
            return out.truncate(start + memo.count as usize);
        }
        self.merge::<8>(merges, run, out);
        let ids = &out[start..];
        if let Some(room) = memo.ids.get_mut(..ids.len()) {
            room.copy_from_slice(ids);
            memo.count = ids.len() as u32;
            memo.key = key;
        }
    }

    #[inline(always)]
    fn merge<const N: usize>(&self, merges: Lookup, run: &[u8], out: &mut Vec<u32>) {
        let mut ids = [0; N];
        for (id, &byte) in ids.iter_mut().zip(run) {
            *id = self.ids[usize::from(byte)];
        }
        merges.merge_short(
            ids,
            run.len(),
            |at| self.ranks[index_of(&run[at..])],
            |id, _| out.push(id),
        );
    }
}
