//! Turns a file into training shards, and checks them: `cargo run --example etl`

use wordpiece_arrow::EncodeOptions;
use wordpiece_arrow::runner::EncodeJob;
use wordpiece_arrow::shards::Run;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let output = tempfile::tempdir()?;
    let summary = EncodeJob::new(
        [concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/examples/data/reviews.csv"
        )],
        output.path().to_string_lossy(),
    )
    .keep(["id", "label"])
    .options(EncodeOptions::new().context_size(32))
    .run()?;
    assert!(Run::open(&summary.output)?.verify()?.is_empty());
    println!(
        "{} rows and {} tokens in {} shard(s)",
        summary.totals.rows, summary.totals.tokens, summary.shards
    );
    Ok(())
}

#[test]
fn runs() -> Result<(), Box<dyn std::error::Error>> {
    main()
}
