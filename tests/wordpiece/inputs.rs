//! Files as people have them.

use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
use arrow_array::{
    Array, ArrayRef, BinaryArray, Int32Array, Int64Array, NullArray, StructArray,
    TimestampMillisecondArray,
};
use arrow_schema::DataType;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use wordpiece_arrow::frontend::{Spelling, spelled};
use wordpiece_arrow::runner::EncodeJob;

use crate::support::{
    Scratch, assert_mentions, parquet_bytes, rows_of, shown, strings, word_lists,
};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder
        .write_all(bytes)
        .and_then(|()| encoder.finish())
        .unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// The values of the first kept column, or an error as the command line words it.
pub fn kept(
    name: &str,
    content: impl AsRef<[u8]>,
    options: &[(&str, &str)],
) -> wordpiece_arrow::Result<Vec<String>> {
    let scratch = Scratch::new();
    scratch.write(name, content);
    options
        .iter()
        .try_fold(scratch.job(name).keep(["text"]), |job, (name, value)| {
            job.set(name, value)
        })?
        .run()
        .map_err(|error| spelled(error, Spelling::Flags))?;
    Ok(shown(scratch.read("out").column(0)))
}

#[test]
fn each_way_of_saving_gives_the_rows_of_a_clean_file() {
    let csv = "id,text\n1,café; x\n2,\"a, \"\"b\"\"\"\n";
    let jsonl = "{\"text\": \"caf\\u00e9; x\"}\n{\"text\": \"a, \\\"b\\\"\"}\n";
    let cases: Vec<(&str, Vec<u8>)> = vec![
        ("clean.csv", csv.into()),
        (
            "bom.csv",
            format!("\u{feff}{}", csv.replace('\n', "\r\n")).into(),
        ),
        ("mac.csv", (csv.replace('\n', "\r") + "\n").into()),
        ("unended.CSV", csv.trim_end().into()),
        ("wide.csv", utf16(&format!("\u{feff}{csv}"))),
        (
            "excel.csv",
            "sep=;\nReport of May;;\n\nid; TEXT ;\n1;\"café; x\";\n;;\n2;\"a, \"\"b\"\"\"\n".into(),
        ),
        (
            "glue.tsv",
            "text\tid\ncafé; x\t\"1\na, \"b\"\t\"2\" x\n".into(),
        ),
        (
            "pandas.tsv",
            "id\ttext\n1\tcafé; x\n2\t\"a, \"\"b\"\"\"\n".into(),
        ),
        (
            "members.csv.gz",
            [gzip(&csv.as_bytes()[..12]), gzip(&csv.as_bytes()[12..])].concat(),
        ),
        (
            "rows.jsonl.zst",
            zstd::encode_all(jsonl.as_bytes(), 1).unwrap(),
        ),
        (
            "rows.json",
            format!(
                "\u{feff}{}",
                jsonl.replace("text", "Text").replace('\n', "\r\n\r\n")
            )
            .into(),
        ),
        ("lines.txt", "café; x\r\n\r\na, \"b\"".into()),
    ];
    for (name, content) in cases {
        assert_eq!(
            kept(name, content, &[]).unwrap(),
            ["café; x", "a, \"b\""],
            "{name}"
        );
    }
}

