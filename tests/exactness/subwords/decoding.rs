//! The native decoders, against those of the `tokenizers` crate.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use wordpiece_arrow::Tokenizer;

use super::files::pick;
use super::native;
use crate::twins::Twins;

#[rustfmt::skip]
const TOKENS: [&str; 34] = [
    "a", "b", "▁", "▁a", "▁▁a▁b", " ", "  a  ", "Ġa", "Ċ", "Ã", "©", "Ġ東", "é", "##a", "##", ".", "n't", "'", "do not",
    "a</w>", "</w>", "</w>b</w>", "<0x41>", "<0x20>", "<0xC3>", "<0xa9>", "<0xE6>", "<0x9D>", "<0xB1>", "<0x+A>",
    "<0xZZ>", "<0x4>", "<0x041>", "<0xé>",
];

fn file_with(decoder: &Value) -> Value {
    let vocab = BTreeMap::from_iter(TOKENS.into_iter().zip(0..));
    json!({
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
        "decoder": decoder,
    })
}

fn sequence(steps: &[Value]) -> Value {
    json!({"type": "Sequence", "decoders": steps})
}

fn agree_on_random_ids(twins: &Twins, random: &mut Rng) {
    for _ in 0..200 {
        let count = random.usize(1..8);
        let ids = Vec::from_iter((0..count).map(|_| random.u32(..TOKENS.len() as u32)));
        twins.agree_on_decoding(&ids);
    }
}

fn strip(content: &str, start: usize, stop: usize) -> Value {
    json!({"type": "Strip", "content": content, "start": start, "stop": stop})
}

#[test]
fn each_decoder_alone_and_in_random_sequences() {
    let metaspace =
        |scheme| json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme});
    let steps = [
        json!({"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true}),
        json!({"type": "Metaspace", "replacement": "▁", "add_prefix_space": true}),
        metaspace("first"),
        metaspace("never"),
        json!({"type": "WordPiece", "prefix": "##", "cleanup": true}),
        json!({"type": "WordPiece", "prefix": "▁", "cleanup": false}),
        json!({"type": "BPEDecoder", "suffix": "</w>"}),
        json!({"type": "Replace", "pattern": {"String": "▁"}, "content": " "}),
        json!({"type": "Replace", "pattern": {"String": "."}, "content": ""}),
        json!({"type": "Replace", "pattern": {"Regex": "▁+"}, "content": " "}),
        json!({"type": "Replace", "pattern": {"String": ""}, "content": " "}),
        strip(" ", 1, 0),
        strip("▁", 2, 0),
        strip("\u{fffd}", 1, 0),
        json!({"type": "ByteFallback"}),
        json!({"type": "Fuse"}),
        sequence(&[]),
    ];
    let mut random = Rng::with_seed(1);
    for decoder in steps.iter().chain([&Value::Null]) {
        let twins = native(&file_with(decoder));
        agree_on_random_ids(&twins, &mut random);
        assert_eq!(twins.ours.decode(&[], true).unwrap(), "");
    }
    for _ in 0..150 {
        let [first, second, third] = [(); 3].map(|()| pick(&mut random, &steps));
        let nested = sequence(&[first, sequence(&[second, third])]);
        agree_on_random_ids(&native(&file_with(&nested)), &mut random);
    }
}

/// The reference panics on a token that both ends would strip, so the others are compared.
#[test]
fn stripping_both_ends() {
    let twins = native(&file_with(&strip(" ", 1, 3)));
    let id_of = |token| twins.ours.token_to_id(token).unwrap();
    twins.agree_on_decoding(&["  a  ", "a", "do not", "  a  "].map(id_of));
    assert_eq!(twins.ours.decode(&[id_of(" ")], true).unwrap(), "");
}

#[test]
fn another_decoder_runs_on_the_reference() {
    let decoder =
        json!({"type": "CTC", "pad_token": "a", "word_delimiter_token": "b", "cleanup": true});
    let twins = Twins::new(&file_with(&decoder));
    assert!(twins.ours.engine().ends_with("because of the decoder"));
    agree_on_random_ids(&twins, &mut Rng::with_seed(2));
}

#[test]
fn a_step_that_the_reference_refuses_does_not_load() {
    let steps = [
        json!({"type": "ByteLevel", "add_prefix_space": false}),
        json!({"type": "Metaspace", "replacement": "ab"}),
        json!({"type": "Metaspace", "replacement": "▁", "add_prefix_space": false}),
        json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": null}),
        json!({"type": "Sequence", "decoders": [null], "pretokenizers": [null]}),
    ];
    for step in steps {
        for section in ["pre_tokenizer", "decoder"] {
            let mut file = file_with(&Value::Null);
            file[section] = step.clone();
            let json = file.to_string();
            assert!(json.parse::<tokenizers::Tokenizer>().is_err(), "{json}");
            let ours = Tokenizer::builder().build_from_json(&json, None);
            assert!(ours.is_err(), "{section}: {step}");
        }
    }
}
