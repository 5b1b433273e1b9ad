//! Any sequence of normalizers. Each step has a quick form for ids, and one that keeps offsets.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;
use unicode_normalization_alignments::char::is_combining_mark;
use unicode_normalization_alignments::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::LONGEST_MATCH;
use super::aligned::{Aligned, Change, Changer};
use super::bert::{Normalizer, StoredNormalizer};
use super::precompiled::Precompiled;
use super::quick_bert::{QuickBert, ascii_prefix};
use super::replacements::Replacements;
use crate::tokenizer::needle::{Needle, Overrun, StoredPattern};

/// After a longer text the spare buffer is freed, since the model is about to need as much.
const HUGE_TEXT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Nfc,
    Nfd,
    Nfkc,
    Nfkd,
}

enum Step {
    Unicode(Form),
    Precompiled(Precompiled),
    Longest(Replacements),
    Bert(Normalizer),
    Replace { pattern: Needle, content: String },
    Strip { left: bool, right: bool },
    Prepend(String),
    Lowercase,
    StripAccents,
    Nmt,
}

/// One thread's room for normalizing.
#[derive(Default)]
pub(in crate::tokenizer) struct Buffers {
    text: String,
    spare_text: String,
    aligned: Aligned,
    spare_aligned: Aligned,
    quick_bert: QuickBert,
    pub overrun: Overrun,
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

/// What the normalizer `Nmt` makes of a character.
fn cleaned_as_nmt(c: char) -> Option<char> {
    match c {
        '\u{1}'..='\u{8}' | '\u{b}' | '\u{e}'..='\u{1f}' | '\u{7f}' | '\u{8f}' | '\u{9f}' => None,
        '\t' | '\n' | '\u{c}' | '\r' | '\u{1680}' | '\u{200b}'..='\u{200f}' => Some(' '),
        '\u{2028}' | '\u{2029}' | '▁' | '\u{feff}' | '\u{fffd}' => Some(' '),
        _ => Some(c),
    }
}

/// Each character by itself, so unlike `str::to_lowercase` it makes no final sigma.
fn lowercase(mut text: &str, out: &mut String) {
    loop {
        let (ascii, rest) = text.split_at(ascii_prefix(text.as_bytes()));
        let start = out.len();
        out.push_str(ascii);
        out[start..].make_ascii_lowercase();
        let mut characters = rest.chars();
        let Some(c) = characters.next() else {
            return;
        };
        out.extend(c.to_lowercase());
        text = characters.as_str();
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
                match step[LONGEST_MATCH] == true {
                    true => Self::Longest(Replacements::new(&stored)?),
                    false => Self::Precompiled(Precompiled::new(&stored)?),
                }
            }
            "BertNormalizer" => Self::Bert(StoredNormalizer::deserialize(step).ok()?.in_force()),
            "Replace" => Self::Replace {
                pattern: Needle::new(&StoredPattern::deserialize(&step["pattern"]).ok()?)?,
                content: text(&step["content"])?,
            },
            "Strip" => Self::Strip {
                left: step["strip_left"].as_bool()?,
                right: step["strip_right"].as_bool()?,
            },
            "Prepend" => Self::Prepend(text(&step["prepend"]).filter(|prefix| !prefix.is_empty())?),
            "Lowercase" => Self::Lowercase,
            "StripAccents" => Self::StripAccents,
            "Nmt" => Self::Nmt,
            _ => return None,
        })
    }

    /// Writes the result to `out`, which is empty, unless it says that nothing changes.
    fn apply(
        &self,
        text: &str,
        is_start: bool,
        quick_bert: &mut QuickBert,
        overrun: &Overrun,
        out: &mut String,
    ) -> bool {
        match self {
            Self::Unicode(form) => return form.apply(text, out),
            Self::Precompiled(table) => return table.rewrite(text, out),
            Self::Longest(table) => {
                let mut copied = 0;
                for (found, new) in table.find(text) {
                    out.extend([&text[copied..found.start], new]);
                    copied = found.end;
                }
                out.push_str(&text[copied..]);
            }
            Self::Bert(normalizer) => _ = quick_bert.normalize(*normalizer, text, out),
            Self::Replace { pattern, content } => {
                return pattern.replace(text, content, overrun, out);
            }
            Self::Strip { left, right } => {
                out.push_str(&text[stripped(text, *left && is_start, *right)])
            }
            Self::Prepend(prefix) if is_start && !text.is_empty() => out.extend([prefix, text]),
            Self::Prepend(_) => return false,
            Self::Lowercase => lowercase(text, out),
            Self::Nmt => out.extend(text.chars().filter_map(cleaned_as_nmt)),
            Self::StripAccents => out.extend(
                text.chars()
                    .filter(|&c| c.is_ascii() || !is_combining_mark(c)),
            ),
        }
        true
    }

    /// The same, with offsets. The input is not empty, and comes from byte `base` of the caller's text on.
    fn apply_aligned(
        &self,
        input: &Aligned,
        base: u32,
        is_start: bool,
        overrun: &Overrun,
        out: &mut Aligned,
    ) -> bool {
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
            Self::Longest(table) => {
                let mut copied = 0;
                for (found, new) in table.find(text) {
                    out.copy_from(input, copied..found.start);
                    copied = found.end;
                    out.push_str(new, input.source(found));
                }
                out.copy_from(input, copied..text.len());
            }
            Self::Bert(normalizer) => {
                normalizer.for_each(text, |c, [start, end]| {
                    out.push(c, input.source(start as usize..end as usize))
                });
            }
            Self::Replace { pattern, content } => {
                let mut copied = 0;
                for found in pattern.matches(text, overrun) {
                    out.copy_from(input, copied..found.start);
                    let last = found.end.checked_sub(1);
                    out.push_str(
                        content,
                        last.map_or([base; 2], |last| input.source(last..last + 1)),
                    );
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
            Self::Nmt => {
                for (c, source) in characters {
                    cleaned_as_nmt(c)
                        .into_iter()
                        .for_each(|c| out.push(c, source));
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
            Step::Replace { pattern, content } if pattern.is_literal(" ") => content.parse().ok(),
            _ => None,
        }
    }

    /// Normalizes the end of a word, and the space and the start of the word after it. `None` if a step looks across the
    /// place between them, or may replace anything there but the space.
    pub fn normalize_apart(
        &self,
        before: &str,
        after: &str,
        buffers: &mut Buffers,
    ) -> Option<[String; 2]> {
        let mut sides = [before, after, &[before, after].concat()].map(String::from);
        for step in &self.0 {
            let [before, after, _] = &sides;
            // Its keys may be longer than these sides.
            if let Step::Longest(_) = step {
                return None;
            }
            if let Step::Replace { pattern, .. } = step {
                let reach = pattern.reach.as_ref()?;
                let mut word = after.chars();
                let is_bound = reach.binds(before.chars().next_back()?, word.next()?);
                if is_bound
                    || word.as_str().is_empty()
                    || !before.chars().chain(word).all(|c| reach.ignores(c))
                {
                    return None;
                }
            }
            for side in &mut sides {
                let Buffers {
                    spare_text,
                    quick_bert,
                    overrun,
                    ..
                } = buffers;
                spare_text.clear();
                if step.apply(side, false, quick_bert, overrun, spare_text) {
                    side.clone_from(spare_text);
                }
            }
        }
        let [before, after, both] = sides;
        (both.strip_prefix(&before) == Some(&after)).then_some([before, after])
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
                &buffers.overrun,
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
            overrun,
            ..
        } = buffers;
        aligned.reset(text, base);
        for step in &self.0 {
            spare_aligned.clear();
            if !aligned.text.is_empty()
                && step.apply_aligned(aligned, base as u32, is_start, overrun, spare_aligned)
            {
                std::mem::swap(aligned, spare_aligned);
            }
        }
        if text.len() > HUGE_TEXT_BYTES {
            *spare_aligned = Aligned::default();
        }
        aligned
    }
}
