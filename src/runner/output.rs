//! Decides whether a job writes one run or a run for each split, and which inputs go where.

use std::collections::{BTreeMap, HashMap};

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

    /// `dictionaries` are the input folders whose `dataset_dict.json` calls every subfolder a split.
    pub async fn divide(
        self,
        urls: &[&str],
        dictionaries: &[&str],
        handling: Splits,
    ) -> Result<Vec<RunOutput>> {
        let division = match handling {
            Splits::None => Division::Whole,
            Splits::Auto if self.permissions.append && !self.splits.is_empty() => {
                self.divide_append(urls)
            }
            Splits::Auto => Division::of(urls, dictionaries),
        };
        match division {
            Division::Splits(splits) => self.into_splits(urls, &splits).await,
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
        }])
    }

    async fn into_splits(mut self, urls: &[&str], splits: &[Split]) -> Result<Vec<RunOutput>> {
        if let Some(whole) = self.whole.take() {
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
            let inputs = Vec::from_iter((0..urls.len()).filter(|&input| splits[input] == split));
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
            });
        }
        Ok(destinations)
    }
}
