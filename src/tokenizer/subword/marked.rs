//! Unigram and BPE on words that start with a marker, as in XLM-R, T5, DeBERTa and Gemma.

use std::ops::Range;

use super::chunks::{ModelBuffers, Preparation, Segmenter, Stretch};
use crate::tokenizer::cache::{Span, SpanCache, SpanEncoder};
use crate::tokenizer::models::bpe::Bpe;
use crate::tokenizer::models::unigram::{Outcome, Unigram, WordBatch};
use crate::tokenizer::normalize::bert::Source;
use crate::tokenizer::pretokenize::metaspace::{Metaspace, Prepend, Split};
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, WINDOW, Window};
use crate::tokenizer::tokens::Tokens;

pub(super) enum Model {
    Bpe(Bpe),
    Unigram(Unigram),
}

pub(in crate::tokenizer) struct MarkedWords {
    pub(super) preparation: Preparation,
    pub(super) words: Metaspace,
    pub(super) model: Model,
}

#[derive(Clone, Copy)]
struct Word<'a> {
    text: &'a str,
    adds_marker: bool,
    /// It goes on from a seam.
    continues: bool,
}

/// Finds the bytes of a word for those of its marked form, in which they are asked for in order.
struct Unmarker<'a> {
    word: std::str::CharIndices<'a>,
    marker_bytes: usize,
    /// The start of the character in hand, and where that ends in the marked form.
    start: usize,
    marked_end: usize,
}

impl Unmarker<'_> {
    /// The start of the character that holds a byte of the marked form. An added marker belongs to the first.
    fn start_of(&mut self, marked: usize) -> usize {
        while marked >= self.marked_end
            && let Some((start, c)) = self.word.next()
        {
            self.start = start;
            self.marked_end += if c == ' ' {
                self.marker_bytes
            } else {
                c.len_utf8()
            };
        }
        self.start
    }
}

impl MarkedWords {
    /// Calls `emit` with each id of a word, and its bytes in the word's marked form.
    #[inline(always)]
    fn encode_word(
        &self,
        word: Word,
        buffers: &mut ModelBuffers,
        emit: impl FnMut(u32, Range<usize>),
    ) {
        let marked = &mut buffers.word;
        marked.clear();
        // Growing by steps would leave a long word's smaller buffers behind.
        marked.reserve(word.text.len() + self.words.marker.len_utf8());
        self.words
            .for_each_marked(word.text, word.adds_marker, |c| marked.push(c));
        match &self.model {
            Model::Bpe(bpe) => bpe.encode(marked, &mut buffers.words.symbols, emit),
            Model::Unigram(unigram) => {
                let earlier = if word.continues { buffers.score } else { 0.0 };
                buffers.score = unigram.encode(marked, earlier, &mut buffers.words.lattice, emit);
            }
        }
    }

    /// Appends a word's ids and offsets until `out` holds `stop`. `source` is asked for the bytes of the marked form
    /// in order.
    #[inline(always)]
    fn word_tokens(
        &self,
        cache: &mut SpanCache,
        buffers: &mut ModelBuffers,
        word: Word,
        mut source: impl FnMut(Range<usize>) -> Source,
        stop: usize,
        out: &mut Tokens,
    ) {
        // A word is a span too, and pieces tell their own lengths, so the cache serves here as well.
        if let Model::Unigram(model) = &self.model
            && word.text.len() <= WINDOW
            && word.adds_marker == self.marks(word.text, false)
        {
            let first = out.len();
            cache.ids_of_one(word.text, stop, &mut out.ids, |_, ids| {
                self.encode_word(word, buffers, |id, _| ids.push(id))
            });
            let mut bytes = 0;
            self.words
                .for_each_marked(word.text, word.adds_marker, |c| bytes += c.len_utf8());
            if let Some(lengths) = model.lengths(&out.ids[first..], bytes) {
                let mut at = 0;
                for length in lengths {
                    out.offsets.push(source(at..at + length));
                    at += length;
                }
                return;
            }
            out.ids.truncate(first);
        }
        self.encode_word(word, buffers, |id, marked| {
            if out.len() < stop {
                out.ids.push(id);
                out.offsets.push(source(marked));
            }
        });
    }

