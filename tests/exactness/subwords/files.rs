//! Small random `tokenizer.json` files, of each shape that runs natively.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::{Value, json};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

const LLAMA_3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN_3_5: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const DEEPSEEK_V3: [&str; 3] = [
    r"\p{N}{1,3}",
    "[一-龥\u{3040}-ゟ゠-ヿ]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
];
const SPECIAL: [&str; 3] = ["<unk>", "<s>", "</s>"];

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// Few letters, so that random tokens occur in random texts.
pub fn text(random: &mut Rng, most_parts: usize) -> String {
    const COMMON: [&str; 12] = [
        "a", "a", "b", "s", "ab", "bas", "abba", " ", " ", "1", "é", "東",
    ];
    const RARE: [&str; 40] = [
        "a. ",
        "b. ",
        ", ",
        "bbbbbbbbbbbbbbbbbb",
        "A",
        "'",
        "'s",
        "'S",
        "'re",
        "'ll",
        "'ſ",
        "123",
        "½",
        "٣",
        ".",
        "..",
        "``",
        "  ",
        "   ",
        "\n",
        "\r\n",
        "\t",
        "\u{b}",
        "\u{85}",
        "\u{a0}",
        "\u{3000}",
        "\u{301}",
        "\u{323}",
        "e\u{301}",
        "ﬁ",
        "\u{1}",
        "\u{200d}",
        "\u{600}",
        "İ",
        "🫨",
        "▁",
        "<s>",
        "<mask>",
        "<unk>",
        "\0",
    ];
    let parts = (0..random.usize(..=most_parts)).map(|_| match random.u8(..4) {
        0 => pick(random, &RARE),
        _ => pick(random, &COMMON),
    });
    parts.collect()
}

pub fn sequence(list: &str, steps: Vec<Value>) -> Value {
    json!({"type": "Sequence", list: steps})
}

fn replace(old: &str, new: &str) -> Value {
    json!({"type": "Replace", "pattern": {"String": old}, "content": new})
}

/// A table of replacements as SentencePiece stores it: a double array that gives each node a block of its own.
fn precompiled(replacements: &[(&str, &str)]) -> Value {
    const BLOCK: usize = 256;
    const HAS_LEAF: u32 = 1 << 8;
    const IS_VALUE: u32 = 1 << 31;
    let offset = |from: usize, to: usize| ((from ^ to) as u32) << 10;
    let mut units = vec![0; 2 * BLOCK];
    units[0] = offset(0, BLOCK);
    let mut blocks = BTreeMap::new();
    let mut values = Vec::new();
    for (old, new) in replacements {
        let mut block = BLOCK;
        let mut node = 0;
        for byte in old.bytes() {
            node = block ^ usize::from(byte);
            block = *blocks.entry(node).or_insert(units.len());
            units.resize(units.len().max(block + BLOCK), 0);
            units[node] |= offset(node, block) | u32::from(byte);
        }
        units[node] |= HAS_LEAF;
        units[block] = IS_VALUE | values.len() as u32;
        values.extend(new.bytes().chain([0]));
    }
    let mut stored = Vec::from((4 * units.len() as u32).to_le_bytes());
    stored.extend(units.iter().flat_map(|unit| unit.to_le_bytes()));
    stored.extend(values);
    json!({"type": "Precompiled", "precompiled_charsmap": BASE64_STANDARD.encode(stored)})
}

pub fn usual_precompiled() -> Value {
    precompiled(&[
        ("\n", " "),
        ("\r", " "),
        ("\t", " "),
        ("\u{a0}", " "),
        ("\u{200d}", " "),
        ("\u{1}", ""),
        ("ﬁ", "ab"),
        ("½", "1 1"),
        ("e\u{301}", "é"),
        ("a\u{323}", "b"),
        ("\u{fc87}", "ba"),
    ])
}

pub fn normalizers(random: &mut Rng) -> Vec<Value> {
    let spaces = json!({"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": pick(random, &[" ", "▁"])});
    let strip = json!({"type": "Strip", "strip_left": random.bool(), "strip_right": random.bool()});
    let bert = json!({"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": random.bool(), "lowercase": random.bool()});
    let in_usual_order = [
        replace("``", "\""),
        json!({"type": pick(random, &["NFC", "NFC", "NFD", "NFKC", "NFKD"])}),
        json!({"type": "StripAccents"}),
        json!({"type": "Lowercase"}),
        bert,
        usual_precompiled(),
        strip,
        spaces,
    ];
    let mut steps = Vec::from_iter(in_usual_order.into_iter().filter(|_| random.u8(..4) == 0));
    if random.u8(..4) == 0 {
        random.shuffle(&mut steps);
    }
    steps
}

