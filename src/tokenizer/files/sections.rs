//! The parts of a `tokenizer.json` that is not BERT's, kept as text.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// Each section's JSON, as read but without white space. The fingerprint is made of this text.
#[derive(Clone)]
pub(crate) struct Sections {
    pub normalizer: String,
    pub pre_tokenizer: String,
    pub decoder: String,
    pub model: String,
}

#[derive(Deserialize)]
struct RawSections<'a> {
    #[serde(borrow)]
    normalizer: Option<&'a RawValue>,
    pre_tokenizer: Option<&'a RawValue>,
    decoder: Option<&'a RawValue>,
    model: Option<&'a RawValue>,
}

/// Numbers stay as written: parsing and printing a score could change its last digit.
fn minify(section: Option<&RawValue>) -> String {
    let mut in_string = false;
    let mut escaped = false;
    let mut compact = section.map_or("null", RawValue::get).to_owned();
    compact.retain(|c| {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    });
    compact
}

/// Sorts the keys, whose order otherwise depends on the features that `serde_json` was built with.
pub(super) fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

fn parsed(section: &str) -> Value {
    serde_json::from_str(section).unwrap_or_default()
}

/// The step of one type in a section, which is that step or a `Sequence` that holds it.
fn step<'a>(section: &'a mut Value, kind: &str) -> Option<&'a mut Value> {
    if section["type"] == kind {
        return Some(section);
    }
    let mut lists = section.as_object_mut()?.values_mut();
    let steps = lists.find_map(Value::as_array_mut)?;
    steps.iter_mut().find_map(|inner| step(inner, kind))
}

/// Whether a `Metaspace` step marks the start of a text. Older files say it with `add_prefix_space`.
fn marks_start(metaspace: &Value) -> bool {
    metaspace["prepend_scheme"] != "never" && metaspace["add_prefix_space"] != false
}

impl Sections {
    pub(super) fn read(json: &str) -> serde_json::Result<Self> {
        let raw: RawSections = serde_json::from_str(json)?;
        Ok(Self {
            normalizer: minify(raw.normalizer),
            pre_tokenizer: minify(raw.pre_tokenizer),
            decoder: minify(raw.decoder),
            model: minify(raw.model),
        })
    }

    pub fn is_byte_level(&self) -> bool {
        step(&mut parsed(&self.pre_tokenizer), "ByteLevel").is_some()
    }

    /// Whether the normalizer or the pre-tokenizer has a step of this type.
    pub(super) fn has_step(&self, kind: &str) -> bool {
        [&self.normalizer, &self.pre_tokenizer]
            .into_iter()
            .any(|section| step(&mut parsed(section), kind).is_some())
    }

    /// Makes a bare Metaspace split at white space first, so that a last space gives no token.
    pub(super) fn split_at_white_space(&mut self) {
        let metaspace = parsed(&self.pre_tokenizer);
        if metaspace["type"] == "Metaspace" {
            self.pre_tokenizer = canonical(serde_json::json!({
                "type": "Sequence",
                "pretokenizers": [{"type": "WhitespaceSplit"}, metaspace],
            }));
        }
    }

    /// `None` if no step could add one.
    pub fn prefix_space(&self) -> Option<bool> {
        let mut pre_tokenizer = parsed(&self.pre_tokenizer);
        if let Some(byte_level) = step(&mut pre_tokenizer, "ByteLevel") {
            return byte_level["add_prefix_space"].as_bool();
        }
        step(&mut pre_tokenizer, "Metaspace").map(|metaspace| marks_start(metaspace))
    }

    /// A setting that holds already leaves the text, and so the fingerprint, as it is.
    pub(super) fn set_prefix_space(&mut self, yes: bool) {
        if self.prefix_space() != Some(!yes) {
            return;
        }
        let mut pre_tokenizer = parsed(&self.pre_tokenizer);
        if let Some(byte_level) = step(&mut pre_tokenizer, "ByteLevel") {
            byte_level["add_prefix_space"] = yes.into();
            self.pre_tokenizer = canonical(pre_tokenizer);
            return;
        }
        for section in [&mut self.pre_tokenizer, &mut self.decoder] {
            let mut value = parsed(section);
            if let Some(Value::Object(metaspace)) = step(&mut value, "Metaspace") {
                let scheme = if yes { "always" } else { "never" };
                metaspace.remove("add_prefix_space");
                metaspace.insert("prepend_scheme".into(), scheme.into());
                *section = canonical(value);
            }
        }
    }
}
