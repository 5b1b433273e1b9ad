//! The native engine of every tokenizer but BERT's.
//!
//! A passage is taken in chunks. Each is normalized, its normalized added tokens are cut out, and the rest
//! goes through the span cache: a window at a time, or word by word for offsets.

mod byte_level;
mod chunks;
mod decoder;
mod fragments;
mod general;
mod marked;
mod shape;
mod stored;

use serde::Deserialize;

pub(super) use self::byte_level::ByteLevelBpe;
use self::chunks::Workspace;
use self::decoder::TokenDecoder;
pub(super) use self::general::General;
pub(super) use self::marked::MarkedWords;
pub(super) use self::shape::Shape;
use super::added::Matcher;
use super::driver::Driver;
use super::engine::Entries;
use super::files::sections::Sections;
use super::files::steps::Section;
use super::needle::{Overrun, StoredPattern};
use super::normalize::steps::Steps;
use crate::error::{Error, Result};

/// Refuses a damaged table, and a damaged or huge pattern, on which the reference would panic or take long.
pub(super) fn check_steps(sections: &Sections) -> Result<()> {
    let all = [Section::Normalizer, Section::PreTokenizer, Section::Decoder];
    for step in all.into_iter().flat_map(|section| sections.steps(section)) {
        if let Ok(pattern) = StoredPattern::deserialize(&step["pattern"]) {
            pattern.check()?;
        }
        if step["type"] == "Precompiled" && Steps::parse(&[step]).is_err() {
            return Err(Error::tokenizer(
                "SentencePiece's table of replacements is damaged",
            ));
        }
    }
    Ok(())
}

pub(super) struct Subword {
    pub sections: Sections,
    pub shape: Shape,
    pub driver: Driver<Workspace>,
    decoder: Option<TokenDecoder>,
}

impl Subword {
    /// The error names the first thing that this engine cannot run.
    pub fn new(sections: &Sections, entries: &Entries) -> Result<Self, String> {
        let shape = Shape::recognize(sections, entries)?;
        let decoder = serde_json::from_str::<Option<TokenDecoder>>(&sections.decoder).ok();
        let raw_tokens = Matcher::of_raw(entries.added).map_err(|_| "the added tokens")?;
        Ok(Self {
            decoder: decoder.ok_or("the decoder")?,
            sections: sections.clone(),
            shape,
            driver: Driver::new(raw_tokens),
        })
    }

    pub fn decode(&self, tokens: Vec<String>) -> Result<String> {
        let Some(decoder) = &self.decoder else {
            return Ok(tokens.join(" "));
        };
        let overrun = Overrun::new();
        let text = decoder.apply(tokens, &overrun).concat();
        overrun.into_inner().map_or(Ok(text), Err)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Tokenizer;
    use crate::tokenizer::cache::Growth;
    use crate::tokenizer::driver::{Family, Scratch, Session};
    use crate::tokenizer::engine::Running;
    use crate::tokenizer::pretokenize::simd::Portable;
    use crate::tokenizer::tokens::Tokens;

    fn agrees_with_offsets<F: Family>(mut session: Session<F>) {
        let parts = [
            "a", "ab", "b", " ", " ", "\n", "'s", "1", ".", "é", "\u{a0}", "▁", "東",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        session.scratch = Some(
            Scratch::new(Growth {
                most_lines: 8,
                ..F::CACHE_GROWTH
            })
            .unwrap(),
        );
        for _ in 0..50 {
            let text = String::from_iter(
                (0..random.usize(..1500)).map(|_| parts[random.usize(..parts.len())]),
            );
            let [mut plain, mut portable, mut best]: [Tokens; 3] = Default::default();
            session
                .tokenize::<true>(&text, false, usize::MAX, &mut plain)
                .unwrap();
            session
                .tokenize_on::<false>(Portable, &text, false, usize::MAX, &mut portable)
                .unwrap();
            session
                .tokenize::<false>(&text, false, usize::MAX, &mut best)
                .unwrap();
            assert!(
                plain.ids == portable.ids && plain.ids == best.ids,
                "{text:?}"
            );
        }
    }

    #[test]
    fn every_cpu_agrees_with_the_plain_rules_under_a_tiny_cache() {
        let pieces = ["?", "a", "b", "Ġ", "▁", "ab", "Ġa", "▁a", "ĠĠ"];
        let vocab = serde_json::Map::from_iter(
            (0..)
                .zip(pieces)
                .map(|(id, piece)| (piece.into(), json!(id))),
        );
        let model = json!({"type": "BPE", "unk_token": "?", "vocab": vocab, "merges": ["Ġ Ġ", "Ġ a", "▁ a", "a b"]});
        for pre_tokenizer in [
            json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false}),
            json!({"type": "Metaspace", "replacement": "▁"}),
            json!({"type": "Whitespace"}),
        ] {
            let file = json!({"pre_tokenizer": pre_tokenizer, "model": model});
            let tokenizer = Tokenizer::builder()
                .build_from_json(&file.to_string(), None)
                .unwrap();
            match tokenizer.0.engine.start(&tokenizer.0.vocabulary).unwrap() {
                Running::ByteLevel(session) => agrees_with_offsets(session),
                Running::Marked(session) => agrees_with_offsets(session),
                Running::General(session) => agrees_with_offsets(session),
                _ => panic!("the shape is known"),
            }
        }
    }
}
