//! Byte-pair encoding over characters. `bytes` runs it on bytes.

mod batch;
mod blocks;
pub(in crate::tokenizer) mod bytes;
mod merges;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::de::{self, SeqAccess};
use serde::{Deserialize, Deserializer};

use self::blocks::{LONGEST_WHOLE, block_lengths};
use self::merges::{Lookup, Merge, Merges};
use crate::tokenizer::vocabulary::Vocabulary;

/// Characters below this have their ids in a table.
const COMMON_CHARACTERS: u32 = 0x3000;

#[derive(Deserialize)]
struct StoredModel<'a> {
    #[serde(borrow)]
    merges: Vec<StoredMerge<'a>>,
    unk_token: Option<String>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
    fuse_unk: Option<bool>,
    byte_fallback: Option<bool>,
    ignore_merges: Option<bool>,
}

/// Older files write a merge as one string, with a space between its two tokens.
struct StoredMerge<'a>([Cow<'a, str>; 2]);

#[derive(Deserialize)]
struct Token<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for StoredMerge<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        fn halves<E: de::Error>(merge: &str) -> Result<[&str; 2], E> {
            let halves = merge
                .split_once(' ')
                .filter(|(_, right)| !right.contains(' ') && !merge.starts_with("#version"));
            halves
                .map(Into::into)
                .ok_or_else(|| E::custom("a merge is not two tokens"))
        }

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = StoredMerge<'de>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a merge")
            }

            fn visit_borrowed_str<E: de::Error>(self, merge: &'de str) -> Result<Self::Value, E> {
                Ok(StoredMerge(halves(merge)?.map(Cow::from)))
            }

            fn visit_str<E: de::Error>(self, merge: &str) -> Result<Self::Value, E> {
                Ok(StoredMerge(
                    halves(merge)?.map(|half| half.to_owned().into()),
                ))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                let [Token(left), Token(right)] =
                    Deserialize::deserialize(de::value::SeqAccessDeserializer::new(list))?;
                Ok(StoredMerge([left, right]))
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

/// A word on its way to being merged.
#[derive(Default)]
pub(in crate::tokenizer) struct Symbols {
    ids: Vec<u32>,
    /// For each, the bytes that it and the earlier ones stand for.
    ends: Vec<u32>,
}

impl Symbols {
    fn push(&mut self, id: u32, bytes: usize) {
        self.ids.push(id);
        self.ends
            .push(self.ends.last().unwrap_or(&0) + bytes as u32);
    }

    fn clear(&mut self) {
        self.ids.clear();
        self.ends.clear();
    }

    /// Calls `emit` with each id, and its bytes in a word where these symbols start at `base`. Gives their end.
    #[inline]
    fn merge(
        &mut self,
        merges: Lookup,
        base: usize,
        mut emit: impl FnMut(u32, Range<usize>),
    ) -> usize {
        let mut start = base;
        merges.merge(&mut self.ids, |id, count| {
            let end = base + self.ends[count - 1] as usize;
            emit(id, start..end);
            start = end;
        });
        start
    }
}

pub(in crate::tokenizer) struct Bpe {
    vocabulary: Arc<Vocabulary>,
    /// Ids from here on are added tokens, which the model does not know.
    pieces: usize,
    merges: Merges,
    /// The last character of each merge's left token, with the first of its right one.
    joints: Vec<[char; 2]>,
    character_ids: Vec<Option<u32>>,
    /// For a character that the vocabulary lacks. All are `None` without byte fallback.
    byte_ids: Vec<Option<u32>>,
    unknown: Option<u32>,
    fuses_unknown: bool,
    /// A word that is a token is not merged.
    pub ignores_merges: bool,
    /// The vocabulary has it before each character of a word but the first.
    prefix: String,
    /// The vocabulary has it after the last.
    suffix: String,
}

/// The ids of the tokens `<0x00>` to `<0xFF>`.
pub(super) fn byte_fallback_ids(
    has_fallback: bool,
    id_of: impl Fn(&str) -> Option<u32>,
) -> Vec<Option<u32>> {
    (0..=255)
        .map(|byte| id_of(&format!("<0x{byte:02X}>")).filter(|_| has_fallback))
        .collect()
}

impl Bpe {
    /// `model` is the section of `tokenizer.json`. The error names what we cannot run.
    pub fn new(model: &str, vocabulary: Arc<Vocabulary>, pieces: usize) -> Result<Self, String> {
        let stored: StoredModel =
            serde_json::from_str(model).map_err(|_| "the form of the model")?;
        let prefix = stored.continuing_subword_prefix.unwrap_or_default();
        let suffix = stored.end_of_word_suffix.unwrap_or_default();
        let has_fallback = stored.byte_fallback == Some(true);
        // The reference would spell the affix in bytes too, with offsets past the word's end.
        if has_fallback && !(prefix.is_empty() && suffix.is_empty()) {
            return Err("byte fallback beside a prefix or a suffix".into());
        }
        let id_of = |token: &str| vocabulary.id(token).filter(|&id| (id as usize) < pieces);
        let known = |token: &str| id_of(token).ok_or("a token that the vocabulary lacks");
        let mut merges = Vec::with_capacity(stored.merges.len());
        let mut joints = Vec::with_capacity(stored.merges.len());
        let mut joined = String::new();
        for StoredMerge([left, right]) in &stored.merges {
            joined.clear();
            let unprefixed = right
                .get(prefix.len()..)
                .ok_or("a merge without the prefix")?;
            joined.extend([&**left, unprefixed]);
            merges.push(Merge {
                left: known(left)?,
                right: known(right)?,
                merged: known(&joined)?,
            });
            joints.push(
                left.chars()
                    .next_back()
                    .zip(right.chars().next())
                    .ok_or("an empty token")?
                    .into(),
            );
        }
        let character_id = |point| id_of(char::from_u32(point)?.encode_utf8(&mut [0; 4]));
        Ok(Self {
            merges: Merges::new(&merges).ok_or("the number of merges")?,
            joints,
            character_ids: (0..COMMON_CHARACTERS).map(character_id).collect(),
            byte_ids: byte_fallback_ids(has_fallback, id_of),
            unknown: stored.unk_token.as_deref().map(known).transpose()?,
            fuses_unknown: stored.fuse_unk == Some(true),
            ignores_merges: stored.ignore_merges == Some(true),
            prefix,
            suffix,
            vocabulary,
            pieces,
        })
    }

    pub fn has_affixes(&self) -> bool {
        !self.prefix.is_empty() || !self.suffix.is_empty()
    }

    /// Whether a character may give no token. `is_spelled` says that each stands for a byte of UTF-8.
    pub fn may_drop(&self, is_spelled: bool) -> bool {
        let mut spellings = (0..=u8::MAX)
            .zip(bytes::alphabet())
            .filter(|(byte, _)| bytes::is_in_utf8(*byte));
        let knows_all = is_spelled
            && !self.has_affixes()
            && spellings.all(|(_, c)| self.id_of_character(c).is_some());
        self.unknown.is_none() && !knows_all && self.byte_ids.contains(&None)
    }

    fn id_of(&self, token: &str) -> Option<u32> {
        self.vocabulary
            .id(token)
            .filter(|&id| (id as usize) < self.pieces)
    }

    fn id_of_character(&self, c: char) -> Option<u32> {
        match self.character_ids.get(c as usize) {
            Some(&id) => id,
            None => self.id_of(c.encode_utf8(&mut [0; 4])),
        }
    }

    /// The id of the character `c`, which stands at byte `at` of its word.
    #[inline(always)]
    fn id_in_word(&self, word: &str, at: usize, c: char) -> Option<u32> {
        let end = at + c.len_utf8();
        let prefix = if at > 0 { &self.prefix[..] } else { "" };
        let suffix = if end == word.len() {
            &self.suffix[..]
        } else {
            ""
        };
        match prefix.is_empty() && suffix.is_empty() {
            true => self.id_of_character(c),
            false => self.id_of(&[prefix, &word[at..end], suffix].concat()),
        }
    }

    /// The characters, in order, after which a marker may be merged with what comes before. `None` if that
    /// cannot be told from the text.
    pub fn bound_to(&self, marker: char) -> Option<Vec<char>> {
        let mut bound = Vec::from_iter(
            self.joints
                .iter()
                .filter(|joint| joint[1] == marker)
                .map(|joint| joint[0]),
        );
        bound.sort_unstable();
        bound.dedup();
        // Another token stands in for a character that the vocabulary lacks, or the character is dropped.
        let has_all_bytes = self.byte_ids.iter().all(Option::is_some);
        let stand_ins =
            Vec::from_iter(self.byte_ids.iter().flatten().chain(&self.unknown).copied());
        let drops = !has_all_bytes && self.unknown.is_none();
        let is_unsure = drops || (!bound.is_empty() && self.merges.uses_any(stand_ins));
        (!is_unsure && !self.ignores_merges && self.id_of_character(marker).is_some())
            .then_some(bound)
    }

    /// Calls `push` with each symbol of a word, and its number of bytes. As in the reference, an unknown token waits
    /// for the next character that the vocabulary has.
    #[inline]
    fn split(&self, word: &str, mut push: impl FnMut(u32, usize)) {
        let mut unknown_bytes = 0;
        let take_unknown = |bytes: &mut usize| {
            let unknown = self.unknown.filter(|_| *bytes > 0)?;
            Some((unknown, std::mem::take(bytes)))
        };
        for (at, c) in word.char_indices() {
            if let Some(id) = self.id_in_word(word, at, c) {
                if let Some((unknown, bytes)) = take_unknown(&mut unknown_bytes) {
                    push(unknown, bytes);
                }
                push(id, c.len_utf8());
                continue;
            }
            let mut bytes = [0; 4];
            let byte_ids = c
                .encode_utf8(&mut bytes)
                .bytes()
                .map(|byte| self.byte_ids[usize::from(byte)]);
            if byte_ids.clone().all(|id| id.is_some()) {
                byte_ids.flatten().for_each(|id| push(id, 1));
                continue;
            }
            if !self.fuses_unknown
                && let Some((unknown, bytes)) = take_unknown(&mut unknown_bytes)
            {
                push(unknown, bytes);
            }
            unknown_bytes += c.len_utf8();
        }
        if let Some((unknown, bytes)) = take_unknown(&mut unknown_bytes) {
            push(unknown, bytes);
        }
    }

    /// Calls `emit` with each id of a word, and the bytes that the reference says it stands for.
    pub fn encode(
        &self,
        word: &str,
        symbols: &mut Symbols,
        mut emit: impl FnMut(u32, Range<usize>),
    ) {
        if let Some(id) = self.ignores_merges.then(|| self.id_of(word)).flatten() {
            return emit(id, 0..word.len());
        }
        symbols.clear();
        if word.len() > LONGEST_WHOLE {
            return self.encode_in_blocks(word, symbols, emit);
        }
        self.split(word, |id, bytes| symbols.push(id, bytes));
        symbols.merge(self.merges.lookup(), 0, emit);
    }

    #[cold]
    fn encode_in_blocks(
        &self,
        word: &str,
        symbols: &mut Symbols,
        mut emit: impl FnMut(u32, Range<usize>),
    ) {
        let merges = self.merges.lookup();
        let lengths = block_lengths(merges, |finder| self.split(word, |id, _| finder.push(id)));
        let mut lengths = lengths.into_iter().peekable();
        let mut base = 0;
        self.split(word, |id, bytes| {
            symbols.push(id, bytes);
            if lengths.next_if_eq(&symbols.ids.len()).is_some() {
                base = symbols.merge(merges, base, &mut emit);
                symbols.clear();
            }
        });
    }
}
