//! Which of a job's inputs are the ones that a folder's plans have. Each stands for one of those at most.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::planning::SurveyedJob;
use super::rereading::{Rereading, Suspects};
use crate::error::Result;
use crate::run::manifest::InputEntry;
use crate::run::plan::StoredPlan;
use crate::source::Surveyed;

pub(super) struct Pairing<'a> {
    job: &'a SurveyedJob<'a>,
    /// For each input of each plan, the index of the same one among the job's.
    pairs: Vec<Vec<Option<usize>>>,
    /// For each of the job's inputs.
    is_paired: Vec<bool>,
    /// For each plan, why some of its pairs may be wrong.
    doubts: Vec<Vec<String>>,
}

/// Indexes of a job's inputs, by the indexes of the plan's inputs that they may be.
type Proposals = BTreeMap<usize, usize>;

/// Files that planning cannot tell apart, as indexes among a plan's inputs and among the job's.
#[derive(Default)]
struct LookAlikes {
    planned: Vec<usize>,
    own: Vec<usize>,
}

impl LookAlikes {
    /// Each round gives every file another partner. The first keeps their order, as moving a folder does.
    fn pairs_of_round(&self, round: usize) -> impl Iterator<Item = (usize, usize)> {
        let rounds = self.planned.len().max(self.own.len());
        let planned = self
            .planned
            .iter()
            .enumerate()
            .filter(move |_| round < rounds);
        planned.filter_map(move |(place, &planned)| {
            Some((planned, *self.own.get((place + round) % rounds)?))
        })
    }
}

impl<'a> Pairing<'a> {
    /// Pairs the files that have one path, and in which planning sees no difference. A stream is always new.
    pub fn by_path(job: &'a SurveyedJob<'a>, plans: &[StoredPlan]) -> Self {
        let files = job
            .inputs
            .iter()
            .enumerate()
            .filter(|(_, input)| !input.entry.is_stream);
        let by_url: HashMap<&str, usize> = files
            .map(|(index, input)| (input.entry.url.as_str(), index))
            .collect();
        let mut is_paired = vec![false; job.inputs.len()];
        let mut pair = |planned: &InputEntry| {
            let mut named = planned.urls().filter_map(|url| by_url.get(url).copied());
            let index = named
                .find(|&index| !is_paired[index] && planned.looks_like(&job.inputs[index].entry))?;
            is_paired[index] = true;
            Some(index)
        };
        // Where a file has taken the path of an earlier input, the later plan has it.
        let pairs = plans
            .iter()
            .rev()
            .map(|stored| stored.plan.inputs.iter().map(&mut pair).collect());
        let mut pairs = Vec::from_iter(pairs);
        pairs.reverse();
        Self {
            job,
            pairs,
            is_paired,
            doubts: vec![Vec::new(); plans.len()],
        }
    }

    /// Parts the pairs whose content differs. For an append, it then pairs the files that have been moved.
    pub async fn go_by_content(
        &mut self,
        plans: &[StoredPlan],
        rereading: &Rereading<'_>,
    ) -> Result<()> {
        for (number, stored) in plans.iter().enumerate() {
            let paired = self.pairs[number]
                .iter()
                .enumerate()
                .filter_map(|(planned, own)| Some((planned, (*own)?)));
            let is_touched = |&(planned, own): &(usize, usize)| {
                !stored.plan.inputs[planned].is_untouched(&self.job.inputs[own].entry)
            };
            let touched = paired.filter(is_touched).collect();
            self.try_pairs(number, stored, touched, rereading).await?;
        }
        if self.job.appends {
            for (number, stored) in plans.iter().enumerate() {
                self.pair_moved(number, stored, rereading).await?;
            }
        }
        Ok(())
    }

    async fn pair_moved(
        &mut self,
        number: usize,
        stored: &StoredPlan,
        rereading: &Rereading<'_>,
    ) -> Result<()> {
        let mut groups = self.look_alikes(number, stored)?;
        for round in 0.. {
            let is_open = |planned: usize| self.pairs[number][planned].is_none();
            let is_free = |own: usize| !self.is_paired[own];
            groups.retain(|group| {
                let has_both = group.planned.iter().copied().any(is_open)
                    && group.own.iter().copied().any(is_free);
                has_both && group.pairs_of_round(round).next().is_some()
            });
            if groups.is_empty() {
                break;
            }
            let may_be_moved = |&(planned, own): &(usize, usize)| {
                let was = &stored.plan.inputs[planned];
                let is = &self.job.inputs[own].entry;
                is_open(planned)
                    && is_free(own)
                    && was.urls().all(|url| url != is.url)
                    && was.looks_like(is)
            };
            let pairs = groups.iter().flat_map(|group| group.pairs_of_round(round));
            let proposals = pairs.filter(may_be_moved).collect();
            self.try_pairs(number, stored, proposals, rereading).await?;
        }
        Ok(())
    }

