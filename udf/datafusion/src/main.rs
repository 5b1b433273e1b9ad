//! The `wordpiece-sql` command.

use std::process::ExitCode;

use clap::Parser;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_wordpiece::shell::{self, Shell};
use wordpiece_arrow::internal::{parse_command_line, show_notices};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// SQL over Parquet, CSV and JSON files, with BERT's tokenizer built in. Without -c or -f, a prompt
#[derive(Debug, Parser)]
#[command(name = "wordpiece-sql", version)]
struct Command {
    #[command(flatten)]
    shell: Shell,
}

#[tokio::main]
async fn main() -> datafusion::error::Result<ExitCode> {
    show_notices();
    let command: Command = match parse_command_line(std::env::args_os()) {
        Ok(command) => command,
        Err(exit_code) => return Ok(exit_code.into()),
    };
    let context =
        SessionContext::new_with_config_rt(shell::config(SessionConfig::new()), shell::runtime()?);
    Ok(command.shell.run(context).await.into())
}
