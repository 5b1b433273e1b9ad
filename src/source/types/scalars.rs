//! The numbers, booleans, dates and times that a CSV file writes as text.

use std::sync::{Arc, LazyLock};

use arrow_array::timezone::Tz;
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringArray,
};
use arrow_cast::cast;
use arrow_cast::parse::string_to_datetime;
use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};

const SECONDS_A_DAY: i64 = 24 * 60 * 60;
const DATE_LAYOUT: &str = "0000-00-00";
const CLOCK_LAYOUT: &str = "00:00:00";

/// The marks within a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::source) struct Marks {
    decimal: char,
    thousands: char,
}

/// `1,234.5`
const DECIMAL_POINT: Marks = Marks {
    decimal: '.',
    thousands: ',',
};
/// `1.234,5`
const DECIMAL_COMMA: Marks = Marks {
    decimal: ',',
    thousands: '.',
};

/// What all values of a column may stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::source) enum Scalar {
    Boolean,
    Integer,
    /// An integer of up to 38 digits.
    LongInteger,
    /// Digits that no integer prints as, such as `007` or `-0`. They stay text.
    Code,
    /// Digits in groups of three, such as `1,234`. Nothing shows whether the mark is a decimal one, so they stay text.
    Grouped(Marks),
    Float(Marks),
    Date,
    Time(TimeUnit),
}

impl Scalar {
    /// A column is the first of these that all of its values fit.
    pub(super) const ALL: [Self; 13] = [
        Self::Boolean,
        Self::Integer,
        Self::LongInteger,
        Self::Code,
        Self::Grouped(DECIMAL_COMMA),
        Self::Float(DECIMAL_COMMA),
        Self::Grouped(DECIMAL_POINT),
        Self::Float(DECIMAL_POINT),
        Self::Date,
        Self::Time(TimeUnit::Second),
        Self::Time(TimeUnit::Millisecond),
        Self::Time(TimeUnit::Microsecond),
        Self::Time(TimeUnit::Nanosecond),
    ];

    /// Spreadsheets put semicolons between the fields where a comma is the decimal mark. In other files `4,5` may as
    /// well be a list.
    pub(super) fn needs_semicolons(self) -> bool {
        matches!(
            self,
            Self::Grouped(DECIMAL_COMMA) | Self::Float(DECIMAL_COMMA)
        )
    }

    pub(super) fn data_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::LongInteger => DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0),
            Self::Code | Self::Grouped(_) => DataType::Utf8,
            Self::Float(_) => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Time(unit) => DataType::Timestamp(unit, None),
        }
    }

    pub(super) fn fits(self, text: &str) -> bool {
        let unsigned = without_sign(text);
        match self {
            Self::Boolean => boolean(text).is_some(),
            Self::Integer => exact_integer(text).is_some(),
            Self::LongInteger => long_integer(text).is_some(),
            Self::Code => is_digits(unsigned),
            Self::Grouped(marks) => is_digits(unsigned) || is_grouped(unsigned, marks),
            Self::Float(marks) => float(text, marks).is_some(),
            Self::Date => date(text).is_some(),
            Self::Time(unit) => time(text, unit).is_some(),
        }
    }

    /// `None` if a text does not [fit](Self::fits).
    pub(super) fn parse(self, texts: &StringArray) -> Option<ArrayRef> {
        Some(match self {
            Self::Boolean => Arc::new(BooleanArray::from(parse_all(texts, boolean)?)),
            Self::Integer => Arc::new(Int64Array::from(parse_all(texts, exact_integer)?)),
            Self::LongInteger => {
                let integers = Decimal128Array::from(parse_all(texts, long_integer)?);
                Arc::new(integers.with_data_type(self.data_type()))
            }
            Self::Code | Self::Grouped(_) => Arc::new(texts.clone()),
            Self::Float(marks) => Arc::new(Float64Array::from(parse_all(texts, |text| {
                float(text, marks)
            })?)),
            Self::Date => Arc::new(Date32Array::from(parse_all(texts, date)?)),
            Self::Time(unit) => {
                let ticks = Int64Array::from(parse_all(texts, |text| time(text, unit))?);
                cast(&ticks, &self.data_type()).ok()?
            }
        })
    }
}

/// An empty text is null.
fn parse_all<T>(texts: &StringArray, parse: impl Fn(&str) -> Option<T>) -> Option<Vec<Option<T>>> {
    let parse_one = |text| match text {
        None | Some("") => Some(None),
        Some(text) => parse(text).map(Some),
    };
    texts.iter().map(parse_one).collect()
}

