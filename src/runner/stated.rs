//! Kept columns and labels whose types the caller states.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array};
use arrow_cast::cast;
use arrow_schema::DataType;

use crate::error::{Error, Result};
use crate::kernels::column_types::plain_type;
use crate::kernels::text::Strings;
use crate::options::{Field, Form, choice};

choice! {
    /// A type that a kept column or a label column can be given.
    pub enum ColumnType for "a column's type" {
        /// `Utf8`. A text file's values stay as they are written.
        Text = "text",
        /// `Int64`
        Int = "int",
        /// `Float64`
        Float = "float",
        /// `Boolean`, from true or false, t or f, yes or no, and 1 or 0.
        Bool = "bool",
    }
}

/// By the name of the column.
pub(crate) type StatedTypes = BTreeMap<String, ColumnType>;

/// A list such as `score=float,id=text` adds to the types that were stated before.
impl Field for StatedTypes {
    const FORM: Form = Form::List;

    fn read(&mut self, _: &str, text: &str) -> Result<()> {
        for entry in text.split(',').filter(|entry| !entry.is_empty()) {
            let Some((name, kind)) = entry.rsplit_once('=') else {
                return Err(Error::usage(format!(
                    "⟦types⟧ is written like score=float,id=text, not {entry:?}"
                )));
            };
            self.insert(name.trim().to_owned(), kind.parse()?);
        }
        Ok(())
    }
}

/// By row of the batch, why a value does not have its stated type.
pub(super) type Misfits = BTreeMap<usize, Error>;

/// pandas writes whole numbers with `.0` in a column that has gaps, and NumPy as `1.000e+00`. A number with fewer
/// digits than its exponent needs, such as a spreadsheet's `1.23E+15`, has been rounded.
pub(super) fn parse_integer(text: &str) -> Option<i64> {
    let Some((whole, rest)) = text.split_once('.') else {
        return text.parse().ok();
    };
    let (decimals, exponent) = rest.split_once(['e', 'E']).unwrap_or((rest, "0"));
    let (digits, fraction) = decimals.split_at_checked(exponent.parse().ok()?)?;
    if fraction.bytes().any(|digit| digit != b'0') {
        return None;
    }
    match digits {
        "" => whole.parse().ok(),
        _ => format!("{whole}{digits}").parse().ok(),
    }
}

fn parse_boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "1" => Some(true),
        "false" | "f" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// One column on its way to a stated type, through the text of its values.
struct Conversion<'a> {
    name: &'a str,
    to: ColumnType,
    texts: &'a dyn Array,
    misfits: &'a mut Misfits,
}

impl Conversion<'_> {
    /// An empty text is null.
    fn parse_all<T>(self, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<Option<T>>> {
        let Self { name, to, .. } = self;
        let texts = Strings::new(self.texts)?;
        let parse_row = |row| match texts.get(row)?.map(str::trim) {
            None | Some("") => Ok(None),
            Some(text) => parse(text).map(Some).ok_or_else(|| {
                let shown: String = text.chars().take(40).collect();
                Error::data(format!(
                    "the column {name:?} is stated to be {to}, and holds {shown:?}"
                ))
            }),
        };
        let mut values = Vec::with_capacity(self.texts.len());
        for row in 0..self.texts.len() {
            values.push(parse_row(row).unwrap_or_else(|misfit| {
                self.misfits.entry(row).or_insert(misfit);
                None
            }));
        }
        Ok(values)
    }
}

impl ColumnType {
    pub(super) fn data_type(self) -> DataType {
        match self {
            Self::Text => DataType::Utf8,
            Self::Int => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Bool => DataType::Boolean,
        }
    }

    /// A value that does not fit becomes null, and is entered in `misfits`.
    pub(super) fn impose(
        self,
        name: &str,
        column: &ArrayRef,
        misfits: &mut Misfits,
    ) -> Result<ArrayRef> {
        let own = plain_type(column.data_type());
        let texts = match own {
            _ if own == self.data_type() => return Ok(Arc::clone(column)),
            DataType::Float32 if self == Self::Float => {
                return Ok(cast(column, &DataType::Float64)?);
            }
            DataType::Utf8 | DataType::Binary => Arc::clone(column),
            _ => cast(column, &DataType::Utf8)?,
        };
        let conversion = Conversion {
            name,
            to: self,
            texts: &texts,
            misfits,
        };
        Ok(match self {
            Self::Text => texts,
            Self::Int => Arc::new(Int64Array::from(conversion.parse_all(parse_integer)?)),
            Self::Float => Arc::new(Float64Array::from(
                conversion.parse_all(|text| text.parse().ok())?,
            )),
            Self::Bool => Arc::new(BooleanArray::from(conversion.parse_all(parse_boolean)?)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_is_read_only_if_all_its_digits_are_written() {
        let exact = ["-12", "-12.00", "-1.200e+01"];
        assert_eq!(exact.map(parse_integer), [Some(-12); 3]);
        assert_eq!(
            ["1.5", "1.25e1", "1.23E+15", "5.0e-1"].map(parse_integer),
            [None; 4]
        );
    }
}
