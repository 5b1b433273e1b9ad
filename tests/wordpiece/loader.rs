//! The data loader.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use fastrand::Rng;
use futures::TryStreamExt;
use wordpiece_arrow::loader::{Batch, Loader, LoaderOptions, LoaderState, Remainder};
use wordpiece_arrow::{EncodeOptions, Extra, Padding, Side, Tokenizer};

use crate::kernels::integer_lists;
use crate::shards::corpus;
use crate::support::{BERT, Scratch, assert_mentions, ids_of, rows_of, whole, word_lists};

pub fn epoch(loader: &Loader, epoch: u64) -> Vec<Batch> {
    loader.epoch(epoch).unwrap().map(Result::unwrap).collect()
}

pub fn row_ids(batches: &[Batch]) -> Vec<i64> {
    batches
        .iter()
        .flat_map(|batch| {
            batch.other_columns()["id"]
                .as_primitive::<Int64Type>()
                .values()
                .to_vec()
        })
        .collect()
}

fn written(rows: usize, options: EncodeOptions) -> (Scratch, Vec<String>) {
    let (scratch, (texts, columns)) = (Scratch::new(), corpus(rows, 20));
    scratch.parquet("in", &columns, 64);
    scratch
        .job("in")
        .keep(["id"])
        .options(options)
        .shard_size(4000)
        .run()
        .unwrap();
    (scratch, texts)
}

#[test]
fn each_row_comes_once_and_a_resumed_loader_goes_on_exactly() {
    let mut random = Rng::with_seed(1);
    for _ in 0..60 {
        let scratch = Scratch::new();
        let mut rows = 0;
        for file in 0..random.usize(1..5) {
            let ids = Vec::from_iter(rows..rows + [0, 1, 7, 40][random.usize(..4)]);
            let tokens = Vec::from_iter(ids.iter().map(|&id| vec![id; random.usize(..6)]));
            rows += ids.len() as i64;
            let columns = [
                (
                    "input_ids",
                    integer_lists(&Vec::from_iter(tokens.iter().map(Vec::as_slice))),
                ),
                ("id", Arc::new(Int64Array::from(ids)) as _),
            ];
            scratch.parquet(&format!("in/{file}.parquet"), &columns, random.usize(1..20));
        }
        let ranks = random.usize(1..4);
        let workers = random.usize(1..4);
        let batch_size = random.usize(1..9);
        let drops = random.bool();
        let drop_last = random.u8(..4) == 0;
        let options = LoaderOptions::new(batch_size)
            .pad_id(0)
            .drop_last(drop_last)
            .shuffle_bytes(1 << random.u32(10..17))
            .group_by_length(random.bool());
        let options = options.remainder(if drops {
            Remainder::Drop
        } else {
            Remainder::Repeat
        });
        let options = if random.bool() {
            options.seed(random.u64(..))
        } else {
            options
        };
        let mut seen = Vec::new();
        for rank in 0..ranks {
            let alone =
                Loader::open(&scratch.path("in"), options.clone().rank(rank, ranks)).unwrap();
            let of_rank = epoch(&alone, 3);
            let mut full = of_rank.iter().rev().skip(usize::from(!drop_last));
            assert!(full.all(|batch| batch.num_rows() == batch_size));
            seen.extend(row_ids(&of_rank));
            for worker in 0..workers {
                let loader = alone.worker(worker, workers).unwrap();
                let batches = epoch(&loader, 3);
                assert_eq!(batches.len() as u64, loader.num_batches());
                assert!(
                    batches
                        .iter()
                        .eq(of_rank.iter().skip(worker).step_by(workers))
                );
                let mut interrupted = loader.epoch(3).unwrap();
                let taken = random.usize(..=batches.len());
                interrupted.by_ref().take(taken).for_each(drop);
                let state = LoaderState::from_json(&interrupted.state().to_json()).unwrap();
                assert_eq!(
                    Vec::from_iter(loader.resume(&state).unwrap().map(Result::unwrap)),
                    batches[taken..]
                );
            }
            for batch in &of_rank {
                let ids = batch.input_ids().chunks(batch.length().max(1));
                let masks = batch.attention_mask().chunks(batch.length().max(1));
                for ((ids, mask), id) in ids.zip(masks).zip(row_ids(std::slice::from_ref(batch))) {
                    assert_eq!(
                        ids,
                        Vec::from_iter(mask.iter().map(|attends| attends * id as i32))
                    );
                }
            }
        }
        let rows = rows as usize;

        let given = seen.len();
        let share = if drops {
            rows / ranks
        } else {
            rows.div_ceil(ranks)
        };
        assert_eq!(
            given,
            ranks
                * if drop_last {
                    share - share % batch_size
                } else {
                    share
                }
        );
        assert_eq!(
            std::collections::HashSet::<i64>::from_iter(seen).len(),
            given.min(rows),
            "{options:?}"
        );
    }
}

