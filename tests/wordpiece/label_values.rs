//! Labels as people type them, and the order of their classes.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};
use serde_json::json;
use wordpiece_arrow::Tokenizer;
use wordpiece_arrow::loader::{Loader, LoaderOptions};

use crate::labels::names;
use crate::support::{BERT, Scratch, arrow_stream, assert_mentions, shown, strings};

pub const JOB: &str = "in.csv --label-column label --padding none";

/// A table with a row for each of these cells.
pub fn table(delimiter: char, cells: &[&str]) -> String {
    let row = |cell: &&str| format!("a{delimiter}\"{}\"\n", cell.replace('"', "\"\""));
    format!("text{delimiter}label\n") + &String::from_iter(cells.iter().map(row))
}

pub fn with_labels(cells: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in.csv", table(',', cells));
    scratch
}

#[track_caller]
pub fn labels(scratch: &Scratch, flags: &str) -> Vec<String> {
    shown(&scratch.encoded(&format!("{JOB} {flags}"))["labels"])
}

#[track_caller]
pub fn append(scratch: &Scratch, input: &str, flags: &[&str]) -> Vec<String> {
    let job = [
        "encode",
        input,
        "-o",
        "out",
        "--append",
        "--padding",
        "none",
    ];
    scratch.stdout(&[&job[..], &["--label-column", "label"], flags].concat());
    shown(&scratch.read("out")["labels"])
}

#[test]
fn spellings_of_a_name_are_one_class_under_the_most_common() {
    let scratch = with_labels(&[
        "thé",
        "THÉ",
        "the\u{301}",
        "\u{a0}thé\u{200b}",
        "Maß",
        "MASS",
        "Maß",
        "ｔhé",
    ]);
    assert_eq!(
        labels(&scratch, ""),
        ["1", "1", "1", "1", "0", "0", "0", "1"]
    );
    assert_eq!(names(&scratch).unwrap(), ["Maß", "thé"]);
}

#[test]
fn spellings_that_a_run_tells_apart_stay_apart() {
    let scratch = with_labels(&["tea", "Tea", "MILK"]);
    let stated = ["--label-names", "Tea,tea,milk"];
    assert_eq!(labels(&scratch, &stated.join(" ")), ["1", "0", "2"]);
    scratch.write("next.csv", table(',', &["Tea", "tea"]));
    assert_eq!(append(&scratch, "next.csv", &stated)[3..], ["0", "1"]);
    scratch.write("in.csv", table(',', &["TEA"]));
    assert_mentions(
        scratch.refusal(&format!("{JOB} --label-names Tea,tea")),
        &["TEA"],
    );
}

#[test]
fn a_comma_is_a_decimal_mark_between_semicolons_or_in_a_stated_float() {
    let scratch = with_labels(&["4,5", "1,250", "\u{2212}2"]);
    assert_mentions(
        scratch.refusal(JOB),
        &["1,250", "--types", "--label-separator"],
    );
    assert_eq!(
        labels(&scratch, "--types label=float"),
        ["4.5", "1.25", "-2.0"]
    );
    scratch.write("in.csv", table(',', &["1,250", "900"]));
    assert_mentions(
        scratch.refusal(&format!("{JOB} --types label=float")),
        &["1,250"],
    );

    scratch.write("in.csv", table(';', &["4,5", "1.250"]));
    assert_mentions(scratch.refusal(JOB), &["1.250", "thousands"]);
    scratch.write("in.csv", table(';', &["4,5", "1,250"]));
    assert_eq!(labels(&scratch, ""), ["4.5", "1.25"]);
    scratch.write("next.tsv", table('\t', &["0,5"]));
    assert_eq!(append(&scratch, "next.tsv", &[])[2], "0.5");
}

