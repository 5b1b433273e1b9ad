//! The reference's own regex engine, under limits on its time and memory.

use std::ops::Range;
use std::time::Duration;

use cpu_time::ThreadTime;
use onig::{MatchParam, Regex, Region, SearchOptions};

use super::Overrun;
use super::sets::Scanner;
use crate::error::{Error, Result};

const MOST_PATTERN_BYTES: usize = 1 << 20;
/// A greedy repetition takes one for each character, of about 48 bytes.
const MOST_STACK_ENTRIES: u32 = 1 << 22;
/// One attempt may backtrack this often, and a few times more for each byte of the text.
const LEAST_RETRIES: usize = 1 << 20;
const RETRIES_PER_BYTE: usize = 4;
/// Many attempts that each stay within those limits can still take quadratic time.
const LEAST_TIME: Duration = Duration::from_secs(1);
const TIME_PER_BYTE: Duration = Duration::from_micros(50);
const ATTEMPTS_PER_CHECK: usize = 16;
const SHOWN_CHARACTERS: usize = 60;

/// Times the search of one text by the thread's own clock, which other work on the machine does not move.
#[derive(Default)]
pub(super) struct Stopwatch {
    attempts: usize,
    started: Option<ThreadTime>,
}

impl Stopwatch {
    /// Counts an attempt at byte `at`.
    fn is_late(&mut self, at: usize) -> bool {
        self.attempts += 1;
        self.attempts.is_multiple_of(ATTEMPTS_PER_CHECK)
            && self.started.get_or_insert_with(ThreadTime::now).elapsed()
                > LEAST_TIME + TIME_PER_BYTE * at as u32
    }
}

/// Whether a search may find otherwise than trying each place in turn. It does with verbs such as `(*SKIP)`, and with a
/// repeated dot, for which it skips to the next line.
fn needs_search(source: &str) -> bool {
    let unescaped = source
        .replace(r"\\", "")
        .replace(r"\.", "")
        .replace(r"\(", "");
    let signs = [
        r"\G", r"\K", r"\N", r"\O", "(*", "(?L", ".*", ".+", ".{", ".)",
    ];
    signs.iter().any(|sign| unescaped.contains(sign))
}

pub(super) struct Oniguruma {
    regex: Regex,
    /// The characters with which a match may start, if they are known.
    pub starts: Option<Scanner>,
    pub needs_search: bool,
    /// For messages.
    name: String,
}

impl Oniguruma {
    pub fn new(source: &str) -> Result<Self> {
        let shown = String::from_iter(source.chars().take(SHOWN_CHARACTERS));
        let rest = if shown.len() < source.len() {
            "…"
        } else {
            ""
        };
        let name = format!("the pattern {shown:?}{rest}");
        if source.len() > MOST_PATTERN_BYTES {
            return Err(Error::tokenizer(format!(
                "{name} is longer than the limit of {} MiB",
                MOST_PATTERN_BYTES >> 20
            )));
        }
        let regex = Regex::new(source).map_err(|error| {
            Error::tokenizer(format!("{name} is not valid: {}", error.description()))
        })?;
        Ok(Self {
            regex,
            starts: None,
            needs_search: needs_search(source),
            name,
        })
    }

    /// The first match that starts at byte `from` or later.
    pub fn find(
        &self,
        text: &str,
        from: usize,
        stopwatch: &mut Stopwatch,
        overrun: &Overrun,
    ) -> Option<Range<usize>> {
        let mut at = from;
        while overrun.get().is_none() {
            if let Some(starts) = &self.starts {
                at += starts.find(&text[at..])?;
            }
            match self.attempt(text, at) {
                Ok(found) if !stopwatch.is_late(at) => {
                    if found.is_some() || self.needs_search {
                        return found;
                    }
                    at += text[at..].chars().next()?.len_utf8();
                }
                _ => _ = overrun.set(self.too_slow()),
            }
        }
        None
    }

    /// Tries one place, so that the time can be checked before the next, unless the pattern needs a search of all.
    fn attempt(&self, text: &str, at: usize) -> Result<Option<Range<usize>>, onig::Error> {
        let retries = LEAST_RETRIES + RETRIES_PER_BYTE * (text.len() - at);
        let mut limits = MatchParam::default();
        limits.set_retry_limit_in_match(retries.try_into().unwrap_or(u32::MAX));
        limits.set_match_stack_limit(MOST_STACK_ENTRIES);
        let options = SearchOptions::SEARCH_OPTION_NONE;
        if !self.needs_search {
            let length = self
                .regex
                .match_with_param(text, at, options, None, limits)?;
            return Ok(length.map(|length| at..at + length));
        }
        let mut region = Region::new();
        let start = self.regex.search_with_param(
            text,
            at,
            text.len(),
            options,
            Some(&mut region),
            limits,
        )?;
        Ok(start
            .and(region.pos(0))
            .map(|(start, end)| start.max(at)..end.max(at)))
    }

    #[cold]
    fn too_slow(&self) -> Error {
        Error::data(format!(
            "{} of the tokenizer takes too much time or memory on this text; split the row, or simplify the pattern",
            self.name
        ))
    }
}
