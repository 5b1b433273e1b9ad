//! WordPiece, truncation and windows, against the `tokenizers` crate.

use fastrand::Rng;
use serde_json::{Value, json};
use tokenizers::{
    PaddingDirection, PaddingParams, PaddingStrategy, PostProcessorWrapper, TruncationDirection,
    TruncationParams, TruncationStrategy,
};
use wordpiece_arrow::{EncodeOptions, Extra, OffsetUnit, Padding, Side, Tokenizer, Truncation};

use crate::texts::{BERT, sentence, whole};
use crate::twins::{Twins, assert_same, noise};

fn bert_file() -> Value {
    serde_json::from_str(&BERT.to_json()).unwrap()
}

fn small_file(pieces: impl IntoIterator<Item = String>) -> Value {
    let special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"].map(String::from);
    let pieces = std::collections::BTreeSet::from_iter(pieces);
    serde_json::from_str(
        &Tokenizer::builder()
            .build_from_tokens(special.into_iter().chain(pieces))
            .unwrap()
            .to_json(),
    )
    .unwrap()
}

fn set_flags(file: &mut Value, flags: u8) {
    for (bit, name) in [
        "clean_text",
        "handle_chinese_chars",
        "strip_accents",
        "lowercase",
    ]
    .into_iter()
    .enumerate()
    {
        file["normalizer"][name] = (flags >> bit & 1 == 1).into();
    }
}

#[test]
fn every_code_point() {
    // A piece for each character, so that a wrong fold cannot hide behind the unknown token.
    let assigned = || {
        ('\0'..='\u{2fa1f}')
            .filter(|c| !c.is_whitespace() && !('\u{20000}'..'\u{2f800}').contains(c))
    };
    let mut file = small_file(assigned().flat_map(|c| [c.to_string(), format!("##{c}")]));
    for flags in [0b1111, 0b0011] {
        set_flags(&mut file, flags);
        let twins = Twins::new(&file);
        for block in Vec::from_iter('\0'..=char::MAX).chunks(512) {
            let text = String::from_iter(block.iter().flat_map(|&c| ['a', c, 'B', ' ']));
            twins.agree_on_ids(&text);
        }
    }
}

#[test]
fn random_unicode_under_each_normalizer_flag() {
    let mut file = bert_file();
    for flags in 0..16 {
        set_flags(&mut file, flags);
        let twins = Twins::new(&file);
        let mut random = Rng::with_seed(flags.into());
        let texts = Vec::from_iter((0..250).map(|_| noise(&mut random)));
        texts.iter().for_each(|text| twins.agree_on(text));
        twins.agree_on_rows(&texts);
        twins.agree_on_rows(&Vec::from_iter(
            texts.iter().map(|text| text.replace('\0', "")),
        ));
    }
}

