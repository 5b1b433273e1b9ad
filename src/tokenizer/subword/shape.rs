//! Tells whether a `tokenizer.json` has a shape that we run ourselves. Each of its parts must be known.

use std::sync::Arc;

use super::byte_level::ByteLevelBpe;
use super::chunks::Preparation;
use super::marked::{MarkedWords, Model};
use super::stored::{PreTokenizer, SplitBehavior, StoredByteLevel, StoredPattern};
use crate::tokenizer::engine::Entries;
use crate::tokenizer::files::sections::Sections;
use crate::tokenizer::files::steps::Section;
use crate::tokenizer::models::bpe::Bpe;
use crate::tokenizer::models::bpe::bytes::ByteBpe;
use crate::tokenizer::models::unigram::Unigram;
use crate::tokenizer::normalize::steps::Steps;
use crate::tokenizer::pretokenize::byte_level::{Digits, LLAMA_3, Pattern, WordPattern};
use crate::tokenizer::pretokenize::metaspace::{Metaspace, Prepend, Split};

pub(in crate::tokenizer) enum Shape {
    ByteLevel(Box<ByteLevelBpe>),
    Marked(Box<MarkedWords>),
}

/// The pattern of the steps before `ByteLevel`, or its own. A prefix space would go before each of their parts.
fn word_pattern(before: &[PreTokenizer], byte_level: &StoredByteLevel) -> Option<Pattern> {
    let has_own_pattern = byte_level.use_regex;
    match before {
        [] if has_own_pattern => Some(Pattern::Gpt2(Digits::None)),
        _ if byte_level.add_prefix_space => None,
        [PreTokenizer::Digits { individual_digits }] if has_own_pattern => {
            Some(Pattern::Gpt2(if *individual_digits {
                Digits::Each
            } else {
                Digits::Runs
            }))
        }
        [
            PreTokenizer::Split {
                pattern: StoredPattern::Regex(regex),
                behavior,
                invert,
            },
        ] if !has_own_pattern => {
            let keeps_matches = matches!(
                (behavior, invert),
                (SplitBehavior::Isolated, _) | (SplitBehavior::Removed, true)
            );
            let is_qwen = *regex == LLAMA_3.replace("{1,3}", "");
            let most_digits = if is_qwen { 1 } else { 3 };
            (keeps_matches && (is_qwen || regex == LLAMA_3))
                .then_some(Pattern::Llama { most_digits })
        }
        _ => None,
    }
}

fn splits_at_spaces(step: &PreTokenizer) -> bool {
    matches!(step, PreTokenizer::Split { pattern: StoredPattern::String(text), invert: false, .. } if text == " ")
}

fn metaspace(steps: &[PreTokenizer], normalizer: &Steps) -> Option<Metaspace> {
    if steps.iter().all(splits_at_spaces) {
        // The normalizer has made markers of all spaces, so these steps find none.
        return Some(Metaspace {
            split: Split::None,
            marker: normalizer
                .space_marker()
                .filter(|marker| !marker.is_whitespace())?,
            prepend: Prepend::Never,
            splits_at_markers: false,
            bound_to_marker: None,
            seams: None,
        });
    }
    let [before @ .., PreTokenizer::Metaspace(last)] = steps else {
        return None;
    };
    let split = match before {
        [] => Split::None,
        [PreTokenizer::WhitespaceSplit] => Split::AtWhiteSpace,
        [PreTokenizer::Bert] => Split::AsBert,
        _ => return None,
    };
    if last.marker.is_whitespace() {
        return None;
    }
    Some(Metaspace {
        split,
        marker: last.marker,
        prepend: last.prepend,
        splits_at_markers: last.splits_at_markers,
        bound_to_marker: None,
        seams: None,
    })
}

/// Names a pre-tokenizer that we cannot run.
fn describe_steps(sections: &Sections) -> String {
    let steps = sections.steps(Section::PreTokenizer);
    let names = Vec::from_iter(steps.iter().map(|step| step["type"].to_string()));
    if names.is_empty() {
        return "the lack of a pre_tokenizer".into();
    }
    format!("the pre_tokenizer {}, as it is set", names.join(" then "))
}

impl Shape {
    /// The error names the first part that we do not know.
    pub(super) fn recognize(sections: &Sections, entries: &Entries) -> Result<Self, String> {
        let mut normalizer = Steps::parse(&sections.steps(Section::Normalizer))?;
        let unknown_steps = || describe_steps(sections);
        let steps = PreTokenizer::steps_of(&sections.pre_tokenizer).ok_or_else(unknown_steps)?;
        let bpe = || {
            Bpe::new(
                &sections.model,
                Arc::clone(entries.vocabulary),
                entries.pieces,
            )
        };

        if let [before @ .., PreTokenizer::ByteLevel(last)] = &steps[..] {
            let pattern = word_pattern(before, last).filter(|_| entries.algorithm == "BPE");
            return Ok(Self::ByteLevel(Box::new(ByteLevelBpe {
                pattern: WordPattern::new(pattern.ok_or_else(unknown_steps)?),
                adds_space: last.add_prefix_space,
                preparation: Preparation::new(normalizer, entries.added, ' ')?,
                model: ByteBpe::new(bpe()?),
            })));
        }
        let mut words = metaspace(&steps, &normalizer).ok_or_else(unknown_steps)?;
        let model = if entries.algorithm == "BPE" {
            let bpe = bpe()?;
            words.bound_to_marker = bpe.bound_to(words.marker);
            Model::Bpe(bpe)
        } else {
            let unigram = Unigram::new(&sections.model, entries.vocabulary)?;
            words.cut_at(|| unigram.seams(entries.vocabulary));
            Model::Unigram(unigram)
        };
        if words.split == Split::AtWhiteSpace && !entries.added.iter().any(|token| token.normalized)
        {
            normalizer.keep_tabs_and_line_feeds();
        }
        let preparation = Preparation::new(normalizer, entries.added, words.marker)?;
        Ok(Self::Marked(Box::new(MarkedWords {
            preparation,
            words,
            model,
        })))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::ByteLevel(_) => "byte-level BPE",
            Self::Marked(family) if matches!(family.model, Model::Bpe(_)) => "BPE",
            Self::Marked(_) => "Unigram",
        }
    }

    /// An added token that is matched in normalized text, as it is matched.
    pub fn normalize(&self, token: &str) -> String {
        match self {
            Self::ByteLevel(family) => family.preparation.normalize(token),
            Self::Marked(family) => family.preparation.normalize(token),
        }
    }
}
