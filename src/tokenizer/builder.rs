//! From a vocabulary or a file, and the caller's settings, to a tokenizer.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::added::AddedToken;
use super::choice::{parse_bool, parse_count, unknown_option};
use super::config::Config;
use super::decode::PieceJoiner;
use super::layout::MAX_CONTEXT_SIZE;
use super::normalizer::Normalizer;
use super::template::Template;
use super::vocabulary::Vocabulary;
use super::wordpiece::{Settings, WordPiece};
use super::{Engine, Parts, Tokenizer, json};
use crate::error::{Error, Result};

const EMBEDDED_VOCABULARY: &str = include_str!("../../assets/bert-base-uncased-vocab.txt");

/// Settings that override what a tokenizer's files say.
///
/// ```
/// use wordpiece_arrow::Tokenizer;
///
/// let tokens = ["math", "science", "engineering", "[PAD]", "[CLS]", "[UNK]", "[SEP]"];
/// let tokenizer = Tokenizer::builder().context_size(64).build_from_tokens(tokens)?;
/// assert_eq!(tokenizer.pad_id(), Some(3));
/// # Ok::<(), wordpiece_arrow::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TokenizerBuilder {
    ignore_case: Option<bool>,
    strip_accents: Option<bool>,
    context_size: Option<usize>,
    pad_token: Option<String>,
    start_token: Option<String>,
    unknown_token: Option<String>,
    separator_token: Option<String>,
    mask_token: Option<String>,
    /// Each with whether it is special.
    added: Vec<(String, bool)>,
}

pub(super) enum Model<'a> {
    WordPiece {
        settings: Settings,
        accents_follow_case: bool,
    },
    Other {
        json: &'a str,
        component: String,
    },
}

/// A tokenizer as its files describe it.
pub(super) struct Draft<'a> {
    vocabulary: Vocabulary,
    model: Model<'a>,
    template: Template,
    added: BTreeMap<u32, AddedToken>,
    pub unknown: Option<String>,
    pub stored_pad: Option<String>,
    warnings: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn new(vocabulary: Vocabulary, model: Model<'a>, template: Template) -> Self {
        Self {
            vocabulary,
            model,
            template,
            added: BTreeMap::new(),
            unknown: None,
            stored_pad: None,
            warnings: Vec::new(),
        }
    }

    /// As in the reference, a token that the vocabulary lacks gets the next id, whatever its file says.
    fn add(&mut self, token: AddedToken) -> Result<u32> {
        let id = self
            .vocabulary
            .id(&token.content)
            .unwrap_or(self.vocabulary.len() as u32);
        if !token.content.is_empty() {
            self.vocabulary.insert(&token.content, id as usize)?;
            self.added.insert(id, AddedToken { id, ..token });
        }
        Ok(id)
    }

    pub fn add_numbered(&mut self, token: AddedToken) -> Result<()> {
        let (content, stated) = (token.content.clone(), token.id);
        if self.add(token)? != stated && self.vocabulary.has_gaps() {
            return Err(Error::tokenizer(format!(
                "the added token {content:?} cannot have id {stated}: the ids below it have gaps"
            )));
        }
        Ok(())
    }

    fn id(&self, role: &str, token: &str) -> Result<u32> {
        self.vocabulary.id(token).ok_or_else(|| {
            Error::tokenizer(format!(
                "the vocabulary lacks the {role} token {token:?}; name one that it has with --{role}-token (the option {role}_token)"
            ))
        })
    }

    /// The id of a token that must exist, which becomes special if it was not.
    fn special(&mut self, role: &str, token: &str) -> Result<u32> {
        let id = self.id(role, token)?;
        if self.added.get(&id).is_none_or(|added| !added.special) {
            self.add(AddedToken::special(token))?;
        }
        Ok(id)
    }

    fn first_present<'t>(&self, tokens: impl IntoIterator<Item = Option<&'t str>>) -> Option<u32> {
        tokens
            .into_iter()
            .flatten()
            .find_map(|token| self.vocabulary.id(token))
    }
}

impl TokenizerBuilder {
    /// The names that [`set`](Self::set) takes.
    pub const NAMES: &[&str] = &[
        "ignore_case",
        "strip_accents",
        "context_size",
        "pad_token",
        "start_token",
        "unknown_token",
        "separator_token",
        "mask_token",
    ];

