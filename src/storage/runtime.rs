//! The Tokio runtime that does the crate's I/O. Callers block, and never need one of their own.

use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, ready};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

/// Readers on the blocking pool wait for reads on the same pool, so it must never be full.
const MOST_BLOCKING_THREADS: usize = 1 << 16;

/// A runtime, and the process whose threads run it. A forked child inherits the runtime without its
/// threads, and starts another. No lock guards this, since a fork could find one held.
struct Started {
    process: u32,
    runtime: Runtime,
    in_child: OnceLock<Box<Started>>,
}

fn handle() -> &'static Handle {
    static FIRST: OnceLock<Box<Started>> = OnceLock::new();
    let mut started = FIRST.get_or_init(start);
    while started.process != std::process::id() {
        started = started.in_child.get_or_init(start);
    }
    started.runtime.handle()
}

fn start() -> Box<Started> {
    let cores = crate::kernels::parallel::available_cores();
    let runtime = Builder::new_multi_thread()
        .worker_threads(cores.div_ceil(4).max(2))
        .max_blocking_threads(MOST_BLOCKING_THREADS)
        .thread_name("wordpiece-io")
        .enable_all()
        .build()
        .expect("the system lets the process start its I/O threads");
    Box::new(Started {
        process: std::process::id(),
        runtime,
        in_child: OnceLock::new(),
    })
}

/// Runs a future to its end, on any thread, even one that belongs to the caller's own runtime.
pub(crate) fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> T {
    if Handle::try_current().is_err() {
        return wait(future);
    }
    // Tokio refuses to block a thread that runs tasks.
    let outcome = std::thread::scope(|scope| scope.spawn(|| wait(future)).join());
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Runs a future to its end, on one of our own threads that may block.
pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    handle().block_on(future)
}

tokio::task_local! {
    /// Set within [`wait_in_place`].
    static IN_PLACE: ();
}

/// Like [`wait`], for a future that does one thing at a time. This thread does its [`run_blocking`]
/// work, since waking another costs more than reading a small local file.
pub(crate) fn wait_in_place<T>(future: impl Future<Output = T>) -> T {
    wait(IN_PLACE.scope((), future))
}

/// Does work that blocks, without holding up other futures.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if IN_PLACE.try_get().is_ok() {
        work()
    } else {
        spawn_blocking(work).await
    }
}

/// Starts a future now, whether or not anything awaits it yet.
pub(crate) fn spawn<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> Task<T> {
    Task(handle().spawn(future))
}

/// Starts work that blocks, on Tokio's pool of threads for that.
pub(crate) fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Task<T> {
    Task(handle().spawn_blocking(work))
}

/// Work that has been started. Dropping it stops the work, and a panic in it goes to whoever awaits it.
pub(crate) struct Task<T>(JoinHandle<T>);

impl<T> Task<T> {
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let outcome = ready!(Pin::new(&mut self.0).poll(context));
        // Only a drop cancels a task, so a failure is a panic.
        Poll::Ready(outcome.unwrap_or_else(|failure| resume_unwind(failure.into_panic())))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
