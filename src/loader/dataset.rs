//! The row groups to load: those of a finished run, or of Parquet files that another tool wrote.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow_schema::{DataType, Fields};
use xxhash_rust::xxh3::Xxh3;

use crate::column_types::{common_type, plain_type};
use crate::digest::{as_text, digest};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::kernels::batch::IGNORED_LABEL;
use crate::kernels::columns::{LABELS, MODEL_INPUTS};
use crate::options::{Extra, Side};
use crate::parquet_io::ParquetFile;
use crate::shards::Run;
use crate::shards::checks::Checks;
use crate::shards::folder::is_shard_name;
use crate::shards::manifest::FOOTER_KEY;
use crate::shards::run::other_tokenizer;
use crate::storage::discover::discover;
use crate::storage::{Location, Locator, PinnedFile, REQUESTS, Stores, try_map};
use crate::tokenizer::Tokenizer;

/// Foreign row groups are weighed by their tokens, against the 2 million of one of ours.
pub(super) const USUAL_WEIGHT: usize = 32;
const TOKENS_A_WEIGHT: i64 = 1 << 16;
/// Reading a footer with more row groups than this again for each of them would take quadratic time.
const MANY_GROUPS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct DataGroup {
    pub file: usize,
    pub index: usize,
    pub rows: u64,
    /// Its share of a shuffle's memory.
    pub weight: usize,
}

pub(super) fn rows_in(groups: &[DataGroup]) -> u64 {
    groups.iter().map(|group| group.rows).sum()
}

/// What shows that a file is still the one that was listed.
enum Identity {
    FooterChecksum(String),
    /// For a shard of format version 1, whose manifest has no checksum of its footer.
    PlanId(String),
}

struct DataFile {
    location: Location,
    bytes: u64,
    identity: Identity,
    opened: Option<Arc<ParquetFile>>,
}

/// A column with one value a row.
pub(super) struct RowColumn {
    pub name: String,
    /// The type to give it, if its files differ.
    pub common_type: Option<DataType>,
}

/// A column as the data set lists it.
struct Listed {
    name: String,
    may_have_token_values: bool,
    /// Each type that a file gives it, with the first such file.
    types: BTreeMap<DataType, Location>,
}

impl Listed {
    fn common_type(&self) -> Result<Option<DataType>> {
        if self.types.len() < 2 {
            return Ok(None);
        }
        let mut common = DataType::Null;
        for (own, file) in &self.types {
            let conflict = || {
                let name = &self.name;
                Error::data(format!(
                    "the column {name:?} is {own} here and {common} in other files; choose the columns to load"
                ))
            };
            common = common_type(&common, &plain_type(own))
                .ok_or_else(conflict)
                .in_file(file)?;
        }
        Ok(Some(common))
    }
}

/// The tokenizer that wrote some of the shards.
struct Writer {
    name: String,
    fingerprint: String,
    /// Where those shards are.
    place: Location,
}

/// What a file's footer tells.
struct Footer {
    file: Option<Arc<ParquetFile>>,
    checksum: String,
    fields: Fields,
    groups: Vec<DataGroup>,
    is_shard: bool,
    fingerprint: Option<String>,
}

impl Footer {
    async fn read(pinned: PinnedFile, index: usize) -> Result<Self> {
        let file = ParquetFile::open(pinned).await?;
        let fields = file.fields()?;
        let ids = fields
            .find(MODEL_INPUTS[0])
            .filter(|(_, field)| holds_integer_lists(field.data_type()));
        let Some(leaf) = ids.and_then(|(root, _)| file.leaves_of(&[root]).first().copied()) else {
            let names = Vec::from_iter(fields.iter().map(|field| field.name()));
            let cause = format!(
                "there is no column input_ids of lists of integers; the columns are {names:?}"
            );
            return Err(Error::data(cause).in_file(file.location()));
        };
        let group = |(group, rows): (usize, u64)| DataGroup {
            file: index,
            index: group,
            rows,
            weight: (file.column(group, leaf).num_values() / TOKENS_A_WEIGHT).max(1) as usize,
        };
        let groups: Vec<DataGroup> = file.rows_by_group().enumerate().map(group).collect();
        Ok(Self {
            checksum: file.footer_checksum.clone(),
            fields,
            is_shard: file.key_value(FOOTER_KEY).is_some() || is_shard_name(file.location().name()),
            fingerprint: Checks::of(&file)?.map(|checks| checks.tokenizer),
            file: (groups.len() > MANY_GROUPS).then(|| Arc::new(file)),
            groups,
        })
    }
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

#[derive(Default)]
pub(super) struct Dataset {
    /// The run that was opened by its folder.
    pub run: Option<Run>,
    /// The first run that a glob, or a folder above it, has reached.
    reached_run: Option<Run>,
    writers: Vec<Writer>,
    files: Vec<DataFile>,
    pub groups: Vec<DataGroup>,
    pub fingerprint: String,
    /// For each earlier state of a run that has been appended to, its fingerprint and its number of row groups.
    earlier_states: HashMap<String, usize>,
    /// The three model inputs come first.
    pub token_columns: Vec<TokenColumn>,
    pub other_columns: Vec<RowColumn>,
}

fn holds_integer_lists(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            item.data_type().is_integer() || item.data_type().is_nested()
        }
        _ => false,
    }
}

