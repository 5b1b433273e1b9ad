//! The steps that each family builds, as `tokenizer.json` writes them.

use serde_json::{Value, json};

use crate::tokenizer::files::spaces::{RUN_OF_SPACES, Scheme};
use crate::tokenizer::normalize::LONGEST_MATCH;

pub const MARKER: &str = "▁";
const SPACES_AT_THE_END: &str = r" +\z";
const RUN_OR_LINE_END: &str = r"\s{2,}|[\n\r\t]";
const QWEN_2: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const CLIP: &str =
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+";
/// What Python's `str.split` and its `\s` take for white space.
pub const PYTHONS_WHITE_SPACE: &str = r"[\s\x1c-\x1f]+";

/// The settings by which a class varies its steps. Where one is `None`, the class has a default.
#[derive(Clone, Default)]
pub struct Keys {
    pub lowercase: Option<bool>,
    pub keep_accents: Option<bool>,
    pub split_by_punctuation: Option<bool>,
    pub legacy: Option<bool>,
    /// For the classes that mark words.
    pub marks_start: bool,
    /// For the byte-level ones.
    pub adds_space: bool,
    /// The step with SentencePiece's table of replacements.
    pub table: Option<Value>,
}

#[derive(Default)]
pub struct Pipeline {
    pub normalizer: Vec<Value>,
    pub pre_tokenizer: Vec<Value>,
    pub decoder: Vec<Value>,
}

pub fn step(kind: &str) -> Value {
    json!({"type": kind})
}

pub fn replace(old: &str, new: &str) -> Value {
    json!({"type": "Replace", "pattern": {"String": old}, "content": new})
}

pub fn replace_matches(regex: &str, new: &str) -> Value {
    json!({"type": "Replace", "pattern": {"Regex": regex}, "content": new})
}

