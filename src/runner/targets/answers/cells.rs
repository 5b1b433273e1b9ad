//! The cells of an answer column, and where each answer lies in its context.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::kernels::text::{Integers, Lists, Strings};
use crate::options::OffsetUnit;
use crate::runner::stated::parse_integer;

#[derive(Deserialize)]
pub(super) struct GivenAnswer {
    text: String,
    answer_start: Start,
}

/// In code points. Files also write it as `17.0` and as `"17"`.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Start(i64);

impl TryFrom<Value> for Start {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), String::from);
        parse_integer(&text).map(Self).ok_or("not a whole number")
    }
}

/// What a row's cell holds. Training takes the first of several answers.
pub(super) enum Answered {
    Null,
    Unanswerable,
    With(GivenAnswer),
}

/// The answers of one row, as a text file has them.
#[derive(Deserialize)]
#[serde(untagged)]
enum Written {
    Objects(Vec<GivenAnswer>),
    Lists {
        text: Vec<String>,
        answer_start: Vec<Start>,
    },
    One(GivenAnswer),
}

fn not_answers(found: impl std::fmt::Display) -> Error {
    Error::data(format!(
        "answers must have SQuAD's layout, such as {{\"text\": [\"Paris\"], \"answer_start\": [17]}}, not {found:.80}"
    ))
}

fn uneven() -> Error {
    Error::data("each answer needs both a text and an answer_start")
}

/// JSON5 also reads the single quotes in which pandas writes a dictionary.
fn parse(text: &str) -> Result<Answered> {
    // The parser recurses into brackets, and answers hold few, even in their texts.
    let is_shallow = text.matches(['[', '{']).count() < 200;
    let written = serde_json::from_str(text)
        .ok()
        .or_else(|| is_shallow.then(|| json5::from_str(text).ok())?);
    let first = match written.ok_or_else(|| not_answers(format!("{text:?}")))? {
        Written::Objects(answers) => answers.into_iter().next(),
        Written::Lists { text, answer_start } if text.len() != answer_start.len() => {
            return Err(uneven());
        }
        Written::Lists { text, answer_start } => {
            let mut pairs = text.into_iter().zip(answer_start);
            pairs
                .next()
                .map(|(text, answer_start)| GivenAnswer { text, answer_start })
        }
        Written::One(answer) => Some(answer),
    };
    Ok(first.map_or(Answered::Unanswerable, Answered::With))
}

/// Values, with the lists that they lie in, if any.
struct MaybeListed<'a> {
    lists: Option<Lists<'a>>,
    values: &'a ArrayRef,
}

impl<'a> MaybeListed<'a> {
    fn new(array: &'a ArrayRef) -> Self {
        let lists = Lists::new(array);
        Self {
            values: lists.as_ref().map_or(array, |lists| lists.values),
            lists,
        }
    }

    /// The place of an entry's first value.
    fn first_of(&self, at: usize) -> Option<usize> {
        match &self.lists {
            Some(lists) => lists.get(at)?.next(),
            None => Some(at),
        }
    }
}

/// A struct of lists, a list of structs, or a struct for one answer.
struct Structs<'a> {
    structs: MaybeListed<'a>,
    texts: MaybeListed<'a>,
    starts: MaybeListed<'a>,
    text_values: Strings<'a>,
    start_values: Integers<'a>,
}

impl<'a> Structs<'a> {
    fn new(column: &'a ArrayRef) -> Option<Self> {
        let structs = MaybeListed::new(column);
        let fields = structs.values.as_struct_opt()?;
        let texts = MaybeListed::new(fields.column_by_name("text")?);
        let starts = MaybeListed::new(fields.column_by_name("answer_start")?);
        Some(Self {
            text_values: Strings::new(texts.values).ok()?,
            start_values: Integers::new(starts.values)?,
            structs,
            texts,
            starts,
        })
    }

    fn get(&self, row: usize) -> Result<Answered> {
        let Some(at) = self.structs.first_of(row) else {
            return Ok(Answered::Unanswerable);
        };
        let text = self
            .texts
            .first_of(at)
            .map(|at| self.text_values.get(at))
            .transpose()?;
        let start = self
            .starts
            .first_of(at)
            .and_then(|at| self.start_values.get(at).map(Start));
        match (text.flatten(), start) {
            (None, None) => Ok(Answered::Unanswerable),
            (Some(text), Some(answer_start)) => Ok(Answered::With(GivenAnswer {
                text: text.into(),
                answer_start,
            })),
            _ => Err(uneven()),
        }
    }
}

enum CellForm<'a> {
    Written(Strings<'a>),
    Structs(Structs<'a>),
}

/// The answers of a batch, and their contexts.
pub(super) struct AnswerCells<'a> {
    column: &'a ArrayRef,
    form: CellForm<'a>,
    contexts: Strings<'a>,
}

impl<'a> AnswerCells<'a> {
    pub fn new(column: &'a ArrayRef, contexts: &'a ArrayRef) -> Result<Self> {
        let form = match Structs::new(column) {
            Some(structs) => CellForm::Structs(structs),
            None => CellForm::Written(
                Strings::new(column).map_err(|_| not_answers(column.data_type()))?,
            ),
        };
        let contexts = Strings::new(contexts).map_err(|_| {
            Error::data(
                "answers count characters, so their context must be a string, not a list of words",
            )
        })?;
        Ok(Self {
            column,
            form,
            contexts,
        })
    }

    pub fn get(&self, row: usize) -> Result<Answered> {
        match &self.form {
            CellForm::Structs(_) if self.column.is_null(row) => Ok(Answered::Null),
            CellForm::Structs(structs) => structs.get(row),
            CellForm::Written(texts) => texts
                .get(row)?
                .filter(|text| !text.is_empty())
                .map_or(Ok(Answered::Null), parse),
        }
    }

    /// Where the answer lies in its context, which must hold it there, without the blanks around it. `None` for one without text.
    pub fn locate(
        &self,
        row: usize,
        answer: &GivenAnswer,
        unit: OffsetUnit,
    ) -> Result<Option<Range<u32>>> {
        let GivenAnswer {
            text,
            answer_start: Start(answer_start),
        } = answer;
        if text.is_empty() {
            return Ok(None);
        }
        let context = self.contexts.get(row)?.unwrap_or_default();
        let start = usize::try_from(*answer_start).unwrap_or(usize::MAX);
        let start_byte = context
            .char_indices()
            .nth(start)
            .map_or(context.len(), |(byte, _)| byte);
        let characters = text.chars().count();
        if !context[start_byte..].starts_with(text) {
            let found: String = context[start_byte..]
                .chars()
                .take(characters.min(60))
                .collect();
            let wanted: String = text.chars().take(60).collect();
            // The start of the context shows if the question has been taken for it.
            let place = if found.is_empty() {
                let opening: String = context.chars().take(60).collect();
                format!("outside the context, which starts {opening:?}")
            } else {
                format!("where the context has {found:?}")
            };
            return Err(Error::data(format!(
                "the answer {wanted:?} is said to start at character {answer_start}, {place}"
            )));
        }
        let length_of = |text: &str| match unit {
            OffsetUnit::CodePoints => text.chars().count() as u32,
            OffsetUnit::Bytes => text.len() as u32,
        };
        let first = length_of(&context[..start_byte + text.len() - text.trim_start().len()]);
        Ok(Some(first..first + length_of(text.trim())))
    }
}
