//! Ordinary mistakes, none of which may cost a finished run.

use std::process::Stdio;

use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::ArrowError;
use wordpiece_arrow::loader::LoaderOptions;
use wordpiece_arrow::runner::{EncodeJob, Plan, RowStream, Workers};
use wordpiece_arrow::shards::Run;
use xxhash_rust::xxh3::xxh3_128;

use crate::support::{
    Scratch, assert_mentions, ids_of, loaded_ids, outcome, rows_of, strings, whole,
};

fn finished_run() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("old.txt", "old\nrows\n");
    scratch.job("old.txt").shard_size(1).run().unwrap();
    scratch
}

/// As the loader, a reader of the folder's files and `verify` see it.
#[track_caller]
fn assert_holds(scratch: &Scratch, texts: &[&str]) {
    let expected = Vec::from_iter(texts.iter().map(|text| ids_of(text)));
    assert_eq!(
        loaded_ids(&scratch.path("out"), LoaderOptions::new(1), 0).unwrap(),
        expected
    );
    assert_eq!(rows_of(&scratch.read("out")["input_ids"]), expected);
    assert_eq!(
        Run::open(&scratch.path("out")).unwrap().verify().unwrap(),
        []
    );
}

fn hidden_files(scratch: &Scratch, ending: &str) -> Vec<String> {
    let files = walkdir::WalkDir::new(scratch.path("out/.wordpiece/files")).into_iter();
    let paths = files.map(|file| file.unwrap().path().display().to_string());
    paths.filter(|path| path.ends_with(ending)).collect()
}

fn stream(scratch: &Scratch, failure: Option<&str>) -> EncodeJob {
    let batch = RecordBatch::try_from_iter([("text", strings(["new", "text"]))]).unwrap();
    let failure = failure.map(|cause| Err(ArrowError::ComputeError(cause.into())));
    let batches = RecordBatchIterator::new(
        [Ok(batch.clone())].into_iter().chain(failure),
        batch.schema(),
    );
    EncodeJob::from_stream(RowStream::from_reader(batches), scratch.path("out"))
        .options(whole())
        .shard_size(1)
}

#[test]
fn a_failed_replacement_leaves_the_run_and_blocks_no_later_job() {
    let scratch = finished_run();
    // The bad row lies in a later unit than the first, so some shards are written before it is met.
    scratch.write("new/a.csv", "text\nnew\n");
    scratch.write(
        "new/b.csv",
        format!("text\n{}one,too many\n", "\n".repeat(2 << 20)),
    );
    let replacement = scratch.job("new").shard_size(1).overwrite(true);
    let plan = replacement.plan().unwrap();
    let workers = Workers::new(Some(1)).unwrap();
    plan.run_unit(0, &workers, &Default::default()).unwrap();
    assert_mentions(replacement.run().unwrap_err(), &["b.csv"]);
    assert_eq!(hidden_files(&scratch, ".waiting").len(), 1);
    assert_holds(&scratch, &["old", "rows"]);
    assert_eq!(scratch.json(&["inspect", "out"])["pending"], "replacement");

    scratch
        .job("new/a.csv")
        .shard_size(1)
        .append(true)
        .run()
        .unwrap();
    assert_holds(&scratch, &["old", "rows", "new"]);
    assert_eq!(hidden_files(&scratch, ".waiting"), [""; 0]);

    let names = Vec::from_iter(scratch.shard_bytes("out").into_keys());
    scratch.job("new/a.csv").overwrite(true).run().unwrap();
    assert_holds(&scratch, &["new"]);
    assert!(scratch.shard_bytes("out").keys().eq(&names[..1]));
    assert_eq!(hidden_files(&scratch, "tokenizer.json").len(), 1);
}

#[test]
fn a_stream_that_fails_leaves_the_run_and_nothing_else() {
    let scratch = finished_run();
    let failing = || stream(&scratch, Some("no more"));
    for job in [failing().overwrite(true), failing().append(true)] {
        assert_mentions(job.run().unwrap_err(), &["no more"]);
        assert_holds(&scratch, &["old", "rows"]);
        assert!(scratch.json(&["inspect", "out"])["pending"].is_null());
        assert_eq!(hidden_files(&scratch, ".waiting"), [""; 0]);
    }
}

