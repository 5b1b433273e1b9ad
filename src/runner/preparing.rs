//! From a job's description to its plan: finds and surveys the inputs, and claims the folders of its runs.

use std::collections::HashSet;
use std::sync::Arc;

use super::claim::FoundFolder;
use super::hold_out::Shares;
use super::job::EncodeJob;
use super::layouts::RowLayouts;
use super::like::Example;
use super::options::JobSettings;
use super::output::{FoundOutput, RunOutput};
use super::plan::Plan;
use super::planned_run::PlannedRun;
use super::planning::{RunColumns, Sharing, SurveyedJob};
use super::precedent::{self, Precedent};
use super::summary::PlanningNotes;
use super::targets::labels;
use crate::error::{Error, Result};
use crate::options::Padding;
use crate::pipeline::Pool;
use crate::run::manifest::InputEntry;
use crate::run::splits::refuse_partial;
use crate::source::{FoundInputs, InputOptions, LookAhead, survey, warnings};
use crate::storage::runtime::spawn_blocking;
use crate::storage::{Location, Locator};
use crate::tokenizer::Tokenizer;

impl EncodeJob {
    /// The tokenizer as the output's run has it, or else the example, and that run's settings. If neither has this
    /// tokenizer, it stays as it is.
    fn follow_precedent(
        &self,
        tokenizer: Tokenizer,
        output: &FoundOutput,
    ) -> Result<(Tokenizer, Option<JobSettings>)> {
        // Claiming the folder reports a plan that cannot be read.
        let own = output
            .folders()
            .find_map(FoundFolder::first_plan)
            .and_then(|plan| Precedent::of(plan).ok());
        let example = self.example.as_ref().map(|example| &example.run);
        for run in own.iter().chain(example) {
            if let Some(as_in_run) = run.recognize(&tokenizer)? {
                return Ok((as_in_run, Some(run.settings.clone())));
            }
        }
        Ok((tokenizer, None))
    }

    /// The settings as a plan stores them, with every default written out.
    fn complete_settings(
        &self,
        tokenizer: &Tokenizer,
        earlier: Option<&JobSettings>,
    ) -> Result<JobSettings> {
        let mut settings = self.settings.clone();
        settings.drop_empty_names();
        if let [first, more @ ..] = &self.columns[..] {
            settings.input.column.clone_from(first);
            settings.more_columns = more.to_vec();
        }
        if let Some(example) = &self.example {
            example.yield_to_overrides(&mut settings, !self.columns.is_empty());
        }
        settings.settle_spellings()?;
        precedent::decide(&mut settings, tokenizer, earlier)?;
        settings.options.padding.get_or_insert(Padding::MaxLength);
        settings.options = tokenizer.complete(&settings.options);
        let is_padded = !RowLayouts::new(&settings, tokenizer)?.pads[0].is_none();
        settings.pad_token = tokenizer
            .pad_token()
            .filter(|_| is_padded)
            .map(String::from);
        Ok(settings)
    }

