//! Rows of several texts, and prefixes.

use fastrand::Rng;
use wordpiece_arrow::loader::{Loader, LoaderOptions};
use wordpiece_arrow::{Extra, Padding, Tokenizer};

use crate::loader::epoch;
use crate::support::{
    BERT, ROOT, Scratch, assert_mentions, ids_of, rows_of, sentence, shown, strings, whole,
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
