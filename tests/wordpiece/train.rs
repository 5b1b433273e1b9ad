//! Training vocabularies.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use wordpiece_arrow::train::{Algorithm, Score, Trainer};
use wordpiece_arrow::{EncodeOptions, Tokenizer};

use crate::shards::corpus;
use crate::support::{BERT, Scratch, assert_mentions};
use crate::twins::{Twins, noise};

fn entries(trainer: Trainer) -> Vec<String> {
    trainer
        .run()
        .unwrap()
        .tokenizer
        .vocab()
        .map(|(_, token)| token.to_owned())
        .collect()
}

fn on_counts(scratch: &Scratch, words: &BTreeMap<String, u64>, size: usize) -> Trainer {
    let table = String::from_iter(
        words
            .iter()
            .map(|(word, count)| format!("{word},{count}\n")),
    );
    Trainer::new(
        [scratch.write("counts.csv", format!("text,n\n{table}"))],
        size,
    )
    .count_column("n")
}

/// Counts everything again for each merge.
fn naive(words: &BTreeMap<String, u64>, score: Score, min_frequency: u64) -> Vec<String> {
    let spell = |(continues, c): (bool, char)| format!("{}{c}", if continues { "##" } else { "" });
    let characters = |word: &str| Vec::from_iter(word.char_indices().map(|(at, c)| (at > 0, c)));
    let mut tokens = Vec::from_iter(
        BTreeSet::from_iter(words.keys().flat_map(|word| characters(word)))
            .into_iter()
            .map(spell),
    );
    let id = |tokens: &[String], token: &str| tokens.iter().position(|known| known == token);
    let mut splits = Vec::from_iter(words.keys().map(|word| {
        Vec::from_iter(
            characters(word)
                .into_iter()
                .map(|c| id(&tokens, &spell(c)).unwrap()),
        )
    }));
    loop {
        let mut singles = vec![0; tokens.len()];
        let mut pairs = BTreeMap::<(usize, usize), u128>::new();
        for (pieces, &count) in splits.iter().zip(words.values()) {
            for &piece in pieces.iter() {
                singles[piece] += u128::from(count);
            }
            for pair in pieces.windows(2) {
                *pairs.entry((pair[0], pair[1])).or_default() += u128::from(count)
            }
        }
        let divisor = |(a, b): (usize, usize)| {
            if score == Score::Likelihood {
                singles[a] * singles[b]
            } else {
                1
            }
        };
        let frequent = pairs
            .into_iter()
            .filter(|(_, count)| *count >= min_frequency.into());
        let Some(((a, b), _)) = frequent.max_by(|x, y| {
            (x.1 * divisor(y.0), Reverse(x.0)).cmp(&(y.1 * divisor(x.0), Reverse(y.0)))
        }) else {
            return tokens;
        };
        let merged = format!("{}{}", tokens[a], &tokens[b][2..]);
        tokens.extend(id(&tokens, &merged).is_none().then(|| merged.clone()));
        for pieces in &mut splits {
            while let Some(at) = pieces.windows(2).position(|pair| pair == [a, b]) {
                pieces.splice(at..at + 2, id(&tokens, &merged));
            }
        }
    }
}

#[test]
fn the_textbook_example() {
    let words = BTreeMap::from(
        [
            ("hug", 10),
            ("pug", 5),
            ("pun", 12),
            ("bun", 4),
            ("hugs", 5),
        ]
        .map(|(word, count)| (word.to_owned(), count)),
    );
    let scratch = Scratch::new();
    assert_eq!(
        entries(on_counts(&scratch, &words, 13))[5..],
        ["b", "h", "p", "##g", "##n", "##s", "##u", "##ug"]
    );
    assert_eq!(
        entries(on_counts(&scratch, &words, 13).score(Score::Likelihood))[12],
        "##gs"
    );
    assert_eq!(
        entries(on_counts(&scratch, &words, 99).limit_alphabet(4))[5..],
        ["p", "##g", "##n", "##u", "pu", "pun", "pug"]
    );
    assert_mentions(
        on_counts(&scratch, &words, 11).run().unwrap_err(),
        &["12 tokens", "limit_alphabet"],
    );
}

