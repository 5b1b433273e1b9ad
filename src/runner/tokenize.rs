//! The first parallel map: from a batch of input to its encoded rows.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::answer_tokens::{AnswerFinder, Mark};
use super::answers::{Answered, Answers, trim_questions};
use super::kept;
use super::labels::{LabelKind, Labeller};
use super::options::{JobSettings, OnNull};
use super::resolved::ResolvedPlan;
use super::stated::Misfits;
use super::texts::TextEncoders;
use crate::error::{Error, Result};
use crate::kernels::column_types::{plain_type, value_bytes};
use crate::kernels::text::Strings;
use crate::options::Extra;
use crate::shard::chunk::{AnswerSpan, Chunk, InputRow, Outcome, Store, Tokenized};
use crate::shard::entry::SkippedRow;
use crate::source::{InputBatch, Place, Remark};

/// The most that the windows of one row may repeat of its kept values.
const MOST_REPEATED_BYTES: u64 = 1 << 30;

/// Where a batch stands in its job.
pub(super) struct BatchOrigin<'a> {
    /// The index of its file among the plan's inputs, and of the plan's first input in the run.
    pub input: usize,
    pub first_input: usize,
    /// The position of its part in the unit.
    pub part: usize,
    /// Earlier shards hold all that comes before this row.
    pub resumed_at: Option<u64>,
    /// What turns its row numbers into the file's. It may be slow.
    pub rows_before: &'a dyn Fn() -> Result<u64>,
}

/// A batch while its rows are being encoded.
struct Work<'a> {
    resolved: &'a ResolvedPlan,
    batch: &'a InputBatch,
    origin: &'a BatchOrigin<'a>,
    texts: TextEncoders<'a>,
    /// One for each row, unless the labels are those of words.
    row_labels: Option<&'a ArrayRef>,
    answers: Option<Answers<'a>>,
    answer_finder: Option<AnswerFinder<'a>>,
    /// The offsets of the answer of the row in hand.
    answer: Option<Range<u32>>,
    /// Where each row's answer lies. Empty without answers.
    answer_spans: Vec<Option<AnswerSpan>>,
    /// The kept columns of strings that have come as bytes.
    unchecked: Vec<Strings<'a>>,
    misfits: Misfits,
    rows: Vec<InputRow>,
    /// For each row of the batch's columns that gave output, its place in `rows`. Empty unless columns are kept.
    written: Vec<Option<usize>>,
}

