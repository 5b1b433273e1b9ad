//! Appending to a run, and looking at one that is not finished.

use wordpiece_arrow::loader::{Loader, LoaderOptions};
use wordpiece_arrow::runner::{EncodeJob, Plan, Progress, Workers};
use wordpiece_arrow::shards::Run;

use crate::support::{Scratch, assert_mentions, shown};

fn job(scratch: &Scratch, input: &str) -> EncodeJob {
    scratch.job(input).keep(["id"]).shard_size(8)
}

fn write(scratch: &Scratch, name: &str, ids: std::ops::Range<usize>) {
    let rows = String::from_iter(ids.map(|id| format!("fox,{id}\n")));
    scratch.write(name, format!("text,id\n{rows}"));
}

/// A run of the rows 0 to 5, from `in/b.csv`.
fn finished_run() -> Scratch {
    let scratch = Scratch::new();
    write(&scratch, "in/b.csv", 0..6);
    job(&scratch, "in").append(true).run().unwrap();
    scratch
}

#[track_caller]
fn assert_rows(scratch: &Scratch, rows: usize) {
    assert_eq!(
        shown(&scratch.read("out")["id"]),
        Vec::from_iter((0..rows).map(|id| id.to_string()))
    );
    let run = Run::open(&scratch.path("out")).unwrap();
    assert_eq!(
        (run.verify().unwrap(), run.totals().rows),
        (Vec::new(), rows as u64)
    );
}

#[test]
fn new_inputs_follow_the_old_rows_whose_shards_stay() {
    let scratch = finished_run();
    let old = scratch.shard_bytes("out");
    write(&scratch, "in/a.csv", 6..9);
    assert_mentions(
        job(&scratch, "in").run().unwrap_err(),
        &["a.csv was added", "append"],
    );
    for _ in 0..2 {
        job(&scratch, "in").append(true).run().unwrap();
        assert_rows(&scratch, 9);
    }
    assert!(
        old.iter()
            .all(|(name, bytes)| scratch.shard_bytes("out")[name] == *bytes)
    );

    let whole = scratch.shard_bytes("out");
    scratch.lose_shards("out", 1..);
    job(&scratch, "in").run().unwrap();
    assert_eq!(scratch.shard_bytes("out"), whole);

    std::fs::remove_dir_all(scratch.path("in")).unwrap();
    scratch.write("next.csv", "text,id\nfox,9\nbad\n");
    job(&scratch, "next.csv")
        .append(true)
        .set("on_bad_row", "skip")
        .unwrap()
        .run()
        .unwrap();
    assert_rows(&scratch, 10);
    assert_mentions(
        &scratch.json(&["inspect", "out"])["bad_rows"][0]["file"],
        &["next.csv"],
    );
    write(&scratch, "in/c.csv", 0..2);
    job(&scratch, "in").overwrite(true).run().unwrap();
    assert_rows(&scratch, 2);
}

#[test]
fn an_append_may_read_its_files_in_its_own_way() {
    let scratch = finished_run();
    scratch.write("next.csv", "text;id\n\"a \\\"fox\\\"\";006\n");
    let flags = [("delimiter", ";"), ("escape", "\\"), ("types", "id=int")];
    let append = job(&scratch, "next.csv").append(true);
    let append = flags
        .iter()
        .try_fold(append, |job, (name, value)| job.set(name, value));
    let append = append.unwrap();
    append.run().unwrap();
    assert_rows(&scratch, 7);

    // Each plan makes its own shards again as it first did.
    let whole = scratch.shard_bytes("out");
    std::fs::remove_file(&scratch.shard_paths("out")[0]).unwrap();
    append.run().unwrap();
    assert_eq!(scratch.shard_bytes("out"), whole);
}

