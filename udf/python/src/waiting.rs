//! Waiting for native work without the GIL, while answering Ctrl-C and showing progress.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use wordpiece_arrow::frontend::cli::Meter;
use wordpiece_arrow::runner::Progress;

use crate::raise;

/// How often a wait looks for Ctrl-C.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
const CALLBACK_INTERVAL: Duration = Duration::from_millis(200);
/// How long a cancelled job may take to tidy up.
const GRACE: Duration = Duration::from_secs(10);

/// Work on a thread of its own.
struct Background<T>(Mutex<Receiver<T>>);

impl<T: Send + 'static> Background<T> {
    fn new(work: impl FnOnce() -> T + Send + 'static) -> PyResult<Self> {
        let (sender, receiver) = channel();
        std::thread::Builder::new().spawn(move || sender.send(work()).is_ok())?;
        Ok(Self(Mutex::new(receiver)))
    }

    fn wait_for(&self, py: Python<'_>, time: Duration) -> Result<T, RecvTimeoutError> {
        py.detach(|| {
            self.0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .recv_timeout(time)
        })
    }

    /// Calls `meanwhile` now and then, and stops waiting if that fails or a signal raises an exception.
    fn wait(&self, py: Python<'_>, mut meanwhile: impl FnMut() -> PyResult<()>) -> PyResult<T> {
        loop {
            match self.wait_for(py, SIGNAL_INTERVAL) {
                Ok(outcome) => return Ok(outcome),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(PyRuntimeError::new_err(
                        "the native code failed; please report this",
                    ));
                }
                Err(RecvTimeoutError::Timeout) => py.check_signals().and_then(|()| meanwhile())?,
            }
        }
    }
}

/// After Ctrl-C, `work` is left to end by itself.
pub fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    Background::new(work)?.wait(py, || Ok(()))
}

/// The argument `progress` of a job: a callback, or whether to show a meter.
#[derive(FromPyObject)]
#[pyo3(transparent)]
pub struct Watch<'py>(Bound<'py, PyAny>);

impl Watch<'_> {
    /// After Ctrl-C, or an exception in the callback, the job is cancelled.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(Progress) -> wordpiece_arrow::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let py = self.0.py();
        let progress = Progress::new();
        let shows_meter = !self.0.is_callable() && self.0.is_truthy()?;
        let _meter = shows_meter.then(|| Meter::of_job(&progress));
        let watched = progress.clone();
        let started = Background::new(move || job(watched))?;
        let mut last_call = Instant::now();
        let outcome = started.wait(py, || {
            if last_call.elapsed() < CALLBACK_INTERVAL {
                return Ok(());
            }
            last_call = Instant::now();
            self.call_back(progress.done_bytes(), progress.total_bytes())
        });
        if outcome.is_err() {
            progress.cancel();
            drop(started.wait_for(py, GRACE));
        }
        let result = outcome?.map_err(raise)?;
        let total = progress.total_bytes();
        self.call_back(progress.done_bytes().max(total), total)?;
        Ok(result)
    }

    fn call_back(&self, done: u64, total: u64) -> PyResult<()> {
        if self.0.is_callable() {
            let total = (total > 0).then_some(total);
            let done = total.map_or(done, |total| done.min(total));
            self.0.call1((done, total))?;
        }
        Ok(())
    }
}
