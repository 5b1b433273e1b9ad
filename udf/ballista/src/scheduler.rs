//! `wordpiece-cluster scheduler`

use std::net::SocketAddr;
use std::sync::Arc;

use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use datafusion_wordpiece::shell;

use crate::Result;
use crate::executor::HEARTBEAT_SECONDS;
use crate::session::{self, Server, server_state};
use crate::unit::RunUnit;

/// Run Ballista's scheduler
#[derive(Debug, clap::Args)]
pub struct Scheduler {
    /// The port to listen on
    #[arg(long, default_value_t = 50050)]
    port: u16,
    /// After this many seconds of silence, an executor's work goes to the others
    #[arg(long, default_value_t = 30, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(2 * HEARTBEAT_SECONDS..))]
    executor_timeout: u64,
    #[command(flatten)]
    server: Server,
}

impl Scheduler {
    pub async fn run(self) -> Result<()> {
        let tokenizers = self.server.tokenizers();
        let address = SocketAddr::new(self.server.bind_host, self.port);
        let config = SchedulerConfig {
            bind_host: self.server.bound_host(),
            bind_port: self.port,
            external_host: self.server.external_host()?,
            // The default fills one executor before it uses the next.
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: self.executor_timeout,
            expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
            // A unit is a job, so there are many, and none is of use once its client has the result.
            finished_job_state_clean_up_interval_seconds: 600,
            override_config_producer: Some(Arc::new(session::config)),
            override_session_builder: Some(Arc::new(move |config| {
                server_state(config, shell::runtime()?, &tokenizers, RunUnit::planner())
            })),
            ..SchedulerConfig::default()
        };
        eprintln!("scheduler starting on {address}");
        Ok(start_server(
            BallistaCluster::new_from_config(&config).await?,
            address,
            Arc::new(config),
        )
        .await?)
    }
}
