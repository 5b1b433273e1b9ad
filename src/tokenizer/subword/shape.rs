//! Tells whether a `tokenizer.json` has a shape that we run ourselves. Each of its parts must be known.

use std::sync::Arc;

use serde_json::Value;

use super::byte_level::ByteLevelBpe;
use super::chunks::Preparation;
use super::marked::{MarkedWords, Model};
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
fn word_pattern(before: &[Value], byte_level: &Value) -> Option<Pattern> {
    let has_own_pattern = byte_level["use_regex"] != false;
    let adds_space = byte_level["add_prefix_space"].as_bool()?;
    match before {
        [] if has_own_pattern => Some(Pattern::Gpt2(Digits::None)),
        [step] if step["type"] == "Digits" && has_own_pattern && !adds_space => {
            let is_each = step["individual_digits"].as_bool()?;
            Some(Pattern::Gpt2(if is_each {
                Digits::Each
            } else {
                Digits::Runs
            }))
        }
        [step] if step["type"] == "Split" && !has_own_pattern && !adds_space => {
            let regex = step["pattern"]["Regex"].as_str()?;
            let keeps_matches = matches!(
                (step["behavior"].as_str()?, step["invert"].as_bool()?),
                ("Isolated", _) | ("Removed", true)
            );
            let is_qwen = regex == LLAMA_3.replace("{1,3}", "");
            let most_digits = if is_qwen { 1 } else { 3 };
            (keeps_matches && (is_qwen || regex == LLAMA_3))
                .then_some(Pattern::Llama { most_digits })
        }
        _ => None,
    }
}

fn metaspace(steps: &[Value], normalizer: &Steps) -> Option<Metaspace> {
    let finds_no_space = |step: &Value| {
        step["type"] == "Split" && step["pattern"]["String"] == " " && step["invert"] == false
    };
    if steps.iter().all(finds_no_space) {
        // The normalizer has put the markers in.
        return Some(Metaspace {
            split: Split::None,
            marker: normalizer
                .space_marker()
                .filter(|marker| !marker.is_whitespace())?,
            prepend: Prepend::Never,
            splits_at_markers: false,
            bound_to_marker: None,
            tail_marks: Vec::new(),
        });
    }
    let (last, before) = steps
        .split_last()
        .filter(|(last, _)| last["type"] == "Metaspace")?;
    let split = match before {
        [] => Split::None,
        [step] if step["type"] == "WhitespaceSplit" => Split::AtWhiteSpace,
        [step] if step["type"] == "BertPreTokenizer" => Split::AsBert,
        _ => return None,
    };
    let prepend = match last["prepend_scheme"].as_str() {
        Some("never") => Prepend::Never,
        _ if last["add_prefix_space"] == false => return None,
        Some("first") => Prepend::First,
        Some("always") | None => Prepend::Always,
        Some(_) => return None,
    };
    Some(Metaspace {
        split,
        marker: last["replacement"]
            .as_str()?
            .parse()
            .ok()
            .filter(|marker: &char| !marker.is_whitespace())?,
        prepend,
        splits_at_markers: last["split"] != false,
        bound_to_marker: None,
        tail_marks: Vec::new(),
    })
}

impl Shape {
    /// The error names the first part that we do not know.
    pub(super) fn recognize(sections: &Sections, entries: &Entries) -> Result<Self, String> {
        let mut normalizer = Steps::parse(&sections.steps(Section::Normalizer))?;
        let steps = sections.steps(Section::PreTokenizer);
        let unknown_steps =
            || match Vec::from_iter(steps.iter().map(|step| step["type"].to_string()))
                .join(" then ")
            {
                names if names.is_empty() => "the lack of a pre_tokenizer".into(),
                names => format!("the pre_tokenizer {names}, as it is set"),
            };
        let bpe = || {
            Bpe::new(
                &sections.model,
                Arc::clone(entries.vocabulary),
                entries.pieces,
            )
        };

        if let Some((last, before)) = steps
            .split_last()
            .filter(|(last, _)| last["type"] == "ByteLevel")
        {
            let pattern = word_pattern(before, last).filter(|_| entries.algorithm == "BPE");
            return Ok(Self::ByteLevel(Box::new(ByteLevelBpe {
                pattern: WordPattern::new(pattern.ok_or_else(unknown_steps)?),
                adds_space: last["add_prefix_space"] == true,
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
            // A sum of floats depends on where it starts, so a word is cut nowhere but before its last character.
            let unigram = Unigram::new(&sections.model, entries.vocabulary)?;
            words.cut_tails(|mark| unigram.stands_apart(mark));
            Model::Unigram(unigram)
        };
        if words.split == Split::AtWhiteSpace && !entries.added.iter().any(|token| token.normalized)
        {
            normalizer.spare_line_feeds();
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
