//! Seeded files of random rows, which the sources must read as the libraries' own readers do.

use arrow_array::cast::AsArray;
use csv::{QuoteStyle, ReaderBuilder, Terminator, WriterBuilder};
use fastrand::Rng;
use serde_json::{Value, json};
use wordpiece_arrow::runner::{EncodeJob, InputOptions, OnBadRow};
use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer};

use crate::support::{Scratch, assert_mentions, shown};

const PIECES: [&str; 14] = [
    "fox", "é", "東", "🦊", " ", ",", ";", "\t", "\"", "\"\"", "\n", "\r\n", "\\", "{",
];

fn awkward_text(random: &mut Rng) -> String {
    let pieces = (0..random.usize(..12)).map(|_| PIECES[random.usize(..PIECES.len())]);
    pieces.collect()
}

/// Most files are small, and the first spans several batches.
fn row_count(trial: usize, random: &mut Rng) -> usize {
    if trial == 0 {
        50_000
    } else {
        random.usize(1..40)
    }
}

fn job(scratch: &Scratch, name: &str) -> EncodeJob {
    let tokenizer = Tokenizer::builder().build_from_tokens(["[PAD]", "[UNK]", "[CLS]", "[SEP]"]);
    let options = EncodeOptions::new().context_size(3).with(Extra::SourceRow);
    let job = scratch.job(name).tokenizer(tokenizer.unwrap());
    job.options(options).keep(["text", "note"])
}

fn column(scratch: &Scratch, name: &str) -> Vec<String> {
    let rows = scratch.read("out");
    let values = rows.column_by_name(name).unwrap().as_string::<i32>();
    values
        .iter()
        .map(|value| value.unwrap_or_default().into())
        .collect()
}

#[test]
fn csv_is_read_as_the_csv_crate_reads_it() {
    let mut random = Rng::with_seed(1);
    for trial in 0..80 {
        let delimiter = random.choice(*b",;|").unwrap();
        let mut writer = WriterBuilder::new()
            .delimiter(delimiter)
            .terminator(
                random
                    .choice([Terminator::CRLF, Terminator::Any(b'\n')])
                    .unwrap(),
            )
            .quote_style(
                random
                    .choice([QuoteStyle::Always, QuoteStyle::Necessary])
                    .unwrap(),
            )
            .from_writer(Vec::new());
        writer.write_record(["text", "other", "note"]).unwrap();
        for _ in 0..row_count(trial, &mut random) {
            let [text, other, note] = [(); 3].map(|()| awkward_text(&mut random));
            // A record of blank fields would be no row.
            writer.write_record([text, other + "x", note]).unwrap();
        }
        let bytes = writer.into_inner().unwrap();

        let scratch = Scratch::new();
        scratch.write("a.csv", &bytes);
        job(&scratch, "a.csv").run().unwrap();
        let mut reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .from_reader(&bytes[..]);
        let records = Vec::from_iter(reader.records().map(Result::unwrap));
        for (index, name) in [(0, "text"), (2, "note")] {
            let expected = Vec::from_iter(records.iter().map(|record| &record[index]));
            assert!(column(&scratch, name) == expected, "trial {trial}: {name}");
        }
    }
}

#[test]
fn json_lines_are_read_and_skipped_as_serde_json_decides() {
    let mut random = Rng::with_seed(2);
    for trial in 0..60 {
        let mut lines = Vec::new();
        for row in 0..row_count(trial, &mut random) {
            let [text, note, other] = [(); 3].map(|()| awkward_text(&mut random));
            let mut line =
                json!({"other": [other, {"text": 1}], "text": text, "note": note}).to_string();
            if random.bool() {
                line = line.replace('é', "\\u00e9").replace('🦊', "\\ud83e\\udd8a");
            }
            if row > 0 && random.u8(..20) == 0 {
                line.pop();
            }
            lines.push(line);
        }

        let scratch = Scratch::new();
        scratch.write(
            "a.jsonl",
            lines.join(random.choice(["\n", "\r\n"]).unwrap()),
        );
        let skipping = InputOptions::new().on_bad_row(OnBadRow::Skip);
        let summary = job(&scratch, "a.jsonl")
            .input_options(skipping)
            .run()
            .unwrap();
        let rows: Vec<Value> = lines
            .iter()
            .flat_map(|line| serde_json::from_str(line))
            .collect();
        assert_eq!(summary.totals.bad_rows as usize, lines.len() - rows.len());
        for name in ["text", "note"] {
            let expected = Vec::from_iter(rows.iter().map(|row| row[name].as_str().unwrap()));
            assert!(column(&scratch, name) == expected, "trial {trial}: {name}");
        }
    }
}

#[test]
fn a_large_file_divides_into_units_that_lose_no_row_and_count_from_its_start() {
    let mut random = Rng::with_seed(3);
    let mut lines = Vec::new();
    for row in 0..3000 {
        // One line is longer than a unit.
        let length = if row == 1000 {
            3 << 20
        } else {
            random.usize(..2000)
        };
        lines.push(
            json!({"text": "a", "note": format!("row {row}"), "other": "x".repeat(length)})
                .to_string(),
        );
    }
    let scratch = Scratch::new();
    scratch.write("a.jsonl", lines.join("\n"));
    let divided = job(&scratch, "a.jsonl").shard_size(1 << 20);
    assert!(divided.plan().unwrap().num_units() > 4);
    divided.run().unwrap();
    let rows = scratch.read("out");
    let numbers = Vec::from_iter((0..3000).map(|row| row.to_string()));
    assert!(shown(rows.column_by_name("source_row").unwrap()) == numbers);
    assert!(
        column(&scratch, "note")
            .iter()
            .map(|note| &note[4..])
            .eq(&numbers)
    );

    lines[2900].pop();
    scratch.write("a.jsonl", lines.join("\n"));
    assert_mentions(
        divided.overwrite(true).run().unwrap_err(),
        &["a.jsonl", "row 2901"],
    );
}
