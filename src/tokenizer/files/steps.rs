//! The steps of a section of `tokenizer.json`, however its sequences are nested.

use serde_json::{Value, json};

use super::sections::{Sections, canonical};

/// A section that is one step, a `Sequence` of steps, or null.
#[derive(Clone, Copy)]
pub(in crate::tokenizer) enum Section {
    Normalizer,
    PreTokenizer,
    Decoder,
}

impl Section {
    /// The key under which a `Sequence` lists its steps.
    fn list_key(self) -> &'static str {
        match self {
            Self::Normalizer => "normalizers",
            Self::PreTokenizer => "pretokenizers",
            Self::Decoder => "decoders",
        }
    }

    fn flatten(self, json: &Value) -> Vec<Value> {
        match json[self.list_key()].as_array() {
            Some(steps) if json["type"] == "Sequence" => {
                steps.iter().flat_map(|step| self.flatten(step)).collect()
            }
            _ if json.is_null() => Vec::new(),
            _ => vec![json.clone()],
        }
    }
}

impl Sections {
    fn parsed(&self, section: Section) -> Value {
        let text = match section {
            Section::Normalizer => &self.normalizer,
            Section::PreTokenizer => &self.pre_tokenizer,
            Section::Decoder => &self.decoder,
        };
        serde_json::from_str(text).unwrap_or_default()
    }

    pub(in crate::tokenizer) fn steps(&self, section: Section) -> Vec<Value> {
        section.flatten(&self.parsed(section))
    }

    pub(super) fn has_step(&self, section: Section, kind: &str) -> bool {
        self.steps(section).iter().any(|step| step["type"] == kind)
    }

    /// An edit that changes no step leaves the section's text, and so the fingerprint, as it is.
    pub(super) fn edit(&mut self, section: Section, edit: impl FnOnce(&mut Vec<Value>)) {
        let old = self.parsed(section);
        let mut steps = section.flatten(&old);
        edit(&mut steps);
        if steps == section.flatten(&old) {
            return;
        }
        let new = match &steps[..] {
            [] => Value::Null,
            [step] if old["type"] != "Sequence" => step.clone(),
            _ => json!({"type": "Sequence", section.list_key(): steps}),
        };
        let text = match section {
            Section::Normalizer => &mut self.normalizer,
            Section::PreTokenizer => &mut self.pre_tokenizer,
            Section::Decoder => &mut self.decoder,
        };
        *text = canonical(new);
    }
}
