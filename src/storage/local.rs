//! Local disk. A file is staged, synced, and then linked or renamed to its name. That is our own code
//! because `object_store` never syncs.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use async_trait::async_trait;
use bytes::Bytes;
use tempfile::TempPath;
use walkdir::WalkDir;

use super::backend::{Backend, Fetched, Listing, Stat, Upload, WriteMode};
use super::listing::{Depth, Entries, Entry, Page, Query, files_among};
use crate::error::{Error, Result};
use crate::pipeline::stages::Stage;
use crate::storage::runtime::{Task, run_blocking, spawn_blocking};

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
    let path = resolved(&std::path::absolute(path)?)?;
    path.into_os_string().into_string().map_err(|_| not_utf8())
}

fn no_file() -> Error {
    Error::data(
        "this is a pipe or a device, which can be read only as an input that is named by itself",
    )
}

fn not_utf8() -> Error {
    Error::data("the path is not valid UTF-8; rename the file")
}

#[cfg(unix)]
fn inode_changed(metadata: &Metadata) -> Option<i128> {
    use std::os::unix::fs::MetadataExt;
    Some(i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec()))
}

#[cfg(not(unix))]
fn inode_changed(_: &Metadata) -> Option<i128> {
    None
}

fn stat_of(metadata: &Metadata) -> Stat {
    let modified = metadata.modified().unwrap_or(UNIX_EPOCH);
    let since_epoch = modified.duration_since(UNIX_EPOCH).unwrap_or_default();
    Stat {
        size: metadata.len(),
        version: since_epoch.as_nanos().to_string(),
        inode_changed: inode_changed(metadata),
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

/// What a walk's failure means, if anything.
fn failed_entry(failure: walkdir::Error, path: &Path) -> Option<Entry> {
    let Some(error) = failure.into_io_error() else {
        let cause = "this link leads back to a folder above it; remove it";
        return Some(Entry::BadFolder(Error::data(cause)));
    };
    // Another process has just moved it. A broken link, though, is data gone missing.
    if is_absent(&error) && !path.is_symlink() {
        return None;
    }
    // Only its name tells what a broken link led to.
    Some(if path.is_dir() || path.extension().is_none() {
        Entry::BadFolder(error.into())
    } else {
        Entry::BadFile(error.into())
    })
}

fn entry_of(metadata: &Metadata, relative: &Path) -> Entry {
    if metadata.is_dir() {
        match relative.to_str() {
            Some(_) => Entry::Folder,
            None => Entry::BadFolder(not_utf8()),
        }
    } else if !metadata.is_file() {
        Entry::BadFile(no_file())
    } else if relative.to_str().is_none() {
        Entry::BadFile(not_utf8())
    } else {
        Entry::File(stat_of(metadata))
    }
}

fn walk(base: &str, query: &Query) -> Result<Entries> {
    let folder = PathBuf::from(query.folder_below(base));
    let deepest = match query.depth {
        Depth::Level => 1,
        Depth::All => usize::MAX,
    };
    let is_wanted = |depth: usize, path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !(query.skip)(&name) && (depth > 1 || name.starts_with(query.start()))
    };
    let walk = WalkDir::new(&folder).min_depth(1).max_depth(deepest);
    let walk = walk.follow_links(true).into_iter();

    let mut entries = Entries::new();
    for step in walk.filter_entry(|entry| is_wanted(entry.depth(), entry.path())) {
        let (path, outcome) = match step {
            Ok(entry) => (entry.path().to_owned(), entry.metadata()),
            Err(failure) => (failure.path().unwrap_or(&folder).to_owned(), Err(failure)),
        };
        let relative = path.strip_prefix(&folder).unwrap_or(&path);
        let depth = relative.components().count();
        let entry = match outcome {
            Ok(metadata) => Some(entry_of(&metadata, relative)),
            Err(failure) if depth == 0 || is_wanted(depth, &path) => failed_entry(failure, &path),
            Err(_) => None,
        };
        let name = relative.to_string_lossy();
        let name = name.replace(std::path::MAIN_SEPARATOR, "/");
        match entry {
            Some(Entry::BadFile(error) | Entry::BadFolder(error)) if depth == 0 => {
                return Err(error.in_file(folder.display()));
            }
            Some(entry) => {
                let entry = entry.in_file(path.display());
                entries.insert(entry.key(query.folder(), &name), entry);
            }
            None => {}
        }
    }
    Ok(entries)
}

fn list(folder: &str, skip: fn(&str) -> bool) -> Result<Listing> {
    if Path::new(folder).is_file() {
        return Err(io::Error::from(io::ErrorKind::NotADirectory).into());
    }
    files_among(walk(folder, &Query::everything(skip))?, skip)
}

fn stat(path: &Path) -> Result<Option<Stat>> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => Ok(Some(stat_of(&metadata))),
        Ok(metadata) if metadata.is_dir() => Ok(None),
        Ok(_) => Err(no_file()),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn read(path: &Path, range: Option<Range<u64>>) -> Result<Fetched> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    let range = range.unwrap_or(0..size);
    let length = range.end.min(size).saturating_sub(range.start);
    let mut bytes = Vec::with_capacity(length as usize);
    file.seek(SeekFrom::Start(range.start))?;
    (&file).take(length).read_to_end(&mut bytes)?;
    Ok(Fetched {
        bytes: bytes.into(),
        stat: stat_of(&file.metadata()?),
    })
}

