//! The CPU time that the process has spent in each stage of its jobs. `benches/stages.rs` reports it.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use cpu_time::ThreadTime;

/// A step on a row's way from an input file to a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Reading local files, and digesting what was read.
    Fetch,
    /// Finding where records and pages begin, and inflating compressed text.
    Split,
    /// Parsing records, and decompressing pages.
    Decode,
    /// Turning text into ids.
    Tokenize,
    /// Deciding where row groups and shards end.
    Cut,
    /// Encoding row groups as Parquet pages.
    Pages,
    /// The checksum of a whole shard, and its footer.
    Assemble,
    /// Writing local files.
    Write,
    /// Syncing local files, which goes on beside writing.
    Sync,
}

static NANOSECONDS: [AtomicU64; Stage::ALL.len()] = [const { AtomicU64::new(0) }; _];

thread_local! {
    /// How much of this thread's time has been counted for some stage.
    static COUNTED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

impl Stage {
    /// In a row's order.
    pub const ALL: [Self; 9] = [
        Self::Fetch,
        Self::Split,
        Self::Decode,
        Self::Tokenize,
        Self::Cut,
        Self::Pages,
        Self::Assemble,
        Self::Write,
        Self::Sync,
    ];

    /// Whether one file, or one shard, can keep only one core busy in this stage.
    pub fn is_serial(self) -> bool {
        matches!(
            self,
            Self::Split | Self::Cut | Self::Assemble | Self::Write | Self::Sync
        )
    }

    /// The time so far, over all threads.
    pub fn spent(self) -> Duration {
        Duration::from_nanos(NANOSECONDS[self as usize].load(Relaxed))
    }

    /// Time that `work` spends in an inner call counts for that call's stage alone.
    pub(crate) fn time<T>(self, work: impl FnOnce() -> T) -> T {
        let counted_before = COUNTED.get();
        let started = ThreadTime::try_now();
        let outcome = work();
        if let Ok(spent) = started.and_then(|started| started.try_elapsed()) {
            let own = spent.saturating_sub(COUNTED.get() - counted_before);
            COUNTED.set(COUNTED.get() + own);
            NANOSECONDS[self as usize].fetch_add(own.as_nanos() as u64, Relaxed);
        }
        outcome
    }
}
