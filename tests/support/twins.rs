//! One `tokenizer.json`, loaded by us and by the `tokenizers` crate.

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, StringArray};
use fastrand::Rng;
use serde_json::Value;
use wordpiece_arrow::{Encoding, Extra, Tokenizer, kernels};

use crate::texts::whole;

pub struct Twins {
    pub ours: Tokenizer,
    pub theirs: tokenizers::Tokenizer,
}

impl Twins {
    pub fn new(file: &Value) -> Self {
        let json = file.to_string();
        Self {
            ours: Tokenizer::builder().build_from_json(&json, None).unwrap(),
            theirs: json.parse().unwrap(),
        }
    }

    #[track_caller]
    pub fn agree_on(&self, text: &str) {
        let expected = self.theirs.encode_char_offsets(text, true).unwrap();
        assert_eq!(
            self.ours.encode(text, &whole()).unwrap().input_ids(),
            expected.get_ids(),
            "{text:?}"
        );
        assert_same(
            &self
                .ours
                .encode(text, &whole().with(Extra::OffsetMapping))
                .unwrap(),
            &expected,
            &text,
        );
    }

    /// Short rows of one array are tokenized together.
    #[track_caller]
    pub fn agree_on_rows(&self, texts: &[String]) {
        let array = StringArray::from(texts.to_vec());
        let ids = kernels::ids(&self.ours, &array, &whole()).unwrap();
        let options = whole().with(Extra::OffsetMapping).with(Extra::WordIds);
        let encoded = kernels::encode(&self.ours, &array, &options).unwrap();
        for (row, text) in texts.iter().enumerate() {
            let expected = self
                .theirs
                .encode_char_offsets(text.as_str(), true)
                .unwrap();
            let column = |name: &str| encoded[name].as_list::<i32>().value(row);
            let expected_ids = Vec::from_iter(expected.get_ids().iter().copied().map(Some));
            assert_eq!(numbers(&ids.value(row)), expected_ids, "{text:?}");
            assert_eq!(numbers(&column("input_ids")), expected_ids, "{text:?}");
            assert_eq!(
                numbers(&column("word_ids")),
                expected.get_word_ids(),
                "{text:?}"
            );
            let pairs = column("offset_mapping");
            let offsets = pairs
                .as_list::<i32>()
                .iter()
                .flatten()
                .map(|pair| numbers(&pair));
            let expected_offsets = expected
                .get_offsets()
                .iter()
                .map(|&(start, end)| [Some(start as u32), Some(end as u32)]);
            assert_eq!(
                Vec::from_iter(offsets),
                Vec::from_iter(expected_offsets),
                "{text:?}"
            );
        }
    }

    /// For long texts, whose ids would fill the screen.
    #[track_caller]
    pub fn agree_on_ids(&self, text: &str) {
        let ours = self.ours.encode(text, &whole()).unwrap();
        let theirs = self.theirs.encode_fast(text, true).unwrap();
        let start = &text[..text.ceil_char_boundary(12)];
        assert!(ours.input_ids() == theirs.get_ids(), "from {start:?}");
    }

    pub fn agree_on_decoding(&self, ids: &[u32]) {
        for skip in [true, false] {
            assert_eq!(
                self.ours.decode(ids, skip).unwrap(),
                self.theirs.decode(ids, skip).unwrap(),
                "{ids:?}"
            );
        }
    }
}

fn numbers(array: &ArrayRef) -> Vec<Option<u32>> {
    let values = array.as_primitive::<Int32Type>().iter();
    values
        .map(|value| value.map(|value| value as u32))
        .collect()
}

#[track_caller]
pub fn assert_same(ours: &Encoding, theirs: &tokenizers::Encoding, case: &dyn std::fmt::Debug) {
    assert_eq!(ours.input_ids(), theirs.get_ids(), "{case:?}");
    assert_eq!(
        ours.attention_mask(),
        theirs.get_attention_mask(),
        "{case:?}"
    );
    assert_eq!(ours.token_type_ids(), theirs.get_type_ids(), "{case:?}");
    assert_eq!(
        ours.special_tokens_mask(),
        theirs.get_special_tokens_mask(),
        "{case:?}"
    );
    assert_eq!(ours.word_ids().unwrap(), theirs.get_word_ids(), "{case:?}");
    assert_eq!(
        Vec::from_iter(
            ours.offset_mapping()
                .unwrap()
                .iter()
                .map(|span| (span.start, span.end))
        ),
        theirs.get_offsets(),
        "{case:?}"
    );
}

/// Words, marks, controls and special tokens, run together.
pub fn noise(random: &mut Rng) -> String {
    const PIECES: [&str; 24] = [
        "the",
        "Quick",
        "unaffable",
        "ab",
        "b",
        "42",
        "[SEP]",
        "[MASK]",
        "[sep]",
        "<mask>",
        "##",
        "n't",
        " ",
        " ",
        " ",
        "  ",
        "\t",
        "\n",
        ".",
        "[",
        "\u{1d165}\u{301}\u{1b44}",
        "≠",
        "İ",
        "\u{a0}",
    ];
    const BLOCKS: [(u32, u32); 13] = [
        (0, 0x7F),
        (0x80, 0x24F),
        (0x300, 0x36F),
        (0x370, 0x6FF),
        (0x900, 0xFFF),
        (0x1100, 0x11FF),
        (0x1A00, 0x2BFF),
        (0x3000, 0x30FF),
        (0x4E00, 0x5200),
        (0xAC00, 0xD7A3),
        (0xF900, 0xFFFF),
        (0x1D100, 0x1D1FF),
        (0x1F300, 0x1FAFF),
    ];
    let mut text = String::new();
    for _ in 0..random.usize(..50) {
        let (low, high) = BLOCKS[random.usize(..BLOCKS.len())];
        match random.u8(..100) {
            0 => {
                text += &["a", "é", "東", "ก"][random.usize(..4)]
                    .repeat([99, 100, 101, 2100][random.usize(..4)])
            }
            1..60 => text += PIECES[random.usize(..PIECES.len())],
            _ => text.extend(
                (0..random.usize(1..5)).filter_map(|_| char::from_u32(random.u32(low..=high))),
            ),
        }
    }
    text
}
