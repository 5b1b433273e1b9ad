//! A tokenizer as `tokenizer.json` and `tokenizer_config.json`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::config::{
    ADDED_TOKENS_DECODER, ADDITIONAL_TOKENS, Config, EXTRA_TOKENS, FIRST_POSITION, PLAIN_TOKENS,
    SPACE_SPLIT_WORDS,
};
use super::positions::guess_first;
use super::sections::{Sections, canonical};
use crate::options::RowDefaults;
use crate::tokenizer::Tokenizer;
use crate::tokenizer::engine::Engine;
use crate::tokenizer::models::wordpiece::Settings;
use crate::tokenizer::template::Template;

/// Keys that describe the files that were loaded, or that are written anew from the tokenizer.
const STALE_KEYS: [&str; 20] = [
    ADDED_TOKENS_DECODER,
    ADDITIONAL_TOKENS,
    EXTRA_TOKENS,
    FIRST_POSITION,
    PLAIN_TOKENS,
    SPACE_SPLIT_WORDS,
    "add_prefix_space",
    "auto_map",
    "backend",
    "do_basic_tokenize",
    "is_local",
    "local_files_only",
    "max_len",
    "model_specific_special_tokens",
    "name_or_path",
    "never_split",
    "padding_side",
    "split_special_tokens",
    "trim_offsets",
    "truncation_side",
];

/// What a model's side files say that changes no id, and is kept for the tools that load a saved folder.
pub(crate) struct Extras {
    /// The token of each role, such as `bos_token`.
    named: BTreeMap<String, String>,
    settings: Map<String, Value>,
}

impl Extras {
    pub(super) fn new(named: BTreeMap<String, String>, config: &Config) -> Self {
        let mut settings = config.settings.as_object().cloned().unwrap_or_default();
        settings.retain(|key, _| {
            !STALE_KEYS.contains(&key.as_str())
                && !key.ends_with("_file")
                && !key.ends_with("_token")
        });
        let unnamed = config.unnamed_tokens();
        if !unnamed.is_empty() {
            let contents = unnamed.into_iter().map(|token| token.content);
            settings.insert(ADDITIONAL_TOKENS.into(), contents.collect());
        }
        Self { named, settings }
    }

    pub fn named_token(&self, role: &str) -> Option<&str> {
        self.named.get(role).map(String::as_str)
    }
}

#[derive(Serialize)]
struct WordPieceModel<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    unk_token: Option<&'a str>,
    continuing_subword_prefix: &'a str,
    max_input_chars_per_word: usize,
    #[serde(serialize_with = "in_order_of_id")]
    vocab: Vec<(&'a str, u32)>,
}

