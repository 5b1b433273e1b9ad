//! A regular expression and a text. Cutting the text into spans must change none of its words.
#![no_main]

use libfuzzer_sys::fuzz_target;
use serde_json::json;
use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer};

fn word_offsets(regex: &str, text: &str) -> Option<Vec<std::ops::Range<usize>>> {
    let file = json!({
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": false},
        "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"},
    });
    let tokenizer = Tokenizer::builder()
        .build_from_json(&file.to_string(), None)
        .ok()?;
    let row = tokenizer
        .encode(text, &EncodeOptions::text_only().with(Extra::OffsetMapping))
        .ok()?;
    let spans = row.offset_mapping()?.iter();
    Some(spans.map(|span| span.start..span.end).collect())
}

fuzz_target!(init: wordpiece_fuzz::allow_contained_panics(), |data: (&str, &str)| {
    let (regex, text) = data;
    // Only Oniguruma reads a comment, so this pattern is run on the whole text.
    let whole = word_offsets(&format!("(?#){regex}"), text);
    if let (Some(cut), Some(whole)) = (word_offsets(regex, text), whole) {
        assert_eq!(cut, whole);
    }
});
