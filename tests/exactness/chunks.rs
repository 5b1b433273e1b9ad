//! Chunks under random tokenizers of every family: each fits when it is tokenized again, and no text is lost.

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, StringArray};
use fastrand::Rng;
use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer, kernels};

use crate::subwords::files::{byte_level, marked_bpe, pick, text, unigram};
use crate::texts::{BERT, whole};
use crate::twins::Twins;

struct Chunk {
    text: String,
    chars: std::ops::Range<usize>,
    ids: Vec<u32>,
}

fn chunks(tokenizer: &Tokenizer, text: &str, options: &EncodeOptions) -> Vec<Chunk> {
    let lists = kernels::windows(tokenizer, &StringArray::from(vec![text]), options).unwrap();
    let rows = lists.values().as_struct();
    let chunk = |row| {
        let position = |name: &str| rows[name].as_primitive::<Int32Type>().value(row) as usize;
        let ids = rows["input_ids"].as_list::<i32>().value(row);
        let ids = ids.as_primitive::<Int32Type>().values().iter();
        Chunk {
            text: rows["text"].as_string::<i32>().value(row).into(),
            chars: position("char_start")..position("char_end"),
            ids: ids.map(|&id| id as u32).collect(),
        }
    };
    (0..rows.len()).map(chunk).collect()
}

fn document(random: &mut Rng) -> String {
    let pauses = [
        " ",
        " ",
        ", ",
        ". A",
        "! ",
        "\n",
        "\n\n",
        "\r\n",
        "。",
        "\u{301} ",
        "-",
        "\u{3000}",
        "\n\n\u{2009}",
    ];
    String::from_iter((0..random.usize(..60)).map(|_| text(random, 3) + pick(random, &pauses)))
}

fn check(tokenizer: &Tokenizer, random: &mut Rng) {
    let text = document(random);
    let size = random.usize(90..140);
    let prefix = pick(random, &["", "", "bas: ", "sab"]);
    let overlap = pick(random, &[0, 0, 20, 60]);
    let of_sentences = random.bool();
    let options = EncodeOptions::new().context_size(size).prefix(prefix);
    let options = options
        .whole_words(true)
        .whole_sentences(of_sentences)
        .overlap(overlap);
    let chunks = chunks(tokenizer, &text, &options);
    let chars = Vec::from_iter(text.chars());
    let mut reached = 0;
    for chunk in &chunks {
        let context = format!("{:?} of {text:?} with {options:?}", chunk.text);
        assert_eq!(
            String::from_iter(&chars[chunk.chars.clone()]),
            chunk.text,
            "{context}"
        );
        let joined = tokenizer
            .encode(&format!("{prefix}{}", chunk.text), &whole())
            .unwrap();
        assert!(
            joined.input_ids().len().max(chunk.ids.len()) <= size,
            "{context}"
        );
        if of_sentences {
            let alone = tokenizer
                .encode(&chunk.text, &whole().prefix(prefix))
                .unwrap();
            assert_eq!(chunk.ids, alone.input_ids(), "{context}");
        }
        if chunk.text.is_empty() {
            continue;
        }
        assert!(overlap > 0 || chunk.chars.start >= reached, "{context}");
        let skipped = &chars[reached.min(chunk.chars.start)..chunk.chars.start];
        assert!(skipped.iter().all(|c| c.is_whitespace()), "{context}");
        reached = reached.max(chunk.chars.end);
    }
    assert!(
        chars[reached..].iter().all(|c| c.is_whitespace()),
        "{text:?}"
    );

    let with_places = options.with(Extra::OffsetMapping);
    for (window, chunk) in tokenizer
        .windows(&text, &with_places)
        .unwrap()
        .iter()
        .zip(&chunks)
    {
        assert_eq!(window.input_ids(), chunk.ids);
        assert!(
            window
                .offset_mapping()
                .unwrap()
                .iter()
                .all(|span| span.end <= chars.len())
        );
    }
}

#[test]
fn chunks_fit_by_themselves_and_lose_nothing() {
    for seed in 0..150 {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let make = [byte_level, marked_bpe, unigram][seed as usize % 3];
        let mut file = make(&mut random);
        // Without it, BPE drops the characters that it lacks, and the reference's offsets then point at others.
        if file["model"]["type"] == "BPE" {
            file["model"]["unk_token"] = "<unk>".into();
        }
        let tokenizer = Twins::new(&file).ours;
        for _ in 0..4 {
            check(&tokenizer, &mut random);
        }
        check(&BERT, &mut random);
    }
}
