//! Several runs in one loader, and an epoch that is divided again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int32Array, Int64Array};
use fastrand::Rng;
use wordpiece_arrow::Tokenizer;
use wordpiece_arrow::loader::{Batch, Loader, LoaderOptions, LoaderState, Remainder};
use wordpiece_arrow::runner::EncodeJob;

use crate::loader::{epoch, row_ids};
use crate::support::{BERT, Scratch, assert_mentions, strings, whole};

/// A job whose rows have these ids, in many row groups.
fn job(scratch: &Scratch, folder: &str, ids: Range<i64>) -> EncodeJob {
    let texts = Vec::from_iter(ids.clone().map(|id| "word ".repeat(id as usize % 7)));
    let columns = [
        ("text", strings(texts.iter().map(String::as_str))),
        (
            "id",
            Arc::new(Int64Array::from_iter_values(ids.clone())) as _,
        ),
    ];
    let input = scratch.parquet(&format!("{}.parquet", ids.start), &columns, 16);
    EncodeJob::new([input], scratch.path(folder))
        .tokenizer(BERT.clone())
        .options(whole())
        .keep(["id"])
        .shard_size(400)
}

/// `wiki` has the ids below 1000, and `books` those above.
fn two_runs() -> Scratch {
    let scratch = Scratch::new();
    job(&scratch, "wiki", 0..160).run().unwrap();
    job(&scratch, "books", 1000..1040).run().unwrap();
    scratch
}

fn mixed(scratch: &Scratch, options: LoaderOptions) -> Loader {
    Loader::mix(
        [(scratch.path("wiki"), 0.7), (scratch.path("books"), 0.3)],
        options,
    )
    .unwrap()
}

fn joined(scratch: &Scratch, options: LoaderOptions) -> Loader {
    Loader::join([scratch.path("wiki"), scratch.path("books")], options).unwrap()
}

fn rest(loader: &Loader, state: &LoaderState) -> Vec<Batch> {
    loader.resume(state).unwrap().map(Result::unwrap).collect()
}

fn counts(ids: impl IntoIterator<Item = i64>) -> BTreeMap<i64, usize> {
    let mut counts = BTreeMap::new();
    for id in ids {
        *counts.entry(id).or_default() += 1;
    }
    counts
}

#[test]
fn a_list_joins_runs_and_a_mixture_goes_round_each_by_its_weight() {
    let scratch = two_runs();
    assert_eq!(
        row_ids(&epoch(&joined(&scratch, LoaderOptions::new(8)), 0)),
        Vec::from_iter((0..160).chain(1000..1040))
    );
    let mut all = Vec::new();
    for (number, rank) in (0..8).flat_map(|number| [(number, 0), (number, 1)]) {
        let loader = mixed(
            &scratch,
            LoaderOptions::new(8).rank(rank, 2).shuffle_bytes(8000),
        );
        let ids = row_ids(&epoch(&loader, number));
        let books = |ids: &[i64]| ids.iter().filter(|&&id| id >= 1000).count();
        assert!(ids.len() == 100 && (25..=35).contains(&books(&ids)));
        assert!((8..22).contains(&books(&ids[..50])));
        all.extend(ids);
    }
    let expected = (0..160)
        .map(|id| (id, 7))
        .chain((1000..1040).map(|id| (id, 12)));
    assert_eq!(counts(all), BTreeMap::from_iter(expected));
}

#[test]
fn a_small_weight_gets_its_share_among_many_ranks() {
    let scratch = two_runs();
    let runs = [(scratch.path("wiki"), 0.99), (scratch.path("books"), 0.01)];
    let of_rank = |rank| {
        row_ids(&epoch(
            &Loader::mix(runs.clone(), LoaderOptions::new(8).rank(rank, 20)).unwrap(),
            0,
        ))
    };
    assert_eq!(
        (0..20).flat_map(of_rank).filter(|&id| id >= 1000).count(),
        2
    );
}

#[test]
fn a_mixture_resumes_even_after_an_append() {
    let scratch = two_runs();
    let options = LoaderOptions::new(8).seed(3).mlm(true).shuffle_bytes(8000);
    let loader = mixed(&scratch, options.clone());
    let mut batches = loader.epoch(2).unwrap();
    batches.by_ref().take(9).for_each(drop);
    let state = LoaderState::from_json(&batches.state().to_json()).unwrap();
    job(&scratch, "wiki", 500..520).append(true).run().unwrap();
    assert!(rest(&mixed(&scratch, options.clone()), &state) == epoch(&loader, 2)[9..]);
    let reweighed = Loader::mix(
        [(scratch.path("wiki"), 0.5), (scratch.path("books"), 0.5)],
        options,
    )
    .unwrap();
    assert_mentions(reweighed.resume(&state).unwrap_err(), &["other data"]);
}

#[test]
fn runs_that_do_not_go_together_and_senseless_weights_are_refused() {
    let scratch = two_runs();
    let cased = Tokenizer::builder()
        .ignore_case(false)
        .build_default()
        .unwrap();
    job(&scratch, "cased", 2000..2002)
        .tokenizer(cased)
        .run()
        .unwrap();
    job(&scratch, "wider", 3000..3002)
        .keep(["id", "text"])
        .run()
        .unwrap();
    job(&scratch, "empty", 4000..4000).run().unwrap();
    let cases = [
        ("cased", 1.0, "written with the tokenizer"),
        ("wider", 1.0, "\"text\""),
        ("empty", 1.0, "no rows"),
        ("books", -1.0, "0 or more"),
        ("books", f64::NAN, "0 or more"),
        ("books", 0.0, "sum above 0"),
    ];
    for (other, weight, cause) in cases {
        let sources = [(scratch.path("wiki"), 0.0), (scratch.path(other), weight)];
        assert_mentions(
            Loader::mix(sources, LoaderOptions::new(1)).unwrap_err(),
            &[cause],
        );
    }
}

