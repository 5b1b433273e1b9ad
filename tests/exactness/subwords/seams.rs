//! A Unigram word is cut beside its punctuation, and short texts between added tokens share a scan.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::files::{self, pick};
use super::{native, stops_early};

/// `a aa` and `aa a` have the same score, but for rounding. Pieces cross `b.` and `-b`, and `?` is unknown.
fn file_with_ties(random: &mut Rng, prepend_scheme: &str) -> Value {
    let pieces = [
        "▁", "a", "aa", "b", "1", "▁b", "b.", "-b", ".", "..", "-", "<", ">", "(", "é", "u", "n",
        "k",
    ];
    let mut vocab = Vec::from_iter(pieces.map(|piece| json!([piece, -3.0 - 2.0 * random.f64()])));
    vocab.push(json!(["<unk>", 0.0]));
    let marking = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": prepend_scheme, "split": random.bool()});
    json!({
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, marking]},
        "model": {"type": "Unigram", "unk_id": pieces.len(), "vocab": vocab},
    })
}

#[test]
fn rounding_decides_a_tie_by_the_start_of_its_word() {
    let twins = native(&file_with_ties(&mut Rng::with_seed(1), "always"));
    let words = Vec::from_iter((1..80).map(|length| format!("{}(aaa", "1".repeat(length))));
    let last_id = |word: &String| {
        twins
            .theirs
            .encode_fast(&**word, false)
            .unwrap()
            .get_ids()
            .last()
            .copied()
    };
    assert_eq!(BTreeSet::from_iter(words.iter().map(last_id)).len(), 2);
    for _ in 0..2 {
        twins.agree_on(&words.join(" "));
        twins.agree_on_rows(&words);
    }
}

#[test]
fn random_words_with_ties_unknowns_and_other_white_space() {
    let within = [
        "a", "aaa", "aaaaa", "b", "1", ".", "...", "-", "(", "?", "<unk>", "東", "é", "▁", "\u{a0}",
    ];
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let scheme = pick(&mut random, &["always", "always", "first", "never"]);
        let twins = native(&file_with_ties(&mut random, scheme));
        // The longest words cross the ends of blocks and of windows, or fill a window.
        for most_parts in [4, 40, 3000] {
            let mut word = || {
                String::from_iter(
                    (0..random.usize(1..most_parts)).map(|_| pick(&mut random, &within)),
                )
            };
            let words = Vec::from_iter((0..3 + 3000 / most_parts).map(|_| word()));
            let text = words.join(pick(&mut random, &[" ", "\n", "\t ", "\u{b}"]));
            twins.agree_on_ids(&text);
            twins.agree_on_rows(&words[..words.len().min(30)]);
            stops_early(&twins, &text, random.usize(1..400));
        }
    }
}

#[test]
fn short_and_long_texts_between_added_tokens() {
    let mut random = Rng::with_seed(1);
    for make in super::SHAPES.repeat(4) {
        let mut file = make(&mut random);
        file["added_tokens"] = json!([]);
        let first_id = native(&file).ours.vocab_size();
        let added = |(id, content)| json!({"id": id, "content": content, "normalized": true, "single_word": false, "lstrip": false, "rstrip": false, "special": false});
        file["added_tokens"] = Value::from_iter((first_id..).zip(["@@", "@@@@"]).map(added));
        let twins = native(&file);
        for most_parts in [2, 30, 900] {
            let lines = Vec::from_iter(
                (0..20_000 / (10 + most_parts)).map(|_| files::text(&mut random, most_parts)),
            );
            let text = lines.join("@@");
            twins.agree_on_ids(&text);
            twins.agree_on_ids(&text.replace('\0', ""));
            stops_early(&twins, &text, random.usize(1..2000));
        }
    }
}
