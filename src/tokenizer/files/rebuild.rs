//! A class of transformers 5 builds its own steps and template, whatever `tokenizer.json` says. So do we, except that a
//! step of the model's own design stays.

use serde_json::{Value, json};

use super::classes::recipes::{Keys, MARKER, Pipeline, is_about_spaces, replace_matches, step};
use super::classes::{ClassTemplate, Family, LANGUAGE_LAST, Slots};
use super::config::{Config, PREFIX_SPACE};
use super::draft::{Components, TokenizerDraft};
use super::sections::Sections;
use super::spaces::{RUN_OF_SPACES, Scheme};
use super::steps::Section::{self, Decoder, Normalizer, PreTokenizer};
use super::vocab_files::CONVERSION;
use crate::error::{Error, Result};
use crate::tokenizer::template::{Slot, Template, TrimOffsets};

/// What a step does, however a version of the reference has written it.
fn meaning(step: &Value, section: Section) -> Value {
    match (step["type"].as_str().unwrap_or_default(), section) {
        ("ByteLevel", Decoder) => json!("ByteLevel"),
        ("ByteLevel", _) => json!([step["add_prefix_space"], step["use_regex"] != false]),
        ("Metaspace", _) => json!([
            step["replacement"],
            Scheme::of(step).name(),
            step["split"] != false
        ]),
        ("BertNormalizer", _) if step["strip_accents"].is_null() => {
            let mut stated = step.clone();
            stated["strip_accents"] = step["lowercase"].clone();
            stated
        }
        _ => step.clone(),
    }
}

fn counterpart<'a>(step: &Value, among: &'a [Value], section: Section) -> Option<&'a Value> {
    let wanted = meaning(step, section);
    among.iter().find(|other| meaning(other, section) == wanted)
}

impl Sections {
    /// A step that is there already keeps its text, and so the fingerprint changes only with the meaning.
    pub(super) fn set_steps(&mut self, section: Section, new: &[Value]) {
        self.edit(section, |old| {
            *old = Vec::from_iter(
                new.iter()
                    .map(|step| counterpart(step, old, section).unwrap_or(step).clone()),
            );
        });
    }

    pub(super) fn set_pipeline(&mut self, pipeline: &Pipeline) {
        self.set_steps(Normalizer, &pipeline.normalizer);
        self.set_word_steps(pipeline);
    }

    /// The decoder undoes the pre-tokenizer, so it changes only with that.
    fn set_word_steps(&mut self, pipeline: &Pipeline) {
        let old = self.pre_tokenizer.clone();
        self.set_steps(PreTokenizer, &pipeline.pre_tokenizer);
        if self.pre_tokenizer != old {
            self.set_steps(Decoder, &pipeline.decoder);
        }
    }

    /// The keys with which a class would have written these steps.
    fn keys(&self) -> Keys {
        Keys {
            lowercase: Some(self.has_step(Normalizer, "Lowercase")),
            keep_accents: Some(!self.has_step(Normalizer, "StripAccents")),
            split_by_punctuation: Some(self.has_step(PreTokenizer, "Punctuation")),
            legacy: None,
            marks_start: true,
            adds_space: self.prefix_space() == Some(true),
            table: self
                .steps(Normalizer)
                .into_iter()
                .find(|step| step["type"] == "Precompiled"),
        }
    }

    /// The first step of a section that is not among the `usual` ones, for messages.
    fn own_step(&self, section: Section, usual: &[Value], marks_words: bool) -> Option<String> {
        let is_usual = |step: &Value| {
            counterpart(step, usual, section).is_some() || (marks_words && is_about_spaces(step))
        };
        let own = self
            .steps(section)
            .into_iter()
            .find(|step| !is_usual(step))?;
        Some(format!("the step {}", own["type"]))
    }
}

impl Pipeline {
    fn marks_words(&self) -> bool {
        self.normalizer
            .iter()
            .chain(&self.pre_tokenizer)
            .any(is_about_spaces)
    }

