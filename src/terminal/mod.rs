//! Text and numbers as people should see them.

#[cfg(feature = "command-line")]
mod arguments;
mod notices;

use std::borrow::Cow;

#[cfg(feature = "command-line")]
pub use self::arguments::parse_command_line;
pub use self::notices::show_notices;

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
