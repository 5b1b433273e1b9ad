//! Chooses the code for a `tokenizer.json`: that of a usual shape, or else the general path. Each part must be known.

use super::byte_level::ByteLevelBpe;
use super::chunks::Preparation;
use super::general::{General, USUAL_MARKER};
use super::marked::{MarkedWords, Model};
use super::stored::{PreTokenizer, StoredMetaspace};
use crate::tokenizer::engine::Entries;
use crate::tokenizer::files::sections::Sections;
use crate::tokenizer::files::steps::Section;
use crate::tokenizer::models::any::AnyModel;
use crate::tokenizer::models::bpe::bytes::ByteBpe;
use crate::tokenizer::needle::StoredPattern;
use crate::tokenizer::normalize::steps::Steps;
use crate::tokenizer::pretokenize::byte_level::{Digits, Pattern, WordPattern};
use crate::tokenizer::pretokenize::metaspace::{Metaspace, Prepend, Split};
use crate::tokenizer::pretokenize::sequence::Behavior;

/// Each step is a level of recursion.
const MOST_STEPS: usize = 64;

pub(in crate::tokenizer) enum Shape {
    ByteLevel(Box<ByteLevelBpe>),
    Marked(Box<MarkedWords>),
    General(Box<General>),
}

/// Steps that a hand-made scanner stands in for.
struct Scanned {
    pattern: Pattern,
    adds_space: bool,
}

/// The regular expression of a step that makes a part of each match. If the step `is_alone`, it may drop the text between
/// them, since a pattern that we know by itself leaves none.
fn isolated_regex(step: &PreTokenizer, is_alone: bool) -> Option<&str> {
    let PreTokenizer::Split {
        pattern: StoredPattern::Regex(regex),
        behavior,
        invert,
    } = step
    else {
        return None;
    };
    (*behavior == Behavior::Isolated || (is_alone && *behavior == Behavior::Removed && *invert))
        .then_some(regex)
}

fn only_adds_space(step: &PreTokenizer) -> bool {
    matches!(
        step,
        PreTokenizer::Metaspace(StoredMetaspace {
            marker: ' ',
            prepend: Prepend::Always,
            splits_at_markers: false
        })
    )
}

fn scanned(steps: &[PreTokenizer]) -> Option<Scanned> {
    let has_space_step = steps.first().is_some_and(only_adds_space);
    let [before @ .., PreTokenizer::ByteLevel(last)] = &steps[usize::from(has_space_step)..] else {
        return None;
    };
    let pattern = match before {
        [] if last.use_regex => Pattern::Gpt2(Digits::None),
        // The space would go before each part.
        _ if last.add_prefix_space => return None,
        [PreTokenizer::Digits { individual_digits }] if last.use_regex => {
            Pattern::Gpt2(if *individual_digits {
                Digits::Each
            } else {
                Digits::Runs
            })
        }
        _ if last.use_regex => return None,
        _ => {
            let regexes = before
                .iter()
                .map(|step| isolated_regex(step, before.len() == 1));
            Pattern::of_splits(&regexes.collect::<Option<Vec<_>>>()?)?
        }
    };
    Some(Scanned {
        pattern,
        adds_space: has_space_step || last.add_prefix_space,
    })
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
    format!("the pre_tokenizer {}, as it is set", names.join(" then "))
}

impl Shape {
    /// The error names the first part that we do not know.
    pub(super) fn recognize(sections: &Sections, entries: &Entries) -> Result<Self, String> {
        let normalizer = Steps::parse(&sections.steps(Section::Normalizer))?;
        let unknown_steps = || describe_steps(sections);
        let steps = PreTokenizer::steps_of(&sections.pre_tokenizer)
            .filter(|steps| steps.len() <= MOST_STEPS);
        let steps = steps.ok_or_else(unknown_steps)?;
        let model = AnyModel::new(
            entries.algorithm,
            &sections.model,
            entries.vocabulary,
            entries.pieces,
        )?;
        match (model, scanned(&steps), metaspace(&steps, &normalizer)) {
            (
                AnyModel::Bpe(bpe),
                Some(Scanned {
                    pattern,
                    adds_space,
                }),
                _,
            ) if !bpe.has_affixes() => Ok(Self::ByteLevel(Box::new(ByteLevelBpe {
                pattern: WordPattern::new(pattern),
                adds_space,
                preparation: Preparation::new(normalizer, entries.added, ' ')?,
                model: ByteBpe::new(bpe),
            }))),
            (AnyModel::Bpe(bpe), _, Some(mut words)) if !bpe.has_affixes() => {
                words.bound_to_marker = bpe.bound_to(words.marker);
                Self::marked(normalizer, words, Model::Bpe(bpe), entries)
            }
            (AnyModel::Unigram(unigram), _, Some(mut words)) => {
                words.cut_at(|| unigram.seams(entries.vocabulary));
                Self::marked(normalizer, words, Model::Unigram(unigram), entries)
            }
            (model, ..) => {
                let steps = PreTokenizer::all_plain_steps(&steps).ok_or_else(unknown_steps)?;
                let preparation = Preparation::new(normalizer, entries.added, USUAL_MARKER)?;
                Ok(Self::General(Box::new(General::new(
                    preparation,
                    steps,
                    model,
                ))))
            }
        }
    }

    fn marked(
        mut normalizer: Steps,
        words: Metaspace,
        model: Model,
        entries: &Entries,
    ) -> Result<Self, String> {
        if words.split == Split::AtWhiteSpace && !entries.added.iter().any(|token| token.normalized)
        {
            normalizer.keep_tabs_and_line_feeds();
        }
        Ok(Self::Marked(Box::new(MarkedWords {
            preparation: Preparation::new(normalizer, entries.added, words.marker)?,
            words,
            model,
        })))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::ByteLevel(_) => "byte-level BPE",
            Self::Marked(family) if matches!(family.model, Model::Bpe(_)) => "BPE",
            Self::Marked(_) => "Unigram",
            Self::General(family) => match family.model {
                AnyModel::Bpe(_) => "general BPE",
                AnyModel::Unigram(_) => "general Unigram",
                AnyModel::WordPiece(_) => "general WordPiece",
                AnyModel::WordLevel(_) => "general WordLevel",
            },
        }
    }

    /// An added token that is matched in normalized text, as it is matched.
    pub fn normalize(&self, token: &str) -> String {
        match self {
            Self::ByteLevel(family) => family.preparation.normalize(token),
            Self::Marked(family) => family.preparation.normalize(token),
            Self::General(family) => family.preparation.normalize(token),
        }
    }
}
