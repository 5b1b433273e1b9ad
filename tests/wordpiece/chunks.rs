//! Where chunks end, and jobs that write or pack them.

use arrow_array::cast::AsArray;
use fastrand::Rng;
use wordpiece_arrow::{EncodeOptions, Tokenizer, kernels};

use crate::support::{
    BERT, ROOT, Scratch, assert_mentions, ids_of, rows_of, sentence, shown, strings, word_lists,
};

/// The chunks that have `room` tokens for text.
fn chunks(text: &str, room: usize, overlap: usize) -> Vec<String> {
    let options = EncodeOptions::new()
        .context_size(room + 2)
        .whole_sentences(true);
    let lists = kernels::windows(&BERT, &strings([text]), &options.overlap(overlap)).unwrap();
    shown(&lists.values().as_struct()["text"])
}

#[test]
fn a_chunk_ends_at_the_best_pause_that_leaves_it_reasonably_full() {
    let cases: [(&str, &[&str]); 11] = [
        (
            "We ran far away.\n\nIt is. So it was then.",
            &["We ran far away.", "It is. So it was then."],
        ),
        (
            "Go.\n\nIt is red. So it was then.",
            &["Go.\n\nIt is red.", "So it was then."],
        ),
        (
            "We ran far\r\nIt is red and so it was",
            &["We ran far", "It is red and so it was"],
        ),
        (
            "It is red. We\nran far and then we sat",
            &["It is red.", "We\nran far and then we sat"],
        ),
        (
            "we all\nran far and then we sat down",
            &["we all", "ran far and then we sat down"],
        ),
        (
            "He said \"go!\" We ran far and sat.",
            &["He said \"go!\"", "We ran far and sat."],
        ),
        (
            "It is 3.5 m. long and so red",
            &["It is 3.5 m. long", "and so red"],
        ),
        (
            "so it was that all of the men's",
            &["so it was that all of the", "men's"],
        ),
        ("we all saw a?B=c&d", &["we all saw", "a?B=c&d"]),
        (
            "山は高い。川は長いです。",
            &["山は高い。", "川は長いです。"],
        ),
        (" \n ", &[""]),
    ];
    for (text, expected) in cases {
        assert_eq!(chunks(text, 8, 0), expected);
    }
}

#[test]
fn an_overlap_is_whole_sentences_and_gives_way_to_the_next() {
    let text = "We ran. It is red. So be it. We all sat on a long old log.";
    let expected = [
        "We ran. It is red.",
        "It is red. So be it.",
        "We all sat on a long old log.",
    ];
    assert_eq!(chunks(text, 10, 5), expected);
    assert_eq!(chunks(text, 10, 3)[1], "So be it.");
}

#[test]
fn an_overlap_splits_no_word_that_needs_more_tokens_without_its_space() {
    let tokenizer =
        Tokenizer::load(&format!("{ROOT}/tests/fixtures/v1/families/byte-level")).unwrap();
    let mut random = Rng::with_seed(3);
    let text = Vec::from_iter((0..20).map(|_| format!("a {}", sentence(&mut random, 9)))).join(" ");
    let text = text.replace("  ", " ");
    let options = EncodeOptions::new()
        .context_size(20)
        .whole_words(true)
        .overlap(17);
    let lists = kernels::windows(&tokenizer, &strings([text.as_str()]), &options).unwrap();
    let words = Vec::from_iter(text.split(' '));
    for chunk in shown(&lists.values().as_struct()["text"]) {
        assert!(
            chunk.split(' ').all(|word| words.contains(&word)),
            "{chunk}"
        );
    }
}

#[test]
fn truncation_ends_at_a_sentence_and_keeps_the_prefix() {
    let options = EncodeOptions::new()
        .context_size(10)
        .whole_sentences(true)
        .prefix("query: ");
    let row = BERT.encode("It is red. So it was then.", &options).unwrap();
    let ids = Vec::from_iter(row.input_ids().iter().map(|&id| id as i32));
    assert_eq!(ids, ids_of("query: It is red."));
    let refusal = kernels::windows(&BERT, &word_lists(&[&["a", "b"]]), &options).unwrap_err();
    assert_mentions(refusal, &["already split"]);
}

