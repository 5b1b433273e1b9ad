//! The first parallel map: from a batch of input to its encoded rows.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};

use super::kept;
use super::options::{JobSettings, OnNull};
use super::resolved::ResolvedPlan;
use super::stated::Misfits;
use super::targets::{BatchValues, Mark, Noun, Presence, TargetInput};
use super::texts::TextEncoders;
use crate::error::{Error, Result};
use crate::kernels::column_types::{plain_type, value_bytes};
use crate::kernels::text::Strings;
use crate::options::Extra;
use crate::shard::batch::{EncodedBatch, InputRow, RowOutcome, RowsAt, Tokenized};
use crate::shard::entry::SkippedRow;
use crate::source::{InputBatch, Place, Remark};

/// The most that the windows of one row may repeat of its kept values.
const MOST_REPEATED_BYTES: u64 = 1 << 30;

/// Where a batch stands in its job.
pub(super) struct BatchOrigin<'a> {
    /// The index of its file among the plan's inputs.
    pub input: usize,
    /// The index of the plan's first input among the run's.
    pub first_input: usize,
    /// The position of its part in the unit.
    pub part: usize,
    /// The row at which a resumed unit goes on, if it lies in this part. Earlier shards hold the rows before it.
    pub resumed_at: Option<u64>,
    /// How many rows of the file come before its part. It may have to count lines.
    pub rows_before: &'a dyn Fn() -> Result<u64>,
}

/// A batch while its rows are being encoded.
struct BatchWork<'a> {
    resolved: &'a ResolvedPlan,
    batch: &'a InputBatch,
    origin: &'a BatchOrigin<'a>,
    texts: TextEncoders<'a>,
    /// One for each of the plan's targets.
    targets: Vec<Box<dyn BatchValues + 'a>>,
    /// What the targets add to the size of each row.
    target_bytes: u32,
    /// Kept columns of strings that have come as bytes. A row in which one is not UTF-8 is bad.
    unchecked: Vec<Strings<'a>>,
    /// The rows with a kept value that lacks its stated type.
    misfits: Misfits,
    rows: Vec<InputRow>,
    /// For each row of the batch's columns that gave output, its place in `rows`. Empty unless columns are copied.
    written: Vec<Option<usize>>,
}

pub(super) fn tokenize(
    resolved: &ResolvedPlan,
    mut batch: InputBatch,
    origin: &BatchOrigin,
) -> Result<Tokenized> {
    if let Some(filter) = &resolved.split_filter {
        filter.apply(&mut batch)?;
    }
    let mut unreadable = std::mem::take(&mut batch.unreadable).into_iter().peekable();
    let mut remarks = std::mem::take(&mut batch.remarks).into_iter().peekable();
    let first_target = resolved.settings.first_target_place();
    for target in &resolved.targets {
        target.prepare_texts(&mut batch.columns[..first_target]);
    }
    let misfits = impose_types(&resolved.settings, &mut batch)?;
    let targets = read_targets(resolved, &batch, origin.input)?;
    let word_labels = targets.iter().find_map(|values| values.word_labels());
    let columns = resolved.settings.texts_among(&batch.columns);
    let mut work = BatchWork {
        resolved,
        batch: &batch,
        origin,
        texts: TextEncoders::new(resolved, columns, word_labels.as_ref())?,
        targets,
        target_bytes: resolved
            .targets
            .iter()
            .map(|target| target.bytes_a_row())
            .sum(),
        unchecked: unchecked_strings(resolved, &batch)?,
        misfits,
        rows: Vec::with_capacity(batch.places.len()),
        written: vec![None; kept_rows(&resolved.settings, &batch)],
    };
    for (index, &place) in batch.places.iter().enumerate() {
        while let Some(remark) = remarks.next_if(|remark| remark.before_row <= place.row) {
            work.push_remark(remark);
        }
        while let Some(bad) = unreadable.next_if(|bad| bad.place.row < place.row) {
            work.push_bad(bad.place, bad.error)?;
        }
        if Some(batch.number(place)) >= origin.resumed_at {
            work.push(index, place)?;
        }
    }
    for bad in unreadable {
        work.push_bad(bad.place, bad.error)?;
    }
    for remark in remarks {
        work.push_remark(remark);
    }
    work.finish()
}

fn impose_types(settings: &JobSettings, batch: &mut InputBatch) -> Result<Misfits> {
    let mut misfits = Misfits::new();
    let first_kept = batch.columns.len() - settings.keep.len();
    for (name, column) in settings.keep.iter().zip(&mut batch.columns[first_kept..]) {
        if let Some(stated) = settings.types.get(name) {
            *column = stated.impose(name, column, &mut misfits)?;
        }
    }
    Ok(misfits)
}