fn in_order_of_id<S: Serializer>(vocab: &[(&str, u32)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(vocab.iter().copied())
}

impl Tokenizer {
    /// The tokenizer as a `tokenizer.json`, with the settings that it was built with.
    pub fn to_json(&self) -> String {
        let Sections {
            normalizer,
            pre_tokenizer,
            decoder,
            model,
        } = match &self.0.engine {
            Engine::WordPiece(engine) => self.bert_sections(&engine.settings),
            #[cfg(feature = "subwords")]
            Engine::Subword(engine) => engine.sections.clone(),
            #[cfg(feature = "other-families")]
            Engine::Reference(engine) => engine.sections.clone(),
        };
        let added = canonical(json!(self.0.added));
        let processor = canonical(self.0.template.to_json(&self.0.vocabulary));
        format!(
            "{{\"version\":\"1.0\",\"truncation\":null,\"padding\":null,\"added_tokens\":{added},\
             \"normalizer\":{normalizer},\"pre_tokenizer\":{pre_tokenizer},\
             \"post_processor\":{processor},\"decoder\":{decoder},\"model\":{model}}}\n"
        )
    }

    fn bert_sections(&self, settings: &Settings) -> Sections {
        let mut normalizer = json!(settings.normalizer);
        normalizer["type"] = "BertNormalizer".into();
        let pieces = self
            .vocab()
            .take_while(|(id, _)| (*id as usize) < settings.pieces);
        let model = WordPieceModel {
            kind: "WordPiece",
            unk_token: self.id_to_token(settings.unknown),
            continuing_subword_prefix: &settings.prefix,
            max_input_chars_per_word: settings.max_word_chars,
            vocab: pieces.map(|(id, token)| (token, id)).collect(),
        };
        Sections {
            normalizer: canonical(normalizer),
            pre_tokenizer: canonical(json!({"type": "BertPreTokenizer"})),
            decoder: canonical(json!(settings.joiner)),
            model: serde_json::to_string(&model).unwrap_or_default(),
        }
    }

    /// The `tokenizer_config.json` that goes with [`to_json`](Self::to_json): the special tokens, the
    /// context size and the other settings.
    pub fn to_config_json(&self) -> String {
        let mut config = Value::Object(self.0.extras.settings.clone());
        config["tokenizer_class"] = "PreTrainedTokenizerFast".into();
        config["model_max_length"] = self.context_size().into();
        self.write_named_tokens(&mut config);
        if self.0.defaults != RowDefaults::default() {
            config["padding_side"] = self.padding_side().name().into();
            config["truncation_side"] = self.truncation_side().name().into();
            config["split_special_tokens"] = self.split_special_tokens().into();
        }
        if let Some(yes) = self.add_prefix_space() {
            config["add_prefix_space"] = yes.into();
        }
        if self.0.engine.lacks_prefix_space() {
            config[SPACE_SPLIT_WORDS] = self.spaces_split_words().into();
        }
        if self.first_position() > 0 || guess_first(&self.0.vocabulary, &self.0.template) > 0 {
            config[FIRST_POSITION] = self.first_position().into();
        }
        if let Some(settings) = self.wordpiece() {
            self.write_bert_settings(settings, &mut config);
        }
        config.sort_all_objects();
        format!("{config:#}\n")
    }

    fn write_named_tokens(&self, config: &mut Value) {
        let mut named = self.0.extras.named.clone();
        let own = [
            ("pad_token", self.pad_token()),
            ("unk_token", self.unknown_token()),
            ("cls_token", self.start_token()),
            ("sep_token", self.separator_token()),
            ("mask_token", self.mask_token()),
        ];
        for (role, token) in own {
            if let Some(token) = token {
                named.insert(role.into(), token.into());
            }
        }
        let mut plain = BTreeSet::new();
        for (role, token) in &named {
            config[role] = token.as_str().into();
            let added = self.token_to_id(token).and_then(|id| self.added_token(id));
            if added.is_none_or(|added| !added.special) {
                plain.insert(token);
            }
        }
        if !plain.is_empty() {
            config[PLAIN_TOKENS] = json!(plain);
        }
    }

    fn write_bert_settings(&self, settings: &Settings, config: &mut Value) {
        let normalizer = settings.normalizer;
        config["do_lower_case"] = normalizer.lowercase.into();
        config["strip_accents"] = normalizer.strip_accents.into();
        config["tokenize_chinese_chars"] = normalizer.handle_chinese_chars.into();
        let added = self.0.added.iter();
        config[ADDED_TOKENS_DECODER] = added
            .map(|token| (token.id.to_string(), token.without_id()))
            .collect();
        if config.get("model_input_names").is_none() {
            config["model_input_names"] = json!(["input_ids", "token_type_ids", "attention_mask"]);
        }
        // That class rebuilds BERT's pipeline from these settings, so nothing else may be unusual.
        let ends = self.start_id().zip(self.separator_id());
        if ends.is_some_and(|(start, end)| self.0.template == Template::bert(start, end))
            && normalizer.clean_text
            && settings.prefix == "##"
            && settings.max_word_chars == 100
        {
            config["tokenizer_class"] = "BertTokenizerFast".into();
        }
    }
}
