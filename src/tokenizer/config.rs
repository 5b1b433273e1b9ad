//! The side files of a model folder: `tokenizer_config.json` and its older companions.

use serde_json::Value;

use super::added::AddedToken;
use crate::error::{Error, Result};

/// Classes whose `vocab.txt` means BERT's algorithm and template.
const BERT_CLASSES: [&str; 12] = [
    "Bert",
    "DistilBert",
    "Electra",
    "MobileBert",
    "SqueezeBert",
    "ConvBert",
    "LayoutLM",
    "Lxmert",
    "RetriBert",
    "DPRContextEncoder",
    "DPRQuestionEncoder",
    "DPRReader",
];

/// Each file's JSON, or null where there is no such file.
#[derive(Debug, Default)]
pub(crate) struct Config {
    pub settings: Value,
    pub special_tokens_map: Value,
    pub added_tokens: Value,
}

fn content(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

impl Config {
    pub fn parse_file(text: &str) -> Result<Value> {
        let value: Value = serde_json::from_str(text)
            .map_err(|error| Error::tokenizer(format!("this is not valid JSON: {error}")))?;
        if value.is_object() {
            Ok(value)
        } else {
            Err(Error::tokenizer("this should hold a JSON object"))
        }
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        match &self.settings[name] {
            Value::Null => Ok(None),
            Value::Bool(flag) => Ok(Some(*flag)),
            other => Err(Error::tokenizer(format!(
                "{name} in tokenizer_config.json must be true or false, not {other}"
            ))),
        }
    }

    /// The token that `role`, such as `pad_token`, names.
    pub fn token(&self, role: &str) -> Option<&str> {
        content(&self.settings[role]).or(content(&self.special_tokens_map[role]))
    }

    /// Many files hold 1e30 to mean that the length is unknown.
    pub fn context_size(&self) -> Option<usize> {
        self.settings["model_max_length"]
            .as_f64()
            .filter(|length| (2.0..=1_048_576.0).contains(length))
            .map(|length| length as usize)
    }

    /// Refuses what would make a `vocab.txt` tokenize otherwise than BERT's does.
    pub fn check_plain_bert(&self) -> Result<()> {
        let refuse = |what: String| {
            Err(Error::tokenizer(format!(
                "{what} in tokenizer_config.json is not supported with vocab.txt; use the model's tokenizer.json"
            )))
        };
        if let Some(class) = self.settings["tokenizer_class"].as_str()
            && !BERT_CLASSES.contains(&class.trim_end_matches("Fast").trim_end_matches("Tokenizer"))
        {
            return refuse(format!("tokenizer_class {class:?}"));
        }
        if self.flag("do_basic_tokenize")? == Some(false) {
            return refuse("do_basic_tokenize: false".into());
        }
        match self.settings["never_split"].as_array() {
            Some(words) if !words.is_empty() => refuse("never_split".into()),
            _ => Ok(()),
        }
    }

    /// The tokens that the side files add to a `vocab.txt`. Those with ids come first, in order.
    pub fn added_tokens(&self) -> Result<Vec<AddedToken>> {
        let damaged = |name: &str| Error::tokenizer(format!("{name} is damaged"));
        let mut tokens = Vec::new();
        if let Some(listed) = self.settings["added_tokens_decoder"].as_object() {
            for (id, token) in listed {
                let parsed = id
                    .parse()
                    .ok()
                    .zip(serde_json::from_value::<AddedToken>(token.clone()).ok());
                tokens.push(
                    parsed
                        .map(|(id, token)| AddedToken { id, ..token })
                        .ok_or_else(|| damaged("added_tokens_decoder"))?,
                );
            }
        } else if let Some(listed) = self.added_tokens.as_object() {
            for (token, id) in listed {
                let id = id
                    .as_u64()
                    .and_then(|id| id.try_into().ok())
                    .ok_or_else(|| damaged("added_tokens.json"))?;
                tokens.push(AddedToken {
                    id,
                    ..AddedToken::word(token)
                });
            }
        }
        tokens.sort_by_key(|token| token.id);
        let lists = [&self.settings, &self.special_tokens_map].map(|file| {
            [
                &file["additional_special_tokens"],
                &file["extra_special_tokens"],
            ]
        });
        for special in lists
            .into_iter()
            .flatten()
            .filter_map(Value::as_array)
            .flatten()
            .filter_map(content)
        {
            if !tokens
                .iter()
                .any(|token| token.special && token.content == special)
            {
                tokens.push(AddedToken::special(special));
            }
        }
        Ok(tokens)
    }
}
