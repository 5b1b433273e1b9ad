//! Decides whether a job writes one run or a run for each split, and which inputs go where.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::claim::{FoundFolder, Permissions};
use crate::error::{Error, ErrorKind, Result};
use crate::options::choice;
use crate::run::split_runs;
use crate::run::splits::{self, Division, Split, common_folder, splits_of};
use crate::storage::Location;

choice! {
    /// What a job does with inputs that fall into the splits of a data set.
    #[derive(Default)]
    pub enum Splits for "splits" {
        /// It writes a run for each, in `train`, `validation` and `test` below the output.
        #[default]
        Auto = "auto",
        /// It pools them in one run.
        None = "none",
    }
}

/// A job's output folder, as the job finds it.
pub(super) struct FoundOutput {
    root: Location,
    permissions: Permissions,
    /// The folder itself, unless it holds the runs of splits.
    whole: Option<FoundFolder>,
    splits: BTreeMap<Split, FoundFolder>,
}

/// One of the runs that a job writes.
pub(super) struct RunOutput {
    pub split: Option<Split>,
    pub folder: FoundFolder,
    /// Indexes among the job's inputs.
    pub inputs: Vec<usize>,
    /// It takes only a share of their rows, since some are held out.
    pub shares_inputs: bool,
}

impl RunOutput {
    /// Whether its rows are taken from the inputs of `train`.
    pub fn is_held_out(&self) -> bool {
        self.shares_inputs && self.split != Some(Split::Train)
    }
}

/// The split from whose inputs a split takes its rows.
fn source_of(split: Split, held_out: &[Split]) -> Split {
    if held_out.contains(&split) {
        Split::Train
    } else {
        split
    }
}

async fn open_splits(
    root: &Location,
    permissions: Permissions,
) -> Result<BTreeMap<Split, FoundFolder>> {
    let mut found = BTreeMap::new();
    for (split, folder) in split_runs(root).await? {
        found.insert(split, FoundFolder::open(&folder, permissions).await?);
    }
    Ok(found)
}

impl FoundOutput {
    pub async fn open(root: &Location, permissions: Permissions) -> Result<Self> {
        let mut output = Self {
            root: root.clone(),
            permissions,
            whole: None,
            splits: BTreeMap::new(),
        };
        match FoundFolder::open(root, permissions).await {
            Err(error) if error.kind() == ErrorKind::Conflict => {
                output.splits = open_splits(root, permissions).await?;
                if output.splits.is_empty() {
                    return Err(error);
                }
            }
            whole => output.whole = Some(whole?),
        }
        Ok(output)
    }

    pub fn folders(&self) -> impl Iterator<Item = &FoundFolder> {
        self.whole.iter().chain(self.splits.values())
    }

    fn planned_urls(&self) -> Vec<&str> {
        let inputs = self.folders().flat_map(FoundFolder::planned_inputs);
        inputs.map(|input| input.latest_url()).collect()
    }

