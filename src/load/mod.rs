//! Finds a tokenizer's files: on disk, on a store, or on the Hugging Face hub.

#[cfg(feature = "hub")]
mod hub;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, ErrorKind, InFile, Result};
use crate::tokenizer::config::Config;
use crate::{Tokenizer, TokenizerBuilder};

const MAX_FILE_BYTES: u64 = 128 << 20;
pub(crate) const TOKENIZER_FILE: &str = "tokenizer.json";
pub(crate) const CONFIG_FILE: &str = "tokenizer_config.json";
pub(crate) const VOCAB_FILE: &str = "vocab.txt";

/// A model's files.
trait Folder {
    /// `None` if there is no such file.
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>>;

    fn describe(&self, name: &str) -> String;
}

fn too_large() -> Error {
    Error::tokenizer(format!(
        "a tokenizer file may hold {} MiB at most; is this the right file?",
        MAX_FILE_BYTES >> 20
    ))
}

fn read_limited(reader: impl Read, size: u64) -> Result<Vec<u8>> {
    if size > MAX_FILE_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        Err(too_large())
    } else {
        Ok(bytes)
    }
}

impl Folder for &Path {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match File::open(self.join(name)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            file => {
                let file = file?;
                read_limited(&file, file.metadata()?.len()).map(Some)
            }
        }
    }

    fn describe(&self, name: &str) -> String {
        self.join(name).display().to_string()
    }
}

#[cfg(feature = "storage")]
impl Folder for crate::storage::Location {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let file = self.join(name);
        match file.stat()? {
            Some(stat) if stat.size > MAX_FILE_BYTES => Err(too_large()),
            stat => stat
                .map(|stat| file.read(0..stat.size, &stat).map(Vec::from))
                .transpose(),
        }
    }

    fn describe(&self, name: &str) -> String {
        self.join(name).to_string()
    }
}

fn read_text(folder: &dyn Folder, name: &str) -> Result<Option<String>> {
    let decode = |bytes: Vec<u8>| {
        String::from_utf8(bytes).map_err(|error| {
            let line =
                memchr::memchr_iter(b'\n', &error.as_bytes()[..error.utf8_error().valid_up_to()])
                    .count()
                    + 1;
            Error::tokenizer("this is not UTF-8 text; save the file as UTF-8").at_line(line as u64)
        })
    };
    folder
        .read(name)
        .and_then(|bytes| bytes.map(decode).transpose())
        .in_file(folder.describe(name))
}

fn read_settings(folder: &dyn Folder, name: &str) -> Result<serde_json::Value> {
    let parse = |text: String| {
        Config::parse_file(text.trim_start_matches('\u{feff}')).in_file(folder.describe(name))
    };
    Ok(read_text(folder, name)?
        .map(parse)
        .transpose()?
        .unwrap_or_default())
}

impl TokenizerBuilder {
    /// Loads a `tokenizer.json`, a `vocab.txt`, or a model folder, from a path or (with the feature
    /// `storage`) a URL. With the feature `hub`, a source that is no path is a hub id such as
    /// `google-bert/bert-base-cased`, with an optional `@revision`. A `tokenizer_config.json` beside
    /// the file is read too.
    pub fn load(&self, source: &str) -> Result<Tokenizer> {
        let path = Path::new(source);
        if path.is_dir() {
            return self.load_from(&path, None, source);
        }
        if let Some((folder, name)) = path
            .parent()
            .zip(path.file_name().and_then(|name| name.to_str()))
            .filter(|_| path.exists())
        {
            return self.load_from(&folder, Some(name), source);
        }
        if source.contains("://") {
            return self.load_url(source);
        }
        #[cfg(feature = "hub")]
        if let Some(model) = hub::Model::find(source).in_file(source)? {
            return self.load_from(&model, None, source);
        }
        let advice = if cfg!(feature = "hub") {
            "it is no hub id either"
        } else {
            "hub ids need the cargo feature hub"
        };
        Err(Error::new(
            ErrorKind::NotFound,
            format!("there is no such tokenizer file or folder, and {advice}"),
        )
        .in_file(source))
    }

    #[cfg(feature = "storage")]
    fn load_url(&self, url: &str) -> Result<Tokenizer> {
        let location = crate::storage::Location::parse(url)?;
        match [".json", ".txt"]
            .iter()
            .any(|extension| location.name().ends_with(extension))
        {
            true => self.load_from(
                &location.parent(),
                Some(location.name()),
                &location.to_string(),
            ),
            false => self.load_from(&location, None, &location.to_string()),
        }
    }

    #[cfg(not(feature = "storage"))]
    fn load_url(&self, _: &str) -> Result<Tokenizer> {
        Err(Error::usage(
            "a tokenizer on a store needs the cargo feature storage",
        ))
    }

    fn load_from(
        &self,
        folder: &dyn Folder,
        file: Option<&str>,
        source: &str,
    ) -> Result<Tokenizer> {
        let candidates = file.map_or(vec![TOKENIZER_FILE, VOCAB_FILE], |file| vec![file]);
        for name in &candidates {
            let Some(text) = read_text(folder, name)? else {
                continue;
            };
            let mut config = Config {
                settings: read_settings(folder, CONFIG_FILE)?,
                ..Config::default()
            };
            let is_json = !name.ends_with(".txt")
                && (name.ends_with(".json")
                    || text
                        .trim_start_matches('\u{feff}')
                        .trim_start()
                        .starts_with('{'));
            if is_json {
                return self
                    .build_from_file(&text, &config, source)
                    .in_file(folder.describe(name));
            }
            config.special_tokens_map = read_settings(folder, "special_tokens_map.json")?;
            config.added_tokens = read_settings(folder, "added_tokens.json")?;
            return self
                .build_from_lines(&text, &config, source)
                .in_file(folder.describe(name));
        }
        Err(Error::new(
            ErrorKind::NotFound,
            format!("there is no {} here", candidates.join(" or ")),
        )
        .in_file(source))
    }
}

impl Tokenizer {
    /// Loads a tokenizer as its files describe it. See [`TokenizerBuilder::load`] for the sources.
    pub fn load(source: &str) -> Result<Self> {
        Self::builder().load(source)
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
        match self.vocab_lines() {
            Some(lines) => write(VOCAB_FILE, lines),
            // One that an earlier tokenizer left would contradict the other files.
            None if folder.join(VOCAB_FILE).exists() => {
                std::fs::remove_file(folder.join(VOCAB_FILE)).in_file(folder.describe(VOCAB_FILE))
            }
            None => Ok(()),
        }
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
