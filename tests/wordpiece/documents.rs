//! Packed documents: keeping them whole, keeping them apart, and masking their words.

use wordpiece_arrow::loader::{Batch, Loader, LoaderOptions};
use wordpiece_arrow::runner::EncodeJob;
use wordpiece_arrow::{EncodeOptions, Extra, Padding, Side, Tokenizer};

use crate::loader::epoch;
use crate::shards::corpus;
use crate::support::{BERT, ROOT, Scratch, assert_mentions, ids_of, rows_of};

fn rows_of_64() -> EncodeOptions {
    EncodeOptions::new()
        .context_size(64)
        .padding(Padding::MaxLength)
}

fn packing(scratch: &Scratch, options: EncodeOptions) -> EncodeJob {
    scratch
        .job("in")
        .options(options)
        .pack(true)
        .overwrite(true)
}

fn whole_epoch(scratch: &Scratch, options: impl FnOnce(LoaderOptions) -> LoaderOptions) -> Batch {
    let loader = Loader::open(&scratch.path("out"), options(LoaderOptions::new(100_000))).unwrap();
    epoch(&loader, 0).remove(0)
}

fn documents(batch: &Batch) -> Vec<Vec<i32>> {
    let attended = batch
        .input_ids()
        .iter()
        .zip(batch.attention_mask())
        .filter(|(_, mask)| **mask == 1);
    let ids = Vec::from_iter(attended.map(|(id, _)| *id));
    let ends = batch.documents().unwrap().cu_seqlens();
    ends.windows(2)
        .map(|ends| ids[ends[0] as usize..ends[1] as usize].to_vec())
        .collect()
}

#[test]
fn whole_documents_fill_rows_alike_on_any_threads_and_after_a_crash() {
    let scratch = Scratch::new();
    let (texts, columns) = corpus(3000, 12);
    scratch.parquet("in", &columns, 500);
    let job = |threads| {
        packing(&scratch, rows_of_64())
            .whole_documents(true)
            .shard_size(60_000)
            .threads(threads)
    };
    let totals = job(1).run().unwrap().totals;
    assert!(totals.padding_tokens * 99 < totals.tokens, "{totals:?}");
    let shards = scratch.shard_bytes("out");
    assert!(shards.len() > 1);
    std::fs::remove_dir_all(scratch.path("out")).unwrap();
    job(4).run().unwrap();
    assert!(scratch.shard_bytes("out") == shards);
    scratch.cut_short("out");
    job(2).run().unwrap();
    assert!(scratch.shard_bytes("out") == shards);

    let batch = whole_epoch(&scratch, |options| options.separate_documents(true));
    assert_eq!(batch.other_columns().num_columns(), 0);
    let mut found = documents(&batch);
    let mut expected = Vec::from_iter(texts.iter().map(|text| ids_of(text)));
    found.sort();
    expected.sort();
    assert!(found == expected);
}

#[test]
fn a_long_document_fills_rows_of_its_own() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "a b\nc d e f g h i j k\nl\n");
    let rows = scratch.encoded("in.txt --pack --whole-documents --context-size 8");
    assert_eq!(
        rows_of(&rows["document_lengths"]),
        [&[8][..], &[4, 3], &[3]]
    );
}

#[test]
fn documents_are_found_by_stored_positions_or_by_their_special_tokens() {
    let scratch = Scratch::new();
    scratch.parquet("in", &corpus(300, 40).1, 64);
    for side in [Side::Right, Side::Left] {
        let options = rows_of_64().padding_side(side);
        packing(&scratch, options.clone().with(Extra::PositionIds))
            .run()
            .unwrap();
        let stored = whole_epoch(&scratch, |options| options);
        let by_positions = whole_epoch(&scratch, |options| options.separate_documents(true));
        assert_eq!(
            by_positions.token_column("position_ids"),
            stored.token_column("position_ids")
        );
        packing(&scratch, options).run().unwrap();
        assert!(whole_epoch(&scratch, |options| options.separate_documents(true)) == by_positions);
    }
    packing(&scratch, rows_of_64().add_special_tokens(false))
        .run()
        .unwrap();
    let refusal = Loader::open(
        &scratch.path("out"),
        LoaderOptions::new(1).separate_documents(true),
    );
    assert_mentions(refusal.unwrap_err(), &["position_ids"]);
}

#[test]
fn a_token_attends_within_its_document_and_its_reach() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "a\n\n");
    scratch.encoded("in.txt --pack --keep-blank-lines --context-size 6");
    let batch = whole_epoch(&scratch, |options| {
        options.separate_documents(true).first_position(2)
    });
    assert_eq!(
        batch.token_column("position_ids").unwrap(),
        [2, 3, 4, 2, 3, 1]
    );
    let drawn = |reach| {
        let mask = batch.documents().unwrap().mask(reach);
        Vec::from_iter(mask.chunks(6).map(|row| {
            String::from_iter(row.iter().map(|&add| if add == 0.0 { '#' } else { '.' }))
        }))
    };
    assert_eq!(
        drawn(None),
        ["###...", "###...", "###...", "...##.", "...##.", ".....#"]
    );
    assert_eq!(
        drawn(Some(1)),
        ["##....", "###...", ".##...", "...##.", "...##.", ".....#"]
    );
}

#[test]
fn whole_words_are_masked_in_packed_rows_of_every_family() {
    let scratch = Scratch::new();
    scratch.parquet("in", &corpus(300, 20).1, 64);
    let families = ["bpe", "unigram", "byte-level", "word"];
    let stored = families.map(|family| {
        Tokenizer::load(&format!("{ROOT}/tests/fixtures/v1/families/{family}")).unwrap()
    });
    for tokenizer in stored.iter().chain([&*BERT]) {
        packing(&scratch, rows_of_64().with(Extra::WordIds))
            .tokenizer(tokenizer.clone())
            .run()
            .unwrap();
        let masked = |options: LoaderOptions| options.mlm_probability(0.5).whole_word_mask(true);
        let by_word_ids = whole_epoch(&scratch, masked);
        let by_spelling = whole_epoch(&scratch, |options| masked(options).columns([""; 0]));
        assert!(by_spelling.token_column("word_ids").is_none());
        assert!(
            by_spelling.labels() == by_word_ids.labels(),
            "{tokenizer:?}"
        );
        assert!(
            by_spelling
                .labels()
                .unwrap()
                .iter()
                .any(|&label| label != -100)
        );
    }
}

#[test]
fn at_least_one_word_of_each_row_can_be_masked() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "sunflowers unaffable\n".repeat(50) + "\n");
    scratch.encoded("in.txt --keep-blank-lines --padding none");
    let batch = whole_epoch(&scratch, |options| {
        options
            .mlm_probability(0.0)
            .whole_word_mask(true)
            .mask_at_least_one(true)
    });
    let chosen = |row: &[i32]| Vec::from_iter((0..row.len()).filter(|&at| row[at] != -100));
    let rows = std::collections::BTreeSet::from_iter(
        batch
            .labels()
            .unwrap()
            .chunks(batch.length())
            .take(50)
            .map(chosen),
    );
    assert_eq!(Vec::from_iter(rows), [[1, 2, 3], [4, 5, 6]]);
}
