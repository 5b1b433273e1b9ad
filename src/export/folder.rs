//! The folder of an export. A format publishes its index last, so a reader finds all of it or nothing.

use bytes::Bytes;

use crate::error::{Error, ErrorKind, InFile, Result};
use crate::storage::runtime::wait;
use crate::storage::{Location, MOST_UPLOAD_BYTES, Upload, WriteMode};

/// Unless it is kept, dropping it deletes the files that it has published.
pub(super) struct NewFolder {
    location: Location,
    published: Vec<Location>,
}

/// A file that no reader sees yet. Dropping it leaves nothing behind.
pub(super) struct NewFile {
    location: Location,
    /// `None` once it has ended.
    upload: Option<Box<dyn Upload>>,
}

fn taken(location: &Location) -> Error {
    let cause = "an export needs a new or empty folder; choose another output, or delete this one";
    Error::new(ErrorKind::Conflict, cause).in_file(location)
}

impl NewFolder {
    pub fn claim(location: Location) -> Result<Self> {
        if location.is_read_only() {
            return Err(Error::usage("nothing can be written here").in_file(location));
        }
        if !wait(location.names())?.is_empty() {
            return Err(taken(&location));
        }
        Ok(Self {
            location,
            published: Vec::new(),
        })
    }

    /// `bytes` is about the size that the file will have.
    pub fn create(&self, name: &str, bytes: u64) -> Result<NewFile> {
        let location = self.location.join(name);
        if location.is_remote() && bytes > MOST_UPLOAD_BYTES {
            let most = MOST_UPLOAD_BYTES / 1_000_000_000;
            let cause = format!("a file on a store may have {most} GB; export to disk, or as mds");
            return Err(Error::usage(cause).in_file(location));
        }
        let upload = wait(location.upload(&self.location, WriteMode::IfAbsent))?;
        Ok(NewFile {
            location,
            upload: Some(upload),
        })
    }

    /// Makes files visible in this order, and only once all are complete.
    pub fn publish<const N: usize>(&mut self, mut files: [NewFile; N]) -> Result<()> {
        for file in &mut files {
            wait(file.upload().flush()).in_file(&file.location)?;
        }
        for mut file in files {
            let upload = file.upload.take().expect("a file ends once");
            if !wait(upload.commit()).in_file(&file.location)? {
                return Err(taken(&self.location));
            }
            self.published.push(file.location.clone());
        }
        Ok(())
    }

    pub fn keep(mut self) {
        self.published.clear();
    }
}

impl Drop for NewFolder {
    fn drop(&mut self) {
        for file in &self.published {
            // The failure that led here is the one to report.
            let _ = wait(file.delete());
        }
    }
}

impl NewFile {
    fn upload(&mut self) -> &mut dyn Upload {
        self.upload.as_deref_mut().expect("the file has not ended")
    }

    pub fn write(&mut self, bytes: impl Into<Bytes>) -> Result<()> {
        wait(self.upload().write(vec![bytes.into()])).in_file(&self.location)
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if let Some(upload) = self.upload.take() {
            wait(upload.abort());
        }
    }
}