#[test]
fn quoted_numbers_are_numbers_unless_they_are_codes_or_stated_to_be_text() {
    let scratch = Scratch::new();
    let cases = [
        (["2", "10"], "", ["2", "10"]),
        (["2", "0.5"], "--types label=float", ["2.0", "0.5"]),
        (["1.10", "1.1"], "--types label=text", ["1", "0"]),
        (["2", "10"], "--types label=text", ["1", "0"]),
        (["07", "10"], "", ["0", "1"]),
    ];
    for (cells, flags, expected) in cases {
        let lines = cells.map(|cell| format!("{}\n", json!({"text": "a", "label": cell})));
        scratch.write("in.jsonl", lines.concat());
        let rows = scratch.encoded(&format!("in.jsonl --label-column label {flags}"));
        assert_eq!(shown(&rows["labels"]), expected);
    }
    scratch.write("in.jsonl", "{\"text\": \"a\", \"label\": \"1.10\"}\n");
    assert_mentions(
        scratch.refusal("in.jsonl --label-column label"),
        &["\"1.10\"", "--types"],
    );
}

#[test]
fn a_row_of_totals_and_a_stray_full_stop_are_refused() {
    let doubtful: [(&[&str], &str); 3] = [
        (&["1", "0", "1", "1", "3"], "sum of the rest"),
        (&["0.1", "0.2", "0.3", "0.3", "0.9"], "sum of the rest"),
        (&["good", "bad", "Good."], "full stop"),
    ];
    for (cells, cause) in doubtful {
        let scratch = with_labels(cells);
        assert_mentions(scratch.refusal(JOB), &[cells[cells.len() - 1], cause]);
        assert_eq!(labels(&scratch, "--types label=text").len(), cells.len());
    }
    for cells in [
        ["0", "1", "2", "3"],
        ["1", "1", "3", "1"],
        ["1", "2", "3", "9"],
    ] {
        assert_eq!(labels(&with_labels(&cells), ""), cells);
    }
}

#[test]
fn whole_numbers_with_exponents_need_a_type() {
    let scratch = with_labels(&["1.000e+00", "0.000e+00"]);
    assert_mentions(scratch.refusal(JOB), &["0.000e+00", "--types"]);
    assert_eq!(labels(&scratch, "--types label=int"), ["1", "0"]);
    assert_eq!(labels(&with_labels(&["1e0", "5e-1"]), ""), ["1.0", "0.5"]);
}

#[test]
fn the_summary_tells_scores_from_classes() {
    for (cell, kind) in [("0.5", "one score a row"), ("1", "one class a row")] {
        let summary = with_labels(&[cell]).json(&[
            "encode",
            "in.csv",
            "-o",
            "out",
            "--label-column",
            "label",
        ]);
        assert_eq!(summary["label_kind"], kind);
    }
}

#[test]
fn a_stray_cell_is_a_missing_label() {
    for stray in [
        "#DIV/0!", "#N/A", "#WERT!", "-", "NA", "n/a", "nan", "None", "\\N",
    ] {
        for [low, high] in [["0", "1"], ["neg", "pos"]] {
            let scratch = with_labels(&[high, stray, low]);
            let value = format!("{stray:?}");
            assert_mentions(scratch.refusal(JOB), &[&value, "--on-null skip", "--types"]);
            assert_eq!(labels(&scratch, "--on-null skip"), ["1", "0"]);
        }
    }
    let scratch = with_labels(&["pos", "NA"]);
    let stated = "--label-names neg,pos";
    assert_mentions(
        scratch.refusal(&format!("{JOB} {stated}")),
        &["row 2", "\"NA\""],
    );
    assert_eq!(labels(&scratch, &format!("{stated} --on-null skip")), ["1"]);
    assert_eq!(labels(&scratch, "--label-names pos,NA"), ["0", "1"]);
    assert_mentions(
        with_labels(&["0", "1", "l"]).refusal(JOB),
        &["\"l\"", "--types"],
    );
}

#[test]
fn a_word_for_a_gap_is_a_class_among_its_like_unless_it_is_rare() {
    let ordinary: [&[&str]; 5] = [
        &["Mild", "None", "Severe"],
        &["none", "spam"],
        &["APAC", "EU", "NA"],
        &["+", "-", "0"],
        &[
            "Arts, Music",
            "Arts, Theatre",
            "Business, Finance",
            "Sci/Tech",
        ],
    ];
    for classes in ordinary {
        let scratch = with_labels(&classes.repeat(2));
        scratch.encoded(JOB);
        assert_eq!(names(&scratch).unwrap(), classes);
    }
    for (classes, stray) in [
        (["Good", "Bad"], "None"),
        (["OK", "BAD"], "NA"),
        (["+", "++"], "?"),
    ] {
        let cells = [&classes.repeat(4)[..], &[stray]].concat();
        assert_mentions(
            with_labels(&cells).refusal(JOB),
            &[&format!("{stray:?} 1 time")],
        );
    }
}

