//! The normalizers of BPE and Unigram models. Each step has a quick form for ids, and one that keeps offsets.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;
use unicode_normalization_alignments::char::is_combining_mark;
use unicode_normalization_alignments::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::aligned::{Aligned, Change, Changer};
use super::bert::{Normalizer, StoredNormalizer};
use super::precompiled::Precompiled;
use super::quick_bert::{QuickBert, ascii_prefix};

/// After a longer text the spare buffer is freed, since the model is about to need as much.
const HUGE_TEXT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Nfc,
    Nfd,
    Nfkc,
    Nfkd,
}

enum Needle {
    Literal(String),
    /// Two or more spaces.
    Spaces,
}

enum Step {
    Unicode(Form),
    Precompiled(Precompiled),
    Bert(Normalizer),
    Replace { pattern: Needle, content: String },
    Strip { left: bool, right: bool },
    Prepend(String),
    Lowercase,
    StripAccents,
}

/// One thread's room for normalizing.
#[derive(Default)]
pub(in crate::tokenizer) struct Buffers {
    text: String,
    spare_text: String,
    aligned: Aligned,
    spare_aligned: Aligned,
    quick_bert: QuickBert,
}

pub(in crate::tokenizer) struct Steps(Vec<Step>);

impl Form {
    fn changes(self, text: &str) -> Box<dyn Iterator<Item = Change> + '_> {
        match self {
            Self::Nfc => Box::new(text.nfc()),
            Self::Nfd => Box::new(text.nfd()),
            Self::Nfkc => Box::new(text.nfkc()),
            Self::Nfkd => Box::new(text.nfkd()),
        }
    }

    /// No form looks back across an ASCII character, so only the stretches between them need work.
    fn apply(self, text: &str, out: &mut String) -> bool {
        let bytes = text.as_bytes();
        let mut copied = 0;
        let mut at = 0;
        while at < text.len() {
            at += ascii_prefix(&bytes[at..]);
            let length = bytes[at..]
                .iter()
                .take_while(|byte| !byte.is_ascii())
                .count();
            let stretch = &text[at..at + length];
            let is_settled = length == 0
                || (self == Self::Nfc && is_nfc_quick(stretch.chars()) == IsNormalized::Yes);
            if !is_settled {
                // The ASCII character before it may take a mark.
                let start = at.saturating_sub(1);
                out.push_str(&text[copied..start]);
                copied = at + length;
                out.extend(self.changes(&text[start..copied]).map(|(c, _)| c));
            }
            at += length;
        }
        if copied > 0 {
            out.push_str(&text[copied..]);
        }
        copied > 0
    }
}

impl Needle {
    fn matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let needle = match self {
            Self::Literal(literal) => literal.as_str(),
            Self::Spaces => "  ",
        };
        let finder = memchr::memmem::Finder::new(needle);
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = end + finder.find(&text.as_bytes()[end..])?;
            end = match self {
                Self::Literal(literal) => start + literal.len(),
                Self::Spaces => text.len() - text[start..].trim_start_matches(' ').len(),
            };
            Some(start..end)
        })
    }
}

fn stripped(text: &str, left: bool, right: bool) -> Range<usize> {
    let end = if right {
        text.trim_end().len()
    } else {
        text.len()
    };
    let start = if left {
        end - text[..end].trim_start().len()
    } else {
        0
    };
    start..end
}

impl Step {
    /// `None` for a step that we do not know.
    fn parse(step: &Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().map(String::from);
        Some(match step["type"].as_str()? {
            "NFC" => Self::Unicode(Form::Nfc),
            "NFD" => Self::Unicode(Form::Nfd),
            "NFKC" => Self::Unicode(Form::Nfkc),
            "NFKD" => Self::Unicode(Form::Nfkd),
            "Precompiled" => {
                let stored = BASE64_STANDARD
                    .decode(step["precompiled_charsmap"].as_str()?)
                    .ok()?;
                let table = spm_precompiled::Precompiled::from(&stored).ok()?;
                Self::Precompiled(Precompiled::new(table, &stored)?)
            }
            "BertNormalizer" => Self::Bert(StoredNormalizer::deserialize(step).ok()?.in_force()),
            "Replace" => Self::Replace {
                pattern: match text(&step["pattern"]["String"]) {
                    Some(literal) if !literal.is_empty() => Needle::Literal(literal),
                    None if step["pattern"]["Regex"] == " {2,}" => Needle::Spaces,
                    _ => return None,
                },
                content: text(&step["content"])?,
            },
            "Strip" => Self::Strip {
                left: step["strip_left"].as_bool()?,
                right: step["strip_right"].as_bool()?,
            },
            "Prepend" => Self::Prepend(text(&step["prepend"]).filter(|prefix| !prefix.is_empty())?),
            "Lowercase" => Self::Lowercase,
            "StripAccents" => Self::StripAccents,
            _ => return None,
        })
    }

    /// Writes the result to `out`, which is empty, unless it says that nothing changes.
    fn apply(
        &self,
        text: &str,
        is_start: bool,
        quick_bert: &mut QuickBert,
        out: &mut String,
    ) -> bool {
        match self {
            Self::Unicode(form) => return form.apply(text, out),
            Self::Precompiled(table) => return table.rewrite(text, out),
            Self::Bert(normalizer) => _ = quick_bert.normalize(*normalizer, text, out),
            Self::Replace { pattern, content } => {
                let mut copied = 0;
                for found in pattern.matches(text) {
                    out.push_str(&text[copied..found.start]);
                    out.push_str(content);
                    copied = found.end;
                }
                out.push_str(&text[copied..]);
            }
            Self::Strip { left, right } => {
                out.push_str(&text[stripped(text, *left && is_start, *right)])
            }
            Self::Prepend(prefix) if is_start && !text.is_empty() => out.extend([prefix, text]),
            Self::Prepend(_) => return false,
            Self::Lowercase => out.extend(text.chars().flat_map(char::to_lowercase)),
            Self::StripAccents => out.extend(
                text.chars()
                    .filter(|&c| c.is_ascii() || !is_combining_mark(c)),
            ),
        }
        true
    }

