//! The INT96 timestamps of Spark, Hive and Impala.
//!
//! The `parquet` crate reads them as nanoseconds, which wrap around after the year 2262, or else drops
//! digits without a word. So they are read as bytes, and become microseconds in UTC, as Spark holds them.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int64Array, make_array};
use arrow_schema::{DataType, TimeUnit};

use crate::error::{Error, Result};
use crate::kernels::column_types::{child_types, plain_type, with_child_types};

pub(super) const BYTES: i32 = 12;
const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOSECONDS_A_DAY: i128 = 86_400_000_000_000;

/// The plain type of a column that is `raw` with its timestamps as bytes, and `usual` without.
pub(super) fn timestamp_type(raw: &DataType, usual: &DataType) -> DataType {
    if matches!(raw, DataType::FixedSizeBinary(_)) && matches!(usual, DataType::Timestamp(..)) {
        return DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    }
    let children = child_types(raw).into_iter().zip(child_types(usual));
    let children = children.map(|(raw, usual)| match raw == usual {
        true => usual.clone(),
        false => timestamp_type(raw, usual),
    });
    plain_type(&with_child_types(usual, children))
}

/// Turns the bytes into timestamps wherever `target` has one. Finer digits than microseconds give
/// nanoseconds, which a run's type may or may not hold.
pub(super) fn to_timestamps(column: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let exact = convert(column, target, TimeUnit::Microsecond);
    exact.or_else(|| convert(column, target, TimeUnit::Nanosecond)).ok_or_else(|| {
        Error::data("from here on, a column has INT96 timestamps that no one unit can hold; leave it out")
    })
}

fn convert(column: &ArrayRef, target: &DataType, unit: TimeUnit) -> Option<ArrayRef> {
    let data = match (column.as_fixed_size_binary_opt(), target) {
        (Some(raw), DataType::Timestamp(_, zone)) => {
            let counts = raw.iter().map(|bytes| match bytes {
                Some(bytes) => count(bytes, unit).map(Some),
                None => Some(None),
            });
            let counts: Int64Array = counts.collect::<Option<_>>()?;
            counts
                .into_data()
                .into_builder()
                .data_type(DataType::Timestamp(unit, zone.clone()))
        }
        _ => {
            let data = column.to_data();
            let mut children = Vec::new();
            for (child, target) in data.child_data().iter().zip(child_types(target)) {
                children.push(convert(&make_array(child.clone()), target, unit)?.into_data());
            }
            let types = children.iter().map(|child| child.data_type().clone());
            let data_type = with_child_types(column.data_type(), types);
            data.into_builder()
                .data_type(data_type)
                .child_data(children)
        }
    };
    data.build().ok().map(make_array)
}

/// A value is the nanoseconds into a day, and then the Julian day. `None` if `unit` cannot hold it.
fn count(bytes: &[u8], unit: TimeUnit) -> Option<i64> {
    let nanoseconds = i128::from(i64::from_le_bytes(*bytes.first_chunk()?));
    let day = i128::from(i32::from_le_bytes(*bytes.last_chunk()?));
    let total = (day - JULIAN_DAY_OF_1970) * NANOSECONDS_A_DAY + nanoseconds;
    let step = if unit == TimeUnit::Microsecond {
        1000
    } else {
        1
    };
    (total % step == 0).then(|| (total / step).try_into().ok())?
}
