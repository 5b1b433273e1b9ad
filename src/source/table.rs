//! Files of any format as a table of all their columns, for a query engine.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use futures::{Stream, stream};

use super::batch::InputBatch;
use super::columns::Wanted;
use super::files::InputSet;
use super::format::format_by_name;
use super::input::{Input, Inputs};
use super::options::{InputFormat, InputOptions, ListMeaning, OnBadRow};
use super::reader::FoundColumn;
use super::reading::{Reading, Selection};
use super::scan::Scan;
use super::survey::{Surveyed, survey_each, warnings};
use super::table_column::TableColumn;
use crate::error::{Error, Result};
use crate::pipeline::{Pool, Progress, Workers};
use crate::storage::{Location, Locator};

/// The files that a name stands for. [`survey`](Self::survey) makes a table of them.
pub struct TableFiles {
    /// What the name spells out before any wildcard.
    base: Location,
    inputs: Vec<Input>,
    locator: Locator,
    options: InputOptions,
}

fn warn(warnings: Vec<String>) {
    for warning in warnings {
        log::warn!("{warning}");
    }
}

fn table_reading(options: &InputOptions, wanted: impl Iterator<Item = Wanted>) -> Reading {
    let mut reading = Reading::of_columns(options, wanted.collect());
    reading.is_table = true;
    for wanted in &mut reading.wanted {
        wanted.is_optional = true;
    }
    reading
}

fn names_of(columns: &[FoundColumn]) -> impl Iterator<Item = &String> {
    columns.iter().map(|column| &column.name)
}

impl TableFiles {
    /// Lists the files that a job would read for `name`, which is a file, a folder, a glob or a URL. It opens none.
    pub async fn find(name: &str, options: InputOptions) -> Result<Self> {
        options.check()?;
        if options.lists == Some(ListMeaning::Rows) {
            return Err(Error::usage(
                "a table has no text column whose lists could become rows; use unnest",
            ));
        }
        let named = Inputs::named([name]);
        if named.has_stream() {
            return Err(Error::usage(
                "a pipe can be read only once, and so cannot be a table",
            ));
        }
        let locator = Locator::default();
        let found = named.find(&locator, None, &options, |_| false).await?;
        warn(found.warnings());
        let base = match name.split_once(['*', '?', '[', '{']) {
            Some((start, _)) => start.rfind('/').map_or(".", |slash| &start[..=slash]),
            None => name,
        };
        Ok(Self {
            base: locator.locate(base)?,
            inputs: found.inputs,
            locator,
            options,
        })
    }

    /// Whether the files are named as Parquet, and lie in no folder below the named one but a `key=value` one.
    pub fn is_flat_parquet(&self) -> bool {
        self.inputs.iter().all(|input| {
            let is_flat = self.folders_below(input).all(|folder| folder.contains('='));
            is_flat && format_by_name(&input.name()) == Some(InputFormat::Parquet)
        })
    }

