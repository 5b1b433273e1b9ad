//! Takes a passage in chunks, so that a truncated text is not normalized whole.
//!
//! A chunk ends before a lone space or line end between two words, where the normalizer is seen not to look across.

use std::ops::Range;

use super::fragments::{FragmentWriter, Waiting};
use crate::error::Error;
use crate::tokenizer::added::{self, AddedToken, Fragment, Matcher};
use crate::tokenizer::cache::{Growth, SpanCache, SpanEncoder};
use crate::tokenizer::driver::{Family, Passage, Scratch};
use crate::tokenizer::joined::{Joined, JoinedTokens, MOST_JOINED_BYTES};
use crate::tokenizer::models::any::WordBuffers;
use crate::tokenizer::models::bpe::bytes::ByteWorkspace;
use crate::tokenizer::models::unigram::WordBatch;
use crate::tokenizer::normalize::aligned::Aligned;
use crate::tokenizer::normalize::steps::{Buffers, Steps};
use crate::tokenizer::pretokenize::sequence::StepBuffers;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::tokens::Tokens;

const CHUNK_BYTES: usize = 16 << 10;
/// A generous guess, which sizes the chunks of a text that will be truncated.
const CHUNK_BYTES_PER_TOKEN: usize = 6;
const LEAST_CHUNK_BYTES: usize = 64;

/// The buffers of the models.
#[derive(Default)]
pub(super) struct ModelBuffers {
    pub bytes: ByteWorkspace,
    pub words: WordBuffers,
    pub steps: StepBuffers,
    pub batch: WordBatch,
    /// A word as the model sees it.
    pub word: String,
    /// The score of the best path through the last word that was searched by itself.
    pub score: f64,
}

#[derive(Default)]
pub(in crate::tokenizer) struct Workspace {
    normalizing: Buffers,
    models: ModelBuffers,
    /// A text with a space put before it.
    spaced: String,
    aligned_spaced: Aligned,
    with_offsets: Tokens,
    /// Short texts, once normalized.
    joined: Joined,
    waiting: Waiting,
}

/// Normalized text between added tokens.
pub(super) struct Stretch<'a> {
    pub aligned: &'a Aligned,
    pub bytes: Range<usize>,
    /// It goes on from the chunk before.
    pub continues: bool,
}

/// A pre-tokenizer and a model.
pub(super) trait Segmenter {
    fn preparation(&self) -> &Preparation;

    /// Whether normalized text gets a space before it. `is_first` says that it begins the caller's text.
    fn needs_space(&self, text: &str, is_first: bool) -> bool;

    /// Whether the ids at the start of a text can be told only with its offsets.
    fn start_needs_offsets(&self) -> bool;

    /// Whether a chunk may end between these two normalized texts.
    fn may_cut(&self, before: &str, after: &str) -> bool;

    fn span_encoder<'a>(&'a self, buffers: &'a mut ModelBuffers) -> impl SpanEncoder;

    fn tokens(
        &self,
        cpu: impl Cpu,
        cache: &mut SpanCache,
        buffers: &mut ModelBuffers,
        stretch: Stretch,
        stop: usize,
        out: &mut Tokens,
    );
}

/// What is done to a text before it is split into words.
pub(super) struct Preparation {
    pub steps: Steps,
    /// The added tokens that are matched in normalized text.
    added: Option<Matcher>,
    allows_cuts: bool,
}

impl Preparation {
    /// `marker` is what a space may have become.
    pub fn new(steps: Steps, added: &[AddedToken], marker: char) -> Result<Self, String> {
        let mut buffers = Buffers::default();
        // Otherwise each space of a text would be tried in vain.
        let mut allows_cuts = steps.normalize_apart("the", " red", &mut buffers).is_some();
        let mut normalize = |token: &str| steps.normalize(token, true, &mut buffers).to_owned();
        for token in added.iter().filter(|token| token.normalized) {
            let pattern = normalize(&token.content);
            let is_space = |c: char| c.is_ascii_whitespace() || c == marker;
            let unspaced = pattern.trim_start_matches(is_space);
            let looks_back = token.single_word && unspaced.len() < pattern.len();
            let looks_ahead =
                token.rstrip || (token.single_word && regex_syntax::is_word_character(marker));
            allows_cuts &= !looks_back && !looks_ahead && !unspaced.contains(is_space);
        }
        let added = Matcher::of_normalized(added, normalize).ok();
        Ok(Self {
            added: added
                .filter(|_| buffers.overrun.get().is_none())
                .ok_or("the added tokens")?,
            steps,
            allows_cuts,
        })
    }

    pub fn normalize(&self, token: &str) -> String {
        self.steps
            .normalize(token, true, &mut Buffers::default())
            .into()
    }
}

