//! Standard input and named pipes, which can be read only once.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use tempfile::NamedTempFile;

use super::bytes::{ByteStream, blocks_of};
use crate::error::{Error, Result};

const STANDARD_INPUT: &str = "-";

/// Whether an input is `-`, a pipe or a device.
pub(crate) fn is_pipe(input: &str) -> bool {
    let is_special = |found: std::fs::Metadata| !found.is_file() && !found.is_dir();
    input == STANDARD_INPUT || std::fs::metadata(input).is_ok_and(is_special)
}

/// Clones share one pipe.
#[derive(Clone)]
pub(crate) struct Pipe {
    path: String,
    state: Arc<Mutex<PipeState>>,
}

#[derive(Default)]
struct PipeState {
    /// What planning has looked at.
    seen: Vec<Result<Bytes>>,
    /// `None` until the first read, since opening a pipe waits for its writer.
    unseen: Option<ByteStream>,
}

impl Pipe {
    pub fn new(path: &str) -> Self {
        Self {
            path: path.into(),
            state: Arc::default(),
        }
    }

    pub fn name(&self) -> &str {
        if self.path == STANDARD_INPUT {
            "standard input"
        } else {
            &self.path
        }
    }

    fn state(&self) -> MutexGuard<'_, PipeState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self) -> ByteStream {
        if self.path == STANDARD_INPUT {
            return blocks_of(std::io::stdin(), Error::from);
        }
        match File::open(&self.path) {
            Ok(file) => blocks_of(file, Error::from),
            Err(error) => Box::new(std::iter::once(Err(error.into()))),
        }
    }

    /// The bytes from the start. Those that are taken are kept for the next reader.
    pub(super) fn peek(&self) -> ByteStream {
        let pipe = self.clone();
        Box::new((0..).map_while(move |index| {
            let mut state = pipe.state();
            if index == state.seen.len() {
                let block = state.unseen.get_or_insert_with(|| pipe.open()).next()?;
                state.seen.push(block);
            }
            state.seen.get(index).cloned()
        }))
    }

    /// Another pipe of the same bytes, which then wait in a temporary file. It blocks.
    pub(super) fn copy(&self) -> Result<Self> {
        let file = NamedTempFile::new()?;
        let (own, other) = (file.reopen()?, file.reopen()?);
        // The name goes at once, so that no crash leaves the file behind.
        let mut file = file.into_file();
        for block in self.drain() {
            file.write_all(&block?)?;
        }
        let copy = Self::new(&self.path);
        self.state().unseen = Some(blocks_of(own, Error::from));
        copy.state().unseen = Some(blocks_of(other, Error::from));
        Ok(copy)
    }

    /// The bytes from the start, for the last time.
    pub(super) fn drain(&self) -> ByteStream {
        let PipeState { seen, unseen } = std::mem::take(&mut *self.state());
        Box::new(
            seen.into_iter()
                .chain(unseen.unwrap_or_else(|| self.open())),
        )
    }
}
