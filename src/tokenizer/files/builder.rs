//! The caller's settings, which have the last word on a tokenizer.

use std::sync::{Arc, OnceLock};

use super::casing::Casing;
use super::classes::OlderFiles;
use super::config::{Config, parse_side_file};
use super::context::Context;
use super::draft::{Components, TokenizerDraft};
use super::{Extras, VocabularyFiles, json, positions, vocab_files};
use crate::error::{Error, Result};
use crate::options::{Flag, options};
use crate::tokenizer::added::AddedToken;
use crate::tokenizer::engine::{Engine, Entries};

use crate::tokenizer::template::Template;
use crate::tokenizer::vocabulary::Vocabulary;
use crate::tokenizer::{Parts, Tokenizer};

const EMBEDDED_VOCABULARY: &str = include_str!("../../../assets/bert-base-uncased-vocab.txt");
const USUAL_PAD_TOKENS: [&str; 2] = ["<pad>", "[PAD]"];
const USUAL_MASK_TOKENS: [&str; 2] = ["<mask>", "[MASK]"];

options! {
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
    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    pub struct TokenizerBuilder, built by TokenizerBuilder {
        /// Lower-cases the text. The default is the tokenizer's.
        ignore_case: Option<bool> => flag(Flag::SpacedSwitch);
        /// Reduces accented letters to their base letters. The default is the tokenizer's, or else `ignore_case`.
        strip_accents: Option<bool> => flag(Flag::SpacedSwitch);
        /// Encodes each text, and each word that is already split, as if a space stood before it. Unless it is
        /// false, byte-level models such as RoBERTa give split words that space anyway.
        ///
        /// It changes nothing in BERT's tokenizer.
        add_prefix_space: Option<bool>;
        /// The context size of calls that name none.
        context_size: Option<usize> => flag(Flag::Absent);
        /// The token that pads rows.
        pad_token: Option<String> => placeholder("TOKEN");
        /// The token that opens a row.
        start_token: Option<String> => placeholder("TOKEN");
        /// The token of a word that the vocabulary cannot spell.
        unknown_token: Option<String> => placeholder("TOKEN");
        /// The token that closes each text.
        separator_token: Option<String> => placeholder("TOKEN");
        /// The token that hides others in masked language modelling.
        mask_token: Option<String> => placeholder("TOKEN");
    }
    others {
        added: Vec<AddedToken>;
    }
}

impl TokenizerBuilder {
    /// Adds a token that is matched in normalized text and never split. A new token gets the next id.
    pub fn add_token(mut self, token: impl Into<String>) -> Self {
        self.added.push(AddedToken::word(&token.into()));
        self
    }

    /// Adds a token that is matched exactly as written, and that decoding skips.
    pub fn add_special_token(mut self, token: impl Into<String>) -> Self {
        self.added.push(AddedToken::special(&token.into()));
        self
    }

    /// Builds on the embedded vocabulary of `bert-base-uncased`.
    pub fn build_default(&self) -> Result<Tokenizer> {
        let config = Config {
            settings: serde_json::json!({"do_lower_case": true, "model_max_length": 512}),
            ..Config::default()
        };
        let files = VocabularyFiles::Lines(EMBEDDED_VOCABULARY);
        self.build(files, &config, "bert-base-uncased (embedded)")
    }

