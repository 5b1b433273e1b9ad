//! The `wordpiece-sql` command.

use std::process::ExitCode;

use clap::Parser;
use datafusion_wordpiece::shell::{self, Shell};
use wordpiece_arrow::frontend::{parse_command_line, show_notices};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// SQL over Parquet, Arrow, JSON, CSV and text files, with the tokenizer built in. Without -c or -f, a prompt
#[derive(Debug, Parser)]
#[command(name = "wordpiece-sql", version)]
struct Command {
    #[command(flatten)]
    shell: Shell,
    /// The tokenizer of calls that name none: a hub id, a folder, a file or a URL [default: bert-base-uncased, embedded]
    #[arg(long, short = 't', value_name = "ID_OR_PATH")]
    tokenizer: Option<String>,
}

#[tokio::main]
async fn main() -> ExitCode {
    show_notices();
    let command: Command = match parse_command_line(std::env::args_os()) {
        Ok(command) => command,
        Err(exit_code) => return exit_code.into(),
    };
    let session = shell::local_session(command.tokenizer.as_deref());
    command.shell.run(session).await.into()
}
