//! The WordPiece engine. `docs/design.md` leads from the plain algorithm to this one.

mod batch;
mod characters;
mod words;

use std::sync::{Arc, OnceLock};

use self::batch::SpanBatch;
use self::words::WordSplitter;
use super::trie::Trie;
use crate::error::{Error, Result};
use crate::tokenizer::added::{self, AddedToken, Fragment, Matcher};
use crate::tokenizer::cache::{Growth, Span, SpanEncoder};
use crate::tokenizer::decode::PieceJoiner;
use crate::tokenizer::driver::{Driver, Family, Passage, Scratch, Session};
use crate::tokenizer::joined::{Joined, JoinedTokens};
use crate::tokenizer::normalize::bert::{Normalizer, for_each_word};
use crate::tokenizer::normalize::quick_bert::QuickBert;
use crate::tokenizer::pretokenize::bert;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, Window};
use crate::tokenizer::tokens::Tokens;
use crate::tokenizer::vocabulary::Vocabulary;

/// What `tokenizer.json` says about a WordPiece model, besides its vocabulary.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub normalizer: Normalizer,
    pub unknown: u32,
    pub prefix: String,
    pub max_word_chars: usize,
    /// Without one, decoding puts a space between all pieces.
    pub joiner: Option<PieceJoiner>,
    /// Ids from here on are added tokens, which never match as pieces.
    pub pieces: usize,
}

pub(in crate::tokenizer) struct Model {
    settings: Settings,
    /// The first pieces of words, and then the later ones.
    trie: Trie,
    /// The added tokens that are matched in normalized text.
    normalized_tokens: Option<Arc<Matcher>>,
}

impl Model {
    fn new(engine: &WordPiece, vocabulary: &Vocabulary) -> Option<Self> {
        let settings = engine.settings.clone();
        let pieces = vocabulary
            .entries()
            .take_while(|(id, _)| (*id as usize) < settings.pieces);
        let later = pieces
            .clone()
            .filter_map(|(id, token)| Some((id, token.strip_prefix(&settings.prefix)?)));
        // Punctuation is always a word of its own, so a piece that holds it and more never matches.
        let is_reachable = |(_, piece): &(u32, &str)| {
            piece.len() == 1
                || !(piece.is_empty() || piece.bytes().any(|byte| byte.is_ascii_punctuation()))
        };
        Some(Self {
            trie: Trie::new(&[
                pieces.filter(is_reachable).collect(),
                later.filter(is_reachable).collect(),
            ])?,
            normalized_tokens: engine.normalized_tokens.clone(),
            settings,
        })
    }

    fn id_of_character(&self, c: char) -> u32 {
        let piece = self
            .trie
            .longest(&[self.trie.code(c)], 0)
            .filter(|_| self.settings.max_word_chars > 0);
        piece.map_or(self.settings.unknown, |(id, _)| id)
    }
}

#[derive(Default)]
pub(in crate::tokenizer) struct Workspace {
    splitter: WordSplitter,
    batch: SpanBatch,
    quick_bert: QuickBert,
    normalized: String,
}

struct Encoder<'a> {
    model: &'a Model,
    splitter: &'a mut WordSplitter,
    batch: &'a mut SpanBatch,
}

impl SpanEncoder for Encoder<'_> {
    #[inline(always)]
    fn find_spans(
        &self,
        cpu: impl Cpu,
        window: &Window,
        _: &str,
        length: usize,
        spans: &mut Spans,
    ) -> usize {
        bert::find_spans(cpu, window, length, spans)
    }

    fn first_span(&self, text: &str) -> usize {
        bert::first_span(text)
    }

    #[inline(always)]
    fn encode<const SPANS: bool>(
        &mut self,
        span: &str,
        base: usize,
        stop: usize,
        out: &mut Tokens,
    ) {
        self.splitter
            .encode::<SPANS>(self.model, span, base, stop, out);
    }

    #[inline(always)]
    fn encode_all<'a, const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        spans: impl Iterator<Item = Span<'a>> + Clone,
        out: &mut Tokens,
        ends: &mut Vec<usize>,
    ) {
        let texts = spans.map(|span| span.text);
        self.batch
            .encode::<SPANS>(cpu, self.model, self.splitter, texts, out, ends);
    }
}

impl Family for Model {
    type Workspace = Workspace;

    const CACHE_GROWTH: Growth = Growth::with_last_crowd(4);

    #[inline]
    fn encode<const SPANS: bool>(
        &self,
        cpu: impl Cpu,
        scratch: &mut Scratch<Workspace>,
        passage: Passage,
        stop: usize,
        out: &mut Tokens,
    ) {
        let Passage {
            text,
            base,
            skip_special,
            ..
        } = passage;
        let Workspace {
            splitter,
            batch,
            quick_bert,
            normalized,
        } = &mut scratch.workspace;
        let mut encoder = Encoder {
            model: self,
            splitter,
            batch,
        };
        let mut is_stable = false;
        let occurs = |added: &&Matcher| {
            is_stable = quick_bert.normalize(self.settings.normalizer, text, normalized);
            added.find(normalized, skip_special).next().is_some()
        };
        let Some(added) = self.normalized_tokens.as_deref().filter(occurs) else {
            return scratch
                .cache
                .encode::<SPANS>(cpu, &mut encoder, text, base, stop, out);
        };
        if SPANS || !is_stable {
            splitter.normalize::<SPANS>(self, text, base);
            return splitter.encode_normalized::<SPANS>(self, Some(added), skip_special, out);
        }
        added::split(Some(added), normalized, skip_special, |fragment| {
            match fragment {
                Fragment::Token(id, _) => out.ids.push(id),
                Fragment::Text(bytes) => scratch.cache.encode::<false>(
                    cpu,
                    &mut encoder,
                    &normalized[bytes],
                    0,
                    stop,
                    out,
                ),
            }
            out.len() < stop
        });
    }

