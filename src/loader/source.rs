//! One thing that a loader was told to read: a finished run, or Parquet files that another tool wrote.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields};

use xxhash_rust::xxh3::Xxh3;

use super::columns::Listed;
use super::old_order::{TOKENS_A_WEIGHT, USUAL_WEIGHT};
use super::size::Contents;
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::columns::MODEL_INPUTS;
use crate::parquet_io::ParquetFile;
use crate::run::Run;
use crate::run::manifest::RowSettings;
use crate::run::splits::{self, Division};
use crate::run::{ShardFile, is_shard_name};
use crate::shard::checks::Checks;
use crate::shard::entry::{FOOTER_KEY, ShardNote};
use crate::shard::format::TextName;
use crate::storage::digest::{as_text, digest};
use crate::storage::discover::discover;
use crate::storage::{Location, Locator, PinnedFile, REQUESTS, try_map};

/// Reading a footer with more row groups than this again for each of them would take quadratic time.
const MANY_GROUPS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct DataGroup {
    /// Among the data set's sources.
    pub source: usize,
    pub file: usize,
    pub index: usize,
    pub rows: u64,
    /// What it counts for in a shuffle's budget.
    pub bytes: u64,
    /// The same, under a state of version 1 or 2.
    pub weight: usize,
}

pub(super) fn rows_in(groups: &[DataGroup]) -> u64 {
    groups.iter().map(|group| group.rows).sum()
}

/// What shows that a file is still the one that was listed.
enum Identity {
    FooterChecksum(String),
    /// For a shard whose manifest has no checksum of its footer.
    PlanId(String),
}

struct DataFile {
    file: ShardFile,
    bytes: u64,
    identity: Identity,
    opened: Option<Arc<ParquetFile>>,
}

/// The job that wrote some of the shards.
pub(super) struct Provenance {
    pub tokenizer_name: String,
    pub fingerprint: String,
    pub label_names: Option<Vec<String>>,
    /// Where those shards are.
    pub place: Location,
}

/// What a file's footer tells.
struct Footer {
    file: Option<Arc<ParquetFile>>,
    checksum: String,
    fields: Fields,
    texts: Vec<TextName>,
    groups: Vec<DataGroup>,
    is_shard: bool,
    fingerprint: Option<String>,
}

impl Footer {
    async fn read(pinned: PinnedFile, source: usize, index: usize) -> Result<Self> {
        let file = ParquetFile::open(pinned).await?;
        let fields = file.fields()?;
        let lists = fields
            .iter()
            .filter(|field| holds_integer_lists(field.data_type()));
        let list_columns = lists.clone().count();
        let texts = TextName::among(lists.map(|field| field.name().as_str()));
        let ids = texts
            .first()
            .and_then(|text| fields.find(&text.column(MODEL_INPUTS[0])));
        let Some(leaf) = ids.and_then(|(root, _)| file.leaves_of(&[root]).first().copied()) else {
            let names = Vec::from_iter(fields.iter().map(|field| field.name()));
            let cause = format!(
                "there is no column input_ids of lists of integers; the columns are {names:?}"
            );
            return Err(Error::data(cause).in_file(file.location()));
        };
        let checks = Checks::of(&file)?;
        // Only a shard that is as we wrote it tells its tokens from its padding.
        let note = checks.as_ref().and(file.key_value(FOOTER_KEY));
        let note = note.and_then(|note| serde_json::from_str::<ShardNote>(note).ok());
        let group = |(group, rows): (usize, u64)| {
            let values = file.column(group, leaf).num_values();
            let contents = match &note {
                Some(note) => Contents::of_shard(&note.totals, file.pinned.size()),
                None => Contents {
                    rows,
                    tokens: values.max(0) as u64 * texts.len() as u64,
                    stored_bytes: file.metadata.row_group(group).total_byte_size().max(0) as u64,
                },
            };
            DataGroup {
                source,
                file: index,
                index: group,
                rows,
                bytes: contents.bytes_of(rows, list_columns, texts.len()),
                weight: (values / TOKENS_A_WEIGHT).max(1) as usize,
            }
        };
        let groups: Vec<DataGroup> = file.rows_by_group().enumerate().map(group).collect();
        Ok(Self {
            checksum: file.footer_checksum.clone(),
            fields,
            texts,
            is_shard: file.key_value(FOOTER_KEY).is_some() || is_shard_name(file.location().name()),
            fingerprint: checks.map(|checks| checks.tokenizer),
            file: (groups.len() > MANY_GROUPS).then(|| Arc::new(file)),
            groups,
        })
    }
}