    /// The last part of each file's path.
    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        let files = self.inputs.iter().filter_map(Input::file);
        files.map(|file| file.location.name())
    }

    /// The key of `key=value` folders as a column, for a caller that reads the files itself.
    pub fn key_column(&self, key: &str) -> TableColumn {
        TableColumn::of_key(key, self.inputs.iter().map(Input::name))
    }

    /// The folders between the named one and a file.
    fn folders_below<'a>(&self, input: &'a Input) -> impl Iterator<Item = &'a str> + use<'a> {
        let below = input
            .file()
            .and_then(|file| file.location.path().strip_prefix(self.base.path()));
        let folders = below
            .and_then(|below| below.rsplit_once('/'))
            .map_or("", |(folders, _)| folders);
        folders.split('/').filter(|folder| !folder.is_empty())
    }

    /// The keys of the first file's `key=value` folders, below the one that was named.
    fn partition_keys(&self) -> Vec<FoundColumn> {
        let folders = self
            .inputs
            .iter()
            .take(1)
            .flat_map(|input| self.folders_below(input));
        let keys = folders.filter_map(|folder| Some(folder.split_once('=')?.0));
        let mut seen = HashSet::new();
        FoundColumn::all(keys.filter(|&key| seen.insert(key)))
    }

    /// The columns of the surveyed files in the order in which they appear, and then the partition keys.
    fn columns_of(&self, inputs: &[Surveyed]) -> Vec<FoundColumn> {
        let keys = self.partition_keys();
        let filled = inputs.iter().filter(|input| !input.description.is_empty);
        let own_columns = filled.flat_map(|input| &input.description.columns);
        let mut columns: Vec<FoundColumn> = Vec::new();
        let mut places = HashMap::new();
        for found in own_columns.chain(&keys) {
            let at = *places.entry(&found.name).or_insert(columns.len());
            match columns.get_mut(at) {
                Some(known) => known.holds_objects |= found.holds_objects,
                None => columns.push(found.clone()),
            }
        }
        columns
    }

    fn reading_of(&self, columns: &[FoundColumn]) -> Reading {
        table_reading(
            &self.options,
            names_of(columns).map(|name| Wanted::value(name)),
        )
    }

    async fn survey_for(&self, inputs: &[Input], columns: &[FoundColumn]) -> Result<Vec<Surveyed>> {
        survey_each(inputs.to_vec(), &Arc::new(self.reading_of(columns))).await
    }

    /// Surveys the first file, if there is any, for all of its columns.
    async fn survey_first(&self) -> Result<Vec<Surveyed>> {
        let mut reading = self.reading_of(&self.partition_keys());
        reading.wants_all = true;
        let first = Vec::from_iter(self.inputs.first().cloned());
        let surveyed = survey_each(first.clone(), &Arc::new(reading)).await?;
        // The name that a format gives to the column of an empty file is none of the table's.
        match surveyed.iter().any(|input| input.description.is_empty) {
            true => self.survey_for(&first, &self.partition_keys()).await,
            false => Ok(surveyed),
        }
    }

    /// The `inputs` must have been surveyed for just the columns that they have together.
    fn infer_columns(&self, inputs: &[Surveyed]) -> Result<Vec<TableColumn>> {
        let column = |(at, found)| TableColumn::infer(found, at, inputs, &self.options);
        self.columns_of(inputs)
            .into_iter()
            .enumerate()
            .map(column)
            .collect()
    }

    /// The columns of the first file alone.
    pub async fn first_columns(&self) -> Result<Vec<TableColumn>> {
        self.infer_columns(&self.survey_first().await?)
    }

    /// Reads the footer or the first rows of each file, to learn the columns and their types.
    pub async fn survey(self) -> Result<FileTable> {
        let mut inputs = self.survey_first().await?;
        let expected = self.columns_of(&inputs);
        let later = self
            .survey_for(&self.inputs[inputs.len()..], &expected)
            .await?;
        inputs.extend(later);
        // A later file seldom has a column that the first lacks.
        let found = self.columns_of(&inputs);
        if !names_of(&found).eq(names_of(&expected)) {
            inputs = self.survey_for(&self.inputs, &found).await?;
        }
        warn(warnings(&inputs, &self.options));
        Ok(FileTable {
            columns: self.infer_columns(&inputs)?,
            inputs: inputs.iter().map(Surveyed::undescribed).collect(),
            locator: self.locator,
            options: self.options,
        })
    }
}

/// Surveyed files, which can be scanned any number of times.
pub struct FileTable {
    columns: Vec<TableColumn>,
    inputs: Vec<Surveyed>,
    locator: Locator,
    options: InputOptions,
}

impl FileTable {
    /// The columns of all files, in the order in which they appear.
    pub fn columns(&self) -> &[TableColumn] {
        &self.columns
    }

