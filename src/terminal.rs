//! Text and numbers as people should see them.

use std::borrow::Cow;
use std::io::Write;

/// Whether a terminal would obey a character rather than show it.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, needs_escape: fn(char) -> bool, escape: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) {
            safe.push_str(&escape(c));
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// Escapes what a terminal would obey rather than show.
pub fn printable(text: &str) -> Cow<'_, str> {
    escaped(text, is_unsafe, |c| c.escape_default().to_string())
}

/// The same JSON values, with nothing that a terminal would obey. Writers escape only what lies below a space.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    escaped(
        json,
        |c| c > ' ' && is_unsafe(c),
        |c| format!("\\u{:04x}", u32::from(c)),
    )
}

/// Prints the crate's notices, such as that of a store's outage, on stderr.
struct Notices;

impl log::Log for Notices {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        ["wordpiece_arrow", "datafusion_wordpiece"]
            .iter()
            .any(|ours| metadata.target().starts_with(ours))
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            let notice = record.args().to_string();
            // A failure of stderr has nowhere to be reported.
            let _ = writeln!(std::io::stderr(), "warning: {}", printable(&notice));
        }
    }

    fn flush(&self) {}
}

/// Makes notices appear on stderr, unless the program has a logger of its own.
pub fn show_notices() {
    if log::set_logger(&Notices).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

/// The flags whose value may be left out. To clap such a value must follow `=`, or it would take the text.
#[cfg(feature = "command-line")]
const OPTIONAL_BOOLS: [&str; 2] = ["--add-prefix-space", "--split-special-tokens"];

/// Parses a command line, whose first word is the program's name. After printing help or a usage error,
/// it gives the exit code.
#[cfg(feature = "command-line")]
pub fn parse_command_line<P: clap::Parser>(
    arguments: impl IntoIterator<Item = impl Into<std::ffi::OsString>>,
) -> Result<P, u8> {
    let mut words: Vec<std::ffi::OsString> = Vec::new();
    for word in arguments.into_iter().map(Into::into) {
        match words.last_mut() {
            Some(flag)
                if OPTIONAL_BOOLS.iter().any(|known| flag == known)
                    && (word == "true" || word == "false") =>
            {
                flag.push("=");
                flag.push(word);
            }
            _ => words.push(word),
        }
    }
    let usage = match P::try_parse_from(&words) {
        Ok(command) => return Ok(command),
        Err(usage) => usage,
    };
    let has_unsafe_word = words
        .iter()
        .any(|word| word.to_string_lossy().contains(is_unsafe));
    let printed = if has_unsafe_word && usage.use_stderr() {
        let message = usage.render().to_string();
        let mut lines = message.lines();
        lines.try_for_each(|line| writeln!(std::io::stderr(), "{}", printable(line)))
    } else {
        usage.print()
    };
    Err(printed.map_or(1, |()| usage.exit_code() as u8))
}

/// With commas between thousands.
pub(crate) fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}
