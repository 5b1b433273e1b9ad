//! The type in which a query computes with a column that a job keeps as text.

use std::collections::HashMap;

use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::DataType;

use super::scalars::{Scalar, exact_integer, is_number, layout};
use super::{Cell, objects};

/// The key of a field's metadata that holds its [`Typing`], and the values for the two untyped ones.
const TYPING_KEY: &str = "wordpiece:typing";
const UNTYPED: &str = "untyped";
const UNTYPED_WITH_SEMICOLONS: &str = "untyped, between semicolons";
/// How much of a value is remembered for a message.
const SHOWN_CHARS: usize = 40;
const ADORNMENTS: [char; 7] = ['%', '$', '€', '£', '¥', '(', ')'];

/// Whether a column's files tell numbers from texts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::source) enum Typing {
    Typed,
    /// They write both alike, as CSV does.
    Untyped {
        has_semicolons: bool,
    },
}

impl Typing {
    /// As the metadata of an Arrow field.
    pub fn metadata(self) -> HashMap<String, String> {
        let value = match self {
            Self::Typed => return HashMap::new(),
            Self::Untyped {
                has_semicolons: false,
            } => UNTYPED,
            Self::Untyped {
                has_semicolons: true,
            } => UNTYPED_WITH_SEMICOLONS,
        };
        HashMap::from([(TYPING_KEY.into(), value.into())])
    }

    pub fn from_metadata(metadata: &HashMap<String, String>) -> Self {
        match metadata.get(TYPING_KEY).map(String::as_str) {
            Some(UNTYPED) => Self::Untyped {
                has_semicolons: false,
            },
            Some(UNTYPED_WITH_SEMICOLONS) => Self::Untyped {
                has_semicolons: true,
            },
            _ => Self::Typed,
        }
    }
}

#[derive(Clone, Debug)]
pub(in crate::source) enum QueryType {
    /// The type in which a job keeps the column.
    Kept,
    /// Text that is mostly numbers, which sort otherwise than their texts. `value` shows why they are not parsed.
    Doubtful {
        value: String,
    },
    Scalar(Scalar),
    /// Structs or lists of them, which are parsed from JSON.
    Nested(DataType),
}

impl QueryType {
    /// The type that the column's text is parsed into. `None` if it is not parsed.
    pub fn data_type(&self) -> Option<DataType> {
        match self {
            Self::Kept | Self::Doubtful { .. } => None,
            Self::Scalar(scalar) => Some(scalar.data_type()),
            Self::Nested(data_type) => Some(data_type.clone()),
        }
    }

    /// Fails with the index of the first text that the type cannot hold exactly.
    pub fn parse(&self, texts: &StringArray) -> Result<ArrayRef, usize> {
        let parse = |texts: &StringArray| match self {
            Self::Kept | Self::Doubtful { .. } => Some(Array::slice(texts, 0, texts.len())),
            Self::Scalar(scalar) => scalar.parse(texts),
            Self::Nested(data_type) => objects::parse(&Vec::from_iter(texts), data_type),
        };
        let is_misfit = |&row: &usize| parse(&texts.slice(row, 1)).is_none();
        parse(texts).ok_or_else(|| (0..texts.len()).find(is_misfit).unwrap_or(0))
    }
}

/// How well a value explains that a column of numbers is text, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Oddness {
    Integer,
    OtherNumber,
    NoNumber,
}

/// Whether numbers sort as their texts do, which postal codes such as `01234` and `90210` do.
#[derive(Clone, Default, PartialEq)]
enum Layouts {
    #[default]
    Unseen,
    /// All have their digits and marks in these places, and none is negative or has an exponent.
    Same(String),
    Mixed,
}

impl Layouts {
    fn of(number: &str) -> Self {
        match number.contains(['-', 'e', 'E']) {
            true => Self::Mixed,
            false => Self::Same(layout(number).collect()),
        }
    }

    fn add(&mut self, other: &Self) {
        if *self == Self::Unseen {
            self.clone_from(other);
        } else if *other != Self::Unseen && self != other {
            *self = Self::Mixed;
        }
    }
}

/// What the first values of a column, in one file or in several, show of its query type.
#[derive(Clone, Default)]
pub(in crate::source) struct Evidence {
    /// For each of [`Scalar::ALL`], whether a value does not fit it.
    ruled_out: [bool; Scalar::ALL.len()],
    /// How many values look like numbers, and how many do not.
    numbers: u64,
    others: u64,
    /// Some value is a number by its format, or is an integer too long to be kept as one.
    has_true_numbers: bool,
    layouts: Layouts,
    oddest: Option<(Oddness, String)>,
    /// The type of the values if they are JSON objects. `None` before the first.
    as_objects: Option<DataType>,
}

