//! Every tokenizer but BERT's, against the `tokenizers` crate.

mod decoding;
pub mod files;
mod general;
mod long_words;
mod patterns;
mod seams;

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use wordpiece_arrow::{EncodeOptions, Extra, OffsetUnit, Tokenizer};

use self::files::{pick, text};
use crate::texts::whole;
use crate::twins::{Twins, assert_same, noise};

fn native(file: &Value) -> Twins {
    let twins = Twins::new(file);
    assert!(
        twins.ours.engine().starts_with("native"),
        "{}",
        twins.ours.engine()
    );
    twins
}

/// Stopping early cuts a text into chunks, and must change nothing.
#[track_caller]
fn stops_early(twins: &Twins, text: &str, context: usize) {
    let options = EncodeOptions::text_only()
        .with(Extra::WordIds)
        .with(Extra::OffsetMapping);
    let all = twins.ours.encode(text, &options).unwrap();
    let kept = context.min(all.input_ids().len());
    let options = EncodeOptions::new()
        .add_special_tokens(false)
        .context_size(context);
    let ids = twins.ours.encode(text, &options).unwrap();
    assert_eq!(ids.input_ids(), &all.input_ids()[..kept], "{text:?}");
    assert_eq!(ids.is_truncated(), kept < all.input_ids().len());
    let cut = twins
        .ours
        .encode(
            text,
            &options.with(Extra::WordIds).with(Extra::OffsetMapping),
        )
        .unwrap();
    assert_eq!(
        cut.offset_mapping().unwrap(),
        &all.offset_mapping().unwrap()[..kept],
        "{text:?}"
    );
    assert_eq!(
        cut.word_ids().unwrap(),
        &all.word_ids().unwrap()[..kept],
        "{text:?}"
    );
}

pub fn random_files_agree(make: fn(&mut Rng) -> Value, seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let file = make(&mut random);
        println!("seed {seed}");
        let mut twins = native(&file);
        for most_parts in [3, 3, 10, 10, 10, 30, 30, 100, 1000] {
            let text = text(&mut random, most_parts);
            twins.agree_on(&text);
            stops_early(&twins, &text, random.usize(1..=most_parts));
        }
        // Words of three letters are where chunks end.
        for _ in 0..4 {
            let parts = [
                "abba", "sab", "bas", "bés", "Qab", ".sab", " ", " ", " ", "\n",
            ];
            let text = String::from_iter((0..200).map(|_| pick(&mut random, &parts)));
            twins.agree_on(&text);
            stops_early(&twins, &text, random.usize(1..40));
        }
        let mut noisy = noise(&mut random);
        // A random pattern may be quadratic in a word's length, and a slow machine would then refuse the text.
        if twins.ours.engine().contains("general") {
            noisy.truncate(noisy.floor_char_boundary(300));
        }
        twins.agree_on(&noisy);
        let rows = Vec::from_iter((0..60).map(|_| text(&mut random, 15)));
        twins.agree_on_rows(&rows);
        twins.agree_on_rows(&Vec::from_iter(
            rows.iter().map(|row| row.replace('\0', "")),
        ));
        let ids = Vec::from_iter((0..20).map(|_| random.u32(..twins.ours.vocab_size() as u32)));
        twins.agree_on_decoding(&ids);

        let words = Vec::from_iter((0..4).map(|_| text(&mut random, 4)));
        let words = Vec::from_iter(words.iter().map(String::as_str));
        if twins.ours.spaces_split_words() {
            let builder = wordpiece_arrow::Tokenizer::builder().add_prefix_space(true);
            twins.theirs = builder
                .build_from(&twins.ours)
                .unwrap()
                .to_json()
                .parse()
                .unwrap();
        }
        twins.theirs.set_encode_special_tokens(true);
        let options = whole()
            .offset_unit(OffsetUnit::Bytes)
            .split_special_tokens(true);
        let expected = twins.theirs.encode(&words[..], true).unwrap();
        assert_same(
            &twins
                .ours
                .encode(wordpiece_arrow::TextInput::words(&words), &options)
                .unwrap(),
            &expected,
            &words,
        );
    }
}

pub const SHAPES: [fn(&mut Rng) -> Value; 3] =
    [files::byte_level, files::marked_bpe, files::unigram];

#[test]
fn random_byte_level_files() {
    random_files_agree(files::byte_level, 0..200);
}

#[test]
fn random_sentencepiece_bpe_files() {
    random_files_agree(files::marked_bpe, 0..200);
}

#[test]
fn random_unigram_files() {
    random_files_agree(files::unigram, 0..200);
}

#[test]
fn long_texts_and_endless_words() {
    let mut random = Rng::with_seed(1);
    for make in SHAPES.repeat(6) {
        let twins = native(&make(&mut random));
        let long = text(&mut random, 25_000);
        twins.agree_on(&long);
        let endless = String::from_iter(long.chars().filter(|c| c.is_alphabetic()).take(5000));
        twins.agree_on(&endless);
        stops_early(&twins, &endless, 40);
        twins.agree_on(&pick(&mut random, &["a", " ", "\n", "1", "東", "\u{301}"]).repeat(5000));
    }
}

