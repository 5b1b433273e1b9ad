//! Visits every text of a corpus on all cores, in no order, for work that only adds things up.

use std::sync::{Mutex, PoisonError};

use arrow_array::Array;

use super::input::columns::Wanted;
use super::input::sources::Sources;
use super::pump::{Processed, Pump};
use super::{InputOptions, OnBadRow, Progress, Workers};
use crate::error::{Error, Result};
use crate::kernels::text::Texts;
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

/// A text that is not null, and its row of the side column if one was asked for.
pub(crate) type Row<'a> = (Text<'a>, Option<(&'a dyn Array, usize)>);

impl Corpus {
    pub fn new(inputs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            inputs: inputs.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// Gives each busy thread's tally, and a warning for each thing that was skipped.
    pub fn scan<T: Send>(
        &self,
        side_column: Option<&str>,
        start: impl Fn() -> T + Sync,
        visit: impl Fn(&mut T, Row) -> Result<()> + Sync,
    ) -> Result<(Vec<T>, Vec<String>)> {
        self.options.check()?;
        let (workers, listed) = (
            Workers::new(self.threads)?,
            discover(&Locator::default(), &self.inputs, None)?,
        );
        self.progress
            .expect(listed.iter().map(|(_, stat)| stat.size).sum());
        let mut wanted = vec![Wanted {
            name: self.options.column.clone(),
            is_text: true,
        }];
        wanted.extend(side_column.map(|name| Wanted {
            name: name.into(),
            is_text: false,
        }));
        let (sources, descriptions) =
            Sources::describe(listed, &self.options, wanted, &self.progress)?;

        let (tallies, mut bad_rows) = (Mutex::new(Vec::new()), 0);
        let idle = || tallies.lock().unwrap_or_else(PoisonError::into_inner);
        let process = |_, mut batch: super::input::Batch| {
            let (mut bad, mut texts) = (
                std::mem::take(&mut batch.bad),
                Texts::new(&batch.columns[0])?,
            );
            let resumed = idle().pop();
            let mut tally = resumed.unwrap_or_else(&start);
            for row in 0..batch.numbers.len() {
                let visited = texts.get(row).and_then(|text| match text {
                    Some(text) if text.bytes() > MAX_ROW_BYTES => Err(row_too_long()),
                    Some(text) => visit(
                        &mut tally,
                        (text, batch.columns.get(1).map(|side| (side.as_ref(), row))),
                    ),
                    None => Ok(()),
                });
                match visited {
                    Err(error) if error.kind() == crate::ErrorKind::Data => {
                        bad.push(batch.locate(error, row))
                    }
                    visited => visited?,
                }
            }
            idle().push(tally);
            let is_fatal = |error: &&Error| {
                self.options.on_bad_row == OnBadRow::Fail || error.kind() != crate::ErrorKind::Data
            };
            match bad
                .iter()
                .filter(is_fatal)
                .min_by_key(|error| error.row_index())
            {
                Some(first) if first.kind() != crate::ErrorKind::Data => Err(first.clone()),
                Some(first) => Err(offer_skipping(first.clone())),
                None => Ok(Processed {
                    value: bad.len(),
                    bytes: 64,
                }),
            }
        };
        Pump {
            sources: &sources,
            workers: &workers,
            progress: &self.progress,
        }
        .run(&Vec::from_iter(sources.parts(0, 0)), process, |bad| {
            bad_rows += bad;
            Ok(())
        })?;
        let mut warnings: Vec<String> = descriptions
            .into_iter()
            .filter_map(|description| description.warning)
            .take(10)
            .collect();
        warnings.extend((bad_rows > 0).then(|| format!("{bad_rows} bad row(s) were skipped")));
        Ok((std::mem::take(&mut *idle()), warnings))
    }
}

pub(super) fn offer_skipping(error: Error) -> Error {
    error.advising("--on-bad-row skip leaves such rows out")
}
