//! The forms that users' data comes in.

use std::io::{Read, Write};
use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BinaryArray, DictionaryArray, Int32Array, ListArray, RecordBatch,
    RecordBatchIterator, RunArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions};
use arrow_schema::{DataType, Field};
use wordpiece_arrow::runner::{EncodeJob, RowStream, Summary};

use crate::inputs::{gzip, kept};
use crate::support::{
    Scratch, arrow_stream, assert_mentions, ids_of, rows_of, shown, strings, whole,
};

pub const TWO: [&str; 2] = ["red fox", "blue \"jay\" ]"];

pub fn run(
    scratch: &Scratch,
    input: &str,
    options: &[(&str, &str)],
) -> wordpiece_arrow::Result<Summary> {
    let job = scratch.job(input).overwrite(true);
    options
        .iter()
        .try_fold(job, |job, (name, value)| job.set(name, value))?
        .run()
}

#[track_caller]
pub fn assert_texts(scratch: &Scratch, texts: &[&str]) {
    let expected = Vec::from_iter(texts.iter().map(|text| ids_of(text)));
    assert_eq!(rows_of(&scratch.read("out")["input_ids"]), expected);
}

fn arrow_file(batch: &RecordBatch, codec: Option<CompressionType>) -> Vec<u8> {
    let options = IpcWriteOptions::default()
        .try_with_compression(codec)
        .unwrap();
    let mut writer =
        FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    for row in 0..batch.num_rows() {
        writer.write(&batch.slice(row, 1)).unwrap();
    }
    writer.into_inner().unwrap()
}

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn texts_batch(data_type: &DataType) -> RecordBatch {
    RecordBatch::try_from_iter([("text", arrow_cast::cast(&strings(TWO), data_type).unwrap())])
        .unwrap()
}

#[test]
fn each_format_and_codec_gives_the_same_rows_and_is_refused_when_cut_short() {
    let lines = TWO.join("\n");
    let lines = lines.as_bytes();
    let array = serde_json::json!([{"text": TWO[0], "x": [{}, "]"]}, {"text": TWO[1]}]);
    let mut long_window = zstd::Encoder::new(Vec::new(), 1).unwrap();
    long_window
        .window_log(31)
        .and_then(|()| long_window.write_all(lines))
        .unwrap();
    let plain = texts_batch(&DataType::Utf8);
    let dictionary = texts_batch(&DataType::Dictionary(
        DataType::Int8.into(),
        DataType::Utf8.into(),
    ));
    let cases: Vec<(&str, Vec<u8>)> = vec![
        ("a.json", array.to_string().into()),
        (
            "pretty.json",
            format!("\u{feff}{array:#}\n").replace('\n', "\r\n").into(),
        ),
        ("a.json.gz", gzip(array.to_string().as_bytes())),
        (
            "a.txt.xz",
            read_all(liblzma::read::XzEncoder::new(lines, 1)),
        ),
        (
            "a.txt.bz2",
            read_all(bzip2::read::BzEncoder::new(
                lines,
                bzip2::Compression::fast(),
            )),
        ),
        ("a.txt.zst", long_window.finish().unwrap()),
        ("a.arrow", arrow_stream(&plain)),
        ("unnamed", arrow_stream(&dictionary)),
        (
            "a.arrows.gz",
            gzip(&arrow_stream(&texts_batch(&DataType::Utf8View))),
        ),
        (
            "a.feather",
            arrow_file(&plain, Some(CompressionType::LZ4_FRAME)),
        ),
        (
            "b.feather",
            arrow_file(&dictionary, Some(CompressionType::ZSTD)),
        ),
    ];
    for (name, bytes) in cases {
        assert_eq!(kept(name, &bytes, &[]).unwrap(), TWO, "{name}");
        let refusal = kept(name, &bytes[..bytes.len() - 8], &[("on_bad_row", "skip")]);
        assert_mentions(refusal.unwrap_err(), &[name, "cut short"]);
    }
    let padded = [
        gzip(&lines[..3]),
        vec![0; 5],
        gzip(&lines[3..]),
        vec![0; 512],
    ]
    .concat();
    assert_eq!(kept("a.txt.gz", padded, &[]).unwrap(), TWO);
}

