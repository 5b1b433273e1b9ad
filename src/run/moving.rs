//! From [`State::Moving`] to [`State::Finished`]: makes the folder show what its latest commit lists. Any job
//! may do this, any number of times.

use std::time::Duration;

use futures::future::try_join_all;

use super::layout::{self, MANIFEST_COPY, put, shard_name, waiting_name, waiting_shards};
use super::log::Log;
use super::seal::read_bytes;
use super::state::{Snapshot, State};
use super::sweep::{delete_surplus_shards, sweep};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::{Listing, Location, REQUESTS, WriteMode, try_map};

/// A move that is given up leaves the shards of two runs side by side, so each step is tried this often.
const ATTEMPTS: usize = 3;
/// How often a long move looks whether another job has completed it.
const LOOK_INTERVAL: Duration = Duration::from_secs(2);

fn is_moving(log: &Log, run: &Snapshot) -> bool {
    matches!(log.state(), State::Moving { run: moved, .. } if moved == run)
}

fn left_undone(error: Error) -> Error {
    error.prefixed("the new rows are in the run, so a stream of them must not be appended again; the next job on this folder \
         will move their shards into place, which has failed here")
}

/// Completes a move that another job began. That job may only be slow, so a commit first makes its
/// reservation last.
pub(super) async fn take_over(log: &mut Log) -> Result<()> {
    if log.try_commit(log.state().clone(), 0).await? {
        complete(log).await?;
    }
    Ok(())
}

/// Completes the move of the log's commit, which must be the job's own.
pub(super) async fn complete(log: &mut Log) -> Result<()> {
    let start = log.clone();
    let State::Moving { run, waiting } = start.state() else {
        return Ok(());
    };
    let mut failures = 0;
    while is_moving(log, run) {
        match attempt(&start, log, run, waiting.as_deref()).await {
            Ok(Some(listing)) if log.number() == start.number() + 1 && log.is_own_commit() => {
                sweep(log, &listing).await;
                return Ok(());
            }
            Ok(_) => {}
            Err(error) if failures + 1 == ATTEMPTS => return Err(left_undone(error)),
            Err(_) => failures += 1,
        }
    }
    // Another job has come between, and what this one did afterwards may be out of date.
    restore_copies(log).await?;
    sweep(log, &layout::list(log.folder()).await?).await;
    Ok(())
}

/// Gives the listing that the move went by, unless another job has completed it meanwhile.
async fn attempt(
    start: &Log,
    log: &mut Log,
    run: &Snapshot,
    waiting: Option<&str>,
) -> Result<Option<Listing>> {
    let placed = tokio::select! {
        placed = place_files(start, run, waiting) => placed,
        latest = completed_by_another(start.clone(), run) => {
            *log = latest;
            return Ok(None);
        }
    };
    if placed.is_err() && log.refresh().await? && !is_moving(log, run) {
        return Ok(None);
    }
    let listing = placed?;
    while is_moving(log, run) {
        log.try_commit(State::Finished { run: run.clone() }, 0)
            .await?;
    }
    Ok(Some(listing))
}

async fn completed_by_another(mut log: Log, run: &Snapshot) -> Log {
    while is_moving(&log, run) {
        tokio::time::sleep(LOOK_INTERVAL).await;
        // The move itself reports a store that fails.
        let _ = log.refresh().await;
    }
    log
}

async fn place_files(log: &Log, run: &Snapshot, waiting: Option<&str>) -> Result<Listing> {
    let folder = log.folder();
    let listing = layout::list(folder).await?;
    if let Some(waiting) = waiting {
        let names = Vec::from_iter(waiting_shards(&listing, waiting).map(String::from));
        // Other tools take the copy for a sign that the folder shows one complete run.
        if is_replacement(run, &names) {
            folder.join(MANIFEST_COPY).delete().await?;
        }
        try_map(names, REQUESTS, |name| place_shard(folder, waiting, name)).await?;
    }
    delete_surplus_shards(log, &listing, log.reserved_units()).await?;
    write_copies(folder, run).await?;
    Ok(listing)
}

/// Whether the run's very first shard waits, which after an append it does not.
fn is_replacement(run: &Snapshot, waiting_shards: &[String]) -> bool {
    let first_plan = run.plans.first();
    first_plan.is_some_and(|plan| waiting_shards.contains(&shard_name(plan.units.start, 0)))
}

async fn place_shard(folder: &Location, waiting: &str, name: String) -> Result<()> {
    let source = folder.join(&waiting_name(waiting, &name));
    match source.transfer(&folder.join(&name)).await {
        // Another job has moved it.
        Err(error) if error.kind() == ErrorKind::NotFound && source.stat().await?.is_none() => {
            Ok(())
        }
        moved => moved,
    }
}

async fn write_copies(folder: &Location, run: &Snapshot) -> Result<()> {
    let write = |(original, copy): (String, String)| async move {
        let original = folder.join(&original);
        let copied = folder.join(&copy);
        let (bytes, present) =
            futures::try_join!(read_bytes(&original), copied.read_if_present(None))?;
        if present.as_ref() != Some(&bytes) {
            put(folder, &copy, bytes, WriteMode::Replace).await?;
        }
        Ok::<(), Error>(())
    };
    try_join_all(run.copied_files().map(write)).await.map(drop)
}

/// Makes the copies those of the latest run. A copy cannot be written on a condition, so this goes on until
/// no commit has come between.
pub(super) async fn restore_copies(log: &mut Log) -> Result<()> {
    loop {
        let written = match log.state().run() {
            Some(run) => write_copies(log.folder(), run).await,
            None => Ok(()),
        };
        if !log.refresh().await? {
            return written;
        }
    }
}