#[test]
fn batches_hold_what_the_shards_do() {
    let extras = EncodeOptions::new()
        .context_size(32)
        .padding(Padding::MaxLength)
        .with(Extra::WordIds)
        .with(Extra::OffsetMapping);
    for options in [extras.clone(), extras.padding_side(Side::Left)] {
        let (scratch, _) = written(300, options);
        let stored = scratch.read("out");
        let batches = epoch(
            &Loader::open(&scratch.path("out"), LoaderOptions::new(64)).unwrap(),
            0,
        );
        for name in ["input_ids", "attention_mask", "token_type_ids", "word_ids"] {
            assert_eq!(
                Vec::from_iter(
                    batches
                        .iter()
                        .flat_map(|batch| batch.token_column(name).unwrap().to_vec())
                ),
                rows_of(&stored[name]).concat(),
                "{name}"
            );
        }
        let offsets = rows_of(stored["offset_mapping"].as_list::<i32>().values()).concat();
        assert_eq!(
            batches[0].token_column("offset_mapping").unwrap(),
            &offsets[..64 * 32 * 2]
        );
        let foreign = Loader::open(&scratch.path("out/*.parquet"), LoaderOptions::new(64)).unwrap();
        assert_eq!(
            futures::executor::block_on(
                foreign
                    .epoch(0)
                    .unwrap()
                    .into_stream()
                    .try_collect::<Vec<_>>()
            )
            .unwrap(),
            batches
        );
    }
}

#[test]
fn the_order_is_a_function_of_seed_and_epoch_and_grouping_saves_padding() {
    let (scratch, texts) = written(
        500,
        EncodeOptions::text_only()
            .padding(Padding::MaxLength)
            .context_size(64),
    );
    let open = |options: LoaderOptions| {
        Loader::open(&scratch.path("out"), options.padding(Padding::Longest)).unwrap()
    };
    let order = |seed, number| row_ids(&epoch(&open(LoaderOptions::new(10).seed(seed)), number));
    assert!(order(1, 0) == order(1, 0) && order(1, 0) != order(1, 1) && order(1, 0) != order(2, 0));
    assert!(
        order(1, 0)
            .windows(2)
            .filter(|pair| pair[1] == pair[0] + 1)
            .count()
            < 25
    );
    let positions = |grouped| -> usize {
        let batches = epoch(
            &open(LoaderOptions::new(10).seed(1).group_by_length(grouped)),
            0,
        );
        for batch in &batches {
            let rows = Vec::from_iter(
                row_ids(std::slice::from_ref(batch))
                    .into_iter()
                    .map(|id| ids_of(&texts[id as usize])),
            );
            assert_eq!(
                batch.length(),
                rows.iter().map(|ids| ids.len() - 2).max().unwrap()
            );
            let pad = |ids: &Vec<i32>| {
                Vec::from_iter(
                    ids[1..ids.len() - 1]
                        .iter()
                        .copied()
                        .chain(std::iter::repeat(0))
                        .take(batch.length()),
                )
            };
            assert_eq!(batch.input_ids(), Vec::from_iter(rows.iter().flat_map(pad)));
        }
        batches.iter().map(|batch| batch.input_ids().len()).sum()
    };
    assert!(positions(true) * 4 < positions(false) * 3);
}

#[test]
fn a_rank_reads_only_its_own_shards_and_resuming_reads_no_earlier_ones() {
    let (scratch, _) = written(600, whole());
    let [first, second] = [0, 1].map(|rank| {
        Loader::open(&scratch.path("out"), LoaderOptions::new(10).rank(rank, 2)).unwrap()
    });
    let mut batches = first.epoch(0).unwrap();
    batches.by_ref().take(20).for_each(drop);
    std::fs::remove_file(&scratch.shard_paths("out")[0]).unwrap();
    assert_eq!(row_ids(&epoch(&second, 0)), Vec::from_iter(300..600));
    assert_eq!(
        first
            .resume(batches.state())
            .unwrap()
            .map(Result::unwrap)
            .count(),
        10
    );
    assert_mentions(
        first.epoch(0).unwrap().next().unwrap().unwrap_err(),
        &["part-000000-0000", "missing"],
    );
}

