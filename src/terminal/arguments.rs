//! Reads a command line.

use std::ffi::OsString;
use std::io::Write;

use super::{is_unsafe, printable};

/// Parses a command line, whose first word is the program's name. After printing help or a usage error,
/// it gives the exit code.
pub fn parse_command_line<P: clap::Parser>(
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
) -> Result<P, u8> {
    let words: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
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
