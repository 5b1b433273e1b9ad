//! Any model behind any sequence of pre-tokenizers, as in CLIP, Falcon and CamemBERTv2.

use super::chunks::{ModelBuffers, Preparation, Segmenter, Stretch};
use crate::tokenizer::cache::{Span, SpanCache, SpanEncoder};
use crate::tokenizer::models::any::AnyModel;
use crate::tokenizer::normalize::aligned::Aligned;
use crate::tokenizer::pretokenize::cuts::Cuts;
use crate::tokenizer::pretokenize::metaspace::Prepend;
use crate::tokenizer::pretokenize::sequence::{Part, Step, StepBuffers, Walk};
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, Window};
use crate::tokenizer::tokens::Tokens;

/// What a normalizer may have made of a space at which a chunk ends.
pub(super) const USUAL_MARKER: char = '▁';

pub(in crate::tokenizer) struct General {
    pub(super) preparation: Preparation,
    steps: Vec<Step>,
    cuts: Cuts,
    pub(super) model: AnyModel,
    /// A word may give no token and still have a number, which the cache cannot record.
    may_drop_words: bool,
    /// A step treats the start of the caller's text in a way of its own.
    marks_start: bool,
}

impl General {
    pub(super) fn new(preparation: Preparation, steps: Vec<Step>, model: AnyModel) -> Self {
        let last_rewrite = steps
            .iter()
            .rfind(|step| matches!(step, Step::Mark { .. } | Step::Spell(_)));
        let is_spelled = matches!(last_rewrite, Some(Step::Spell(_)));
        Self {
            may_drop_words: matches!(&model, AnyModel::Bpe(bpe) if bpe.may_drop(is_spelled)),
            marks_start: steps.iter().any(|step| {
                matches!(
                    step,
                    Step::Mark {
                        prepend: Prepend::First,
                        ..
                    }
                )
            }),
            cuts: Cuts::new(&steps),
            preparation,
            steps,
            model,
        }
    }
}

struct Encoder<'a> {
    family: &'a General,
    buffers: &'a mut ModelBuffers,
}

impl Encoder<'_> {
    /// Appends the tokens of a part until `out` holds `stop`. They have offsets if the part has.
    fn encode_part(&mut self, part: Part, knows_start: bool, stop: usize, out: &mut Tokens) {
        let General { steps, model, .. } = self.family;
        let StepBuffers { rooms, overrun, .. } = &mut self.buffers.steps;
        let word_buffers = &mut self.buffers.words;
        rooms.resize_with(steps.len(), Aligned::default);
        let emit = |word: Part| {
            model.encode(word.text, word_buffers, |id, bytes| {
                if out.len() < stop {
                    out.ids.push(id);
                    out.offsets.extend(word.source(bytes));
                }
            });
            if word.has_offsets() {
                out.end_word(false);
            }
            out.len() < stop
        };
        let mut walk = Walk {
            overrun,
            knows_start,
            emit,
        };
        walk.through(steps, rooms, part);
    }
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
            .cuts
            .find_spans(cpu, window, text, length, spans)
    }

    fn first_span(&self, text: &str) -> usize {
        self.family.cuts.first_span(text)
    }

    fn encode<const SPANS: bool>(
        &mut self,
        span: &str,
        base: usize,
        stop: usize,
        out: &mut Tokens,
    ) {
        if !SPANS {
            return self.encode_part(Part::without_offsets(span), false, stop, out);
        }
        let mut aligned = std::mem::take(&mut self.buffers.steps.span);
        aligned.reset(span, base);
        self.encode_part(Part::of(&aligned), false, stop, out);
        self.buffers.steps.span = aligned;
    }

    fn encode_all<'a, const SPANS: bool>(
        &mut self,
        _: impl Cpu,
        spans: impl Iterator<Item = Span<'a>> + Clone,
        out: &mut Tokens,
        ends: &mut Vec<usize>,
    ) {
        for span in spans {
            self.encode::<SPANS>(span.text, 0, usize::MAX, out);
            ends.push(out.len());
        }
    }
}

impl Segmenter for General {
    fn preparation(&self) -> &Preparation {
        &self.preparation
    }

    fn needs_space(&self, _: &str, _: bool) -> bool {
        false
    }

    fn start_needs_offsets(&self) -> bool {
        self.marks_start
    }

    fn may_cut(&self, before: &str, after: &str) -> bool {
        let neighbours = before.chars().next_back().zip(after.chars().next());
        neighbours.is_some_and(|(left, right)| {
            matches!(right, ' ' | '\n' | USUAL_MARKER) && self.cuts.lies_between(left, right)
        })
    }

    #[inline(always)]
    fn span_encoder<'a>(&'a self, buffers: &'a mut ModelBuffers) -> impl SpanEncoder {
        Encoder {
            family: self,
            buffers,
        }
    }

    /// The cache gives offsets in the normalized text, which then lead to those in the caller's.
    fn tokens(
        &self,
        cpu: impl Cpu,
        cache: &mut SpanCache,
        buffers: &mut ModelBuffers,
        stretch: Stretch,
        stop: usize,
        out: &mut Tokens,
    ) {
        let Stretch {
            aligned, mut bytes, ..
        } = stretch;
        let mut encoder = Encoder {
            family: self,
            buffers,
        };
        let bypasses_cache = |at: usize| {
            self.may_drop_words || (self.marks_start && aligned.source(at..at + 1)[0] == 0)
        };
        while !bytes.is_empty() && out.len() < stop && bypasses_cache(bytes.start) {
            let end = bytes.start + self.cuts.first_span(&aligned.text[bytes.clone()]);
            encoder.encode_part(Part::of(aligned).slice(bytes.start..end), true, stop, out);
            bytes.start = end;
        }
        let first = out.len();
        cache.encode::<true>(
            cpu,
            &mut encoder,
            &aligned.text[bytes.clone()],
            bytes.start,
            stop,
            out,
        );
        for offset in &mut out.offsets[first..] {
            *offset = aligned.source(offset[0] as usize..offset[1] as usize);
        }
    }
}
