//! The native half of the Python package. Its Python half converts arguments and documents the API.

mod call;
mod jobs;
mod loader;
mod tokenizer;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::exceptions::{
    PyFileNotFoundError, PyKeyboardInterrupt, PyOSError, PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;
use wordpiece_arrow::internal::{Spelling, spelled};
use wordpiece_arrow::runner::Progress;
use wordpiece_arrow::{Error, ErrorKind};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How often a wait looks for Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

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

/// Runs `work` on a thread of its own, without the GIL, and answers Ctrl-C meanwhile. Work that has
/// a `progress` is then cancelled, and given a moment to tidy up. Other work is left to end by itself.
fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    progress: Option<&Progress>,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (sender, receiver) = channel();
    std::thread::Builder::new().spawn(move || sender.send(work()).is_ok())?;
    let receiver = Mutex::new(receiver);
    let wait = |time| {
        py.detach(|| {
            receiver
                .lock()
                .map_or(Err(RecvTimeoutError::Disconnected), |receiver| {
                    receiver.recv_timeout(time)
                })
        })
    };
    loop {
        match wait(SIGNAL_INTERVAL) {
            Ok(outcome) => return Ok(outcome),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err(
                    "the native code failed; please report this",
                ));
            }
            Err(RecvTimeoutError::Timeout) => py.check_signals().inspect_err(|_| {
                if let Some(progress) = progress {
                    progress.cancel();
                    drop(wait(Duration::from_secs(10)));
                }
            })?,
        }
    }
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::jobs::{encode_files, main, train, verify};
    #[pymodule_export]
    use crate::loader::{Batches, Loader};
    #[pymodule_export]
    use crate::tokenizer::Tokenizer;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        wordpiece_arrow::internal::show_notices();
        Ok(())
    }
}
