//! The `wordpiece-cluster` command: the ETL job and the SQL functions on Apache DataFusion Ballista.

mod encode;
mod executor;
mod scheduler;
mod session;
mod unit;

use std::process::ExitCode;

use clap::Parser;
use datafusion_wordpiece::shell::{Shell, cluster_session};
use wordpiece_arrow::frontend::cli::report_failure;
use wordpiece_arrow::frontend::{parse_command_line, printable, redact, show_notices};

use self::session::SchedulerAddress;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// wordpiece's job and SQL on a Ballista cluster. Ballista has no authentication: keep it on a private network
#[derive(Debug, Parser)]
#[command(name = "wordpiece-cluster", version, max_term_width = 110)]
enum Command {
    Scheduler(scheduler::Scheduler),
    Executor(executor::Executor),
    Encode(Box<encode::Encode>),
    /// Run SQL on the cluster; without -c or -f, a prompt
    Sql {
        #[command(flatten)]
        scheduler: SchedulerAddress,
        #[command(flatten)]
        shell: Shell,
    },
}

/// Gives the exit code.
async fn run_sql(scheduler: &SchedulerAddress, shell: &Shell) -> Result<u8> {
    let context = scheduler.connect().await?;
    Ok(shell.run(cluster_session(context)).await)
}

#[tokio::main]
async fn main() -> ExitCode {
    show_notices();
    let command = match parse_command_line(std::env::args_os()) {
        Ok(command) => command,
        Err(exit_code) => return exit_code.into(),
    };
    let outcome = match command {
        Command::Scheduler(command) => command.run().await.map(|()| 0),
        Command::Executor(command) => command.run().await.map(|()| 0),
        Command::Encode(command) => command.run().await.map(|()| 0),
        Command::Sql { scheduler, shell } => run_sql(&scheduler, &shell).await,
    };
    ExitCode::from(outcome.unwrap_or_else(|error| match error.downcast_ref() {
        Some(ours) => report_failure(ours),
        None => {
            eprintln!("error: {}", printable(&redact(&error.to_string())));
            1
        }
    }))
}