#[test]
fn the_fast_trainer_agrees_with_a_naive_one_merge_for_merge() {
    let scratch = Scratch::new();
    let mut random = Rng::with_seed(1);
    for _ in 0..60 {
        let scale = if random.bool() { 1 } else { 1 << 28 };
        let word = |random: &mut Rng| {
            String::from_iter(
                (0..random.usize(1..9)).map(|_| ['a', 'a', 'b', 'c', 'ж'][random.usize(..5)]),
            )
        };
        let words = BTreeMap::from_iter(
            (0..random.usize(1..40)).map(|_| (word(&mut random), scale * random.u64(1..20))),
        );
        for score in [Score::Frequency, Score::Likelihood] {
            let least = random.u64(1..15);
            assert_eq!(
                entries(
                    on_counts(&scratch, &words, 9999)
                        .score(score)
                        .min_frequency(least)
                )[5..],
                naive(&words, score, least),
                "{score} {words:?}"
            );
        }
    }
}

#[test]
fn every_algorithm_trains_saves_and_ignores_threads_and_file_order() {
    let (scratch, (texts, _)) = (Scratch::new(), corpus(400, 12));
    for (folder, names) in [("one", ["a", "b"]), ("other", ["b", "a"])] {
        for (name, rows) in names.iter().zip(texts.chunks(200)) {
            drop(scratch.write(&format!("{folder}/{name}.txt"), rows.join("\n")))
        }
    }
    for algorithm in [
        Algorithm::WordPiece,
        Algorithm::Bpe,
        Algorithm::Unigram,
        Algorithm::Word,
        Algorithm::Char,
    ] {
        let train = |folder, threads| {
            Trainer::new([scratch.path(folder)], 60)
                .algorithm(algorithm)
                .ignore_case(false)
                .special_tokens(["<doc>"])
                .threads(threads)
                .run()
                .unwrap()
                .tokenizer
        };
        let tokenizer = train("one", 1);
        assert!(
            tokenizer.to_json() == train("other", 3).to_json(),
            "{algorithm}"
        );
        assert!(tokenizer.engine().starts_with("native"), "{algorithm}");
        let twins = Twins::new(&tokenizer.to_json().parse().unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        (0..50).for_each(|_| twins.agree_on(&noise(&mut random)));
        tokenizer.save(scratch.path("saved")).unwrap();
        assert_eq!(Tokenizer::load(&scratch.path("saved")).unwrap(), tokenizer);
        let ids = tokenizer
            .encode("<doc> red Foxes café", &EncodeOptions::new())
            .unwrap()
            .input_ids()
            .to_vec();
        assert_eq!(
            (&ids[..2], tokenizer.decode(&ids, true).unwrap().as_str()),
            (&[2, 5][..], "red Foxes café"),
            "{algorithm}"
        );
        assert_eq!(
            tokenizers::Tokenizer::from_file(scratch.path("saved/tokenizer.json"))
                .unwrap()
                .encode("<doc> red Foxes café", true)
                .unwrap()
                .get_ids(),
            ids
        );
    }
}

#[test]
fn extending_moves_no_id() {
    let scratch = Scratch::new();
    let extended = Trainer::new(
        [scratch.write("in.txt", "Myocardial sunflowers myocardial 🫨")],
        30_526,
    )
    .extend(BERT.clone())
    .run()
    .unwrap()
    .tokenizer;
    assert!(extended.vocab_size() == 30_526 && extended.vocab().take(30_522).eq(BERT.vocab()));
    assert_eq!(
        extended
            .tokenize("Myocardial 🫨", &EncodeOptions::text_only())
            .unwrap(),
        ["myocardial", "🫨"]
    );
    scratch.stdout(&["train", "in.txt", "-o", "saved", "--vocab-size", "40"]);
    assert_mentions(
        scratch.run(&["train", "in.txt", "-o", "saved"]).2,
        &["--overwrite"],
    );
}

#[test]
fn accents_are_kept_unless_the_caller_strips_them() {
    let scratch = Scratch::new();
    let words = ["कुल", "कल", "ガス", "カス"];
    let input = scratch.write("in.txt", words.join("\n"));
    let distinct = |trainer: Trainer| {
        trainer
            .run()
            .unwrap()
            .tokenizer
            .save(scratch.path("saved"))
            .unwrap();
        let saved = Tokenizer::load(&scratch.path("saved")).unwrap();
        let ids = words.map(|word| {
            saved
                .encode(word, &EncodeOptions::new())
                .unwrap()
                .input_ids()
                .to_vec()
        });
        BTreeSet::from(ids).len()
    };
    for algorithm in ["wordpiece", "bpe", "unigram", "word", "char"] {
        let trainer = Trainer::new([&input], 50).algorithm(algorithm.parse().unwrap());
        assert_eq!(distinct(trainer.clone()), 4, "{algorithm}");
        assert_eq!(distinct(trainer.strip_accents(true)), 2, "{algorithm}");
    }
}
