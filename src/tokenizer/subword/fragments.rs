//! The short texts between added tokens, which share a scan. ModernBERT has added tokens for runs of spaces, so indented
//! text falls into a fragment a line.

use crate::tokenizer::cache::{SpanCache, SpanEncoder};
use crate::tokenizer::joined::{Joined, JoinedTokens, MOST_JOINED_BYTES};
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::tokens::Tokens;

/// A few windows' worth.
const WAITING_BYTES: usize = 15 << 10;

/// Texts that are not yet tokenized, each with the added token after it.
#[derive(Default)]
pub(super) struct Waiting {
    texts: Joined,
    added_ids: Vec<u32>,
    tokens: JoinedTokens,
}

/// Appends the ids of texts and added tokens in their order. Those past the first `stop` of `out` mean nothing.
pub(super) struct FragmentWriter<'a, C, E> {
    pub cpu: C,
    pub cache: &'a mut SpanCache,
    pub encoder: E,
    pub waiting: &'a mut Waiting,
    pub stop: usize,
    pub out: &'a mut Tokens,
}

impl<C: Cpu, E: SpanEncoder> FragmentWriter<'_, C, E> {
    pub fn is_full(&self) -> bool {
        self.out.len() >= self.stop
    }

    /// Takes a text, which may be empty, and the added token after it.
    pub fn push(&mut self, text: &str, added_id: u32) {
        if text.len() > MOST_JOINED_BYTES {
            self.push_last(text);
            return self.out.ids.push(added_id);
        }
        self.waiting.texts.push(text);
        self.waiting.added_ids.push(added_id);
        if self.waiting.texts.bytes() >= WAITING_BYTES {
            self.flush();
        }
    }

    /// Takes a text, and appends all that has been taken.
    pub fn push_last(&mut self, text: &str) {
        self.flush();
        self.cache
            .encode::<false>(self.cpu, &mut self.encoder, text, 0, self.stop, self.out);
    }

    fn flush(&mut self) {
        let Self {
            cpu,
            cache,
            encoder,
            waiting,
            out,
            ..
        } = self;
        let Waiting {
            texts,
            added_ids,
            tokens,
        } = waiting;
        if added_ids.is_empty() {
            return;
        }
        tokens.reset(texts.len());
        cache.encode_joined::<false>(*cpu, encoder, texts, tokens);
        for (index, added_id) in added_ids.drain(..).enumerate() {
            match tokens.get(index) {
                Some(tokens) => tokens.append_to(false, out),
                None => cache.encode::<false>(*cpu, encoder, texts.get(index), 0, usize::MAX, out),
            }
            out.ids.push(added_id);
        }
        texts.clear();
    }
}
