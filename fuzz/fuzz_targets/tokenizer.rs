//! A tokenizer.json, and after a zero byte its tokenizer_config.json.
#![no_main]

use libfuzzer_sys::fuzz_target;
use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer};

fuzz_target!(init: wordpiece_fuzz::allow_contained_panics(), |data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    let mut files = text.splitn(2, '\0');
    let json = files.next().unwrap_or_default();
    let Ok(tokenizer) = Tokenizer::builder().build_from_json(json, files.next()) else {
        return;
    };
    let options = EncodeOptions::new().with(Extra::WordIds);
    if let Ok(row) = tokenizer.encode(("The reds", "é [SEP] 東"), &options) {
        let _ = tokenizer.decode(row.input_ids(), false);
    }
});