    fn splits_at_white_space(&self) -> bool {
        self.pre_tokenizer.contains(&step("WhitespaceSplit"))
    }

    fn joins_words(&self) -> bool {
        self.splits_at_white_space()
            && self
                .pre_tokenizer
                .iter()
                .any(|step| Scheme::of(step) == Scheme::Never)
    }
}

/// The warning for a part of `tokenizer.json` that a class would not have built.
pub(super) fn own_design(part: &str, family: &Family) -> String {
    format!(
        "tokenizer.json has {part}, which is used here, while transformers puts that of {} in its place",
        family.class_name()
    )
}

/// The warning for a stated prefix space with which transformers would do `harm`, if the file differs.
pub(super) fn file_wins(sections: &Sections, stated: bool, harm: &str) -> Option<String> {
    (sections.prefix_space() == Some(!stated)).then(|| {
        format!(
            "{PREFIX_SPACE} in tokenizer_config.json contradicts tokenizer.json, and is ignored, \
             because with it transformers {harm}"
        )
    })
}

impl TokenizerDraft {
    pub(super) fn rebuild_steps(&mut self, config: &Config, family: &Family) -> Result<()> {
        let Components::Other {
            sections,
            component,
        } = &mut self.components
        else {
            return Ok(());
        };
        let Some(recipe) = family.recipe else {
            self.warnings
                .extend(self.is_from_json.then(|| own_design(component, family)));
            return Ok(());
        };
        let saved = sections.keys();
        let obeys_file = self.is_from_json && !family.runs_in_python;
        let key = |name, in_file: Option<bool>| {
            Ok::<_, Error>(config.flag(name)?.or(in_file.filter(|_| obeys_file)))
        };
        let keys = Keys {
            lowercase: key("do_lower_case", saved.lowercase)?,
            keep_accents: key("keep_accents", saved.keep_accents)?,
            split_by_punctuation: key("split_by_punct", saved.split_by_punctuation)?,
            legacy: config.flag("legacy")?,
            marks_start: config.flag(PREFIX_SPACE)? != Some(false),
            ..saved.clone()
        };
        let wanted = recipe(&keys);
        let usual = recipe(&saved);
        if !obeys_file {
            sections.set_pipeline(&wanted);
            sections.set_steps(Decoder, &wanted.decoder);
        } else if wanted.joins_words() {
            self.warnings
                .extend(file_wins(sections, false, "joins the words of a text"));
        } else if let Some(own) =
            sections.own_step(PreTokenizer, &usual.pre_tokenizer, usual.marks_words())
        {
            self.warnings.push(own_design(&own, family));
        } else if let Some(own) =
            sections.own_step(Normalizer, &usual.normalizer, usual.marks_words())
        {
            self.warnings.push(own_design(&own, family));
            sections.set_word_steps(&wanted);
            // A marker in the place of a run of spaces would hide the run from the split.
            let hides_runs = |step: &Value| {
                wanted.splits_at_white_space() && *step == replace_matches(RUN_OF_SPACES, MARKER)
            };
            sections.edit(Normalizer, |steps| steps.retain(|step| !hides_runs(step)));
        } else {
            sections.set_pipeline(&wanted);
        }
        self.may_join_words = wanted.joins_words() && sections.joins_words();

        let always_marks = wanted
            .pre_tokenizer
            .iter()
            .any(|step| step["prepend_scheme"] == Scheme::Always.name());
        if always_marks && !keys.marks_start {
            self.warnings.push(format!(
                "{PREFIX_SPACE} in tokenizer_config.json is ignored, as in transformers, because {} always marks the \
                 start of a text",
                family.class_name()
            ));
        }
        Ok(())
    }