#[derive(Default)]
pub(super) struct DataSource {
    /// Among the data set's sources.
    index: usize,
    /// The run that was opened by its folder.
    pub run: Option<Run>,
    /// The first run that a glob, or a folder above it, has reached.
    reached_run: Option<Run>,
    pub writers: Vec<Provenance>,
    files: Vec<DataFile>,
    pub groups: Vec<DataGroup>,
    pub fingerprint: String,
    /// For each earlier state of a run that has been appended to, its fingerprint and its number of row groups.
    earlier_states: HashMap<String, usize>,
    pub texts: Vec<TextName>,
    pub columns: Vec<Listed>,
}

fn holds_integer_lists(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            item.data_type().is_integer() || item.data_type().is_nested()
        }
        _ => false,
    }
}

/// Rows that are meant for evaluation must not be trained on by accident.
fn refuse_splits(source: &Location, files: &[PinnedFile]) -> Result<()> {
    let urls = Vec::from_iter(files.iter().map(|file| file.location.to_string()));
    let urls = Vec::from_iter(urls.iter().map(String::as_str));
    if Division::of(&urls, &[]) == Division::Whole {
        return Ok(());
    }
    let names = splits::names(splits::splits_of(&urls).into_iter().flatten());
    let cause =
        format!("this holds the splits {names}; name one of them, or list several to pool those");
    Err(Error::usage(cause).in_file(source))
}

fn changed(location: &Location) -> Error {
    let cause =
        "the file is missing or damaged, or has changed since the data set was written or opened";
    Error::new(ErrorKind::Conflict, cause).in_file(location)
}

impl DataSource {
    pub async fn open(locator: &Locator, name: &str, index: usize) -> Result<Self> {
        let location = locator.locate(name)?;
        let mut source = Self {
            index,
            ..Self::default()
        };
        // A signed URL may be refused any other file.
        let is_one_web_file = location.is_http() && location.name().ends_with(".parquet");
        let run = if is_one_web_file {
            None
        } else {
            Run::find(&location).await?
        };
        match run {
            Some(run) => source.add_run(run),
            None => source.add_files(locator, name).await?,
        }
        Ok(source)
    }

    fn add_writer_of(&mut self, run: &Run) {
        self.writers.push(Provenance {
            tokenizer_name: run.manifest.tokenizer.name.clone(),
            fingerprint: run.manifest.tokenizer.fingerprint.clone(),
            label_names: run.manifest.label_names.clone(),
            place: run.folder.clone(),
        });
    }

    fn add_run(&mut self, run: Run) {
        let manifest = &run.manifest;
        self.texts = manifest.text_names();
        let kept = manifest.kept_columns();
        let lists = manifest.columns[kept..]
            .iter()
            .filter(|column| column.holds_lists());
        let list_columns = lists.count();
        let mut checksums = Xxh3::new();
        for (file, shard) in manifest.shards.iter().enumerate() {
            if file > 0 && shard.note.plan_id != manifest.shards[file - 1].note.plan_id {
                self.earlier_states
                    .insert(as_text(checksums.digest128()), self.groups.len());
            }
            self.files.push(DataFile {
                file: run.shard_file(&shard.name),
                bytes: shard.bytes,
                identity: match &shard.footer_checksum {
                    Some(checksum) => Identity::FooterChecksum(checksum.clone()),
                    None => Identity::PlanId(shard.note.plan_id.clone()),
                },
                opened: None,
            });
            let contents = Contents::of_shard(&shard.note.totals, shard.bytes);
            for (index, &rows) in shard.row_groups.iter().enumerate() {
                self.groups.push(DataGroup {
                    source: self.index,
                    file,
                    index,
                    rows,
                    bytes: contents.bytes_of(rows, list_columns, self.texts.len()),
                    weight: USUAL_WEIGHT,
                });
            }
            checksums.update(shard.checksum.as_bytes());
        }
        self.fingerprint = as_text(checksums.digest128());

        for (at, column) in manifest.columns.iter().enumerate() {
            let data_type: Option<DataType> = column.data_type.parse().ok();
            self.columns.push(Listed {
                name: column.name.clone(),
                may_have_token_values: at >= kept && column.holds_lists(),
                types: BTreeMap::from_iter(data_type.map(|own| (own, run.folder.clone()))),
            });
        }
        self.add_writer_of(&run);
        self.run = Some(run);
    }

