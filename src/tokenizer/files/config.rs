//! The side files of a model folder: `tokenizer_config.json` and its companions.

use std::collections::BTreeMap;

use serde_json::Value;

use super::classes::{Family, ModelClass, OlderFiles};
use super::positions::{TextModel, usable_length};
use super::without_bom;
use crate::error::{Error, Result};
use crate::options::Side;
use crate::tokenizer::added::AddedToken;

/// The roles that every class knows, in the order in which transformers gives new tokens their ids.
pub(super) const ROLES: [&str; 7] = [
    "bos_token",
    "eos_token",
    "unk_token",
    "sep_token",
    "pad_token",
    "cls_token",
    "mask_token",
];
pub(super) const PREFIX_SPACE: &str = "add_prefix_space";
pub(super) const ADDED_TOKENS_DECODER: &str = "added_tokens_decoder";
pub(super) const ADDITIONAL_TOKENS: &str = "additional_special_tokens";
pub(super) const EXTRA_TOKENS: &str = "extra_special_tokens";
/// Our own key: the tokens that have a role and are not special, such as an ordinary word used as padding.
pub(super) const PLAIN_TOKENS: &str = "wordpiece_arrow_plain_tokens";
/// Our own key, since no `config.json` is saved.
pub(super) const FIRST_POSITION: &str = "wordpiece_arrow_first_position";
/// Our own key: whether split words get the space that a byte-level tokenizer puts before no text.
pub(super) const SPACE_SPLIT_WORDS: &str = "wordpiece_arrow_space_split_words";

/// Each file's JSON, or null where there is no such file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    /// `tokenizer_config.json`
    pub settings: Value,
    /// `config.json`
    pub model: Value,
    /// `sentence_bert_config.json`
    pub sentence_model: Value,
    /// `special_tokens_map.json`
    pub special_tokens_map: Value,
    /// `added_tokens.json`
    pub added_tokens: Value,
    /// The files were written from a finished tokenizer, so the settings change nothing in its pipeline.
    pub is_applied: bool,
}

/// A special token and its role, such as `pad_token`.
pub(super) struct NamedToken {
    pub role: String,
    pub token: AddedToken,
}

/// Python writes `Infinity` for an unknown length, which JSON5 allows and JSON does not.
pub(crate) fn parse_side_file(text: &str) -> Result<Value> {
    let value: Value = json5::from_str(without_bom(text))
        .map_err(|error| Error::tokenizer(format!("this is not valid JSON: {error}")))?;
    if !value.is_object() {
        return Err(Error::tokenizer("this should hold a JSON object"));
    }
    Ok(value)
}

/// A special token is written as its text, or as an object with its text and flags.
fn special_token(value: &Value) -> Option<AddedToken> {
    if let Some(content) = value.as_str() {
        return Some(AddedToken::special(content));
    }
    value["content"].as_str()?;
    let token: AddedToken = serde_json::from_value(value.clone()).ok()?;
    Some(AddedToken {
        special: true,
        ..token
    })
}

fn special_tokens(list: &Value) -> Vec<AddedToken> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(special_token).collect()
}

fn invalid(name: &str, expected: &str, found: &Value) -> Error {
    Error::tokenizer(format!(
        "{name} in tokenizer_config.json must be {expected}, not {found}"
    ))
}

impl Config {
    /// The config that [`Tokenizer::to_config_json`](crate::Tokenizer::to_config_json) wrote.
    pub fn applied(text: &str) -> Result<Self> {
        Ok(Self {
            settings: parse_side_file(text)?,
            is_applied: true,
            ..Self::default()
        })
    }

    /// Whether `special_tokens_map.json` and `added_tokens.json` can change nothing.
    pub fn lists_added_tokens(&self) -> bool {
        self.settings[ADDED_TOKENS_DECODER].is_object()
    }

