//! Rows of several texts, prefixes, and the items of lists.

use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, RecordBatch, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use fastrand::Rng;
use wordpiece_arrow::loader::{Loader, LoaderOptions};
use wordpiece_arrow::{Extra, Padding, Tokenizer};

use crate::loader::epoch;
use crate::support::{
    BERT, ROOT, Scratch, arrow_stream, assert_mentions, ids_of, rows_of, sentence, shown, strings,
    whole, word_lists,
};

#[test]
fn each_text_is_encoded_and_padded_by_itself() {
    let mut random = Rng::with_seed(1);
    let [queries, passages] =
        [3, 30].map(|words| Vec::from_iter((0..200).map(|_| sentence(&mut random, words))));
    let column = |texts: &[String]| strings(texts.iter().map(String::as_str));
    let scratch = Scratch::new();
    scratch.parquet(
        "in",
        &[("query", column(&queries)), ("passage", column(&passages))],
        64,
    );
    let job = scratch
        .job("in")
        .columns(["query", "passage"])
        .prefixes(["query: ", "passage: "]);
    job.options(whole().with(Extra::OffsetMapping))
        .shard_size(5000)
        .run()
        .unwrap();
    for source in ["out", "out/*.parquet"] {
        let loader = Loader::open(
            &scratch.path(source),
            LoaderOptions::new(200).padding(Padding::Longest),
        )
        .unwrap();
        let batch = epoch(&loader, 0).remove(0);
        for (name, texts) in [("query", &queries), ("passage", &passages)] {
            let mut expected =
                Vec::from_iter(texts.iter().map(|text| ids_of(&format!("{name}: {text}"))));
            let longest = expected.iter().map(Vec::len).max().unwrap();
            expected.iter_mut().for_each(|ids| ids.resize(longest, 0));
            assert_eq!(
                batch.token_column(&format!("{name}_input_ids")).unwrap(),
                expected.concat()
            );
            assert_eq!(
                batch.length_of(&format!("{name}_offset_mapping")),
                Some(longest)
            );
        }
    }
    let masked = Loader::open(&scratch.path("out"), LoaderOptions::new(1).mlm(true));
    assert_mentions(masked.unwrap_err(), &["one text"]);
    assert_mentions(
        scratch.stdout(&["inspect", "out", "--sample", "1"]),
        &["[CLS] query :", "[CLS] passage :"],
    );
}

#[test]
fn a_bad_text_takes_its_whole_row_away() {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        b"id,a,b\n1,red,fox\n2,blue,\xff\n3,,hen\n4,tan,owl\n",
    );
    let rows = scratch.encoded(
        "in.csv --column a --column b --keep id --padding none --on-bad-row skip --on-null skip",
    );
    assert_eq!(shown(&rows["id"]), ["1", "4"]);
    assert_eq!(rows_of(&rows["a_input_ids"]), ["red", "tan"].map(ids_of));
    assert_eq!(rows_of(&rows["b_input_ids"]), ["fox", "owl"].map(ids_of));
}

#[test]
fn every_window_starts_with_the_prefix() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "one two three four five\n");
    let rows =
        scratch.encoded("in.txt --prefix passage: --context-size 7 --overlap 1 --padding none");
    assert_eq!(
        rows_of(&rows["input_ids"]),
        ["passage: one two three", "passage: three four five"].map(ids_of)
    );
}

#[test]
fn a_prefix_gives_the_ids_of_the_joined_text_in_every_family() {
    let mut random = Rng::with_seed(2);
    let texts = Vec::from_iter((0..100).map(|_| sentence(&mut random, 5)));
    let scratch = Scratch::new();
    scratch.parquet(
        "in",
        &[("text", strings(texts.iter().map(String::as_str)))],
        64,
    );
    let families = ["bpe", "unigram", "byte-level"];
    let stored = families.map(|family| {
        Tokenizer::load(&format!("{ROOT}/tests/fixtures/v1/families/{family}")).unwrap()
    });
    for tokenizer in stored.iter().chain([&*BERT]) {
        scratch
            .job("in")
            .tokenizer(tokenizer.clone())
            .prefixes(["the fox: "])
            .overwrite(true)
            .run()
            .unwrap();
        let joined = |text: &String| {
            let encoding = tokenizer
                .encode(format!("the fox: {text}").as_str(), &whole())
                .unwrap();
            Vec::from_iter(encoding.input_ids().iter().map(|&id| id as i32))
        };
        assert_eq!(
            rows_of(&scratch.read("out")["input_ids"]),
            Vec::from_iter(texts.iter().map(joined))
        );
    }
}

