//! Dividing one input into splits, by a hash of each row. The hash is part of the stored format, since an append must
//! give a text the split that it has had before.

use std::collections::BTreeMap;
use std::fmt;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_cast::{can_cast_types, cast};
use arrow_schema::DataType;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::options::JobSettings;
use crate::error::{Error, Result};
use crate::kernels::text::{Lists, Strings};
use crate::run::splits::Split;
use crate::source::InputBatch;

/// The share of the rows that each split takes from `train`.
#[derive(Clone)]
pub(super) struct Shares(BTreeMap<Split, f64>);

impl Shares {
    /// `None` if the job holds out nothing.
    pub fn of(settings: &JobSettings) -> Result<Option<Self>> {
        if settings.hold_out.is_none()
            && (settings.hold_out_by.is_some() || settings.hold_out_seed.is_some())
        {
            return Err(Error::usage(
                "⟦hold_out_by⟧ and ⟦hold_out_seed⟧ say how to hold out rows; pass ⟦hold_out⟧ too",
            ));
        }
        settings.hold_out.as_deref().map(Self::parse).transpose()
    }

    fn parse(text: &str) -> Result<Self> {
        let malformed = || {
            Error::usage(format!(
                "⟦hold_out⟧ gives validation, test or both a share of the rows, as in validation=0.1,test=0.1, and \
                 leaves some for train; {text:?} does not"
            ))
        };
        let entry = |entry: &str| {
            let (name, share) = entry.split_once('=')?;
            let split = Split::of_word(name.trim()).filter(|&split| split != Split::Train)?;
            let share = share
                .trim()
                .parse()
                .ok()
                .filter(|&share: &f64| share > 0.0)?;
            Some((split, share))
        };
        let mut shares = BTreeMap::new();
        for written in text.split(',') {
            let (split, share) = entry(written).ok_or_else(malformed)?;
            if shares.insert(split, share).is_some() {
                return Err(malformed());
            }
        }
        match shares.values().sum::<f64>() < 1.0 {
            true => Ok(Self(shares)),
            false => Err(malformed()),
        }
    }

    pub fn splits(&self) -> Vec<Split> {
        self.0.keys().copied().collect()
    }

    /// The two take the two ends of the hashes, so that changing one share moves no row of the other.
    fn split_of(&self, hash: u64) -> Split {
        let place = hash as f64 / 2f64.powi(64);
        let share = |split| self.0.get(&split).copied().unwrap_or(0.0);
        if place < share(Split::Test) {
            Split::Test
        } else if place > 1.0 - share(Split::Validation) {
            Split::Validation
        } else {
            Split::Train
        }
    }
}

/// As a plan stores them, whatever their spelling.
impl fmt::Display for Shares {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self
            .0
            .iter()
            .map(|(split, share)| format!("{split}={share}"));
        f.write_str(&Vec::from_iter(entries).join(","))
    }
}

pub(super) fn check_key_type(name: &str, data_type: &DataType) -> Result<()> {
    if data_type.is_nested() || !can_cast_types(data_type, &DataType::Utf8) {
        return Err(Error::data(format!(
            "the column {name:?} is {data_type}, and ⟦hold_out_by⟧ takes single values such as ids or titles"
        )));
    }
    Ok(())
}

/// pandas writes the id 7 as `7.0` in a column that has gaps.
fn without_point_zero(key: &[u8]) -> &[u8] {
    let whole = key.strip_suffix(b".0");
    whole
        .filter(|whole| whole.iter().all(u8::is_ascii_digit))
        .unwrap_or(key)
}

/// A column of texts, or of lists of words, as bytes to hash.
struct Keys<'a> {
    strings: Strings<'a>,
    lists: Option<Lists<'a>>,
}

impl<'a> Keys<'a> {
    fn new(column: &'a dyn Array) -> Result<Self> {
        let lists = Lists::new(column);
        Ok(Self {
            strings: Strings::new(lists.as_ref().map_or(column, |lists| lists.values))?,
            lists,
        })
    }

    /// `None` if the key is null or empty.
    fn hash(&self, row: usize, seed: u64) -> Option<u64> {
        let hash = |key: &[u8]| (!key.is_empty()).then(|| xxh3_64_with_seed(key, seed));
        let Some(lists) = &self.lists else {
            return hash(without_point_zero(self.strings.raw(row)?));
        };
        let words = lists.get(row)?.filter_map(|at| self.strings.raw(at));
        hash(&Vec::from_iter(words).join(&b' '))
    }
}

/// The id 7 is the same key in a CSV file and in Parquet.
fn as_written(column: &ArrayRef) -> Result<ArrayRef> {
    match Strings::new(column) {
        Ok(_) => Ok(column.clone()),
        Err(_) => Ok(cast(column, &DataType::Utf8)?),
    }
}

/// Tells the rows of one split from the others of its inputs.
pub(super) struct SplitFilter {
    own: Split,
    shares: Shares,
    seed: u64,
    /// Where the column of `hold_out_by` stands in a batch.
    key_place: Option<usize>,
}

impl SplitFilter {
    /// `None` for a run that takes all rows of its inputs.
    pub fn of(settings: &JobSettings) -> Result<Option<Self>> {
        let filter = |(own, shares)| Self {
            own,
            shares,
            seed: settings.hold_out_seed.unwrap_or(0),
            key_place: settings.hold_out_place(),
        };
        Ok(settings.own_share.zip(Shares::of(settings)?).map(filter))
    }

    /// A row without a key goes by its text. What has neither, as a row that cannot be read, is counted in `train`.
    pub fn apply(&self, batch: &mut InputBatch) -> Result<()> {
        let stated = self
            .key_place
            .map(|at| as_written(&batch.columns[at]))
            .transpose()?;
        let columns = stated.iter().chain(&batch.columns[..1]);
        let keys: Vec<Keys> = columns
            .map(|column| Keys::new(column))
            .collect::<Result<_>>()?;
        let is_own = |row| {
            let hash = keys.iter().find_map(|keys| keys.hash(row, self.seed));
            hash.map_or(Split::Train, |hash| self.shares.split_of(hash)) == self.own
        };
        let own_rows = BooleanArray::from_iter((0..batch.places.len()).map(is_own));
        batch.retain(&own_rows)?;
        if self.own != Split::Train {
            batch.unreadable.clear();
            batch.remarks.clear();
        }
        Ok(())
    }
}
