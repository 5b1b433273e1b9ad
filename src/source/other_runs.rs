//! The shards of runs that lie among an input's files. They are an earlier job's output, and not data.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, ErrorKind, Result};
use crate::run::{check_shows_one_run, is_run, is_shard_name};
use crate::storage::discover::{Found, Reach};
use crate::storage::{Location, REQUESTS, try_map};

pub(super) struct RunsAmong {
    /// By their URLs.
    folders: BTreeMap<String, Location>,
    /// With nothing else to read, the runs are what was meant.
    are_left_out: bool,
}

/// Whoever names a run's folder or its files means them to be read.
fn may_be_shard(found: &Found) -> bool {
    found.reach != Reach::Direct && is_shard_name(found.file.location.name())
}

impl RunsAmong {
    /// A job that writes a run never takes others for its input just because they lie below a folder.
    pub async fn find(files: &[Found], writes_run: bool) -> Result<Self> {
        let shards = files
            .iter()
            .map(|found| &found.file.location)
            .filter(|file| is_shard_name(file.name()) && !file.is_http());
        let parents =
            BTreeMap::from_iter(shards.map(|file| (file.parent().to_string(), file.parent())));
        let runs = try_map(parents, REQUESTS, |(name, folder)| async move {
            Ok(is_run(&folder).await?.then_some((name, folder)))
        });
        let mut runs = Self {
            folders: runs.await?.into_iter().flatten().collect(),
            are_left_out: true,
        };
        let mut data = files.iter().filter(|found| !found.is_companion);
        runs.are_left_out = data.any(|found| runs.holder_of(found).is_none());
        let is_below_folder =
            |found: &&Found| found.reach == Reach::BySubfolder && !found.is_companion;
        if let Some(found) = files
            .iter()
            .find(is_below_folder)
            .filter(|_| writes_run && !runs.are_left_out)
        {
            let cause = "this is the output of another job, and the input has no other data; to read its shards, name this folder";
            return Err(
                Error::new(ErrorKind::NotFound, cause).in_file(found.file.location.parent())
            );
        }
        runs.check_those_read(files).await?;
        Ok(runs)
    }

    async fn check_those_read(&self, files: &[Found]) -> Result<()> {
        let read = files.iter().filter(|found| self.holder_of(found).is_none());
        let folders =
            BTreeSet::from_iter(read.map(|found| found.file.location.parent().to_string()));
        let runs = Vec::from_iter(
            folders
                .iter()
                .filter_map(|folder| self.folders.get(folder).cloned()),
        );
        try_map(runs, REQUESTS, |run| async move {
            check_shows_one_run(&run).await
        })
        .await
        .map(drop)
    }

    /// The folder of the run that the file is a shard of, if it is to be left out.
    pub fn holder_of(&self, found: &Found) -> Option<String> {
        let folder = may_be_shard(found).then(|| found.file.location.parent().to_string());
        folder.filter(|folder| self.are_left_out && self.folders.contains_key(folder))
    }
}
