//! The pre-tokenizers that we know, as `tokenizer.json` stores them. A form that the reference refuses is refused here.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use regex_syntax::hir::ClassUnicode;
use serde::Deserialize;

use crate::tokenizer::models::bpe::bytes::alphabet;
use crate::tokenizer::needle::{Needle, StoredPattern, sets};
use crate::tokenizer::normalize::bert::is_punctuation;
use crate::tokenizer::pretokenize::byte_level::{Digits, GPT_2, Pattern, WordPattern};
use crate::tokenizer::pretokenize::metaspace::Prepend;
use crate::tokenizer::pretokenize::sequence::{Behavior, Splitter, Step};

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
        behavior: Behavior,
        invert: bool,
    },
    Metaspace(StoredMetaspace),
    Punctuation {
        #[serde(default)]
        behavior: Behavior,
    },
    CharDelimiterSplit {
        delimiter: char,
    },
    FixedLength {
        #[serde(default = "five")]
        length: NonZeroUsize,
    },
    Whitespace,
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

fn five() -> NonZeroUsize {
    const { NonZeroUsize::new(5).unwrap() }
}

/// The characters that pass a test. No later plane has punctuation or numbers.
fn of_first_planes(test: fn(char) -> bool) -> ClassUnicode {
    sets::of(('\0'..'\u{20000}').filter(|&c| test(c)))
}

static PUNCTUATION: LazyLock<ClassUnicode> = LazyLock::new(|| of_first_planes(is_punctuation));
static NUMBERS: LazyLock<ClassUnicode> = LazyLock::new(|| of_first_planes(char::is_numeric));

fn splitter(needle: Option<Needle>, behavior: Behavior) -> Option<Splitter> {
    Some(Splitter {
        needle: needle?,
        behavior,
        invert: false,
    })
}

impl PreTokenizer {
    /// The same in plain steps. `None` for a pattern that we cannot run.
    pub fn plain_steps(&self) -> Option<Vec<Step>> {
        let split = |needle, behavior| splitter(needle, behavior).map(Step::Split);
        let each =
            |members: &ClassUnicode, behavior| split(Needle::each_of(members.clone()), behavior);
        let drop_white_space = || split(Needle::runs_of(sets::parse(r"\s")), Behavior::Removed);
        Some(match self {
            Self::Sequence { pretokenizers } => Self::all_plain_steps(pretokenizers)?,
            Self::ByteLevel(stored) => {
                let mut steps = Vec::new();
                if stored.add_prefix_space {
                    steps.push(Step::Mark {
                        marker: ' ',
                        prepend: Prepend::Always,
                    });
                }
                if stored.use_regex {
                    let pattern = WordPattern::new(Pattern::Gpt2(Digits::None));
                    steps.push(Step::Words(
                        pattern,
                        splitter(Needle::regex(GPT_2), Behavior::Isolated)?,
                    ));
                }
                steps.push(Step::Spell(Box::new(alphabet())));
                steps
            }
            &Self::Metaspace(StoredMetaspace {
                marker,
                prepend,
                splits_at_markers,
            }) => {
                let mut steps = vec![Step::Mark { marker, prepend }];
                if splits_at_markers {
                    steps.push(each(&sets::of([marker]), Behavior::MergedWithNext)?);
                }
                steps
            }
            &Self::Split {
                ref pattern,
                behavior,
                invert,
            } => vec![Step::Split(Splitter {
                needle: Needle::new(pattern)?,
                behavior,
                invert,
            })],
            Self::Digits {
                individual_digits: true,
            } => vec![each(&NUMBERS, Behavior::Isolated)?],
            Self::Digits {
                individual_digits: false,
            } => vec![each(&NUMBERS, Behavior::Contiguous)?],
            Self::Punctuation { behavior } => vec![each(&PUNCTUATION, *behavior)?],
            Self::CharDelimiterSplit { delimiter } => {
                vec![each(&sets::of([*delimiter]), Behavior::Removed)?]
            }
            Self::FixedLength { length } => vec![Step::Fixed(length.get())],
            Self::WhitespaceSplit => vec![drop_white_space()?],
            Self::Whitespace => vec![
                drop_white_space()?,
                split(Needle::runs_of(sets::parse(r"\w")), Behavior::Isolated)?,
            ],
            Self::Bert => vec![drop_white_space()?, each(&PUNCTUATION, Behavior::Isolated)?],
        })
    }

    pub fn all_plain_steps(stored: &[Self]) -> Option<Vec<Step>> {
        let lists: Option<Vec<_>> = stored.iter().map(Self::plain_steps).collect();
        Some(lists?.into_iter().flatten().collect())
    }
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
