//! What a `Split` or a `Replace` looks for: a string, a run of characters, or any regular expression.

mod oniguruma;
mod reach;
pub(super) mod sets;
mod syntax;

use std::cell::OnceCell;
use std::ops::Range;

use memchr::memmem::Finder;
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Repetition};
use serde::Deserialize;

use self::oniguruma::{Oniguruma, Stopwatch};
pub(super) use self::reach::Reach;
use self::sets::Scanner;
use self::syntax::Parsed;
use crate::error::Error;

/// Why a search gave up. Once it is set, every search by a regular expression finds nothing, and the text is refused.
pub(super) type Overrun = OnceCell<Error>;

/// A `pattern` of `tokenizer.json`.
#[derive(Deserialize)]
pub(super) enum StoredPattern {
    String(String),
    Regex(String),
}

impl StoredPattern {
    /// Refuses a pattern that no engine should be given.
    pub fn check(&self) -> Result<(), Error> {
        match self {
            Self::String(_) => Ok(()),
            Self::Regex(source) => Oniguruma::new(source).map(drop),
        }
    }
}

/// From `least` to `most` characters of a set, as many as there are.
struct Run {
    members: Scanner,
    least: usize,
    most: usize,
    /// The shortest match, if the set has one character.
    shortest: Option<Finder<'static>>,
}

enum Search {
    Literal(Box<Finder<'static>>),
    Run(Box<Run>),
    Regex(Box<Oniguruma>),
}

pub(super) struct Needle {
    search: Search,
    /// `None` if we cannot tell how far a match may reach, or if it may be empty.
    pub reach: Option<Reach>,
}

impl Run {
    fn of(hir: &Hir) -> Option<Self> {
        let (item, least, most) = match hir.kind() {
            HirKind::Repetition(run) if run.greedy && run.min > 0 => (&*run.sub, run.min, run.max),
            _ => (hir, 1, Some(1)),
        };
        let (members, shortest) = match item.kind() {
            HirKind::Class(Class::Unicode(members)) => (members.clone(), None),
            HirKind::Literal(literal) => {
                let only: char = str::from_utf8(&literal.0).ok()?.parse().ok()?;
                let shortest = literal.0.repeat(least as usize);
                (sets::of([only]), Some(Finder::new(&shortest).into_owned()))
            }
            _ => return None,
        };
        Some(Self {
            members: Scanner::new(members),
            least: least as usize,
            most: most.map_or(usize::MAX, |most| most as usize),
            shortest,
        })
    }

    #[inline]
    fn find(&self, text: &str, mut from: usize) -> Option<Range<usize>> {
        loop {
            let start = from
                + match &self.shortest {
                    Some(shortest) => shortest.find(&text.as_bytes()[from..])?,
                    None => self.members.find(&text[from..])?,
                };
            let allowed = text[start..].chars().take(self.most);
            let mut count = 0;
            from = start;
            for c in allowed.take_while(|&c| self.members.contains(c)) {
                count += 1;
                from += c.len_utf8();
            }
            if count >= self.least {
                return Some(start..from);
            }
        }
    }
}

impl Search {
    /// `None` if it takes a regex engine.
    fn without_engine(hir: &Hir) -> Option<Self> {
        match hir.kind() {
            HirKind::Literal(literal) => Some(Self::Literal(Box::new(
                Finder::new(&literal.0).into_owned(),
            ))),
            _ => Run::of(hir).map(Box::new).map(Self::Run),
        }
    }
}

impl Needle {
    /// `None` for a pattern that is not valid.
    pub fn new(pattern: &StoredPattern) -> Option<Self> {
        match pattern {
            StoredPattern::String(text) if text.is_empty() => Self::regex(""),
            StoredPattern::String(text) => Self::plain(&Hir::literal(text.as_bytes())),
            StoredPattern::Regex(source) => Self::regex(source),
        }
    }

    pub fn regex(source: &str) -> Option<Self> {
        // It comes first, so that nothing is built for a pattern that it refuses.
        let mut regex = Oniguruma::new(source).ok()?;
        let mut reach = None;
        if !regex.needs_search
            && let Some(Parsed { hir, doubtful }) = syntax::parse(source)
        {
            if doubtful.ranges().is_empty()
                && let Some(plain) = Self::plain(&hir)
            {
                return Some(plain);
            }
            reach = Reach::of(&hir, &doubtful);
        }
        regex.starts = reach
            .as_ref()
            .map(|reach| Scanner::new(reach.starts.clone()));
        Some(Self {
            search: Search::Regex(Box::new(regex)),
            reach,
        })
    }

    /// Each member of the set is a match.
    pub fn each_of(members: ClassUnicode) -> Option<Self> {
        Self::plain(&Hir::class(Class::Unicode(members)))
    }

    /// Each run of members is a match.
    pub fn runs_of(members: ClassUnicode) -> Option<Self> {
        Self::plain(&Hir::repetition(Repetition {
            min: 1,
            max: None,
            greedy: true,
            sub: Box::new(Hir::class(Class::Unicode(members))),
        }))
    }

    fn plain(hir: &Hir) -> Option<Self> {
        Some(Self {
            search: Search::without_engine(hir)?,
            reach: Reach::of(hir, &ClassUnicode::empty()),
        })
    }

    pub fn is_literal(&self, text: &str) -> bool {
        matches!(&self.search, Search::Literal(finder) if finder.needle() == text.as_bytes())
    }

    /// As in the reference, an empty text has no match, and no empty match touches the one before it.
    #[inline]
    pub fn matches<'a>(
        &'a self,
        text: &'a str,
        overrun: &'a Overrun,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let mut last_end = None;
        let mut stopwatch = Stopwatch::default();
        std::iter::from_fn(move || {
            let mut from = last_end.unwrap_or(0);
            while !text.is_empty() {
                let found = match &self.search {
                    Search::Literal(finder) => {
                        let start = from + finder.find(&text.as_bytes()[from..])?;
                        start..start + finder.needle().len()
                    }
                    Search::Run(run) => run.find(text, from)?,
                    Search::Regex(regex) => regex.find(text, from, &mut stopwatch, overrun)?,
                };
                if last_end.replace(found.end) != Some(found.end) {
                    return Some(found);
                }
                from += text[from..].chars().next()?.len_utf8();
            }
            None
        })
    }

    /// Writes the text with `content` for each match to `out`, which is empty, unless it says that nothing changes.
    #[inline]
    pub fn replace(&self, text: &str, content: &str, overrun: &Overrun, out: &mut String) -> bool {
        let mut copied = 0;
        let mut is_changed = false;
        for found in self.matches(text, overrun) {
            if text[found.clone()].bytes().ne(content.bytes()) {
                out.push_str(&text[copied..found.start]);
                out.push_str(content);
                copied = found.end;
                is_changed = true;
            }
        }
        if is_changed {
            out.push_str(&text[copied..]);
        }
        is_changed
    }
}
