//! Byte-level BPE, as in GPT-2, RoBERTa, ModernBERT, Llama 3, Qwen, o200k and DeepSeek.

use super::chunks::{ModelBuffers, Preparation, Segmenter, Stretch};
use crate::tokenizer::cache::{Span, SpanCache, SpanEncoder};
use crate::tokenizer::models::bpe::bytes::{ByteBpe, ByteWorkspace};
use crate::tokenizer::pretokenize::byte_level::WordPattern;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, WINDOW, Window};
use crate::tokenizer::tokens::Tokens;

pub(in crate::tokenizer) struct ByteLevelBpe {
    pub(super) preparation: Preparation,
    pub(super) pattern: WordPattern,
    pub(super) adds_space: bool,
    pub(super) model: ByteBpe,
}

struct Encoder<'a> {
    family: &'a ByteLevelBpe,
    workspace: &'a mut ByteWorkspace,
}

impl SpanEncoder for Encoder<'_> {
    #[inline(always)]
    fn find_spans(
        &self,
        cpu: impl Cpu,
        window: &Window,
        text: &str,
        length: usize,
        spans: &mut Spans,
    ) -> usize {
        self.family
            .pattern
            .find_spans(cpu, window, text, length, spans)
    }

    fn first_span(&self, text: &str) -> usize {
        let pattern = &self.family.pattern;
        let mut length = pattern.first_word(text);
        let mut read = length;
        // A span may be many words, as digits are. Only white space depends on what follows it.
        while read < WINDOW.min(text.len()) {
            read += pattern.first_word(&text[read..]);
            if !text[..read].ends_with(char::is_whitespace) {
                length = read;
            }
        }
        length
    }

    #[inline(always)]
    fn encode<const SPANS: bool>(
        &mut self,
        mut span: &str,
        _: usize,
        stop: usize,
        out: &mut Tokens,
    ) {
        let ByteLevelBpe { pattern, model, .. } = self.family;
        while !span.is_empty() {
            let (word, rest) = span.split_at(pattern.first_word(span));
            model.encode(word, self.workspace, stop, &mut out.ids);
            span = rest;
        }
    }

    #[inline(always)]
    fn encode_all<'a, const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        spans: impl Iterator<Item = Span<'a>> + Clone,
        out: &mut Tokens,
        ends: &mut Vec<usize>,
    ) {
        let ByteLevelBpe { pattern, model, .. } = self.family;
        self.workspace.batch.clear();
        for mut span in spans.map(|span| span.text) {
            while !span.is_empty() {
                let (word, rest) = span.split_at(pattern.first_word_of_span(span));
                model.enqueue(word, self.workspace);
                span = rest;
            }
            ends.push(self.workspace.batch.symbols.len());
        }
        model.merge_queued(cpu, self.workspace);
        let mut start = 0;
        for end in ends {
            self.workspace.batch.append_ids(start..*end, &mut out.ids);
            start = std::mem::replace(end, out.len());
        }
    }
}

impl Segmenter for ByteLevelBpe {
    fn preparation(&self) -> &Preparation {
        &self.preparation
    }

    fn needs_space(&self, text: &str, _: bool) -> bool {
        self.adds_space && !text.starts_with(' ')
    }

    fn start_needs_offsets(&self) -> bool {
        false
    }

    fn may_cut(&self, before: &str, after: &str) -> bool {
        let ends_at_line_end = before.ends_with(|c| self.pattern.is_letter_or_number(c));
        after.starts_with(' ') || (after.starts_with('\n') && ends_at_line_end && !self.adds_space)
    }

    #[inline(always)]
    fn span_encoder<'a>(&'a self, buffers: &'a mut ModelBuffers) -> impl SpanEncoder {
        Encoder {
            family: self,
            workspace: &mut buffers.bytes,
        }
    }

    /// A word is a span too, and its ids tell their own lengths, so the cache serves here as well.
    fn tokens(
        &self,
        _: impl Cpu,
        cache: &mut SpanCache,
        buffers: &mut ModelBuffers,
        stretch: Stretch,
        stop: usize,
        out: &mut Tokens,
    ) {
        let Stretch { aligned, bytes, .. } = stretch;
        let mut start = bytes.start;
        while start < bytes.end && out.len() < stop {
            let rest = &aligned.text[start..bytes.end];
            let word = &rest[..self.pattern.first_word(rest)];
            let first = out.len();
            if self.model.is_regular(word) {
                let encode = |stop, ids: &mut Vec<u32>| {
                    self.model.encode(word, &mut buffers.bytes, stop, ids)
                };
                cache.ids_of_one(word, stop, &mut out.ids, encode);
                let mut at = start;
                for &id in &out.ids[first..] {
                    let end = at + self.model.length(id);
                    out.offsets.push(aligned.source(at..end));
                    at = end;
                }
            } else {
                self.model
                    .encode_plainly(word, &mut buffers.bytes, |id, bytes| {
                        if out.len() < stop {
                            out.ids.push(id);
                            out.offsets
                                .push(aligned.source(start + bytes.start..start + bytes.end));
                        }
                    });
            }
            out.end_word(false);
            start += word.len();
        }
    }
}
