//! Claims an output folder for a plan, or finds that the same plan has it already.

use std::collections::BTreeMap;

use super::plan_file::PlanFile;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::shards::folder::{MANIFEST, PLAN, STAGING, is_private, is_shard_name, put};
use crate::shards::manifest::{SEAL_BYTES, seal, unseal};
use crate::storage::local::is_abandoned;
use crate::storage::threads::{REQUESTS, try_map};
use crate::storage::{Commit, Location, Stat};

pub(super) type Listing = BTreeMap<String, Stat>;

pub(super) struct Claim {
    /// The folder's plan, which an earlier release may have divided otherwise.
    pub plan: PlanFile,
    pub seal: Vec<u8>,
    /// The files that were there, and still are.
    pub listing: Listing,
}

fn conflict(folder: &Location, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Conflict, cause).in_file(folder)
}

pub(super) fn read_plan(folder: &Location) -> Result<Option<(PlanFile, Vec<u8>)>> {
    let parse = |bytes: bytes::Bytes| {
        Ok((
            unseal(&bytes)?,
            bytes[..bytes.len().min(SEAL_BYTES)].to_vec(),
        ))
    };
    folder
        .join(PLAN)
        .read_if_present(None)?
        .map(parse)
        .transpose()
        .map_err(|error: Error| error.in_file(folder.join(PLAN)))
}

/// `listing` must have been made before this call, so that whatever it shows of ours has its plan by now.
pub(super) fn claim(
    folder: &Location,
    plan: PlanFile,
    mut listing: Listing,
    overwrite: bool,
) -> Result<Claim> {
    let mut stored = match if listing.is_empty() {
        Ok(None)
    } else {
        read_plan(folder)
    } {
        Err(error) if error.kind() == ErrorKind::Io => return Err(error),
        Err(error) if !overwrite => return Err(error.advising("--overwrite starts again")),
        stored => stored.unwrap_or(None),
    };
    let is_ours = stored.is_some()
        || (overwrite && (listing.contains_key(PLAN) || listing.contains_key(MANIFEST)));
    let may_stay = |name: &str| {
        name.starts_with(STAGING) || (is_ours && (is_private(name) || is_shard_name(name)))
    };
    if let Some(name) = listing.keys().find(|name| !may_stay(name)) {
        return Err(conflict(
            folder,
            format!(
                "the folder holds files that this job did not write, such as {name:?}; choose a new or empty folder"
            ),
        ));
    }
    // Even with --overwrite an unfinished run of the same plan goes on, so one command can be retried.
    let is_resumable = |(stored, _): &(PlanFile, _)| {
        !listing.contains_key(MANIFEST) && matches!(stored.difference(&plan), Ok(None))
    };
    if overwrite && is_ours && !stored.as_ref().is_some_and(is_resumable) {
        clear(folder, std::mem::take(&mut listing))?;
        stored = None;
    }
    for name in listing
        .keys()
        .filter(|name| name.starts_with(STAGING) && !folder.is_remote())
    {
        if is_abandoned(folder.join(name).path()) {
            folder.join(name).delete()?;
        }
    }
    if stored.is_none() {
        let bytes = seal(&plan)?;
        if put(folder, PLAN, &bytes, Commit::IfAbsent)? {
            return Ok(Claim {
                plan,
                seal: bytes[..SEAL_BYTES].to_vec(),
                listing,
            });
        }
        stored = read_plan(folder)?;
    }
    let (mut stored, mut stored_seal) = stored.ok_or_else(|| {
        conflict(
            folder,
            "another run is claiming the folder; run the job again",
        )
    })?;
    if stored.adopt_skipping(&plan) {
        let bytes = seal(&stored)?;
        put(folder, PLAN, &bytes, Commit::Replace)?;
        stored_seal = bytes[..SEAL_BYTES].to_vec();
    }
    match stored.difference(&plan).in_file(folder.join(PLAN))? {
        Some(change) => Err(conflict(
            folder,
            format!(
                "the folder holds another job: {change}; choose another output, or pass --overwrite"
            ),
        )),
        None => Ok(Claim {
            plan: stored,
            seal: stored_seal,
            listing,
        }),
    }
}

/// The manifest goes first and the plan last, so a crash on the way leaves an unfinished old run.
fn clear(folder: &Location, listing: Listing) -> Result<()> {
    folder.join(MANIFEST).delete()?;
    let names: Vec<String> = listing
        .into_keys()
        .filter(|name| name != PLAN && name != MANIFEST)
        .collect();
    try_map(&names, REQUESTS, |name| folder.join(name).delete())?;
    folder.join(PLAN).delete()
}