/// The same three queries as `in.jsonl`, `in.parquet` and `in.arrow`. `docs` has an object for each of `neg`.
fn write_queries(scratch: &Scratch) -> [&'static str; 3] {
    scratch.write(
        "in.jsonl",
        r#"{"query": "red", "pos": ["a fox"], "neg": ["a hen", "an owl"], "docs": [{"text": "a hen"}, {"text": "an owl"}]}
{"query": "tan", "pos": ["a cow"], "neg": [], "docs": []}
{"query": "blue", "pos": ["a jay"], "neg": ["a cat"], "docs": [{"text": "a cat"}]}"#,
    );
    let objects =
        StructArray::try_from(vec![("text", strings(["a hen", "an owl", "a cat"]))]).unwrap();
    let objects: ArrayRef = Arc::new(objects);
    let item = Arc::new(Field::new_list_field(objects.data_type().clone(), true));
    let docs = ListArray::new(item, OffsetBuffer::from_lengths([2, 0, 1]), objects, None);
    let columns = [
        ("query", strings(["red", "tan", "blue"])),
        ("pos", word_lists(&[&["a fox"], &["a cow"], &["a jay"]])),
        ("neg", word_lists(&[&["a hen", "an owl"], &[], &["a cat"]])),
        ("docs", Arc::new(docs)),
    ];
    scratch.parquet("in.parquet", &columns, 2);
    scratch.write(
        "in.arrow",
        arrow_stream(&RecordBatch::try_from_iter(columns).unwrap()),
    );
    ["in.jsonl", "in.parquet", "in.arrow"]
}

#[test]
fn each_item_of_a_list_gets_a_row() {
    let scratch = Scratch::new();
    for file in write_queries(&scratch) {
        let flags = format!("{file} --column query --column pos --column neg --padding none");
        assert_mentions(scratch.refusal(&flags), &["--lists rows"]);
        let rows = scratch.encoded(&format!(
            "{flags} --lists rows --keep query,neg --with source_row"
        ));
        assert_eq!(shown(&rows["query"]), ["red", "red", "blue"]);
        assert_eq!(shown(&rows["neg"]), ["a hen", "an owl", "a cat"]);
        assert_eq!(shown(&rows["source_row"]), ["0", "0", "2"]);
        assert_eq!(
            rows_of(&rows["pos_input_ids"]),
            ["a fox", "a fox", "a jay"].map(ids_of)
        );
        assert_eq!(
            rows_of(&rows["neg_input_ids"]),
            ["a hen", "an owl", "a cat"].map(ids_of)
        );
        assert_mentions(scratch.stdout(&["inspect", "out"]), &["1 gave no row"]);
    }
}

#[test]
fn labels_go_in_step_with_the_items_and_lists_of_other_lengths_are_bad() {
    let scratch = Scratch::new();
    let long = "x".repeat(100_000);
    scratch.write(
        "in.jsonl",
        format!(
            "{}\n{}\n{}\n",
            r#"{"query": "red", "docs": ["a fox", "a hen"], "fit": ["yes", "no"]}"#,
            r#"{"query": "tan", "docs": ["a cow", "a cat"], "fit": ["yes", "no", "no"]}"#,
            serde_json::json!({"query": long, "docs": vec!["a"; 2000], "fit": ["no"]}),
        ),
    );
    let flags = "in.jsonl --column query --pair-column docs --label-column fit --lists rows";
    assert_mentions(
        scratch.refusal(flags),
        &["row 2", "3 items", "another has 2"],
    );
    let rows = scratch.encoded(&format!("{flags} --on-bad-row skip"));
    assert_eq!(shown(&rows["labels"]), ["1", "0"]);
    assert_mentions(scratch.stdout(&["inspect", "out"]), &["would repeat"]);
    scratch.write(
        "in.jsonl",
        r#"{"query": "red", "docs": ["a fox", "a hen"], "fit": [1, 0]}"#,
    );
    let rows = scratch.encoded(&format!("{flags} --types fit=float"));
    assert_eq!(shown(&rows["labels"]), ["1.0", "0.0"]);
    assert_mentions(
        scratch.refusal("in.jsonl --template {docs} --lists rows"),
        &["single values"],
    );
}