#[test]
fn a_common_word_that_may_be_a_class_is_not_skipped_unasked() {
    let scratch = with_labels(&["None", "None", "spam"].repeat(5));
    for skip in ["--on-null skip", "--on-bad-row skip"] {
        assert_mentions(
            scratch.refusal(&format!("{JOB} {skip}")),
            &["\"None\" 10 times", "--label-names"],
        );
    }
    assert_eq!(
        labels(&scratch, "--label-names None,spam")[..3],
        ["0", "0", "1"]
    );
    assert_eq!(
        labels(&scratch, "--label-names spam --on-null skip"),
        ["0"; 5]
    );
}

#[test]
fn a_cell_far_into_a_file_of_integers_is_seen_before_anything_is_written() {
    let scratch = Scratch::new();
    let filler = format!("a,1,{}\n", "x".repeat(2000)).repeat(1000);
    scratch.write(
        "in.csv",
        format!("text,label,note\n{filler}b,#REF!,\nc,0.5,\n"),
    );
    assert_mentions(scratch.refusal(JOB), &["#REF!"]);
    assert!(scratch.shard_paths("out").is_empty());
    assert_eq!(labels(&scratch, "--on-null skip")[999..], ["1.0", "0.5"]);
}

#[test]
fn rows_labelled_minus_one_are_counted() {
    let scratch = with_labels(&["-1", "0", "-1"]);
    let summary = scratch.json(&["encode", "in.csv", "-o", "out", "--label-column", "label"]);
    assert_eq!(summary["unlabelled_rows"], 2);
}

fn save_model(scratch: &Scratch, classes: &[&str]) {
    BERT.save(scratch.path("model")).unwrap();
    let by_id = classes.iter().enumerate();
    let by_id = serde_json::Map::from_iter(by_id.map(|(id, name)| (id.to_string(), json!(name))));
    scratch.write("model/config.json", json!({"id2label": by_id}).to_string());
}

#[test]
fn a_model_that_names_the_classes_gives_their_order() {
    let scratch = with_labels(&["milk", "tea", "NA"]);
    save_model(&scratch, &["TEA", "NA", "COCOA", "MILK"]);
    assert_eq!(labels(&scratch, "-t model"), ["3", "0", "1"]);
    assert_eq!(names(&scratch).unwrap(), ["TEA", "NA", "COCOA", "MILK"]);
    assert_eq!(
        labels(&scratch, "-t model --label-names milk,tea,NA"),
        ["0", "1", "2"]
    );

    let model = Tokenizer::load(&scratch.path("model")).unwrap();
    assert_eq!(model.fingerprint(), BERT.fingerprint());
    assert!(!model.to_config_json().contains("COCOA"));
    let rebuilt = Tokenizer::builder().context_size(8).build_from(&model);
    let job = scratch.job("in.csv").label_column("label").overwrite(true);
    job.tokenizer(rebuilt.unwrap()).run().unwrap();
    assert_eq!(shown(&scratch.read("out")["labels"]), ["3", "0", "1"]);
}

#[test]
fn a_model_of_other_classes_has_no_say_and_one_of_nearly_the_same_is_refused() {
    let scratch = with_labels(&["tea", "juice"]);
    save_model(&scratch, &["tea", "milk", "cocoa"]);
    assert_eq!(labels(&scratch, "-t model"), ["1", "0"]);
    scratch.write("in.csv", table(',', &["tea", "milk", "coco"]));
    assert_mentions(
        scratch.refusal(&format!("{JOB} -t model")),
        &["config.json", "\"coco\"", "--label-names"],
    );
    scratch.write("in.csv", table(',', &["2", "0"]));
    assert_eq!(labels(&scratch, "-t model"), ["2", "0"]);
    assert_eq!(names(&scratch), None);
    save_model(&scratch, &["LABEL_0", "LABEL_1"]);
    scratch.write("in.csv", table(',', &["LABEL_1"]));
    assert_eq!(labels(&scratch, "-t model"), ["0"]);
}

