//! The spans of any sequence of pre-tokenizers.
//!
//! A span ends between two characters if some step surely parts them, and no step up to that one can tell that the text
//! was cut there. That is worked out once for each two kinds of characters, so the patterns run only on spans that the
//! cache lacks.

use std::collections::{BTreeSet, HashMap};

use regex_syntax::hir::ClassUnicode;

use super::metaspace::Prepend;
use super::sequence::{Behavior, Splitter, Step};
use super::simd::Cpu;
use super::spans::{Spans, Window};
use crate::tokenizer::needle::sets;

const MOST_KINDS: usize = 256;
/// More would make loading slow, so there are no cuts then.
const MOST_SETS: usize = 2048;
const CODE_POINTS: u32 = char::MAX as u32 + 1;

/// What a step does with two neighbours.
enum Verdict {
    Parts,
    /// A cut would change nothing but that it parts them.
    LeavesOpen,
    Binds,
}

fn verdict_of(splitter: &Splitter, left: char, right: char) -> Verdict {
    let Some(reach) = splitter
        .needle
        .reach
        .as_ref()
        .filter(|reach| !reach.binds(left, right))
    else {
        return Verdict::Binds;
    };
    let ends_match = reach.always_matches(left);
    let starts_match = reach.always_matches(right);
    let is_parted = match (splitter.behavior, splitter.invert) {
        (Behavior::Removed, true) => true,
        (Behavior::Removed | Behavior::Isolated, _) => ends_match || starts_match,
        (Behavior::Contiguous, _) => {
            (ends_match && reach.ignores(right)) || (reach.ignores(left) && starts_match)
        }
        (Behavior::MergedWithPrevious, false) => ends_match,
        (Behavior::MergedWithNext, false) => starts_match,
        (Behavior::MergedWithPrevious | Behavior::MergedWithNext, true) => false,
    };
    if is_parted {
        Verdict::Parts
    } else {
        Verdict::LeavesOpen
    }
}

fn are_parted(steps: &[Step], mut left: char, mut right: char) -> bool {
    for step in steps {
        let verdict = match step {
            Step::Split(splitter) | Step::Words(_, splitter) => verdict_of(splitter, left, right),
            &Step::Mark { marker, prepend } => {
                [left, right] = [left, right].map(|c| if c == ' ' { marker } else { c });
                let may_add_marker = prepend != Prepend::Never && right != marker;
                if may_add_marker {
                    Verdict::Binds
                } else {
                    Verdict::LeavesOpen
                }
            }
            Step::Fixed(_) | Step::Spell(_) => Verdict::Binds,
        };
        match verdict {
            Verdict::Parts => return true,
            Verdict::LeavesOpen => {}
            Verdict::Binds => return false,
        }
    }
    false
}

/// The sets by which the steps tell characters apart. `None` if there are too many.
fn sets_of(steps: &[Step]) -> Option<Vec<ClassUnicode>> {
    let mut distinct = vec![sets::of([' '])];
    let mut count = 0;
    let mut add = |set: &ClassUnicode| {
        count += 1;
        if count <= MOST_SETS && !distinct.contains(set) {
            distinct.push(set.clone());
        }
    };
    for step in steps {
        match step {
            Step::Split(splitter) | Step::Words(_, splitter) => {
                splitter
                    .needle
                    .reach
                    .iter()
                    .flat_map(|reach| reach.sets())
                    .for_each(&mut add);
            }
            Step::Mark { marker, .. } => add(&sets::of([*marker])),
            Step::Fixed(_) | Step::Spell(_) => {}
        }
    }
    (count <= MOST_SETS).then_some(distinct)
}

/// Fills `kinds`, and gives a character of each kind. `None` if there are too many.
fn sort_into_kinds(sets: &[ClassUnicode], kinds: &mut [u8]) -> Option<Vec<char>> {
    let ranges = sets.iter().flat_map(ClassUnicode::iter);
    let edges = ranges.flat_map(|range| [range.start().into(), u32::from(range.end()) + 1]);
    // A stretch that starts among the surrogates is skipped, so the next must start where they end.
    let edges = Vec::from_iter(BTreeSet::from_iter(edges.chain([0, 0xE000, CODE_POINTS])));
    let mut examples = Vec::new();
    let mut kind_by_sets = HashMap::new();
    for &[start, end] in edges.array_windows() {
        let Some(c) = char::from_u32(start) else {
            continue;
        };
        let membership = Vec::from_iter(sets.iter().map(|set| sets::contains(set, c)));
        let kind = *kind_by_sets.entry(membership).or_insert_with(|| {
            examples.push(c);
            examples.len() - 1
        });
        kinds[start as usize..end as usize].fill(kind.try_into().ok()?);
    }
    Some(examples)
}

pub(in crate::tokenizer) struct Cuts {
    /// By code point.
    kinds: Box<[u8; CODE_POINTS as usize]>,
    /// By the kinds of two neighbours.
    is_cut: Box<[[bool; MOST_KINDS]; MOST_KINDS]>,
}

impl Cuts {
    pub fn new(steps: &[Step]) -> Self {
        let mut cuts = Self {
            kinds: bytemuck::zeroed_box(),
            is_cut: bytemuck::zeroed_box(),
        };
        let examples = sets_of(steps).and_then(|sets| sort_into_kinds(&sets, &mut cuts.kinds[..]));
        let examples = examples.unwrap_or_default();
        // A space then stays with the word after it, which halves the spans of prose.
        let starts_at_spaces = are_parted(steps, 'a', ' ');
        for (row, &left) in cuts.is_cut.iter_mut().zip(&examples) {
            for (is_cut, &right) in row.iter_mut().zip(&examples) {
                *is_cut = are_parted(steps, left, right) && !(left == ' ' && starts_at_spaces);
            }
        }
        cuts
    }

    #[inline(always)]
    fn kind(&self, c: char) -> usize {
        self.kinds[c as usize].into()
    }

    pub fn lies_between(&self, left: char, right: char) -> bool {
        self.is_cut[self.kind(left)][self.kind(right)]
    }

    pub fn first_span(&self, text: &str) -> usize {
        let mut neighbours = text.chars().zip(text.char_indices().skip(1));
        let cut = neighbours.find(|&(left, (_, right))| self.lies_between(left, right));
        cut.map_or(text.len(), |(_, (at, _))| at)
    }

    /// Finds the spans of the first `length` bytes of `text`, which `window` holds, and gives their number.
    #[inline(always)]
    pub fn find_spans(
        &self,
        cpu: impl Cpu,
        window: &Window,
        text: &str,
        length: usize,
        spans: &mut Spans,
    ) -> usize {
        let mut last_kind = 0;
        spans.cut(
            cpu,
            window,
            length,
            #[inline(always)]
            |block, base, present| {
                let mut cuts = 0;
                let mut take = |at: usize, c: char| {
                    let kind = self.kind(c);
                    cuts |= u64::from(self.is_cut[last_kind % MOST_KINDS][kind]) << at;
                    last_kind = kind;
                };
                if cpu.within(block, 0x80, 0xFF) & present == 0 {
                    for (at, &byte) in block.iter().enumerate() {
                        take(at, byte.into());
                    }
                } else {
                    let start = text.ceil_char_boundary(base);
                    let end = text.ceil_char_boundary(base + 64);
                    for (at, c) in text[start..end].char_indices() {
                        take(start - base + at, c);
                    }
                }
                cuts
            },
        )
    }
}
