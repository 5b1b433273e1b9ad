//! The `wordpiece` command: one file a subcommand.

mod compare;
mod decode;
mod display;
mod encode;
mod export;
mod flags;
mod inspect;
mod meter;
mod tokenize;
mod tokenizer;
mod train;
mod verify;
mod vocab;
mod watch;

use std::ffi::OsString;

use clap::Parser;

pub use self::encode::Encode;
pub use self::meter::{Measure, Meter, MeterReading};
use crate::error::{Error, ErrorKind, Spelling};
use crate::terminal::{parse_command_line, printable, show_notices};

/// A fast, exact tokenizer for BERT and the encoders after it: from text files to training shards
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
    Export(export::Export),
    Train(train::Train),
    Compare(compare::Compare),
}

/// Runs the command line, whose first word is the program's name, and gives the exit code.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    show_notices();
    Spelling::Flags.use_in_warnings();
    let outcome = match parse_command_line(arguments) {
        Err(exit_code) => return exit_code,
        Ok(Command::Encode(command)) => command.run(),
        Ok(Command::Tokenize(command)) => command.run(),
        Ok(Command::Decode(command)) => command.run(),
        Ok(Command::Vocab(command)) => command.run(),
        Ok(Command::Verify(command)) => command.run(),
        Ok(Command::Inspect(command)) => command.run(),
        Ok(Command::Export(command)) => command.run(),
        Ok(Command::Train(command)) => command.run(),
        Ok(Command::Compare(command)) => command.run(),
    };
    outcome.map_or_else(|error| report_failure(&error), |()| 0)
}

/// Prints an error, and gives its exit code.
pub fn report_failure(error: &Error) -> u8 {
    let message = error.clone().spelled(Spelling::Flags).to_string();
    display::report(&format!("error: {}\n", printable(&message)));
    if error.kind() == ErrorKind::Usage {
        2
    } else {
        1
    }
}
