//! Megatron's indexed data set, in which each row is a document of one sequence.
//!
//! After its header, the index has three arrays: the length of each sequence, the byte at which each starts, and the
//! first sequence of each document, followed by their number.

use std::fs::File;
use std::io::{Read, Seek, Write};

use super::folder::{NewFile, NewFolder};
use super::rows::{IdType, RunRows};
use crate::error::Result;

const MAGIC: &[u8] = b"MMIDIDX\0\0";
const VERSION: u64 = 1;
const INDEX_BYTES_A_ROW: u64 = 4 + 8 + 8;
const BLOCK_BYTES: u64 = 1 << 18;

fn header(id_type: IdType, rows: u64) -> Vec<u8> {
    let type_code = match id_type {
        IdType::U16 => 8,
        IdType::I32 => 4,
        IdType::I64 => 5,
    };
    let counts = [rows, rows + 1].map(u64::to_le_bytes);
    [
        MAGIC,
        &VERSION.to_le_bytes(),
        &[type_code],
        counts.as_flattened(),
    ]
    .concat()
}

/// For each of the spooled lengths, writes the sum of the `size`s of those before it.
fn write_starts(index: &mut NewFile, lengths: &mut File, size: impl Fn(u32) -> u64) -> Result<()> {
    lengths.rewind()?;
    let mut next = 0;
    let mut block = Vec::new();
    while Read::take(&mut *lengths, BLOCK_BYTES).read_to_end(&mut block)? > 0 {
        let starts = block.as_chunks().0.iter().flat_map(|&length| {
            let start = next;
            next += size(u32::from_le_bytes(length));
            u64::to_le_bytes(start)
        });
        index.write(Vec::from_iter(starts))?;
        block.clear();
    }
    Ok(())
}

pub(super) fn write(rows: &RunRows, folder: &mut NewFolder) -> Result<()> {
    let id_type = rows.narrowest_type();
    let totals = rows.totals;
    let mut ids = folder.create("input_ids.bin", totals.tokens * id_type.bytes())?;
    let mut index = folder.create("input_ids.idx", totals.rows * INDEX_BYTES_A_ROW)?;
    index.write(header(id_type, totals.rows))?;
    // The later arrays follow from the lengths, which would grow with the run if they waited in memory.
    let mut spooled = tempfile::tempfile()?;
    rows.for_each_group(
        id_type,
        |_, _| {},
        |group| {
            let lengths = Vec::from_iter(group.lengths.into_iter().flat_map(u32::to_le_bytes));
            spooled.write_all(&lengths)?;
            index.write(lengths)?;
            ids.write(group.bytes)
        },
    )?;
    write_starts(&mut index, &mut spooled, |length| {
        u64::from(length) * id_type.bytes()
    })?;
    write_starts(&mut index, &mut spooled, |_| 1)?;
    index.write(totals.rows.to_le_bytes().to_vec())?;
    folder.publish([ids, index])
}
