//! Makes the manifest of a job whose units are all done, or of the shards that one has so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::resolved::ResolvedPlan;
use super::targets::labels::LabelScheme;
use super::unit::PlanUnits;
use crate::error::{Error, ErrorKind, Result};
use crate::run::manifest::{CREATED_BY, Manifest};
use crate::run::plan::StoredPlan;
use crate::run::{Draft, Log, Run, Writer, describe_draft, stored_tokenizer};
use crate::shard::entry::{Shard, Totals};
use crate::storage::{REQUESTS, try_map};

/// `finished` has the shards of the units that this process has run.
pub(super) async fn make_manifest(
    writer: &Writer,
    units_by_plan: &[Arc<PlanUnits>],
    finished: BTreeMap<usize, Vec<Shard>>,
) -> Result<Manifest> {
    let first = &units_by_plan[0];
    let last = &units_by_plan[units_by_plan.len() - 1];
    let shards = match finished.len() == last.numbers().end {
        true => finished.into_values().flatten().collect(),
        false => stored_shards(writer, units_by_plan, &finished).await?,
    };
    let labels = first.resolved.labels.as_ref();
    Ok(Manifest {
        plan_id: first.plan_id.clone(),
        appends: units_by_plan.len() - 1,
        created_by: CREATED_BY.into(),
        tokenizer: first.tokenizer_entry.clone(),
        settings: last.resolved.settings.to_map().try_into()?,
        columns: first.resolved.columns(),
        label_names: labels.and_then(|labels| labels.names.clone()),
        totals: Totals::of(&shards),
        inputs: units_by_plan
            .iter()
            .flat_map(|units| units.source.entries.clone())
            .collect(),
        shards,
    })
}

/// The shards of all units, of which other processes have run some.
async fn stored_shards(
    writer: &Writer,
    units_by_plan: &[Arc<PlanUnits>],
    finished: &BTreeMap<usize, Vec<Shard>>,
) -> Result<Vec<Shard>> {
    let writer = &Arc::new(writer.with_fresh_listing().await?);
    let mut shards = Vec::new();
    for units in units_by_plan {
        let by_unit = try_map(units.numbers(), REQUESTS, |unit| async move {
            if let Some(shards) = finished.get(&unit) {
                return Ok(shards.clone());
            }
            let stored = units.files(writer, unit).stored_shards().await?;
            if stored.next.is_some() {
                let cause = format!("unit {unit} is not finished; run the job again");
                return Err(Error::new(ErrorKind::Conflict, cause).in_file(writer.folder()));
            }
            Ok(stored.shards)
        });
        shards.extend(by_unit.await?.concat());
    }
    Ok(shards)
}

/// A look at a run that is not finished. It changes nothing in the folder.
pub(crate) struct Unfinished {
    /// As if the shards so far were all. They have no checksums.
    pub run: Run,
    pub units: usize,
    pub finished_units: usize,
}

impl Unfinished {
    pub async fn of(log: &Log, draft: &Draft) -> Result<Self> {
        let folder = log.folder();
        let plans = StoredPlan::read_all(folder, &draft.plans).await?;
        let Some(StoredPlan { plan, .. }) = plans.first() else {
            return Err(Error::data("the run has no plan").in_file(folder));
        };
        let shards = describe_draft(folder, draft).await?;
        // A job stores its tokenizer while it reads its first rows, and may have stopped before that.
        let tokenizer =
            stored_tokenizer(&folder.join(&draft.tokenizer), &plan.tokenizer.fingerprint).await;
        let columns = match tokenizer {
            Ok(tokenizer) => ResolvedPlan::new(tokenizer, plan)?.columns(),
            Err(_) => Vec::new(),
        };
        let finished_units = shards
            .iter()
            .filter(|shard| shard.note.next.is_none())
            .count();
        let manifest = Manifest {
            plan_id: plan.id.clone(),
            appends: plans.len() - 1,
            created_by: plan.created_by.clone(),
            tokenizer: plan.tokenizer.clone(),
            settings: plan.settings.clone().try_into()?,
            columns,
            label_names: LabelScheme::of(plan)?.and_then(|labels| labels.names),
            totals: Totals::of(&shards),
            inputs: plans
                .iter()
                .flat_map(|stored| stored.plan.inputs.clone())
                .collect(),
            shards,
        };
        Ok(Self {
            run: Run::of_draft(log, draft, manifest),
            units: plans.iter().map(|stored| stored.plan.units.len()).sum(),
            finished_units,
        })
    }
}
