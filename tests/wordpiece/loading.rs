//! The sources and settings of a tokenizer.

use serde_json::{Value, json};
use wordpiece_arrow::{EncodeOptions, ErrorKind, Padding, TokenKind, Tokenizer};

use crate::support::{BERT, Scratch, assert_mentions};

pub const VOCAB: &str = "[PAD]\n[UNK]\n[CLS]\n[SEP]\nred\nRed\n##s\ncafé\ncafe\n";

fn tokens(tokenizer: &Tokenizer, text: &str) -> String {
    tokenizer
        .tokenize(text, &EncodeOptions::text_only())
        .unwrap()
        .join(" ")
}

#[test]
fn a_list_of_strings_gives_matlabs_codes_less_one() {
    let tokenizer = Tokenizer::builder()
        .build_from_tokens([
            "math",
            "science",
            "engineering",
            "[PAD]",
            "[CLS]",
            "[UNK]",
            "[SEP]",
        ])
        .unwrap();
    assert_eq!(
        [
            tokenizer.pad_id(),
            tokenizer.start_id(),
            tokenizer.unknown_id(),
            tokenizer.separator_id(),
            tokenizer.mask_id()
        ],
        [Some(3), Some(4), Some(5), Some(6), None]
    );
    let encoding = tokenizer
        .encode(
            wordpiece_arrow::TextInput::words(&["Math", "", "art science"]),
            &EncodeOptions::new(),
        )
        .unwrap();
    assert_eq!(encoding.input_ids(), [4, 0, 5, 1, 6]);
    assert_eq!(
        encoding.word_ids().unwrap(),
        [None, Some(0), Some(2), Some(2), None]
    );
    assert_eq!(
        tokenizer
            .words("Café's [SEP]東京", &EncodeOptions::text_only())
            .unwrap(),
        ["Café", "'", "s", "[SEP]", "東", "京"]
    );
    assert_mentions(
        tokenizer.decode(&[0, 7], true).unwrap_err(),
        &["id 7", "0 to 6"],
    );
    assert_mentions(
        Tokenizer::builder()
            .build_from_tokens(["[PAD]", "[CLS]", "[SEP]"])
            .unwrap_err(),
        &["[UNK]", "unknown_token"],
    );
}

#[test]
fn vocab_txt_as_people_save_it() {
    let scratch = Scratch::new();
    let plain = Tokenizer::load(&scratch.write("a/vocab.txt", VOCAB)).unwrap();
    let windows = Tokenizer::load(&scratch.write(
        "b/vocab.txt",
        format!("\u{feff}{}", VOCAB.replace('\n', "\r\n")),
    ))
    .unwrap();
    assert_eq!(plain, windows);
    assert_eq!(tokens(&plain, "Red café"), "Red café");
    let odd = Tokenizer::load(&scratch.write("c/vocab.txt", format!("{VOCAB}a\u{2028}b\n\nred\n")))
        .unwrap();
    assert_eq!(
        (odd.token_to_id("red"), odd.id_to_token(4), odd.vocab_size()),
        (Some(11), None, 12)
    );
    assert_mentions(
        Tokenizer::load(&scratch.write("d/vocab.txt", b"[PAD]\ncaf\xE9\n")).unwrap_err(),
        &["vocab.txt", "line 2", "UTF-8"],
    );
}

