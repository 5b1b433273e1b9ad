//! What a model's class and the setting `add_prefix_space` do to the spaces of a text.
//!
//! `udf/python/tests/test_folders.py` holds the same rules against transformers itself.

use serde_json::{Value, json};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer};

use crate::subwords::files::usual_precompiled;

const TEXT: &str = "red  fox\nred </s> fox ";
const EACH_WORD_MARKED: &str = "▁red ▁fox ▁red </s> ▁fox";

fn metaspace(scheme: &str) -> Value {
    json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": true})
}

fn in_turn<const N: usize>(steps: [Value; N]) -> Value {
    json!({"type": "Sequence", "pretokenizers": Vec::from(steps)})
}

fn after(kind: &str, step: Value) -> Value {
    in_turn([json!({"type": kind}), step])
}

/// A Unigram model with the normalizer that transformers 4 writes.
fn unigram(pre_tokenizer: Value, decoder: Value) -> Value {
    let pieces = [
        "<pad>", "</s>", "<unk>", "▁", "▁red", "▁fox", "red", "fox", ",",
    ];
    let normalizers = [
        usual_precompiled(),
        json!({"type": "Strip", "strip_left": false, "strip_right": true}),
        json!({"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": "▁"}),
    ];
    json!({
        "added_tokens": [{"id": 1, "content": "</s>", "special": true, "normalized": false}],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": pre_tokenizer,
        "decoder": decoder,
        "model": {"type": "Unigram", "unk_id": 2, "vocab": pieces.map(|piece| (piece, -1.0))},
    })
}

/// A model of single bytes, whose words are cut at punctuation before `ByteLevel` gets them.
fn byte_level_after_a_split() -> Value {
    let mut bytes = Vec::from_iter(ByteLevel::alphabet());
    bytes.sort_unstable();
    let vocab: Value = bytes.iter().map(char::to_string).zip(0..).collect();
    let byte_level = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
    json!({
        "pre_tokenizer": after("Punctuation", byte_level.clone()),
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    })
}

/// Loads the file under a config, and checks that a saved copy is the same tokenizer.
fn load(file: &Value, config: &Value) -> Tokenizer {
    let builder = Tokenizer::builder();
    let tokenizer = builder.build_from_json(&file.to_string(), Some(&config.to_string()));
    with_copy_checked(tokenizer.unwrap())
}

fn with_copy_checked(tokenizer: Tokenizer) -> Tokenizer {
    let config = tokenizer.to_config_json();
    let copy = Tokenizer::builder().build_from_json(&tokenizer.to_json(), Some(&config));
    assert_eq!(copy.unwrap(), tokenizer);
    tokenizer
}

fn with_prefix_space(file: &Value, yes: bool) -> wordpiece_arrow::Result<Tokenizer> {
    let builder = Tokenizer::builder().add_prefix_space(yes);
    builder
        .build_from_json(&file.to_string(), None)
        .map(with_copy_checked)
}

fn tokens(tokenizer: &Tokenizer, text: &str) -> String {
    let tokens = tokenizer.tokenize(text, &EncodeOptions::text_only());
    tokens.unwrap().join(" ")
}

fn decoded(tokenizer: &Tokenizer, text: &str) -> String {
    let encoding = tokenizer.encode(text, &EncodeOptions::text_only()).unwrap();
    tokenizer.decode(encoding.input_ids(), true).unwrap()
}

#[test]
fn classes_that_split_at_white_space_mark_each_word_whatever_the_files_scheme() {
    let old_form = |yes| json!({"type": "Metaspace", "replacement": "▁", "add_prefix_space": yes});
    let mut whole = metaspace("first");
    whole["split"] = false.into();
    let schemes = ["always", "first", "never"].map(metaspace);
    let configs = [
        json!({"tokenizer_class": "T5Tokenizer", "legacy": false}),
        json!({"tokenizer_class": "T5Tokenizer", "add_prefix_space": false}),
        json!({"tokenizer_class": "XLMRobertaTokenizer"}),
        json!({"tokenizer_class": "CamembertTokenizer", "add_prefix_space": true}),
        json!({"tokenizer_class": "AlbertTokenizer"}),
    ];
    for step in schemes
        .into_iter()
        .chain([old_form(true), old_form(false), whole])
    {
        let split = after("WhitespaceSplit", step.clone());
        for shape in [
            step.clone(),
            in_turn([step.clone()]),
            split.clone(),
            in_turn([split]),
        ] {
            for config in &configs {
                let tokenizer = load(&unigram(shape.clone(), step.clone()), config);
                let case = format!("{shape} under {config}");
                assert_eq!(tokens(&tokenizer, TEXT), EACH_WORD_MARKED, "{case}");
                assert_eq!(decoded(&tokenizer, "red fox"), "red fox", "{case}");
                let options = EncodeOptions::text_only().with(Extra::OffsetMapping);
                let encoding = tokenizer.encode("red\n\nfox", &options).unwrap();
                assert_eq!(encoding.offset_mapping().unwrap(), [0..3, 5..8], "{case}");
            }
        }
    }
}

#[test]
fn t5_ends_each_text_even_if_its_file_has_no_template() {
    let file = unigram(metaspace("always"), metaspace("always"));
    let tokenizer = load(&file, &json!({"tokenizer_class": "T5Tokenizer"}));
    let encoding = tokenizer.encode("red", &EncodeOptions::new()).unwrap();
    assert_eq!(encoding.input_ids(), [4, 1]);
}