    pub(super) fn class(&self) -> ModelClass<'_> {
        let named = self.settings["tokenizer_class"]
            .as_str()
            .or(self.model["tokenizer_class"].as_str());
        ModelClass::of(named, self.model["model_type"].as_str())
    }

    /// Whether the model's class reads a SentencePiece model, and no other vocabulary file that may lie beside it.
    pub fn wants_sentencepiece(&self) -> bool {
        let family = self.class().family();
        family.is_some_and(|family| matches!(family.older_files, OlderFiles::SentencePiece(_)))
    }

    /// The same files, as if they named this class.
    pub(super) fn with_class(&self, name: &str) -> Self {
        let mut config = self.clone();
        config.settings["tokenizer_class"] = name.into();
        config
    }

    /// The same files, with a token for each role that they leave open.
    pub(super) fn with_tokens<'a>(
        &self,
        tokens: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Self {
        let mut config = self.clone();
        for (role, token) in tokens {
            if let Some(token) = token.filter(|_| !self.states(role)) {
                config.settings[role] = token.into();
            }
        }
        config
    }

    /// A token that the vocabulary lacks is then added, as DeBERTa's `[MASK]` is.
    pub(super) fn with_usual_tokens(&self, family: &Family) -> Self {
        self.with_tokens(ROLES.map(|role| (role, family.usual_token(role))))
    }

    pub(super) fn states(&self, name: &str) -> bool {
        self.settings.get(name).is_some()
    }

    /// Whether the config says that the model has no token in a role.
    pub(super) fn denies(&self, role: &str) -> bool {
        self.settings.get(role).is_some_and(Value::is_null)
    }

    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>> {
        match &self.settings[name] {
            Value::Null => Ok(None),
            Value::Bool(flag) => Ok(Some(*flag)),
            other => Err(invalid(name, "true or false", other)),
        }
    }

    pub(super) fn side(&self, name: &str) -> Result<Option<Side>> {
        let value = &self.settings[name];
        serde_json::from_value(value.clone()).map_err(|_| invalid(name, "right or left", value))
    }

    /// The length that `tokenizer_config.json` states.
    pub(super) fn context_size(&self) -> Result<Option<usize>> {
        let name = if self.states("model_max_length") {
            "model_max_length"
        } else {
            "max_len"
        };
        let stated = &self.settings[name];
        if stated.is_string() {
            return Err(invalid(name, "a number", stated));
        }
        Ok(usable_length(stated))
    }

    pub(super) fn first_position(&self) -> Option<u32> {
        let saved = usable_length(&self.settings[FIRST_POSITION]).map(|first| first as u32);
        let saved = saved.or(self.states(FIRST_POSITION).then_some(0));
        TextModel::of(&self.model).first_position().or(saved)
    }

    /// A finished tokenizer does only what its files say.
    pub(super) fn spaces_split_words(&self) -> Result<bool> {
        Ok(self.flag(SPACE_SPLIT_WORDS)?.unwrap_or(!self.is_applied))
    }

    /// The names in `id2label`, unless an id lacks one or all are the placeholders that transformers makes up.
    pub(super) fn class_names(&self) -> Option<Vec<String>> {
        let by_id = self.model["id2label"].as_object()?;
        let name_of = |id: usize| Some(by_id.get(&id.to_string())?.as_str()?.to_owned());
        let names: Vec<String> = (0..by_id.len()).map(name_of).collect::<Option<_>>()?;
        let is_placeholder = |(id, name): (usize, &String)| *name == format!("LABEL_{id}");
        let are_placeholders = names.iter().enumerate().all(is_placeholder);
        (!are_placeholders).then_some(names)
    }

    /// Refuses a class that tokenizes with a program of its own.
    pub fn check_class(&self) -> Result<()> {
        let class = self.class();
        let stated = self.settings["word_tokenizer_type"].as_str();
        let splitter = stated.filter(|splitter| *splitter != "basic");
        let cause = match splitter.or(class.word_splitter()) {
            Some(splitter) => format!("splits words with {splitter}"),
            None if class.is_own_program() => "tokenizes with Python code of its own".into(),
            None => return Ok(()),
        };
        Err(Error::tokenizer(format!(
            "{} {cause}, which is not supported; if you have a tokenizer.json that gives the model's ids, load it from \
             a folder of its own",
            class.describe()
        )))
    }

    /// The tokens that have a role. The usual roles come first.
    pub(super) fn named_tokens(&self) -> Vec<NamedToken> {
        let mut by_role = BTreeMap::new();
        for file in [&self.settings, &self.special_tokens_map] {
            let entries = file.as_object().into_iter().flatten();
            let roles = entries.filter(|(key, _)| key.ends_with("_token"));
            let own_roles = [EXTRA_TOKENS, "model_specific_special_tokens"]
                .into_iter()
                .filter_map(|key| file[key].as_object())
                .flatten();
            for (role, value) in roles.chain(own_roles) {
                if let Some(token) = special_token(value) {
                    by_role.insert(role.clone(), token);
                }
            }
        }
        let mut named: Vec<_> = by_role
            .into_iter()
            .map(|(role, token)| NamedToken { role, token })
            .collect();
        named.sort_by_key(|named| {
            let usual = ROLES.iter().position(|role| *role == named.role);
            usual.unwrap_or(ROLES.len())
        });
        named
    }

    /// The special tokens that have no role.
    pub(super) fn unnamed_tokens(&self) -> Vec<AddedToken> {
        let has_list = [EXTRA_TOKENS, ADDITIONAL_TOKENS]
            .iter()
            .any(|key| self.states(key) && !self.settings[key].is_object());
        let tokens = self.early_unnamed_tokens();
        if has_list || !tokens.is_empty() {
            return tokens;
        }
        special_tokens(&self.special_tokens_map[ADDITIONAL_TOKENS])
    }

    /// Those that transformers knows of by the time it reads `added_tokens.json`.
    fn early_unnamed_tokens(&self) -> Vec<AddedToken> {
        let mut tokens = special_tokens(&self.settings[EXTRA_TOKENS]);
        if tokens.is_empty() {
            tokens = special_tokens(&self.settings[ADDITIONAL_TOKENS]);
        }
        tokens.extend(special_tokens(&self.special_tokens_map[EXTRA_TOKENS]));
        tokens
    }

    pub(super) fn is_plain(&self, token: &str) -> bool {
        let mut listed = self.settings[PLAIN_TOKENS].as_array().into_iter().flatten();
        listed.any(|plain| plain == token)
    }

    /// The tokens that the side files list with an id.
    pub(super) fn numbered_tokens(&self) -> Result<BTreeMap<u32, AddedToken>> {
        match self.settings[ADDED_TOKENS_DECODER].as_object() {
            Some(listed) => listed.iter().map(decoder_entry).collect(),
            None => self.legacy_numbered_tokens(),
        }
    }

    fn legacy_numbered_tokens(&self) -> Result<BTreeMap<u32, AddedToken>> {
        let mut special = self.early_unnamed_tokens();
        special.extend(self.named_tokens().into_iter().map(|named| named.token));
        let mut tokens = BTreeMap::new();
        for (content, id) in self.added_tokens.as_object().into_iter().flatten() {
            let id = serde_json::from_value(id.clone())
                .map_err(|_| Error::tokenizer("added_tokens.json is damaged"))?;
            let token = if special.iter().any(|token| token.content == *content) {
                AddedToken::special(content)
            } else {
                AddedToken::word(content)
            };
            tokens.insert(id, AddedToken { id, ..token });
        }
        Ok(tokens)
    }
}

fn decoder_entry((id, entry): (&String, &Value)) -> Result<(u32, AddedToken)> {
    let damaged = || Error::tokenizer("added_tokens_decoder in tokenizer_config.json is damaged");
    let mut token: AddedToken = serde_json::from_value(entry.clone()).map_err(|_| damaged())?;
    token.id = id.parse().map_err(|_| damaged())?;
    if entry.get("normalized").is_none() {
        token.normalized = !token.special;
    }
    Ok((token.id, token))
}
