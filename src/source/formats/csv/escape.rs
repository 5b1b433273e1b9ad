//! Whether a backslash escapes a quote, as it does in the files that Spark writes.

use crate::source::text::records::{CsvField, Dialect, QUOTE, QuoteFault, Records};
use crate::source::text::sample::Sample;

/// Spark names a file like `part-00000-<UUID>-c000.csv`. A partitioned write has a dot before `c000`.
pub(super) fn is_named_by_spark(url: &str) -> bool {
    let is_number = |text: &str| text.len() >= 3 && text.bytes().all(|byte| byte.is_ascii_digit());
    let name = url.rsplit('/').next().unwrap_or(url);
    let Some((stem, _)) = name.split_once(".csv") else {
        return false;
    };
    match Vec::from_iter(stem.split(['-', '.']))[..] {
        ["part", task, _, .., counter] => {
            is_number(task) && counter.strip_prefix('c').is_some_and(is_number)
        }
        _ => false,
    }
}

/// How the sample's quotes read under one dialect.
#[derive(PartialEq)]
enum Quotes {
    Malformed,
    /// Each opens or closes a field.
    AroundFields,
    /// They are well formed, and some are text within a quoted field.
    AlsoEscaped,
}

fn quotes_under(sample: &Sample, dialect: Dialect) -> Quotes {
    let mut records = Records::new(&sample.text, dialect, true);
    let mut quotes = Quotes::AroundFields;
    while let Some(record) = records.next() {
        match record {
            Err(QuoteFault::Unclosed) if !sample.is_whole_file => break,
            Err(_) => return Quotes::Malformed,
            Ok(_) => {}
        }
        for CsvField {
            bytes, is_quoted, ..
        } in &records.fields
        {
            match (bytes.contains(&QUOTE), is_quoted) {
                (true, true) => quotes = Quotes::AlsoEscaped,
                (true, false) => return Quotes::Malformed,
                (false, _) => {}
            }
        }
    }
    quotes
}

/// `dialect` doubles its quotes. Spark can be told to do so too, and then the sample outweighs the name.
pub(super) fn has_backslashes(sample: &Sample, dialect: Dialect) -> bool {
    let is_sparks = is_named_by_spark(&sample.file);
    let may_have = is_sparks || memchr::memmem::find(&sample.text, br#"\""#).is_some();
    if !may_have {
        return false;
    }
    let fits_backslashes = quotes_under(sample, dialect.with_backslashes()) != Quotes::Malformed;
    match quotes_under(sample, dialect) {
        Quotes::AlsoEscaped => false,
        Quotes::AroundFields => fits_backslashes && is_sparks,
        Quotes::Malformed => fits_backslashes || is_sparks,
    }
}
