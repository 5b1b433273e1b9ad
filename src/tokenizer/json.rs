//! Reading and writing `tokenizer.json`.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, IgnoredAny, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::added::AddedToken;
use super::builder::{Draft, Model};
use super::decode::PieceJoiner;
use super::normalizer::Normalizer;
use super::template::Template;
use super::vocabulary::Vocabulary;
use super::{Engine, Tokenizer, wordpiece};
use crate::error::{Error, Result};

#[derive(Deserialize)]
struct File {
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

#[derive(Deserialize)]
struct BertNormalizer {
    clean_text: bool,
    handle_chinese_chars: bool,
    strip_accents: Option<bool>,
    lowercase: bool,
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

pub(super) fn damaged(error: impl fmt::Display) -> Error {
    Error::tokenizer(format!("this is not a valid tokenizer.json: {error}"))
}

impl File {
    /// The first component that the WordPiece engine lacks.
    fn foreign_component(&self) -> Option<String> {
        // Google's files omit the model's type.
        let looks_like_wordpiece =
            self.model.merges.is_none() && self.model.max_input_chars_per_word.is_some();
        let guess = if self.model.merges.is_some() {
            "BPE"
        } else {
            "without a type"
        };
        let model = self
            .model
            .kind
            .as_deref()
            .unwrap_or(if looks_like_wordpiece {
                "WordPiece"
            } else {
                guess
            });
        let other = |section: &Value, ours: &str| section["type"] != ours;
        match () {
            () if model != "WordPiece" => Some(format!("the model {model}")),
            () if !self.normalizer.is_null() && other(&self.normalizer, "BertNormalizer") => {
                Some(format!("the normalizer {}", self.normalizer["type"]))
            }
            () if other(&self.pre_tokenizer, "BertPreTokenizer") => {
                Some(format!("the pre_tokenizer {}", self.pre_tokenizer["type"]))
            }
            () if !self.decoder.is_null() && other(&self.decoder, "WordPiece") => {
                Some(format!("the decoder {}", self.decoder["type"]))
            }
            () => None,
        }
    }

    /// Also says whether stripping accents was left to follow the case setting.
    fn wordpiece(&self) -> Result<(wordpiece::Settings, bool)> {
        let bert = Option::<BertNormalizer>::deserialize(&self.normalizer).map_err(damaged)?;
        let accents_follow_case = bert
            .as_ref()
            .is_none_or(|bert| bert.strip_accents.is_none());
        let normalizer = bert.map_or(Normalizer::IDENTITY, |bert| Normalizer {
            clean_text: bert.clean_text,
            handle_chinese_chars: bert.handle_chinese_chars,
            strip_accents: bert.strip_accents.unwrap_or(bert.lowercase),
            lowercase: bert.lowercase,
        });
        let settings = wordpiece::Settings {
            normalizer,
            unknown: 0,
            prefix: self
                .model
                .continuing_subword_prefix
                .clone()
                .ok_or_else(|| damaged("continuing_subword_prefix is missing"))?,
            max_word_chars: self
                .model
                .max_input_chars_per_word
                .ok_or_else(|| damaged("max_input_chars_per_word is missing"))?,
            joiner: Option::<PieceJoiner>::deserialize(&self.decoder).map_err(damaged)?,
            pieces: self.model.vocab.0.len(),
        };
        Ok((settings, accents_follow_case))
    }
}

pub(super) fn parse(text: &str) -> Result<Draft<'_>> {
    let text = text.trim_start_matches('\u{feff}');
    let file: File = serde_json::from_str(text).map_err(damaged)?;
    if let Some(version) = file.version.as_ref().filter(|version| *version != "1.0") {
        return Err(Error::tokenizer(format!(
            "version {version:?} of tokenizer.json is not supported"
        )));
    }
    if file.model.dropout.is_some_and(|dropout| dropout > 0.0) {
        return Err(Error::tokenizer(
            "BPE dropout is not supported, because it makes ids random; set model.dropout to null",
        ));
    }
    if file.padding["pad_type_id"]
        .as_u64()
        .is_some_and(|id| id != 0)
    {
        return Err(Error::tokenizer(
            "a padding.pad_type_id other than 0 is not supported",
        ));
    }
    let pieces = &file.model.vocab.0;
    let unknown = file
        .model
        .unk_token
        .as_deref()
        .or(file.model.unk_id.and_then(|id| pieces.token(id)))
        .map(String::from);
    let model = match file.foreign_component() {
        Some(component) => Model::Other {
            json: text,
            component,
        },
        None => {
            let (settings, accents_follow_case) = file.wordpiece()?;
            Model::WordPiece {
                settings,
                accents_follow_case,
            }
        }
    };
    let mut draft = Draft::new(
        file.model.vocab.0,
        model,
        Template::from_json(&file.post_processor)?,
    );
    draft.unknown = unknown;
    draft.stored_pad = file.padding["pad_token"].as_str().map(String::from);
    file.added_tokens
        .into_iter()
        .try_for_each(|token| draft.add_numbered(token))?;
    Ok(draft)
}

#[derive(Serialize)]
struct WordPieceModel<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    unk_token: Option<&'a str>,
    continuing_subword_prefix: &'a str,
    max_input_chars_per_word: usize,
    vocab: FirstEntries<'a>,
}

