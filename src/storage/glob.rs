//! A glob as a series of steps, each of which says what must be listed to take it.

use globset::{GlobBuilder, GlobMatcher};

use super::listing::Depth;
use crate::error::{Error, Result};

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

/// Spark's rule: side files start with `.` or `_`, and a partition's key may start with `_` too.
/// Excel keeps a lock file that starts with `~$` beside a workbook that is open.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with("_$folder$")
}

struct Step {
    matcher: GlobMatcher,
    /// Whatever it matches starts with one of these.
    starts: Vec<String>,
    span: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Span {
    /// The one name that it spells.
    Literal,
    OneName,
    /// The rest of the path, however many names that has.
    Rest,
}

impl Step {
    fn new(pattern: &str, span: Span) -> Result<Self> {
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        Ok(Self {
            matcher: glob.map_err(Error::usage)?.compile_matcher(),
            starts: starts_of(pattern),
            span,
        })
    }
}

fn literal_start(pattern: &str) -> &str {
    pattern.split(SPECIAL).next().unwrap_or_default()
}

/// The text before the first wildcard, for each option of a first plain group such as `{a,b}`.
fn starts_of(pattern: &str) -> Vec<String> {
    let head = literal_start(pattern);
    let group = pattern[head.len()..].strip_prefix('{');
    let group = group.and_then(|rest| rest.split_once('}'));
    match group {
        Some((options, tail)) if !options.contains(['{', '[', '\\']) => {
            let start = |option| literal_start(&format!("{head}{option}{tail}")).to_owned();
            options.split(',').map(start).collect()
        }
        _ => vec![head.into()],
    }
}

/// Where a path leaves a glob.
enum Progress {
    Missed,
    /// A pattern that matches a folder takes everything in it.
    Matched,
    /// What lies below the path would have to take the step with this index.
    Before(usize),
}

pub(super) struct Glob {
    steps: Vec<Step>,
}

impl Glob {
    pub fn new(pattern: &str) -> Result<Self> {
        // A fault is reported for the pattern as it was written.
        GlobBuilder::new(pattern).build().map_err(Error::usage)?;
        let mut steps = Vec::new();
        let mut rest = Some(pattern);
        while let Some(pattern) = rest {
            let (name, below) = first_name(pattern);
            // A part that is no pattern by itself ends within a group or a class.
            if name.contains("**") || GlobBuilder::new(name).build().is_err() {
                steps.push(Step::new(pattern, Span::Rest)?);
                break;
            }
            let is_literal = !name.contains(SPECIAL);
            let span = if is_literal {
                Span::Literal
            } else {
                Span::OneName
            };
            steps.push(Step::new(name, span)?);
            rest = below;
        }
        Ok(Self { steps })
    }

    fn follow(&self, path: &str) -> Progress {
        if path.split('/').any(is_hidden) {
            return Progress::Missed;
        }
        let mut rest = Some(path);
        for (index, Step { matcher, span, .. }) in self.steps.iter().enumerate() {
            let Some(path) = rest else {
                return Progress::Before(index);
            };
            if *span == Span::Rest {
                let folders = path.match_indices('/').map(|(slash, _)| &path[..slash]);
                return match folders.chain([path]).any(|path| matcher.is_match(path)) {
                    true => Progress::Matched,
                    false => Progress::Before(index),
                };
            }
            let (name, below) = first_name(path);
            if !matcher.is_match(name) {
                return Progress::Missed;
            }
            rest = below;
        }
        Progress::Matched
    }

    /// Whether it takes the file at this relative path. It takes none that is hidden.
    pub fn matches(&self, path: &str) -> bool {
        matches!(self.follow(path), Progress::Matched)
    }

    /// Whether it has a step after its first.
    pub fn has_levels(&self) -> bool {
        self.steps.len() > 1
    }

    /// The prefixes to list for the matches in a folder, whose path is empty or ends in a slash.
    pub fn prefixes_in(&self, folder: &str) -> Vec<(String, Depth)> {
        let progress = folder.strip_suffix('/').map(|path| self.follow(path));
        let mut index = match progress.unwrap_or(Progress::Before(0)) {
            Progress::Missed => return Vec::new(),
            Progress::Matched => return vec![(folder.into(), Depth::All)],
            Progress::Before(index) => index,
        };
        // A folder whose name is given need not be looked for.
        let mut folder = folder.to_owned();
        while self.steps[index].span == Span::Literal && index + 1 < self.steps.len() {
            folder = format!("{folder}{}/", self.steps[index].starts[0]);
            index += 1;
        }
        let step = &self.steps[index];
        let depth = match step.span {
            Span::Literal | Span::OneName => Depth::Level,
            Span::Rest => Depth::All,
        };
        let prefix = |start| (format!("{folder}{start}"), depth);
        step.starts.iter().map(prefix).collect()
    }
}

fn first_name(path: &str) -> (&str, Option<&str>) {
    match path.split_once('/') {
        Some((name, below)) => (name, Some(below)),
        None => (path, None),
    }
}
