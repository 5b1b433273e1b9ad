//! The sessions of the client, the scheduler and the executors, which must know the same functions.

use std::sync::Arc;

use ballista::prelude::{SessionConfigExt, SessionContextExt};
use ballista_core::utils::default_session_builder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_wordpiece::{Tokenizers, scalar_functions, shell};

use crate::Result;
use crate::network::SchedulerLink;
use crate::tls::Tls;
use crate::unit::RunUnit;

/// The flag of both kinds of server that says which tokenizers SQL may load.
#[derive(Debug, clap::Args)]
pub struct TokenizerAccess {
    /// Let SQL load tokenizers from this machine's disk
    #[arg(long)]
    allow_local_tokenizers: bool,
}

impl TokenizerAccess {
    pub fn tokenizers(&self) -> Tokenizers {
        Tokenizers::new()
            .allow_downloads(true)
            .allow_paths(self.allow_local_tokenizers)
    }
}

pub fn config(tls: Option<&Tls>) -> SessionConfig {
    let config = shell::config(SessionConfig::new_with_ballista());
    let config = shell::without_statistics(config);
    match tls {
        Some(tls) => {
            config.with_ballista_override_create_grpc_client_endpoint(tls.connection_hook())
        }
        None => config,
    }
}

/// A client's session.
pub async fn connect(scheduler: &SchedulerLink) -> Result<SessionContext> {
    scheduler.check().await?;
    let state = SessionStateBuilder::new()
        .with_default_features()
        .with_config(config(scheduler.tls.as_ref()))
        .with_runtime_env(shell::runtime()?)
        .build();
    let url = format!("df://{}", scheduler.address);
    Ok(SessionContext::remote_with_state(&url, state).await?)
}

/// Ballista's own session, with our stores and functions.
pub fn server_state(
    config: SessionConfig,
    runtime: Arc<RuntimeEnv>,
    tokenizers: &Tokenizers,
    run_unit: RunUnit,
) -> datafusion::error::Result<SessionState> {
    let mut state = SessionStateBuilder::new_from_existing(default_session_builder(config)?)
        .with_runtime_env(runtime)
        .build();
    for function in scalar_functions(tokenizers)
        .into_iter()
        .chain([run_unit.into()])
    {
        state.register_udf(Arc::new(function))?;
    }
    Ok(state)
}
