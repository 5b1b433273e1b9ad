//! The subcommands' output and exit codes.

use std::fs::File;

use serde_json::json;

use crate::support::{Scratch, assert_mentions, outcome};

#[test]
fn encode_pads_by_default_and_says_where_its_settings_came_from() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "A red fox\n");
    let (code, stdout, stderr) = scratch.run(&["encode", "in.txt", "-o", "out"]);
    assert_eq!((code, stdout.as_str()), (0, ""));
    assert_mentions(
        stderr,
        &[
            "bert-base-uncased (embedded), the default",
            "512, the model's own",
            "0 truncated",
            "unknown",
            "MB/s",
        ],
    );
    let inspected = scratch.json(&["inspect", "out"]);
    assert_eq!(
        (
            &inspected["totals"]["padding_tokens"],
            &inspected["samples"]
        ),
        (&json!(507), &json!(["a red fox"]))
    );
    assert_eq!(
        inspected["lengths"],
        json!([{"from": 5, "to": 8, "rows": 1}])
    );
    assert_mentions(
        scratch.stdout(&["inspect", "out"]),
        &["99.02%", "5 to 8", "a red fox", "max_length"],
    );
    assert_eq!(scratch.json(&["verify", "out"])["ok"], true);
}

#[test]
fn wrong_usage_exits_2_before_any_work_and_a_failure_exits_1() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "x");
    let usage: [&[&str]; 8] = [
        &["--context-size", "1"],
        &["--overlap", "510"],
        &["--pack", "--overlap", "1"],
        &["--padding", "longest"],
        &["--with", "nothing"],
        &["--threads", "0"],
        &["--shard-size", "big"],
        &["--keep", "input_ids"],
    ];
    for flags in usage {
        assert_eq!(
            scratch
                .run(&[&["encode", "in.txt", "-o", "out"], flags].concat())
                .0,
            2,
            "{flags:?}"
        );
    }
    for flag in ["--max-words", "--limit-alphabet"] {
        let (code, _, error) = scratch.run(&["train", "in.txt", "-o", "out", flag, "0"]);
        assert_eq!(code, 2, "{error}");
        assert!(
            error.contains(&format!("{flag} must be at least 1")),
            "{error}"
        );
    }
    assert_eq!(scratch.run(&["encode", "absent.txt", "-o", "out"]).0, 1);
    assert_eq!(scratch.run(&["verify", "out"]).0, 1);
    assert!(!std::path::Path::new(&scratch.path("out")).exists());
}

#[test]
fn a_flag_of_true_or_false_alone_means_true() {
    let scratch = Scratch::new();
    let tokens = |flags: &[&str]| {
        scratch.json(&[&["tokenize", "é", "--ignore-case", "false"], flags].concat())["tokens"]
            .clone()
    };
    assert_eq!(tokens(&["--strip-accents"]), json!(["[CLS]", "e", "[SEP]"]));
    assert_eq!(
        tokens(&["--strip-accents", "false"]),
        json!(["[CLS]", "[UNK]", "[SEP]"])
    );
}

#[test]
fn tokenize_and_decode_take_arguments_or_standard_input() {
    let scratch = Scratch::new();
    let piped = |arguments: &[&str], input: &str| {
        outcome(
            scratch
                .command(arguments)
                .stdin(File::open(scratch.write("stdin", input)).unwrap())
                .output()
                .unwrap(),
        )
    };
    assert_eq!(
        piped(&["tokenize"], "Cafés\n").1,
        "token     id  span  text\n[CLS]    101\ncafes  23812  0..5  Cafés\n[SEP]    102\n"
    );
    assert_eq!(
        scratch.json(&["tokenize", "a", "b"])["token_type_ids"],
        json!([0, 0, 0, 1, 1])
    );
    assert_eq!(
        scratch.stdout(&["decode", "[101, 3103,", "14156]", "--keep-special-tokens"]),
        "[CLS] sunflower\n"
    );
    let (code, stdout, stderr) = piped(&["decode"], "3103\n99999\n");
    assert_eq!((code, stdout.as_str()), (1, "sun\n"));
    assert_mentions(stderr, &["line 2", "99999"]);
}

#[test]
fn users_text_never_steers_the_terminal() {
    let scratch = Scratch::new();
    scratch.write("\u{1b}[2J.csv", "\u{1b}[31m\nx\n");
    for (_, stdout, stderr) in [
        scratch.run(&["tokenize", "su\u{1b}n"]),
        scratch.run(&["encode", ".", "-o", "out"]),
    ] {
        assert!(
            !stdout.contains('\u{1b}')
                && !stderr.contains('\u{1b}')
                && (stdout + &stderr).contains("\\u{1b}")
        );
    }
}

#[test]
fn vocab_counts_and_searches() {
    let scratch = Scratch::new();
    let described = scratch.json(&["vocab"]);
    assert_eq!(
        described["kinds"],
        json!({"special": 5, "reserved": 994, "character": 997, "word": 22698, "continuation": 5828})
    );
    assert_eq!(described["characters_by_script"]["Hiragana"], 46);
    assert_eq!(
        scratch.json(&["vocab", "FLOWER", "--kind", "continuation"]),
        json!([{"id": 14156, "token": "##flower", "kind": "continuation"}])
    );
}

#[test]
fn compare_measures_groups_and_escapes_its_page() {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "lang,text\n<script>,sunflowers sunflowers\n<script>,a\nxx,🫨 b\n",
    );
    let report = scratch.json(&[
        "compare",
        "in.csv",
        "--by",
        "lang",
        "--context-size",
        "4",
        "--html",
        "report.html",
    ]);
    let (all, ours) = (&report["all"], &report["all"]["tokenizers"][0]);
    assert_eq!(
        [
            &all["words"]["tokens"],
            &all["characters"]["tokens"],
            &ours["tokens"]
        ],
        [5, 25, 9]
    );
    assert_eq!(
        [
            &ours["tokens_per_word"],
            &ours["unknown_share"],
            &ours["over_context_share"]
        ],
        [1.8, 1.0 / 9.0, 1.0 / 3.0]
    );
    assert_eq!(
        ours["lengths"],
        json!({"p50": 2, "p90": 6, "p99": 6, "max": 6})
    );
    assert_eq!(
        (&report["groups"][1]["name"], &report["groups"][1]["rows"]),
        (&json!("xx"), &json!(1))
    );
    assert_eq!(
        report["tokenizers"][0]["worst_words"][0],
        json!({"word": "sunflowers", "count": 2, "pieces": ["sun", "##flower", "##s"]})
    );
    let page = std::fs::read_to_string(scratch.path("report.html")).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    assert_mentions(
        scratch.stdout(&["compare", "--text", "Sunflowers"]),
        &["3  sun ##flower ##s"],
    );
}
