//! The Arrow kernels.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, BinaryArray, DictionaryArray, Int64Array, ListArray, NullArray, StringArray,
    StructArray,
};
use arrow_schema::DataType;
use fastrand::Rng;
use wordpiece_arrow::kernels::{self, Input};
use wordpiece_arrow::{EncodeOptions, Extra, Padding, Side, Truncation};

use crate::support::{
    BERT, assert_mentions, ids_of, rows_of, sentence, shown, strings, whole, word_lists,
};

fn column(rows: &StructArray, name: &str) -> Vec<Vec<i32>> {
    rows_of(rows.column_by_name(name).unwrap())
}

pub fn integer_lists(rows: &[&[i64]]) -> ArrayRef {
    Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(
        rows.iter().map(|row| Some(row.iter().copied().map(Some))),
    ))
}

#[test]
fn every_layout_gives_the_same_rows_sliced_or_with_nulls() {
    let texts = [
        Some("skipped"),
        Some("A red fox, longer than a view holds"),
        None,
        Some(""),
        Some("A red fox, longer than a view holds"),
        None,
    ];
    let dictionary = |key| DataType::Dictionary(Box::new(key), Box::new(DataType::Utf8));
    let options = EncodeOptions::new()
        .with(Extra::OffsetMapping)
        .with(Extra::Length);
    let expected = kernels::encode(&BERT, &strings(texts[1..].to_vec()), &options).unwrap();
    assert_eq!(
        column(&expected, "input_ids"),
        texts[1..]
            .iter()
            .map(|text| text.map_or(Vec::new(), ids_of))
            .collect::<Vec<_>>()
    );
    assert!(
        expected.is_null(1)
            && expected
                .columns()
                .iter()
                .all(|field| field.is_null(1) && field.is_valid(2))
    );
    for layout in [
        DataType::Utf8,
        DataType::LargeUtf8,
        DataType::Utf8View,
        DataType::Binary,
        dictionary(DataType::Int8),
        dictionary(DataType::UInt32),
    ] {
        let array = arrow_cast::cast(&strings(texts), &layout)
            .unwrap()
            .slice(1, 5);
        assert_eq!(
            kernels::encode(&BERT, &array, &options).unwrap(),
            expected,
            "{layout}"
        );
        assert_eq!(
            shown(&kernels::count(&BERT, &array, &EncodeOptions::text_only()).unwrap()),
            ["9", "", "0", "9", ""]
        );
        let pairs = kernels::ids(
            &BERT,
            Input::new(&array.slice(0, 3)).pair(&array.slice(2, 3)),
            &options,
        )
        .unwrap();
        assert_eq!((pairs.value_length(0), pairs.null_count()), (12, 2));
    }
    assert_eq!(
        kernels::ids(&BERT, &NullArray::new(2), &options)
            .unwrap()
            .null_count(),
        2
    );
}

#[test]
fn a_null_among_a_dictionarys_values_is_a_null_row() {
    let keys = Int64Array::from(vec![1, 0, 2, 1, 0]);
    let dictionary = DictionaryArray::new(keys, strings([Some("red"), None, Some("")]));
    let plain = strings([None, Some("red"), Some(""), None, Some("red")]);
    let encode = |texts: &dyn Array| kernels::encode(&BERT, texts, &whole()).unwrap();
    assert_eq!(encode(&dictionary), encode(&plain));
    assert_eq!(encode(&dictionary).null_count(), 2);
}

#[test]
fn padding_and_the_extra_columns() {
    let options = EncodeOptions::new()
        .padding(Padding::Longest)
        .pad_to_multiple_of(4)
        .padding_side(Side::Left);
    let options = [
        Extra::SequenceIds,
        Extra::PositionIds,
        Extra::SpecialTokensMask,
        Extra::WordIds,
    ]
    .into_iter()
    .fold(options, EncodeOptions::with);
    let rows = kernels::encode(
        &BERT,
        Input::new(&strings(["[PAD]", "sunflowers"])).pair(&strings(["a", "b"])),
        &options,
    )
    .unwrap();
    assert_eq!(
        column(&rows, "input_ids")[0],
        [0, 0, 0, 101, 0, 102, 1037, 102]
    );
    assert_eq!(column(&rows, "attention_mask")[0], [0, 0, 0, 1, 1, 1, 1, 1]);
    assert_eq!(column(&rows, "token_type_ids")[0], [0, 0, 0, 0, 0, 0, 1, 1]);
    assert_eq!(
        column(&rows, "sequence_ids")[0],
        [-1, -1, -1, -1, 0, -1, 1, -1]
    );
    assert_eq!(column(&rows, "position_ids")[0], [0, 0, 0, 0, 1, 2, 3, 4]);
    assert_eq!(
        column(&rows, "special_tokens_mask")[0],
        [1, 1, 1, 1, 0, 1, 0, 1]
    );
    assert_eq!(column(&rows, "word_ids")[1], [-1, -1, 0, 0, 0, -1, 0, -1]);
}

