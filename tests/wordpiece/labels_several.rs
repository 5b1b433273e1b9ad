//! Several labels of one text.

use wordpiece_arrow::loader::{Loader, LoaderOptions};

use crate::label_values::{JOB, append, labels, table, with_labels};
use crate::labels::names;
use crate::loader::epoch;
use crate::support::{Scratch, assert_mentions, ids_of, rows_of, shown};

const HOT: [&str; 3] = ["[1.0, 1.0]", "[0.0, 1.0]", "[1.0, 0.0]"];

fn json_lines(labels: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    let line = |label: &&str| format!("{{\"text\": \"a b\", \"label\": {label}}}\n");
    scratch.write("in.jsonl", String::from_iter(labels.iter().map(line)));
    scratch
}

#[test]
fn joined_labels_are_refused_until_the_separator_is_given() {
    let cases = [
        (["tea, Milk", "tea", "milk"], ","),
        (["tea|milk|tea", "tea", "milk"], "|"),
        (["tea/milk", "tea", "milk"], "/"),
        (["{tea,milk}", "{tea}", "{milk}"], ","),
        (["0;1", "1", "0"], ";"),
        (["0,1", "1", "0"], ","),
    ];
    for (cells, separator) in cases {
        let scratch = with_labels(&cells);
        assert_mentions(scratch.refusal(JOB), &[cells[0], "--label-separator"]);
        assert_eq!(
            labels(&scratch, &format!("--label-separator {separator}")),
            HOT
        );
    }
    let scratch = with_labels(&["tea,milk", "tea"]);
    let stated = format!("{JOB} --label-names tea,milk");
    assert_mentions(scratch.refusal(&stated), &["--label-separator"]);
    assert_eq!(labels(&scratch, "--types label=text"), ["1", "0"]);
}

#[test]
fn joined_integers_are_ids() {
    let scratch = with_labels(&["2,0", "2"]);
    let expected = ["[1.0, 0.0, 1.0]", "[0.0, 0.0, 1.0]"];
    assert_eq!(labels(&scratch, "--label-separator ,"), expected);
    assert_eq!(names(&scratch).unwrap(), ["0", "1", "2"]);
    assert_eq!(
        labels(&scratch, "--label-separator , --label-names c,b,a"),
        expected
    );
    scratch.write("in.csv", table(',', &["2,0", "-1"]));
    assert_mentions(
        scratch.refusal(&format!("{JOB} --label-separator ,")),
        &["row 2", "-1"],
    );
}

#[test]
fn an_empty_cell_has_no_class_and_a_null_is_missing() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "text,label\na,tea\nb,\nc,\"\"\n");
    assert_eq!(
        labels(&scratch, "--label-separator ,"),
        ["[1.0]", "[0.0]", "[0.0]"]
    );
    assert_mentions(
        json_lines(&["\"tea\"", "\"\"", "null"])
            .refusal("in.jsonl --label-column label --label-separator ,"),
        &["row 3", "missing"],
    );
}

#[test]
fn lists_that_python_wrote_are_lists() {
    let cases = [
        ["['tea', \"o'lait, hot\"]", "['tea']", "['o\\'lait, hot']"],
        ["['tea' 'milk']", "['tea']", "['milk']"],
        ["('tea', 'milk')", "('tea',)", "{'milk'}"],
        ["[0, 1]", "[1]", "[0]"],
    ];
    for cells in cases {
        let scratch = with_labels(&cells);
        assert_eq!(labels(&scratch, ""), HOT);
        scratch.write("next.csv", table(',', &[cells[1], "[]"]));
        assert_eq!(
            append(&scratch, "next.csv", &[])[3..],
            [HOT[1], "[0.0, 0.0]"]
        );
    }
    for cells in [
        ["['tea', 'milk']", "tea", "milk"],
        ["[tea, milk]", "[tea]", "[milk]"],
    ] {
        let scratch = with_labels(&cells);
        assert_mentions(scratch.refusal(JOB), &["--label-separator"]);
        assert_eq!(labels(&scratch, "--label-separator ,"), HOT);
    }
}

#[test]
fn lists_that_are_no_sets_of_classes_are_refused() {
    let job = "in.jsonl --label-column label";
    let tags = json_lines(&["[\"O\", \"O\"]", "[\"B\", \"O\"]"]);
    assert_mentions(
        tags.refusal(&format!("{job} --on-bad-row skip")),
        &["already split"],
    );
    let hot = json_lines(&["[0, 1]", "[1, 0]"]);
    assert_mentions(hot.refusal(job), &["--keep"]);
    assert_mentions(
        hot.refusal(&format!("{job} --label-names a,b")),
        &["--keep"],
    );
}

#[test]
fn a_list_of_names_reaches_the_loader_and_inspect_as_a_float_for_each_class() {
    let scratch = json_lines(&["[\"tea\", \"milk\"]", "[\"tea\"]", "[\"milk\"]"]);
    let rows = scratch.encoded("in.jsonl --label-column label --context-size 16");
    assert_eq!(shown(&rows["labels"]), HOT);
    for source in ["out", "out/*.parquet"] {
        let loader = Loader::open(&scratch.path(source), LoaderOptions::new(3)).unwrap();
        let batch = &epoch(&loader, 0)[0];
        assert_eq!(shown(&batch.other_columns()["labels"]), HOT);
        assert_eq!((batch.length_of("labels"), batch.labels()), (Some(2), None));
    }
    assert_mentions(
        scratch.stdout(&["inspect", "out", "--sample", "3"]),
        &["milk, tea"],
    );
}

#[test]
fn items_that_numpy_wrote_and_an_empty_set_are_read() {
    for cells in [
        ["[np.int64(0), np.int64(1)]", "[np.int64(1)]", "set()"],
        ["{np.str_('a'), np.str_('b')}", "{np.str_('b')}", "set()"],
    ] {
        assert_eq!(
            labels(&with_labels(&cells), ""),
            [HOT[0], HOT[1], "[0.0, 0.0]"]
        );
    }
}

#[test]
fn a_ragged_row_does_not_hide_that_cells_are_multi_hot_already() {
    let scratch = with_labels(&["0,1,0", "1,0,0", "0,1"]);
    assert_mentions(
        scratch.refusal(&format!("{JOB} --label-separator ,")),
        &["--keep"],
    );
}

#[test]
fn words_that_pandas_wrote_as_a_list_are_not_encoded_with_their_brackets() {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "text,label\n\"['in', 'Oslo']\",\"['O', 'LOC']\"\n['rain'],['O']\n",
    );
    for flags in ["", "--label-column label", "--lists words"] {
        assert_mentions(
            scratch.refusal(&format!("in.csv {flags}")),
            &["in.csv", "--lists text"],
        );
    }
    let rows = scratch.encoded("in.csv --lists text --padding none");
    assert_eq!(rows_of(&rows["input_ids"])[1], ids_of("['rain']"));
}
