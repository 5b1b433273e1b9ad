//! Tokenizes an Arrow array: `cargo run --example kernel`

use arrow_array::{RecordBatch, StringArray};
use wordpiece_arrow::{EncodeOptions, Padding, Tokenizer, kernels};

fn main() -> wordpiece_arrow::Result<()> {
    let tokenizer = Tokenizer::default();
    let texts = StringArray::from(vec!["Sunflowers face east.", "A red fox"]);
    let options = EncodeOptions::new()
        .context_size(10)
        .padding(Padding::MaxLength);
    let encoded = RecordBatch::from(kernels::encode(&tokenizer, &texts, &options)?);
    for text in kernels::decode(&tokenizer, &encoded["input_ids"], false)?
        .iter()
        .flatten()
    {
        println!("{text}");
    }
    Ok(())
}

#[test]
fn runs() -> wordpiece_arrow::Result<()> {
    main()
}
