//! The one error type of the crate.

use std::fmt;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option, or a combination of options, that cannot work.
    Usage,
    /// A tokenizer that is damaged, or that asks for something unsupported.
    Tokenizer,
    /// Text, ids or files that cannot be read as what they should be.
    Data,
    /// An output folder, or a saved state, that belongs to another job.
    Conflict,
    /// A file or object that does not exist.
    NotFound,
    /// A fault of the disk or the network. Trying again may help.
    Io,
    /// The caller asked for the work to stop.
    Interrupted,
}

/// A failure, with the file and the row that caused it where there are any.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    cause: String,
    file: Option<String>,
    row: Option<u64>,
    line: Option<u64>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            cause: cause.to_string(),
            file: None,
            row: None,
            line: None,
        }))
    }

    pub(crate) fn usage(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    pub(crate) fn tokenizer(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Tokenizer, cause)
    }

    pub(crate) fn data(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, cause)
    }

    /// Names the file, unless one is named already.
    pub(crate) fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.0.file.get_or_insert_with(|| file.to_string());
        self
    }

    pub(crate) fn at_row(mut self, index: u64) -> Self {
        self.0.row = Some(index);
        self
    }

    pub(crate) fn at_line(mut self, line: u64) -> Self {
        self.0.line = Some(line);
        self
    }

    /// Adds a way out that the code which failed could not know of.
    pub(crate) fn advising(mut self, advice: &str) -> Self {
        self.0.cause = format!("{} ({advice})", self.0.cause);
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause and the way out, without the file and the row.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The path or URL of the file at fault.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The index of the row at fault, from 0. The message counts rows from 1, as people do.
    pub fn row_index(&self) -> Option<u64> {
        self.0.row
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details {
            cause,
            file,
            row,
            line,
            ..
        } = &*self.0;
        if let Some(file) = file {
            write!(f, "{file}: ")?;
        }
        match (row.map(|index| index + 1), *line) {
            (Some(row), Some(line)) if row != line => write!(f, "row {row} (line {line}): ")?,
            (Some(row), _) => write!(f, "row {row}: ")?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        f.write_str(cause)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        // Readers and writers carry our own errors through `std::io`.
        match error.downcast::<Self>() {
            Ok(ours) => ours,
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {
                Self::new(ErrorKind::NotFound, error)
            }
            Err(error) => Self::new(ErrorKind::Io, error),
        }
    }
}

/// Adds the file's name to the error of a result.
pub(crate) trait InFile<T> {
    fn in_file(self, file: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> InFile<T> for Result<T, E> {
    fn in_file(self, file: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().in_file(file))
    }
}

/// Runs library code that is known to panic on damaged bytes, and makes the panic an error.
#[cfg(any(feature = "shards", feature = "other-families"))]
pub(crate) fn contain_panic<T>(kind: ErrorKind, work: impl FnOnce() -> Result<T>) -> Result<T> {
    use std::{cell::Cell, panic, sync::Once};
    thread_local!(static CONTAINING: Cell<bool> = const { Cell::new(false) });
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let others = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CONTAINING.get() {
                others(info);
            }
        }));
    });
    let outer = CONTAINING.replace(true);
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(work));
    CONTAINING.set(outer);
    outcome.unwrap_or_else(|payload| {
        let message = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        Err(Error::new(
            kind,
            format!(
                "the content is damaged ({})",
                message.unwrap_or("no details")
            ),
        ))
    })
}
