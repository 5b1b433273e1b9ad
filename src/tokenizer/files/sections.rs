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
}
