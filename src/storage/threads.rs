//! Plain threads for work that mostly waits.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};

use crate::error::Result;

/// How many small requests are made at once.
pub(crate) const REQUESTS: usize = 32;

/// Passes on a thread's panic, which is a bug and no fault of the input.
pub(crate) fn joined<T>(outcome: thread::Result<T>) -> T {
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A result that a thread is working on.
pub(crate) struct Pending<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Pending<T> {
    pub fn start(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        Ok(Self(thread::Builder::new().spawn(work)?))
    }

    pub fn wait(self) -> Result<T> {
        joined(self.0.join())
    }
}

/// Maps `items` on up to `threads` threads. After a failure no further item is started, and the
/// error is that of the first item that failed.
pub(crate) fn try_map<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    map: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else {
                return done;
            };
            done.push((
                index,
                map(item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed)),
            ));
        }
    };
    let mut done = thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads.min(items.len()))
            .map(|_| scope.spawn(work))
            .collect();
        let mut done = work();
        helpers
            .into_iter()
            .for_each(|helper| done.extend(joined(helper.join())));
        done
    });
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Runs two jobs at once.
pub(crate) fn both<A: Send, B>(
    first: impl FnOnce() -> Result<A> + Send,
    second: impl FnOnce() -> Result<B>,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        Ok((joined(first.join())?, second?))
    })
}