#[test]
fn a_job_over_items_resumes_to_the_same_shards() {
    let mut random = Rng::with_seed(3);
    let mut row = |_| {
        let texts = Vec::from_iter((0..random.usize(..6)).map(|_| sentence(&mut random, 40)));
        format!("{}\n", serde_json::json!({"text": texts}))
    };
    let scratch = Scratch::new();
    scratch.write("in.jsonl", String::from_iter((0..12).map(&mut row)));
    let flags = "in.jsonl --lists rows --context-size 8 --overlap 1 --shard-size 60";
    scratch.encoded(flags);
    let whole_run = scratch.shard_bytes("out");
    for kept in (1..whole_run.len()).step_by(3) {
        scratch.lose_shards("out", kept..);
        scratch.stdout(&Vec::from_iter(
            ["encode", "-o", "out"].into_iter().chain(flags.split(' ')),
        ));
        assert_eq!(scratch.shard_bytes("out"), whole_run);
    }
}

#[test]
fn a_path_may_hold_an_index() {
    let scratch = Scratch::new();
    for file in write_queries(&scratch) {
        let flags =
            format!("{file} --column pos.0 --column docs.0.text --keep neg.0 --padding none");
        assert_mentions(scratch.refusal(&flags), &["row 2", "has 0 item(s)"]);
        let rows = scratch.encoded(&format!("{flags} --on-bad-row skip"));
        assert_eq!(
            rows_of(&rows["pos.0_input_ids"]),
            ["a fox", "a jay"].map(ids_of)
        );
        assert_eq!(
            rows_of(&rows["docs.0.text_input_ids"]),
            ["a hen", "a cat"].map(ids_of)
        );
        assert_eq!(shown(&rows["neg.0"]), ["a hen", "a cat"]);
        let rows = scratch.encoded(&format!(
            "{file} --column neg.1 --padding none --on-bad-row skip"
        ));
        assert_eq!(rows_of(&rows["input_ids"]), [ids_of("an owl")]);
    }
    scratch.write("in.jsonl", r#"{"neg": ["a hen"], "neg.0": "a fox"}"#);
    let rows = scratch.encoded("in.jsonl --column neg.0 --padding none");
    assert_eq!(rows_of(&rows["input_ids"]), [ids_of("a fox")]);
}

#[test]
fn each_text_may_have_a_context_size_of_its_own() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "a,b\none two three,one two three\n");
    let flags = "in.csv --column a --column b --context-size 4 --context-size 7";
    let rows = scratch.encoded(flags);
    assert_eq!(rows_of(&rows["a_input_ids"]), [ids_of("one two")]);
    assert_eq!(
        rows_of(&rows["b_input_ids"]),
        [[ids_of("one two three"), vec![0, 0]].concat()]
    );
    scratch.encoded(&format!("{flags} --padding none"));
    let loader = Loader::open(
        &scratch.path("out"),
        LoaderOptions::new(1).padding(Padding::MaxLength),
    );
    let batch = epoch(&loader.unwrap(), 0).remove(0);
    assert_eq!(
        ["a_input_ids", "b_input_ids"].map(|name| batch.length_of(name)),
        [Some(4), Some(7)]
    );
    assert_mentions(
        scratch.refusal(&format!("{flags} --context-size 9")),
        &["3 times for 2"],
    );
}
