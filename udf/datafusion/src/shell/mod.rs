//! The `wordpiece-sql` command, which `wordpiece-cluster sql` shares. It is no part of the public API.

mod cluster;
mod doubts;
mod files;
mod kept;
mod keys;
mod lineage;
mod names;
mod ordering;
mod output;
mod own_readers;
mod statistics;
mod stores;
mod table;

use std::collections::HashSet;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::{DFParser, Statement};
use rustyline::error::ReadlineError;
use wordpiece_arrow::Tokenizer;
use wordpiece_arrow::frontend::{printable, redact};

use self::doubts::Doubts;
use self::output::OutputFormat;
pub use self::statistics::without_statistics;
pub use self::stores::runtime;
use crate::Tokenizers;

/// What to run, and how to print it.
#[derive(Debug, clap::Args)]
pub struct Shell {
    /// Run these statements and exit
    #[arg(short, long, value_name = "SQL", conflicts_with = "file")]
    command: Option<String>,
    /// Run the statements of this file and exit
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// How to print results
    #[arg(long, value_enum, default_value = "table")]
    format: OutputFormat,
}

/// The settings of our own binaries.
pub fn config(config: SessionConfig) -> SessionConfig {
    crate::configure(config).with_information_schema(true)
}

fn any_tokenizer() -> Tokenizers {
    Tokenizers::new().allow_paths(true).allow_downloads(true)
}

/// The session of `wordpiece-sql`. `tokenizer` is the source of its default one.
pub fn local_session(tokenizer: Option<&str>) -> Result<SessionContext> {
    let mut tokenizers = any_tokenizer();
    if let Some(source) = tokenizer {
        tokenizers =
            tokenizers.default_tokenizer(Tokenizer::load(source).map_err(crate::external)?);
    }
    let state = SessionStateBuilder::new()
        .with_config(config(SessionConfig::new()))
        .with_runtime_env(runtime()?)
        .with_default_features()
        .with_physical_optimizer_rules(statistics::sound_rules());
    let context = SessionContext::new_with_state(state.build());
    crate::register_with(&context, &tokenizers);
    files::register(&context)?;
    Ok(context)
}

/// Adds what a plan can take to a cluster: the functions, and the formats that DataFusion reads itself.
pub fn cluster_session(context: SessionContext) -> Result<SessionContext> {
    crate::register_functions(&context, &any_tokenizer());
    cluster::register(&context)?;
    Ok(context)
}

fn report(error: &DataFusionError) {
    let lines: Vec<String> = redact(&error.strip_backtrace())
        .lines()
        .map(|line| printable(&line.replace('\t', "  ")).into_owned())
        .collect();
    eprintln!("error: {}", lines.join("\n"));
}

fn check_copy_to_shards(context: &SessionContext, statement: &Statement) -> Result<()> {
    let Statement::CopyTo(copy) = statement else {
        return Ok(());
    };
    if !copy
        .stored_as
        .as_ref()
        .is_some_and(|format| format.eq_ignore_ascii_case("shards"))
    {
        return Ok(());
    }
    if context.state().get_file_format_factory("shards").is_none() {
        return plan_err!(
            "a cluster's SQL has no STORED AS SHARDS; write shards with wordpiece-cluster encode"
        );
    }
    // A job's flags may repeat. DataFusion keeps the last of a repeated option, and no format hears of the others.
    let mut names = HashSet::new();
    for (name, _) in &copy.options {
        if !names.insert(name.to_lowercase()) {
            return plan_err!(
                "the option {name} is given twice; write a list as one string, as in keep 'id,url'"
            );
        }
    }
    Ok(())
}

impl Shell {
    /// Runs the statements, and gives the exit code.
    pub async fn run(&self, context: Result<SessionContext>) -> u8 {
        match async { self.run_statements(&context?).await }.await {
            // A reader that has gone, such as `head`, is no failure.
            Err(DataFusionError::IoError(error))
                if error.kind() == std::io::ErrorKind::BrokenPipe =>
            {
                0
            }
            outcome => outcome.inspect_err(report).map_or(1, |()| 0),
        }
    }

    async fn run_statements(&self, context: &SessionContext) -> Result<()> {
        let script = match (&self.command, &self.file) {
            (Some(sql), _) => sql.clone(),
            (_, Some(path)) => std::fs::read_to_string(path)
                .map_err(|error| std::io::Error::other(format!("{}: {error}", path.display())))?,
            _ if std::io::stdin().is_terminal() => return self.prompt(context).await,
            _ => std::io::read_to_string(std::io::stdin())?,
        };
        self.execute(context, script.trim_start_matches('\u{feff}'))
            .await
    }

    async fn execute(&self, context: &SessionContext, sql: &str) -> Result<()> {
        let doubts: Arc<Doubts> = context.copied_config().get_extension().unwrap_or_default();
        for statement in DFParser::parse_sql(sql)? {
            check_copy_to_shards(context, &statement)?;
            let text = statement.to_string();
            let starting = async {
                names::execute(context, statement)
                    .await?
                    .execute_stream()
                    .await
            };
            let results = starting
                .await
                .map_err(|error| doubts.explain(error, &text))?;
            self.format.print(results).await?;
        }
        Ok(())
    }

    async fn prompt(&self, context: &SessionContext) -> Result<()> {
        let mut editor = rustyline::DefaultEditor::new().map_err(std::io::Error::other)?;
        eprintln!(
            "End a statement with a semicolon, and leave with Ctrl-D. Try: SELECT wordpiece_tokenize('Sunflowers');"
        );
        let mut sql = String::new();
        loop {
            match editor.readline(if sql.is_empty() { "sql> " } else { "  -> " }) {
                Ok(line)
                    if sql.is_empty()
                        && ["exit", "quit", "\\q"].contains(&line.trim().trim_end_matches(';')) =>
                {
                    return Ok(());
                }
                Ok(line) if sql.is_empty() && line.trim().is_empty() => {}
                Ok(line) => sql.extend([&line, "\n"]),
                Err(ReadlineError::Interrupted) => sql.clear(),
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(std::io::Error::other(error).into()),
            }
            if sql.trim_end().ends_with(';') {
                editor
                    .add_history_entry(sql.trim_end())
                    .map_err(std::io::Error::other)?;
                tokio::select! {
                    outcome = self.execute(context, &sql) => outcome.unwrap_or_else(|error| report(&error)),
                    _ = tokio::signal::ctrl_c() => eprintln!("interrupted"),
                }
                sql.clear();
            }
        }
    }
}
