//! Files of any format as a table of all their columns, for SQL.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_schema::DataType;
use futures::{Stream, TryStreamExt, stream};

use super::batch::InputBatch;
use super::cells::settle_type;
use super::columns::Wanted;
use super::files::Source;
use super::format::format_by_name;
use super::input::{Input, Inputs};
use super::map::MappedBatches;
use super::options::{InputFormat, InputOptions};
use super::reader::FoundColumn;
use super::reading::Reading;
use super::survey::{Surveyed, survey, warnings};
use crate::error::{Error, InFile, Result};
use crate::kernels::column_types::{cast_exactly, common_type};
use crate::pipeline::{Progress, Workers};
use crate::storage::{Location, Locator};

/// What the values of a column may stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnContent {
    /// They have their own type.
    Typed,
    /// They are text in a format that writes dates and numbers as text too.
    Untyped,
    /// They are the text of JSON objects, or of lists of them.
    Objects,
}

/// A column of a [`Table`].
#[derive(Clone, Debug)]
pub struct TableColumn {
    /// Its name.
    pub name: String,
    /// The type that it is read as.
    pub data_type: DataType,
    /// Whether it may deserve another.
    pub content: ColumnContent,
}

impl TableColumn {
    fn wanted(&self) -> Wanted {
        match self.data_type {
            DataType::Utf8 => Wanted::verbatim(&self.name),
            _ => Wanted::value(&self.name),
        }
    }

    fn convert(&self, array: &ArrayRef) -> Result<ArrayRef> {
        if array.logical_null_count() == array.len() {
            return Ok(new_null_array(&self.data_type, array.len()));
        }
        cast_exactly(array, &self.data_type)
            .map_err(|error| error.prefixed(&format!("the column {:?}", self.name)))
    }
}

/// The files that a name stands for. They can be read any number of times.
pub struct Table {
    /// What the name spells out before any wildcard.
    base: Location,
    inputs: Vec<Input>,
    locator: Locator,
    options: InputOptions,
}

fn warn(warnings: impl IntoIterator<Item = String>) {
    for warning in warnings {
        log::warn!("{warning}");
    }
}

impl Table {
    /// `name` is a file, a folder, a glob or a URL.
    pub async fn find(name: &str, options: InputOptions) -> Result<Self> {
        options.check()?;
        let named = Inputs::named([name]);
        if named.has_stream() {
            return Err(Error::usage(
                "a pipe can be read only once, and so cannot be a table",
            ));
        }
        let locator = Locator::default();
        let found = named.find(&locator, None, &options, |_| false).await?;
        warn(found.warning());
        warn(found.notes_on_runs());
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

    fn reading(&self, wanted: Vec<Wanted>) -> Arc<Reading> {
        let mut reading = Reading::of_columns(&self.options, wanted);
        reading.is_table = true;
        Arc::new(reading)
    }

    /// The keys of the first file's `key=value` folders, below the one that was named.
    fn partition_keys(&self) -> Vec<FoundColumn> {
        let folders = self
            .inputs
            .iter()
            .take(1)
            .flat_map(|input| self.folders_below(input));
        FoundColumn::all(folders.filter_map(|folder| Some(folder.split_once('=')?.0)))
    }

    async fn found_columns(&self) -> Result<Vec<FoundColumn>> {
        let inputs = survey(self.inputs.clone(), &self.reading(Vec::new())).await?;
        warn(warnings(&inputs));
        let mut columns: Vec<FoundColumn> = Vec::new();
        let own_columns = inputs.into_iter().map(|input| input.description.columns);
        for found in own_columns.chain([self.partition_keys()]).flatten() {
            match columns.iter_mut().find(|known| known.name == found.name) {
                Some(known) => known.holds_objects |= found.holds_objects,
                None => columns.push(found),
            }
        }
        Ok(columns)
    }

    /// The columns of all files, in the order in which they appear, with the types that their first rows show.
    pub async fn columns(&self) -> Result<Vec<TableColumn>> {
        let found = self.found_columns().await?;
        let wanted = found
            .iter()
            .map(|column| Wanted::value(&column.name))
            .collect();
        let inputs = survey(self.inputs.clone(), &self.reading(wanted)).await?;
        let is_delimited = inputs.iter().all(|input| input.description.lacks_types);
        let mut columns = Vec::new();
        for (
            at,
            FoundColumn {
                name,
                holds_objects,
            },
        ) in found.into_iter().enumerate()
        {
            let data_type = if holds_objects {
                DataType::Utf8
            } else {
                common_type_of(&name, at, &inputs)?
            };
            let content = match data_type {
                _ if self.options.all_varchar => ColumnContent::Typed,
                _ if holds_objects => ColumnContent::Objects,
                DataType::Utf8 if is_delimited => ColumnContent::Untyped,
                _ => ColumnContent::Typed,
            };
            columns.push(TableColumn {
                name,
                data_type,
                content,
            });
        }
        Ok(columns)
    }

    /// The rows, in order. There must be at least one column.
    pub fn read(
        self: Arc<Self>,
        columns: Vec<TableColumn>,
    ) -> impl Stream<Item = Result<Vec<ArrayRef>>> + Send {
        let next = async |mut batches: MappedBatches<_>| {
            Ok(batches.next().await?.map(|arrays| (arrays, batches)))
        };
        let start = async move {
            self.start(columns, |row| log::warn!("skipped {row}"))
                .await
                .map(|batches| stream::try_unfold(batches, next))
        };
        stream::once(start).try_flatten()
    }

    /// The first batches, which hold at least `rows` rows if the table does. It does not warn of skipped rows.
    pub async fn sample(
        &self,
        columns: Vec<TableColumn>,
        rows: usize,
    ) -> Result<Vec<Vec<ArrayRef>>> {
        let mut batches = self.start(columns, drop).await?;
        let mut sample = Vec::new();
        let mut sampled_rows = 0;
        while sampled_rows < rows
            && let Some(arrays) = batches.next().await?
        {
            sampled_rows += arrays[0].len();
            sample.push(arrays);
        }
        Ok(sample)
    }

    async fn start(
        &self,
        columns: Vec<TableColumn>,
        on_skip: fn(Error),
    ) -> Result<MappedBatches<Vec<ArrayRef>>> {
        let reading = self.reading(columns.iter().map(TableColumn::wanted).collect());
        let inputs = survey(self.inputs.clone(), &reading).await?;
        let source = Source::of_surveyed(&inputs, self.locator.clone(), reading);
        let parts = source.parts(0, 0).collect();
        let Workers(pool) = Workers::new(None)?;
        let on_bad_row = self.options.on_bad_row;
        let convert = move |mut batch: InputBatch| {
            for bad in std::mem::take(&mut batch.unreadable) {
                on_skip(on_bad_row.judge(batch.locate(bad.error, bad.place))?);
            }
            columns
                .iter()
                .zip(&batch.columns)
                .map(|(column, array)| column.convert(array))
                .collect()
        };
        Ok(MappedBatches::new(
            Arc::new(source),
            parts,
            None,
            &pool,
            &Progress::new(),
            move |_, _, batch| convert(batch),
        ))
    }
}

fn common_type_of(name: &str, at: usize, inputs: &[Surveyed]) -> Result<DataType> {
    let mut common = DataType::Null;
    for input in inputs {
        let own = &input.description.types[at];
        let conflict = || {
            Error::data(format!(
                "the column {name:?} is {own} here and {common} in the files before"
            ))
        };
        common = common_type(&common, own)
            .ok_or_else(conflict)
            .in_file(&input.entry.url)?;
    }
    Ok(settle_type(&common))
}
