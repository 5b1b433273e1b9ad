//! The steps of a section of `tokenizer.json`, however its sequences are nested.

use serde_json::{Value, json};

use super::sections::{Sections, canonical};

/// A section that is one step, a `Sequence` of steps, or null.
#[derive(Clone, Copy)]
pub(in crate::tokenizer) enum Stage {
    Normalizer,
    PreTokenizer,
    Decoder,
}

impl Stage {
    /// The key under which a `Sequence` lists its steps.
    fn list_key(self) -> &'static str {
        match self {
            Self::Normalizer => "normalizers",
            Self::PreTokenizer => "pretokenizers",
            Self::Decoder => "decoders",
        }
    }

    fn flatten(self, section: &Value) -> Vec<Value> {
        match section[self.list_key()].as_array() {
            Some(steps) if section["type"] == "Sequence" => {
                steps.iter().flat_map(|step| self.flatten(step)).collect()
            }
            _ if section.is_null() => Vec::new(),
            _ => vec![section.clone()],
        }
    }
}

impl Sections {
    fn parsed(&self, stage: Stage) -> Value {
        let text = match stage {
            Stage::Normalizer => &self.normalizer,
            Stage::PreTokenizer => &self.pre_tokenizer,
            Stage::Decoder => &self.decoder,
        };
        serde_json::from_str(text).unwrap_or_default()
    }

    pub(in crate::tokenizer) fn steps(&self, stage: Stage) -> Vec<Value> {
        stage.flatten(&self.parsed(stage))
    }

    pub(super) fn has_step(&self, stage: Stage, kind: &str) -> bool {
        self.steps(stage).iter().any(|step| step["type"] == kind)
    }

    /// An edit that changes no step leaves the section's text, and so the fingerprint, as it is.
    pub(super) fn edit(&mut self, stage: Stage, edit: impl FnOnce(&mut Vec<Value>)) {
        let old = self.parsed(stage);
        let mut steps = stage.flatten(&old);
        edit(&mut steps);
        if steps == stage.flatten(&old) {
            return;
        }
        let new = match &steps[..] {
            [] => Value::Null,
            [step] if old["type"] != "Sequence" => step.clone(),
            _ => json!({"type": "Sequence", stage.list_key(): steps}),
        };
        let text = match stage {
            Stage::Normalizer => &mut self.normalizer,
            Stage::PreTokenizer => &mut self.pre_tokenizer,
            Stage::Decoder => &mut self.decoder,
        };
        *text = canonical(new);
    }
}
