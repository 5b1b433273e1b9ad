//! Question answering: a column of answers becomes the positions of their first and last tokens.

mod cells;
mod tokens;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, LargeBinaryArray, new_empty_array};
use arrow_schema::{DataType, Field};

use self::cells::{AnswerCells, Answered};
use self::tokens::{AnswerFinder, AnswerSpan};
use super::{BatchValues, Mark, Noun, Presence, Target, TargetInput, TargetRows};
use crate::error::Result;
use crate::kernels::batch::BatchEncoder;
use crate::kernels::text::Strings;
use crate::options::{OffsetUnit, Truncation};
use crate::runner::options::JobSettings;
use crate::runner::settings::TextColumns;
use crate::shard::format::POSITIONS;
use crate::source::Wanted;

pub(super) struct Answers {
    column: String,
    /// Which text of a row holds the answer: the second, unless only the first is cut into windows.
    context: u8,
    has_questions: bool,
    has_overlap: bool,
    offset_unit: OffsetUnit,
}

impl Answers {
    pub fn new(column: &str, settings: &JobSettings) -> Self {
        let has_questions = settings.pair_column.is_some();
        let cuts_second = settings.options.truncation != Truncation::OnlyFirst;
        Self {
            column: column.into(),
            context: u8::from(has_questions && cuts_second),
            has_questions,
            has_overlap: settings.options.overlap.is_some(),
            offset_unit: settings.options.offset_unit,
        }
    }

    fn context_in<'a, T>(&self, texts: TextColumns<'a, T>) -> &'a T {
        let pair = texts.pair.filter(|_| self.context == 1);
        pair.unwrap_or(&texts.texts[0])
    }
}

impl Target for Answers {
    fn noun(&self) -> Noun {
        Noun {
            singular: "answer",
            plural: "answers",
        }
    }

    fn wanted(&self) -> Wanted {
        Wanted::verbatim(&self.column)
    }

    fn check_type(&self, own: &DataType, texts: TextColumns<DataType>) -> Result<()> {
        let contexts = new_empty_array(self.context_in(texts));
        AnswerCells::new(&new_empty_array(own), &contexts).map(drop)
    }

    fn fields(&self) -> Vec<Field> {
        Vec::from(POSITIONS.map(|name| Field::new(name, DataType::Int64, false)))
    }

    fn read<'a>(&'a self, input: TargetInput<'a>) -> Result<Box<dyn BatchValues + 'a>> {
        let cells = AnswerCells::new(input.column, self.context_in(input.texts))?;
        let finder = AnswerFinder {
            uncut: BatchEncoder::new(input.tokenizer, input.uncut, input.texts.input(0))?,
            context: self.context,
            has_overlap: self.has_overlap,
        };
        Ok(Box::new(BatchAnswers {
            cells,
            finder,
            offset_unit: self.offset_unit,
            judged: None,
            spans: vec![None; input.column.len()],
        }))
    }

    /// A window that does not hold the whole answer points at its start token.
    fn columns(&self, rows: &TargetRows) -> Result<Vec<ArrayRef>> {
        let encoded = &rows.encoded.rows;
        let mut firsts = Vec::with_capacity(rows.rows.len());
        let mut lasts = Vec::with_capacity(rows.rows.len());
        for (row, index) in rows.rows.clone().zip(rows.value_indexes()) {
            let answer = AnswerSpan::read(rows.values, index as usize);
            let found = answer.and_then(|answer| answer.positions(encoded, row, self.context));
            let [first, last] = found.unwrap_or_default();
            let (padding_before, _) = rows.pad.margins(encoded.tokens_of(row).len());
            firsts.push((padding_before + first) as i64);
            lasts.push((padding_before + last) as i64);
        }
        Ok(vec![
            Arc::new(Int64Array::from(firsts)),
            Arc::new(Int64Array::from(lasts)),
        ])
    }

    fn points_at_tokens(&self) -> bool {
        true
    }

    fn prepare_texts(&self, texts: &mut [ArrayRef]) {
        if self.has_questions {
            let questions = &mut texts[1 - usize::from(self.context)];
            *questions = trim_questions(questions);
        }
    }
}

struct BatchAnswers<'a> {
    cells: AnswerCells<'a>,
    finder: AnswerFinder<'a>,
    offset_unit: OffsetUnit,
    /// The offsets of the answer in the row that was judged last, if it has one.
    judged: Option<Range<u32>>,
    spans: Vec<Option<AnswerSpan>>,
}

impl BatchValues for BatchAnswers<'_> {
    fn judge(&mut self, row: usize) -> Result<Presence> {
        self.judged = match self.cells.get(row)? {
            Answered::Null => return Ok(Presence::Null),
            Answered::Unanswerable => None,
            Answered::With(answer) => self.cells.locate(row, &answer, self.offset_unit)?,
        };
        Ok(Presence::Present)
    }

    fn confirm(&mut self, row: usize, encoder: &BatchEncoder, mark: Mark) -> Result<()> {
        if let Some(offsets) = self.judged.take() {
            self.spans[row] = Some(self.finder.find(row, offsets, encoder, mark)?);
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        AnswerSpan::array_of(&self.spans)
    }
}

/// The questions without the blanks before them, as in transformers' run_qa.py. One in SQuAD has 25,457, which under
/// RoBERTa would leave no room for its context.
fn trim_questions(column: &ArrayRef) -> ArrayRef {
    let Ok(questions) = Strings::new(column) else {
        return Arc::clone(column);
    };
    // Python also takes the four ASCII separators for blanks.
    let is_blank =
        |character: char| character.is_whitespace() || matches!(character, '\x1c'..='\x1f');
    let trimmed = |row| match questions.get(row) {
        Ok(question) => question.map(|text| text.trim_start_matches(is_blank).as_bytes()),
        // It becomes a bad row when it is encoded.
        Err(_) => questions.raw(row),
    };
    Arc::new(LargeBinaryArray::from_iter((0..column.len()).map(trimmed)))
}