#[test]
fn neither_an_empty_pipe_nor_an_input_without_rows_replaces_a_run() {
    let scratch = finished_run();
    for (output, flag) in [("out", "--overwrite"), ("fresh", "--quiet")] {
        let mut command =
            scratch.command(&["encode", "-", "--input-format", "csv", "-o", output, flag]);
        let (code, _, message) = outcome(command.stdin(Stdio::null()).output().unwrap());
        assert_eq!(code, 1);
        assert_mentions(message, &["standard input", "without a single byte"]);
    }
    scratch.write("header.csv", "text\n");
    for flags in ["header.csv", "old.txt --min-tokens 9"] {
        assert_mentions(scratch.refusal(flags), &["no rows", "2 row(s) stays"]);
    }
    assert_holds(&scratch, &["old", "rows"]);
}

#[test]
fn an_append_that_misses_a_shard_of_a_stream_takes_nothing_away() {
    let scratch = Scratch::new();
    stream(&scratch, None).run().unwrap();
    let shard = &scratch.shard_paths("out")[0];
    std::fs::rename(shard, scratch.path("away")).unwrap();
    scratch.write("more.txt", "more\n");
    let append = scratch.job("more.txt").shard_size(1).append(true);
    assert_mentions(
        append.run().unwrap_err(),
        &["part-000000-0000.parquet is missing", "stream"],
    );
    std::fs::rename(scratch.path("away"), shard).unwrap();
    assert_holds(&scratch, &["new", "text"]);
    append.run().unwrap();
    assert_holds(&scratch, &["new", "text", "more"]);
}

#[test]
fn a_job_that_failed_before_its_first_shard_does_not_block_the_corrected_one() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "text,label\nred fox,yes\n");
    scratch.write("b.csv", "text,label\nran,maybe\n");
    let job = |input, names: [&str; 2]| scratch.job(input).label_column("label").label_names(names);
    assert_mentions(job("a.csv", ["pos", "neg"]).run().unwrap_err(), &["yes"]);
    job("a.csv", ["no", "yes"]).run().unwrap();
    assert!(scratch.shard_paths("out")[0].ends_with("part-000000-0000.parquet"));

    let append = job("b.csv", ["no", "yes"]).append(true);
    assert_mentions(append.run().unwrap_err(), &["maybe"]);
    scratch.write("b.csv", "text,label\nran,no\n");
    append.run().unwrap();
    assert_holds(&scratch, &["red fox", "ran"]);
}

#[test]
fn the_same_command_restores_a_runs_hidden_files() {
    let scratch = finished_run();
    let copies = ["manifest.json", "tokenizer.json"]
        .map(|name| scratch.path(&format!("out/.wordpiece/{name}")));
    let originals =
        ["manifest.json", "tokenizer.json"].map(|name| hidden_files(&scratch, name).remove(0));
    for file in copies.iter().chain(&originals) {
        std::fs::remove_file(file).unwrap();
        let (code, stdout, stderr) = scratch.run(&["verify", "out"]);
        assert_eq!(code, 1);
        assert_mentions(stdout + &stderr, &["missing"]);
        assert_eq!(
            scratch
                .job("old.txt")
                .shard_size(1)
                .run()
                .unwrap()
                .reused_shards,
            2
        );
        assert_holds(&scratch, &["old", "rows"]);
    }
}

#[test]
fn a_damaged_commit_is_named_and_the_run_can_be_replaced() {
    let scratch = finished_run();
    scratch.write("out/.wordpiece/commits/000003.json", "{");
    assert_mentions(
        Run::open(&scratch.path("out")).unwrap_err(),
        &["000003.json", "damaged"],
    );
    let job = scratch.job("old.txt");
    assert_mentions(job.run().unwrap_err(), &["000003.json", "overwrite"]);
    job.overwrite(true).run().unwrap();
    assert_holds(&scratch, &["old", "rows"]);
}

