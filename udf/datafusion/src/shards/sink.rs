//! Runs a job on a query's rows.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::datasource::sink::DataSink;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::common::spawn_buffered;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use object_store::local::LocalFileSystem;
use wordpiece_arrow::Stores;
use wordpiece_arrow::frontend::{Spelling, run_beside, spelled};
use wordpiece_arrow::runner::{EncodeJob, Progress, RowStream, Workers};
use wordpiece_arrow::shards::{Run, Totals};

use super::request::CopyRequest;
use crate::external;

const BATCHES_AHEAD: usize = 2;

#[derive(Debug)]
pub(super) struct ShardSink {
    request: CopyRequest,
    schema: SchemaRef,
    output: String,
    stores: Stores,
    /// The session's threads, if it has any. Otherwise the job starts its own.
    workers: Option<Arc<Workers>>,
}

impl ShardSink {
    /// It writes only where the session's own stores could.
    pub fn new(
        request: CopyRequest,
        schema: SchemaRef,
        target: &FileSinkConfig,
        session: &dyn Session,
    ) -> Result<Self> {
        let root = &target.object_store_url;
        let store = session.runtime_env().object_store(root)?;
        let mut stores = Stores::new();
        if !root.as_str().starts_with("file:") {
            stores = stores.with(root.as_str(), store).map_err(external)?;
        } else if store.to_string() != LocalFileSystem::new().to_string() {
            // A job writes local files itself, since it must sync them.
            return plan_err!(
                "this host has a store of its own for local files, which shards cannot be written through"
            );
        }
        Ok(Self {
            request,
            schema,
            output: target.original_url.clone(),
            stores,
            workers: session.config().get_extension(),
        })
    }
}

/// Stops the job when its query is dropped.
struct CancelOnDrop(Progress);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

#[async_trait]
impl DataSink for ShardSink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        _: &Arc<TaskContext>,
    ) -> Result<u64> {
        // The query goes on running on the host's threads, and the job takes its batches from a queue.
        let rows = RowStream::from_async(
            Arc::clone(&self.schema),
            spawn_buffered(rows, BATCHES_AHEAD),
        );
        let watch = CancelOnDrop(Progress::new());
        let job = EncodeJob::from_stream(rows, &self.output)
            .stores(self.stores.clone())
            .progress(watch.0.clone());
        let job = self.request.apply(job)?;
        let earlier_run = self
            .request
            .appends
            .then(|| (self.output.clone(), self.stores.clone()));
        let workers = self.workers.clone();
        let run = move || {
            let earlier = earlier_run.map(|(folder, stores)| totals_in(&folder, &stores));
            let summary = match workers {
                Some(workers) => run_beside(&job, &workers),
                None => job.run(),
            };
            summary.map(|summary| (earlier.unwrap_or_default(), summary))
        };
        let outcome = SpawnedTask::spawn_blocking(run).join_unwind().await;
        let outcome = outcome.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?;
        let (before, summary) =
            outcome.map_err(|error| external(spelled(error, Spelling::Copy)))?;
        for warning in &summary.warnings {
            log::warn!("{warning}");
        }
        if let skipped @ 1.. = summary.totals.bad_rows.saturating_sub(before.bad_rows) {
            log::warn!("{skipped} bad row(s) were skipped; wordpiece inspect lists them");
        }
        Ok(summary.totals.rows.saturating_sub(before.rows))
    }
}

/// Those of the folder's run, or of its splits. An append may also start a run.
fn totals_in(folder: &str, stores: &Stores) -> Totals {
    let mut totals = Totals::default();
    for below in ["", "/train", "/validation", "/test"] {
        let run = Run::open_in(&format!("{}{below}", folder.trim_end_matches('/')), stores);
        totals += run.map(|run| run.totals()).unwrap_or_default();
    }
    totals
}

impl DisplayAs for ShardSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("ShardSink")
    }
}
