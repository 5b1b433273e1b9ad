//! Labels as data sets have them.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};
use arrow_schema::DataType;
use serde_json::json;
use wordpiece_arrow::loader::{Loader, LoaderOptions};
use wordpiece_arrow::shards::Run;

use crate::kernels::integer_lists;
use crate::loader::epoch;
use crate::support::{Scratch, arrow_stream, assert_mentions, shown, strings};

pub fn names(scratch: &Scratch) -> Option<Vec<String>> {
    Run::open(&scratch.path("out"))
        .unwrap()
        .label_names()
        .map(<[String]>::to_vec)
}

#[test]
fn a_whole_text_takes_an_integer_a_score_or_a_name() {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "text,class,score,name\na,7,1,tea\nb,-1,0.5,coffee\nc,0,4,tea\n",
    );
    let cases = [
        ("class", DataType::Int64, ["7", "-1", "0"], json!(null)),
        (
            "score",
            DataType::Float32,
            ["1.0", "0.5", "4.0"],
            json!(null),
        ),
        (
            "name",
            DataType::Int64,
            ["1", "0", "1"],
            json!(["coffee", "tea"]),
        ),
        (
            "name --label-names tea,milk,coffee",
            DataType::Int64,
            ["0", "2", "0"],
            json!(["tea", "milk", "coffee"]),
        ),
    ];
    for (flags, data_type, labels, expected_names) in cases {
        let rows = scratch.encoded(&format!("in.csv --label-column {flags}"));
        assert_eq!(*rows["labels"].data_type(), data_type);
        assert_eq!(shown(&rows["labels"]), labels);
        let loader = Loader::open(&scratch.path("out"), LoaderOptions::new(3)).unwrap();
        assert_eq!(json!(loader.label_names()), expected_names);
        assert_eq!(
            shown(&epoch(&loader, 0)[0].other_columns()["labels"]),
            labels
        );
    }
}

#[test]
fn numbers_among_names_are_names_and_a_gap_among_numbers_is_refused() {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "text,stars,score,class\na,1,1.5,0\nb,3,unsure,NA\n",
    );
    let rows = scratch.encoded("in.csv --label-column stars --label-names 1,2,3,other");
    assert_eq!(shown(&rows["labels"]), ["0", "2"]);
    assert_mentions(
        scratch.refusal("in.csv --label-column score"),
        &["unsure", "--types"],
    );
    assert_mentions(
        scratch.refusal("in.csv --label-column class"),
        &["NA", "--types"],
    );
    let rows = scratch.encoded("in.csv --label-column score --types score=float --on-bad-row skip");
    assert_eq!(shown(&rows["labels"]), ["1.5"]);
    scratch.encoded("in.csv --label-column class --types class=text");
    assert_eq!(names(&scratch).unwrap(), ["0", "NA"]);
}

#[test]
fn a_name_far_into_the_input_is_known_from_the_start() {
    let scratch = Scratch::new();
    let filler = format!(
        "{{\"text\": \"a\", \"kind\": \"late\", \"note\": \"{}\"}}\n",
        "x".repeat(2000)
    );
    scratch.write(
        "in.jsonl",
        filler.repeat(1000) + "{\"text\": \"b\", \"kind\": \"early\"}\n",
    );
    let rows = scratch.encoded("in.jsonl --label-column kind --padding none --shard-size 500kB");
    assert_eq!(names(&scratch).unwrap(), ["early", "late"]);
    assert_eq!(shown(&rows["labels"])[999..], ["1", "0"]);
}

#[test]
fn an_unlisted_name_is_a_bad_row_in_a_run_and_in_its_append() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "text,kind\na,tea\nb,cocoa\nc,tea\n");
    let flags = "in.csv --label-column kind --label-names milk,tea";
    assert_mentions(scratch.refusal(flags), &["in.csv", "row 2", "cocoa"]);
    assert_eq!(
        shown(&scratch.encoded(&format!("{flags} --on-bad-row skip"))["labels"]),
        ["1", "1"]
    );

    scratch.encoded("in.csv --label-column kind");
    scratch.write("next.csv", "text,kind\nd,tea\n");
    let rows = scratch.encoded("next.csv --label-column kind --append");
    assert_eq!(shown(&rows["labels"]), ["1", "0", "1", "1"]);
    scratch.write("last.csv", "text,kind\ne,milk\n");
    assert_mentions(
        scratch.refusal("last.csv --label-column kind --append"),
        &["last.csv", "milk"],
    );
}

#[test]
fn class_label_metadata_gives_the_order_unless_names_are_stated() {
    let scratch = Scratch::new();
    let columns = [
        ("text", strings(["a", "b", "c"])),
        ("label", Arc::new(Int64Array::from(vec![0, 1, -1])) as _),
    ];
    let mut batch = RecordBatch::try_from_iter(columns).unwrap();
    let features =
        json!({"info": {"features": {"label": {"_type": "ClassLabel", "names": ["pos", "neg"]}}}});
    batch
        .schema_metadata_mut()
        .insert("huggingface".into(), features.to_string());
    scratch.write("in.arrows", arrow_stream(&batch));
    assert_eq!(
        shown(&scratch.encoded("in.arrows --label-column label")["labels"]),
        ["0", "1", "-1"]
    );
    assert_eq!(names(&scratch).unwrap(), ["pos", "neg"]);
    let reordered = scratch.encoded("in.arrows --label-column label --label-names neg,pos");
    assert_eq!(shown(&reordered["labels"]), ["1", "0", "-1"]);
}