pub(super) fn tokenize(
    resolved: &ResolvedPlan,
    mut batch: InputBatch,
    origin: &BatchOrigin,
) -> Result<Tokenized> {
    let mut unreadable = std::mem::take(&mut batch.unreadable).into_iter().peekable();
    let mut remarks = std::mem::take(&mut batch.remarks).into_iter().peekable();
    if let Some(questions) = resolved.settings.question_column() {
        batch.columns[questions] = trim_questions(&batch.columns[questions]);
    }
    let mut misfits = impose_types(&resolved.settings, &mut batch)?;
    let labels = convert_labels(resolved, &batch, origin.input, &mut misfits)?;
    let mut work = Work::new(resolved, &batch, labels.as_ref(), origin)?;
    work.misfits = misfits;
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

fn convert_labels(
    resolved: &ResolvedPlan,
    batch: &InputBatch,
    input: usize,
    misfits: &mut Misfits,
) -> Result<Option<ArrayRef>> {
    let ResolvedPlan {
        settings, labeller, ..
    } = resolved;
    let (Some(labeller), Some(name), Some(column)) = (
        labeller,
        &settings.label_column,
        settings.by_use(&batch.columns).labels,
    ) else {
        return Ok(None);
    };
    let column = match (settings.label_type(), labeller.scheme.kind) {
        // The labeller reads decimal commas and separators, which a plain conversion would refuse.
        (None, _) | (_, LabelKind::Score | LabelKind::MultiHot) => Arc::clone(column),
        (Some(stated), _) => stated.impose(name, column, misfits)?,
    };
    labeller.convert(&column, input, misfits).map(Some)
}

impl<'a> Work<'a> {
    fn new(
        resolved: &'a ResolvedPlan,
        batch: &'a InputBatch,
        labels: Option<&'a ArrayRef>,
        origin: &'a BatchOrigin,
    ) -> Result<Self> {
        let settings = &resolved.settings;
        let columns = settings.by_use(&batch.columns);
        let mut unchecked = Vec::new();
        for (column, field) in columns.kept.iter().zip(resolved.format.schema.fields()) {
            if *field.data_type() == DataType::Utf8
                && plain_type(column.data_type()) == DataType::Binary
            {
                unchecked.push(Strings::new(column)?);
            }
        }
        let word_labels = labels.filter(|_| resolved.has_word_labels);
        let answers = columns
            .answers
            .map(|answers| Answers::new(answers, columns.context(settings)));
        Ok(Self {
            resolved,
            batch,
            origin,
            texts: TextEncoders::new(resolved, &columns, word_labels)?,
            row_labels: labels.filter(|_| word_labels.is_none()),
            answers: answers.transpose()?,
            answer_finder: TextEncoders::answer_finder(resolved, &columns)?,
            answer: None,
            answer_spans: vec![None; columns.answers.map_or(0, |column| column.len())],
            unchecked,
            misfits: Misfits::new(),
            rows: Vec::with_capacity(batch.places.len()),
            written: vec![None; columns.kept.first().map_or(0, |column| column.len())],
        })
    }

    fn encode(&mut self, index: usize) -> Result<Outcome> {
        for strings in &self.unchecked {
            strings.get(index)?;
        }
        if let Some(misfit) = self.misfits.remove(&index) {
            return Err(misfit);
        }
        if let Some(missing) = self.read_target(index)? {
            return self.without_target(missing);
        }
        if let Some(dropped) = self.judge_length(index)? {
            return Ok(dropped);
        }
        let null_is_empty = self.resolved.settings.on_null == OnNull::Empty;
        let is_whole = match self.answer {
            None => self.texts.push(index, null_is_empty)?,
            Some(_) => self.push_answered(index, null_is_empty)?,
        };
        Ok(if is_whole {
            Outcome::Encoded
        } else {
            Outcome::Null
        })
    }

    /// As [`TextEncoders::push`], for a row that is bad unless one of its windows holds its answer.
    #[inline(never)]
    fn push_answered(&mut self, index: usize, null_is_empty: bool) -> Result<bool> {
        let mark = Mark::of(&self.texts.first);
        let is_whole = self.texts.push(index, null_is_empty)?;
        if (is_whole || null_is_empty)
            && let Some((finder, offsets)) = self.answer_finder.as_mut().zip(self.answer.take())
        {
            self.answer_spans[index] =
                Some(finder.find(index, offsets, &mut self.texts.first, mark)?);
        }
        Ok(is_whole)
    }

    /// Notes the row's answer. Says what is null, if its label or its answers are.
    #[inline]
    fn read_target(&mut self, index: usize) -> Result<Option<&'static str>> {
        if self.row_labels.is_some_and(|labels| labels.is_null(index)) {
            return Ok(Some("label"));
        }
        let Some(answers) = &self.answers else {
            return Ok(None);
        };
        let unit = self.resolved.settings.options.offset_unit;
        self.answer = match answers.get(index)? {
            Answered::Null => return Ok(Some("answer")),
            Answered::Unanswerable => None,
            Answered::With(answer) => answers.locate(index, &answer, unit)?,
        };
        Ok(None)
    }

    /// There is no empty label that could stand in for a missing one.
    fn without_target(&mut self, missing: &str) -> Result<Outcome> {
        if self.resolved.settings.on_null != OnNull::Skip {
            return Err(Error::data(format!(
                "the {missing} is missing; ⟦on_null=skip⟧ leaves out just the rows with nulls"
            )));
        }
        self.texts.last_bytes = 0;
        Ok(Outcome::Null)
    }

    /// Why the row is left out for its number of tokens, if it is.
    fn judge_length(&mut self, index: usize) -> Result<Option<Outcome>> {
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
                Some(tokens) if Some(tokens) < min_tokens => Some(Outcome::TooShort),
                Some(tokens) if max_tokens.is_some_and(|most| tokens > most) => {
                    Some(Outcome::TooLong)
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
        if matches!(outcome, Outcome::Null) && self.resolved.settings.on_null == OnNull::Fail {
            let error = Error::data("the text is null; ⟦on_null=empty⟧ or skip would go on");
            return Err(self.batch.locate(error, place));
        }
        let (store, rows) = match self.texts.first.deferred.get(first_deferred) {
            Some(deferred) => (
                Store::Deferred(first_deferred as u32),
                0..deferred.windows.len() as u32,
            ),
            None => (
                Store::Encoded,
                first_row..self.texts.first.out.rows.len() as u32,
            ),
        };
        if let Some(written) = self.written.get_mut(index) {
            *written = (!rows.is_empty()).then_some(self.rows.len());
        }
        self.rows.push(InputRow {
            number: self.batch.number(place),
            text_bytes: self.texts.last_bytes as u32,
            kept_bytes: self
                .resolved
                .labeller
                .as_ref()
                .map_or(0, Labeller::stored_bytes),
            outcome,
            store,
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
            Outcome::Bad(Box::new(skipped)),
        ));
        Ok(())
    }

    fn push_remark(&mut self, remark: Remark) {
        let number = self.batch.first_row + u64::from(remark.before_row);
        if Some(number) > self.origin.resumed_at {
            let outcome = Outcome::NoRow {
                blank_lines: remark.blank_lines,
                lone_surrogates: remark.lone_surrogates,
            };
            self.rows.push(InputRow::without_output(number, outcome));
        }
    }

    /// Converts the kept columns, and notes how much of them each row holds.
    fn keep(&mut self) -> Result<Vec<ArrayRef>> {
        let columns = self.resolved.settings.by_use(&self.batch.columns).kept;
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let usable: Vec<bool> = self.written.iter().map(Option::is_some).collect();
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
        let chunk = Chunk {
            kept: self.keep()?,
            file_rows: self.file_rows()?,
            encoded: self.texts.first.out,
            deferred: self.texts.first.deferred,
            more_texts: self.texts.more.into_iter().map(|text| text.out).collect(),
            row_labels: self.row_labels.cloned(),
            answers: self.answer_spans,
            input: self.origin.input,
        };
        Ok(Tokenized {
            part: self.origin.part,
            chunk: Arc::new(chunk),
            rows: self.rows,
        })
    }
}

/// The settings are at fault and not the row, so skipping bad rows does not pass over this.
fn too_repetitive(row: &InputRow) -> Error {
    let cause = format!(
        "each of the row's {} windows would repeat {} bytes of kept columns; keep an id in place of the \
         text, or ask for ⟦with=source_row⟧ and ⟦with=offset_mapping⟧",
        row.rows.len(),
        row.kept_bytes
    );
    Error::data(cause).unskippable()
}