/// Whether a person would take the text for a number, with any marks and any blanks around it.
pub(in crate::source) fn is_number(text: &str) -> bool {
    let text = text.trim();
    let is_finite = |marks| float(text, marks).is_some_and(f64::is_finite);
    is_digits(without_sign(text)) || is_finite(DECIMAL_POINT) || is_finite(DECIMAL_COMMA)
}

/// The text with a zero for each digit.
pub(super) fn layout(text: &str) -> impl Iterator<Item = char> {
    text.chars()
        .map(|c| if c.is_ascii_digit() { '0' } else { c })
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['-', '+']).unwrap_or(text)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_grouped(text: &str, marks: Marks) -> bool {
    let Some((first, rest)) = text.split_once(marks.thousands) else {
        return false;
    };
    let is_first_group = first.len() <= 3 && is_digits(first) && !first.starts_with('0');
    let is_group = |group: &str| group.len() == 3 && is_digits(group);
    is_first_group && rest.split(marks.thousands).all(is_group)
}

fn boolean(text: &str) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case("true");
    (is_true || text.eq_ignore_ascii_case("false")).then_some(is_true)
}

/// Whether an integer that is written like this also prints like this.
fn is_canonical(integer: &str) -> bool {
    let digits = integer.strip_prefix('-').unwrap_or(integer);
    integer == "0" || !digits.starts_with(['0', '+'])
}

/// The integer that prints as exactly this text, so that `007` and `+1` stay text.
pub(in crate::source) fn exact_integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|_| is_canonical(text))
}

fn long_integer(text: &str) -> Option<i128> {
    let is_short_enough = without_sign(text).len() <= DECIMAL128_MAX_PRECISION.into();
    text.parse()
        .ok()
        .filter(|_| is_short_enough && is_canonical(text))
}

fn float(text: &str, marks: Marks) -> Option<f64> {
    if ["NaN", "nan", "inf", "-inf"].contains(&text) {
        return text.parse().ok();
    }
    let unsigned = without_sign(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once(marks.decimal).unwrap_or((mantissa, ""));
    let is_well_formed = (whole.is_empty() || is_digits(whole) || is_grouped(whole, marks))
        && (fraction.is_empty() || is_digits(fraction))
        && is_digits(without_sign(exponent));
    if !is_well_formed {
        return None;
    }
    let value: f64 = match marks == DECIMAL_POINT && !whole.contains(marks.thousands) {
        true => text.parse(),
        false => text
            .replace(marks.thousands, "")
            .replace(marks.decimal, ".")
            .parse(),
    }
    .ok()?;
    // A long integer is likely an id, which rounding would turn into another.
    let is_rounded_integer = unsigned.len() > f64::DIGITS as usize
        && is_digits(unsigned)
        && format!("{:.0}", value.abs()) != unsigned;
    (value.is_finite() && !is_rounded_integer).then_some(value)
}

/// What follows a start of the text that has this layout.
fn after_layout<'a>(text: &'a str, expected: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(expected.len())?;
    layout(start).eq(expected.chars()).then_some(rest)
}

/// The days since 1970.
fn date(text: &str) -> Option<i32> {
    let seconds = time(text, TimeUnit::Second).filter(|_| text.len() == DATE_LAYOUT.len())?;
    (seconds / SECONDS_A_DAY).try_into().ok()
}

/// The units since 1970, in UTC if the text names a zone. `None` if the text has more decimals than the unit.
fn time(text: &str, unit: TimeUnit) -> Option<i64> {
    static UTC: LazyLock<Option<Tz>> = LazyLock::new(|| "+00:00".parse().ok());
    let after_seconds = match after_layout(text, DATE_LAYOUT)? {
        "" => "",
        clock => after_layout(clock.strip_prefix(['T', ' '])?, CLOCK_LAYOUT)?,
    };
    let fraction = after_seconds.strip_prefix('.').unwrap_or_default();
    let decimals = fraction.bytes().take_while(u8::is_ascii_digit).count();
    let time = string_to_datetime(UTC.as_ref()?, text).ok()?;
    match unit {
        TimeUnit::Second if decimals == 0 => Some(time.timestamp()),
        TimeUnit::Millisecond if decimals <= 3 => Some(time.timestamp_millis()),
        TimeUnit::Microsecond if decimals <= 6 => Some(time.timestamp_micros()),
        TimeUnit::Nanosecond if decimals <= 9 => time.timestamp_nanos_opt(),
        _ => None,
    }
}
