//! The row groups to load: those of a finished run, or of Parquet files that another tool wrote.

use std::sync::Arc;

use arrow_schema::DataType;
use xxhash_rust::xxh3::xxh3_128;

use crate::error::{Error, ErrorKind, InFile, Result};
use crate::kernels::batch::IGNORED_LABEL;
use crate::kernels::columns::{LABELS, MODEL_INPUTS};
use crate::shards::Run;
use crate::shards::manifest::{FOOTER_KEY, checksum_text};
use crate::shards::parquet_file::ParquetFile;
use crate::storage::discover::discover;
use crate::storage::threads::{REQUESTS, try_map};
use crate::storage::{Location, Locator};
use crate::{Extra, Side};

/// Foreign row groups are weighed by their tokens, against the 2 million of one of ours.
pub(super) const USUAL_WEIGHT: usize = 32;
const TOKENS_A_WEIGHT: i64 = 1 << 16;
/// Reading a footer with more row groups than this again for each of them would take quadratic time.
const MANY_GROUPS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Group {
    pub file: usize,
    pub index: usize,
    pub rows: u64,
    /// Its share of a shuffle's memory.
    pub weight: usize,
}

pub(super) struct File {
    pub location: Location,
    bytes: u64,
    /// The plan's id for a shard, and the footer's checksum for a foreign file.
    identity: String,
    opened: Option<Arc<ParquetFile>>,
}

/// A column with a value, or for `offset_mapping` two, at each token.
#[derive(Clone, Copy, Debug)]
pub(super) struct TokenColumn {
    pub name: &'static str,
    /// What stands at padding, and for null.
    pub filler: i32,
    pub width: usize,
}

impl TokenColumn {
    const fn new(name: &'static str, filler: i32) -> Self {
        Self {
            name,
            filler,
            width: 1,
        }
    }

    fn named(name: &str) -> Option<Self> {
        Some(match name.parse() {
            _ if name == LABELS => Self::new(LABELS, IGNORED_LABEL),
            Ok(extra @ (Extra::WordIds | Extra::SequenceIds)) => Self::new(extra.name(), -1),
            Ok(extra @ Extra::SpecialTokensMask) => Self::new(extra.name(), 1),
            Ok(extra @ Extra::PositionIds) => Self::new(extra.name(), 0),
            Ok(extra @ Extra::OffsetMapping) => Self {
                width: 2,
                ..Self::new(extra.name(), 0)
            },
            _ => return None,
        })
        .filter(|column| column.name == name)
    }
}

pub(super) struct Dataset {
    pub run: Option<Run>,
    pub files: Vec<File>,
    pub groups: Vec<Group>,
    pub fingerprint: String,
    /// The three model inputs come first.
    pub token_columns: Vec<TokenColumn>,
    pub other_columns: Vec<String>,
}

fn holds_integer_lists(data_type: &DataType) -> bool {
    matches!(data_type, DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) if item.data_type().is_integer() || item.data_type().is_nested())
}

impl Dataset {
    pub fn open(source: &str, chosen: Option<&[String]>) -> Result<Self> {
        let locator = Locator::default();
        let token_columns = MODEL_INPUTS.map(|name| TokenColumn::new(name, 0)).into();
        let mut dataset = Self {
            run: None,
            files: Vec::new(),
            groups: Vec::new(),
            fingerprint: String::new(),
            token_columns,
            other_columns: Vec::new(),
        };
        let columns = match Run::find(&locator.locate(source)?)? {
            Some(run) => dataset.add_run(run),
            None => dataset.add_foreign(&locator, source)?,
        };
        if let Some(name) = chosen
            .into_iter()
            .flatten()
            .find(|name| !columns.iter().any(|(known, _)| known == *name))
        {
            let names = Vec::from_iter(columns.iter().map(|(name, _)| name));
            return Err(Error::usage(format!(
                "there is no column {name:?}; the columns are {names:?}"
            )));
        }
        for (name, may_be_aligned) in columns {
            if !MODEL_INPUTS.contains(&name.as_str())
                && chosen.is_none_or(|chosen| chosen.contains(&name))
            {
                match TokenColumn::named(&name).filter(|_| may_be_aligned) {
                    Some(column) => dataset.token_columns.push(column),
                    None => dataset.other_columns.push(name),
                }
            }
        }
        Ok(dataset)
    }

