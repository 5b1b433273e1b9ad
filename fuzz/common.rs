//! What the fuzz targets share. `docs/design.md` says how to run them.

use std::path::Path;
use std::sync::LazyLock;

use wordpiece_arrow::runner::EncodeJob;
use wordpiece_arrow::{EncodeOptions, Tokenizer};

static TOKENIZER: LazyLock<Tokenizer> = LazyLock::new(|| {
    let tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a"];
    Tokenizer::builder().build_from_tokens(tokens).unwrap()
});

/// The fuzzer's own hook would abort at a panic of another crate's parser, which the library contains.
/// A panic that escapes still ends the run.
pub fn allow_contained_panics() {
    std::panic::set_hook(Box::new(|_| {}));
}

/// A job that reads `input`, and writes beside it.
pub fn job(input: &Path) -> EncodeJob {
    let output = input.with_file_name("out");
    EncodeJob::new([input.to_str().unwrap()], output.to_str().unwrap())
        .tokenizer(TOKENIZER.clone())
        .options(EncodeOptions::new().context_size(8))
        .threads(1)
}
