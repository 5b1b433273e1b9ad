//! A model's folder in the cache that all of the hub's clients share.
//!
//! `refs/REVISION` holds a commit, `snapshots/COMMIT` has that commit's files, and `.no_exist/COMMIT` has an empty
//! file for each that it lacks. Other clients link a snapshot's files to blobs. We write them in place, as those
//! clients do on a file system without links.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use super::environment::cache_folder;
use super::is_commit;

/// What the cache knows of a file.
pub(crate) enum Cached {
    Present(File),
    Absent,
    Unknown,
}

pub(crate) struct ModelCache {
    /// Without one, the cache knows nothing and takes nothing.
    folder: Option<PathBuf>,
}

impl ModelCache {
    pub fn of(id: &str) -> Self {
        let name = format!("models--{}", id.replace('/', "--"));
        Self {
            folder: cache_folder().map(|cache| cache.join(name)),
        }
    }

    fn path(&self, names: &[&str]) -> io::Result<PathBuf> {
        let folder = self.folder.as_ref().ok_or(io::ErrorKind::NotFound)?;
        Ok(folder.join(PathBuf::from_iter(names)))
    }

    /// The commit that a branch or a tag stood for when it was last loaded.
    pub fn commit(&self, revision: &str) -> Option<String> {
        let noted = self
            .path(&["refs", revision])
            .and_then(std::fs::read_to_string)
            .ok()?;
        Some(noted.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    pub fn find(&self, commit: &str, name: &str) -> Cached {
        let is_absent = || {
            self.path(&[".no_exist", commit, name])
                .is_ok_and(|marker| marker.is_file())
        };
        match self.path(&["snapshots", commit, name]).and_then(File::open) {
            Ok(file) => Cached::Present(file),
            Err(_) if is_absent() => Cached::Absent,
            Err(_) => Cached::Unknown,
        }
    }

    pub fn store(&self, commit: &str, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.write(&["snapshots", commit], name, bytes)
    }

    pub fn note_absence(&self, commit: &str, name: &str) -> io::Result<()> {
        self.write(&[".no_exist", commit], name, b"")
    }

    /// Does nothing unless the commit has a snapshot, since other clients take such a ref for damage.
    pub fn note_commit(&self, revision: &str, commit: &str) -> io::Result<()> {
        let has_snapshot = self.path(&["snapshots", commit])?.is_dir();
        if !has_snapshot || self.commit(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        self.write(&["refs"], revision, commit.as_bytes())
    }

    /// The file appears whole, so processes that load one model at once need no lock.
    fn write(&self, folder: &[&str], name: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.path(folder)?.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
        // Unlike a usual temporary file, it gets the permissions that let a team share a cache.
        let mut draft =
            tempfile::Builder::new().make_in(self.path(&[])?, |path| File::create_new(path))?;
        draft.write_all(bytes)?;
        draft.as_file().sync_data()?;
        draft.persist(path)?;
        Ok(())
    }
}
