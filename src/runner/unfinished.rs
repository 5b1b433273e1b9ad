//! A look at a run that has no manifest yet. It changes nothing in the folder.

use super::blueprint::Blueprint;
use super::plan_file::StoredPlan;
use crate::error::Result;
use crate::shards::folder::{describe_shard, is_litter, parse_shard_name};
use crate::shards::manifest::{ColumnEntry, Manifest, Totals};
use crate::shards::run::stored_tokenizer;
use crate::storage::{Location, PinnedFile, REQUESTS, try_map};

pub(crate) struct Unfinished {
    /// As if the shards so far were all. They have no checksums.
    pub manifest: Manifest,
    pub units: usize,
    pub finished_units: usize,
}

impl Unfinished {
    /// `None` if no job has claimed the folder.
    pub async fn find(folder: &Location) -> Result<Option<Self>> {
        let plans = StoredPlan::read_all(folder).await?;
        let Some(StoredPlan { plan, version, .. }) = plans.first() else {
            return Ok(None);
        };
        let mut listing = folder.list(is_litter).await?;
        listing.retain(|name, _| parse_shard_name(name).is_some());
        let files = listing
            .into_iter()
            .map(|(name, stat)| PinnedFile::new(folder.join(&name), stat));
        let shards = try_map(Vec::from_iter(files), REQUESTS, describe_shard).await?;
        // A job stores its tokenizer while it reads its first rows, and may have stopped before that.
        let tokenizer = stored_tokenizer(folder, &plan.tokenizer.fingerprint).await;
        let mut columns = Vec::new();
        if let Ok(tokenizer) = tokenizer {
            let blueprint = Blueprint::new(tokenizer, plan, *version)?;
            columns.extend(
                blueprint
                    .format
                    .schema
                    .fields()
                    .iter()
                    .map(|field| ColumnEntry::of(field)),
            );
        }
        Ok(Some(Self {
            units: StoredPlan::position_after(&plans).first_unit,
            finished_units: shards
                .iter()
                .filter(|shard| shard.note.next.is_none())
                .count(),
            manifest: Manifest {
                plan_id: plan.id.clone(),
                appends: plans.len() - 1,
                created_by: plan.created_by.clone(),
                tokenizer: plan.tokenizer.clone(),
                settings: plan.settings.clone(),
                columns,
                label_names: plan.labels.clone().and_then(|labels| labels.names),
                totals: Totals::of(&shards),
                inputs: plans
                    .iter()
                    .flat_map(|stored| stored.plan.inputs.clone())
                    .collect(),
                shards,
            },
        }))
    }
}
