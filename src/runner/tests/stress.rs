//! Runs jobs on pools whose work finishes out of order and whose memory budget is always full, and
//! checks that each writes the bytes of a job on one thread.

use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::site::visible_files;
use crate::pipeline::Pool;
use crate::runner::{EncodeJob, InputOptions, OnBadRow};
use crate::storage::Locator;
use crate::{EncodeOptions, Extra, Padding, Tokenizer};

const WORDS: [&str; 6] = ["red", "fox", "runs", "far", "unknown", "\n"];
/// Enough for several batches of each file.
const ROWS: usize = 40_000;

/// The same rows as one Parquet row group, as CSV, and as JSON Lines with some bad rows.
fn write_inputs(folder: &Path) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut texts = Vec::new();
    for _ in 0..ROWS {
        let most_words = if random.u8(..) == 0 { 200 } else { 6 };
        let length = random.usize(1..most_words);
        texts.push(Vec::from_iter((0..length).map(|_| WORDS[random.usize(..6)])).join(" "));
    }

    let mut csv = String::from("id,text\n");
    let mut json = String::new();
    for (id, text) in texts.iter().enumerate() {
        csv += &format!("{id},\"{text}\"\n");
        json += &format!("{{\"id\":{id},\"text\":{text:?}}}\n");
        if id % 9000 == 8999 {
            json += "{\"id\":\n";
        }
    }
    std::fs::write(folder.join("b.csv"), csv).unwrap();
    std::fs::write(folder.join("c.jsonl"), json).unwrap();

    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..ROWS as i64));
    let texts: ArrayRef = Arc::new(StringArray::from(texts));
    let batch = RecordBatch::try_from_iter([("id", ids), ("text", texts)]).unwrap();
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_data_page_row_count_limit(2000)
        .build();
    let file = std::fs::File::create(folder.join("a.parquet")).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

fn is_the_same_on_any_pool(configure: fn(EncodeJob) -> EncodeJob) {
    let input = tempfile::tempdir().unwrap();
    write_inputs(input.path());
    let tokens = [
        "[PAD]", "[UNK]", "[CLS]", "[SEP]", "red", "fox", "runs", "far",
    ];
    let tokenizer = Tokenizer::builder()
        .context_size(8)
        .build_from_tokens(tokens)
        .unwrap();
    let run = |pool: &Pool| {
        let folder = tempfile::tempdir().unwrap();
        let output = folder.path().to_str().unwrap();
        let job = EncodeJob::new([input.path().to_str().unwrap()], output)
            .tokenizer(tokenizer.clone())
            .input_options(InputOptions::new().on_bad_row(OnBadRow::Skip))
            .shard_size(400_000);
        let summary = configure(job).run_on(pool).unwrap();
        assert!(summary.shards >= 6);
        visible_files(&Locator::default().locate(output).unwrap())
    };

    let expected = run(&Pool::new(1, 1 << 30).unwrap());
    for (threads, budget_bytes) in [(1, 0), (2, 1), (5, 2 << 20), (32, 1), (32, 8 << 20)] {
        let mut pool = Pool::new(threads, budget_bytes).unwrap();
        let seed = (threads + budget_bytes) as u64;
        pool.jitter = Some(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))));
        assert!(
            run(&pool) == expected,
            "{threads} threads, a budget of {budget_bytes}"
        );
    }
}

#[test]
fn padded_rows_with_kept_columns() {
    is_the_same_on_any_pool(|job| {
        job.keep(["id"])
            .options(EncodeOptions::new().with(Extra::SourceRow))
    });
}

#[test]
fn packed_rows() {
    is_the_same_on_any_pool(|job| job.pack(true));
}

#[test]
fn windows() {
    is_the_same_on_any_pool(|job| {
        job.options(EncodeOptions::new().overlap(2).padding(Padding::None))
    });
}
