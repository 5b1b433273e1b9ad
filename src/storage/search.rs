//! Lists what a glob can match, and little else.
//!
//! A search goes down level by level, and lists the folders of a level at the same time. Many small
//! folders are cheaper to list as one, so it first tries that, for a bounded number of pages.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};

use super::backend::Listing;
use super::companions::witness_of;
use super::glob::{Glob, is_hidden};
use super::listing::{Depth, Entries, Entry, Query, has_below, needed_files, split_path};
use super::location::{Location, REQUESTS};
use super::remote::is_denied;
use super::tables::{is_log_folder, logs_over};
use crate::error::Result;

/// A flat listing gets one page for this many of the requests that it would replace.
const REQUESTS_FOR_A_PAGE: usize = 8;

/// What a listing leaves out. The logs of tables are hidden too, but they must be seen.
pub(super) fn is_skipped(name: &str) -> bool {
    is_hidden(name) && !is_log_folder(name)
}

type Prefixes = BTreeSet<(String, Depth)>;

/// Whether listing one of `prefixes` would show all that listing `prefix` does.
fn covers(prefixes: &Prefixes, prefix: &str, depth: Depth) -> bool {
    let level_starts = split_path(prefix).0.len();
    let mut ends = (0..=prefix.len()).filter(|&end| prefix.is_char_boundary(end));
    ends.any(|end| {
        let has = |depth| prefixes.contains(&(prefix[..end].to_owned(), depth));
        has(Depth::All) || (depth == Depth::Level && end >= level_starts && has(Depth::Level))
    })
}

/// The longest text with which all of the prefixes start.
fn common_start(prefixes: &Prefixes) -> &str {
    let (Some((first, _)), Some((last, _))) = (prefixes.first(), prefixes.last()) else {
        return "";
    };
    let shared = first.chars().zip(last.chars()).take_while(|(a, b)| a == b);
    &first[..shared.map(|(letter, _)| letter.len_utf8()).sum()]
}

struct Search<'a> {
    base: &'a Location,
    entries: Entries,
    listed: Prefixes,
}

