//! The values of options, from the text that flags, SQL and Python give.

use std::str::FromStr;

use crate::error::{Error, Result};

/// The kind of text that an option takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Switch,
    Count,
    Number,
    /// Bytes, with or without a unit.
    Size,
    Character,
    Text,
    /// Items between commas.
    List,
    Choice(&'static [&'static str]),
    /// Some of these, between commas.
    Choices(&'static [&'static str]),
}

/// A value that one text stands for.
pub(crate) trait Value: Sized {
    const FORM: Form;

    fn parse(option: &str, text: &str) -> Result<Self>;

    /// As help shows a default. `None` if it goes without saying.
    fn text(&self) -> Option<String>;
}

/// What holds an option: a value, one that may be unset, or a list.
pub(crate) trait Field {
    const FORM: Form;

    fn read(&mut self, option: &str, text: &str) -> Result<()>;

    fn shown(&self) -> Option<String> {
        None
    }
}

impl<T: Value> Field for T {
    const FORM: Form = T::FORM;

    fn read(&mut self, option: &str, text: &str) -> Result<()> {
        *self = T::parse(option, text)?;
        Ok(())
    }

    fn shown(&self) -> Option<String> {
        self.text()
    }
}

impl<T: Value> Field for Option<T> {
    const FORM: Form = T::FORM;

    fn read(&mut self, option: &str, text: &str) -> Result<()> {
        *self = Some(T::parse(option, text)?);
        Ok(())
    }
}

impl Field for Vec<String> {
    const FORM: Form = Form::List;

    fn read(&mut self, option: &str, text: &str) -> Result<()> {
        *self = parse_list(option, text)?;
        Ok(())
    }
}

pub(crate) fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

fn parse_as<T: FromStr>(option: &str, text: &str, expected: &str) -> Result<T> {
    text.parse()
        .map_err(|_| Error::usage(format!("⟦{option}⟧ must be {expected}, not {text:?}")))
}

macro_rules! numbers {
    ($($number:ty: $form:ident, $expected:literal;)+) => {$(
        impl Value for $number {
            const FORM: Form = Form::$form;

            fn parse(option: &str, text: &str) -> Result<Self> {
                parse_as(option, text, $expected)
            }

            fn text(&self) -> Option<String> {
                Some(self.to_string())
            }
        }
    )+};
}

numbers! {
    usize: Count, "a whole number, 0 or more";
    u64: Count, "a whole number, 0 or more";
    u32: Count, "a whole number, 0 or more";
    f64: Number, "a number";
}

impl Value for bool {
    const FORM: Form = Form::Switch;

    fn parse(option: &str, text: &str) -> Result<Self> {
        parse_as(option, &text.to_ascii_lowercase(), "true or false")
    }

    fn text(&self) -> Option<String> {
        None
    }
}

impl Value for char {
    const FORM: Form = Form::Character;

    fn parse(option: &str, text: &str) -> Result<Self> {
        match text {
            "\\t" | "tab" => Ok('\t'),
            _ => parse_as(option, text, "one ASCII character"),
        }
    }

    fn text(&self) -> Option<String> {
        Some(self.to_string())
    }
}

impl Value for String {
    const FORM: Form = Form::Text;

    fn parse(_: &str, text: &str) -> Result<Self> {
        Ok(text.into())
    }

    fn text(&self) -> Option<String> {
        Some(self.clone())
    }
}

/// Items between commas, or a JSON array if one holds a comma.
pub(crate) fn parse_list(option: &str, text: &str) -> Result<Vec<String>> {
    if !text.starts_with("[\"") && text != "[]" {
        return Ok(text.split_terminator(',').map(String::from).collect());
    }
    serde_json::from_str(text).map_err(|error| {
        Error::usage(format!(
            "⟦{option}⟧ is not a JSON array of strings: {error}"
        ))
    })
}

/// Reads sizes such as `256MB`, `1.5GiB` and `4096`.
#[cfg(feature = "shards")]
pub(crate) fn parse_size(text: &str) -> Result<u64> {
    match text.trim().parse() {
        Ok(bytesize::ByteSize(bytes)) if bytes > 0 => Ok(bytes),
        _ => Err(Error::usage(format!(
            "{text:?} is not a size; write it like 256MB or 1GiB"
        ))),
    }
}

/// `known` are the names of each table that was asked.
pub(crate) fn unknown_option(name: &str, known: &[&[&str]]) -> Error {
    Error::usage(format!(
        "there is no option {name:?}; the options are {}",
        known.concat().join(", ")
    ))
}
