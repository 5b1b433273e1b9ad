//! The output folder of a job that has claimed it: which shards are there, and committing another.

use std::sync::Arc;

use bytes::Bytes;

use super::folder::{measure_shard, put, receipt_name, shard_name};
use super::manifest::{Cursor, FormatVersion, Shard};
use super::seal::{SEAL_BYTES, seal, unseal};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::storage::{Listing, Location, PinnedFile, Stat, Upload, WriteMode};

#[derive(Clone)]
pub(crate) struct Output {
    pub folder: Location,
    pub plan_id: String,
    pub plan_name: String,
    /// Shards have the version of their plan.
    pub version: FormatVersion,
    /// The start of the stored plan.
    pub seal: Bytes,
    /// A listing of the folder, which saves a request a shard. Without one, each file is looked up.
    pub listing: Option<Arc<Listing>>,
}

/// A unit's first shards, as far as they exist.
pub(crate) struct StoredShards {
    pub shards: Vec<Shard>,
    /// Where the next must start, if one is missing.
    pub next: Option<Cursor>,
}

impl Output {
    pub async fn stat(&self, name: &str) -> Result<Option<Stat>> {
        match &self.listing {
            Some(listing) => Ok(listing.get(name).cloned()),
            None => self.folder.join(name).stat().await,
        }
    }

    pub async fn check_still_ours(&self) -> Result<()> {
        let plan = self.folder.join(&self.plan_name);
        if plan
            .read_if_present(Some(SEAL_BYTES as u64))
            .await?
            .as_ref()
            != Some(&self.seal)
        {
            let cause = "the plan was replaced or deleted while the job ran";
            return Err(Error::new(ErrorKind::Conflict, cause).in_file(&self.folder));
        }
        Ok(())
    }

    pub async fn stored_shards(&self, unit: usize) -> Result<StoredShards> {
        let mut stored = StoredShards {
            shards: Vec::new(),
            next: Some(Cursor::default()),
        };
        while stored.next.is_some() {
            let name = shard_name(unit, stored.shards.len());
            let Some(stat) = self.stat(&name).await? else {
                break;
            };
            let shard = self.stored_shard(&name, stat).await?;
            stored.next = shard.note.next;
            stored.shards.push(shard);
        }
        Ok(stored)
    }

    /// Trusts a shard's receipt. One without, whose run died just after the commit, is read again.
    async fn stored_shard(&self, name: &str, stat: Stat) -> Result<Shard> {
        let file = PinnedFile::new(self.folder.join(name), stat);
        let receipt = self.receipt(name).await?;
        let has_receipt = receipt.is_some();
        let shard = match receipt {
            Some(shard) => shard,
            None => measure_shard(&file).await?,
        };
        if shard.bytes != file.size() || shard.note.plan_id != self.plan_id {
            let cause = "this is not the shard that the job wrote; delete it and run the job again";
            return Err(Error::new(ErrorKind::Conflict, cause).in_file(file.location));
        }
        if !has_receipt {
            self.write_receipt(&shard).await?;
        }
        Ok(shard)
    }

    async fn receipt(&self, name: &str) -> Result<Option<Shard>> {
        let bytes = self
            .folder
            .join(&receipt_name(name))
            .read_if_present(None)
            .await?;
        let shard = bytes.and_then(|bytes| Some(unseal::<Shard>(&bytes).ok()?.content));
        Ok(shard.filter(|shard| shard.note.plan_id == self.plan_id && shard.name == name))
    }

    async fn write_receipt(&self, shard: &Shard) -> Result<()> {
        let receipt = seal(self.version, shard)?;
        put(
            &self.folder,
            &receipt_name(&shard.name),
            receipt,
            WriteMode::Disposable,
        )
        .await?;
        Ok(())
    }

    /// Gives the entry of the shard that has the name afterwards, which another run may have written.
    /// Without an upload, the shard was known to be there.
    pub async fn commit(&self, shard: Shard, upload: Option<Box<dyn Upload>>) -> Result<Shard> {
        let file = self.folder.join(&shard.name);
        if let Some(upload) = upload
            && upload.commit().await.in_file(&file)?
        {
            self.write_receipt(&shard).await?;
            return Ok(shard);
        }
        let Some(stat) = file.stat().await? else {
            let cause = "another run is writing this shard; run the job again";
            return Err(Error::new(ErrorKind::Io, cause).in_file(&file));
        };
        self.stored_shard(&shard.name, stat).await
    }
}