#[test]
fn masking_keeps_berts_proportions() {
    let (scratch, _) = written(
        3000,
        EncodeOptions::new()
            .context_size(40)
            .padding(Padding::MaxLength),
    );
    let all = |options: LoaderOptions, number| {
        epoch(
            &Loader::open(&scratch.path("out"), options).unwrap(),
            number,
        )
        .remove(0)
    };
    let plain = all(LoaderOptions::new(3000), 0);
    for whole_words in [false, true] {
        let options = LoaderOptions::new(3000)
            .mlm(true)
            .whole_word_mask(whole_words);
        let masked = all(options.clone(), 0);
        assert!(masked == all(options.clone(), 0) && masked != all(options, 1));
        let labels = masked.labels().unwrap();
        let mut fates = [0.0; 4];
        let mut split_words = 0;
        for (at, (&original, &id)) in plain.input_ids().iter().zip(masked.input_ids()).enumerate() {
            assert!(if labels[at] == -100 {
                id == original
            } else {
                labels[at] == original && original > 103
            });
            fates[if labels[at] == -100 {
                0
            } else if id == 103 {
                1
            } else if id == original {
                2
            } else {
                3
            }] += f64::from(original > 103);
            split_words += usize::from(
                BERT.id_to_token(original as u32).unwrap().starts_with("##")
                    && (labels[at] == -100) != (labels[at - 1] == -100),
            );
        }
        let shares = fates.map(|count| count / fates.iter().sum::<f64>());
        assert!(
            shares
                .iter()
                .zip([0.85, 0.12, 0.015, 0.015])
                .all(|(found, expected)| (found / expected - 1.0).abs() < 0.12),
            "{shares:?}"
        );
        assert_eq!(split_words == 0, whole_words);
    }
}

#[test]
fn word_labels_are_padded_with_the_ignored_label() {
    let scratch = Scratch::new();
    scratch.parquet(
        "in",
        &[
            ("text", word_lists(&[&["a", "b"], &["c"]])),
            ("tags", integer_lists(&[&[1, 2], &[3]])),
        ],
        2,
    );
    scratch.job("in").label_column("tags").run().unwrap();
    let batch = epoch(
        &Loader::open(&scratch.path("out"), LoaderOptions::new(2)).unwrap(),
        0,
    )
    .remove(0);
    assert_eq!(
        batch.labels().unwrap(),
        [-100, 1, 2, -100, -100, 3, -100, -100]
    );
}

