//! Words that are too long to be merged whole, against the `tokenizers` crate, which does merge them whole.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::files::{self, pick};
use super::{native, stops_early};

/// The most bytes that are merged whole, the symbols in the first window, and those in its margin.
const LONGEST_WHOLE: usize = 32 << 10;
const WINDOW: usize = 8 << 10;
const MARGIN: usize = 256;

fn model(mut tokens: Vec<String>, merges: &[[String; 2]]) -> Value {
    for merge in merges {
        let merged = merge.concat();
        if !tokens.contains(&merged) {
            tokens.push(merged);
        }
    }
    let vocab = BTreeMap::from_iter(tokens.iter().zip(0..));
    json!({"type": "BPE", "vocab": vocab, "merges": merges, "unk_token": "<unk>"})
}

/// The same merges over bytes and over characters.
fn both_families(merges: &[[String; 2]]) -> [Value; 2] {
    let model = model(files::byte_tokens(), merges);
    let [byte_level, ..] = files::byte_level_patterns();
    let metaspace = json!({"type": "Metaspace", "replacement": "_", "prepend_scheme": "never"});
    [byte_level, metaspace].map(|step| json!({"pre_tokenizer": step, "model": model}))
}

/// Every two letters merge, so no cut is known beforehand.
fn dna_merges(random: &mut Rng) -> Vec<[String; 2]> {
    let mut tokens = Vec::from(["A", "C", "G", "T"].map(String::from));
    let mut merges = Vec::new();
    for pair in 0..16 {
        merges.push([tokens[pair / 4].clone(), tokens[pair % 4].clone()]);
    }
    random.shuffle(&mut merges);
    tokens.extend(merges.iter().map(|merge| merge.concat()));
    for _ in 0..150 {
        let merge = [pick(random, &tokens), pick(random, &tokens)];
        if !tokens.contains(&merge.concat()) {
            tokens.push(merge.concat());
            merges.push(merge);
        }
    }
    merges
}

fn word_of(random: &mut Rng, parts: &[&str], count: usize) -> String {
    (0..count).map(|_| pick(random, parts)).collect()
}

#[test]
fn dna_around_the_longest_whole_word() {
    let mut random = Rng::with_seed(1);
    let mut merges = dna_merges(&mut random);
    for length in [LONGEST_WHOLE, LONGEST_WHOLE + 1, 5 * WINDOW] {
        let dna = word_of(&mut random, &["A", "C", "G", "T"], length);
        for file in both_families(&merges) {
            let twins = native(&file);
            twins.agree_on(&dna);
            stops_early(&twins, &dna, WINDOW / 2);
        }
        // A converted model has merges in any order.
        random.shuffle(&mut merges);
    }
}

/// Tokens of 64 letters fill each block up to its margin, so these words end just around the end of a window.
#[test]
fn one_letter_up_to_the_end_of_a_window() {
    let doubled = |power: u32| [(); 2].map(|()| "A".repeat(1 << power));
    let merges = Vec::from_iter((0..6).map(doubled));
    let full_windows = 4 * (WINDOW - MARGIN) + WINDOW;
    for file in both_families(&merges) {
        let twins = native(&file);
        for length in full_windows - 1..=full_windows + 1 {
            twins.agree_on_ids(&"A".repeat(length));
        }
    }
}

#[test]
fn a_token_that_is_longer_than_a_window() {
    let doubled = |power: u32| [(); 2].map(|()| "A".repeat(1 << power));
    for file in both_families(&Vec::from_iter((0..14).map(doubled))) {
        native(&file).agree_on_ids(&"A".repeat(5 * WINDOW + 77));
    }
}

/// Letters in which no two neighbours occur together twice.
fn chain_of_letters(length: usize) -> Vec<String> {
    let letters = Vec::from_iter(('B'..='Z').chain('a'..='v').map(String::from));
    // Their number is prime, so each stride visits all of them.
    let strides = (1..letters.len()).flat_map(|stride| std::iter::repeat_n(stride, letters.len()));
    let places = strides.scan(0, |place, stride| {
        Some(std::mem::replace(place, (*place + stride) % letters.len()))
    });
    let chain = places.map(|place| letters[place].clone());
    chain.take(length).collect()
}

/// A chain merges in pairs from its end, so its last letter decides its first token. A window that ends inside it
/// guesses wrongly for one of two neighbouring starts.
#[test]
fn a_letter_that_decides_tokens_far_before_it() {
    let chain = chain_of_letters(6 * MARGIN);
    let pairs = chain.windows(2).rev();
    let mut merges = Vec::from_iter(pairs.map(|pair| [pair[0].clone(), pair[1].clone()]));
    let [first, last] = [&chain[0], &chain[chain.len() - 1]];
    merges.extend([["A", "A"], ["A", first], [last, "A"]].map(|pair| pair.map(String::from)));
    for file in both_families(&merges) {
        let twins = native(&file);
        for start in [WINDOW - 2 * MARGIN, WINDOW - 2 * MARGIN + 1] {
            let word = "A".repeat(start) + &chain.concat() + &"A".repeat(LONGEST_WHOLE);
            twins.agree_on(&word);
            stops_early(&twins, &word, start / 2 + 50);
        }
    }
}

/// These have unknown and dropped characters, byte fallback, and words that are tokens.
#[test]
fn random_files_on_a_long_word() {
    let letters = ["a", "a", "b", "s", "ab", "bas", "é", "東", "Q"];
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        for make in [files::byte_level, files::marked_bpe] {
            let twins = native(&make(&mut random));
            let word = word_of(&mut random, &letters, 3 * WINDOW);
            twins.agree_on(&word);
            stops_early(&twins, &word, 40);
        }
    }
}