    fn takes_joined(&self, _: bool) -> bool {
        true
    }

    fn encode_joined<const SPANS: bool>(
        &self,
        cpu: impl Cpu,
        scratch: &mut Scratch<Workspace>,
        texts: &Joined,
        out: &mut JoinedTokens,
    ) {
        let Workspace {
            splitter,
            batch,
            quick_bert,
            normalized,
        } = &mut scratch.workspace;
        if let Some(added) = &self.normalized_tokens {
            for (index, is_left_out) in out.is_left_out.iter_mut().enumerate() {
                quick_bert.normalize(self.settings.normalizer, texts.get(index), normalized);
                *is_left_out |= added.may_occur(normalized);
            }
        }
        let mut encoder = Encoder {
            model: self,
            splitter,
            batch,
        };
        scratch
            .cache
            .encode_joined::<SPANS>(cpu, &mut encoder, texts, out);
    }
}

pub(in crate::tokenizer) struct WordPiece {
    pub settings: Settings,
    /// Built on first use, so that a job's other threads can read input meanwhile.
    model: OnceLock<Option<Model>>,
    normalized_tokens: Option<Arc<Matcher>>,
    driver: Driver<Workspace>,
}

impl WordPiece {
    pub fn new(settings: Settings, added: &[AddedToken]) -> Result<Self> {
        let normalized_tokens =
            Matcher::of_normalized(added, |token| settings.normalizer.normalize(token))?;
        Ok(Self {
            settings,
            model: OnceLock::new(),
            normalized_tokens: normalized_tokens.map(Arc::new),
            driver: Driver::new(Matcher::of_raw(added)?),
        })
    }

    pub fn session(&self, vocabulary: &Vocabulary) -> Result<Session<'_, Model>> {
        let model = self
            .model
            .get_or_init(|| Model::new(self, vocabulary))
            .as_ref();
        self.driver
            .session(model.ok_or_else(|| Error::tokenizer("the vocabulary is too large to index"))?)
    }

    /// The words of `text` as the model splits them, with their case and accents.
    pub fn for_each_word(&self, text: &str, skip_special: bool, mut emit: impl FnMut(&str)) {
        let keeping_case = Normalizer {
            lowercase: false,
            strip_accents: false,
            ..self.settings.normalizer
        };
        added::split(
            self.driver.raw_tokens.as_ref(),
            text,
            skip_special,
            |part| {
                match part {
                    Fragment::Token(_, range) => emit(text[range].trim()),
                    Fragment::Text(range) => {
                        for_each_word(&keeping_case.normalize(&text[range]), |_, word| emit(word))
                    }
                }
                true
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tokenizer;

    use crate::tokenizer::pretokenize::simd::Portable;

    /// Words of every length and of several scripts, many of which repeat.
    fn prose(random: &mut fastrand::Rng) -> String {
        let parts = [
            "the", "ing", "Un", "é", "x", "q", "Жи", "한", "東", "\u{1}", "\u{7f}", "\0", "7", " ",
            " ", " ", ",", "\n",
        ];
        (0..random.usize(..900))
            .map(|_| parts[random.usize(..parts.len())])
            .collect()
    }

    #[test]
    fn every_cpu_and_cache_size_agrees_with_the_reference() {
        let tokenizer = Tokenizer::default();
        let reference: tokenizers::Tokenizer = tokenizer.to_json().parse().unwrap();
        let engine = tokenizer.0.engine.wordpiece().unwrap();
        for lines in [2, 8, Model::CACHE_GROWTH.most_lines] {
            let mut session = engine.session(&tokenizer.0.vocabulary).unwrap();
            session.scratch = Some(
                Scratch::new(Growth {
                    most_lines: lines,
                    ..Model::CACHE_GROWTH
                })
                .unwrap(),
            );
            let mut random = fastrand::Rng::with_seed(lines as u64);
            for _ in 0..100 {
                let text = prose(&mut random);
                let expected = reference.encode(text.as_str(), false).unwrap();
                let mut found: [Tokens; 4] = Default::default();
                session
                    .tokenize::<false>(&text, false, usize::MAX, &mut found[0])
                    .unwrap();
                session
                    .tokenize_on::<false>(Portable, &text, false, usize::MAX, &mut found[1])
                    .unwrap();
                session
                    .tokenize::<true>(&text, false, usize::MAX, &mut found[2])
                    .unwrap();
                session
                    .tokenize_on::<true>(Portable, &text, false, usize::MAX, &mut found[3])
                    .unwrap();
                for tokens in found.iter() {
                    assert_eq!(tokens.ids, expected.get_ids(), "{text:?}");
                }
                let offsets: Vec<_> = expected
                    .get_offsets()
                    .iter()
                    .map(|&(start, end)| [start as u32, end as u32])
                    .collect();
                for tokens in found[2..].iter() {
                    assert_eq!(tokens.offsets, offsets, "{text:?}");
                }
            }
        }
    }
}