    fn context_size_origin(&self, tokenizer: &Tokenizer, settings: &JobSettings) -> &'static str {
        let inherited = self.example.as_ref().and_then(Example::context_size);
        match self.settings.options.context_size {
            Some(size) if inherited == Some(size) => "as in the other run",
            Some(_) => "as requested",
            None if settings.options.context_size == Some(tokenizer.context_size()) => {
                tokenizer.context().origin
            }
            None => "as in the folder's run",
        }
    }

    pub(super) async fn prepare(
        &self,
        given: Tokenizer,
        sharing: Sharing,
        pool: &Pool,
    ) -> Result<Plan> {
        let mut notes = PlanningNotes::start(&given);
        let locator = Locator::new(&self.stores);
        let root = locator.locate(&self.output)?;
        if root.is_read_only() {
            return Err(Error::usage(
                "an http(s) or hf URL can be read but not written; use a folder, s3://, gs:// or az://",
            ));
        }
        let unhashed = given.clone();
        let _fingerprinting = spawn_blocking(move || unhashed.fingerprint().len());

        let claiming = async {
            let output = FoundOutput::open(&root, self.permissions()).await?;
            let (tokenizer, earlier) = self.follow_precedent(given.clone(), &output)?;
            let settings = self.complete_settings(&tokenizer, earlier.as_ref())?;
            notes.context_size_origin = self.context_size_origin(&tokenizer, &settings);
            notes.warnings.extend(length_warning(&tokenizer, &settings));
            let reading = Arc::new(settings.reading()?);
            let found = self
                .find_inputs(&locator, &root, &output, &settings.input)
                .await?;
            let urls = Vec::from_iter(found.inputs.iter().map(|input| input.name()));
            let urls = Vec::from_iter(urls.iter().map(String::as_str));
            refuse_partial(&urls, |folder| self.inputs.spells_out(folder))?;
            let held_out = Shares::of(&settings)?.map(|shares| shares.splits());
            let destinations = output
                .divide(
                    &urls,
                    &found.dictionaries(),
                    self.settings.splits,
                    &held_out.unwrap_or_default(),
                )
                .await?;
            notes.left_out_files = found.left_out;
            notes.left_out_runs = found.left_out_runs;

            let inputs = survey(found.inputs, &reading).await?;
            notes.warnings.extend(warnings(&inputs, &settings.input));
            let example = self.example.as_ref();
            let inherited = example
                .map(|example| example.decisions_for(&settings))
                .unwrap_or_default();
            notes.has_inherited_labels = inherited.contains_key(labels::NOUN.plural);
            let job = SurveyedJob {
                tokenizer: &tokenizer,
                settings: &settings,
                inputs: inputs.iter().collect(),
                appends: self.settings.append,
                sharing,
                inherited: &inherited,
                agreed: None,
                look_ahead: &LookAhead {
                    options: &settings.input,
                    stores: &self.stores,
                    pool,
                },
            };
            job.check_types()?;
            notes.as_in_earlier_run = precedent::departures(&job, &given);
            let runs = self.claim(&job, destinations, &mut notes).await?;
            Ok(Plan::new(root.clone(), runs, notes))
        };
        self.progress.unless_cancelled(claiming).await
    }

    async fn find_inputs(
        &self,
        locator: &Locator,
        root: &Location,
        output: &FoundOutput,
        options: &InputOptions,
    ) -> Result<FoundInputs> {
        // A plan goes on with the commits of the hub's data sets that it began with.
        for input in output.folders().flat_map(FoundFolder::inputs_to_read) {
            if let Some(commit) = &input.commit {
                locator.pin(input.latest_url(), commit)?;
            }
        }
        // What a plan has taken for data stays data, though a later release may tell it from data.
        let planned = output.folders().flat_map(FoundFolder::planned_inputs);
        let planned: HashSet<&str> = planned.map(InputEntry::latest_url).collect();
        self.inputs
            .find(locator, Some(root), options, |url| planned.contains(url))
            .await
    }

    async fn claim(
        &self,
        job: &SurveyedJob<'_>,
        destinations: Vec<RunOutput>,
        notes: &mut PlanningNotes,
    ) -> Result<Vec<PlannedRun>> {
        let agreed = agree_on_columns(job, &destinations).await?;
        let mut runs = Vec::new();
        for destination in destinations {
            match self
                .claim_run(job, destination, agreed.as_ref(), notes)
                .await
            {
                Ok(run) => runs.push(run),
                Err(error) => {
                    futures::future::join_all(
                        runs.iter().map(|run| run.give_up(self.can_resume())),
                    )
                    .await;
                    return Err(error);
                }
            }
        }
        Ok(runs)
    }

    async fn claim_run(
        &self,
        job: &SurveyedJob<'_>,
        destination: RunOutput,
        agreed: Option<&RunColumns>,
        notes: &mut PlanningNotes,
    ) -> Result<PlannedRun> {
        let mut inputs = Vec::from_iter(destination.inputs.iter().map(|&input| job.inputs[input]));
        let mut copies = Vec::new();
        if destination.is_held_out() {
            for input in inputs {
                copies.push(input.copy().await?);
            }
            inputs = copies.iter().collect();
        }
        let settings = JobSettings {
            own_share: destination.split.filter(|_| destination.shares_inputs),
            ..job.settings.clone()
        };
        let share = SurveyedJob {
            inputs,
            settings: &settings,
            agreed,
            ..*job
        };
        let claimed = destination.folder.claim(&share).await?;
        PlannedRun::claimed(destination.split, claimed, &share, &self.stores, notes)
    }
}

/// The columns that all splits share: those of a split that is finished, or else what all inputs together decide.
async fn agree_on_columns(
    job: &SurveyedJob<'_>,
    destinations: &[RunOutput],
) -> Result<Option<RunColumns>> {
    if destinations
        .iter()
        .all(|destination| destination.split.is_none())
    {
        return Ok(None);
    }
    match destinations
        .iter()
        .find_map(|destination| destination.folder.finished_plan())
    {
        Some(plan) => RunColumns::of(plan).map(Some),
        None => {
            let inputs_of = |split: &RunOutput| {
                split
                    .inputs
                    .iter()
                    .map(|&input| job.inputs[input])
                    .collect()
            };
            let with_own_inputs = destinations.iter().filter(|split| !split.is_held_out());
            let splits: Vec<Vec<_>> = with_own_inputs.map(inputs_of).collect();
            job.decide_columns(&splits).await.map(Some)
        }
    }
}

/// Rows beyond the model's positions are not refused, since they may be for another model with the same tokenizer.
fn length_warning(tokenizer: &Tokenizer, settings: &JobSettings) -> Option<String> {
    let positions = tokenizer.context().positions?;
    let size = settings.options.context_size?;
    (size > positions).then(|| {
        format!(
            "the context size is {size}, and by its config.json {} has positions for {positions} tokens; \
             longer rows need a model with more",
            tokenizer.name()
        )
    })
}
