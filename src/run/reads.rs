//! What a unit has read of its inputs, with digests. When an input's stamp differs from the plan's,
//! these decide whether the shards still hold its content.

use serde::{Deserialize, Serialize};

use super::layout::{put, reads_name};
use super::seal::{self, Record, if_readable, seal};
use crate::error::{Error, Result};
use crate::storage::{Extent, LineCount, Location, ReadLog, WriteMode};

#[derive(Serialize, Deserialize)]
struct StoredRead {
    input: usize,
    start: u64,
    end: u64,
    digest: String,
}

#[derive(Serialize, Deserialize)]
struct StoredReads {
    plan_id: String,
    shards: usize,
    reads: Vec<StoredRead>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    line_counts: Vec<LineCount>,
}

impl Record for StoredReads {
    const VERSION: u32 = 2;
}

#[derive(Clone, Default)]
pub(crate) struct UnitReads {
    pub log: ReadLog,
    /// How many of the unit's shards, from its first, were made of nothing else.
    pub shards: usize,
}

impl UnitReads {
    /// A record that is missing or damaged covers no shard.
    pub(super) async fn load(
        folder: &Location,
        records: &str,
        unit: usize,
        plan_id: &str,
    ) -> Result<Self> {
        let file = folder.join(&reads_name(records, unit));
        let stored = if_readable(seal::read::<StoredReads>(&file).await)?;
        let Some(stored) = stored
            .map(|sealed| sealed.content)
            .filter(|stored| stored.plan_id == plan_id)
        else {
            return Ok(Self::default());
        };
        let log = ReadLog::default();
        log.line_counts().extend(stored.line_counts);
        for StoredRead {
            input,
            start,
            end,
            digest,
        } in stored.reads
        {
            let digest = u64::from_str_radix(&digest, 16).map_err(Error::data)?;
            log.entries().insert(Extent { input, start, end }, digest);
        }
        Ok(Self {
            log,
            shards: stored.shards,
        })
    }

    /// Must succeed before a shard appears.
    pub(super) async fn store(
        &self,
        folder: &Location,
        records: &str,
        unit: usize,
        plan_id: &str,
    ) -> Result<()> {
        let as_stored = |(&Extent { input, start, end }, digest): (&Extent, &u64)| StoredRead {
            input,
            start,
            end,
            digest: format!("{digest:016x}"),
        };
        let stored = StoredReads {
            plan_id: plan_id.into(),
            shards: self.shards,
            reads: self.log.entries().iter().map(as_stored).collect(),
            line_counts: self.log.line_counts().iter().copied().collect(),
        };
        let bytes = seal(&stored)?;
        put(
            folder,
            &reads_name(records, unit),
            bytes,
            WriteMode::Replace,
        )
        .await?;
        Ok(())
    }
}
