//! A finished run: opening it and checking it.

use std::fmt;

use serde::Serialize;

use super::folder::{
    MANIFEST, PLAN, is_litter, is_private, is_shard_name, measure_shard, parse_shard_name,
    plan_name,
};
use super::manifest::{Manifest, Shard, Totals};
use super::seal::unseal;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::pretrained::{CONFIG_FILE, RUN_FOLDER, TOKENIZER_FILE};
use crate::runtime::{self, block_on};
use crate::storage::{Location, Locator, PinnedFile, Stores, try_map};
use crate::tokenizer::Tokenizer;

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

impl Problem {
    fn new(file: &str, cause: impl Into<String>) -> Self {
        Self {
            file: file.into(),
            cause: cause.into(),
        }
    }
}

async fn read_text(file: &Location) -> Result<String> {
    let bytes = file.read_if_present(None).await?;
    let bytes = bytes
        .ok_or_else(|| Error::new(ErrorKind::NotFound, "the file is missing").in_file(file))?;
    String::from_utf8(bytes.into())
        .map_err(|error| Error::from_source(ErrorKind::Tokenizer, error).in_file(file))
}

/// The tokenizer that a run stores beside its plan, which must have the fingerprint given.
pub(crate) async fn stored_tokenizer(folder: &Location, fingerprint: &str) -> Result<Tokenizer> {
    let file = folder.join(RUN_FOLDER).join(TOKENIZER_FILE);
    let config_file = folder.join(RUN_FOLDER).join(CONFIG_FILE);
    let (json, config) = futures::try_join!(read_text(&file), read_text(&config_file))?;
    let tokenizer = Tokenizer::builder()
        .restore(&json, &config)
        .in_file(&file)?;
    if tokenizer.fingerprint() != fingerprint {
        let cause = "this is not the tokenizer that the job was planned with";
        return Err(Error::tokenizer(cause).in_file(file));
    }
    Ok(tokenizer)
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
    let found = match measure_shard(file).await {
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
    /// Opens the output folder of a job, on disk or on a store. An unfinished job is an error.
    pub fn open(folder: &str) -> Result<Self> {
        Self::open_in(folder, &Stores::new())
    }

    /// The same, with your own client for its store.
    pub fn open_in(folder: &str, stores: &Stores) -> Result<Self> {
        let folder = Locator::new(stores).locate(folder)?;
        block_on(Self::find(&folder))?.ok_or_else(|| no_run(&folder))
    }

    /// `None` if no job has claimed the folder.
    pub(crate) async fn find(folder: &Location) -> Result<Option<Self>> {
        let file = folder.join(MANIFEST);
        let Some(bytes) = file.read_if_present(None).await? else {
            if folder.join(PLAN).stat().await?.is_none() {
                return Ok(None);
            }
            let cause = "the run is not finished; run its command again to finish it";
            return Err(Error::new(ErrorKind::Conflict, cause).in_file(folder));
        };
        let manifest: Manifest = unseal(&bytes).in_file(&file)?.content;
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

    /// The manifest, as `content` in `schemas/manifest.schema.json` describes it: the run's settings,
    /// columns, inputs and shards.
    pub fn manifest(&self) -> serde_json::Value {
        serde_json::json!(self.manifest)
    }

    /// Whether a job has begun to append to the run, and has not finished.
    pub(crate) async fn has_unfinished_append(&self) -> Result<bool> {
        let next_plan = self.folder.join(&plan_name(self.manifest.appends + 1));
        Ok(next_plan.stat().await?.is_some())
    }

    /// The counts over all shards.
    pub fn totals(&self) -> Totals {
        self.manifest.totals
    }

    /// The name of each class, in the order of their ids in `labels`. `None` if the labels have no names.
    pub fn label_names(&self) -> Option<&[String]> {
        self.manifest.label_names.as_deref()
    }

    /// The path or URL of each shard, in the order of the input.
    pub fn shards(&self) -> Vec<String> {
        let shards = self.manifest.shards.iter();
        shards
            .map(|shard| self.folder.join(&shard.name).to_string())
            .collect()
    }

    /// The tokenizer that wrote the shards.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        block_on(stored_tokenizer(
            &self.folder,
            &self.manifest.tokenizer.fingerprint,
        ))
    }

    /// Fails unless `tokenizer` gives the ids that the shards hold.
    pub fn check_tokenizer(&self, tokenizer: &Tokenizer) -> Result<()> {
        let theirs = &self.manifest.tokenizer;
        if theirs.fingerprint == tokenizer.fingerprint() {
            return Ok(());
        }
        Err(other_tokenizer(&theirs.name, tokenizer.name()).in_file(&self.folder))
    }

    /// Reads every shard, and compares it with the manifest. No problems means that all is well.
    pub fn verify(&self) -> Result<Vec<Problem>> {
        let mut problems = block_on(self.check_files())?;
        if Totals::of(&self.manifest.shards) != self.manifest.totals {
            problems.push(Problem::new(
                MANIFEST,
                "damaged: its totals are not the sum of its shards",
            ));
        }
        match self.tokenizer() {
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            Err(error) => {
                let file = format!("{RUN_FOLDER}/{TOKENIZER_FILE}");
                problems.push(Problem::new(&file, format!("damaged: {}", error.cause())));
            }
            Ok(_) => {}
        }
        Ok(problems)
    }

    async fn check_files(&self) -> Result<Vec<Problem>> {
        let mut unexpected = self.folder.list(is_litter).await?;
        unexpected.retain(|name, _| !is_private(name));
        let shards = &self.manifest.shards;
        if self.has_unfinished_append().await? {
            let unit = |name: &str| parse_shard_name(name).map(|(unit, _)| unit);
            let last_unit = shards.last().and_then(|shard| unit(&shard.name));
            unexpected.retain(|name, _| unit(name) <= last_unit);
        }
        let at_once = crate::kernels::parallel::available_cores().max(4);
        let checked = try_map(0..shards.len(), at_once, |index| {
            let shard = shards[index].clone();
            let stat = unexpected.remove(&shard.name);
            let file = stat.map(|stat| PinnedFile::new(self.folder.join(&shard.name), stat));
            runtime::spawn(check_shard(shard, file))
        });
        let mut problems: Vec<Problem> = checked.await?.into_iter().flatten().collect();
        for name in unexpected.keys() {
            problems.push(Problem::new(name, "extra: the manifest does not list it"));
        }
        Ok(problems)
    }
}

pub(crate) fn no_run(folder: &Location) -> Error {
    let cause =
        format!("there is no {MANIFEST} here, so this is not the output of wordpiece encode");
    Error::new(ErrorKind::NotFound, cause).in_file(folder)
}

pub(crate) fn other_tokenizer(writer: &str, reader: &str) -> Error {
    Error::new(
        ErrorKind::Conflict,
        format!(
            "the shards were written with the tokenizer {writer}, and their ids mean something else to {reader}"
        ),
    )
}
