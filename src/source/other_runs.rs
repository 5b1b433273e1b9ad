//! The shards of runs that lie among an input's files. They are an earlier job's output, and not data.

use std::collections::{BTreeMap, HashSet};

use crate::error::{Error, ErrorKind, Result};
use crate::run::{is_run, is_shard_name};
use crate::storage::discover::{Found, Reach};
use crate::storage::{REQUESTS, try_map};

pub(super) struct RunsAmong {
    folders: HashSet<String>,
}

/// Whoever names a run's folder or its files means them to be read.
fn may_be_shard(found: &Found) -> bool {
    found.reach != Reach::Direct && is_shard_name(found.file.location.name())
}

impl RunsAmong {
    /// A job that writes a run never takes others for its input just because they lie below a folder.
    pub async fn find(files: &[Found], writes_run: bool) -> Result<Self> {
        let parents = files
            .iter()
            .filter(|found| may_be_shard(found))
            .map(|found| found.file.location.parent());
        let parents = BTreeMap::from_iter(parents.map(|folder| (folder.to_string(), folder)));
        let runs = try_map(parents, REQUESTS, |(name, folder)| async move {
            Ok(is_run(&folder).await?.then_some(name))
        });
        let mut runs = Self {
            folders: runs.await?.into_iter().flatten().collect(),
        };
        let mut data = files.iter().filter(|found| !found.is_companion);
        if data.any(|found| runs.holder_of(found).is_none()) {
            return Ok(runs);
        }
        let is_below_folder =
            |found: &&Found| found.reach == Reach::BySubfolder && !found.is_companion;
        if let Some(found) = files.iter().find(is_below_folder).filter(|_| writes_run) {
            let cause = "this is the output of another job, and the input has no other data; to read its shards, name this folder";
            return Err(
                Error::new(ErrorKind::NotFound, cause).in_file(found.file.location.parent())
            );
        }
        // With nothing else to read, the runs are what was meant.
        runs.folders.clear();
        Ok(runs)
    }

    /// The folder of the run that the file is a shard of, if it is to be left out.
    pub fn holder_of(&self, found: &Found) -> Option<String> {
        let folder = may_be_shard(found).then(|| found.file.location.parent().to_string());
        folder.filter(|folder| self.folders.contains(folder))
    }
}