    /// Builds BERT's tokenizer on a list of tokens, whose ids are their positions from 0. Unless a setting says
    /// otherwise, it keeps the case and the accents that the tokens have.
    pub fn build_from_tokens(
        &self,
        tokens: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Tokenizer> {
        let config = Config::default();
        let draft = self.bert_draft(Vocabulary::from_tokens(tokens)?, &config)?;
        self.finish(draft, &config, "a list of tokens")
    }

    /// Builds from the text of a `tokenizer.json`, and of its `tokenizer_config.json` if there is one.
    pub fn build_from_json(&self, json: &str, config_json: Option<&str>) -> Result<Tokenizer> {
        let settings = config_json.map(parse_side_file).transpose()?;
        let config = Config {
            settings: settings.unwrap_or_default(),
            ..Config::default()
        };
        self.build(
            VocabularyFiles::TokenizerJson(json),
            &config,
            "tokenizer.json",
        )
    }

    /// Builds a tokenizer like `base`, with these settings on top.
    pub fn build_from(&self, base: &Tokenizer) -> Result<Tokenizer> {
        if *self == Self::default() {
            return Ok(base.clone());
        }
        let config = Config::applied(&base.to_config_json())?;
        let mut draft = json::parse(&base.to_json())?;
        draft.obey(&config, &[])?;
        if let Components::Bert(bert) = &mut draft.components {
            bert.accents_follow_case = base.strip_accents() == base.ignore_case();
        }
        let mut parts = self.parts(draft, &config, base.name())?;
        // The saved files do not hold these.
        parts.class_names = base.class_names().to_vec();
        parts.context = base.context().unless_requested(self.context_size)?;
        if self.ignore_case.or(self.strip_accents).is_none() {
            parts.casing = base.casing();
        }
        Ok(Tokenizer(Arc::new(parts)))
    }

    /// Builds from what [`Tokenizer::to_json`] and [`Tokenizer::to_config_json`] gave in any release.
    pub(crate) fn restore(&self, json: &str, config_json: &str) -> Result<Tokenizer> {
        let config = Config::applied(config_json)?;
        self.build(
            VocabularyFiles::TokenizerJson(json),
            &config,
            "tokenizer.json",
        )
    }

    pub(crate) fn build(
        &self,
        files: VocabularyFiles,
        config: &Config,
        name: &str,
    ) -> Result<Tokenizer> {
        let draft = match files {
            VocabularyFiles::TokenizerJson(text) => {
                let mut draft = json::parse(text)?;
                draft.obey(config, &[])?;
                draft
            }
            VocabularyFiles::Lines(text) => {
                let vocabulary = Vocabulary::from_lines(text)?;
                match config.class().family() {
                    Some(family) if family.older_files == OlderFiles::Residues => {
                        vocab_files::residues(&vocabulary, family, config)?
                    }
                    _ => self.bert_draft(vocabulary, config)?,
                }
            }
            VocabularyFiles::Merges { vocab, merges } => vocab_files::bpe(vocab, merges, config)?,
            #[cfg(feature = "subwords")]
            VocabularyFiles::SentencePiece(bytes) => super::sentencepiece::draft(bytes, config)?,
            #[cfg(not(feature = "subwords"))]
            VocabularyFiles::SentencePiece(_) => {
                return Err(Error::tokenizer(
                    "a SentencePiece model needs the cargo feature subwords",
                ));
            }
        };
        self.finish(draft, config, name)
    }

    /// A bare vocabulary need not have BERT's special tokens, so the caller's take their place.
    fn bert_draft(&self, vocabulary: Vocabulary, config: &Config) -> Result<TokenizerDraft> {
        let mut draft = vocab_files::bert(vocabulary, config)?;
        let own_tokens = [
            ("unk_token", &self.unknown_token),
            ("cls_token", &self.start_token),
            ("sep_token", &self.separator_token),
            ("mask_token", &self.mask_token),
        ];
        let own_roles = own_tokens.iter().filter(|(_, token)| token.is_some());
        draft.obey(config, &Vec::from_iter(own_roles.map(|(role, _)| *role)))?;

        let token = |own: &Option<String>, role, usual: &str| {
            let token = own.as_deref().or(draft.named_token(role));
            token.unwrap_or(usual).to_owned()
        };
        let unknown = token(&self.unknown_token, "unk_token", "[UNK]");
        let start = token(&self.start_token, "cls_token", "[CLS]");
        let separator = token(&self.separator_token, "sep_token", "[SEP]");
        let mask = token(&self.mask_token, "mask_token", "[MASK]");
        // The caller's padding token changes no id, as long as the vocabulary has one of its own.
        let own_pad = draft.first_present(USUAL_PAD_TOKENS);
        let own_pad = own_pad.and_then(|id| draft.vocabulary.token(id));
        let pad = token(
            &None,
            "pad_token",
            own_pad.or(self.pad_token.as_deref()).unwrap_or("[PAD]"),
        );

        draft.special("unknown_token", &unknown)?;
        draft.unknown = Some(unknown);
        let start = draft.special("start_token", &start)?;
        let separator = draft.special("separator_token", &separator)?;
        draft.template = Template::bert(start, separator);
        if !config.is_plain(&pad) {
            draft.special("pad_token", &pad)?;
        }
        if draft.vocabulary.id(&mask).is_some()
            && !config.is_plain(&mask)
            && !config.denies("mask_token")
        {
            draft.special("mask_token", &mask)?;
        }
        if config.flag("do_lower_case")?.or(self.ignore_case).is_none() {
            let strip_accents = self.strip_accents.or(config.flag("strip_accents")?);
            draft.casing = Casing::of(&draft, strip_accents);
        }
        if let (Some(casing), Components::Bert(bert)) = (draft.casing, &mut draft.components) {
            bert.set_casing(
                Some(!casing.has_capitals),
                casing.has_accents.then_some(false),
            );
        }
        vocab_files::check_never_split(&draft, config)?;
        Ok(draft)
    }

    fn finish(&self, draft: TokenizerDraft, config: &Config, name: &str) -> Result<Tokenizer> {
        Ok(Tokenizer(Arc::new(self.parts(draft, config, name)?)))
    }

    fn parts(&self, mut draft: TokenizerDraft, config: &Config, name: &str) -> Result<Parts> {
        for token in &self.added {
            draft.add(token.clone())?;
        }
        self.replace_template_tokens(&mut draft)?;
        self.adjust_components(&mut draft)?;
        let pad = self.pad_id(&draft)?;
        let mask = match &self.mask_token {
            Some(token) => Some(draft.special("mask_token", token)?),
            None => draft
                .named_id("mask_token")
                .or(draft.first_present(USUAL_MASK_TOKENS)),
        };
        let unknown = self.unknown_id(&mut draft)?;
        let context = Context::of(config)?.unless_requested(self.context_size)?;
        let first_position = config
            .first_position()
            .unwrap_or_else(|| positions::guess_first(&draft.vocabulary, &draft.template));
        let added: Vec<AddedToken> = draft.added.into_values().collect();
        let vocabulary = Arc::new(draft.vocabulary);
        let entries = Entries {
            algorithm: &draft.algorithm,
            vocabulary: &vocabulary,
            pieces: draft.pieces,
            added: &added,
        };
        let engine = match draft.components {
            Components::Bert(bert) => Engine::of_bert(bert.settings, unknown, &added)?,
            Components::Other {
                sections,
                component,
            } => Engine::of_sections(sections, &component, &entries)?,
        };
        let may_space_words = config.spaces_split_words()? && self.add_prefix_space != Some(false);
        Ok(Parts {
            spaces_split_words: may_space_words && engine.lacks_prefix_space(),
            engine,
            vocabulary,
            added,
            template: draft.template,
            pad,
            mask,
            unknown,
            context,
            first_position,
            casing: draft.casing,
            defaults: draft.defaults,
            extras: Extras::new(draft.named, config),
            class_names: config.class_names().unwrap_or_default(),
            name: name.to_owned(),
            warnings: draft.warnings,
            fingerprint: OnceLock::new(),
        })
    }

    fn pad_id(&self, draft: &TokenizerDraft) -> Result<Option<u32>> {
        if let Some(token) = &self.pad_token {
            return draft.id("pad_token", token).map(Some);
        }
        let stated = [draft.named_token("pad_token"), draft.stored_pad.as_deref()];
        Ok(draft.first_present(stated.into_iter().flatten().chain(USUAL_PAD_TOKENS)))
    }

    fn unknown_id(&self, draft: &mut TokenizerDraft) -> Result<Option<u32>> {
        if let Some(token) = &self.unknown_token {
            return draft.special("unknown_token", token).map(Some);
        }
        match (&draft.unknown, &draft.components) {
            (Some(token), Components::Bert(_)) => draft.id("unknown_token", token).map(Some),
            (None, Components::Bert(_)) => Ok(None),
            (own, _) => Ok(draft
                .first_present(own.as_deref())
                .or(draft.named_id("unk_token"))),
        }
    }

    fn replace_template_tokens(&self, draft: &mut TokenizerDraft) -> Result<()> {
        let old_start = draft.template.start();
        let old_separator = draft.template.separator();
        let mut replacement = |setting: &str, token: &Option<String>, old: Option<u32>| match token
        {
            None => Ok(None),
            Some(token) if old.is_some() => draft.special(setting, token).map(Some),
            Some(_) => Err(Error::usage(format!(
                "⟦{setting}⟧ cannot be set: this tokenizer's template has no such token"
            ))),
        };
        let start = replacement("start_token", &self.start_token, old_start)?;
        let separator = replacement("separator_token", &self.separator_token, old_separator)?;
        draft.template.replace(start, separator);

        let mut ids = draft.template.special_ids();
        match ids.find(|&id| draft.vocabulary.token(id).is_none()) {
            Some(id) => Err(Error::tokenizer(format!(
                "post_processor uses id {id}, which is not in the vocabulary"
            ))),
            None => Ok(()),
        }
    }

    fn adjust_components(&self, draft: &mut TokenizerDraft) -> Result<()> {
        let component = match &mut draft.components {
            Components::Other { component, .. } => component,
            Components::Bert(bert) => {
                bert.set_casing(self.ignore_case, self.strip_accents);
                return Ok(());
            }
        };
        let bert_settings = [
            ("ignore_case", self.ignore_case.is_some()),
            ("strip_accents", self.strip_accents.is_some()),
            ("unknown_token", self.unknown_token.is_some()),
        ];
        if let Some((setting, _)) = bert_settings.iter().find(|(_, is_set)| *is_set) {
            return Err(Error::usage(format!(
                "⟦{setting}⟧ is a setting of BERT's tokenizer, and this one has {component}"
            )));
        }
        let yes = match self.add_prefix_space {
            Some(yes) => yes,
            None if draft.may_join_words => {
                return Err(Error::tokenizer(
                    "this file joins the words of a text, as in \"redfox\"; set ⟦add_prefix_space⟧ to true or false, \
         which keeps them apart, or load it from a folder of its own if the model was trained so",
                ));
            }
            None => return Ok(()),
        };
        draft.set_prefix_space(yes).map_err(|obstacle| {
            Error::usage(format!(
                "⟦add_prefix_space⟧ cannot be {yes} for this tokenizer: {obstacle}"
            ))
        })
    }
}
