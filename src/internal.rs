//! For this project's own binaries and benchmarks. It is no part of the public API, and may change.

#[cfg(feature = "cli")]
pub mod cli {
    pub use crate::cli::{Encode, main, progress_bar, report_failure};
}
#[cfg(feature = "storage")]
pub use crate::storage::stores::{object_store, redact};
pub use crate::terminal::printable;

/// Tokenizes `texts`, and gives a call that encodes them as the pages of one row group.
#[cfg(feature = "shards")]
pub fn page_writer(
    tokenizer: &crate::Tokenizer,
    texts: &dyn arrow_array::Array,
    options: &crate::EncodeOptions,
) -> crate::Result<impl Fn() -> crate::Result<()> + use<>> {
    let input = crate::kernels::Input::new(texts);
    let layout = input.layout(tokenizer, options)?;
    let rows = crate::kernels::encode::encode_all(tokenizer, &layout, input, true)?
        .0
        .rows;
    let format = crate::shards::writer::ShardFormat::new(
        Vec::new(),
        Vec::new(),
        tokenizer.vocab_size(),
        Default::default(),
    )?;
    Ok(move || {
        format
            .encode(&[(&rows, 0..rows.len())], layout.pad(&rows), &[])
            .map(drop)
    })
}
