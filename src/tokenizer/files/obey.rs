//! What a model's side files do to its tokenizer in transformers 5. A key that they do not state
//! changes nothing.

use super::class::{Family, ModelClass};
use super::config::{Config, NamedToken, ROLES};
use super::draft::{Components, TokenizerDraft};
use super::sections::Sections;
use super::spaces::Scheme;
use super::steps::Section::{Normalizer, PreTokenizer};
use crate::error::{Error, Result};
use crate::options::Side;
use crate::tokenizer::added::AddedToken;
use crate::tokenizer::template::{Template, TrimOffsets};

const PREFIX_SPACE: &str = "add_prefix_space";

impl TokenizerDraft {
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
        self.check_sentencepiece_keys(config, family)?;
        self.take_casing(config, family)?;
        self.take_spaces(config, family)?;
        if family == Some(Family::Roberta) {
            self.take_trimming(config)?;
        }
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

    /// These classes build their steps from keys that must agree with `tokenizer.json`.
    fn check_sentencepiece_keys(&self, config: &Config, family: Option<Family>) -> Result<()> {
        let (Components::Other { sections, .. }, Some(family)) = (&self.components, family) else {
            return Ok(());
        };
        let lowercases = sections.has_step(Normalizer, "Lowercase");
        let keeps_accents = !sections.has_step(Normalizer, "StripAccents");
        let splits_marks = sections.has_step(PreTokenizer, "Punctuation");
        let in_force = match family {
            Family::Albert => vec![
                ("do_lower_case", lowercases),
                ("keep_accents", keeps_accents),
            ],
            Family::DebertaV2 => vec![
                ("do_lower_case", lowercases),
                ("split_by_punct", splits_marks),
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

    /// Sets the space before a text, and the steps that keep its words apart.
    fn take_spaces(&mut self, config: &Config, family: Option<Family>) -> Result<()> {
        let Components::Other { sections, .. } = &mut self.components else {
            return Ok(());
        };
        let stated = config.flag(PREFIX_SPACE)?;
        match (family, stated) {
            (Some(Family::T5), _) => {
                sections.mark_each_word();
                if stated == Some(false) {
                    self.warnings.push(format!(
                        "{PREFIX_SPACE} in tokenizer_config.json is ignored, as in transformers, \
                         because T5's class marks the start of every word"
                    ));
                }
            }
            (Some(Family::XlmRoberta | Family::Albert), None | Some(true)) => {
                sections.mark_each_word();
            }
            (Some(Family::XlmRoberta | Family::Albert), Some(false)) => {
                let harm = "joins the words of a text";
                self.warnings.extend(file_wins(sections, false, harm));
                self.may_join_words = sections.joins_words();
            }
            (Some(Family::DebertaV2), _) => {
                if sections.has_step(Normalizer, "Precompiled") {
                    sections.squeeze_spaces();
                }
                sections.set_scheme(match stated {
                    Some(false) => Scheme::First,
                    _ => Scheme::Always,
                });
            }
            (_, Some(true)) if sections.splits_before_byte_level() => {
                let harm = "puts spaces inside a text";
                self.warnings.extend(file_wins(sections, true, harm));
            }
            (_, Some(yes)) if sections.is_byte_level() || config.class() == ModelClass::Unnamed => {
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

    /// RoBERTa's class builds its processor from these keys.
    fn take_trimming(&mut self, config: &Config) -> Result<()> {
        let Components::Other { sections, .. } = &self.components else {
            return Ok(());
        };
        let trims = config.flag("trim_offsets")?;
        let trims = trims.unwrap_or(self.template.trim.is_some());
        self.template.trim = trims.then(|| TrimOffsets {
            add_prefix_space: sections.prefix_space() == Some(true),
        });
        Ok(())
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
            Family::T5 => self.named_id("eos_token").map(Template::t5),
            Family::Gpt2 | Family::Albert => None,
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
            // For any other class, `take_spaces` knows what becomes of the key.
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

/// The warning for a stated prefix space with which transformers would do `harm`, if the file differs.
fn file_wins(sections: &Sections, stated: bool, harm: &str) -> Option<String> {
    (sections.prefix_space() == Some(!stated)).then(|| {
        format!(
            "{PREFIX_SPACE} in tokenizer_config.json contradicts tokenizer.json, and is ignored, \
             because with it transformers {harm}"
        )
    })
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
