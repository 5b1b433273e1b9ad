//! Reading `tokenizer.json`.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, IgnoredAny, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::draft::{BertComponents, Components, TokenizerDraft};
use super::sections::Sections;
use super::without_bom;
use crate::error::{Error, Result};
use crate::options::Side;
use crate::tokenizer::added::AddedToken;
use crate::tokenizer::decode::PieceJoiner;
use crate::tokenizer::models::wordpiece::Settings;
use crate::tokenizer::normalize::bert::{Normalizer, StoredNormalizer};
use crate::tokenizer::template::Template;
use crate::tokenizer::vocabulary::Vocabulary;

#[derive(Deserialize)]
struct JsonFile {
    version: Option<String>,
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
    #[serde(default)]
    decoder: Value,
    #[serde(default)]
    padding: Value,
    #[serde(default)]
    truncation: Value,
    model: ModelSection,
}

#[derive(Deserialize)]
struct ModelSection {
    #[serde(rename = "type")]
    kind: Option<String>,
    vocab: Pieces,
    merges: Option<IgnoredAny>,
    dropout: Option<f64>,
    unk_token: Option<String>,
    unk_id: Option<u32>,
    continuing_subword_prefix: Option<String>,
    max_input_chars_per_word: Option<usize>,
}

/// A map from token to id, or Unigram's list of tokens and scores.
struct Pieces(Vocabulary);

#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Pieces {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Pieces;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a vocabulary")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pieces, A::Error> {
                let mut vocabulary = Vocabulary::with_capacity(1 << 15);
                while let Some((Borrowed(token), id)) = map.next_entry()? {
                    vocabulary.insert(&token, id).map_err(de::Error::custom)?;
                }
                Ok(Pieces(vocabulary))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Pieces, A::Error> {
                let mut vocabulary = Vocabulary::default();
                while let Some((Borrowed(token), IgnoredAny)) = list.next_element()? {
                    vocabulary
                        .insert(&token, vocabulary.len())
                        .map_err(de::Error::custom)?;
                }
                Ok(Pieces(vocabulary))
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

fn damaged(error: impl fmt::Display) -> Error {
    Error::tokenizer(format!("this is not a valid tokenizer.json: {error}"))
}

/// The side that the section `padding` or `truncation` names.
fn side(section: &Value) -> Side {
    if section["direction"] == "Left" {
        Side::Left
    } else {
        Side::Right
    }
}

impl JsonFile {
    /// Older files omit the model's type.
    fn algorithm(&self) -> &str {
        match &self.model.kind {
            Some(kind) => kind,
            None if self.model.merges.is_some() => "BPE",
            None if self.model.max_input_chars_per_word.is_some() => "WordPiece",
            None if self.model.unk_id.is_some() => "Unigram",
            None => "without a type",
        }
    }

    /// The first component that the WordPiece engine lacks.
    fn foreign_component(&self) -> Option<String> {
        if self.algorithm() != "WordPiece" {
            Some(format!("the model {}", self.algorithm()))
        } else if !self.normalizer.is_null() && self.normalizer["type"] != "BertNormalizer" {
            Some(format!("the normalizer {}", self.normalizer["type"]))
        } else if self.pre_tokenizer["type"] != "BertPreTokenizer" {
            Some(format!("the pre_tokenizer {}", self.pre_tokenizer["type"]))
        } else if !self.decoder.is_null() && self.decoder["type"] != "WordPiece" {
            Some(format!("the decoder {}", self.decoder["type"]))
        } else {
            None
        }
    }

    fn bert_components(&self) -> Result<BertComponents> {
        let bert = Option::<StoredNormalizer>::deserialize(&self.normalizer).map_err(damaged)?;
        let accents_follow_case = bert
            .as_ref()
            .is_none_or(|bert| bert.strip_accents.is_none());
        let normalizer = bert.map_or(Normalizer::IDENTITY, |bert| bert.in_force());
        let prefix = self.model.continuing_subword_prefix.clone();
        let max_word_chars = self.model.max_input_chars_per_word;
        let settings = Settings {
            normalizer,
            unknown: 0,
            prefix: prefix.ok_or_else(|| damaged("continuing_subword_prefix is missing"))?,
            max_word_chars: max_word_chars
                .ok_or_else(|| damaged("max_input_chars_per_word is missing"))?,
            joiner: Option::<PieceJoiner>::deserialize(&self.decoder).map_err(damaged)?,
            pieces: self.model.vocab.0.len(),
        };
        Ok(BertComponents {
            settings,
            accents_follow_case,
        })
    }

    fn check_supported(&self) -> Result<()> {
        if let Some(version) = self.version.as_ref().filter(|version| *version != "1.0") {
            return Err(Error::tokenizer(format!(
                "version {version:?} of tokenizer.json is not supported"
            )));
        }
        if self.model.dropout.is_some_and(|dropout| dropout > 0.0) {
            return Err(Error::tokenizer(
                "BPE dropout is not supported, because it makes ids random; set model.dropout to null",
            ));
        }
        if self.padding["pad_type_id"]
            .as_u64()
            .is_some_and(|id| id != 0)
        {
            return Err(Error::tokenizer(
                "a padding.pad_type_id other than 0 is not supported",
            ));
        }
        Ok(())
    }
}

pub(super) fn parse(text: &str) -> Result<TokenizerDraft> {
    let text = without_bom(text);
    let file: JsonFile = serde_json::from_str(text).map_err(damaged)?;
    file.check_supported()?;
    let components = match file.foreign_component() {
        None => Components::Bert(file.bert_components()?),
        Some(component) => Components::Other {
            sections: Sections::read(text).map_err(damaged)?,
            component,
        },
    };
    let algorithm = file.algorithm().to_owned();
    let mut draft = TokenizerDraft::new(file.model.vocab.0, &algorithm, components);
    let numbered_unknown = file.model.unk_id.and_then(|id| draft.vocabulary.token(id));
    draft.unknown = file.model.unk_token.or(numbered_unknown.map(String::from));
    draft.template = Template::from_json(&file.post_processor)?;
    draft.is_from_json = true;
    draft.listed = file.added_tokens;
    draft.stored_pad = file.padding["pad_token"].as_str().map(String::from);
    draft.defaults.padding_side = side(&file.padding);
    draft.defaults.truncation_side = side(&file.truncation);
    Ok(draft)
}

/// Reads `vocab.json`, a map from token to id.
pub(super) fn parse_vocab(text: &str) -> Result<Vocabulary> {
    let Pieces(vocabulary) = serde_json::from_str(without_bom(text))
        .map_err(|error| Error::tokenizer(format!("this is not a valid vocab.json: {error}")))?;
    Ok(vocabulary)
}
