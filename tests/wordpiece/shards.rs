//! What a job writes.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use fastrand::Rng;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use wordpiece_arrow::kernels::{self, Input};
use wordpiece_arrow::runner::{OnNull, Plan, Progress, Workers};
use wordpiece_arrow::shards::{Compression, Run};
use wordpiece_arrow::{EncodeOptions, ErrorKind, Extra, Padding, Side, Tokenizer};

use crate::kernels::integer_lists;
use crate::support::{
    Scratch, assert_mentions, ids_of, parquet_bytes, rows_of, sentence, shown, strings, whole,
    word_lists,
};

pub fn corpus(rows: usize, most_words: usize) -> (Vec<String>, [(&'static str, ArrayRef); 2]) {
    let mut random = Rng::with_seed(rows as u64);
    let texts = Vec::from_iter((0..rows).map(|_| sentence(&mut random, most_words)));
    let columns = [
        (
            "id",
            Arc::new(Int64Array::from_iter_values(0..rows as i64)) as ArrayRef,
        ),
        ("text", strings(texts.iter().map(String::as_str))),
    ];
    (texts, columns)
}

/// The same columns, by way of the kernel and `ArrowWriter`.
fn through_arrow_writer(
    tokenizer: &Tokenizer,
    input: Input,
    options: &EncodeOptions,
) -> RecordBatch {
    let encoded = kernels::encode(tokenizer, input, options).unwrap();
    let columns = Vec::from_iter(
        encoded
            .column_names()
            .into_iter()
            .zip(encoded.columns().iter().cloned()),
    );
    let bytes = bytes::Bytes::from(parquet_bytes(&columns, Default::default()));
    ParquetRecordBatchReader::try_new(bytes, 1 << 20)
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
}

#[test]
fn our_pages_read_back_as_arrow_writers_do() {
    let special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"].map(String::from);
    let wide = Tokenizer::builder()
        .build_from_tokens(
            (0..70_000)
                .map(|word| format!("w{word}"))
                .chain(special.clone()),
        )
        .unwrap();
    let narrow = Tokenizer::builder()
        .build_from_tokens(special.into_iter().chain(["w1".into()]))
        .unwrap();
    let mut random = Rng::with_seed(1);
    let mut texts = Vec::from_iter((0..400).map(|_| {
        String::from_iter(
            (0..random.usize(..4).pow(3)).map(|_| format!("w{} ", random.u32(..70_000))),
        )
    }));
    texts[200] = String::from_iter((0..70_000).map(|word| format!("w{word} ")));
    let (texts, pairs) = (
        strings(texts.iter().map(String::as_str)),
        strings(texts.iter().rev().map(String::as_str)),
    );
    let padded = EncodeOptions::new().padding(Padding::MaxLength);
    let cases = [
        (
            &wide,
            whole().add_special_tokens(false),
            false,
            Compression::None,
        ),
        (
            &narrow,
            whole().pad_to_multiple_of(8).padding_side(Side::Left),
            true,
            Compression::Zstd,
        ),
        (
            &wide,
            padded.clone().context_size(6000),
            true,
            Compression::Snappy,
        ),
        (
            &narrow,
            padded
                .context_size(20)
                .with(Extra::OffsetMapping)
                .with(Extra::WordIds)
                .with(Extra::Length),
            false,
            Compression::Snappy,
        ),
    ];
    for (tokenizer, options, has_pair, compression) in cases {
        let scratch = Scratch::new();
        scratch.parquet(
            "in",
            &[("text", texts.clone()), ("pair", pairs.clone())],
            150,
        );
        let job = scratch
            .job("in")
            .tokenizer(tokenizer.clone())
            .options(options.clone())
            .compression(compression);
        let (job, input) = if has_pair {
            (job.pair_column("pair"), Input::new(&texts).pair(&pairs))
        } else {
            (job, Input::new(&texts))
        };
        job.run().unwrap();
        assert!(
            scratch.read("out").columns()
                == through_arrow_writer(tokenizer, input, &options).columns(),
            "{options:?}"
        );
    }
}

#[test]
fn pages_of_random_shapes_read_back_as_arrow_writers_do() {
    let mut random = Rng::with_seed(2);
    for _ in 0..60 {
        let most_words = random.usize(..8).pow(3);
        let texts =
            Vec::from_iter((0..random.usize(1..90)).map(|_| sentence(&mut random, most_words)));
        let texts = strings(texts.iter().map(String::as_str));
        let mut options = EncodeOptions::new()
            .context_size(8 * random.usize(1..40))
            .add_special_tokens(random.bool())
            .padding(random.choice([Padding::None, Padding::MaxLength]).unwrap())
            .padding_side(random.choice([Side::Left, Side::Right]).unwrap());
        for extra in [
            Extra::OffsetMapping,
            Extra::WordIds,
            Extra::SpecialTokensMask,
            Extra::PositionIds,
        ] {
            if random.bool() {
                options = options.with(extra);
            }
        }
        let scratch = Scratch::new();
        scratch.parquet("in", &[("text", texts.clone())], 40);
        scratch.job("in").options(options.clone()).run().unwrap();
        let expected = through_arrow_writer(&crate::support::BERT, Input::new(&texts), &options);
        assert!(
            scratch.read("out").columns() == expected.columns(),
            "{options:?}"
        );
    }
}

#[test]
fn the_windows_of_one_row_are_divided_among_shards_and_resume_there() {
    let scratch = Scratch::new();
    let text = sentence(&mut Rng::with_seed(3), 5).repeat(400);
    scratch.parquet("in", &[("text", strings(["a fox", &text, "the end"]))], 3);
    let options = EncodeOptions::new().context_size(16).overlap(12);
    let job = scratch
        .job("in")
        .keep(["text"])
        .options(options.clone())
        .shard_size(2000);
    assert!(job.run().unwrap().shards > 3);
    let windows = crate::support::BERT.windows(&text, &options).unwrap();
    assert_eq!(scratch.read("out").num_rows(), windows.len() + 2);
    let clean = scratch.shard_bytes("out");
    std::fs::remove_file(scratch.path("out/.wordpiece/manifest.json")).unwrap();
    std::fs::remove_file(&scratch.shard_paths("out")[2]).unwrap();
    job.run().unwrap();
    assert!(scratch.shard_bytes("out") == clean);
}

#[test]
fn bytes_depend_on_neither_threads_nor_where_a_run_resumes() {
    let (scratch, (texts, columns)) = (Scratch::new(), corpus(600, 30));
    scratch.parquet("in/a.parquet", &columns, 250);
    scratch.write(
        "in/b.csv",
        String::from_iter(
            ["id,text\n".into()]
                .into_iter()
                .chain(texts.iter().map(|text| format!("7,\"{text}\"\n"))),
        ),
    );
    let windows = EncodeOptions::new()
        .context_size(16)
        .overlap(4)
        .with(Extra::SourceRow);
    for job in [
        scratch.job("in").keep(["id"]).options(windows),
        scratch.job("in").pack(true),
    ] {
        let job = job.shard_size(9000);
        job.clone().overwrite(true).threads(1).run().unwrap();
        let clean = scratch.shard_bytes("out");
        assert!(
            clean
                .keys()
                .any(|name| name.to_str().unwrap().ends_with("0002.parquet"))
        );
        for (index, shard) in scratch.shard_paths("out").iter().enumerate() {
            std::fs::remove_file(shard).unwrap();
            let summary = job.clone().threads(1 + index % 4).run().unwrap();
            assert_eq!(summary.reused_shards, clean.len() - 1);
            assert!(scratch.shard_bytes("out") == clean, "{shard:?}");
        }
        assert_eq!(
            Run::open(&scratch.path("out")).unwrap().verify().unwrap(),
            []
        );
    }
}

#[test]
fn units_can_run_anywhere_and_in_any_order() {
    let (scratch, (texts, columns)) = (Scratch::new(), corpus(300, 10));
    scratch.parquet("in", &columns, 50);
    let plan = scratch
        .job("in")
        .keep(["id"])
        .shard_size(3000)
        .plan()
        .unwrap();
    assert_mentions(plan.finish().unwrap_err(), &["not finished"]);
    assert_eq!(
        Run::open(&scratch.path("out")).unwrap_err().kind(),
        ErrorKind::Conflict
    );
    for unit in (0..plan.num_units()).rev().chain([0]) {
        Plan::open(&scratch.path("out"))
            .unwrap()
            .run_unit(unit, &Workers::new(Some(1)).unwrap(), &Progress::new())
            .unwrap();
    }
    assert!(plan.num_units() > 2 && plan.finish().unwrap().totals.rows == 300);
    assert_eq!(
        rows_of(&scratch.read("out")["input_ids"]),
        Vec::from_iter(texts.iter().map(|text| ids_of(text)))
    );
}

#[test]
fn packing_drops_no_token_and_restarts_positions() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "a b\nc d e f g h\ni\n");
    scratch
        .job("in.txt")
        .pack(true)
        .options(
            EncodeOptions::new()
                .context_size(6)
                .padding(Padding::MaxLength)
                .with(Extra::PositionIds),
        )
        .run()
        .unwrap();
    let shards = scratch.read("out");
    assert_eq!(
        rows_of(&shards["input_ids"]).concat(),
        [
            ids_of("a b"),
            ids_of("c d e f g h"),
            ids_of("i"),
            vec![0; 3]
        ]
        .concat()
    );
    assert_eq!(
        rows_of(&shards["position_ids"]),
        [[0, 1, 2, 3, 0, 1], [0, 1, 2, 3, 4, 5], [0, 1, 2, 0, 0, 0]]
    );
    assert_eq!(rows_of(&shards["attention_mask"])[2], [1, 1, 1, 0, 0, 0]);
    assert_mentions(
        scratch
            .job("absent")
            .pack(true)
            .keep(["id"])
            .run()
            .unwrap_err(),
        &["packing", "kept"],
    );
}

