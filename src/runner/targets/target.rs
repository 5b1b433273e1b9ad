//! What a job asks of a target, and what it shows one.

use std::ops::Range;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_schema::{DataType, Field};
use arrow_select::take::take;
use async_trait::async_trait;
use serde_json::Value;

use super::values::BatchValues;
use crate::error::Result;
use crate::kernels::batch::Encoded;
use crate::runner::options::JobSettings;
use crate::runner::planning::SurveyedJob;
use crate::runner::settings::TextColumns;
use crate::shard::Totals;
use crate::source::{Surveyed, Wanted};
use crate::tokenizer::Tokenizer;
use crate::tokenizer::layout::Layout;
use crate::tokenizer::rows::Pad;

/// What messages call a target's values.
#[derive(Clone, Copy)]
pub(in crate::runner) struct Noun {
    pub singular: &'static str,
    /// It is also the key of the target's decision in a stored plan.
    pub plural: &'static str,
}

/// One task's way from a column of the input to columns of the shards.
///
/// The first five methods are enough for a value that is checked and copied.
#[async_trait]
pub(in crate::runner) trait Target: Send + Sync {
    fn noun(&self) -> Noun;

    /// The input column, and how a text file's cells are to be read.
    fn wanted(&self) -> Wanted;

    /// Refuses an input in which the column has the type `own`, and the texts have the types `texts`.
    fn check_type(&self, own: &DataType, texts: TextColumns<DataType>) -> Result<()>;

    /// The columns that it adds to the shards. Only their types may depend on an adopted decision.
    fn fields(&self) -> Vec<Field>;

    /// Starts on one batch. An error here ends the job, whereas the [`BatchValues`] judge single rows.
    fn read<'a>(&'a self, input: TargetInput<'a>) -> Result<Box<dyn BatchValues + 'a>>;

    /// An array for each of the [`fields`](Self::fields). By default each window repeats the value of its row.
    fn columns(&self, rows: &TargetRows) -> Result<Vec<ArrayRef>> {
        Ok(vec![rows.repeated_values()?])
    }

    /// Whether the option `types` may state the type of the input column.
    fn obeys_types(&self) -> bool {
        false
    }

    /// Whether it points at tokens. A row must then have one text or pair, whose offsets and words are tracked.
    fn points_at_tokens(&self) -> bool {
        false
    }

    /// Changes a batch's texts, and then its pairs, before they are tokenized.
    fn prepare_texts(&self, _texts: &mut [ArrayRef]) {}

    /// The bytes that it adds to a row, if they are enough to matter for the size of a row group.
    fn bytes_a_row(&self) -> u32 {
        0
    }

    /// Adds to the counts of a row group.
    fn count(&self, _rows: &TargetRows, _totals: &mut Totals) {}

    /// The name of one of its fields, and the feature that the `datasets` library is to see there.
    fn feature(&self) -> Option<(&'static str, Value)> {
        None
    }

    /// Decides what all units of a new run must agree on, and may read the whole column for that. `splits` has the
    /// inputs of each split, or nothing if the job makes one run.
    async fn decide(
        &self,
        _job: &SurveyedJob<'_>,
        _splits: &[Vec<&Surveyed>],
    ) -> Result<Option<Value>> {
        Ok(None)
    }

    /// Fits a run's decision to the inputs of one plan, or refuses them. The plan stores the result.
    fn follow(&self, decision: &Value, _job: &SurveyedJob, _inputs: &[&Surveyed]) -> Result<Value> {
        Ok(decision.clone())
    }

    /// Takes the decision that a plan has stored, before any of its rows is read.
    fn adopt(&mut self, _decision: &Value) -> Result<()> {
        Ok(())
    }

    /// Whether a job with the settings `own` takes over the decision of the run that it is to be like.
    fn inherits(&self, _own: &JobSettings, _example: &JobSettings) -> bool {
        true
    }

    /// Why a job that has decided `is` cannot go on with a run that has decided `was`, if it cannot.
    fn conflict(&self, is: &Value, was: &Value) -> Result<Option<String>> {
        let plural = self.noun().plural;
        Ok((is != was).then(|| format!("the run's {plural} are of another kind")))
    }
}

/// A target's column in one batch.
#[derive(Clone, Copy)]
pub(in crate::runner) struct TargetInput<'a> {
    pub column: &'a ArrayRef,
    pub texts: TextColumns<'a, ArrayRef>,
    /// The index of the batch's file among its plan's inputs.
    pub input: usize,
    pub tokenizer: &'a Tokenizer,
    /// Encodes the same rows without truncation, and with offsets.
    pub uncut: &'a Layout,
}

/// Consecutive rows of a row group, which all come from one batch.
pub(in crate::runner) struct TargetRows<'a> {
    /// What [`BatchValues::finish`] gave for that batch.
    pub values: &'a ArrayRef,
    pub encoded: &'a Encoded,
    /// Indexes into `encoded`.
    pub rows: Range<usize>,
    pub pad: Pad,
}

impl TargetRows<'_> {
    /// For each row, the index of its value. The windows of one text share theirs.
    pub fn value_indexes(&self) -> impl Iterator<Item = u32> {
        let rows = &self.encoded.rows.rows[self.rows.clone()];
        rows.iter().map(|row| row.source)
    }

    pub fn repeated_values(&self) -> Result<ArrayRef> {
        let indexes = UInt32Array::from_iter_values(self.value_indexes());
        Ok(take(self.values, &indexes, None)?)
    }
}
