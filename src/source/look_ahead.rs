//! Reads the labels of a job's whole input before the job does.

use std::sync::Arc;

use arrow_array::ArrayRef;

use super::columns::Wanted;
use super::files::InputSet;
use super::input::{Input, Stored};
use super::options::InputOptions;
use super::reading::Reading;
use super::scan::Scan;
use super::survey::Surveyed;
use crate::error::{Error, Result};
use crate::pipeline::Pool;
use crate::storage::{Locator, Stores};

pub(crate) struct LookAhead<'a> {
    pub options: &'a InputOptions,
    pub stores: &'a Stores,
    pub pool: &'a Pool,
}

impl LookAhead<'_> {
    /// Whether none of the inputs is a pipe.
    pub fn can_read(inputs: &[&Surveyed]) -> bool {
        let is_pipe = |input: &&Surveyed| matches!(input.input, Input::Stored(Stored::Pipe(_)));
        !inputs.iter().any(is_pipe)
    }

    /// Gives `add` what `tally` makes of each batch. Bad rows are left for the job to report. A pipe cannot be
    /// read twice, and fails with `in_a_pipe`.
    pub async fn read<T: Send + 'static>(
        &self,
        inputs: &[&Surveyed],
        column: Wanted,
        in_a_pipe: Error,
        tally: impl Fn(&ArrayRef) -> Result<T> + Send + Sync + 'static,
        mut add: impl FnMut(T),
    ) -> Result<()> {
        let mut again = Vec::new();
        for surveyed in inputs {
            if !Self::can_read(&[surveyed]) {
                return Err(in_a_pipe.in_file(surveyed.input.name()));
            }
            again.push(Surveyed {
                input: surveyed.input.copy().await?,
                ..surveyed.closed()
            });
        }
        let reading =
            Arc::new(Reading::of_columns(self.options, vec![column]).with_labels_at(Some(0)));
        let inputs = InputSet::of_surveyed(&again, Locator::new(self.stores), reading);
        let scan = Scan::of_all(Arc::new(inputs));
        let mut batches = scan.map(self.pool, move |_, _, batch| tally(&batch.columns[0]));
        while let Some(more) = batches.next().await? {
            add(more);
        }
        Ok(())
    }
}