#[test]
fn what_is_ambiguous_names_its_flag_which_settles_it() {
    let settles =
        |name, content: &[u8], mentions: &[&str], options: &[(&str, &str)], expected: &str| {
            assert_mentions(kept(name, content, &[]).unwrap_err(), mentions);
            assert_eq!(
                kept(name, content, options).unwrap().last().unwrap(),
                expected,
                "{name}"
            );
        };
    settles(
        "a.csv",
        b"id,text\n\n1,caf\xE9\n",
        &["a.csv", "row 1 (line 3)", "--encoding"],
        &[("encoding", "latin-1")],
        "café",
    );
    settles(
        "b.csv",
        &utf16("text\ncafé\n"),
        &["--encoding utf-16le"],
        &[("encoding", "utf-16le")],
        "café",
    );
    settles(
        "c.tsv",
        b"red fox\t1\n",
        &["\"red fox\", \"1\"", "--no-header"],
        &[("header", "false"), ("column", "0"), ("keep", "column0")],
        "red fox",
    );
    settles(
        "d.csv",
        b"id,text\n1,\"Red\" fox\n",
        &["row 1", "--quoting=false"],
        &[("quoting", "false")],
        "\"Red\" fox",
    );
    settles(
        "e.csv",
        b"id:text\n1:fox\n",
        &["--delimiter"],
        &[("delimiter", ":")],
        "fox",
    );
    settles(
        "f.dat",
        b"fox\n",
        &["--input-format"],
        &[("input_format", "text")],
        "fox",
    );
    settles(
        "paired.tsv",
        b"id\ttext\n1\t\"Open\n2\tsix foot 2\"\n",
        &["row 1", "--quoting"],
        &[("quoting", "false")],
        "six foot 2\"",
    );
    let headless = [("header", "false"), ("column", "0"), ("keep", "0")];
    assert_mentions(
        kept("two.csv", "a;b,1\nc;d,0\n", &headless).unwrap_err(),
        &["--delimiter"],
    );
    assert_mentions(
        kept("word.csv", "a\ntext\nb\n", &[]).unwrap_err(),
        &["--no-header"],
    );
    assert_mentions(
        kept(
            "wide.jsonl",
            "{\"text\":\"\",\"n\":0.5}\n{\"text\":\"\",\"n\":9007199254740993}",
            &[("keep", "n")],
        )
        .unwrap_err(),
        &["--all-varchar"],
    );
    let filler = format!("1\t{}\n", "x".repeat(999)).repeat(1100);
    let contradicted = format!("id\ttext\n1\t\"quoted\"\n{filler}2\t\"Red\" fox\n");
    settles(
        "g.tsv",
        contradicted.as_bytes(),
        &["row 1102", "--quoting=false"],
        &[("quoting", "false")],
        "\"Red\" fox",
    );
    assert_eq!(
        kept("h.tsv", format!("id\ttext\n{filler}2\t\"Red\" fox\n"), &[]).unwrap()[1100],
        "\"Red\" fox"
    );
    let retyped = format!("id\ttext\n{filler}007\tfox\n");
    assert_mentions(
        kept("i.tsv", &retyped, &[("keep", "id"), ("on_bad_row", "skip")]).unwrap_err(),
        &["row 1101", "--all-varchar"],
    );
    assert_eq!(
        kept(
            "i.tsv",
            &retyped,
            &[("keep", "id"), ("all_varchar", "true")]
        )
        .unwrap()[1100],
        "007"
    );
}

#[test]
fn a_bad_row_is_named_or_skipped_and_recorded() {
    let invalid: ArrayRef = Arc::new(BinaryArray::from(vec![&b"a"[..], b"\xFF", b"b"]));
    let cases: [(&str, Vec<u8>, &str); 7] = [
        (
            "few.csv",
            b"id,text\n1,a\n2\n3,b\n".into(),
            "1 fields, not 2",
        ),
        (
            "many.csv",
            b"id,text\n1,a\n2,x,y\n3,b\n".into(),
            "3 fields, not 2",
        ),
        (
            "open.csv",
            b"id,text\n1,a\n2,\"x\n3,b\n".into(),
            "never closes",
        ),
        (
            "cut.jsonl",
            b"{\"text\":\"a\"}\n{\"text\":\"x\n{\"text\":\"b\"}\n".into(),
            "JSON",
        ),
        (
            "number.jsonl",
            b"{\"text\":\"a\"}\n{\"text\":4}\n{\"text\":\"b\"}\n".into(),
            "not a string",
        ),
        (
            "surrogate.txt",
            [utf16("\u{feff}a\n"), vec![0, 0xD8], utf16("\nb")].concat(),
            "UTF-8",
        ),
        (
            "bytes.parquet",
            parquet_bytes(&[("text", invalid)], Default::default()),
            "UTF-8",
        ),
    ];
    for (name, content, cause) in cases {
        let scratch = Scratch::new();
        scratch.write(name, content);
        let job = scratch.job(name).keep(["text"]);
        assert_mentions(job.run().unwrap_err(), &[name, "row 2", cause]);
        let totals = job.set("on_bad_row", "skip").unwrap().run().unwrap().totals;
        assert_eq!(
            (totals.bad_rows, rows_of(&scratch.read("out")["input_ids"])),
            (1, vec![vec![101, 1037, 102], vec![101, 1038, 102]]),
            "{name}"
        );
        let recorded = &scratch.json(&["inspect", "out"])["bad_rows"][0];
        assert!(recorded["row_index"] == 1 && recorded["file"].as_str().unwrap().ends_with(name));
    }
}

