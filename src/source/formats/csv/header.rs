//! Finds the delimiter, the quoting and the header of a CSV or TSV file, from its sample.

use super::Delimited;
use super::escape::has_backslashes;
use crate::error::{Error, Result};
use crate::source::reading::Reading;
use crate::source::text::parser::Quoting;
use crate::source::text::records::{CsvField, Dialect, QUOTE, QuoteFault, Records};
use crate::source::text::sample::Sample;
use crate::source::untyped::{MOST_TITLE_LINES, find_header, numbered_names};

pub(in crate::source::formats) const DELIMITERS: [u8; 4] = *b",;\t|";

pub(super) struct Header {
    pub dialect: Dialect,
    pub quoting: Quoting,
    pub names: Vec<String>,
    /// The bytes up to the first row of data.
    pub bytes: usize,
    /// The lines above the header that were not blank.
    pub title_lines: usize,
}

/// One of a file's first records that are not blank.
struct TopRecord {
    cells: Vec<String>,
    /// Where it ends in the sample.
    end: usize,
    /// How many spaces after delimiters were passed over.
    spaces: usize,
}

impl TopRecord {
    /// Spreadsheets end some lines with delimiters that have nothing after them.
    fn has_space_after_each_delimiter(&self) -> bool {
        let last_filled = self.cells.iter().rposition(|cell| !cell.trim().is_empty());
        last_filled.is_some_and(|delimiters| delimiters > 0 && self.spaces >= delimiters)
    }
}

/// How well a delimiter suits a file. The earlier fields count for more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    names_the_text: bool,
    /// Without a header: the first records all have the same number of fields, and more than one.
    is_regular: bool,
    columns: usize,
}

/// Whether the fields of a TSV file that open with a quote look like quoted fields.
fn looks_quoted(sample: &Sample, dialect: Dialect) -> bool {
    let mut records = Records::new(&sample.text, dialect, true);
    let mut has_doubled_quotes = false;
    loop {
        match records.next() {
            None => return true,
            Some(Err(QuoteFault::TextAfterQuote)) => return false,
            // After doubled quotes, which only a quoting writer makes, this is a file cut short.
            Some(Err(QuoteFault::Unclosed)) => return has_doubled_quotes || !sample.is_whole_file,
            Some(Ok(_)) => {}
        }
        let has_quote = |field: &CsvField| field.is_quoted && field.bytes.contains(&b'"');
        has_doubled_quotes |= records.fields.iter().any(has_quote);
    }
}

/// The cells of the first records that are not blank, if the sample were a table with this delimiter.
pub(in crate::source::formats) fn first_records(
    sample: &Sample,
    delimiter: u8,
) -> Vec<Vec<String>> {
    let dialect = Dialect::new(delimiter, sample.line_ends);
    let is_quoting = delimiter != b'\t' || looks_quoted(sample, dialect);
    let lines = first_lines(sample, dialect, is_quoting).unwrap_or_default();
    lines.into_iter().map(|line| line.cells).collect()
}

fn first_lines(sample: &Sample, dialect: Dialect, is_quoting: bool) -> Result<Vec<TopRecord>> {
    let mut records = Records::new(&sample.text, dialect, is_quoting);
    let mut lines = Vec::new();
    while lines.len() <= MOST_TITLE_LINES
        && let Some(mut record) = records.next()
    {
        let may_close_later = matches!(record, Err(QuoteFault::Unclosed)) && !sample.is_whole_file;
        if may_close_later && !lines.is_empty() {
            break;
        }
        // A title may have a stray quote.
        if record.is_err() {
            records.set_quoting(false);
            record = records.next().unwrap_or(record);
            records.set_quoting(is_quoting);
        }
        let Ok(record) = record else { break };
        if record.field_count > records.fields.len() {
            if !lines.is_empty() {
                break;
            }
            return Err(Error::data(
                "the first line has over a million fields; check ⟦delimiter⟧",
            ));
        }
        if !records.fields.iter().all(CsvField::is_blank) {
            let cells = records.fields.iter().map(|field| {
                dialect
                    .unescape(field, &String::from_utf8_lossy(field.bytes))
                    .into_owned()
            });
            lines.push(TopRecord {
                cells: cells.collect(),
                end: sample.text.len() - records.rest().len(),
                spaces: record.spaces,
            });
        }
    }
    Ok(lines)
}

