//! What a model's files decide: the length of a row, casing, spaces, positions and the end of a document.

use serde_json::{Value, json};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use wordpiece_arrow::shards::Run;
use wordpiece_arrow::{EncodeOptions, Extra, Padding, Side, Tokenizer, kernels};

use crate::loading::VOCAB;
use crate::support::{ROOT, Scratch, assert_mentions, rows_of, strings};

const END: &str = "<|endoftext|>";
/// The ids of `a`, `b` and [`END`] in [`like_gpt2`].
const A: i32 = 64;
const B: i32 = 65;
const END_ID: i32 = 256;

fn like_roberta() -> Tokenizer {
    let run = Tokenizer::load(&format!("{ROOT}/tests/fixtures/v1/families/byte-level"));
    let json = run.unwrap().to_json();
    Tokenizer::builder().build_from_json(&json, None).unwrap()
}

/// A model of single bytes that adds no token to a text.
fn like_gpt2(special: &str) -> Value {
    let mut bytes = Vec::from_iter(ByteLevel::alphabet());
    bytes.sort_unstable();
    let vocab: Value = bytes.iter().map(char::to_string).zip(0..).collect();
    json!({
        "added_tokens": [{"id": END_ID, "content": special, "special": true, "normalized": false}],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false},
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    })
}

fn write_gpt2(scratch: &Scratch) {
    scratch.write("model/tokenizer.json", like_gpt2(END).to_string());
    scratch.write("model/config.json", r#"{"model_type": "gpt2"}"#);
}

fn column(scratch: &Scratch, folder: &str, name: &str) -> Vec<Vec<i32>> {
    rows_of(&scratch.read(folder)[name])
}

fn encode(scratch: &Scratch, flags: &str) -> Value {
    let start = ["encode", "--padding", "none"].into_iter();
    scratch.json(&Vec::from_iter(start.chain(flags.split(' '))))
}

#[test]
fn the_context_size_is_the_least_that_the_files_state() {
    let positions = |count: u32| json!({"max_position_embeddings": count});
    let of_type = |name: &str| json!({"model_type": name, "max_position_embeddings": 66});
    let t5 = json!({"n_positions": 20, "relative_attention_num_buckets": 32});
    let deberta = json!({"max_position_embeddings": 20, "position_biased_input": false});
    let stretched = json!({"max_position_embeddings": 20, "rope_scaling": {"factor": 4.0}});
    let mut mpnet = of_type("mpnet");
    mpnet["relative_attention_num_buckets"] = 32.into();
    let cases = [
        (100.0, Some(30), positions(100), 30, "sentence_bert_config"),
        (100.0, Some(200), positions(300), 100, "tokenizer_config"),
        (100.0, None, positions(40), 40, "from config"),
        (1e30, None, json!({"n_positions": 600}), 600, "from config"),
        (
            1e30,
            None,
            json!({"text_config": positions(77)}),
            77,
            "from config",
        ),
        (1e30, None, of_type("xlm-roberta"), 64, "from config"),
        (100.0, None, mpnet, 64, "from config"),
        (100.0, None, of_type("bart"), 66, "from config"),
        (100.0, None, t5, 100, "tokenizer_config"),
        (100.0, None, stretched, 100, "tokenizer_config"),
        (100.0, None, deberta.clone(), 100, "tokenizer_config"),
        (1e30, None, deberta, 20, "from config"),
        (
            1e30,
            None,
            json!({"max_position_embeddings": -1}),
            512,
            "states none",
        ),
    ];
    for (by_tokenizer, by_sentences, model, size, origin) in cases {
        let scratch = Scratch::new();
        scratch.write("in.txt", "red ".repeat(700));
        scratch.write("model/vocab.txt", VOCAB);
        let config = json!({"model_max_length": by_tokenizer, "tokenizer_class": "BertTokenizer"});
        scratch.write("model/tokenizer_config.json", config.to_string());
        scratch.write("model/config.json", model.to_string());
        let sentences = json!({"max_seq_length": by_sentences});
        scratch.write("model/sentence_bert_config.json", sentences.to_string());

        let summary = encode(&scratch, "in.txt -o out -t model");
        assert_eq!(
            column(&scratch, "out", "input_ids")[0].len(),
            size,
            "{model}"
        );
        assert_mentions(&summary["context_size_origin"], &[origin]);
        assert_eq!(summary["warnings"], json!([]));
        let stored = Tokenizer::load(&scratch.path("out")).unwrap();
        assert_eq!(stored.context_size(), size);
    }
}

#[test]
fn a_requested_size_beyond_the_models_positions_is_obeyed_with_a_warning() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "red ".repeat(50));
    scratch.write("model/vocab.txt", VOCAB);
    scratch.write("model/config.json", r#"{"max_position_embeddings": 20}"#);
    let summary = encode(&scratch, "in.txt -o out -t model --context-size 30");
    assert_eq!(column(&scratch, "out", "input_ids")[0].len(), 30);
    assert_mentions(&summary["warnings"], &["positions for 20 tokens"]);
}

