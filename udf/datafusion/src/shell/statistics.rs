//! Parquet's least and greatest float leave out NaN, and DataFusion takes them for the bounds of all values. It would
//! read `[NaN, 1]` as `[1, 1]`, and skip a row group whose NaN passes the filter.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;

/// DataFusion's rules, with the statistics taken from each scan that reads a float before any rule can use them.
pub(super) fn sound_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    rules.insert(0, Arc::new(DistrustFloats));
    rules
}

/// Takes the statistics from every scan, for Ballista's planner, which runs no rules but its own.
pub fn without_statistics(mut config: SessionConfig) -> SessionConfig {
    let execution = &mut config.options_mut().execution;
    execution.collect_statistics = false;
    execution.parquet.pruning = false;
    execution.parquet.enable_page_index = false;
    config
}

#[derive(Debug)]
struct DistrustFloats;

/// `None` unless the node is a scan of Parquet that reads a float.
fn distrusting(node: &dyn ExecutionPlan) -> Option<Arc<dyn ExecutionPlan>> {
    let exec = node.downcast_ref::<DataSourceExec>()?;
    let (scan, source) = exec.downcast_to_file_source::<ParquetSource>()?;
    let schema = node.schema();
    let mut fields = schema.fields().iter();
    if !fields.any(|field| field.data_type().is_floating()) {
        return None;
    }

    let mut options = source.table_parquet_options().clone();
    options.global.pruning = false;
    options.global.enable_page_index = false;
    let bare_file = |file: &PartitionedFile| PartitionedFile {
        statistics: None,
        ..file.clone()
    };
    let bare_group = |group: &FileGroup| FileGroup::new(group.iter().map(bare_file).collect());
    let scan = FileScanConfigBuilder::from(scan.clone())
        .with_source(Arc::new(source.clone().with_table_parquet_options(options)))
        .with_file_groups(scan.file_groups.iter().map(bare_group).collect())
        // As estimates, they still choose the smaller side of a join.
        .with_statistics(scan.statistics().to_inexact());
    Some(DataSourceExec::from_data_source(scan.build()))
}

impl PhysicalOptimizerRule for DistrustFloats {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let rewrite = |node: Arc<dyn ExecutionPlan>| {
            Ok(distrusting(&*node).map_or(Transformed::no(node), Transformed::yes))
        };
        plan.transform_up(rewrite).data()
    }

    fn name(&self) -> &str {
        "distrust_floats"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
