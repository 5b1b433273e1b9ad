//! What this project's benchmarks measure inside a job. It may change in any release.

#[cfg(feature = "shards")]
pub use crate::pipeline::stages::Stage;
pub use crate::tokenizer::cache::Fate;
use crate::{Result, Tokenizer};

/// Tokenizes `texts`, and gives a call that encodes them as the pages of one row group.
#[cfg(feature = "shards")]
pub fn page_writer(
    tokenizer: &Tokenizer,
    texts: &dyn arrow_array::Array,
    options: &crate::EncodeOptions,
) -> Result<impl Fn() -> Result<()> + use<>> {
    use crate::shard::format::{ShardColumns, ShardFormat};
    use crate::shard::pages::RowRange;

    let input = crate::kernels::Input::new(texts);
    let layout = input.layout(tokenizer, options)?;
    let (encoded, _) = crate::kernels::encode::encode_all(tokenizer, &layout, input, true)?;
    let format = ShardFormat::new(
        ShardColumns::plain(Vec::new()),
        tokenizer.vocab_size(),
        Default::default(),
    )?;
    Ok(move || {
        let rows = &encoded.rows;
        let all = RowRange {
            rows,
            range: 0..rows.len(),
        };
        format.encode_tokens(0, &[all], layout.pad(rows)).map(drop)
    })
}