/// Merges neighbours in random texts, which `spell` turns into the model's alphabet.
fn bpe(random: &mut Rng, mut tokens: Vec<String>, spell: impl Fn(&str) -> String) -> Value {
    let mut merges = Vec::new();
    for _ in 0..random.usize(..60) {
        let mut symbols = Vec::from_iter(spell(&text(random, 4)).chars().map(String::from));
        while symbols.len() > 1 {
            let at = random.usize(..symbols.len() - 1);
            let right = symbols.remove(at + 1);
            let left = symbols[at].clone();
            symbols[at] += &right;
            if tokens.contains(&left)
                && tokens.contains(&right)
                && !SPECIAL.contains(&&*symbols[at])
            {
                tokens.extend(Some(symbols[at].clone()).filter(|token| !tokens.contains(token)));
                merges.push([left, right]);
            }
        }
    }
    // A converted model has merges in any order.
    if random.bool() {
        random.shuffle(&mut merges);
    }
    let vocab = BTreeMap::from_iter(tokens.into_iter().zip(0..));
    json!({
        "type": "BPE", "vocab": vocab, "merges": merges, "ignore_merges": random.u8(..4) == 0,
        "unk_token": pick(random, &[Some("<unk>"), Some("<unk>"), None]), "fuse_unk": random.bool(),
    })
}

pub fn spell_bytes(text: &str) -> String {
    let is_printable = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..);
    let stand_in = |byte: u8| 0x100 + (0..byte).filter(|byte| !is_printable(byte)).count() as u32;
    let spell = |byte: u8| {
        if is_printable(&byte) {
            byte.into()
        } else {
            stand_in(byte)
        }
    };
    text.bytes().map(spell).filter_map(char::from_u32).collect()
}

fn o200k(contraction: &str, digits: &str) -> String {
    let (lead, upper, lower) = (
        r"[^\r\n\p{L}\p{N}]?",
        r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]",
        r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]",
    );
    let rest = r" ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
    format!(
        r"{lead}{upper}*{lower}+{contraction}|{lead}{upper}+{lower}*{contraction}|\p{{N}}{digits}|{rest}"
    )
}

