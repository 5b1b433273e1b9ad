//! Inputs that fall into splits, and jobs that take their settings from another run.

use serde_json::json;
use wordpiece_arrow::Tokenizer;
use wordpiece_arrow::loader::{Loader, LoaderOptions};
use wordpiece_arrow::runner::{Plan, Progress, Workers};
use wordpiece_arrow::shards::Run;

use crate::support::{Scratch, assert_mentions, shown};

const JOB: &str = "encode data -o out --label-column kind --context-size 16";
const SPLITS: [&str; 3] = ["train", "validation", "test"];

fn table(kinds: &str) -> String {
    let rows = kinds
        .split(' ')
        .map(|kind| format!("a cup of {kind},{kind}\n"));
    format!("text,kind\n{}", String::from_iter(rows))
}

/// The class that sorts first is in the test split alone.
fn data_set() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("data/train.csv", table("tea milk tea milk"));
    scratch.write("data/dev.csv", table("tea tea"));
    scratch.write("data/test.csv", table("coffee"));
    scratch
}

fn words(command: &str) -> Vec<&str> {
    command.split(' ').collect()
}

#[track_caller]
fn refusal(scratch: &Scratch, command: &str) -> String {
    let (code, _, stderr) = scratch.run(&words(command));
    assert_ne!(code, 0, "{command}");
    stderr
}

fn labels(scratch: &Scratch, folder: &str) -> String {
    shown(&scratch.read(folder)["labels"]).join(" ")
}

fn labels_of_each(scratch: &Scratch) -> [String; 3] {
    SPLITS.map(|split| labels(scratch, &format!("out/{split}")))
}

#[test]
fn each_split_is_a_run_and_all_number_their_classes_alike() {
    let scratch = data_set();
    let summary = scratch.json(&words(JOB));
    assert_eq!(labels_of_each(&scratch), ["2 1 2 1", "2 2", "0"]);
    assert_eq!(summary["label_names"], json!(["coffee", "milk", "tea"]));
    assert_eq!(
        (&summary["input_files"], &summary["rows"]),
        (&json!(3), &json!(7))
    );
    for (index, rows) in [4, 2, 1].into_iter().enumerate() {
        assert_eq!(summary["splits"][index]["name"], SPLITS[index]);
        assert_eq!(summary["splits"][index]["rows"], rows);
    }
    assert_eq!(scratch.json(&["verify", "out"])["rows"], 7);
    let load = |folder| Tokenizer::load(&scratch.path(folder)).unwrap();
    assert_eq!(load("out"), load("out/test"));

    scratch.lose_shards("out/test", 0..);
    assert_mentions(
        scratch.run(&["verify", "out"]).1,
        &["test/part-", "missing"],
    );
}

#[test]
fn splits_are_pooled_only_on_request() {
    let scratch = data_set();
    scratch.json(&words(JOB));
    for source in ["out", "out/*/*.parquet"] {
        let error = Loader::open(&scratch.path(source), LoaderOptions::new(2)).unwrap_err();
        assert_mentions(error, &["train, validation, test"]);
    }
    let pooling = format!("{JOB} --splits none --overwrite");
    assert_mentions(refusal(&scratch, &pooling), &["holds the splits"]);

    scratch.json(&words(&pooling.replace("-o out", "-o pooled")));
    assert_eq!(labels(&scratch, "pooled"), "2 2 0 2 1 2 1");
    let over_pooled = JOB.replace("-o out", "-o pooled");
    assert_mentions(
        refusal(&scratch, &over_pooled),
        &["single run", "--splits none"],
    );
}

#[test]
fn a_file_of_no_split_and_a_partial_split_are_refused() {
    let scratch = data_set();
    scratch.write("data/extra.csv", table("tea"));
    assert_mentions(refusal(&scratch, JOB), &["extra.csv", "--splits none"]);

    scratch.write("hub/partial-train/0.csv", table("tea"));
    assert_mentions(
        refusal(&scratch, "encode hub -o out"),
        &["partial-train", "only the start"],
    );
    assert_eq!(
        scratch.json(&words("encode hub/partial-train -o out"))["rows"],
        1
    );
}

#[test]
fn an_append_does_not_pool_splits() {
    let scratch = data_set();
    scratch.json(&words("encode data/train.csv -o out"));
    assert_mentions(
        refusal(&scratch, "encode data/test.csv -o out --append"),
        &["would pool"],
    );
}

#[test]
fn a_stopped_job_resumes_in_every_split() {
    let scratch = data_set();
    let job = format!("{JOB} --shard-size 20");
    let shards = scratch.json(&words(&job))["shards"].clone();
    let bytes = || SPLITS.map(|split| scratch.shard_bytes(&format!("out/{split}")));
    let whole = bytes();
    scratch.cut_short("out/train");
    std::fs::remove_dir_all(scratch.path("out/test")).unwrap();

    let summary = scratch.json(&words(&job));
    assert!(bytes() == whole);
    assert_eq!(summary["shards"], shards);
    assert_eq!(summary["reused_shards"], 1 + whole[1].len());
}

#[test]
fn an_append_adds_each_file_to_its_split() {
    let scratch = data_set();
    scratch.json(&words(JOB));
    scratch.write("data/train-2.csv", table("coffee"));
    scratch.json(&words(&format!("{JOB} --append")));
    scratch.write("late/dev.csv", table("milk"));
    let late = format!("{JOB} --append").replace("data", "late");
    scratch.json(&words(&late));
    assert_eq!(labels_of_each(&scratch), ["2 1 2 1 0", "2 2 1", "0"]);

    scratch.write("late/more.csv", table("tea"));
    assert_mentions(refusal(&scratch, &late), &["more.csv", "which of them"]);
}

