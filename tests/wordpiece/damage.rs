//! Seeded damage to each kind of file that is read. No panic may escape, and no damage may go unseen
//! where the format can show it.

use fastrand::Rng;
use wordpiece_arrow::loader::LoaderOptions;
use wordpiece_arrow::shards::Run;
use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer};

use crate::shards::corpus;
use crate::support::{ROOT, Scratch, loaded_ids, parquet_bytes, rows_of};

fn damaged(bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    // The last byte of a JSON file is a line end that means nothing.
    let mut bytes = bytes.to_vec();
    let at = random.usize(..bytes.len() - 1);
    match random.u8(..4) {
        0 => bytes.truncate(at),
        1 => bytes[at] ^= 1 << random.u8(..8),
        2 => bytes[at] = !bytes[at],
        _ => drop(bytes.drain(at..random.usize(at + 1..bytes.len()))),
    }
    bytes
}

fn small_tokenizer() -> Tokenizer {
    Tokenizer::builder()
        .build_from_tokens(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "red", "##s"])
        .unwrap()
}

#[test]
fn tokenizer_files() {
    let scratch = Scratch::new();
    let mut random = Rng::with_seed(1);
    let mut errors = 0;
    let files = [
        small_tokenizer().to_json().into_bytes(),
        std::fs::read(format!("{ROOT}/tests/fixtures/v1/bpe/tokenizer.json")).unwrap(),
    ];
    for trial in 0..1500 {
        let path = scratch.write("tokenizer.json", damaged(&files[trial % 2], &mut random));
        match Tokenizer::load(&path) {
            Err(error) => errors += usize::from(error.file() == Some(&path)),
            // The damage left another valid tokenizer, which must then work or refuse.
            Ok(tokenizer) => drop(
                tokenizer
                    .encode(
                        ("the reds", "é [SEP]"),
                        &EncodeOptions::new().with(Extra::WordIds),
                    )
                    .map(|row| tokenizer.decode(row.input_ids(), false)),
            ),
        }
    }
    assert!(errors > 1200, "{errors}");
}

#[test]
fn manifests_and_shards() {
    let scratch = Scratch::new();
    let mut random = Rng::with_seed(2);
    scratch.parquet("in", &corpus(40, 8).1, 40);
    scratch
        .job("in")
        .tokenizer(small_tokenizer())
        .keep(["id"])
        .compression(wordpiece_arrow::shards::Compression::None)
        .run()
        .unwrap();
    let load = || loaded_ids(&scratch.path("out"), LoaderOptions::new(16), 0);
    let sound_ids = load().unwrap();
    for name in [
        "out/.wordpiece/manifest.json",
        "out/part-000000-0000.parquet",
    ] {
        let sound = std::fs::read(scratch.path(name)).unwrap();
        for _ in 0..400 {
            let mut bytes = damaged(&sound, &mut random);
            bytes.resize(
                if random.bool() {
                    sound.len()
                } else {
                    bytes.len()
                },
                0x55,
            );
            scratch.write(name, bytes);
            assert!(
                !Run::open(&scratch.path("out"))
                    .and_then(|run| run.verify())
                    .is_ok_and(|problems| problems.is_empty())
            );
            if let Ok(ids) = load() {
                assert_eq!(ids, sound_ids, "{name}");
            }
        }
        scratch.write(name, sound);
    }
}

fn zstd_with_checksum(bytes: &[u8]) -> Vec<u8> {
    let mut compressor = zstd::bulk::Compressor::new(1).unwrap();
    compressor.include_checksum(true).unwrap();
    compressor.compress(bytes).unwrap()
}

#[test]
fn inputs() {
    let (mut random, (texts, columns)) = (Rng::with_seed(3), corpus(30, 8));
    let jsonl = String::from_iter(
        texts
            .iter()
            .map(|text| format!("{{\"id\":1,\"text\":\"{text}\"}}\n")),
    );
    let csv = String::from_iter(texts.iter().map(|text| format!("1,\"{text}\"\n")));
    let files = [
        ("a.parquet", parquet_bytes(&columns, Default::default())),
        ("a.jsonl.zst", zstd_with_checksum(jsonl.as_bytes())),
        ("a.jsonl", jsonl.into()),
        ("a.csv", format!("id,text\n{csv}").into()),
    ];
    let tokenizer = small_tokenizer();
    let ids = |scratch: &Scratch| rows_of(scratch.read("out").column_by_name("input_ids").unwrap());
    let clean = Scratch::new();
    clean.write("a.parquet", &files[0].1);
    clean
        .job("a.parquet")
        .tokenizer(tokenizer.clone())
        .run()
        .unwrap();
    let sound_ids = ids(&clean);
    for (name, sound) in files {
        let mut errors = 0;
        for _ in 0..120 {
            let scratch = Scratch::new();
            scratch.write(name, damaged(&sound, &mut random));
            match scratch
                .job(name)
                .tokenizer(tokenizer.clone())
                .keep(["id"])
                .threads(1)
                .run()
            {
                Err(error) if error.file().is_some_and(|file| file.ends_with(name)) => errors += 1,
                Err(error) => panic!("{name} is not named in: {error}"),
                // A checksum covers the compressed file, so what is read must be what was written.
                Ok(_) if name.ends_with(".zst") => assert_eq!(ids(&scratch), sound_ids),
                // Other text is still text, but a Parquet file knows its rows.
                Ok(summary) => assert!(name != "a.parquet" || summary.totals.rows == 30),
            }
        }
        assert!(errors > 40, "{name}: {errors}");
    }
}
