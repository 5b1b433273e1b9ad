//! Dividing one input into splits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use arrow_array::{RecordBatch, RecordBatchIterator};
use wordpiece_arrow::runner::{EncodeJob, RowStream};

use crate::support::{Scratch, assert_mentions, outcome, shown, strings};

const SPLITS: [&str; 3] = ["train", "validation", "test"];
const FLAGS: &str =
    "--hold-out validation=0.2,test=0.1 --keep id,text,group --context-size 8 --label-column label";

/// Each text occurs twice among 1,000 rows.
fn table(ids: std::ops::Range<usize>) -> String {
    let row = |id: usize| {
        format!(
            "{id},text number {},{},{}\n",
            id % 500,
            id % 50,
            ["a", "b"][id % 2]
        )
    };
    String::from_iter(std::iter::once("id,text,group,label\n".into()).chain(ids.map(row)))
}

fn encode(scratch: &Scratch, flags: &str) -> (i32, String, String) {
    scratch.run(&Vec::from_iter(
        ["encode"].into_iter().chain(flags.split_whitespace()),
    ))
}

#[track_caller]
fn succeed(scratch: &Scratch, flags: &str) -> String {
    let (code, _, stderr) = encode(scratch, flags);
    assert_eq!(code, 0, "{stderr}");
    stderr
}

/// The split of each value of a column. No value may be in two.
#[track_caller]
fn splits_by(scratch: &Scratch, folder: &str, column: &str) -> BTreeMap<String, &'static str> {
    let mut found = BTreeMap::new();
    for split in SPLITS {
        for value in shown(&scratch.read(&format!("{folder}/{split}"))[column]) {
            assert_eq!(*found.entry(value).or_insert(split), split);
        }
    }
    found
}

#[test]
fn each_row_goes_to_one_split_and_copies_stay_together() {
    let scratch = Scratch::new();
    scratch.write("in.csv", table(0..1000) + "\nbad,row\n");
    let summary = succeed(
        &scratch,
        &format!("in.csv -o out {FLAGS} --on-bad-row skip"),
    );
    assert_mentions(summary, &["input files   1\n", "1,001, 0 null, 1 bad"]);
    assert_eq!(splits_by(&scratch, "out", "id").len(), 1000);
    assert_eq!(splits_by(&scratch, "out", "text").len(), 500);
    // The hash is part of the stored format.
    let rows = SPLITS.map(|split| scratch.read(&format!("out/{split}")).num_rows());
    assert_eq!(rows, [700, 214, 86]);
    scratch.stdout(&["verify", "out"]);

    succeed(
        &scratch,
        &format!("in.csv -o grouped {FLAGS} --on-bad-row skip --hold-out-by group"),
    );
    assert_eq!(splits_by(&scratch, "grouped", "group").len(), 50);
    scratch.write("gaps.csv", table(0..1000).replace(",a\n", ".0,a\n"));
    succeed(
        &scratch,
        &format!("gaps.csv -o gaps {FLAGS} --hold-out-by group"),
    );
    assert_eq!(
        splits_by(&scratch, "gaps", "id"),
        splits_by(&scratch, "grouped", "id")
    );
    succeed(
        &scratch,
        &format!("in.csv -o seeded {FLAGS} --on-bad-row skip --hold-out-seed 1"),
    );
    assert_ne!(
        splits_by(&scratch, "seeded", "id"),
        splits_by(&scratch, "out", "id")
    );
}

#[test]
fn an_append_a_resumption_a_pipe_and_a_stream_divide_alike() {
    let scratch = Scratch::new();
    scratch.write("all.csv", table(0..1000));
    succeed(
        &scratch,
        &format!("all.csv -o whole {FLAGS} --shard-size 400"),
    );
    let expected = splits_by(&scratch, "whole", "id");

    let bytes = scratch.shard_bytes("whole/validation");
    scratch.cut_short("whole/validation");
    succeed(
        &scratch,
        &format!("all.csv -o whole {FLAGS} --shard-size 400"),
    );
    assert_eq!(scratch.shard_bytes("whole/validation"), bytes);

    for (name, ids) in [("in/a.csv", 0..400), ("in/b.csv", 400..1000)] {
        scratch.write(name, table(ids));
        succeed(&scratch, &format!("in -o appended {FLAGS} --append"));
    }
    assert_eq!(splits_by(&scratch, "appended", "id"), expected);
    let (_, _, refusal) = encode(
        &scratch,
        &format!("in -o appended {FLAGS} --append --hold-out-seed 2"),
    );
    assert_mentions(refusal, &["hold_out_seed"]);

    let flags = format!("encode - --input-format csv -o piped {FLAGS} --label-names a,b");
    let mut command = scratch.command(&Vec::from_iter(flags.split(' ')));
    let (code, _, stderr) = outcome(
        command
            .stdin(File::open(scratch.path("all.csv")).unwrap())
            .output()
            .unwrap(),
    );
    assert_eq!(code, 0, "{stderr}");
    assert_eq!(splits_by(&scratch, "piped", "id"), expected);

    let texts = Vec::from_iter((0..500).map(|number| format!("text number {number}")));
    let batch =
        RecordBatch::try_from_iter([("text", strings(texts.iter().map(String::as_str)))]).unwrap();
    let rows = RowStream::from_reader(RecordBatchIterator::new(
        [Ok(batch.clone())],
        batch.schema(),
    ));
    let job = EncodeJob::from_stream(rows, scratch.path("streamed")).keep(["text"]);
    job.hold_out("test=0.1, dev=0.20").run().unwrap();
    assert_eq!(
        splits_by(&scratch, "streamed", "text"),
        splits_by(&scratch, "whole", "text")
    );
}

#[test]
fn rows_are_held_out_of_train_where_the_inputs_have_splits() {
    let scratch = Scratch::new();
    scratch.write("in/train.csv", table(0..400));
    scratch.write("in/test.csv", table(400..500));
    succeed(
        &scratch,
        "in -o out --hold-out validation=0.2 --keep id --label-column label",
    );
    let splits = splits_by(&scratch, "out", "id");
    let tested = BTreeSet::from_iter(
        splits
            .iter()
            .filter(|(_, split)| **split == "test")
            .map(|(id, _)| id.clone()),
    );
    assert_eq!(tested, (400..500).map(|id| id.to_string()).collect());
    assert_eq!(splits.len(), 500);

    let pooled =
        "in -o out --hold-out validation=0.2 --keep id --label-column label --append --splits none";
    assert_mentions(
        encode(&scratch, pooled).2,
        &["test.csv has been read for the split test"],
    );

    succeed(&scratch, "in/test.csv -o more --like out");
    assert_eq!(scratch.read("more").num_rows(), 100);
    assert_mentions(
        encode(&scratch, "in -o other --hold-out test=0.2").2,
        &["test already"],
    );
}

#[test]
fn a_hold_out_that_makes_no_sense_is_refused() {
    let scratch = Scratch::new();
    scratch.write("in.csv", table(0..10));
    for shares in [
        "0.1",
        "train=0.1",
        "test=10",
        "test=0",
        "test=NaN",
        "test=0.5,dev=0.5",
        "test=0.1,test=0.2",
    ] {
        assert_mentions(
            scratch.refusal(&format!("in.csv --hold-out {shares}")),
            &["validation=0.1,test=0.1"],
        );
    }
    assert_mentions(
        scratch.refusal("in.csv --hold-out-by group"),
        &["--hold-out too"],
    );
    assert_mentions(
        scratch.refusal("in.csv --hold-out test=0.1 --hold-out-by lost"),
        &["no column"],
    );
}
