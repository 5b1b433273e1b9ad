//! Finds a tokenizer's files: on disk, on a store, or on the Hugging Face hub.

mod folder;
#[cfg(feature = "hub")]
mod hub;

use std::path::Path;

use serde_json::Value;

use self::folder::Folder;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::tokenizer::files::names::{
    CONFIG_FILE, RUN_FILES, RUN_FOLDER, TOKENIZER_FILE, VOCAB_FILE,
};
use crate::tokenizer::files::{CONVERSION, Config, VocabularyFiles, parse_side_file};
use crate::tokenizer::{Tokenizer, TokenizerBuilder};

const BPE_VOCAB_FILE: &str = "vocab.json";
const MERGES_FILE: &str = "merges.txt";
const SPECIAL_TOKENS_FILE: &str = "special_tokens_map.json";
const ADDED_TOKENS_FILE: &str = "added_tokens.json";
const SENTENCE_MODEL_FILE: &str = "sentence_bert_config.json";
/// In the order in which they are looked for.
const VOCABULARY_FILES: [&str; 8] = [
    TOKENIZER_FILE,
    VOCAB_FILE,
    BPE_VOCAB_FILE,
    "spm.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "tokenizer.model",
    "sentencepiece.model",
];
const SENTENCEPIECE_ENDING: &str = ".model";
const MOST_NAMES_SHOWN: usize = 8;

fn names_a_file(source: &str) -> bool {
    [".json", ".txt", SENTENCEPIECE_ENDING]
        .iter()
        .any(|ending| source.ends_with(ending))
}

/// Whether a job has written the folder's tokenizer, with its side files applied.
fn is_of_a_run(folder: &Path) -> bool {
    folder.ends_with(RUN_FOLDER)
        || folder
            .parent()
            .is_some_and(|above| above.ends_with(RUN_FILES))
}

/// Where a run's folder has its tokenizer. The copy in [`RUN_FOLDER`] lags while the run is being replaced.
#[cfg(feature = "shards")]
pub(crate) fn run_tokenizer_folder(run: &str) -> Result<String> {
    let run = crate::storage::Locator::default().locate(run)?;
    let listed = crate::storage::runtime::block_on(crate::run::tokenizer_folder(&run))?;
    Ok(listed.unwrap_or_else(|| RUN_FOLDER.into()))
}

#[cfg(not(feature = "shards"))]
pub(crate) fn run_tokenizer_folder(_: &str) -> Result<String> {
    Ok(RUN_FOLDER.into())
}

fn read_side_file(folder: &dyn Folder, name: &str) -> Result<Value> {
    parse_if_present(folder, name, folder.read_text(name)?)
}

fn parse_if_present(folder: &dyn Folder, name: &str, text: Option<String>) -> Result<Value> {
    match text {
        Some(text) => parse_side_file(&text).in_file(folder.describe(name)),
        None => Ok(Value::Null),
    }
}

/// Reads the side files that can change anything.
fn read_config(folder: &dyn Folder) -> Result<Config> {
    let mut config = Config {
        settings: read_side_file(folder, CONFIG_FILE)?,
        is_applied: is_of_a_run(Path::new(&folder.describe(""))),
        ..Config::default()
    };
    if !config.is_applied {
        config.model = read_side_file(folder, "config.json")?;
    }
    if !config.lists_added_tokens() && !config.is_applied {
        config.special_tokens_map = read_side_file(folder, SPECIAL_TOKENS_FILE)?;
        config.added_tokens = read_side_file(folder, ADDED_TOKENS_FILE)?;
    }
    if !config.is_applied {
        let text = folder.read_rare_text(SENTENCE_MODEL_FILE)?;
        config.sentence_model = parse_if_present(folder, SENTENCE_MODEL_FILE, text)?;
    }
    Ok(config)
}

fn not_found(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotFound, cause)
}

/// Says what a folder holds in place of a vocabulary, and what to do.
fn no_vocabulary(folder: &dyn Folder) -> Error {
    if let Err(refusal) = read_config(folder).unwrap_or_default().check_class() {
        return refusal;
    }
    let mut names = folder.names();
    names.sort();
    let shown = Vec::from_iter(
        names
            .iter()
            .take(MOST_NAMES_SHOWN)
            .map(|name| format!("{name:?}")),
    )
    .join(", ");
    let held = match names.len() {
        0 => String::new(),
        1..=MOST_NAMES_SHOWN => format!(", only {shown}"),
        count => format!(", only {shown} and {} more", count - MOST_NAMES_SHOWN),
    };
    not_found(format!(
        "there is no {TOKENIZER_FILE}, {VOCAB_FILE}, {BPE_VOCAB_FILE} or SentencePiece model here{held}; name the model \
         whose tokenizer this one uses, or {CONVERSION}"
    ))
}