impl Search<'_> {
    /// The prefix that the backend really lists, when it is asked for this one.
    fn widened<'p>(&self, prefix: &'p str) -> &'p str {
        match self.base.lists_by_prefix() {
            true => prefix,
            false => split_path(prefix).0,
        }
    }

    /// What is left to list, without overlaps.
    fn unlisted(&self, wanted: Prefixes) -> Prefixes {
        let mut unlisted = Prefixes::new();
        for (prefix, depth) in wanted {
            let prefix = self.widened(&prefix);
            if !covers(&self.listed, prefix, depth) && !covers(&unlisted, prefix, depth) {
                unlisted.insert((prefix.into(), depth));
            }
        }
        unlisted
    }

    /// `None` if the answer has more pages than that.
    async fn ask(&self, prefix: &str, depth: Depth, most_pages: usize) -> Result<Option<Entries>> {
        let query = Query {
            prefix: prefix.into(),
            depth,
            skip: is_skipped,
        };
        let mut entries = Entries::new();
        let mut token = None;
        for _ in 0..most_pages {
            let page = self.base.page(&query, token).await?;
            entries.extend(page.entries);
            token = page.next;
            if token.is_none() {
                return Ok(Some(entries));
            }
        }
        Ok(None)
    }

    /// Tries to list all that lies below the prefixes in one go, and says whether that worked.
    async fn list_flat(&mut self, prefixes: &Prefixes, most_pages: usize) -> bool {
        if !self.base.is_remote() {
            return false;
        }
        let prefix = self.widened(common_start(prefixes));
        // A policy may deny the short prefix and allow the long ones.
        let Ok(Some(entries)) = self.ask(prefix, Depth::All, most_pages).await else {
            return false;
        };
        self.entries.extend(entries);
        self.listed.insert((prefix.into(), Depth::All));
        true
    }

    /// Gives the folders that are still to be looked into.
    async fn list(
        &mut self,
        wanted: Prefixes,
        least_flat_pages: usize,
        on_denial: OnDenial,
    ) -> Result<Vec<String>> {
        let prefixes = self.unlisted(wanted);
        let flat_pages = least_flat_pages.max(prefixes.len() / REQUESTS_FOR_A_PAGE);
        if self.list_flat(&prefixes, flat_pages).await {
            return Ok(Vec::new());
        }

        let this = &*self;
        let ask = |(prefix, depth): (String, Depth)| async move {
            let answer = this.ask(&prefix, depth, usize::MAX).await;
            (prefix, depth, answer)
        };
        let mut answers = stream::iter(prefixes).map(ask).buffered(REQUESTS);
        let mut answered = Vec::new();
        while let Some((prefix, depth, answer)) = answers.next().await {
            match answer {
                Ok(entries) => answered.push((prefix, depth, entries.unwrap_or_default())),
                Err(error) if on_denial == OnDenial::GoOn && is_denied(&error) => {}
                Err(error) => return Err(error),
            }
        }
        drop(answers);

        let mut folders = Vec::new();
        for (prefix, depth, entries) in answered {
            for (path, entry) in entries {
                if depth == Depth::Level && matches!(entry, Entry::Folder) {
                    folders.push(path.clone());
                }
                self.entries.insert(path, entry);
            }
            self.listed.insert((prefix, depth));
        }
        Ok(folders)
    }

    /// Whether a listing of its parent has shown that there is no such folder.
    fn lacks(&self, folder: &str) -> bool {
        let name = folder.trim_end_matches('/');
        covers(&self.listed, name, Depth::Level) && !has_below(&self.entries, name)
    }

    /// What else decides whether the matches are data: tables' logs, and saved data sets' metadata.
    fn evidence_for(&self, glob: &Glob) -> Prefixes {
        let mut logs = BTreeSet::new();
        let mut witnesses = BTreeSet::new();
        for (path, entry) in &self.entries {
            if matches!(entry, Entry::File(_)) && glob.matches(path) {
                logs.extend(logs_over(path));
                witnesses.extend(witness_of(path));
            }
        }
        logs.retain(|log| !self.lacks(log));
        let prefixes = logs.into_iter().chain(witnesses);
        prefixes.map(|prefix| (prefix, Depth::Level)).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OnDenial {
    Stop,
    GoOn,
}

/// The files below `base` that the glob matches, among others by which those can be judged.
pub(super) async fn search(base: &Location, glob: &Glob) -> Result<Listing> {
    let mut search = Search {
        base,
        entries: Entries::new(),
        listed: Prefixes::new(),
    };
    let mut folders = vec![String::new()];
    // A small tree takes one page, however many levels it has.
    let mut least_flat_pages = usize::from(glob.has_levels());
    while !folders.is_empty() {
        let wanted = folders.iter().flat_map(|folder| glob.prefixes_in(folder));
        let wanted = Prefixes::from_iter(wanted);
        folders = search
            .list(wanted, least_flat_pages, OnDenial::Stop)
            .await?;
        least_flat_pages = 0;
    }

    // A policy may allow no more than the glob's own prefix.
    let evidence = search.evidence_for(glob);
    search.list(evidence, 0, OnDenial::GoOn).await?;

    needed_files(search.entries, |path| match path.ends_with('/') {
        true => !glob.prefixes_in(path).is_empty(),
        false => glob.matches(path),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use globset::GlobBuilder;
    use object_store::ObjectStoreExt;
    use object_store::memory::InMemory;
    use object_store::path::Path;

    use super::*;
    use crate::storage::Locator;
    use crate::storage::remote::Remote;
    use crate::storage::runtime::wait;

    const PATTERNS: [&str; 18] = [
        "*",
        "a*",
        "*.csv",
        "**",
        "**/*.csv",
        "*/b/*",
        "*/b",
        "*/*/a.csv",
        "a?/**/é.txt",
        "a*/**",
        "{a,ab}/*.csv",
        "{a/b,b}/*.txt",
        "{a,b/a}*",
        "a{,b}/b/*",
        "[ab]/[!a]*",
        "[a/]b/*",
        "*/é*",
        "a\\b*/a.csv",
    ];

    fn tree() -> Vec<String> {
        let mut folders = vec![String::new()];
        for at in 0..1 + 4 + 16 {
            let below = ["a", "ab", "b", "_x"].map(|name| format!("{}{name}/", folders[at]));
            folders.extend(below);
        }
        let files = |folder| ["a.csv", "é.txt"].map(|name| format!("{folder}{name}"));
        let mut paths = Vec::from_iter(folders.iter().flat_map(files));
        paths.sort();
        paths
    }

    /// The oracle puts every path, and each folder above it, to the whole pattern.
    fn finds_what_a_full_listing_would(base: &Location) {
        for pattern in PATTERNS {
            let whole = GlobBuilder::new(pattern).literal_separator(true).build();
            let whole = whole.unwrap().compile_matcher();
            let mut expected = tree();
            expected.retain(|path| {
                let ends = path.match_indices('/').map(|(slash, _)| slash);
                let is_match = ends
                    .chain([path.len()])
                    .any(|end| whole.is_match(&path[..end]));
                is_match && !path.split('/').any(is_hidden)
            });
            assert!(!expected.is_empty(), "{pattern}");

            let glob = Glob::new(pattern).unwrap();
            let listed = wait(search(base, &glob)).unwrap().into_keys();
            let found = Vec::from_iter(listed.filter(|path| glob.matches(path)));
            assert_eq!(found, expected, "{pattern}");
        }
    }

    #[test]
    fn a_search_of_local_disk_misses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        for path in tree() {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "x").unwrap();
        }
        let base = Locator::default().locate(folder.path().to_str().unwrap());
        finds_what_a_full_listing_would(&base.unwrap());
    }

    #[test]
    fn a_search_of_a_callers_store_misses_nothing() {
        let store = InMemory::new();
        for path in tree() {
            let path = Path::parse(format!("in/{path}")).unwrap();
            wait(store.put(&path, "x".into())).unwrap();
        }
        let backend = Arc::new(Remote::new(Arc::new(store)));
        finds_what_a_full_listing_would(&Location::new(backend, "mem://bucket/", "in"));
    }
}
