//! From paths, globs and folders to a sorted list of files.

use super::backend::Listing;
use super::companions::{is_companion, may_be_text, stale_pair};
use super::glob::{Glob, is_hidden};
use super::location::{Location, REQUESTS, try_map};
use super::locator::Locator;
use super::pinned::PinnedFile;
use super::search::{is_skipped, search};
use super::tables::refuse_tables;
use crate::error::{Error, ErrorKind, Result};

/// A file that an input names or holds.
pub(crate) struct Found {
    pub file: PinnedFile,
    /// It was listed and not named, and is a README or the like.
    pub is_companion: bool,
    pub reach: Reach,
    /// The index of the input, a folder or a glob, that holds it. `None` for a file that was named.
    pub listed_by: Option<usize>,
}

/// How an input leads to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    /// It names the file, or the file's own folder.
    Direct,
    /// It is a glob, and matches the file in a subfolder.
    ByGlob,
    /// It names a folder further up.
    BySubfolder,
}

impl Found {
    fn named(file: Option<PinnedFile>) -> Vec<Self> {
        Vec::from_iter(file.map(|file| Self {
            file,
            is_companion: false,
            reach: Reach::Direct,
            listed_by: None,
        }))
    }

    /// Whether it is a companion only beside data of another format than plain text.
    pub fn may_be_text(&self) -> bool {
        may_be_text(self.file.location.name())
    }
}

async fn select(folder: &Location, listing: Listing, glob: Option<&Glob>) -> Result<Vec<Found>> {
    let mut files = Vec::new();
    let mut names = Vec::new();
    for (name, stat) in &listing {
        if !name.split('/').any(is_hidden) && glob.is_none_or(|glob| glob.matches(name)) {
            names.push(name.as_str());
            files.push(Found {
                file: PinnedFile::new(folder.join(name), stat.clone()),
                is_companion: is_companion(name, &listing),
                reach: match glob {
                    _ if !name.contains('/') => Reach::Direct,
                    Some(_) => Reach::ByGlob,
                    None => Reach::BySubfolder,
                },
                // `discover` numbers the inputs.
                listed_by: Some(0),
            });
        }
    }
    if let Some([one, other]) = stale_pair(&names, &listing) {
        let cause = format!(
            "{one} and {other} come from two savings of one data set; delete the files that state.json does not list, or name the others"
        );
        return Err(Error::data(cause).in_file(folder));
    }
    if !files.is_empty() {
        let locations = Vec::from_iter(files.iter().map(|found| &found.file.location));
        refuse_tables(folder, &listing, &locations).await?;
    }
    Ok(files)
}

async fn file_or_folder(location: &Location) -> Result<Vec<Found>> {
    let file = PinnedFile::find(location.clone());
    if location.is_http() {
        return Ok(Found::named(file.await?));
    }
    // On disk and on the hub, a file is never also a folder.
    if !location.is_remote() || location.is_on_the_hub() {
        return match file.await? {
            Some(file) => Ok(Found::named(Some(file))),
            None => select(location, location.list(is_skipped).await?, None).await,
        };
    }
    // On a store one name can be both, and a policy may allow only one of the two requests.
    match futures::join!(file, location.list(is_skipped)) {
        (Ok(Some(file)), _) if file.size() > 0 => Ok(Found::named(Some(file))),
        (_, Ok(listing)) if !listing.is_empty() => select(location, listing, None).await,
        (Ok(None), Err(error)) => Err(error),
        (file, _) => Ok(Found::named(file?)),
    }
}

/// What has been learned by taking an input as a glob.
struct Searched {
    base: Location,
    glob: Glob,
    listing: Listing,
}

impl Searched {
    async fn new(locator: &Locator, base: &str, pattern: &str) -> Result<Self> {
        let glob = Glob::new(pattern)?;
        let base = locator.locate(if base.is_empty() { "." } else { base })?;
        let listing = search(&base, &glob).await?;
        Ok(Self {
            base,
            glob,
            listing,
        })
    }

    /// Whether the search shows that no file or folder has this name.
    fn rules_out(&self, name: &str) -> bool {
        let is_named = |found: &String| {
            let rest = found.strip_prefix(name);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.glob.matches(name) && !self.listing.keys().any(is_named)
    }

    async fn select(self) -> Result<Vec<Found>> {
        select(&self.base, self.listing, Some(&self.glob)).await
    }
}

/// A name that exists is taken as it stands, even with a wildcard in it.
async fn name_or_glob(locator: &Locator, input: &str, wildcard: usize) -> Result<Vec<Found>> {
    let location = locator.locate(input)?;
    if let Ok(Some(file)) = PinnedFile::find(location.clone()).await
        && file.size() > 0
    {
        return Ok(Found::named(Some(file)));
    }

    let last_slash = input[..wildcard].rfind('/');
    let (base, pattern) = input.split_at(last_slash.map_or(0, |slash| slash + 1));
    let pattern = pattern.trim_end_matches('/');
    let searched = Searched::new(locator, base, pattern).await;
    let is_ruled_out = searched.as_ref().is_ok_and(|it| it.rules_out(pattern));
    if !is_ruled_out {
        match file_or_folder(&location).await {
            Ok(files) if files.is_empty() => {}
            Err(error) if error.kind() == ErrorKind::Io => {}
            literal => return literal,
        }
    }
    searched?.select().await
}

async fn find(locator: &Locator, input: &str, output: Option<&Location>) -> Result<Vec<Found>> {
    let location = locator.locate(input)?;
    let mut files = match input.find(['*', '?', '[', '{']) {
        Some(wildcard) if !location.is_http() => name_or_glob(locator, input, wildcard).await?,
        _ => file_or_folder(&location).await?,
    };
    if files.is_empty() {
        let cause = "there is no such file, and no folder or glob with files that are not hidden";
        return Err(Error::new(ErrorKind::NotFound, cause).in_file(location));
    }
    if files
        .iter()
        .all(|found| found.is_companion && !found.may_be_text())
    {
        let cause =
            "there are only notes and metadata here, such as a README; to read one, name it";
        return Err(Error::new(ErrorKind::NotFound, cause).in_file(location));
    }
    files.retain(|found| output.is_none_or(|output| !found.file.location.is_inside(output)));
    if files.is_empty() {
        let cause = "this input lies in the output folder; choose another output";
        return Err(Error::usage(cause).in_file(location));
    }
    Ok(files)
}

/// Each file once, in order of path, without any that lie in the folder `output`.
pub(crate) async fn discover(
    locator: &Locator,
    inputs: &[String],
    output: Option<&Location>,
) -> Result<Vec<Found>> {
    fn key(found: &Found) -> (&str, &str) {
        (found.file.location.origin(), found.file.location.path())
    }
    let found = try_map(0..inputs.len(), REQUESTS, |at| {
        find(locator, &inputs[at], output)
    });
    let mut files = Vec::new();
    for (input, of_input) in found.await?.into_iter().enumerate() {
        files.extend(of_input.into_iter().map(|found| Found {
            listed_by: found.listed_by.and(Some(input)),
            ..found
        }));
    }
    // A file that is both named and listed counts as named.
    let rank = |found: &Found| (found.is_companion, found.reach, found.listed_by);
    files.sort_by(|a, b| key(a).cmp(&key(b)).then(rank(a).cmp(&rank(b))));
    files.dedup_by(|a, b| key(a) == key(b));
    Ok(files)
}