#[test]
fn a_words_first_piece_takes_its_label_in_any_window() {
    let words = word_lists(&[&["a", "\u{200b}", "sunflowers", "b"]]);
    let labels = integer_lists(&[&[1, 2, 3, 4]]);
    let rows = kernels::encode(
        &BERT,
        Input::new(&words).labels(&labels),
        &EncodeOptions::new()
            .context_size(8)
            .padding(Padding::MaxLength),
    )
    .unwrap();
    assert_eq!(
        column(&rows, "labels"),
        [[-100, 1, 3, -100, -100, 4, -100, -100]]
    );
    let windows = kernels::windows(
        &BERT,
        Input::new(&words).labels(&labels),
        &EncodeOptions::new().context_size(5),
    )
    .unwrap();
    assert_eq!(
        column(windows.values().as_struct(), "labels"),
        [vec![-100, 1, 3, -100, -100], vec![-100, -100, 4, -100]]
    );
    let error = kernels::encode(
        &BERT,
        Input::new(&words).labels(&integer_lists(&[&[1]])),
        &EncodeOptions::new(),
    )
    .unwrap_err();
    assert_mentions(error, &["row 1", "4 words", "1 labels"]);
}

#[test]
fn windows_carry_their_text() {
    let windows = kernels::windows(
        &BERT,
        &strings([Some("Café sunflowers 東京 end"), None, Some(" ")]),
        &EncodeOptions::new().context_size(6).overlap(1),
    )
    .unwrap();
    assert_eq!(
        (windows.value_offsets(), windows.null_count()),
        (&[0, 2, 2, 3][..], 1)
    );
    let field = |name| shown(windows.values().as_struct().column_by_name(name).unwrap());
    assert_eq!(
        [
            field("text"),
            field("char_start"),
            field("char_end"),
            field("window_index")
        ],
        [
            ["Café sunflowers", "s 東京 end", ""],
            ["0", "14", "0"],
            ["15", "22", "0"],
            ["0", "1", "0"]
        ]
    );
}

#[test]
fn whole_word_windows_cover_the_text_and_split_no_word_that_fits() {
    let mut random = Rng::with_seed(1);
    for _ in 0..500 {
        let text = sentence(&mut random, 30) + " end";
        let room = random.usize(1..12);
        let options = EncodeOptions::new()
            .add_special_tokens(false)
            .context_size(room)
            .overlap(random.usize(..room))
            .whole_words(true);
        let mut covered = Vec::new();
        let spans = EncodeOptions::text_only().with(Extra::OffsetMapping);
        for window in BERT.windows(&text, &options).unwrap() {
            assert!(window.input_ids().len() <= room);
            assert!(
                room < 3
                    || !BERT
                        .id_to_token(window.input_ids()[0])
                        .unwrap()
                        .starts_with("##"),
                "{text:?} {options:?}"
            );
            let new = Vec::from_iter(
                window
                    .offset_mapping()
                    .unwrap()
                    .iter()
                    .filter(|span| !covered.contains(*span))
                    .copied(),
            );
            assert!(!new.is_empty(), "{text:?} {options:?}");
            covered.extend(new);
        }
        assert_eq!(
            covered,
            BERT.encode(&text, &spans)
                .unwrap()
                .offset_mapping()
                .unwrap()
        );
    }
}

