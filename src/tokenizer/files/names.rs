//! The files that a tokenizer is saved as, and where a run keeps them.

pub(crate) const TOKENIZER_FILE: &str = "tokenizer.json";
pub(crate) const CONFIG_FILE: &str = "tokenizer_config.json";
pub(crate) const VOCAB_FILE: &str = "vocab.txt";
/// The hidden folder in which a run keeps its own files, and its tokenizer among them.
pub(crate) const RUN_FOLDER: &str = ".wordpiece";
/// It has a folder for each attempt at a commit, with the files that the attempt added.
pub(crate) const RUN_FILES: &str = ".wordpiece/files";
