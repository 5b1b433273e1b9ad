//! Where a text can be cut without a pattern noticing.
//!
//! Two neighbours are bound if some attempt at a match may take or look at one and then the other. Between any other two,
//! each attempt from the left ends as it would at the end of the text, and each from the right starts as at its start.
//! So both sides have the matches that they would have alone.

use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Look};

use super::sets::{self, union};
use super::syntax::{AHEAD, BEHIND, word_characters};

const MOST_BONDS: usize = 1024;

pub(in crate::tokenizer) struct Reach {
    /// Each character of the first set is bound to each of the second.
    bonds: Vec<[ClassUnicode; 2]>,
    /// Every match starts with one of these.
    pub(super) starts: ClassUnicode,
    /// Each of these lies in a match, whatever stands around it.
    always_matched: ClassUnicode,
    /// No other character ever does.
    named: ClassUnicode,
}

/// What the neighbours of a part of a pattern need to know of it.
#[derive(Clone)]
struct Edges {
    may_be_empty: bool,
    /// It matches anywhere.
    cannot_fail: bool,
    /// It matches wherever one of these comes next.
    sure: ClassUnicode,
    /// It may take one of these first.
    first: ClassUnicode,
    /// It may take or look at one of these, just after its start.
    after_start: ClassUnicode,
    /// It may take or look at one of these, just before its end.
    before_end: ClassUnicode,
}

impl Edges {
    fn looking(behind: ClassUnicode, ahead: ClassUnicode) -> Self {
        Self {
            may_be_empty: true,
            cannot_fail: false,
            sure: ClassUnicode::empty(),
            first: ClassUnicode::empty(),
            after_start: ahead,
            before_end: behind,
        }
    }

    fn nothing() -> Self {
        Self {
            cannot_fail: true,
            ..Self::looking(ClassUnicode::empty(), ClassUnicode::empty())
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            may_be_empty: self.may_be_empty || other.may_be_empty,
            cannot_fail: self.cannot_fail || other.cannot_fail,
            sure: union(&self.sure, &other.sure),
            first: union(&self.first, &other.first),
            after_start: union(&self.after_start, &other.after_start),
            before_end: union(&self.before_end, &other.before_end),
        }
    }
}

fn only_if(condition: bool, set: &ClassUnicode) -> ClassUnicode {
    match condition {
        true => set.clone(),
        false => ClassUnicode::empty(),
    }
}

impl Reach {
    /// `None` if a match may be empty, or the pattern is very large. Nothing is known of the `doubtful` characters.
    pub(super) fn of(hir: &Hir, doubtful: &ClassUnicode) -> Option<Self> {
        let mut reach = Self {
            bonds: Vec::new(),
            starts: doubtful.clone(),
            always_matched: ClassUnicode::empty(),
            named: doubtful.clone(),
        };
        reach.bind(doubtful, &sets::all())?;
        reach.bind(&sets::all(), doubtful)?;
        let whole = reach.walk(hir)?;
        reach.starts.union(&whole.first);
        reach.always_matched = whole.sure;
        reach.always_matched.difference(doubtful);
        (!whole.may_be_empty).then_some(reach)
    }

    fn bind(&mut self, left: &ClassUnicode, right: &ClassUnicode) -> Option<()> {
        if !left.ranges().is_empty() && !right.ranges().is_empty() {
            self.bonds.push([left.clone(), right.clone()]);
        }
        (self.bonds.len() <= MOST_BONDS).then_some(())
    }

    fn one_of(&mut self, set: ClassUnicode) -> Edges {
        self.named.union(&set);
        Edges {
            may_be_empty: false,
            cannot_fail: false,
            sure: set.clone(),
            first: set.clone(),
            after_start: set.clone(),
            before_end: set,
        }
    }

