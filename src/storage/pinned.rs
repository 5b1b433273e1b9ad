//! One version of a file, and a record of what has been read from it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::backend::Stat;
use super::location::Location;
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::stages::Stage;

/// A stretch of one of a job's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Extent {
    pub input: usize,
    pub start: u64,
    pub end: u64,
}

/// How many lines the stretches of one of a job's inputs hold up to a byte. The numbers of rows rest on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LineCount {
    pub input: usize,
    pub end: u64,
    pub lines: u64,
}

/// What has been learned from a job's inputs. Clones share one record.
#[derive(Clone, Default)]
pub(crate) struct ReadLog {
    digests: Arc<Mutex<BTreeMap<Extent, u64>>>,
    line_counts: Arc<Mutex<BTreeSet<LineCount>>>,
}

impl ReadLog {
    pub fn digest(bytes: &[u8]) -> u64 {
        Stage::Fetch.time(|| xxh3_64(bytes))
    }

    /// The digest of each stretch that has been read.
    pub fn entries(&self) -> MutexGuard<'_, BTreeMap<Extent, u64>> {
        self.digests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn line_counts(&self) -> MutexGuard<'_, BTreeSet<LineCount>> {
        self.line_counts
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone)]
struct Logging {
    log: ReadLog,
    input: usize,
}

/// Reads from the version of a file that `stat` describes, and from no other.
#[derive(Clone)]
pub(crate) struct PinnedFile {
    pub location: Location,
    pub stat: Stat,
    logging: Option<Logging>,
}

impl PinnedFile {
    pub fn new(location: Location, stat: Stat) -> Self {
        Self {
            location,
            stat,
            logging: None,
        }
    }

    /// The file as it is now. `None` if there is no such file.
    pub async fn find(location: Location) -> Result<Option<Self>> {
        let stat = location.stat().await?;
        Ok(stat.map(|stat| Self::new(location, stat)))
    }

    /// The same file, with each read entered in `log` as one of the job's input number `input`.
    pub fn logged(&self, log: ReadLog, input: usize) -> Self {
        Self {
            logging: Some(Logging { log, input }),
            ..self.clone()
        }
    }

    pub fn size(&self) -> u64 {
        self.stat.size
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let Range { start, end } = range;
        if end > self.size() {
            let cause = format!(
                "the file is cut short: it ends at byte {}, not {end}",
                self.size()
            );
            return Err(Error::data(cause).in_file(&self.location));
        }
        if start >= end {
            return Ok(Bytes::new());
        }
        // A plain request serves a web server that knows no ranges.
        let is_whole = start == 0 && end == self.size();
        let fetched = self.location.fetch((!is_whole).then_some(range)).await?;
        if fetched.stat.version != self.stat.version
            || fetched.stat.size != self.size()
            || fetched.bytes.len() as u64 != end - start
        {
            let cause = "the file changed while it was being read";
            return Err(Error::new(ErrorKind::Conflict, cause).in_file(&self.location));
        }
        if let Some(&Logging { ref log, input }) = self.logging.as_ref() {
            let digest = ReadLog::digest(&fetched.bytes);
            log.entries().insert(Extent { input, start, end }, digest);
        }
        Ok(fetched.bytes)
    }
}
