//! Trains a bag-of-tokens classifier from shards, with checkpoints: `cargo run --example training_loop`

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use wordpiece_arrow::loader::{Batch, Loader, LoaderOptions, LoaderState};
use wordpiece_arrow::runner::EncodeJob;
use wordpiece_arrow::{Padding, Tokenizer};

/// One step of logistic regression. Gives the batch's summed loss.
fn step(weights: &mut [f32], batch: &Batch) -> f32 {
    let labels = batch.other_columns()["label"]
        .as_primitive::<Int64Type>()
        .values();
    let rows = batch
        .input_ids()
        .chunks(batch.length())
        .zip(batch.attention_mask().chunks(batch.length()));
    let mut loss = 0.0;
    for ((ids, mask), &label) in rows.zip(labels) {
        let tokens = || {
            ids.iter()
                .zip(mask)
                .filter(|(_, attended)| **attended == 1)
                .map(|(&id, _)| id as usize)
        };
        let error =
            1.0 / (1.0 + (-tokens().map(|id| weights[id]).sum::<f32>()).exp()) - label as f32;
        for id in tokens() {
            weights[id] -= 0.2 * error;
        }
        loss -= (1.0 - error.abs()).ln();
    }
    loss
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tokenizer = Tokenizer::default();
    let folder = tempfile::tempdir()?;
    let reviews = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/reviews.csv");
    let shards = EncodeJob::new([reviews], folder.path().to_string_lossy())
        .keep(["label"])
        .run()?
        .output;

    let loader = Loader::open(
        &shards,
        LoaderOptions::new(2)
            .seed(1)
            .padding(Padding::Longest)
            .tokenizer(tokenizer.clone()),
    )?;
    let mut weights = vec![0.0; tokenizer.vocab_size()];
    let mut losses = Vec::new();
    for epoch in 0..5 {
        let mut batches = loader.epoch(epoch)?;
        let mut loss = 0.0;
        for batch in batches.by_ref().take(2) {
            loss += step(&mut weights, &batch?);
        }
        // Save this with the weights. After a crash, the epoch goes on from the very next batch.
        let checkpoint = batches.state().to_json();
        for batch in loader.resume(&LoaderState::from_json(&checkpoint)?)? {
            loss += step(&mut weights, &batch?);
        }
        println!("epoch {epoch}: loss {:.3}", loss / loader.num_rows() as f32);
        losses.push(loss);
    }
    assert!(losses[4] < losses[0] / 2.0);
    Ok(())
}

#[test]
fn runs() -> Result<(), Box<dyn std::error::Error>> {
    main()
}