pub fn byte_level_patterns() -> [Value; 9] {
    let byte_level = |use_regex| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": use_regex});
    let digits = |each| json!({"type": "Digits", "individual_digits": each});
    let split = |regex: &str| json!({"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": false});
    let steps = |first, use_regex| sequence("pretokenizers", vec![first, byte_level(use_regex)]);
    [
        byte_level(true),
        steps(digits(true), true),
        steps(digits(false), true),
        steps(split(LLAMA_3), false),
        steps(split(&LLAMA_3.replace("{1,3}", "")), false),
        steps(split(QWEN_3_5), false),
        steps(
            split(&o200k("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "{1,3}")),
            false,
        ),
        steps(split(&o200k("", "")), false),
        steps(
            sequence("pretokenizers", DEEPSEEK_V3.map(split).into()),
            false,
        ),
    ]
}

pub fn byte_tokens() -> Vec<String> {
    let alphabet = BTreeSet::from_iter(ByteLevel::alphabet().into_iter().map(String::from));
    SPECIAL
        .map(String::from)
        .into_iter()
        .chain(alphabet)
        .collect()
}

pub fn byte_level(random: &mut Rng) -> Value {
    let mut tokens = byte_tokens();
    if random.u8(..6) == 0 {
        let lacking = spell_bytes("\té");
        tokens.retain(|token| !lacking.contains(token) || random.bool());
    }
    let mut pre_tokenizer = pick(random, &byte_level_patterns());
    if pre_tokenizer["type"] == "ByteLevel" {
        pre_tokenizer["add_prefix_space"] = random.bool().into();
    }
    let processors = [
        Value::Null,
        json!({"type": "ByteLevel", "add_prefix_space": random.bool(), "trim_offsets": random.bool()}),
        json!({"type": "RobertaProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2], "add_prefix_space": random.bool(), "trim_offsets": random.bool()}),
    ];
    let normalizers = match random.u8(..3) {
        0 => normalizers(random),
        1 => vec![json!({"type": "NFC"})],
        _ => Vec::new(),
    };
    json!({
        "added_tokens": added_tokens(random, &normalizers),
        "normalizer": sequence("normalizers", normalizers),
        "pre_tokenizer": pre_tokenizer,
        "model": bpe(random, tokens, spell_bytes),
        "post_processor": pick(random, &processors),
        "decoder": {"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true},
    })
}

pub fn added_tokens(random: &mut Rng, normalizers: &[Value]) -> Vec<Value> {
    // The reference picks at random among tokens that are the same once normalized.
    let keeps_spaces = normalizers
        .iter()
        .all(|step| step["type"] != "Strip" && step["pattern"]["Regex"].is_null());
    let mut tokens = Vec::new();
    for content in ["<s>", "<mask>", "sab", "  ", "   ", "b a", "É"] {
        let mut rarely = || random.u8(..4) == 0;
        if rarely() {
            let is_word = !content.starts_with(' ');
            tokens.push(json!({
                "id": 0, "content": content, "single_word": rarely(), "lstrip": is_word && rarely(),
                "rstrip": is_word && rarely(), "normalized": (is_word || keeps_spaces) && !rarely(), "special": rarely(),
            }));
        }
    }
    tokens
}

/// The special tokens, some characters, and perhaps tokens for bytes.
fn marked_tokens(random: &mut Rng, has_bytes: bool) -> Vec<String> {
    let mut tokens = Vec::from(SPECIAL.map(String::from));
    let characters = "▁abs1é東A'.\n\u{301}e"
        .chars()
        .filter(|_| random.u8(..12) > 0);
    tokens.extend(characters.map(String::from));
    if has_bytes {
        let last = pick(random, &[0xFF, 0xFF, 0xC3]);
        tokens.extend((0..=last).map(|byte| format!("<0x{byte:02X}>")));
    }
    tokens
}

fn spell_marked(text: &str) -> String {
    text.replace(' ', "▁")
}

/// The components around a model whose words start with a marker.
fn marked(random: &mut Rng, model: Value) -> Value {
    let metaspace = json!({
        "type": "Metaspace", "replacement": "▁", "split": random.u8(..3) > 0,
        "prepend_scheme": pick(random, &["always", "first", "never"]),
    });
    let mut normalizers = normalizers(random);
    let after = |first: &str| {
        sequence(
            "pretokenizers",
            vec![json!({"type": first}), metaspace.clone()],
        )
    };
    let pre_tokenizer = match random.u8(..6) {
        0 | 1 => metaspace.clone(),
        2 | 3 => after("WhitespaceSplit"),
        4 => after("BertPreTokenizer"),
        _ => {
            normalizers.extend(
                random
                    .bool()
                    .then(|| json!({"type": "Prepend", "prepend": "▁"})),
            );
            normalizers.push(replace(" ", "▁"));
            let split = json!({"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": false});
            pick(random, &[Value::Null, split])
        }
    };
    let by_bytes = vec![
        replace("▁", " "),
        json!({"type": "ByteFallback"}),
        json!({"type": "Fuse"}),
    ];
    json!({
        "added_tokens": added_tokens(random, &normalizers),
        "normalizer": sequence("normalizers", normalizers),
        "pre_tokenizer": pre_tokenizer,
        "model": model,
        "decoder": pick(random, &[metaspace, sequence("decoders", by_bytes)]),
    })
}

pub fn marked_bpe(random: &mut Rng) -> Value {
    let has_bytes = random.bool();
    let tokens = marked_tokens(random, has_bytes);
    let mut model = bpe(random, tokens, spell_marked);
    model["byte_fallback"] = has_bytes.into();
    marked(random, model)
}

pub fn unigram(random: &mut Rng) -> Value {
    let has_bytes = random.bool();
    let mut pieces = marked_tokens(random, has_bytes);
    // As SentencePiece trains them, each mark is a piece, and none ends another.
    let keeps_marks_apart = random.bool();
    let marks = ('!'..='/').chain(":;?".chars()).map(String::from);
    pieces.extend(Vec::from_iter(
        marks.filter(|mark| keeps_marks_apart && !pieces.contains(mark)),
    ));
    if random.u8(..8) == 0 {
        pieces.extend((2..20).map(|length| "b".repeat(length)));
    }
    for _ in 0..random.usize(..80) {
        let mut piece = spell_marked(&text(random, 3));
        if keeps_marks_apart {
            piece.truncate(piece.trim_end_matches(['.', '\'']).len());
        }
        pieces.extend(Some(piece).filter(|piece| !piece.is_empty() && !pieces.contains(piece)));
    }
    // Tenths make ties, and sums that depend on their order.
    let vocab = Vec::from_iter(
        pieces
            .iter()
            .map(|piece| json!([piece, -f64::from(random.u8(1..9)) / 10.0])),
    );
    let model = json!({"type": "Unigram", "unk_id": 0, "vocab": vocab, "byte_fallback": has_bytes});
    marked(random, model)
}
