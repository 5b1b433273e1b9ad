//! MosaicML's shards, with the one column `input_ids`.
//!
//! A shard holds the number of its samples, the byte at which each starts and the last ends, its description, and then
//! the samples.

use serde_json::{Value, json};

use super::folder::NewFolder;
use super::rows::{GroupBytes, IdType, RunRows};
use crate::error::{Error, Result};

/// One of ModernBERT's two readers takes the ids' bytes for 64-bit integers, whatever type the shard states.
const ID_TYPE: IdType = IdType::I64;
/// A shard ends with the row group that brings it to this size.
const SHARD_BYTES: usize = 48 << 20;
/// An array of one dimension, whose length has 32 bits.
const SHAPE_CODE: u8 = 1 << 2 | 2;
const SIZE_BYTES: u64 = 4;
const SHAPE_BYTES: u64 = 1 + 4;

fn array_bytes(length: u32) -> u64 {
    SHAPE_BYTES + u64::from(length) * ID_TYPE.bytes()
}

/// A size that 32 bits cannot hold is refused with its shard.
fn start_sample(length: u32, out: &mut Vec<u8>) {
    out.extend((array_bytes(length) as u32).to_le_bytes());
    out.push(SHAPE_CODE);
    out.extend(length.to_le_bytes());
}

fn description() -> Value {
    json!({
        "column_encodings": ["ndarray:int64"],
        "column_names": ["input_ids"],
        "column_sizes": [null],
        "compression": null,
        "format": "mds",
        "hashes": [],
        "size_limit": null,
        "version": 2,
    })
}

/// Gives the shard's entry in the index.
fn write_shard(number: usize, groups: Vec<GroupBytes>, folder: &mut NewFolder) -> Result<Value> {
    let mut entry = description();
    let described = entry.to_string();
    let samples: usize = groups.iter().map(|group| group.lengths.len()).sum();
    let mut end = SIZE_BYTES * (samples as u64 + 2) + described.len() as u64;
    let mut head = vec![samples as u32, end as u32];
    for &length in groups.iter().flat_map(|group| &group.lengths) {
        end += SIZE_BYTES + array_bytes(length);
        head.push(
            u32::try_from(end).map_err(|_| Error::data("a row is too long for a shard of 4 GB"))?,
        );
    }

    let name = format!("shard.{number:05}.mds");
    let mut file = folder.create(&name, end)?;
    file.write(Vec::from_iter(head.into_iter().flat_map(u32::to_le_bytes)))?;
    file.write(described)?;
    for group in groups {
        file.write(group.bytes)?;
    }
    folder.publish([file])?;

    entry["samples"] = samples.into();
    entry["raw_data"] = json!({"basename": name, "bytes": end, "hashes": {}});
    entry["zip_data"] = Value::Null;
    Ok(entry)
}

pub(super) fn write(rows: &RunRows, folder: &mut NewFolder) -> Result<()> {
    let mut shards = Vec::new();
    let mut waiting = Vec::new();
    let mut waiting_bytes = 0;
    rows.for_each_group(ID_TYPE, start_sample, |group| {
        if waiting_bytes >= SHARD_BYTES {
            shards.push(write_shard(
                shards.len(),
                std::mem::take(&mut waiting),
                folder,
            )?);
            waiting_bytes = 0;
        }
        waiting_bytes += group.bytes.len();
        waiting.push(group);
        Ok(())
    })?;
    shards.push(write_shard(shards.len(), waiting, folder)?);

    let listed = json!({"version": 2, "shards": shards}).to_string();
    let mut index = folder.create("index.json", listed.len() as u64)?;
    index.write(listed)?;
    folder.publish([index])
}