    /// Adds a span to the batch if it is plainly one word, and says whether it is.
    #[inline(always)]
    fn push_if_plain(
        &self,
        model: &Unigram,
        Span { text, continues }: Span,
        batch: &mut WordBatch,
    ) -> bool {
        let Metaspace {
            split,
            marker,
            prepend,
            ..
        } = self.words;
        let (has_marker, word) = match split {
            Split::None => text
                .strip_prefix(' ')
                .map_or((false, text), |word| (true, word)),
            _ => (prepend == Prepend::Always && !continues, text),
        };
        // All white space lies in these ranges, which are quicker to test for.
        let may_be_white = |c| {
            (c <= ' ')
                | matches!(c, '\u{85}'..='\u{a0}' | '\u{1680}' | '\u{2000}'..='\u{205f}' | '\u{3000}')
        };
        let may_split =
            |c: char| may_be_white(c) | (c == marker) | ((split == Split::AsBert) & !c.is_ascii());
        batch.push_unless(model, has_marker.then_some(marker), word, may_split)
    }

    /// Calls `emit` with each word of a span.
    #[inline(always)]
    fn for_each_word(&self, span: Span, mut emit: impl FnMut(Word)) {
        let mut continues = span.continues;
        self.words.for_each_part(span.text, |part| {
            let part = &span.text[part];
            self.words.for_each_word(part, |word| {
                emit(Word {
                    adds_marker: word.start == 0 && !continues && self.marks(part, false),
                    text: &part[word],
                    continues: std::mem::take(&mut continues),
                });
            });
        });
    }

    /// Whether a part that a split has left gets a marker. Text that is not split has been given a space.
    #[inline(always)]
    fn marks(&self, part: &str, is_first: bool) -> bool {
        self.words.split != Split::None && self.lacks_marker(part, is_first)
    }

    #[inline(always)]
    fn lacks_marker(&self, text: &str, is_first: bool) -> bool {
        let is_due = self.words.prepend == Prepend::Always
            || (self.words.prepend == Prepend::First && is_first);
        is_due && !text.starts_with(|c| self.words.is_marker(c))
    }
}

struct Encoder<'a> {
    family: &'a MarkedWords,
    buffers: &'a mut ModelBuffers,
}

impl Encoder<'_> {
    /// Searches each word by itself. It may stop once `out` holds `stop`.
    fn encode_plainly(&mut self, span: Span, stop: usize, out: &mut Vec<u32>) {
        let family = self.family;
        family.for_each_word(span, |word| {
            if out.len() < stop {
                family.encode_word(word, self.buffers, |id, _| {
                    if out.len() < stop {
                        out.push(id);
                    }
                });
            }
        });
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
            .words
            .find_spans(cpu, window, text, length, spans)
    }

    fn first_span(&self, text: &str) -> usize {
        self.family.words.first_span(text)
    }

    #[inline(always)]
    fn encode<const SPANS: bool>(&mut self, text: &str, _: usize, stop: usize, out: &mut Tokens) {
        self.encode_plainly(
            Span {
                text,
                continues: false,
            },
            stop,
            &mut out.ids,
        );
    }

    fn encode_after(&mut self, lead: Span, text: &str, out: &mut Tokens) {
        let family = self.family;
        // Only its score is needed.
        family.for_each_word(lead, |word| {
            family.encode_word(word, self.buffers, |_, _| {})
        });
        self.encode_plainly(
            Span {
                text,
                continues: true,
            },
            usize::MAX,
            &mut out.ids,
        );
    }

    #[inline(always)]
    fn encode_all<'a, const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        spans: impl Iterator<Item = Span<'a>> + Clone,
        out: &mut Tokens,
        ends: &mut Vec<usize>,
    ) {
        let family = self.family;
        let Model::Unigram(model) = &family.model else {
            for span in spans {
                self.encode_plainly(span, usize::MAX, &mut out.ids);
                ends.push(out.len());
            }
            return;
        };
        let batch = &mut self.buffers.batch;
        batch.clear();
        for span in spans.clone() {
            if family.push_if_plain(model, span, batch) {
                ends.push(batch.len());
                continue;
            }
            family.for_each_word(
                span,
                #[inline(always)]
                |word| {
                    batch.start_word();
                    family.words.for_each_marked(
                        word.text,
                        word.adds_marker,
                        #[inline(always)]
                        |c| batch.push(model, c),
                    );
                    batch.end_word(model);
                },
            );
            ends.push(batch.len());
        }
        batch.search(cpu, model);
        let mut first_word = 0;
        for (span, end) in spans.zip(ends) {
            let first_id = out.len();
            let batch = &self.buffers.batch;
            let mut append = |word| batch.append_ids(model, word, &mut out.ids);
            let needs_plain_search = (first_word..*end).any(|word| append(word) == Outcome::Redo);
            if span.continues && (needs_plain_search || batch.has_close_call(model, first_word)) {
                out.ids.truncate(first_id);
            } else if needs_plain_search {
                out.ids.truncate(first_id);
                self.encode_plainly(span, usize::MAX, &mut out.ids);
            }
            first_word = std::mem::replace(end, out.len());
        }
    }
}