#[test]
fn other_data_tokenizers_and_unfinished_runs_are_refused() {
    let ((scratch, _), (other, _)) = (written(50, whole()), written(51, whole()));
    let open = |scratch: &Scratch, options| Loader::open(&scratch.path("out"), options);
    let state = open(&scratch, LoaderOptions::new(4).tokenizer(BERT.clone()))
        .unwrap()
        .start_of(0);
    assert_mentions(
        open(&other, LoaderOptions::new(4))
            .unwrap()
            .resume(&state)
            .unwrap_err(),
        &["other data"],
    );
    assert_mentions(
        open(&scratch, LoaderOptions::new(5))
            .unwrap()
            .resume(&state)
            .unwrap_err(),
        &["batch_size 4"],
    );
    assert_mentions(
        LoaderState::from_json(r#"{"format_version": 4}"#).unwrap_err(),
        &["version 4"],
    );
    let cased = Tokenizer::builder()
        .ignore_case(false)
        .build_default()
        .unwrap();
    assert_mentions(
        open(&scratch, LoaderOptions::new(4).tokenizer(cased)).unwrap_err(),
        &["written with the tokenizer"],
    );
    scratch.cut_short("out");
    for source in ["out", "out/*.parquet"] {
        assert_mentions(
            Loader::open(&scratch.path(source), LoaderOptions::new(4)).unwrap_err(),
            &["not finished"],
        );
    }
}

#[test]
fn ranks_that_share_a_row_group_get_other_rows_each_epoch_and_share_a_checkpoint() {
    let (scratch, _) = written(40, whole());
    let [first, second] = [0, 1].map(|rank| {
        Loader::open(
            &scratch.path("out"),
            LoaderOptions::new(20)
                .seed(1)
                .rank(rank, 2)
                .mlm(false)
                .mlm_probability(0.5),
        )
        .unwrap()
    });
    let rows = |number| BTreeSet::from_iter(row_ids(&epoch(&first, number)));
    assert_ne!(rows(0), rows(1));
    let resumed = Vec::from_iter(
        second
            .resume(&first.start_of(4))
            .unwrap()
            .map(Result::unwrap),
    );
    assert!(resumed == epoch(&second, 4) && resumed[0].labels().is_none());
}

/// 2,800 rows, sorted into 14 classes, in 140 row groups.
fn sorted_by_class() -> Scratch {
    let scratch = Scratch::new();
    let columns = [
        ("input_ids", integer_lists(&[&[1i64; 20][..]; 2800])),
        ("id", Arc::new(Int64Array::from_iter_values(0..2800)) as _),
    ];
    scratch.parquet("in.parquet", &columns, 20);
    scratch
}

#[test]
fn every_stretch_of_every_rank_has_all_classes_of_sorted_input() {
    let scratch = sorted_by_class();
    // The whole, and a quarter of it.
    for (budget, seed) in [1 << 28, 180_000]
        .into_iter()
        .flat_map(|budget| [(budget, 1), (budget, 2)])
    {
        for rank in 0..8 {
            let options = LoaderOptions::new(10)
                .seed(seed)
                .rank(rank, 8)
                .shuffle_bytes(budget);
            let ids = row_ids(&epoch(
                &Loader::open(&scratch.path("in.parquet"), options).unwrap(),
                0,
            ));
            for half in ids.chunks(175) {
                let classes = BTreeSet::from_iter(half.iter().map(|id| id / 200));
                assert_eq!(classes.len(), 14, "{budget} bytes, rank {rank}");
            }
        }
    }
}

#[test]
fn the_budget_limits_a_pool_and_padding_is_no_part_of_it() {
    let first_batch = |source: String, budget| {
        let options = LoaderOptions::new(200).seed(1).shuffle_bytes(budget);
        row_ids(&epoch(&Loader::open(&source, options).unwrap(), 0)[..1])
    };
    let scratch = sorted_by_class();
    let groups = BTreeSet::from_iter(
        first_batch(scratch.path("in.parquet"), 100_000)
            .iter()
            .map(|id| id / 20),
    );
    assert!((15..=21).contains(&groups.len()), "{groups:?}");

    // Padded, these rows would take 4 MB.
    let scratch = Scratch::new();
    scratch.parquet("in", &corpus(2000, 20).1, 2000);
    scratch
        .job("in")
        .keep(["id"])
        .shard_size(50_000)
        .run()
        .unwrap();
    for source in ["out", "out/*.parquet"] {
        let ids = first_batch(scratch.path(source), 1 << 20);
        assert_eq!(ids, first_batch(scratch.path(source), 1 << 30));
    }
}

#[test]
fn rows_that_wait_for_the_next_pool_keep_all_their_columns() {
    let options = EncodeOptions::new()
        .context_size(40)
        .with(Extra::OffsetMapping)
        .with(Extra::WordIds);
    let (scratch, _) = written(
        300,
        options.padding(Padding::MaxLength).padding_side(Side::Left),
    );
    let rows = |batch_size| {
        let options = LoaderOptions::new(batch_size)
            .padding(Padding::MaxLength)
            .separate_documents(true);
        let batches = epoch(&Loader::open(&scratch.path("out"), options).unwrap(), 0);
        let column = |name| {
            Vec::from_iter(
                batches
                    .iter()
                    .flat_map(|batch| batch.token_column(name).unwrap().to_vec()),
            )
        };
        (
            row_ids(&batches),
            ["input_ids", "offset_mapping", "word_ids", "position_ids"].map(column),
        )
    };
    assert_eq!(rows(1), rows(77));
}

#[test]
fn a_masked_batch_always_has_a_label() {
    let scratch = Scratch::new();
    scratch.write("in.txt", "\n\n\nfox\nred fox\nowl\n");
    scratch.encoded("in.txt --keep-blank-lines --padding none");
    let loader = Loader::open(
        &scratch.path("out"),
        LoaderOptions::new(2).mlm_probability(0.001),
    )
    .unwrap();
    let labels = |batch: &Batch| {
        Vec::from_iter(
            batch
                .labels()
                .unwrap()
                .iter()
                .copied()
                .filter(|&label| label != -100),
        )
    };
    let found = Vec::from_iter(epoch(&loader, 0).iter().map(labels));
    assert_eq!(found[..2], [[101], [ids_of("fox")[1]]]);
    assert!(matches!(found[2][..], [label] if label > 103));
}

#[test]
fn a_foreign_mask_keeps_its_holes_when_its_padding_is_trimmed() {
    let lists = |rows: &[Vec<i32>]| -> arrow_array::ArrayRef {
        let rows = rows.iter().map(|row| Some(row.iter().copied().map(Some)));
        std::sync::Arc::new(arrow_array::ListArray::from_iter_primitive::<
            arrow_array::types::Int32Type,
            _,
            _,
        >(rows))
    };
    let padded = |row: &[i32]| [row, &[0; 40]].concat();
    for middle in [1, 0, 2] {
        let scratch = Scratch::new();
        let ids = lists(&[padded(&[5, 6, 7]), padded(&[8, 0, 0])]);
        let masks = lists(&[padded(&[1, middle, 1]), padded(&[1, 0, 0])]);
        let file = scratch.parquet(
            "in.parquet",
            &[("input_ids", ids), ("attention_mask", masks)],
            10,
        );
        let options = LoaderOptions::new(2).pad_id(0).padding(Padding::Longest);
        let loader = Loader::open(&file, options).unwrap();
        let batch = loader.epoch(0).unwrap().next().unwrap().unwrap();
        assert_eq!(batch.input_ids(), [5, 6, 7, 8, 0, 0]);
        assert_eq!(batch.attention_mask(), [1, middle, 1, 1, 0, 0]);
    }
}
