//! `wordpiece-cluster executor`

use std::sync::Arc;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use datafusion_wordpiece::shell;
use wordpiece_arrow::runner::Workers;

use crate::Result;
use crate::session::{self, SchedulerAddress, Server, server_state};
use crate::unit::RunUnit;

pub const HEARTBEAT_SECONDS: u64 = 2;

/// Run one of Ballista's executors
#[derive(Debug, clap::Args)]
pub struct Executor {
    #[command(flatten)]
    scheduler: SchedulerAddress,
    /// The port that serves results
    #[arg(long, default_value_t = 50051)]
    port: u16,
    /// The port that takes tasks
    #[arg(long, default_value_t = 50052)]
    grpc_port: u16,
    /// The threads to compute on [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// The folder for SQL's intermediate results [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    work_dir: Option<String>,
    #[command(flatten)]
    server: Server,
}

impl Executor {
    pub async fn run(self) -> Result<()> {
        let workers = Workers::new(self.threads)?;
        let scheduler = self.scheduler.scheduler;
        let vcores = workers.threads();
        let state = server_state(
            session::config(),
            shell::runtime()?,
            &self.server.tokenizers(),
            RunUnit::executor(workers),
        )?;
        eprintln!(
            "executor starting on {}:{}, for the scheduler at {}:{}",
            self.server.bound_host(),
            self.port,
            scheduler.host,
            scheduler.port
        );
        let config = ExecutorProcessConfig {
            bind_host: self.server.bound_host(),
            external_host: Some(self.server.external_host()?),
            port: self.port,
            grpc_port: self.grpc_port,
            scheduler_host: scheduler.host,
            scheduler_port: scheduler.port,
            scheduler_connect_timeout_seconds: 60,
            vcores,
            work_dir: self.work_dir,
            executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
            override_function_registry: Some(Arc::new((&state).into())),
            override_config_producer: Some(Arc::new(session::config)),
            override_runtime_producer: Some(Arc::new(|_| shell::runtime())),
            ..ExecutorProcessConfig::default()
        };
        Ok(start_executor_process(Arc::new(config)).await?)
    }
}
