//! Visits every text of a corpus on all cores, in no order, for work that only adds things up.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::Array;

use super::batch::{InputBatch, UnreadableRow};
use super::columns::Wanted;
use super::files::InputSet;
use super::input::Inputs;
use super::options::InputOptions;
use super::reading::Reading;
use super::scan::Scan;
use super::survey::{survey, warnings};
use super::texts::only_nulls;
use crate::error::{ErrorKind, Result};
use crate::kernels::text::Texts;
use crate::pipeline::{Progress, Workers};
use crate::run::manifest::InputEntry;
use crate::storage::runtime::block_on;
use crate::storage::{Locator, Stores};
use crate::tokenizer::text::{MAX_ROW_BYTES, Text, row_too_long};

#[derive(Clone)]
pub(crate) struct Corpus {
    inputs: Inputs,
    pub stores: Stores,
    pub options: InputOptions,
    pub progress: Progress,
}

/// The inputs are left out, since a URL may hold a secret.
impl std::fmt::Debug for Corpus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Corpus")
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// A row whose text is not null.
pub(crate) struct CorpusRow<'a> {
    pub text: Text<'a>,
    /// The side column, if one was asked for.
    pub side_column: Option<&'a dyn Array>,
    /// The row's index in it.
    pub index: usize,
}

pub(crate) struct Scanned<T> {
    /// One for each thread that was busy.
    pub tallies: Vec<T>,
    pub warnings: Vec<String>,
}

/// What a scan has passed over or mended.
#[derive(Default)]
struct Oddities {
    /// All rows that could be read, and those of them whose text is null.
    rows: u64,
    null_rows: u64,
    bad_rows: u64,
    blank_lines: u64,
    lone_surrogates: u64,
}

impl Oddities {
    fn add(&mut self, other: &Self) {
        self.rows += other.rows;
        self.null_rows += other.null_rows;
        self.bad_rows += other.bad_rows;
        self.blank_lines += other.blank_lines;
        self.lone_surrogates += other.lone_surrogates;
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let counts = [
            (self.bad_rows, "bad row(s) were skipped"),
            (self.blank_lines, "blank line(s) are not rows"),
            (self.lone_surrogates, "half surrogate pair(s) became U+FFFD"),
        ];
        let met = counts.into_iter().filter(|(count, _)| *count > 0);
        met.map(|(count, what)| format!("{count} {what}"))
    }
}

struct Visitor<T, F> {
    options: InputOptions,
    visit: F,
    /// The tallies that no thread is adding to.
    idle: Mutex<Vec<T>>,
}

impl<T: Default, F: Fn(&mut T, CorpusRow) -> Result<()>> Visitor<T, F> {
    fn idle(&self) -> MutexGuard<'_, Vec<T>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn visit_batch(&self, mut batch: InputBatch) -> Result<Oddities> {
        let mut bad_rows = std::mem::take(&mut batch.unreadable);
        let mut texts = Texts::new(&batch.columns[0])?;
        let mut tally = self.idle().pop().unwrap_or_default();
        for (index, &place) in batch.places.iter().enumerate() {
            let visited = texts.get(index).and_then(|text| match text {
                None => Ok(()),
                Some(text) if text.bytes() > MAX_ROW_BYTES => Err(row_too_long()),
                Some(text) => {
                    let side_column = batch.columns.get(1).map(AsRef::as_ref);
                    (self.visit)(
                        &mut tally,
                        CorpusRow {
                            text,
                            side_column,
                            index,
                        },
                    )
                }
            });
            match visited {
                Err(error) if error.kind() == ErrorKind::Data => {
                    bad_rows.push(UnreadableRow { place, error })
                }
                visited => visited?,
            }
        }
        self.idle().push(tally);

        bad_rows.sort_by_key(|bad| bad.place.row);
        let mut oddities = Oddities {
            rows: batch.places.len() as u64,
            null_rows: batch.columns[0].logical_null_count() as u64,
            bad_rows: bad_rows.len() as u64,
            ..Oddities::default()
        };
        for remark in &batch.remarks {
            oddities.blank_lines += u64::from(remark.blank_lines);
            oddities.lone_surrogates += u64::from(remark.lone_surrogates);
        }
        for bad in bad_rows {
            self.options
                .on_bad_row
                .judge(batch.locate(bad.error, bad.place))?;
        }
        Ok(oddities)
    }
}

impl Corpus {
    pub fn new(inputs: Inputs) -> Self {
        Self {
            inputs,
            stores: Stores::new(),
            options: InputOptions::new(),
            progress: Progress::new(),
        }
    }

    /// Finds and surveys the inputs. Also gives the warnings about them.
    async fn open(&self, reading: Arc<Reading>) -> Result<(InputSet, Vec<String>)> {
        let locator = Locator::new(&self.stores);
        let found = self
            .inputs
            .find(&locator, None, &self.options, |_| false)
            .await?;
        let mut notes = found.warnings();
        if let [first, others @ ..] = &found.left_out[..] {
            notes.push(format!(
                "{} file(s) of notes or metadata were left out, such as {first}",
                1 + others.len()
            ));
        }
        let surveyed = survey(found.inputs, &reading).await?;
        notes.extend(warnings(&surveyed, &self.options));
        let inputs = InputSet::of_surveyed(&surveyed, locator, reading);
        self.progress
            .expect(InputEntry::total_bytes(&inputs.entries));
        Ok((inputs, notes))
    }

    /// Calls `visit` with each row, and a tally that no other thread holds.
    pub fn scan<T: Default + Send + 'static>(
        &self,
        threads: Option<usize>,
        side_column: Option<&str>,
        visit: impl Fn(&mut T, CorpusRow) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Scanned<T>> {
        let others = Vec::from_iter(side_column.map(Wanted::verbatim));
        let reading = Arc::new(Reading::new(&self.options, others)?);
        let Workers(pool) = Workers::new(threads)?;
        let visitor = Arc::new(Visitor {
            options: self.options.clone(),
            visit,
            idle: Mutex::default(),
        });

        let warnings = block_on(self.progress.unless_cancelled(async {
            let (inputs, mut warnings) = self.open(reading).await?;
            let scan = Scan {
                progress: self.progress.clone(),
                ..Scan::of_all(Arc::new(inputs))
            };
            let visitor = Arc::clone(&visitor);
            let mut batches = scan.map(&pool, move |_, _, batch| visitor.visit_batch(batch));
            let mut oddities = Oddities::default();
            while let Some(more) = batches.next().await? {
                oddities.add(&more);
            }
            if oddities.rows > 0 && oddities.null_rows == oddities.rows {
                return Err(only_nulls("the text", oddities.rows));
            }
            warnings.extend(oddities.warnings());
            Ok(warnings)
        }))?;
        let tallies = std::mem::take(&mut *visitor.idle());
        Ok(Scanned { tallies, warnings })
    }
}
