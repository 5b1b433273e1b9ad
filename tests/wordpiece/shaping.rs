//! Choosing the columns of the input, their types, and its rows.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StructArray};

use crate::reading::TWO;
use crate::reading::{assert_texts, run};
use crate::support::{Scratch, arrow_stream, assert_mentions, parquet_bytes, shown, strings};

#[test]
fn a_dotted_path_reaches_a_field_and_an_exact_name_wins() {
    let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
    let (fields, columns, _) = StructArray::try_from(vec![("id", ids), ("text", strings(TWO))])
        .unwrap()
        .into_parts();
    let doc: ArrayRef = Arc::new(StructArray::new(
        fields,
        columns,
        Some(vec![true, false].into()),
    ));
    let columns = [("doc.id", strings(["x", "y"])), ("doc", doc)];
    let json = r#"{"doc.id": "x", "doc": {"id": 1, "text": "red fox"}}"#.to_owned()
        + "\n"
        + r#"{"doc.id": "y", "doc": null}"#;
    let scratch = Scratch::new();
    scratch.write("a.parquet", parquet_bytes(&columns, Default::default()));
    scratch.write(
        "a.arrow",
        arrow_stream(&RecordBatch::try_from_iter(columns).unwrap()),
    );
    scratch.write("a.jsonl", json);
    for name in ["a.parquet", "a.arrow", "a.jsonl"] {
        for keep in ["doc.id", "doc.id,doc"] {
            let summary = run(&scratch, name, &[("column", "doc.text"), ("keep", keep)]).unwrap();
            assert_eq!(summary.totals.null_rows, 1);
            assert_texts(&scratch, &[TWO[0], ""]);
            assert_eq!(shown(&scratch.read("out")["doc.id"]), ["x", "y"]);
        }
        assert_mentions(
            run(&scratch, name, &[("column", "doc.body")]).unwrap_err(),
            &["no column \"doc.body\""],
        );
    }
}

#[test]
fn blank_lines_are_counted_once_across_a_resume_or_are_kept() {
    for (name, header, row) in [
        ("a.txt", "", "a"),
        ("a.csv", "text,id\n", "a,1"),
        ("a.jsonl", "", r#"{"text":"a"}"#),
    ] {
        let scratch = Scratch::new();
        scratch.write(
            name,
            format!("{header}\n{}", format!("{row}\n\n \n").repeat(9)),
        );
        let job = scratch.job(name).shard_size(6);
        let totals = job.run().unwrap().totals;
        assert_eq!((totals.rows, totals.blank_lines), (9, 19), "{name}");
        scratch.cut_short("out");
        assert_eq!(job.run().unwrap().totals, totals, "{name}");
        let totals = run(&scratch, name, &[("keep_blank_lines", "true")])
            .unwrap()
            .totals;
        assert_eq!((totals.rows, totals.blank_lines), (28, 0), "{name}");
    }
}

#[test]
fn stated_types_hold_in_any_format_and_a_misfit_is_a_bad_row() {
    let scratch = Scratch::new();
    scratch.write(
        "in/day=3/a.csv",
        "text,score,id,ok\na,4.75,007,yes\nb,,8,0\nc,high,9,t\n",
    );
    scratch.write(
        "in/day=4.0/b.jsonl",
        r#"{"text": "d", "score": 2, "id": 1.10, "ok": true}"#,
    );
    let typed = [
        ("keep", "score,id,ok,day"),
        ("types", "score=float,id=text,ok=bool,day=int"),
    ];
    assert_mentions(
        run(&scratch, "in", &typed).unwrap_err(),
        &["a.csv", "row 3", "\"score\"", "\"high\""],
    );
    let summary = run(
        &scratch,
        "in",
        &[typed[0], typed[1], ("on_bad_row", "skip")],
    )
    .unwrap();
    assert_eq!(summary.warnings, [""; 0]);
    let columns = Vec::from_iter(
        scratch.read("out").columns()[..4]
            .iter()
            .map(|column| shown(column).join("|")),
    );
    assert_eq!(
        columns,
        ["4.75||2.0", "007|8|1.10", "true|false|true", "3|3|4"]
    );
    assert_mentions(run(&scratch, "in", &typed[1..]).unwrap_err(), &["keep"]);
}

#[test]
fn a_key_past_the_first_megabyte_is_kept_with_a_stated_type() {
    let scratch = Scratch::new();
    let early = format!("{{\"text\":\"a\",\"pad\":\"{}\"}}\n", "x".repeat(100_000));
    scratch.write("a.jsonl", early.repeat(30) + r#"{"text":"b","n":7}"#);
    assert_mentions(
        run(&scratch, "a.jsonl", &[("keep", "n")]).unwrap_err(),
        &["\"n\"", "types"],
    );
    run(&scratch, "a.jsonl", &[("keep", "n"), ("types", "n=int")]).unwrap();
    assert_eq!(shown(&scratch.read("out")["n"])[29..], ["", "7"]);
}

#[test]
fn a_template_joins_columns_of_any_type() {
    let scratch = Scratch::new();
    scratch.write("in/a.csv", "A title\ntitle,n\nRed,007\n,\"\"\n,5\n");
    scratch.parquet(
        "in/b.parquet",
        &[
            ("title", strings([Some("Jay"), None])),
            ("n", Arc::new(Int64Array::from(vec![Some(2), None]))),
        ],
        9,
    );
    let summary = run(&scratch, "in", &[("template", "{title}: {{{n}}}")]).unwrap();
    assert_eq!(summary.totals.null_rows, 1);
    assert_texts(&scratch, &["Red: {007}", ": {5}", "Jay: {2}", ""]);
    for (template, cause) in [
        ("{title", "brace"),
        ("plain", "no column"),
        ("{body}", "\"body\""),
    ] {
        assert_mentions(
            run(&scratch, "in", &[("template", template)]).unwrap_err(),
            &[cause],
        );
    }
}

#[test]
fn rows_are_dropped_by_their_whole_count_without_special_tokens() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "text,pair\na,\na b,\na,b c\na b c d,\n");
    let limits = [
        ("min_tokens", "2"),
        ("max_tokens", "3"),
        ("pair_column", "pair"),
        ("with", "source_row"),
    ];
    let cut = [("truncation", "longest_first"), ("context_size", "5")];
    let totals = run(&scratch, "a.csv", &[&limits[..], &cut].concat())
        .unwrap()
        .totals;
    assert_eq!(
        (
            totals.input_rows,
            totals.too_short_rows,
            totals.too_long_rows
        ),
        (4, 1, 1)
    );
    assert_eq!(shown(&scratch.read("out")["source_row"]), ["1", "2"]);
}