    fn conflict(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Conflict, cause).in_file(&self.root)
    }

    /// `dictionaries` are the input folders whose `dataset_dict.json` calls every subfolder a split. The splits
    /// `held_out` take their rows from the inputs of `train`, which are all inputs unless those fall into splits.
    pub async fn divide(
        self,
        urls: &[&str],
        dictionaries: &[&str],
        handling: Splits,
        held_out: &[Split],
    ) -> Result<Vec<RunOutput>> {
        let division = match handling {
            Splits::None => Division::Whole,
            Splits::Auto
                if self.permissions.append
                    && !held_out.is_empty()
                    && self.stays_whole_with(urls, dictionaries) =>
            {
                Division::Whole
            }
            Splits::Auto if self.permissions.append && !self.splits.is_empty() => {
                self.divide_append(urls)
            }
            Splits::Auto => Division::of(urls, dictionaries),
        };
        match division {
            Division::Splits(splits) => {
                self.check_may_hold_out(&splits, held_out)?;
                self.into_splits(urls, &splits, held_out).await
            }
            Division::Whole if !held_out.is_empty() => {
                self.into_splits(urls, &vec![Split::Train; urls.len()], held_out).await
            }
            Division::Unclear(others) if self.permissions.append && !self.splits.is_empty() => Err(self.conflict(format!(
                "the folder holds splits, and nothing says which of them takes {}; append to that split's own folder",
                splits::listed(&others)
            ))),
            Division::Unclear(others) => Err(Error::data(format!(
                "the inputs are the splits of a data set, and the paths of these do not tell one of train, validation and test: {}; \
                 name only the others, or pass ⟦splits=none⟧ to pool all",
                splits::listed(&others)
            ))),
            Division::Whole => {
                if handling == Splits::Auto && self.permissions.append {
                    self.check_pools_no_splits(urls)?;
                }
                self.into_whole(urls).await
            }
        }
    }

    /// Whether these inputs and those that the folder has read are together no splits of a data set.
    fn stays_whole_with(&self, urls: &[&str], dictionaries: &[&str]) -> bool {
        let all = BTreeSet::from_iter(self.planned_urls().into_iter().chain(urls.iter().copied()));
        Division::of(&Vec::from_iter(all), dictionaries) == Division::Whole
    }

    fn check_may_hold_out(&self, of_inputs: &[Split], held_out: &[Split]) -> Result<()> {
        if let Some(split) = held_out.iter().find(|split| of_inputs.contains(split)) {
            return Err(Error::usage(format!(
                "the inputs have the split {split} already; leave it out of ⟦hold_out⟧, or pass ⟦splits=none⟧ to pool \
                 all inputs and divide them anew"
            )));
        }
        if !held_out.is_empty() && !of_inputs.contains(&Split::Train) && !self.permissions.append {
            return Err(Error::usage(
                "⟦hold_out⟧ takes rows from the split train, which the inputs lack; pass ⟦splits=none⟧ to pool them",
            ));
        }
        Ok(())
    }

    /// An append must not read a file for another split than before, which would put test rows among those of training.
    fn check_none_changes_split(
        &self,
        urls: &[&str],
        splits: &[Split],
        held_out: &[Split],
    ) -> Result<()> {
        if !self.permissions.append || held_out.is_empty() {
            return Ok(());
        }
        let split_of = HashMap::<_, _>::from_iter(urls.iter().copied().zip(splits));
        for (&split, folder) in &self.splits {
            let was = source_of(split, held_out);
            for url in folder.planned_inputs().map(|input| input.latest_url()) {
                if let Some(is) = split_of.get(url).filter(|&&&is| is != was) {
                    return Err(self.conflict(format!(
                        "{url} has been read for the split {split}, and this job would read it for {is}; name only \
                         the new files, or pass ⟦splits⟧ as before"
                    )));
                }
            }
        }
        Ok(())
    }

    /// An append may bring a single split, or a new file in a folder that was a split's.
    fn divide_append<'a>(&self, urls: &[&'a str]) -> Division<'a> {
        let planned = self.planned_urls();
        let data_set = common_folder(&planned);
        let (inside, outside): (Vec<&str>, Vec<&str>) =
            urls.iter().partition(|url| url.starts_with(data_set));
        let mut split_of = HashMap::new();
        for group in [[planned, inside].concat(), outside] {
            split_of.extend(group.iter().copied().zip(splits_of(&group)));
        }
        let mut splits = Vec::new();
        let mut others = Vec::new();
        for &url in urls {
            match split_of[url] {
                Some(split) => splits.push(split),
                None => others.push(url),
            }
        }
        if others.is_empty() {
            Division::Splits(splits)
        } else {
            Division::Unclear(others)
        }
    }

    fn check_pools_no_splits(&self, urls: &[&str]) -> Result<()> {
        let all = [&self.planned_urls(), urls].concat();
        match Division::of(&all, &[]) {
            Division::Splits(splits) => Err(self.conflict(format!(
                "with these inputs the run would pool the splits {}; choose another output, or pass ⟦splits=none⟧",
                splits::names(splits)
            ))),
            Division::Whole | Division::Unclear(_) => Ok(()),
        }
    }

    async fn into_whole(mut self, urls: &[&str]) -> Result<Vec<RunOutput>> {
        if self
            .splits
            .values()
            .any(|folder| !folder.may_be_vacated(&[]))
        {
            return Err(self.conflict(format!(
                "the folder holds the splits {}, and this job writes a single run; choose another output, or delete the folder",
                splits::names(self.splits.keys().copied())
            )));
        }
        for folder in std::mem::take(&mut self.splits).into_values() {
            folder.vacate().await?;
        }
        let folder = match self.whole {
            Some(folder) => folder,
            None => FoundFolder::open(&self.root, self.permissions).await?,
        };
        Ok(vec![RunOutput {
            split: None,
            folder,
            inputs: (0..urls.len()).collect(),
            shares_inputs: false,
        }])
    }

    async fn into_splits(
        mut self,
        urls: &[&str],
        splits: &[Split],
        held_out: &[Split],
    ) -> Result<Vec<RunOutput>> {
        self.check_none_changes_split(urls, splits, held_out)?;
        if let Some(whole) = self.whole.take() {
            if !whole.may_be_vacated(urls) && !held_out.is_empty() {
                return Err(self.conflict(
                    "the folder holds a single run, and ⟦hold_out⟧ writes splits; choose another output, or delete the folder",
                ));
            }
            if !whole.may_be_vacated(urls) {
                return Err(self.conflict(format!(
                    "the folder holds a single run, and the inputs fall into the splits {}; choose another output, \
                     delete the folder, or pass ⟦splits=none⟧ to pool them",
                    splits::names(splits.iter().copied())
                )));
            }
            whole.vacate().await?;
            self.splits = open_splits(&self.root, self.permissions).await?;
        }
        let mut destinations = Vec::new();
        for split in Split::ALL {
            let source = source_of(split, held_out);
            let inputs = Vec::from_iter((0..urls.len()).filter(|&input| splits[input] == source));
            let folder = match self.splits.remove(&split) {
                None if inputs.is_empty() => continue,
                None => FoundFolder::open(&self.root.join(split.name()), self.permissions).await?,
                Some(folder) if !inputs.is_empty() => folder,
                Some(folder) if folder.may_be_vacated(&[]) => {
                    folder.vacate().await?;
                    continue;
                }
                Some(folder) if self.permissions.append => folder,
                Some(_) => {
                    return Err(self.conflict(format!(
                        "the folder holds the split {split}, which the inputs lack and whose labels might not match; \
                         delete that split's folder, or choose another output"
                    )));
                }
            };
            destinations.push(RunOutput {
                split: Some(split),
                folder,
                inputs,
                shares_inputs: source == Split::Train && !held_out.is_empty(),
            });
        }
        Ok(destinations)
    }
}
