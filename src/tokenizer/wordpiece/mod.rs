//! The WordPiece engine. `docs/design.md` leads from the plain algorithm to this one.

mod cache;
mod characters;
mod hot;
mod scan;
mod table;
mod trie;
mod words;

use std::sync::{Mutex, OnceLock};

use self::cache::Cache;
pub(crate) use self::hot::Scratch;
use self::scan::Cpu;
use self::trie::Trie;
use super::added::{self, AddedToken, Fragment, Matcher};
use super::decode::PieceJoiner;
use super::normalizer::{Normalizer, for_each_word};
use super::tokens::Tokens;
use super::vocabulary::Vocabulary;
use crate::error::{Error, Result};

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

struct Model {
    settings: Settings,
    trie: Trie,
}

impl Model {
    fn id_of_character(&self, c: char) -> u32 {
        let piece = self
            .trie
            .longest(&[self.trie.code(c)], false)
            .filter(|_| self.settings.max_word_chars > 0);
        piece.map_or(self.settings.unknown, |(id, _)| id)
    }
}

/// The scratch spaces that no thread is using.
type Idle = Vec<Box<Scratch>>;

pub(crate) struct WordPiece {
    pub settings: Settings,
    /// Built on first use, so that a job's other threads can read input meanwhile.
    model: OnceLock<Option<Model>>,
    raw_tokens: Option<Matcher>,
    normalized_tokens: Option<Matcher>,
    idle: Mutex<Idle>,
}

impl WordPiece {
    pub fn new(settings: Settings, added: &[AddedToken]) -> Result<Self> {
        let matcher = |normalized: bool| {
            Matcher::new(
                added
                    .iter()
                    .filter(|token| token.normalized == normalized)
                    .map(|token| {
                        (
                            token.clone(),
                            if normalized {
                                settings.normalizer.normalize(&token.content)
                            } else {
                                token.content.clone()
                            },
                        )
                    }),
            )
        };
        let raw_tokens = matcher(false)?;
        let normalized_tokens = matcher(true)?;
        Ok(Self {
            settings,
            model: OnceLock::new(),
            raw_tokens,
            normalized_tokens,
            idle: Mutex::default(),
        })
    }

    /// Lends one thread a warm cache, or a new one when all are in use.
    pub fn session(&self, vocabulary: &Vocabulary) -> Result<Session<'_>> {
        let build = || {
            let pieces = vocabulary
                .entries()
                .take_while(|(id, _)| (*id as usize) < self.settings.pieces);
            Some(Model {
                trie: Trie::new(pieces, &self.settings.prefix)?,
                settings: self.settings.clone(),
            })
        };
        let model = self.model.get_or_init(build).as_ref();
        let model =
            model.ok_or_else(|| Error::tokenizer("the vocabulary is too large to index"))?;
        let scratch = self
            .with_idle(Vec::pop)
            .flatten()
            .map_or_else(|| Scratch::new(Cache::LINES).map(Box::new), Ok)?;
        Ok(Session {
            engine: self,
            model,
            scratch: Some(scratch),
        })
    }

    /// Never waits for long: after a `fork`, the lock's holder may not exist.
    fn with_idle<R>(&self, work: impl FnOnce(&mut Idle) -> R) -> Option<R> {
        let attempt = |_| {
            self.idle
                .try_lock()
                .inspect_err(|_| std::hint::spin_loop())
                .ok()
        };
        (0..10_000)
            .find_map(attempt)
            .map(|mut idle| work(&mut idle))
    }

    /// The words of `text` as the model splits them, with their case and accents.
    pub fn for_each_word(&self, text: &str, skip_special: bool, mut emit: impl FnMut(&str)) {
        let keeping_case = Normalizer {
            lowercase: false,
            strip_accents: false,
            ..self.settings.normalizer
        };
        added::split(self.raw_tokens.as_ref(), text, skip_special, |part| {
            match part {
                Fragment::Token(_, range) => emit(text[range].trim()),
                Fragment::Text(range) => {
                    for_each_word(&keeping_case.normalize(&text[range]), |_, word| emit(word))
                }
            }
            true
        });
    }
}

/// The engine and one thread's scratch space, which goes back to the engine on drop.
pub(crate) struct Session<'a> {
    engine: &'a WordPiece,
    model: &'a Model,
    scratch: Option<Box<Scratch>>,
}

impl Session<'_> {
    /// Appends the tokens of `text`, with byte offsets if `SPANS`. It may stop once `out` holds `stop`.
    pub fn tokenize<const SPANS: bool>(
        &mut self,
        text: &str,
        skip_special: bool,
        stop: usize,
        out: &mut Tokens,
    ) {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = scan::Avx2::detect() {
            return self.tokenize_on::<SPANS>(avx2, text, skip_special, stop, out);
        }
        self.tokenize_on::<SPANS>(scan::Portable, text, skip_special, stop, out);
    }

    fn tokenize_on<const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        text: &str,
        skip_special: bool,
        stop: usize,
        out: &mut Tokens,
    ) {
        let Self {
            engine,
            model,
            scratch: Some(scratch),
        } = self
        else {
            return;
        };
        added::split(engine.raw_tokens.as_ref(), text, skip_special, |part| {
            match part {
                Fragment::Token(id, range) => out.push_added::<SPANS>(
                    id,
                    &text[range.clone()],
                    [range.start as u32, range.end as u32],
                ),
                Fragment::Text(range) => {
                    let base = range.start;
                    let text = &text[range];
                    let occurs = |added: &&Matcher| {
                        added
                            .find(
                                scratch.splitter.normalize::<SPANS>(model, text, base),
                                skip_special,
                            )
                            .next()
                            .is_some()
                    };
                    match engine.normalized_tokens.as_ref().filter(occurs) {
                        Some(added) => scratch.splitter.encode_normalized::<SPANS>(
                            model,
                            Some(added),
                            skip_special,
                            out,
                        ),
                        None => cpu.run(
                            #[inline(always)]
                            || scratch.encode::<SPANS>(cpu, model, text, base, stop, out),
                        ),
                    }
                }
            }
            out.len() < stop
        });
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let scratch = self.scratch.take();
        self.engine.with_idle(|idle| idle.extend(scratch));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tokenizer;
    use crate::tokenizer::Engine;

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
        let Engine::WordPiece(engine) = &tokenizer.0.engine else {
            panic!("the default is WordPiece")
        };
        for lines in [1, 8, Cache::LINES] {
            let mut session = engine.session(&tokenizer.0.vocabulary).unwrap();
            session.scratch = Some(Box::new(Scratch::new(lines).unwrap()));
            let mut random = fastrand::Rng::with_seed(lines as u64);
            for _ in 0..100 {
                let text = prose(&mut random);
                let expected = reference.encode(text.as_str(), false).unwrap();
                let mut found: [Tokens; 4] = Default::default();
                session.tokenize::<false>(&text, false, usize::MAX, &mut found[0]);
                session.tokenize_on::<false>(
                    scan::Portable,
                    &text,
                    false,
                    usize::MAX,
                    &mut found[1],
                );
                session.tokenize::<true>(&text, false, usize::MAX, &mut found[2]);
                session.tokenize_on::<true>(
                    scan::Portable,
                    &text,
                    false,
                    usize::MAX,
                    &mut found[3],
                );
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