#[test]
fn a_changed_input_setting_or_type_is_refused_even_with_overwrite() {
    let scratch = finished_run();
    let append = |input| job(&scratch, input).append(true).overwrite(true);
    scratch.write("next.csv", "text,id\nfox,x\n");
    assert_mentions(
        append("next.csv").run().unwrap_err(),
        &["next.csv", "Int64 in the run"],
    );
    assert_mentions(
        append("in").min_tokens(1).run().unwrap_err(),
        &["min_tokens"],
    );
    write(&scratch, "in/b.csv", 1..7);
    assert_mentions(append("in").run().unwrap_err(), &["b.csv has changed"]);
    assert_rows(&scratch, 6);
}

#[test]
fn an_unfinished_append_leaves_the_old_run_and_can_be_finished_or_dropped() {
    let scratch = finished_run();
    let out = scratch.path("out");
    write(&scratch, "next.csv", 20..29);
    let append = job(&scratch, "next.csv").append(true);
    append.plan().unwrap();
    let elsewhere = Plan::open(&out).unwrap();
    elsewhere
        .run_unit(
            elsewhere.num_units() - 1,
            &Workers::new(Some(1)).unwrap(),
            &Progress::new(),
        )
        .unwrap();
    assert_eq!(scratch.json(&["verify", "out"])["rows"], 6);
    assert_eq!(scratch.json(&["inspect", "out"])["state"], "appending");
    assert_eq!(
        Loader::open(&out, LoaderOptions::new(1))
            .unwrap()
            .num_rows(),
        6
    );

    write(&scratch, "next.csv", 6..8);
    assert_mentions(
        append.run().unwrap_err(),
        &["unfinished append", "next.csv has changed"],
    );
    append.overwrite(true).run().unwrap();
    assert_rows(&scratch, 8);
    assert_mentions(elsewhere.finish().unwrap_err(), &["plan was replaced"]);
}

#[test]
fn a_saved_state_ends_its_epoch_on_the_old_rows() {
    let scratch = finished_run();
    let open = || Loader::open(&scratch.path("out"), LoaderOptions::new(2).seed(3)).unwrap();
    let mut epoch = open().epoch(0).unwrap();
    epoch.next();
    let state = epoch.state().clone();
    let rest = Vec::from_iter(epoch.map(Result::unwrap));
    write(&scratch, "in/a.csv", 6..10);
    job(&scratch, "in").append(true).run().unwrap();
    assert_eq!(
        Vec::from_iter(open().resume(&state).unwrap().map(Result::unwrap)),
        rest
    );
    assert_eq!(open().num_batches_at(&state).unwrap(), 3);
    assert_eq!(open().epoch(1).unwrap().count(), 5);
}

#[test]
fn inspect_shows_an_unfinished_run_and_random_rows_with_their_labels() {
    let scratch = Scratch::new();
    let row =
        |id| format!("{{\"id\":{id},\"text\":[\"Sunflowers\",\"grow\"],\"tags\":[{id},0]}}\n");
    scratch.write("a.jsonl", String::from_iter((0..20).map(row)));
    scratch.stdout(&[
        "encode",
        "a.jsonl",
        "-o",
        "out",
        "--keep",
        "id",
        "--label-column",
        "tags",
        "--shard-size",
        "2000",
    ]);
    let sample = |count: &str| {
        scratch.json(&["inspect", "out", "--sample", count, "--seed", "1"])["random_rows"].clone()
    };
    assert_eq!(sample("99").as_array().unwrap().len(), 20);
    let rows = sample("3");
    assert_eq!(rows, sample("3"));
    let id = &rows[2]["row_index"];
    assert_eq!(
        rows[2]["labels"],
        serde_json::json!([null, id, null, null, 0, null])
    );
    let shown = scratch.stdout(&["inspect", "out", "--sample", "3", "--seed", "1"]);
    assert_mentions(
        shown,
        &[&format!("[CLS] sun/{id} ##flower ##s grow/0 [SEP]")],
    );

    scratch.cut_short("out");
    let report = scratch.json(&["inspect", "out", "--sample", "99"]);
    assert_eq!(
        (&report["state"], &report["totals"]["rows"]),
        (&"unfinished".into(), &4.into())
    );
    assert_eq!(report["random_rows"].as_array().unwrap().len(), 4);
}
