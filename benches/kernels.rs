//! The kernels and the page writer: `CORPUS=file.parquet cargo bench --bench kernels`
//!
//! The file needs a column `text`. Each pass over it has a new tokenizer, and so a cold cache.

use std::fs::File;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_schema::DataType;
use criterion::{BatchSize, Criterion, Throughput};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use wordpiece_arrow::{EncodeOptions, Extra, Padding, Tokenizer, Truncation, frontend, kernels};

fn corpus(path: &str) -> Vec<ArrayRef> {
    let batches = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap())
        .unwrap()
        .build()
        .unwrap();
    batches
        .map(|batch| arrow_cast::cast(&batch.unwrap()["text"], &DataType::Utf8).unwrap())
        .collect()
}

fn cold_tokenizer() -> Tokenizer {
    let tokenizer = std::env::var("TOKENIZER").map_or_else(
        |_| Tokenizer::default(),
        |source| Tokenizer::load(&source).unwrap(),
    );
    tokenizer.encode("", &EncodeOptions::new()).unwrap();
    tokenizer
}

fn first_pass(
    criterion: &mut Criterion,
    name: &str,
    batches: &[ArrayRef],
    options: &EncodeOptions,
) {
    let bytes = batches
        .iter()
        .flat_map(|batch| arrow_array::cast::as_string_array(batch).iter().flatten())
        .map(str::len)
        .sum::<usize>();
    let pass = |tokenizer: &mut Tokenizer| {
        batches
            .iter()
            .map(|batch| kernels::encode(tokenizer, batch, options).unwrap().len())
            .sum::<usize>()
    };
    let mut group = criterion.benchmark_group("encode");
    group.throughput(Throughput::BytesDecimal(bytes as u64));
    group.bench_function(name, |bencher| {
        bencher.iter_batched_ref(cold_tokenizer, pass, BatchSize::PerIteration)
    });
}

/// Unlike times, these counts are the same in every run.
fn report_fates(batches: &[ArrayRef], options: &EncodeOptions) {
    let tokenizer = cold_tokenizer();
    for batch in batches {
        kernels::ids(&tokenizer, batch, options).unwrap();
    }
    for fate in frontend::benchmarks::Fate::ALL {
        println!("{:>12} spans: {fate:?}", fate.spans());
    }
}

/// Each at two sizes: the rate should not fall with the size.
fn awkward_text(criterion: &mut Criterion) {
    for megabytes in [5, 50] {
        let bytes = megabytes * 1_000_000;
        let mut random = fastrand::Rng::with_seed(1);
        let repeated = |unit: &str| unit.repeat(bytes / unit.len());
        let unique = String::from_iter(
            (0..bytes).map(|at| if at % 9 == 8 { ' ' } else { random.lowercase() }),
        );
        let cases = [
            ("one word", repeated("a")),
            ("punctuation", repeated(".,;")),
            ("marks", repeated("\u{301}")),
            ("brackets", repeated("[")),
            ("no repeats", unique),
        ];
        for (name, text) in cases {
            let batch: ArrayRef = Arc::new(StringArray::from(vec![text]));
            first_pass(
                criterion,
                &format!("{name}, {megabytes} MB"),
                &[batch],
                &EncodeOptions::text_only(),
            );
        }
    }
}

fn page_writer(criterion: &mut Criterion, batches: &[ArrayRef]) {
    let texts =
        arrow_select::concat::concat(&Vec::from_iter(batches.iter().take(4).map(AsRef::as_ref)))
            .unwrap();
    let tokenizer = cold_tokenizer();
    let options = EncodeOptions::new().padding(Padding::MaxLength);
    let ours = frontend::benchmarks::page_writer(&tokenizer, &texts, &options).unwrap();
    let encoded = RecordBatch::from(kernels::encode(&tokenizer, &texts, &options).unwrap());
    let theirs = || {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .build();
        let mut writer =
            ArrowWriter::try_new(Vec::new(), encoded.schema(), Some(properties)).unwrap();
        writer
            .write(&encoded)
            .and_then(|()| writer.into_inner())
            .unwrap()
    };
    let mut group = criterion.benchmark_group("pages");
    group.bench_function("ours", |bencher| bencher.iter(|| ours().unwrap()));
    group.bench_function("ArrowWriter", |bencher| bencher.iter(theirs));
}

fn main() {
    let batches =
        corpus(&std::env::var("CORPUS").expect("CORPUS names a Parquet file with a column `text`"));
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let whole = EncodeOptions::new().truncation(Truncation::None);
    report_fates(&batches, &whole);
    first_pass(&mut criterion, "whole", &batches, &whole);
    first_pass(&mut criterion, "truncated", &batches, &EncodeOptions::new());
    first_pass(
        &mut criterion,
        "offsets",
        &batches,
        &whole.with(Extra::OffsetMapping).with(Extra::WordIds),
    );
    page_writer(&mut criterion, &batches);
    awkward_text(&mut criterion);
    criterion.final_summary();
}
