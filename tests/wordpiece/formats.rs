//! What released formats wrote must open, whole, for ever. Never regenerate a fixture: add one.

use serde_json::Value;
use wordpiece_arrow::loader::{Loader, LoaderOptions, LoaderState};
use wordpiece_arrow::shards::Run;
use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer};

use crate::kernels::integer_lists;
use crate::support::{BERT, ROOT, Scratch, assert_mentions, strings, word_lists};

fn fixture(name: &str) -> String {
    format!("{ROOT}/tests/fixtures/v1/{name}")
}

#[test]
fn a_version_1_run_verifies_and_its_loader_state_resumes() {
    let run = Run::open(&fixture("run")).unwrap();
    assert_eq!((run.verify().unwrap(), run.totals().rows), (Vec::new(), 8));
    assert_eq!(
        run.tokenizer().unwrap().fingerprint(),
        Tokenizer::load(&fixture("wordpiece"))
            .unwrap()
            .fingerprint()
    );
    let loader = Loader::open(&fixture("run"), LoaderOptions::new(3).seed(7).mlm(true)).unwrap();
    let state =
        LoaderState::from_json(&std::fs::read_to_string(fixture("loader-state.json")).unwrap())
            .unwrap();
    let expected: Vec<Vec<i32>> =
        serde_json::from_str(&std::fs::read_to_string(fixture("remaining-batches.json")).unwrap())
            .unwrap();
    assert_eq!(
        Vec::from_iter(
            loader
                .resume(&state)
                .unwrap()
                .map(|batch| batch.unwrap().input_ids().to_vec())
        ),
        expected
    );
}

#[test]
fn version_1_vocabularies_and_fingerprints_stay() {
    assert_eq!(BERT.fingerprint(), "4c26967e4143678dfece2c1bb77995a2");
    assert_eq!(
        Tokenizer::load(&fixture("bpe")).unwrap().fingerprint(),
        "ea67a448cfe54df0cdc9e5f6c319d4b7"
    );
    assert_eq!(
        Tokenizer::load(&fixture("wordpiece/vocab.txt")).unwrap(),
        Tokenizer::load(&fixture("wordpiece")).unwrap()
    );
}

#[test]
fn a_later_format_asks_for_an_upgrade() {
    let scratch = Scratch::new();
    scratch.write(
        "out/.wordpiece/manifest.json",
        r#"{"format_version": 2, "novel": true}"#,
    );
    assert_mentions(
        Run::open(&scratch.path("out")).unwrap_err(),
        &["version 2", "upgrade"],
    );
}

#[test]
fn the_shard_schema_is_the_one_in_schemas() {
    let scratch = Scratch::new();
    scratch.parquet(
        "in",
        &[
            ("text", word_lists(&[&["a"]])),
            ("tags", integer_lists(&[&[1]])),
            ("id", strings(["x"])),
        ],
        1,
    );
    let extras = [
        Extra::OffsetMapping,
        Extra::WordIds,
        Extra::SequenceIds,
        Extra::SpecialTokensMask,
        Extra::PositionIds,
        Extra::Length,
        Extra::SourceFile,
        Extra::SourceRow,
    ];
    scratch
        .job("in")
        .label_column("tags")
        .options(
            extras
                .into_iter()
                .fold(EncodeOptions::new().overlap(0), EncodeOptions::with),
        )
        .run()
        .unwrap();
    let schema: Value = serde_json::from_str(
        &std::fs::read_to_string(format!("{ROOT}/schemas/shard.json")).unwrap(),
    )
    .unwrap();
    let listed = schema["columns"].as_array().unwrap().iter().map(|column| {
        format!(
            "{} {}",
            column["name"].as_str().unwrap(),
            column["type"].as_str().unwrap()
        )
    });
    let written = scratch.read("out").schema();
    assert!(written.fields().iter().all(|field| !field.is_nullable()));
    assert_eq!(
        Vec::from_iter(written.fields().iter().map(|field| format!(
            "{} {}",
            field.name(),
            field.data_type()
        ))),
        Vec::from_iter(listed)
    );
}