/// The header under one delimiter. `None` for a file with nothing in it.
fn candidate(sample: &Sample, delimiter: u8, reading: &Reading) -> Result<Option<(Merit, Header)>> {
    let dialect = Dialect::new(delimiter, sample.line_ends);
    if reading.options.header && delimiter != b' ' {
        let spaced = Dialect {
            is_spaced: true,
            ..dialect
        };
        if let Some(found) = header_under(sample, spaced, reading)? {
            return Ok(Some(found));
        }
    }
    header_under(sample, dialect, reading)
}

/// `None` also if the dialect has spaces after its delimiters, and the header has not.
fn header_under(
    sample: &Sample,
    mut dialect: Dialect,
    reading: &Reading,
) -> Result<Option<(Merit, Header)>> {
    let options = &reading.options;
    let may_detect_escape = options.quoting != Some(false);
    match options.escape {
        Some(stated) => dialect.escape = stated as u8,
        None if may_detect_escape && has_backslashes(sample, dialect) => {
            dialect = dialect.with_backslashes()
        }
        None => {}
    }
    let quoting = match options.quoting {
        Some(true) => Quoting::On,
        None if dialect.delimiter != b'\t' || dialect.escape != QUOTE => Quoting::On,
        None if looks_quoted(sample, dialect) => Quoting::Undecided,
        Some(false) | None => Quoting::Off,
    };
    let mut lines = first_lines(sample, dialect, quoting != Quoting::Off)?;
    if lines.is_empty() {
        return Ok(None);
    }
    let cells = Vec::from_iter(lines.iter().map(|line| &line.cells[..]));
    let found = find_header(&cells, reading);
    let title_lines = found.unwrap_or(0);
    if dialect.is_spaced && !lines[title_lines].has_space_after_each_delimiter() {
        return Ok(None);
    }
    let columns = lines[title_lines].cells.len();
    let merit = Merit {
        names_the_text: found.is_some(),
        is_regular: !options.header
            && columns > 1
            && lines.iter().all(|line| line.cells.len() == columns),
        columns,
    };
    let TopRecord { cells, end, .. } = lines.swap_remove(title_lines);
    let header = Header {
        dialect,
        quoting,
        names: cells,
        bytes: end,
        title_lines,
    };
    Ok(Some((merit, header)))
}

impl Header {
    /// `None` for a file with nothing in it. The header may lack the wanted columns.
    pub fn detect(sample: &Sample, format: Delimited, reading: &Reading) -> Result<Option<Self>> {
        let options = &reading.options;
        let usual = if format == Delimited::Tabs {
            b'\t'
        } else {
            b','
        };
        let mut delimiters = vec![options.delimiter.map_or(usual, |stated| stated as u8)];
        if options.delimiter.is_none() && (options.header || format != Delimited::Tabs) {
            delimiters.extend(DELIMITERS.into_iter().filter(|&other| other != usual));
        }
        let mut best: Option<(Merit, Self)> = None;
        for delimiter in delimiters {
            let Some((merit, header)) = candidate(sample, delimiter, reading)? else {
                continue;
            };
            let best_merit = best.as_ref().map(|(merit, _)| *merit);
            if merit.is_regular && best_merit.is_some_and(|best| best.is_regular) {
                return Err(Error::data(
                    "more than one character could be the delimiter; pass ⟦delimiter⟧",
                ));
            }
            if Some(merit) > best_merit {
                best = Some((merit, header));
            }
        }
        let Some((_, mut header)) = best else {
            return Ok(None);
        };
        if !options.header {
            header.names = numbered_names(header.names.len());
            header.bytes = 0;
        }
        Ok(Some(header))
    }
}