impl Segmenter for MarkedWords {
    fn preparation(&self) -> &Preparation {
        &self.preparation
    }

    fn needs_space(&self, text: &str, is_first: bool) -> bool {
        self.words.split == Split::None && self.lacks_marker(text, is_first)
    }

    fn start_needs_offsets(&self) -> bool {
        let may_move_start = self.words.split != Split::None || !self.preparation.steps.is_empty();
        self.words.prepend == Prepend::First && may_move_start
    }

    fn may_cut(&self, before: &str, after: &str) -> bool {
        let starts_word = match self.words.split {
            Split::None => after.starts_with(|c| self.words.is_marker(c)),
            Split::AtWhiteSpace | Split::AsBert => after.starts_with([' ', '\n']),
        };
        starts_word && self.words.may_cut_after(before)
    }

    #[inline(always)]
    fn span_encoder<'a>(&'a self, buffers: &'a mut ModelBuffers) -> impl SpanEncoder {
        Encoder {
            family: self,
            buffers,
        }
    }

    fn tokens(
        &self,
        _: impl Cpu,
        cache: &mut SpanCache,
        buffers: &mut ModelBuffers,
        stretch: Stretch,
        stop: usize,
        out: &mut Tokens,
    ) {
        let Stretch {
            aligned,
            bytes,
            continues,
        } = stretch;
        let text = &aligned.text[bytes.clone()];
        let is_one_word = self.words.split == Split::None && !self.words.splits_at_markers;
        let marker_bytes = self.words.marker.len_utf8();
        self.words.for_each_part(text, |part| {
            let part_start = bytes.start + part.start;
            let part = &text[part];
            let is_first = aligned.source(part_start..part_start + 1)[0] == 0;
            self.words.for_each_word(part, |word| {
                if out.len() >= stop {
                    return;
                }
                let adds_marker = word.start == 0 && self.marks(part, is_first);
                let start = part_start + word.start;
                let word = &part[word];
                let unmarker = || Unmarker {
                    word: word.char_indices(),
                    marker_bytes,
                    start: 0,
                    marked_end: if adds_marker { marker_bytes } else { 0 },
                };
                let mut firsts = unmarker();
                let mut lasts = unmarker();
                let source = |marked: Range<usize>| {
                    let first = start + firsts.start_of(marked.start);
                    let last = start + lasts.start_of(marked.end - 1);
                    aligned.source(first..last + 1)
                };
                let word = Word {
                    text: word,
                    adds_marker,
                    continues: false,
                };
                self.word_tokens(cache, buffers, word, source, stop, out);
                out.end_word(is_one_word && continues);
            });
        });
    }
}
