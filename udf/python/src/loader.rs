//! The data loader, with batches as NumPy arrays.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;

use arrow_pyarrow::ToPyArrow;
use futures::Stream;
use numpy::{Element, IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use wordpiece_arrow::Extra;
use wordpiece_arrow::loader::{self, BatchStream, LoaderOptions, LoaderState};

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
        sources: Vec<String>,
        weights: Option<Vec<f64>>,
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
        let open = move || match weights {
            Some(weights) => loader::Loader::mix(sources.into_iter().zip(weights), options),
            None => loader::Loader::join(sources, options),
        };
        interruptible(py, open)?.map(Self).map_err(raise)
    }

    fn worker(&self, worker: usize, num_workers: usize) -> PyResult<Self> {
        self.0.worker(worker, num_workers).map(Self).map_err(raise)
    }

    fn rows(&self) -> u64 {
        self.0.num_rows()
    }

    fn label_names(&self) -> Option<Vec<String>> {
        self.0.label_names().map(<[String]>::to_vec)
    }

    fn tokenizer(&self) -> PyResult<Option<Tokenizer>> {
        Ok(self.0.tokenizer().map_err(raise)?.map(Tokenizer))
    }

    fn redistribute(&self, state: &str, batches: u64) -> PyResult<String> {
        let state = LoaderState::from_json(state).map_err(raise)?;
        Ok(self
            .0
            .redistribute(&state, batches)
            .map_err(raise)?
            .to_json())
    }

    fn rank_batches_at(&self, state: &str) -> PyResult<u64> {
        LoaderState::from_json(state)
            .and_then(|state| self.0.num_rank_batches_at(&state))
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

#[pyclass(frozen, get_all, module = "wordpiece_arrow._native")]
pub struct Batch {
    /// The token columns, as arrays.
    tokens: Py<PyDict>,
    /// The others, if there are any, as a record batch.
    others: Option<Py<PyAny>>,
    /// For each of those, the length of its lists if they all have one.
    list_lengths: Vec<Option<usize>>,
    documents: Option<Py<Documents>>,
}

impl Batch {
    fn export(py: Python<'_>, batch: loader::Batch, as_int64: bool) -> PyResult<Self> {
        let rows = batch.num_rows();
        let lengths = Vec::from_iter(
            batch
                .token_column_names()
                .filter_map(|name| batch.length_of(name)),
        );
        let fields = batch.other_columns().schema_ref().fields().iter();
        let list_lengths = fields.map(|field| batch.length_of(field.name())).collect();
        let documents = batch
            .documents()
            .cloned()
            .map(|documents| Py::new(py, Documents(documents)));
        let (columns, others) = batch.into_parts();
        let tokens = PyDict::new(py);
        for ((name, values), length) in columns.zip(lengths) {
            let has_pairs = name.ends_with(Extra::OffsetMapping.name());
            let shape = &[rows, length, 2][..2 + usize::from(has_pairs)];
            let array = if as_int64 {
                shaped(py, values.iter().copied().map(i64::from).collect(), shape)?
            } else {
                shaped(py, values, shape)?
            };
            tokens.set_item(name, array)?;
        }
        let others = (others.num_columns() > 0).then(|| others.to_pyarrow(py));
        Ok(Self {
            tokens: tokens.unbind(),
            others: others.transpose()?.map(Bound::unbind),
            list_lengths,
            documents: documents.transpose()?,
        })
    }
}

#[pyclass(frozen, module = "wordpiece_arrow._native")]
pub struct Documents(loader::Documents);

#[pymethods]
impl Documents {
    fn cu_seqlens<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i32>> {
        self.0.cu_seqlens().into_pyarray(py)
    }

    fn max_length(&self) -> usize {
        self.0.max_length()
    }

    fn mask<'py>(&self, py: Python<'py>, reach: Option<usize>) -> Bound<'py, PyArray1<f32>> {
        py.detach(|| self.0.mask(reach)).into_pyarray(py)
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl Batches {
    /// Waits for a while at most, so that the caller can look for Ctrl-C.
    fn poll(&self) -> Poll<Option<wordpiece_arrow::Result<loader::Batch>>> {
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
    fn next(&self, py: Python<'_>) -> PyResult<Option<Batch>> {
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
        Batch::export(py, batch, self.as_int64).map(Some)
    }
}