    fn in_turn(&mut self, left: Edges, mut right: Edges) -> Option<Edges> {
        self.bind(&left.before_end, &right.after_start)?;
        // A possessive part keeps a character that it has taken.
        right.sure.difference(&left.first);
        Some(Edges {
            may_be_empty: left.may_be_empty && right.may_be_empty,
            cannot_fail: left.cannot_fail && right.cannot_fail,
            sure: union(
                &only_if(right.cannot_fail, &left.sure),
                &only_if(left.cannot_fail, &right.sure),
            ),
            first: union(&left.first, &only_if(left.may_be_empty, &right.first)),
            after_start: union(
                &left.after_start,
                &only_if(left.may_be_empty, &right.after_start),
            ),
            before_end: union(
                &right.before_end,
                &only_if(right.may_be_empty, &left.before_end),
            ),
        })
    }

    fn walk(&mut self, hir: &Hir) -> Option<Edges> {
        let none = ClassUnicode::empty;
        Some(match hir.kind() {
            HirKind::Empty => Edges::nothing(),
            HirKind::Literal(literal) => {
                let mut characters = str::from_utf8(&literal.0).ok()?.chars();
                characters.try_fold(Edges::nothing(), |so_far, c| {
                    let next = self.one_of(sets::of([c]));
                    self.in_turn(so_far, next)
                })?
            }
            HirKind::Class(Class::Unicode(set)) => self.one_of(set.clone()),
            HirKind::Class(Class::Bytes(set)) => self.one_of(set.to_unicode_class()?),
            HirKind::Look(Look::Start) => Edges::looking(sets::all(), none()),
            HirKind::Look(Look::End | Look::EndLF) => Edges::looking(none(), sets::all()),
            HirKind::Look(Look::WordUnicode | Look::WordUnicodeNegate) => {
                Edges::looking(word_characters(), word_characters())
            }
            // Oniguruma's `^` looks ahead too, since it fails after a text's last line end.
            HirKind::Look(_) => Edges::looking(sets::all(), sets::all()),
            HirKind::Repetition(repetition) => {
                let once = self.walk(&repetition.sub)?;
                if repetition.max != Some(1) {
                    self.bind(&once.before_end, &once.after_start)?;
                }
                match repetition.min {
                    0 => once.or(Edges::nothing()),
                    1 => once,
                    _ => Edges {
                        sure: none(),
                        ..once
                    },
                }
            }
            HirKind::Capture(group) => {
                let inner = self.walk(&group.sub)?;
                let is_look = |direction| {
                    group
                        .name
                        .as_ref()
                        .is_some_and(|name| name.starts_with(direction))
                };
                if !is_look(AHEAD) && !is_look(BEHIND) {
                    return Some(inner);
                }
                Edges::looking(
                    only_if(is_look(BEHIND) || inner.may_be_empty, &inner.before_end),
                    only_if(is_look(AHEAD) || inner.may_be_empty, &inner.after_start),
                )
            }
            HirKind::Concat(parts) => parts.iter().try_fold(Edges::nothing(), |so_far, part| {
                let next = self.walk(part)?;
                self.in_turn(so_far, next)
            })?,
            HirKind::Alternation(choices) => {
                let choices: Option<Vec<_>> =
                    choices.iter().map(|choice| self.walk(choice)).collect();
                choices?.into_iter().reduce(Edges::or)?
            }
        })
    }

    pub fn binds(&self, left: char, right: char) -> bool {
        let mut bonds = self.bonds.iter();
        bonds.any(|[lefts, rights]| sets::contains(lefts, left) && sets::contains(rights, right))
    }

    pub fn always_matches(&self, c: char) -> bool {
        sets::contains(&self.always_matched, c)
    }

    pub fn ignores(&self, c: char) -> bool {
        !sets::contains(&self.named, c)
    }

    /// Two characters that lie in the same of these sets get the same answers.
    pub fn sets(&self) -> impl Iterator<Item = &ClassUnicode> {
        self.bonds
            .iter()
            .flatten()
            .chain([&self.always_matched, &self.named])
    }
}
