//! Asking a backend for a part of what lies below a folder.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound::{Included, Unbounded};

use super::backend::{Backend, Listing, Stat};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Depth {
    /// The files and the folders directly in one folder.
    Level,
    /// The files at any depth.
    All,
}

#[derive(Clone, Debug)]
pub(crate) struct Query {
    /// How the relative paths start. It may end in the middle of a name.
    pub prefix: String,
    pub depth: Depth,
    /// Matches the names of the files and folders that are of no interest.
    pub skip: fn(&str) -> bool,
}

impl Query {
    pub fn everything(skip: fn(&str) -> bool) -> Self {
        Self {
            prefix: String::new(),
            depth: Depth::All,
            skip,
        }
    }

    /// The whole names in the prefix, each with its slash.
    pub fn folder(&self) -> &str {
        split_path(&self.prefix).0
    }

    /// What follows them.
    pub fn start(&self) -> &str {
        split_path(&self.prefix).1
    }

    /// The path of the query's folder, given that of the folder to which it is relative.
    pub fn folder_below(&self, base: &str) -> String {
        let relative = self.folder().trim_end_matches('/');
        let is_joined = base.is_empty() || base.ends_with('/') || relative.is_empty();
        format!("{base}{}{relative}", if is_joined { "" } else { "/" })
    }
}

/// Something that a listing has met. What cannot be read is an error only to a caller who wants it.
#[derive(Clone, Debug)]
pub(crate) enum Entry {
    File(Stat),
    Folder,
    BadFile(Error),
    BadFolder(Error),
}

impl Entry {
    /// Its key among [`Entries`], if it has this name in `folder`.
    pub fn key(&self, folder: &str, name: &str) -> String {
        match self {
            Self::File(_) | Self::BadFile(_) => format!("{folder}{name}"),
            Self::Folder | Self::BadFolder(_) => format!("{folder}{name}/"),
        }
    }

    pub fn is_empty_file(&self) -> bool {
        matches!(self, Self::File(stat) if stat.size == 0)
    }

    /// Names the file in the entry's error.
    pub fn in_file(self, file: impl fmt::Display) -> Self {
        match self {
            Self::BadFile(error) => Self::BadFile(error.in_file(file)),
            Self::BadFolder(error) => Self::BadFolder(error.in_file(file)),
            good => good,
        }
    }
}

/// By relative path. That of a folder ends in a slash.
pub(crate) type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Debug)]
pub(crate) struct Page {
    pub entries: Entries,
    /// The token that asks for the next page.
    pub next: Option<String>,
}

impl Page {
    pub fn last(entries: Entries) -> Self {
        Self {
            entries,
            next: None,
        }
    }
}

/// A path's folder, which keeps its slash, and its name.
pub(super) fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// Whether the entries show that `name` is a folder.
pub(super) fn has_below(entries: &Entries, name: &str) -> bool {
    let inside = format!("{name}/");
    let mut later = entries.range::<str, _>((Included(inside.as_str()), Unbounded));
    later
        .next()
        .is_some_and(|(other, _)| other.starts_with(&inside))
}

/// The files, unless `is_needed` holds for the key of an entry that cannot be read.
pub(super) fn needed_files(entries: Entries, is_needed: impl Fn(&str) -> bool) -> Result<Listing> {
    // Some tools mark a folder with an empty object of the same name.
    let is_marker = |(name, entry)| Entry::is_empty_file(entry) && has_below(&entries, name);
    let named = entries.iter().map(|(name, entry)| (name.as_str(), entry));
    let markers = Vec::from_iter(named.map(is_marker));

    let mut listing = Listing::new();
    for ((name, entry), is_marker) in entries.into_iter().zip(markers) {
        match entry {
            Entry::File(stat) if !is_marker => {
                listing.insert(name, stat);
            }
            Entry::BadFile(error) | Entry::BadFolder(error) if is_needed(&name) => {
                return Err(error);
            }
            _ => {}
        }
    }
    Ok(listing)
}

/// The files without a part of their path that `skip` matches, all of which must be readable.
pub(super) fn files_among(entries: Entries, skip: fn(&str) -> bool) -> Result<Listing> {
    let is_kept = |path: &str| !path.split('/').any(skip);
    let mut listing = needed_files(entries, is_kept)?;
    listing.retain(|path, _| is_kept(path));
    Ok(listing)
}

/// [`Backend::list`], for a backend that has pages of its own.
pub(super) async fn list_by_pages(
    backend: &dyn Backend,
    folder: &str,
    skip: fn(&str) -> bool,
) -> Result<Listing> {
    let query = Query::everything(skip);
    let mut page = backend.page(folder, &query, None).await?;
    let mut entries = page.entries;
    while page.next.is_some() {
        page = backend.page(folder, &query, page.next).await?;
        entries.extend(page.entries);
    }
    files_among(entries, skip)
}
