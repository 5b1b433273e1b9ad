//! Files and columns that are not what they seem, and ordinary ones that resemble them.

use std::sync::Arc;

use arrow_array::{NullArray, RecordBatch};

use crate::inputs::kept;
use crate::reading::{assert_texts, run};
use crate::support::{Scratch, arrow_stream, assert_mentions, shown, strings, word_lists};

#[test]
fn another_format_that_is_saved_as_txt_is_refused() {
    for (text, flags) in [
        ("text\tlabel\ngreat\tyes\n", "--input-format tsv"),
        (
            ",review,stars\n0,\"good, cheap\",5\n1,bad,1\n",
            "--input-format csv",
        ),
        (
            "Survey\n\nid; text\n1; good\n2; bad\n",
            "--input-format csv",
        ),
        (
            "A fine film.\t1\nToo long, by far.\t0\n",
            "--input-format tsv and --no-header",
        ),
        (
            "sport\tgood day\nmoney\tbad day\nsport\tfine day\nmoney\tsad day\n",
            "--input-format tsv and --no-header",
        ),
        (
            "i won;joy\ni lost;anger\nwe won;joy\nwe lost;anger\n",
            "--input-format csv and --no-header",
        ),
        (
            "{\"text\": \"a\", \"n\": NaN}\n\n{\"text\": \"b\"}\n",
            "--input-format json",
        ),
        ("[\n {\"text\": \"a\"}\n]\n", "--input-format json"),
        (
            "-DOCSTART- O\n\nRain O\nin O\nOslo B-LOC\n",
            "--input-format conll",
        ),
        (
            "a DT\nfox NN\nran VB\n\nthe DT\njay NN\nflew VB\n",
            "--input-format conll",
        ),
    ] {
        assert_mentions(
            kept("a.txt", text, &[]).unwrap_err(),
            &["a.txt", flags, "--input-format text"],
        );
        let lines = Vec::from_iter(text.lines().filter(|line| !line.is_empty()));
        assert_eq!(
            kept("a.txt", text, &[("input_format", "text")]).unwrap(),
            lines
        );
    }
}

#[test]
fn prose_is_plain_text() {
    for text in [
        "Well, a fox\nYes, a jay\nWell, an owl\nYes, a hen\n",
        "\tIt rained.\n\tIt stopped.\n\tIt rained again.\n",
        "He said:\tgo home.\nShe said:\tno.\n",
        "{sighs} Not again\n{laughs}\n",
        "{\"a\": 1}\nis an object, and\nthis is not\n",
        "[1] A note\n[2] Another\n",
        "I ran\nI hid\nI slept\n",
        "It cost 1,200 pounds\nSome 3,000 came\n",
    ] {
        for end in ["\n", "\r\n", "\r", "\r\r\n"] {
            assert_eq!(
                kept("a.txt", text.replace('\n', end), &[]).unwrap(),
                Vec::from_iter(text.lines())
            );
        }
    }
}

#[test]
fn both_lf_and_a_lone_cr_need_a_word_from_the_caller() {
    let skip = [("on_bad_row", "skip")];
    for (name, text, row) in [
        ("a.txt", "one\ntwo\rstill two\n".into(), "row 2"),
        ("a.txt", "one\rtwo\r\nthree\r".into(), "row 2"),
        ("a.csv", "text\none\rstill one\n".into(), "row 1"),
        (
            "a.txt",
            format!("{:999}x\r\n", "").repeat(2500) + "a\rb\n",
            "row 2501",
        ),
        (
            "a.txt",
            format!("{:999}x\r", "").repeat(2500) + "a\nb\r",
            "row 2501",
        ),
    ] {
        assert_mentions(kept(name, &text, &skip).unwrap_err(), &[row, "--line-ends"]);
        assert!(kept(name, &text, &[("line_ends", "any")]).unwrap().len() > 1);
    }
    assert_eq!(kept("a.txt", "one\r\ntwo\r", &[]).unwrap(), ["one", "two"]);
}

#[test]
fn a_run_that_stores_any_line_ends_goes_on_under_the_default() {
    let scratch = Scratch::new();
    scratch.write("a.txt", "one\ntwo\n");
    run(&scratch, "a.txt", &[("line_ends", "any")]).unwrap();
    assert_eq!(scratch.job("a.txt").run().unwrap().reused_shards, 1);
}

#[test]
fn a_list_of_passages_is_not_the_words_of_one_text() {
    let scratch = Scratch::new();
    let passages: &[&str] = &["Owls fly.", "Fish swim."];
    scratch.parquet("first.parquet", &[("text", word_lists(&[passages]))], 1);
    scratch.parquet(
        "late.parquet",
        &[("text", word_lists(&[&["a", " "], passages]))],
        1,
    );
    scratch.parquet(
        "chinese.parquet",
        &[("text", word_lists(&[&["猫头鹰会飞。"]]))],
        1,
    );
    for (name, row) in [
        ("first.parquet", "row 1"),
        ("late.parquet", "row 2"),
        ("chinese.parquet", "row 1"),
    ] {
        assert_mentions(
            scratch.refusal(&format!("{name} --on-bad-row skip")),
            &[name, row, "--lists words"],
        );
    }
    let (code, _, message) = scratch.run(&["train", "late.parquet", "-o", "vocabulary"]);
    assert_ne!(code, 0);
    assert_mentions(message, &["--lists words"]);
    run(&scratch, "first.parquet", &[("lists", "words")]).unwrap();
    assert_texts(&scratch, &["Owls fly. Fish swim."]);
}

