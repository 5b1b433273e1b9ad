//! Visits every text of a corpus on all cores, in no order, for work that only adds things up.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::Array;

use super::batch::{InputBatch, UnreadableRow};
use super::columns::Wanted;
use super::files::Source;
use super::map::MappedBatches;
use super::options::InputOptions;
use crate::error::{ErrorKind, Result};
use crate::kernels::text::Texts;
use crate::pipeline::{Progress, Workers};
use crate::runtime::block_on;
use crate::storage::Locator;
use crate::storage::discover::discover;
use crate::tokenizer::encoder::{MAX_ROW_BYTES, Text, row_too_long};

#[derive(Clone, Default)]
pub(crate) struct Corpus {
    pub inputs: Vec<String>,
    pub options: InputOptions,
    pub threads: Option<usize>,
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

    /// Gives the number of bad rows that were skipped.
    fn visit_batch(&self, mut batch: InputBatch) -> Result<usize> {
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
        let count = bad_rows.len();
        for bad in bad_rows {
            self.options
                .on_bad_row
                .judge(batch.locate(bad.error, bad.place))?;
        }
        Ok(count)
    }
}

impl Corpus {
    pub fn new(inputs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            inputs: inputs.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    pub fn scan<T: Default + Send + 'static>(
        &self,
        side_column: Option<&str>,
        visit: impl Fn(&mut T, CorpusRow) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Scanned<T>> {
        self.options.check()?;
        let Workers(pool) = Workers::new(self.threads)?;
        let mut wanted = vec![Wanted::text(&self.options.column)];
        wanted.extend(side_column.map(Wanted::value));
        let visitor = Arc::new(Visitor {
            options: self.options.clone(),
            visit,
            idle: Mutex::default(),
        });

        let warnings = block_on(self.progress.unless_cancelled(async {
            let listed = discover(&Locator::default(), &self.inputs, None).await?;
            let (source, descriptions) =
                Source::describe(listed, &self.options, wanted, &self.progress).await?;
            let parts = source.parts(0, 0).collect();
            let visitor = Arc::clone(&visitor);
            let mut batches = MappedBatches::new(
                Arc::new(source),
                parts,
                None,
                &pool,
                &self.progress,
                move |_, _, batch| visitor.visit_batch(batch),
            );
            let mut bad_rows = 0;
            while let Some(skipped) = batches.next().await? {
                bad_rows += skipped;
            }
            let mut warnings = super::reader::warnings(&descriptions);
            if bad_rows > 0 {
                warnings.push(format!("{bad_rows} bad row(s) were skipped"));
            }
            Ok(warnings)
        }))?;
        let tallies = std::mem::take(&mut *visitor.idle());
        Ok(Scanned { tallies, warnings })
    }
}
