//! The default tokenizer, and texts for it.

use std::sync::LazyLock;

use fastrand::Rng;
use wordpiece_arrow::{EncodeOptions, Padding, Tokenizer, Truncation};

pub static BERT: LazyLock<Tokenizer> = LazyLock::new(Tokenizer::default);

pub fn whole() -> EncodeOptions {
    EncodeOptions::new()
        .truncation(Truncation::None)
        .padding(Padding::None)
}

pub fn sentence(random: &mut Rng, most_words: usize) -> String {
    let words = [
        "the",
        "red",
        "Foxes",
        "sunflowers",
        "unaffable",
        "café",
        "東京",
        "42",
        ",",
        "ran",
        "of",
        "tokenizers",
    ];
    Vec::from_iter((0..random.usize(..=most_words)).map(|_| words[random.usize(..words.len())]))
        .join(" ")
}