#[test]
fn tags_show_that_a_list_is_words() {
    let scratch = Scratch::new();
    scratch.write(
        "a.jsonl",
        r#"{"text": ["in", "New York"], "tags": ["O", "B-LOC"], "topic": "trips"}"#,
    );
    let rows = scratch.encoded("a.jsonl --label-column tags --padding none");
    assert_eq!(shown(&rows["labels"]), ["[-100, 1, 0, -100, -100]"]);
    assert_mentions(
        scratch.refusal("a.jsonl --label-column topic"),
        &["--lists words"],
    );
}

#[test]
fn an_object_of_columns_is_refused() {
    let scratch = Scratch::new();
    scratch.write("a.json", r#"{"text": ["great", "awful"], "label": [1, 0]}"#);
    scratch.write(
        "b.jsonl",
        r#"{"text": ["very good", "very bad"], "label": [1, 0]}"#,
    );
    for name in ["a.json", "b.jsonl"] {
        let refusal = scratch.refusal(&format!("{name} --label-column label"));
        assert_mentions(refusal, &["one JSON object", "--lists words"]);
    }
    run(&scratch, "a.json", &[("lists", "words")]).unwrap();
    assert_texts(&scratch, &["great awful"]);
}

#[test]
fn a_text_column_of_nulls_alone_is_refused() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "text,body\n,a\n,b\n");
    scratch.write("a.jsonl", "{\"text\": null}\n{\"text\": null}\n");
    scratch.parquet(
        "untyped.parquet",
        &[("text", Arc::new(NullArray::new(2)))],
        1,
    );
    scratch.parquet("typed.parquet", &[("text", strings([None, None]))], 1);
    let nulls = RecordBatch::try_from_iter([("text", strings([None, None]))]).unwrap();
    scratch.write("a.arrows", arrow_stream(&nulls));
    for name in [
        "a.csv",
        "a.jsonl",
        "untyped.parquet",
        "typed.parquet",
        "a.arrows",
    ] {
        assert_mentions(scratch.refusal(name), &["null in all 2 row(s)", "--column"]);
        // Only in an Arrow file do the nulls show no sooner than they are read.
        assert!(name == "a.arrows" || scratch.shard_paths("out").is_empty());
        assert_mentions(
            scratch.run(&["train", name, "-o", "vocabulary"]).2,
            &["null in all 2 row(s)"],
        );
    }
    let late = format!(",{}\n", "x".repeat(999)).repeat(2500);
    scratch.write("late.csv", format!("text,body\n{late}a,b\n"));
    assert_eq!(
        run(&scratch, "late.csv", &[]).unwrap().totals.null_rows,
        2500
    );
}

#[test]
fn a_notice_is_data_among_plain_text_and_a_note_beside_another_format() {
    let scratch = Scratch::new();
    for name in [
        "authors.txt",
        "notice.txt",
        "README.txt",
        "license.txt",
        "NOTICE-1.txt",
    ] {
        scratch.write(&format!("in/{name}"), &name[..1]);
    }
    run(&scratch, "in", &[]).unwrap();
    assert_texts(&scratch, &["a", "n"]);

    let scratch = Scratch::new();
    scratch.write("in/notice.txt", "terms");
    scratch.write("in/data/rows.csv", "text\nfox\n");
    assert_eq!(run(&scratch, "in", &[]).unwrap().left_out_files.len(), 1);
    assert_texts(&scratch, &["fox"]);
}

#[test]
fn plain_text_beside_another_format_is_read_only_when_asked_for() {
    let scratch = Scratch::new();
    scratch.write("in/a.csv", "text\nfox\n");
    scratch.write("in/requirements.txt", "text\nnumpy\n");
    assert_mentions(
        scratch.refusal("in"),
        &["requirements.txt", "a.csv", "glob"],
    );
    assert_eq!(scratch.encoded("in --input-format csv").num_rows(), 2);
    assert_eq!(scratch.encoded("in/*.csv in/*.txt").num_rows(), 3);
    // The run's plan now vouches for the file.
    assert_eq!(scratch.json(&["encode", "in", "-o", "out"])["rows"], 3);
}

#[test]
fn a_file_that_spark_has_named_is_read_with_its_escape() {
    let backslashes = "text\n\"a, b\\\\\"\n";
    for name in [
        "part-00000-0b1c-4d2e-c000.csv",
        "part-00012-0b1c-4d2e.c000.csv",
    ] {
        assert_eq!(kept(name, backslashes, &[]).unwrap(), [r"a, b\"]);
        assert_eq!(
            kept(name, backslashes, &[("escape", "\"")]).unwrap(),
            [r"a, b\\"]
        );
        let doubled = "text\n\"a \"\"b\"\" \\\\\"\n";
        assert_eq!(kept(name, doubled, &[]).unwrap(), [r#"a "b" \\"#]);
    }
    assert_eq!(
        kept("part-00000.csv", backslashes, &[]).unwrap(),
        [r"a, b\\"]
    );
}