fn read_targets<'a>(
    resolved: &'a ResolvedPlan,
    batch: &'a InputBatch,
    input: usize,
) -> Result<Vec<Box<dyn BatchValues + 'a>>> {
    let settings = &resolved.settings;
    let columns = &batch.columns[settings.first_target_place()..];
    let mut values = Vec::new();
    for (target, column) in resolved.targets.iter().zip(columns) {
        values.push(target.read(TargetInput {
            column,
            texts: settings.texts_among(&batch.columns),
            input,
            tokenizer: &resolved.tokenizer,
            uncut: &resolved.layouts.uncut,
        })?);
    }
    Ok(values)
}

fn unchecked_strings<'a>(
    resolved: &ResolvedPlan,
    batch: &'a InputBatch,
) -> Result<Vec<Strings<'a>>> {
    let kept = resolved.settings.kept_among(&batch.columns);
    let mut unchecked = Vec::new();
    for (column, field) in kept.iter().zip(resolved.format.schema.fields()) {
        if *field.data_type() == DataType::Utf8
            && plain_type(column.data_type()) == DataType::Binary
        {
            unchecked.push(Strings::new(column)?);
        }
    }
    Ok(unchecked)
}

/// The rows of the batch, or 0 if the shards copy nothing from it.
fn kept_rows(settings: &JobSettings, batch: &InputBatch) -> usize {
    let copies = !settings.keep.is_empty() || settings.options.wants(Extra::WindowText);
    if copies { batch.places.len() } else { 0 }
}