#[test]
fn conll_gives_the_same_tags_however_it_was_saved() {
    let clean =
        "-DOCSTART- -X- O\n\nRain NN O\nin IN O\nUllapool NNP B-LOC\n\n# SYM O\n1 CD B-NUM\n";
    let scratch = Scratch::new();
    let saved = [
        clean.to_owned(),
        clean.replace('\n', "\r\n"),
        clean.replace(' ', "\t"),
        clean.replace(' ', "   ").replace("\n\n", "\n \n\n"),
        format!("\u{feff}{}", clean.trim_end()),
        clean.replace("Rain", "# sent_id = 1\nRain"),
        clean.replace("Rain", "# a remark\n# sent_id = 1\nRain"),
    ];
    for text in saved {
        scratch.write("in.conll", &text);
        let rows = scratch.encoded("in.conll --label-column tags --padding none");
        assert_eq!(
            shown(&rows["labels"]),
            ["[-100, 2, 2, 0, -100, -100, -100]", "[-100, 2, 1, -100]"],
            "{text:?}"
        );
        assert_eq!(names(&scratch).unwrap(), ["B-LOC", "B-NUM", "O"]);
    }
    assert_mentions(
        scratch.stdout(&["inspect", "out", "--sample", "2"]),
        &["ul/B-LOC ##la"],
    );
    scratch.write("in.conll", "a O\n\nb O\nc\n");
    assert_mentions(
        scratch.refusal("in.conll --label-column tags"),
        &["in.conll", "line 4", "1 field"],
    );
    for start in ["", "1\tYes\tO\n\n"] {
        scratch.write("in.conll", format!("{start}1\tRain\tO\n2\tfell\tO\n"));
        assert_mentions(
            scratch.refusal("in.conll --label-column tags"),
            &["CoNLL-U"],
        );
    }
}

#[test]
fn conll_tells_comments_from_hashtags() {
    let scratch = Scratch::new();
    let text = "# A small corpus\n\n#rain O\n#wind O\n\n# newdoc\nUllapool B-LOC\n#end document\n";
    scratch.write("in.conll", text);
    let rows = scratch.encoded("in.conll --label-column tags --keep tokens");
    assert_eq!(shown(&rows["tokens"]), ["[#rain, #wind]", "[Ullapool]"]);
    assert_eq!(names(&scratch).unwrap(), ["B-LOC", "O"]);
    scratch.write("in.conll", "#rain O\n");
    assert_eq!(
        shown(&scratch.encoded("in.conll --keep tokens")["tokens"]),
        ["[#rain]"]
    );
    scratch.write("in.conll", "a O\n\n#rain O\n#wind\nfell O\n");
    assert_mentions(scratch.refusal("in.conll"), &["line 4", "1 field"]);
}

#[test]
fn a_boolean_is_looked_up_among_names_that_are_booleans() {
    let scratch = Scratch::new();
    scratch.write(
        "in.jsonl",
        "{\"text\": \"a\", \"spam\": true}\n{\"text\": \"b\", \"spam\": false}\n",
    );
    let command = |names| format!("in.jsonl --label-column spam --label-names {names}");
    for (names, ids) in [("True,False", ["0", "1"]), ("ham,spam", ["1", "0"])] {
        assert_eq!(shown(&scratch.encoded(&command(names))["labels"]), ids);
    }
    assert_mentions(
        scratch.refusal(&command("true,other")),
        &["row 2", "\"false\""],
    );
}

#[test]
fn only_lists_of_one_length_have_a_length_in_a_batch() {
    let scratch = Scratch::new();
    let columns = [
        ("text", strings(["a", "b", "c"])),
        ("hot", integer_lists(&[&[1, 0], &[0, 1], &[1, 1]])),
        ("ragged", integer_lists(&[&[1], &[2], &[3, 4]])),
    ];
    scratch.parquet("in", &columns, 3);
    scratch.job("in").keep(["hot", "ragged"]).run().unwrap();
    let batches = epoch(
        &Loader::open(&scratch.path("out"), LoaderOptions::new(2)).unwrap(),
        0,
    );
    assert_eq!(
        ["hot", "ragged"].map(|name| batches[0].length_of(name)),
        [Some(2), None]
    );
}

#[test]
fn runs_that_number_their_labels_differently_are_not_loaded_together() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "text,kind\na,tea\n");
    for (folder, names) in [("runs/a", "tea,milk"), ("runs/b", "milk,tea")] {
        scratch.stdout(&[
            "encode",
            "in.csv",
            "-o",
            folder,
            "--label-column",
            "kind",
            "--label-names",
            names,
        ]);
    }
    assert_mentions(
        Loader::open(&scratch.path("runs"), LoaderOptions::new(1)).unwrap_err(),
        &["same label names"],
    );
    scratch.write("numbers.csv", "text,kind\na,2\n");
    scratch.encoded("numbers.csv --label-column kind");
    let runs = ["runs/a", "out"].map(|run| scratch.path(run));
    assert_mentions(
        Loader::join(runs, LoaderOptions::new(1)).unwrap_err(),
        &["no names here"],
    );
}
