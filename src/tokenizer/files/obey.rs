//! What a model's side files do to its tokenizer in transformers 5. A key that they do not state
//! changes nothing.

use super::class::{Family, ModelClass};
use super::config::{Config, NamedToken, ROLES};
use super::draft::{Components, Draft};
use crate::error::{Error, Result};
use crate::options::Side;
use crate::tokenizer::added::AddedToken;
use crate::tokenizer::template::Template;

impl Draft {
    /// The files' tokens for the roles in `replaced` are left out.
    pub fn obey(&mut self, config: &Config, replaced: &[&str]) -> Result<()> {
        self.take_row_defaults(config)?;
        let mut named = config.named_tokens();
        if config.is_applied {
            let roles = named.into_iter();
            self.named = roles
                .map(|named| (named.role, named.token.content))
                .collect();
            let mut listed = std::mem::take(&mut self.listed).into_iter();
            return listed.try_for_each(|token| self.add_numbered(token));
        }

        config.check_word_splitter()?;
        let family = match config.class() {
            ModelClass::Known(family) if family.algorithm() == self.algorithm => Some(family),
            _ => None,
        };
        self.add_numbered_tokens(config, family)?;
        if let Some(family) = family {
            let usual = self.usual_tokens(family, &named).into_iter();
            named.extend(usual.filter(|usual| !config.denies(&usual.role)));
        }
        named.retain(|named| !replaced.contains(&named.role.as_str()));
        let model_entries = self.vocabulary.len() as u32;
        self.add_special_tokens(config, named)?;

        for key in self.contradicted_keys(config)? {
            self.warnings.extend(doubt_about(key, config.class()));
        }
        if config.class() == ModelClass::Generic {
            return Ok(());
        }
        self.follow_sentencepiece_class(config, family)?;
        self.take_casing(config, family)?;
        self.take_prefix_space(config, family)?;
        if let Some(family) = family {
            self.take_named_tokens(family, model_entries);
        }
        Ok(())
    }

    fn take_row_defaults(&mut self, config: &Config) -> Result<()> {
        let defaults = &mut self.defaults;
        if config.class().pads_left() {
            defaults.padding_side = Side::Left;
        }
        if let Some(side) = config.side("padding_side")? {
            defaults.padding_side = side;
        }
        if let Some(side) = config.side("truncation_side")? {
            defaults.truncation_side = side;
        }
        if let Some(yes) = config.flag("split_special_tokens")? {
            defaults.split_special_tokens = yes;
        }
        Ok(())
    }

    fn add_numbered_tokens(&mut self, config: &Config, family: Option<Family>) -> Result<()> {
        let mut stated = config.numbered_tokens()?;
        let mut listed = std::mem::take(&mut self.listed);
        if !config.lists_added_tokens() {
            stated.retain(|id, _| listed.iter().all(|token| token.id != *id));
        } else if family.is_some() {
            // These classes rebuild the tokenizer, and take its added tokens from the config alone.
            let is_stated =
                |listed: &AddedToken| stated.values().any(|token| token.content == listed.content);
            if let Some(lost) = listed
                .iter()
                .find(|token| !token.special && !is_stated(token))
            {
                self.warnings.push(format!(
                    "tokenizer.json adds the token {:?}, and added_tokens_decoder in \
                     tokenizer_config.json does not; it is left out, as in transformers",
                    lost.content
                ));
            }
            listed.clear();
        }
        listed.extend(stated.into_values());
        if family.is_some() {
            listed.sort_by_key(|token| token.id);
        }
        listed
            .into_iter()
            .try_for_each(|token| self.add_numbered(token))
    }

    /// The family's own tokens for the roles that the files leave open, where the vocabulary has them.
    fn usual_tokens(&self, family: Family, stated: &[NamedToken]) -> Vec<NamedToken> {
        let mut usual = Vec::new();
        for role in ROLES {
            let is_open = stated.iter().all(|named| named.role != role);
            let own = match role {
                "cls_token" if family != Family::Gpt2 => self.template.start(),
                "sep_token" if self.template.start().is_some() => self.template.separator(),
                "unk_token" => self.first_present(self.unknown.as_deref()),
                _ => None,
            };
            let id = own.or_else(|| self.first_present(family.usual_token(role)));
            if let Some(content) = id.and_then(|id| self.vocabulary.token(id))
                && is_open
            {
                usual.push(NamedToken {
                    role: role.into(),
                    token: AddedToken::special(content),
                });
            }
        }
        usual
    }

    /// A token that was added already keeps its flags.
    fn add_special_tokens(&mut self, config: &Config, named: Vec<NamedToken>) -> Result<()> {
        // Their ids would follow the order of a JSON object's keys, which tools do not keep.
        let is_new = |named: &&NamedToken| self.vocabulary.id(&named.token.content).is_none();
        let own_roles = named
            .iter()
            .filter(|named| !ROLES.contains(&named.role.as_str()));
        if let [first, second, ..] = Vec::from_iter(own_roles.filter(is_new))[..] {
            return Err(Error::tokenizer(format!(
                "no file gives the ids of {} and {}; save the tokenizer again with transformers",
                first.role, second.role
            )));
        }
        for NamedToken { role, token } in named {
            self.named.insert(role, token.content.clone());
            if config.is_plain(&token.content) {
                continue;
            }
            match self.added_mut(&token.content) {
                Some(added) => added.special |= config.class() != ModelClass::Generic,
                None => _ = self.add(token)?,
            }
        }
        for token in config.unnamed_tokens() {
            if self.added_mut(&token.content).is_none() {
                self.add(token)?;
            }
        }
        Ok(())
    }

