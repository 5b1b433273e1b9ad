//! The tokenizers that SQL text may name.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use datafusion::common::{Result, plan_err};
use wordpiece_arrow::{Tokenizer, TokenizerBuilder};

use crate::external;

static EMBEDDED: LazyLock<Tokenizer> = LazyLock::new(Tokenizer::default);

/// The last few results of some costly work. Clones share them, and all caches are equal.
#[derive(Debug)]
pub(crate) struct Cache<K, V>(Arc<Mutex<VecDeque<(K, V)>>>);

impl<K: PartialEq, V: Clone> Cache<K, V> {
    const ENTRIES: usize = 16;

    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, value)) = entries.iter().find(|(known, _)| *known == key) {
            return Ok(value.clone());
        }
        let value = make()?;
        entries.push_front((key, value.clone()));
        entries.truncate(Self::ENTRIES);
        Ok(value)
    }
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K, V> Clone for Cache<K, V> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<K, V> PartialEq for Cache<K, V> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<K, V> Eq for Cache<K, V> {}

impl<K, V> Hash for Cache<K, V> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// The default tokenizer, those that the option `tokenizer` may name, and where else it may load from.
///
/// Until the host allows it, SQL text can load nothing. Two sets are equal when their tokenizers'
/// fingerprints are, so DataFusion never takes one tokenizer's result for another's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tokenizers {
    default: Option<Tokenizer>,
    named: BTreeMap<String, Tokenizer>,
    allows_paths: bool,
    allows_downloads: bool,
    built: Cache<(Option<String>, TokenizerBuilder), Tokenizer>,
}

impl Tokenizers {
    /// `bert-base-uncased` alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// The tokenizer of calls that name none.
    pub fn default_tokenizer(self, tokenizer: Tokenizer) -> Self {
        Self {
            default: Some(tokenizer),
            built: Cache::default(),
            ..self
        }
    }

    /// Makes `{tokenizer: 'name'}` mean this tokenizer.
    pub fn named(mut self, name: impl Into<String>, tokenizer: Tokenizer) -> Self {
        self.named.insert(name.into(), tokenizer);
        Self {
            built: Cache::default(),
            ..self
        }
    }

    /// Lets SQL text load tokenizers from this machine's disk.
    pub fn allow_paths(self, yes: bool) -> Self {
        Self {
            allows_paths: yes,
            built: Cache::default(),
            ..self
        }
    }

    /// Lets SQL text load tokenizers from the hub and from URLs, as far as the features `hub` and
    /// `storage` of `wordpiece-arrow` are on.
    pub fn allow_downloads(self, yes: bool) -> Self {
        Self {
            allows_downloads: yes,
            built: Cache::default(),
            ..self
        }
    }

    pub(crate) fn is_registered(&self, name: &str) -> bool {
        self.named.contains_key(name)
    }

    pub(crate) fn get(&self, name: Option<&str>, settings: TokenizerBuilder) -> Result<Tokenizer> {
        self.built
            .get_or_make((name.map(String::from), settings.clone()), || {
                let built = match name.map(|name| (name, self.named.get(name))) {
                    None => settings.build_from(self.default.as_ref().unwrap_or_else(|| &EMBEDDED)),
                    Some((_, Some(registered))) => settings.build_from(registered),
                    Some((source, None)) => {
                        self.check_allowed(source).map(|()| settings.load(source))?
                    }
                };
                built.map_err(external)
            })
    }

    pub(crate) fn check_may_read_files(&self) -> Result<()> {
        match self.allows_paths {
            true => Ok(()),
            false => plan_err!(
                "this host does not let SQL read its files; list the label names themselves"
            ),
        }
    }

    pub(crate) fn check_allowed(&self, source: &str) -> Result<()> {
        let is_path = source.to_ascii_lowercase().starts_with("file:")
            || source.starts_with(['/', '.', '~'])
            || Path::new(source).exists();
        if if is_path {
            self.allows_paths
        } else {
            self.allows_downloads
        } {
            return Ok(());
        }
        let from = if is_path {
            "a path"
        } else {
            "the hub or a URL"
        };
        let known = Vec::from_iter(self.named.keys());
        // A URL's query may be a secret.
        let shown = if source.contains("://") {
            "this URL"
        } else {
            source
        };
        plan_err!(
            "no tokenizer is registered as {shown:?}, and this host does not let SQL load one from {from}; the registered ones are {known:?}"
        )
    }
}
