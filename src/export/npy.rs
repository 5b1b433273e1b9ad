//! Two arrays in version 1.0 of NumPy's format. Row `n` is `input_ids[offsets[n]:offsets[n + 1]]`.

use super::folder::{NewFile, NewFolder};
use super::rows::{IdType, RunRows};
use crate::error::Result;

const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
/// The values start at a multiple of 64 bytes, and no description of ours needs more than this.
const HEADER_BYTES: usize = 128;

fn start_array(folder: &NewFolder, name: &str, item: IdType, length: u64) -> Result<NewFile> {
    let item_name = match item {
        IdType::U16 => "<u2",
        IdType::I32 => "<i4",
        IdType::I64 => "<i8",
    };
    let description =
        format!("{{'descr': '{item_name}', 'fortran_order': False, 'shape': ({length},)}}");
    let room = HEADER_BYTES - MAGIC.len() - size_of::<u16>();
    let padded = format!("{description:width$}\n", width = room - 1);
    let mut file = folder.create(name, length * item.bytes())?;
    file.write([MAGIC, &(room as u16).to_le_bytes(), padded.as_bytes()].concat())?;
    Ok(file)
}

pub(super) fn write(rows: &RunRows, folder: &mut NewFolder) -> Result<()> {
    let id_type = rows.narrowest_type();
    let mut ids = start_array(folder, "input_ids.npy", id_type, rows.totals.tokens)?;
    let mut offsets = start_array(folder, "offsets.npy", IdType::I64, rows.totals.rows + 1)?;
    let mut end = 0u64;
    offsets.write(end.to_le_bytes().to_vec())?;
    rows.for_each_group(
        id_type,
        |_, _| {},
        |group| {
            let ends = group.lengths.iter().flat_map(|&length| {
                end += u64::from(length);
                end.to_le_bytes()
            });
            offsets.write(Vec::from_iter(ends))?;
            ids.write(group.bytes)
        },
    )?;
    folder.publish([ids, offsets])
}