#[test]
fn tokens_as_strings() {
    let texts = strings([Some("Sunflowers, ok"), None]);
    let options = EncodeOptions::text_only();
    let tokens = kernels::tokenize(&BERT, &texts, &options).unwrap();
    assert_eq!(shown(&tokens), ["[sun, ##flower, ##s, ,, ok]", ""]);
    assert_eq!(
        shown(&kernels::words(&BERT, &texts, &options).unwrap()),
        ["[Sunflowers, ,, ok]", ""]
    );
    let ids = kernels::token_to_id(&BERT, &tokens).unwrap();
    assert_eq!(
        kernels::decode(&BERT, &ids, true)
            .unwrap()
            .iter()
            .collect::<Vec<_>>(),
        [Some("sunflowers, ok"), None]
    );
    assert_mentions(
        kernels::id_to_token(&BERT, &Int64Array::from(vec![0, -1])).unwrap_err(),
        &["row 2", "id -1"],
    );
    assert_mentions(
        kernels::decode(&BERT, &integer_lists(&[&[1 << 32]]), true).unwrap_err(),
        &["id 4294967296"],
    );
}

#[test]
fn what_cannot_work_is_an_error() {
    let texts = strings(["a b c d"; 200]);
    let new = EncodeOptions::new;
    let error = |input: Input, options| kernels::windows(&BERT, input, &options).unwrap_err();
    assert_mentions(
        kernels::ids(
            &BERT,
            &texts,
            &new().context_size(1 << 24).padding(Padding::MaxLength),
        )
        .unwrap_err(),
        &["32-bit", "fewer rows"],
    );
    assert_mentions(
        error(Input::new(&Int64Array::from(vec![1])), new()),
        &["Int64"],
    );
    assert_mentions(
        error(Input::new(&texts).pair(&texts.slice(0, 1)), new()),
        &["differ in length"],
    );
    assert_mentions(
        error(Input::new(&texts), new().context_size(10).overlap(8)),
        &["overlap of 8"],
    );
    assert_mentions(
        error(
            Input::new(&texts),
            new().context_size(10).pad_to_multiple_of(4),
        ),
        &["must divide"],
    );
    assert_mentions(
        error(
            Input::new(&texts).pair(&texts),
            new()
                .context_size(8)
                .overlap(1)
                .truncation(Truncation::OnlySecond),
        ),
        &["row 1", "no room"],
    );
}

#[test]
fn a_bad_row_among_short_ones_is_named() {
    let rows: [&[u8]; 4] = [b"fine", "caf\u{e9}".as_bytes(), b"cut \xC3", b"\xA9 short"];
    let error = kernels::ids(&BERT, &BinaryArray::from_iter_values(rows), &whole()).unwrap_err();
    assert_eq!(error.row_index(), Some(2));
}

#[test]
fn encoding_in_parallel_gives_the_rows_of_one_call() {
    let mut random = Rng::with_seed(1);
    let mut texts = Vec::from_iter((0..3000).map(|_| {
        random
            .bool()
            .then(|| sentence(&mut random, 9) + &" ".repeat(1500))
    }));
    texts[2990] = Some("the longest row ".repeat(9));
    let texts = StringArray::from(texts);
    let input = Input::new(&texts).pair(&texts);
    let options = EncodeOptions::new()
        .padding(Padding::Longest)
        .with(Extra::SourceRow)
        .with(Extra::WordIds);
    let expected = kernels::encode(&BERT, input, &options).unwrap();
    for threads in [None, Some(1), Some(7)] {
        let parts = kernels::encode_parallel(&BERT, input, &options, threads).unwrap();
        assert!(parts.len() > 2);
        let parts = Vec::from_iter(parts.iter().map(|part| part as &dyn Array));
        assert!(*arrow_select::concat::concat(&parts).unwrap() == expected);
    }
    let empty = kernels::encode_parallel(&BERT, &texts.slice(0, 0), &whole(), None).unwrap();
    assert_eq!(Vec::from_iter(empty.iter().map(Array::len)), [0]);
    assert!(kernels::encode_parallel(&BERT, &texts, &options, Some(0)).is_err());
}

#[test]
fn encoding_in_parallel_names_the_first_bad_row() {
    let mut rows = vec![vec![b' '; 1000]; 4000];
    rows[2500][0] = 0xFF;
    rows[3900][0] = 0xFF;
    let rows = BinaryArray::from_iter_values(rows);
    let error = kernels::encode_parallel(&BERT, &rows, &whole(), Some(4)).unwrap_err();
    assert_eq!(error.row_index(), Some(2500));
}