impl TokenizerBuilder {
    /// Loads a model's folder, a run's folder, a `tokenizer.json`, a `vocab.txt`, a `vocab.json` or a
    /// SentencePiece model, from a path or (with the feature `storage`) a URL. With the feature `hub`, a source that is no path is a
    /// hub id such as `google-bert/bert-base-cased`, with an optional `@revision`. The side files, such as
    /// `tokenizer_config.json`, are obeyed as transformers' `AutoTokenizer` obeys them. The context size is the
    /// least that they state.
    pub fn load(&self, source: &str) -> Result<Tokenizer> {
        if Path::new(source).exists() {
            return self.load_path(source);
        }
        if source.contains("://") {
            return self.load_url(source);
        }
        self.load_hub_id(source)
    }

    /// Does [`load`](Self::load) for a local file or folder. A path that does not exist is never taken for a hub id.
    pub fn load_path(&self, path: impl AsRef<Path>) -> Result<Tokenizer> {
        let path = path.as_ref();
        let source = &*path.to_string_lossy();
        if path.is_dir() {
            return self.load_folder(&path, source, || {
                let of_run = path.join(run_tokenizer_folder(source)?);
                self.load_first(&of_run.as_path(), &[TOKENIZER_FILE], source)
            });
        }
        if path.exists()
            && let Some(folder) = path.parent()
            && let Some(name) = path.file_name().and_then(|name| name.to_str())
        {
            return self.load_file(&folder, name, source);
        }
        Err(not_found("there is no such tokenizer file or folder").in_file(source))
    }

    #[cfg(feature = "hub")]
    fn load_hub_id(&self, id: &str) -> Result<Tokenizer> {
        let Some(model) = hub::HubModel::find(id)? else {
            let cause = "there is no such tokenizer file or folder, and it is no hub id either";
            return Err(not_found(cause).in_file(id));
        };
        let tokenizer = self.load_first(&model, &VOCABULARY_FILES, id)?;
        let tokenizer = tokenizer.ok_or_else(|| match model.exists() {
            true => no_vocabulary(&model).in_file(id),
            false => model.explain_absence().in_file(id),
        })?;
        // A cache that cannot be written is no reason to refuse a model.
        let _ = model.finish();
        Ok(tokenizer.with_warning(model.warning()))
    }

    #[cfg(not(feature = "hub"))]
    fn load_hub_id(&self, id: &str) -> Result<Tokenizer> {
        let cause =
            "there is no such tokenizer file or folder, and hub ids need the cargo feature hub";
        Err(not_found(cause).in_file(id))
    }

    #[cfg(feature = "storage")]
    fn load_url(&self, url: &str) -> Result<Tokenizer> {
        let location = crate::storage::Locator::default().locate(url)?;
        let shown = location.to_string();
        let name = location.name();
        if !names_a_file(name) {
            return self.load_folder(&location, &shown, || {
                let of_run = location.join(&run_tokenizer_folder(url)?);
                self.load_first(&of_run, &[TOKENIZER_FILE], &shown)
            });
        }
        if !location.is_http() || !url.contains('?') {
            return self.load_file(&location.parent(), name, &shown);
        }
        let folder = folder::SignedFolder {
            file: location.clone(),
            was_denied: false.into(),
        };
        let tokenizer = self.load_file(&folder, name, &shown)?;
        let warning = format!("the URL gives access to {name} alone, so no {CONFIG_FILE} was read");
        Ok(tokenizer.with_warning(folder.was_denied.get().then_some(warning)))
    }

    #[cfg(not(feature = "storage"))]
    fn load_url(&self, _: &str) -> Result<Tokenizer> {
        Err(Error::usage(
            "a tokenizer on a store needs the cargo feature storage",
        ))
    }