/// Three letters or digits on each side of the space at `at`, with that space. No grapheme of under 6 bytes
/// reaches further.
fn neighbourhood(text: &str, at: usize) -> Option<(&str, &str)> {
    fn length(side: impl Iterator<Item = char>) -> Option<usize> {
        let near = side.take(3).take_while(|c| c.is_alphanumeric());
        let (count, bytes) = near.fold((0, 0), |(count, bytes), c| {
            (count + 1, bytes + c.len_utf8())
        });
        (count == 3).then_some(bytes)
    }
    let before = length(text[..at].chars().rev())?;
    let after = length(text[at + 1..].chars())?;
    Some((&text[at - before..at], &text[at..=at + after]))
}

/// The length of the next chunk, which has at least `least` bytes unless the text ends.
fn chunk_length(
    segmenter: &impl Segmenter,
    text: &str,
    least: usize,
    buffers: &mut Buffers,
) -> usize {
    let steps = &segmenter.preparation().steps;
    let mut is_cut = |at: &usize| {
        let Some((before, after)) = neighbourhood(text, *at) else {
            return false;
        };
        let Some([before, after]) = steps.normalize_apart(before, after, buffers) else {
            return false;
        };
        let is_word = |c: char| c.is_alphanumeric();
        before.ends_with(is_word)
            && after.chars().nth(1).is_some_and(is_word)
            && segmenter.may_cut(&before, &after)
    };
    let mut spaces =
        memchr::memchr2_iter(b' ', b'\n', &text.as_bytes()[least..]).map(|at| least + at);
    spaces.find(&mut is_cut).unwrap_or(text.len())
}

#[inline]
fn with_space_if<'a>(needs_space: bool, text: &'a str, room: &'a mut String) -> &'a str {
    if !needs_space {
        return text;
    }
    room.clear();
    room.extend([" ", text]);
    room
}

/// Part of a passage.
#[derive(Clone, Copy)]
struct Chunk<'a> {
    passage: Passage<'a>,
    /// It begins its passage.
    is_start: bool,
    /// The chunk before ended in text, and not in an added token.
    follows_text: bool,
}

impl<S: Segmenter> Family for S {
    type Workspace = Workspace;

    const CACHE_GROWTH: Growth = Growth::with_last_crowd(2);

    #[inline]
    fn encode<const SPANS: bool>(
        &self,
        cpu: impl Cpu,
        scratch: &mut Scratch<Workspace>,
        passage: Passage,
        stop: usize,
        out: &mut Tokens,
    ) {
        let preparation = self.preparation();
        let offsets_first = !SPANS && passage.base == 0 && self.start_needs_offsets();
        let is_whole = !preparation.allows_cuts
            || passage.adds_space
            || (SPANS && preparation.steps.may_shift_offsets(passage.text));
        let mut at = 0;
        let mut follows_text = false;
        while at < passage.text.len() && out.len() < stop {
            let rest = &passage.text[at..];
            let by_offsets = offsets_first && at == 0;
            let tokens = if by_offsets {
                0
            } else {
                (stop - out.len()).min(CHUNK_BYTES / CHUNK_BYTES_PER_TOKEN)
            };
            let length = match LEAST_CHUNK_BYTES + tokens * CHUNK_BYTES_PER_TOKEN {
                least if is_whole || rest.len() <= least => rest.len(),
                least => chunk_length(self, rest, least, &mut scratch.workspace.normalizing),
            };
            let chunk = Chunk {
                passage: Passage {
                    text: &rest[..length],
                    base: passage.base + at,
                    ..passage
                },
                is_start: at == 0,
                follows_text,
            };
            if SPANS {
                follows_text = chunk.tokens(self, cpu, scratch, stop, out);
            } else if by_offsets {
                chunk.ids_by_offsets(self, cpu, scratch, stop, out);
            } else {
                chunk.ids(self, cpu, scratch, stop, out);
            }
            at += length;
        }
    }

    fn failure(workspace: &Workspace) -> Option<&Error> {
        workspace
            .normalizing
            .overrun
            .get()
            .or(workspace.models.steps.overrun.get())
    }

    fn takes_joined(&self, spans: bool) -> bool {
        !spans && !self.start_needs_offsets()
    }