impl Evidence {
    pub fn of(cells: &[Cell]) -> Self {
        let mut evidence = Self::default();
        for cell in cells {
            match cell {
                Cell::Null | Cell::Boolean(_) | Cell::List(_) => {}
                Cell::Text(text) => evidence.note_text(text),
                Cell::Integer(value) => evidence.note_number(&value.to_string()),
                Cell::Float(value) => evidence.note_number(&value.to_string()),
            }
            evidence.note_object_type(&objects::type_of(cell));
        }
        evidence
    }

    pub fn note_text(&mut self, text: &str) {
        for (is_ruled_out, scalar) in self.ruled_out.iter_mut().zip(Scalar::ALL) {
            *is_ruled_out = *is_ruled_out || !scalar.fits(text);
        }
        // An amount or a percentage has a number's order too.
        let bare = text.trim_matches(ADORNMENTS);
        if bare != text && is_number(bare) {
            self.numbers += 1;
            self.layouts = Layouts::Mixed;
            return self.note_value(Oddness::NoNumber, text);
        }
        if !is_number(text) {
            self.others += 1;
            return self.note_value(Oddness::NoNumber, text);
        }
        self.numbers += 1;
        if self.layouts != Layouts::Mixed {
            self.layouts.add(&Layouts::of(text));
        }
        if exact_integer(text).is_some() {
            return self.note_value(Oddness::Integer, text);
        }
        self.has_true_numbers |= Scalar::LongInteger.fits(text);
        self.note_value(Oddness::OtherNumber, text);
    }

    fn note_number(&mut self, text: &str) {
        self.has_true_numbers = true;
        self.note_text(text);
    }

    fn note_value(&mut self, oddness: Oddness, text: &str) {
        if self
            .oddest
            .as_ref()
            .is_none_or(|(known, _)| oddness > *known)
        {
            self.oddest = Some((oddness, text.chars().take(SHOWN_CHARS).collect()));
        }
    }

    fn note_object_type(&mut self, own: &DataType) {
        let so_far = self.as_objects.as_ref().unwrap_or(&DataType::Null);
        self.as_objects = Some(objects::merge(so_far, own));
    }

    /// Adds the evidence of another file.
    pub fn add(&mut self, other: &Self) {
        for (own, other) in self.ruled_out.iter_mut().zip(other.ruled_out) {
            *own |= other;
        }
        self.numbers += other.numbers;
        self.others += other.others;
        self.has_true_numbers |= other.has_true_numbers;
        self.layouts.add(&other.layouts);
        if let Some((oddness, text)) = &other.oddest {
            self.note_value(*oddness, text);
        }
        if let Some(own) = &other.as_objects {
            self.note_object_type(own);
        }
    }

    /// For a column that holds JSON objects, or lists of them.
    pub fn type_of_objects(&self) -> QueryType {
        let settled = self.as_objects.as_ref().map(objects::settle);
        settled
            .filter(DataType::is_nested)
            .map_or(QueryType::Kept, QueryType::Nested)
    }

    /// For any other column that a job keeps as text.
    pub fn type_of_texts(&self, typing: Typing) -> QueryType {
        let Some((_, value)) = &self.oddest else {
            return QueryType::Kept;
        };
        let may_be_numbers = match typing {
            Typing::Typed => self.has_true_numbers,
            Typing::Untyped { has_semicolons } => match self.scalar(has_semicolons) {
                Some(scalar) => return QueryType::Scalar(scalar),
                None => true,
            },
        };
        match may_be_numbers && self.numbers > self.others && self.layouts == Layouts::Mixed {
            true => QueryType::Doubtful {
                value: value.clone(),
            },
            false => QueryType::Kept,
        }
    }

    /// `None` if the values stay text.
    fn scalar(&self, has_semicolons: bool) -> Option<Scalar> {
        let mut candidates = Scalar::ALL.into_iter().zip(self.ruled_out);
        let (first, _) = candidates.find(|(scalar, is_ruled_out)| {
            !is_ruled_out && (has_semicolons || !scalar.needs_semicolons())
        })?;
        (first.data_type() != DataType::Utf8).then_some(first)
    }
}