    fn load_folder(
        &self,
        folder: &dyn Folder,
        source: &str,
        load_as_run: impl FnOnce() -> Result<Option<Tokenizer>>,
    ) -> Result<Tokenizer> {
        match self.load_first(folder, &VOCABULARY_FILES, source)? {
            Some(tokenizer) => Ok(tokenizer),
            None => load_as_run()?.ok_or_else(|| no_vocabulary(folder).in_file(source)),
        }
    }

    fn load_file(&self, folder: &dyn Folder, name: &str, source: &str) -> Result<Tokenizer> {
        self.load_first(folder, &[name], source)?
            .ok_or_else(|| not_found("there is no such file").in_file(source))
    }

    /// Loads from the first of the vocabulary files `names` that the folder has.
    fn load_first(
        &self,
        folder: &dyn Folder,
        names: &[&str],
        source: &str,
    ) -> Result<Option<Tokenizer>> {
        for name in names {
            let Some(bytes) = folder.read(name).in_file(folder.describe(name))? else {
                continue;
            };
            let config = read_config(folder)?;
            let is_beside_the_point =
                matches!(*name, VOCAB_FILE | BPE_VOCAB_FILE) && config.wants_sentencepiece();
            if !is_beside_the_point || names.len() == 1 {
                let tokenizer = self.build_from_file(folder, name, bytes, &config, source);
                return tokenizer.in_file(folder.describe(name)).map(Some);
            }
        }
        Ok(None)
    }

    fn build_from_file(
        &self,
        folder: &dyn Folder,
        name: &str,
        bytes: Vec<u8>,
        config: &Config,
        source: &str,
    ) -> Result<Tokenizer> {
        if name.ends_with(SENTENCEPIECE_ENDING) {
            return self.build(VocabularyFiles::SentencePiece(&bytes), config, source);
        }
        let text = folder::decode(bytes)?;
        let merges;
        let files = if name == BPE_VOCAB_FILE {
            config.check_class()?;
            merges = folder.read_text(MERGES_FILE)?.ok_or_else(|| {
                not_found(format!("there is no {MERGES_FILE} beside this file; put the model's there, or {CONVERSION}"))
            })?;
            VocabularyFiles::Merges {
                vocab: &text,
                merges: &merges,
            }
        } else if is_json(name, &text) {
            VocabularyFiles::TokenizerJson(&text)
        } else {
            VocabularyFiles::Lines(&text)
        };
        self.build(files, config, source)
    }
}

fn is_json(name: &str, text: &str) -> bool {
    let opens_object = text
        .trim_start_matches('\u{feff}')
        .trim_start()
        .starts_with('{');
    name.ends_with(".json") || (opens_object && !name.ends_with(".txt"))
}

impl Tokenizer {
    /// Loads a tokenizer as its files describe it. See [`TokenizerBuilder::load`] for the sources.
    pub fn load(source: &str) -> Result<Self> {
        Self::builder().load(source)
    }

    /// The same for a local file or folder, which is never taken for a hub id.
    pub fn load_path(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().load_path(path)
    }

    /// Writes `tokenizer.json`, `tokenizer_config.json` and, for BERT's tokenizer, `vocab.txt` into a
    /// local folder, from which Hugging Face's `AutoTokenizer` loads it too.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        std::fs::create_dir_all(folder).in_file(folder.display())?;
        let write = |name: &str, text: String| {
            std::fs::write(folder.join(name), text).in_file(folder.describe(name))
        };
        write(CONFIG_FILE, self.to_config_json())?;
        write(TOKENIZER_FILE, self.to_json())?;

        // Files that an earlier tokenizer left would contradict the new ones.
        let mut stale = vec![SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE];
        match self.vocab_lines() {
            Some(lines) => write(VOCAB_FILE, lines)?,
            None => stale.push(VOCAB_FILE),
        }
        for name in stale.into_iter().filter(|name| folder.join(name).exists()) {
            std::fs::remove_file(folder.join(name)).in_file(folder.describe(name))?;
        }
        Ok(())
    }

    /// A file of lines cannot say a gap, or a token with white space in it.
    fn vocab_lines(&self) -> Option<String> {
        let token = |id| {
            self.id_to_token(id)
                .filter(|token| !token.contains(char::is_whitespace))
        };
        (0..self.wordpiece()?.pieces as u32)
            .map(|id| Some(format!("{}\n", token(id)?)))
            .collect()
    }
}
