//! Writes the manifest, once every unit is done.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::folder::read_manifest;
use super::plan_file::CREATED_BY;
use super::unit::Units;
use crate::error::{Error, ErrorKind, Result};
use crate::shards::folder::{MANIFEST, is_litter, is_shard_name, put};
use crate::shards::manifest::{ColumnEntry, Manifest, Shard, Totals};
use crate::shards::output::Output;
use crate::shards::seal::seal;
use crate::storage::{REQUESTS, WriteMode, try_map};

/// `finished` has the shards of the units that this process has run.
pub(super) async fn publish(
    sections: &[Arc<Units>],
    finished: BTreeMap<usize, Vec<Shard>>,
) -> Result<Manifest> {
    let first = &sections[0];
    let last = &sections[sections.len() - 1];
    let shards = all_shards(sections, finished).await?;
    check_no_other_shard(&first.output, &shards)?;
    let fields = first.blueprint.format.schema.fields();
    let manifest = Manifest {
        plan_id: first.output.plan_id.clone(),
        appends: sections.len() - 1,
        created_by: CREATED_BY.into(),
        tokenizer: first.tokenizer_entry.clone(),
        settings: last.blueprint.settings.to_map(),
        columns: fields.iter().map(|field| ColumnEntry::of(field)).collect(),
        label_names: first
            .blueprint
            .labeller
            .as_ref()
            .and_then(|labeller| labeller.scheme.names.clone()),
        totals: Totals::of(&shards),
        inputs: sections
            .iter()
            .flat_map(|units| units.source.entries.clone())
            .collect(),
        shards,
    };
    store(&last.output, &manifest).await?;
    Ok(manifest)
}

/// The manifest of an append takes the place of the run's earlier one in one step.
async fn store(output: &Output, manifest: &Manifest) -> Result<()> {
    let commit = match manifest.appends {
        0 => WriteMode::IfAbsent,
        appends => match read_manifest(&output.folder).await? {
            Some(present) if present.appends >= appends => return output.check_still_ours().await,
            _ => WriteMode::Replace,
        },
    };
    output.check_still_ours().await?;
    put(
        &output.folder,
        MANIFEST,
        seal(output.version, manifest)?,
        commit,
    )
    .await?;
    Ok(())
}

/// The shards of all units, of which other processes may have run some.
async fn all_shards(
    sections: &[Arc<Units>],
    finished: BTreeMap<usize, Vec<Shard>>,
) -> Result<Vec<Shard>> {
    if finished.len()
        == sections
            .iter()
            .map(|units| units.numbers().len())
            .sum::<usize>()
    {
        return Ok(finished.into_values().flatten().collect());
    }
    let listing = Arc::new(sections[0].output.folder.list(is_litter).await?);
    let finished = &finished;
    let mut shards = Vec::new();
    for units in sections {
        let output = &Output {
            listing: Some(Arc::clone(&listing)),
            ..Output::clone(&units.output)
        };
        let by_unit = try_map(units.numbers(), REQUESTS, |unit| async move {
            if let Some(shards) = finished.get(&unit) {
                return Ok(shards.clone());
            }
            let stored = output.stored_shards(unit).await?;
            if stored.next.is_some() {
                let cause = format!("unit {unit} is not finished; run the job again");
                return Err(Error::new(ErrorKind::Conflict, cause).in_file(&output.folder));
            }
            Ok(stored.shards)
        });
        shards.extend(by_unit.await?.concat());
    }
    Ok(shards)
}

fn check_no_other_shard(output: &Output, shards: &[Shard]) -> Result<()> {
    let names: HashSet<&String> = shards.iter().map(|shard| &shard.name).collect();
    let mut listed = output.listing.iter().flat_map(|listing| listing.keys());
    match listed.find(|name| is_shard_name(name) && !names.contains(name)) {
        Some(other) => {
            let cause = "this shard is no part of the job; remove it";
            Err(Error::new(ErrorKind::Conflict, cause).in_file(output.folder.join(other)))
        }
        None => Ok(()),
    }
}