    /// Lower-cases the text. Unless [`strip_accents`](Self::strip_accents) or the file says otherwise, accents follow.
    pub fn ignore_case(mut self, yes: bool) -> Self {
        self.ignore_case = Some(yes);
        self
    }

    /// Reduces accented letters to their base letters.
    pub fn strip_accents(mut self, yes: bool) -> Self {
        self.strip_accents = Some(yes);
        self
    }

    /// The context size of calls that name none.
    pub fn context_size(mut self, tokens: usize) -> Self {
        self.context_size = Some(tokens);
        self
    }

    /// The token that pads rows.
    pub fn pad_token(mut self, token: impl Into<String>) -> Self {
        self.pad_token = Some(token.into());
        self
    }

    /// The token that opens a row.
    pub fn start_token(mut self, token: impl Into<String>) -> Self {
        self.start_token = Some(token.into());
        self
    }

    /// The token of a word that the vocabulary cannot spell.
    pub fn unknown_token(mut self, token: impl Into<String>) -> Self {
        self.unknown_token = Some(token.into());
        self
    }

    /// The token that closes each text.
    pub fn separator_token(mut self, token: impl Into<String>) -> Self {
        self.separator_token = Some(token.into());
        self
    }

    /// The token that hides others in masked language modelling.
    pub fn mask_token(mut self, token: impl Into<String>) -> Self {
        self.mask_token = Some(token.into());
        self
    }

    /// Adds a token that is matched in normalized text and never split. A new token gets the next id.
    pub fn add_token(mut self, token: impl Into<String>) -> Self {
        self.added.push((token.into(), false));
        self
    }

    /// Adds a token that is matched exactly as written, and that decoding skips.
    pub fn add_special_token(mut self, token: impl Into<String>) -> Self {
        self.added.push((token.into(), true));
        self
    }

    /// Sets a setting by name, from its text.
    pub fn set(self, name: &str, value: &str) -> Result<Self> {
        Ok(match name {
            "ignore_case" => self.ignore_case(parse_bool(name, value)?),
            "strip_accents" => self.strip_accents(parse_bool(name, value)?),
            "context_size" => self.context_size(parse_count(name, value)?),
            "pad_token" => self.pad_token(value),
            "start_token" => self.start_token(value),
            "unknown_token" => self.unknown_token(value),
            "separator_token" => self.separator_token(value),
            "mask_token" => self.mask_token(value),
            _ => return Err(unknown_option(name, Self::NAMES)),
        })
    }

    /// Builds on the embedded vocabulary of `bert-base-uncased`.
    pub fn build_default(&self) -> Result<Tokenizer> {
        let config = Config {
            settings: serde_json::json!({"do_lower_case": true, "model_max_length": 512}),
            ..Config::default()
        };
        self.build_from_lines(EMBEDDED_VOCABULARY, &config, "bert-base-uncased (embedded)")
    }

