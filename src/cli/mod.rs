//! The `wordpiece` command: one file a subcommand.

mod compare;
mod decode;
mod display;
mod encode;
mod flags;
mod inspect;
mod tokenize;
mod train;
mod verify;
mod vocab;
mod watch;

use std::ffi::OsString;

use clap::Parser;

pub use self::encode::Encode;
pub use self::watch::progress_bar;
use crate::error::{Error, ErrorKind};
use crate::terminal::printable;

/// A fast, exact BERT WordPiece tokenizer: from text files to training shards
#[derive(Debug, Parser)]
#[command(
    name = "wordpiece",
    bin_name = "wordpiece",
    version,
    max_term_width = 110
)]
enum Command {
    Encode(Box<Encode>),
    Tokenize(tokenize::Tokenize),
    Decode(decode::Decode),
    Vocab(vocab::Vocab),
    Verify(verify::Verify),
    Inspect(inspect::Inspect),
    Train(train::Train),
    Compare(compare::Compare),
}

/// Runs the command line, whose first word is the program's name, and gives the exit code.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let outcome = match Command::try_parse_from(arguments) {
        Err(usage) => return usage.print().map_or(1, |()| usage.exit_code() as u8),
        Ok(Command::Encode(command)) => command.run(),
        Ok(Command::Tokenize(command)) => command.run(),
        Ok(Command::Decode(command)) => command.run(),
        Ok(Command::Vocab(command)) => command.run(),
        Ok(Command::Verify(command)) => command.run(),
        Ok(Command::Inspect(command)) => command.run(),
        Ok(Command::Train(command)) => command.run(),
        Ok(Command::Compare(command)) => command.run(),
    };
    outcome.map_or_else(|error| report_failure(&error), |()| 0)
}

/// Prints an error, and gives its exit code.
pub fn report_failure(error: &Error) -> u8 {
    display::report(&format!("error: {}\n", printable(&error.to_string())));
    if error.kind() == ErrorKind::Usage {
        2
    } else {
        1
    }
}
