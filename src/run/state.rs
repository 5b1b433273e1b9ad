//! What a commit says that a folder holds. Every path is relative to the folder.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::layout::{MANIFEST_COPY, TOKENIZER_FILES, record_folders};
use crate::tokenizer::files::names::RUN_FOLDER;

/// One of a run's plans. A run has a first plan, and one more for each append.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PlanEntry {
    /// A job that revises the plan writes it to a new file.
    pub file: String,
    /// The folder of its receipts and its records of reads.
    pub records: String,
    /// The numbers that its units have in the names of their shards.
    pub units: Range<usize>,
}

impl PlanEntry {
    /// Whether the two are one plan, of which one may be a revision.
    pub fn is_same_plan(&self, other: &Self) -> bool {
        self.records == other.records && self.units == other.units
    }
}

/// Whether `plans` are `first`, and then perhaps others.
pub(super) fn begin_with(plans: &[PlanEntry], first: &[PlanEntry]) -> bool {
    let mut pairs = plans.iter().zip(first);
    !first.is_empty()
        && plans.len() >= first.len()
        && pairs.all(|(one, other)| one.is_same_plan(other))
}

/// A number above that of every unit of the plans.
pub(super) fn end_of_units(plans: &[PlanEntry]) -> usize {
    plans.last().map_or(0, |last| last.units.end)
}

/// A finished run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub plans: Vec<PlanEntry>,
    /// The folder of the tokenizer's files.
    pub tokenizer: String,
    pub manifest: String,
}

impl Snapshot {
    /// The files that other tools expect at fixed paths, each with that path. The manifest comes last.
    pub(super) fn copied_files(&self) -> [(String, String); 3] {
        let copy = |name| {
            (
                format!("{}/{name}", self.tokenizer),
                format!("{RUN_FOLDER}/{name}"),
            )
        };
        let [tokenizer, config] = TOKENIZER_FILES.map(copy);
        [
            tokenizer,
            config,
            (self.manifest.clone(), MANIFEST_COPY.into()),
        ]
    }
}

/// A run whose shards are being written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Draft {
    pub plans: Vec<PlanEntry>,
    /// The folder of the tokenizer's files.
    pub tokenizer: String,
    /// The folder in which new shards wait. Without one, each takes its place as soon as it is written.
    pub waiting: Option<String>,
}

impl Draft {
    /// Whether it appends to the run or mends it. Otherwise it replaces the run.
    pub fn builds_on(&self, run: &Snapshot) -> bool {
        begin_with(&self.plans, &run.plans)
    }

    /// The run's shards of the units below this number are the draft's too.
    fn units_kept_of(&self, run: &Snapshot) -> usize {
        if self.builds_on(run) {
            end_of_units(&run.plans)
        } else {
            0
        }
    }

    /// A job on the draft may write visible shards of the units below this number.
    pub(super) fn units_written_in_place(&self) -> usize {
        if self.waiting.is_none() {
            end_of_units(&self.plans)
        } else {
            0
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum State {
    /// There is no run, and no draft.
    #[default]
    Empty,
    /// There is no finished run yet.
    Unfinished { draft: Draft },
    /// Readers see `run`, until `draft` is complete.
    Changing { run: Snapshot, draft: Draft },
    /// Readers see `run`, some of whose shards may still lie in `waiting`.
    Moving {
        run: Snapshot,
        waiting: Option<String>,
    },
    /// The folder shows the shards of `run`, and no others.
    Finished { run: Snapshot },
}

impl State {
    /// The run that readers see.
    pub fn run(&self) -> Option<&Snapshot> {
        match self {
            Self::Changing { run, .. } | Self::Moving { run, .. } | Self::Finished { run } => {
                Some(run)
            }
            Self::Empty | Self::Unfinished { .. } => None,
        }
    }

    pub fn draft(&self) -> Option<&Draft> {
        match self {
            Self::Unfinished { draft } | Self::Changing { draft, .. } => Some(draft),
            Self::Empty | Self::Moving { .. } | Self::Finished { .. } => None,
        }
    }

    /// The same run, if there is one, with this draft in place of any other.
    pub(super) fn with_draft(&self, draft: Draft) -> Self {
        match self.run().cloned() {
            Some(run) => Self::Changing { run, draft },
            None => Self::Unfinished { draft },
        }
    }

    /// The folder's visible shards of the units below this number are the draft's.
    pub(super) fn visible_units_of(&self, draft: &Draft) -> usize {
        let kept = self.run().map_or(0, |run| draft.units_kept_of(run));
        kept.max(draft.units_written_in_place())
    }

    /// Whether a draft is under way that will take the place of the finished run.
    pub fn is_replacing(&self) -> bool {
        matches!(self, Self::Changing { run, draft } if !draft.builds_on(run))
    }

    /// The folder in which shards wait, be they the draft's or the run's.
    pub(super) fn waiting(&self) -> Option<&str> {
        match self {
            Self::Moving { waiting, .. } => waiting.as_deref(),
            _ => self.draft()?.waiting.as_deref(),
        }
    }

    /// Those of the run, and then those of the draft.
    pub(super) fn plans(&self) -> impl Iterator<Item = &PlanEntry> {
        let of_run = self.run().into_iter().flat_map(|run| &run.plans);
        of_run.chain(self.draft().into_iter().flat_map(|draft| &draft.plans))
    }

    /// Every hidden file and folder that the state needs.
    pub(super) fn paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for plan in self.plans() {
            paths.push(plan.file.clone());
            paths.extend(record_folders(&plan.records));
        }
        let tokenizers = [
            self.run().map(|run| &run.tokenizer),
            self.draft().map(|draft| &draft.tokenizer),
        ];
        for folder in tokenizers.into_iter().flatten() {
            paths.extend(TOKENIZER_FILES.map(|name| format!("{folder}/{name}")));
        }
        paths.extend(self.run().map(|run| run.manifest.clone()));
        paths.extend(self.waiting().map(String::from));
        paths
    }
}