#[test]
fn settings_come_from_the_config_and_then_from_the_caller() {
    let scratch = Scratch::new();
    scratch.write("model/vocab.txt", VOCAB);
    scratch.write(
        "model/tokenizer_config.json",
        r#"{"do_lower_case": false, "model_max_length": 1e30}"#,
    );
    scratch.write("model/added_tokens.json", r#"{"covid": 9}"#);
    let cased = Tokenizer::load(&scratch.path("model")).unwrap();
    assert_eq!(
        (
            tokens(&cased, "Reds café covids").as_str(),
            cased.context_size(),
            cased.warnings().len()
        ),
        ("Red ##s café covid [UNK]", 512, 0)
    );
    let load =
        |builder: wordpiece_arrow::TokenizerBuilder| builder.load(&scratch.path("model")).unwrap();
    assert_eq!(
        tokens(&load(Tokenizer::builder().ignore_case(true)), "Reds café"),
        "red ##s cafe"
    );
    assert_eq!(
        tokens(
            &load(Tokenizer::builder().ignore_case(true).strip_accents(false)),
            "Reds café"
        ),
        "red ##s café"
    );
    let renamed = load(
        Tokenizer::builder()
            .start_token("red")
            .separator_token("cafe")
            .pad_token("##s")
            .context_size(4),
    );
    assert_eq!(
        renamed
            .encode("Red", &EncodeOptions::new().padding(Padding::MaxLength))
            .unwrap()
            .input_ids(),
        [4, 5, 8, 6]
    );
    scratch.write(
        "model/tokenizer_config.json",
        r#"{"tokenizer_class": "BertJapaneseTokenizer"}"#,
    );
    assert_mentions(
        Tokenizer::load(&scratch.path("model")).unwrap_err(),
        &["BertJapaneseTokenizer"],
    );
}

#[test]
fn a_saved_tokenizer_loads_from_each_of_its_files() {
    let scratch = Scratch::new();
    let tokenizer = Tokenizer::builder()
        .add_token("COVID")
        .add_special_token("<doc>")
        .context_size(99)
        .build_default()
        .unwrap();
    tokenizer.save(scratch.path("saved")).unwrap();
    for source in ["saved", "saved/tokenizer.json", "saved/vocab.txt"] {
        assert_eq!(
            Tokenizer::load(&scratch.path(source)).unwrap(),
            tokenizer,
            "{source}"
        );
    }
    assert_ne!(tokenizer.fingerprint(), BERT.fingerprint());
    assert_eq!(
        Tokenizer::builder()
            .pad_token("[unused0]")
            .build_default()
            .unwrap()
            .fingerprint(),
        BERT.fingerprint()
    );
    assert_eq!(
        [30522, 30523, 5, 2075].map(|id| tokenizer.token_kind(id).unwrap()),
        [
            TokenKind::Added,
            TokenKind::Special,
            TokenKind::Reserved,
            TokenKind::Continuation
        ]
    );
}

#[test]
fn stored_lengths_are_ignored_and_the_padding_token_is_the_first_found() {
    let tokens = ["[PAD]", "<pad>", "[UNK]", "[CLS]", "[SEP]", "x", "y"];
    let mut file: Value = serde_json::from_str(
        &Tokenizer::builder()
            .build_from_tokens(tokens)
            .unwrap()
            .to_json(),
    )
    .unwrap();
    let load = |file: &Value, config| {
        Tokenizer::builder()
            .build_from_json(&file.to_string(), config)
            .unwrap()
    };
    assert_eq!(load(&file, None).pad_id(), Some(1));
    file["padding"] = json!({"strategy": {"Fixed": 128}, "pad_token": "x"});
    file["truncation"] = json!({"max_length": 3});
    assert_eq!(
        (
            load(&file, None).pad_id(),
            load(&file, Some(r#"{"pad_token": {"content": "y"}}"#)).pad_id()
        ),
        (Some(5), Some(6))
    );
    assert_eq!(
        load(&file, None)
            .encode("x y x", &EncodeOptions::new())
            .unwrap()
            .input_ids(),
        [3, 5, 6, 5, 4]
    );
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let bpe = |dropout: Value| {
        json!({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": [], "dropout": dropout}})
            .to_string()
    };
    assert_mentions(
        Tokenizer::builder()
            .build_from_json(&bpe(json!(0.1)), None)
            .unwrap_err(),
        &["dropout"],
    );
    assert_mentions(
        Tokenizer::builder()
            .ignore_case(true)
            .build_from_json(&bpe(Value::Null), None)
            .unwrap_err(),
        &["ignore_case", "BPE"],
    );
    let without_padding = Tokenizer::builder()
        .build_from_json(&bpe(Value::Null), None)
        .unwrap();
    assert_mentions(
        without_padding
            .encode("a", &EncodeOptions::new().padding(Padding::MaxLength))
            .unwrap_err(),
        &["pad_token"],
    );
    let mut file: Value = serde_json::from_str(&BERT.to_json()).unwrap();
    file["post_processor"] = json!({"type": "Novel"});
    assert_mentions(
        Tokenizer::builder()
            .build_from_json(&file.to_string(), None)
            .unwrap_err(),
        &["Novel"],
    );

    let scratch = Scratch::new();
    std::fs::File::create(scratch.path("tokenizer.json"))
        .unwrap()
        .set_len(1 << 32)
        .unwrap();
    assert_mentions(
        Tokenizer::load(&scratch.path("tokenizer.json")).unwrap_err(),
        &["128 MiB"],
    );
    assert_eq!(
        Tokenizer::load(&scratch.path("absent")).unwrap_err().kind(),
        ErrorKind::NotFound
    );
}