#[async_trait]
impl Backend for Local {
    async fn list(&self, folder: &str, skip: for<'a> fn(&'a str) -> bool) -> Result<Listing> {
        let folder = folder.to_owned();
        spawn_blocking(move || list(&folder, skip)).await
    }

    async fn page(&self, folder: &str, query: &Query, _: Option<String>) -> Result<Page> {
        let folder = folder.to_owned();
        let query = query.clone();
        spawn_blocking(move || walk(&folder, &query).map(Page::last)).await
    }

    fn lists_by_prefix(&self) -> bool {
        true
    }

    async fn stat(&self, path: &str) -> Result<Option<Stat>> {
        let path = PathBuf::from(path);
        run_blocking(move || stat(&path)).await
    }

    async fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<Fetched> {
        let path = PathBuf::from(path);
        run_blocking(move || Stage::Fetch.time(|| read(&path, range))).await
    }

    async fn upload(&self, path: &str, staging: &str, mode: WriteMode) -> Result<Box<dyn Upload>> {
        let target = PathBuf::from(path);
        let staging = PathBuf::from(staging);
        let staged = spawn_blocking(move || Staged::create(target, &staging, mode)).await?;
        Ok(Box::new(staged))
    }

    async fn transfer(&self, from: &str, to: &str) -> Result<()> {
        let from = PathBuf::from(from);
        let to = PathBuf::from(to);
        let rename = move || fs::rename(from, &to).and_then(|()| sync_folder_of(&to));
        Ok(spawn_blocking(rename).await?)
    }

    async fn delete(&self, path: &str) -> Result<()> {
        let path = PathBuf::from(path);
        match spawn_blocking(|| fs::remove_file(path)).await {
            Err(error) if !is_absent(&error) => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn is_remote(&self) -> bool {
        false
    }
}

/// Makes a file's new name survive a loss of power.
fn sync_folder_of(file: &Path) -> io::Result<()> {
    match file.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}

/// Deletes a staged file if the process that wrote it has ended.
pub(crate) fn delete_if_abandoned(path: &str) -> io::Result<()> {
    // The lock is held while the file is deleted, which `create_locked` relies on.
    let deleted = File::open(path).and_then(|file| match file.try_lock() {
        Ok(()) => fs::remove_file(path),
        Err(_) => Ok(()),
    });
    match deleted {
        Err(error) if is_absent(&error) => Ok(()),
        outcome => outcome,
    }
}

/// A new file whose lock tells it from a dead process's. Not every file system has locks.
fn create_locked(staging: &Path) -> io::Result<(File, TempPath)> {
    loop {
        let (file, path) = tempfile::Builder::new()
            .prefix("")
            .suffix(".tmp")
            .rand_bytes(12)
            .make_in(staging, |path| File::create_new(path))?
            .into_parts();
        // Until it was locked, another job could take it for abandoned.
        let is_being_deleted = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        if !is_being_deleted && path.try_exists()? {
            return Ok((file, path));
        }
    }
}

struct Staged {
    /// Dropping it deletes the file.
    path: TempPath,
    file: Arc<File>,
    target: PathBuf,
    mode: WriteMode,
    unsynced_bytes: usize,
    syncing: Option<Task<io::Result<()>>>,
}

impl Staged {
    fn create(target: PathBuf, staging: &Path, mode: WriteMode) -> io::Result<Self> {
        fs::create_dir_all(staging)?;
        let (file, path) = create_locked(staging)?;
        Ok(Self {
            path,
            file: Arc::new(file),
            target,
            mode,
            unsynced_bytes: 0,
            syncing: None,
        })
    }

    /// A failed sync is reported once, so its outcome must not be dropped.
    async fn finish_sync(&mut self) -> io::Result<()> {
        match self.syncing.take() {
            Some(sync) => sync.await,
            None => Ok(()),
        }
    }

    async fn start_sync(&mut self) -> io::Result<()> {
        self.finish_sync().await?;
        let file = Arc::clone(&self.file);
        self.syncing = Some(spawn_blocking(move || {
            Stage::Sync.time(|| file.sync_data())
        }));
        self.unsynced_bytes = 0;
        Ok(())
    }

    fn place(self) -> Result<bool> {
        let folder = self.target.parent().unwrap_or(&self.target);
        fs::create_dir_all(folder)?;
        let placed = match self.mode {
            WriteMode::IfAbsent => self.path.persist_noclobber(&self.target),
            WriteMode::Replace | WriteMode::Disposable => self.path.persist(&self.target),
        };
        match placed.map_err(|failure| failure.error) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
            placed => placed?,
        }
        if self.mode != WriteMode::Disposable {
            sync_folder_of(&self.target)?;
        }
        Ok(true)
    }
}

#[async_trait]
impl Upload for Staged {
    async fn write(&mut self, pieces: Vec<Bytes>) -> Result<()> {
        self.unsynced_bytes += pieces.iter().map(Bytes::len).sum::<usize>();
        let file = Arc::clone(&self.file);
        let write = move || {
            pieces
                .iter()
                .try_for_each(|piece| (&*file).write_all(piece))
        };
        spawn_blocking(|| Stage::Write.time(write)).await?;

        let is_disk_idle = self.syncing.as_ref().is_none_or(Task::is_finished);
        if self.unsynced_bytes >= WRITE_BEHIND_BYTES && is_disk_idle {
            self.start_sync().await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if self.unsynced_bytes > 0 && self.mode != WriteMode::Disposable {
            self.start_sync().await?;
        }
        Ok(self.finish_sync().await?)
    }

    async fn commit(mut self: Box<Self>) -> Result<bool> {
        self.flush().await?;
        spawn_blocking(|| Stage::Sync.time(|| self.place())).await
    }

    async fn abort(self: Box<Self>) {}
}