    fn encode_joined<const SPANS: bool>(
        &self,
        cpu: impl Cpu,
        scratch: &mut Scratch<Workspace>,
        texts: &Joined,
        out: &mut JoinedTokens,
    ) {
        let Preparation { steps, added, .. } = self.preparation();
        let Workspace {
            normalizing,
            models,
            spaced,
            joined,
            ..
        } = &mut scratch.workspace;
        let takes_texts_as_they_are = steps.is_empty() && !self.needs_space("any word", true);
        let joined = if takes_texts_as_they_are {
            texts
        } else {
            joined.clear();
            for (index, is_left_out) in out.is_left_out.iter_mut().enumerate() {
                let mut text = steps.normalize(texts.get(index), true, normalizing);
                *is_left_out |= text.len() > MOST_JOINED_BYTES;
                if *is_left_out {
                    text = "";
                }
                let needs_space = !text.is_empty() && self.needs_space(text, true);
                joined.push(with_space_if(needs_space, text, spaced));
            }
            joined
        };
        if let Some(added) = added {
            added.leave_out(joined, out);
        }
        scratch
            .cache
            .encode_joined::<false>(cpu, &mut self.span_encoder(models), joined, out);
    }
}

impl Chunk<'_> {
    #[inline]
    fn needs_space(self, segmenter: &impl Segmenter, text: &str, is_first: bool) -> bool {
        segmenter.needs_space(text, is_first) || (self.passage.adds_space && !text.starts_with(' '))
    }

    #[inline]
    fn ids(
        self,
        segmenter: &impl Segmenter,
        cpu: impl Cpu,
        scratch: &mut Scratch<Workspace>,
        stop: usize,
        out: &mut Tokens,
    ) {
        let Preparation { steps, added, .. } = segmenter.preparation();
        let Workspace {
            normalizing,
            models,
            spaced,
            waiting,
            ..
        } = &mut scratch.workspace;
        let normalized = steps.normalize(self.passage.text, self.is_start, normalizing);
        let mut writer = FragmentWriter {
            cpu,
            cache: &mut scratch.cache,
            encoder: segmenter.span_encoder(models),
            waiting,
            stop,
            out,
        };
        let needs_space = |text: &str, start: usize| {
            !text.is_empty() && self.needs_space(segmenter, text, self.passage.base + start == 0)
        };
        let mut start = 0;
        if let Some(added) = added {
            for (id, bytes) in added.find(normalized, self.passage.skip_special) {
                let text = normalized.get(start..bytes.start).unwrap_or_default();
                writer.push(with_space_if(needs_space(text, start), text, spaced), id);
                start = bytes.end;
                if writer.is_full() {
                    break;
                }
            }
        }
        let text = &normalized[start..];
        writer.push_last(with_space_if(needs_space(text, start), text, spaced));
    }

    fn ids_by_offsets(
        self,
        segmenter: &impl Segmenter,
        cpu: impl Cpu,
        scratch: &mut Scratch<Workspace>,
        stop: usize,
        out: &mut Tokens,
    ) {
        let mut tokens = std::mem::take(&mut scratch.workspace.with_offsets);
        tokens.truncate(0);
        tokens.restart_words();
        self.tokens(segmenter, cpu, scratch, stop - out.len(), &mut tokens);
        out.ids.extend(&tokens.ids);
        scratch.workspace.with_offsets = tokens;
    }

    /// Says whether the chunk ends in text.
    fn tokens(
        self,
        segmenter: &impl Segmenter,
        cpu: impl Cpu,
        scratch: &mut Scratch<Workspace>,
        stop: usize,
        out: &mut Tokens,
    ) -> bool {
        let Passage {
            text,
            base,
            skip_special,
            ..
        } = self.passage;
        let Preparation { steps, added, .. } = segmenter.preparation();
        let Workspace {
            normalizing,
            models,
            aligned_spaced,
            ..
        } = &mut scratch.workspace;
        let aligned = steps.align(text, base, self.is_start, normalizing);
        let mut ends_in_text = false;
        added::split(added.as_ref(), &aligned.text, skip_special, |fragment| {
            ends_in_text = matches!(fragment, Fragment::Text(_));
            match fragment {
                Fragment::Token(id, bytes) => {
                    out.push_added::<true>(id, &aligned.text[bytes.clone()], aligned.source(bytes))
                }
                Fragment::Text(bytes) => {
                    let first_source = aligned.source(bytes.start..bytes.start + 1);
                    let mut stretch = Stretch {
                        continues: self.follows_text && bytes.start == 0,
                        aligned,
                        bytes,
                    };
                    let normalized = &aligned.text[stretch.bytes.clone()];
                    if self.needs_space(segmenter, normalized, first_source[0] == 0) {
                        aligned_spaced.clear();
                        aligned_spaced.push(' ', first_source);
                        aligned_spaced.copy_from(aligned, stretch.bytes);
                        stretch.aligned = aligned_spaced;
                        stretch.bytes = 0..aligned_spaced.text.len();
                    }
                    segmenter.tokens(cpu, &mut scratch.cache, models, stretch, stop, out);
                }
            }
            out.len() < stop
        });
        ends_in_text
    }
}