#[test]
fn windows_repeat_kept_columns_and_labels_follow_words() {
    let scratch = Scratch::new();
    let words = word_lists(&[&["a", "sunflowers"], &["b"]]);
    scratch.parquet(
        "in",
        &[
            ("text", words.clone()),
            ("tags", integer_lists(&[&[1, 2], &[3]])),
            ("id", strings(["x", "y"])),
        ],
        10,
    );
    scratch
        .job("in")
        .label_column("tags")
        .keep(["id"])
        .options(
            EncodeOptions::new()
                .padding(Padding::None)
                .context_size(5)
                .overlap(1)
                .with(Extra::SourceRow),
        )
        .run()
        .unwrap();
    let shards = scratch.read("out");
    assert_eq!(
        [
            shown(&shards["id"]),
            shown(&shards["window_index"]),
            shown(&shards["source_row"])
        ],
        [["x", "x", "y"], ["0", "1", "0"], ["0", "0", "1"]]
    );
    assert_eq!(
        rows_of(&shards["labels"]),
        [
            vec![-100, 1, 2, -100, -100],
            vec![-100; 4],
            vec![-100, 3, -100]
        ]
    );
    scratch.parquet(
        "uneven",
        &[("text", words), ("tags", integer_lists(&[&[1, 2], &[]]))],
        10,
    );
    assert_mentions(
        scratch
            .job("uneven")
            .label_column("tags")
            .overwrite(true)
            .run()
            .unwrap_err(),
        &["uneven", "row 2", "0 labels"],
    );
}