    /// The size of all files.
    pub fn bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.entry.bytes).sum()
    }

    /// Divides the rows into at least one and at most `most` partitions of about equal size, in the order of the
    /// rows. A partition has whole files or row groups. It reads the `columns`, of which there must be at least one,
    /// and decodes them on the `workers`.
    pub fn partitions(
        &self,
        columns: &[TableColumn],
        most: usize,
        workers: &Workers,
    ) -> Vec<TablePartition> {
        let reading = table_reading(&self.options, columns.iter().map(TableColumn::wanted));
        let selection = Selection {
            reading: &reading,
            places: columns.iter().map(|column| column.place).collect(),
        };
        let selected = Vec::from_iter(self.inputs.iter().map(|input| input.select(&selection)));
        let inputs = Arc::new(InputSet::of_surveyed(
            &selected,
            self.locator.clone(),
            Arc::new(reading),
        ));
        let sizes = Vec::from_iter(inputs.parts(0, 0).map(|part| part.bytes.unwrap_or(0)));
        let columns = Arc::<[TableColumn]>::from(columns);
        let partition = |parts| TablePartition {
            inputs: Arc::clone(&inputs),
            parts,
            columns: Arc::clone(&columns),
            pool: workers.0.clone(),
        };
        divide(&sizes, most).into_iter().map(partition).collect()
    }
}

/// From 1 to `most` consecutive ranges of about equal size, which cover all of `sizes`.
fn divide(sizes: &[u64], most: usize) -> Vec<Range<usize>> {
    let share = sizes.iter().sum::<u64>().div_ceil(most.max(1) as u64);
    let mut ranges = Vec::new();
    let mut start = 0;
    let mut bytes_before = 0;
    for (at, size) in sizes.iter().enumerate() {
        let number = ranges.len() + 1;
        let is_full = bytes_before + size / 2 >= share * number as u64;
        if is_full && at > start && number < most {
            ranges.push(start..at);
            start = at;
        }
        bytes_before += size;
    }
    ranges.push(start..sizes.len());
    ranges
}

/// Consecutive rows of a [`FileTable`]. Partitions can be read at the same time.
pub struct TablePartition {
    inputs: Arc<InputSet>,
    parts: Range<usize>,
    columns: Arc<[TableColumn]>,
    pool: Pool,
}

impl TablePartition {
    /// The rows in order, as an array for each column. Dropping the stream stops the reading. A row that
    /// `on_bad_row` skips is logged as a warning.
    pub fn read(&self) -> impl Stream<Item = Result<Vec<ArrayRef>>> + Send + use<> {
        let parts = self.inputs.parts(0, 0).skip(self.parts.start);
        let scan = Scan {
            inputs: Arc::clone(&self.inputs),
            parts: parts.take(self.parts.len()).collect(),
            log: None,
            progress: Progress::new(),
        };
        let inputs = Arc::clone(&self.inputs);
        let columns = Arc::clone(&self.columns);
        let batches = scan.map(&self.pool, move |part, _, mut batch| {
            skip_bad_rows(
                &mut batch,
                inputs.reading.options.on_bad_row,
                inputs.url(part),
            )?;
            let arrays = columns.iter().zip(&batch.columns);
            arrays
                .map(|(column, array)| column.convert(array, &batch))
                .collect::<Result<Vec<_>>>()
        });
        // The more partitions hold a turn, the less each reads ahead.
        let turn = self.pool.try_start_stream();
        stream::try_unfold((batches, turn), |(mut batches, turn)| async move {
            let arrays = batches.next().await?;
            Ok(arrays.map(|arrays| (arrays, (batches, turn))))
        })
    }
}

fn skip_bad_rows(batch: &mut InputBatch, on_bad_row: OnBadRow, url: &str) -> Result<()> {
    for bad in std::mem::take(&mut batch.unreadable) {
        let skipped = on_bad_row.judge(batch.locate(bad.error, bad.place))?;
        log::warn!("skipped {}", skipped.in_file(url));
    }
    Ok(())
}
