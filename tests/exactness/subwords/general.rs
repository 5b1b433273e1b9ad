//! The general path: any steps, any patterns and any model.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use wordpiece_arrow::{Tokenizer, kernels};

use super::files::{self, pick, sequence, text};
use super::{blocks_of_code_points, native, random_files_agree};
use crate::texts::whole;

const BEHAVIORS: [&str; 5] = [
    "Removed",
    "Isolated",
    "MergedWithPrevious",
    "MergedWithNext",
    "Contiguous",
];

#[rustfmt::skip]
const ATOMS: [&str; 26] = [
    "a", "b", "s", " ", " ", "1", "é", "東", r"\.", "'", r"\n", ".", "[ab]", "[^a ]", r"\s", r"\S", r"\d", r"\w", r"\W",
    r"\p{L}", r"\p{N}", r"\p{P}", r"[^\s\p{L}]", r"\p{Han}", r"[\x7f-\xa0]", "(?i:as|fi)",
];
#[rustfmt::skip]
const ASSERTIONS: [&str; 11] = [
    "^", "$", r"\A", r"\z", r"\b", r"\B", r"(?!\S)", "(?=ab)", "(?<=a)", r"(?<!b\s)", r"(?=\b)",
];
/// We cannot tell how far these reach.
const FOREIGN: [&str; 11] = [
    ".*",
    "[]-a]",
    "a++?",
    "(?:ab){1}+",
    r"a\Kb",
    "ab(*SKIP)(*FAIL)",
    r"\h",
    "[[:alpha:]]",
    "(?>ab|a)",
    "a{,2}b",
    "b{2}?a",
];

fn regex(random: &mut Rng, depth: usize) -> String {
    let item = |random: &mut Rng| {
        let atom = match random.u8(..40) {
            0..5 => return pick(random, &ASSERTIONS).into(),
            5 => return pick(random, &FOREIGN).into(),
            6..10 if depth > 0 => format!("(?:{})", regex(random, depth - 1)),
            _ => pick(random, &ATOMS).into(),
        };
        // Only a single character is repeated without end, so that no pattern takes exponential time.
        let repetitions = [
            "", "", "", "", "?", "{2}", "{1,3}", "?+", "+", "+", "*", "{2,}", "+?", "++",
        ];
        let allowed = if atom.starts_with("(?:") {
            5
        } else {
            repetitions.len()
        };
        atom + pick(random, &repetitions[..allowed])
    };
    let choice = |random: &mut Rng| {
        String::from_iter((0..pick(random, &[1, 1, 2, 2, 3])).map(|_| item(random)))
    };
    Vec::from_iter((0..pick(random, &[1, 1, 2, 3])).map(|_| choice(random))).join("|")
}

fn pattern(random: &mut Rng) -> Value {
    loop {
        let source = regex(random, 1);
        if random.u8(..6) == 0 {
            return json!({"String": pick(random, &[" ", "a", "ab", ". ", "東"])});
        }
        if tokenizers::utils::SysRegex::new(&source).is_ok() {
            return json!({"Regex": source});
        }
    }
}

