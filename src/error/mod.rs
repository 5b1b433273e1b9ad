//! The one error type of the crate.

mod contain;
mod spelling;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

#[cfg(feature = "runner")]
pub(crate) use self::contain::called_back;
pub use self::contain::contain_panic;
pub(crate) use self::contain::hide_contained_panics;
pub use self::spelling::Spelling;
pub(crate) use self::spelling::spell_warning;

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
    /// The cause, with the names of options marked for [`Spelling`].
    marked_cause: String,
    cause: String,
    file: Option<String>,
    row: Option<u64>,
    line: Option<u64>,
    is_unskippable: bool,
    source: Option<Arc<Underlying>>,
}

/// An error is only ever read, so a panic cannot leave it half changed.
type Underlying = AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        let marked_cause = cause.to_string();
        Self(Box::new(Details {
            kind,
            cause: Spelling::Plain.apply(&marked_cause),
            marked_cause,
            file: None,
            row: None,
            line: None,
            is_unskippable: false,
            source: None,
        }))
    }

    /// An error that says what another crate's error does.
    pub(crate) fn from_source(
        kind: ErrorKind,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, &source).caused_by(source)
    }

    pub(crate) fn caused_by(
        mut self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(Box::new(source))));
        self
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

    /// Counts the row and the line from the start of the file, not from `rows` rows into it.
    pub(crate) fn after_rows(mut self, rows: u64) -> Self {
        self.0.row = self.0.row.map(|row| row + rows);
        self.0.line = self.0.line.map(|line| line + rows);
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Adds a way out that the code which failed could not know of.
    pub(crate) fn advising(mut self, advice: &str) -> Self {
        self.0.marked_cause = format!("{} ({advice})", self.0.marked_cause);
        self.spelled(Spelling::Plain)
    }

    /// Says what the failure means, before saying what it was.
    pub(crate) fn prefixed(mut self, meaning: &str) -> Self {
        self.0.marked_cause = format!("{meaning}: {}", self.0.marked_cause);
        self.spelled(Spelling::Plain)
    }

    /// Marks an error that shows at one row, though the settings, the column or the file are at fault.
    pub(crate) fn unskippable(mut self) -> Self {
        self.0.is_unskippable = true;
        self
    }

    /// Whether leaving out the row would be the end of it.
    pub(crate) fn is_bad_row(&self) -> bool {
        self.0.kind == ErrorKind::Data && !self.0.is_unskippable
    }

    /// Names options as one kind of caller writes them.
    pub(crate) fn spelled(mut self, spelling: Spelling) -> Self {
        self.0.cause = spelling.apply(&self.0.marked_cause);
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

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0.source.as_ref()?.0)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        // Readers and writers carry our own errors through `std::io`.
        error.downcast().unwrap_or_else(|error| match error.kind() {
            NotFound | NotADirectory => Self::from_source(ErrorKind::NotFound, error),
            _ => Self::from_source(ErrorKind::Io, error),
        })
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
