//! From paths, globs and folders to a sorted list of files.

use globset::GlobBuilder;

use crate::error::{Error, ErrorKind, Result};
use crate::storage::threads::{REQUESTS, both, try_map};
use crate::storage::{Location, Locator, Stat};

type Found = Vec<(Location, Stat)>;

/// Spark's rule: side files start with `.` or `_`, and a partition's key may start with `_` too.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with("_$folder$")
}

fn files_below(folder: &Location) -> Result<Found> {
    Ok(folder
        .list(is_hidden)?
        .into_iter()
        .map(|(name, stat)| (folder.join(&name), stat))
        .collect())
}

fn file_or_folder(location: Location) -> Result<Found> {
    let (listed, stat) = match location.is_remote() && !location.is_http() {
        true => both(|| Ok(Some(files_below(&location))), || location.stat())?,
        false => (None, location.stat()?),
    };
    match stat {
        Some(stat) => Ok(vec![(location, stat)]),
        None if location.is_http() => Ok(Vec::new()),
        None => listed.unwrap_or_else(|| files_below(&location)),
    }
}

/// A pattern that matches a folder takes everything in it.
fn glob(locator: &Locator, input: &str, first_wildcard: usize) -> Result<Found> {
    let (base, pattern) = input.split_at(
        input[..first_wildcard]
            .rfind('/')
            .map_or(0, |slash| slash + 1),
    );
    let glob = GlobBuilder::new(pattern.trim_end_matches('/'))
        .literal_separator(true)
        .build()
        .map_err(Error::usage)?
        .compile_matcher();
    let base = locator.locate(if base.is_empty() { "." } else { base })?;
    let matches = |name: &str| {
        glob.is_match(name)
            || name
                .match_indices('/')
                .any(|(slash, _)| glob.is_match(&name[..slash]))
    };
    Ok(base
        .list(is_hidden)?
        .into_iter()
        .filter(|(name, _)| matches(name))
        .map(|(name, stat)| (base.join(&name), stat))
        .collect())
}

/// Each file once, in order of path, without any that lie in the folder `exclude`.
pub(crate) fn discover(
    locator: &Locator,
    inputs: &[String],
    exclude: Option<&Location>,
) -> Result<Found> {
    if inputs.is_empty() {
        return Err(Error::usage(
            "there is no input; name a file, a folder or a glob",
        ));
    }
    let excluded = exclude.map(|folder| folder.join("x").to_string());
    let excluded = excluded.as_ref().map(|inside| &inside[..inside.len() - 1]);
    let find = |input: &String| {
        let location = locator.locate(input)?;
        let mut found = file_or_folder(location.clone())?;
        if let Some(wildcard) = input
            .find(['*', '?', '[', '{'])
            .filter(|_| found.is_empty() && !location.is_http())
        {
            found = glob(locator, input, wildcard)?;
        }
        let before = found.len();
        found.retain(|(file, _)| {
            excluded.is_none_or(|folder| !file.to_string().starts_with(folder))
        });
        match found.len() {
            0 if before > 0 => Err(Error::usage(
                "this input lies in the output folder; choose another output",
            )
            .in_file(location)),
            0 => Err(Error::new(
                ErrorKind::NotFound,
                "there is no such file, and no folder or glob with files that are not hidden",
            )
            .in_file(location)),
            _ => Ok(found),
        }
    };
    let mut files: Found = try_map(inputs, REQUESTS, find)?
        .into_iter()
        .flatten()
        .collect();
    let order = |file: &Location| (file.origin().to_owned(), file.path().to_owned());
    files.sort_by_cached_key(|(file, _)| order(file));
    files.dedup_by(|(a, _), (b, _)| a.origin() == b.origin() && a.path() == b.path());
    Ok(files)
}
