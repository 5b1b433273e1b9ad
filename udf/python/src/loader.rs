//! The data loader, with batches as NumPy arrays.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;

use arrow_pyarrow::ToPyArrow;
use futures::Stream;
use numpy::{Element, IntoPyArray, PyArrayMethods};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use wordpiece_arrow::Extra;
use wordpiece_arrow::loader::{self, Batch, BatchStream, LoaderOptions, LoaderState};

use crate::tokenizer::Tokenizer;
use crate::waiting::{SIGNAL_INTERVAL, interruptible};
use crate::{Options, apply, raise};

#[pyclass(frozen, module = "wordpiece_arrow._native")]
pub struct Loader(loader::Loader);

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python<'_>,
        source: String,
        batch_size: usize,
        tokenizer: Option<&Tokenizer>,
        columns: Option<Vec<String>>,
        options: Options,
    ) -> PyResult<Self> {
        let mut options = apply(LoaderOptions::new(batch_size), &options, LoaderOptions::set)?;
        if let Some(tokenizer) = tokenizer {
            options = options.tokenizer(tokenizer.0.clone());
        }
        if let Some(columns) = columns {
            options = options.columns(columns);
        }
        interruptible(py, move || loader::Loader::open(&source, options))?
            .map(Self)
            .map_err(raise)
    }

    fn worker(&self, worker: usize, num_workers: usize) -> PyResult<Self> {
        self.0.worker(worker, num_workers).map(Self).map_err(raise)
    }

    fn rows(&self) -> u64 {
        self.0.num_rows()
    }

    fn batches_at(&self, state: &str) -> PyResult<u64> {
        LoaderState::from_json(state)
            .and_then(|state| self.0.num_batches_at(&state))
            .map_err(raise)
    }

    fn start_of(&self, epoch: u64) -> String {
        self.0.start_of(epoch).to_json()
    }

    fn check_state(&self, state: &str) -> PyResult<()> {
        LoaderState::from_json(state)
            .and_then(|state| self.0.check_state(&state))
            .map_err(raise)
    }

    fn resume(&self, state: &str, as_int64: bool) -> PyResult<Batches> {
        let batches = LoaderState::from_json(state)
            .and_then(|state| self.0.resume(&state))
            .map_err(raise)?;
        Ok(Batches {
            stream: Mutex::new(batches.into_stream()),
            as_int64,
            process: std::process::id(),
        })
    }
}

#[pyclass(frozen, module = "wordpiece_arrow._native")]
pub struct Batches {
    stream: Mutex<BatchStream>,
    as_int64: bool,
    /// The thread that feeds the stream lives in this process alone.
    process: u32,
}

/// The token columns as arrays, and the others, if any, as a record batch.
type Exported<'py> = (Bound<'py, PyDict>, Option<Bound<'py, PyAny>>);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl Batches {
    /// Waits for a while at most, so that the caller can look for Ctrl-C.
    fn poll(&self) -> Poll<Option<wordpiece_arrow::Result<Batch>>> {
        let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
        let polled = pin!(&mut *self.stream.lock().unwrap_or_else(PoisonError::into_inner))
            .poll_next(&mut Context::from_waker(&waker));
        if polled.is_pending() {
            std::thread::park_timeout(SIGNAL_INTERVAL);
        }
        polled
    }
}

fn shaped<'py, T: Element>(
    py: Python<'py>,
    values: Vec<T>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    Ok(values.into_pyarray(py).reshape(shape)?.into_any())
}

#[pymethods]
impl Batches {
    /// `None` at the end.
    fn next<'py>(&self, py: Python<'py>) -> PyResult<Option<Exported<'py>>> {
        if self.process != std::process::id() {
            return Err(PyRuntimeError::new_err(
                "an iterator does not survive a fork; iterate over the Loader again in the child",
            ));
        }
        let batch = loop {
            match py.detach(|| self.poll()) {
                Poll::Ready(None) => return Ok(None),
                Poll::Ready(Some(batch)) => break batch.map_err(raise)?,
                Poll::Pending => py.check_signals()?,
            }
        };
        let full_shape = [batch.num_rows(), batch.length(), 2];
        let (tokens, others) = batch.into_parts();
        let arrays = PyDict::new(py);
        for (name, values) in tokens {
            let has_pairs = name == Extra::OffsetMapping.name();
            let shape = &full_shape[..2 + usize::from(has_pairs)];
            let array = if self.as_int64 {
                shaped(py, values.iter().copied().map(i64::from).collect(), shape)?
            } else {
                shaped(py, values, shape)?
            };
            arrays.set_item(name, array)?;
        }
        let others = (others.num_columns() > 0).then(|| others.to_pyarrow(py));
        Ok(Some((arrays, others.transpose()?)))
    }
}