#[test]
fn a_vocabulary_alone_keeps_the_case_and_the_accents_that_it_has() {
    let casing = |builder: wordpiece_arrow::TokenizerBuilder, words: &[&str]| {
        let tokens = [&["[PAD]", "[UNK]", "[CLS]", "[SEP]"], words].concat();
        let tokenizer = builder.build_from_tokens(tokens).unwrap();
        assert!(tokenizer.warnings().is_empty());
        tokenizer
            .ignore_case()
            .zip(tokenizer.strip_accents())
            .unwrap()
    };
    let plain = Tokenizer::builder;
    assert_eq!(casing(plain(), &["Paris", "red"]), (false, false));
    assert_eq!(casing(plain(), &["red", "<S>"]), (true, true));
    assert_eq!(casing(plain(), &["red", "ガス"]), (true, false));
    assert_eq!(
        casing(plain().unknown_token("UNK"), &["red", "UNK"]),
        (true, true)
    );
    assert_eq!(casing(plain().ignore_case(true), &["Café"]), (true, true));
    assert_eq!(
        casing(plain().strip_accents(true), &["Café"]),
        (false, true)
    );
}

#[test]
fn split_words_are_encoded_as_with_a_prefix_space_and_texts_are_not() {
    let mut on_the_general_path = like_gpt2(END);
    let steps = [
        json!({"type": "Punctuation"}),
        on_the_general_path["pre_tokenizer"].take(),
    ];
    on_the_general_path["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": steps});
    let options = EncodeOptions::new().with(Extra::OffsetMapping);
    let long = "line\nbreak".repeat(20);
    let words = [
        "the", "", " red", "é,x", "<s>", "a<mask>b", END, "  ", "\n", &long,
    ];
    for json in [like_roberta().to_json(), on_the_general_path.to_string()] {
        let build = |builder: wordpiece_arrow::TokenizerBuilder| {
            builder.build_from_json(&json, None).unwrap()
        };
        let default = build(Tokenizer::builder());
        let spaced = build(Tokenizer::builder().add_prefix_space(true));
        let unspaced = build(Tokenizer::builder().add_prefix_space(false));
        let of_words = |tokenizer: &Tokenizer| {
            tokenizer
                .encode(wordpiece_arrow::TextInput::words(&words), &options)
                .unwrap()
        };
        assert_eq!(of_words(&default), of_words(&spaced));
        assert_ne!(of_words(&default), of_words(&unspaced));
        assert_eq!(default.fingerprint(), unspaced.fingerprint());

        let bare = EncodeOptions::text_only();
        let pair = default
            .tokenize(
                wordpiece_arrow::TextInput::pair(
                    wordpiece_arrow::TextInput::words(&["the"]),
                    "the",
                ),
                &bare,
            )
            .unwrap();
        assert_eq!(pair.concat(), "Ġthethe");
        for tokenizer in [default, unspaced] {
            let scratch = Scratch::new();
            tokenizer.save(scratch.path("saved")).unwrap();
            let saved = Tokenizer::load(&scratch.path("saved")).unwrap();
            assert_eq!(of_words(&saved), of_words(&tokenizer));
        }
    }
}

#[test]
fn positions_start_where_the_models_do() {
    let cases = [
        (json!({}), 2),
        (json!({"model_type": "roberta"}), 2),
        (json!({"model_type": "camembert", "pad_token_id": 0}), 1),
        (json!({"model_type": "mpnet", "pad_token_id": 0}), 2),
        (json!({"model_type": "bart"}), 0),
    ];
    for (model, first) in cases {
        let scratch = Scratch::new();
        scratch.write("model/tokenizer.json", like_roberta().to_json());
        scratch.write("model/config.json", model.to_string());
        let tokenizer = Tokenizer::load(&scratch.path("model")).unwrap();
        let options = EncodeOptions::new()
            .context_size(4)
            .padding(Padding::MaxLength);
        let options = options.padding_side(Side::Left).with(Extra::PositionIds);
        let rows = kernels::encode(&tokenizer, &strings(["a"]), &options).unwrap();
        let expected = [(first - 1).max(0), first, first + 1, first + 2];
        assert_eq!(rows_of(&rows["position_ids"]), [expected], "{model}");

        scratch.write("in.txt", "a\na\n");
        encode(
            &scratch,
            "in.txt -o out -t model --pack --with position_ids",
        );
        assert_eq!(
            column(&scratch, "out", "position_ids"),
            [expected[1..].repeat(2)]
        );
        let run = Run::open(&scratch.path("out")).unwrap();
        assert_eq!(run.manifest()["settings"]["first_position"], first);
        assert_eq!(run.tokenizer().unwrap(), tokenizer);
        tokenizer.save(scratch.path("saved")).unwrap();
        let saved = Tokenizer::load(&scratch.path("saved")).unwrap();
        assert_eq!(saved.first_position(), first as u32);
    }
}