pub fn split(regex: &str, behavior: &str, invert: bool) -> Value {
    json!({"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior, "invert": invert})
}

pub fn metaspace(scheme: Scheme, splits: bool) -> Value {
    json!({"type": "Metaspace", "replacement": MARKER, "prepend_scheme": scheme.name(), "split": splits})
}

fn strip_end() -> Value {
    json!({"type": "Strip", "strip_left": false, "strip_right": true})
}

fn byte_level(adds_space: bool, has_pattern: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": adds_space, "trim_offsets": true, "use_regex": has_pattern})
}

/// Whether a step is one of those by which the converters of SentencePiece models have dealt with spaces.
pub fn is_about_spaces(step: &Value) -> bool {
    let pattern = &step["pattern"];
    match step["type"].as_str().unwrap_or_default() {
        "Strip" | "WhitespaceSplit" => true,
        "Prepend" => step["prepend"] == MARKER,
        "Metaspace" => step["replacement"] == MARKER,
        "Replace" | "Split" if pattern["String"] == " " => true,
        "Replace" => [RUN_OF_SPACES, SPACES_AT_THE_END, RUN_OR_LINE_END]
            .iter()
            .any(|regex| pattern["Regex"] == *regex),
        _ => false,
    }
}

fn of_bytes(normalizer: Vec<Value>, pre_tokenizer: Vec<Value>) -> Pipeline {
    Pipeline {
        normalizer,
        pre_tokenizer,
        decoder: vec![byte_level(false, true)],
    }
}

pub(super) fn gpt_2(keys: &Keys) -> Pipeline {
    of_bytes(vec![], vec![byte_level(keys.adds_space, true)])
}

pub(super) fn gpt_neox(keys: &Keys) -> Pipeline {
    of_bytes(vec![step("NFC")], vec![byte_level(keys.adds_space, true)])
}

pub(super) fn cohere(keys: &Keys) -> Pipeline {
    let digits = json!({"type": "Digits", "individual_digits": true});
    of_bytes(
        vec![step("NFC")],
        vec![digits, byte_level(keys.adds_space, true)],
    )
}

fn qwen(pattern: &str, keys: &Keys) -> Pipeline {
    of_bytes(
        vec![step("NFC")],
        vec![
            split(pattern, "Isolated", false),
            byte_level(keys.adds_space, false),
        ],
    )
}

pub(super) fn qwen_2(keys: &Keys) -> Pipeline {
    qwen(QWEN_2, keys)
}

pub(super) fn qwen_3_5(keys: &Keys) -> Pipeline {
    let marks_as_letters = QWEN_2
        .replace(r"\p{L}+", r"[\p{L}\p{M}]+")
        .replace(r"\s\p{L}", r"\s\p{L}\p{M}");
    qwen(&marks_as_letters, keys)
}

pub(super) fn clip(_: &Keys) -> Pipeline {
    of_bytes(
        vec![step("NFC"), replace_matches(r"\s+", " "), step("Lowercase")],
        vec![split(CLIP, "Removed", true), byte_level(false, true)],
    )
}

fn with_word_ends(is_uncased: bool) -> Pipeline {
    Pipeline {
        normalizer: vec![json!({
            "type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "strip_accents": is_uncased,
            "lowercase": is_uncased,
        })],
        pre_tokenizer: vec![step("BertPreTokenizer")],
        decoder: vec![json!({"type": "BPEDecoder", "suffix": "</w>"})],
    }
}

pub(super) fn gpt_1(_: &Keys) -> Pipeline {
    with_word_ends(true)
}

pub(super) fn herbert(_: &Keys) -> Pipeline {
    with_word_ends(false)
}

impl Keys {
    fn scheme(&self) -> Scheme {
        if self.marks_start {
            Scheme::Always
        } else {
            Scheme::Never
        }
    }

    /// SentencePiece's table, and then these steps.
    fn table_and<const N: usize>(&self, later: [Value; N]) -> Vec<Value> {
        self.table.iter().cloned().chain(later).collect()
    }

    /// The table, or steps that stand in for it. `for_run` takes the place of several spaces.
    fn table_or_nfc(&self, for_run: &str) -> Vec<Value> {
        match self.table {
            Some(_) => self.table_and([strip_end(), replace_matches(RUN_OF_SPACES, for_run)]),
            None => vec![
                replace_matches(RUN_OR_LINE_END, " "),
                step("NFC"),
                strip_end(),
            ],
        }
    }

    /// ALBERT's normalizer, with a step of the class's own after that for quotes.
    fn folding(&self, own: Option<Value>, strips_accents: bool, lowercases: bool) -> Vec<Value> {
        let mut steps = vec![replace("``", "\""), replace("''", "\"")];
        steps.extend(own);
        if strips_accents {
            steps.extend([step("NFKD"), step("StripAccents")]);
        }
        steps.extend(lowercases.then(|| step("Lowercase")));
        steps.extend(self.table.clone());
        steps
    }
}

/// Each space becomes a marker, which starts a word.
fn at_markers(normalizer: Vec<Value>, scheme: Scheme) -> Pipeline {
    Pipeline {
        normalizer,
        pre_tokenizer: vec![metaspace(scheme, true)],
        decoder: vec![metaspace(scheme, true)],
    }
}

fn at_white_space(normalizer: Vec<Value>, scheme: Scheme) -> Pipeline {
    let mut pipeline = at_markers(normalizer, scheme);
    pipeline.pre_tokenizer.insert(0, step("WhitespaceSplit"));
    pipeline
}

pub(super) fn t5(keys: &Keys) -> Pipeline {
    at_white_space(keys.table_and([]), Scheme::Always)
}

pub(super) fn xlm_r(keys: &Keys) -> Pipeline {
    at_white_space(keys.table_and([]), keys.scheme())
}

pub(super) fn albert(keys: &Keys) -> Pipeline {
    let normalizer = keys.folding(
        None,
        keys.keep_accents != Some(true),
        keys.lowercase != Some(false),
    );
    at_white_space(normalizer, keys.scheme())
}

pub(super) fn xlnet(keys: &Keys) -> Pipeline {
    at_white_space(
        keys.folding(None, true, keys.lowercase == Some(true)),
        Scheme::Always,
    )
}

pub(super) fn rembert(keys: &Keys) -> Pipeline {
    let squeeze = Some(replace_matches(RUN_OF_SPACES, " "));
    let normalizer = keys.folding(
        squeeze,
        keys.keep_accents == Some(false),
        keys.lowercase == Some(true),
    );
    at_markers(normalizer, keys.scheme())
}

pub(super) fn deberta_v2(keys: &Keys) -> Pipeline {
    let scheme = if keys.marks_start {
        Scheme::Always
    } else {
        Scheme::First
    };
    let mut pipeline = at_markers(keys.table_or_nfc(" "), scheme);
    if keys.lowercase == Some(true) {
        pipeline.normalizer.insert(0, step("Lowercase"));
    }
    if keys.split_by_punctuation == Some(true) {
        pipeline
            .pre_tokenizer
            .insert(0, json!({"type": "Punctuation", "behavior": "Isolated"}));
    }
    pipeline
}

pub(super) fn big_bird(keys: &Keys) -> Pipeline {
    let normalizer = vec![
        replace_matches(SPACES_AT_THE_END, ""),
        replace_matches(RUN_OF_SPACES, MARKER),
    ];
    at_markers(normalizer, keys.scheme())
}

pub(super) fn barthez(keys: &Keys) -> Pipeline {
    at_markers(keys.table_or_nfc(MARKER), keys.scheme())
}

pub(super) fn pegasus(keys: &Keys) -> Pipeline {
    let first = keys
        .table
        .clone()
        .unwrap_or_else(|| replace_matches(r"\n", " "));
    at_markers(
        vec![first, replace_matches(RUN_OF_SPACES, " ")],
        Scheme::Always,
    )
}

pub(super) fn xglm(keys: &Keys) -> Pipeline {
    at_markers(
        keys.table_and([replace_matches(RUN_OF_SPACES, " ")]),
        keys.scheme(),
    )
}

pub(super) fn mbart(keys: &Keys) -> Pipeline {
    at_white_space(
        keys.table_and([strip_end(), replace_matches(RUN_OF_SPACES, MARKER)]),
        Scheme::Always,
    )
}

pub(super) fn mbart_50(keys: &Keys) -> Pipeline {
    at_markers(
        keys.table_and([strip_end(), replace_matches(RUN_OF_SPACES, " ")]),
        Scheme::Always,
    )
}

pub(super) fn nllb(keys: &Keys) -> Pipeline {
    let normalizer = keys
        .table
        .as_ref()
        .map(|_| keys.table_and([replace_matches(RUN_OF_SPACES, " ")]));
    at_markers(normalizer.unwrap_or_default(), Scheme::Always)
}

/// transformers does this in Python, and then runs SentencePiece itself.
pub(super) fn siglip(keys: &Keys) -> Pipeline {
    const CASED: &str = r"[\p{Lu}\p{Ll}\p{Lt}]";
    let mut normalizer = vec![replace(MARKER, " ")];
    if keys.lowercase != Some(false) {
        // Python knows that a sigma ends its word.
        normalizer.extend([
            replace_matches(&format!("(?<={CASED})Σ(?!{CASED})"), "ς"),
            step("Lowercase"),
        ]);
    }
    normalizer.extend([
        replace_matches(r"[!-/:-@\[-`{-~]", ""),
        replace_matches(PYTHONS_WHITE_SPACE, " "),
    ]);
    normalizer.extend(keys.table.clone().map(|mut table| {
        table[LONGEST_MATCH] = true.into();
        table
    }));
    normalizer.push(replace_matches(RUN_OF_SPACES, " "));
    normalizer.push(json!({"type": "Strip", "strip_left": true, "strip_right": true}));
    Pipeline {
        decoder: unmarking(true),
        ..at_markers(normalizer, Scheme::Always)
    }
}

/// Undoes markers and byte fallback.
pub fn unmarking(strips_start: bool) -> Vec<Value> {
    let strip = json!({"type": "Strip", "content": " ", "start": 1, "stop": 0});
    let steps = [replace(MARKER, " "), step("ByteFallback"), step("Fuse")];
    steps
        .into_iter()
        .chain(strips_start.then_some(strip))
        .collect()
}

pub(super) fn llama(keys: &Keys) -> Pipeline {
    let scheme = match keys.scheme() {
        Scheme::Always if keys.legacy != Some(true) => Scheme::First,
        scheme => scheme,
    };
    Pipeline {
        normalizer: vec![],
        pre_tokenizer: vec![metaspace(scheme, false)],
        decoder: unmarking(keys.marks_start),
    }
}

pub(super) fn code_llama(keys: &Keys) -> Pipeline {
    llama(&Keys {
        legacy: None,
        ..keys.clone()
    })
}

pub(super) fn gemma(_: &Keys) -> Pipeline {
    let at_spaces = json!({"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": false});
    Pipeline {
        normalizer: vec![replace(" ", MARKER)],
        pre_tokenizer: vec![at_spaces],
        decoder: unmarking(false),
    }
}

pub(super) fn ergo(keys: &Keys) -> Pipeline {
    Pipeline {
        pre_tokenizer: vec![],
        ..gemma(keys)
    }
}

pub(super) fn siglip_2(keys: &Keys) -> Pipeline {
    let mut pipeline = gemma(keys);
    pipeline.normalizer.insert(0, step("Lowercase"));
    pipeline
}
