//! `COPY (…) TO 'folder' STORED AS SHARDS`: a format that can be written, and whose writer is a job.

mod request;
mod sink;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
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

use self::request::CopyRequest;
#[cfg(feature = "cli")]
pub(crate) use self::request::may_read_into;
use self::sink::ShardSink;
use crate::Tokenizers;

const NAME: &str = "shards";

pub(crate) fn register(context: &SessionContext, tokenizers: &Tokenizers) {
    let factory = Arc::new(ShardsFactory {
        tokenizers: tokenizers.clone(),
        metadata: ColumnMetadata::new(),
    });
    let registered = context
        .state_ref()
        .write()
        .register_file_format(factory, true);
    registered.expect("a format that may replace another is never refused");
}

/// By a column's name, metadata for its field in the stream that the job reads.
pub(crate) type ColumnMetadata = HashMap<String, HashMap<String, String>>;

#[derive(Clone, Debug)]
pub(crate) struct ShardsFactory {
    tokenizers: Tokenizers,
    /// It travels beside the plan, since DataFusion's optimizer does not keep the metadata of fields.
    pub metadata: ColumnMetadata,
}

impl ShardsFactory {
    fn format(&self, options: HashMap<String, String>) -> Arc<dyn FileFormat> {
        Arc::new(ShardsFormat {
            factory: self.clone(),
            options,
        })
    }

    fn with_metadata(&self, schema: &Schema) -> SchemaRef {
        let annotated = |field: &Arc<Field>| match self.metadata.get(field.name()) {
            Some(metadata) => Arc::new(Field::clone(field).with_metadata(metadata.clone())),
            None => Arc::clone(field),
        };
        let fields = Vec::from_iter(schema.fields().iter().map(annotated));
        Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
    }
}

impl GetExt for ShardsFactory {
    fn get_ext(&self) -> String {
        NAME.into()
    }
}

impl FileFormatFactory for ShardsFactory {
    fn create(
        &self,
        _: &dyn Session,
        options: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        Ok(self.format(options.clone()))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        self.format(HashMap::new())
    }
}

#[derive(Debug)]
struct ShardsFormat {
    factory: ShardsFactory,
    options: HashMap<String, String>,
}

fn unreadable<T>() -> Result<T> {
    plan_err!("shards are written with COPY, and read as PARQUET")
}

#[async_trait]
impl FileFormat for ShardsFormat {
    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        session: &dyn Session,
        target: FileSinkConfig,
        _: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if !target.table_partition_cols.is_empty() {
            return plan_err!(
                "shards cannot be partitioned; copy each part to a folder of its own"
            );
        }
        let schema = self.factory.with_metadata(&input.schema());
        let request = CopyRequest::new(&self.options, &schema, &self.factory.tokenizers)?;
        let sink = ShardSink::new(request, schema, &target, session)?;
        // The order that DataFusion offers stops at the first key that is not selected. Without it, DataFusion
        // keeps the query's whole `ORDER BY`.
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), None)))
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

    /// Shards cannot be read in this format, but this call cannot say so. `create_physical_plan` then does.
    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        Arc::new(CsvSource::new(schema))
    }
}