#[test]
fn a_packed_document_ends_with_one_end_token() {
    let scratch = Scratch::new();
    write_gpt2(&scratch);
    scratch.write("in.txt", "a\nb\n");
    scratch.write("ended.txt", format!("a{END}\nb{END}{END}\n"));
    for flags in [
        "in.txt".into(),
        "ended.txt".into(),
        "in.txt --whole-documents --with word_ids".into(),
        "in.txt --split-special-tokens".into(),
        format!("in.txt --template {{text}}{END}"),
        format!("in.txt --template {END}{{text}}{END}\\n --split-special-tokens"),
    ] {
        let summary = encode(
            &scratch,
            &format!("{flags} -o out --overwrite -t model --pack"),
        );
        assert_eq!(
            column(&scratch, "out", "input_ids"),
            [[A, END_ID, B, END_ID]],
            "{flags}"
        );
        assert_eq!(summary["end_token"], END);
        assert_eq!(summary["unknown_tokens"], 0);
        assert_eq!(summary["warnings"], json!([]));
    }
    let run = Run::open(&scratch.path("out")).unwrap();
    assert_eq!(run.manifest()["settings"]["end_token"], END);
}

#[test]
fn an_end_token_of_the_tokenizers_own_is_not_unknown() {
    let scratch = Scratch::new();
    let mut file = like_gpt2(END);
    file["post_processor"] =
        json!({"type": "BertProcessing", "cls": ["a", A], "sep": [END, END_ID]});
    scratch.write("model/tokenizer.json", file.to_string());
    scratch.write("model/config.json", r#"{"model_type": "gpt2"}"#);
    scratch.write("in.txt", "b\n");
    let summary = encode(&scratch, "in.txt -o out -t model --pack");
    assert_eq!(column(&scratch, "out", "input_ids"), [[A, B, END_ID]]);
    assert_eq!(summary["unknown_tokens"], 0);
}

#[test]
fn packing_without_an_end_token_is_refused_until_a_flag_settles_it() {
    let scratch = Scratch::new();
    scratch.write("model/tokenizer.json", like_gpt2("<stop>").to_string());
    scratch.write("in.txt", "a\nb\n");
    let job = "in.txt -t model --pack --padding none";
    assert_mentions(
        scratch.refusal(job),
        &["--end-token", "--no-special-tokens"],
    );
    assert!(!std::fs::exists(scratch.path("out")).unwrap());
    let ids = |flag: &str| rows_of(&scratch.encoded(&format!("{job} {flag}"))["input_ids"]);
    assert_eq!(ids("--end-token <stop>"), [[A, END_ID, B, END_ID]]);
    assert_eq!(ids("--no-special-tokens"), [[A, B]]);
    assert_mentions(
        scratch.refusal(&format!("{job} --end-token <no>")),
        &["lacks", "<no>"],
    );
    assert_mentions(scratch.refusal("in.txt --pack --end-token a"), &["[SEP]"]);
    assert_mentions(scratch.refusal("in.txt --end-token a"), &["--pack"]);
}

/// Runs the job of `out` again, mends it, appends to it and makes a run like it. Each must give its one row, and
/// the summary must name the `departure` from a new run.
#[track_caller]
fn assert_goes_on(
    scratch: &Scratch,
    input: &str,
    flags: &str,
    name: &str,
    row: &[i32],
    departure: &str,
) {
    let job = format!("{input} -o out -t model{flags}");
    let summary = encode(scratch, &job);
    assert_eq!(summary["reused_shards"], 1);
    assert_mentions(&summary["as_in_earlier_run"], &[departure]);
    scratch.lose_shards("out", 0..);
    encode(scratch, &job);
    assert_eq!(column(scratch, "out", name), [row]);

    let more = format!("more-{input}");
    let content = std::fs::read_to_string(scratch.path(input)).unwrap();
    scratch.write(&more, content + "\n");
    encode(scratch, &format!("{more} --append -o out -t model{flags}"));
    assert_eq!(column(scratch, "out", name), [row, row]);
    for (folder, tokenizer) in [("like", ""), ("named", " -t model")] {
        encode(
            scratch,
            &format!("{input} -o {folder} --like out{tokenizer}"),
        );
        assert_eq!(column(scratch, folder, name), [row]);
    }

    let summary = encode(scratch, &format!("{job} --overwrite"));
    assert_eq!(summary.get("as_in_earlier_run"), None);
    assert_ne!(column(scratch, "out", name), [row]);
}

/// Makes the plan of `out` one of a release that lacked the setting.
fn forget_setting(scratch: &Scratch, setting: &str) {
    let files = walkdir::WalkDir::new(scratch.path("out")).into_iter();
    let is_plan = |file: &walkdir::DirEntry| file.file_name().to_str().unwrap().starts_with("plan");
    let path = files.map(Result::unwrap).find(is_plan).unwrap().into_path();
    let sealed = std::fs::read_to_string(&path).unwrap();
    let (envelope, content) = sealed.split_once("\"content\":").unwrap();
    let content = content.strip_suffix("}\n").unwrap();
    let mut plan: Value = serde_json::from_str(content).unwrap();
    plan["settings"]
        .as_object_mut()
        .unwrap()
        .remove(setting)
        .unwrap();
    let older = plan.to_string();
    let digest = |text: &str| format!("{:032x}", xxhash_rust::xxh3::xxh3_128(text.as_bytes()));
    let envelope = envelope.replace(&digest(content), &digest(&older));
    std::fs::write(path, format!("{envelope}\"content\":{older}}}\n")).unwrap();
}

#[test]
fn a_run_keeps_its_context_size_and_its_casing() {
    let scratch = Scratch::new();
    scratch.write("model/vocab.txt", VOCAB);
    scratch.write("in.txt", "Red Red\n");
    encode(&scratch, "in.txt -o out -t model --ignore-case true");
    scratch.write(
        "model/sentence_bert_config.json",
        r#"{"max_seq_length": 3}"#,
    );
    assert_goes_on(
        &scratch,
        "in.txt",
        "",
        "input_ids",
        &[2, 4, 4, 3],
        "lower-cased",
    );
    assert_eq!(column(&scratch, "out", "input_ids"), [[2, 5, 3]]);
}

#[test]
fn a_run_keeps_its_split_words_without_spaces() {
    let scratch = Scratch::new();
    write_gpt2(&scratch);
    scratch.write("in.jsonl", "{\"text\": [\"a\", \"b\"]}\n");
    encode(
        &scratch,
        "in.jsonl -o out -t model --add-prefix-space=false",
    );
    forget_setting(&scratch, "space_split_words");
    assert_goes_on(&scratch, "in.jsonl", "", "input_ids", &[A, B], "no space");
}

#[test]
fn a_run_keeps_its_positions_from_zero() {
    let scratch = Scratch::new();
    scratch.write("model/tokenizer.json", like_roberta().to_json());
    scratch.write("in.txt", "a\n");
    encode(&scratch, "in.txt -o out -t model --with position_ids");
    forget_setting(&scratch, "first_position");
    assert_goes_on(
        &scratch,
        "in.txt",
        " --with position_ids",
        "position_ids",
        &[0, 1, 2],
        "positions",
    );
}

#[test]
fn a_run_keeps_its_documents_without_ends() {
    let scratch = Scratch::new();
    write_gpt2(&scratch);
    scratch.write("in.txt", "a\nb\n");
    encode(&scratch, "in.txt -o out -t model --pack");
    forget_setting(&scratch, "end_token");
    assert_goes_on(
        &scratch,
        "in.txt",
        " --pack",
        "input_ids",
        &[A, B],
        "no end token",
    );
}

#[test]
fn a_job_like_a_run_of_another_tokenizer_follows_its_own_model() {
    let scratch = Scratch::new();
    write_gpt2(&scratch);
    scratch.write("in.txt", "a\n");
    encode(&scratch, "in.txt -o out --pack");
    encode(&scratch, "in.txt -o like --like out -t model");
    assert_eq!(column(&scratch, "like", "input_ids"), [[A, END_ID]]);
}

#[test]
fn merges_alone_are_refused_if_gpt2s_pattern_cannot_have_made_them() {
    let scratch = Scratch::new();
    let vocab = json!({"Ġ": 0, ".": 1, "a": 2, ".a": 3, "Ġa": 4});
    scratch.write("model/vocab.json", vocab.to_string());
    scratch.write("model/merges.txt", "Ġ a\n");
    assert_mentions(
        &Tokenizer::load(&scratch.path("model")).unwrap().warnings()[0],
        &["GPT-2"],
    );
    scratch.write("model/merges.txt", "Ġ a\n. a\n");
    assert_mentions(
        Tokenizer::load(&scratch.path("model")).unwrap_err(),
        &[".a", "tokenizer.json"],
    );
}
