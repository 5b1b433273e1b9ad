//! A job that takes its settings from another run, so that its shards suit the same model.

use super::options::JobSettings;
use super::precedent::Precedent;
use super::targets::Decisions;
use crate::error::{Error, Result};
use crate::run::plan::StoredPlan;
use crate::run::{Run, no_run, split_runs};
use crate::source::InputOptions;
use crate::storage::runtime::block_on;
use crate::storage::{Location, Locator, Stores};
use crate::tokenizer::Tokenizer;

/// What a job has taken from another run.
#[derive(Clone)]
pub(super) struct Example {
    pub run: Precedent,
    decisions: Decisions,
}

/// The run in the folder, or that of its first split.
async fn find_run(folder: &Location) -> Result<Run> {
    if let Some(run) = Run::find(folder).await? {
        return Ok(run);
    }
    let first_split = split_runs(folder).await?.into_iter().next();
    let (_, folder) = first_split.ok_or_else(|| no_run(folder))?;
    Run::find(&folder).await?.ok_or_else(|| no_run(&folder))
}

impl Example {
    pub fn read(folder: &str, stores: &Stores) -> Result<(Self, Tokenizer)> {
        let run = block_on(find_run(&Locator::new(stores).locate(folder)?))?;
        let plans = run.state.run().map_or(&[][..], |snapshot| &snapshot.plans);
        let first = block_on(StoredPlan::read_all(
            &run.folder,
            &plans[..plans.len().min(1)],
        ))?;
        let Some(StoredPlan { plan, .. }) = first.first() else {
            return Err(Error::data("the run has lost its plan").in_file(&run.folder));
        };
        let example = Self {
            run: Precedent::of(plan)?,
            decisions: plan.decisions.clone(),
        };
        Ok((example, run.tokenizer()?))
    }

    pub fn context_size(&self) -> Option<usize> {
        self.run.settings.options.context_size
    }

    /// What the other run's targets have decided, as far as it holds for a job with these settings.
    pub fn decisions_for(&self, settings: &JobSettings) -> Decisions {
        let mut inherited = Decisions::new();
        for target in settings.targets() {
            let key = target.noun().plural;
            if let Some(decision) = self.decisions.get(key)
                && target.inherits(settings, &self.run.settings)
            {
                inherited.insert(key.into(), decision.clone());
            }
        }
        inherited
    }

    /// Takes back what was inherited and would contradict an override. `names_columns` says that the job has
    /// named its text columns.
    pub fn yield_to_overrides(&self, settings: &mut JobSettings, names_columns: bool) {
        let inherited = &self.run.settings;
        let input = &mut settings.input;
        let names_columns = names_columns || input.column != inherited.input.column;
        match (names_columns, input.template == inherited.input.template) {
            (true, true) => input.template = None,
            (false, false) => {
                input.column = InputOptions::new().column;
                settings.more_columns.clear();
            }
            _ => {}
        }
        if settings.label_column.is_none() && inherited.label_column.is_some() {
            settings.label_names.clear();
            settings.label_separator = None;
        }
        let typed = settings.typed_columns();
        settings
            .types
            .retain(|name, _| typed.contains(name) || !inherited.types.contains_key(name));
    }
}
