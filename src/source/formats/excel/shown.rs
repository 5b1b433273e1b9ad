//! A cell's value as the text that a spreadsheet program shows.
//!
//! Only `.xlsx` and `.xlsm` files tell `calamine` a cell's number format. Without one, or where it depends on the
//! viewer's country or on a column's width, a date is written as in ISO 8601 and a number with all of its digits.

use calamine::{Data, ExcelDateTime, Style};
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

use crate::error::{Error, ErrorKind, contain_panic};

/// Spreadsheets keep this many digits, and hide the noise beyond them.
const SIGNIFICANT_DIGITS: usize = 15;
const DAY_SECONDS: f64 = 86_400.0;

#[derive(Clone)]
pub(super) enum Shown {
    Text(String),
    /// A number that its format rounds or adorns, as in `25%`, `$1,200` or `(1)`.
    Restyled {
        shown: String,
        value: String,
    },
    /// Such as `#DIV/0!`.
    Error(String),
    /// A formula that a program has written without computing it.
    UnsavedResult,
}

impl Shown {
    /// Without a number format. `None` for an empty cell.
    pub fn of(value: Data) -> Option<Self> {
        let text = match value {
            Data::Empty => return None,
            Data::Error(error) => return Some(Self::Error(error.to_string())),
            Data::String(text) => text,
            Data::Bool(true) => "TRUE".into(),
            Data::Bool(false) => "FALSE".into(),
            Data::Int(number) => number.to_string(),
            Data::Float(number) => plain_number(number),
            Data::DateTime(moment) => plain_moment(moment),
            Data::DateTimeIso(moment) => moment.replacen('T', " ", 1),
            Data::DurationIso(duration) => plain_iso_duration(&duration).unwrap_or(duration),
        };
        (!text.is_empty()).then_some(Self::Text(text))
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) | Self::Error(text) | Self::Restyled { shown: text, .. } => text,
            Self::UnsavedResult => "",
        }
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Text(text) if text.trim_ascii().is_empty())
    }
}

fn plain_number(number: f64) -> String {
    let is_exact_integer =
        number.fract() == 0.0 && number.abs() <= (1u64 << f64::MANTISSA_DIGITS) as f64;
    if is_exact_integer {
        return (number as i64).to_string();
    }
    let digits = format!("{number:.*e}", SIGNIFICANT_DIGITS - 1);
    let rounded: f64 = digits.parse().unwrap_or(number);
    match (1e-9..1e15).contains(&rounded.abs()) {
        true => rounded.to_string(),
        false => format!("{rounded:E}"),
    }
}

fn plain_moment(moment: ExcelDateTime) -> String {
    let days = moment.as_f64();
    // The dates of Excel end with the year 9999.
    if !(0.0..2_958_466.0).contains(&days) {
        return plain_number(days);
    }
    if moment.is_duration() || days < 1.0 {
        let seconds = (days * DAY_SECONDS).round() as u64;
        return format!(
            "{:02}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        );
    }
    let (year, month, day, hour, minute, second, millisecond) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match (hour, minute, second, millisecond) {
        (0, 0, 0, 0) => date,
        (.., 0) => format!("{date} {hour:02}:{minute:02}:{second:02}"),
        _ => format!("{date} {hour:02}:{minute:02}:{second:02}.{millisecond:03}"),
    }
}

/// OpenDocument writes a time as `PT13H05M00S`.
fn plain_iso_duration(duration: &str) -> Option<String> {
    let (hours, rest) = duration.strip_prefix("PT")?.split_once('H')?;
    let (minutes, seconds) = rest.strip_suffix('S')?.split_once('M')?;
    Some(format!("{hours:0>2}:{minutes:0>2}:{seconds:0>2}"))
}

/// The number format of each of a workbook's styles.
pub(super) struct NumberFormats {
    by_style: Vec<Option<NumberFormat>>,
    options: FormatOptions,
}

/// `None` for a format that does not say what is shown.
fn format_of(style: &Style) -> Option<NumberFormat> {
    let format = style.number_format.as_ref()?;
    let code = match (format.format_id, format.format_code.as_str()) {
        // Excel shows its two short dates as the viewer's country does.
        (Some(14 | 22), _) | (_, "@") => return None,
        (_, code) if code.eq_ignore_ascii_case("General") => return None,
        // The standard misprints this one.
        (Some(47), _) => "mm:ss.0",
        (_, code) => code,
    };
    contain_panic(ErrorKind::Data, || {
        NumberFormat::parse(code).map_err(Error::data)
    })
    .ok()
}

/// The number to hand to `ssfmt`. `None` where that crate would show another value than the cell's.
fn formattable(value: &Data) -> Option<f64> {
    match *value {
        // It rounds the time up to midnight, and leaves the day as it was.
        Data::DateTime(moment) => {
            Some(moment.as_f64()).filter(|days| days.fract() * DAY_SECONDS < DAY_SECONDS - 0.5)
        }
        // It counts in 64 bits.
        Data::Float(number) if number.abs() >= 1e15 => None,
        // The float 1.005 lies just below that decimal, which a spreadsheet rounds up.
        Data::Float(number) if number.fract() != 0.0 => Some(number * (1.0 + f64::EPSILON)),
        Data::Float(number) => Some(number),
        _ => None,
    }
}

impl NumberFormats {
    pub fn new(styles: &[Style], has_1904_epoch: bool) -> Self {
        let date_system = match has_1904_epoch {
            true => DateSystem::Date1904,
            false => DateSystem::Date1900,
        };
        Self {
            by_style: styles.iter().map(format_of).collect(),
            options: FormatOptions {
                date_system,
                ..FormatOptions::default()
            },
        }
    }

    /// `None` for an empty cell.
    pub fn show(&self, value: Data, style: usize) -> Option<Shown> {
        let Some(shown) = self.formatted(&value, style) else {
            return Shown::of(value);
        };
        let Data::Float(number) = value else {
            return Some(Shown::Text(shown));
        };
        let value = plain_number(number);
        Some(if shown.parse::<f64>() == value.parse() {
            Shown::Text(shown)
        } else if number < 0.0 && !shown.contains(['-', '(']) {
            // Only a colour shows its sign.
            Shown::Text(value)
        } else {
            Shown::Restyled { shown, value }
        })
    }

    /// `None` also if the format hides the value or cannot show it.
    fn formatted(&self, value: &Data, style: usize) -> Option<String> {
        let format = self.by_style.get(style)?.as_ref()?;
        let number = formattable(value)?;
        let apply = || {
            format
                .try_format(number, &self.options)
                .map_err(Error::data)
        };
        let text = contain_panic(ErrorKind::Data, apply).ok()?;
        // Formats pad their numbers to align them.
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}
