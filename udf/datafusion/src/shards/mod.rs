//! `COPY (…) TO 'folder' STORED AS SHARDS`: a format that can be written, and whose writer is a job.

mod request;
mod sink;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{GetExt, Result, Statistics, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::datasource::physical_plan::{
    CsvSource, FileScanConfig, FileSinkConfig, FileSource,
};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use object_store::{ObjectMeta, ObjectStore};

use self::request::Request;
use self::sink::ShardSink;
use crate::Tokenizers;

const NAME: &str = "shards";

pub(crate) fn register(context: &SessionContext, tokenizers: &Tokenizers) {
    let factory = Arc::new(Factory(tokenizers.clone()));
    let registered = context
        .state_ref()
        .write()
        .register_file_format(factory, true);
    registered.expect("a format that may replace another is never refused");
}

#[derive(Debug)]
struct Factory(Tokenizers);

impl GetExt for Factory {
    fn get_ext(&self) -> String {
        NAME.into()
    }
}

impl FileFormatFactory for Factory {
    fn create(
        &self,
        _: &dyn Session,
        options: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        Ok(Arc::new(Format {
            tokenizers: self.0.clone(),
            options: options.clone(),
        }))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        Arc::new(Format {
            tokenizers: self.0.clone(),
            options: HashMap::new(),
        })
    }
}

#[derive(Debug)]
struct Format {
    tokenizers: Tokenizers,
    options: HashMap<String, String>,
}

fn unreadable<T>() -> Result<T> {
    plan_err!("shards are written with COPY, and read as PARQUET")
}

#[async_trait]
impl FileFormat for Format {
    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        session: &dyn Session,
        target: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if !target.table_partition_cols.is_empty() {
            return plan_err!(
                "shards cannot be partitioned; copy each part to a folder of its own"
            );
        }
        let request = Request::new(&self.options, &input.schema(), &self.tokenizers)?;
        let sink = ShardSink::new(request, input.schema(), &target, session)?;
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), order)))
    }

    fn get_ext(&self) -> String {
        NAME.into()
    }

    fn get_ext_with_compression(&self, _: &FileCompressionType) -> Result<String> {
        Ok(NAME.into())
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        None
    }

    async fn infer_schema(
        &self,
        _: &dyn Session,
        _: &Arc<dyn ObjectStore>,
        _: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        unreadable()
    }

    async fn infer_stats(
        &self,
        _: &dyn Session,
        _: &Arc<dyn ObjectStore>,
        _: SchemaRef,
        _: &ObjectMeta,
    ) -> Result<Statistics> {
        unreadable()
    }

    async fn create_physical_plan(
        &self,
        _: &dyn Session,
        _: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        unreadable()
    }

    /// This call cannot fail. Its result only reaches `create_physical_plan`, which does.
    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        Arc::new(CsvSource::new(schema))
    }
}