fn changed(location: &Location) -> Error {
    let cause =
        "the file is missing or damaged, or has changed since the data set was written or opened";
    Error::new(ErrorKind::Conflict, cause).in_file(location)
}

impl Dataset {
    pub async fn open(source: &str, chosen: Option<&[String]>, stores: &Stores) -> Result<Self> {
        let locator = Locator::new(stores);
        let location = locator.locate(source)?;
        let mut dataset = Self::default();
        // A signed URL may be refused any other file.
        let is_one_web_file = location.is_http() && location.name().ends_with(".parquet");
        let run = if is_one_web_file {
            None
        } else {
            Run::find(&location).await?
        };
        let columns = match run {
            Some(run) => dataset.add_run(run),
            None => dataset.add_files(&locator, source).await?,
        };
        dataset.choose_columns(columns, chosen)?;
        Ok(dataset)
    }

    fn choose_columns(&mut self, columns: Vec<Listed>, chosen: Option<&[String]>) -> Result<()> {
        let names = Vec::from_iter(columns.iter().map(|column| &column.name));
        if let Some(name) = chosen
            .into_iter()
            .flatten()
            .find(|name| !names.contains(name))
        {
            return Err(Error::usage(format!(
                "there is no column {name:?}; the columns are {names:?}"
            )));
        }
        self.token_columns = MODEL_INPUTS.map(|name| TokenColumn::new(name, 0)).into();
        for column in columns {
            let is_chosen = chosen.is_none_or(|chosen| chosen.contains(&column.name));
            if !is_chosen || MODEL_INPUTS.contains(&column.name.as_str()) {
                continue;
            }
            match TokenColumn::named(&column.name).filter(|_| column.may_have_token_values) {
                Some(tokens) => self.token_columns.push(tokens),
                None => self.other_columns.push(RowColumn {
                    common_type: column.common_type()?,
                    name: column.name,
                }),
            }
        }
        Ok(())
    }

    fn add_writer_of(&mut self, run: &Run) {
        self.writers.push(Writer {
            name: run.manifest.tokenizer.name.clone(),
            fingerprint: run.manifest.tokenizer.fingerprint.clone(),
            place: run.folder.clone(),
        });
    }

    fn add_run(&mut self, run: Run) -> Vec<Listed> {
        let manifest = &run.manifest;
        let mut checksums = Xxh3::new();
        for (file, shard) in manifest.shards.iter().enumerate() {
            if file > 0 && shard.note.plan_id != manifest.shards[file - 1].note.plan_id {
                self.earlier_states
                    .insert(as_text(checksums.digest128()), self.groups.len());
            }
            self.files.push(DataFile {
                location: run.folder.join(&shard.name),
                bytes: shard.bytes,
                identity: match &shard.footer_checksum {
                    Some(checksum) => Identity::FooterChecksum(checksum.clone()),
                    None => Identity::PlanId(shard.note.plan_id.clone()),
                },
                opened: None,
            });
            for (index, &rows) in shard.row_groups.iter().enumerate() {
                self.groups.push(DataGroup {
                    file,
                    index,
                    rows,
                    weight: USUAL_WEIGHT,
                });
            }
            checksums.update(shard.checksum.as_bytes());
        }
        self.fingerprint = as_text(checksums.digest128());

        let mut columns = Vec::new();
        let mut is_past_kept = false;
        for column in &manifest.columns {
            is_past_kept |= column.name == MODEL_INPUTS[0];
            columns.push(Listed {
                name: column.name.clone(),
                may_have_token_values: is_past_kept,
                types: BTreeMap::new(),
            });
        }
        self.add_writer_of(&run);
        self.run = Some(run);
        columns
    }

    /// Any Parquet files, of which some may be the shards of runs.
    async fn add_files(&mut self, locator: &Locator, source: &str) -> Result<Vec<Listed>> {
        let found = discover(locator, &[source.to_owned()], None).await?;
        let listed = Vec::from_iter(
            found
                .into_iter()
                .filter(|found| !found.is_companion)
                .map(|found| found.file),
        );
        let footers = try_map(0..listed.len(), REQUESTS, |index| {
            Footer::read(listed[index].clone(), index)
        });
        let footers = footers.await?;
        self.check_against_runs(&locator.locate(source)?, &listed, &footers)
            .await?;

        let column = |field: &arrow_schema::FieldRef| Listed {
            name: field.name().clone(),
            may_have_token_values: holds_integer_lists(field.data_type()),
            types: BTreeMap::new(),
        };
        let mut columns: Vec<Listed> = footers[0].fields.iter().map(column).collect();
        let mut checksums = String::new();
        for (file, footer) in listed.into_iter().zip(footers) {
            for column in &mut columns {
                if let Some((_, field)) = footer.fields.find(&column.name) {
                    let own = column.types.entry(field.data_type().clone());
                    own.or_insert_with(|| file.location.clone());
                }
            }
            checksums.push_str(&footer.checksum);
            self.groups.extend(footer.groups);
            self.files.push(DataFile {
                bytes: file.size(),
                location: file.location,
                identity: Identity::FooterChecksum(footer.checksum),
                opened: footer.file,
            });
        }
        self.fingerprint = digest(checksums.as_bytes());
        Ok(columns)
    }

