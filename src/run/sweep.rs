//! Deletes the files that a commit has stopped listing. No later commit can list them again, so a job may do
//! this however far behind its log is.

use std::collections::BTreeSet;
use std::path::Path;

use super::layout::{commit_of, is_inside, is_private, visible_shards};
use super::log::Log;
use super::manifest::Manifest;
use super::migrate::is_older_file;
use super::state::State;
use crate::error::{ErrorKind, Result};
use crate::storage::{Listing, Location, REQUESTS, try_map};

async fn delete_all(folder: &Location, paths: &[&str]) -> Result<()> {
    let delete = |index: usize| async move { folder.join(paths[index]).delete().await };
    try_map(0..paths.len(), REQUESTS, delete).await.map(drop)
}

/// Deletes the visible shards of the units below `units` that belong to neither the run nor the draft.
pub(super) async fn delete_surplus_shards(
    log: &Log,
    listing: &Listing,
    units: usize,
) -> Result<()> {
    let drafted = log.state().draft().map_or(&[][..], |draft| &draft.plans);
    let is_drafted = |unit| drafted.iter().any(|plan| plan.units.contains(&unit));
    let shards = visible_shards(listing).filter(|&(_, unit)| unit < units && !is_drafted(unit));
    let mut surplus = Vec::from_iter(shards.map(|(name, _)| name));
    if let Some(run) = log.state().run().filter(|_| !surplus.is_empty()) {
        let manifest = Manifest::read(&log.folder().join(&run.manifest)).await?;
        surplus.retain(|name| manifest.shard(name).is_none());
    }
    delete_all(log.folder(), &surplus).await
}

async fn delete_hidden_files(log: &Log, listing: &Listing) -> Result<()> {
    let needed = log.state().paths();
    let is_needed = |path: &str| {
        needed
            .iter()
            .any(|needed| path == needed || is_inside(path, needed))
    };
    // The files of a commit that is yet to come are not listed either.
    let is_past = |path: &str| match commit_of(path) {
        Some(number) => number <= log.number(),
        None => log.number() > 0 && is_older_file(path),
    };
    let paths = listing.keys().map(String::as_str);
    let unneeded = Vec::from_iter(paths.filter(|path| is_past(path) && !is_needed(path)));
    delete_all(log.folder(), &unneeded).await?;
    if !log.folder().is_remote() {
        remove_emptied_folders(log.folder(), &unneeded);
    }
    Ok(())
}

fn remove_emptied_folders(folder: &Location, deleted: &[&str]) {
    let above = deleted
        .iter()
        .flat_map(|path| path.match_indices('/').map(|(slash, _)| &path[..slash]));
    let inner_folders = BTreeSet::from_iter(above.filter(|path| is_private(path)));
    for inner in inner_folders.into_iter().rev() {
        // This fails for a folder that still has files, as it should.
        let _ = std::fs::remove_dir(Path::new(folder.path()).join(inner));
    }
}

/// A failure leaves the files to the next job.
pub(super) async fn sweep(log: &Log, listing: &Listing) {
    // Until a move begins, the folder shows the replaced run whole.
    if let State::Moving { .. } = log.state() {
        return;
    }
    let shards = delete_surplus_shards(log, listing, log.retired_units());
    let (shards, hidden) = futures::join!(shards, delete_hidden_files(log, listing));
    if let Some(error) = shards
        .and(hidden)
        .err()
        .filter(|error| error.kind() == ErrorKind::Io)
    {
        ::log::warn!("files that the run no longer needs could not be deleted: {error}");
    }
}
