//! Rewrites of the steps that deal with spaces: the one before a text, and those between its words.
//!
//! `ByteLevel` and `Metaspace` put their space before each part that earlier steps have cut, not before
//! the text. So what their setting means depends on those steps, and after `WhitespaceSplit` it is all
//! that tells one word from the next.

use serde_json::{Value, json};

use super::sections::Sections;
use super::steps::Section::{Decoder, Normalizer, PreTokenizer};

pub(super) const RUN_OF_SPACES: &str = " {2,}";

/// The parts before which a `Metaspace` step puts its marker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scheme {
    Always,
    /// The part that starts the text.
    First,
    Never,
}

impl Scheme {
    /// Older files say it with `add_prefix_space`.
    pub fn of(metaspace: &Value) -> Self {
        match metaspace["prepend_scheme"].as_str() {
            _ if metaspace["add_prefix_space"] == false => Self::Never,
            Some("never") => Self::Never,
            Some("first") => Self::First,
            _ => Self::Always,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Always => "always",
            Self::First => "first",
            Self::Never => "never",
        }
    }
}

/// Why a tokenizer cannot be given the prefix space that was asked for.
pub(super) type Obstacle = &'static str;

fn is_metaspace(step: &Value) -> bool {
    step["type"] == "Metaspace"
}

fn is_white_space_split(step: &Value) -> bool {
    step["type"] == "WhitespaceSplit"
}

fn drops_spaces(step: &Value) -> bool {
    match step["type"].as_str() {
        Some("WhitespaceSplit" | "Whitespace" | "BertPreTokenizer") => true,
        Some("CharDelimiterSplit") => step["delimiter"] == " ",
        Some("Split") => step["behavior"] == "Removed",
        _ => false,
    }
}

fn replaces_runs_of_spaces(step: &Value) -> bool {
    step["type"] == "Replace" && step["pattern"]["Regex"] == RUN_OF_SPACES
}

/// A step that only puts a space before a text that has none.
fn space_adder() -> Value {
    json!({"type": "Metaspace", "replacement": " ", "prepend_scheme": "always", "split": false})
}

impl Sections {
    pub fn is_byte_level(&self) -> bool {
        self.has_step(PreTokenizer, "ByteLevel")
    }

    /// Whether `ByteLevel` gets parts that an earlier step has cut, as in Llama 3 and Qwen.
    pub(super) fn splits_before_byte_level(&self) -> bool {
        let mut later_steps = self.steps(PreTokenizer).into_iter().skip(1);
        later_steps.any(|step| step["type"] == "ByteLevel")
    }

    /// `None` if the pre-tokenizer has no step that could add one.
    pub fn prefix_space(&self) -> Option<bool> {
        let adds_space = |step: &Value| match step["type"].as_str()? {
            "ByteLevel" => step["add_prefix_space"].as_bool(),
            "Metaspace" => Some(Scheme::of(step) != Scheme::Never),
            _ => None,
        };
        let steps = self.steps(PreTokenizer);
        steps.iter().filter_map(adds_space).reduce(|a, b| a || b)
    }

    /// Whether the spaces between words are dropped, and no marker takes their place.
    pub(super) fn joins_words(&self) -> bool {
        let marks_nothing =
            self.has_step(PreTokenizer, "Metaspace") && self.prefix_space() == Some(false);
        marks_nothing && self.steps_before_metaspace().iter().any(drops_spaces)
    }

    /// Changes how a text starts, and keeps its words apart. After an error nothing has changed.
    pub fn set_prefix_space(&mut self, yes: bool) -> Result<(), Obstacle> {
        if !yes && self.has_step(Normalizer, "Prepend") {
            return Err("its normalizer adds the space");
        }
        match self.prefix_space() {
            None if yes => return Err("it has no ByteLevel or Metaspace pre_tokenizer"),
            None => {}
            Some(in_force) if in_force == yes && !self.joins_words() => {}
            Some(_) if self.is_byte_level() => self.set_byte_level_space(yes),
            Some(_) if yes => self.mark_start(),
            Some(_) => self.unmark_start()?,
        }
        Ok(())
    }

    fn set_byte_level_space(&mut self, yes: bool) {
        let needs_own_step = yes && self.splits_before_byte_level();
        self.edit(PreTokenizer, |steps| {
            if needs_own_step {
                steps.insert(0, space_adder());
                return;
            }
            steps.retain(|step| *step != space_adder());
            for step in steps.iter_mut().filter(|step| step["type"] == "ByteLevel") {
                step["add_prefix_space"] = yes.into();
            }
        });
    }

    fn steps_before_metaspace(&self) -> Vec<Value> {
        let steps = self.steps(PreTokenizer).into_iter();
        steps.take_while(|step| !is_metaspace(step)).collect()
    }

    fn mark_start(&mut self) {
        let earlier = self.steps_before_metaspace();
        let parts_follow_spaces = earlier.is_empty() || earlier.iter().any(drops_spaces);
        self.set_scheme(if parts_follow_spaces {
            Scheme::Always
        } else {
            Scheme::First
        });
    }

    /// Later words get their markers from the spaces before them, so those must reach `Metaspace`.
    fn unmark_start(&mut self) -> Result<(), Obstacle> {
        match &self.steps_before_metaspace()[..] {
            [step] if is_white_space_split(step) => {
                self.squeeze_spaces();
                self.split_at_markers();
                self.edit(PreTokenizer, |steps| _ = steps.remove(0));
            }
            earlier if earlier.iter().any(drops_spaces) => {
                return Err("that space is all that keeps its words apart");
            }
            _ => {}
        }
        self.set_scheme(Scheme::Never);
        Ok(())
    }

    /// The decoder gets it too, because it takes off the space that the pre-tokenizer adds.
    fn set_scheme(&mut self, scheme: Scheme) {
        let differs = |step: &&mut Value| is_metaspace(step) && Scheme::of(step) != scheme;
        for section in [PreTokenizer, Decoder] {
            self.edit(section, |steps| {
                let stale = steps.iter_mut().filter(differs);
                for metaspace in stale.filter_map(Value::as_object_mut) {
                    metaspace.remove("add_prefix_space");
                    metaspace.insert("prepend_scheme".into(), scheme.name().into());
                }
            });
        }
    }

    fn split_at_markers(&mut self) {
        self.edit(PreTokenizer, |steps| {
            for step in steps.iter_mut().filter(|step| step["split"] == false) {
                step["split"] = true.into();
            }
        });
    }

    /// Ends the normalizer with steps that drop the spaces at a text's end, and make one of each run.
    fn squeeze_spaces(&mut self) {
        // SentencePiece's table has turned other white space into spaces by then.
        let run = if self.has_step(Normalizer, "Precompiled") {
            RUN_OF_SPACES
        } else {
            r"\s+"
        };
        self.edit(Normalizer, |steps| {
            steps.retain(|step| step["type"] != "Strip" && !replaces_runs_of_spaces(step));
            steps.push(json!({"type": "Strip", "strip_left": false, "strip_right": true}));
            steps.push(json!({"type": "Replace", "pattern": {"Regex": run}, "content": " "}));
        });
    }
}