#[test]
fn damaged_arrow_data_is_an_error_or_has_its_rows() {
    let batch = texts_batch(&DataType::Utf8);
    let mut random = fastrand::Rng::with_seed(1);
    for sound in [
        arrow_stream(&batch),
        arrow_file(&batch, Some(CompressionType::LZ4_FRAME)),
    ] {
        for _ in 0..150 {
            let mut bytes = sound.clone();
            bytes[random.usize(..sound.len())] ^= 1 << random.u8(..8);
            match kept("a.arrow", bytes, &[]) {
                Ok(texts) => assert!(texts.len() <= 2),
                Err(error) => assert_mentions(error, &["a.arrow"]),
            }
        }
    }
    let joined = [arrow_stream(&batch), arrow_stream(&batch)].concat();
    assert_mentions(
        kept("a.arrow", joined, &[]).unwrap_err(),
        &["row 3", "more data follows"],
    );
    let bytes: ArrayRef = Arc::new(BinaryArray::from(vec![&b"a"[..], b"\xFF"]));
    let invalid = arrow_stream(&RecordBatch::try_from_iter([("text", bytes)]).unwrap());
    assert_mentions(
        kept("a.arrow", invalid, &[]).unwrap_err(),
        &["row 2", "UTF-8"],
    );
}

#[test]
fn a_json_array_names_its_bad_row_and_skips_only_well_formed_ones() {
    let skip = [("on_bad_row", "skip")];
    let odd = r#"[{"text": "a"}, 7, {"text": "b"}]"#;
    assert_mentions(
        kept("a.json", odd, &[]).unwrap_err(),
        &["row 2: ", "JSON object"],
    );
    assert_eq!(kept("a.json", odd, &skip).unwrap(), ["a", "b"]);
    for malformed in [
        r#"[{"text": "a"}, {"text": "b"} {"text": "c"}]"#,
        r#"[{"text": "a"},, 1]"#,
        r#"[{"text": "a"}] x"#,
    ] {
        assert_mentions(
            kept("a.json", malformed, &skip).unwrap_err(),
            &["row 2: ", "JSON"],
        );
    }
    assert_eq!(kept("a.json", " [ ] ", &[]).unwrap(), [""; 0]);
}

