//! The native half of the Python package. Its Python half converts arguments and documents the API.

mod call;
mod jobs;
mod loader;
mod rows;
mod small;
mod tokenizer;
mod waiting;

use std::collections::BTreeMap;

use pyo3::exceptions::{PyFileNotFoundError, PyKeyboardInterrupt, PyOSError, PyValueError};
use pyo3::prelude::*;
use wordpiece_arrow::frontend::{EXTRA_COLUMNS, Spelling, available_cores, spelled};
use wordpiece_arrow::{Error, ErrorKind};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Options by name, with their values as text.
type Options = BTreeMap<String, String>;

fn raise(error: Error) -> PyErr {
    let error = spelled(error, Spelling::Python);
    let message = error.to_string();
    match error.kind() {
        ErrorKind::NotFound => PyFileNotFoundError::new_err(message),
        ErrorKind::Io => PyOSError::new_err(message),
        ErrorKind::Interrupted => PyKeyboardInterrupt::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

fn apply<T>(
    target: T,
    options: &Options,
    set: fn(T, &str, &str) -> wordpiece_arrow::Result<T>,
) -> PyResult<T> {
    options
        .iter()
        .try_fold(target, |target, (name, value)| set(target, name, value))
        .map_err(raise)
}

/// The names of the extra columns.
#[pyfunction]
fn extras() -> Vec<&'static str> {
    EXTRA_COLUMNS.into()
}

/// The cores that this process may use.
#[pyfunction]
fn cores() -> usize {
    available_cores()
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::jobs::{compare, encode_files, inspect, main, tokenizer_subfolder, train, verify};
    #[pymodule_export]
    use crate::loader::{Batch, Batches, Documents, Loader};
    #[pymodule_export]
    use crate::rows::{ListEncoder, Rows};
    #[pymodule_export]
    use crate::tokenizer::Tokenizer;
    #[pymodule_export]
    use crate::{cores, extras};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        wordpiece_arrow::frontend::show_notices();
        super::Spelling::Python.use_in_warnings();
        Ok(())
    }
}