    /// Groups the unpaired files of a plan and of the job.
    fn look_alikes(&self, number: usize, stored: &StoredPlan) -> Result<Vec<LookAlikes>> {
        let reading = self.job.settings.reading()?;
        let look = |entry: &InputEntry| {
            let identity = (!stored.is_outdated).then(|| entry.identity.clone());
            // The same bytes in another partition give other rows.
            (entry.bytes, identity, reading.partitions(&entry.url))
        };
        let mut groups = HashMap::<_, LookAlikes>::new();
        for (own, input) in self.job.inputs.iter().enumerate() {
            if !self.is_paired[own] && !input.entry.is_stream {
                groups.entry(look(&input.entry)).or_default().own.push(own);
            }
        }
        for (index, planned) in stored.plan.inputs.iter().enumerate() {
            if self.pairs[number][index].is_none() && !planned.is_stream {
                groups.entry(look(planned)).or_default().planned.push(index);
            }
        }
        Ok(groups.into_values().collect())
    }

    /// Makes the proposed pairs whose content is the same, and unmakes the others.
    async fn try_pairs(
        &mut self,
        number: usize,
        stored: &StoredPlan,
        proposals: Proposals,
        rereading: &Rereading<'_>,
    ) -> Result<()> {
        let inputs = &self.job.inputs;
        let file_of =
            |(&planned, &own): (&usize, &usize)| Some((planned, inputs[own].input.file()?));
        let files: Suspects = proposals.iter().filter_map(file_of).collect();
        let findings = rereading.check(stored, &files).await?;
        for (planned, own) in proposals {
            let is_same = !findings.differing.contains(&planned);
            self.pairs[number][planned] = is_same.then_some(own);
            self.is_paired[own] = is_same;
            if findings.unknown.contains(&planned) {
                self.doubts[number].push(format!(
                    "the input {} may have changed, and the record of what was read from it is lost",
                    inputs[own].entry.url
                ));
            }
        }
        Ok(())
    }

    pub fn doubts(&self, number: usize) -> Vec<String> {
        self.doubts[number].clone()
    }

    /// The inputs of the plan of this number that the job lacks.
    pub fn unpaired<'p>(
        &self,
        number: usize,
        stored: &'p StoredPlan,
    ) -> impl Iterator<Item = &'p InputEntry> {
        let pairs = stored.plan.inputs.iter().zip(&self.pairs[number]);
        pairs.filter_map(|(planned, own)| own.is_none().then_some(planned))
    }

    /// The job's inputs that no plan has.
    pub fn new_inputs(&self) -> Vec<&'a Surveyed> {
        let inputs = self.job.inputs.iter().zip(&self.is_paired);
        inputs
            .filter_map(|(&input, is_paired)| (!is_paired).then_some(input))
            .collect()
    }

    /// For each input of each plan, the same one among the job's.
    pub fn by_plan(&self) -> Vec<Vec<Option<&'a Surveyed>>> {
        let inputs = &self.job.inputs;
        let of_plan =
            |pairs: &Vec<Option<usize>>| pairs.iter().map(|own| Some(inputs[(*own)?])).collect();
        self.pairs.iter().map(of_plan).collect()
    }

    /// Each input that the job has under a new path, with that path.
    pub fn moves<'p>(&self, plans: &'p [StoredPlan]) -> Vec<(&'p InputEntry, &'a str)> {
        let planned = plans.iter().flat_map(|stored| &stored.plan.inputs);
        let pairs = planned.zip(self.by_plan().into_iter().flatten());
        let located = pairs.filter_map(|(planned, own)| Some((planned, own?.entry.url.as_str())));
        located
            .filter(|(planned, url)| planned.urls().all(|known| known != *url))
            .collect()
    }

    /// For each folder that has moved, as its files show, its former and its present URL.
    pub fn moved_folders<'p>(&self, plans: &'p [StoredPlan]) -> BTreeSet<(&'p str, &'a str)> {
        let moves = self
            .moves(plans)
            .into_iter()
            .filter(|(planned, _)| planned.bytes > 0);
        moves
            .filter_map(|(planned, url)| differing_folders(planned.latest_url(), url))
            .collect()
    }
}

/// What is left of two URLs without the last parts that they share. `None` if their file names differ.
fn differing_folders<'f, 'p>(former: &'f str, present: &'p str) -> Option<(&'f str, &'p str)> {
    let parts = former.rsplit('/').zip(present.rsplit('/'));
    let shared: usize = parts
        .take_while(|(one, other)| one == other)
        .map(|(part, _)| part.len() + 1)
        .sum();
    let folder = |url: &str| url.len().saturating_sub(shared);
    (shared > 0).then(|| (&former[..folder(former)], &present[..folder(present)]))
}
