//! The hand-made scanners, on texts that are dense in the characters that their patterns tell apart.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::json;

use super::files::{byte_level_patterns, byte_tokens, pick, spell_bytes};
use super::native;

const CHARACTERS: &str = "aaslerAASLEéÉǅʰ東あ・゛\u{3099}\u{3040}\u{301}11½''..//(€\u{1}\u{200d}    \t\n\n\r\u{a0}\u{85}ſ";

/// Any two bytes merge, so a wrong end of a word soon shows in the ids.
#[test]
fn each_scanner_ends_words_where_its_pattern_does() {
    let mut random = Rng::with_seed(1);
    let bytes = BTreeSet::from_iter(spell_bytes(CHARACTERS).chars().map(String::from));
    let mut merges = Vec::from_iter(
        bytes
            .iter()
            .flat_map(|left| bytes.iter().map(move |right| [left.clone(), right.clone()])),
    );
    random.shuffle(&mut merges);
    let tokens = byte_tokens()
        .into_iter()
        .chain(merges.iter().map(|merge| merge.concat()));
    let model =
        json!({"type": "BPE", "vocab": BTreeMap::from_iter(tokens.zip(0..)), "merges": merges});
    let characters = Vec::from_iter(CHARACTERS.chars());
    for pattern in byte_level_patterns() {
        let twins = native(&json!({"pre_tokenizer": pattern, "model": model}));
        assert_eq!(twins.ours.engine(), "native byte-level BPE");
        for length in [8, 70, 200, 6000].repeat(8) {
            // A few characters at a time meet each other in every order.
            let few =
                Vec::from_iter((0..random.usize(2..12)).map(|_| pick(&mut random, &characters)));
            let mut text = || String::from_iter((0..length).map(|_| pick(&mut random, &few)));
            twins.agree_on_rows(&Vec::from_iter((0..6000 / length).take(30).map(|_| text())));
        }
        twins.agree_on(&String::from_iter(
            (0..20_000).map(|_| pick(&mut random, &characters)),
        ));
    }
}

#[test]
fn a_chunk_does_not_end_between_a_vowel_sign_and_the_line_end_that_it_takes() {
    let model = json!({"type": "BPE", "vocab": BTreeMap::from_iter(byte_tokens().into_iter().zip(0..)), "merges": []});
    for pattern in byte_level_patterns() {
        let twins = native(&json!({"pre_tokenizer": pattern, "model": model}));
        for line in ["करता\n", "ⒶⒷⒸ\n"] {
            twins.agree_on(&line.repeat(2000));
        }
    }
}
