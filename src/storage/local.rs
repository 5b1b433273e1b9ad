//! Local disk. A file is staged, synced, and then linked or renamed to its name.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use tempfile::NamedTempFile;

use super::{Backend, Commit, Stat, Upload};
use crate::error::{Error, InFile, Result};

/// The disk is set to work after this many bytes, so that the last sync has little left to do.
const WRITE_BEHIND_BYTES: usize = 4 << 20;

pub(crate) struct Local;

/// Makes a path absolute and resolves the links among its folders. A file keeps its own name,
/// since a link's target, as in the hub's cache, may have none that says its format.
pub(super) fn resolve(path: &Path) -> Result<String> {
    fn resolved(path: &Path) -> io::Result<PathBuf> {
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if !path.is_dir() => Ok(resolved(parent)?.join(name)),
            _ => path.canonicalize(),
        }
    }
    resolved(&std::path::absolute(path)?)?
        .into_os_string()
        .into_string()
        .map_err(|_| not_utf8())
}

fn not_utf8() -> Error {
    Error::data("the path is not valid UTF-8; rename the file")
}

fn stat_of(metadata: &Metadata) -> Stat {
    let modified = metadata
        .modified()
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Stat {
        size: metadata.len(),
        version: modified.unwrap_or_default().as_nanos().to_string(),
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

fn walk(
    folder: &Path,
    prefix: &str,
    skip: fn(&str) -> bool,
    ancestors: &mut Vec<PathBuf>,
    files: &mut Vec<(String, Stat)>,
) -> Result<()> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries.in_file(folder.display())?,
    };
    let real = folder.canonicalize()?;
    if ancestors.contains(&real) {
        return Err(
            Error::data("this link leads back to a folder above it; remove it")
                .in_file(folder.display()),
        );
    }
    ancestors.push(real);
    for entry in entries {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        if skip(&name.to_string_lossy()) {
            continue;
        }
        let name = name.to_str().ok_or_else(not_utf8).in_file(path.display())?;
        match fs::metadata(&path) {
            Ok(metadata) if metadata.is_dir() => {
                walk(&path, &format!("{prefix}{name}/"), skip, ancestors, files)?
            }
            Ok(metadata) => files.push((format!("{prefix}{name}"), stat_of(&metadata))),
            // Another process has just moved it. A broken link, though, is data gone missing.
            Err(error) if is_absent(&error) && !path.is_symlink() => {}
            Err(error) => return Err(error).in_file(path.display()),
        }
    }
    ancestors.pop();
    Ok(())
}

impl Backend for Local {
    fn list(&self, folder: &str, skip: fn(&str) -> bool) -> Result<Vec<(String, Stat)>> {
        let mut files = Vec::new();
        walk(Path::new(folder), "", skip, &mut Vec::new(), &mut files)?;
        Ok(files)
    }

    fn stat(&self, path: &str) -> Result<Option<Stat>> {
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_file() => Ok(Some(stat_of(&metadata))),
            Ok(metadata) if metadata.is_dir() => Ok(None),
            Ok(_) => Err(Error::data(
                "this is a pipe or a device, which cannot be read twice; save it to a file first",
            )),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<(Bytes, Stat)> {
        let mut file = File::open(path)?;
        let size = file.metadata()?.len();
        let range = range.unwrap_or(0..size);
        let length = range.end.min(size).saturating_sub(range.start);
        let mut bytes = Vec::with_capacity(length as usize);
        file.seek(SeekFrom::Start(range.start))?;
        (&file).take(length).read_to_end(&mut bytes)?;
        Ok((bytes.into(), stat_of(&file.metadata()?)))
    }

    fn upload(&self, path: &str, staging: &str, commit: Commit) -> Result<Box<dyn Upload>> {
        fs::create_dir_all(staging)?;
        let create = |path: &Path| File::create_new(path);
        let staged = tempfile::Builder::new()
            .prefix("")
            .suffix(".tmp")
            .rand_bytes(12)
            .make_in(staging, create)?;
        // The lock tells a live run's file from a dead one's. Not every file system has locks.
        let _ = staged.as_file().try_lock();
        Ok(Box::new(Staged {
            staged,
            target: path.into(),
            commit,
            unsynced: 0,
            syncing: None,
        }))
    }

    fn delete(&self, path: &str) -> Result<()> {
        fs::remove_file(path).or_else(|error| {
            if is_absent(&error) {
                Ok(())
            } else {
                Err(error.into())
            }
        })
    }

    fn is_remote(&self) -> bool {
        false
    }
}

/// Whether a staged file was left by a process that has ended.
pub(crate) fn is_abandoned(path: &str) -> bool {
    // An empty file may be one whose writer is about to lock it.
    File::open(path).is_ok_and(|file| {
        file.metadata().is_ok_and(|metadata| metadata.len() > 0) && file.try_lock().is_ok()
    })
}

struct Staged {
    staged: NamedTempFile,
    target: PathBuf,
    commit: Commit,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl Staged {
    /// A failed sync is reported once, so its outcome must not be dropped.
    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |thread| {
            thread
                .join()
                .unwrap_or_else(|_| Err(io::Error::other("syncing failed")))
        })
    }
}

impl Upload for Staged {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.staged.as_file().write_all(bytes)?;
        self.unsynced += bytes.len();
        if self.unsynced >= WRITE_BEHIND_BYTES
            && self.syncing.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.await_sync()?;
            let file = self.staged.as_file().try_clone()?;
            (self.unsynced, self.syncing) = (
                0,
                Some(std::thread::Builder::new().spawn(move || file.sync_data())?),
            );
        }
        Ok(())
    }

    fn commit(mut self: Box<Self>) -> Result<bool> {
        self.await_sync()?;
        let Self {
            staged,
            target,
            commit,
            ..
        } = *self;
        let folder = target.parent().unwrap_or(&target);
        fs::create_dir_all(folder)?;
        let placed = match commit {
            Commit::Disposable => staged.persist(&target),
            Commit::Replace => staged
                .as_file()
                .sync_data()
                .map(|()| staged.persist(&target))?,
            Commit::IfAbsent => staged
                .as_file()
                .sync_data()
                .map(|()| staged.persist_noclobber(&target))?,
        };
        match placed {
            // A run that finished first may also have swept the staged file away.
            Err(_) if commit != Commit::Replace && target.is_file() => return Ok(false),
            Err(failure) => return Err(failure.error.into()),
            Ok(_) if commit != Commit::Disposable && cfg!(unix) => {
                File::open(folder)?.sync_all()?
            }
            Ok(_) => {}
        }
        Ok(true)
    }
}