#[test]
fn a_model_renumbers_a_class_label_only_if_it_names_all_of_it() {
    let scratch = Scratch::new();
    let columns = [
        ("text", strings(["a", "b"])),
        ("label", Arc::new(Int64Array::from(vec![0, 2])) as _),
    ];
    let mut batch = RecordBatch::try_from_iter(columns).unwrap();
    let label = json!({"_type": "ClassLabel", "names": ["tea", "milk", "cocoa"]});
    let features = json!({"info": {"features": {"label": label}}});
    batch
        .schema_metadata_mut()
        .insert("huggingface".into(), features.to_string());
    scratch.write("in.arrows", arrow_stream(&batch));
    for (last, expected) in [("Tea", ["2", "0"]), ("Juice", ["0", "2"])] {
        save_model(&scratch, &["Cocoa", "Milk", last]);
        let rows = scratch.encoded("in.arrows --label-column label -t model");
        assert_eq!(shown(&rows["labels"]), expected);
    }
}

#[test]
fn class_labels_of_different_tasks_are_joined_only_on_request() {
    let scratch = Scratch::new();
    for (file, names) in [("a", ["joy", "fear"]), ("b", ["plain", "irony"])] {
        let columns = [
            ("text", strings(["a"])),
            ("label", Arc::new(Int64Array::from(vec![1])) as _),
        ];
        let mut batch = RecordBatch::try_from_iter(columns).unwrap();
        let features =
            json!({"info": {"features": {"label": {"_type": "ClassLabel", "names": names}}}});
        batch
            .schema_metadata_mut()
            .insert("huggingface".into(), features.to_string());
        scratch.write(&format!("in/{file}.arrows"), arrow_stream(&batch));
    }
    assert_mentions(
        scratch.refusal("in --label-column label"),
        &["a.arrows", "b.arrows", "no class in common"],
    );
    let rows = scratch.encoded("in --label-column label --label-names joy,fear,plain,irony");
    assert_eq!(shown(&rows["labels"]), ["1", "3"]);
}

#[test]
fn a_file_of_names_is_read_however_it_was_saved() {
    let scratch = with_labels(&["thé", "milk, hot"]);
    let marked = "\u{feff}milk, hot\r\n\r\n thé \r\n";
    let saved = [
        b"milk, hot\nth\xc3\xa9".to_vec(),
        marked.into(),
        marked.replace('\n', "").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "[\n \"milk, hot\",\n \"thé\"\n]\n".into(),
    ];
    for bytes in saved {
        scratch.write("names.txt", bytes);
        assert_eq!(labels(&scratch, "--label-names @names.txt"), ["1", "0"]);
        assert_eq!(names(&scratch).unwrap(), ["milk, hot", "thé"]);
    }
    let job = format!("{JOB} --label-names @names.txt");
    for (bytes, cause) in [(&b"th\xe9"[..], "UTF-8"), (b"\n", "no name")] {
        scratch.write("names.txt", bytes);
        assert_mentions(scratch.refusal(&job), &["names.txt", cause]);
    }
}

#[test]
fn a_mismatch_of_names_shows_the_first_difference() {
    let scratch = with_labels(&["tea"]);
    for (folder, last) in [("runs/a", "milk"), ("runs/b", "cocoa")] {
        let names = format!("water,tea,{last}");
        let job = ["encode", "in.csv", "--label-column", "label"];
        scratch.stdout(&[&job[..], &["-o", folder, "--label-names", &names]].concat());
    }
    let runs = ["runs/a", "runs/b"].map(|run| scratch.path(run));
    let message = Loader::join(runs, LoaderOptions::new(1))
        .unwrap_err()
        .to_string();
    assert_mentions(&message, &["class 2 is \"cocoa\" here, and \"milk\" in"]);
    assert!(!message.contains("water"), "{message}");
}