    /// Gives each column, and whether it may have a value at each token.
    fn add_run(&mut self, run: Run) -> Vec<(String, bool)> {
        let manifest = &run.manifest;
        for (file, shard) in manifest.shards.iter().enumerate() {
            self.files.push(File {
                location: run.folder.join(&shard.name),
                bytes: shard.bytes,
                identity: manifest.plan_id.clone(),
                opened: None,
            });
            self.groups.extend(
                shard
                    .row_groups
                    .iter()
                    .enumerate()
                    .map(|(index, &rows)| Group {
                        file,
                        index,
                        rows,
                        weight: USUAL_WEIGHT,
                    }),
            );
        }
        self.fingerprint = checksum_text(xxh3_128(
            String::from_iter(manifest.shards.iter().map(|shard| shard.checksum.as_str()))
                .as_bytes(),
        ));
        let kept = manifest
            .columns
            .iter()
            .take_while(|column| column.name != MODEL_INPUTS[0])
            .count();
        let columns = manifest
            .columns
            .iter()
            .enumerate()
            .map(|(at, column)| (column.name.clone(), at >= kept))
            .collect();
        self.run = Some(run);
        columns
    }

    fn add_foreign(&mut self, locator: &Locator, source: &str) -> Result<Vec<(String, bool)>> {
        let listed = discover(locator, &[source.to_owned()], None)?;
        let describe = |(location, stat): &(Location, _)| {
            let file = ParquetFile::open(location, stat)?;
            let fields = file.fields()?;
            let names = || Vec::from_iter(fields.iter().map(|field| field.name()));
            let ids = fields
                .find(MODEL_INPUTS[0])
                .filter(|(_, field)| holds_integer_lists(field.data_type()));
            let leaf = ids.and_then(|(root, _)| file.leaves_of(root).next());
            let leaf = leaf
                .ok_or_else(|| {
                    Error::data(format!(
                        "there is no column input_ids of lists of integers; the columns are {:?}",
                        names()
                    ))
                })
                .in_file(location)?;
            let sizes: Vec<_> = file
                .metadata
                .row_groups()
                .iter()
                .map(|group| (group.num_rows() as u64, group.column(leaf).num_values()))
                .collect();
            Ok((
                file.key_value(FOOTER_KEY).is_some(),
                file.footer_checksum.clone(),
                (sizes.len() > MANY_GROUPS).then(|| Arc::new(file)),
                sizes,
                fields,
            ))
        };
        let mut columns = Vec::new();
        for (file, ((location, stat), (is_shard, identity, opened, sizes, fields))) in listed
            .iter()
            .zip(try_map(&listed, REQUESTS, describe)?)
            .enumerate()
        {
            // A glob must not get round the refusal of an unfinished run.
            if is_shard
                && self
                    .files
                    .last()
                    .is_none_or(|last| last.location.parent().path() != location.parent().path())
            {
                Run::find(&location.parent())?;
            }
            if file == 0 {
                columns = fields
                    .iter()
                    .map(|field| (field.name().clone(), holds_integer_lists(field.data_type())))
                    .collect();
            }
            let group = |(index, (rows, tokens)): (usize, (u64, i64))| Group {
                file,
                index,
                rows,
                weight: (tokens / TOKENS_A_WEIGHT).max(1) as usize,
            };
            self.groups.extend(sizes.into_iter().enumerate().map(group));
            self.files.push(File {
                location: location.clone(),
                bytes: stat.size,
                identity,
                opened,
            });
        }
        self.fingerprint = checksum_text(xxh3_128(
            String::from_iter(self.files.iter().map(|file| file.identity.as_str())).as_bytes(),
        ));
        Ok(columns)
    }

    pub fn rows(&self) -> u64 {
        self.groups.iter().map(|group| group.rows).sum()
    }

    pub fn context_size(&self) -> Option<usize> {
        self.run
            .as_ref()?
            .manifest
            .settings
            .get("context_size")?
            .as_u64()
            .map(|size| size as usize)
    }

    pub fn padding_side(&self) -> Side {
        let stored = self.run.as_ref().and_then(|run| {
            run.manifest
                .settings
                .get("padding_side")?
                .as_str()?
                .parse()
                .ok()
        });
        stored.unwrap_or_default()
    }

    /// Opens a row group's file, which must be the one that was listed.
    pub fn open_file(&self, group: &Group) -> Result<Arc<ParquetFile>> {
        let File {
            location,
            bytes,
            identity,
            opened,
        } = &self.files[group.file];
        if let Some(file) = opened {
            return Ok(Arc::clone(file));
        }
        let changed = || {
            Error::new(
                ErrorKind::Conflict,
                "the file is missing, or has changed since the data set was written or opened",
            )
            .in_file(location)
        };
        let file = ParquetFile::open(
            location,
            &location
                .stat()?
                .filter(|stat| stat.size == *bytes)
                .ok_or_else(changed)?,
        )?;
        let is_same = file.footer_checksum == *identity
            || file
                .key_value(FOOTER_KEY)
                .is_some_and(|note| note.contains(identity));
        if is_same && file.rows_by_group().nth(group.index) == Some(group.rows) {
            Ok(Arc::new(file))
        } else {
            Err(changed())
        }
    }
}
