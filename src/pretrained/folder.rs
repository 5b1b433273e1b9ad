//! A place that holds a model's files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, InFile, Result};

pub(super) const MAX_FILE_BYTES: u64 = 128 << 20;

pub(super) trait Folder {
    /// `None` if there is no such file.
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// The same for a file that most models lack. It is also `None` where the folder cannot tell.
    fn read_rare(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.read(name)
    }

    /// The file's path or URL, for messages.
    fn describe(&self, name: &str) -> String;

    /// Its files, for messages. Empty where listing them would take a request.
    fn names(&self) -> Vec<String> {
        Vec::new()
    }

    fn read_text(&self, name: &str) -> Result<Option<String>> {
        as_text(self.read(name)).in_file(self.describe(name))
    }

    fn read_rare_text(&self, name: &str) -> Result<Option<String>> {
        as_text(self.read_rare(name)).in_file(self.describe(name))
    }
}

fn as_text(bytes: Result<Option<Vec<u8>>>) -> Result<Option<String>> {
    bytes?.map(decode).transpose()
}

pub(super) fn decode(bytes: Vec<u8>) -> Result<String> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(Error::tokenizer(
            "this is only a pointer of Git LFS; run `git lfs pull` to get the file",
        ));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        Error::tokenizer("this is not UTF-8 text; save the file as UTF-8").at_line(line as u64)
    })
}

pub(super) fn check_size(bytes: u64) -> Result<()> {
    if bytes > MAX_FILE_BYTES {
        return Err(Error::tokenizer(format!(
            "a tokenizer file may hold {} MiB at most; is this the right file?",
            MAX_FILE_BYTES >> 20
        )));
    }
    Ok(())
}

pub(super) fn read_file(file: File) -> Result<Vec<u8>> {
    let size = file.metadata()?.len();
    check_size(size)?;
    // A pipe has no size.
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64)?;
    Ok(bytes)
}

impl Folder for &Path {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.join(name);
        match File::open(&path) {
            // A broken link is a file that has gone missing, not one that the model lacks.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && !path.is_symlink() => {
                Ok(None)
            }
            file => read_file(file?).map(Some),
        }
    }

    fn describe(&self, name: &str) -> String {
        self.join(name).display().to_string()
    }

    fn names(&self) -> Vec<String> {
        let entries = self.read_dir().into_iter().flatten().flatten();
        entries
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect()
    }
}

#[cfg(feature = "storage")]
impl Folder for crate::storage::Location {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        crate::storage::runtime::block_on(async {
            let Some(file) = crate::storage::PinnedFile::find(self.join(name)).await? else {
                return Ok(None);
            };
            check_size(file.size())?;
            Ok(Some(file.read(0..file.size()).await?.into()))
        })
    }

    /// A bucket that may not be listed denies a file that it lacks.
    fn read_rare(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match Folder::read(self, name) {
            Err(error) if crate::storage::remote::is_denied(&error) => Ok(None),
            outcome => outcome,
        }
    }

    fn describe(&self, name: &str) -> String {
        self.join(name).to_string()
    }
}

/// The folder of a file whose URL is signed. The signature may cover that file alone.
#[cfg(feature = "storage")]
pub(super) struct SignedFolder {
    pub file: crate::storage::Location,
    pub was_denied: std::cell::Cell<bool>,
}

#[cfg(feature = "storage")]
impl Folder for SignedFolder {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self.file.parent().read(name) {
            Err(error) if crate::storage::remote::is_denied(&error) && name != self.file.name() => {
                self.was_denied.set(true);
                Ok(None)
            }
            outcome => outcome,
        }
    }

    fn read_rare(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.file.parent().read_rare(name)
    }

    fn describe(&self, name: &str) -> String {
        self.file.parent().describe(name)
    }
}