#[test]
fn json_as_python_writes_it() {
    let scratch = Scratch::new();
    let rows = [
        r#"{"text": "NaN a\ud83d \ud83d\ude00\ude00", "x": [NaN, 1], "k\udc00": -Infinity}"#,
        r#"{"text": NaN, "x": [-Infinity]}"#,
    ];
    scratch.write("a.jsonl", rows.join("\n"));
    let totals = run(&scratch, "a.jsonl", &[("keep", "text,x")])
        .unwrap()
        .totals;
    assert_eq!((totals.lone_surrogates, totals.null_rows), (2, 1));
    assert_eq!(
        shown(&scratch.read("out")["text"]),
        ["NaN a\u{fffd} 😀\u{fffd}", ""]
    );
    assert_eq!(shown(&scratch.read("out")["x"]), ["[NaN, 1.0]", "[-inf]"]);
    assert_mentions(
        kept("a.jsonl", r#"{"text": "a", "x": 1NaN}"#, &[]).unwrap_err(),
        &["not valid JSON"],
    );
}

#[test]
fn sparks_backslashes_escape_and_those_of_an_ordinary_file_are_text() {
    let spark = [r#"1,"the \"red\" fox""#, r#"2,"a\\b,\"""#, r"3,c:\d"].join("\n");
    let values = [r#"the "red" fox"#, r#"a\b,""#, r"c:\d"];
    assert_eq!(
        kept("a.csv", format!("id,text\n{spark}"), &[]).unwrap(),
        values
    );
    let tabbed = format!("id\ttext\n1\t{}", &spark[2..19]);
    assert_eq!(kept("a.tsv", tabbed, &[]).unwrap(), values[..1]);
    let ordinary = "text,id\n\"c:\\dir\\\",1\n\"a\\\\\"\"b\",2\n";
    assert_eq!(
        kept("a.csv", ordinary, &[]).unwrap(),
        [r"c:\dir\", r#"a\\"b"#]
    );

    let filler = format!("1\t{}\n", "x".repeat(999)).repeat(2200);
    let late = format!("id\ttext\n{filler}2\t{}\n", &spark[2..19]);
    assert_mentions(
        kept("a.tsv", &late, &[("on_bad_row", "skip")]).unwrap_err(),
        &["row 2201", "--escape"],
    );
    assert_eq!(
        kept("a.tsv", &late, &[("escape", "\\")]).unwrap()[2200],
        values[0]
    );
}

#[test]
fn line_ends_may_be_mixed() {
    assert_eq!(
        kept(
            "a.txt",
            "a\rb\nc\r\nd\r\r\ne",
            &[("keep_blank_lines", "true"), ("line_ends", "any")]
        )
        .unwrap(),
        ["a", "b", "c", "d", "e"]
    );
    assert_eq!(
        kept("a.txt", "a\rb\r\nc", &[("line_ends", "lf")]).unwrap(),
        ["a\rb", "c"]
    );
    assert_eq!(
        kept(
            "a.jsonl",
            "{\"text\":\"a\"}\n{\"text\":\"b\"}\r{\"text\":\"c\"}",
            &[]
        )
        .unwrap(),
        ["a", "b", "c"]
    );
    assert_eq!(
        kept("a.csv", "id,text\r1,a\n2,\"b\rc\"\r3,d\r\n", &[]).unwrap(),
        ["a", "b\rc", "d"]
    );
    assert_eq!(
        kept("a.csv", "text,id\n\"a\"\r,1\n", &[("line_ends", "lf")]).unwrap(),
        ["a"]
    );
    assert_mentions(
        kept("a.csv", "text,id\na\rb,1\n", &[]).unwrap_err(),
        &["row 1", "--line-ends lf"],
    );
}

#[test]
fn the_rows_of_a_divided_file_with_mixed_line_ends_keep_their_numbers() {
    let scratch = Scratch::new();
    let line = |row: usize| format!("{row:0990}{}", ["\n", "\r", "\r\n"][row % 3]);
    scratch.write("a.txt", String::from_iter((0..3300).map(line)));
    let options = [
        ("shard_size", "1MiB"),
        ("with", "source_row"),
        ("line_ends", "any"),
    ];
    assert!(run(&scratch, "a.txt", &options).unwrap().shards >= 4);
    assert_eq!(
        shown(&scratch.read("out")["source_row"]),
        Vec::from_iter((0..3300).map(|row| row.to_string()))
    );
}

#[test]
fn a_space_after_each_separator_of_the_header_belongs_to_no_value() {
    assert_eq!(
        kept(
            "a.csv",
            "id, \"text\", n\n1, \"a, b\", 2\n2,c, 3\n3,  d, 4",
            &[]
        )
        .unwrap(),
        ["a, b", "c", " d"]
    );
    assert_eq!(kept("a.csv", "id,text, n\n1, a, 2\n", &[]).unwrap(), [" a"]);
}

#[test]
fn doubtful_input_gets_a_warning_in_the_callers_words() {
    let scratch = Scratch::new();
    let warnings = |name: &str, content: &str, flags: &[&str]| {
        scratch.write(name, content);
        scratch
            .run(&[&["encode", name, "-o", "out", "-q", "--overwrite"], flags].concat())
            .2
    };
    assert_mentions(
        warnings("a.csv", "text,n\na,3\nb,4.75\n", &["--keep", "n"]),
        &["\"n\"", "\"4.75\"", "--types"],
    );
    assert_mentions(
        warnings("a.csv", "text,n\none,1\rtwo,2\n", &[]),
        &["lone CR", "--line-ends"],
    );
    assert_eq!(warnings("a.csv", "text\n\"one\rrow\"\r\ntwo\n", &[]), "");
    assert_eq!(warnings("a.txt", "Well, a fox\nYes, a jay\n", &[]), "");
}

#[test]
fn notes_and_metadata_in_a_folder_are_left_out_unless_named() {
    let scratch = Scratch::new();
    for name in [
        "README.md",
        "LICENSE.txt",
        "LICENSE-MIT",
        "dataset_info.json",
        "state.json",
        "cache-1.arrow",
    ] {
        scratch.write(&format!("in/{name}"), "terms");
    }
    assert_mentions(run(&scratch, "in", &[]).unwrap_err(), &["only notes"]);
    scratch.write("in/license-texts.txt", "a");
    scratch.write("in/readme.de.txt", "b");
    assert_eq!(run(&scratch, "in", &[]).unwrap().left_out_files.len(), 6);
    assert_texts(&scratch, &["a", "b"]);
    let (_, _, summary) =
        scratch.run(&["encode", "in", "in/LICENSE.txt", "-o", "out", "--overwrite"]);
    assert_mentions(summary, &["left out", "README.md"]);
    assert_eq!(scratch.read("out").num_rows(), 3);
}

#[test]
fn a_data_set_that_was_saved_twice_is_refused() {
    let scratch = Scratch::new();
    scratch.write("in/dataset_info.json", "{}");
    for name in ["00000-of-00001", "00000-of-00002", "00001-of-00002"] {
        scratch.write(
            &format!("in/data-{name}.arrow"),
            arrow_stream(&texts_batch(&DataType::Utf8)),
        );
    }
    assert_mentions(
        run(&scratch, "in", &[]).unwrap_err(),
        &["two savings", "state.json"],
    );
    run(&scratch, "in/*-of-00001.arrow", &[]).unwrap();
    assert_texts(&scratch, &TWO);
}

#[test]
fn training_counts_blank_lines_and_half_pairs() {
    let scratch = Scratch::new();
    scratch.write(
        "a.jsonl",
        "{\"text\":\"a \\ud83d\"}\n\n\n{\"text\":\"b\"}\n",
    );
    let trained = wordpiece_arrow::train::Trainer::new([scratch.path("a.jsonl")], 20)
        .run()
        .unwrap();
    assert_mentions(
        trained.warnings.join("\n"),
        &["2 blank line", "1 half surrogate"],
    );
}

#[test]
fn a_wanted_key_may_come_after_a_thousand_others() {
    let others = String::from_iter((0..1500).map(|key| format!("\"k{key}\":0,")));
    assert_eq!(
        kept("a.jsonl", format!("{{{others}\"text\":\"a\"}}"), &[]).unwrap(),
        ["a"]
    );
}

#[test]
fn without_a_header_a_long_first_field_does_not_hide_the_columns() {
    let file = format!("\"{}\",a\nb,c\n", "line\n".repeat(500_000));
    let options = [("header", "false"), ("column", "1"), ("keep", "1")];
    assert_eq!(kept("a.csv", file, &options).unwrap(), ["a", "c"]);
}

/// Four rows of `values[0]`, null, `values[2]` and null, in each encoding that hides a null in its values.
fn encodings_of(values: &ArrayRef) -> [ArrayRef; 3] {
    let dictionary = |keys: Int32Array| Arc::new(DictionaryArray::new(keys, Arc::clone(values)));
    let dictionary: ArrayRef = dictionary(vec![Some(0), Some(1), Some(2), None].into());
    let ends = Int32Array::from(vec![1, 2, 3, 4]);
    let runs = |values: &dyn Array| Arc::new(RunArray::try_new(&ends, values).unwrap());
    let plain = arrow_cast::cast(&dictionary, values.data_type()).unwrap();
    [runs(&plain), runs(&dictionary), dictionary]
}

fn in_lists(items: &ArrayRef) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths([2, 1, 0, 1]);
    Arc::new(ListArray::new(field, offsets, Arc::clone(items), None))
}

fn in_list_views(items: &ArrayRef) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    arrow_cast::cast(&in_lists(items), &DataType::ListView(field)).unwrap()
}

/// The struct of the third row is null, over a field that is not.
fn in_structs(field: &ArrayRef) -> ArrayRef {
    let fields = vec![Field::new("field", field.data_type().clone(), true)];
    let nulls = NullBuffer::from(vec![true, true, false, true]);
    Arc::new(StructArray::new(
        fields.into(),
        vec![Arc::clone(field)],
        Some(nulls),
    ))
}

/// The rows that a job makes of the column `x`, which are the same from a file and from a caller's slices.
fn rows_from(x: ArrayRef, options: &[(&str, &str)]) -> Vec<ArrayRef> {
    let scratch = Scratch::new();
    let batch = RecordBatch::try_from_iter([("text", strings(["a", "b", "c", "d"])), ("x", x)]);
    let batch = batch.unwrap();
    scratch.write("a.arrows", arrow_stream(&batch));
    let options = &[options, &[("lists", "words")]].concat();
    run(&scratch, "a.arrows", options).unwrap();

    let slices = [batch.slice(0, 1), batch.slice(1, 3)].map(Ok);
    let stream = RowStream::from_reader(RecordBatchIterator::new(slices, batch.schema()));
    let job = EncodeJob::from_stream(stream, scratch.path("streamed")).options(whole());
    let job = options
        .iter()
        .try_fold(job, |job, (name, value)| job.set(name, value));
    job.unwrap().run().unwrap();
    let columns = scratch.read("out").columns().to_vec();
    assert_eq!(scratch.read("streamed").columns(), columns);
    columns
}

#[test]
fn an_encoded_column_gives_the_rows_of_a_plain_one_with_its_nulls() {
    type Nesting = fn(&ArrayRef) -> ArrayRef;
    let uses: [(Nesting, (&str, &str)); 11] = [
        (Arc::clone, ("keep", "x")),
        (Arc::clone, ("column", "x")),
        (Arc::clone, ("pair_column", "x")),
        (Arc::clone, ("label_column", "x")),
        (Arc::clone, ("template", "<{x}>")),
        (in_lists, ("keep", "x")),
        (in_lists, ("column", "x")),
        (in_list_views, ("keep", "x")),
        (in_structs, ("keep", "x")),
        (in_structs, ("keep", "x.field")),
        (in_structs, ("column", "x.field")),
    ];
    let texts = strings([Some("a text that is longer than a view"), None, Some("fox")]);
    for layout in [DataType::Utf8, DataType::Binary, DataType::LargeUtf8] {
        let values = arrow_cast::cast(&texts, &layout).unwrap();
        let rows = Int32Array::from(vec![0, 1, 2, 1]);
        let plain = arrow_select::take::take(&values, &rows, None).unwrap();
        for (nested, option) in uses {
            let options = [option, ("on_null", "skip")];
            let expected = rows_from(nested(&plain), &options);
            for encoded in encodings_of(&values) {
                let column = nested(&encoded);
                let case = format!("{option:?} on {}", column.data_type());
                assert_eq!(rows_from(column, &options), expected, "{case}");
            }
        }
    }
}