impl BatchWork<'_> {
    fn encode(&mut self, index: usize) -> Result<RowOutcome> {
        for strings in &self.unchecked {
            strings.get(index)?;
        }
        if let Some(misfit) = self.misfits.remove(&index) {
            return Err(misfit);
        }
        if self.targets.is_empty() {
            self.encode_texts(index)
        } else {
            self.encode_with_targets(index)
        }
    }

    #[inline(always)]
    fn encode_texts(&mut self, index: usize) -> Result<RowOutcome> {
        if let Some(dropped) = self.judge_length(index)? {
            return Ok(dropped);
        }
        let null_is_empty = self.resolved.settings.on_null == OnNull::Empty;
        let is_whole = self.texts.push(index, null_is_empty)?;
        Ok(if is_whole {
            RowOutcome::Encoded
        } else {
            RowOutcome::Null
        })
    }

    #[inline(never)]
    fn encode_with_targets(&mut self, index: usize) -> Result<RowOutcome> {
        for (values, target) in self.targets.iter_mut().zip(&self.resolved.targets) {
            if values.judge(index)? == Presence::Null {
                return self.without_value(target.noun());
            }
        }
        let mark = Mark::of(&self.texts.first);
        let outcome = self.encode_texts(index)?;
        let is_left_out = Mark::of(&self.texts.first) == mark;
        if is_left_out {
            return Ok(outcome);
        }
        for values in &mut self.targets {
            if let Err(error) = values.confirm(index, &self.texts.first, mark) {
                self.texts.take_back(mark);
                return Err(error);
            }
        }
        Ok(outcome)
    }

    fn without_value(&mut self, missing: Noun) -> Result<RowOutcome> {
        if self.resolved.settings.on_null != OnNull::Skip {
            return Err(Error::data(format!(
                "the {} is missing; ⟦on_null=skip⟧ leaves out just the rows with nulls",
                missing.singular
            )));
        }
        self.texts.last_bytes = 0;
        Ok(RowOutcome::Null)
    }

    /// Why the row is left out for its number of tokens, if it is.
    fn judge_length(&mut self, index: usize) -> Result<Option<RowOutcome>> {
        let JobSettings {
            min_tokens,
            max_tokens,
            on_null,
            ..
        } = self.resolved.settings;
        let Some(enough) = max_tokens.map(|most| most.saturating_add(1)).or(min_tokens) else {
            return Ok(None);
        };
        Ok(
            match self.texts.count(index, on_null == OnNull::Empty, enough)? {
                Some(tokens) if Some(tokens) < min_tokens => Some(RowOutcome::TooShort),
                Some(tokens) if max_tokens.is_some_and(|most| tokens > most) => {
                    Some(RowOutcome::TooLong)
                }
                _ => None,
            },
        )
    }

    #[inline]
    fn push(&mut self, index: usize, place: Place) -> Result<()> {
        let first_row = self.texts.first.out.rows.len() as u32;
        let first_deferred = self.texts.first.deferred.len();
        let outcome = match self.encode(index) {
            Ok(outcome) => outcome,
            Err(error) => return self.push_bad(place, error),
        };
        if matches!(outcome, RowOutcome::Null) && self.resolved.settings.on_null == OnNull::Fail {
            let error = Error::data("the text is null; ⟦on_null=empty⟧ or skip would go on");
            return Err(self.batch.locate(error, place));
        }
        let (rows_at, rows) = match self.texts.first.deferred.get(first_deferred) {
            Some(deferred) => (
                RowsAt::Deferred(first_deferred as u32),
                0..deferred.windows.len() as u32,
            ),
            None => (
                RowsAt::Written,
                first_row..self.texts.first.out.rows.len() as u32,
            ),
        };
        let mut kept_bytes = self.target_bytes;
        if let Some(written) = self.written.get_mut(index) {
            *written = (!rows.is_empty()).then_some(self.rows.len());
            if self.resolved.settings.options.wants(Extra::WindowText) {
                kept_bytes += (self.texts.last_bytes / rows.len().max(1)) as u32;
            }
        }
        self.rows.push(InputRow {
            number: self.batch.number(place),
            text_bytes: self.texts.last_bytes as u32,
            kept_bytes,
            outcome,
            rows_at,
            rows,
        });
        Ok(())
    }

    fn push_bad(&mut self, place: Place, error: Error) -> Result<()> {
        let number = self.batch.number(place);
        if Some(number) < self.origin.resumed_at {
            return Ok(());
        }
        let on_bad_row = self.resolved.settings.input.on_bad_row;
        let error = on_bad_row.judge(self.batch.locate(error, place))?;
        let skipped = SkippedRow {
            input: self.origin.first_input + self.origin.input,
            row: (self.origin.rows_before)()? + number,
            cause: error.cause().into(),
        };
        self.rows.push(InputRow::without_output(
            number,
            RowOutcome::Bad(Box::new(skipped)),
        ));
        Ok(())
    }

    fn push_remark(&mut self, remark: Remark) {
        let number = self.batch.first_row + u64::from(remark.before_row);
        if Some(number) > self.origin.resumed_at {
            let outcome = RowOutcome::NoRow {
                blank_lines: remark.blank_lines,
                empty_lists: remark.empty_lists,
                lone_surrogates: remark.lone_surrogates,
            };
            self.rows.push(InputRow::without_output(number, outcome));
        }
    }

    fn usable(&self) -> Vec<bool> {
        self.written.iter().map(Option::is_some).collect()
    }

    /// A copy of the texts that windows are excerpts of, if the shards are to hold those.
    fn described_texts(&self) -> Result<Option<ArrayRef>> {
        if !self.resolved.settings.options.wants(Extra::WindowText) {
            return Ok(None);
        }
        let texts = &self.batch.columns[self.resolved.layouts.texts[0].described_text];
        let field = Field::new(Extra::WindowText.name(), DataType::Utf8, true);
        kept::convert(texts, &self.usable(), &field).map(Some)
    }

    /// Converts the kept columns, and notes how much of them each row holds.
    fn keep(&mut self) -> Result<Vec<ArrayRef>> {
        let columns = self.resolved.settings.kept_among(&self.batch.columns);
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let usable = self.usable();
        let typed = columns.iter().zip(self.resolved.format.schema.fields());
        let kept = typed.map(|(column, field)| kept::convert(column, &usable, field));
        let kept: Vec<ArrayRef> = kept.collect::<Result<_>>()?;

        for (index, written) in self.written.iter().enumerate() {
            let Some(written) = *written else { continue };
            let row = &mut self.rows[written];
            let bytes: usize = kept
                .iter()
                .map(|column| value_bytes(column, index..index + 1))
                .sum();
            row.kept_bytes += bytes as u32;
            let repeats = row.rows.len() as u64 - 1;
            if bytes as u64 * repeats > MOST_REPEATED_BYTES {
                return Err(self
                    .batch
                    .locate(too_repetitive(row), self.batch.places[index]));
            }
        }
        Ok(kept)
    }

    fn file_rows(&self) -> Result<Vec<u64>> {
        if !self.resolved.settings.options.wants(Extra::SourceRow) {
            return Ok(Vec::new());
        }
        let rows_before = (self.origin.rows_before)()?;
        let places = self.batch.places.iter();
        Ok(places
            .map(|&place| rows_before + self.batch.number(place))
            .collect())
    }

    fn finish(mut self) -> Result<Tokenized> {
        let batch = EncodedBatch {
            kept: self.keep()?,
            described_texts: self.described_texts()?,
            file_rows: self.file_rows()?,
            first_text: self.texts.first.out,
            deferred: self.texts.first.deferred,
            more_texts: self.texts.more.into_iter().map(|text| text.out).collect(),
            targets: self
                .targets
                .into_iter()
                .map(|values| values.finish())
                .collect(),
            input: self.origin.input,
        };
        Ok(Tokenized {
            part: self.origin.part,
            batch: Arc::new(batch),
            rows: self.rows,
        })
    }
}

/// The settings are at fault and not the row, so skipping bad rows does not pass over this.
fn too_repetitive(row: &InputRow) -> Error {
    let cause = format!(
        "each of the row's {} windows would repeat {} bytes of kept columns; keep an id in place of the \
         text, and ask for ⟦with=window_text⟧",
        row.rows.len(),
        row.kept_bytes
    );
    Error::data(cause).unskippable()
}
