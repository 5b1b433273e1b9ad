//! What a model's side files do to its tokenizer in transformers 5. A key that they do not state
//! changes nothing.

use super::classes::{Family, GENERIC, ModelClass};
use super::config::{Config, NamedToken, PREFIX_SPACE, ROLES};
use super::draft::{Components, TokenizerDraft};
use super::rebuild::{file_wins, own_design};
use crate::error::{Error, Result};
use crate::options::Side;
use crate::tokenizer::added::AddedToken;

impl TokenizerDraft {
    /// The files' tokens for the roles in `replaced` are left out.
    pub fn obey(&mut self, config: &Config, replaced: &[&str]) -> Result<()> {
        if self.only_borrows_class(config) {
            return self.obey(&config.with_class(GENERIC), replaced);
        }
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

        config.check_class()?;
        let family = config.class().family();
        if let Some(family) = family.filter(|family| family.algorithm != self.algorithm) {
            self.warnings
                .push(own_design(&format!("the model {}", self.algorithm), family));
        }
        let family = family.filter(|family| family.algorithm == self.algorithm);
        self.add_numbered_tokens(config, family)?;
        if let Some(family) = family {
            let usual = self.usual_tokens(family, &named).into_iter();
            named.extend(usual.filter(|usual| !config.denies(&usual.role)));
        }
        if family.is_some_and(|family| family.strips_before_mask) {
            let masks = named.iter_mut().filter(|named| named.role == "mask_token");
            masks.for_each(|mask| mask.token.lstrip = true);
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
        if family.is_some_and(|family| family.runs_in_python) {
            self.added
                .values_mut()
                .for_each(|token| token.normalized = false);
        }
        self.check_whisper_prefix(config)?;
        self.take_casing(config)?;
        if let Some(family) = family {
            self.rebuild_steps(config, family)?;
        }
        self.take_prefix_space(config)?;
        if let Some(family) = family {
            self.rebuild_template(config, family)?;
            self.take_unknown_token(model_entries);
        }
        Ok(())
    }

    /// Models such as DeepSeek's name Llama's class for a byte-level tokenizer, and transformers then follows the file.
    fn only_borrows_class(&self, config: &Config) -> bool {
        let is_byte_level = matches!(&self.components, Components::Other { sections, .. } if sections.is_byte_level());
        is_byte_level && config.class().describe() == "LlamaTokenizer"
    }

    fn take_row_defaults(&mut self, config: &Config) -> Result<()> {
        let defaults = &mut self.defaults;
        if config
            .class()
            .family()
            .is_some_and(|family| family.pads_left)
        {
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

    fn add_numbered_tokens(&mut self, config: &Config, family: Option<&Family>) -> Result<()> {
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
    fn usual_tokens(&self, family: &Family, stated: &[NamedToken]) -> Vec<NamedToken> {
        let has_ends = self.template.start().is_some() && family.opens_with_cls();
        let mut usual = Vec::new();
        for role in ROLES {
            let is_open = stated.iter().all(|named| named.role != role);
            let own = match role {
                _ if family.usual_token(role).is_none() => None,
                "cls_token" if has_ends => self.template.start(),
                "sep_token" if has_ends => self.template.separator(),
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
        self.add_missing(config.unnamed_tokens())
    }

    fn take_casing(&mut self, config: &Config) -> Result<()> {
        let lowercase = config.flag("do_lower_case")?;
        if let Components::Bert(bert) = &mut self.components {
            let strip_accents = config.flag("strip_accents")?;
            // A stated null means that accents follow the case.
            bert.accents_follow_case |= config.states("strip_accents");
            bert.set_casing(lowercase, strip_accents);
            if let Some(yes) = config.flag("tokenize_chinese_chars")? {
                bert.settings.normalizer.handle_chinese_chars = yes;
            }
        }
        Ok(())
    }

    /// Sets the space before a text. A class that marks words has done that with its steps.
    fn take_prefix_space(&mut self, config: &Config) -> Result<()> {
        let Components::Other { sections, .. } = &mut self.components else {
            return Ok(());
        };
        match config.flag(PREFIX_SPACE)? {
            Some(true) if sections.splits_before_byte_level() => {
                let harm = "puts spaces inside a text";
                self.warnings.extend(file_wins(sections, true, harm));
            }
            Some(yes) if sections.is_byte_level() || config.class() == ModelClass::Unnamed => {
                let is_contradicted = sections.prefix_space() == Some(!yes);
                let warning = match self.set_prefix_space(yes) {
                    Ok(()) => doubt_about(PREFIX_SPACE, config.class()),
                    Err(obstacle) => Some(format!(
                        "{PREFIX_SPACE} in tokenizer_config.json is ignored: {obstacle}"
                    )),
                };
                self.warnings.extend(warning.filter(|_| is_contradicted));
            }
            _ => {}
        }
        Ok(())
    }

    /// BERT's classes give their model the unknown token that the files name.
    fn take_unknown_token(&mut self, model_entries: u32) {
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
            // For any other class, `take_prefix_space` knows what becomes of the key.
            Components::Other { sections, .. }
                if sections.is_byte_level() && config.class() == ModelClass::Generic =>
            {
                vec![(PREFIX_SPACE, sections.prefix_space() == Some(true))]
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
             may ignore it under {name}"
        )),
        ModelClass::Unnamed => Some(format!(
            "{key} in tokenizer_config.json contradicts tokenizer.json, and is obeyed; transformers \
             ignores it, because no file names the tokenizer's class"
        )),
        ModelClass::Known(_) => None,
    }
}
