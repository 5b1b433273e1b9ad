//! A finished run: opening it and checking it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::folder::{MANIFEST, PLAN, PRIVATE, is_litter, is_private, is_shard_name, measure_shard};
use super::manifest::{Manifest, Shard, Totals, unseal};
use crate::Tokenizer;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::pretrained::{CONFIG_FILE, TOKENIZER_FILE};
use crate::storage::threads::try_map;
use crate::storage::{Location, Stat};

/// The shards that a job has finished writing, with their manifest.
pub struct Run {
    pub(crate) folder: Location,
    pub(crate) manifest: Manifest,
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("folder", &self.folder.to_string())
            .finish_non_exhaustive()
    }
}

/// Something that [`Run::verify`] found wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The file, relative to the run's folder.
    pub file: String,
    /// What is wrong. It starts with `missing`, `damaged` or `extra`.
    pub cause: String,
}

/// The tokenizer that a run stores beside its plan, which must have the fingerprint given.
pub(crate) fn stored_tokenizer(folder: &Location, fingerprint: &str) -> Result<Tokenizer> {
    let file = |name: &str| folder.join(PRIVATE).join(name);
    let read = |name: &str| {
        let bytes = file(name)
            .read_if_present(None)?
            .ok_or_else(|| Error::new(ErrorKind::NotFound, "the file is missing"));
        bytes
            .and_then(|bytes| String::from_utf8(bytes.into()).map_err(Error::tokenizer))
            .in_file(file(name))
    };
    let tokenizer = Tokenizer::builder()
        .restore(&read(TOKENIZER_FILE)?, &read(CONFIG_FILE)?)
        .in_file(file(TOKENIZER_FILE))?;
    if tokenizer.fingerprint() != fingerprint {
        return Err(
            Error::tokenizer("this is not the tokenizer that the job was planned with")
                .in_file(file(TOKENIZER_FILE)),
        );
    }
    Ok(tokenizer)
}

impl Run {
    /// Opens the output folder of a job, on disk or on a store. An unfinished job is an error.
    pub fn open(folder: &str) -> Result<Self> {
        let folder = Location::parse(folder)?;
        Self::find(&folder)?.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!(
                    "there is no {MANIFEST} here, so this is not the output of wordpiece encode"
                ),
            )
            .in_file(folder)
        })
    }

    /// `None` if no job has claimed the folder.
    pub(crate) fn find(folder: &Location) -> Result<Option<Self>> {
        let file = folder.join(MANIFEST);
        let Some(bytes) = file.read_if_present(None)? else {
            let unfinished = Error::new(
                ErrorKind::Conflict,
                "the run is not finished; run its command again to finish it",
            );
            return folder
                .join(PLAN)
                .stat()?
                .map_or(Ok(None), |_| Err(unfinished.in_file(folder)));
        };
        let manifest: Manifest = unseal(&bytes).in_file(&file)?;
        if let Some(shard) = manifest
            .shards
            .iter()
            .find(|shard| !is_shard_name(&shard.name))
        {
            return Err(
                Error::data(format!("{:?} is not the name of a shard", shard.name)).in_file(file),
            );
        }
        Ok(Some(Self {
            folder: folder.clone(),
            manifest,
        }))
    }

    /// The counts over all shards.
    pub fn totals(&self) -> Totals {
        self.manifest.totals
    }

    /// The path or URL of each shard, in the order of the input.
    pub fn shards(&self) -> Vec<String> {
        self.manifest
            .shards
            .iter()
            .map(|shard| self.folder.join(&shard.name).to_string())
            .collect()
    }

    /// The tokenizer that wrote the shards.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        stored_tokenizer(&self.folder, &self.manifest.tokenizer.fingerprint)
    }

    /// Fails unless `tokenizer` gives the ids that the shards hold.
    pub fn check_tokenizer(&self, tokenizer: &Tokenizer) -> Result<()> {
        let theirs = &self.manifest.tokenizer;
        if theirs.fingerprint == tokenizer.fingerprint() {
            return Ok(());
        }
        let cause = format!(
            "the shards were written with the tokenizer {}, and their ids mean something else to {}",
            theirs.name,
            tokenizer.name()
        );
        Err(Error::new(ErrorKind::Conflict, cause).in_file(&self.folder))
    }

    /// Reads every shard, and compares it with the manifest. No problems means that all is well.
    pub fn verify(&self) -> Result<Vec<Problem>> {
        let mut present: BTreeMap<String, Stat> = self
            .folder
            .list(is_litter)?
            .into_iter()
            .filter(|(name, _)| !is_private(name))
            .collect();
        let expected: Vec<_> = self
            .manifest
            .shards
            .iter()
            .map(|shard| (shard, present.remove(&shard.name)))
            .collect();
        let threads = std::thread::available_parallelism()
            .map_or(2, usize::from)
            .max(4);
        let faults = try_map(&expected, threads, |(shard, stat)| {
            Ok(self
                .fault_of(shard, stat.as_ref())?
                .map(|cause| (shard.name.clone(), cause)))
        })?;
        let mut faults: Vec<(String, String)> = faults.into_iter().flatten().collect();
        faults.extend(
            present
                .into_keys()
                .map(|name| (name, "extra: the manifest does not list it".into())),
        );

        let mut sum = Totals::default();
        self.manifest
            .shards
            .iter()
            .for_each(|shard| sum += shard.note.totals);
        if sum != self.manifest.totals {
            faults.push((
                MANIFEST.into(),
                "damaged: its totals are not the sum of its shards".into(),
            ));
        }
        match self.tokenizer() {
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            Err(error) => faults.push((
                format!("{PRIVATE}/{TOKENIZER_FILE}"),
                format!("damaged: {}", error.cause()),
            )),
            Ok(_) => {}
        }
        Ok(faults
            .into_iter()
            .map(|(file, cause)| Problem { file, cause })
            .collect())
    }

    fn fault_of(&self, expected: &Shard, stat: Option<&Stat>) -> Result<Option<String>> {
        let Some(stat) = stat else {
            return Ok(Some("missing: run the job again to restore it".into()));
        };
        let damage = match measure_shard(&self.folder.join(&expected.name), stat) {
            _ if stat.size != expected.bytes => {
                format!("it has {} bytes, not {}", stat.size, expected.bytes)
            }
            Err(error) if error.kind() == ErrorKind::Data => error.cause().into(),
            Err(error) => return Err(error),
            Ok(found) if found.checksum != expected.checksum => "its checksum is wrong".into(),
            Ok(found)
                if found != *expected
                    || found.row_groups.iter().sum::<u64>() != expected.note.totals.rows =>
            {
                "its counts are not the manifest's".into()
            }
            Ok(_) => return Ok(None),
        };
        Ok(Some(format!(
            "damaged: {damage}; delete it and run the job again"
        )))
    }
}