    pub(super) fn rebuild_template(&mut self, config: &Config, family: &Family) -> Result<()> {
        let has_own = self.template.special_ids().next().is_some();
        let template = match family.template {
            ClassTemplate::OfFile if self.is_from_json => None,
            ClassTemplate::OfFile => Some(self.asked_template(config)?),
            ClassTemplate::Fallback(_) if has_own => None,
            ClassTemplate::Fallback(slots) | ClassTemplate::Own(slots) => {
                self.template_of(slots, None)
            }
            ClassTemplate::WithLanguage(slots, usual) => {
                let stated = config.settings["src_lang"].as_str();
                let language = self.vocabulary.id(stated.unwrap_or(usual));
                if let (Some(stated), None) = (stated, language) {
                    return Err(Error::tokenizer(format!(
                        "src_lang in tokenizer_config.json is {stated:?}, which the vocabulary lacks"
                    )));
                }
                let is_legacy = config.flag("legacy_behaviour")? == Some(true);
                self.template_of(if is_legacy { LANGUAGE_LAST } else { slots }, language)
            }
        };
        let saved_trim = self.template.trim;
        if let Some(template) = template {
            self.template = template;
        }
        if family.trims_offsets {
            let trims = config.flag("trim_offsets")?;
            let add_prefix_space = match &self.components {
                Components::Other { sections, .. } => sections.prefix_space() == Some(true),
                Components::Bert(_) => saved_trim.is_some_and(|trim| trim.add_prefix_space),
            };
            let trims = trims.unwrap_or(saved_trim.is_some() || !self.is_from_json);
            self.template.trim = trims.then_some(TrimOffsets { add_prefix_space });
        }
        Ok(())
    }

    /// Whisper's class starts each row with tokens that these keys choose, so its file must have as many.
    pub(super) fn check_whisper_prefix(&self, config: &Config) -> Result<()> {
        if !config.class().is("Whisper") {
            return Ok(());
        }
        let stated = ["language", "task"]
            .iter()
            .filter(|key| !config.settings[key].is_null())
            .count();
        let wanted = 1 + stated + usize::from(config.flag("predict_timestamps")? != Some(true));
        let prefix = self
            .template
            .single
            .iter()
            .take_while(|slot| matches!(slot, Slot::Special { .. }));
        if prefix.count() != wanted {
            return Err(Error::tokenizer(format!(
                "its template does not have the language, task and timestamps of tokenizer_config.json; {CONVERSION}"
            )));
        }
        Ok(())
    }

    /// The one that `add_bos_token` and `add_eos_token` ask for.
    pub(super) fn asked_template(&self, config: &Config) -> Result<Template> {
        let token = |role: &str| {
            let is_wanted = config.flag(&format!("add_{role}"))? == Some(true);
            Ok::<_, Error>(self.named_id(role).filter(|_| is_wanted))
        };
        Ok(Template::around_each_text(
            token("bos_token")?,
            token("eos_token")?,
        ))
    }

    /// If a role has no token, the template of `tokenizer.json` stays. Without that file the slot is left out.
    fn template_of(&self, slots: Slots, language: Option<u32>) -> Option<Template> {
        let slot = |written: &str| {
            let (name, type_id) = written.split_once(':').unwrap_or((written, "0"));
            let type_id = type_id.parse().ok()?;
            Some(match name {
                "$A" => Slot::Text {
                    sequence: 0,
                    type_id,
                },
                "$B" => Slot::Text {
                    sequence: 1,
                    type_id,
                },
                "lang" => Slot::Special {
                    id: language?,
                    type_id,
                },
                role => Slot::Special {
                    id: self.named_id(&format!("{role}_token"))?,
                    type_id,
                },
            })
        };
        let [single, pair] = slots.map(|written| {
            let found = written.split(' ').map(slot);
            found
                .filter(|slot| slot.is_some() || self.is_from_json)
                .collect::<Option<_>>()
        });
        Some(Template {
            single: single?,
            pair: pair?,
            trim: None,
        })
    }
}