struct FirstEntries<'a>(&'a Vocabulary, usize);

impl Serialize for FirstEntries<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            self.0
                .entries()
                .take_while(|(id, _)| (*id as usize) < self.1)
                .map(|(id, token)| (token, id)),
        )
    }
}

/// Sorts the keys, whose order otherwise depends on the features that `serde_json` was built with.
fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

impl Tokenizer {
    /// The tokenizer as a `tokenizer.json`, with the settings that it was built with.
    pub fn to_json(&self) -> String {
        let [normalizer, pre_tokenizer, decoder, model] = match &self.0.engine {
            Engine::WordPiece(engine) => {
                let settings = &engine.settings;
                let mut normalizer = json!(settings.normalizer);
                normalizer["type"] = "BertNormalizer".into();
                let model = WordPieceModel {
                    kind: "WordPiece",
                    unk_token: self.id_to_token(settings.unknown),
                    continuing_subword_prefix: &settings.prefix,
                    max_input_chars_per_word: settings.max_word_chars,
                    vocab: FirstEntries(&self.0.vocabulary, settings.pieces),
                };
                let model = serde_json::to_string(&model).unwrap_or_default();
                [
                    canonical(normalizer),
                    canonical(json!({"type": "BertPreTokenizer"})),
                    canonical(json!(settings.joiner)),
                    model,
                ]
            }
            #[cfg(feature = "other-families")]
            Engine::General(engine) => engine.sections.clone(),
        };
        let (added, processor) = (
            canonical(json!(self.0.added)),
            canonical(self.0.template.to_json(&self.0.vocabulary)),
        );
        format!(
            "{{\"version\":\"1.0\",\"truncation\":null,\"padding\":null,\"added_tokens\":{added},\"normalizer\":{normalizer},\
             \"pre_tokenizer\":{pre_tokenizer},\"post_processor\":{processor},\"decoder\":{decoder},\"model\":{model}}}\n"
        )
    }

    /// The `tokenizer_config.json` that goes with [`to_json`](Self::to_json): the special tokens and the context size.
    pub fn to_config_json(&self) -> String {
        let mut config = json!({"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": self.context_size()});
        let roles = [
            ("pad_token", self.pad_id()),
            ("unk_token", self.unknown_id()),
            ("cls_token", self.start_id()),
            ("sep_token", self.separator_id()),
            ("mask_token", self.mask_id()),
        ];
        for (role, token) in roles
            .into_iter()
            .filter_map(|(role, id)| Some((role, self.id_to_token(id?)?)))
        {
            config[role] = token.into();
        }
        if let Some(settings) = self.wordpiece() {
            let normalizer = settings.normalizer;
            config["do_lower_case"] = normalizer.lowercase.into();
            config["strip_accents"] = normalizer.strip_accents.into();
            config["tokenize_chinese_chars"] = normalizer.handle_chinese_chars.into();
            config["added_tokens_decoder"] = self
                .0
                .added
                .iter()
                .map(|token| (token.id.to_string(), token.without_id()))
                .collect();
            config["model_input_names"] = json!(["input_ids", "token_type_ids", "attention_mask"]);
            // That class rebuilds BERT's pipeline from these settings, so nothing else may be unusual.
            let has_bert_template = self
                .start_id()
                .zip(self.separator_id())
                .is_some_and(|(start, end)| self.0.template == Template::bert(start, end));
            if has_bert_template
                && normalizer.clean_text
                && settings.prefix == "##"
                && settings.max_word_chars == 100
            {
                config["tokenizer_class"] = "BertTokenizerFast".into();
            }
        }
        config.sort_all_objects();
        format!("{config:#}\n")
    }
}
