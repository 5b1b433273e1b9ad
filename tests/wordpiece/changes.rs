//! What would give a wrong result without an error, if it went unnoticed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_array::{ArrayRef, Int64Array};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use wordpiece_arrow::loader::{Loader, LoaderOptions};
use wordpiece_arrow::runner::{Progress, Workers};
use wordpiece_arrow::{ErrorKind, Tokenizer};

use crate::support::{Scratch, assert_mentions, parquet_bytes, set_modified, strings};

const ROWS: usize = 60;

/// Only the first label varies, and neither the file's size nor its footer tells of it.
pub fn labelled(name: &str, first_label: i64) -> Vec<u8> {
    let labels = [first_label].into_iter().chain([1; ROWS - 1]);
    if name.ends_with(".csv") {
        let rows = String::from_iter(labels.map(|label| format!("{label},a red fox\n")));
        return format!("label,text\n{rows}").into();
    }
    let labels: ArrayRef = Arc::new(Int64Array::from_iter_values(labels));
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_max_row_group_row_count(Some(20));
    parquet_bytes(
        &[("label", labels), ("text", strings(["a red fox"; ROWS]))],
        properties.build(),
    )
}

#[test]
fn a_changed_input_is_noticed_and_a_touched_one_is_not_refused() {
    for name in ["a.parquet", "a.csv"] {
        for is_finished in [true, false] {
            let scratch = Scratch::new();
            let path = scratch.write(name, labelled(name, 0));
            let planned_time = std::fs::metadata(&path).unwrap().modified().unwrap();
            let job = scratch.job(name).keep(["label"]).shard_size(200);
            job.run().unwrap();
            let clean = scratch.shard_bytes("out");
            if !is_finished {
                scratch.cut_short("out");
            }

            // As `cp -p` would, which keeps the time.
            scratch.write(name, labelled(name, 1));
            set_modified(&path, planned_time);
            let refusal = job.run().unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::Conflict);
            assert_mentions(refusal, &[name, "has changed"]);

            scratch.write(name, labelled(name, 0));
            set_modified(&path, SystemTime::now() + Duration::from_secs(60));
            assert!(job.run().unwrap().reused_shards > 0);
            assert!(scratch.shard_bytes("out") == clean);
        }
    }
}

#[test]
fn a_table_is_refused_by_name_from_any_of_its_folders() {
    let logs = [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ];
    for (format, log) in logs {
        let scratch = Scratch::new();
        scratch.write(&format!("lake/table/{log}"), "{}");
        let file = "lake/table/data/day=1/a.parquet";
        scratch.parquet(file, &[("text", strings(["deleted"]))], 1);
        for input in [
            "lake",
            "lake/table",
            "lake/table/data/day=1",
            "lake/table/**/*.parquet",
        ] {
            assert_mentions(scratch.job(input).run().unwrap_err(), &[format, "export"]);
        }
        assert_eq!(scratch.job(file).run().unwrap().totals.rows, 1);
    }
}

#[test]
fn an_output_inside_another_run_is_refused() {
    let scratch = Scratch::new();
    scratch.write("a.txt", "a fox\n");
    scratch.job("a.txt").run().unwrap();
    let (code, _, message) = scratch.run(&["encode", "a.txt", "-o", "out/more/deeper"]);
    assert_ne!(code, 0);
    assert_mentions(message, &["inside"]);
    assert!(!std::fs::exists(scratch.path("out/more")).unwrap());
}

#[test]
fn no_rows_and_many_unknown_tokens_are_warned_of() {
    let warnings = |content: &str| {
        let scratch = Scratch::new();
        scratch.write("a.csv", content);
        scratch.job("a.csv").run().unwrap().warnings.join("; ")
    };
    assert_mentions(warnings("text\n"), &["no rows"]);
    assert_mentions(warnings("text\n🦊 fox\n"), &["25.0%", "unknown"]);
    assert_eq!(warnings("text\na fox\n"), "");
}

#[test]
fn the_loader_refuses_two_tokenizers_under_one_folder_or_glob() {
    let scratch = Scratch::new();
    scratch.write("a.txt", "a fox\n");
    scratch.stdout(&["encode", "a.txt", "-o", "runs/one"]);
    let other = Tokenizer::builder()
        .ignore_case(false)
        .build_default()
        .unwrap();
    let sources = ["runs", "runs/*/*.parquet"].map(|source| scratch.path(source));
    for source in &sources {
        assert_eq!(
            Loader::open(source, LoaderOptions::new(1))
                .unwrap()
                .num_rows(),
            1
        );
        let refusal = Loader::open(source, LoaderOptions::new(1).tokenizer(other.clone()));
        assert_mentions(refusal.unwrap_err(), &["tokenizer"]);
    }
    scratch.stdout(&[
        "encode",
        "a.txt",
        "-o",
        "runs/two",
        "--ignore-case",
        "false",
    ]);
    for source in &sources {
        assert_mentions(
            Loader::open(source, LoaderOptions::new(1)).unwrap_err(),
            &["tokenizer"],
        );
    }
}

#[test]
fn an_error_has_its_source_and_names_an_option_as_its_caller_does() {
    let scratch = Scratch::new();
    scratch.write("a.jsonl", "{\"text\": \"a\"}\n{\n");
    assert_mentions(
        scratch.job("a.jsonl").run().unwrap_err(),
        &["on_bad_row=skip"],
    );
    assert_mentions(
        scratch.run(&["encode", "a.jsonl", "-o", "other"]).2,
        &["--on-bad-row skip"],
    );
    let error = Tokenizer::default()
        .save(scratch.path("a.jsonl/below"))
        .unwrap_err();
    assert!(
        std::error::Error::source(&error)
            .unwrap()
            .is::<std::io::Error>()
    );
}

#[test]
fn the_loader_misses_no_shard_of_a_run_below_its_folder() {
    let scratch = Scratch::new();
    scratch.write("a.txt", "a fox\nran\n");
    scratch.stdout(&["encode", "a.txt", "-o", "runs/one", "--shard-size", "1"]);
    std::fs::remove_file(&scratch.shard_paths("runs/one")[1]).unwrap();
    let refusal = Loader::open(&scratch.path("runs"), LoaderOptions::new(1));
    assert_mentions(refusal.unwrap_err(), &["0001.parquet", "missing"]);
}

#[test]
fn row_numbers_that_rest_on_changed_lines_are_not_kept() {
    let scratch = Scratch::new();
    let line = format!("{{\"text\": \"a\", \"other\": \"{}\"}}\n", "x".repeat(5000));
    let lines = line.repeat(500);
    scratch.write("a.jsonl", lines.replacen('\n', " ", 1));
    let job = scratch
        .job("a.jsonl")
        .shard_size(1 << 20)
        .set("with", "source_row")
        .unwrap();
    let workers = Workers::new(Some(1)).unwrap();
    job.plan()
        .unwrap()
        .run_unit(2, &workers, &Progress::new())
        .unwrap();
    assert_mentions(job.run().unwrap_err(), &["row 1"]);

    scratch.write("a.jsonl", lines.replacen('\n', " ", 1));
    job.plan().unwrap();
    scratch.write("a.jsonl", lines);
    assert_mentions(job.run().unwrap_err(), &["has changed"]);
}