#[test]
fn quotes_that_were_not_doubled_make_a_bad_row_and_never_other_text() {
    for row in [
        r#""She wrote "no" twice","1""#,
        r#""a 12" disc","1""#,
        r#""one","a 7"""#,
    ] {
        let file = format!("\"text\",\"label\"\n{row}\n\"last\",0\n");
        assert_mentions(kept("a.csv", &file, &[]).unwrap_err(), &["row 1", "quote"]);
        assert_eq!(
            kept("a.csv", &file, &[("on_bad_row", "skip")]).unwrap(),
            ["last"]
        );
    }
}

#[test]
fn a_million_empty_fields_are_no_row_and_hide_no_value() {
    let commas = ",".repeat(1_100_000);
    assert_eq!(
        kept("a.csv", format!("id,text\n1,a\n{commas}\n"), &[]).unwrap(),
        ["a"]
    );
    let refusal = kept("a.csv", format!("id,text\n1,a\n2,b{commas}c\n"), &[]).unwrap_err();
    assert_mentions(refusal, &["row 2", "1100002 fields"]);
}

#[test]
fn a_cut_file_is_never_taken_for_a_short_one() {
    let lines = String::from_iter((0..3000).map(|row| format!("row {row}\n")));
    let parquet = parquet_bytes(&[("text", strings(lines.lines()))], Default::default());
    for (name, bytes) in [
        ("a.txt.gz", gzip(lines.as_bytes())),
        ("a.txt.zst", zstd::encode_all(lines.as_bytes(), 1).unwrap()),
        ("a.parquet", parquet),
    ] {
        assert_mentions(
            kept(name, &bytes[..bytes.len() - 3], &[("on_bad_row", "skip")]).unwrap_err(),
            &[name, "cut short"],
        );
    }
}

#[test]
fn a_row_past_the_limit_is_refused() {
    let scratch = Scratch::new();
    std::fs::File::options()
        .write(true)
        .open(scratch.write("long.txt", "x".repeat(100)))
        .unwrap()
        .set_len(1 << 33)
        .unwrap();
    assert_mentions(
        scratch.job("long.txt").run().unwrap_err(),
        &["long.txt", "row 1", "256 MiB"],
    );
}

#[test]
fn folders_globs_partitions_codecs_and_string_types() {
    let scratch = Scratch::new();
    let codecs = [
        Compression::SNAPPY,
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::ZSTD(Default::default()),
    ];
    let types = [
        DataType::LargeUtf8,
        DataType::Utf8View,
        DataType::Binary,
        DataType::Dictionary(Box::new(DataType::Int8), Box::new(DataType::Utf8)),
    ];
    for (index, codec) in codecs.into_iter().enumerate() {
        let text =
            arrow_cast::cast(&strings([index.to_string().as_str()]), &types[index % 4]).unwrap();
        scratch.write(
            &format!("in/lang=a%2Fb/{index}"),
            parquet_bytes(
                &[("Text", text)],
                WriterProperties::builder().set_compression(codec).build(),
            ),
        );
    }
    scratch.parquet(
        "in/lang=__HIVE_DEFAULT_PARTITION__/null.parquet",
        &[("text", Arc::new(NullArray::new(1)))],
        1,
    );
    scratch.write("in/lang=c/deep/er/last.txt", "6");
    [
        "in/_SUCCESS",
        "in/.hidden.txt",
        "in/_temporary/x.txt",
        "in/lang=c/empty.csv",
    ]
    .iter()
    .for_each(|name| drop(scratch.write(name, "")));
    let inputs = ["in/lang=c", "in/*=[_a]*", "in/**/*.txt"].map(|input| scratch.path(input));
    EncodeJob::new(inputs, scratch.path("out"))
        .keep(["lang", "text"])
        .run()
        .unwrap();
    let shards = scratch.read("out");
    assert_eq!(
        shown(&shards["text"]),
        ["", "0", "1", "2", "3", "4", "5", "6"]
    );
    assert_eq!(
        shown(&shards["lang"]).join(" "),
        " a/b a/b a/b a/b a/b a/b c"
    );
    assert_mentions(
        scratch.job("in").keep(["nope"]).run().unwrap_err(),
        &["null.parquet", "\"nope\"", "\"text\""],
    );
    assert_mentions(
        scratch.job("in/*.xml").run().unwrap_err(),
        &["*.xml", "no such file"],
    );
}

