//! The functions in a session of your own: `cargo run -p datafusion-wordpiece --example sql`

use datafusion::prelude::SessionContext;
use datafusion_wordpiece::wordpiece_arrow::Tokenizer;
use datafusion_wordpiece::{Tokenizers, register_with};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tiny = Tokenizer::builder()
        .build_from_tokens(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "red", "fox", "##es"])?;
    let context = SessionContext::new();
    register_with(&context, &Tokenizers::new().named("tiny", tiny));
    let query =
        "SELECT wordpiece_encode(text) AS bert, wordpiece_ids(text, {tokenizer: 'tiny'}) AS tiny
                 FROM (VALUES ('Red foxes')) AS t(text)";
    Ok(context.sql(query).await?.show().await?)
}

#[test]
fn runs() -> Result<(), Box<dyn std::error::Error>> {
    main()
}
