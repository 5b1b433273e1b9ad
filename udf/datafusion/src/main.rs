//! The `wordpiece-sql` command.

use std::process::ExitCode;

use clap::Parser;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_wordpiece::shell::{self, Shell};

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
    let command = Command::parse();
    let context =
        SessionContext::new_with_config_rt(shell::config(SessionConfig::new()), shell::runtime()?);
    Ok(command.shell.run(context).await.into())
}
