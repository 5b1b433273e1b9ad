//! The files of one unit of a job: which shards are there, and adding another.

use std::sync::Arc;

use super::layout::{STAGING, put, reads_name, receipt_name, shard_name};
use super::reads::UnitReads;
use super::seal::{self, Record, if_readable, seal};
use super::writer::Writer;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::shard::entry::{Cursor, SHARD_VERSION, Shard};
use crate::storage::{Location, PinnedFile, Upload, WriteMode};

/// A shard's receipt is its entry for the manifest.
impl Record for Shard {
    const VERSION: u32 = SHARD_VERSION;
}

/// A unit's first shards, as far as they exist.
pub(crate) struct StoredShards {
    pub shards: Vec<Shard>,
    /// Where the next must start, if one is missing.
    pub next: Option<Cursor>,
}

pub(crate) struct UnitFiles {
    pub writer: Arc<Writer>,
    pub plan_id: String,
    /// The plan's folder of records.
    pub records: String,
    /// As in the names of its shards.
    pub unit: usize,
}

impl UnitFiles {
    fn folder(&self) -> &Location {
        self.writer.folder()
    }

    pub fn shard_name(&self, piece: usize) -> String {
        shard_name(self.unit, piece)
    }

    /// Where a new shard is written.
    pub(super) fn target(&self, name: &str) -> Location {
        self.writer.shard_file(self.unit, name).location()
    }

    pub async fn stored_shards(&self) -> Result<StoredShards> {
        let mut stored = StoredShards {
            shards: Vec::new(),
            next: Some(Cursor::default()),
        };
        while stored.next.is_some() {
            let name = self.shard_name(stored.shards.len());
            let Some(file) = self.writer.find_shard(self.unit, &name).await? else {
                break;
            };
            let shard = self.entry_of(&name, file).await?;
            stored.next = shard.note.next;
            stored.shards.push(shard);
        }
        Ok(stored)
    }

    /// Trusts the manifest or a receipt. A shard in neither, whose job died just after writing it, is read again.
    async fn entry_of(&self, name: &str, file: PinnedFile) -> Result<Shard> {
        let recorded = match self.writer.published_entry(file.location.name()) {
            Some(shard) => Some(shard.clone()),
            None => self.receipt(name).await?,
        };
        let is_recorded = recorded.is_some();
        let shard = match recorded {
            Some(shard) => shard,
            None => Shard::measure(name, &file).await?,
        };
        if shard.bytes != file.size() || shard.note.plan_id != self.plan_id {
            let cause = "this is not the shard that the job wrote; delete it and run the job again";
            return Err(Error::new(ErrorKind::Conflict, cause).in_file(file.location));
        }
        if !is_recorded && shard.note.format_version == SHARD_VERSION {
            self.write_receipt(&shard).await?;
        }
        Ok(shard)
    }

    async fn receipt(&self, name: &str) -> Result<Option<Shard>> {
        let file = self.folder().join(&receipt_name(&self.records, name));
        let shard = if_readable(seal::read::<Shard>(&file).await)?.map(|sealed| sealed.content);
        Ok(shard.filter(|shard| shard.note.plan_id == self.plan_id && shard.name == name))
    }

    async fn write_receipt(&self, shard: &Shard) -> Result<()> {
        let path = receipt_name(&self.records, &shard.name);
        put(self.folder(), &path, seal(shard)?, WriteMode::Disposable).await?;
        Ok(())
    }

    /// What earlier attempts at the unit have read.
    pub async fn earlier_reads(&self) -> Result<UnitReads> {
        if !self
            .writer
            .has_file(&reads_name(&self.records, self.unit))
            .await?
        {
            return Ok(UnitReads::default());
        }
        UnitReads::load(self.folder(), &self.records, self.unit, &self.plan_id).await
    }

    pub(super) async fn store_reads(&self, reads: &UnitReads) -> Result<()> {
        reads
            .store(self.folder(), &self.records, self.unit, &self.plan_id)
            .await
    }

    /// `None` if the shard is there already.
    pub(super) async fn start_upload(&self, name: &str) -> Result<Option<Box<dyn Upload>>> {
        if self.writer.find_shard(self.unit, name).await?.is_some() {
            return Ok(None);
        }
        self.writer.check_may_write()?;
        let staging = self.folder().join(STAGING);
        let upload = self
            .target(name)
            .upload(&staging, WriteMode::IfAbsent)
            .await?;
        Ok(Some(upload))
    }

    /// A later release may cut other windows. A shard that it writes again must still end where the next one starts.
    pub(super) fn check_fits_its_gap(&self, shard: &Shard) -> Result<()> {
        let is_mending = self.writer.is_mending(self.unit);
        let lost = self
            .writer
            .published_entry(&shard.name)
            .filter(|_| is_mending);
        let extent = |shard: &Shard| (shard.note.next, shard.note.totals.rows);
        if lost.is_some_and(|lost| extent(lost) != extent(shard)) {
            let cause = "this release makes other rows of its input; write the run anew with ⟦overwrite=true⟧";
            return Err(Error::new(ErrorKind::Conflict, cause));
        }
        Ok(())
    }

    /// Gives the entry of the shard that has the name afterwards, which another job may have written.
    /// Without an upload, the shard was known to be there.
    pub(super) async fn place(
        &self,
        shard: Shard,
        upload: Option<Box<dyn Upload>>,
    ) -> Result<Shard> {
        let target = self.target(&shard.name);
        if let Some(upload) = upload
            && upload.commit().await.in_file(&target)?
        {
            self.write_receipt(&shard).await?;
            return Ok(shard);
        }
        let Some(file) = self
            .writer
            .shard_file(self.unit, &shard.name)
            .find()
            .await?
        else {
            let cause = "another job has moved this shard; run the job again";
            return Err(Error::new(ErrorKind::Io, cause).in_file(&target));
        };
        self.entry_of(&shard.name, file).await
    }
}
