//! From paths, globs and folders to a sorted list of files.

use globset::{GlobBuilder, GlobMatcher};

use super::backend::Listing;
use super::companions::{is_companion, stale_pair};
use super::location::{Location, REQUESTS, try_map};
use super::locator::Locator;
use super::pinned::PinnedFile;
use super::tables::{is_log_folder, refuse_tables};
use crate::error::{Error, ErrorKind, Result};

/// A file that an input names or holds.
pub(crate) struct Found {
    pub file: PinnedFile,
    /// It was listed and not named, and is a README or the like.
    pub is_companion: bool,
    pub reach: Reach,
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
        }))
    }
}

/// Spark's rule: side files start with `.` or `_`, and a partition's key may start with `_` too.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with("_$folder$")
}

/// Lists a folder's visible files, and the logs that show it to hold a table.
async fn list(folder: &Location) -> Result<Listing> {
    folder
        .list(|name| is_hidden(name) && !is_log_folder(name))
        .await
}

/// A pattern that matches a folder takes everything in it.
fn matches(glob: &GlobMatcher, name: &str) -> bool {
    let mut folders = name.match_indices('/').map(|(slash, _)| &name[..slash]);
    glob.is_match(name) || folders.any(|folder| glob.is_match(folder))
}

async fn select(
    folder: &Location,
    listing: Listing,
    glob: Option<GlobMatcher>,
) -> Result<Vec<Found>> {
    let mut files = Vec::new();
    let mut names = Vec::new();
    for (name, stat) in &listing {
        if !name.split('/').any(is_hidden) && glob.as_ref().is_none_or(|glob| matches(glob, name)) {
            names.push(name.as_str());
            files.push(Found {
                file: PinnedFile::new(folder.join(name), stat.clone()),
                is_companion: is_companion(name, &listing),
                reach: match &glob {
                    _ if !name.contains('/') => Reach::Direct,
                    Some(_) => Reach::ByGlob,
                    None => Reach::BySubfolder,
                },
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
    if !location.is_remote() {
        return match file.await? {
            Some(file) => Ok(Found::named(Some(file))),
            None => select(location, list(location).await?, None).await,
        };
    }
    // On a store one name can be both, and a policy may allow only one of the two requests.
    match futures::join!(file, list(location)) {
        (Ok(Some(file)), _) if file.size() > 0 => Ok(Found::named(Some(file))),
        (_, Ok(listing)) if !listing.is_empty() => select(location, listing, None).await,
        (Ok(None), Err(error)) => Err(error),
        (file, _) => Ok(Found::named(file?)),
    }
}

async fn glob(locator: &Locator, input: &str, first_wildcard: usize) -> Result<Vec<Found>> {
    let last_slash = input[..first_wildcard].rfind('/');
    let (base, pattern) = input.split_at(last_slash.map_or(0, |slash| slash + 1));
    let glob = GlobBuilder::new(pattern.trim_end_matches('/'))
        .literal_separator(true)
        .build()
        .map_err(Error::usage)?;
    let base = locator.locate(if base.is_empty() { "." } else { base })?;
    select(&base, list(&base).await?, Some(glob.compile_matcher())).await
}

async fn find(locator: &Locator, input: &str, output: Option<&Location>) -> Result<Vec<Found>> {
    let location = locator.locate(input)?;
    let mut found = file_or_folder(&location).await;
    // A name that exists is taken as it stands, even with a wildcard in it.
    let is_literal = match &found {
        Ok(files) => !files.is_empty(),
        Err(error) => error.kind() != ErrorKind::Io,
    };
    if let Some(wildcard) = input.find(['*', '?', '[', '{'])
        && !is_literal
        && !location.is_http()
    {
        found = glob(locator, input, wildcard).await;
    }
    let mut files = found?;
    if files.is_empty() {
        let cause = "there is no such file, and no folder or glob with files that are not hidden";
        return Err(Error::new(ErrorKind::NotFound, cause).in_file(location));
    }
    if files.iter().all(|found| found.is_companion) {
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
    let mut files: Vec<Found> = found.await?.into_iter().flatten().collect();
    // A file that is both named and listed counts as named.
    files.sort_by(|a, b| {
        key(a)
            .cmp(&key(b))
            .then((a.is_companion, a.reach).cmp(&(b.is_companion, b.reach)))
    });
    files.dedup_by(|a, b| key(a) == key(b));
    Ok(files)
}