#[test]
fn a_key_with_which_transformers_would_spoil_the_words_yields_to_the_file() {
    let config = json!({"tokenizer_class": "XLMRobertaTokenizer", "add_prefix_space": false});
    let unmarked = load(&unigram(metaspace("never"), metaspace("never")), &config);
    assert_eq!(tokens(&unmarked, "red fox"), "red ▁fox");
    assert!(unmarked.warnings().is_empty());

    let split = after("WhitespaceSplit", metaspace("always"));
    let marked = load(&unigram(split, metaspace("always")), &config);
    assert_eq!(tokens(&marked, "red fox"), "▁red ▁fox");
    assert!(marked.warnings()[0].contains("joins the words"));

    let config = json!({"tokenizer_class": "Qwen2Tokenizer", "add_prefix_space": true});
    let bytes = load(&byte_level_after_a_split(), &config);
    assert_eq!(decoded(&bytes, "red,fox"), "red,fox");
    assert!(bytes.warnings()[1].contains("spaces inside a text"));
}

#[test]
fn a_file_that_joins_words_is_refused_until_the_caller_keeps_them_apart() {
    let config =
        json!({"tokenizer_class": "XLMRobertaTokenizer", "add_prefix_space": false}).to_string();
    let file = unigram(
        after("WhitespaceSplit", metaspace("never")),
        metaspace("never"),
    )
    .to_string();
    let refusal = Tokenizer::builder().build_from_json(&file, Some(&config));
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("add_prefix_space")
    );
    let apart = Tokenizer::builder()
        .add_prefix_space(false)
        .build_from_json(&file, Some(&config));
    assert_eq!(tokens(&apart.unwrap(), "red fox"), "red ▁fox");
}

#[test]
fn deberta_without_a_prefix_space_marks_only_the_start_of_the_text() {
    let file = unigram(in_turn([metaspace("always")]), metaspace("always"));
    for (yes, expected) in [
        (true, "▁red </s> ▁fox </s> ▁fox"),
        (false, "▁red </s> fox </s> ▁fox"),
    ] {
        let config = json!({"tokenizer_class": "DebertaV2Tokenizer", "add_prefix_space": yes});
        assert_eq!(
            tokens(&load(&file, &config), "red</s>fox</s> fox "),
            expected
        );
    }
}

#[test]
fn taking_the_prefix_space_away_keeps_the_words_apart() {
    let split = after("WhitespaceSplit", metaspace("always"));
    let mut file = unigram(split, metaspace("always"));
    for normalizer in [usual_precompiled(), Value::Null] {
        file["normalizer"] = normalizer;
        let tokenizer = with_prefix_space(&file, false).unwrap();
        assert_eq!(tokens(&tokenizer, TEXT), "red ▁fox ▁red </s> ▁fox");
        assert_eq!(tokenizer.add_prefix_space(), Some(false));
        let restored = Tokenizer::builder()
            .add_prefix_space(true)
            .build_from(&tokenizer);
        assert_eq!(tokens(&restored.unwrap(), TEXT), EACH_WORD_MARKED);
    }
}

#[test]
fn a_prefix_space_that_cannot_be_taken_away_is_refused() {
    let trained = unigram(after("BertPreTokenizer", metaspace("always")), Value::Null);
    let mut prepending = unigram(Value::Null, Value::Null);
    prepending["normalizer"] = json!({"type": "Prepend", "prepend": "▁"});
    for (file, cause) in [
        (trained, "keeps its words apart"),
        (prepending, "normalizer"),
    ] {
        let message = with_prefix_space(&file, false).unwrap_err().to_string();
        assert!(
            message.contains("add_prefix_space") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn a_prefix_space_goes_before_the_text_and_not_before_each_of_its_parts() {
    let marked = unigram(after("Punctuation", metaspace("never")), Value::Null);
    let tokenizer = with_prefix_space(&marked, true).unwrap();
    assert_eq!(tokens(&tokenizer, "red,fox"), "▁red , fox");

    let file = byte_level_after_a_split();
    let spaced = with_prefix_space(&file, true).unwrap();
    assert_eq!(spaced.add_prefix_space(), Some(true));
    for text in ["red,fox", " red,fox"] {
        assert_eq!(decoded(&spaced, text), " red,fox");
    }
    let restored = Tokenizer::builder()
        .add_prefix_space(false)
        .build_from(&spaced);
    assert_eq!(decoded(&restored.unwrap(), "red,fox"), "red,fox");
}

#[test]
fn robertas_offsets_follow_its_config() {
    let mut file = byte_level_after_a_split();
    file["pre_tokenizer"] = file["decoder"].clone();
    file["model"]["vocab"]["Ġa"] = 256.into();
    file["model"]["merges"] = json!([["Ġ", "a"]]);
    for (stored, stated, start) in [(true, true, 1), (false, true, 1), (true, false, 0)] {
        file["post_processor"] =
            json!({"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": stored});
        let config = json!({"tokenizer_class": "RobertaTokenizer", "trim_offsets": stated});
        let options = EncodeOptions::text_only().with(Extra::OffsetMapping);
        let encoding = load(&file, &config).encode(" a", &options).unwrap();
        assert_eq!(encoding.offset_mapping().unwrap()[0], start..2);
    }
}
