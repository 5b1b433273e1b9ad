//! The decoders. Each turns a list of strings into another, and the last list is joined.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::stored::{StoredByteLevel, StoredMetaspace};
use crate::tokenizer::decode::PieceJoiner;
use crate::tokenizer::models::bpe::bytes::alphabet;
use crate::tokenizer::needle::{Needle, Overrun, StoredPattern};
use crate::tokenizer::pretokenize::metaspace::Prepend;

static BYTE_OF: LazyLock<HashMap<char, u8>> =
    LazyLock::new(|| alphabet().into_iter().zip(0..=u8::MAX).collect());

#[derive(Deserialize)]
#[serde(tag = "type")]
pub(super) enum TokenDecoder {
    Sequence {
        decoders: Vec<TokenDecoder>,
    },
    ByteLevel(#[expect(dead_code, reason = "only its form is checked")] StoredByteLevel),
    Metaspace(StoredMetaspace),
    WordPiece(PieceJoiner),
    #[serde(rename = "BPEDecoder")]
    EndOfWord {
        suffix: String,
    },
    Replace {
        #[serde(deserialize_with = "needle")]
        pattern: Needle,
        content: String,
    },
    Strip {
        content: char,
        start: usize,
        stop: usize,
    },
    ByteFallback,
    Fuse,
}

fn needle<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Needle, D::Error> {
    let pattern = StoredPattern::deserialize(deserializer)?;
    Needle::new(&pattern).ok_or_else(|| D::Error::custom("we cannot run the pattern"))
}

impl TokenDecoder {
    pub fn apply(&self, tokens: Vec<String>, overrun: &Overrun) -> Vec<String> {
        match self {
            Self::Sequence { decoders } => {
                let steps = decoders.iter();
                steps.fold(tokens, |tokens, step| step.apply(tokens, overrun))
            }
            Self::ByteLevel(_) => vec![unspell(&tokens)],
            Self::Metaspace(metaspace) => rewrite(&tokens, |index, token| {
                // The first token loses all of its markers, and not only the one that was prepended.
                let drops = index == 0 && metaspace.prepend != Prepend::Never;
                token.replace(metaspace.marker, if drops { "" } else { " " })
            }),
            Self::WordPiece(joiner) => rewrite(&tokens, |index, token| {
                let mut text = String::new();
                joiner.append(token, index == 0, &mut text);
                text
            }),
            Self::EndOfWord { suffix } => rewrite(&tokens, |index, token| {
                let is_last = index + 1 == tokens.len();
                token.replace(suffix, if is_last { "" } else { " " })
            }),
            Self::Replace { pattern, content } => rewrite(&tokens, |_, token| {
                let mut replaced = String::new();
                let is_changed = pattern.replace(token, content, overrun, &mut replaced);
                if is_changed { replaced } else { token.into() }
            }),
            Self::Strip {
                content,
                start,
                stop,
            } => rewrite(&tokens, |_, token| {
                strip(token, *content, *start, *stop).into()
            }),
            Self::ByteFallback => join_fallback_bytes(&tokens),
            Self::Fuse => vec![tokens.concat()],
        }
    }
}

fn rewrite(tokens: &[String], new: impl Fn(usize, &str) -> String) -> Vec<String> {
    let indexed = tokens.iter().enumerate();
    indexed.map(|(index, token)| new(index, token)).collect()
}

/// A token with a character outside the alphabet of bytes, as an added one may have, stands for its own text.
fn unspell(tokens: &[String]) -> String {
    let mut bytes = Vec::new();
    for token in tokens {
        let start = bytes.len();
        for c in token.chars() {
            let Some(&byte) = BYTE_OF.get(&c) else {
                bytes.truncate(start);
                bytes.extend(token.bytes());
                break;
            };
            bytes.push(byte);
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Takes `unwanted` off the start of a token up to `leading` times, and off its end up to `trailing` times.
fn strip(token: &str, unwanted: char, leading: usize, trailing: usize) -> &str {
    let is_unwanted = |c: &char| *c == unwanted;
    let before = token.chars().take(leading).take_while(is_unwanted).count();
    let rest = &token[before * unwanted.len_utf8()..];
    let backwards = rest.chars().rev();
    let after = backwards.take(trailing).take_while(is_unwanted).count();
    &rest[..rest.len() - after * unwanted.len_utf8()]
}

/// The byte of a token such as `<0x0A>`.
fn fallback_byte(token: &str) -> Option<u8> {
    let digits = token.strip_prefix("<0x")?.strip_suffix('>')?;
    let byte = u8::from_str_radix(digits, 16).ok();
    byte.filter(|_| digits.len() == 2)
}

/// A run of bytes becomes one string. If any of it is not UTF-8, each of its bytes becomes U+FFFD.
fn join_fallback_bytes(tokens: &[String]) -> Vec<String> {
    let are_bytes =
        |left: &String, right: &String| fallback_byte(left).and(fallback_byte(right)).is_some();
    let mut joined = Vec::with_capacity(tokens.len());
    for run in tokens.chunk_by(are_bytes) {
        let bytes: Option<Vec<u8>> = run.iter().map(|token| fallback_byte(token)).collect();
        match bytes.map(String::from_utf8) {
            None => joined.extend_from_slice(run),
            Some(Ok(text)) => joined.push(text),
            Some(Err(_)) => joined.extend(run.iter().map(|_| char::REPLACEMENT_CHARACTER.into())),
        }
    }
    joined
}