    /// Builds BERT's tokenizer on a list of tokens, whose ids are their positions from 0.
    pub fn build_from_tokens(
        &self,
        tokens: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Tokenizer> {
        self.build_bert(
            Vocabulary::from_tokens(tokens)?,
            &Config::default(),
            "a list of tokens",
        )
    }

    /// Builds from the text of a `tokenizer.json`, and of its `tokenizer_config.json` if there is one.
    pub fn build_from_json(&self, json: &str, config_json: Option<&str>) -> Result<Tokenizer> {
        let settings = config_json
            .map(Config::parse_file)
            .transpose()?
            .unwrap_or_default();
        self.build_from_file(
            json,
            &Config {
                settings,
                ..Config::default()
            },
            "tokenizer.json",
        )
    }

    /// Builds a tokenizer like `base`, with these settings on top.
    pub fn build_from(&self, base: &Tokenizer) -> Result<Tokenizer> {
        if *self == Self::default() {
            return Ok(base.clone());
        }
        let config = Config {
            settings: Config::parse_file(&base.to_config_json())?,
            ..Config::default()
        };
        let json = base.to_json();
        let mut draft = json::parse(&json)?;
        if let Model::WordPiece {
            settings,
            accents_follow_case,
        } = &mut draft.model
        {
            *accents_follow_case =
                settings.normalizer.strip_accents == settings.normalizer.lowercase;
        }
        self.finish(draft, &config, base.name())
    }

    pub(crate) fn build_from_file(
        &self,
        json: &str,
        config: &Config,
        name: &str,
    ) -> Result<Tokenizer> {
        self.finish(json::parse(json)?, config, name)
    }

    pub(crate) fn build_from_lines(
        &self,
        lines: &str,
        config: &Config,
        name: &str,
    ) -> Result<Tokenizer> {
        self.build_bert(Vocabulary::from_lines(lines)?, config, name)
    }

    fn build_bert(&self, vocabulary: Vocabulary, config: &Config, name: &str) -> Result<Tokenizer> {
        config.check_plain_bert()?;
        let (lowercase, strip_accents) =
            (config.flag("do_lower_case")?, config.flag("strip_accents")?);
        let is_capitalized = |(_, token): &(u32, &str)| token.starts_with(char::is_uppercase);
        let looks_cased =
            || vocabulary.entries().filter(is_capitalized).count() * 50 > vocabulary.len();
        let warn_of_case = lowercase.or(self.ignore_case).is_none() && looks_cased();
        let lowercase = lowercase.unwrap_or(true);
        let settings = Settings {
            normalizer: Normalizer {
                handle_chinese_chars: config.flag("tokenize_chinese_chars")?.unwrap_or(true),
                ..Normalizer::bert(lowercase, strip_accents.unwrap_or(lowercase))
            },
            unknown: 0,
            prefix: "##".into(),
            max_word_chars: 100,
            joiner: Some(PieceJoiner {
                prefix: "##".into(),
                cleanup: true,
            }),
            pieces: vocabulary.len(),
        };
        let model = Model::WordPiece {
            settings,
            accents_follow_case: strip_accents.is_none(),
        };
        let mut draft = Draft::new(vocabulary, model, Template::bare());
        if warn_of_case {
            draft.warnings.push(
                "the vocabulary looks cased, but nothing says so, and text will be lower-cased; \
                 set --ignore-case (the option ignore_case) to false or true"
                    .into(),
            );
        }
        config
            .added_tokens()?
            .into_iter()
            .try_for_each(|token| draft.add(token).map(drop))?;
        let token = |ours: &Option<String>, role, usual: &str| {
            ours.as_deref()
                .or(config.token(role))
                .unwrap_or(usual)
                .to_owned()
        };
        let unknown = token(&self.unknown_token, "unk_token", "[UNK]");
        draft.special("unknown", &unknown)?;
        draft.unknown = Some(unknown);
        let start = draft.special("start", &token(&self.start_token, "cls_token", "[CLS]"))?;
        let separator = draft.special(
            "separator",
            &token(&self.separator_token, "sep_token", "[SEP]"),
        )?;
        draft.template = Template::bert(start, separator);
        // The caller's padding token changes no id, as long as the vocabulary has one of its own.
        let own_pad = [config.token("pad_token"), Some("<pad>"), Some("[PAD]")]
            .into_iter()
            .flatten()
            .find(|token| draft.vocabulary.id(token).is_some());
        draft.special(
            "pad",
            own_pad.or(self.pad_token.as_deref()).unwrap_or("[PAD]"),
        )?;
        let mask = token(&self.mask_token, "mask_token", "[MASK]");
        if draft.vocabulary.id(&mask).is_some() {
            draft.special("mask", &mask)?;
        }
        self.finish(draft, config, name)
    }

    fn finish(&self, mut draft: Draft, config: &Config, name: &str) -> Result<Tokenizer> {
        for (token, special) in &self.added {
            draft.add(if *special {
                AddedToken::special(token)
            } else {
                AddedToken::word(token)
            })?;
        }
        self.replace_template_tokens(&mut draft)?;
        let pad = match &self.pad_token {
            Some(token) => Some(draft.id("pad", token)?),
            None => draft.first_present([
                config.token("pad_token"),
                draft.stored_pad.as_deref(),
                Some("<pad>"),
                Some("[PAD]"),
            ]),
        };
        let mask = match &self.mask_token {
            Some(token) => Some(draft.special("mask", token)?),
            None => {
                draft.first_present([config.token("mask_token"), Some("<mask>"), Some("[MASK]")])
            }
        };
        let unknown = match (&self.unknown_token, draft.unknown.clone()) {
            (Some(token), _) => Some(draft.special("unknown", token)?),
            (None, Some(token)) if matches!(draft.model, Model::WordPiece { .. }) => {
                Some(draft.id("unknown", &token)?)
            }
            (None, token) => draft.first_present([token.as_deref()]),
        };
        let (context_size, context_size_origin) = match (self.context_size, config.context_size()) {
            (Some(size), _) if !(1..=MAX_CONTEXT_SIZE).contains(&size) => {
                return Err(Error::usage(format!(
                    "the context size must be from 1 to {MAX_CONTEXT_SIZE}, not {size}"
                )));
            }
            (Some(size), _) => (size, "as requested"),
            (None, Some(size)) => (size, "the model's own"),
            (None, None) => (512, "the default: the model states none"),
        };
        let Draft {
            vocabulary,
            model,
            template,
            added,
            warnings,
            ..
        } = draft;
        let added: Vec<AddedToken> = added.into_values().collect();
        let engine = self.engine(model, unknown, &added)?;
        let (name, fingerprint) = (name.to_owned(), OnceLock::new());
        Ok(Tokenizer(Arc::new(Parts {
            vocabulary,
            added,
            template,
            engine,
            pad,
            mask,
            unknown,
            context_size,
            context_size_origin,
            name,
            warnings,
            fingerprint,
        })))
    }

    fn replace_template_tokens(&self, draft: &mut Draft) -> Result<()> {
        let (old_start, old_separator) = (draft.template.start(), draft.template.separator());
        let mut replacement =
            |role: &str, token: &Option<String>, current: Option<u32>| match (token, current) {
                (None, _) => Ok(None),
                (Some(token), Some(_)) => draft.special(role, token).map(Some),
                (Some(_), None) => Err(Error::usage(format!(
                    "{role}_token cannot be set: this tokenizer's template has no {role} token"
                ))),
            };
        let start = replacement("start", &self.start_token, old_start)?;
        let separator = replacement("separator", &self.separator_token, old_separator)?;
        draft.template.replace(start, separator);
        match draft
            .template
            .special_ids()
            .find(|&id| draft.vocabulary.token(id).is_none())
        {
            Some(id) => Err(Error::tokenizer(format!(
                "post_processor uses id {id}, which is not in the vocabulary"
            ))),
            None => Ok(()),
        }
    }

    fn engine(&self, model: Model, unknown: Option<u32>, added: &[AddedToken]) -> Result<Engine> {
        match model {
            Model::WordPiece {
                mut settings,
                accents_follow_case,
            } => {
                let normalizer = &mut settings.normalizer;
                normalizer.lowercase = self.ignore_case.unwrap_or(normalizer.lowercase);
                let followed = self.ignore_case.filter(|_| accents_follow_case);
                normalizer.strip_accents = self
                    .strip_accents
                    .or(followed)
                    .unwrap_or(normalizer.strip_accents);
                settings.unknown =
                    unknown.ok_or_else(|| Error::tokenizer("the model names no unk_token"))?;
                Ok(Engine::WordPiece(Box::new(WordPiece::new(
                    settings, added,
                )?)))
            }
            Model::Other { json, component } => {
                let ours = [
                    ("ignore_case", self.ignore_case.is_some()),
                    ("strip_accents", self.strip_accents.is_some()),
                    ("unknown_token", self.unknown_token.is_some()),
                ];
                if let Some((setting, _)) = ours.iter().find(|(_, is_set)| *is_set) {
                    return Err(Error::usage(format!(
                        "{setting} is a setting of BERT's tokenizer, and this one has {component}"
                    )));
                }
                Self::general_engine(json, &component, added)
            }
        }
    }

    #[cfg(feature = "other-families")]
    fn general_engine(json: &str, component: &str, added: &[AddedToken]) -> Result<Engine> {
        let engine = super::general::General::new(json, added);
        Ok(Engine::General(Box::new(engine.map_err(|error| {
            Error::tokenizer(format!("{error} (the file has {component})"))
        })?)))
    }

    #[cfg(not(feature = "other-families"))]
    fn general_engine(_: &str, component: &str, _: &[AddedToken]) -> Result<Engine> {
        Err(Error::tokenizer(format!(
            "{component} needs the cargo feature other-families"
        )))
    }
}
