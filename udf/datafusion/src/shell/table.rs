//! A table that the job's readers read.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::StreamExt;
use wordpiece_arrow::frontend::{ColumnContent, Table, TableColumn};

use super::types::{convert, infer};

/// Types are inferred from at least this many rows, as in DataFusion's own readers.
const SAMPLE_ROWS: usize = 1000;

fn unreadable(error: wordpiece_arrow::Error) -> DataFusionError {
    if error.kind() != wordpiece_arrow::ErrorKind::Data {
        return crate::external(error);
    }
    exec_datafusion_err!(
        "{error}\nOptions for reading are given as in wordpiece_read('name', {{on_bad_row: 'skip'}})"
    )
}

/// All of a table's columns, or those that a query needs.
#[derive(Clone)]
pub(super) struct FileTable {
    files: Arc<Table>,
    /// One for each field. A scan of no fields reads one, to count the rows.
    columns: Vec<TableColumn>,
    schema: SchemaRef,
}

impl fmt::Debug for FileTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileTable").finish_non_exhaustive()
    }
}

impl FileTable {
    pub async fn open(files: Table) -> Result<Self> {
        let files = Arc::new(files);
        let columns = files.columns().await.map_err(unreadable)?;
        if columns.is_empty() {
            return plan_err!("the file is empty, so it has no columns");
        }
        let mut samples = Vec::new();
        if columns
            .iter()
            .any(|column| column.content != ColumnContent::Typed)
        {
            samples = files
                .sample(columns.clone(), SAMPLE_ROWS)
                .await
                .map_err(unreadable)?;
        }
        let mut fields = Vec::new();
        for (at, column) in columns.iter().enumerate() {
            let data_type = infer(column, samples.iter().map(|arrays| &arrays[at]))?;
            fields.push(Field::new(&column.name, data_type, true));
        }
        Ok(Self {
            files,
            columns,
            schema: Arc::new(Schema::new(fields)),
        })
    }

    fn projected(&self, indexes: &[usize]) -> Result<Self> {
        let read = if indexes.is_empty() { &[0] } else { indexes };
        Ok(Self {
            files: Arc::clone(&self.files),
            columns: read.iter().map(|&at| self.columns[at].clone()).collect(),
            schema: Arc::new(self.schema.project(indexes)?),
        })
    }

    fn batch(&self, arrays: Vec<ArrayRef>) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(arrays[0].len()));
        let mut converted = Vec::new();
        for ((field, column), array) in self.schema.fields().iter().zip(&self.columns).zip(arrays) {
            converted.push(convert(column, array, field)?);
        }
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            converted,
            &options,
        )?)
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let table = match projection {
            Some(indexes) => self.projected(indexes)?,
            None => self.clone(),
        };
        let schema = Arc::clone(&table.schema);
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            vec![Arc::new(table)],
            None,
            [],
            false,
            limit,
        )?))
    }
}

impl PartitionStream for FileTable {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let table = self.clone();
        let rows = Arc::clone(&self.files).read(self.columns.clone());
        let batches = rows.map(move |arrays| table.batch(arrays.map_err(unreadable)?));
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            batches,
        ))
    }
}