#[test]
fn random_small_vocabularies_and_added_tokens() {
    let mut random = Rng::with_seed(1);
    let letters = [
        'a',
        'a',
        'b',
        'b',
        'A',
        'é',
        '東',
        '\u{1d165}',
        '\u{302e}',
        '\u{301}',
        '.',
        '#',
        '\0',
    ];
    for _ in 0..300 {
        let word = |random: &mut Rng, longest| {
            String::from_iter(
                (0..random.usize(1..=longest)).map(|_| letters[random.usize(..letters.len())]),
            )
        };
        let prefix = ["##", "##", "", "b"][random.usize(..4)];
        let mut file =
            small_file(Vec::from_iter((0..random.usize(..60)).map(|_| {
                [prefix, ""][random.usize(..2)].to_owned() + &word(&mut random, 3)
            })));
        set_flags(&mut file, random.u8(..16));
        file["model"]["continuing_subword_prefix"] = prefix.into();
        file["model"]["max_input_chars_per_word"] = [0, 3, 100, 100][random.usize(..4)].into();
        if random.bool() {
            file["post_processor"] = json!({"type": "RobertaProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3], "trim_offsets": true, "add_prefix_space": random.bool()});
        }
        for content in ["ab", "bA.", "<mask>"].into_iter().take(random.usize(..4)) {
            let [single_word, lstrip, rstrip, normalized, special] =
                [(); 5].map(|()| random.bool());
            let token = json!({"id": 0, "content": content, "single_word": single_word, "lstrip": lstrip, "rstrip": rstrip, "normalized": normalized, "special": special});
            file["added_tokens"].as_array_mut().unwrap().push(token);
        }
        let twins = Twins::new(&file);
        let mut rows = Vec::new();
        for _ in 0..20 {
            let text =
                String::from_iter((0..random.usize(..12)).map(|_| {
                    word(&mut random, 5) + ["", " ", " ", "  ", "<mask>"][random.usize(..5)]
                }));
            twins.agree_on(&text);
            rows.push(text.replace('\0', ""));
        }
        twins.agree_on_rows(&rows);
        twins.agree_on_decoding(&Vec::from_iter(
            (0..20).map(|_| random.u32(..twins.ours.vocab_size() as u32)),
        ));
    }
}

#[test]
fn split_words_byte_offsets_and_special_tokens_as_text() {
    let mut twins = Twins::new(&bert_file());
    let mut random = Rng::with_seed(2);
    twins.theirs.set_encode_special_tokens(true);
    let options = whole()
        .offset_unit(OffsetUnit::Bytes)
        .split_special_tokens(true);
    for _ in 0..300 {
        let text = noise(&mut random);
        let words = Vec::from_iter(text.split(' '));
        assert_same(
            &twins
                .ours
                .encode(wordpiece_arrow::TextInput::words(&words), &options)
                .unwrap(),
            &twins.theirs.encode(&words[..], true).unwrap(),
            &words,
        );
    }
}

#[test]
fn a_lone_nul_is_text_before_and_after_rows_are_joined() {
    let mut file = bert_file();
    file["normalizer"]["clean_text"] = false.into();
    let twins = Twins::new(&file);
    for _ in 0..2 {
        twins.agree_on("a \0 b");
        twins.agree_on_rows(&["one", "", "two words"].map(String::from));
    }
    twins.agree_on_rows(&["one", "a \0 b", "two"].map(String::from));
}

#[test]
fn a_growing_cache_keeps_each_word_with_its_own_tokens() {
    let twins = Twins::new(&bert_file());
    let mut random = Rng::with_seed(7);
    let mut word = || {
        let letters = ['a'..='z', 'а'..='я'][random.usize(..2)].clone();
        String::from_iter((0..random.usize(1..14)).map(|_| random.char(letters.clone())))
    };
    let rows = Vec::from_iter((0..1500).map(|_| [(); 20].map(|()| word()).join(" ")));
    for _ in 0..2 {
        twins.agree_on_rows(&rows);
    }
}

/// The table takes 16 bytes and 4 tokens, and the shelf 96 bytes. Words that differ only at their ends share a hash.
#[test]
fn words_at_the_limits_of_the_cache_and_repeated_in_one_window() {
    let twins = Twins::new(&bert_file());
    let mut rows = Vec::new();
    for length in (1..20).chain(93..104) {
        for unit in ["a", "zq", "é"] {
            let stem = unit.repeat(length / unit.len());
            rows.push(
                ["", "x", "7", "x", "", "\u{1}"]
                    .map(|end| format!("{stem}{end}"))
                    .join(" "),
            );
        }
    }
    for _ in 0..2 {
        twins.agree_on(&rows.join("\n"));
        twins.agree_on_rows(&rows);
    }
}

#[test]
fn a_window_full_of_the_longest_expansions() {
    let twins = Twins::new(&bert_file());
    for unit in ["a.", "각 ", "ᾂ.", "\u{1d160} ", "≠", "İ "] {
        twins.agree_on(&unit.repeat(5000));
    }
}

#[test]
fn decoding() {
    let twins = Twins::new(&bert_file());
    let mut random = Rng::with_seed(3);
    for _ in 0..500 {
        let ranges = [0..110, 999..1060, 0..30522];
        twins.agree_on_decoding(&Vec::from_iter((0..random.usize(..20)).map(|_| {
            let range = ranges[random.usize(..3)].clone();
            random.u32(range)
        })));
    }
    let spaced = Twins::new(&small_file(
        ["do not", "' x", "n't", "'s", "##.", "a ?"].map(String::from),
    ));
    for _ in 0..200 {
        spaced.agree_on_decoding(&Vec::from_iter((0..6).map(|_| random.u32(..11))));
    }
}

/// The crate stops early itself when truncation is set, so it encodes whole texts and truncates late.
#[test]
fn stopping_early_windows_and_padding() {
    let mut twins = Twins::new(&bert_file());
    let mut random = Rng::with_seed(4);
    let mut bare = twins.theirs.clone();
    bare.with_post_processor(None::<PostProcessorWrapper>);
    let whole_text = |text: &str, type_id| {
        let read = bare.encode_char_offsets(text, false).unwrap();
        let ids = read.get_ids().into();
        let tokens = read.get_tokens().into();
        let words = read.get_word_ids().into();
        let offsets = read.get_offsets().into();
        tokenizers::Encoding::new(
            ids,
            vec![type_id; read.len()],
            tokens,
            words,
            offsets,
            vec![0; read.len()],
            vec![1; read.len()],
            Vec::new(),
            Default::default(),
        )
    };
    let mut compared = 0;
    for _ in 0..1500 {
        let first = sentence(&mut random, 40);
        let second = random.bool().then(|| sentence(&mut random, 25));
        let context = random.usize(4..50);
        let specials = random.bool();
        let left = random.bool();
        let pads_left = random.bool();
        let overlap = random.bool().then(|| random.usize(..context - 3));
        let (truncation, strategy) = [
            (Truncation::LongestFirst, TruncationStrategy::LongestFirst),
            (Truncation::OnlyFirst, TruncationStrategy::OnlyFirst),
            (Truncation::OnlySecond, TruncationStrategy::OnlySecond),
        ][random.usize(..2 + usize::from(second.is_some()))];
        let side = |is_left| if is_left { Side::Left } else { Side::Right };
        let options = EncodeOptions::new()
            .context_size(context)
            .add_special_tokens(specials)
            .truncation(truncation)
            .truncation_side(side(left));
        let options = options
            .padding(Padding::MaxLength)
            .padding_side(side(pads_left));
        let input = second.as_ref().map_or((&first).into(), |second| {
            wordpiece_arrow::TextInput::from((&first, second))
        });
        let encode = |options: EncodeOptions| match overlap {
            Some(overlap) => twins.ours.windows(input, &options.overlap(overlap)),
            None => twins.ours.encode(input, &options).map(|row| vec![row]),
        };
        let case = (&first, &second, &options, overlap);
        let ours = encode(options.clone().with(Extra::WordIds));
        let ids_only = encode(options.clone());
        let direction = if left {
            TruncationDirection::Left
        } else {
            TruncationDirection::Right
        };
        twins
            .theirs
            .with_truncation(Some(TruncationParams {
                max_length: context,
                stride: overlap.unwrap_or(0),
                strategy,
                direction,
            }))
            .unwrap();
        let direction = if pads_left {
            PaddingDirection::Left
        } else {
            PaddingDirection::Right
        };
        twins.theirs.with_padding(Some(PaddingParams {
            strategy: PaddingStrategy::Fixed(context),
            direction,
            ..Default::default()
        }));
        let whole_first = whole_text(&first, 0);
        let whole_second = second.as_ref().map(|second| whole_text(second, 1));
        let texts = [Some(whole_first.clone()), whole_second.clone()];
        // Where an overlap leaves no room, the reference panics, or drops a text. We must fail just there.
        let process = || {
            twins
                .theirs
                .post_process(whole_first, whole_second, specials)
        };
        let theirs = std::panic::catch_unwind(std::panic::AssertUnwindSafe(process));
        let theirs = theirs.unwrap_or_else(|_| Err("it panicked".into()));
        let drops_a_text = |row: &tokenizers::Encoding| {
            let kept = row.get_sequence_ids();
            let mut texts = texts.iter().flatten().enumerate();
            texts.any(|(index, text)| !text.is_empty() && !kept.contains(&Some(index)))
        };
        let is_sound = theirs
            .as_ref()
            .is_ok_and(|row| overlap.is_none() || !drops_a_text(row));
        assert_eq!(ours.is_ok(), is_sound, "{case:?}");
        let (Ok(ours), Ok(ids_only), Ok(theirs)) = (ours, ids_only, theirs) else {
            continue;
        };
        let expected = Vec::from_iter(
            [&theirs].into_iter().chain(
                theirs
                    .get_overflowing()
                    .iter()
                    .filter(|_| overlap.is_some()),
            ),
        );
        assert_eq!(ours.len(), expected.len(), "{case:?}");
        for ((ours, ids_only), expected) in ours.iter().zip(&ids_only).zip(expected) {
            assert_same(ours, expected, &case);
            assert_eq!(ids_only.input_ids(), ours.input_ids());
        }
        compared += 1;
    }
    assert!(compared > 900, "{compared}");
}

#[test]
fn stopping_early_in_awkward_text_gives_a_prefix() {
    let mut random = Rng::with_seed(5);
    for _ in 0..500 {
        let text = noise(&mut random);
        let context = random.usize(1..200);
        let all = BERT.encode(&text, &EncodeOptions::text_only()).unwrap();
        let cut = BERT
            .encode(
                &text,
                &EncodeOptions::new()
                    .add_special_tokens(false)
                    .context_size(context),
            )
            .unwrap();
        assert_eq!(
            cut.input_ids(),
            &all.input_ids()[..context.min(all.input_ids().len())],
            "{text:?}"
        );
        assert_eq!(cut.is_truncated(), all.input_ids().len() > context);
    }
}

#[test]
fn components_that_the_engine_lacks_go_to_the_general_one() {
    let mut file = bert_file();
    file["normalizer"] =
        json!({"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Lowercase"}]});
    file["pre_tokenizer"] = json!({"type": "Whitespace"});
    let twins = Twins::new(&file);
    let mut random = Rng::with_seed(6);
    assert_eq!(twins.ours.ignore_case(), None);
    for _ in 0..200 {
        twins.agree_on(&noise(&mut random));
    }
    assert_eq!(
        Tokenizer::builder()
            .build_from_json(&twins.ours.to_json(), None)
            .unwrap()
            .fingerprint(),
        twins.ours.fingerprint()
    );
}
