//! A tokenizer while its files and settings are being applied.

use std::collections::BTreeMap;

use super::casing::Casing;
use super::sections::Sections;
use super::spaces::Obstacle;
use crate::error::{Error, Result};
use crate::options::RowDefaults;
use crate::tokenizer::added::AddedToken;
use crate::tokenizer::models::wordpiece::Settings;
use crate::tokenizer::template::Template;
use crate::tokenizer::vocabulary::Vocabulary;

/// BERT's pipeline.
pub(super) struct BertComponents {
    pub settings: Settings,
    /// Nothing has said whether to strip accents, so they go when the case does.
    pub accents_follow_case: bool,
}

impl BertComponents {
    pub fn set_casing(&mut self, lowercase: Option<bool>, strip_accents: Option<bool>) {
        let normalizer = &mut self.settings.normalizer;
        normalizer.lowercase = lowercase.unwrap_or(normalizer.lowercase);
        if let Some(strip_accents) = strip_accents {
            normalizer.strip_accents = strip_accents;
            self.accents_follow_case = false;
        }
        if self.accents_follow_case {
            normalizer.strip_accents = normalizer.lowercase;
        }
    }
}

pub(super) enum Components {
    Bert(BertComponents),
    Other {
        sections: Sections,
        /// The first part of it that BERT's pipeline lacks, for messages.
        component: String,
    },
}

pub(super) struct TokenizerDraft {
    pub vocabulary: Vocabulary,
    /// Ids from here on have been added to the model's.
    pub pieces: usize,
    /// The `model.type` of its `tokenizer.json`.
    pub algorithm: String,
    /// Whether a `tokenizer.json` gave the components, and not the model's class.
    pub is_from_json: bool,
    pub components: Components,
    pub template: Template,
    /// The added tokens that `tokenizer.json` lists, until the side files have had their say.
    pub listed: Vec<AddedToken>,
    pub added: BTreeMap<u32, AddedToken>,
    /// The token of each role, such as `pad_token`.
    pub named: BTreeMap<String, String>,
    /// The model's own unknown token.
    pub unknown: Option<String>,
    /// The padding token that `tokenizer.json` stores.
    pub stored_pad: Option<String>,
    pub defaults: RowDefaults,
    /// What the vocabulary has decided, where nothing else did.
    pub casing: Option<Casing>,
    /// The files leave it open whether the model was trained on words that run together.
    pub may_join_words: bool,
    pub warnings: Vec<String>,
}

impl TokenizerDraft {
    pub fn new(vocabulary: Vocabulary, algorithm: &str, components: Components) -> Self {
        Self {
            pieces: vocabulary.len(),
            vocabulary,
            algorithm: algorithm.into(),
            is_from_json: false,
            components,
            template: Template::bare(),
            listed: Vec::new(),
            added: BTreeMap::new(),
            named: BTreeMap::new(),
            unknown: None,
            stored_pad: None,
            defaults: RowDefaults::default(),
            casing: None,
            may_join_words: false,
            warnings: Vec::new(),
        }
    }

    /// As in the reference, a token that the vocabulary lacks gets the next id, whatever its file says.
    pub fn add(&mut self, token: AddedToken) -> Result<u32> {
        let next_id = self.vocabulary.len() as u32;
        let id = self.vocabulary.id(&token.content).unwrap_or(next_id);
        if !token.content.is_empty() {
            self.vocabulary.insert(&token.content, id as usize)?;
            self.added.insert(id, AddedToken { id, ..token });
        }
        Ok(id)
    }

    /// A token that was added already keeps its flags.
    pub fn add_missing(&mut self, tokens: impl IntoIterator<Item = AddedToken>) -> Result<()> {
        for token in tokens {
            if self.added_mut(&token.content).is_none() {
                self.add(token)?;
            }
        }
        Ok(())
    }

    pub fn add_numbered(&mut self, token: AddedToken) -> Result<()> {
        let content = token.content.clone();
        let stated = token.id;
        if self.add(token)? != stated && self.vocabulary.has_gaps() {
            return Err(Error::tokenizer(format!(
                "the added token {content:?} cannot have id {stated}: the ids below it have gaps"
            )));
        }
        Ok(())
    }

    pub fn added_mut(&mut self, content: &str) -> Option<&mut AddedToken> {
        self.added.get_mut(&self.vocabulary.id(content)?)
    }

    /// The id of a token that must exist. `setting` is the setting that can name another.
    pub fn id(&self, setting: &str, token: &str) -> Result<u32> {
        self.vocabulary.id(token).ok_or_else(|| {
            let role = setting.trim_end_matches("_token");
            Error::tokenizer(format!(
                "the vocabulary lacks the {role} token {token:?}; name one that it has with ⟦{setting}⟧"
            ))
        })
    }

    /// The id of a token that must exist, which becomes special if it was not.
    pub fn special(&mut self, setting: &str, token: &str) -> Result<u32> {
        let id = self.id(setting, token)?;
        if self.added.get(&id).is_none_or(|added| !added.special) {
            self.add(AddedToken::special(token))?;
        }
        Ok(id)
    }

    pub fn set_prefix_space(&mut self, yes: bool) -> Result<(), Obstacle> {
        let Components::Other { sections, .. } = &mut self.components else {
            return Ok(());
        };
        let changes = sections.prefix_space() == Some(!yes);
        sections.set_prefix_space(yes)?;
        if changes && let Some(trim) = &mut self.template.trim {
            trim.add_prefix_space = yes;
        }
        Ok(())
    }

    pub fn named_token(&self, role: &str) -> Option<&str> {
        self.named.get(role).map(String::as_str)
    }

    pub fn named_id(&self, role: &str) -> Option<u32> {
        self.vocabulary.id(self.named_token(role)?)
    }

    pub fn first_present<'t>(&self, tokens: impl IntoIterator<Item = &'t str>) -> Option<u32> {
        let mut tokens = tokens.into_iter();
        tokens.find_map(|token| self.vocabulary.id(token))
    }
}