#[test]
fn a_job_writes_the_chunks_that_the_kernel_gives() {
    let mut random = Rng::with_seed(1);
    let mut document = |_| {
        let sentences = (0..random.usize(..40)).map(|_| format!("A {}.", sentence(&mut random, 9)));
        Vec::from_iter(sentences).join(" ")
    };
    let texts = Vec::from_iter((0..40).map(&mut document));
    let column = strings(texts.iter().map(String::as_str));
    let scratch = Scratch::new();
    scratch.parquet("in.parquet", &[("text", column.clone())], 16);
    let bytes = format!("{ROOT}/tests/fixtures/v1/families/byte-level");
    for (flags, options) in [
        (
            "--whole-sentences",
            EncodeOptions::new().whole_sentences(true),
        ),
        (
            "--whole-words --overlap 9",
            EncodeOptions::new().whole_words(true).overlap(9),
        ),
        ("--overlap 3", EncodeOptions::new().overlap(3)),
    ] {
        let rows = scratch.encoded(&format!(
            "in.parquet --tokenizer {bytes} --context-size 40 --padding none --prefix the: --shard-size 900 {flags} \
             --with window_text,char_start,char_end"
        ));
        let options = options.context_size(40).prefix("the:");
        let lists = kernels::windows(&Tokenizer::load(&bytes).unwrap(), &column, &options).unwrap();
        let expected = lists.values().as_struct();
        assert_eq!(shown(&rows["window_text"]), shown(&expected["text"]));
        for name in ["char_start", "char_end", "window_index", "input_ids"] {
            assert_eq!(
                shown(&rows[name]),
                shown(&expected[name]),
                "{name} with {flags}"
            );
        }
    }
    let refusal = scratch.refusal("in.parquet --with window_text --truncation none");
    assert_mentions(refusal, &["need truncation"]);
}

#[test]
fn each_packed_piece_of_a_document_has_its_own_special_tokens() {
    let mut random = Rng::with_seed(2);
    let lines = (0..60).map(|_| format!("a {}\n", sentence(&mut random, 90)));
    let scratch = Scratch::new();
    scratch.write("in.txt", String::from_iter(lines));
    let common =
        "in.txt --context-size 16 --overlap 2 --whole-words --padding none --shard-size 300";
    let mut windows = rows_of(&scratch.encoded(common)["input_ids"]);
    let packed = scratch.encoded(&format!("{common} --pack --whole-documents"));
    let mut pieces = Vec::new();
    for (mut row, lengths) in rows_of(&packed["input_ids"])
        .into_iter()
        .zip(rows_of(&packed["document_lengths"]))
    {
        assert!(row.len() <= 16);
        pieces.extend(
            lengths
                .iter()
                .map(|&length| Vec::from_iter(row.drain(..length as usize))),
        );
    }
    assert!(packed.num_rows() < windows.len());
    windows.sort();
    pieces.sort();
    assert_eq!(pieces, windows);

    let whole_run = scratch.shard_bytes("out");
    scratch.lose_shards("out", 1..);
    let again = format!("encode -o out {common} --pack --whole-documents");
    scratch.stdout(&Vec::from_iter(again.split(' ')));
    assert_eq!(scratch.shard_bytes("out"), whole_run);
    assert_mentions(
        scratch.refusal(&format!("{common} --pack")),
        &["--whole-documents"],
    );
}

#[test]
fn each_packed_piece_gets_the_end_token_where_the_template_has_none() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "one two three four five\n");
    let rows = scratch.encoded(
        "in.txt --pack --whole-documents --overlap 0 --context-size 4 --no-special-tokens --end-token [SEP] --padding none",
    );
    let ended = |text| ids_of(text)[1..].to_vec();
    assert_eq!(
        rows_of(&rows["input_ids"]),
        ["one two three", "four five"].map(ended)
    );
}