#[test]
fn nulls_are_counted_whatever_becomes_of_them() {
    let scratch = Scratch::new();
    scratch.parquet("in", &[("text", strings([Some("🫨 a b c"), None]))], 10);
    let run = |action| {
        scratch
            .job("in")
            .options(
                EncodeOptions::new()
                    .context_size(4)
                    .padding(Padding::MaxLength),
            )
            .on_null(action)
            .overwrite(true)
            .run()
    };
    let totals = run(OnNull::Empty).unwrap().totals;
    assert_eq!(
        [
            totals.rows,
            totals.null_rows,
            totals.tokens,
            totals.padding_tokens,
            totals.unknown_tokens,
            totals.truncated_rows
        ],
        [2, 1, 6, 2, 1, 1]
    );
    assert_eq!(
        run(OnNull::Skip)
            .map(|summary| (summary.totals.rows, summary.totals.null_rows))
            .unwrap(),
        (1, 1)
    );
    assert_mentions(run(OnNull::Fail).unwrap_err(), &["row 2", "null"]);
}

#[test]
fn another_job_is_refused_by_name_and_overwrite_touches_only_our_files() {
    let scratch = Scratch::new();
    for name in ["in/a.txt", "in/b.txt"].iter() {
        drop(scratch.write(name, "one\ntwo\n"));
    }
    let job = scratch.job("in").shard_size(1);
    job.run().unwrap();
    let before = scratch.shard_bytes("out");
    assert_mentions(
        job.clone()
            .options(whole().context_size(9))
            .run()
            .unwrap_err(),
        &["context_size was 512 and is now 9"],
    );
    assert_mentions(
        job.clone()
            .tokenizer(
                Tokenizer::builder()
                    .ignore_case(false)
                    .build_default()
                    .unwrap(),
            )
            .run()
            .unwrap_err(),
        &["tokenizer was"],
    );
    scratch.write("in/a.txt", "changed\n");
    std::fs::rename(scratch.path("in/b.txt"), scratch.path("in/c.txt")).unwrap();
    assert_mentions(
        job.run().unwrap_err(),
        &["a.txt has changed", "c.txt was added", "b.txt is gone"],
    );
    scratch.write("out/notes.md", "mine");
    assert_mentions(
        job.clone().overwrite(true).run().unwrap_err(),
        &["notes.md"],
    );
    assert!(scratch.shard_bytes("out") == before);
    std::fs::remove_file(scratch.path("out/notes.md")).unwrap();
    scratch.job("in").overwrite(true).run().unwrap();
    assert_eq!((before.len(), scratch.shard_paths("out").len()), (4, 1));
}

#[test]
fn verify_names_damaged_missing_and_extra_shards() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "one\ntwo\nthree\n");
    scratch.job("in.txt").shard_size(1).run().unwrap();
    let shards = scratch.shard_paths("out");
    let mut bytes = std::fs::read(&shards[0]).unwrap();
    bytes[20] ^= 1;
    std::fs::write(&shards[0], bytes).unwrap();
    std::fs::rename(&shards[1], scratch.path("out/part-000009-0000.parquet")).unwrap();
    let (code, stdout, _) = scratch.run(&["verify", "out"]);
    assert_eq!((code, stdout.lines().count()), (1, 3));
    assert_mentions(
        stdout,
        &[
            "000000-0000.parquet  damaged",
            "000000-0001.parquet  missing",
            "000009-0000.parquet  extra",
        ],
    );
}