fn split(regex: &str, behavior: &str) -> Value {
    json!({"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior, "invert": false})
}

fn pre_tokenizer(random: &mut Rng) -> Value {
    let behavior = pick(random, &BEHAVIORS);
    match random.u8(..14) {
        0 => json!({"type": "Punctuation", "behavior": behavior}),
        1 => json!({"type": "Digits", "individual_digits": random.bool()}),
        2 => json!({"type": pick(random, &["Whitespace", "WhitespaceSplit", "BertPreTokenizer"])}),
        3 => json!({"type": "CharDelimiterSplit", "delimiter": pick(random, &[" ", "b"])}),
        4 => json!({"type": "FixedLength", "length": random.usize(1..6)}),
        5 | 6 => json!({
            "type": "Metaspace", "replacement": "▁", "split": random.bool(),
            "prepend_scheme": pick(random, &["always", "first", "never"]),
        }),
        _ => {
            json!({"type": "Split", "pattern": pattern(random), "behavior": behavior, "invert": random.u8(..4) == 0})
        }
    }
}

/// Turns a BPE model into one whose tokens have a prefix, a suffix, or both.
fn with_affixes(random: &mut Rng, mut model: Value) -> Value {
    let (prefix, suffix) = pick(random, &[("", "</w>"), ("##", ""), ("##", "</w>")]);
    let mut tokens = Vec::new();
    for token in model["vocab"].as_object().unwrap().keys() {
        let forms = [("", ""), (prefix, ""), ("", suffix), (prefix, suffix)];
        tokens.extend(forms.map(|(start, end)| format!("{start}{token}{end}")));
    }
    tokens.sort_unstable();
    tokens.dedup();
    let mut merges = Vec::new();
    for [left, right] in serde_json::from_value::<Vec<[String; 2]>>(model["merges"].take()).unwrap()
    {
        for (start, end) in [("", ""), (prefix, ""), ("", suffix), (prefix, suffix)] {
            merges.push([format!("{start}{left}"), format!("{prefix}{right}{end}")]);
        }
    }
    model["vocab"] = json!(BTreeMap::from_iter(tokens.into_iter().zip(0..)));
    model["merges"] = json!(merges);
    model["continuing_subword_prefix"] = prefix.into();
    model["end_of_word_suffix"] = suffix.into();
    model["byte_fallback"] = false.into();
    model
}

fn of_words(random: &mut Rng, kind: &str) -> Value {
    let mut tokens = Vec::from(
        [
            "<unk>", "<s>", "</s>", "a", "b", " ", "▁", "##a", "##b", "##s", "##1", "## ",
        ]
        .map(String::from),
    );
    for _ in 0..60 {
        let token = format!("{}{}", pick(random, &["", "##"]), text(random, 2));
        tokens.extend(Some(token).filter(|token| !token.is_empty() && !tokens.contains(token)));
    }
    json!({
        "type": kind, "vocab": BTreeMap::from_iter(tokens.into_iter().zip(0..)), "unk_token": "<unk>",
        "continuing_subword_prefix": "##", "max_input_chars_per_word": pick(random, &[4, 100]),
    })
}

/// The reference doubles what is put before a text's first character, or panics, so nothing is.
fn replacement(random: &mut Rng) -> Value {
    let mut pattern = pattern(random);
    if let Some(regex) = pattern["Regex"].as_str().filter(|_| random.u8(..4) > 0) {
        let source = format!(r"(?:{regex})(?<=[\s\S])");
        return json!({"type": "Replace", "pattern": {"Regex": source}, "content": pick(random, &[" ", "b", "▁a"])});
    }
    json!({"type": "Replace", "pattern": pattern.take(), "content": ""})
}

fn any_file(random: &mut Rng) -> Value {
    let mut steps = Vec::from_iter((0..random.usize(..4)).map(|_| pre_tokenizer(random)));
    let is_byte_level = random.u8(..3) == 0;
    if is_byte_level {
        let step = json!({"type": "ByteLevel", "add_prefix_space": random.u8(..4) == 0, "trim_offsets": true, "use_regex": random.bool()});
        steps.insert(random.usize(..=steps.len()), step);
    }
    let mut model = match random.u8(..5) {
        _ if is_byte_level => files::byte_level(random)["model"].take(),
        0 => of_words(random, "WordPiece"),
        1 => of_words(random, "WordLevel"),
        2 => files::unigram(random)["model"].take(),
        _ => files::marked_bpe(random)["model"].take(),
    };
    if model["type"] == "BPE" && random.u8(..3) == 0 {
        model = with_affixes(random, model);
    }
    let mut normalizers = if random.bool() {
        files::normalizers(random)
    } else {
        Vec::new()
    };
    let mut added = files::added_tokens(random, &normalizers);
    if random.bool() {
        let own = match random.u8(..6) {
            0 => json!({"type": "Nmt"}),
            _ => replacement(random),
        };
        normalizers.push(own);
        // The pattern could make two of them the same, or one empty.
        added.retain(|token| token["normalized"] == false);
    }
    json!({
        "added_tokens": added,
        "normalizer": sequence("normalizers", normalizers),
        "pre_tokenizer": sequence("pretokenizers", steps),
        "model": model,
    })
}

#[test]
fn random_files_of_any_steps() {
    random_files_agree(any_file, 0..300);
}

/// Each word is one unknown token, so the number of ids tells where a text was split.
fn counting_words(pre_tokenizer: Value) -> Value {
    json!({"pre_tokenizer": pre_tokenizer, "model": {"type": "WordLevel", "vocab": {"?": 0, "a": 1}, "unk_token": "?"}})
}

#[test]
fn every_code_point_is_of_the_class_that_the_reference_gives_it() {
    let classes = [
        r"\w+",
        r"\d|\p{P}|\p{Han}",
        r"[\p{Z}\p{C}\p{Cs}]",
        r"(?i:[a-z]|ss|st|ff)",
        r"[\x7f-\x9f]|a\b.",
    ];
    let built_in = [
        json!({"type": "Whitespace"}),
        json!({"type": "Punctuation"}),
        json!({"type": "Digits", "individual_digits": true}),
    ];
    for step in classes
        .map(|class| split(class, "Isolated"))
        .into_iter()
        .chain(built_in)
    {
        let twins = native(&counting_words(step));
        for block in blocks_of_code_points() {
            twins.agree_on_ids(&String::from_iter(block.iter().flat_map(|&c| ['a', c])));
        }
    }
}

fn refusal_of(pattern: &str) -> String {
    let file = counting_words(split(pattern, "Isolated"));
    Tokenizer::builder()
        .build_from_json(&file.to_string(), None)
        .unwrap_err()
        .to_string()
}

#[test]
fn a_damaged_or_huge_pattern_is_refused_by_name() {
    assert!(refusal_of("[a-").contains("the pattern \"[a-\" is not valid"));
    assert!(refusal_of("a{4000000000}").contains("is not valid"));
    assert!(refusal_of(&"a|".repeat(1 << 20)).contains("limit of 1 MiB"));
}

#[test]
fn a_text_on_which_a_pattern_is_slow_is_refused_and_leaves_no_trace() {
    let exponential = ("(a|aa)+\\1b", "a".repeat(60));
    let quadratic = ("a++b", "a".repeat(1 << 19));
    for (pattern, slow) in [exponential, quadratic] {
        let replace = json!({"type": "Replace", "pattern": {"Regex": pattern}, "content": " "});
        let mut replacing = counting_words(Value::Null);
        replacing["normalizer"] = replace;
        for file in [counting_words(split(pattern, "Isolated")), replacing] {
            let twins = native(&file);
            let rows = arrow_array::StringArray::from(vec!["a", &slow, "aab"]);
            let refusal = kernels::ids(&twins.ours, &rows, &whole())
                .unwrap_err()
                .to_string();
            assert!(
                refusal.contains("row 2") && refusal.contains("too much time"),
                "{refusal}"
            );
            twins.agree_on("a aab");
        }
    }
}
