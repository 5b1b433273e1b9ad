//! A SentencePiece model, after one byte that chooses its class.
#![no_main]

use libfuzzer_sys::fuzz_target;
use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer};

const CLASSES: [&str; 6] = [
    "PreTrained",
    "DebertaV2",
    "XLMRoberta",
    "T5",
    "Llama",
    "Siglip",
];

fuzz_target!(init: wordpiece_fuzz::allow_contained_panics(), |data: &[u8]| {
    let Some((choice, model)) = data.split_first() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let class = CLASSES[usize::from(*choice) % CLASSES.len()];
    let config = format!(r#"{{"tokenizer_class": "{class}Tokenizer"}}"#);
    std::fs::write(folder.path().join("tokenizer_config.json"), config).unwrap();
    std::fs::write(folder.path().join("spm.model"), model).unwrap();
    let Ok(tokenizer) = Tokenizer::load(folder.path().to_str().unwrap()) else {
        return;
    };
    if let Ok(row) = tokenizer.encode(" The reds é <s> 東", &EncodeOptions::new().with(Extra::WordIds)) {
        let _ = tokenizer.decode(row.input_ids(), false);
    }
});
