//! Checks a finished run for damage.

use serde::Serialize;

use super::finished::{Run, no_run, split_runs};
use super::layout::{self, is_private, parse_shard_name};
use super::manifest::Manifest;
use super::seal::{if_readable, read_bytes};
use super::state::{Snapshot, State};
use crate::error::{ErrorKind, Result};
use crate::shard::entry::{Shard, Totals};
use crate::storage::runtime::{self, block_on};
use crate::storage::{Listing, Locator, PinnedFile, try_map};
use crate::tokenizer::files::names::TOKENIZER_FILE;

/// Something that [`Run::verify`] found wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The file, relative to the run's folder.
    pub file: String,
    /// What is wrong. It starts with `missing`, `damaged` or `extra`, or for a split with `mismatched`.
    pub cause: String,
}

impl Problem {
    fn new(file: &str, cause: impl Into<String>) -> Self {
        Self {
            file: file.into(),
            cause: cause.into(),
        }
    }
}

/// What has been found in one run, or in all runs of a folder of splits.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// The folder, as a full path or URL.
    pub folder: String,
    /// What is wrong, with files named from that folder.
    pub problems: Vec<Problem>,
    /// The number of shards that the manifests list.
    pub shards: usize,
    /// The counts over those.
    pub totals: Totals,
}

impl Verification {
    /// Does [`Run::verify`] on the run in a folder, or on that of each of its splits.
    pub fn of(folder: &str) -> Result<Self> {
        let folder = Locator::default().locate(folder)?;
        let mut verification = Self {
            folder: folder.to_string(),
            ..Self::default()
        };
        if let Some(run) = block_on(Run::find(&folder))? {
            verification.add(&run, "")?;
            return Ok(verification);
        }
        let splits = block_on(split_runs(&folder))?;
        if splits.is_empty() {
            return Err(no_run(&folder));
        }
        let mut first = None;
        for (split, own) in splits {
            let run = block_on(Run::find(&own))?.ok_or_else(|| no_run(&own))?;
            verification.add(&run, &format!("{split}/"))?;
            let (first_split, first_manifest) =
                first.get_or_insert_with(|| (split, run.manifest.clone()));
            if let Some(what) = mismatch(first_manifest, &run.manifest) {
                let cause = format!("mismatched: it has {what} than {first_split}");
                verification
                    .problems
                    .push(Problem::new(split.name(), cause));
            }
        }
        Ok(verification)
    }

    /// `prefix` leads from the folder that was named to the run's.
    fn add(&mut self, run: &Run, prefix: &str) -> Result<()> {
        for mut problem in run.verify()? {
            problem.file.insert_str(0, prefix);
            self.problems.push(problem);
        }
        self.shards += run.manifest.shards.len();
        self.totals += run.totals();
        Ok(())
    }
}

/// What keeps two runs from being splits of one data set. A test set may have no labels.
fn mismatch(one: &Manifest, other: &Manifest) -> Option<&'static str> {
    if one.tokenizer.fingerprint != other.tokenizer.fingerprint {
        return Some("another tokenizer");
    }
    let (names, other_names) = one.label_names.as_ref().zip(other.label_names.as_ref())?;
    (names != other_names).then_some("other label names")
}

/// What is wrong with a shard's file, if anything.
async fn damage(expected: &Shard, file: &PinnedFile) -> Result<Option<String>> {
    if file.size() != expected.bytes {
        return Ok(Some(format!(
            "it has {} bytes, not {}",
            file.size(),
            expected.bytes
        )));
    }
    let found = match Shard::measure(&expected.name, file).await {
        Err(error) if error.kind() == ErrorKind::Data => return Ok(Some(error.cause().into())),
        found => found?,
    };
    let rows: u64 = found.row_groups.iter().sum();
    Ok(if found.checksum != expected.checksum {
        Some("its checksum is wrong".into())
    } else if found != *expected || rows != expected.note.totals.rows {
        Some("its counts are not the manifest's".into())
    } else {
        None
    })
}

async fn check_shard(expected: Shard, file: Option<PinnedFile>) -> Result<Option<Problem>> {
    let cause = match file {
        None => Some("missing: run the job again to restore it".into()),
        Some(file) => damage(&expected, &file)
            .await?
            .map(|damage| format!("damaged: {damage}; delete it and run the job again")),
    };
    Ok(cause.map(|cause| Problem::new(&expected.name, cause)))
}

impl Run {
    /// Reads every shard, and compares it with the manifest. No problems means that all is well.
    pub fn verify(&self) -> Result<Vec<Problem>> {
        let mut problems = block_on(self.check_files())?;
        if Totals::of(&self.manifest.shards) != self.manifest.totals {
            let cause = "damaged: its totals are not the sum of its shards";
            problems.push(Problem::new(layout::MANIFEST_COPY, cause));
        }
        match self.tokenizer() {
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            Err(error) => {
                let file = format!("{}/{TOKENIZER_FILE}", self.tokenizer_folder);
                problems.push(Problem::new(&file, format!("damaged: {}", error.cause())));
            }
            Ok(_) => {}
        }
        Ok(problems)
    }

    async fn check_files(&self) -> Result<Vec<Problem>> {
        let listing = layout::list(&self.folder).await?;
        let mut problems = self.check_shards(&listing).await?;
        for name in listing.keys().filter(|name| self.is_extra(name)) {
            problems.push(Problem::new(name, "extra: the manifest does not list it"));
        }
        if let State::Finished { run } | State::Changing { run, .. } = &self.state {
            problems.extend(self.check_copies(run).await?);
        }
        Ok(problems)
    }

    async fn check_shards(&self, listing: &Listing) -> Result<Vec<Problem>> {
        let shards = &self.manifest.shards;
        let at_once = crate::kernels::parallel::available_cores().max(4);
        let checked = try_map(0..shards.len(), at_once, |index| {
            let shard = shards[index].clone();
            let file = self.shard_file(&shard.name).among(listing);
            runtime::spawn(check_shard(shard, file))
        });
        Ok(checked.await?.into_iter().flatten().collect())
    }

    fn is_extra(&self, name: &str) -> bool {
        let is_in_transit = parse_shard_name(name).is_some_and(|(unit, _)| match &self.state {
            State::Moving { .. } => true,
            State::Changing { run, draft } if draft.waiting.is_none() => {
                let mut added = draft.plans.iter().skip(run.plans.len());
                added.any(|plan| plan.units.contains(&unit))
            }
            _ => false,
        });
        !is_private(name) && self.manifest.shard(name).is_none() && !is_in_transit
    }

    async fn check_copies(&self, run: &Snapshot) -> Result<Vec<Problem>> {
        let read = async |path: &str| if_readable(read_bytes(&self.folder.join(path)).await);
        let mut problems = Vec::new();
        for (original, copy) in run.copied_files() {
            let cause = match (read(&original).await?, read(&copy).await?) {
                (Some(_), None) => "missing: run the job again to restore it",
                (Some(expected), Some(found)) if expected != found => {
                    "damaged: run the job again to restore it"
                }
                _ => continue,
            };
            problems.push(Problem::new(&copy, cause));
        }
        Ok(problems)
    }
}
