//! The sessions of the client, the scheduler and the executors, which must know the same functions.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use ballista::prelude::{SessionConfigExt, SessionContextExt};
use ballista_core::utils::default_session_builder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_wordpiece::{Tokenizers, scalar_functions, shell};

use crate::Result;
use crate::unit::RunUnit;

#[derive(Clone, Debug)]
pub struct HostAndPort {
    pub host: String,
    pub port: u16,
}

fn parse_address(text: &str) -> std::result::Result<HostAndPort, String> {
    let parsed = text.rsplit_once(':').and_then(|(host, port)| {
        Some(HostAndPort {
            host: host.into(),
            port: port.parse().ok()?,
        })
    });
    parsed
        .filter(|address| !address.host.is_empty() && !address.host.contains('/'))
        .ok_or_else(|| "write it like 127.0.0.1:50050".into())
}

#[derive(Debug, clap::Args)]
pub struct SchedulerAddress {
    /// Where the scheduler listens
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    pub scheduler: HostAndPort,
}

impl SchedulerAddress {
    /// Ballista's client connects only when it has a query, and then says little.
    pub async fn check(&self) -> Result<()> {
        let HostAndPort { host, port } = &self.scheduler;
        let connecting = tokio::time::timeout(
            Duration::from_secs(10),
            tokio::net::TcpStream::connect(format!("{host}:{port}")),
        );
        let connected = connecting
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()));
        Ok(connected
            .map(drop)
            .map_err(|error| format!("no scheduler answers at {host}:{port}: {error}"))?)
    }

    pub async fn connect(&self) -> Result<SessionContext> {
        self.check().await?;
        let state = SessionStateBuilder::new()
            .with_default_features()
            .with_config(config())
            .with_runtime_env(shell::runtime()?)
            .build();
        let HostAndPort { host, port } = &self.scheduler;
        Ok(SessionContext::remote_with_state(&format!("df://{host}:{port}"), state).await?)
    }
}

/// The flags of both kinds of server.
#[derive(Debug, clap::Args)]
pub struct Server {
    /// The address to listen on. Anyone who reaches it can read and write what this process can
    #[arg(long, default_value_t = Ipv4Addr::LOCALHOST.into(), value_name = "IP")]
    pub bind_host: IpAddr,
    /// The name by which other machines reach this one [default: the address that it listens on]
    #[arg(long, value_name = "HOST")]
    external_host: Option<String>,
    /// Let SQL load tokenizers from this machine's disk
    #[arg(long)]
    allow_local_tokenizers: bool,
}

impl Server {
    /// With the brackets that an IPv6 address needs before a port.
    pub fn bound_host(&self) -> String {
        if self.bind_host.is_ipv6() {
            format!("[{}]", self.bind_host)
        } else {
            self.bind_host.to_string()
        }
    }

    pub fn external_host(&self) -> Result<String> {
        match &self.external_host {
            None if self.bind_host.is_unspecified() => {
                Err("listening on every address needs --external-host, the name by which others reach this machine"
                    .into())
            }
            host => Ok(host.clone().unwrap_or_else(|| self.bound_host())),
        }
    }

    pub fn tokenizers(&self) -> Tokenizers {
        Tokenizers::new()
            .allow_downloads(true)
            .allow_paths(self.allow_local_tokenizers)
    }
}

pub fn config() -> SessionConfig {
    shell::config(SessionConfig::new_with_ballista())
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
