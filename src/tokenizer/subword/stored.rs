//! The pre-tokenizers that we know, as `tokenizer.json` stores them. A form that the reference refuses is refused here.

use serde::Deserialize;

use crate::tokenizer::pretokenize::metaspace::Prepend;

#[derive(Deserialize)]
#[serde(tag = "type")]
pub(super) enum PreTokenizer {
    Sequence {
        pretokenizers: Vec<PreTokenizer>,
    },
    ByteLevel(StoredByteLevel),
    Digits {
        individual_digits: bool,
    },
    Split {
        pattern: StoredPattern,
        behavior: SplitBehavior,
        invert: bool,
    },
    Metaspace(StoredMetaspace),
    WhitespaceSplit,
    #[serde(rename = "BertPreTokenizer")]
    Bert,
}

impl PreTokenizer {
    /// The steps of a section, however its sequences are nested. `None` if any is unknown or malformed.
    pub fn steps_of(section: &str) -> Option<Vec<Self>> {
        let whole: Option<Self> = serde_json::from_str(section).ok()?;
        Some(whole.map_or_else(Vec::new, Self::flatten))
    }

    fn flatten(self) -> Vec<Self> {
        match self {
            Self::Sequence { pretokenizers } => {
                pretokenizers.into_iter().flat_map(Self::flatten).collect()
            }
            step => vec![step],
        }
    }
}

#[derive(Deserialize)]
pub(super) enum StoredPattern {
    String(String),
    Regex(String),
}

#[derive(Clone, Copy, Deserialize)]
pub(super) enum SplitBehavior {
    Removed,
    Isolated,
    MergedWithPrevious,
    MergedWithNext,
    Contiguous,
}

#[derive(Deserialize)]
pub(super) struct StoredByteLevel {
    pub add_prefix_space: bool,
    /// It must be there, though only a post-processor obeys it.
    #[serde(rename = "trim_offsets")]
    _trim_offsets: bool,
    #[serde(default = "yes")]
    pub use_regex: bool,
}

fn yes() -> bool {
    true
}

#[derive(Deserialize)]
#[serde(try_from = "WrittenMetaspace")]
pub(super) struct StoredMetaspace {
    pub marker: char,
    pub prepend: Prepend,
    pub splits_at_markers: bool,
}

/// Older files have `add_prefix_space` in place of `prepend_scheme`, and some have both.
#[derive(Deserialize)]
struct WrittenMetaspace {
    replacement: char,
    add_prefix_space: Option<bool>,
    #[serde(default)]
    prepend_scheme: Prepend,
    split: Option<bool>,
}

impl TryFrom<WrittenMetaspace> for StoredMetaspace {
    type Error = &'static str;

    fn try_from(written: WrittenMetaspace) -> Result<Self, Self::Error> {
        if written.add_prefix_space == Some(false) && written.prepend_scheme != Prepend::Never {
            return Err("add_prefix_space contradicts prepend_scheme");
        }
        Ok(Self {
            marker: written.replacement,
            prepend: written.prepend_scheme,
            splits_at_markers: written.split.unwrap_or(true),
        })
    }
}