#[test]
fn runs_give_a_kept_column_one_type_or_are_refused_when_opened() {
    let scratch = two_runs();
    let with_ids = |folder: &str, ids: ArrayRef| {
        let columns = [("text", strings(["a"])), ("id", ids)];
        let input = scratch.parquet(&format!("{folder}.parquet"), &columns, 16);
        let job = EncodeJob::new([input], scratch.path(folder)).tokenizer(BERT.clone());
        job.options(whole()).keep(["id"]).run().unwrap();
        Loader::join(
            [scratch.path(folder), scratch.path("books")],
            LoaderOptions::new(8),
        )
    };
    let narrow = with_ids("narrow", Arc::new(Int32Array::from(vec![999]))).unwrap();
    assert_eq!(row_ids(&epoch(&narrow, 0)), Vec::from_iter(999..1040));
    let error = with_ids("flags", Arc::new(BooleanArray::from(vec![true]))).unwrap_err();
    assert_mentions(&error, &["\"id\"", "Boolean", "Int64", "books"]);
}

#[test]
fn an_epoch_that_is_divided_again_and_again_keeps_its_rows() {
    let scratch = two_runs();
    let mut random = Rng::with_seed(4);
    for _ in 0..40 {
        let open = if random.bool() { mixed } else { joined };
        let remainder = if random.bool() {
            Remainder::Drop
        } else {
            Remainder::Repeat
        };
        let seed = random.u64(..);
        let sorts = random.bool();
        let mut saved: Option<(LoaderState, u64)> = None;
        let mut left: Option<BTreeMap<i64, usize>> = None;
        for _ in 0..4 {
            let [ranks, workers, batch_size] = [4, 4, 9].map(|bound| random.usize(1..bound));
            let options = LoaderOptions::new(batch_size)
                .seed(seed)
                .remainder(remainder);
            let options = options.group_by_length(sorts).shuffle_bytes(8000);
            let mut streams = Vec::new();
            for (rank, worker) in
                (0..ranks).flat_map(|rank| (0..workers).map(move |worker| (rank, worker)))
            {
                let loader = open(&scratch, options.clone().rank(rank, ranks))
                    .worker(worker, workers)
                    .unwrap();
                let state = match &saved {
                    Some((state, batches)) => loader.redistribute(state, *batches).unwrap(),
                    None => loader.start_of(1),
                };
                let batches = rest(&loader, &state);
                assert_eq!(
                    state.batches() + batches.len() as u64,
                    loader.num_batches_at(&state).unwrap()
                );
                assert!(
                    batches
                        .iter()
                        .rev()
                        .skip(1)
                        .all(|batch| batch.num_rows() == batch_size)
                );
                streams.push((state, batches));
            }
            let given = counts(streams.iter().flat_map(|(_, batches)| row_ids(batches)));
            if let Some(left) = &left {
                let (fewer, more) = if remainder == Remainder::Drop {
                    (&given, left)
                } else {
                    (left, &given)
                };
                assert!(fewer.iter().all(|(id, count)| more.get(id) >= Some(count)));
                assert!(more.values().sum::<usize>() - fewer.values().sum::<usize>() < ranks);
            }

            // Each rank takes some whole rounds from its workers, and part of another.
            let before = saved.as_ref().map_or(0, |(_, batches)| *batches);
            let first_turn = streams[..workers]
                .iter()
                .filter(|(state, _)| state.batches() > streams[workers - 1].0.batches())
                .count();
            let of_rank: usize = streams[..workers]
                .iter()
                .map(|(_, batches)| batches.len())
                .sum();
            let taken = random.usize(1..=of_rank.div_ceil(3));
            let taken_of = |worker| {
                (first_turn..first_turn + taken)
                    .filter(|turn| turn % workers == worker)
                    .count()
            };
            let untaken = streams
                .iter()
                .enumerate()
                .flat_map(|(at, (_, batches))| row_ids(&batches[taken_of(at % workers)..]));
            left = Some(counts(untaken));
            saved = Some((
                LoaderState::from_json(&streams[0].0.to_json()).unwrap(),
                before + taken as u64,
            ));
        }
    }
}

#[test]
fn redistributing_changes_neither_the_seed_nor_an_unchanged_division() {
    let scratch = two_runs();
    let loader = joined(&scratch, LoaderOptions::new(8).seed(1));
    let state = loader.start_of(0);
    assert!(rest(&loader, &loader.redistribute(&state, 5).unwrap()) == epoch(&loader, 0)[5..]);
    let reseeded = joined(&scratch, LoaderOptions::new(4).seed(2));
    assert_mentions(reseeded.redistribute(&state, 5).unwrap_err(), &["seed 1"]);
    let smaller = joined(&scratch, LoaderOptions::new(4).seed(1));
    assert_mentions(
        smaller.redistribute(&state, 26).unwrap_err(),
        &["more batches"],
    );
}