    /// A glob must not get round what a run's manifest guards: its being finished, its footers and its tokenizer.
    /// A run that lies wholly inside the folder `source` must also have all its shards.
    async fn check_against_runs(
        &mut self,
        source: &Location,
        files: &[PinnedFile],
        footers: &[Footer],
    ) -> Result<()> {
        let mut runs = BTreeMap::<String, Option<Run>>::new();
        for (file, footer) in files.iter().zip(footers) {
            let location = &file.location;
            let folder = location.parent();
            if !footer.is_shard {
                continue;
            }
            if !runs.contains_key(folder.path()) {
                let run = match Run::find(&folder).await {
                    Err(error) if folder.is_http() && error.kind() == ErrorKind::Io => None,
                    run => run?,
                };
                runs.insert(folder.path().into(), run);
            }
            let shards = runs[folder.path()]
                .as_ref()
                .map_or(&[][..], |run| &run.manifest.shards);
            let entry = shards.binary_search_by(|shard| shard.name.as_str().cmp(location.name()));
            let expected = entry
                .ok()
                .and_then(|at| shards[at].footer_checksum.as_ref());
            if expected.is_some_and(|expected| *expected != footer.checksum) {
                return Err(changed(location));
            }
            if let Some(fingerprint) = footer.fingerprint.clone().filter(|_| entry.is_err()) {
                self.writers.push(Writer {
                    name: format!("of the fingerprint {fingerprint:.8}"),
                    fingerprint,
                    place: location.clone(),
                });
            }
        }
        let found: BTreeSet<&str> = files.iter().map(|file| file.location.path()).collect();
        for run in runs.into_values().flatten() {
            let mut shards = run
                .manifest
                .shards
                .iter()
                .map(|shard| run.folder.join(&shard.name));
            if run.folder.is_inside(source)
                && let Some(missing) = shards.find(|shard| !found.contains(shard.path()))
            {
                let cause = "the shard is missing; run its job again";
                return Err(Error::new(ErrorKind::NotFound, cause).in_file(missing));
            }
            self.add_writer_of(&run);
            self.reached_run.get_or_insert(run);
        }
        Ok(())
    }

    /// Fails unless all shards were written by one tokenizer, which is `expected` if that is given.
    pub fn check_tokenizer(&self, expected: Option<&Tokenizer>) -> Result<()> {
        let (name, fingerprint) = match (expected, self.writers.first()) {
            (Some(tokenizer), _) => (tokenizer.name(), tokenizer.fingerprint()),
            (None, Some(first)) => (first.name.as_str(), first.fingerprint.as_str()),
            (None, None) => return Ok(()),
        };
        match self
            .writers
            .iter()
            .find(|writer| writer.fingerprint != fingerprint)
        {
            Some(other) => Err(other_tokenizer(&other.name, name).in_file(&other.place)),
            None => Ok(()),
        }
    }

    /// A run that can say which tokenizer wrote the shards.
    pub fn any_run(&self) -> Option<&Run> {
        self.run.as_ref().or(self.reached_run.as_ref())
    }

    /// The row groups that the data had when its fingerprint was this one, if it ever was.
    pub fn groups_at(&self, fingerprint: &str) -> Option<&[DataGroup]> {
        if fingerprint == self.fingerprint {
            return Some(&self.groups);
        }
        Some(&self.groups[..*self.earlier_states.get(fingerprint)?])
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
    pub async fn open_file(&self, group: &DataGroup) -> Result<Arc<ParquetFile>> {
        let listed = &self.files[group.file];
        if let Some(file) = &listed.opened {
            return Ok(Arc::clone(file));
        }
        let pinned = PinnedFile::find(listed.location.clone()).await?;
        let pinned = pinned.filter(|pinned| pinned.size() == listed.bytes);
        let file = ParquetFile::open(pinned.ok_or_else(|| changed(&listed.location))?).await?;
        let is_same = match &listed.identity {
            Identity::FooterChecksum(checksum) => file.footer_checksum == *checksum,
            Identity::PlanId(id) => file
                .key_value(FOOTER_KEY)
                .is_some_and(|note| note.contains(id)),
        };
        if !is_same || file.rows_by_group().nth(group.index) != Some(group.rows) {
            return Err(changed(&listed.location));
        }
        Ok(Arc::new(file))
    }
}