#[test]
fn a_lost_shard_is_not_written_again_with_other_rows() {
    let scratch = finished_run();
    let commit = std::fs::read(scratch.path("out/.wordpiece/commits/000003.json")).unwrap();
    let commit: serde_json::Value = serde_json::from_slice(&commit).unwrap();
    let name = commit["content"]["run"]["manifest"].as_str().unwrap();
    let name = format!("out/{name}");
    let stored = std::fs::read(scratch.path(&name)).unwrap();
    let mut manifest: serde_json::Value = serde_json::from_slice(&stored).unwrap();
    // As if the release that wrote the run had cut the row into two windows.
    manifest["content"]["shards"][1]["totals"]["rows"] = 2.into();
    manifest["content"]["shards"][1]["row_groups"][0] = 2.into();
    manifest["content"]["totals"]["rows"] = 3.into();
    let checksum = xxh3_128(manifest["content"].to_string().as_bytes());
    manifest["checksum"] = format!("{checksum:032x}").into();
    scratch.write(&name, manifest.to_string());

    scratch.lose_shards("out", 1..);
    let refusal = scratch.job("old.txt").shard_size(1).run().unwrap_err();
    assert_mentions(refusal, &["is missing", "other rows", "overwrite"]);
    assert_eq!(scratch.shard_paths("out").len(), 1);
}

#[test]
fn a_shard_that_no_job_wrote_is_named_and_not_deleted() {
    let scratch = finished_run();
    let theirs = scratch.write("out/part-000007-0000.parquet", "mine");
    scratch.write("more.txt", "more\n");
    for job in [scratch.job("old.txt"), scratch.job("more.txt").append(true)] {
        assert_mentions(
            job.shard_size(1).run().unwrap_err(),
            &[&theirs, "no part of the job"],
        );
    }
    assert_eq!(std::fs::read(theirs).unwrap(), b"mine");
}

#[test]
fn another_run_below_an_input_is_read_only_where_it_is_named() {
    let scratch = Scratch::new();
    scratch.write("data/a.txt", "a fox\n");
    scratch.stdout(&["encode", "data", "-o", "data/first", "--keep", "text"]);
    let rows = |input| {
        scratch
            .job(input)
            .overwrite(true)
            .run()
            .map(|summary| (summary.totals.rows, summary.left_out_runs.len()))
    };
    for input in ["data", "data/**/*"] {
        assert_eq!(rows(input).unwrap(), (1, 1), "{input}");
    }
    std::fs::remove_file(scratch.path("data/a.txt")).unwrap();
    for input in ["data/first", "data/first/*.parquet", "data/*/*.parquet"] {
        assert_eq!(rows(input).unwrap(), (1, 0), "{input}");
    }
    assert_mentions(rows("data").unwrap_err(), &["data/first", "another job"]);
}

#[test]
fn the_processes_of_a_shared_job_do_not_join_a_failed_replacement() {
    let scratch = finished_run();
    scratch.write("new.txt", "new\n");
    scratch.job("new.txt").overwrite(true).plan().unwrap();
    let plan = scratch.job("old.txt").shard_size(1).plan().unwrap();
    let elsewhere = Plan::open(&scratch.path("out")).unwrap();
    assert_eq!(elsewhere.id(), plan.id());
    elsewhere.finish().unwrap();
    assert_holds(&scratch, &["old", "rows"]);
}

#[test]
fn a_run_that_is_copied_over_another_or_without_a_commit_is_read_and_not_written() {
    let source = finished_run();
    let over_another = finished_run();
    over_another
        .job("old.txt")
        .shard_size(1)
        .overwrite(true)
        .run()
        .unwrap();
    let mut copy = std::process::Command::new("cp");
    assert!(
        copy.args(["-R", &source.path("out"), &over_another.path("")])
            .status()
            .unwrap()
            .success()
    );
    std::fs::remove_file(source.path("out/.wordpiece/commits/000001.json")).unwrap();
    for scratch in [over_another, source] {
        assert_holds(&scratch, &["old", "rows"]);
        assert_mentions(
            scratch.refusal("old.txt"),
            &["does not follow from the first"],
        );
        assert_holds(&scratch, &["old", "rows"]);
        std::fs::remove_dir_all(scratch.path("out/.wordpiece/commits")).unwrap();
        assert_eq!(scratch.encoded("old.txt").num_rows(), 2);
    }
}
