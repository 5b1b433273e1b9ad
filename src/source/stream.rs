//! Record batches that a caller makes.

use std::fmt;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchReader};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{FieldRef, Schema, SchemaRef};
use futures::{Stream, StreamExt};
use tempfile::NamedTempFile;

use super::columns::{Wanted, same_name};
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::text::Strings;
use crate::storage::runtime::wait;

/// In a [`RowStream`], a column with this before another's name holds the values that a workbook stores where it shows
/// the other, as `0.25` for `25%`, and null for an error such as `#NAME?`. A job reads it in the other's place for
/// labels, and where `types` states a number.
pub const STORED_NUMBERS_PREFIX: &str = "__wordpiece_stored:";

/// The index of the column with the stored values of a wanted one.
pub(super) fn stored_twin(wanted: &Wanted, schema: &Schema) -> Option<usize> {
    let name = format!("{STORED_NUMBERS_PREFIX}{}", wanted.name.trim());
    let is_twin = |field: &FieldRef| same_name(field.name(), &name);
    schema.fields().iter().position(is_twin)
}

/// The column of a stream that a wanted one is read from.
pub(super) fn in_stream(wanted: &Wanted, schema: &Schema) -> Wanted {
    match stored_twin(wanted, schema).filter(|_| wanted.is_numeric()) {
        Some(twin) => wanted.renamed(schema.field(twin).name()),
        None => wanted.clone(),
    }
}

/// Fails if a workbook's cell shows something and stores nothing, as one with an error does.
pub(super) fn check_is_no_error(shown: &ArrayRef, stored: &ArrayRef, row: usize) -> Result<()> {
    if stored.is_valid(row) {
        return Ok(());
    }
    match Strings::new(&shown.slice(row, 1))?.get(0)? {
        Some(error) => Err(Error::data(format!(
            "the workbook's cell has the error {error} in place of a text"
        ))),
        None => Ok(()),
    }
}

/// Taking one may block the thread.
pub(super) type RecordBatches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Record batches, as the input of a job in place of files. They can be read once, so such a job cannot
/// resume. Clones share the batches.
///
/// ```
/// use std::sync::Arc;
/// use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, StringArray};
/// use wordpiece_arrow::runner::{EncodeJob, RowStream};
///
/// let texts: ArrayRef = Arc::new(StringArray::from(vec!["A red fox"]));
/// let batch = RecordBatch::try_from_iter([("text", texts)])?;
/// let rows = RowStream::from_reader(RecordBatchIterator::new([Ok(batch.clone())], batch.schema()));
/// # let folder = tempfile::tempdir()?;
/// # let output = folder.path().to_str().unwrap();
/// assert_eq!(EncodeJob::from_stream(rows, output).run()?.totals.rows, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct RowStream(Arc<Mutex<StreamState>>);

struct StreamState {
    schema: SchemaRef,
    unread: Option<RecordBatches>,
}

impl fmt::Debug for RowStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowStream").finish_non_exhaustive()
    }
}

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::from_source(ErrorKind::Data, error).prefixed("its producer failed")
}

impl RowStream {
    /// The batches of a reader, which is called on a thread that may block.
    pub fn from_reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        let schema = reader.schema();
        Self::new(schema, Box::new(reader.map(|batch| batch.map_err(failed))))
    }

    /// The batches of an async stream, which all have `schema`. The stream is polled within a Tokio runtime
    /// of this crate's. A job blocks, so async code should run it with `spawn_blocking`.
    pub fn from_async<E: std::error::Error + Send + Sync + 'static>(
        schema: SchemaRef,
        stream: impl Stream<Item = Result<RecordBatch, E>> + Send + 'static,
    ) -> Self {
        let mut stream = Box::pin(stream);
        let batches = std::iter::from_fn(move || wait(stream.next()));
        Self::new(schema, Box::new(batches.map(|batch| batch.map_err(failed))))
    }

    fn new(schema: SchemaRef, batches: RecordBatches) -> Self {
        Self(Arc::new(Mutex::new(StreamState {
            schema,
            unread: Some(batches),
        })))
    }

    fn shared(&self) -> MutexGuard<'_, StreamState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It fails once the batches have been taken, so that a second job is refused before it changes anything.
    pub(super) fn schema(&self) -> Result<SchemaRef> {
        let shared = self.shared();
        match shared.unread {
            Some(_) => Ok(Arc::clone(&shared.schema)),
            None => Err(read_already()),
        }
    }

    /// Another stream of the same batches, which then wait in a temporary file. It blocks.
    pub(super) fn copy(&self) -> Result<Self> {
        let schema = self.schema()?;
        let file = NamedTempFile::new()?;
        let (own, other) = (file.reopen()?, file.reopen()?);
        // The name goes at once, so that no crash leaves the file behind.
        let mut writer = StreamWriter::try_new_buffered(file.into_file(), &schema)?;
        for batch in self.take()? {
            writer.write(&batch?)?;
        }
        writer.into_inner()?.flush()?;
        let read = |file| -> Result<RecordBatches> {
            let batches = StreamReader::try_new_buffered(file, None)?;
            Ok(Box::new(batches.map(|batch| Ok(batch?))))
        };
        self.shared().unread = Some(read(own)?);
        Ok(Self::new(schema, read(other)?))
    }

    pub(super) fn take(&self) -> Result<RecordBatches> {
        self.shared().unread.take().ok_or_else(read_already)
    }
}

fn read_already() -> Error {
    Error::usage("it has been read already; make a new one")
}