    /// These classes build their own steps around a Unigram model.
    fn follow_sentencepiece_class(
        &mut self,
        config: &Config,
        family: Option<Family>,
    ) -> Result<()> {
        let (Components::Other { sections, .. }, Some(family)) = (&mut self.components, family)
        else {
            return Ok(());
        };
        let lowercases = ("do_lower_case", sections.has_step("Lowercase"));
        let in_force = match family {
            Family::Albert => vec![
                lowercases,
                ("keep_accents", !sections.has_step("StripAccents")),
            ],
            Family::DebertaV2 => vec![
                lowercases,
                ("split_by_punct", sections.has_step("Punctuation")),
            ],
            _ => Vec::new(),
        };
        for (key, value) in in_force {
            if config.flag(key)? == Some(!value) {
                return Err(Error::tokenizer(format!(
                    "{key} in tokenizer_config.json contradicts tokenizer.json; save the tokenizer \
                     again with transformers"
                )));
            }
        }
        if matches!(family, Family::XlmRoberta | Family::T5 | Family::Albert) {
            sections.split_at_white_space();
        }
        Ok(())
    }

    fn take_casing(&mut self, config: &Config, family: Option<Family>) -> Result<()> {
        let lowercase = config.flag("do_lower_case")?;
        match (&mut self.components, family) {
            (Components::Bert(bert), _) => {
                let strip_accents = config.flag("strip_accents")?;
                // A stated null means that accents follow the case.
                bert.accents_follow_case |= config.states("strip_accents");
                bert.set_casing(lowercase, strip_accents);
                if let Some(yes) = config.flag("tokenize_chinese_chars")? {
                    bert.settings.normalizer.handle_chinese_chars = yes;
                }
            }
            (Components::Other { component, .. }, Some(Family::Bert | Family::MpNet)) => {
                self.warnings.push(format!(
                    "tokenizer.json has {component}, which is used here, \
                     while transformers puts BERT's own in its place"
                ));
            }
            (Components::Other { .. }, _) => {}
        }
        Ok(())
    }

    fn take_prefix_space(&mut self, config: &Config, family: Option<Family>) -> Result<()> {
        let Components::Other { sections, .. } = &self.components else {
            return Ok(());
        };
        let obeys = sections.is_byte_level()
            || config.class() == ModelClass::Unnamed
            || matches!(family, Some(Family::XlmRoberta | Family::Albert));
        if let Some(yes) = config.flag("add_prefix_space")?.filter(|_| obeys) {
            self.set_prefix_space(yes);
        }
        if family == Some(Family::Roberta) && config.flag("trim_offsets")? == Some(false) {
            self.template.trim = None;
        }
        Ok(())
    }

    pub fn set_prefix_space(&mut self, yes: bool) {
        let Components::Other { sections, .. } = &mut self.components else {
            return;
        };
        if sections.prefix_space() == Some(!yes) {
            sections.set_prefix_space(yes);
            if let Some(trim) = &mut self.template.trim {
                trim.add_prefix_space = yes;
            }
        }
    }

    /// These classes make their template, and WordPiece's unknown token, from the named tokens.
    fn take_named_tokens(&mut self, family: Family, model_entries: u32) {
        let ends = |start, end| self.named_id(start).zip(self.named_id(end));
        let template = match family {
            Family::Bert | Family::DebertaV2 => {
                ends("cls_token", "sep_token").map(|(start, end)| Template::bert(start, end))
            }
            Family::MpNet | Family::Roberta => {
                ends("cls_token", "sep_token").map(|(start, end)| Template::roberta(start, end))
            }
            Family::XlmRoberta => {
                ends("bos_token", "eos_token").map(|(start, end)| Template::roberta(start, end))
            }
            Family::Gpt2 | Family::T5 | Family::Albert => None,
        };
        if let Some(template) = template {
            self.template = Template {
                trim: self.template.trim,
                ..template
            };
        }
        let is_entry = self
            .named_id("unk_token")
            .is_some_and(|id| id < model_entries);
        if is_entry && matches!(self.components, Components::Bert(_)) {
            self.unknown = self.named.get("unk_token").cloned();
        }
    }

    /// The keys of the config that say otherwise than `tokenizer.json`.
    fn contradicted_keys(&self, config: &Config) -> Result<Vec<&'static str>> {
        let in_force = match &self.components {
            _ if !self.is_from_json => Vec::new(),
            Components::Bert(bert) => {
                let normalizer = bert.settings.normalizer;
                vec![
                    ("do_lower_case", normalizer.lowercase),
                    ("strip_accents", normalizer.strip_accents),
                    ("tokenize_chinese_chars", normalizer.handle_chinese_chars),
                ]
            }
            Components::Other { sections, .. } if sections.is_byte_level() => {
                vec![("add_prefix_space", sections.prefix_space() == Some(true))]
            }
            Components::Other { .. } => Vec::new(),
        };
        let mut keys = Vec::new();
        for (key, value) in in_force {
            if config.flag(key)? == Some(!value) {
                keys.push(key);
            }
        }
        Ok(keys)
    }
}

/// A user who edits a key of the config will not expect transformers to ignore it.
fn doubt_about(key: &str, class: ModelClass) -> Option<String> {
    match class {
        ModelClass::Generic => Some(format!(
            "{key} in tokenizer_config.json is ignored, as in transformers, because the model's \
             class runs tokenizer.json as it stands"
        )),
        ModelClass::Other(name) => Some(format!(
            "{key} in tokenizer_config.json contradicts tokenizer.json, and is obeyed; transformers \
             ignores it unless it has a tokenizer class for {name}"
        )),
        ModelClass::Unnamed => Some(format!(
            "{key} in tokenizer_config.json contradicts tokenizer.json, and is obeyed; transformers \
             ignores it, because no file names the tokenizer's class"
        )),
        ModelClass::Known(_) => None,
    }
}
