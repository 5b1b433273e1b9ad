//! An append knows its run's inputs by their content, wherever they lie.

use wordpiece_arrow::runner::Summary;

use crate::changes::labelled;
use crate::support::{Scratch, assert_mentions, shown};

fn append(scratch: &Scratch, input: &str, kept: &str) -> Summary {
    scratch.job(input).keep([kept]).append(true).run().unwrap()
}

fn rename(scratch: &Scratch, from: &str, to: &str) {
    std::fs::rename(scratch.path(from), scratch.path(to)).unwrap();
}

#[test]
fn a_moved_or_renamed_input_is_not_added_again() {
    let scratch = Scratch::new();
    let texts = || shown(&scratch.read("out")["text"]);
    scratch.write("week/a.txt", "one\n");
    append(&scratch, "week", "text");
    rename(&scratch, "week", "mount");
    scratch.write("mount/b.txt", "two\n");
    assert_mentions(
        &append(&scratch, "mount", "text").moved_files[0],
        &["mount/a.txt"],
    );
    assert_eq!(texts(), ["one", "two"]);

    // As logs are rotated: a new file takes the name of an old one.
    rename(&scratch, "mount/b.txt", "mount/b.1.txt");
    scratch.write("mount/b.txt", "six\n");
    for moved in [1, 0] {
        assert_eq!(append(&scratch, "mount", "text").moved_files.len(), moved);
        assert_eq!(texts(), ["one", "two", "six"]);
    }

    // The run has learnt the new paths, so it can be mended from them.
    scratch.lose_shards("out", 0..);
    append(&scratch, "mount/b.txt", "text");
    assert_eq!(texts(), ["one", "two", "six"]);
}

#[test]
fn a_file_that_only_looks_like_an_old_one_is_added() {
    let scratch = Scratch::new();
    scratch.write("in/m.parquet", labelled("m.parquet", 0));
    append(&scratch, "in", "label");
    rename(&scratch, "in/m.parquet", "in/z.parquet");
    scratch.write("in/a.parquet", labelled("a.parquet", 1));
    let summary = append(&scratch, "in", "label");
    assert_mentions(&summary.moved_files[0], &["z.parquet"]);
    let labels = shown(&scratch.read("out")["label"]);
    assert_eq!((labels.len(), &*labels[0], &*labels[60]), (120, "0", "1"));
}

#[test]
fn a_copy_beside_its_original_or_in_another_partition_is_added() {
    let scratch = Scratch::new();
    scratch.write("in/lang=en/a.txt", "ok\n");
    append(&scratch, "in", "lang");
    scratch.write("in/lang=en/b.txt", "ok\n");
    append(&scratch, "in", "lang");
    scratch.write("next/lang=de/a.txt", "ok\n");
    append(&scratch, "next", "lang");
    assert_eq!(shown(&scratch.read("out")["lang"]), ["en", "en", "de"]);
}

#[test]
fn a_change_is_refused_after_a_copy_has_been_seen_or_the_folder_has_moved() {
    let scratch = Scratch::new();
    let refusal = |input| {
        scratch
            .job(input)
            .keep(["text"])
            .append(true)
            .run()
            .unwrap_err()
    };
    scratch.write("in/a.txt", "one\n");
    scratch.write("in/deep/b.txt", "two\n");
    append(&scratch, "in", "text");
    scratch.write("backup/a.txt", "one\n");
    assert_eq!(append(&scratch, "backup", "text").totals.rows, 2);
    assert_eq!(append(&scratch, "in", "text").totals.rows, 2);
    append(&scratch, "backup", "text");
    scratch.write("in/a.txt", "one\nmore\n");
    assert_mentions(refusal("in"), &["in/a.txt has changed"]);

    scratch.write("in/a.txt", "one\n");
    append(&scratch, "in", "text");
    rename(&scratch, "in", "mount");
    scratch.write("mount/deep/b.txt", "two\nmore\n");
    assert_mentions(
        refusal("mount"),
        &["in/deep/b.txt has moved", "has changed"],
    );
}