#[test]
fn kept_columns_keep_their_values_and_agree_on_a_type() {
    let scratch = Scratch::new();
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    map.keys().append_value("k");
    map.values().append_value(1);
    map.append(true).unwrap();
    let nested: ArrayRef = Arc::new(
        StructArray::try_from(vec![
            ("a b", word_lists(&[&["x", "y"]])),
            ("map", Arc::new(map.finish()) as ArrayRef),
        ])
        .unwrap(),
    );
    let time: ArrayRef = Arc::new(TimestampMillisecondArray::from(vec![5]).with_timezone("+02:00"));
    for (name, id) in [
        ("in/a", Arc::new(Int32Array::from(vec![1])) as ArrayRef),
        ("in/b", Arc::new(Int64Array::from(vec![1 << 40]))),
    ] {
        scratch.parquet(
            name,
            &[
                ("text", strings(["x"])),
                ("id", id),
                ("nested", nested.clone()),
                ("time", time.clone()),
            ],
            1,
        );
    }
    scratch
        .job("in")
        .keep(["nested", "id", "time"])
        .run()
        .unwrap();
    let shards = scratch.read("out");
    assert_eq!(
        (
            shown(&shards["nested"])[1].clone(),
            shown(&shards["id"]),
            shards["time"].data_type()
        ),
        (
            shown(&nested)[0].clone(),
            vec!["1".into(), "1099511627776".into()],
            time.data_type()
        )
    );
    scratch.write("in/c.jsonl", r#"{"text": "x", "id": true}"#);
    assert_mentions(
        scratch
            .job("in")
            .keep(["id"])
            .overwrite(true)
            .run()
            .unwrap_err(),
        &["c.jsonl", "Boolean", "Int64"],
    );

    let rows =
        "{\"text\":\"x\",\"n\":1,\"tags\":[1,2],\"meta\":{\"a\": 1}}\n{\"text\":\"y\",\"n\":2.5}\n";
    let column = |name| kept("a.jsonl", rows, &[("keep", name)]).unwrap();
    assert_eq!(
        [column("n"), column("tags"), column("meta")],
        [["1.0", "2.5"], ["[1, 2]", ""], ["{\"a\": 1}", ""]]
    );
}

#[test]
fn thousands_of_files_keep_their_order_and_the_first_bad_one_is_named() {
    let scratch = Scratch::new();
    let texts = Vec::from_iter((0..2003).map(|number| format!("{number:04}")));
    for text in &texts {
        scratch.write(&format!("in/{text}.csv"), format!("text\n{text}\n"));
    }
    scratch.job("in").keep(["text"]).run().unwrap();
    assert_eq!(shown(&scratch.read("out")["text"]), texts);

    for bad in ["in/1234.parquet", "in/1300.parquet"] {
        scratch.write(bad, "not Parquet");
    }
    let job = EncodeJob::new([scratch.path("in")], scratch.path("other"));
    assert_mentions(job.run().unwrap_err(), &["1234.parquet"]);
}

#[test]
fn empty_input_gives_one_shard_with_the_schema() {
    for (name, content) in [
        ("a.csv", b"text\n".to_vec()),
        ("a.jsonl", Vec::new()),
        (
            "a.parquet",
            parquet_bytes(&[("text", strings([""]).slice(0, 0))], Default::default()),
        ),
    ] {
        assert_eq!(kept(name, content, &[]).unwrap(), [""; 0]);
    }
}

#[test]
fn a_file_without_values_does_not_decide_a_type() {
    let scratch = Scratch::new();
    scratch.write("in/a.csv", "text,n\n");
    scratch.write("in/b.jsonl", r#"{"text": "x"}"#);
    assert_mentions(
        scratch.job("in/b.jsonl").keep(["n"]).run().unwrap_err(),
        &["b.jsonl", "no column \"n\""],
    );
    scratch.write("in/c.jsonl", r#"{"text": "y", "n": [0.5]}"#);
    scratch.job("in").keep(["n"]).run().unwrap();
    assert_eq!(shown(&scratch.read("out")["n"]), ["", "[0.5]"]);
}

#[test]
fn a_row_of_100_megabytes_works() {
    let scratch = Scratch::new();
    scratch.write("long.txt", "red fox ".repeat(12_500_000) + "\nend");
    let totals = scratch
        .job("long.txt")
        .options(Default::default())
        .run()
        .unwrap()
        .totals;
    assert_eq!(
        (totals.rows, totals.truncated_rows, totals.text_bytes),
        (2, 1, 100_000_003)
    );
}
