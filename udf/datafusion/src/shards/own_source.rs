//! A job deletes the run that it replaces before it takes any row, so its query must not read that run.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileSinkConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;

pub(crate) fn refusal() -> Result<()> {
    plan_err!("the query reads the run that overwrite would delete first; copy to another folder")
}

/// Fails if one of DataFusion's own readers scans a file in the target's folder.
pub(super) fn check_scans(plan: &Arc<dyn ExecutionPlan>, target: &FileSinkConfig) -> Result<()> {
    let is_local = target.object_store_url.as_str().starts_with("file:");
    let without_links = |path: &object_store::path::Path| {
        let path = PathBuf::from(format!("/{path}"));
        let real = is_local.then(|| path.canonicalize().ok());
        real.flatten().unwrap_or(path)
    };
    let folders = Vec::from_iter(
        target
            .table_paths
            .iter()
            .map(|url| without_links(url.prefix())),
    );
    let is_inside = |file: &PartitionedFile| {
        let path = without_links(file.path());
        folders.iter().any(|folder| path.starts_with(folder))
    };
    let reads_target = plan.exists(|node| {
        let scan = node
            .downcast_ref::<DataSourceExec>()
            .and_then(|node| node.data_source().downcast_ref::<FileScanConfig>())
            .filter(|scan| scan.object_store_url == target.object_store_url);
        let groups = scan.iter().flat_map(|scan| &scan.file_groups);
        Ok(groups.flat_map(FileGroup::iter).any(is_inside))
    })?;
    if reads_target { refusal() } else { Ok(()) }
}