    /// Any Parquet files, of which some may be the shards of runs.
    async fn add_files(&mut self, locator: &Locator, source: &str) -> Result<()> {
        let found = discover(locator, &[source.to_owned()], None).await?;
        let listed = Vec::from_iter(
            found
                .into_iter()
                .filter(|found| !found.is_companion)
                .map(|found| found.file),
        );
        refuse_splits(&locator.locate(source)?, &listed)?;
        let footers = try_map(0..listed.len(), REQUESTS, |index| {
            Footer::read(listed[index].clone(), self.index, index)
        });
        let footers = footers.await?;
        self.check_against_runs(&locator.locate(source)?, &listed, &footers)
            .await?;

        let column = |field: &FieldRef| Listed {
            name: field.name().clone(),
            may_have_token_values: holds_integer_lists(field.data_type()),
            types: BTreeMap::new(),
        };
        self.columns = footers[0].fields.iter().map(column).collect();
        self.texts = footers[0].texts.clone();
        let mut checksums = String::new();
        for (file, footer) in listed.into_iter().zip(footers) {
            for column in &mut self.columns {
                if let Some((_, field)) = footer.fields.find(&column.name) {
                    let own = column.types.entry(field.data_type().clone());
                    own.or_insert_with(|| file.location.clone());
                }
            }
            checksums.push_str(&footer.checksum);
            self.groups.extend(footer.groups);
            self.files.push(DataFile {
                bytes: file.size(),
                file: ShardFile::at(&file.location),
                identity: Identity::FooterChecksum(footer.checksum),
                opened: footer.file,
            });
        }
        self.fingerprint = digest(checksums.as_bytes());
        Ok(())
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
            let run = runs[folder.path()].as_ref();
            run.map_or(Ok(()), Run::check_shown)?;
            let entry = run.and_then(|run| run.manifest.shard(location.name()));
            let expected = entry.and_then(|shard| shard.footer_checksum.as_ref());
            if expected.is_some_and(|expected| *expected != footer.checksum) {
                return Err(changed(location));
            }
            if let Some(fingerprint) = footer.fingerprint.clone().filter(|_| entry.is_none()) {
                self.writers.push(Provenance {
                    tokenizer_name: format!("of the fingerprint {fingerprint:.8}"),
                    fingerprint,
                    label_names: None,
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

    /// Those of the run that was opened by its folder.
    pub fn settings(&self) -> Option<&RowSettings> {
        Some(&self.run.as_ref()?.manifest.settings.rows)
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name == name)
    }

    /// Opens a row group's file, which must be the one that was listed.
    pub async fn open_file(&self, group: &DataGroup) -> Result<Arc<ParquetFile>> {
        let listed = &self.files[group.file];
        if let Some(file) = &listed.opened {
            return Ok(Arc::clone(file));
        }
        let pinned = listed.file.find().await?;
        let pinned = pinned.filter(|pinned| pinned.size() == listed.bytes);
        let file =
            ParquetFile::open(pinned.ok_or_else(|| changed(&listed.file.location()))?).await?;
        let is_same = match &listed.identity {
            Identity::FooterChecksum(checksum) => file.footer_checksum == *checksum,
            Identity::PlanId(id) => file
                .key_value(FOOTER_KEY)
                .is_some_and(|note| note.contains(id)),
        };
        if !is_same || file.rows_by_group().nth(group.index) != Some(group.rows) {
            return Err(changed(&listed.file.location()));
        }
        Ok(Arc::new(file))
    }
}