#[test]
fn a_replacement_renumbers_every_split_or_none() {
    let scratch = data_set();
    scratch.json(&words(JOB));
    let replacing = format!("{JOB} --overwrite");
    scratch.write("data/test.csv", format!("{}no class,\n", table("water")));
    assert_mentions(refusal(&scratch, &replacing), &["test.csv"]);
    assert_eq!(labels_of_each(&scratch), ["2 1 2 1", "2 2", "0"]);

    scratch.write("data/test.csv", table("water"));
    scratch.json(&words(&replacing));
    assert_eq!(labels_of_each(&scratch), ["1 0 1 0", "1 1", "2"]);

    std::fs::remove_file(scratch.path("data/test.csv")).unwrap();
    assert_mentions(
        refusal(&scratch, &replacing),
        &["split test", "inputs lack"],
    );
}

#[test]
fn other_processes_may_run_the_units_of_all_splits() {
    let scratch = data_set();
    let plan = scratch.job("data").label_column("kind").plan().unwrap();
    assert_eq!(plan.num_units(), 3);
    let workers = Workers::new(Some(1)).unwrap();
    let run_unit = |unit| {
        let opened = Plan::open(&plan.output()).unwrap();
        assert_eq!(opened.id(), plan.id());
        opened
            .run_unit(unit, &workers, &Progress::new())
            .unwrap()
            .rows
    };
    assert_eq!([0, 1].map(run_unit), [4, 2]);
    assert!(plan.finish().is_err());
    assert!(Run::open(&scratch.path("out/train")).is_err());

    assert_eq!(run_unit(2), 1);
    assert_eq!(plan.finish().unwrap().totals.rows, 7);
    assert_eq!(labels_of_each(&scratch), ["2 1 2 1", "2 2", "0"]);
}

#[test]
fn an_evaluation_file_beside_its_training_file_is_not_numbered_by_itself() {
    let scratch = data_set();
    let alone = "encode data/dev.csv -o dev --label-column kind";
    assert_mentions(
        refusal(&scratch, alone),
        &["train.csv", "--like", "--label-names"],
    );
    scratch.json(&words(&format!("{alone} --label-names milk,tea")));
    assert_eq!(labels(&scratch, "dev"), "1 1");

    scratch.write("mixed/train.jsonl", "{}");
    scratch.write("mixed/tweet_eval_val.csv", table("tea"));
    assert_mentions(
        refusal(
            &scratch,
            "encode mixed/tweet_eval_val.csv -o other --label-column kind",
        ),
        &["train.jsonl"],
    );

    scratch.write("numbered/train.csv", table("0 1"));
    scratch.write("numbered/dev.csv", table("1"));
    scratch.json(&words(
        "encode numbered/dev.csv -o numbers --label-column kind",
    ));
    assert_eq!(labels(&scratch, "numbers"), "1");
}

#[test]
fn a_job_like_another_has_its_settings_unless_a_flag_says_otherwise() {
    let scratch = data_set();
    scratch.json(&words(&format!(
        "{JOB} --with length --keep text --ignore-case=false"
    )));
    scratch.json(&words("encode data/dev.csv -o dev --like out"));
    assert!(scratch.read("dev").columns() == scratch.read("out/validation").columns());
    let load = |folder| Tokenizer::load(&scratch.path(folder)).unwrap();
    assert_eq!(load("dev"), load("out"));

    scratch.write("new.txt", "a cup of water\n");
    let plain = "encode new.txt -o plain --like out/train --context-size 8 --label-column= --keep=";
    let summary = scratch.json(&words(plain));
    assert_eq!(summary["context_size"], 8);
    let columns = scratch.read("plain");
    let has = |name| columns.column_by_name(name).is_some();
    assert_eq!(["length", "labels", "text"].map(has), [true, false, false]);

    scratch.write("new.csv", table("water"));
    assert_mentions(
        refusal(&scratch, "encode new.csv -o new --like out"),
        &["water", "new.csv"],
    );
}

#[test]
fn a_switch_of_the_other_run_can_be_turned_off() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "tea\nmilk\n");
    scratch.json(&words("encode a.csv -o a --no-header --column column0"));
    let like = "encode a.csv -o b --like a --no-header=false --column tea";
    assert_eq!(scratch.json(&words(like))["rows"], 1);
}

#[test]
fn a_test_split_may_hide_its_classes_but_not_write_them_another_way() {
    let scratch = data_set();
    scratch.write("data/test.csv", table("0 1"));
    assert_mentions(refusal(&scratch, JOB), &["test.csv", "--label-names"]);
    scratch.write("data/test.csv", "text\na cup\n");
    assert_mentions(refusal(&scratch, JOB), &["test.csv", "--label-column"]);

    scratch.write("data/test.csv", table("-1 -1"));
    assert_eq!(scratch.json(&words(JOB))["unlabelled_rows"], 2);
    assert_eq!(labels_of_each(&scratch), ["1 0 1 0", "1 1", "-1 -1"]);
}

#[test]
fn verify_names_a_split_that_was_numbered_by_itself() {
    let scratch = data_set();
    scratch.json(&words(
        "encode data/train.csv -o out/train --label-column kind",
    ));
    scratch.json(&words(
        "encode data/dev.csv -o out/test --label-column kind --label-names tea",
    ));
    assert_mentions(
        scratch.run(&["verify", "out"]).1,
        &["mismatched", "label names"],
    );
}