/// Blocks of the code points in use, and a few of the empty planes.
fn blocks_of_code_points() -> Vec<Vec<char>> {
    let is_sampled = |c: &char| {
        !('\u{33480}'..'\u{e0000}').contains(c) && *c < '\u{e0200}'
            || (*c as u32).is_multiple_of(997)
    };
    let all = Vec::from_iter(('\0'..=char::MAX).filter(is_sampled));
    all.chunks(512).map(Vec::from).collect()
}

/// A character's class shows in whether it merges with a letter, a digit or a mark before it.
#[test]
fn every_code_point_under_each_pattern() {
    let mut tokens = files::byte_tokens();
    let bytes = tokens[3..].to_vec();
    let merges = Vec::from_iter(
        ["a", "1", "."]
            .iter()
            .flat_map(|left| bytes.iter().map(|right| [left.to_string(), right.clone()])),
    );
    tokens.extend(merges.iter().map(|merge| merge.concat()));
    let model = json!({"type": "BPE", "vocab": BTreeMap::from_iter(tokens.iter().zip(0..)), "merges": merges});
    let [gpt2, _, digits, llama, _, qwen, o200k, _, deepseek] = files::byte_level_patterns();
    for (pattern, normalizer) in [
        (gpt2, json!({"type": "NFC"})),
        (digits, Value::Null),
        (llama, Value::Null),
        (qwen, Value::Null),
        (o200k, Value::Null),
        (deepseek, Value::Null),
    ] {
        let twins =
            native(&json!({"normalizer": normalizer, "pre_tokenizer": pattern, "model": model}));
        for block in blocks_of_code_points() {
            twins.agree_on_ids(&String::from_iter(
                block.iter().flat_map(|&c| ['a', c, '1', c, '.', c]),
            ));
        }
    }
}

/// A character that joins a grapheme is lost with the replaced one before it, as in the reference.
#[test]
fn every_code_point_beside_a_replaced_one() {
    let bytes = (0..=255).map(|byte| json!([format!("<0x{byte:02X}>"), -1.0]));
    let vocab = Vec::from_iter(
        [json!(["<unk>", 0.0]), json!(["▁", -1.0])]
            .into_iter()
            .chain(bytes),
    );
    let twins = native(&json!({
        "normalizer": files::usual_precompiled(),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "▁"}]},
        "model": {"type": "Unigram", "unk_id": 0, "vocab": vocab, "byte_fallback": true},
    }));
    for block in blocks_of_code_points() {
        twins.agree_on_ids(&String::from_iter(
            block.iter().flat_map(|&c| ['½', c, '\u{fc87}', c, 'x']),
        ));
    }
    // Unicode 17 has no such mark, so it stays.
    assert_eq!(
        twins
            .ours
            .encode("\u{fc87}\u{5c9}", &whole())
            .unwrap()
            .input_ids()
            .len(),
        5
    );
}

#[test]
fn chunks_end_anywhere_without_a_trace() {
    let mut random = Rng::with_seed(3);
    let vocab = BTreeMap::from_iter(
        ["_", "a", "b", "c", ".", "x", "y", "z"]
            .into_iter()
            .zip(0..),
    );
    for (unknown, single_word) in [(Some("."), false), (Some("."), true), (None, false)] {
        let twins = native(&json!({
            "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "_"},
            "model": {"type": "BPE", "vocab": vocab, "merges": [], "unk_token": unknown},
            "added_tokens": [{"id": 8, "content": "xyz", "normalized": true, "single_word": single_word, "lstrip": false, "rstrip": false, "special": false}],
        }));
        twins.agree_on(&("a".repeat(16_500) + ".xyz abc"));
        twins.agree_on(&String::from_iter(
            (0..10_000).map(|_| pick(&mut random, &["abc ", "abc ", "Q"])),
        ));
    }
}

#[test]
fn what_the_reference_refuses_does_not_load() {
    let mut file = files::unigram(&mut Rng::with_seed(4));
    file["pre_tokenizer"] = json!({"type": "Metaspace", "replacement": "▁", "split": "no"});
    let refusal = Tokenizer::builder()
        .build_from_json(&file.to_string(), None)
        .unwrap_err();
    assert!(refusal.to_string().contains("not valid"), "{refusal}");
}

#[test]
fn a_damaged_table_of_replacements_is_refused() {
    let mut file = files::unigram(&mut Rng::with_seed(4));
    // Its one node points past the table's end.
    file["normalizer"] = json!({"type": "Precompiled", "precompiled_charsmap": "BAAAAP////8="});
    let refusal = Tokenizer::builder()
        .build_from_json(&file.to_string(), None)
        .unwrap_err();
    assert!(
        refusal
            .to_string()
            .contains("table of replacements is damaged"),
        "{refusal}"
    );
}

#[test]
fn an_unknown_component_is_named_and_runs_on_the_reference() {
    let mut random = Rng::with_seed(2);
    let mut file = files::unigram(&mut random);
    file["pre_tokenizer"] = json!({"type": "UnicodeScripts"});
    let twins = Twins::new(&file);
    assert_eq!(
        twins.ours.engine(),
        "the tokenizers crate, which is slow, because of the pre_tokenizer \"UnicodeScripts\", as it is set"
    );
    twins.agree_on(&text(&mut random, 100));
    let refusal = twins
        .ours
        .encode(&"a ".repeat(30 << 20), &whole())
        .unwrap_err();
    assert!(refusal.to_string().contains("32 MiB"), "{refusal}");
}