    /// The same, with offsets. The input is not empty.
    fn apply_aligned(&self, input: &Aligned, is_start: bool, out: &mut Aligned) -> bool {
        let text = input.text.as_str();
        let characters = text
            .char_indices()
            .map(|(at, c)| (c, input.source(at..at + 1)));
        match self {
            Self::Unicode(_) if text.is_ascii() => return false,
            Self::Unicode(form) => {
                let mut changer = Changer::new(input, out);
                form.changes(text).for_each(|change| changer.push(change));
                changer.flush();
            }
            Self::Precompiled(table) => {
                let mut changer = Changer::new(input, out);
                let is_changed = table.rewrite(text, &mut changer);
                changer.flush();
                return is_changed;
            }
            Self::Bert(normalizer) => {
                normalizer.for_each(text, |c, [start, end]| {
                    out.push(c, input.source(start as usize..end as usize))
                });
            }
            Self::Replace { pattern, content } => {
                let mut copied = 0;
                for found in pattern.matches(text) {
                    out.copy_from(input, copied..found.start);
                    out.push_str(content, input.source(found.end - 1..found.end));
                    copied = found.end;
                }
                out.copy_from(input, copied..text.len());
            }
            Self::Strip { left, right } => {
                out.copy_from(input, stripped(text, *left && is_start, *right))
            }
            Self::Prepend(prefix) if is_start => {
                out.push_str(prefix, input.source(0..1));
                out.copy_from(input, 0..text.len());
            }
            Self::Prepend(_) => return false,
            Self::Lowercase => {
                for (c, source) in characters {
                    c.to_lowercase().for_each(|lower| out.push(lower, source));
                }
            }
            Self::StripAccents => {
                for (c, source) in characters.filter(|&(c, _)| !is_combining_mark(c)) {
                    out.push(c, source);
                }
            }
        }
        true
    }
}

impl Steps {
    /// The error names a step that we do not know.
    pub fn parse(steps: &[Value]) -> Result<Self, String> {
        let parse = |step: &Value| {
            Step::parse(step).ok_or_else(|| format!("the normalizer {}", step["type"]))
        };
        let steps: Vec<Step> = steps.iter().map(parse).collect::<Result<_, _>>()?;
        // A thread remembers the characters of one.
        if steps
            .iter()
            .filter(|step| matches!(step, Step::Bert(_)))
            .count()
            > 1
        {
            return Err("two BERT normalizers".into());
        }
        Ok(Self(steps))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says that the result is only split at white space, of any kind.
    pub fn keep_tabs_and_line_feeds(&mut self) {
        if let [.., Step::Precompiled(table)] = &mut self.0[..] {
            table.keep_tabs_and_line_feeds();
        }
    }

    /// What the last step turns every space into, if that is one character.
    pub fn space_marker(&self) -> Option<char> {
        match self.0.last()? {
            Step::Replace {
                pattern: Needle::Literal(literal),
                content,
            } if literal == " " => content.parse().ok(),
            _ => None,
        }
    }

    /// Whether no step can match across lone white space.
    pub fn allow_cuts(&self) -> bool {
        self.0.iter().all(|step| match step {
            Step::Replace {
                pattern: Needle::Literal(literal),
                ..
            } => literal == " " || literal.chars().all(|c| c.is_ascii_punctuation()),
            _ => true,
        })
    }

    /// Whether the reference may shift all of a text's offsets, so that they must be worked out in one go.
    pub fn may_shift_offsets(&self, text: &str) -> bool {
        self.0.iter().enumerate().any(|(index, step)| match step {
            Step::Precompiled(table) if index == 0 => table.removes_start(text),
            Step::Precompiled(_) => !text.starts_with(|c: char| c.is_ascii_alphanumeric()),
            _ => false,
        })
    }

    /// `is_start` is false for a later chunk of a text.
    #[inline]
    pub fn normalize<'a>(
        &self,
        text: &'a str,
        is_start: bool,
        buffers: &'a mut Buffers,
    ) -> &'a str {
        let mut is_changed = false;
        for step in &self.0 {
            let input = if is_changed { &buffers.text } else { text };
            buffers.spare_text.clear();
            if step.apply(
                input,
                is_start,
                &mut buffers.quick_bert,
                &mut buffers.spare_text,
            ) {
                std::mem::swap(&mut buffers.text, &mut buffers.spare_text);
                is_changed = true;
            }
        }
        if text.len() > HUGE_TEXT_BYTES {
            buffers.spare_text = String::new();
        }
        if is_changed { &buffers.text } else { text }
    }

    /// The same with offsets, for a text that stands at byte `base` of the caller's.
    pub fn align<'a>(
        &self,
        text: &str,
        base: usize,
        is_start: bool,
        buffers: &'a mut Buffers,
    ) -> &'a Aligned {
        let Buffers {
            aligned,
            spare_aligned,
            ..
        } = buffers;
        aligned.reset(text, base);
        for step in &self.0 {
            spare_aligned.clear();
            if !aligned.text.is_empty() && step.apply_aligned(aligned, is_start, spare_aligned) {
                std::mem::swap(aligned, spare_aligned);
            }
        }
        if text.len() > HUGE_TEXT_BYTES {
            *spare_aligned = Aligned::default();
        }
        aligned
    }
}
